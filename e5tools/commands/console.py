"""What every command shares: `--json`, `--redact`, colour, messages, progress, and the exit code of a verdict."""

from __future__ import annotations

import functools
import importlib
import os
import re
import sys
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any, TextIO

import click

from e5tools.core.document import to_json
from e5tools.core.errors import E5Error
from e5tools.core.files import Progress, no_progress
from e5tools.core.terminal import Line, Span, paint
from e5tools.core.verdict import EXIT_CODES, PASSED, judge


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
    def progress(self, label: str) -> Iterator[Progress]:
        """Give a function to call with the work done and its total. It draws a bar if stderr is a terminal."""
        if not sys.stderr.isatty():
            yield no_progress
            return
        from rich.console import Console
        from rich.progress import MofNCompleteColumn
        from rich.progress import Progress as Bar

        parts = (*Bar.get_default_columns(), MofNCompleteColumn())
        with Bar(*parts, console=Console(stderr=True), transient=True, redirect_stdout=False) as bar:
            task = bar.add_task(label, total=None)
            yield lambda done, total: bar.update(task, completed=done, total=total)

    def _write(self, stream: TextIO, lines: Iterable[Line]) -> None:
        colour = stream.isatty() and not os.environ.get("NO_COLOR") and os.environ.get("TERM") != "dumb"
        for line in lines:
            stream.write(paint(line, colour=colour, private=self.redact) + "\n")


def with_output(command: Callable[..., str | None]) -> Callable[..., None]:
    """Give a command `--json` and `--redact` as its first argument, an `Output`.

    The command returns its verdict, or None if it has nothing to judge. An `E5Error` is printed, and is not judged.
    """

    @click.option("--json", "as_json", is_flag=True, help="Print one JSON document.")
    @click.option("--redact", is_flag=True, help="Take user names and container ids out of paths.")
    @functools.wraps(command)
    def run(as_json: bool, redact: bool, **arguments: Any) -> None:
        output = Output(as_json, redact)
        try:
            verdict = command(output, **arguments)
        except E5Error as error:
            output.error(error)
            verdict = judge(unreadable=True)
        sys.stdout.flush()
        click.get_current_context().exit(EXIT_CODES[verdict or PASSED])

    return run


def examples(*commands: str) -> str:
    """An epilog for `--help` that click leaves unwrapped."""
    return "\b\nExamples:\n" + "\n".join(f"  {command}" for command in commands)


def pairs(flag: str, form: str, arguments: Iterable[str]) -> dict[str, str]:
    """Turn the arguments of a repeated `NAME=VALUE` option into a dictionary."""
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


def named_shapes(context: click.Context, option: click.Parameter, texts: tuple[str, ...]) -> dict[str, list[int]]:
    """The callback of a repeated `--shape NAME=1,3,320,320` option."""
    shapes: dict[str, list[int]] = {}
    for text in texts:
        if not (match := re.fullmatch(r"(.+?)=\[?([0-9]{1,18}(?:[,x][0-9]{1,18})*)\]?", text.replace(" ", ""))):
            raise click.BadParameter(f"expected a name and extents, as in image=1,3,320,320; found {text!r}")
        if match[1] in shapes:
            raise click.BadParameter(f"{match[1]!r} is given twice")
        shapes[match[1]] = [*map(int, re.split("[,x]", match[2]))]
    return shapes


# Whether a path exists is for the library to say, so that the message is ours and `--redact` covers it.
PATH = click.Path(readable=False)

schema_option = click.option(
    "--schema", type=PATH, metavar="FILE", help="Read an E5 by this .fbs, or an HWX by the registers in this .toml."
)


class LazyGroup(click.Group):
    """A group that imports a command only when it is used, since imports cost more than reading a bundle.

    `modules` maps a command's name to the module of this package that defines it as `command`.
    """

    def __init__(self, *arguments: Any, modules: Mapping[str, str], **options: Any) -> None:
        super().__init__(*arguments, **options)
        self._modules = modules

    def list_commands(self, ctx: click.Context) -> list[str]:
        return list(self._modules)

    def get_command(self, ctx: click.Context, cmd_name: str) -> click.Command | None:
        if cmd_name not in self._modules:
            return None
        command: click.Command = importlib.import_module(f"e5tools.commands.{self._modules[cmd_name]}").command
        return command
