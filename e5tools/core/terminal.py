"""Lines for a terminal, and the notices that several commands give. `paint` makes each line safe to print."""

from __future__ import annotations

from collections.abc import Collection, Iterable, Iterator, Sequence
from typing import NamedTuple

from e5tools.core.text import printable, redact

_CODES = {"bold": 1, "dim": 2, "red": 31, "green": 32, "yellow": 33, "magenta": 35, "cyan": 36}
_WIDEST_COLUMN = 80
SHOWN_ROWS = 24


class Span(NamedTuple):
    text: str
    style: str
    """One of bold, dim, red, green, yellow, magenta, cyan; or empty."""


Cell = str | Span
Line = str | list[Cell]


def _text(cell: Cell) -> str:
    return cell if isinstance(cell, str) else cell.text


def columns(
    rows: Iterable[Sequence[Cell]], *, head: Sequence[str] = (), indent: int = 2, right: Collection[int] = ()
) -> Iterator[Line]:
    """Align rows in columns. A long cell juts out instead of being cut or wrapped, so that output can be searched."""
    table = [list(row) for row in rows]
    if head and table:
        table.insert(0, [Span(title, "dim") for title in head])
    widths: dict[int, int] = {}
    for row in table:
        for index, cell in enumerate(row):
            widths[index] = max(widths.get(index, 0), min(len(printable(_text(cell))), _WIDEST_COLUMN))
    for row in table:
        line: list[Cell] = [" " * indent]
        for index, cell in enumerate(row):
            fill = " " * (widths[index] - len(printable(_text(cell))))
            line += [fill, cell, "  "] if index in right else [cell, fill + "  "]
        yield line


def paint(line: Line, *, colour: bool = False, private: bool = False) -> str:
    """Turn a line into text in which nothing from a file can act as a command or start another line."""
    parts = []
    for cell in [line] if isinstance(line, str) else line:
        text = printable(redact(_text(cell)) if private else _text(cell))
        if colour and text and isinstance(cell, Span) and cell.style:
            text = f"\x1b[{_CODES[cell.style]}m{text}\x1b[0m"
        parts.append(text)
    return "".join(parts).rstrip(" ")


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


def fact_lines(**facts: str | None) -> Iterator[Line]:
    """A line for each fact that has a value, with the names in one column."""
    return columns([Span(name, "dim"), value] for name, value in facts.items() if value)
