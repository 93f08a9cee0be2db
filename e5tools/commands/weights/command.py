"""`e5dump weights`, and its text."""

from __future__ import annotations

from collections.abc import Iterator

import click

from e5tools.commands.console import PATH, Output, examples, schema_option, with_output
from e5tools.commands.weights import Tensor, Weights, export_weights, weights
from e5tools.core.standing import is_certain
from e5tools.core.terminal import Cell, Line, Span, columns, synthetic_lines, warning_lines
from e5tools.core.text import count, shape_text, size_text
from e5tools.core.verdict import judge

_SHOWN_USERS = 2


def weights_lines(result: Weights, *, each: bool) -> Iterator[Line]:
    yield [
        Span(result.path or "", "bold"),
        f": {count(len(result.tensors), 'tensor')}, ",
        size_text(result.stored_bytes),
    ]
    yield from synthetic_lines(result.synthetic)
    # An export still says which of its arrays rest on a guess, or are no weights.
    if shown := [tensor for tensor in result.tensors if each or doubt_text(tensor)]:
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


def doubt_text(tensor: Tensor) -> str:
    return "; ".join(filter(None, (tensor.note, "" if is_certain(tensor.standing) else f"standing: {tensor.standing}")))


def encoding_text(tensor: Tensor) -> str:
    """The encoding, with the width and the granularity where its name does not show them."""
    details = (f"{tensor.bits}-bit" if tensor.bits and "-bit" not in tensor.encoding else None, tensor.granularity)
    return " ".join([tensor.encoding, *(word for word in details if word and word not in tensor.encoding)])


def _row(tensor: Tensor) -> list[Cell]:
    more = len(tensor.used_by) - _SHOWN_USERS
    users = ", ".join(tensor.used_by[:_SHOWN_USERS]) + (f" and {more:,} more" if more > 0 else "")
    cells = (
        tensor.dtype or "?",
        shape_text(tensor.shape),
        encoding_text(tensor),
        size_text(tensor.stored_bytes),
        users or "-",
    )
    return [Span(tensor.name, "cyan"), *cells, Span(doubt_text(tensor), "yellow")]


@click.command(
    "weights",
    short_help="List a model's weights by name, or export them as arrays.",
    epilog=examples("e5dump weights Model.mlmodelc", "e5dump weights Model.mlpackage --name 'encoder*' -o encoder.npz"),
)
@click.argument("path", type=PATH)
@click.option("--name", "names", multiple=True, metavar="GLOB", help="Only the tensors that match. May be repeated.")
@click.option("-o", "--output", "target", type=PATH, metavar="FILE", help="Write them to an .npz or .safetensors file.")
@schema_option
@with_output
def command(output: Output, path: str, names: tuple[str, ...], target: str | None, schema: str | None) -> str:
    """List the tensors that a model or an HWX stores, the largest first, or write them decompressed.

    Listing reads no data. The exit code is 2 if a tensor is damaged, or if one that is to be written cannot be read.
    """
    if target is None:
        result = weights(path, name=names, schema=schema)
    else:
        with output.progress("tensors") as progress:
            result = export_weights(path, target, name=names, schema=schema, progress=progress)
    output.result(lambda: result, lambda: weights_lines(result, each=target is None))
    if target is not None:
        output.note(f"wrote {count(len(result.tensors), 'tensor')} to {target}")
    for error in result.errors:
        output.error(error)
    return judge(unreadable=result.errors)
