"""Where the operations of a program run, and why."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass

from e5tools.frozen import EMPTY
from e5tools.mil.model import Operation
from e5tools.standing import OBSERVED

COMPILER, PREDICTED = "compiler", "predicted"
ON_ANE, CHEAPER, REFUSED, CONVERSION, SUPPORTED, UNDECIDED = (
    "ane", "cheaper", "refused", "conversion", "supported", "unknown",
)  # fmt: skip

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

    @property
    def ok(self) -> bool:
        """Whether no compute is off the Neural Engine, or predicted to be refused."""
        return not any(is_off_ane(operation) for function in self.functions for operation in function.operations)


def is_off_ane(operation: PlacedOperation) -> bool:
    if operation.status == CONVERSION:
        return False
    return operation.backend != "ane" if operation.selected else operation.status == REFUSED


def is_constant(operation: Operation) -> bool:
    return operation.kind == "const" or operation.kind.startswith("constexpr_")


def first_output(operation: Operation) -> str | None:
    return operation.outputs[0].name if operation.outputs else None
