"""How each kind of file is shown. A kind's module is imported only when a file needs it.

Its `View` is for `inspect`, as text and as JSON. Its `report.Page` is its part of the HTML report.
"""

from __future__ import annotations

import importlib
from collections.abc import Iterator
from typing import TYPE_CHECKING, Any, Generic, TypeVar

from e5tools.analysis.padding import TensorLayout, padding_of
from e5tools.render.document import fields_of
from e5tools.render.marks import first_rows, synthetic_lines, warning_lines
from e5tools.render.terminal import Cell, Line, Span, columns
from e5tools.store.companions import Companion
from e5tools.store.file import File
from e5tools.text import shape_text, size_text

if TYPE_CHECKING:
    from e5tools.analysis.report.model import ProgramPage
    from e5tools.render.html.kind import KindPage

_MODULES = {kind: f"{__name__}.{kind}" for kind in ("e5", "hwx", "mil", "weights")}

PORT_HEAD = ("port", "name", "type", "shape", "strides", "size", "padding")
SHOWN_ROWS = 24
COMPANION_PROBLEMS = {"outside": "not followed", "missing": "missing", "pointer": "Git LFS pointer"}

F = TypeVar("F", bound=File[Any], covariant=True)


def view_of(file: File[Any]) -> KindView[File[Any]]:
    """For a file whose `program` can be read."""
    view: KindView[File[Any]] = importlib.import_module(_MODULES[file.kind]).View(file)
    return view


def page_of(page: ProgramPage) -> KindPage[File[Any]]:
    found: KindPage[File[Any]] = importlib.import_module(f"{_MODULES[page.file.kind]}.report").Page(page)
    return found


class KindView(Generic[F]):
    label: str
    companions_title = "companions"

    def __init__(self, file: F) -> None:
        self.file = file

    def document(self) -> dict[str, Any]:
        return {"kind": self.file.kind, **fields_of(self.file.program)}

    def body(self) -> Iterator[Line]:
        """What lies between the heading and the companions."""
        yield from ()

    def lines(self) -> Iterator[Line]:
        file = self.file
        yield [Span(file.path or "(bytes)", "bold"), f": {self.label}, {len(file.data):,} bytes"]
        yield from synthetic_lines(file.synthetic)
        yield from self.body()
        if file.companions:
            yield ""
            yield [Span(self.companions_title, "bold")]
            yield from first_rows([*map(_companion, file.companions)], SHOWN_ROWS, right=(0,))
        if file.program.warnings:
            yield ""
            yield from warning_lines(file.program.warnings)


def _companion(companion: Companion) -> list[Cell]:
    problem = COMPANION_PROBLEMS.get(companion.status)
    return [Span(problem, "red") if problem else size_text(companion.size or 0), companion.path]


def with_padding(tensor: TensorLayout) -> dict[str, Any]:
    padding = padding_of(tensor)
    return fields_of(tensor) | {"padding": padding and padding.advice}


def fact_lines(**facts: str | None) -> Iterator[Line]:
    return columns([Span(name, "dim"), value] for name, value in facts.items() if value)


def layout_cells(tensor: TensorLayout) -> list[Cell]:
    padding = padding_of(tensor)
    note: Cell = Span("; ".join(padding.notes), "yellow") if padding and padding.notes else "none" if padding else "?"
    return [shape_text(tensor.shape or ()), shape_text(tensor.strides or ()), str(tensor.size), note]
