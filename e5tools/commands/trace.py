"""`trace`: what Core ML asks of the Neural Engine while it loads a model and predicts."""

from __future__ import annotations

import tempfile
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from e5tools.apple import child, host
from e5tools.apple.coreml import compute_units, require
from e5tools.apple.inputs import open_model
from e5tools.apple.options import PREDICTIONS, TIMEOUT, check_count, check_seconds
from e5tools.apple.worker.coreml import LOAD
from e5tools.core.files import StrPath


@dataclass(frozen=True)
class Call:
    selector: str
    depth: int
    """How many traced calls of its thread it lies within."""
    start_ms: float
    duration_ms: float
    ok: bool
    """What it returned. For a `compiledModelExists...` that is the answer, and false is no failure."""
    phase: str
    """`load`, or `prediction 1` and so on."""


@dataclass(frozen=True)
class Trace:
    path: str
    ok: bool
    message: str
    """Why it failed, or why it made no prediction."""
    load_ms: float | None
    predict_ms: tuple[float, ...]
    """As `load_ms`, the whole of Core ML's call."""
    calls: tuple[Call, ...]
    unhooked: tuple[str, ...]
    """Each method that was left alone, and why."""
    stderr: str
    """The end of what Apple's libraries printed."""
    stand_in: str | None


def trace_model(
    model: StrPath, *, predictions: int = PREDICTIONS, devices: Sequence[str] = ("ane",), timeout: float = TIMEOUT
) -> Trace:
    """Load an `.mlmodelc` or a package through Core ML, with an empty cache, and predict from blank inputs.

    After a failure the result has the calls up to it. It needs macOS, and has not run on a Mac.
    """
    check_seconds(0, timeout)
    check_count("a number of predictions", predictions, least=0)
    units, libraries = compute_units(devices), host.frameworks("AppleNeuralEngine", "CoreVideo", "CoreML")
    require(libraries, "tracing", LOAD)
    with open_model(model, timeout) as opened, tempfile.TemporaryDirectory(prefix="e5trace-") as home:
        Path(home, "Library/Caches").mkdir(parents=True)
        arguments = {"model": str(opened.require_mlmodelc()), "units": units, "predictions": predictions}
        reply = child.call("coreml.trace", timeout, Path(home), libraries=libraries, **arguments)
    said = reply.values
    calls = sorted((Call(**call) for call in said.get("calls", ())), key=lambda call: (call.start_ms, call.depth))
    unmade = said.get("unmade_input") and f"it made no prediction: {said['unmade_input']} is no array and no image"
    return Trace(
        opened.given, not reply.problem, reply.problem or unmade or "", said.get("load_ms"),
        tuple(said.get("predict_ms", ())), tuple(calls), tuple(said.get("unhooked", ())),
        reply.output, host.stand_in(host.ANE_VARIABLE),
    )  # fmt: skip
