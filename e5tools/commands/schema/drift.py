"""Lists what a set of E5 files has that the schema lacks or contradicts, grouped by OS build and chip."""

from __future__ import annotations

import re
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass
from typing import NamedTuple

from e5tools.commands.cache.places import build_above
from e5tools.commands.schema.specimens import e5_specimen, input_files
from e5tools.core.display import Result
from e5tools.core.errors import E5Error
from e5tools.core.files import Paths, path_list
from e5tools.core.verdict import judge
from e5tools.e5.program import Program
from e5tools.e5.schema import bundled_schema
from e5tools.flatbuffer.evidence import Evidence, SlotEvidence
from e5tools.flatbuffer.locate import OPEN_WIDTH
from e5tools.flatbuffer.schema import Field, Schema, slot_name
from e5tools.models.store import SchemaSource, Store

_KNOWN_SECTION = re.compile(r"__(?:sym_desc|text|const|build_info|(?:extern_in|extern_out|data)_.*)__", re.S)


@dataclass(frozen=True)
class Drift(Result):
    kind: str
    """One of `slot`, `enum`, `section`, `width`, `type`, `value` and `record`."""
    field: str
    found: str
    samples: str
    files: int
    example: str
    """The first file that shows it. The samples come from this file."""


@dataclass(frozen=True)
class Width:
    """The width that some files give to a field whose width the schema leaves open."""

    field: str
    width: int
    files: int


@dataclass(frozen=True)
class DriftGroup(Result):
    os_build: str | None
    """An E5 does not state its OS build, so this comes from a folder above it, as in the compiler's cache."""
    platform: int
    chip: str | None
    synthetic: bool
    files: tuple[str, ...]
    drift: tuple[Drift, ...]
    widths: tuple[Width, ...]


@dataclass(frozen=True)
class DriftReport(Result):
    groups: tuple[DriftGroup, ...]
    errors: tuple[str, ...]
    """A message for each file that could not be read."""
    warnings: tuple[str, ...]
    """A message for each thing in the folders that was passed over."""
    verdict: str

    @property
    def not_judged(self) -> tuple[str, ...]:
        return self.errors


class _Difference(NamedTuple):
    """A `Drift` as one file shows it."""

    kind: str
    field: str
    found: str
    samples: str = ""


class _Findings(NamedTuple):
    path: str
    differences: list[_Difference]
    widths: list[tuple[str, int]]


def schema_drift(paths: Paths, *, schema: SchemaSource = None) -> DriftReport:
    """Compare E5 files, and those in folders and archives, with the built-in schema or with `schema`."""
    grouped: dict[tuple[str | None, int, str | None, bool], list[_Findings]] = defaultdict(list)
    with Store(schema) as store:
        known, places = store.schema or bundled_schema(), [*map(store.locate, path_list(paths))]
        errors = [str(error) for place in places for error in store.dead_links(place)]
        for file in input_files(store, places):
            evidence, path = Evidence(), store.shown(file.path or "")
            try:
                evidence.add(file.content[:], e5_specimen(file)[0])
            except E5Error as error:
                errors.append(str(error))
                continue
            differences = [*_differences(evidence, known), *_new_names(file.program)]
            key = build_above(path), file.program.platform.id, file.program.platform.chip, file.synthetic
            grouped[key].append(_Findings(path, differences, [*_open_widths(evidence, known)]))
        groups = [DriftGroup(*key, *_added_up(files)) for key, files in grouped.items()]
        groups.sort(key=lambda group: (group.os_build or "", group.platform, group.synthetic))
        warnings = tuple(dict.fromkeys(warning for place in places for warning in store.passed_over(place)))
        verdict = judge(failed=any(group.drift for group in groups), unreadable=errors)
        return store.shown(DriftReport(tuple(groups), tuple(errors), warnings, verdict))


def _added_up(files: list[_Findings]) -> tuple[tuple[str, ...], tuple[Drift, ...], tuple[Width, ...]]:
    """The paths, the drift and the widths of one group of files."""
    samples: dict[tuple[str, str, str], dict[str, str]] = defaultdict(dict)
    paths: dict[str, dict[int, list[str]]] = defaultdict(lambda: defaultdict(list))
    for file in files:
        for item in file.differences:
            samples[item[:3]][file.path] = item.samples
        for name, width in file.widths:
            paths[name][width].append(file.path)
    drift, widths = [], []
    for key, by_path in sorted(samples.items()):
        first = next(iter(by_path))
        drift.append(Drift(*key, by_path[first], len(by_path), first))
    for name, by_width in paths.items():
        widths += [Width(name, width, len(own)) for width, own in sorted(by_width.items())]
        if len(by_width) > 1:
            found = f"the files disagree: {' or '.join(map(str, sorted(by_width)))} bytes"
            drift.append(Drift("width", name, found, "", sum(map(len, by_width.values())), by_width[max(by_width)][0]))
    return tuple(file.path for file in files), tuple(drift), tuple(widths)


def _new_names(program: Program) -> Iterator[_Difference]:
    """The sections, element types and chips that are unknown. No enum of the schema lists the known ones."""
    for section in program.sections:
        if not _KNOWN_SECTION.fullmatch(section.name):
            yield _Difference("section", section.name, "stored" if section.stored else "not stored")
    for operand in program.operands:
        if operand.kind == "tensor" and operand.dtype is None:
            yield _Difference("value", "TensorDesc.dtype", "no known element type", f"operand {operand.id}")
    if program.platform.chip is None:
        yield _Difference("value", "Header.platform", f"{program.platform.id:#x}, which is no known chip")


def _differences(evidence: Evidence, schema: Schema) -> Iterator[_Difference]:
    for name, seen in evidence.named.items():
        fields = {field.slot: field for field in schema.tables[name].fields} if name in schema.tables else {}
        for number, slot in sorted(seen.slots.items()):
            if (field := fields.get(number)) is None:
                yield _Difference("slot", f"{name}.{slot_name(number)}", str(slot.merged_form()), slot.sample_text())
            elif not field.placeholder:
                yield from _contradictions(f"{name}.{field.name}", field, slot, schema)
                if slot.records:
                    yield _Difference("record", f"{name}.{field.name}", "records of no known type")


def _contradictions(place: str, field: Field, slot: SlotEvidence, schema: Schema) -> Iterator[_Difference]:
    of = field.type
    if slot.guessed and of.kind != "union":
        yield _Difference("type", place, f"{slot.merged_form()}, declared as {of}", slot.sample_text())
    elif of.kind == "scalar":
        declared, width = schema.inline_size(of), slot.merged_form().size
        if width < declared:
            yield _Difference("width", place, f"{width}-byte scalar, declared as {of.name}")
        elif slot.narrowest_room >= 2 * declared and OPEN_WIDTH not in field.attributes:
            yield _Difference("width", place, f"room for {slot.narrowest_room} bytes, declared as {of.name}")
        for value in slot.new_values(schema.enums[of.enum]) if of.enum else ():
            yield _Difference("enum", place, f"{value}, which {of.enum} lacks")
        if usual := field.attributes.get("usual"):
            for other in slot.samples:
                if str(other) != usual:
                    yield _Difference("value", place, f"{other}, where every known file has {usual}")


def _open_widths(evidence: Evidence, schema: Schema) -> Iterator[tuple[str, int]]:
    """The width that the evidence gives to each scalar whose width the schema leaves open."""
    for table in schema.tables.values():
        slots = evidence.named[table.name].slots if table.name in evidence.named else {}
        for field in table.fields:
            if OPEN_WIDTH in field.attributes and field.slot in slots:
                form = slots[field.slot].merged_form()
                if form.kind == "scalar":
                    yield f"{table.name}.{field.name}", form.size
