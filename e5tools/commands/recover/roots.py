"""Finds the tables that the code uses as the root of a buffer, and chooses the schema's `root_type` among them."""

from __future__ import annotations

from collections import Counter, deque
from collections.abc import Collection
from contextlib import suppress
from dataclasses import replace
from hashlib import blake2b

from e5tools.commands.recover.instructions import Instruction, decode
from e5tools.commands.recover.machine import SP, Condition, DeadEnd, Machine, Untraceable
from e5tools.commands.recover.program import Program, Verifier
from e5tools.commands.recover.result import RecoveredSchema, reached
from e5tools.commands.recover.symbols import Verifies
from e5tools.core.errors import E5Error

_MAX_CALLS, _LONGEST_CALLER = 16, 1 << 16
_STOPS = ("b", "br", "braa", "brab", "braaz", "brabz", "ret", "retaa", "retab", "brk", "udf")


def named_root(tables: Collection[str], given: str) -> str:
    """The table that a user means, whose namespace may be left out or written with dots."""
    spelled = given.replace("::", ".")
    dotted = {name: name.replace("::", ".") for name in tables}
    found = [name for name in tables if dotted[name] == spelled]
    found = found or [name for name in tables if dotted[name].endswith(f".{spelled}")]
    if not found:
        raise E5Error(f"expected the root to be a recovered table, such as {min(tables)}, found {given!r}")
    if len(found) > 1:
        raise E5Error(f"the root {given!r} could be {' or '.join(sorted(found))}; give its whole name")
    return found[0]


def with_root(schema: RecoveredSchema, program: Program, functions: list[tuple[str, Verifier]]) -> RecoveredSchema:
    """Fill in `buffer_roots` and `root`. `functions` has every verifier, each with the name of its table."""
    tables = schema.by_name()
    children = {child for name, table in tables.items() for child in table.children - {name}}
    nested = {field.nested for table in tables.values() for field in table.fields}
    # Folded functions share their callers, which then show nothing about any one of them.
    names_at = Counter(address for address, _ in {(entry.address, name) for name, entry in functions})
    own = [(name, entry) for name, entry in functions if name in tables and names_at[entry.address] == 1]
    roots = sorted({name for name, entry in own if name not in nested and verifies_buffer(program, entry)})
    # A library may hold several schemas. The root leads to most of the tables, and to any other that does so too.
    trees = {name: tree for name in roots if 2 * len(tree := reached(tables, name)) > len(tables)}
    main = [name for name, tree in trees.items() if tree.issuperset(trees)]
    root = main[0] if len(main) == 1 else None
    if not roots:
        # A method that nothing in the library calls is there for the library's users, so it may be the root's.
        tops = [name for name, entry in own if name not in children and not program.call_graph.calls_to(entry.address)]
        root = next((name for name in tops if len(reached(tables, name)) == len(tables)), None)
    return replace(schema, root=root, buffer_roots=tuple(roots))


def verifies_buffer(program: Program, entry: Verifier) -> bool:
    """Whether the function takes a whole buffer, or a caller passes it the table that a buffer starts with.

    It is not enough that no known table leads to it, since its parent's checks may be inlined into other code.
    """
    if entry.kind in (Verifies.BUFFER, Verifies.ROOT):
        return True
    if entry.kind == Verifies.TABLE_VECTOR:
        return False
    table = 0 if entry.kind in (Verifies.TABLE, Verifies.TABLE_THEN_VERIFIER) else 1
    return any(
        _passes_root(program, _path(program, program.call_graph.function_of(site), site), table)
        for site in program.call_graph.calls_to(entry.address)[:_MAX_CALLS]
    )


def _path(program: Program, start: int, site: int) -> list[Instruction]:
    """The instructions on a shortest path from the start of a function to `site`. It is empty if there is none."""
    came_from: dict[int, Instruction | None] = {start: None}
    waiting = deque([start])
    while waiting and site not in came_from and len(came_from) < _LONGEST_CALLER:
        address = waiting.popleft()
        for instruction in decode(program.image.code(address, 4), address):
            onward = [] if instruction.mnemonic in _STOPS else [address + 4]
            onward += [instruction.target] if instruction.target and instruction.mnemonic != "bl" else []
            for following in onward:
                if following not in came_from and not program.image.starts_function(following):
                    came_from[following] = instruction
                    waiting.append(following)
    path, step = [], came_from.get(site)
    while step:
        path.append(step)
        step = came_from[step.address]
    return path[::-1]


def _passes_root(program: Program, path: list[Instruction], table: int) -> bool:
    """Whether argument `table` is `buffer + offset`, for the verifier's buffer and the offset at its start."""
    machine = _ArbitraryMachine()
    for instruction in path:
        machine.pc = instruction.address
        with suppress(DeadEnd, Untraceable):
            program.step(instruction.address)(machine)
        machine.fill_unknowns()
    pointer, buffer = machine.x[table], machine.load(machine.x[1 - table], 8)
    if pointer is None or buffer is None:
        return False
    # The offset follows the size in a size-prefixed buffer, and may have been read by a helper.
    starts = (buffer, buffer + 4)
    return any(pointer - start in (machine.load(start, 4), *machine.results) for start in starts)


class _ArbitraryMachine(Machine):
    """Gives every unknown an arbitrary value, so that two values are equal only if the code makes them so."""

    def __init__(self) -> None:
        super().__init__(self, 0)
        self.forks: list[Machine] = []
        self.results: list[int] = []
        self._memory: dict[int, int] = {}
        self.x[2] = 0  # This is the argument `start` of `VerifyBufferFromStart`.
        self.fill_unknowns()

    def fill_unknowns(self) -> None:
        for number in range(SP + 1):
            if self.x[number] is None:
                self.x[number] = _arbitrary(self.pc, number) % (1 << 46)

    def choose(self) -> bool:
        return True

    def load(self, address: int | None, size: int) -> int | None:
        if address is None:
            return None
        # The top bytes of a word are zero, so that sums of pointers do not wrap.
        fresh = (0 if at % 8 > 5 else _arbitrary(at) % 256 for at in range(address, address + size))
        return int.from_bytes(bytes(self._memory.get(address + at, byte) for at, byte in enumerate(fresh)), "little")

    def store(self, address: int | None, size: int, value: int | None) -> None:
        if address is not None:
            content = (_arbitrary(self.pc) if value is None else value) % (1 << 8 * size)
            self._memory.update(zip(range(address, address + size), content.to_bytes(size, "little"), strict=True))

    def read(self, machine: Machine, address: int, size: int) -> int | None:
        return self.load(address, size)

    def compared(self, machine: Machine, left: int, right: int, condition: Condition) -> None:
        pass

    def branch(self, machine: Machine, target: int | None, *, call: bool) -> None:
        if call:
            self.results.append(_arbitrary(self.pc) % (1 << 31))
            self.skip(self.results[-1], call=True)


def _arbitrary(*seeds: int) -> int:
    return int.from_bytes(blake2b(repr(seeds).encode(), digest_size=8).digest(), "little")
