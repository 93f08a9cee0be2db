"""The notices that several commands give, worded once."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Sequence

from e5tools.render.terminal import Cell, Line, Span, columns

SYNTHETIC = "synthetic: written by e5tools, not by Apple's compiler"
BACKEND_NAMES = {"ane": "Neural Engine", "cpu": "CPU", "gpu": "GPU", "glue": "glue", "unknown": "unknown"}
BACKEND_STYLES = {"ane": "green", "cpu": "yellow", "gpu": "magenta", "glue": "dim", "unknown": "red"}


def synthetic_lines(synthetic: bool) -> Iterator[Line]:
    if synthetic:
        yield [Span(SYNTHETIC, "yellow")]


def warning_lines(warnings: Iterable[str]) -> Iterator[Line]:
    for warning in warnings:
        yield [Span("warning: ", "yellow"), warning]


def first_rows(
    rows: Sequence[Sequence[Cell]], most: int, head: Sequence[str] = (), right: Sequence[int] = ()
) -> Iterator[Line]:
    yield from columns(rows[:most], head=head, right=right)
    if len(rows) > most:
        yield [Span(f"  and {len(rows) - most:,} more: see --json", "dim")]


def clip(text: str, width: int) -> str:
    return text if len(text) <= width else text[: width - 3] + "..."
