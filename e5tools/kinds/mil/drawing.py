"""Turns a MIL function into the report's graph."""

from __future__ import annotations

import math
from collections.abc import Mapping
from typing import Any

from e5tools.core.text import figure, shape_text, size_text
from e5tools.kinds.companions import MODEL_PATH
from e5tools.kinds.file import File
from e5tools.kinds.graph import Graphs, Labelled
from e5tools.kinds.mil.views import port_layout
from e5tools.mil.listing import literal_text
from e5tools.mil.program import Blob, Function, MilProgram, Operation, Value, Variable, is_constant

_SHOWN_ELEMENTS, _MAX_NAMES = 12, 200


def figures(file: File[MilProgram]) -> Labelled:
    """The headline figures. The model's size counts each weight file that the program names once."""
    sizes = {item.path.removeprefix(MODEL_PATH): item.size for item in file.companions if item.status == "present"}
    is_whole = all(item.status == "present" for item in file.companions)
    caption = (
        "without its weights, which are not all here" if not is_whole else "with its weights" if sizes else "in size"
    )
    yield caption, size_text(len(file.data) + (sum(size or 0 for size in sizes.values()) if is_whole else 0))
    operations = (operation for function in file.program.functions for operation in function.all_operations())
    caption, number = figure(sum(not is_constant(operation.kind) for operation in operations), "operation")
    yield f"{caption}, without constants", number


def draw(function: Function, graphs: Graphs) -> None:
    places: dict[str, int] = {}
    port_names = {variable.name for variable in (*function.inputs, *function.outputs)}

    def add(variable: Variable) -> int:
        places[variable.name] = len(graphs.tensors)
        plain = variable.dtype is not None and variable.shape is not None
        kind = f"{variable.dtype} {shape_text(variable.shape or ())}" if plain else str(variable.type)
        if variable.name in port_names and (layout := port_layout(variable)):
            graphs.add_tensor(variable.name, str(variable.dtype), layout)["line"] = variable.line
        else:
            graphs.tensors.append({"name": variable.name, "type": kind, "line": variable.line})
        return places[variable.name]

    ports = [(add(variable), "inout" if variable.is_state else "input") for variable in function.inputs]
    results = {variable.name for variable in function.outputs}
    constants: dict[str, Operation] = {}
    operations = []
    for operation in function.all_operations():
        # Most operations are constants, and would bury the rest. Each is listed with the operations that take it.
        if is_constant(operation.kind) and results.isdisjoint(item.name for item in operation.outputs):
            constants |= {item.name: operation for item in operation.outputs}
            continue
        reads = [places[name] for name in operation.operands() if isinstance(name, str) and name in places]
        writes = [add(variable) for variable in operation.outputs]
        item: dict[str, Any] = {
            "name": operation.kind,
            "label": _label(operation),
            "backend": "none",
            "line": operation.line,
        }
        operations.append(item | {"reads": reads, "writes": writes} | _constants(operation, constants))
    ports += [(places[variable.name], "output") for variable in function.outputs if variable.name in places]
    for index, direction in ports:
        graphs.tensors[index] |= {"direction": direction, "function": function.name}
    graphs.functions.append({"name": function.name, "ports": [index for index, _ in ports], "operations": operations})


def _label(operation: Operation) -> str | None:
    name = operation.attributes.get("name")
    return name.literal if name and isinstance(name.literal, str) else None


def _constants(operation: Operation, constants: Mapping[str, Operation]) -> dict[str, Any]:
    """An operation's constant arguments, and for the search box the names of all the constants behind them."""
    listed: list[dict[str, Any]] = []
    for key, argument in operation.arguments.items():
        for item in (argument,) if isinstance(argument, str | Value) else argument:
            if isinstance(item, Value):
                listed.append({"key": key, "text": _brief(item)})
            elif isinstance(item, str) and (made := constants.get(item)):
                value = made.attributes.get("val")
                text = _brief(value) if value else f"{made.outputs[0].type} from {made.kind}"
                listed.append({"key": key, "text": f"{item} = {text}", "line": made.line})
    names: dict[str | None, None] = {}
    pending = [operation]
    while pending and len(names) < _MAX_NAMES:
        for name in pending.pop().operands():
            if isinstance(name, str) and name in constants and name not in names:
                names |= dict.fromkeys((name, _label(constants[name])))
                pending.append(constants[name])
    return {"constants": listed, "constant_names": [name for name in names if name]}


def _brief(value: Value) -> str:
    """A short text for a value. A long one is given by its type and never cut, since half a path escapes redaction."""
    if isinstance(value.literal, Blob):
        return f"{value.type} at {value.literal.offset:,} in {value.literal.path}"
    extents = value.type.shape
    if extents is None or None in extents or math.prod(extent or 0 for extent in extents) > _SHOWN_ELEMENTS:
        return str(value.type)
    return literal_text(value.literal)
