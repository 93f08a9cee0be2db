"""`--allow` and `--baseline`: the operations off the Neural Engine that a team knows of and accepts."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from fnmatch import fnmatchcase
from itertools import takewhile
from pathlib import PurePath
from typing import Any, NamedTuple

from e5tools.commands.placement.assess import reason_form
from e5tools.commands.placement.result import (
    FAILS,
    OFF_DEFAULT,
    PREDICTED,
    UNDECIDED,
    FunctionPlacement,
    PlacedOperation,
)
from e5tools.core.errors import FormatError

ALLOW, BASELINE = "allow", "baseline"
_CONTAINERS = (".mlpackage", ".mlmodelc", ".mlcomputeplan.json", ".mlmodel")


class _Known(NamedTuple):
    """A function of the baseline."""

    model: tuple[str, ...]
    function: FunctionPlacement


def is_saved_result(document: Any) -> bool:
    return isinstance(document, dict) and "json_version" in document


def saved_functions(document: Any) -> list[FunctionPlacement]:
    """As much of a saved `placement --json` as a comparison needs."""
    try:
        return [
            FunctionPlacement(
                str(function["name"]),
                str(function["path"] or ""),
                function["source"],
                tuple(map(_saved_operation, function["operations"])),
                {name: tuple(shape) for name, shape in function.get("shapes", {}).items()},
                function.get("shape_source", ""),
                model_name=_text(function, "model_name"),
                model_path=_text(function, "model_path"),
                chip=document.get("chip"),
            )
            for function in document["functions"]
        ]
    except (AttributeError, KeyError, TypeError):
        raise FormatError("expected the JSON of `e5dump placement --json`, found that of another command") from None


def _text(item: dict[str, Any], key: str) -> str | None:
    return None if item.get(key) is None else str(item[key])


def _saved_operation(item: dict[str, Any]) -> PlacedOperation:
    name, reason = _text(item, "name"), _text(item, "reason")
    kind, status, backend = (str(item[key]) for key in ("kind", "status", "backend"))
    return PlacedOperation(name, kind, status, reason=reason, backend=backend, edge=bool(item.get("edge")))


class Acceptance:
    def __init__(self, allow: Iterable[str], baseline: Sequence[FunctionPlacement] | None) -> None:
        self._globs = dict.fromkeys(allow, False)
        """For each glob, whether it has matched an operation."""
        self._baseline = None if baseline is None else [_Known(_model(item), item) for item in baseline]
        self._notes: list[str] = []

    def accepted(self, functions: Sequence[FunctionPlacement]) -> Iterator[dict[int, str]]:
        """For each function, the indexes of its accepted operations, with what accepts each."""
        is_alone = len({_model(function) for function in functions}) == 1
        for function in functions:
            old = self._counterpart(function, is_alone)
            known = dict.fromkeys(_known(function, old), BASELINE) if old else {}
            yield known | dict.fromkeys(self._allowed(function), ALLOW)

    @property
    def warnings(self) -> list[str]:
        unused = (glob for glob, is_used in self._globs.items() if not is_used)
        return [*(f"--allow {glob} matches no operation off the Neural Engine" for glob in unused), *self._notes]

    def _allowed(self, function: FunctionPlacement) -> Iterator[int]:
        for index, operation in enumerate(function.operations if self._globs else ()):
            is_open = operation.outcome in (FAILS, UNDECIDED)
            words = (operation.kind, operation.name or operation.kind) if is_open or operation.edge else ()
            matches = [glob for glob in self._globs if any(word == glob or fnmatchcase(word, glob) for word in words)]
            self._globs |= dict.fromkeys(matches, True)
            if matches and is_open:
                yield index

    def _counterpart(self, function: FunctionPlacement, is_alone: bool) -> FunctionPlacement | None:
        """The baseline's function of the same model and name, preferably at the same shapes.

        Several models on a side, and the members of a pipeline, are paired by the ends of their paths.
        """
        if self._baseline is None:
            return None
        model = _model(function)
        is_pair = is_alone and len({known.model for known in self._baseline}) == 1
        candidates = [
            (closeness, _common_end(_parts(function), _parts(old)), old.shapes == function.shapes, -number, old)
            for number, (other, old) in enumerate(self._baseline)
            if old.name == function.name and (old.shape_source == OFF_DEFAULT) == (function.shape_source == OFF_DEFAULT)
            if (closeness := _common_end(model, other)) or is_pair
        ]
        if candidates:
            old = max(candidates, key=lambda candidate: candidate[:4])[4]
            if old.source == function.source == PREDICTED and old.chip != function.chip:
                self._notes.append(f"the baseline was predicted for an {old.chip}, not for an {function.chip}")
            return old
        what = "range of shapes for" if function.shape_source == OFF_DEFAULT else "function"
        self._notes.append(f"the baseline has no {what} {function.name} of {function.path}, so all of it is new")
        return None


def _known(function: FunctionPlacement, old: FunctionPlacement) -> Iterator[int]:
    """The failing operations that were off the Neural Engine in the baseline too.

    A new conversion renumbers names. So an operation with a new name may take the place of one that is gone, if they
    have the same kind and reason. Each is used once, so that one more operation of a known kind is still caught.
    """
    off_before = {(item.name, item.kind) for item in old.operations if item.is_off}
    names_before = {(item.name, item.kind) for item in old.operations}
    off_now = {(item.name, item.kind) for item in function.operations if item.is_off}
    gone = Counter(
        (item.kind, reason_form(item.kind, item.reason))
        for item in old.operations
        if item.is_off and not item.edge and (item.name, item.kind) not in off_now
    )
    for index, item in enumerate(function.operations):
        if item.outcome != FAILS:
            continue
        form = item.kind, reason_form(item.kind, item.reason)
        if (item.name, item.kind) in off_before:
            yield index
        elif (item.name, item.kind) not in names_before and gone[form]:
            gone[form] -= 1
            yield index


def _parts(function: FunctionPlacement) -> tuple[str, ...]:
    """The path of a function's model. The model of a plan that is read alone is taken to lie beside the plan."""
    path = PurePath(function.model_path or function.path or "")
    return (*path.parent.parts, function.model_name) if function.model_name and not function.model_path else path.parts


def _model(function: FunctionPlacement) -> tuple[str, ...]:
    """The path of a function's model, without a suffix and without the parts that lie inside the model."""
    parts = _parts(function)
    for index, part in enumerate(parts):
        if suffix := next((suffix for suffix in _CONTAINERS if part.lower().endswith(suffix)), None):
            return (*parts[:index], part[: -len(suffix)])
    return parts[:-1] if parts[-1:] in (("model.mil",), ("analytics.mil",)) else parts


def _common_end(one: Sequence[str], other: Sequence[str]) -> int:
    return sum(1 for _ in takewhile(lambda pair: pair[0] == pair[1], zip(reversed(one), reversed(other), strict=False)))
