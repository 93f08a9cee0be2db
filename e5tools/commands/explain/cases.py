"""Lists the cases of a corpus, and reads the numbers in each of their programs."""

from __future__ import annotations

import os
import re
import struct
from collections import Counter
from collections.abc import Collection, Iterator
from pathlib import Path
from typing import Any, NamedTuple

from e5tools.commands.explain.result import SkippedCase, Value
from e5tools.core.errors import E5Error
from e5tools.core.files import Progress, StrPath, is_folder
from e5tools.flatbuffer.nodes import SlotId
from e5tools.kinds.e5 import E5File
from e5tools.kinds.facts import COUNT, LAYOUT, PROVENANCE, UNKNOWN, Facts, ambiguous_slots
from e5tools.kinds.file import File
from e5tools.models.corpus import FILE_NAME, Case, Corpus, read_corpus
from e5tools.models.store import Store

_CODES = {1: "B", 2: "H", 4: "I", 8: "Q"}
_OUTER_SLOT = re.compile(r".*?\.slot_[0-9]+")
_MAX_VECTOR = 64
_TEMPLATES_PER_SIZE = 4

# A FlatBuffer leaves out a slot that is zero. Unknown HWX words and counts are also listed only if they are not zero.
_ZERO_IF_ABSENT = re.compile(r"\.(slot_[0-9]+|word_0x\w+|\w+_count)$")


class Sample(NamedTuple):
    """What was read from one program."""

    numbers: dict[str, int | float]
    entities: frozenset[str]
    """The field paths of the program's parts, such as ports and sections, and of the unnamed slots that it has."""
    structure: dict[str, str]
    """The facts about its structure that are words, such as its kinds of operation and its element types."""
    synthetic: bool
    outline: str
    """Its kind and the names of its ports. Programs that differ in these are seldom from the same sweep."""


class _Number(NamedTuple):
    field: str
    value: int
    offset: int | None
    """Its offset in the file, or None if it cannot change without changing how the rest of the file is read."""
    width: int


class _Template(NamedTuple):
    """The bytes of an E5 that was read, with holes for its shapes, strides, sizes and paths."""

    fixed: struct.Struct
    content: tuple[bytes, ...]
    holes: struct.Struct
    fields: list[tuple[str, int]]
    sample: Sample
    guesses: Counter[tuple[SlotId, bool]]


class Sampler:
    """Reads the numbers in programs.

    Most cases of a corpus differ only in their numbers. A file that equals an earlier one in every other byte is read
    with one `unpack`, which makes `explain` about five times as fast.
    """

    def __init__(self, numbers: Collection[SlotId] = ()) -> None:
        self._forced = numbers
        self.guesses: Counter[tuple[SlotId, bool]] = Counter()
        self._templates: dict[int, list[_Template]] = {}
        self.categories: dict[str, str] = {}
        self.owners: dict[str, str] = {}
        """The part of the program, such as a port or a section, that each field belongs to."""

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
        structure, entities = {}, set(facts.entities)
        for path, entity in facts.entities.items():
            for key, fact in entity.facts.items():
                if isinstance(fact.value, str) and (fact.bookkeeping == COUNT or key == ".dtype"):
                    structure[path + key] = fact.value
                if fact.category == UNKNOWN and (slot := _OUTER_SLOT.match(key)):
                    entities.add(path + slot[0])
        ports = dict.fromkeys(entity.port[1] for entity in facts.entities.values() if entity.port)
        outline = f"{file.kind.upper()} with ports {', '.join(sorted(ports))}" if ports else file.kind.upper()
        numbers = {item.field: item.value for item in found}
        sample = Sample(numbers, frozenset(entities), structure, file.synthetic, outline)
        if isinstance(file, E5File):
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


class LoadedCase(NamedTuple):
    case: Case
    sample: Sample
    file: File[Any] | None
    path: Path


def _open_corpus(store: Store, path: StrPath) -> Corpus:
    """Read the `corpus.json`. A folder without one has a case for each compiled program below it."""
    if not is_folder(path) and (given := store.file(path)).told_by == "content":
        raise given.not_one_of(f"a {FILE_NAME} or a folder of programs", "; name a folder with several to compare")
    if not is_folder(path) or os.path.lexists(Path(path, FILE_NAME)):
        return read_corpus(path)
    folder = store.folder(path)
    # An archive of a corpus holds the corpus's folder, and not its files.
    for listing in (file for file in folder.files if file.name == FILE_NAME):
        if all(file.is_relative_to(listing.parent) for file in folder.files):
            return read_corpus(listing)
    programs = set(folder.programs)
    names = []
    for top in sorted({folder.name_of(file).split("/")[0] for file in folder.files if store.file(file) in programs}):
        if not is_folder(place := store.locate(folder.path / top)):
            names += [top] if store.file(place).source_names else []
        elif len(compiled := store.folder(place).compiled) > 1:
            names += [folder.name_of(file.path) for file in compiled]
        else:
            names.append(top)
    # A link that leads nowhere is a missing case.
    names += [link.name for link, _ in folder.passed_over if link.parent == folder.path and not link.exists()]
    if not names:
        raise E5Error(f"expected a {FILE_NAME} or compiled programs in this folder", path=str(folder.path))
    return Corpus(folder.path, tuple(Case(name, {}, name) for name in names))


class LoadedCorpus:
    """The cases of a corpus that can be read, those that cannot, and the values of every field that varies."""

    def __init__(self, store: Store, path: StrPath, progress: Progress | None) -> None:
        self._store, self._corpus, self._progress = store, _open_corpus(store, path), progress
        self._read_all(Sampler())
        if numbers := ambiguous_slots(self.sampler.guesses):
            self._read_all(Sampler(numbers))
        if not self.cases:
            first = f"; {self.skipped[0].name}: {self.skipped[0].reason}" if self.skipped else ""
            raise E5Error(f"none of its {len(self._corpus.cases)} cases can be read{first}", path=os.fspath(path))
        folder = self._corpus.folder
        walked = [read.path for read in self.cases] if (folder / FILE_NAME).exists() else [folder]
        self.notes = [warning for place in walked for warning in store.passed_over(place)]
        fields = dict.fromkeys(field for read in self.cases for field in read.sample.numbers)
        columns = {field: self._column(field) for field in fields}
        self.table = {field: values for field, values in columns.items() if len(set(values) - {None}) > 1}

    def _read_all(self, sampler: Sampler) -> None:
        self.sampler, reads = sampler, []
        self.cases: list[LoadedCase] = []
        self.skipped: list[SkippedCase] = []
        for done, case in enumerate(self._corpus.cases, 1):
            try:
                reads.append(self._read(case))
            except E5Error as error:
                self.skipped.append(SkippedCase(case.name, str(error)))
            if self._progress:
                self._progress(done, len(self._corpus.cases))
        # A case that lacks an integer parameter which most cases have would keep it out of every formula.
        uses = Counter(name for read in reads for name, value in read.case.params.items() if type(value) is int)
        usual = sorted(name for name in uses if 2 * uses[name] > len(reads))
        for read in reads:
            if lacking := [name for name in usual if type(read.case.params.get(name)) is not int]:
                self.skipped.append(SkippedCase(read.case.name, f"it has no integer {', '.join(lacking)}"))
            else:
                self.cases.append(read)

    def _read(self, case: Case) -> LoadedCase:
        if case.status != "ok":
            raise E5Error(f"it failed{': ' if case.message else ''}{case.message}")
        path = Path(self._store.locate(self._corpus.folder / case.path))
        programs = self._store.folder(path).programs if is_folder(path) else None
        compiled = [file for file in programs or () if file.source_names]
        # The in-memory backend leaves measurements and no compiled program.
        if case.measurements and programs is not None and not compiled:
            return LoadedCase(case, Sample(dict(case.measurements), frozenset(), {}, False, "no program"), None, path)
        # A case is usually one compiled program and its source. Sorting that into models would double the time.
        file = compiled[0] if len(compiled) == 1 and len(programs or ()) <= 2 else self._store.main(path)
        sample = self.sampler.sample(file)
        return LoadedCase(case, sample._replace(numbers=sample.numbers | dict(case.measurements)), file, path)

    def _column(self, field: str) -> tuple[Value, ...]:
        values = tuple(read.sample.numbers.get(field) for read in self.cases)
        if None not in values or not _ZERO_IF_ABSENT.search(field) or field.count(".slot_") > 1:
            return values
        owner = self.sampler.owners.get(field)
        is_omitted = (owner in read.sample.entities and field not in read.sample.entities for read in self.cases)
        return tuple(0 if value is None and zero else value for value, zero in zip(values, is_omitted, strict=True))
