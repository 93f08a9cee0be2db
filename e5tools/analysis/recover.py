"""`schema recover` and `disasm`, as functions."""

from __future__ import annotations

import os
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass

from e5tools.analysis.code_comparison import Comparison, compare_with_schema
from e5tools.arm64 import recover
from e5tools.arm64.fbs_text import fbs_text
from e5tools.arm64.listing import ListedFunction, list_functions
from e5tools.arm64.macho import Image
from e5tools.arm64.model import RecoveredSchema
from e5tools.e5.schema import bundled_schema
from e5tools.errors import E5Error
from e5tools.files import StrPath, map_file, same_file, write_whole
from e5tools.flatbuffer.fbs import load_schema
from e5tools.store.kinds import kind_of

_NO_CODE = {
    "e5": "this is an E5, a manifest that holds no ARM64 code",
    "hwx": "this is an HWX, which programs the Neural Engine and holds no ARM64 code",
    "mil": "this is MIL, a model's source text, which holds no ARM64 code",
}


@dataclass(frozen=True)
class Recovery(RecoveredSchema):
    path: str
    comparison: Comparison | None
    """None where the library has none of the schema's tables."""


@dataclass(frozen=True)
class Disassembly:
    path: str
    architecture: str
    functions: tuple[ListedFunction, ...]


def recover_schema(
    library: StrPath,
    *,
    match: str | None = None,
    architecture: str | None = None,
    schema: StrPath | None = None,
    output: StrPath | None = None,
) -> Recovery:
    """The FlatBuffers tables that an ARM64 library verifies, compared with `schema` or the E5 schema.

    `match` limits the tables by name. With `output`, they are also written there as an `.fbs`.
    """
    if output is not None and any(same_file(output, path) for path in (library, schema) if path is not None):
        raise E5Error("the output is one of the inputs; choose another name", path=os.fspath(output))
    declared = bundled_schema() if schema is None else load_schema(schema)
    with _opened(library, architecture) as image:
        found = recover.recover_schema(image, match)
    comparison = compare_with_schema(found, declared, any_namespace=schema is not None)
    if output is not None:
        write_whole(output, fbs_text(found))
    return Recovery(found.architecture, found.tables, found.inlined_tables, found.root, os.fspath(library), comparison)


def disassemble(library: StrPath, symbol: str, *, architecture: str | None = None) -> Disassembly:
    """The functions of an ARM64 library whose names match `symbol`."""
    with _opened(library, architecture) as image:
        return Disassembly(os.fspath(library), image.architecture, list_functions(image, symbol))


@contextmanager
def _opened(library: StrPath, architecture: str | None) -> Iterator[Image]:
    try:
        data = map_file(library)
        if (kind := kind_of(data)) in _NO_CODE:
            raise E5Error(f"{_NO_CODE[kind]}; `e5dump inspect` reads it. Give a library, such as Espresso")
        yield Image(data, architecture)
    except E5Error as error:
        raise error.in_file(os.fspath(library)) from None
