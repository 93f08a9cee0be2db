"""What `placement` returns. It holds all that the command prints."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass

from e5tools.core.display import Result
from e5tools.core.frozen import EMPTY
from e5tools.core.standing import OBSERVED
from e5tools.core.verdict import PASSED
from e5tools.mil.analytics import CHEAPER as CHEAPER
from e5tools.mil.analytics import CONVERSION as CONVERSION
from e5tools.mil.analytics import ON_ANE as ON_ANE
from e5tools.mil.analytics import REFUSED as REFUSED
from e5tools.mil.analytics import UNDECIDED as UNDECIDED

SUPPORTED, ELSEWHERE = "supported", "elsewhere"
"""Two more values of an operation's `status`, beside those of an `analytics.mil`."""
COMPILER, PLAN, PREDICTED = "compiler", "plan", "predicted"
"""The values of a function's `source`."""
FAILS, EDGE, ACCEPTED = "fails", "edge", "accepted"
OUTCOMES = (ON_ANE, EDGE, ACCEPTED, FAILS, UNDECIDED)
FIXED, ENUMERATED, DEFAULT, OFF_DEFAULT, GIVEN = "fixed", "enumerated", "default", "range", "given"
"""The values of a function's `shape_source`."""
BY_FLOPS, BY_COST, BY_COUNT = "flops", "cost", "operations"
NO_REWRITE = "No rewrite is known."

Shapes = Mapping[str, tuple[int | None, ...]]


@dataclass(frozen=True, slots=True)
class PlacedOperation(Result):
    name: str | None
    """Its first output, if it has one. In a plan that is read without its model, this may be the entry's key."""
    kind: str
    status: str
    """The compiler gives `ane`, `cheaper` (it could run there, but does not), `refused`, `elsewhere` (the reason is not
    stated), `conversion` or `unknown`. A prediction gives `supported`, `refused`, `conversion` or `unknown`."""
    ane: bool | None = None
    """Whether the Neural Engine can run it, or None if we cannot tell."""
    reason: str | None = None
    """Why it cannot: Apple's message, or ours in a prediction."""
    selected: str | None = None
    """Apple's word for the backend, such as `bnns`. It is None in a prediction."""
    backend: str = "unknown"
    """`ane`, `cpu`, `gpu` or `unknown`. A prediction has `ane` for what can run there, and `cpu` for what cannot."""
    line: int | None = None
    """Its line in MIL text."""
    supported: tuple[str, ...] = ()
    """The backends that the compiler could have selected."""
    estimates: Mapping[str, float] = EMPTY
    """The compiler's estimate for each backend, in milliseconds."""
    cost_percent: float | None = None
    """Its part of a compute plan's estimated cost."""
    rule: str | None = None
    """The rule in `schemas/ane_limits.toml` that a prediction rests on."""
    predicted_reason: str | None = None
    """Our reason, where both Apple's answer and our prediction keep it off the Neural Engine."""
    standing: str = OBSERVED
    flops: int | None = None
    """Its arithmetic, with two for each multiply-add. It is None where the shapes are not known."""
    outcome: str = ON_ANE
    """What it means for the verdict: `ane`, `edge`, `accepted`, `fails`, `unknown` or `conversion`."""
    edge: bool = False
    """Whether it is off the Neural Engine harmlessly, at the edge of the model."""
    role: str | None = None
    """What it does at the edge, such as `embedding lookup`."""
    accepted_by: str | None = None
    """`allow` or `baseline`, if that keeps it from counting against the verdict."""
    advice: str | None = None
    """For an operation that is not known to be on the Neural Engine: its known rewrite, or a note that none is."""
    advice_standing: str | None = None
    """The evidence for the rewrite: `apple`, `several` reports, `one` report, or `untested`."""

    @property
    def is_off(self) -> bool:
        """Whether it runs elsewhere than on the Neural Engine, or is predicted to."""
        if self.status == UNDECIDED:
            return self.backend in ("cpu", "gpu")
        return self.status in (REFUSED, CHEAPER, ELSEWHERE)


@dataclass(frozen=True, slots=True)
class Segment:
    """Operations that the compiler gave to one backend. Buffer conversions are not counted."""

    selected: str
    backend: str
    operation_count: int
    estimated_ms: float | None
    first: str | None
    last: str | None
    cost_percent: float | None = None


@dataclass(frozen=True, slots=True)
class Share:
    """The operations with one outcome."""

    outcome: str
    operation_count: int
    flops: int | None
    fraction: float
    """Their part of the function's work, from 0 to 1, by the function's `weighed_by`."""


@dataclass(frozen=True, slots=True)
class Group(Result):
    """Operations that are not known to be on the Neural Engine, and have one outcome for a like reason."""

    outcome: str
    status: str
    reason: str
    """The reason of the first of them, in words. At the edge it is their role."""
    other_reasons: int
    """How many more reasons they have, which differ from the first only in names and figures."""
    evidence: str | None
    """In a prediction, a phrase that says what the reason rests on."""
    advice: str | None
    advice_standing: str | None
    fraction: float
    operations: tuple[int, ...]
    """Indexes into the function's `operations`."""


@dataclass(frozen=True, slots=True)
class Split(Result):
    """Connected operations that leave the Neural Engine in the middle of a function."""

    operations: tuple[int, ...]
    """Indexes into the function's `operations`."""
    after: str | None
    """The last operation on the Neural Engine that feeds them."""
    before: str | None
    """The first operation on the Neural Engine that they feed."""
    bytes_out: int | None
    """The size of the values that leave the Neural Engine, or None if their shapes are not known."""
    bytes_back: int | None
    accepted: bool = False


@dataclass(frozen=True, slots=True)
class Disagreement(Result):
    """An operation of which our prediction says one thing, and Apple's answer another."""

    name: str | None
    kind: str
    predicted: bool
    """Whether we predict that the Neural Engine can run it."""
    reason: str | None
    """The reason of the side that refuses it."""
    rule: str | None


@dataclass(frozen=True, slots=True)
class FunctionPlacement(Result):
    """One function at one set of input shapes."""

    name: str
    path: str | None
    source: str
    """`compiler` (an `analytics.mil` or an E5), `plan` or `predicted`."""
    operations: tuple[PlacedOperation, ...]
    """Its operations and those of its nested blocks, without the constants."""
    shapes: Shapes = EMPTY
    """The shape of each input."""
    shape_source: str = FIXED
    """`fixed`, `enumerated`, `default` (of a range), `range` (it stands for a range's other shapes) or `given`."""
    flops: int | None = None
    parameters: int | None = None
    """The number of weights, as they are after decompression."""
    peak_bytes: int | None = None
    """The most memory that activations take at one time, if the operations run in order and none works in place."""
    weighed_by: str = BY_COUNT
    """What the fractions measure: `flops`, or where there are none a plan's `cost`, or else the `operations`."""
    arithmetic: tuple[Share, ...] = ()
    """The share of each outcome."""
    groups: tuple[Group, ...] = ()
    splits: tuple[Split, ...] = ()
    shares: tuple[Segment, ...] = ()
    """All that each backend was given. This and `runs` are only in Apple's answers."""
    runs: tuple[Segment, ...] = ()
    """The operations from one switch of backend to the next."""
    launch_ms: float | None = None
    """What the compiler reckons for starting the Neural Engine."""
    switch_ms: float | None = None
    """The most that the compiler reckons for a switch to or from it."""
    model_name: str | None = None
    """The name that a plan gives its model. One file of coreml-cli may hold the plans of several."""
    model_path: str | None = None
    """The model that a plan was matched with."""
    chip: str | None = None
    """The chip of the prediction, or of the one that Apple's answer was compared with."""
    disagreements: tuple[Disagreement, ...] = ()
    synthetic: bool = False
    """Whether e5tools wrote its file, so that nothing in it is Apple's answer."""
    verdict: str = PASSED
    why: str | None = None
    """The reason for a verdict other than `passed`."""


@dataclass(frozen=True, slots=True)
class Placement(Result):
    functions: tuple[FunctionPlacement, ...]
    chip: str | None
    """The chip that the predictions are for, or None if there are none."""
    synthetic: bool
    warnings: tuple[str, ...]
    not_judged: tuple[str, ...] = ()
    """A message for each model or function that could not be judged."""
    verdict: str = PASSED

    @property
    def ok(self) -> bool:
        return self.verdict == PASSED
