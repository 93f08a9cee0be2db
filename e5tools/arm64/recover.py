"""The tables of a library: finds the function that verifies each, and runs it."""

from __future__ import annotations

from collections.abc import Collection, Iterator
from dataclasses import replace
from typing import NamedTuple

from e5tools.arm64.decoy import BUFFER, VERIFIER, Node
from e5tools.arm64.interpret import Interpreter, is_table
from e5tools.arm64.machine import Machine
from e5tools.arm64.macho import Image
from e5tools.arm64.model import RecoveredField, RecoveredSchema, RecoveredTable
from e5tools.arm64.names import Does, demangle, matching, role
from e5tools.arm64.program import Program
from e5tools.arm64.trace import Study, Trace
from e5tools.errors import E5Error, FormatError

STRIPPED = (
    "the library is stripped of its symbols; use a build that keeps them, or extract it from the dyld "
    "shared cache with a tool that restores local symbols, such as `ipsw dyld extract`"
)


class Entry(NamedTuple):
    """A function that verifies a table."""

    does: Does
    address: int
    symbol: str


def entries(image: Image) -> dict[str, Entry]:
    """The best function for each table: its own `Verify`, or else a helper that this was inlined into."""
    best: dict[str, Entry] = {}
    for name, entry in _all_entries(image):
        best[name] = min(entry, best.get(name, entry))
    return best


def _all_entries(image: Image) -> Iterator[tuple[str, Entry]]:
    for address, symbols in image.functions.items():
        for symbol in symbols:
            if (found := role(symbol)) and found.does < Does.NESTED_BUFFER:
                yield found.type, Entry(found.does, address, symbol)


def recover_schema(image: Image, match: str | None = None) -> RecoveredSchema:
    """The tables whose names match, or all of them."""
    known = entries(image)
    if not known:
        raise E5Error(
            "found no FlatBuffers `Verify` method among the symbols: the library does not verify "
            "FlatBuffers, or the methods were inlined or stripped; `e5dump disasm` lists other functions"
            if image.has_local_symbols
            else f"found no FlatBuffers `Verify` method: {STRIPPED}"
        )
    wanted = known if match is None else matching(match, known)
    if not wanted:
        raise E5Error(f"no table matches {match!r}; there are {len(known)}, such as {min(known)}")
    schema = recover_tables(image, known, wanted)
    if not schema.tables:
        raise E5Error(f"found no check of a table in {demangle(known[min(wanted)].symbol)}")
    if not any(table.fields or table.complete for table in schema.tables):
        first = schema.tables[0]
        raise FormatError(
            f"expected the checks that flatc generates in {first.function} at {first.address:#x}, "
            f"but {first.warnings[0]}; the library may be damaged"
        )
    return schema


def recover_tables(image: Image, known: dict[str, Entry], wanted: Collection[str]) -> RecoveredSchema:
    program = Program(image)
    tables: dict[str, RecoveredTable] = {}
    nameless: dict[str, RecoveredTable] = {}
    for name in sorted(wanted):
        entry = known[name]
        interpreter = Interpreter(entry.address, demangle(entry.symbol))
        table, found = _study(program, interpreter, name, entry)
        if found or entry.does < Does.ROOT:
            tables[name] = table
        for key, inlined in interpreter.inlined.items():
            if key not in known:
                (nameless if key in interpreter.nameless else tables).setdefault(key, inlined)
    tables, nameless = _share_members(tables, nameless)
    return RecoveredSchema(
        image.architecture,
        tuple(tables[name] for name in sorted(tables)),
        tuple(nameless[name] for name in sorted(nameless)),
        _root(image, tables | nameless) if len(wanted) == len(known) else None,
    )


def _study(program: Program, interpreter: Interpreter, name: str, entry: Entry) -> tuple[RecoveredTable, bool]:
    """The table, and whether the function was seen to check one.

    When a slot's checks cannot be got through, the run is repeated without that slot to reach the rest.
    """
    study = Study(program)
    root = study.decoy.root
    node = study.decoy.child(root, None) if entry.does == Does.TABLE_VECTOR else root
    study.subject = (root, node)
    fields: dict[int, RecoveredField] = {}
    warnings: list[str] = []
    absent: set[tuple[Node, int]] = set()
    while True:
        trace = Trace(study)
        trace.absent |= absent
        trace.run(Machine(trace, entry.address, *_arguments(entry.does, BUFFER + root.position)))
        table = interpreter.table(trace, node, name)
        fields = {field.slot: field for field in table.fields} | fields
        last = next((key for key in reversed(trace.slots) if key[0] is node), None)
        if last in absent and not trace.passed:
            warnings.append("the slots after that one were not reached")
            break
        warnings += table.warnings
        if trace.passed or last is None or study.steps_left < 0:
            break
        absent.add(last)
    ordered = tuple(fields[slot] for slot in sorted(fields))
    table = replace(table, fields=ordered, complete=not warnings, warnings=tuple(dict.fromkeys(warnings)))
    return table, is_table(trace, node)


def _arguments(does: Does, pointer: int) -> tuple[int, ...]:
    if does in (Does.TABLE, Does.TABLE_THEN_VERIFIER):
        return pointer, VERIFIER
    if does in (Does.TABLE_POINTER, Does.TABLE_VECTOR, Does.VERIFIER_THEN_TABLE):
        return VERIFIER, pointer
    return VERIFIER, 0, 0  # no file identifier, and a start of 0


def _share_members(*groups: dict[str, RecoveredTable]) -> list[dict[str, RecoveredTable]]:
    """A union's function is not entered from within itself, so there its members come from another use."""

    def union(field: RecoveredField) -> str | None:
        return (field.element or field).type if field.is_union else None

    fields = [field for group in groups for table in group.values() for field in table.fields]
    members = {union(field): field.members for field in fields if union(field) and field.members}

    def filled(table: RecoveredTable) -> RecoveredTable:
        shared = (replace(field, members=field.members or members.get(union(field), ())) for field in table.fields)
        return replace(table, fields=tuple(shared))

    return [{name: filled(table) for name, table in group.items()} for group in groups]


def _root(image: Image, tables: dict[str, RecoveredTable]) -> str | None:
    """The only table that a whole buffer is verified as, or else the top of the only tree of tables."""
    nested = {field.nested for table in tables.values() for field in table.fields}
    roots = {name for name, entry in _all_entries(image) if entry.does in (Does.BUFFER, Does.ROOT)} - nested
    if len(roots) != 1:
        children = {name: table.children - {name} for name, table in tables.items()}
        roots = set(tables).difference(*children.values())
        roots = {name for name in roots if children[name]} or roots
    return min(roots) if len(roots) == 1 and roots <= set(tables) else None
