"""Reads what the compiler writes into an `analytics.mil`: the backend that it chose for each operation, and why."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any, NamedTuple

from e5tools.core.frozen import FrozenMap
from e5tools.mil.program import SELECTED, Function, Operation, Value

ON_ANE, CHEAPER, REFUSED, CONVERSION, UNDECIDED = "ane", "cheaper", "refused", "conversion", "unknown"
SUPPORT, ESTIMATES, MESSAGES = "BackendSupport", "EstimatedRuntime", "ValidationMessage"
CONVERSIONS = frozenset(
    ("tensor_buffer_to_tensor", "tensor_to_tensor_buffer", "pixel_buffer_to_tensor", "tensor_to_pixel_buffer")
)
"""The compiler adds these at a function's ports. They list no backend as supported even where they run on one."""

# Only the first three have been seen selected. The others are placed by their names, as an E5's opcodes are.
_BACKENDS = {"ane": "ane", "bnns": "cpu", "classic_cpu": "cpu", "e5_minimal_cpu": "cpu", "mps_graph": "gpu"}
_MAX_MS = 1e18


class Choice(NamedTuple):
    """What the compiler says of one operation."""

    status: str
    ane: bool | None
    """Whether the Neural Engine can run it, or None if the compiler does not say."""
    selected: str | None
    """Apple's word for the chosen backend, such as `bnns`."""
    backend: str
    """One of `ane`, `cpu`, `gpu` and `unknown`."""
    supported: tuple[str, ...]
    reason: str | None
    """Apple's message on why the Neural Engine refuses it."""
    estimates: Mapping[str, float]
    """The compiler's estimate for each backend, in milliseconds."""


def placed(operation: Operation) -> Choice:
    """Read the compiler's attributes of an operation. One of a form that has not been seen counts as absent."""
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
    backend, reason = _BACKENDS.get(selected or "", "unknown"), message if isinstance(message, str) else None
    return Choice(status, ane, selected, backend, supported, reason, FrozenMap(estimates))


def estimated_times(function: Function) -> list[float]:
    """The estimate of each operation on the backend that was chosen for it, without the buffer conversions."""
    choices = (choice for choice in map(placed, function.all_operations()) if choice.status != CONVERSION)
    return [choice.estimates[choice.selected or ""] for choice in choices if choice.selected in choice.estimates]


def overheads(function: Function) -> tuple[float | None, float | None]:
    """The milliseconds that the compiler reckons for starting the Neural Engine, and at most for a switch."""
    costs = {key: ms for key, value in function.attributes.items() if (ms := _ms(value.literal)) is not None}
    switches = [ms for key, ms in costs.items() if key.startswith("Src_ane_") or key.endswith("_Dest_ane_ms")]
    return costs.get("Launch_ane_ms"), max(switches, default=None)


def _items(value: Value | None) -> tuple[Any, ...]:
    return value.literal if value and isinstance(value.literal, tuple) else ()


def _entries(value: Value | None) -> Mapping[str, Any]:
    pairs = (item for item in _items(value) if isinstance(item, tuple) and len(item) == 2)
    return {key: item for key, item in pairs if isinstance(key, str)}


def _ms(literal: Any) -> float | None:
    return float(literal) if isinstance(literal, int | float) and 0 <= literal < _MAX_MS else None
