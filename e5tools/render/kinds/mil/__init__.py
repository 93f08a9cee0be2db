"""A MIL program for `inspect`."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterator, Mapping
from typing import Any, NamedTuple

from e5tools.analysis.padding import Padding, padding_of
from e5tools.mil.model import DESCRIPTION, Flexibility, Function, Shape, Variable, has_answer
from e5tools.render.kinds import KindView, fact_lines
from e5tools.render.terminal import Cell, Line, Span, columns
from e5tools.store.kinds.mil import MilFile
from e5tools.text import count, shape_text

_HEAD = ("port", "name", "type", "shape")
_STRIDES_HEAD = ("strides in bytes", "in elements", "padding")
# More than MIL has kinds of operation.
_SHOWN_KINDS = 200
_WIDTH = 110


class _Layout(NamedTuple):
    dtype: str | None
    shape: Shape
    strides: list[int]
    size: int


class View(KindView[MilFile]):
    companions_title = "weight files"

    def __init__(self, file: MilFile) -> None:
        super().__init__(file)
        self.label = "MIL" if file.program.form == "text" else "MIL in protobuf"

    def document(self) -> dict[str, Any]:
        program, placement = self.file.program, []
        if any(map(has_answer, program.functions)):  # importing it takes a tenth of a short run
            from e5tools.render.placement import summary_document

            placement = summary_document(program)
        return {
            "kind": program.kind,
            "path": program.path,
            "synthetic": self.file.synthetic,
            "form": program.form,
            "version": program.version,
            "build_info": program.build_info,
            "functions": [*map(_function, program.functions)],
            "placement": placement,
            "warnings": program.warnings,
            "weight_files": [companion._asdict() for companion in self.file.companions],
        }

    def body(self) -> Iterator[Line]:
        program = self.file.program
        tools = [
            f"{key.removesuffix('-version')} {v}" for key, v in program.build_info.items() if key.endswith("-version")
        ]
        yield from fact_lines(version=program.version, claims=", ".join(tools))
        notes = dict(program.attributes[DESCRIPTION].literal) if program.form == "protobuf" else {}
        for function in program.functions:
            yield ""
            yield [Span(f"function {function.name}", "bold"), f" ({function.opset})"]
            yield from _port_lines(function, notes)
            yield from _kind_lines(_kinds(function))
        if any(map(has_answer, program.functions)):
            from e5tools.render.placement import summary_lines

            yield from summary_lines(program)


def _port_lines(function: Function, notes: Mapping[str, str]) -> Iterator[Line]:
    ports = [("state" if item.is_state else "input", item) for item in function.inputs]
    ports += [("output", item) for item in function.outputs]
    has_strides = any(_element_strides(item) is not None for _, item in ports)
    rows = []
    for direction, item in ports:
        said = (_flexible(function.flexibility, item.name), notes.get(f"{function.name}.{item.name}"))
        layout = _stride_cells(item) if has_strides else []
        rows.append([direction, item.name, *_mil_type(item), *layout, ", ".join(filter(None, said))])
    return columns(rows, head=_HEAD + _STRIDES_HEAD * has_strides)


def _element_strides(variable: Variable) -> Shape | None:
    stated = variable.type.named.get("strides")
    return stated if isinstance(stated, tuple) else None


def _padding(variable: Variable) -> Padding | None:
    """The text states no size, so that is taken to end with the outermost axis."""
    shape, strides = variable.shape, variable.strides
    if shape is None or strides is None or None in strides:
        return None
    known = [stride or 0 for stride in strides]
    size = max(((extent or 0) * stride for extent, stride in zip(shape, known, strict=False)), default=0)
    return padding_of(_Layout(variable.dtype, shape, known, size))


def _stride_cells(variable: Variable) -> list[Cell]:
    if (elements := _element_strides(variable)) is None:
        return [Span("not stated", "dim"), "", ""]
    padding = _padding(variable)
    note: Cell = Span("; ".join(padding.notes), "yellow") if padding and padding.notes else "none" if padding else "?"
    return ["?" if variable.strides is None else shape_text(variable.strides), shape_text(elements), note]


def _kinds(function: Function) -> Counter[str]:
    return Counter(operation.kind for operation in function.all_operations())


def _kind_lines(kinds: Counter[str]) -> Iterator[Line]:
    """All of them: the one that leaves the Neural Engine is often the rarest."""
    parts = [f"{uses:,} {kind}" for kind, uses in kinds.most_common(_SHOWN_KINDS)]
    parts += [f"and {len(kinds) - len(parts):,} more kinds: see --json"] * (len(kinds) > len(parts))
    line = f"  {count(kinds.total(), 'operation')}"
    for index, part in enumerate(parts):
        line += "," if index else ":"
        if len(line) + len(part) >= _WIDTH:
            yield line
            line = "   "
        line += f" {part}"
    yield line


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
        "operation_kinds": dict(_kinds(function).most_common()),
        "flexibility": function.flexibility._asdict(),
    }


def _variable(variable: Variable) -> dict[str, Any]:
    described: dict[str, Any] = {"name": variable.name, "dtype": variable.dtype, "shape": variable.shape}
    described |= {"type": str(variable.type), "state": variable.is_state}
    padding = _padding(variable)
    strides = {"strides": variable.strides, "element_strides": _element_strides(variable)}
    return described | strides | {"padding": padding and padding.advice}
