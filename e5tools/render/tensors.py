"""`weights` as text."""

from __future__ import annotations

from collections.abc import Iterator

from e5tools.analysis.weights import Tensor, Weights
from e5tools.render.marks import synthetic_lines, warning_lines
from e5tools.render.terminal import Cell, Line, Span, columns
from e5tools.standing import is_certain
from e5tools.text import count, shape_text, size_text

_SHOWN_USERS = 2


def weights_lines(result: Weights, *, each: bool) -> Iterator[Line]:
    yield [
        Span(result.path or "", "bold"),
        f": {count(len(result.tensors), 'tensor')}, ",
        size_text(result.stored_bytes),
    ]
    yield from synthetic_lines(result.synthetic)
    # An export still says which of its arrays rest on a guess, or are no weights.
    if shown := [tensor for tensor in result.tensors if each or _doubt(tensor)]:
        yield ""
        head = ("name", "type", "shape", "encoding", "stored", "used by")
        yield from columns(map(_row, shown), head=head, right=(4,))
    if result.encodings:
        yield ""
        rows = (
            [
                total.encoding,
                f"{total.count:,}",
                size_text(total.stored_bytes),
                f"{total.stored_bytes / (result.stored_bytes or 1):.0%}",
                size_text(total.dense_bytes),
            ]
            for total in result.encodings
        )
        yield from columns(rows, head=("encoding", "tensors", "stored", "share", "decompressed"), right=(1, 2, 3, 4))
    yield from warning_lines(result.warnings)


def _doubt(tensor: Tensor) -> str:
    return "; ".join(filter(None, (tensor.note, "" if is_certain(tensor.standing) else f"standing: {tensor.standing}")))


def _row(tensor: Tensor) -> list[Cell]:
    more = len(tensor.used_by) - _SHOWN_USERS
    users = ", ".join(tensor.used_by[:_SHOWN_USERS]) + (f" and {more:,} more" if more > 0 else "")
    encoding = tensor.encoding + (f" {tensor.bits}-bit" if tensor.bits and "-bit" not in tensor.encoding else "")
    cells = tensor.dtype or "?", shape_text(tensor.shape), encoding, size_text(tensor.stored_bytes), users or "-"
    return [Span(tensor.name, "cyan"), *cells, Span(_doubt(tensor), "yellow")]
