"""Runs a verifier on the decoy, and notes what it reads, checks and calls.

A trace follows the path on which every slot is present and every union is empty. Where the code asks
whether a slot is present, or for a union's tag, short side traces try the other answers.
"""

from __future__ import annotations

from dataclasses import dataclass, field
from typing import NamedTuple

from e5tools.arm64.decoy import BUFFER, LARGEST_CHECK, LENGTH, SIZE, VERIFIER, VTABLE_SIZE, Decoy, Node
from e5tools.arm64.machine import (
    EQUAL,
    GREATER,
    LESS,
    LINK,
    RETURNED,
    Condition,
    DeadEnd,
    Frame,
    Lost,
    Machine,
)
from e5tools.arm64.names import Does, Role
from e5tools.arm64.program import Callee, Program

Slot = tuple[Node, int]

_STEPS_A_SLOT, _STEPS_A_TABLE = 10_000, 3_000_000
TAGS = range(1, 256)
# The argument that points at the node. These functions are not entered: each is a table's own subject.
_CHILD_ARGUMENT = {Does.TABLE: 0, Does.TABLE_POINTER: 1, Does.TABLE_VECTOR: 1, Does.NESTED_BUFFER: 1}


@dataclass
class Study:
    """What all the traces of one table share."""

    program: Program
    decoy: Decoy = field(default_factory=Decoy)
    subject: tuple[Node, ...] = ()
    """The table under study, and the vector that holds it if the function takes one."""
    steps_left: int = _STEPS_A_TABLE


class Read(NamedTuple):
    size: int
    site: int


class _Rejoined(Exception):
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
            except _Rejoined:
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
                raise _Rejoined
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
            if side.checks or side.roles or side.doubts or not side.passed:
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
        if call:
            machine.x[LINK] = machine.next
        elif target == machine.frames[-1].return_address:
            machine.next, machine.frames = target, machine.frames[:-1]
            return
        callee = Callee(None, "", (), True) if target is None else self.study.program.callee(target)
        if not (call or callee.name) and callee.address is not None:
            machine.next = callee.address
            return
        if not callee.returns:
            raise DeadEnd
        if self._note_call(machine, callee):
            self._skip(machine, 1, call=call)
        elif callee.address is None:
            self._doubt(machine, f"a call at {machine.pc:#x} leads to {callee.name or 'code'} that is not here")
            self._skip(machine, None, call=call)
        elif self._is_recursion(machine, callee, call=call):
            if not any(role.does == Does.UNION for role in callee.roles):
                self._doubt(machine, f"a call at {machine.pc:#x} is recursive")
            self._skip(machine, 1, call=call)
        else:
            self._enter(machine, callee.address, call=call)

    def _note_call(self, machine: Machine, callee: Callee) -> bool:
        """Keep what the callee's name says about its argument. True if there is no more to learn inside."""
        settled = False
        for role in callee.roles:
            node = self.study.decoy.at(machine.x[0 if role.does == Does.FIELD else 1])
            if role.does in _CHILD_ARGUMENT:
                node = self.study.decoy.at(machine.x[_CHILD_ARGUMENT[role.does]])
                settled |= node is not None and node not in self.study.subject
            # A buffer within the buffer has a verifier of its own.
            settled |= role.does == Does.FLEXBUFFER or (role.does == Does.BUFFER and machine.x[0] != VERIFIER)
            if node is None:
                continue
            if role.does != Does.FIELD:
                self.roles.setdefault(node.position, set()).add(role)
            elif (entry := machine.x[2]) is not None:
                self.roles.setdefault(node.field((entry & 0xFFFF) // 2 - 2), set()).add(role)
        return settled

    def _doubt(self, machine: Machine, reason: str) -> None:
        concerned = any(value is None or BUFFER <= value <= VERIFIER for value in machine.x[:2])
        if self._current and concerned:
            self.doubts.setdefault(self._current, reason)

    @staticmethod
    def _is_recursion(machine: Machine, callee: Callee, *, call: bool) -> bool:
        # An outlined fragment can be on the stack twice, for two callers that have nothing else in common.
        callers = machine.frames if call else machine.frames[:-1]
        active = any(callee.address in frame.functions for frame in callers)
        return active and not callee.name.startswith("OUTLINED_FUNCTION")

    @staticmethod
    def _enter(machine: Machine, address: int, *, call: bool) -> None:
        *outer, top = machine.frames
        if call or not outer:
            # The outermost function keeps its frame through a tail call, so that `site` stays within it.
            frames = (*outer, top, Frame(machine.pc, machine.next if call else RETURNED, (address,)))
        else:
            frames = (*outer, top._replace(functions=(*top.functions, address)))
        machine.next, machine.frames = address, frames

    def _skip(self, machine: Machine, result: int | None, *, call: bool) -> None:
        machine.x[:18] = [result, *[None] * 17]
        machine.flags = machine.operands = None
        if not call:
            machine.next, machine.frames = machine.frames[-1].return_address, machine.frames[:-1]
        elif machine.next in self.study.program.image.functions:
            raise DeadEnd  # nothing follows the call, so the compiler knew that it does not return
