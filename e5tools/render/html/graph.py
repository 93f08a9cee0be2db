"""The operations and tensors of an E5, an HWX or MIL text in one form. The browser lays them out."""

from __future__ import annotations

from collections.abc import Iterable
from typing import Any

from e5tools.analysis.padding import Laid
from e5tools.e5.model import Function, Operand, Program
from e5tools.hwx.model import HwxProgram
from e5tools.mil import model as mil
from e5tools.render.html.memory import picture
from e5tools.text import shape_text

Item = dict[str, Any]


class Graphs:
    """Operations name tensors, and tensors their pictures, by index. A `field` is a path in the hex view."""

    def __init__(self, program: Program | HwxProgram | mil.MilProgram) -> None:
        self.tensors: list[Item] = []
        self.pictures: list[Item] = []
        self.functions: list[Item] = []
        self._drawn: dict[object, int] = {}
        if program.kind == "e5":
            self._e5(program)
        elif program.kind == "hwx":
            self._hwx(program)
        else:
            for function in program.functions:
                self._mil(function)

    def _laid(self, name: str, kind: str, tensor: Laid, field: str) -> Item:
        layout = tensor.dtype, tensor.shape, tensor.strides, tensor.size
        if layout not in self._drawn:
            self._drawn[layout] = len(self.pictures)
            self.pictures.append(picture(tensor))
        item: Item = {"name": name, "type": kind, "field": field, "picture": self._drawn[layout]}
        if tensor.shape is not None:
            item["type"] = f"{kind} {shape_text(tensor.shape)}"
            item["layout"] = f"strides {shape_text(tensor.strides or ())}, {tensor.size or 0:,} B"
        self.tensors.append(item)
        return item

    def _e5(self, program: Program) -> None:
        places = {operand.id: index for index, operand in enumerate(program.operands)}
        for operand in program.operands:
            item = self._laid(operand.name, _e5_type(operand), operand, operand.name)
            item["place"] = f"{operand.section} + {operand.offset:#x}" if operand.section else None

        def known(ids: Iterable[int]) -> list[int]:
            return [places[id] for id in ids if id in places]

        operations = {operation.id: operation for operation in program.operations}
        used = {id for function in program.functions for id in function.operations}
        stray = tuple(id for id in operations if id not in used)
        for function in (
            *program.functions,
            *([Function(-1, "(in no function)", (), (), (), stray, ())] * bool(stray)),
        ):
            for direction, id in function.ports:
                if id in places:
                    self.tensors[places[id]] |= {"direction": direction, "function": function.name}
            own = [
                {
                    "name": operation.name.removeprefix(f"{function.name}__"),
                    "backend": operation.backend,
                    "field": operation.name,
                    "facts": [("opcode", str(operation.opcode)), ("code", operation.companion)],
                    "reads": known(operation.inputs),
                    "writes": known(operation.outputs),
                    "updates": known(operation.inouts),
                }
                for operation in (operations[id] for id in function.operations if id in operations)
            ]
            ports = known(id for _, id in function.ports)
            self.functions.append({"name": function.name, "ports": ports, "operations": own})

    def _hwx(self, program: HwxProgram) -> None:
        for port in program.ports:
            item = self._laid(port.name, port.dtype or "unknown type", port, f"ports[{port.port_name}]")
            item |= {"direction": port.direction, "function": port.procedure}
        slots = {port.slot: index for index, port in enumerate(program.ports)}
        tasks = []
        for task in program.tasks:
            reads, writes = (
                [slots[task.slots[role]] for role in roles if role in task.slots and task.slots[role] in slots]
                for roles in (("source", "second_source"), ("destination",))
            )
            layout = None if task.verified else "not checked on a real file"
            tasks.append(
                {
                    "name": f"task {task.index}",
                    "backend": "ane",
                    "field": f"tasks[{task.index}]",
                    "facts": [("bytes", f"{task.size:,} at {task.offset:#x}"), ("layout", layout)],
                    "reads": reads,
                    "writes": writes,
                }
            )
        # What tasks pass through scratch memory is not known, so only their order joins them.
        ports = list(range(len(program.ports)))
        self.functions.append({"name": "tasks", "ports": ports, "operations": tasks, "in_order": True})

    def _mil(self, function: mil.Function) -> None:
        places: dict[str, int] = {}

        def add(variable: mil.Variable) -> int:
            places[variable.name] = len(self.tensors)
            plain = variable.dtype is not None and variable.shape is not None
            kind = f"{variable.dtype} {shape_text(variable.shape or ())}" if plain else str(variable.type)
            self.tensors.append({"name": variable.name, "type": kind, "line": variable.line})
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
            self.tensors[index] |= {"direction": direction, "function": function.name}
        self.functions.append({"name": function.name, "ports": [index for index, _ in ports], "operations": operations})


def _e5_type(operand: Operand) -> str:
    if operand.kind != "tensor":
        return "surface" if operand.kind == "surface" else "unknown kind"
    return operand.dtype or f"unknown type {operand.dtype_code or ''}".rstrip()
