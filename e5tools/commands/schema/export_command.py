"""`e5dump schema export`."""

from __future__ import annotations

from pathlib import Path

import click

from e5tools.commands.console import PATH, Output, examples, schema_option, with_output
from e5tools.commands.schema.reference import export_schema
from e5tools.core.errors import E5Error
from e5tools.core.files import is_folder, same_file
from e5tools.core.outputs import write_whole

_FORMS = click.Choice(["fbs", "ksy", "hwx"])
_BY_SUFFIX = {".ksy": "ksy", ".toml": "hwx"}


@click.command(
    "export",
    epilog=examples(
        "e5dump schema export -o my.fbs", "e5dump schema export --format ksy", "e5dump schema export -o my.toml"
    ),
)
@click.option(
    "--format", "form", type=_FORMS, help="FlatBuffers, Kaitai Struct or HWX registers. [default: as -o ends, or fbs]"
)
@click.option("-o", "--output", "target", type=PATH, metavar="FILE", help="Write here, and not to stdout.")
@click.option("--force", is_flag=True, help="Replace a file that differs.")
@schema_option
@with_output
def command(output: Output, form: str | None, target: str | None, force: bool, schema: str | None) -> None:
    """Write the E5 schema or the HWX registers.

    An .fbs, and the .toml of the registers, can be edited and passed to --schema.
    """
    form = form or _BY_SUFFIX.get(Path(target or schema or "").suffix, "fbs")
    text = export_schema(form, schema=schema)
    if target is None:
        output.result(lambda: {"format": form, "text": text}, text.splitlines)
        return
    path = Path(target, "hwx.toml" if form == "hwx" else f"e5.{form}") if is_folder(target) else Path(target)
    if schema and same_file(path, schema):
        raise E5Error("the output would replace the schema that it is made from", path=str(path))
    # An exported .fbs or .toml is there to be edited, so a second export must not quietly undo that work.
    if form != "ksy" and not force and path.is_file() and path.read_bytes() not in (b"", text.encode()):
        raise E5Error("it exists and differs; use --force to replace it", path=str(path))
    write_whole(path, text)
    output.result(lambda: {"format": form, "path": path}, lambda: [f"wrote {path}"])
