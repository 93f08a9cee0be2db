"""`e5dump compile`."""

from __future__ import annotations

from typing import Any

import click

from e5tools.cli.mac_options import compiler_options, show_steps
from e5tools.cli.options import PATH
from e5tools.cli.output import DONE, FINDING, Output, examples, with_output
from e5tools.sweep.options import COMPILE_BACKENDS


@click.command(
    "compile",
    short_help="On a Mac: compile your model to an E5, or to an HWX for any chip.",
    epilog=examples(
        "e5dump compile model.mil -o compiled",
        "e5dump compile Model.mlpackage --backend coreml -o planned",
        "e5dump compile Model.mlmodelc --backend hwx --target h13,h16 -o chips",
    ),
)
@click.argument("model", type=PATH)
@click.option("-o", "--output", "folder", type=PATH, metavar="DIR", required=True, help="The corpus's folder.")
@click.option(
    "--backend", type=click.Choice(COMPILE_BACKENDS), default="e5rt", show_default=True, help="What compiles."
)
@compiler_options
@with_output
def command(output: Output, model: str, folder: str, **options: Any) -> int:
    """Compile MIL text, an .mlmodelc or a package into a corpus that every command reads.

    e5rt gives the E5. coreml gives the E5 with its analytics.mil, and takes no MIL text. hwx gives an HWX
    for each target. The exit code is 1 if a compile failed.

    It needs macOS, and has not run on a Mac yet.
    """
    from e5tools.render.sweeps import compile_lines
    from e5tools.sweep.compiling import compile_model

    with output.progress("compiling") as advance:
        result = compile_model(model, folder, progress=show_steps(output, advance), **options)
    output.result(lambda: result, lambda: compile_lines(result))
    return FINDING if result.failed else DONE
