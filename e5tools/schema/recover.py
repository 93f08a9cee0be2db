"""`schema recover` and `disasm`, as functions."""

from __future__ import annotations

import os
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

from e5tools.arm64 import recover
from e5tools.arm64.container import EXTRACT
from e5tools.arm64.fbs_text import fbs_text
from e5tools.arm64.listing import ListedFunction, list_functions
from e5tools.arm64.macho import Image
from e5tools.arm64.model import RecoveredSchema
from e5tools.e5.schema import bundled_schema
from e5tools.errors import E5Error
from e5tools.files import StrPath, is_file, is_folder, map_file, same_file, write_whole
from e5tools.flatbuffer.fbs import load_schema
from e5tools.schema.code_comparison import Comparison, compare_with_schema
from e5tools.store.find import files_under, program_kind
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
    library = _library_file(library)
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
    library = _library_file(library)
    with _opened(library, architecture) as image:
        return Disassembly(os.fspath(library), image.architecture, list_functions(image, symbol))


def _library_file(given: StrPath) -> StrPath:
    """A framework stands for the file of its name. On a Mac that file is absent from the system's own."""
    path = Path(given)
    if is_folder(given) and path.suffix == ".framework":
        given = path = path / path.stem
    elif is_folder(given):
        if kind := next(filter(None, map(program_kind, files_under(given))), None):
            raise _no_code(kind).in_file(given)
        raise E5Error("expected a library or a framework, found another folder", path=os.fspath(given))
    if not is_file(given) and any(part.endswith(".framework") for part in path.parts):
        raise E5Error(f"there is no such file; if it is one of the system's, {EXTRACT}", path=os.fspath(given))
    return given


def _no_code(kind: str) -> E5Error:
    return E5Error(f"{_NO_CODE[kind]}; `e5dump inspect` reads it. Give a library, such as Espresso")


@contextmanager
def _opened(library: StrPath, architecture: str | None) -> Iterator[Image]:
    try:
        data = map_file(library)
        if (kind := kind_of(data)) in _NO_CODE:
            raise _no_code(kind)
        yield Image(data, architecture)
    except E5Error as error:
        raise error.in_file(os.fspath(library)) from None
