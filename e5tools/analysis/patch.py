"""`patch`: a copy of an E5 or an HWX with some numbers changed in place."""

from __future__ import annotations

import os
import re
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from difflib import get_close_matches
from typing import Any

from e5tools.analysis.facts import Entity, Fact
from e5tools.analysis.kinds import analysis_of
from e5tools.analysis.scalars import Scalar
from e5tools.errors import E5Error, naming
from e5tools.files import MIB, Buffer, StrPath, replacing, same_file
from e5tools.store.file import File
from e5tools.store.loading import SchemaSource, Source, Store, load

_ELEMENT = re.compile(r"(.+)\[([0-9]{1,9})\]", re.DOTALL)
_SHOWN_FIELDS = 5


@dataclass(frozen=True)
class Edit:
    field: str
    old: int | float | str
    new: int | float | str
    offset: int
    """Of the bytes that hold it, as is `size`."""
    size: int


@dataclass(frozen=True)
class Patch:
    path: str | None
    output: str
    synthetic: bool
    changes: tuple[Edit, ...]
    warnings: tuple[str, ...]


def patch(
    source: Source, changes: Mapping[str, object] | Iterable[str], output: StrPath, *, schema: SchemaSource = None
) -> Patch:
    """Write `source` to `output` with each field set to its value. All other bytes stay.

    `changes` maps paths, as `diff` prints them, to numbers or names; or it lists `FIELD=VALUE` texts.
    """
    with Store(schema) as store:
        file = store.main(source)
        if not file.source_names:
            raise file.not_one_of("an E5 or an HWX to patch")
        if any(isinstance(given, str | os.PathLike) and same_file(output, given) for given in (file.path, schema)):
            raise E5Error("the output is one of the inputs; choose another name", path=os.fspath(output))
        with naming(file.path):
            edits, changed, warnings = _edits(file, _assignments(changes))
        _write(file.data, changed, output)
        return Patch(
            file.path, os.fspath(output), file.synthetic, tuple(edits), (*warnings, *_damage(file, output, schema))
        )


def _assignments(changes: Mapping[str, object] | Iterable[str]) -> list[tuple[str, str]]:
    if isinstance(changes, Mapping):
        pairs = [(field, str(int(value) if isinstance(value, bool) else value)) for field, value in changes.items()]
    else:
        texts = [changes] if isinstance(changes, str) else list(changes)
        if wrong := [text for text in texts if not text.rpartition("=")[0]]:
            raise E5Error(f"expected FIELD=VALUE, found {wrong[0]!r}")
        pairs = [(field.strip(), value) for field, _, value in (text.rpartition("=") for text in texts)]
    if not pairs:
        raise E5Error("expected at least one FIELD=VALUE")
    return pairs


def _edits(file: File[Any], assignments: list[tuple[str, str]]) -> tuple[list[Edit], dict[int, int], list[str]]:
    """With the new bytes by their offsets, and warnings."""
    entities = analysis_of(file).facts().entities
    facts = {path + step: fact for path, entity in entities.items() for step, fact in entity.facts.items()}
    edits, warnings = [], []
    changed: dict[int, int] = {}
    taken: dict[int, str] = {}
    for field, text in assignments:
        try:
            whole, fact = _fact(facts, field)
            scalar = _scalar(file, field, fact, facts)
            place = range(scalar.offset, scalar.offset + scalar.size)
            for bit in (8 * place.start + n for n in range(8 * scalar.size) if scalar.bits << scalar.shift >> n & 1):
                if bit in taken:
                    raise E5Error(f"its bits are set twice, since {taken[bit]} is given too")
                taken[bit] = field
            old = bytes(changed.get(at, file.data[at]) for at in place)
            new = scalar.write(old, text)
        except E5Error as error:
            raise E5Error(error.message, field=field) from None
        changed.update(zip(place, new, strict=True))
        edits.append(Edit(field, scalar.read(old), scalar.read(new), scalar.offset, scalar.size))
        if doubt := scalar.doubt(text):
            warnings.append(f"{field}: {doubt}")
        if whole and (sharers := _sharers(entities, facts[whole])):
            warnings.append(f"{field} is stored once for {len(sharers)} fields: {', '.join(sharers[:_SHOWN_FIELDS])}")
    return edits, changed, warnings


def _fact(facts: Mapping[str, Fact], field: str) -> tuple[str | None, Fact | None]:
    """A field's fact, which may be cut out of a vector's; with the path of the whole."""
    if field in facts:
        return field, facts[field]
    element = _ELEMENT.fullmatch(field)
    if not element or (whole := facts.get(element[1])) is None or not isinstance(whole.value, tuple | bytes):
        return None, None
    if (index := int(element[2])) >= len(whole.value):
        raise E5Error(f"{element[1]} has {len(whole.value)} elements, and cannot grow in place")
    size = whole.size // len(whole.value)
    offset = None if whole.offset is None or not size else whole.offset + index * size
    return element[1], whole._replace(value=whole.value[index], offset=offset, size=size)


def _scalar(file: File[Any], field: str, fact: Fact | None, facts: Mapping[str, Fact]) -> Scalar:
    if fact and fact.offset is None:
        why = (
            f"it has its default, {fact.value}, or follows from other fields"
            if isinstance(fact.value, int | float)
            else "it follows from other fields"
        )
        raise E5Error(f"the file does not store it: {why}")
    if fact and isinstance(fact.value, tuple):
        raise E5Error(f"it is a vector; name one element, as in {field}[0]")
    if scalar := analysis_of(file).scalar(field, fact):
        return scalar
    if fact:
        raise E5Error("it is not a number, and only numbers can be changed in place")
    near = [path for path in facts if path.startswith(field[: field.find(".") + 1])] or list(facts)
    close = get_close_matches(field[:300], near[:10_000], n=1, cutoff=0.8)
    advice = f"did you mean {close[0]}?" if close else "give a path as `e5dump diff` prints it"
    raise E5Error(f"the file stores no such field; {advice}")


def _sharers(entities: Mapping[str, Entity], fact: Fact) -> list[str]:
    """A FlatBuffer may point to one table or vector from several places."""
    found = {
        path: path + step
        for path, entity in entities.items()
        for step, other in entity.facts.items()
        if other.offset == fact.offset
    }
    return list(found.values()) if len(found) > 1 else []


def _write(data: Buffer, changed: Mapping[int, int], output: StrPath) -> None:
    with replacing(output) as stream:
        for at in range(0, len(data), MIB):
            stream.write(data[at : at + MIB])
        for at, byte in changed.items():
            stream.seek(at)
            stream.write(bytes([byte]))


def _damage(file: File[Any], output: StrPath, schema: SchemaSource) -> list[str]:
    """A guess may well break a file, so it is written all the same."""
    try:
        warnings = load(output, schema=schema).warnings
    except E5Error as error:
        return [f"the copy cannot be read: {error.detail}"]
    return [warning if warning in file.program.warnings else f"in the copy, {warning}" for warning in warnings]
