"""Where the operations of a program run, and why."""

from __future__ import annotations

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from itertools import groupby
from typing import Any

from e5tools.core.frozen import EMPTY, FrozenMap
from e5tools.core.standing import OBSERVED, UNKNOWN
from e5tools.mil.program import SELECTED, Function, Operation, Value

COMPILER, PREDICTED = "compiler", "predicted"
ON_ANE, CHEAPER, REFUSED, CONVERSION, SUPPORTED, UNDECIDED = (
    "ane", "cheaper", "refused", "conversion", "supported", "unknown",
)  # fmt: skip

ELSEWHERE = "elsewhere"
CONVERSIONS = frozenset(
    ("tensor_buffer_to_tensor", "tensor_to_tensor_buffer", "pixel_buffer_to_tensor", "tensor_to_pixel_buffer")
)
"""The compiler adds these at a function's ports. They list no backend as supported even where they run on one."""


@dataclass(frozen=True, slots=True)
class PlacedOperation:
    name: str | None
    """Its first output, if it has one."""
    kind: str
    ane: bool | None
    """Whether the Neural Engine can run it; None where we cannot tell."""
    reason: str | None
    """Apple's message for the Neural Engine, or ours in a prediction."""
    selected: str | None
    """Apple's word for the backend, such as `bnns`. None in a prediction."""
    backend: str
    """`ane`, `cpu`, `gpu` or `unknown`. A prediction has `ane` for what can run there, and `cpu` for what cannot."""
    status: str
    """`ane`, `cheaper` (it could run there, but does not), `refused`, `conversion` or `unknown`.

    A prediction has `supported` in place of the first two.
    """
    line: int | None
    """None in a package, which has no text."""
    supported: tuple[str, ...] = ()
    """The backends that the compiler could have selected."""
    estimates: Mapping[str, float] = EMPTY
    """The compiler's, in milliseconds, by backend."""
    rule: str | None = None
    """What a prediction rests on, in `schemas/ane_limits.toml`."""
    standing: str = OBSERVED


@dataclass(frozen=True, slots=True)
class Segment:
    """Operations on one backend. Buffer conversions are not counted."""

    selected: str
    backend: str
    operation_count: int
    estimated_ms: float | None
    first: str | None
    last: str | None


@dataclass(frozen=True, slots=True)
class FunctionPlacement:
    name: str
    path: str | None
    source: str
    """`compiler` or `predicted`."""
    operations: tuple[PlacedOperation, ...]
    """With those of nested blocks, and without constants."""
    shares: tuple[Segment, ...] = ()
    """All that each backend was given. This and the rest are only in the compiler's answer."""
    runs: tuple[Segment, ...] = ()
    """From one switch of backend to the next."""
    launch_ms: float | None = None
    """What the compiler reckons for starting the Neural Engine."""
    switch_ms: float | None = None
    """The most that it reckons for a switch to or from it."""


@dataclass(frozen=True, slots=True)
class Placement:
    functions: tuple[FunctionPlacement, ...]
    chip: str | None
    """What the predictions are for; None if there are none."""
    synthetic: bool
    warnings: tuple[str, ...]
    not_judged: tuple[str, ...] = ()
    verdict: str = "passed"

    @property
    def ok(self) -> bool:
        """Whether no compute is off the Neural Engine, or predicted to be refused."""
        return self.verdict == "passed"


def is_off_ane(operation: PlacedOperation) -> bool:
    if operation.status == CONVERSION:
        return False
    return operation.backend != "ane" if operation.selected else operation.status == REFUSED


def is_constant(operation: Operation) -> bool:
    return operation.kind == "const" or operation.kind.startswith("constexpr_")


def first_output(operation: Operation) -> str | None:
    return operation.outputs[0].name if operation.outputs else None


SUPPORT, ESTIMATES, MESSAGES = "BackendSupport", "EstimatedRuntime", "ValidationMessage"
# Only the first three have been seen selected. The others go by their names, as an E5's opcodes do.
_BACKENDS = {"ane": "ane", "bnns": "cpu", "classic_cpu": "cpu", "e5_minimal_cpu": "cpu", "mps_graph": "gpu"}
_MAX_MS = 1e18


def read_answer(function: Function, path: str | None) -> FunctionPlacement:
    operations = tuple(placed(operation) for operation in function.all_operations() if not is_constant(operation))
    compute = [operation for operation in operations if operation.selected and operation.status != CONVERSION]
    by_backend = sorted(compute, key=lambda operation: (operation.backend != "ane", operation.selected))
    costs = {key: ms for key, value in function.attributes.items() if (ms := _ms(value.literal)) is not None}
    switches = [ms for key, ms in costs.items() if key.startswith("Src_ane_") or key.endswith("_Dest_ane_ms")]
    shares, runs = segments(by_backend), segments(compute)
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


def segments(operations: Sequence[PlacedOperation]) -> tuple[Segment, ...]:
    found = []
    for selected, group in groupby(operations, lambda operation: operation.selected or ""):
        run = list(group)
        times = [operation.estimates[selected] for operation in run if selected in operation.estimates]
        total = math.fsum(times) if times else None
        found.append(Segment(selected, run[0].backend, len(run), total, run[0].name, run[-1].name))
    return tuple(found)
