"""Runs a verifier on the mock buffer, and records what it reads, checks and calls.

The main trace follows the path on which every slot is present and every union is empty. Where the code asks whether a
slot is present, or reads a union's tag, short side traces try the other answers. A `Prober` uses a still shorter trace
to tell whether a function without a symbol is a verifier at all.
"""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass, field
from typing import NamedTuple

from e5tools.commands.recover.machine import (
    EQUAL,
    GREATER,
    LESS,
    LINK,
    RETURNED,
    Condition,
    DeadEnd,
    Machine,
    Untraceable,
)
from e5tools.commands.recover.mock_buffer import (
    BUFFER,
    LARGEST_CHECK,
    LENGTH,
    SIZE,
    VERIFIER,
    VTABLE_SIZE,
    MockBuffer,
    Node,
)
from e5tools.commands.recover.program import Callee, Program, Verifier
from e5tools.commands.recover.symbols import Role, Verifies

Slot = tuple[Node, int]

_STEPS_PER_SLOT, _STEPS_PER_TABLE = 10_000, 3_000_000
TAGS = range(1, 256)
# Which argument points at the child, for each kind of function that verifies one. These functions are not entered,
# because each child table gets a trace of its own.
_CHILD_ARGUMENT = {Verifies.TABLE: 0, Verifies.TABLE_POINTER: 1, Verifies.TABLE_VECTOR: 1, Verifies.NESTED_BUFFER: 1}

_FIRST_STEPS, _STEPS = 100, 1000
"""How many instructions a probed function may run before it compares something with the buffer's size, and after."""
_MAX_PROBE_DEPTH = 8
_CALL_KINDS = (Verifies.TABLE, Verifies.TABLE_POINTER, Verifies.TABLE_VECTOR, Verifies.BUFFER)


@dataclass
class Context:
    """What all the traces of one table share."""

    program: Program
    recognise: Callable[[int, Verifies], Verifier | None]
    """A function that says whether the code at an address verifies a table. It is `Prober.recognise`."""
    mock: MockBuffer = field(default_factory=MockBuffer)
    subject: tuple[Node, ...] = ()
    """The table that is being recovered, and the vector that holds it if the verifier takes a vector."""
    steps_left: int = _STEPS_PER_TABLE


class Read(NamedTuple):
    size: int
    site: int


class Rejoined(Exception):
    """A side trace has got past the slot that it was started for, and can stop."""


class Trace:
    def __init__(self, context: Context, parent: Trace | None = None, until: Slot | None = None) -> None:
        self.context, self.parent, self._until = context, parent, until
        self.forks: list[Machine] = []
        self.absent: set[Slot] = set(parent.absent) if parent else set()
        self._tags: dict[int, int] = dict(parent._tags) if parent else {}
        self._explores = True
        self._steps_left = _STEPS_PER_SLOT
        self._current: Slot | None = None

        self.passed = False
        self.lost: str | None = None
        """Why a path could not be followed.

        If this is None and the trace did not pass, the code rejected the buffer.
        """
        self.slots: dict[Slot, bool | None] = {}
        """The slots looked up in a vtable, in order, and whether each is required."""
        self.checks: dict[int, dict[int, int]] = {}
        """For a position, each length that was checked to fit there, with the site of the check."""
        self.reads: dict[int, Read] = {}
        """The first read of each position, apart from the entries of vtables."""
        self.roles: dict[int, set[Role]] = {}
        """For a position, the functions that were called on it."""
        self.calls: dict[int, Verifier] = {}
        """For a position, the function without a name that verifies the table or the tables there."""
        self.members: dict[Slot, dict[int, Trace]] = {}
        """For the slot of a union, a side trace for each tag that makes the code do something."""
        self.doubts: dict[Slot, str] = {}
        """The slots whose checks include a call that was not followed, each with the reason."""

    def run(self, machine: Machine) -> None:
        """Look for a path on which the verifier returns true. The checks made on paths that fail are recorded too."""
        self.forks.append(machine)
        while self.forks and not self.passed:
            try:
                self.passed = self._follow(self.forks.pop())
            except Rejoined:
                self.passed = True
            except DeadEnd:
                continue
            except Untraceable as reason:
                self.lost = self.lost or str(reason)
        self.forks.clear()

    def _follow(self, machine: Machine) -> bool:
        context, step = self.context, self.context.program.step
        while machine.next != RETURNED:
            self._steps_left -= 1
            context.steps_left -= 1
            if self._steps_left < 0 or context.steps_left < 0:
                raise Untraceable("the code runs for too long")
            machine.pc = machine.next
            machine.next += 4
            step(machine.pc)(machine)
        if machine.x[0] is None:
            raise Untraceable("the result is not known")
        return bool(machine.x[0] & 1)

    def read(self, machine: Machine, address: int, size: int) -> int | None:
        if size == 8 and address in (VERIFIER, VERIFIER + 8):
            # The verifier's limits, counters and options differ between versions, so they stay unknown.
            return BUFFER if address == VERIFIER else SIZE
        position, mock = address - BUFFER, self.context.mock
        if position == 0 and size == 4:
            return mock.root.position
        node = mock.around(position)
        if node is None:
            return self.context.program.image.constant(address, size)
        if self._until and position == node.position + 8 and self._until[0].lies_under(node):
            raise Rejoined  # This is a vector's second element, which repeats the first.
        if size == 2 and (slot := node.slot_of_entry(position)) is not None:
            return self._look_up(machine, node, slot)
        if position not in self._tags and (value := self._content(machine, node, position, size)) is not None:
            self.reads.setdefault(position, Read(size, machine.site))
            return value
        return self._tags.get(position)

    def _content(self, machine: Machine, node: Node, position: int, size: int) -> int | None:
        inside, mock = position - node.position, self.context.mock
        if inside == -LENGTH:
            return VTABLE_SIZE
        if inside == 0:
            return LENGTH
        if (slot := node.slot_of_field(position)) is not None:
            if size < 4 or self._is_tag(node, slot, position):
                self._try_tags(machine, position, (node, slot + 1))
                return None
            return mock.child(node, slot).position - position
        table, slot = node.parent, node.slot
        if inside == 4 and table and slot is not None and (size == 1 or self._is_tag(table, slot, position)):
            self._try_tags(machine, position, (table, slot + 1))
            return None
        if node.position + 4 in self._tags or size == 1:
            return 0  # This is a second tag, or a string's terminator.
        return mock.child(node, None).position - position if size == 4 and inside in (4, 8) else None

    def _is_tag(self, node: Node, slot: int, position: int) -> bool:
        """Whether the value is a union's tag.

        Unlike an offset, a tag is first read after the next slot is looked up.
        """
        return self._looked_up((node, slot + 1)) and not self._was_read(position)

    def _looked_up(self, slot: Slot) -> bool:
        return slot in self.slots or (self.parent is not None and self.parent._looked_up(slot))

    def _was_read(self, position: int) -> bool:
        return position in self.reads or (self.parent is not None and self.parent._was_read(position))

    def _look_up(self, machine: Machine, node: Node, slot: int) -> int:
        if self._until:
            owner, last = self._until
            if slot > last if node is owner else not node.lies_under(owner):
                raise Rejoined
        key = (node, slot)
        if not self._looked_up(key):
            # Checks are joined by `&&`, so having come this far, no earlier choice needs undoing.
            self.forks.clear()
            self._steps_left, self._current = _STEPS_PER_SLOT, key
            self.slots[key] = None
            if self._explores:
                without = Trace(self.context, self, key)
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
            side = Trace(self.context, self, union)
            side._tags[position], side._current = tag, union
            side.run(machine.copy(side))
            # The default case of a union's switch accepts any tag, or in older versions rejects it.
            called = side.calls or any(role.kind != Verifies.UNION for roles in side.roles.values() for role in roles)
            if side.checks or called or side.doubts or (side.lost and not side.passed):
                members[tag] = side

    def compared(self, machine: Machine, left: int, right: int, condition: Condition) -> None:
        """Note a bounds check, which is `position <= size - length` in any of its spellings."""
        position, limit = sorted((left, right))
        if not 0 <= SIZE - limit <= LARGEST_CHECK or self.context.mock.around(position) is None:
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
        program = self.context.program
        callee = Callee(None, "", (), True) if target is None else program.callee(target)
        if not callee.returns:
            raise DeadEnd
        leaves = call or bool(callee.name or callee.roles) or callee.address in program.image.listed_starts
        may_leave = leaves or (not program.image.listed_starts and machine.is_tail_call())
        if self._note_named(machine, callee) or (may_leave and self._note_nameless(machine, callee)):
            result: int | None = 1
        elif callee.address is None:
            self._doubt(machine, f"a call at {machine.pc:#x} leads to {callee.name or 'code'} that is not here")
            result = None
        elif not leaves:
            machine.next = callee.address
            return
        elif _is_recursion(machine, callee, call=call):
            if not any(role.kind == Verifies.UNION for role in callee.roles):
                self._doubt(machine, f"a call at {machine.pc:#x} is recursive")
            result = 1
        else:
            machine.enter(callee.address, call=call)
            return
        machine.skip(result, call=call)
        if call and program.image.starts_function(machine.next):
            raise DeadEnd  # Nothing follows the call, so the compiler knew that it does not return.

    def _note_named(self, machine: Machine, callee: Callee) -> bool:
        """Record what the callee's symbol says about its argument. Return True if the callee need not be entered."""
        context, settled = self.context, False
        for role in callee.roles:
            node = context.mock.at(machine.x[0 if role.kind == Verifies.FIELD else 1])
            if role.kind in _CHILD_ARGUMENT:
                node = context.mock.at(machine.x[_CHILD_ARGUMENT[role.kind]])
                settled |= node is not None and node not in context.subject
            # A nested buffer is checked with a verifier object of its own.
            settled |= role.kind == Verifies.FLEXBUFFER or (role.kind == Verifies.BUFFER and machine.x[0] != VERIFIER)
            if node is None:
                continue
            if role.kind != Verifies.FIELD:
                self.roles.setdefault(node.position, set()).add(role)
            elif (entry := machine.x[2]) is not None:
                self.roles.setdefault(node.field((entry & 0xFFFF) // 2 - 2), set()).add(role)
        return settled

    def _note_nameless(self, machine: Machine, callee: Callee) -> bool:
        """Record a call to a verifier that has no symbol. Return True if the callee need not be entered."""
        if callee.roles or callee.address is None:
            return False
        context = self.context
        if _verifies_nested(machine, context.mock):
            return True
        for kind in (Verifies.TABLE, Verifies.TABLE_POINTER, Verifies.TABLE_VECTOR):
            argument = _CHILD_ARGUMENT[kind]
            node = context.mock.at(machine.x[argument])
            if node is None or node in context.subject or machine.x[1 - argument] != VERIFIER:
                continue
            # A function that only passes the table on is entered, so that each table is known by one address.
            if (entry := context.recognise(callee.address, kind)) and entry.address == callee.address:
                self.calls[node.position] = entry
                return True
        return False

    def _doubt(self, machine: Machine, reason: str) -> None:
        """Note a call that was not followed, if it may have checked the current slot."""
        concerned = any(value is None or BUFFER <= value <= VERIFIER for value in machine.x[:2])
        if self._current and concerned:
            self.doubts.setdefault(self._current, reason)

    def saw_table(self, node: Node) -> bool:
        """`VerifyTableStart` checks that the whole vtable fits."""
        return VTABLE_SIZE in self.checks.get(node.position - LENGTH, {})


def _verifies_nested(machine: Machine, mock: MockBuffer) -> bool:
    """Whether the first argument is a new verifier object on the stack, made from a vector's bytes and length."""
    verifier = machine.x[0] or 0
    if not machine.on_stack(verifier):
        return False
    start, size = machine.load(verifier, 8) or 0, machine.load(verifier + 8, 8)
    return size == LENGTH and mock.at(start - 4) is not None


def _is_recursion(machine: Machine, callee: Callee, *, call: bool) -> bool:
    # An outlined fragment can be on the stack twice, for two callers that have nothing else in common.
    callers = machine.frames if call else machine.frames[:-1]
    active = any(callee.address in frame.functions for frame in callers)
    return active and not callee.name.startswith("OUTLINED_FUNCTION")


class _Probe(Trace):
    """A trace that stops at the first slot. Code that only reads a table gets there without checking the vtable."""

    has_slots = _uses_size = False

    def compared(self, machine: Machine, left: int, right: int, condition: Condition) -> None:
        if not self._uses_size and 0 <= SIZE - max(left, right) <= LARGEST_CHECK:
            self._uses_size, self.context.steps_left = True, _STEPS
        super().compared(machine, left, right, condition)

    def _look_up(self, machine: Machine, node: Node, slot: int) -> int:
        self.has_slots = True
        raise Rejoined


class Prober:
    def __init__(self, program: Program) -> None:
        self._program = program
        self._found: dict[tuple[int, Verifies], tuple[Verifier | None, bool]] = {}
        self._depth = 0

    def recognise(self, address: int, kind: Verifies) -> Verifier | None:
        """If a call of this kind to `address` verifies a table, return the function that checks its slots."""
        entry, has_slots = self._probe(address, kind)
        return entry if has_slots else None

    def in_any_way(self, address: int) -> tuple[Verifier | None, bool]:
        """Try each kind of call. Also say whether slots were checked, as `VerifyTableStart` and empty tables don't."""
        return next((found for kind in _CALL_KINDS if (found := self._probe(address, kind))[0]), (None, False))

    def _probe(self, address: int, kind: Verifies) -> tuple[Verifier | None, bool]:
        if (address, kind) not in self._found and self._depth < _MAX_PROBE_DEPTH:
            self._found[address, kind] = (None, False)  # A recursive call gets this answer.
            self._depth += 1
            self._found[address, kind] = self._run(address, kind)
            self._depth -= 1
        return self._found.get((address, kind), (None, False))

    def _run(self, address: int, kind: Verifies) -> tuple[Verifier | None, bool]:
        probe = _Probe(Context(self._program, self.recognise, steps_left=_FIRST_STEPS))
        mock = probe.context.mock
        node = mock.table_for(kind)
        probe.run(Machine(probe, address, *mock.arguments_for(kind)))
        if probe.saw_table(node):
            return Verifier(kind, address), probe.has_slots
        if any(role.kind <= Verifies.TABLE_POINTER for role in probe.roles.get(node.position, ())):
            return Verifier(kind, address), False  # It leaves the slots to a function that has a name.
        return probe.calls.get(node.position), node.position in probe.calls
