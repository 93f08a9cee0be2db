"""`e5dump hex`."""

from __future__ import annotations

import click

from e5tools.analysis.raw import byte_map
from e5tools.cli.options import PATH, schema_option
from e5tools.cli.output import DONE, FAILED, Output, examples, with_output
from e5tools.errors import FormatError
from e5tools.render.hexdump import hex_document, hex_lines

_LISTED_DAMAGE = 5


def _offset(context: click.Context, parameter: click.Parameter, text: str | None) -> int | None:
    try:
        return None if text is None else int(text, 16 if "x" in text.lower() else 10)
    except ValueError:
        raise click.BadParameter(f"expected a number such as 1108 or 0x454, found {text!r}") from None


@click.command("hex", epilog=examples("e5dump hex H16G.e5", "e5dump hex --at 0x454 H16G.e5"))
@click.argument("file", type=PATH)
@click.option("--at", metavar="OFFSET", callback=_offset, help="Say only what lies at this offset.")
@click.option("--no-schema", is_flag=True, help="Guess the structure of any FlatBuffer from its bytes alone.")
@click.option("--full", is_flag=True, help="Show every line of long runs of bytes.")
@schema_option
@with_output
def command(output: Output, file: str, at: int | None, no_schema: bool, full: bool, schema: str | None) -> int:
    """Dump an E5 or HWX with the field that each byte belongs to.

    A damaged file is shown as far as it can be read, with the damage marked, and the exit code is 2.
    """
    if no_schema and schema:
        raise click.UsageError("--schema and --no-schema exclude each other.")
    found = byte_map(file, schema=schema, no_schema=no_schema)
    if at is not None:
        found.at(at)
    output.result(lambda: hex_document(found, at), lambda: hex_lines(found, at, full=full, private=output.redact))
    for warning in found.warnings:
        output.warn(warning)
    for region in found.damage[:_LISTED_DAMAGE]:
        output.error(FormatError(str(region.damage), path=found.path, offset=region.offset, field=region.field))
    return FAILED if found.damage else DONE
