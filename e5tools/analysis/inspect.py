"""What `inspect` shows: each program under a path, with the files that it names."""

from __future__ import annotations

from typing import NamedTuple

from e5tools.files import StrPath
from e5tools.store.companions import Companion, companions_of
from e5tools.store.find import find
from e5tools.store.loading import Loaded, SchemaSource, as_schema, load


class Inspection(NamedTuple):
    program: Loaded
    companions: tuple[Companion, ...]


def inspect(path: StrPath, *, schema: SchemaSource = None) -> list[Inspection]:
    """One result for a file; for a folder, one for each E5, HWX and MIL file below it."""
    chosen = as_schema(schema)
    programs = [load(file, schema=chosen) for file in find(path)]
    return [Inspection(program, companions_of(program)) for program in programs]
