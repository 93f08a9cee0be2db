"""What a program's page asks of its kind. The answers are in `render/kinds/<kind>/report.py`."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from typing import Any, Generic, TypeVar, cast

from e5tools.analysis.correlate.ports import PortMatch, compiled_side
from e5tools.analysis.facts import Facts
from e5tools.analysis.kinds import analysis_of
from e5tools.analysis.report.model import ProgramPage
from e5tools.mil.model import MilProgram, Variable
from e5tools.render.html.graph import Graphs
from e5tools.store.file import File
from e5tools.text import shape_text

F = TypeVar("F", bound=File[Any], covariant=True)
Named = Iterator[tuple[str, str | None]]
"""Labels with their values. One without a value is left out."""

_STATUSES = {"missing": "only in the source", "extra": "not in the source"}


class KindPage(Generic[F]):
    """This class itself serves a file of which only the bytes are known."""

    def __init__(self, page: ProgramPage) -> None:
        self.page = page
        self.file = cast(F, page.file)

    def figures(self) -> Named:
        yield "state", "damaged" if self.page.findings[0].severity == "error" else None

    def facts(self) -> Named:
        yield from ()

    def draw(self, graphs: Graphs) -> None:
        """Add its functions and tensors."""

    def records(self) -> dict[str, str]:
        """For the tree of fields: the group under which each top-level name is listed."""
        return {}

    def diff_facts(self) -> Facts:
        """For the search, where `diff` calls fields otherwise than the tree does."""
        return Facts()

    def ports(self) -> Iterator[dict[str, Any]]:
        """Those of a compiled program, beside its source's."""
        page = self.page
        declared = _declarations(page.mil) if page.mil else {}
        for match in page.correlation.ports if page.correlation else self._uncompared():
            row: dict[str, Any] = {"function": match.function, "name": match.name, "direction": match.direction}
            if match.matched_by or match.source_name is None:
                row["compiled"] = _typed(match.dtype, match.shape)
            if match.strides is not None:
                row["layout"] = f"strides {shape_text(match.strides)}, {match.size:,} B"
            if match.source_name is not None:
                variable = declared.get((match.function, match.source_name)) or declared.get((None, match.source_name))
                stated = variable.type if variable else _typed(match.source_dtype, match.source_shape)
                row |= {"stated": f"{stated} {match.source_name}", "line": variable and variable.line}
            how = "matched by position" if match.matched_by == "position" else _STATUSES.get(match.status)
            notes = [note for note in (how, *match.problems, match.padding, *match.notes) if note]
            yield row | {"status": match.status, "notes": notes}

    def _uncompared(self) -> Iterator[PortMatch]:
        for function, ports in analysis_of(self.file).ports().items() if self.page.readable else ():
            yield from (compiled_side(function, port, "") for port in ports)


def _typed(dtype: str | None, shape: Sequence[int | None] | None) -> str:
    return "not a tensor" if shape is None else f"{dtype or 'unknown type'} {shape_text(shape)}"


def _declarations(source: MilProgram) -> dict[tuple[str | None, str], Variable]:
    """By function and name. A compiled function may have another name, so a lone source function is under None."""
    only = len(source.functions) == 1
    return {
        (None if only else function.name, variable.name): variable
        for function in source.functions
        for variable in (*function.outputs, *function.inputs)
    }
