"""`e5dump weights`."""

from __future__ import annotations

import click

from e5tools.analysis.weights import export_weights, weights
from e5tools.cli.options import PATH, schema_option
from e5tools.cli.output import DONE, FAILED, Output, examples, with_output
from e5tools.render.tensors import weights_lines
from e5tools.text import count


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
def command(output: Output, path: str, names: tuple[str, ...], target: str | None, schema: str | None) -> int:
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
    return FAILED if result.errors else DONE
