"""One schema from many files."""

from __future__ import annotations

import os
from collections.abc import Iterable
from dataclasses import dataclass, field
from typing import Any

from e5tools.commands.schema.specimens import e5_specimen, input_files
from e5tools.core.errors import E5Error, naming
from e5tools.core.files import MIB, Paths, StrPath, check_size, path_list, same_file
from e5tools.core.frozen import NOT_IN_JSON
from e5tools.core.outputs import write_whole
from e5tools.core.text import count, redact
from e5tools.e5.program import parse_e5
from e5tools.e5.records import has_magic
from e5tools.e5.schema import bundled_schema, schema_path
from e5tools.flatbuffer.decode import Reader
from e5tools.flatbuffer.evidence import Evidence
from e5tools.flatbuffer.fbs import parse_schema
from e5tools.flatbuffer.infer import Addition, infer_text
from e5tools.flatbuffer.locate import read_buffer
from e5tools.flatbuffer.plans import Planner
from e5tools.flatbuffer.schema import Schema
from e5tools.flatbuffer.walk import walk
from e5tools.kinds.file import File
from e5tools.models.store import SchemaSource, Store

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
    warnings: tuple[str, ...] = ()
    """What the folders hold that was passed over."""


def infer_schema(
    paths: Paths,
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
    with Store(base) as store:
        given = path_list(paths)
        files = input_files(store, given)
        names = tuple(file.path or "" for file in files)
        inputs = [*names, schema_path(), *([] if base is None or isinstance(base, Schema) else [base])]
        if output is not None and any(same_file(output, path) for path in inputs):
            raise E5Error("the output is one of the inputs; choose another name", path=os.fspath(output))
        as_e5 = not no_base and has_magic(files[0].content)
        chosen = store.schema or (bundled_schema() if as_e5 else None)
        evidence, records, extents = _gather(files, store.schema, as_e5=as_e5, may_mix=no_base)
        marked = sum(file.synthetic for file in files)
        text, additions = infer_text(evidence, chosen, _heading(len(files), marked), records)
        text = redact(text) if private else text
        schema = parse_schema(text)
        planner = Planner(schema)
        for file in files:
            try:
                if as_e5:
                    parse_e5(file.data, None, schema)
                else:
                    Reader(file.data[:], planner).root(schema.root or "", *extents[file.path])
            except E5Error as error:
                raise E5Error(f"the inferred schema does not read this file: {error.detail}", path=file.path) from None
        warnings = tuple(warning for path in given for warning in store.passed_over(path))
    if output is not None:
        write_whole(output, text)
    written = None if output is None else os.fspath(output)
    return InferredSchema(written, names, marked > 0, bool(chosen), len(schema.tables), additions, text, warnings)


def _gather(
    files: Iterable[File[Any]], base: Schema | None, *, as_e5: bool, may_mix: bool
) -> tuple[Evidence, dict[str, dict[str, str]], dict[str | None, tuple[int, int]]]:
    """What the files show, the records that the base has no table for, and where each plain buffer lies."""
    evidence, records, extents = Evidence(), {}, {}
    for file in files:
        with naming(file.path):
            check_size(len(file.content), MAX_SIZE, "a FlatBuffer")
            data = file.data[:]
            if not may_mix and has_magic(data) != as_e5:
                raise E5Error("E5 files and other files cannot share a schema")
            if as_e5:
                specimen = e5_specimen(file)
                evidence.add(data, specimen.root)
                records.update(specimen.new_records)
            else:
                buffer = read_buffer(data, base) if base else walk(data)
                evidence.add(data, buffer)
                extents[file.path] = 4 * buffer.size_prefixed, buffer.size
    return evidence, records, extents


def _heading(files: int, marked: int) -> str:
    lines = [
        f"Inferred by `e5dump schema infer` from {count(files, 'file')}. A field called field_<id> is a guess.",
        "Bytes tell a width but no meaning, so guessed numbers are unsigned and their defaults are 0.",
    ]
    if marked:
        lines.append(f"synthetic: {marked:,} of the files came from e5tools, not from Apple's compiler.")
    return "\n".join(lines)
