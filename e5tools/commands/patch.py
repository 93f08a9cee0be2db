"""`patch`: a copy of an E5 or an HWX with some numbers changed in place."""

from __future__ import annotations

import operator
import os
import re
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass
from difflib import get_close_matches
from typing import Any

import click

from e5tools.commands.console import PATH, Output, examples, schema_option, with_output
from e5tools.core.display import Result
from e5tools.core.errors import E5Error, naming
from e5tools.core.files import Buffer, StrPath, pieces
from e5tools.core.outputs import OutputKind, check_output, replacing
from e5tools.core.terminal import Line, Span, synthetic_lines, warning_lines
from e5tools.core.text import redact_bytes
from e5tools.kinds.facts import Entity, Fact
from e5tools.kinds.file import File
from e5tools.kinds.scalars import Scalar
from e5tools.models.redaction import redact_pieces
from e5tools.models.store import SchemaSource, Source, Store, load

_ELEMENT = re.compile(r"(.+)\[([0-9]{1,9})\]", re.DOTALL)
_SHOWN_FIELDS = 5
_MOST_PATCHED_BYTES = 64


@dataclass(frozen=True)
class Edit:
    field: str
    old: int | float | str
    new: int | float | str
    offset: int
    """Where the bytes that hold the field start. `size` is their number."""
    size: int


@dataclass(frozen=True)
class Patch(Result):
    path: str | None
    output: str
    synthetic: bool
    changes: tuple[Edit, ...]
    warnings: tuple[str, ...]


def patch(
    source: Source,
    changes: Mapping[str, object] | Iterable[str],
    output: StrPath,
    *,
    schema: SchemaSource = None,
    redact: bool = False,
) -> Patch:
    """Write `source` to `output` with each field set to its value. All other bytes stay.

    `changes` maps paths, as `diff` prints them, to numbers or names; or it lists `FIELD=VALUE` texts. With `redact`,
    user names in the copy's paths are overwritten too.
    """
    with Store(schema) as store:
        file = store.main(store.locate(source))
        if not file.source_names:
            raise file.not_one_of("an E5 or an HWX to patch")
        kind = OutputKind("a patched copy of this program", lambda data: _is_copy(file, data), file.suffixes[0])
        check_output(output, kind, (file.path, schema if isinstance(schema, str | os.PathLike) else None))
        with naming(file.path):
            edits, changed, warnings = _edits(file, _assignments(changes))
        _write(file.data, changed, output, redact)
        warnings += _damage(file, output, schema)
        return store.shown(Patch(file.path, os.fspath(output), file.synthetic, tuple(edits), tuple(warnings)))


def _is_copy(file: File[Any], data: Buffer) -> bool:
    """Whether `data` is this program with a few numbers changed. A copy has no room for a mark, so this must tell."""
    if len(data) != len(file.data) or not file.recognises(data):
        return False
    differing = 0
    for ours, theirs in zip(pieces(file.data, 0, len(data)), pieces(data, 0, len(data)), strict=True):
        if ours != theirs:
            differing += sum(map(operator.ne, redact_bytes(ours), redact_bytes(theirs)))
        if differing > _MOST_PATCHED_BYTES:
            return False
    return True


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
    """Work out the edits, the new byte at each changed offset, and any warnings."""
    entities = file.facts().entities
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
    """The path of a stored fact, and the fact for `field`. For an element, the path is that of its vector."""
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
    if scalar := file.scalar(field, fact):
        return scalar
    if fact:
        raise E5Error("it is not a number, and only numbers can be changed in place")
    near = [path for path in facts if path.startswith(field[: field.find(".") + 1])] or list(facts)
    close = get_close_matches(field[:300], near[:10_000], n=1, cutoff=0.8)
    advice = f"did you mean {close[0]}?" if close else "give a path as `e5dump diff` prints it"
    raise E5Error(f"the file stores no such field; {advice}")


def _sharers(entities: Mapping[str, Entity], fact: Fact) -> list[str]:
    """The fields that share a fact's bytes, since a FlatBuffer may point to one table from several places."""
    found = {
        path: path + step
        for path, entity in entities.items()
        for step, other in entity.facts.items()
        if other.offset == fact.offset
    }
    return list(found.values()) if len(found) > 1 else []


def _write(data: Buffer, changed: Mapping[int, int], output: StrPath, redact: bool) -> None:
    content = pieces(data, 0, len(data))
    with replacing(output) as stream:
        stream.writelines(redact_pieces(content) if redact else content)
        for at, byte in changed.items():
            stream.seek(at)
            stream.write(bytes([byte]))


def _damage(file: File[Any], output: StrPath, schema: SchemaSource) -> list[str]:
    """Warnings about the copy. An experiment may well break a file, so it is written all the same."""
    try:
        warnings = load(output, schema=schema).warnings
    except E5Error as error:
        return [f"the copy cannot be read: {error.detail}"]
    return [warning if warning in file.program.warnings else f"in the copy, {warning}" for warning in warnings]


def _lines(result: Patch) -> Iterator[Line]:
    yield from synthetic_lines(result.synthetic)
    for edit in result.changes:
        yield [Span(edit.field, "cyan"), f" {edit.old} -> {edit.new}", Span(f"  (at {edit.offset:#x})", "dim")]
    yield f"wrote {result.output}"
    yield from warning_lines(result.warnings)


@click.command(
    "patch",
    epilog=examples(
        "e5dump patch model.hwx 'tasks[0].nonlinear_mode=relu' -o relu.hwx",
        "e5dump patch H16G.e5 'x.strides[0]=256' x.size=1024 -o wide.e5",
    ),
)
@click.argument("file", type=PATH)
@click.argument("changes", metavar="FIELD=VALUE...", nargs=-1, required=True)
@click.option("-o", "--output", "target", type=PATH, metavar="OUT", required=True, help="The copy to write.")
@schema_option
@with_output
def command(output: Output, file: str, changes: tuple[str, ...], target: str, schema: str | None) -> None:
    """Copy an E5 or HWX with some numbers changed.

    FIELD is a path as `diff` prints it. VALUE is a number, or a name from the field's enumeration. All other
    bytes stay, and FILE is never changed. A value that does not fit and a field that is not stored are refused.
    """
    result = patch(file, changes, target, schema=schema, redact=output.redact)
    output.result(lambda: result, lambda: _lines(result))
