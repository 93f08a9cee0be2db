"""Writes a MIL program as text, in one spelling whatever the source used, or as a tree of dicts and lists."""

from __future__ import annotations

import json
import re
from collections.abc import Iterator, Mapping
from typing import Any

from e5tools.mil.program import Argument, Blob, MilProgram, Operation, Type, Value, Variable
from e5tools.mil.scanner import NAME, Numbers

_NAME = re.compile(NAME)
_INDENT = "    "


def literal_text(literal: Any) -> str:
    if isinstance(literal, Blob):
        return f"BLOBFILE({literal_text(literal.path)}, {literal.offset})"
    if isinstance(literal, Numbers):
        return f"[{', '.join(map(repr, literal))}]"
    if isinstance(literal, tuple):
        return f"[{', '.join(map(literal_text, literal))}]"
    return json.dumps(literal, ensure_ascii=False) if isinstance(literal, str | bool) else repr(literal)


def argument_text(argument: Argument) -> str:
    if isinstance(argument, Value):
        return f"{argument.type}({literal_text(argument.literal)})"
    return argument if isinstance(argument, str) else f"({', '.join(map(argument_text, argument))})"


def program_lines(program: MilProgram) -> Iterator[str]:
    """The program as MIL text. For one that was read from protobuf, these are the lines that its parts name."""
    yield f"program({program.version})"
    yield _attributes(program.attributes)
    yield "{"
    for function in program.functions:
        head = f"func {_name(function.name)}<{_name(function.opset)}>({_declared(function.inputs)})"
        yield f"{_INDENT}{head} {_attributes(function.attributes)}".rstrip() + " {"
        yield from _operation_lines(function.operations, _INDENT * 2)
        yield f"{_INDENT}}} -> ({', '.join(_name(output.name) for output in function.outputs)});"
    yield "}"


def _operation_lines(operations: tuple[Operation, ...], indent: str) -> Iterator[str]:
    for operation in operations:
        outputs = f"{_declared(operation.outputs)} = " if operation.outputs else ""
        kind = _name(operation.kind) + (f"<{operation.opset}>" if operation.opset else "")
        call = f"{kind}({_assigned(operation.arguments)}){_attributes(operation.attributes)}"
        yield f"{indent}{outputs}{call}" + ("" if operation.blocks else ";")
        for number, block in enumerate(operation.blocks, 1):
            yield f"{indent}{_INDENT}({_declared(block.inputs)}){_attributes(block.attributes)} {{"
            yield from _operation_lines(block.operations, indent + _INDENT * 2)
            end = ";" if number == len(operation.blocks) else ""
            yield f"{indent}{_INDENT}}} -> ({', '.join(map(_name, block.outputs))}){end}"


def _name(name: str) -> str:
    """A name as it stands in the text. Protobuf allows any string, so one that the grammar refuses is quoted."""
    return name if _NAME.fullmatch(name) else json.dumps(name, ensure_ascii=False)


def _declared(variables: tuple[Variable, ...]) -> str:
    return ", ".join(f"{variable.type} {_name(variable.name)}" for variable in variables)


def _attributes(attributes: Mapping[str, Value]) -> str:
    return f"[{_assigned(attributes)}]" if attributes else ""


def _assigned(arguments: Mapping[str, Argument]) -> str:
    return ", ".join(f"{_name(key)} = {_source(argument)}" for key, argument in arguments.items())


def _source(argument: Argument) -> str:
    if isinstance(argument, Value):
        return f"{argument.type}({_source_literal(*argument)})"
    return _name(argument) if isinstance(argument, str) else f"({', '.join(map(_source, argument))})"


def _source_literal(of: Type, literal: Any) -> str:
    """A literal as the grammar spells it. `literal_text` gives a shorter form, with one kind of bracket."""

    def each(types: tuple[Any, ...], items: tuple[Any, ...]) -> str:
        return ", ".join(map(_source_literal, types, items))

    if isinstance(literal, Blob):
        return f"BLOBFILE(path = string({literal_text(literal.path)}), offset = uint64({literal.offset}))"
    if type(literal) is tuple and all(isinstance(part, Type) for part in of.arguments):
        if of.name == "tuple" and len(literal) == len(of.arguments):
            return f"({each(of.arguments, literal)})"
        if of.name == "dict" and all(type(pair) is tuple and len(pair) == len(of.arguments) for pair in literal):
            return "{" + ", ".join(f"{{{each(of.arguments, pair)}}}" for pair in literal) + "}"
    return literal_text(literal)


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
        | ({"attributes": _texts(b.attributes)} if b.attributes else {})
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
