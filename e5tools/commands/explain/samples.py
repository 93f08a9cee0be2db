"""The numbers in each case's program, by field."""

from __future__ import annotations

import re
import struct
from collections import Counter
from collections.abc import Collection, Iterator
from typing import Any, NamedTuple

from e5tools.flatbuffer.nodes import SlotId
from e5tools.kinds.e5 import E5File
from e5tools.kinds.facts import COUNT, LAYOUT, PROVENANCE, UNKNOWN, Facts
from e5tools.kinds.file import File

_CODES = {1: "B", 2: "H", 4: "I", 8: "Q"}
_OUTER_SLOT = re.compile(r".*?\.slot_[0-9]+")
_MAX_VECTOR = 64
_TEMPLATES_PER_SIZE = 4
_MAX_TEMPLATES = 256


class Sample(NamedTuple):
    numbers: dict[str, int | float]
    entities: frozenset[str]
    """The paths of its entities, and of the unnamed slots that are present."""
    structure: dict[str, str]
    """What the program is made of, where that is no number."""
    synthetic: bool
    outline: str
    """Its kind and the names of its ports. Programs that differ in these are seldom of one series."""


class _Number(NamedTuple):
    field: str
    value: int
    offset: int | None
    """Where it lies, if it may change while the rest of the file stays as it is."""
    width: int


class _Template(NamedTuple):
    """An E5 with holes where its shapes, strides, sizes and paths are."""

    fixed: struct.Struct
    content: tuple[bytes, ...]
    holes: struct.Struct
    fields: list[tuple[str, int]]
    sample: Sample
    guesses: Counter[tuple[SlotId, bool]]


class Sampler:
    """Most cases of a corpus differ only in their numbers. A file that equals one already read in every other
    byte is as sound as that one, and is read with one `unpack` and not walked again."""

    def __init__(self, numbers: Collection[SlotId] = ()) -> None:
        self._forced = numbers
        self.guesses: Counter[tuple[SlotId, bool]] = Counter()
        self._templates: dict[int, list[_Template]] = {}
        self.categories: dict[str, str] = {}
        self.owners: dict[str, str] = {}
        """The entity that each field belongs to."""

    def sample(self, file: File[Any]) -> Sample:
        data = file.content
        for template in self._templates.get(len(data), ()):
            if template.fixed.unpack(data) == template.content:
                self.guesses.update(template.guesses)
                values = template.holes.unpack(data)
                numbers = template.sample.numbers | {field: values[hole] for field, hole in template.fields}
                return template.sample._replace(numbers=numbers)
        facts = file.facts(self._forced)
        self.guesses.update(facts.guesses)
        found = list(self._numbers(facts))
        structure = {
            path + key: fact.value
            for path, entity in facts.entities.items()
            for key, fact in entity.facts.items()
            if isinstance(fact.value, str) and (fact.bookkeeping == COUNT or key == ".dtype")
        }
        others = (
            path + slot[0]
            for path, entity in facts.entities.items()
            for key, fact in entity.facts.items()
            if fact.category == UNKNOWN and (slot := _OUTER_SLOT.match(key))
        )
        entities = frozenset((*facts.entities, *others))
        ports = dict.fromkeys(entity.port[1] for entity in facts.entities.values() if entity.port)
        outline = f"{file.kind.upper()} with ports {', '.join(sorted(ports))}" if ports else file.kind.upper()
        sample = Sample({item.field: item.value for item in found}, entities, structure, file.synthetic, outline)
        if isinstance(file, E5File) and len(self._templates) < _MAX_TEMPLATES:
            like = self._templates.setdefault(len(data), [])
            like[:] = [_template(data[:], facts, found, sample), *like[: _TEMPLATES_PER_SIZE - 1]]
        return sample

    def _numbers(self, facts: Facts) -> Iterator[_Number]:
        for path, entity in facts.entities.items():
            for key, fact in entity.facts.items():
                is_free = fact.category in (LAYOUT, UNKNOWN) and fact.offset is not None
                if isinstance(fact.value, int):
                    items = [(path + key, int(fact.value))]
                elif type(fact.value) is tuple and len(fact.value) <= _MAX_VECTOR:
                    items = [(f"{path}{key}[{i}]", item) for i, item in enumerate(fact.value) if type(item) is int]
                else:
                    continue
                for index, (field, value) in enumerate(items):
                    self.categories[field], self.owners[field] = fact.category, path
                    width = fact.size // len(items)
                    yield _Number(field, value, (fact.offset or 0) + index * width if is_free else None, width)


def _template(data: bytes, facts: Facts, numbers: list[_Number], sample: Sample) -> _Template:
    holes = {
        (item.offset, item.width): _CODES[item.width].lower() if ".strides[" in item.field else _CODES[item.width]
        for item in numbers
        if item.offset is not None and item.width in _CODES
        if int.from_bytes(data[item.offset : item.offset + item.width], "little") == item.value
    }
    for entity in facts.entities.values():
        text = entity.facts.get("")
        if text and text.category == PROVENANCE and text.offset and isinstance(text.value, str):
            holes[text.offset + 4, text.size - 5] = f"{text.size - 5}x"
    fixed, free, at = "<", "<", 0
    index: dict[tuple[int | None, int], int] = {}
    for (offset, width), code in sorted(holes.items()):
        if offset >= at:
            fixed, free, at = f"{fixed}{offset - at}s{width}x", f"{free}{offset - at}x{code}", offset + width
            if not code.endswith("x"):
                index[offset, width] = len(index)
    rest = len(data) - at
    skeleton = struct.Struct(f"{fixed}{rest}s")
    fields = [(item.field, index[item.offset, item.width]) for item in numbers if (item.offset, item.width) in index]
    return _Template(skeleton, skeleton.unpack(data), struct.Struct(f"{free}{rest}x"), fields, sample, facts.guesses)
