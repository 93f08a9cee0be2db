"""What every command shares: `--json`, `--redact`, colour, messages, progress and exit codes."""

from __future__ import annotations

import functools
import os
import sys
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any, TextIO

import click

from e5tools.errors import E5Error
from e5tools.render.document import to_json
from e5tools.render.terminal import Line, Span, paint

DONE, FINDING, FAILED = 0, 1, 2


@dataclass(frozen=True)
class Output:
    json: bool
    redact: bool

    def result(self, document: Callable[[], object], lines: Callable[[], Iterable[Line]]) -> None:
        """Print a result on stdout, building only the form that was asked for."""
        if self.json:
            indent = 2 if sys.stdout.isatty() else None
            sys.stdout.write(to_json(document(), private=self.redact, indent=indent) + "\n")
        else:
            self._write(sys.stdout, lines())

    def note(self, message: str) -> None:
        self._write(sys.stderr, [message])

    def warn(self, message: str) -> None:
        self._write(sys.stderr, [[Span("warning: ", "yellow"), message]])

    def error(self, error: E5Error | str) -> None:
        self._write(sys.stderr, [[Span("error: ", "red"), str(error)]])

    @contextmanager
    def progress(self, label: str) -> Iterator[Callable[[int, int | None], None]]:
        """A function to call with the work done and its total. It draws a bar where stderr is a terminal."""
        if not sys.stderr.isatty():
            yield lambda done, total: None
            return
        from rich.console import Console
        from rich.progress import MofNCompleteColumn, Progress

        parts = (*Progress.get_default_columns(), MofNCompleteColumn())
        with Progress(*parts, console=Console(stderr=True), transient=True, redirect_stdout=False) as bar:
            task = bar.add_task(label, total=None)
            yield lambda done, total: bar.update(task, completed=done, total=total)

    def _write(self, stream: TextIO, lines: Iterable[Line]) -> None:
        colour = stream.isatty() and not os.environ.get("NO_COLOR") and os.environ.get("TERM") != "dumb"
        for line in lines:
            stream.write(paint(line, colour=colour, private=self.redact) + "\n")


def with_output(command: Callable[..., int | None]) -> Callable[..., None]:
    """Give a command `--json` and `--redact` as its first argument, an `Output`.

    What the command returns is the exit code; an `E5Error` is printed and exits with 2.
    """

    @click.option("--json", "as_json", is_flag=True, help="Print one JSON document.")
    @click.option("--redact", is_flag=True, help="Take user names and container ids out of paths.")
    @functools.wraps(command)
    def run(as_json: bool, redact: bool, **arguments: Any) -> None:
        output = Output(as_json, redact)
        try:
            code = command(output, **arguments)
        except E5Error as error:
            output.error(error)
            code = FAILED
        sys.stdout.flush()
        click.get_current_context().exit(code or DONE)

    return run


def examples(*commands: str) -> str:
    """An epilog for `--help` that click leaves unwrapped."""
    return "\b\nExamples:\n" + "\n".join(f"  {command}" for command in commands)
