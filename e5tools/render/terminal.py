"""Lines for a terminal. Renderers build `Line`s, and `paint` is the one place that makes them safe."""

from __future__ import annotations

from collections.abc import Collection, Iterable, Iterator, Sequence
from typing import NamedTuple

from e5tools.text import printable, redact

_CODES = {"bold": 1, "dim": 2, "red": 31, "green": 32, "yellow": 33, "magenta": 35, "cyan": 36}
_WIDEST_COLUMN = 48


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
    """Aligned rows. Nothing is cut or wrapped, so that output can be searched: a long cell juts out."""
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
    """One line as text in which nothing from a file can act as a command or start another line."""
    parts = []
    for cell in [line] if isinstance(line, str) else line:
        text = printable(redact(_text(cell)) if private else _text(cell))
        if colour and text and isinstance(cell, Span) and cell.style:
            text = f"\x1b[{_CODES[cell.style]}m{text}\x1b[0m"
        parts.append(text)
    return "".join(parts).rstrip(" ")
