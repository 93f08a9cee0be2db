"""One schema from many files."""

from __future__ import annotations

import os
from collections.abc import Iterable
from dataclasses import dataclass, field
from pathlib import Path

from e5tools.e5.names import SYNTHETIC_KEY
from e5tools.e5.program import parse_e5
from e5tools.e5.records import has_magic
from e5tools.e5.schema import bundled_schema, schema_path
from e5tools.errors import E5Error
from e5tools.files import MIB, StrPath, read_bytes, same_file, write_whole
from e5tools.flatbuffer.decode import Reader
from e5tools.flatbuffer.evidence import Evidence
from e5tools.flatbuffer.fbs import parse_schema
from e5tools.flatbuffer.infer import Addition, infer_text
from e5tools.flatbuffer.locate import read_buffer
from e5tools.flatbuffer.plans import Planner
from e5tools.flatbuffer.schema import Schema
from e5tools.flatbuffer.walk import walk
from e5tools.frozen import NOT_IN_JSON
from e5tools.schema.specimens import e5_specimen, input_files
from e5tools.store.loading import SchemaSource, as_schema
from e5tools.text import count, redact

MAX_SIZE = 512 * MIB


@dataclass(frozen=True)
class InferredSchema:
    output: str | None
    files: tuple[str, ...]
    synthetic: bool
    """Whether any of the files carries our writer's mark."""
    has_base: bool
    tables: int
    additions: tuple[Addition, ...]
    text: str = field(repr=False, metadata=NOT_IN_JSON)


def infer_schema(
    paths: Iterable[StrPath],
    output: StrPath | None = None,
    *,
    base: SchemaSource = None,
    no_base: bool = False,
    private: bool = False,
) -> InferredSchema:
    """A schema that has been checked to read each of the files, written to `output` if that is given.

    E5 files extend the built-in schema, unless `base` names another or `no_base` is set. With `private`,
    user names are taken out of the sample values.
    """
    if no_base and base is not None:
        raise E5Error("a base schema and no base exclude each other")
    files = input_files(paths)
    inputs = [*files, schema_path(), *([] if base is None or isinstance(base, Schema) else [base])]
    if output is not None and any(same_file(output, path) for path in inputs):
        raise E5Error("the output is one of the inputs; choose another name", path=os.fspath(output))
    chosen = as_schema(base)
    evidence, marked = Evidence(), 0
    records: dict[str, dict[str, str]] = {}
    extents: dict[Path, tuple[int, int]] = {}
    as_e5: bool | None = None
    for path in files:
        data = read_bytes(path, MAX_SIZE, "a FlatBuffer")
        try:
            is_e5 = has_magic(data)
            if as_e5 is None:
                as_e5 = is_e5 and not no_base
            if as_e5 or (is_e5 and not no_base):
                if not (as_e5 and is_e5):
                    raise E5Error("E5 files and other files cannot share a schema")
                specimen = e5_specimen(data, chosen)
                evidence.add(data, specimen.root)
                records |= specimen.new_records
                marked += specimen.program.synthetic
            else:
                buffer = read_buffer(data, chosen) if chosen else walk(data)
                evidence.add(data, buffer)
                extents[path] = 4 * buffer.size_prefixed, buffer.size
                marked += is_e5 and SYNTHETIC_KEY.encode() in data
        except E5Error as error:
            raise error.in_file(path) from None
    if as_e5 and chosen is None:
        chosen = bundled_schema()
    text, additions = infer_text(evidence, chosen, _heading(len(files), marked), records)
    text = redact(text) if private else text
    schema = parse_schema(text)
    planner = Planner(schema)
    for path in files:
        data = read_bytes(path, MAX_SIZE, "a FlatBuffer")
        try:
            if as_e5:
                parse_e5(data, None, schema)
            else:
                Reader(data, planner).root(schema.root or "", *extents[path])
        except E5Error as error:
            raise E5Error(f"the inferred schema does not read this file: {error.detail}", path=str(path)) from None
    if output is not None:
        write_whole(output, text)
    written = None if output is None else os.fspath(output)
    names = tuple(map(str, files))
    return InferredSchema(written, names, marked > 0, chosen is not None, len(schema.tables), additions, text)


def _heading(files: int, marked: int) -> str:
    lines = [
        f"Inferred by `e5dump schema infer` from {count(files, 'file')}. A field called field_<id> is a guess.",
        "Bytes tell a width but no meaning, so guessed numbers are unsigned and their defaults are 0.",
    ]
    if marked:
        lines.append(f"synthetic: {marked:,} of the files came from e5tools, not from Apple's compiler.")
    return "\n".join(lines)
