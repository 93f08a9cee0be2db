"""The `correlate` command, and its text for a terminal."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterator, Sequence

import click

from e5tools.commands.console import PATH, Output, examples, schema_option, with_output
from e5tools.commands.correlate import Correlation, PortMatch, correlate
from e5tools.core.terminal import Line, Span, columns, synthetic_lines, warning_lines
from e5tools.core.text import count, shape_text

_STYLES = {"match": "green", "equivalent": "green", "padded": "yellow", "undecided": "yellow", "copy": "dim"}
_SOURCES = {"mil": "MIL"}


def correlation_lines(result: Correlation) -> Iterator[Line]:
    yield [Span(result.path or "(bytes)", "bold")]
    yield from synthetic_lines(result.synthetic)
    yield f"source: {result.source} ({result.found})"
    function = None
    for port in result.ports:
        if port.function != function:
            function = port.function
            yield ""
            yield [Span(f"function {function}", "bold")]
        yield from _port_lines(port, _SOURCES.get(result.source_kind, result.source_kind))
    yield from _task_lines(result)
    yield ""
    yield _tally("port", [port.status for port in result.ports])
    if named := [operation.status for operation in result.operations if operation.name is not None]:
        yield _tally("operation", named)
    if result.weights:
        yield _tally("tensor", [weight.status for weight in result.weights])
    if result.execution:
        yield ["execution: ", _status(result.execution.status), f", {result.execution.reason}"]
    yield from warning_lines(result.warnings)


def _tally(noun: str, statuses: Sequence[str]) -> str:
    return f"{count(len(statuses), noun)}: " + ", ".join(f"{n} {status}" for status, n in Counter(statuses).items())


def _status(status: str) -> Span:
    return Span(status, _STYLES.get(status, "red"))


def _task_lines(result: Correlation) -> Iterator[Line]:
    if result.operations:
        yield ""
        yield [Span("operations", "bold")]
    for operation in result.operations:
        if operation.name is None:
            alone = "only moves data" if operation.status == "copy" else f"{operation.kind}, tied to no operation"
            yield ["  (", _status(operation.status), f": {alone})"]
        else:
            yield [f"  {operation.kind} ", Span(operation.name, "cyan"), ": ", _status(operation.status)]
        for task, formula, description in zip(operation.tasks, operation.formulas, operation.descriptions, strict=True):
            yield [f"    {formula}", Span(f"  (task {task}: {description})", "dim")]
        for note in operation.notes:
            yield [Span(f"    {note}", "yellow")]
    if result.weights:
        yield ""
        yield [Span("weights", "bold")]
    for weight in result.weights:
        against = f" against {weight.source_name}" if weight.source_name else ""
        why = Span(f", {weight.note}" if weight.note else "", "yellow")
        yield ["  ", Span(weight.name, "cyan"), f"{against}: ", _status(weight.status), why]


def _typed(dtype: str | None, shape: Sequence[int | None] | None) -> str:
    return " ".join([dtype or "?", *([] if shape is None else [shape_text(shape)])])


def _port_lines(port: PortMatch, source: str) -> Iterator[Line]:
    only = {"missing": " (only in the source)", "extra": " (not in the source)"}.get(port.status, "")
    how = f", matched by position to {port.source_name}" if port.matched_by == "position" else ""
    yield [
        f"  {port.direction} ",
        Span(port.name, "cyan"),
        ": ",
        _status(port.status),
        only + how,
    ]
    rows = []
    if port.source_name is not None:
        rows.append([source, _typed(port.source_dtype, port.source_shape)])
    if port.shape is not None:
        rows.append(
            ["compiled", _typed(port.dtype, port.shape), f"strides {shape_text(port.strides or ())}, size {port.size}"]
        )
    yield from columns(rows, indent=4)
    axes = [
        [
            f"axis {index}",
            f"extent {'?' if axis.extent is None else axis.extent}",
            "pads the rank" if axis.source_axis is None else f"from {source} axis {axis.source_axis}",
            f"stride {axis.stride}",
            _stride_origin(axis.stride_from, source),
        ]
        for index, axis in enumerate(port.axes)
    ]
    yield from columns(([Span(cell, "dim") for cell in row] for row in axes), indent=4)
    for problem in port.problems:
        yield [Span(f"    {problem}", "red")]
    for note in filter(None, (port.padding, *port.notes)):
        yield [Span(f"    {note}", "yellow")]


def _stride_origin(axes: Sequence[int], source: str) -> str:
    if not axes:
        return "from the element type"
    return f"from {source} {'axis' if len(axes) == 1 else 'axes'} {', '.join(map(str, axes))}"


@click.command(
    "correlate",
    epilog=examples("e5dump correlate corpus/case", "e5dump correlate --source Model.mlmodelc/model.mil H16G.bundle"),
)
@click.argument("path", type=PATH)
@click.option("--source", type=PATH, metavar="FILE", help="The MIL, net.plist or status file to compare with.")
@schema_option
@with_output
def command(output: Output, path: str, source: str | None, schema: str | None) -> str:
    """Compare an E5 or HWX with its source.

    The source is looked for beside the bundle, in the case's folder, and at the recorded path. The exit code
    is 1 if a port is a mismatch, missing or extra; padding is no fault.

    An HWX and its source are also run on the same inputs. The exit code is 1 if they differ, and 2 if that
    cannot be decided. A model.hwx.status.plist may stand for the HWX, or for its source.
    """
    result = correlate(path, source, schema=schema)
    output.result(lambda: result, lambda: correlation_lines(result))
    return result.verdict
