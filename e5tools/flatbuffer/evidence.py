"""Adds up what the trees of many files show about each table and slot."""

from __future__ import annotations

from collections import Counter
from dataclasses import dataclass, field
from typing import NamedTuple

from e5tools.core.text import redact
from e5tools.flatbuffer.nodes import Node, Value
from e5tools.flatbuffer.schema import Enum

_MAX_SAMPLES = 256
"""This many samples are enough to hold every tag of a union."""
_SHOWN_SAMPLES = 4
_MAX_RECORD_TYPES = 32
_SHOWN_ELEMENTS, _SHOWN_CHARACTERS = 6, 40


class Form(NamedTuple):
    """How a field is stored. `size` is the size of a scalar or a struct, or of one element of a vector."""

    kind: str
    element: str | None = None
    size: int = 0

    def __str__(self) -> str:
        if self.kind != "vector":
            return f"{self.size}-byte {self.kind}" if self.size else self.kind
        if self.element in ("scalar", "struct"):
            return f"vector of {self.size}-byte {self.element}s"
        return f"vector of {self.element}s" if self.element else "empty vector"


def form_of(node: Node) -> Form:
    if node.kind == "vector":
        return Form("vector", node.element, node.element_size) if node.size > 4 else Form("vector")
    return Form(node.kind, None, node.size if node.pointer is None else 0)


@dataclass
class SlotEvidence:
    forms: Counter[Form] = field(default_factory=Counter)
    samples: Counter[int | float | str] = field(default_factory=Counter)
    """How often each value was seen. Text and vectors are kept as shortened literals."""
    guessed: int = 0
    narrowest_room: int = 0xFFFF
    """The fewest bytes from the field to the next one, or to its table's end."""
    could_be_string: bool = True
    longest: int = 0
    """The greatest length of a string or a vector."""
    tables: dict[int | None, TableEvidence] = field(default_factory=dict)
    """The unnamed tables that it leads to, keyed by the byte in the slot before, which may be a union's tag."""
    records: list[TableEvidence] = field(default_factory=list)
    """The unnamed roots of the buffers nested in it. Roots that do not contradict each other count as one type."""

    @property
    def count(self) -> int:
        return self.forms.total()

    def sample_text(self) -> str:
        shown = ", ".join(str(value) for value, _ in self.samples.most_common(_SHOWN_SAMPLES))
        return f"{shown}, ..." if len(self.samples) > _SHOWN_SAMPLES else shown

    def new_values(self, enum: Enum) -> list[int]:
        """The values seen in this slot that `enum` has no member for."""
        if "bit_flags" in enum.attributes:
            return []
        known = {member.value for member in enum.members} | ({0} if enum.is_union else set())
        return sorted(value for value in self.samples if isinstance(value, int) and value not in known)

    def merged_form(self) -> Form:
        """The form by which every occurrence can be read. Where the sizes differ, it is the narrowest."""
        forms = set(self.forms)
        kinds = {form.kind for form in forms}
        if len(forms) == 1:
            return forms.pop()
        if not kinds <= {"string", "vector"}:
            size = min(form.size if form.kind in ("scalar", "struct") and form.size else 4 for form in forms)
            return Form("scalar" if size in (1, 2, 4, 8) else "struct", None, size)
        filled = {form for form in forms if form.element}
        if "string" in kinds and self.could_be_string and (not filled or self.longest > 1):
            return Form("string")
        if "string" in kinds and self.longest > 1:
            return Form("vector", "scalar", 1)
        if len(filled) <= 1:
            return filled.pop() if filled else Form("vector")
        size = min(form.size for form in filled)
        return Form("vector", "scalar" if size in (1, 2, 4, 8) else "struct", size)


@dataclass
class TableEvidence:
    count: int = 0
    slots: dict[int, SlotEvidence] = field(default_factory=dict)

    def absorb(self, other: TableEvidence) -> TableEvidence:
        self.count += other.count
        for number, theirs in other.slots.items():
            ours = self.slots.setdefault(number, SlotEvidence())
            ours.forms += theirs.forms
            ours.samples += theirs.samples
            ours.guessed += theirs.guessed
            ours.narrowest_room = min(ours.narrowest_room, theirs.narrowest_room)
            ours.could_be_string &= theirs.could_be_string
            ours.longest = max(ours.longest, theirs.longest)
            ours.records += theirs.records
            for tag, table in theirs.tables.items():
                ours.tables.setdefault(tag, TableEvidence()).absorb(table)
        return self


class Evidence:
    """A table that the schema names is counted under that name, and any other under the path that leads to it.

    If `private` is true, user names are taken out of the samples.
    """

    def __init__(self, *, private: bool = True) -> None:
        self._private = private
        self.named: dict[str, TableEvidence] = {}
        self.root = TableEvidence()
        """The root of the buffers that were read without a schema."""
        self.identifiers: set[str | None] = set()
        self._data = b""

    def add(self, data: bytes, buffer: Node) -> None:
        self._data = data
        self.identifiers.add(buffer.value if isinstance(buffer.value, str) else None)
        self._table(buffer.children[0], self.root)

    def _table(self, node: Node, unnamed: TableEvidence) -> None:
        table = self.named.setdefault(node.type_name, TableEvidence()) if node.type_name else unnamed
        table.count += 1
        tags: dict[int, int] = {}
        places = sorted(map(_place, node.children))
        ends = dict(zip(places, [*places[1:], node.offset + node.size], strict=False))
        for child in node.children:
            if child.slot is None:
                continue
            if child.kind == "scalar" and child.size == 1 and isinstance(child.value, int):
                tags[child.slot + 1] = child.value
            if child.slot not in table.slots:
                table.slots[child.slot] = SlotEvidence()
            slot = table.slots[child.slot]
            slot.narrowest_room = min(slot.narrowest_room, ends[_place(child)] - _place(child))
            self._field(child, slot, tags.get(child.slot) or None)

    def _field(self, node: Node, slot: SlotEvidence, tag: int | None) -> None:
        slot.forms[form_of(node)] += 1
        slot.guessed += node.guess
        # A path is redacted before it is clipped and escaped, since either could hide it from the redaction.
        sample = _sample(redact(node.value) if self._private and isinstance(node.value, str) else node.value)
        if sample is not None and (sample in slot.samples or len(slot.samples) < _MAX_SAMPLES):
            slot.samples[sample] += 1
        if node.kind in ("string", "vector"):
            length = int.from_bytes(self._data[node.offset : node.offset + 4], "little")
            nul = node.offset + 4 + length
            slot.longest = max(slot.longest, length)
            short = length <= 1 or node.element_size <= 1
            slot.could_be_string &= short and self._data[nul : nul + 1] == b"\0"
        for held in [node] if node.kind == "table" else node.children:
            if held.kind == "buffer":
                root = held.children[0]
                self._table(root, self.root if root.type_name else _record_type(slot.records, root))
            elif held.kind == "table" and held.type_name:
                self._table(held, self.root)
            elif held.kind == "table":
                self._table(held, slot.tables.setdefault(tag if held is node else None, TableEvidence()))


def _place(node: Node) -> int:
    return node.offset if node.pointer is None else node.pointer


def _record_type(types: list[TableEvidence], root: Node) -> TableEvidence:
    kinds = {child.slot: child.kind for child in root.children}
    for known in types:
        shared = [(slot, kinds[number]) for number, slot in known.slots.items() if number in kinds]
        if all(form.kind == kind for slot, kind in shared for form in slot.forms):
            return known
    if len(types) < _MAX_RECORD_TYPES:
        types.append(TableEvidence())
    return types[-1]


def _sample(value: Value) -> int | float | str | None:
    if isinstance(value, str):
        return ascii(value[:_SHOWN_CHARACTERS]) + ("..." if len(value) > _SHOWN_CHARACTERS else "")
    if isinstance(value, bytes | tuple):
        more = ", ..." if len(value) > _SHOWN_ELEMENTS else ""
        return f"[{', '.join(map(str, value[:_SHOWN_ELEMENTS]))}{more}]"
    return value
