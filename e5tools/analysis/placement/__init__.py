"""`placement`: where each operation of a model runs, and why.

answer.py     reads the compiler's own answer from an `analytics.mil`
predict.py    predicts one for plain MIL, by `rules.py` and `measures.py`
groups.py     gathers operations that have a like reason
faults.py     for `check --require-ane`
facts.py      for `diff`
"""

from __future__ import annotations

import os
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

from e5tools.analysis.placement.answer import read_answer
from e5tools.analysis.placement.model import COMPILER, PREDICTED, FunctionPlacement, Placement
from e5tools.errors import E5Error
from e5tools.files import is_folder
from e5tools.memory import without_collection
from e5tools.mil.model import has_answer
from e5tools.store.file import File
from e5tools.store.folder import Folder
from e5tools.store.kinds.mil import ANALYTICS, MilFile
from e5tools.store.loading import Source, Store
from e5tools.store.sources import find_source


def placement(path: Source, *, chip: str | None = None, predict: bool = False) -> Placement:
    """The compiler's answer where `path` has an `analytics.mil`; else, or with `predict`, a prediction for `chip`.

    `path` is MIL, a package, a compiled program, or a folder such as a bundle or a cache entry. The default chip is M4.
    """
    with Store() as store:
        warnings: list[str] = []
        if isinstance(path, str | os.PathLike) and is_folder(path):
            files = _in_folder(store.folder(path), warnings)
        else:
            files = [_mil_of(store.file(path), warnings)]
        return placement_of(files, chip, predict, [*warnings, *store.passed_over(path)])


@without_collection
def placement_of(
    files: Sequence[MilFile], chip: str | None = None, predict: bool = False, warnings: Sequence[str] = ()
) -> Placement:
    # `inspect` reads the compiler's answer through this package, and needs no rules for that.
    from e5tools.analysis.placement import predict as prediction
    from e5tools.analysis.placement.rules import chip_named

    target, said, synthetic = chip_named(chip), [*warnings], False
    functions: list[FunctionPlacement] = []
    for file in files:
        program = file.program
        found = [
            read_answer(function, file.path)
            if has_answer(function) and not predict
            else prediction.predict(function, target, file.path)
            for function in program.functions
        ]
        functions += found if program.form == "text" else map(_without_lines, found)
        synthetic |= file.synthetic
        said += program.warnings
        if any(function.source == PREDICTED for function in found):
            said += prediction.weight_warnings(program, target)
    sources = {function.source for function in functions}
    if chip and COMPILER in sources:
        said.append(f"the compiler's answer is for the Mac that wrote it; add --predict for a prediction for {target}")
    return Placement(tuple(functions), target if PREDICTED in sources else None, synthetic, tuple(said))


def _without_lines(function: FunctionPlacement) -> FunctionPlacement:
    return replace(function, operations=tuple(replace(operation, line=None) for operation in function.operations))


def _mil_of(file: File[Any], warnings: list[str]) -> MilFile:
    """The file itself, or what stands for a compiled program: the compiler's account of it, or else its source."""
    if isinstance(file, MilFile):
        return file
    if not file.source_names or file.told_by != "content":
        raise file.not_one_of("MIL, a Core ML package or a compiled program")
    if file.analytics:
        return file.analytics
    found = find_source(file)
    if not found or not isinstance(source := file.store.file(found.path), MilFile):
        message = f"it has no {ANALYTICS} beside it, and no MIL source was found to predict from"
        raise E5Error(f"{message}; `e5dump inspect` shows where its compiled parts run", path=file.path)
    warnings.append(f"{file.path} has no {ANALYTICS}, so this is a prediction from its source, found {found.how}")
    return source


def _in_folder(folder: Folder, warnings: list[str]) -> list[MilFile]:
    """Each `analytics.mil`, and what stands for each main program that has none at or below its own folder."""
    reports = [path for path in folder.files if path.name == ANALYTICS]
    answered = {above.absolute() for path in reports for above in path.parents}
    files = [_mil_of(folder.store.file(path), warnings) for path in reports]
    if not reports:
        folder.some_programs()
    failures = []
    for main in folder.mains:
        if Path(main.path or "").parent.absolute() not in answered:
            try:
                files.append(_mil_of(main, warnings))
            except E5Error as error:
                failures.append(error)
    if not files:
        raise failures[0]
    warnings += map(str, failures)
    return list({os.path.realpath(file.path or ""): file for file in files}.values())
