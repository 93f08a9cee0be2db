"""What `simulate` is asked, and what it returns."""

from __future__ import annotations

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from e5tools.core.display import Result
from e5tools.core.files import Progress, no_progress
from e5tools.core.frozen import EMPTY, NOT_IN_JSON
from e5tools.core.verdict import PASSED
from e5tools.mil.arrays import Array

FP16_MAX = 65504.0


@dataclass(frozen=True)
class Request:
    """The arguments of `simulate` that say how one program is to run."""

    inputs: Mapping[str, Any] = EMPTY
    """Arrays, or the paths of `.npy` files, by the name of their port."""
    precision: str = "declared"
    function: str | None = None
    shapes: Mapping[str, Sequence[int]] = EMPTY
    keep: tuple[str, ...] = ()
    seed: int = 0
    progress: Progress = no_progress


@dataclass(frozen=True)
class Input(Result):
    name: str
    dtype: str
    shape: tuple[int, ...]
    origin: str
    """`given`, `seeded`, or `default` for a state that starts at zero and for an optional input."""
    values: str = ""
    """What the values are, in a few words, unless they were given."""


@dataclass(frozen=True)
class Output(Result):
    """An output, or a state after the call."""

    name: str
    dtype: str
    shape: tuple[int, ...]
    min: float | None
    """The least value, leaving out NaNs. It is NaN if all are, and None for text or an empty array."""
    max: float | None
    not_finite: int = 0
    """The number of its values that are infinite or NaN."""
    label: str | None = None
    """A classifier's label, or the label of the greatest of its probabilities."""
    snr_db: float | None = None
    """The ratio of signal to noise against the other side, if that has this value."""


@dataclass(frozen=True)
class Overflow(Result):
    """An operation that turns finite values into infinity, or makes a NaN."""

    name: str
    """The name of its first output."""
    kind: str
    line: int | None
    makes: str
    """`infinity` or `NaN`."""
    count: int
    """The number of values that it spoils, among the `size` values of its result."""
    size: int
    inputs: str = ""
    """The range of each operand, as text."""
    input_min: float | None = None
    """The least value among its operands."""
    input_max: float | None = None
    reaches: float | None = None
    """The value furthest from zero before rounding, if that is finite."""
    rewrite: str | None = None
    """A known way to avoid it."""


@dataclass(frozen=True)
class Hazard(Result):
    """An operation whose values reach a range in which a device is known to go wrong."""

    name: str
    kind: str
    line: int | None
    value: float
    """The measure that has passed the `limit`."""
    limit: float
    message: str
    rewrite: str
    evidence: str


@dataclass(frozen=True)
class Range(Result):
    """The range of a computed floating-point value, over all the times that it was computed."""

    name: str
    kind: str
    line: int | None
    dtype: str
    min: float
    max: float


@dataclass(frozen=True)
class Layer(Result):
    """A value that both sides of `--against` have. Each figure is a ratio of signal to noise, so less is worse."""

    name: str
    kind: str
    line: int | None
    snr_db: float
    """This value against the other side's, with all the error that has come before it."""
    added_db: float | None = None
    """The same when its operation is given the other side's operands, which leaves only the error that it adds."""
    effect_db: float | None = None
    """The worst output when the added error is the only one in the model. It is measured for the likeliest layers."""


@dataclass(frozen=True)
class Simulation(Result):
    path: str
    function: str
    precision: str
    inputs: tuple[Input, ...]
    outputs: tuple[Output, ...]
    states: tuple[Output, ...] = ()
    operation_count: int = 0
    """The operations or tasks that ran. Each pass through a loop counts again, and constants do not count."""
    overflows: tuple[Overflow, ...] = ()
    """In the order in which they happened."""
    hazards: tuple[Hazard, ...] = ()
    ranges: tuple[Range, ...] = ()
    """In the order in which the values were computed."""
    against: str | None = None
    layers: tuple[Layer, ...] = ()
    """Ranked, with the layer that does the most harm first."""
    min_snr: float | None = None
    not_modelled: tuple[str, ...] = ()
    """What the Neural Engine does, or may do, that this run leaves out."""
    synthetic: bool = False
    warnings: tuple[str, ...] = ()
    not_judged: tuple[str, ...] = ()
    verdict: str = PASSED
    arrays: Mapping[str, Array] = field(default=EMPTY, repr=False, compare=False, metadata=NOT_IN_JSON)
    """The outputs, the states after the call, and the values that `keep` matches."""
    input_arrays: Mapping[str, Array] = field(default=EMPTY, repr=False, compare=False, metadata=NOT_IN_JSON)
    """The inputs and states with which the call started."""

    @property
    def ok(self) -> bool:
        return self.verdict == PASSED


def number_text(value: float) -> str:
    return "NaN" if math.isnan(value) else f"{value:,.0f}" if 1e3 <= abs(value) < 1e10 else f"{value:.4g}"


def value_range(array: Array) -> tuple[float, float]:
    """The least and the greatest value of an array that is not empty. NaNs count only if there is nothing else."""
    return float(np.fmin.reduce(array, axis=None)), float(np.fmax.reduce(array, axis=None))


def output_of(name: str, dtype: str, array: Array, label: str | None = None) -> Output:
    if array.dtype.kind not in "biuf" or not array.size:
        return Output(name, dtype, array.shape, None, None, label=label)
    return Output(name, dtype, array.shape, *value_range(array), int(array.size - np.isfinite(array).sum()), label)
