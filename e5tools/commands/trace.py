"""`trace` lists what Core ML asks of the Neural Engine while it loads a model and predicts."""

from __future__ import annotations

import os
import tempfile
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import groupby
from pathlib import Path
from typing import Any

import click

from e5tools.apple.backends import CoreMl
from e5tools.apple.options import PREDICTIONS, TIMEOUT, check_count, check_seconds
from e5tools.apple.user_model import open_model
from e5tools.apple.worker.coreml import LOAD
from e5tools.commands.console import PATH, Output, examples, with_output
from e5tools.commands.run import closing_lines
from e5tools.commands.sweep.command import devices_option, timeout_option
from e5tools.commands.sweep.result import figure
from e5tools.core.display import Result
from e5tools.core.files import StrPath
from e5tools.core.terminal import Cell, Line, Span, columns
from e5tools.core.verdict import judge


@dataclass(frozen=True)
class Call:
    selector: str
    depth: int
    """How many other traced calls enclose it on its thread."""
    start_ms: float
    duration_ms: float
    ok: bool
    """What it returned. For the `compiledModelExists` methods this is an answer, so false is not a failure."""
    phase: str
    """`load`, or `prediction 1` and so on."""


@dataclass(frozen=True)
class Trace(Result):
    path: str
    ok: bool
    message: str
    """Why it failed, or why it shows no call during a prediction."""
    load_ms: float | None
    predict_ms: tuple[float, ...]
    """The time of each prediction. Like `load_ms`, it covers the whole of Core ML's call."""
    calls: tuple[Call, ...]
    unhooked: tuple[str, ...]
    """Each method that was left alone, and why."""
    stderr: str
    """The end of what Apple's libraries printed."""
    stand_in: str | None
    """The library that was loaded in place of Apple's, if any."""
    verdict: str


def trace_model(
    model: StrPath, *, predictions: int = PREDICTIONS, devices: Sequence[str] = ("ane",), timeout: float = TIMEOUT
) -> Trace:
    """Load an `.mlmodelc` or a package through Core ML, with an empty cache, and predict from blank inputs.

    After a failure the result has the calls up to it. It needs macOS, and has not run on a Mac.
    """
    check_seconds(0, timeout)
    check_count("a number of predictions", predictions, least=0)
    core_ml = CoreMl(timeout, devices)
    core_ml.require([LOAD], "tracing")
    with open_model(model, timeout) as opened, tempfile.TemporaryDirectory(prefix="e5trace-") as home:
        reply = core_ml.load("coreml.trace", opened.require_mlmodelc(), Path(home), predictions=predictions)
        advice = "" if opened.is_older else "; `e5dump compile --backend coreml` gives its reasons"
    said = reply.values
    calls = sorted((Call(**call) for call in said.get("calls", ())), key=lambda call: (call.start_ms, call.depth))
    unhooked, doubt, note = tuple(said.get("unhooked", ())), "", ""
    if unmade := said.get("unmade_input"):
        doubt = f"it made no prediction, since the input {unmade} is neither an array nor an image"
    elif predictions and all(call.phase == "load" for call in calls):
        if any("request" in reason.lower() for reason in unhooked):  # Only the methods that evaluate take a request.
            doubt = "no evaluation was seen, but one may have gone through a method that could not be traced"
        note = f"no prediction called a traced method, so Core ML may have kept the model off the Neural Engine{advice}"
    return Trace(
        os.fspath(model), not reply.problem, reply.problem or doubt or note, said.get("load_ms"),
        tuple(said.get("predict_ms", ())), tuple(calls), unhooked, reply.output, core_ml.stand_in,
        judge(failed=reply.problem, undecided=doubt),
    )  # fmt: skip


def trace_lines(trace: Trace) -> Iterator[Line]:
    totals = [f"loaded in {figure(trace.load_ms)} ms"] if trace.load_ms is not None else []
    totals += [f"predicted in {', '.join(map(figure, trace.predict_ms))} ms"] if trace.predict_ms else []
    yield [Span(trace.path, "bold"), "  ", "; ".join(totals)]
    rows = []
    for phase, calls in groupby(trace.calls, lambda call: call.phase):
        for index, call in enumerate(calls):
            times = (f"{call.start_ms:,.3f}", f"{call.duration_ms:,.3f}")
            rows.append(["" if index else phase, *times, _result(call), "  " * call.depth + call.selector])
    yield from columns(rows, head=["during", "start ms", "took ms", "result", "call"], right=[1, 2])
    for reason in trace.unhooked:
        yield [Span("not traced: ", "yellow"), reason]
    yield from closing_lines(trace.ok, trace.message, trace.stderr, trace.stand_in)


def _result(call: Call) -> Cell:
    if call.selector.startswith("compiledModelExists"):
        return "yes" if call.ok else "no"
    return "ok" if call.ok else Span("failed", "red")


@click.command(
    "trace",
    short_help="On a Mac: list Core ML's calls to the Neural Engine for your model.",
    epilog=examples("e5dump trace Model.mlpackage", "e5dump trace Model.mlmodelc --predictions 10 --json"),
)
@click.argument("model", type=PATH)
@click.option("--predictions", default=PREDICTIONS, metavar="N", show_default=True, help="After the load.")
@devices_option
@timeout_option
@with_output
def command(output: Output, model: str, **options: Any) -> str:
    """Load an .mlmodelc or a package through Core ML and predict, with _ANEClient's methods swizzled.

    It lists the compiles, loads and evaluations with their times. A method whose type encoding is not
    the expected one is reported and left alone. The exit code is 1 if the load or a prediction failed,
    and 2 if the predictions could not be made or watched.

    It needs macOS, and has not run on a Mac yet.
    """
    result = trace_model(model, **options)
    output.result(lambda: result, lambda: trace_lines(result))
    return result.verdict
