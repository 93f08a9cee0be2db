"""`e5dump run`."""

from __future__ import annotations

from typing import Any

import click

from e5tools.apple.options import RUN_BACKENDS
from e5tools.commands.console import PATH, Output, examples, with_output
from e5tools.commands.sweep.command import devices_option, pairs, runs_option, timeout_option
from e5tools.core.verdict import judge


@click.command(
    "run",
    short_help="On a Mac: run your model past Core ML, and time it.",
    epilog=examples("e5dump run model.mil", "e5dump run Model.mlmodelc --backend inmemory --input x=x.npy -o out.npz"),
)
@click.argument("model", type=PATH)
@click.option("--backend", type=click.Choice(RUN_BACKENDS), default="e5rt", show_default=True, help="What runs it.")
@click.option("--input", "inputs", multiple=True, metavar="NAME=F.npy", help="An input's values. Repeatable.")
@click.option("-o", "--output", "target", type=PATH, metavar="F.npz", help="Save the outputs.")
@runs_option
@click.option("--seed", type=int, default=0, show_default=True, help="For the inputs that are not given.")
@devices_option
@timeout_option
@with_output
def command(output: Output, model: str, inputs: tuple[str, ...], target: str | None, **options: Any) -> str:
    """Compile, load and evaluate MIL text, an .mlmodelc or a package, and time the evaluation alone.

    An input that is not given is seeded noise. The exit code is 1, and no time is shown, if the run failed,
    left an output unwritten, or differs from numpy's result for a program of the built-in operations.

    It needs macOS, and has not run on a Mac yet.
    """
    from e5tools.commands.run import run_model
    from e5tools.commands.run_text import run_lines

    result = run_model(model, inputs=pairs("--input", "NAME=F.npy", inputs), output=target, **options)
    output.result(lambda: result, lambda: run_lines(result))
    if target is not None and result.outputs:
        output.note(f"wrote {target}")
    return judge(failed=not result.ok)
