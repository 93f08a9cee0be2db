"""What the commands that call Apple's compiler share."""

from __future__ import annotations

import sys
from collections.abc import Callable, Iterable
from typing import Any

import click

from e5tools.apple.options import PAUSE, RUNS, TIMEOUT, Step
from e5tools.commands.console import Output
from e5tools.core.errors import E5Error

# Without a terminal, about this many lines report the cases that went well.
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


def pairs(flag: str, form: str, arguments: Iterable[str]) -> dict[str, str]:
    """The values of a repeated `NAME=VALUE` option."""
    found = {}
    for argument in arguments:
        name, equals, value = (part.strip() for part in argument.partition("="))
        if not equals or not name:
            raise E5Error(f"expected {flag} {form}, found {argument[:40]!r}")
        if name in found:
            joined = "; join their values with a comma" if flag == "--dim" else ""
            raise E5Error(f"expected one {flag} for {name[:40]}, found two{joined}")
        found[name] = value
    return found


def show_steps(output: Output, advance: Callable[[int, int | None], None]) -> Callable[[Step], None]:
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
