"""From what a trace checked to slots and types. Each rule names the check in FlatBuffers that it rests on."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import replace

from e5tools.commands.recover.decoy import LENGTH, SLOTS, Node
from e5tools.commands.recover.names import Does, pointee, schema_type
from e5tools.commands.recover.program import Entry
from e5tools.commands.recover.result import Element, RecoveredField, RecoveredTable, UnionMember
from e5tools.commands.recover.trace import TAGS, Trace

_ONE_TABLE = (Does.TABLE, Does.TABLE_POINTER)
NameChild = Callable[[set[str] | Entry, str], str]
"""Names a child table, from the way to it and the names of its function, or the function if it has none."""


class Interpreter:
    """Reads the traces of one function, and gathers the tables that were inlined into it."""

    def __init__(self, address: int, function: str, name_child: NameChild) -> None:
        self._address, self._function, self._name_child = address, function, name_child
        self.inlined: dict[str, RecoveredTable] = {}
        self.nameless: set[str] = set()
        """The keys of `inlined` that we made up."""

    def table(self, trace: Trace, node: Node, name: str) -> RecoveredTable:
        fields, warnings = [], []
        slots = [slot for owner, slot in trace.slots if owner is node and (node, slot) not in trace.absent]
        last = next(reversed(trace.slots), (node, 0))[0]
        stopped_here = not trace.passed and (last is node or last.lies_under(node))
        for slot in slots:
            doubt = trace.doubts.get((node, slot))
            cut_short = stopped_here and slot == slots[-1]
            if cut_short:
                doubt = trace.lost or "the code rejects the made-up value"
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
            warnings.append(trace.lost or "the code rejects the made-up table")
        elif not slots and not trace.saw_table(node):
            warnings.append("no check of a table was recognised")
        if SLOTS - 1 in slots:
            warnings.append(f"slots from {SLOTS} on are not looked for")
        return RecoveredTable(
            name, self._address, self._function, _required_unions(fields), not warnings, tuple(warnings)
        )

    def _field(self, trace: Trace, node: Node, slot: int, path: str) -> RecoveredField | None:
        position, required = node.field(slot), trace.slots[node, slot]
        checks, read = trace.checks.get(position, {}), trace.reads.get(position)
        target = trace.study.decoy.known_child(node, slot)
        if read is None or target is None:
            # `VerifyField` checks that the value fits, and does not read it.
            if len(checks) != 1:
                return None
            ((size, site),) = checks.items()
            name = _named(trace, position, Does.FIELD)
            return RecoveredField(slot, "scalar", size, site, name and schema_type(name), required=required)
        offset = RecoveredField(slot, "offset", read.size, checks.get(read.size, read.site), required=required)
        union = _named(trace, target.position, Does.UNION)
        sides = trace.members.get((node, slot))
        width = _element_size(trace, target)
        if sides is not None or union:
            value = trace.study.decoy.known_child(target, None) if width else target
            members = self._members(sides or {}, value, union or path) if value else ()
            if width:
                return replace(offset, kind="vector", element=Element("union", width, union), members=members)
            return replace(offset, kind="union", type=union, members=members)
        if _is_string(trace, target):
            return replace(offset, kind="string")
        if child := self._child(trace, target, path):
            return replace(offset, kind="table", type=child)
        if width:
            nested = _named(trace, target.position, Does.NESTED_BUFFER)
            element = self._element(trace, target, width, path)
            return replace(offset, kind="vector", element=element, nested=nested)
        return offset

    def _element(self, trace: Trace, vector: Node, width: int, path: str) -> Element:
        declared = _named(trace, vector.position, Does.VECTOR)
        tables = {name for of in _names(trace, vector.position, Does.VECTOR) if (name := pointee(of))}
        if called := self._called(trace, vector, path, tables, Does.TABLE_VECTOR):
            return Element("table", width, called)
        item = trace.study.decoy.known_child(vector, None)
        if item is None or vector.position + 4 not in trace.reads:
            if pointee(declared):
                return Element(None, width)
            return Element("scalar", width, declared and schema_type(declared))
        if _is_string(trace, item):
            return Element("string", width)
        child = self._called(trace, item, path, tables, *_ONE_TABLE) or self._inlined(
            trace, item, path, pointee(declared)
        )
        return Element("table" if child else None, width, child)

    def _members(self, sides: dict[int, Trace], value: Node, path: str) -> tuple[UnionMember, ...]:
        members = []
        for tag, side in sides.items():
            if _is_string(side, value):
                members.append(UnionMember(tag, "string"))
            elif child := self._child(side, value, f"{path}.tag_{tag}"):
                members.append(UnionMember(tag, "table", child))
            elif side.passed and not side.doubts and len(sizes := side.checks.get(value.position, {})) == 1:
                members.append(UnionMember(tag, "scalar", _named(side, value.position, Does.STRUCT), *sizes))
            elif side.doubts or not side.passed or _named(side, value.position, Does.STRUCT):
                members.append(UnionMember(tag, None))
        # Trouble with every tag alike is no evidence of a member.
        return tuple(member for member in members if member.kind or len(members) < len(TAGS))

    def _child(self, trace: Trace, node: Node, path: str) -> str | None:
        """The name of the table at `node`, if it is one."""
        return self._called(trace, node, path, set(), *_ONE_TABLE) or self._inlined(trace, node, path)

    def _called(self, trace: Trace, node: Node, path: str, hints: set[str], *kinds: Does) -> str | None:
        """The table whose function was called on `node`. Another helper's `hints` may narrow folded names."""
        for does in kinds:
            if names := _names(trace, node.position, does):
                return self._name_child(names & hints or names, path)
        entry = trace.calls.get(node.position)
        return self._name_child(entry, path) if entry and entry.does in kinds else None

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


def _names(trace: Trace, position: int, does: Does) -> set[str]:
    """The types in the names of a function that was called on `position`: several if the linker folded it."""
    return {role.type for role in trace.roles.get(position, ()) if role.does == does}


def _named(trace: Trace, position: int, does: Does) -> str | None:
    """The only such type. A folded `int` and `float` leave it unknown."""
    names = _names(trace, position, does)
    return names.pop() if len(names) == 1 else None


def _only_what_is_certain(found: RecoveredField) -> RecoveredField | None:
    """Drop what rests on a check's absence, for a slot of which some checks were not seen."""
    if found.kind == "scalar":
        return found if found.type or found.size not in (4, 8) else None
    if found.element and found.element.kind == "scalar" and not found.element.type:
        if found.element.size == 1:
            return replace(found, kind="offset", element=None)
        if found.element.size == 4:
            return replace(found, element=Element(None, 4))
    return found


def _required_unions(fields: list[RecoveredField]) -> tuple[RecoveredField, ...]:
    """A vector of unions is needed whenever its tags are there, so only the tags show if it is required."""
    required = {field.slot: field.required for field in fields}
    return tuple(
        replace(field, required=required.get(field.slot - 1)) if field.is_union and field.element else field
        for field in sorted(fields, key=lambda field: field.slot)
    )
