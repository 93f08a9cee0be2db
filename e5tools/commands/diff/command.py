"""`e5dump diff`."""

from __future__ import annotations

import click

from e5tools.commands.console import PATH, Output, examples, schema_option, with_output
from e5tools.commands.diff import CATEGORIES, diff
from e5tools.commands.diff.text import diff_lines, interface_lines, without_bytes


@click.command(
    "diff",
    short_help="Compare two models, bundles or files.",
    epilog=examples(
        "e5dump diff corpus/small corpus/large",
        "e5dump diff --ignore provenance a.e5 b.e5",
        "e5dump diff --interface Old.mlpackage New.mlpackage",
    ),
)
@click.argument("old", metavar="A", type=PATH)
@click.argument("new", metavar="B", type=PATH)
@click.option("--ignore", multiple=True, type=click.Choice(CATEGORIES), help="Leave a category out. May be repeated.")
@click.option(
    "--all", "everything", is_flag=True, help="List every change, and the offsets and sizes that moved along."
)
@click.option("--interface", is_flag=True, help="Compare only functions, opsets, ports and flexible shapes.")
@schema_option
@with_output
def command(
    output: Output, old: str, new: str, ignore: tuple[str, ...], everything: bool, interface: bool, schema: str | None
) -> str:
    """Compare two models, bundles, cases, or E5, HWX or MIL files: interface, operations, weights, then each field.

    The exit code is 1 if they differ in anything that is not ignored; with --interface, if a caller would break.
    It is 2 if nothing differs, but some weights or models could not be compared.
    """
    result = diff(old, new, ignore=ignore, interface=interface, schema=schema)
    shown = without_bytes(result) if output.redact else result
    lines = interface_lines if interface else diff_lines
    output.result(lambda: shown, lambda: lines(shown, everything=everything, private=output.redact))
    return result.verdict
