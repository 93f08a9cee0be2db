"""The cells and tables that cells.js draws, and the links from them to operations in the graph.

A cell is a text, a dict from `styled` or `linked`, or a list of cells, which are shown one below the other.
"""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from typing import Any

from e5tools.core.terminal import Line, Span
from e5tools.kinds.graph import Graphs, Item

Place = tuple[int, int]
"""The index of a function in the graph, and the index of an operation in that function."""


def styled(text: str | None, style: str) -> Item | None:
    """`style` is one of the terminal's styles, `code`, or `chip` followed by a status."""
    return {"text": text, "role": style} if text else None


def linked(text: str, place: Place | None) -> Item:
    """A name that leads to its operation in the graph, if the graph has it."""
    return {"text": text, "role": "code", "node": place}


def from_terminal(line: Line | Span) -> Item:
    """A line of the terminal's output as one cell, with its colours."""
    pieces = line if isinstance(line, list) else [line]
    return {"parts": [styled(*piece) if isinstance(piece, Span) else piece for piece in pieces]}


def table(
    title: str, head: Sequence[str], rows: Iterable[Sequence[Any]], numbers: Sequence[int] = (), note: str = ""
) -> Item:
    """`numbers` has the indexes of the columns that are aligned to the right."""
    return {"title": title, "head": head, "rows": [*rows], "numbers": numbers, "note": note}


class Places:
    """Finds the operations of one function in the graph, by the names that a command's result gives them."""

    def __init__(self, graphs: Graphs, function: str) -> None:
        names = [item["name"] for item in graphs.functions]
        self.function = names.index(function) if function in names else 0
        self.operations: list[Item] = graphs.functions[self.function]["operations"] if names else []
        self._indexes: dict[str | None, list[int]] = {}
        for index, operation in enumerate(self.operations):
            # An operation is found by its results, or by its kind if it has none. A compiled one also has a name.
            results = [graphs.tensors[written]["name"] for written in operation["writes"]]
            for name in [operation.get("field"), *(results or [f"({operation['name']})"])]:
                self._indexes.setdefault(name, []).append(index)

    def find(self, name: str, line: int | None = None) -> Place | None:
        """The blocks of a branch may use one name each, so the line decides between them."""
        indexes = self._indexes.get(name, [])
        index = next((index for index in indexes if self.operations[index].get("line") == line), None)
        return (self.function, indexes[0] if index is None else index) if indexes else None

    def in_order(self, named: Iterable[tuple[str | None, str]]) -> list[Place | None]:
        """The places of operations that are given by name and kind, in the order of the function."""
        waiting = {name: iter(indexes) for name, indexes in self._indexes.items()}
        indexes = (next(waiting.get(f"({kind})" if name is None else name, iter(())), None) for name, kind in named)
        return [None if index is None else (self.function, index) for index in indexes]

    def annotate(self, place: Place | None, facts: Iterable[tuple[str, Any]], fault: str | None = None) -> None:
        """Add facts to what the graph says of an operation. A `fault` is a word that marks the operation in red."""
        if place:
            operation = self.operations[place[1]]
            operation["facts"] = [*operation.get("facts", ()), *facts]
            operation |= {"fault": fault} if fault else {}
