"""What the evidence has that a schema lacks or contradicts."""

from __future__ import annotations

from collections.abc import Iterator
from typing import NamedTuple

from e5tools.flatbuffer.evidence import Evidence, SlotEvidence
from e5tools.flatbuffer.locate import OPEN_WIDTH
from e5tools.flatbuffer.schema import Enum, Field, Schema, slot_name


class Difference(NamedTuple):
    kind: str
    """`slot`, `enum`, `width`, `type`, `value` or `record`."""
    field: str
    found: str
    samples: str = ""


def new_values(enum: Enum, slot: SlotEvidence) -> list[int]:
    if "bit_flags" in enum.attributes:
        return []
    known = {member.value for member in enum.members} | ({0} if enum.is_union else set())
    return sorted(value for value in slot.samples if isinstance(value, int) and value not in known)


def differences(evidence: Evidence, schema: Schema) -> Iterator[Difference]:
    for name, seen in evidence.named.items():
        fields = {field.slot: field for field in schema.tables[name].fields} if name in schema.tables else None
        for number, slot in sorted(seen.slots.items()):
            field = (fields or {}).get(number)
            if field is None:
                place = f"{name}.{slot_name(number)}"
                yield Difference("slot", place, str(slot.merged_form()), slot.sample_text())
            elif not field.placeholder:
                yield from _contradictions(f"{name}.{field.name}", field, slot, schema)
                if slot.records:
                    yield Difference("record", f"{name}.{field.name}", "records of no known type")


def _contradictions(place: str, field: Field, slot: SlotEvidence, schema: Schema) -> Iterator[Difference]:
    of = field.type
    if slot.guessed and of.kind != "union":
        yield Difference("type", place, f"{slot.merged_form()}, declared as {of}", slot.sample_text())
    elif of.kind == "scalar":
        declared, width = schema.inline_size(of), slot.merged_form().size
        if width < declared:
            yield Difference("width", place, f"{width}-byte scalar, declared as {of.name}")
        elif slot.narrowest_room >= 2 * declared and OPEN_WIDTH not in field.attributes:
            yield Difference("width", place, f"room for {slot.narrowest_room} bytes, declared as {of.name}")
        for value in new_values(schema.enums[of.enum], slot) if of.enum else ():
            yield Difference("enum", place, f"{value}, which {of.enum} lacks")
        if usual := field.attributes.get("usual"):
            for other in slot.samples:
                if str(other) != usual:
                    yield Difference("value", place, f"{other}, where every known file has {usual}")


def open_widths(evidence: Evidence, schema: Schema) -> Iterator[tuple[str, int]]:
    """The width that the evidence gives to each scalar whose width the schema leaves open."""
    for table in schema.tables.values():
        slots = evidence.named[table.name].slots if table.name in evidence.named else {}
        for field in table.fields:
            if OPEN_WIDTH in field.attributes and field.slot in slots:
                form = slots[field.slot].merged_form()
                if form.kind == "scalar":
                    yield f"{table.name}.{field.name}", form.size
