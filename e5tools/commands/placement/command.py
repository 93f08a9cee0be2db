"""`e5dump placement`."""

from __future__ import annotations

import click

from e5tools.commands.console import PATH, Output, examples, with_output
from e5tools.commands.placement import placement
from e5tools.commands.placement.text import placement_lines


@click.command(
    "placement",
    short_help="Say where each operation runs, and why.",
    epilog=examples("e5dump placement H16G.bundle", "e5dump placement --chip M1 Model.mlpackage"),
)
@click.argument("path", type=PATH)
@click.option("--chip", metavar="NAME", help="What to predict for: M1 to M5, or h13 to h17.  [default: M4]")
@click.option("--predict", is_flag=True, help="Predict even where the compiler's own answer is at hand.")
@with_output
def command(output: Output, path: str, chip: str | None, predict: bool) -> str:
    """Say which operations leave the Neural Engine, and why.

    An analytics.mil, alone or in a bundle or a cache entry, has the compiler's own answer. For other MIL and for
    packages the answer is predicted. The exit code is 1 if compute is off the Neural Engine, or is predicted to be
    refused.
    """
    result = placement(path, chip=chip, predict=predict)
    output.result(lambda: result, lambda: placement_lines(result))
    return result.verdict
