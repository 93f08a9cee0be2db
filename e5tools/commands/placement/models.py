"""Chooses what speaks for each model: the compiler's report, else its bundle, else a prediction from its source."""

from __future__ import annotations

from dataclasses import replace
from typing import Any

from e5tools.commands.placement import predict as prediction
from e5tools.commands.placement.answers import bundle_answers, compiler_answers, why_uncompiled
from e5tools.commands.placement.rules import chip_named
from e5tools.core.errors import E5Error
from e5tools.core.verdict import judge
from e5tools.kinds.companions import ANALYTICS
from e5tools.kinds.e5 import E5File
from e5tools.kinds.file import File
from e5tools.kinds.mil import MilFile
from e5tools.mil.analytics import COMPILER, PREDICTED, FunctionPlacement, Placement, is_off_ane
from e5tools.models.model import Model
from e5tools.models.sources import find_source


class Run:
    def __init__(self, chip: str | None, predict: bool) -> None:
        self._chip, self._chip_given, self._predict = chip_named(chip), bool(chip), predict
        self._functions: list[FunctionPlacement] = []
        self._warnings: list[str] = []
        self._problems: list[E5Error] = []
        self._synthetic = False

    def add(self, model: Model) -> None:
        try:
            self._add(model)
        except E5Error as error:
            self._problems.append(error.in_file(model.path))
        if model.problem:
            self._problems.append(model.problem)

    def _add(self, model: Model) -> None:
        for file in model.compiled:
            self._compiled(file, model)
        for file in model.reports:
            if not isinstance(file, MilFile):
                raise file.not_one_of("MIL, a Core ML package or a compiled program")
            self._mil(file)
        answered = model.reports or [f for f in model.compiled if f.analytics or (f.kind == "e5" and not self._predict)]
        seen = []
        for source in model.sources:
            if answered and (reason := why_uncompiled(source, model)):
                self._warnings.append(f"{source.path} is predicted apart: {reason}")
            elif answered:
                continue
            outline = [
                (f.name, [(op.kind, [v.name for v in op.outputs]) for op in f.operations])
                for f in source.program.functions
            ]
            if outline not in seen or not model.source_forms[1:]:
                self._mil(source)
            seen.append(outline)

    def _compiled(self, file: File[Any], model: Model) -> None:
        if isinstance(file.analytics, MilFile):
            self._mil(file.analytics)
        elif isinstance(file, E5File) and not self._predict:
            self._functions += bundle_answers(file)
            self._synthetic |= file.synthetic
            self._warnings.append(f"{file.path} has no {ANALYTICS}, so it names only whole runs of operations")
        elif not model.sources:
            _ = file.program
            found = find_source(file)
            if not found or not isinstance(source := file.store.file(found.path), MilFile):
                message = f"it has no {ANALYTICS} beside it, and no MIL source was found to predict from"
                raise E5Error(f"{message}; `e5dump inspect` shows where its compiled parts run", path=file.path)
            self._warnings.append(f"this is a prediction from the source of {file.path}, found {found.how}")
            self._mil(source)

    def _mil(self, file: MilFile) -> None:
        program = file.program
        answers = {} if self._predict else {function.name: function for function in compiler_answers(file)}
        for function in program.functions:
            found = answers.get(function.name) or prediction.predict(function, self._chip, file.path)
            if program.form != "text":
                found = replace(found, operations=tuple(replace(item, line=None) for item in found.operations))
            self._functions.append(found)
        self._synthetic |= file.synthetic
        self._warnings += [warning for warning in program.warnings if warning not in program.unread]
        self._problems += [E5Error(message, path=file.path) for message in program.unread]
        if len(answers) < len(program.functions):
            self._warnings += prediction.weight_warnings(program, self._chip)

    def result(self, warnings: list[str], problems: list[E5Error]) -> Placement:
        self._problems += problems
        if self._problems and not self._functions and len(self._problems) == 1:
            raise self._problems[0]
        sources = {function.source for function in self._functions}
        if self._chip_given and COMPILER in sources:
            self._warnings.append(
                f"the compiler's answer is for the Mac that wrote it; add --predict for a prediction for {self._chip}"
            )
        failed = any(is_off_ane(operation) for function in self._functions for operation in function.operations)
        verdict = judge(failed=failed, undecided=self._problems)
        chip = self._chip if PREDICTED in sources else None
        return Placement(
            tuple(self._functions),
            chip,
            self._synthetic,
            (*self._warnings, *warnings),
            tuple(map(str, self._problems)),
            verdict,
        )
