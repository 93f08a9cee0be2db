"""`e5dump schema infer`."""

from __future__ import annotations

import click

from e5tools.commands.console import PATH, Output, examples, with_output
from e5tools.commands.schema.infer import infer_schema
from e5tools.commands.schema.text import inferred_lines


@click.command(
    "infer", epilog=examples("e5dump schema infer corpus/ -o mine.fbs", "e5dump schema infer *.tflite -o guess.fbs")
)
@click.argument("paths", nargs=-1, required=True, type=PATH, metavar="FILE...")
@click.option("-o", "--output", "target", required=True, type=PATH, metavar="F.fbs", help="Where to write it.")
@click.option("--base", type=PATH, metavar="F.fbs", help="Extend this schema. E5 files extend the built-in one.")
@click.option("--no-base", is_flag=True, help="Start from no schema, even for E5 files.")
@with_output
def command(output: Output, paths: tuple[str, ...], target: str, base: str | None, no_base: bool) -> None:
    """Write one schema that reads all the files.

    They are FlatBuffers of one format, or folders above E5 files.
    """
    result = infer_schema(paths, target, base=base, no_base=no_base, private=output.redact)
    output.result(lambda: result, lambda: inferred_lines(result))
    for warning in result.warnings:
        output.warn(warning)
