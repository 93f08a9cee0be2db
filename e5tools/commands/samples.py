"""`e5dump samples`."""

from __future__ import annotations

import click

from e5tools.commands.console import Output, examples, with_output
from e5tools.core.files import packaged


@click.command(
    "samples",
    short_help="Print the folder of the samples.",
    epilog=examples('e5dump inspect "$(e5dump samples)/mixed"'),
)
@with_output
def command(output: Output) -> None:
    """Print the folder of the sample bundles and packages that come with e5tools."""
    output.result(lambda: {"path": packaged("samples"), "synthetic": True}, lambda: [str(packaged("samples"))])
