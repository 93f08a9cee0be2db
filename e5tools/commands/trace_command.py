"""`e5dump trace`."""

from __future__ import annotations

from typing import Any

import click

from e5tools.apple.options import PREDICTIONS
from e5tools.commands.console import PATH, Output, examples, with_output
from e5tools.commands.sweep.command import devices_option, timeout_option
from e5tools.core.verdict import judge


@click.command(
    "trace",
    short_help="On a Mac: list Core ML's calls to the Neural Engine for your model.",
    epilog=examples("e5dump trace Model.mlpackage", "e5dump trace Model.mlmodelc --predictions 10 --json"),
)
@click.argument("model", type=PATH)
@click.option("--predictions", default=PREDICTIONS, metavar="N", show_default=True, help="After the load.")
@devices_option
@timeout_option
@with_output
def command(output: Output, model: str, **options: Any) -> str:
    """Load an .mlmodelc or a package through Core ML and predict, with _ANEClient's methods swizzled.

    It lists the compiles, loads and evaluations with their times. A method whose type encoding is not
    the expected one is reported and left alone. The exit code is 1 if the load or a prediction failed.

    It needs macOS, and has not run on a Mac yet.
    """
    from e5tools.commands.run_text import trace_lines
    from e5tools.commands.trace import trace_model

    result = trace_model(model, **options)
    output.result(lambda: result, lambda: trace_lines(result))
    return judge(failed=not result.ok)
