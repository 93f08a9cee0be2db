"""An E5 for the analyses."""

from __future__ import annotations

from collections.abc import Collection, Iterable, Iterator
from typing import Any

from e5tools.analysis.facts import Fact, Facts
from e5tools.analysis.faults import Fault
from e5tools.analysis.kinds import Analysis, Checking, CompiledPort
from e5tools.analysis.kinds.e5.facts import e5_facts
from e5tools.analysis.kinds.e5.faults import analytics_faults, ane_faults, dtype_standing, e5_faults, layout_standing
from e5tools.analysis.kinds.e5.scalars import e5_scalar
from e5tools.analysis.scalars import Scalar
from e5tools.e5.model import Operand
from e5tools.e5.parsers import decode_by
from e5tools.e5.tree import build_tree
from e5tools.errors import naming
from e5tools.flatbuffer.nodes import Node, SlotId
from e5tools.flatbuffer.views import plain_tree
from e5tools.standing import TESTED, UNKNOWN
from e5tools.store.kinds.e5 import E5File


class E5Analysis(Analysis[E5File]):
    def facts(self, numbers: Collection[SlotId] = ()) -> Facts:
        file = self.file
        with naming(file.path):
            return e5_facts(file.decoded, file.program, build_tree(file.decoded, numbers) if numbers else file.tree)

    def faults(self, checking: Checking) -> Iterator[Fault]:
        return e5_faults(self.file, checking)

    def ane_faults(self) -> Iterator[Fault]:
        yield from ane_faults(self.file.program)
        yield from analytics_faults(self.file)

    def scalar(self, field: str, fact: Fact | None) -> Scalar | None:
        return e5_scalar(self.file, field, fact)

    def operation_kinds(self) -> Iterable[str]:
        return (operation.kind for operation in self.file.program.operations)

    def ports(self) -> dict[str, list[CompiledPort]]:
        program, decoded = self.file.program, self.file.decoded
        operands = {operand.id: operand for operand in program.operands}
        found: dict[str, list[CompiledPort]] = {}
        for function in program.functions:
            ports = found[function.name] = []
            for direction, id in function.ports:
                if operand := operands.get(id):
                    # No file is known to have had a state, so how one is listed is unknown.
                    standing = UNKNOWN if id in function.inouts or operand.kind == "unknown" else TESTED
                    standings = standing, dtype_standing(operand), layout_standing(operand)
                    ports.append(CompiledPort(operand.name, direction, operand, *standings))
                elif id < len(decoded.symbols) and id not in decoded.records:  # it may be an alias
                    name = str(decoded.symbols[id].get("name", ""))
                    ports.append(CompiledPort(name, direction, Operand(id, name, "unknown", None, 0), UNKNOWN))
        return found

    def raw_tree(self, parser: str) -> tuple[Any, Node]:
        node = (self.file.tree if parser == "native" else build_tree(decode_by(parser, self.file.decoded))).root
        return plain_tree(node.children[0]), node
