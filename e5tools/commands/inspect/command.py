"""`e5dump inspect`."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator
from functools import partial
from itertools import chain
from typing import Any, NamedTuple

import click

from e5tools.commands.console import PATH, Output, examples, schema_option, with_output
from e5tools.commands.inspect import described_model
from e5tools.core.errors import E5Error
from e5tools.core.terminal import SHOWN_ROWS, Cell, Line, Span, first_rows, synthetic_lines, warning_lines
from e5tools.core.text import size_text
from e5tools.core.verdict import judge
from e5tools.kinds.companions import PROBLEMS, Companion
from e5tools.kinds.file import File
from e5tools.kinds.mil import MilFile
from e5tools.models.model import Model
from e5tools.models.store import Store


class _Shown(NamedTuple):
    """One file, in the form that was asked for."""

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
def command(output: Output, paths: tuple[str, ...], raw: bool, parser: str | None, schema: str | None) -> str:
    """Show what was compiled, where it runs, and how its tensors lie in memory.

    PATH is a Core ML model, an E5, HWX, MIL or weight file, or any folder or archive that holds some.
    """
    if parser and not raw:
        raise click.UsageError("--parser goes with --raw.")
    results: list[_Shown | E5Error] = []
    with Store(schema) as store:

        def attempt(work: Callable[[], _Shown | None], path: str | None) -> None:
            """Show one file, or record its error, so that a bad file does not hide the others."""
            try:
                if shown := work():
                    results.append(store.shown(shown))
            except E5Error as error:
                results.append(store.shown(error.in_file(path)))
                output.error(error)

        def visit(path: str) -> None:
            for model in store.models(place := store.locate(path)):
                attempt(partial(_described, model, output.json), model.path)
                for file in model.programs:
                    work = partial(_raw, file, parser or "native") if raw else partial(_typed, file, output.json)
                    attempt(work, file.path)
            for warning in store.shown(store.passed_over(place)):
                output.warn(warning)

        for path in paths:
            attempt(partial(visit, path), path)
    if good := [result for result in results if isinstance(result, _Shown)]:
        output.result(
            lambda: {"files": [_failure(item) if isinstance(item, E5Error) else item.document for item in results]},
            lambda: (line for index, item in enumerate(good) for line in chain([""] if index else [], item.lines)),
        )
    return judge(unreadable=len(good) < len(results))


def _failure(error: E5Error) -> object:
    return {"kind": None, "path": error.path, "warnings": [], "error": error.detail}


def _raw(file: File[Any], parser: str) -> _Shown:
    from e5tools.commands.hex import raw_tree_of
    from e5tools.commands.inspect.raw import raw_lines

    tree = raw_tree_of(file, parser)
    return _Shown(tree, [*raw_lines(tree)])


def _described(model: Model, as_json: bool) -> _Shown | None:
    if (described := described_model(model)) is None:
        return None
    from e5tools.commands.inspect.description import described_document, described_lines

    return _Shown(described_document(described)) if as_json else _Shown(lines=[*described_lines(described)])


def _typed(file: File[Any], as_json: bool) -> _Shown:
    """A file's own view, with the model's description and the compiler's placement where they are at hand."""
    warnings, description, answers = [*file.program.warnings], None, []
    try:
        description = file.description
    except E5Error as error:
        warnings.append(f"the model's description cannot be read: {error}")
    report = file.analytics or file
    try:
        if isinstance(report, MilFile) and report.has_answer:
            from e5tools.commands.placement.bundles import compiler_answers

            answers = compiler_answers(report)
    except E5Error as error:
        warnings.append(f"the compiler's report of the placement cannot be read: {error}")
    document, lines = file.document() if as_json else {}, [] if as_json else [*file.lines()]
    if file.kind in ("e5", "mil"):
        document["placement"] = []
    if answers:  # Importing these for every file would take a tenth of a short run.
        from e5tools.commands.placement.text import summary_document, summary_lines

        document["placement"] = [*map(summary_document, answers)]
        lines += chain.from_iterable(map(summary_lines, answers))
    if isinstance(file, MilFile):
        from e5tools.commands.inspect.description import about_document, about_lines

        document |= about_document(description, file.program)
        lines = [*about_lines(description, file.program), *lines]
    return _Shown(document | {"warnings": warnings}) if as_json else _Shown(lines=[*_framed(file, lines, warnings)])


def _framed(file: File[Any], body: Iterable[Line], warnings: list[str]) -> Iterator[Line]:
    yield [Span(file.path or "(bytes)", "bold"), f": {file.label}, {len(file.data):,} bytes"]
    yield from synthetic_lines(file.synthetic)
    yield from body
    if file.companions:
        yield ""
        yield [Span(file.companions_title, "bold")]
        yield from first_rows([*map(_companion, file.companions)], SHOWN_ROWS, right=(0,))
    if warnings:
        yield ""
        yield from warning_lines(warnings)


def _companion(companion: Companion) -> list[Cell]:
    problem = PROBLEMS.get(companion.status)
    return [Span(problem, "red") if problem else size_text(companion.size or 0), companion.path]
