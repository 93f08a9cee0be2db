"""Turns a MIL function into the report's graph."""

from __future__ import annotations

import math
from collections.abc import Mapping
from typing import Any

from e5tools.core.text import shape_text, size_text
from e5tools.kinds.graph import Graphs, Labelled
from e5tools.mil.analytics import CHEAPER, CONVERSION, REFUSED, placed
from e5tools.mil.listing import literal_text
from e5tools.mil.program import Blob, Function, MilProgram, Operation, Value, Variable

_WHY = {
    REFUSED: "it cannot run on the Neural Engine",
    CHEAPER: "it could run on the Neural Engine, but was cheaper here",
    CONVERSION: "it converts a port's buffer, which is no refusal",
}
_SHOWN_ELEMENTS, _MAX_NAMES = 12, 200


def figures(program: MilProgram) -> Labelled:
    yield "version", program.version
    yield "operations, with constants", f"{sum(function.operation_count for function in program.functions):,}"
    yield "file", size_text(len(program.data))


def draw(function: Function, graphs: Graphs) -> None:
    places: dict[str, int] = {}

    def add(variable: Variable) -> int:
        places[variable.name] = len(graphs.tensors)
        plain = variable.dtype is not None and variable.shape is not None
        kind = f"{variable.dtype} {shape_text(variable.shape or ())}" if plain else str(variable.type)
        graphs.tensors.append({"name": variable.name, "type": kind, "line": variable.line})
        return places[variable.name]

    ports = [(add(variable), "inout" if variable.is_state else "input") for variable in function.inputs]
    results = {variable.name for variable in function.outputs}
    is_placed = function.has_answer
    constants: dict[str, Operation] = {}
    operations = []
    for operation in function.all_operations():
        # Most operations are constants, and would bury the rest. Each is listed with those that take it.
        if operation.kind.startswith("const") and results.isdisjoint(item.name for item in operation.outputs):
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
        item |= _placement(operation) if is_placed else {}
        operations.append(item | {"reads": reads, "writes": writes} | _constants(operation, constants))
    ports += [(places[variable.name], "output") for variable in function.outputs if variable.name in places]
    for index, direction in ports:
        graphs.tensors[index] |= {"direction": direction, "function": function.name}
    graphs.functions.append({"name": function.name, "ports": [index for index, _ in ports], "operations": operations})


def _placement(operation: Operation) -> dict[str, Any]:
    """Only the compiler's own answer colours the graph: a prediction in the same colours would pass for one."""
    found = placed(operation)
    estimates = ", ".join(f"{backend} {ms:.3g} ms" for backend, ms in found.estimates.items())
    facts = [("selected", found.selected), ("why", _WHY.get(found.status)), ("Apple says", found.reason)]
    backend = "glue" if found.status == CONVERSION else found.backend
    return {"backend": backend, "refused": found.status == REFUSED, "facts": [*facts, ("estimates", estimates)]}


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
