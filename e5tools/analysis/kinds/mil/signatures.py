"""The interface of a MIL program, and the kinds of its operations."""

from __future__ import annotations

from collections.abc import Iterator

from e5tools.analysis.signatures import Port, Signature
from e5tools.mil.model import Function, MilProgram, Type
from e5tools.text import shape_text


def mil_operation_kinds(program: MilProgram) -> Iterator[str]:
    return (operation.kind for function in program.functions for operation in function.all_operations())


def mil_signatures(program: MilProgram) -> dict[str, Signature]:
    return {function.name: _signature(function) for function in program.functions}


def _signature(function: Function) -> Signature:
    defaults, ranges, enumerated = function.flexibility
    ports = {
        ("state" if item.is_state else "input", item.name): Port(
            item.dtype, item.shape, _layout(item.type), ranges.get(item.name), defaults.get(item.name)
        )
        for item in function.inputs
    }
    ports |= {("output", item.name): Port(item.dtype, item.shape, _layout(item.type)) for item in function.outputs}
    return Signature(ports, function.opset, tuple(map(dict, enumerated)))


def _layout(of: Type) -> str:
    """What a type says beyond its element type and shape. `fp16` and `tensor<fp16, []>` are one type."""
    if of.name == "state" and of.arguments and isinstance(of.arguments[0], Type):
        return _layout(of.arguments[0])
    if of.name == "tensor" or not (of.arguments or of.named):
        return ""
    if of.dtype is None or of.shape is None:
        return str(of)
    rest = (f"{key} {shape_text(item) if type(item) is tuple else item}" for key, item in of.named.items())
    return " ".join([of.name, *(text for text in rest if not text.startswith("shape "))])
