"""The outcome of `run` and of `trace`, for a terminal."""

from __future__ import annotations

from collections.abc import Iterator
from itertools import groupby
from typing import TYPE_CHECKING

from e5tools.commands.sweep.result import figure, stand_in_lines
from e5tools.core.terminal import Cell, Line, Span, columns
from e5tools.core.text import count, shape_text

if TYPE_CHECKING:
    from e5tools.commands.run import Run, RunOutput
    from e5tools.commands.trace import Call, Trace

_MEASUREMENTS = {
    "load_ms": ("load", "ms"),
    "run_ms": ("run", "ms, the median of the warm runs"),
    "tflops": ("rate", "TFLOPS"),
}
_PRINTED_LINES = 5


def run_lines(run: Run) -> Iterator[Line]:
    yield [Span(run.path, "bold"), f"  run by {run.backend}"]
    measured = [
        (label, figure(run.measurements[key]), unit)
        for key, (label, unit) in _MEASUREMENTS.items()
        if key in run.measurements
    ]
    yield from columns(measured, right=[1])
    rows = ([item.name, item.dtype, shape_text(item.shape), _values(item)] for item in run.outputs)
    yield from columns(rows, head=["output", "type", "shape", "values"])
    if run.checked:
        yield "The outputs agree with numpy's result."
    yield from _ending(run)


def _values(output: RunOutput) -> str:
    finite = output.array[abs(output.array.astype(float)) < float("inf")]
    parts = [f"{float(finite.min()):.4g} to {float(finite.max()):.4g}"] if finite.size else []
    if others := output.array.size - finite.size:
        parts.append(f"{others:,} NaN or infinite")
    return "; ".join(parts)


def trace_lines(trace: Trace) -> Iterator[Line]:
    totals = [f"loaded in {figure(trace.load_ms)} ms"] if trace.load_ms is not None else []
    totals += [f"predicted in {', '.join(map(figure, trace.predict_ms))} ms"] if trace.predict_ms else []
    yield [Span(trace.path, "bold"), "  ", "; ".join(totals)]
    rows = (
        [
            phase * (not index),
            f"{call.start_ms:,.3f}",
            f"{call.duration_ms:,.3f}",
            _result(call),
            "  " * call.depth + call.selector,
        ]
        for phase, calls in groupby(trace.calls, lambda call: call.phase)
        for index, call in enumerate(calls)
    )
    yield from columns(rows, head=["during", "start ms", "took ms", "result", "call"], right=[1, 2])
    for reason in trace.unhooked:
        yield [Span("not traced: ", "yellow"), reason]
    if trace.predict_ms and all(call.phase == "load" for call in trace.calls):
        yield (
            f"No traced method was called in {count(len(trace.predict_ms), 'prediction')}. Core ML may have kept the"
            " model off the Neural Engine; `e5dump compile --backend coreml` gives its reasons."
        )
    yield from _ending(trace)


def _result(call: Call) -> Cell:
    if call.selector.startswith("compiledModelExists"):
        return "yes" if call.ok else "no"
    return "ok" if call.ok else Span("failed", "red")


def _ending(result: Run | Trace) -> Iterator[Line]:
    if result.message:
        yield [Span("note: ", "yellow") if result.ok else Span("failed: ", "red"), result.message]
    if not result.ok:
        yield from columns([Span(line, "dim")] for line in result.stderr.splitlines()[-_PRINTED_LINES:])
    yield from stand_in_lines(result.stand_in)
