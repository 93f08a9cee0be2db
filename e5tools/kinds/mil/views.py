"""A MIL program as the text and the JSON of `inspect`."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

from e5tools.core.errors import E5Error
from e5tools.core.terminal import Cell, Line, Span, columns
from e5tools.core.text import count, shape_text
from e5tools.kinds.file import File
from e5tools.kinds.padding import Padding, padding_cell, padding_of
from e5tools.kinds.ports import Signature
from e5tools.mil.program import Flexibility, Function, MilProgram, Shape, Variable

_HEAD = ("port", "name", "type", "shape")
_STRIDES_HEAD = ("strides in bytes", "in elements", "padding")
# This is more than MIL has kinds of operation, so only a made-up program is cut short.
_SHOWN_KINDS = 200
_WIDTH = 110


class _Layout(NamedTuple):
    dtype: str | None
    shape: Shape
    strides: tuple[int, ...]
    size: int


def document(file: File[MilProgram]) -> dict[str, Any]:
    program = file.program
    return {
        "kind": program.kind,
        "path": program.path,
        "synthetic": file.synthetic,
        "form": program.form,
        "version": program.version,
        "build_info": program.build_info,
        "functions": [*map(_function, program.functions)],
        "warnings": program.warnings,
        "weight_files": [companion._asdict() for companion in file.companions],
    }


def lines(file: File[MilProgram]) -> Iterator[Line]:
    program = file.program
    try:
        signatures = file.signatures()
    except E5Error:  # `inspect` warns that the description cannot be read.
        signatures = {}
    for function in program.functions:
        yield ""
        yield [Span(f"function {function.name}", "bold"), f" ({function.opset})"]
        yield from _port_lines(function, signatures.get(function.name))
        yield from _kind_lines(_kinds(function))


def _port_lines(function: Function, signature: Signature | None) -> Iterator[Line]:
    ports = [("state" if item.is_state else "input", item) for item in function.inputs]
    ports += [("output", item) for item in function.outputs]
    has_strides = any(_element_strides(item) is not None for _, item in ports)
    rows = []
    for direction, item in ports:
        layout = _stride_cells(item) if has_strides else []
        rows.append(
            [direction, item.name, *_mil_type(item), *layout, port_remarks(function, signature, direction, item)]
        )
    return columns(rows, head=_HEAD + _STRIDES_HEAD * has_strides)


def port_remarks(function: Function, signature: Signature | None, direction: str, variable: Variable) -> str:
    """What a caller must know of a port besides its type: its flexible shapes, and how it is passed."""
    port = signature.ports.get((direction, variable.name)) if signature else None
    notes = (port.passed_as, "optional" if port.optional else None) if port else ()
    return ", ".join(filter(None, (_flexible(function.flexibility, variable.name), *notes)))


def _element_strides(variable: Variable) -> Shape | None:
    stated = variable.type.named.get("strides")
    return stated if isinstance(stated, tuple) else None


def port_layout(variable: Variable) -> _Layout | None:
    """The layout of a port that states its strides. MIL states no size, so the buffer ends with the outermost axis."""
    shape, strides = variable.shape, variable.strides
    if shape is None or strides is None or None in strides:
        return None
    known = tuple(stride or 0 for stride in strides)
    size = max(((extent or 0) * stride for extent, stride in zip(shape, known, strict=False)), default=0)
    return _Layout(variable.dtype, shape, known, size)


def _padding(variable: Variable) -> Padding | None:
    layout = port_layout(variable)
    return padding_of(layout) if layout else None


def _stride_cells(variable: Variable) -> list[Cell]:
    if (elements := _element_strides(variable)) is None:
        return [Span("not stated", "dim"), "", ""]
    note = padding_cell(_padding(variable))
    return ["?" if variable.strides is None else shape_text(variable.strides), shape_text(elements), note]


def _kinds(function: Function) -> Counter[str]:
    return Counter(operation.kind for operation in function.all_operations())


def _kind_lines(kinds: Counter[str]) -> Iterator[Line]:
    """Count every kind of operation, since the one that leaves the Neural Engine is often the rarest."""
    parts = [f"{uses:,} {kind}" for kind, uses in kinds.most_common(_SHOWN_KINDS)]
    if len(kinds) > len(parts):
        parts.append(f"and {len(kinds) - len(parts):,} more kinds: see --json")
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


def flexible_text(ranges: Sequence[tuple[int, int]], shapes: Sequence[Shape], default: Shape | None) -> str:
    """The shapes that a flexible input takes, in words."""
    parts = []
    if ranges:
        axes = (str(low) if low == high else f"{low}..{'' if high < 0 else high}" for low, high in ranges)
        parts.append(f"ranges [{', '.join(axes)}]")
    if shapes:
        parts.append(f"one of {' '.join(map(shape_text, shapes))}" if len(shapes) <= 4 else f"{len(shapes)} shapes")
    if default:
        parts.append(f"default {shape_text(default)}")
    return ", ".join(parts)


def _flexible(flexibility: Flexibility, name: str) -> str:
    shapes = sorted({group[name] for group in flexibility.enumerated if name in group})
    return flexible_text(flexibility.ranges.get(name, ()), shapes, flexibility.defaults.get(name))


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
