"""Infers one schema from many files, and checks that it reads each of them."""

from __future__ import annotations

import os
from dataclasses import dataclass, field

from e5tools.commands.schema.specimens import e5_specimen, input_files
from e5tools.core.display import Result
from e5tools.core.errors import E5Error, naming
from e5tools.core.files import Paths, StrPath, path_list
from e5tools.core.frozen import NOT_IN_JSON
from e5tools.core.outputs import check_output, unedited_schema, with_checksum, write_output
from e5tools.core.text import count, redact
from e5tools.e5.program import parse_e5
from e5tools.e5.records import has_magic
from e5tools.e5.schema import bundled_schema
from e5tools.flatbuffer.decode import Reader
from e5tools.flatbuffer.evidence import Evidence
from e5tools.flatbuffer.fbs import parse_schema
from e5tools.flatbuffer.infer import Addition, infer_text
from e5tools.flatbuffer.locate import read_any_buffer
from e5tools.flatbuffer.plans import Planner
from e5tools.flatbuffer.schema import Schema
from e5tools.models.store import SchemaSource, Store

INFERRED_SCHEMA = unedited_schema("schema infer")


@dataclass(frozen=True)
class InferredSchema(Result):
    output: str | None
    files: tuple[str, ...]
    synthetic: bool
    """Whether any of the files carries our writer's mark."""
    has_base: bool
    tables: int
    additions: tuple[Addition, ...]
    text: str = field(repr=False, metadata=NOT_IN_JSON)
    warnings: tuple[str, ...] = ()
    """A message for each thing in the folders that was passed over."""


def infer_schema(
    paths: Paths,
    output: StrPath | None = None,
    *,
    base: SchemaSource = None,
    no_base: bool = False,
    private: bool = True,
) -> InferredSchema:
    """Infer a schema, check that it reads each of the files, and write it to `output` if that is given.

    E5 files extend the built-in schema, unless `base` names another or `no_base` is set. A schema is made to be shared,
    so user names are taken out of its sample values unless `private` is false.
    """
    if no_base and base is not None:
        raise E5Error("a base schema and no base exclude each other")
    given = path_list(paths)
    if output is not None:
        check_output(output, INFERRED_SCHEMA, [*given, None if isinstance(base, Schema) else base])
    with Store(base) as store:
        places = [*map(store.locate, given)]
        for place in places:
            for link in store.dead_links(place):
                raise link
        files = input_files(store, places)
        as_e5 = not no_base and has_magic(files[0].content)
        evidence, roots = Evidence(private=private), {}
        new_tables: dict[str, dict[str, str]] = {}
        for file in files:
            with naming(file.path):
                if not no_base and has_magic(file.content) != as_e5:
                    raise E5Error("E5 files and other files cannot share a schema")
                tree, own = e5_specimen(file) if as_e5 else (read_any_buffer(file.content, store.schema), {})
                evidence.add(file.data[:], tree)
            new_tables |= own
            roots[file] = 4 if tree.size_prefixed else 0, tree.size

        chosen, marked = store.schema or (bundled_schema() if as_e5 else None), sum(file.synthetic for file in files)
        text, additions = infer_text(evidence, chosen, _heading(len(files), marked), new_tables)
        text = with_checksum((redact(text) if private else text).encode(), "schema infer").decode()
        schema = parse_schema(text)
        planner = Planner(schema)
        for file in files:
            try:
                if as_e5:
                    parse_e5(file.data, None, schema)
                else:
                    Reader(file.data[:], planner).root(schema.root or "", *roots[file])
            except E5Error as error:
                raise E5Error(f"the inferred schema does not read this file: {error.detail}", path=file.path) from None
        if output is not None:
            write_output(output, text, INFERRED_SCHEMA)
        written, names = None if output is None else os.fspath(output), tuple(file.path or "" for file in files)
        warnings = tuple(dict.fromkeys(warning for place in places for warning in store.passed_over(place)))
        return store.shown(
            InferredSchema(written, names, marked > 0, bool(chosen), len(schema.tables), additions, text, warnings)
        )


def _heading(files: int, marked: int) -> str:
    lines = [
        f"Inferred by `e5dump schema infer` from {count(files, 'file')}. A field called field_<id> is a guess.",
        "The bytes show how wide a number is but not what it means, so guessed numbers are unsigned and default to 0.",
    ]
    if marked:
        lines.append(f"synthetic: {marked:,} of the files came from e5tools, not from Apple's compiler.")
    return "\n".join(lines)
