"""Runs a verifier on the decoy, and notes what it reads, checks and calls.

A trace follows the path on which every slot is present and every union is empty. Where the code asks
whether a slot is present, or for a union's tag, short side traces try the other answers.
"""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass, field
from typing import NamedTuple

from e5tools.commands.recover.calls import follow_branch
from e5tools.commands.recover.decoy import BUFFER, LARGEST_CHECK, LENGTH, SIZE, VERIFIER, VTABLE_SIZE, Decoy, Node
from e5tools.commands.recover.machine import EQUAL, GREATER, LESS, RETURNED, Condition, DeadEnd, Lost, Machine
from e5tools.commands.recover.names import Does, Role
from e5tools.commands.recover.program import Entry, Program

Slot = tuple[Node, int]

_STEPS_A_SLOT, _STEPS_A_TABLE = 10_000, 3_000_000
TAGS = range(1, 256)


@dataclass
class Study:
    """What all the traces of one table share."""

    program: Program
    recognise: Callable[[int, Does], Entry | None]
    """Whether a function that no symbol explains verifies a table, if it is called in this way."""
    decoy: Decoy = field(default_factory=Decoy)
    subject: tuple[Node, ...] = ()
    """The table under study, and the vector that holds it if the function takes one."""
    steps_left: int = _STEPS_A_TABLE


class Read(NamedTuple):
    size: int
    site: int


class Rejoined(Exception):
    """A side trace got past the slot that it was about."""


class Trace:
    def __init__(self, study: Study, parent: Trace | None = None, until: Slot | None = None) -> None:
        self.study, self.parent, self._until = study, parent, until
        self.forks: list[Machine] = []
        self.absent: set[Slot] = set(parent.absent) if parent else set()
        self._tags: dict[int, int] = dict(parent._tags) if parent else {}
        self._explores = True
        self._steps_left = _STEPS_A_SLOT
        self._current: Slot | None = None

        self.passed = False
        self.lost: str | None = None
        """Why a path could not be followed. Without this, a trace that did not pass was rejected."""
        self.slots: dict[Slot, bool | None] = {}
        """The slots looked up in a vtable, in order, and whether each is required."""
        self.checks: dict[int, dict[int, int]] = {}
        """For a position, each length that was checked to fit there, with the site of the check."""
        self.reads: dict[int, Read] = {}
        """By position, apart from vtable entries."""
        self.roles: dict[int, set[Role]] = {}
        """For a position, the functions that were called on it."""
        self.calls: dict[int, Entry] = {}
        """For a position, the function without a name that verifies the table or the tables there."""
        self.members: dict[Slot, dict[int, Trace]] = {}
        """For the slot of a union, a side trace for each tag that makes the code do something."""
        self.doubts: dict[Slot, str] = {}
        """Slots whose checks include a call that was not followed."""

    def run(self, machine: Machine) -> None:
        """Look for a path that passes. What a failing path has checked is kept, since the code did it."""
        self.forks.append(machine)
        while self.forks and not self.passed:
            try:
                self.passed = self._follow(self.forks.pop())
            except Rejoined:
                self.passed = True
            except DeadEnd:
                continue
            except Lost as reason:
                self.lost = self.lost or str(reason)
        self.forks.clear()

    def _follow(self, machine: Machine) -> bool:
        study, step = self.study, self.study.program.step
        while machine.next != RETURNED:
            self._steps_left -= 1
            study.steps_left -= 1
            if self._steps_left < 0 or study.steps_left < 0:
                raise Lost("the code runs for too long")
            machine.pc = machine.next
            machine.next += 4
            step(machine.pc)(machine)
        if machine.x[0] is None:
            raise Lost("the result is not known")
        return bool(machine.x[0] & 1)

    def read(self, machine: Machine, address: int, size: int) -> int | None:
        if size == 8 and address in (VERIFIER, VERIFIER + 8):
            # The verifier's limits, counters and options differ between versions, so they stay unknown.
            return BUFFER if address == VERIFIER else SIZE
        position, decoy = address - BUFFER, self.study.decoy
        if position == 0 and size == 4:
            return decoy.root.position
        node = decoy.around(position)
        if node is None:
            return self.study.program.image.constant(address, size)
        if self._until and position == node.position + 8 and self._until[0].lies_under(node):
            raise Rejoined  # at a vector's second element, which is the first one again
        if size == 2 and (slot := node.slot_of_entry(position)) is not None:
            return self._look_up(machine, node, slot)
        if position not in self._tags and (value := self._content(machine, node, position, size)) is not None:
            self.reads.setdefault(position, Read(size, machine.site))
            return value
        return self._tags.get(position)

    def _content(self, machine: Machine, node: Node, position: int, size: int) -> int | None:
        inside, decoy = position - node.position, self.study.decoy
        if inside == -LENGTH:
            return VTABLE_SIZE
        if inside == 0:
            return LENGTH
        if (slot := node.slot_of_field(position)) is not None:
            if size < 4 or self._is_tag(node, slot, position):
                self._try_tags(machine, position, (node, slot + 1))
                return None
            return decoy.child(node, slot).position - position
        if (
            inside == 4
            and node.parent
            and node.slot is not None
            and (size == 1 or self._is_tag(node.parent, node.slot, position))
        ):
            self._try_tags(machine, position, (node.parent, node.slot + 1))
            return None
        if node.position + 4 in self._tags or size == 1:
            return 0  # a second tag, or a string's terminator
        return decoy.child(node, None).position - position if size == 4 and inside in (4, 8) else None

    def _is_tag(self, node: Node, slot: int, position: int) -> bool:
        """An offset is read as soon as it is checked; a tag only when the next slot has been."""
        traces = self._lineage()
        return any((node, slot + 1) in trace.slots for trace in traces) and not any(
            position in trace.reads for trace in traces
        )

    def _lineage(self) -> list[Trace]:
        return [self, *self.parent._lineage()] if self.parent else [self]

    def _look_up(self, machine: Machine, node: Node, slot: int) -> int:
        if self._until:
            owner, last = self._until
            if slot > last if node is owner else not node.lies_under(owner):
                raise Rejoined
        key = (node, slot)
        if key not in self.slots and not any(key in trace.slots for trace in self._lineage()):
            # Checks are joined by `&&`, so having come this far, no earlier choice needs undoing.
            self.forks.clear()
            self._steps_left, self._current = _STEPS_A_SLOT, key
            self.slots[key] = None
            if self._explores:
                without = Trace(self.study, self, key)
                without.absent.add(key)
                without._explores = False
                without.run(machine.copy(without))
                self.slots[key] = False if without.passed else None if without.lost else True
        return 0 if key in self.absent else node.field(slot) - node.position

    def _try_tags(self, machine: Machine, position: int, union: Slot) -> None:
        self._tags[position] = 0
        if not self._explores:
            return
        members = self.members[union] = {}
        for tag in TAGS:
            side = Trace(self.study, self, union)
            side._tags[position], side._current = tag, union
            side.run(machine.copy(side))
            # The default case of a union's switch accepts any tag, or in older versions rejects it.
            called = side.calls or any(role.does != Does.UNION for roles in side.roles.values() for role in roles)
            if side.checks or called or side.doubts or (side.lost and not side.passed):
                members[tag] = side

    def compared(self, machine: Machine, left: int, right: int, condition: Condition) -> None:
        """Note a bounds check, which is `position <= size - length` in any of its spellings."""
        position, limit = sorted((left, right))
        if not 0 <= SIZE - limit <= LARGEST_CHECK or self.study.decoy.around(position) is None:
            return
        if condition[LESS] != condition[GREATER]:
            strict = condition[EQUAL] != condition[LESS if left == position else GREATER]
            self.checks.setdefault(position, {}).setdefault(SIZE - limit + strict, machine.site)

    def branch(self, machine: Machine, target: int | None, *, call: bool) -> None:
        follow_branch(self, machine, target, call=call)

    def doubt(self, machine: Machine, reason: str) -> None:
        """Note a call that was not followed, if it may have checked the current slot."""
        concerned = any(value is None or BUFFER <= value <= VERIFIER for value in machine.x[:2])
        if self._current and concerned:
            self.doubts.setdefault(self._current, reason)

    def saw_table(self, node: Node) -> bool:
        """`VerifyTableStart` checks that the whole vtable fits."""
        return VTABLE_SIZE in self.checks.get(node.position - LENGTH, {})
