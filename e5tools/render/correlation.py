"""`correlate` as text."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterator, Sequence

from e5tools.analysis.correlate import Correlation, PortMatch
from e5tools.render.marks import synthetic_lines, warning_lines
from e5tools.render.terminal import Line, Span, columns
from e5tools.text import count, shape_text

_STYLES = {"match": "green", "padded": "yellow", "undecided": "yellow"}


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
        yield from _port_lines(port, "MIL" if result.source_kind == "mil" else "plist")
    statuses = Counter(port.status for port in result.ports)
    yield ""
    yield f"{count(len(result.ports), 'port')}: " + ", ".join(f"{n} {status}" for status, n in statuses.items())
    yield from warning_lines(result.warnings)


def _typed(dtype: str | None, shape: Sequence[int | None] | None) -> str:
    return " ".join([dtype or "?", *([] if shape is None else [shape_text(shape)])])


def _port_lines(port: PortMatch, source: str) -> Iterator[Line]:
    only = {"missing": " (only in the source)", "extra": " (not in the source)"}.get(port.status, "")
    how = f", matched by position to {port.source_name}" if port.matched_by == "position" else ""
    yield [
        f"  {port.direction} ",
        Span(port.name, "cyan"),
        ": ",
        Span(port.status, _STYLES.get(port.status, "red")),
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
