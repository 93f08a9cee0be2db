"""`e5dump inspect`."""

from __future__ import annotations

from collections.abc import Iterable
from itertools import chain
from typing import Any, NamedTuple

import click

from e5tools.cli.options import PATH, schema_option
from e5tools.cli.output import DONE, FAILED, Output, examples, with_output
from e5tools.errors import E5Error
from e5tools.render.kinds import view_of
from e5tools.render.terminal import Line
from e5tools.store.file import File
from e5tools.store.loading import Store


class Shown(NamedTuple):
    document: object = None
    lines: Iterable[Line] = ()


@click.command(
    "inspect",
    short_help="Show what was compiled, where it runs, and its layout.",
    epilog=examples("e5dump inspect H16G.bundle", "e5dump inspect --raw --schema my.fbs H16G.e5"),
)
@click.argument("paths", metavar="PATH...", nargs=-1, required=True, type=PATH)
@click.option("--raw", is_flag=True, help="Give every table and slot. Reads any FlatBuffer.")
@click.option("--parser", type=click.Choice(["native", "construct", "kaitai"]), help="What reads an E5 for --raw.")
@schema_option
@with_output
def command(output: Output, paths: tuple[str, ...], raw: bool, parser: str | None, schema: str | None) -> int:
    """Show what was compiled, where it runs, and how its tensors lie in memory.

    PATH is an E5, HWX, MIL or weight file, or any folder above one.
    """
    if parser and not raw:
        raise click.UsageError("--parser goes with --raw.")
    results: list[Shown | E5Error] = []

    def failed(error: E5Error) -> None:
        """One bad file does not hide the others."""
        output.error(error)
        results.append(error)

    with Store(schema) as store:
        for path in paths:
            try:
                files = store.programs(path)
            except E5Error as error:
                failed(error.in_file(path))
                continue
            for file in files:
                try:
                    results.append(_raw(file, parser or "native") if raw else _typed(file, output))
                except E5Error as error:
                    failed(error.in_file(file.path))
            for warning in store.passed_over(path):
                output.warn(warning)
    good = [result for result in results if isinstance(result, Shown)]
    if good:
        output.result(
            lambda: {"files": [_failure(item) if isinstance(item, E5Error) else item.document for item in results]},
            lambda: (line for index, item in enumerate(good) for line in chain([""] * bool(index), item.lines)),
        )
    return DONE if len(good) == len(results) else FAILED


def _failure(error: E5Error) -> object:
    return {"kind": None, "path": error.path, "warnings": [], "error": error.detail}


def _typed(file: File[Any], output: Output) -> Shown:
    _ = file.program
    return Shown(document=view_of(file).document()) if output.json else Shown(lines=[*view_of(file).lines()])


def _raw(file: File[Any], parser: str) -> Shown:
    from e5tools.analysis.raw import raw_tree_of
    from e5tools.render.raw import raw_lines

    tree = raw_tree_of(file, parser)
    return Shown(tree, raw_lines(tree))
