"""What `inspect` shows: each program under a path, with the files that it names."""

from __future__ import annotations

from dataclasses import replace
from typing import NamedTuple

from e5tools.files import Paths, path_list
from e5tools.store.companions import Companion
from e5tools.store.loading import Loaded, SchemaSource, Store


class Inspection(NamedTuple):
    program: Loaded
    companions: tuple[Companion, ...]


def inspect(path: Paths, *, schema: SchemaSource = None) -> list[Inspection]:
    """One result for a file; for a folder, one for each program below it.

    What a folder holds that was not read is among the warnings of its first program.
    """
    results = []
    with Store(schema) as store:
        for given in path_list(path):
            first, *others = (Inspection(file.program, file.companions) for file in store.programs(given))
            if warnings := store.passed_over(given):
                first = first._replace(program=replace(first.program, warnings=(*first.program.warnings, *warnings)))
            results += [first, *others]
    return results
