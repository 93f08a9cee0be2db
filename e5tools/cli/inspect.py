"""`e5dump inspect`."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator
from pathlib import Path
from typing import Any

import click

from e5tools.cli.options import PATH, schema_option
from e5tools.cli.output import DONE, FAILED, Output, examples, with_output
from e5tools.errors import E5Error
from e5tools.flatbuffer.schema import Schema
from e5tools.render.terminal import Line
from e5tools.store.find import find
from e5tools.store.loading import as_schema

# How to read a file, and how to give the result as JSON and as text.
View = tuple[Callable[[Path], Any], Callable[[Any], object], Callable[[Any], Iterable[Line]]]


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
    chosen = as_schema(schema)
    read, document, lines = _raw_view(chosen, parser) if raw else _typed_view(chosen)
    results: list[Any] = []
    for path in paths:
        for file in _attempt(output, find, path, results) or ():
            if result := _attempt(output, read, file, results):
                results.append(result)
    good = [result for result in results if not isinstance(result, E5Error)]

    def files() -> object:
        return {"files": [_failure(item) if isinstance(item, E5Error) else document(item) for item in results]}

    def text() -> Iterator[Line]:
        for index, result in enumerate(good):
            yield from [""] if index else ()
            yield from lines(result)

    if good:
        output.result(files, text)
    return DONE if len(good) == len(results) else FAILED


def _attempt(output: Output, step: Callable[[Any], Any], path: object, results: list[Any]) -> Any:
    """One bad file does not hide the others."""
    try:
        return step(path)
    except E5Error as error:
        output.error(error.in_file(path))
        results.append(error)
        return None


def _failure(error: E5Error) -> object:
    return {"kind": None, "path": error.path, "warnings": [], "error": error.detail}


def _typed_view(schema: Schema | None) -> View:
    from e5tools.analysis.inspect import inspect
    from e5tools.render.inspect_json import inspection_document

    def lines(inspection: Any) -> Iterable[Line]:
        from e5tools.render.inspect_text import inspection_lines

        return inspection_lines(inspection)

    return lambda file: inspect(file, schema=schema)[0], inspection_document, lines


def _raw_view(schema: Schema | None, parser: str | None) -> View:
    from e5tools.analysis.raw import raw_tree
    from e5tools.render.raw import raw_lines

    return lambda file: raw_tree(file, schema=schema, parser=parser or "native"), lambda raw: raw, raw_lines
