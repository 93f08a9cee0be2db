"""Recovered tables, their comparison with a schema, and disassembled functions, for a terminal."""

from __future__ import annotations

from collections.abc import Iterator

from e5tools.arm64.model import RecoveredTable, describe
from e5tools.render.terminal import Cell, Line, Span, columns
from e5tools.schema.code_comparison import Comparison
from e5tools.schema.recover import Disassembly, Recovery
from e5tools.text import count

_STYLES = {"confirmed": "green", "contradicted": "red", "new": "cyan", "unchecked": "dim"}


def recovery_lines(recovery: Recovery) -> Iterator[Line]:
    tables = recovery.by_name().values()
    slots = count(sum(len(table.fields) for table in tables), "slot")
    yield [Span(recovery.path, "bold"), f"  {recovery.architecture}, {count(len(tables), 'table')}, {slots}"]
    for table in recovery.tables:
        yield from _table_lines(table, "root, at" if table.name == recovery.root else "at")
    for table in recovery.inlined_tables:
        yield from _table_lines(table, "has no name: inlined under")
    yield ""
    if recovery.comparison:
        yield from _comparison_lines(recovery.comparison)
    else:
        yield [Span("Nothing to compare: none of these tables is in the schema.", "dim")]


def _table_lines(table: RecoveredTable, where: str) -> Iterator[Line]:
    yield ""
    yield [Span(table.name, "bold"), Span(f"  {where} {table.address:#x}", "dim")]
    rows: list[list[Cell]] = []
    unions = {field.slot for field in table.fields if field.is_union}
    for field in table.fields:
        notes = ["required"] * bool(field.required)
        notes += [f"tag of slot {field.slot + 1}"] * (field.slot + 1 in unions)
        notes += [f"holds a buffer of {field.nested}"] * bool(field.nested)
        address = Span(f"{field.address:#x}", "dim")
        rows.append([str(field.slot), field.kind, str(field.size), address, ", ".join([field.shape, *notes])])
        for member in field.members:
            rows.append(["", "", "", "", f"  {member.tag}: {describe(member.kind, member.size, member.type)}"])
    yield from columns(rows, head=("slot", "kind", "size", "evidence", "type"), right=(0, 2))
    if table.complete and not table.fields:
        yield [Span("  no slots", "dim")]
    for warning in table.warnings:
        yield [Span("  incomplete: ", "yellow"), warning]


def _comparison_lines(comparison: Comparison) -> Iterator[Line]:
    totals = ", ".join(f"{number} {status}" for status, number in comparison.counts.items())
    yield [Span("Compared with the schema", "bold"), f"  {totals}"]
    for pair in comparison.pairs:
        way = "by name" if pair.paired_by == "name" else f"through {pair.paired_by}"
        yield ""
        yield [Span(pair.declared, "bold"), f" is {pair.recovered}", Span(f"  {way}", "dim")]
        rows: list[list[Cell]] = [
            [
                str(row.slot),
                Span(row.status, _STYLES[row.status]),
                (row.field or "-") if row.tag is None else f"  tag {row.tag}",
                row.declared or "-",
                row.recovered or "-",
            ]
            for row in pair.slots
        ]
        yield from columns(rows, head=("slot", "status", "field", "schema", "code"), right=(0,))
    for title, names in (("New tables", comparison.new_tables), ("Not found", comparison.missing_tables)):
        if names:
            yield ""
            yield [Span(title, "bold"), "  " + ", ".join(names)]


def disassembly_lines(disassembly: Disassembly) -> Iterator[Line]:
    for index, function in enumerate(disassembly.functions):
        if index:
            yield ""
        yield [Span(function.name, "bold")]
        for step in function.instructions:
            word = int.from_bytes(step.bytes, "little")
            line: list[Cell] = [Span(f"  {step.address:#x}  {word:08x}", "dim")]
            line.append(f"  {step.mnemonic:<7} {step.operands}")
            if step.target:
                line.append(Span(f" <{step.target}>", "cyan"))
            if step.comment:
                line.append(Span(f"  ; {step.comment}", "green"))
            yield line
