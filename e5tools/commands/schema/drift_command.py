"""`e5dump schema drift`."""

from __future__ import annotations

import click

from e5tools.commands.console import PATH, Output, examples, schema_option, with_output
from e5tools.commands.schema.drift import schema_drift
from e5tools.commands.schema.text import drift_lines
from e5tools.core.verdict import judge


@click.command("drift", epilog=examples("e5dump schema drift corpus/", "e5dump schema drift --schema mine.fbs H16G.e5"))
@click.argument("paths", nargs=-1, required=True, type=PATH, metavar="PATH...")
@schema_option
@with_output
def command(output: Output, paths: tuple[str, ...], schema: str | None) -> str:
    """List what E5 files have that the schema lacks or contradicts.

    The exit code is 1 if there is any such thing, and 2 if a file could not be read.
    """
    report = schema_drift(paths, schema=schema)
    output.result(lambda: report, lambda: drift_lines(report))
    for warning in report.warnings:
        output.warn(warning)
    for error in report.errors:
        output.error(error)
    return judge(failed=report.has_drift, unreadable=report.errors)
