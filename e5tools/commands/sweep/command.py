"""`e5dump sweep`, and the options that it shares with the other commands that call Apple's compiler."""

from __future__ import annotations

import sys
from collections.abc import Callable
from pathlib import Path
from typing import Any

import click
from click.core import ParameterSource

from e5tools.apple.backend import CHECKED_KEY
from e5tools.apple.options import BACKENDS, BUDGET, OPERATION_NAMES, PAUSE, RUNS, TIMEOUT, Step
from e5tools.commands.console import PATH, Output, examples, pairs, with_output
from e5tools.commands.sweep import run_sweep
from e5tools.commands.sweep.result import sweep_lines
from e5tools.core.verdict import judge

# When there is no progress bar, about this many lines report the cases that went well.
_LINES = 100


def _listed(context: click.Context, parameter: click.Parameter, text: str | None) -> list[str]:
    return [] if text is None else [item.strip() for item in text.split(",")]


devices_option = click.option(
    "--devices", default="ane", show_default=True, metavar="LIST", callback=_listed, help="Any of ane,cpu,gpu."
)
timeout_option = click.option(
    "--timeout", default=TIMEOUT, metavar="S", show_default=True, help="Seconds allowed for each job."
)
runs_option = click.option("--runs", default=RUNS, metavar="N", show_default=True, help="Warm runs to time.")
_COMPILER_OPTIONS = (
    click.option(
        "--target",
        "targets",
        metavar="LIST",
        callback=_listed,
        help="For hwx: chips, as in h13,h16; by default this Mac's.",
    ),
    devices_option,
    click.option("--ane-options", metavar="TEXT", help="For e5rt: options for the Neural Engine's compiler."),
    click.option("--pause", default=PAUSE, metavar="S", show_default=True, help="Seconds to wait after a failure."),
    timeout_option,
)


def compiler_options(command: Callable[..., Any]) -> Callable[..., Any]:
    for option in reversed(_COMPILER_OPTIONS):
        command = option(command)
    return command


def show_steps(output: Output, advance: Callable[[int, int | None], None]) -> Callable[[Step], None]:
    """Make the function that tells the user about each step of a sweep."""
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


@click.command(
    "sweep",
    short_help="Compile one program at many shapes, into a corpus.",
    epilog=examples(
        "e5dump sweep --op matmul --dim M=64..1024:x2 --dim K=77,256 --dim N=64 -o corpus",
        "e5dump sweep --op conv1x1 --dim C=8..64:8 --dim depth=1..4 --backend synthetic -o convs",
        "e5dump sweep --op matmul --dim M=128..2048:x2 --dim K=M --dim N=M --run -o squares",
        "e5dump sweep --op conv --dim kernel=1..5 --backend hwx --target h13,h16 -o chips",
        "e5dump sweep --template mine.mil --dim S=1..512 --sample 40 --dry-run",
    ),
)
@click.option("--op", type=click.Choice(OPERATION_NAMES), metavar="OP", help=f"One of {', '.join(OPERATION_NAMES)}.")
@click.option("--template", type=PATH, help="Your own MIL, with $NAME for each parameter.")
@click.option("--dim", "dims", multiple=True, metavar="NAME=VALUES", help="The values of a parameter. Repeatable.")
@click.option("-o", "--output", "target", type=PATH, metavar="DIR", help="The corpus's folder.")
@click.option("--backend", type=click.Choice(BACKENDS), default="e5rt", show_default=True, help="What compiles.")
@click.option("--run", is_flag=True, help="Also evaluate each case, check its result and time it.")
@runs_option
@click.option("--refine", is_flag=True, help="Then add cases that tell rival laws apart, and bisect each edge.")
@click.option("--budget", default=BUDGET, metavar="N", show_default=True, help="The most cases that --refine adds.")
@click.option("--one-at-a-time", is_flag=True, help="From the first values, change one parameter at a time.")
@click.option("--sample", type=int, metavar="N", help="Only N cases of the grid, drawn at random.")
@click.option("--seed", type=int, default=0, show_default=True, help="For weights, inputs and the sample.")
@compiler_options
@click.option("--dry-run", is_flag=True, help="Show the number of cases and the disk space, and write nothing.")
@with_output
def command(
    output: Output,
    op: str | None,
    template: str | None,
    dims: tuple[str, ...],
    target: str | None,
    **options: Any,
) -> str:
    """Compile one program at many shapes, into a corpus for `diff` and `explain`.

    matmul, linear and gemm have the parameters M, K and N; conv1x1 has C, O and S; conv has C, O, H and W;
    the others have C and S. Each is 64 unless given. conv also has kernel (3), stride and groups (1). gemm is
    a matmul, or with conv=1 the same work as a 1x1 convolution. All
    have `depth`, which repeats the operation. VALUES is a list such as 64,128; a range: 1..64, 32..256:32
    in steps, 16..4096:x2 by doubling; or a tie to other parameters, such as 2*M.

    The same command resumes a sweep, and other values add cases to it. The exit code is 1 if a case failed,
    and 2 if the outputs of --run could not be checked.
    With --redact, user names and container ids are also taken out of every file that is written.

    Every backend but `synthetic` needs macOS, and none of them has run on a Mac yet.
    """
    if (op is None) == (template is None):
        raise click.UsageError("Give either --op or --template.")
    if target is None and not options["dry_run"]:
        raise click.UsageError("Give the corpus's folder with -o.")
    for setting, flag in (("budget", "refine"), ("runs", "run")):
        if not options[flag] and click.get_current_context().get_parameter_source(setting) != ParameterSource.DEFAULT:
            raise click.UsageError(f"--{setting} needs --{flag}.")
    program, values = op or Path(template or ""), pairs("--dim", "NAME=VALUES, as in M=64,128", dims)
    try:
        with output.progress("compiling") as advance:
            show = show_steps(output, advance)
            result = run_sweep(program, values, target, progress=show, redact=output.redact, **options)
    except KeyboardInterrupt:
        output.note("interrupted; the same command resumes")
        raise
    if result.dry_run:
        for warning in result.warnings:
            output.warn(warning)
    output.result(lambda: result, lambda: sweep_lines(result))
    unchecked = options["run"] and any(case.extra.get(CHECKED_KEY) is False for case in result.cases)
    return judge(failed=result.failed, undecided=unchecked)
