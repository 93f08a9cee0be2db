"""MIL's parts as text again, in one spelling whatever the source's was, and as a plain tree."""

from __future__ import annotations

import json
from collections.abc import Mapping
from typing import Any

from e5tools.mil.model import Argument, Blob, MilProgram, Operation, Value, Variable
from e5tools.mil.scanner import Numbers


def literal_text(literal: Any) -> str:
    if isinstance(literal, Blob):
        return f"BLOBFILE({literal_text(literal.path)}, {literal.offset})"
    if isinstance(literal, Numbers):
        return f"[{literal.text.replace(',', ', ')}]"
    if isinstance(literal, tuple):
        return f"[{', '.join(map(literal_text, literal))}]"
    return json.dumps(literal, ensure_ascii=False) if isinstance(literal, str | bool) else repr(literal)


def argument_text(argument: Argument) -> str:
    if isinstance(argument, Value):
        return f"{argument.type}({literal_text(argument.literal)})"
    return argument if isinstance(argument, str) else f"({', '.join(map(argument_text, argument))})"


def program_tree(program: MilProgram) -> dict[str, Any]:
    functions = [
        {
            "name": function.name,
            "opset": function.opset,
            "inputs": _types(function.inputs),
            "attributes": _texts(function.attributes),
            "operations": [_operation(operation) for operation in function.operations],
            "outputs": [output.name for output in function.outputs],
        }
        for function in program.functions
    ]
    return {"version": program.version, "attributes": _texts(program.attributes), "functions": functions}


def _types(variables: tuple[Variable, ...]) -> dict[str, str]:
    return {variable.name: str(variable.type) for variable in variables}


def _texts(arguments: Mapping[str, Argument]) -> dict[str, str]:
    return {key: argument_text(argument) for key, argument in arguments.items()}


def _operation(operation: Operation) -> dict[str, Any]:
    blocks = [
        {"inputs": _types(b.inputs), "operations": [*map(_operation, b.operations)], "outputs": list(b.outputs)}
        for b in operation.blocks
    ]
    return {
        "kind": operation.kind,
        "opset": operation.opset,
        "line": operation.line,
        "outputs": _types(operation.outputs),
        "arguments": _texts(operation.arguments),
        "attributes": _texts(operation.attributes),
        "blocks": blocks,
    }
