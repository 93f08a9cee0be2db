"""What a set of E5 files has that the schema lacks or contradicts, by OS build and chip."""

from __future__ import annotations

import re
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator
from dataclasses import dataclass

from e5tools.commands.cache.places import build_above
from e5tools.commands.schema.specimens import e5_specimen, input_files
from e5tools.core.errors import E5Error
from e5tools.core.files import Paths, path_list
from e5tools.e5.names import DTYPES
from e5tools.e5.program import Program
from e5tools.e5.schema import bundled_schema
from e5tools.flatbuffer.drift import Difference, differences, open_widths
from e5tools.flatbuffer.evidence import Evidence
from e5tools.models.store import SchemaSource, Store

_KNOWN_SECTION = re.compile(r"__(?:sym_desc|text|const|build_info|(?:extern_in|extern_out|data)_.*)__", re.S)


@dataclass(frozen=True)
class Drift:
    kind: str
    """`slot`, `enum`, `section`, `width`, `type`, `value` or `record`."""
    field: str
    found: str
    samples: str
    files: int
    example: str
    """The first file that shows it, which the samples are from."""


@dataclass(frozen=True)
class Width:
    """What some files say of a width that the schema leaves open."""

    field: str
    width: int
    files: int


@dataclass(frozen=True)
class DriftGroup:
    os_build: str | None
    """From the name of a folder above the file, as in the compiler's cache: an E5 does not state it."""
    platform: int
    chip: str | None
    synthetic: bool
    files: tuple[str, ...]
    drift: tuple[Drift, ...]
    widths: tuple[Width, ...]


@dataclass(frozen=True)
class DriftReport:
    groups: tuple[DriftGroup, ...]
    errors: tuple[str, ...]
    """One for each file that could not be read."""
    warnings: tuple[str, ...] = ()
    """What the folders hold that was passed over."""

    @property
    def has_drift(self) -> bool:
        return any(group.drift for group in self.groups)


class _Tally:
    def __init__(self) -> None:
        self.files: list[str] = []
        self.counts: Counter[tuple[str, str, str]] = Counter()
        self.firsts: dict[tuple[str, str, str], tuple[str, str]] = {}
        self.widths: dict[str, dict[int, list[str]]] = defaultdict(lambda: defaultdict(list))

    def add(self, path: str, found: Iterable[Difference], widths: Iterable[tuple[str, int]]) -> None:
        self.files.append(path)
        for key, samples in {(item.kind, item.field, item.found): item.samples for item in found}.items():
            self.counts[key] += 1
            self.firsts.setdefault(key, (samples, path))
        for name, width in widths:
            self.widths[name][width].append(path)

    def drift(self) -> Iterator[Drift]:
        for key, (samples, path) in sorted(self.firsts.items()):
            yield Drift(*key, samples, self.counts[key], path)
        for name, widths in self.widths.items():
            if len(widths) > 1:
                found = f"the files disagree: {' or '.join(map(str, sorted(widths)))} bytes"
                yield Drift("width", name, found, "", sum(map(len, widths.values())), widths[max(widths)][0])

    def settled(self) -> Iterator[Width]:
        for name, widths in self.widths.items():
            yield from (Width(name, width, len(files)) for width, files in sorted(widths.items()))


def schema_drift(paths: Paths, *, schema: SchemaSource = None) -> DriftReport:
    """Compare E5 files, and those below folders, with the built-in schema or with `schema`."""
    tallies: dict[tuple[str | None, int, str | None, bool], _Tally] = defaultdict(_Tally)
    errors, given = [], path_list(paths)
    with Store(schema) as store:
        known = store.schema or bundled_schema()
        for file in input_files(store, given):
            try:
                program, root, _ = e5_specimen(file)
            except E5Error as error:
                errors.append(str(error))
                continue
            evidence, path = Evidence(), file.path or ""
            evidence.add(program.data, root)
            tally = tallies[build_above(path), program.platform.id, program.platform.chip, file.synthetic]
            tally.add(path, [*differences(evidence, known), *_new_names(program)], open_widths(evidence, known))
        warnings = tuple(warning for path in given for warning in store.passed_over(path))
    groups = [
        DriftGroup(*key, tuple(tally.files), tuple(tally.drift()), tuple(tally.settled()))
        for key, tally in tallies.items()
    ]
    groups.sort(key=lambda group: (group.os_build or "", group.platform, group.synthetic))
    return DriftReport(tuple(groups), tuple(errors), warnings)


def _new_names(program: Program) -> Iterator[Difference]:
    """What is known by name or number, though no enum of the schema lists it."""
    for section in program.sections:
        if not _KNOWN_SECTION.fullmatch(section.name):
            yield Difference("section", section.name, "stored" if section.stored else "not stored")
    for operand in program.operands:
        if operand.kind == "tensor" and operand.dtype not in DTYPES.values():
            yield Difference("value", "TensorDesc.dtype", "no known element type", f"operand {operand.id}")
    if program.platform.chip is None:
        yield Difference("value", "Header.platform", f"{program.platform.id:#x}, which is no known chip")
