"""Runs the verifiers of tables, and works out slots and types from what each trace checked.

Each rule names the check in the FlatBuffers library on which it rests.
"""

from __future__ import annotations

from collections import deque
from collections.abc import Callable, Collection, Iterator, Mapping
from dataclasses import replace

from e5tools.commands.recover.machine import Machine
from e5tools.commands.recover.macho import Image
from e5tools.commands.recover.mock_buffer import LENGTH, SLOTS, Node
from e5tools.commands.recover.program import Program, Verifier
from e5tools.commands.recover.result import Element, RecoveredField, RecoveredSchema, RecoveredTable, UnionMember
from e5tools.commands.recover.symbols import Verifies, demangle, pointee, role, schema_type
from e5tools.commands.recover.trace import TAGS, Context, Prober, Trace

_ONE_TABLE = (Verifies.TABLE, Verifies.TABLE_POINTER)
NameChild = Callable[[set[str] | Verifier, str], str]
"""A function that names a child table, given its verifier (as names, or as a function) and the path to it."""


def named_verifiers(image: Image) -> Iterator[tuple[str, Verifier]]:
    """Each function whose symbol says that it verifies a table, with that table."""
    for address, symbols in image.functions.items():
        for symbol in symbols:
            if (found := role(symbol)) and found.kind < Verifies.NESTED_BUFFER:
                yield found.type, Verifier(found.kind, address, symbol)


def best_verifiers(image: Image) -> dict[str, Verifier]:
    """The best verifier for each table: its own `Verify` method, or else a helper into which that was inlined."""
    best: dict[str, Verifier] = {}
    for name, entry in named_verifiers(image):
        best[name] = min(entry, best.get(name, entry))
    return best


def recover_tables(program: Program, known: Mapping[str, Verifier], wanted: Collection[str]) -> RecoveredSchema:
    """Run the verifiers of the `wanted` tables, and then those without a name that they call."""
    return _TableReader(program, known).read(wanted)


class _TableReader:
    def __init__(self, program: Program, known: Mapping[str, Verifier]) -> None:
        self._program, self._known, self._prober = program, known, Prober(program)
        self._named: dict[str, RecoveredTable] = {}
        self._nameless: dict[str, RecoveredTable] = {}
        self._waiting: deque[tuple[str, Verifier]] = deque()
        self._queued: set[str] = set()
        self._paths: dict[int, str] = {}
        """The first path found to each unnamed function. The search is breadth first, so that is a short one."""
        self._folded: dict[str, tuple[str, ...]] = {}

    def read(self, wanted: Collection[str]) -> RecoveredSchema:
        for name in sorted(wanted):
            self._queue(name, self._known[name])
        while self._waiting:
            self._read_function(*self._waiting.popleft())
        for path, names in self._folded.items():
            if table := self._named.get(names[0]):
                self._nameless[path] = replace(table, name=path, one_of=names)
        for name in self._queued.intersection(self._known).difference(wanted):
            self._named.pop(name, None)
        tables = *self._named.values(), *self._nameless.values()
        unions = [field for table in tables for field in table.fields if field.is_union and field.members]
        named, nameless = _with_members(self._named, unions), _with_members(self._nameless, unions)
        return RecoveredSchema(self._program.image.architecture, named, nameless, None)

    def _queue(self, name: str, entry: Verifier) -> None:
        if name not in self._queued:
            self._queued.add(name)
            self._waiting.append((name, entry))

    def _name_child(self, function: set[str] | Verifier, path: str) -> str:
        if isinstance(function, Verifier):
            path = self._paths.setdefault(function.address, path)
            self._queue(path, function)
            return path
        names = tuple(sorted(function))
        if len(names) == 1:
            return names[0]
        # Folded functions have the same code, so any of them gives the layout, but the table's name stays unknown.
        self._folded[path] = names
        self._queue(names[0], self._known[names[0]])
        return path

    def _read_function(self, name: str, entry: Verifier) -> None:
        function = demangle(entry.symbol) or self._program.callee(entry.address).name or f"sub_{entry.address:x}"
        reader = _TraceReader(entry.address, function, self._name_child)
        table, found = self._run(reader, name, entry)
        if found or entry.kind < Verifies.ROOT:
            (self._named if name in self._known else self._nameless)[name] = table
        for key, inlined in reader.inlined.items():
            if key not in self._known:
                (self._nameless if key in reader.nameless else self._named).setdefault(key, inlined)

    def _run(self, reader: _TraceReader, name: str, entry: Verifier) -> tuple[RecoveredTable, bool]:
        """Run one verifier. Return its table, and whether the function was seen to check a table at all.

        If the checks of a slot cannot be passed, the run is repeated with that slot absent, to reach the later slots.
        """
        context = Context(self._program, self._prober.recognise)
        node = context.mock.table_for(entry.kind)
        context.subject = (context.mock.root, node)
        fields: dict[int, RecoveredField] = {}
        warnings: list[str] = []
        absent: set[tuple[Node, int]] = set()
        while True:
            trace = Trace(context)
            trace.absent |= absent
            trace.run(Machine(trace, entry.address, *context.mock.arguments_for(entry.kind)))
            table = reader.table(trace, node, name)
            fields = {field.slot: field for field in table.fields} | fields
            last = next((key for key in reversed(trace.slots) if key[0] is node), None)
            if last in absent and not trace.passed:
                warnings.append("the slots after that one were not reached")
                break
            warnings += table.warnings
            if trace.passed or last is None or context.steps_left < 0:
                break
            absent.add(last)
        ordered = tuple(fields[slot] for slot in sorted(fields))
        table = replace(table, fields=ordered, complete=not warnings, warnings=tuple(dict.fromkeys(warnings)))
        return table, trace.saw_table(node)


def _with_members(tables: dict[str, RecoveredTable], unions: list[RecoveredField]) -> tuple[RecoveredTable, ...]:
    """Sort the tables, and give a union that is nested in itself the members that another use of it showed."""
    members = {(field.element or field).type: field.members for field in unions}

    def filled(field: RecoveredField) -> RecoveredField:
        name = (field.element or field).type
        return replace(field, members=members.get(name, ())) if field.is_union and name and not field.members else field

    return tuple(replace(table, fields=tuple(map(filled, table.fields))) for _, table in sorted(tables.items()))


class _TraceReader:
    """Reads tables from the traces of one function, including the tables whose verifiers were inlined into it."""

    def __init__(self, address: int, function: str, name_child: NameChild) -> None:
        self._address, self._function, self._name_child = address, function, name_child
        self.inlined: dict[str, RecoveredTable] = {}
        self.nameless: set[str] = set()
        """The keys of `inlined` that are paths, because the table's real name is unknown."""

    def table(self, trace: Trace, node: Node, name: str) -> RecoveredTable:
        fields, warnings = [], []
        slots = [slot for owner, slot in trace.slots if owner is node and (node, slot) not in trace.absent]
        last = next(reversed(trace.slots), (node, 0))[0]
        stopped_here = not trace.passed and (last is node or last.lies_under(node))
        for slot in slots:
            doubt = trace.doubts.get((node, slot))
            cut_short = stopped_here and slot == slots[-1]
            if cut_short:
                doubt = trace.lost or "the code rejects the mock value"
            found = self._field(trace, node, slot, f"{name}.slot_{slot}")
            if found and doubt and (trace.lost or not cut_short or found.kind == "scalar"):
                found = _only_what_is_certain(found)
            if found:
                fields.append(replace(found, required=None) if cut_short else found)
            if doubt or not found:
                warnings.append(f"slot {slot}: {doubt or 'it is looked up, but no check of it was recognised'}")
            sides = trace.members.get((node, slot), {})
            if unclear := [tag for tag, side in sides.items() if side.doubts or not side.passed]:
                more = f" and {len(unclear) - 1} more" if unclear[1:] else ""
                warnings.append(f"slot {slot}: the checks for tag {unclear[0]}{more} could not be followed")
        if not trace.passed and not slots:
            warnings.append(trace.lost or "the code rejects the mock table")
        elif not slots and not trace.saw_table(node):
            warnings.append("no check of a table was recognised")
        if SLOTS - 1 in slots:
            warnings.append(f"slots from {SLOTS} on are not looked for")
        return RecoveredTable(name, self._address, self._function, _finished(fields), not warnings, tuple(warnings))

    def _field(self, trace: Trace, node: Node, slot: int, path: str) -> RecoveredField | None:
        position, required = node.field(slot), trace.slots[node, slot]
        checks, read = trace.checks.get(position, {}), trace.reads.get(position)
        target = trace.context.mock.known_child(node, slot)
        if read is None or target is None:
            # `VerifyField` checks that the value fits, and does not read it.
            if len(checks) != 1:
                return None
            ((size, site),) = checks.items()
            name = _named(trace, position, Verifies.FIELD)
            return RecoveredField(slot, "scalar", size, site, name and schema_type(name), required=required)
        offset = RecoveredField(slot, "offset", read.size, checks.get(read.size, read.site), required=required)
        union = _named(trace, target.position, Verifies.UNION)
        sides = trace.members.get((node, slot))
        width = _element_size(trace, target)
        if sides is not None or union:
            value = trace.context.mock.known_child(target, None) if width else target
            members = self._members(sides or {}, value, union or path) if value else ()
            if width:
                return replace(offset, kind="vector", element=Element("union", width, union), members=members)
            return replace(offset, kind="union", type=union, members=members)
        if _is_string(trace, target):
            return replace(offset, kind="string")
        if child := self._child(trace, target, path):
            return replace(offset, kind="table", type=child)
        if width:
            nested = _named(trace, target.position, Verifies.NESTED_BUFFER)
            element = self._element(trace, target, width, path)
            return replace(offset, kind="vector", element=element, nested=nested)
        return offset

    def _element(self, trace: Trace, vector: Node, width: int, path: str) -> Element:
        declared = _named(trace, vector.position, Verifies.VECTOR)
        tables = {name for of in _names(trace, vector.position, Verifies.VECTOR) if (name := pointee(of))}
        if called := self._called(trace, vector, path, tables, Verifies.TABLE_VECTOR):
            return Element("table", width, called)
        item = trace.context.mock.known_child(vector, None)
        if item is None or vector.position + 4 not in trace.reads:
            if pointee(declared):
                return Element(None, width)
            return Element("scalar", width, declared and schema_type(declared))
        if _is_string(trace, item):
            return Element("string", width)
        called = self._called(trace, item, path, tables, *_ONE_TABLE)
        child = called or self._inlined(trace, item, path, pointee(declared))
        return Element("table" if child else None, width, child)

    def _members(self, sides: dict[int, Trace], value: Node, path: str) -> tuple[UnionMember, ...]:
        members = []
        for tag, side in sides.items():
            if _is_string(side, value):
                members.append(UnionMember(tag, "string"))
            elif child := self._child(side, value, f"{path}.tag_{tag}"):
                members.append(UnionMember(tag, "table", child))
            elif side.passed and not side.doubts and len(sizes := side.checks.get(value.position, {})) == 1:
                members.append(UnionMember(tag, "scalar", _named(side, value.position, Verifies.STRUCT), *sizes))
            elif side.doubts or not side.passed or _named(side, value.position, Verifies.STRUCT):
                members.append(UnionMember(tag, None))
        # If the trace failed for every tag alike, that is no evidence of any member.
        return tuple(member for member in members if member.kind or len(members) < len(TAGS))

    def _child(self, trace: Trace, node: Node, path: str) -> str | None:
        """The name of the table at `node`, or None if the node is not a table."""
        return self._called(trace, node, path, set(), *_ONE_TABLE) or self._inlined(trace, node, path)

    def _called(self, trace: Trace, node: Node, path: str, hints: set[str], *kinds: Verifies) -> str | None:
        """The table whose verifier was called on `node`. `hints` helps to choose among the names of a folded one."""
        for kind in kinds:
            if names := _names(trace, node.position, kind):
                return self._name_child(names & hints or names, path)
        entry = trace.calls.get(node.position)
        return self._name_child(entry, path) if entry and entry.kind in kinds else None

    def _inlined(self, trace: Trace, node: Node, path: str, name: str | None = None) -> str | None:
        if not trace.saw_table(node):
            return None
        if name is None:
            self.nameless.add(name := path)
        self.inlined.setdefault(name, self.table(trace, node, name))
        return name


def _element_size(trace: Trace, node: Node) -> int | None:
    """`VerifyVectorOrString` reads the length, and checks that it fits with all the elements."""
    length = trace.reads.get(node.position)
    if length is None or trace.saw_table(node):
        return None
    size, rest = divmod(max(trace.checks.get(node.position, {0: 0})) - length.size, LENGTH)
    return size if size > 0 and not rest else None


def _is_string(trace: Trace, node: Node) -> bool:
    """`VerifyString` checks a vector of bytes, then reads the terminator."""
    return _element_size(trace, node) == 1 and node.position + 4 + LENGTH in trace.reads


def _names(trace: Trace, position: int, kind: Verifies) -> set[str]:
    """The types named by the function that was called on `position`. There are several if the linker folded it."""
    return {role.type for role in trace.roles.get(position, ()) if role.kind == kind}


def _named(trace: Trace, position: int, kind: Verifies) -> str | None:
    """The one type that `_names` finds, or None if it finds several, as for a folded `int` and `float`."""
    names = _names(trace, position, kind)
    return names.pop() if len(names) == 1 else None


def _only_what_is_certain(found: RecoveredField) -> RecoveredField | None:
    """For a slot of which some checks were not followed, drop every conclusion that rests on a check's absence."""
    if found.kind == "scalar":
        return found if found.type or found.size not in (4, 8) else None
    if found.element and found.element.kind == "scalar" and not found.element.type:
        if found.element.size == 1:
            return replace(found, kind="offset", element=None)
        if found.element.size == 4:
            return replace(found, element=Element(None, 4))
    return found


def _finished(fields: list[RecoveredField]) -> tuple[RecoveredField, ...]:
    """Sort the fields. A vector of unions counts as required only if its vector of tags is."""
    required = {field.slot: field.required for field in fields}
    return tuple(
        replace(field, required=required.get(field.slot - 1)) if field.is_union and field.element else field
        for field in sorted(fields, key=lambda field: field.slot)
    )
