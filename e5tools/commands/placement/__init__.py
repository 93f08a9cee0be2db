"""`placement`: where each operation of a model runs, why, and whether that matters.

run.py          chooses where each model's answer comes from
bundles.py      the compiler's answer in an E5 or an `analytics.mil`; sources.py tells whether it is still current
plans.py        compute plans; plan_files.py finds them, and answers.py joins an answer with its program
predict.py      a prediction by rules.py and measures.py, at each of the shapes that shapes.py chooses
workload.py     a function's flow of data, arithmetic and memory
assess.py       the verdict, from edges.py and from what accepting.py accepts
gate.py         the same verdict as faults, for `check --require-ane`
"""

from __future__ import annotations

import operator
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from typing import TYPE_CHECKING

from e5tools.commands.placement.accepting import Acceptance, is_saved_result, saved_functions
from e5tools.commands.placement.assess import assess, conclude
from e5tools.commands.placement.plans import is_json, parse_document
from e5tools.commands.placement.result import GIVEN, PREDICTED, FunctionPlacement, Placement
from e5tools.core.errors import E5Error, naming
from e5tools.core.files import StrPath, is_folder
from e5tools.core.memory import without_collection
from e5tools.core.verdict import FAILED, NOT_JUDGED, judge
from e5tools.models.store import Source, Store

if TYPE_CHECKING:
    from e5tools.commands.placement.run import Run

_MAX_EXTENT = (1 << 31) - 1


@without_collection
def placement(
    path: Source,
    *,
    chip: str | None = None,
    predict: bool = False,
    shapes: Mapping[str, Sequence[int]] | None = None,
    allow: str | Iterable[str] = (),
    baseline: StrPath | None = None,
) -> Placement:
    """Judge each function of every model under `path`, by Apple's answer if that is at hand, or else by a prediction.

    `path` is MIL, a package, a compiled program, a compute plan, or a folder or an archive of those. `predict` sets
    Apple's answer aside, and so does `shapes`, which gives the shapes of some inputs. `chip` is the chip to predict
    for, by default the M4. An operation is accepted off the Neural Engine if a glob in `allow` matches its name or its
    kind, or if it is off it in `baseline` too, which is a model or a saved result.
    """
    from e5tools.commands.placement.run import Run

    given = {name: _extents(name, shape) for name, shape in (shapes or {}).items()}
    with Store() as store:
        run, old = (Run(store, chip, predict or bool(given), given) for _ in range(2))
        run.read(path)
        if len(run.problems) == 1 and not run.located:
            raise run.problems[0]
        _check_names(given, run)
        known = None if baseline is None else _baseline(store, baseline, old)
        return store.shown(_result(run, Acceptance([allow] if isinstance(allow, str) else allow, known)))


def placement_in(store: Store, path: str, chip: str | None = None) -> Placement:
    """The same as `placement`, for a caller that has the files open already."""
    from e5tools.commands.placement.run import Run

    run = Run(store, chip, False, {})
    run.read(path)
    return _result(run, Acceptance([], None))


def _extents(name: str, shape: Sequence[int]) -> tuple[int, ...]:
    extents = tuple(map(operator.index, shape))
    if not all(0 < extent <= _MAX_EXTENT for extent in extents):
        raise E5Error(f"expected extents from 1 to {_MAX_EXTENT:,} for {name}, found {list(extents)}")
    return extents


def _check_names(given: Mapping[str, object], run: Run) -> None:
    inputs = dict.fromkeys(name for item in run.located for name in item.function.shapes)
    used = {name for item in run.located if item.function.shape_source == GIVEN for name in item.function.shapes}
    if not run.problems and (unused := given.keys() - used):
        raise E5Error(f"expected the name of an input ({', '.join(list(inputs)[:12])}), found {min(unused)}")


def _baseline(store: Store, path: StrPath, run: Run) -> list[FunctionPlacement]:
    """The functions of a saved result, or of a model that is judged as the new one is."""
    place = store.locate(path)
    if not is_folder(place) and not (file := store.file(place)).problem and is_json(file.data):
        with naming(file.path):
            if is_saved_result(document := parse_document(file.data)):
                return saved_functions(document)
    run.read(path)
    if run.problems:
        raise run.problems[0]
    return [*map(assess, run.located)]


def _result(run: Run, acceptance: Acceptance) -> Placement:
    assessed = [replace(item, synthetic=item.path in run.synthetic) for item in map(assess, run.located)]
    steps = zip(assessed, run.located, acceptance.accepted(assessed), strict=True)
    functions = tuple(conclude(function, located.work, accepted) for function, located, accepted in steps)
    doubts = (f"{item.path or '(bytes)'}: {item.name}: {item.why}" for item in functions if item.verdict == NOT_JUDGED)
    not_judged = tuple(dict.fromkeys([*doubts, *map(str, run.problems)]))
    return Placement(
        functions,
        run.chip if any(function.source == PREDICTED for function in functions) else None,
        bool(run.synthetic),
        tuple(dict.fromkeys([*run.warnings, *acceptance.warnings])),
        not_judged,
        judge(failed=any(function.verdict == FAILED for function in functions), undecided=not_judged),
    )
