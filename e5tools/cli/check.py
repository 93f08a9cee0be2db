"""`e5dump check`."""

from __future__ import annotations

import click

from e5tools.analysis.check import check
from e5tools.cli.options import PATH, schema_option
from e5tools.cli.output import DONE, FAILED, FINDING, Output, examples, with_output
from e5tools.render.findings import check_lines


@click.command("check", epilog=examples("e5dump check Model.mlmodelc", "e5dump check --require-ane H16G.bundle"))
@click.argument("paths", metavar="PATH...", nargs=-1, required=True, type=PATH)
@click.option("--require-ane", is_flag=True, help="Fail if any compute runs off the Neural Engine. Casts may.")
@click.option("--values", is_flag=True, help="Also read the weights, and fail on NaN or infinity.")
@schema_option
@with_output
def command(output: Output, paths: tuple[str, ...], require_ane: bool, values: bool, schema: str | None) -> int:
    """Check structure, references, strides, companions and weights.

    The exit code is 1 if there is an error, and 2 if a file could not be read. Warnings do not fail.
    """
    result = check(*paths, require_ane=require_ane, values=values, schema=schema)
    output.result(lambda: result, lambda: check_lines(result))
    unreadable = set(result.unreadable)
    for finding in result.findings:
        if finding.path in unreadable and finding.severity == "error":
            output.error(f"{finding.path}: {finding.message}")
    return FAILED if unreadable else DONE if result.ok else FINDING
