"""`e5dump correlate`."""

from __future__ import annotations

import click

from e5tools.analysis.correlate import correlate
from e5tools.cli.options import PATH, schema_option
from e5tools.cli.output import DONE, FINDING, Output, examples, with_output
from e5tools.render.correlation import correlation_lines


@click.command(
    "correlate",
    epilog=examples("e5dump correlate corpus/case", "e5dump correlate --source Model.mlmodelc/model.mil H16G.bundle"),
)
@click.argument("path", type=PATH)
@click.option("--source", type=PATH, metavar="FILE", help="The MIL, net.plist or status file to compare with.")
@schema_option
@with_output
def command(output: Output, path: str, source: str | None, schema: str | None) -> int:
    """Match the ports of an E5 or HWX to those of its source.

    The source is looked for beside the bundle, in the case's folder, and at the recorded path. The exit code
    is 1 if a port is a mismatch, missing or extra; padding is no fault.

    An HWX's tasks and weights are held against the source's operations and constants too, which never changes
    the exit code. A model.hwx.status.plist may stand for the HWX, or for its source.
    """
    result = correlate(path, source, schema=schema)
    output.result(lambda: result, lambda: correlation_lines(result))
    return DONE if result.ok else FINDING
