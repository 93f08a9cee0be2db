"""Builds a schema that fits the evidence from many files, either by extending a base schema or from nothing."""

from __future__ import annotations

import copy
from collections.abc import Iterator, Mapping
from dataclasses import dataclass

from e5tools.core.errors import LimitError
from e5tools.flatbuffer.evidence import Evidence, Form, SlotEvidence, TableEvidence
from e5tools.flatbuffer.fbs_writer import schema_text
from e5tools.flatbuffer.locate import OPEN_WIDTH
from e5tools.flatbuffer.schema import UNSIGNED, Enum, Field, Member, Schema, Table, Type, slot_name

_MAX_FIELDS = 100_000
_BYTE = Type("scalar", "ubyte")


@dataclass(frozen=True)
class Addition:
    """A field or a member that the base did not have, or had with another type."""

    field: str
    type: str
    occurrences: int


def infer_text(
    evidence: Evidence, base: Schema | None, heading: str, records: Mapping[str, Mapping[str, str]]
) -> tuple[str, tuple[Addition, ...]]:
    """The `.fbs` text, and what is new in it. `records` gives the name and attributes of tables to add to `base`."""
    inference = _Inference(copy.deepcopy(base) or Schema({}, {}, {}))
    schema = inference.schema
    for name, attributes in records.items():
        schema.tables.setdefault(name, Table(name, (), attributes, ""))
        schema.attributes = tuple(dict.fromkeys([*schema.attributes, *attributes]))
    for name in list(schema.tables):
        if name in evidence.named:
            inference.extend(name, evidence.named[name])
    if base is None:
        schema.root = inference.new_table("Root", evidence.root)
        if len(evidence.identifiers) == 1:
            # An identifier is text from a file, so it enters the schema only if it is all letters and digits.
            schema.identifier = next((text for text in evidence.identifiers if text and text.isalnum()), None)
    return schema_text(schema, {("", ""): heading, **inference.notes}), tuple(inference.additions)


class _Inference:
    """Extends `schema` in place."""

    def __init__(self, schema: Schema) -> None:
        self.schema = schema
        self.notes: dict[tuple[str, str], str] = {}
        self.additions: list[Addition] = []
        self._mark = {"confidence": "inferred"} if "confidence" in schema.attributes else {}
        self._fields = 0

    def _fresh(self, name: str) -> str:
        name = name.replace(".", "_")
        while name in self.schema.tables or name in self.schema.structs or name in self.schema.enums:
            name += "X"
        return name

    def new_table(self, name: str, seen: TableEvidence) -> str:
        name = self._fresh(name)
        self.schema.tables[name] = Table(name, (), self._mark, "")
        self.extend(name, seen)
        return name

    def extend(self, name: str, seen: TableEvidence) -> None:
        table = self.schema.tables[name]
        fields = {field.slot: field for field in table.fields}
        named = {field.slot for field in table.fields if not field.placeholder}
        self._fields += max(seen.slots, default=0) + 1
        if self._fields > _MAX_FIELDS:
            raise LimitError(f"the schema would have over {_MAX_FIELDS:,} fields")
        self.notes[name, ""] = f"Tables seen: {seen.count:,}."
        for number, slot in sorted(seen.slots.items()):
            old, stem = fields.get(number), f"{name}Field{number}"
            if old and number in named and (old.type.kind == "union" or slot.guessed < slot.count):
                field = self._refine(name, old, slot)
            else:
                is_union = number - 1 not in named and _is_union(slot, seen.slots.get(number - 1))
                of = self._union(stem, slot) if is_union else self._type(stem, slot)
                if is_union:
                    self.additions = [item for item in self.additions if item.field != f"{name}.field_{number - 1}"]
                label = old.name if old and number in named else f"field_{number}"
                kept = {key: value for key, value in (old.attributes if old else {}).items() if key != OPEN_WIDTH}
                if len(slot.forms) > 1 and {form.kind for form in slot.forms} == {"scalar"}:
                    kept[OPEN_WIDTH] = ""
                    self.schema.attributes = tuple(dict.fromkeys([*self.schema.attributes, OPEN_WIDTH]))
                field = Field(label, number, of, 0, kept | self._mark, old.doc if old else "")
                self.additions.append(Addition(f"{name}.{label}", str(of), slot.count))
            records = [self.new_table(f"{stem}Record{index}", root) for index, root in enumerate(slot.records)]
            fields[number] = field
            self.notes[name, field.name] = " ".join(_note(slot, seen, records))
        # flatc requires a field for every id up to the highest.
        for number in range(max(fields, default=0)):
            fields.setdefault(number, Field(slot_name(number), number, _BYTE, 0, {}, ""))
        self.schema.tables[name] = table._replace(fields=tuple(fields[number] for number in sorted(fields)))

    def _refine(self, table: str, field: Field, slot: SlotEvidence) -> Field:
        """Update a field that has a name already. Its enum or union may gain members, and its width may change."""
        of = field.type
        if of.kind == "union":
            self._add_members(of.name, slot)
        elif of.kind == "scalar" and of.enum:
            enum = self.schema.enums[of.enum]
            limit = 1 << 8 * self.schema.inline_size(of) - (not enum.base.startswith("u"))
            for value in () if enum.is_union else slot.new_values(enum):
                if value < limit:
                    self._add_member(
                        of.enum, Member(f"Value{value}".replace("-", "Minus"), value, ""), slot.samples[value]
                    )
        elif of.kind == "scalar" and of.name not in ("bool", "float", "double") and not field.default:
            room = min(8, 1 << slot.narrowest_room.bit_length() - 1)
            width = slot.merged_form().size if OPEN_WIDTH in field.attributes else room
            if width != self.schema.inline_size(of) and width in UNSIGNED:
                name = UNSIGNED[width] if of.name.startswith("u") else UNSIGNED[width].removeprefix("u")
                self.additions.append(Addition(f"{table}.{field.name}", name, slot.count))
                return field._replace(type=Type("scalar", name))
        return field

    def _add_member(self, name: str, member: Member, count: int) -> None:
        enum = self.schema.enums[name]
        self.schema.enums[name] = enum._replace(members=(*enum.members, member))
        self.notes[name, member.name] = f"Seen: {count:,}."
        self.additions.append(Addition(f"{name}.{member.name}", f"= {member.value}", count))

    def _add_members(self, union: str, slot: SlotEvidence) -> None:
        for tag, seen in sorted((tag, seen) for tag, seen in slot.tables.items() if tag):
            if self.schema.enums[union].member(tag) is None:
                name = self.new_table(f"{union}Tag{tag}", seen)
                self._add_member(union, Member(name, tag, "", Type("table", name)), seen.count)

    def _union(self, stem: str, slot: SlotEvidence) -> Type:
        name = self._fresh(stem)
        self.schema.enums[name] = Enum(name, "ubyte", (), self._mark, "", is_union=True)
        self._add_members(name, slot)
        return Type("union", name)

    def _type(self, stem: str, slot: SlotEvidence) -> Type:
        form = slot.merged_form()
        if form.kind != "vector":
            return self._unit(stem, form.kind, form.size, slot)
        if form.element in (None, "buffer"):
            return Type("vector", element=_BYTE)
        return Type("vector", element=self._unit(stem, form.element or "", form.size, slot))

    def _unit(self, stem: str, kind: str, size: int, slot: SlotEvidence) -> Type:
        if kind == "string":
            return Type("string", "string")
        if kind == "table":
            merged = TableEvidence()
            for seen in slot.tables.values():
                merged.absorb(seen)
            return Type("table", self.new_table(stem, merged))
        if kind == "scalar":
            return Type("scalar", UNSIGNED[size])
        # The bytes do not show where a struct's members start, so it is cut into equal words of up to 4 bytes.
        name, word = self._fresh(stem), min(4, size & -size)
        of = Type("scalar", UNSIGNED[word])
        members = tuple(Field(f"at_{at}", at, of, None, {}, "") for at in range(0, size, word))
        self._fields += len(members)
        self.schema.structs[name] = Table(name, members, {}, "", size, word)
        return Type("struct", name)


def _is_union(slot: SlotEvidence, before: SlotEvidence | None) -> bool:
    """A slot is a union if it holds a table exactly when the slot before it holds a non-zero byte, the tag."""
    if before is None or set(slot.forms) != {Form("table")} or None in slot.tables:
        return False
    return set(before.forms) == {Form("scalar", None, 1)} and before.count - before.samples[0] == slot.count


def _note(slot: SlotEvidence, table: TableEvidence, records: list[str]) -> Iterator[str]:
    yield f"In {slot.count:,} of {table.count:,}."
    if len(slot.forms) > 1 or Form("vector") in slot.forms:
        yield "Read as: " + ", ".join(f"{form} ({count:,})" for form, count in slot.forms.most_common()) + "."
    if slot.samples:
        yield f"Values: {slot.sample_text()}"
    if records:
        yield f"Holds FlatBuffers: {', '.join(records)}."
