"""A MIL program for the report."""

from __future__ import annotations

from collections.abc import Iterator
from typing import Any

from e5tools.e5.names import SYNTHETIC_KEY
from e5tools.mil.model import Function, Variable
from e5tools.render.html.graph import Graphs
from e5tools.render.html.kind import KindPage, Named
from e5tools.store.kinds.mil import MilFile
from e5tools.text import shape_text, size_text


class Page(KindPage[MilFile]):
    def figures(self) -> Named:
        program = self.file.program
        yield "version", program.version
        yield "operations, with constants", f"{sum(function.operation_count for function in program.functions):,}"
        yield "file", size_text(len(program.data))

    def facts(self) -> Named:
        return (item for item in self.file.program.build_info.items() if item[0] != SYNTHETIC_KEY)

    def ports(self) -> Iterator[dict[str, Any]]:
        for function in self.file.program.functions:
            for direction, variables in (("input", function.inputs), ("output", function.outputs)):
                for item in variables:
                    port = {"function": function.name, "name": item.name, "stated": str(item.type), "line": item.line}
                    yield port | {"direction": "inout" if item.is_state else direction}

    def draw(self, graphs: Graphs) -> None:
        for function in self.file.program.functions:
            _draw(function, graphs)


def _draw(function: Function, graphs: Graphs) -> None:
    places: dict[str, int] = {}

    def add(variable: Variable) -> int:
        places[variable.name] = len(graphs.tensors)
        plain = variable.dtype is not None and variable.shape is not None
        kind = f"{variable.dtype} {shape_text(variable.shape or ())}" if plain else str(variable.type)
        graphs.tensors.append({"name": variable.name, "type": kind, "line": variable.line})
        return places[variable.name]

    ports = [(add(variable), "inout" if variable.is_state else "input") for variable in function.inputs]
    results = {variable.name for variable in function.outputs}
    operations = []
    for operation in function.all_operations():
        # Most operations are constants, and would bury the rest.
        if operation.kind.startswith("const") and results.isdisjoint(item.name for item in operation.outputs):
            continue
        reads = [places[name] for name in operation.operands() if isinstance(name, str) and name in places]
        writes = [add(variable) for variable in operation.outputs]
        operations.append(
            {"name": operation.kind, "backend": "none", "line": operation.line, "reads": reads, "writes": writes}
        )
    ports += [(places[variable.name], "output") for variable in function.outputs if variable.name in places]
    for index, direction in ports:
        graphs.tensors[index] |= {"direction": direction, "function": function.name}
    graphs.functions.append({"name": function.name, "ports": [index for index, _ in ports], "operations": operations})
