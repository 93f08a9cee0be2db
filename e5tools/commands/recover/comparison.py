"""What the tables recovered from a library confirm, contradict and add in a schema."""

from __future__ import annotations

from collections import deque
from collections.abc import Iterator
from dataclasses import dataclass

from e5tools.commands.recover.result import (
    Element,
    RecoveredField,
    RecoveredSchema,
    RecoveredTable,
    UnionMember,
    describe,
)
from e5tools.flatbuffer.schema import Field, Schema, Table, Type

STATUSES = ("confirmed", "contradicted", "new", "unchecked")
_FLOATS = ("float", "double")


@dataclass(frozen=True)
class SlotComparison:
    slot: int
    status: str
    """One of `STATUSES`. `unchecked` means that the code does not settle what the schema says."""
    field: str | None
    declared: str | None
    recovered: str | None
    tag: int | None = None
    """Set where the row is about one member of the union in this slot."""


@dataclass(frozen=True)
class TablePair:
    recovered: str
    declared: str
    paired_by: str
    """`name`, or the field that leads to both, such as `Program.header`."""
    slots: tuple[SlotComparison, ...]


@dataclass(frozen=True)
class Comparison:
    pairs: tuple[TablePair, ...]
    new_tables: tuple[str, ...]
    """Recovered tables that the schema lacks, other than those of unrelated namespaces."""
    missing_tables: tuple[str, ...]
    """The schema's tables that were not found in the code."""
    counts: dict[str, int]


def compare_with_schema(
    recovered: RecoveredSchema, schema: Schema, *, any_namespace: bool = False
) -> Comparison | None:
    """Pair tables by name and through the slots that lead to them. None if there is no pair.

    Names such as `Header` are common, so a name only counts in the schema's namespace, or in the global
    one of a library that uses the schema's, unless `any_namespace` is set.
    """
    tables = recovered.by_name()
    namespace = schema.namespace.replace(".", "::")
    scopes = {namespace, ""} if any(_scope(name) == namespace for name in tables) else set()
    related = [name for name in tables if any_namespace or _scope(name) in scopes]
    pairing = _Pairing(tables, schema)
    # A slot is better evidence than a name that we may have made up, so the root's tree is walked first.
    for name in sorted(related, key=lambda name: (_bare(name) != schema.root, _scope(name) != namespace)):
        declared = schema.tables.get(name.replace("::", ".")) or schema.tables.get(_bare(name))
        if declared and not any(name == mine or declared.name == ours for mine, ours in pairing.pairs):
            pairing.walk(name, declared)
    if not (pairs := tuple(pairing.pairs.values())):
        return None
    statuses = [row.status for pair in pairs for row in pair.slots]
    return Comparison(
        pairs,
        tuple(sorted(set(related) - {pair.recovered for pair in pairs})),
        tuple(sorted(set(schema.tables) - {pair.declared for pair in pairs})),
        {status: statuses.count(status) for status in STATUSES},
    )


def _scope(name: str) -> str:
    return name.rpartition("::")[0]


def _bare(name: str) -> str:
    return name.rpartition("::")[2]


class _Pairing:
    def __init__(self, tables: dict[str, RecoveredTable], schema: Schema) -> None:
        self._tables, self._schema = tables, schema
        self._waiting: deque[tuple[str, Table, str]] = deque()
        self.pairs: dict[tuple[str, str], TablePair] = {}

    def walk(self, name: str, declared: Table) -> None:
        self._waiting.append((name, declared, "name"))
        while self._waiting:
            name, declared, reason = self._waiting.popleft()
            if name in self._tables and (name, declared.name) not in self.pairs:
                rows = tuple(self._rows(self._tables[name], declared))
                self.pairs[name, declared.name] = TablePair(name, declared.name, reason, rows)

    def _rows(self, table: RecoveredTable, declared: Table) -> Iterator[SlotComparison]:
        found = {field.slot: field for field in table.fields}
        known = {field.slot: field for field in declared.fields if not field.placeholder}
        for slot in sorted(found.keys() | known.keys()):
            theirs, ours = found.get(slot), known.get(slot)
            if ours is None:
                yield SlotComparison(slot, "new", None, None, found[slot].shape)
            elif theirs is None:
                if "deprecated" not in ours.attributes:
                    yield SlotComparison(slot, "unchecked", ours.name, str(ours.type), None)
            else:
                path = f"{declared.name}.{ours.name}"
                status = self._field_status(theirs, ours, path)
                yield SlotComparison(slot, status, ours.name, str(ours.type), theirs.shape)
                if status == "confirmed" and theirs.is_union:
                    yield from self._member_rows(theirs, ours, path)

    def _field_status(self, theirs: RecoveredField, ours: Field, path: str) -> str:
        if "deprecated" in ours.attributes:
            return "contradicted"
        if theirs.kind == "offset":
            return "contradicted" if ours.type.kind in ("scalar", "struct") else "unchecked"
        if theirs.element and ours.type.element:
            return self._status(theirs.element, ours.type.element, path)
        is_wider = theirs.kind == "scalar" and theirs.size > self._schema.inline_size(ours.type)
        return "new" if is_wider and "open_width" in ours.attributes else self._status(theirs, ours.type, path)

    def _status(self, theirs: RecoveredField | Element | UnionMember, ours: Type, path: str) -> str:
        if theirs.size not in (None, self._schema.inline_size(ours)):
            return "contradicted"
        if theirs.kind is None:
            return "unchecked"
        if theirs.kind != ("scalar" if ours.kind == "struct" else ours.kind):
            return "contradicted"
        if ours.kind == "table" and theirs.type:
            self._waiting.append((theirs.type, self._schema.tables[ours.name], path))
        if ours.kind == "scalar" and theirs.type and (theirs.type in _FLOATS) != (ours.name in _FLOATS):
            return "contradicted"
        return "confirmed"

    def _member_rows(self, theirs: RecoveredField, ours: Field, path: str) -> Iterator[SlotComparison]:
        union = self._schema.enums[(ours.type.element or ours.type).name]
        found = {member.tag: member for member in theirs.members}
        known = {member.value: member.type for member in union.members if member.type}
        for tag in sorted(found.keys() | known.keys()):
            member, of = found.get(tag), known.get(tag)
            status = (
                self._status(member, of, f"{path}, tag {tag}") if member and of else "new" if member else "unchecked"
            )
            shape = describe(member.kind, member.size, member.type) if member else None
            yield SlotComparison(theirs.slot, status, ours.name, str(of) if of else None, shape, tag)
