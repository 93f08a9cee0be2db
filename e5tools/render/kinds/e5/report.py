"""An E5 for the report."""

from __future__ import annotations

from collections.abc import Iterable, Sequence

from e5tools.analysis.facts import Facts
from e5tools.analysis.kinds import analysis_of
from e5tools.e5.model import Function, Operand, Operation
from e5tools.e5.names import OBSERVED_CHIPS, SOURCE_KEY, SYNTHETIC_KEY
from e5tools.errors import LimitError
from e5tools.render.html.graph import Graphs
from e5tools.render.html.kind import KindPage, Named
from e5tools.render.html.wording import figure
from e5tools.store.kinds.e5 import E5File


class Page(KindPage[E5File]):
    def figures(self) -> Named:
        program = self.file.program
        chip, number = program.platform.chip, program.platform.id
        inferred = ", name inferred" if chip and number not in OBSERVED_CHIPS else ""
        yield f"chip {number:#x}{inferred}", chip or "unknown"
        yield figure(len(program.operations), "operation")
        yield figure(len(program.operands), "tensor")

    def facts(self) -> Named:
        program = self.file.program
        yield from (item for item in program.build_info.items() if item[0] not in (SOURCE_KEY, SYNTHETIC_KEY))
        yield "format version", "{}.{}".format(*program.version)
        yield "slots that the schema lacks", ", ".join(program.new_slots)

    def records(self) -> dict[str, str]:
        program = self.file.program
        groups: dict[str, Sequence[Operand | Operation | Function]] = {
            "(operands)": program.operands,
            "(operations)": program.operations,
            "(functions)": program.functions,
        }
        return {name: group for group, items in groups.items() for i in items for name in (i.name, f"{i.name}#{i.id}")}

    def diff_facts(self) -> Facts:
        try:
            return analysis_of(self.file).facts()
        except LimitError:  # `diff` refuses the file, and so prints no paths
            return Facts()

    def draw(self, graphs: Graphs) -> None:
        program = self.file.program
        places = {operand.id: index for index, operand in enumerate(program.operands)}
        for operand in program.operands:
            item = graphs.add_tensor(operand.name, _type(operand), operand, operand.name)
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
                    graphs.tensors[places[id]] |= {"direction": direction, "function": function.name}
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
            graphs.functions.append({"name": function.name, "ports": ports, "operations": own})


def _type(operand: Operand) -> str:
    if operand.kind != "tensor":
        return "surface" if operand.kind == "surface" else "unknown kind"
    return operand.dtype or f"unknown type {operand.dtype_code or ''}".rstrip()
