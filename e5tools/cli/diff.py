"""`e5dump diff`."""

from __future__ import annotations

import click

from e5tools.analysis.diff import CATEGORIES, diff
from e5tools.cli.options import PATH, schema_option
from e5tools.cli.output import DONE, FINDING, Output, examples, with_output
from e5tools.render.changes import diff_lines, without_bytes


@click.command(
    "diff",
    short_help="Compare two files, bundles or cases, field by field.",
    epilog=examples("e5dump diff corpus/small corpus/large", "e5dump diff --ignore provenance a.e5 b.e5"),
)
@click.argument("old", metavar="A", type=PATH)
@click.argument("new", metavar="B", type=PATH)
@click.option("--ignore", multiple=True, type=click.Choice(CATEGORIES), help="Leave a category out. May be repeated.")
@click.option("--all", "everything", is_flag=True, help="Also list the offsets and sizes that only moved along.")
@schema_option
@with_output
def command(output: Output, old: str, new: str, ignore: tuple[str, ...], everything: bool, schema: str | None) -> int:
    """Compare two E5, HWX or MIL files, or two bundles or cases, field by field.

    The exit code is 1 if they differ in anything that is not ignored.
    """
    result = diff(old, new, ignore=ignore, schema=schema)
    shown = without_bytes(result) if output.redact else result
    output.result(lambda: shown, lambda: diff_lines(shown, everything=everything, private=output.redact))
    return FINDING if result.changes else DONE
