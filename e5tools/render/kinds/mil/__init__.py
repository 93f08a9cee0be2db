"""A MIL program for `inspect`."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterator
from typing import Any

from e5tools.mil.model import Flexibility, Function, Variable
from e5tools.render.document import fields_of as fields_of
from e5tools.render.kinds import PORT_HEAD as PORT_HEAD
from e5tools.render.kinds import SHOWN_ROWS as SHOWN_ROWS
from e5tools.render.kinds import (
    KindView,
    fact_lines,
)
from e5tools.render.kinds import layout_cells as layout_cells
from e5tools.render.kinds import with_padding as with_padding
from e5tools.render.marks import BACKEND_NAMES as BACKEND_NAMES
from e5tools.render.marks import BACKEND_STYLES as BACKEND_STYLES
from e5tools.render.marks import clip as clip
from e5tools.render.marks import first_rows as first_rows
from e5tools.render.terminal import Cell as Cell
from e5tools.render.terminal import Line, Span, columns
from e5tools.store.kinds.mil import MilFile
from e5tools.text import count, shape_text
from e5tools.text import size_text as size_text


class View(KindView[MilFile]):
    label, companions_title = "MIL", "weight files"

    def document(self) -> dict[str, Any]:
        program = self.file.program
        return {
            "kind": program.kind,
            "path": program.path,
            "synthetic": self.file.synthetic,
            "version": program.version,
            "build_info": program.build_info,
            "functions": [*map(_function, program.functions)],
            "warnings": program.warnings,
            "weight_files": [companion._asdict() for companion in self.file.companions],
        }

    def body(self) -> Iterator[Line]:
        program = self.file.program
        tools = [
            f"{key.removesuffix('-version')} {v}" for key, v in program.build_info.items() if key.endswith("-version")
        ]
        yield from fact_lines(version=program.version, claims=", ".join(tools))
        for function in program.functions:
            yield ""
            yield [Span(f"function {function.name}", "bold"), f" ({function.opset})"]
            ports = [("state" if item.is_state else "input", item) for item in function.inputs]
            rows = [
                [direction, item.name, *_mil_type(item), _flexible(function.flexibility, item.name)]
                for direction, item in [*ports, *(("output", item) for item in function.outputs)]
            ]
            yield from columns(rows, head=("port", "name", "type", "shape"))
            kinds = Counter(operation.kind for operation in function.all_operations())
            common = ", ".join(f"{uses:,} {kind}" for kind, uses in kinds.most_common(8))
            yield (
                f"  {count(kinds.total(), 'operation')}" + (f": {common}" if kinds else "") + ", ..." * (len(kinds) > 8)
            )


def _mil_type(variable: Variable) -> list[str]:
    if variable.dtype is None or variable.shape is None:
        return [str(variable.type), ""]
    return [variable.dtype, shape_text(variable.shape)]


def _flexible(flexibility: Flexibility, name: str) -> str:
    parts = []
    if name in flexibility.ranges:
        axes = (
            str(low) if low == high else f"{low}..{'' if high < 0 else high}" for low, high in flexibility.ranges[name]
        )
        parts.append(f"ranges [{', '.join(axes)}]")
    if shapes := sorted({group[name] for group in flexibility.enumerated if name in group}):
        few = " ".join(map(shape_text, shapes))
        parts.append(f"one of {few}" if len(shapes) <= 4 else f"{len(shapes)} shapes")
    if name in flexibility.defaults:
        parts.append(f"default {shape_text(flexibility.defaults[name])}")
    return ", ".join(parts)


def _function(function: Function) -> dict[str, Any]:
    return {
        "name": function.name,
        "opset": function.opset,
        "inputs": [*map(_variable, function.inputs)],
        "outputs": [*map(_variable, function.outputs)],
        "operation_count": function.operation_count,
        "flexibility": function.flexibility._asdict(),
    }


def _variable(variable: Variable) -> dict[str, Any]:
    described = {"name": variable.name, "dtype": variable.dtype, "shape": variable.shape}
    return described | {"type": str(variable.type), "state": variable.is_state}
