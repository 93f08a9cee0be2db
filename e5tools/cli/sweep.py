"""`e5dump sweep`."""

from __future__ import annotations

import sys
from collections.abc import Callable
from pathlib import Path
from typing import Any

import click

from e5tools.cli.options import PATH
from e5tools.cli.output import DONE, FINDING, Output, examples, with_output
from e5tools.errors import E5Error
from e5tools.sweep.options import BACKENDS, OPERATION_NAMES, PAUSE, TIMEOUT, Step

# Without a terminal, about this many lines report the cases that went well.
_LINES = 100


@click.command(
    "sweep",
    short_help="Compile one program at many shapes, into a corpus.",
    epilog=examples(
        "e5dump sweep --op matmul --dim M=64..1024:x2 --dim K=77,256 --dim N=64 -o corpus",
        "e5dump sweep --op conv1x1 --dim C=8..64:8 --dim depth=1..4 --backend synthetic -o convs",
        "e5dump sweep --template mine.mil --dim S=1..512 --sample 40 --dry-run",
    ),
)
@click.option("--op", type=click.Choice(OPERATION_NAMES), metavar="OP", help=f"One of {', '.join(OPERATION_NAMES)}.")
@click.option("--template", type=PATH, help="Your own MIL, with $NAME for each parameter.")
@click.option("--dim", "dims", multiple=True, metavar="NAME=VALUES", help="The values of a parameter. Repeatable.")
@click.option("-o", "--output", "target", type=PATH, metavar="DIR", help="The corpus's folder.")
@click.option("--backend", type=click.Choice(BACKENDS), default="e5rt", show_default=True, help="What compiles.")
@click.option("--one-at-a-time", is_flag=True, help="From the first values, change one parameter at a time.")
@click.option("--sample", type=int, metavar="N", help="Only N cases of the grid, drawn at random.")
@click.option("--seed", type=int, default=0, show_default=True, help="For the weights and the sample.")
@click.option("--devices", default="ane", show_default=True, metavar="LIST", help="For e5rt: any of ane,cpu,gpu.")
@click.option("--ane-options", metavar="TEXT", help="For e5rt: options for the Neural Engine's compiler.")
@click.option("--pause", default=PAUSE, metavar="S", show_default=True, help="Seconds to wait after a failure.")
@click.option("--timeout", default=TIMEOUT, metavar="S", show_default=True, help="Seconds that a compile may take.")
@click.option("--dry-run", is_flag=True, help="Show the number of cases and the disk space, and write nothing.")
@with_output
def command(
    output: Output,
    op: str | None,
    template: str | None,
    dims: tuple[str, ...],
    target: str | None,
    devices: str,
    **options: Any,
) -> int:
    """Compile one program at many shapes, into a corpus for `diff` and `explain`.

    matmul and linear have the parameters M, K and N; conv1x1 has C, O and S; the others have C and S.
    Each is 64 unless given. All have `depth`, which repeats the operation. VALUES is a list such as
    64,128 or a range: 1..64, 32..256:32 in steps, 16..4096:x2 by doubling.

    The same command resumes a sweep, and other values add cases to it. The exit code is 1 if a case failed.
    """
    from e5tools.render.sweeps import sweep_lines
    from e5tools.sweep.run import run_sweep

    if (op is None) == (template is None):
        raise click.UsageError("Give either --op or --template.")
    if target is None and not options["dry_run"]:
        raise click.UsageError("Give the corpus's folder with -o.")
    program = op or Path(template or "")
    try:
        with output.progress("compiling") as advance:
            show = _progress(output, advance)
            result = run_sweep(program, _dims(dims), target, devices=devices.split(","), progress=show, **options)
    except KeyboardInterrupt:
        output.note("interrupted; the same command resumes")
        raise
    if result.dry_run:
        for warning in result.warnings:
            output.warn(warning)
    output.result(lambda: result, lambda: sweep_lines(result))
    return FINDING if result.failed else DONE


def _dims(arguments: tuple[str, ...]) -> dict[str, str]:
    dims = {}
    for argument in arguments:
        name, equals, values = (part.strip() for part in argument.partition("="))
        if not equals or not name:
            raise E5Error(f"expected --dim NAME=VALUES, as in M=64,128, found {argument[:40]!r}")
        if name in dims:
            raise E5Error(f"expected one --dim for {name[:40]}, found two; join their values with a comma")
        dims[name] = values
    return dims


def _progress(output: Output, advance: Callable[[int, int | None], None]) -> Callable[[Step], None]:
    has_bar = sys.stderr.isatty()

    def show(step: Step) -> None:
        advance(step.done, step.total)
        if step.kind == "warning":
            output.warn(step.message)
        elif step.kind in ("start", "pause"):
            output.note(step.message)
        elif step.kind == "failed" or not (has_bar or step.done % max(step.total // _LINES, 1)):
            output.note(f"[{step.done}/{step.total}] {step.kind} {step.message}")

    return show
