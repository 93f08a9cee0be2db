"""`compile` compiles a user's own model into a corpus that every other command reads."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

import click

from e5tools.apple.backends import choose_backend, choose_targets
from e5tools.apple.options import COMPILE_BACKENDS, PAUSE, TIMEOUT, Step, check_seconds
from e5tools.apple.user_model import open_model
from e5tools.commands.console import PATH, Output, examples, with_output
from e5tools.commands.sweep.command import compiler_options, show_steps
from e5tools.commands.sweep.job import Job
from e5tools.commands.sweep.result import Sweep, compile_lines
from e5tools.core.files import StrPath
from e5tools.core.outputs import check_output_folder
from e5tools.core.verdict import judge


def compile_model(
    model: StrPath,
    output: StrPath,
    *,
    backend: str = "e5rt",
    targets: str | Sequence[str] = (),
    devices: Sequence[str] = ("ane",),
    ane_options: str | None = None,
    pause: float = PAUSE,
    timeout: float = TIMEOUT,
    redact: bool = False,
    progress: Callable[[Step], None] | None = None,
) -> Sweep:
    """Compile MIL text, an `.mlmodelc` or a package into the corpus at `output`: one case, or one for each target.

    A compile that fails raises no error, and is part of the result. With `redact`, no file that is written holds a
    user name or a container id. It needs macOS, and has not run on a Mac.
    """
    check_seconds(pause, timeout)
    check_output_folder(output)
    compiler = choose_backend(backend, COMPILE_BACKENDS, devices, ane_options, timeout)
    chips, host = choose_targets(compiler, targets), compiler.open()
    with open_model(model, timeout, output) as opened:
        if backend == "coreml":
            opened.require_ml_program()
            opened.require_mlmodelc()
        else:
            opened.require_mil()
        job = Job(opened, compiler, chips, pause, progress, redact=redact, host=host)
        return job.run(Path(output), job.for_targets([{}]))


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
def command(output: Output, model: str, folder: str, **options: Any) -> str:
    """Compile MIL text, an .mlmodelc or a package into a corpus that every command reads.

    e5rt gives the E5. coreml gives the E5 with its analytics.mil, and takes no MIL text. hwx gives an HWX
    for each target. The exit code is 1 if a compile failed. With --redact, user names and container ids
    are also taken out of every file that is written.

    It needs macOS, and has not run on a Mac yet.
    """
    with output.progress("compiling") as advance:
        result = compile_model(model, folder, progress=show_steps(output, advance), redact=output.redact, **options)
    output.result(lambda: result, lambda: compile_lines(result))
    return judge(failed=result.failed)
