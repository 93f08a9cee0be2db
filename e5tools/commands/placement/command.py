"""`e5dump placement`."""

from __future__ import annotations

import click

from e5tools.commands.console import PATH, Output, examples, named_shapes, with_output
from e5tools.commands.placement import placement
from e5tools.commands.placement.text import placement_lines


@click.command(
    "placement",
    short_help="Say where each operation runs, and why.",
    epilog=examples(
        "e5dump placement --chip A16 Model.mlpackage",
        "e5dump placement Model.mlpackage --baseline accepted.json",
        "e5dump placement AudioEncoder.mlcomputeplan.json",
    ),
)
@click.argument("path", type=PATH)
@click.option("--chip", metavar="NAME", help="What to predict for: M1 to M5, A14 to A19, or h13 to h18.  [default: M4]")
@click.option("--predict", is_flag=True, help="Predict even where Apple's own answer is at hand.")
@click.option(
    "--shape", "shapes", multiple=True, metavar="NAME=1,3,320,320", callback=named_shapes,
    help="Predict for this shape of an input. May be repeated for other inputs.",
)  # fmt: skip
@click.option("--allow", multiple=True, metavar="GLOB", help="Accept operations of this name or kind. May be repeated.")
@click.option(
    "--baseline",
    type=PATH,
    metavar="OLD",
    help="Accept what already leaves the Neural Engine in this model, or in this saved --json output.",
)
@with_output
def command(
    output: Output,
    path: str,
    chip: str | None,
    predict: bool,
    shapes: dict[str, list[int]],
    allow: tuple[str, ...],
    baseline: str | None,
) -> str:
    """Say which operations leave the Neural Engine, why, and what to do about it.

    A bundle, an analytics.mil or a compute plan has Apple's own answer. For packages and other MIL it is predicted.

    The exit code is 1 if arithmetic is off the Neural Engine, or if the model is split in the middle. Casts, masks,
    embedding lookups and a classifier's head may leave it at the model's edge. The exit code is 2 if we cannot tell
    for over a tenth of the arithmetic.
    """
    result = placement(path, chip=chip, predict=predict, shapes=shapes, allow=allow, baseline=baseline)
    output.result(lambda: result, lambda: placement_lines(result))
    return result.verdict
