"""Shows recovered tables, their comparison with a schema, and disassembled functions in a terminal."""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence

from e5tools.commands.recover import Disassembly, Recovery
from e5tools.commands.recover.comparison import Comparison
from e5tools.commands.recover.result import RecoveredTable, describe, describe_proposal
from e5tools.core.terminal import Cell, Line, Span, columns
from e5tools.core.text import count

_MAX_NAMES = 4
_STYLES = {"confirmed": "green", "contradicted": "red", "new": "cyan", "unchecked": "dim"}


def recovery_lines(recovery: Recovery) -> Iterator[Line]:
    # A folded table is shown only where it is used, since the named tables that it may be show its slots.
    folded = {table.name: table.one_of for table in recovery.inlined_tables if table.one_of}
    listed = {table.name for table in recovery.tables}
    nameless = [table for table in recovery.inlined_tables if listed.isdisjoint(table.one_of)]
    tables = [*recovery.tables, *nameless]
    slots = count(sum(len(table.fields) for table in tables), "slot")
    yield [Span(recovery.path, "bold"), f"  {recovery.architecture}, {count(len(tables), 'table')}, {slots}"]
    for table in recovery.tables:
        yield from _table_lines(table, "root, at" if table.name == recovery.root else "at", folded)
    for table in nameless:
        yield from _table_lines(table, "has no name: checked by the function at", folded)
    yield ""
    yield from _closing_lines(recovery)
    yield ""
    if recovery.comparison:
        yield from _comparison_lines(recovery.comparison)
    else:
        yield [Span("Nothing to compare: none of these tables is in the schema.", "dim")]


def _closing_lines(recovery: Recovery) -> Iterator[Line]:
    yield [Span("Root", "bold"), f"  {recovery.root or 'not settled by the code; choose one with --root'}"]
    if others := [name for name in recovery.buffer_roots if name != recovery.root]:
        yield f"  Whole buffers are {'also ' if recovery.root else ''}verified as {', '.join(others)}"
    if folded := sum(bool(table.one_of) for table in recovery.inlined_tables):
        hidden = count(folded, "child table")
        yield [Span("Folded", "bold"), f"  the linker merged identical methods, which hides the name of {hidden}"]
    if names := recovery.unmatched:
        yield [Span("Left out by --match", "bold"), f"  {count(len(names), 'table')}: {_few(names)}"]
    if recovery.proposals:
        yield [Span("Not read", "bold"), "  likely verifiers without a name; add one with --verifier NAME=ADDRESS"]
        yield from (f"  {proposal.address:#x}  {describe_proposal(proposal)}" for proposal in recovery.proposals)


def _few(names: Sequence[str]) -> str:
    more = len(names) - _MAX_NAMES
    return ", ".join(names) if more < 2 else f"{', '.join(names[:_MAX_NAMES])} and {more} more"


def _table_lines(table: RecoveredTable, where: str, folded: Mapping[str, Sequence[str]]) -> Iterator[Line]:
    def choices(name: str | None) -> list[str]:
        return [f"one of {_few([of.rpartition('::')[2] for of in folded[name]])}"] if name and name in folded else []

    yield ""
    yield [Span(table.name, "bold"), Span(f"  {where} {table.address:#x}", "dim")]
    rows: list[list[Cell]] = []
    unions = {field.slot for field in table.fields if field.is_union}
    for field in table.fields:
        notes = choices((field.element or field).type) + (["required"] if field.required else [])
        notes += [f"tag of slot {field.slot + 1}"] if field.slot + 1 in unions else []
        notes += [f"holds a buffer of {field.nested}"] if field.nested else []
        address = Span(f"{field.address:#x}", "dim")
        rows.append([str(field.slot), field.kind, str(field.size), address, ", ".join([field.shape, *notes])])
        for member in field.members:
            shape = ", ".join([describe(member.kind, member.size, member.type), *choices(member.type)])
            rows.append(["", "", "", "", f"  {member.tag}: {shape}"])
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
        rows: list[list[Cell]] = []
        for row in pair.slots:
            status = Span(row.status, _STYLES[row.status])
            field = (row.field or "-") if row.tag is None else f"  tag {row.tag}"
            rows.append([str(row.slot), status, field, row.declared or "-", row.recovered or "-"])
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
