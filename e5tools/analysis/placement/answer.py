"""The compiler's own answer, in the attributes that it adds to each operation of an `analytics.mil`."""

from __future__ import annotations

import math
from collections.abc import Mapping, Sequence
from itertools import groupby
from typing import Any

from e5tools.analysis.placement.model import (
    CHEAPER,
    COMPILER,
    CONVERSION,
    CONVERSIONS,
    ON_ANE,
    REFUSED,
    UNDECIDED,
    FunctionPlacement,
    PlacedOperation,
    Segment,
    first_output,
    is_constant,
)
from e5tools.frozen import FrozenMap
from e5tools.mil.model import SELECTED, Function, MilProgram, Operation, Value, has_answer
from e5tools.standing import OBSERVED, UNKNOWN

SUPPORT, ESTIMATES, MESSAGES = "BackendSupport", "EstimatedRuntime", "ValidationMessage"
# Only the first three have been seen selected. The others go by their names, as an E5's opcodes do.
_BACKENDS = {"ane": "ane", "bnns": "cpu", "classic_cpu": "cpu", "e5_minimal_cpu": "cpu", "mps_graph": "gpu"}
_MAX_MS = 1e18


def answers(program: MilProgram) -> list[FunctionPlacement]:
    """Empty for plain MIL."""
    return [read_answer(function, program.path) for function in program.functions if has_answer(function)]


def read_answer(function: Function, path: str | None) -> FunctionPlacement:
    operations = tuple(placed(operation) for operation in function.all_operations() if not is_constant(operation))
    compute = [operation for operation in operations if operation.selected and operation.status != CONVERSION]
    by_backend = sorted(compute, key=lambda operation: (operation.backend != "ane", operation.selected))
    costs = {key: ms for key, value in function.attributes.items() if (ms := _ms(value.literal)) is not None}
    switches = [ms for key, ms in costs.items() if key.startswith("Src_ane_") or key.endswith("_Dest_ane_ms")]
    shares, runs = _segments(by_backend), _segments(compute)
    return FunctionPlacement(
        function.name, path, COMPILER, operations, shares, runs, costs.get("Launch_ane_ms"), max(switches, default=None)
    )


def placed(operation: Operation) -> PlacedOperation:
    """An attribute of a form that has not been seen counts as absent."""
    attributes = operation.attributes
    word = attributes[SELECTED].literal if SELECTED in attributes else None
    selected = word if isinstance(word, str) and word else None
    slots = [slot for slot in _items(attributes.get(SUPPORT)) if isinstance(slot, str)]
    supported = tuple(slot for slot in slots if slot != "unsupported")
    message = _entries(attributes.get(MESSAGES)).get("ane")
    estimates = {key: ms for key, item in _entries(attributes.get(ESTIMATES)).items() if (ms := _ms(item)) is not None}
    ane: bool | None
    if operation.kind in CONVERSIONS:
        ane, status = ("ane" in supported if supported else None), CONVERSION
    elif selected == "ane":
        ane, status = True, ON_ANE
    else:
        ane = "ane" in supported if slots else None
        status = REFUSED if ane is False else CHEAPER if ane and selected else UNDECIDED
    return PlacedOperation(
        first_output(operation),
        operation.kind,
        ane,
        message if isinstance(message, str) else None,
        selected,
        _BACKENDS.get(selected or "", "unknown"),
        status,
        operation.line,
        supported,
        FrozenMap(estimates),
        standing=OBSERVED if selected or status == REFUSED else UNKNOWN,
    )


def _items(value: Value | None) -> tuple[Any, ...]:
    return value.literal if value and isinstance(value.literal, tuple) else ()


def _entries(value: Value | None) -> Mapping[str, Any]:
    pairs = (item for item in _items(value) if isinstance(item, tuple) and len(item) == 2)
    return {key: item for key, item in pairs if isinstance(key, str)}


def _ms(literal: Any) -> float | None:
    return float(literal) if isinstance(literal, int | float) and 0 <= literal < _MAX_MS else None


def _segments(operations: Sequence[PlacedOperation]) -> tuple[Segment, ...]:
    segments = []
    for selected, group in groupby(operations, lambda operation: operation.selected or ""):
        run = list(group)
        times = [operation.estimates[selected] for operation in run if selected in operation.estimates]
        total = math.fsum(times) if times else None
        segments.append(Segment(selected, run[0].backend, len(run), total, run[0].name, run[-1].name))
    return tuple(segments)
