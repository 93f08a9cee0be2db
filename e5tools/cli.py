"""The entry point of `e5dump`."""

from __future__ import annotations

import gc
import io
import os
import signal
import sys

import click

from e5tools import __version__
from e5tools.commands.console import LazyGroup, Output, examples
from e5tools.core.verdict import EXIT_CODES, NOT_JUDGED

_COMMANDS = {
    "inspect": "inspect.command",
    "placement": "placement.command",
    "weights": "weights.command",
    "disasm": "disasm.command",
    "hex": "hex.command",
    "check": "check.command",
    "simulate": "simulate.command",
    "correlate": "correlate.command",
    "diff": "diff.command",
    "explain": "explain.command",
    "patch": "patch",
    "compile": "compile",
    "run": "run",
    "trace": "trace",
    "sweep": "sweep.command",
    "doctor": "doctor.command",
    "cache": "cache.command",
    "schema": "schema.command",
    "report": "report.command",
    "samples": "samples",
    "completion": "completion",
}
_OWN_OPTIONS = ("-h", "--help", "--version")
# A shell reports 128 plus the number of the signal that ended a process.
_SIGNALLED, _PIPE_CLOSED = 128, 141


class _Terminated(KeyboardInterrupt):
    """SIGTERM or SIGHUP. It unwinds as Ctrl-C does, so that partial files and temporary folders are removed."""


def _terminate(number: int, frame: object) -> None:
    signal.signal(number, signal.SIG_IGN)  # A second signal must not cut the clean-up short.
    raise _Terminated(number)


class _Root(LazyGroup):
    def parse_args(self, ctx: click.Context, args: list[str]) -> list[str]:
        if args and args[0] not in (*_COMMANDS, *_OWN_OPTIONS) and not ctx.resilient_parsing:
            args = _with_command(args)
        return super().parse_args(ctx, args)

    def invoke(self, ctx: click.Context) -> object:
        # Caught here, since click would turn the first two into exit code 1, which means a finding.
        try:
            return super().invoke(ctx)
        except KeyboardInterrupt as interrupt:
            ctx.exit(_SIGNALLED + (interrupt.args[0] if isinstance(interrupt, _Terminated) else signal.SIGINT))
        except BrokenPipeError:
            _drop_stdout()
            ctx.exit(_PIPE_CLOSED)
        except OSError as error:
            problem = f"{error.filename}: {error.strerror}" if error.filename else str(error)
        except MemoryError:
            problem = "out of memory"
        _drop_stdout()
        Output(json=False, redact="--redact" in sys.argv).error(problem)
        ctx.exit(EXIT_CODES[NOT_JUDGED])


def _with_command(args: list[str]) -> list[str]:
    """`e5dump PATH` inspects, and `e5dump --json diff A B` is `e5dump diff A B --json`."""
    flags = next((index for index, arg in enumerate(args) if arg not in ("--json", "--redact")), 0)
    if args[flags] in _COMMANDS:
        return [*args[flags:], *args[:flags]]
    if args[0].isalpha() and not os.path.lexists(args[0]):
        from difflib import get_close_matches

        if close := get_close_matches(args[0], _COMMANDS, n=1):
            raise click.UsageError(f"No command or file {args[0]!r}. Did you mean {close[0]!r}?")
    return ["inspect", *args]


def _drop_stdout() -> None:
    """Keep the flush at exit from failing a second time."""
    if sys.stdout is sys.__stdout__:
        os.dup2(os.open(os.devnull, os.O_WRONLY), 1)


@click.group(
    "e5dump",
    cls=_Root,
    modules=_COMMANDS,
    context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 100},
    epilog=examples(
        "e5dump Model.bundle",
        "e5dump diff old.bundle new.bundle",
        "e5dump placement Model.mlpackage",
        "e5dump simulate Model.mlpackage",
        "e5dump cache scan",
    ),
)
@click.version_option(__version__, prog_name="e5dump")
def cli() -> None:
    """Read what Apple's Neural Engine compiler writes: E5 bundles, HWX programs and their MIL. For a Core ML
    model, find out whether it stays on the Neural Engine, where it overflows, and what changed.

    `e5dump PATH` is short for `e5dump inspect PATH`. The exit code is 0 when all that was asked about passed,
    1 when something failed, and 2 when something could not be read or judged.
    """


def main() -> None:
    gc.set_threshold(50_000)  # at the usual 700, the collector would run dozens of times during the imports
    for stream in (sys.stdout, sys.stderr):
        if isinstance(stream, io.TextIOWrapper):
            stream.reconfigure(errors="backslashreplace")
    for number in (signal.SIGTERM, getattr(signal, "SIGHUP", signal.SIGTERM)):
        if signal.getsignal(number) == signal.SIG_DFL:  # `nohup` has set SIGHUP to be ignored, and that stays.
            signal.signal(number, _terminate)
    try:
        cli(prog_name="e5dump")
    finally:
        gc.freeze()  # the collections at exit would take a tenth of a short run
