"""The interface of a MIL program, and the kinds of its operations."""

from __future__ import annotations

import re
from collections.abc import Iterator, Mapping

from e5tools.analysis.signatures import Port, Signature
from e5tools.mil.model import DESCRIPTION, Function, MilProgram, Type
from e5tools.text import shape_text

_PIPELINE_PORT = re.compile(r"pipeline\.(input|state|output)\[(.*)\]", re.DOTALL)


def mil_operation_kinds(program: MilProgram) -> Iterator[str]:
    return (operation.kind for function in program.functions for operation in function.all_operations())


def mil_signatures(program: MilProgram) -> dict[str, Signature]:
    found = {function.name: _signature(function) for function in program.functions}
    if program.form != "protobuf":
        return found
    notes = dict(program.attributes[DESCRIPTION].literal)
    found = {name: _described(name, signature, notes) for name, signature in found.items()}
    outer = [(match[1], match[2]) for key in notes if (match := _PIPELINE_PORT.fullmatch(key))]
    return {"main": _pipeline(outer, list(found.values()), notes)} if outer else found


def _described(function: str, signature: Signature, notes: Mapping[str, str]) -> Signature:
    ports = {key: _noted(port, notes.get(f"{function}.{key[1]}", "")) for key, port in signature.ports.items()}
    return signature._replace(ports=ports, is_default=function == notes.get("defaultFunctionName", "main"))


def _noted(port: Port, note: str) -> Port:
    parts = note.split(", ")
    forms = (part for part in parts if part.endswith((" image", " array")) and part != f"{port.dtype} array")
    return port._replace(passed_as=next(forms, ""), optional="optional" in parts)


def _pipeline(outer: list[tuple[str, str]], members: list[Signature], notes: Mapping[str, str]) -> Signature:
    """A pipeline is one function. A port that no ML program has is known by its note alone."""
    inner = {key: port for member in reversed(members) for key, port in member.ports.items()}
    ports = {key: _noted(inner.get(key, Port(None, None)), notes.get(f"pipeline.{key[1]}", "")) for key in outer}
    enumerated = tuple(shapes for member in members for shapes in member.enumerated)
    opset = max((member.opset or "" for member in members), key=lambda name: (len(name), name))
    return Signature(ports, opset, enumerated, is_default=True)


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
