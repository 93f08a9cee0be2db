"""Compares the tables recovered from a library with a declared schema, slot by slot."""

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
from e5tools.core.display import Result
from e5tools.core.verdict import judge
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
    """The tag, if this row is about one member of the union in this slot."""


@dataclass(frozen=True)
class TablePair:
    recovered: str
    declared: str
    paired_by: str
    """How the two were paired: `name`, or the field that leads to both, such as `Program.header`."""
    slots: tuple[SlotComparison, ...]


@dataclass(frozen=True)
class Comparison(Result):
    pairs: tuple[TablePair, ...]
    new_tables: tuple[str, ...]
    """Recovered tables that the schema lacks, other than those of unrelated namespaces."""
    missing_tables: tuple[str, ...]
    """The schema's tables that were not found in the code."""
    counts: dict[str, int]
    not_judged: tuple[str, ...]
    """A message for each part of the paired tables whose code could not be understood."""
    verdict: str
    """The answer of `--check`."""


def compare_with_schema(recovered: RecoveredSchema, schema: Schema, *, any_namespace: bool) -> Comparison | None:
    """Pair the tables by name and through the slots that lead to them. The result is None if there is no pair.

    Names such as `Header` are common. So unless `any_namespace` is set, a name counts only in the schema's namespace,
    or in the global namespace of a library that also uses the schema's.
    """
    tables = recovered.by_name()
    namespace = schema.namespace.replace(".", "::")
    scopes = {namespace, ""} if any(_scope(name) == namespace for name in tables) else set()
    related = [name for name in tables if any_namespace or _scope(name) in scopes]
    by_apple_name = schema.tables | {t.attributes.get("apple_name", t.name): t for t in schema.tables.values()}
    pairing = _Pairing(recovered, schema)
    # A slot is better evidence than a name that we may have made up, so the root's tree is walked first.
    for name in sorted(related, key=lambda name: (_bare(name) != schema.root, _scope(name) != namespace)):
        declared = schema.tables.get(name.replace("::", ".")) or by_apple_name.get(_bare(name))
        if declared and not any(name == in_code or declared.name == in_schema for in_code, in_schema in pairing.pairs):
            pairing.walk(name, declared)
    if not (pairs := tuple(pairing.pairs.values())):
        return None
    statuses = [row.status for pair in pairs for row in pair.slots]
    counts = {status: statuses.count(status) for status in STATUSES}
    not_judged = [message for pair in pairs for message in _not_judged(pair, tables[pair.recovered])]
    if counts["unchecked"] and not counts["confirmed"] and not counts["contradicted"]:
        not_judged.append("none of the schema's fields could be checked")
    return Comparison(
        pairs,
        tuple(sorted(set(related) - {pair.recovered for pair in pairs})),
        tuple(sorted(set(schema.tables) - {pair.declared for pair in pairs})),
        counts,
        tuple(not_judged),
        judge(failed=counts["contradicted"], undecided=not_judged),
    )


def _not_judged(pair: TablePair, table: RecoveredTable) -> Iterator[str]:
    """A message for each part whose code we could not understand, since that part may contradict the schema."""
    if not table.complete:
        yield f"not every check of {pair.declared} could be followed"
    for row in pair.slots:
        if row.status == "unchecked" and row.recovered:
            yield f"the code does not show whether {pair.declared}.{row.field} is {row.declared}"


def _scope(name: str) -> str:
    return name.rpartition("::")[0]


def _bare(name: str) -> str:
    return name.rpartition("::")[2]


class _Pairing:
    def __init__(self, recovered: RecoveredSchema, schema: Schema) -> None:
        self._tables, self._schema = recovered.by_name(), schema
        self._waiting: deque[tuple[str, Table, str]] = deque()
        self.pairs: dict[tuple[str, str], TablePair] = {}

    def walk(self, name: str, declared: Table) -> None:
        self._waiting.append((name, declared, "name"))
        while self._waiting:
            name, declared, reason = self._waiting.popleft()
            if name in self._tables and (name, declared.name) not in self.pairs:
                rows = tuple(self._rows(name, declared))
                self.pairs[name, declared.name] = TablePair(name, declared.name, reason, rows)

    def _rows(self, name: str, declared: Table) -> Iterator[SlotComparison]:
        found = {field.slot: field for field in self._tables[name].fields}
        known = {field.slot: field for field in declared.fields if not field.placeholder}
        for slot in sorted(found.keys() | known.keys()):
            in_code, in_schema = found.get(slot), known.get(slot)
            if in_schema is None:
                yield SlotComparison(slot, "new", None, None, found[slot].shape)
            elif in_code is None:
                if "deprecated" not in in_schema.attributes:
                    yield SlotComparison(slot, "unchecked", in_schema.name, str(in_schema.type), None)
            else:
                path = f"{declared.name}.{in_schema.name}"
                status = self._field_status(in_code, in_schema, path)
                yield SlotComparison(slot, status, in_schema.name, str(in_schema.type), in_code.shape)
                if status == "confirmed" and in_code.is_union:
                    yield from self._member_rows(in_code, in_schema, path)

    def _field_status(self, in_code: RecoveredField, in_schema: Field, path: str) -> str:
        if "deprecated" in in_schema.attributes:
            return "contradicted"
        if in_code.kind == "offset":
            return "contradicted" if in_schema.type.kind in ("scalar", "struct") else "unchecked"
        if in_code.element and in_schema.type.element:
            return self._status(in_code.element, in_schema.type.element, path)
        is_wider = in_code.kind == "scalar" and in_code.size > self._schema.inline_size(in_schema.type)
        return (
            "new" if is_wider and "open_width" in in_schema.attributes else self._status(in_code, in_schema.type, path)
        )

    def _status(self, in_code: RecoveredField | Element | UnionMember, in_schema: Type, path: str) -> str:
        if in_code.size not in (None, self._schema.inline_size(in_schema)):
            return "contradicted"
        if in_code.kind is None:
            return "unchecked"
        if in_code.kind != ("scalar" if in_schema.kind == "struct" else in_schema.kind):
            return "contradicted"
        if in_schema.kind == "table" and in_code.type:
            self._waiting.append((in_code.type, self._schema.tables[in_schema.name], path))
        if in_schema.kind == "scalar" and in_code.type and (in_code.type in _FLOATS) != (in_schema.name in _FLOATS):
            return "contradicted"
        return "confirmed"

    def _member_rows(self, in_code: RecoveredField, in_schema: Field, path: str) -> Iterator[SlotComparison]:
        union = self._schema.enums[(in_schema.type.element or in_schema.type).name]
        found = {member.tag: member for member in in_code.members}
        known = {member.value: member.type for member in union.members if member.type}
        for tag in sorted(found.keys() | known.keys()):
            member, of = found.get(tag), known.get(tag)
            status = "new" if member else "unchecked"
            if member and of:
                status = self._status(member, of, f"{path}, tag {tag}")
            shape = describe(member.kind, member.size, member.type) if member else None
            yield SlotComparison(in_code.slot, status, in_schema.name, str(of) if of else None, shape, tag)
