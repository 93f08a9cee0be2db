"""The registers, flags and stack on one path through ARM64 code. A value is a constant, or None if it is unknown."""

from __future__ import annotations

import copy
from itertools import product
from typing import NamedTuple, Protocol

LINK, SP, ZERO, SINK = 30, 31, 32, 33
"""The numbers of special registers. The zero register is read as `ZERO`, and a write to it goes to `SINK`."""
STACK_TOP = 0x7F00_0000_0000
_STACK_BOTTOM = STACK_TOP - (1 << 23)
RETURNED = 0x7F10_0000_0000
"""The return address of the outermost function."""

_MAX_FORKS = 64
_N, _Z, _C, _V = 8, 4, 2, 1
LESS, EQUAL, GREATER = _N, _Z | _C, _C
"""The NZCV flags after each outcome of a comparison."""


def _conditions() -> dict[str, tuple[bool, ...]]:
    rows = []
    for n, z, c, v in product((False, True), repeat=4):
        holds = z, c, n, v, c and not z, n == v, n == v and not z
        rows.append([*holds, *(not one for one in holds)])
    names = "eq", "hs", "mi", "vs", "hi", "ge", "gt", "ne", "lo", "pl", "vc", "ls", "lt", "le"
    return dict(zip(names, zip(*rows, strict=True), strict=True))


CONDITIONS = _conditions()
"""Whether each condition holds, for each value of the flags."""
Condition = tuple[bool, ...]


class DeadEnd(Exception):
    """The path traps, or calls a function that does not return."""


class Untraceable(Exception):
    """The path cannot be followed. The message says why."""


class Host(Protocol):
    """The code that runs a machine. It supplies all memory but the stack, and handles comparisons and branches."""

    forks: list[Machine]

    def read(self, machine: Machine, address: int, size: int) -> int | None: ...

    def compared(self, machine: Machine, left: int, right: int, condition: Condition) -> None: ...

    def branch(self, machine: Machine, target: int | None, *, call: bool) -> None: ...


class Frame(NamedTuple):
    call_site: int
    return_address: int
    functions: tuple[int, ...]
    """The function that was called, and those that it continued into by tail calls."""
    stack_pointer: int | None = STACK_TOP


class Machine:
    def __init__(self, host: Host, entry: int, *arguments: int) -> None:
        self.host = host
        self.pc = self.next = entry
        self.x: list[int | None] = [*arguments, *[None] * (SINK + 1 - len(arguments))]
        self.x[LINK], self.x[SP], self.x[ZERO] = RETURNED, STACK_TOP, 0
        self.flags: int | None = None
        self.operands: tuple[int, int] | None = None
        """The two values that were compared, if the flags come from a 64-bit comparison."""
        self.stack: dict[int, int | None] = {}
        self.frames: tuple[Frame, ...] = (Frame(entry, RETURNED, (entry,)),)
        self.other_way = False

    def copy(self, host: Host) -> Machine:
        """Make a copy that is about to run the current instruction again."""
        twin = copy.copy(self)
        twin.host, twin.next, twin.other_way = host, self.pc, False
        twin.x, twin.stack = self.x.copy(), self.stack.copy()
        return twin

    @property
    def site(self) -> int:
        """The address of the outermost function's current instruction, which is a call if a callee is running."""
        return self.frames[1].call_site if len(self.frames) > 1 else self.pc

    def is_tail_call(self) -> bool:
        """Whether the running function has given up its frame, so that a jump now would return for it."""
        top = self.frames[-1]
        return (self.x[LINK], self.x[SP]) == (top.return_address, top.stack_pointer)

    def enter(self, address: int, *, call: bool) -> None:
        *outer, top = self.frames
        if call or not outer:
            # The outermost function keeps its frame through a tail call, so that `site` stays within it.
            frames = (*outer, top, Frame(self.pc, self.next if call else RETURNED, (address,), self.x[SP]))
        else:
            frames = (*outer, top._replace(functions=(*top.functions, address)))
        self.next, self.frames = address, frames

    def skip(self, result: int | None, *, call: bool) -> None:
        """Go on as if the function that is being called, or jumped to, had returned `result`."""
        self.x[:18] = [result, *[None] * 17]
        self.flags = self.operands = None
        if not call:
            self.next, self.frames = self.frames[-1].return_address, self.frames[:-1]

    def choose(self) -> bool:
        """Decide a branch on an unknown value. This machine takes True, and a copy for the host takes False."""
        if self.other_way:
            self.other_way = False
            return False
        if len(self.host.forks) >= _MAX_FORKS:
            raise Untraceable("too many branches depend on unknown values")
        twin = self.copy(self.host)
        twin.other_way = True
        self.host.forks.append(twin)
        return True

    def holds(self, condition: Condition) -> bool:
        if self.flags is None:
            # Equality is tried first, since it passes both a limit and the stack guard. The flags are
            # then fixed, so that two instructions cannot read them in opposite ways.
            opposite = (flags for flags in (LESS, GREATER, _C | _V) if condition[flags] != condition[EQUAL])
            self.flags = EQUAL if self.choose() else next(opposite)
        elif self.operands:
            self.host.compared(self, *self.operands, condition)
        return condition[self.flags]

    @staticmethod
    def on_stack(address: int) -> bool:
        return _STACK_BOTTOM <= address < STACK_TOP

    def load(self, address: int | None, size: int) -> int | None:
        if address is None:
            return None
        if not self.on_stack(address):
            return self.host.read(self, address, size)
        value = 0
        for at in range(address + size - 1, address - 1, -1):
            if (byte := self.stack.get(at)) is None:
                return None
            value = value << 8 | byte
        return value

    def store(self, address: int | None, size: int, value: int | None) -> None:
        """Store a value. A write outside the stack is ignored."""
        if address is not None and self.on_stack(address):
            content = [None] * size if value is None else (value % (1 << 8 * size)).to_bytes(size, "little")
            self.stack.update(zip(range(address, address + size), content, strict=True))
