"""Tells a table's verifier by what it does, for functions that have no name."""

from __future__ import annotations

from e5tools.commands.recover.decoy import LARGEST_CHECK, SIZE, Node
from e5tools.commands.recover.machine import Condition, Machine
from e5tools.commands.recover.names import Does
from e5tools.commands.recover.program import Entry, Program
from e5tools.commands.recover.trace import Rejoined, Study, Trace

_FIRST_STEPS, _STEPS = 100, 1000
"""How long a function may run before it compares something with the buffer's size, and after that."""
_DEEPEST = 8
_WAYS = (Does.TABLE, Does.TABLE_POINTER, Does.TABLE_VECTOR, Does.BUFFER)


class _Probe(Trace):
    """Stops at the first slot. Code that only reads a table gets there without having checked the vtable."""

    has_slots = _uses_size = False

    def compared(self, machine: Machine, left: int, right: int, condition: Condition) -> None:
        if not self._uses_size and 0 <= SIZE - max(left, right) <= LARGEST_CHECK:
            self._uses_size, self.study.steps_left = True, _STEPS
        super().compared(machine, left, right, condition)

    def _look_up(self, machine: Machine, node: Node, slot: int) -> int:
        self.has_slots = True
        raise Rejoined


class Prober:
    def __init__(self, program: Program) -> None:
        self._program = program
        self._found: dict[tuple[int, Does], tuple[Entry | None, bool]] = {}
        self._depth = 0

    def recognise(self, address: int, does: Does) -> Entry | None:
        """The function that checks a table's slots when this one is called in that way: itself, or a callee."""
        entry, has_slots = self._probe(address, does)
        return entry if has_slots else None

    def in_any_way(self, address: int) -> tuple[Entry | None, bool]:
        """That function, and whether it checks slots. An empty table's looks like `VerifyTableStart`."""
        return next((found for does in _WAYS if (found := self._probe(address, does))[0]), (None, False))

    def _probe(self, address: int, does: Does) -> tuple[Entry | None, bool]:
        if (address, does) not in self._found and self._depth < _DEEPEST:
            self._found[address, does] = (None, False)  # the answer to a recursive call
            self._depth += 1
            self._found[address, does] = self._run(address, does)
            self._depth -= 1
        return self._found.get((address, does), (None, False))

    def _run(self, address: int, does: Does) -> tuple[Entry | None, bool]:
        probe = _Probe(Study(self._program, self.recognise, steps_left=_FIRST_STEPS))
        decoy = probe.study.decoy
        node = decoy.table_for(does)
        probe.run(Machine(probe, address, *decoy.arguments_for(does)))
        if probe.saw_table(node):
            return Entry(does, address), probe.has_slots
        if any(role.does <= Does.TABLE_POINTER for role in probe.roles.get(node.position, ())):
            return Entry(does, address), False  # it leaves the slots to a function that has a name
        return probe.calls.get(node.position), node.position in probe.calls
