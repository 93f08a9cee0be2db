"""`schema recover` reads a FlatBuffers schema from the ARM64 code that flatc generated, and `disasm` lists that code.

A verifier is the `Verify` method of a table. It is emulated on a mock buffer, and its bounds checks show the table's
slots. Each of these files uses only those below it:

    verifiers.py, listing.py      a library's schema; its functions as a listing
    comparison.py, fbs_text.py    the schema compared with a declared one; the schema as an `.fbs`
    tables.py, roots.py           slots and types, from traces; the root table
    trace.py, mock_buffer.py      a run of one verifier; the buffer that it runs on
    program.py, instructions.py   callees and callers; what each instruction does
    machine.py                    registers, flags and the stack
    macho.py, symbols.py          the library's code and symbols; what a symbol says about FlatBuffers
"""

from __future__ import annotations

import os
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from e5tools.commands.recover.comparison import Comparison, compare_with_schema
from e5tools.commands.recover.fbs_text import fbs_text
from e5tools.commands.recover.listing import ListedFunction, list_functions
from e5tools.commands.recover.macho import EXTRACT, Image
from e5tools.commands.recover.result import RecoveredSchema
from e5tools.commands.recover.roots import named_root
from e5tools.commands.recover.verifiers import find_schema
from e5tools.core.errors import E5Error, naming
from e5tools.core.files import StrPath, is_file, is_folder, same_file
from e5tools.core.outputs import write_whole
from e5tools.e5.schema import bundled_schema
from e5tools.flatbuffer.fbs import load_schema
from e5tools.kinds.file import File
from e5tools.models.store import Store


@dataclass(frozen=True)
class Recovery(RecoveredSchema):
    path: str
    comparison: Comparison | None
    """The comparison with the declared schema, or None if the two share no table."""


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
    verifiers: Mapping[str, int] | None = None,
    root: str | None = None,
) -> Recovery:
    """Read the FlatBuffers tables that an ARM64 library verifies, and compare them with `schema` or the E5 schema.

    `match` selects tables by name, and `output` names an `.fbs` to write them to. `verifiers` maps a table's name to
    the address of a `Verify` method that has no symbol. `root` names the root table, in place of the one found.
    """
    library = _library_file(library)
    if output is not None and any(same_file(output, path) for path in (library, schema) if path is not None):
        raise E5Error("the output is one of the inputs; choose another name", path=os.fspath(output))
    declared = bundled_schema() if schema is None else load_schema(schema)
    with _opened(library, architecture) as image:
        found = find_schema(image, match, verifiers)
    comparison = compare_with_schema(found, declared, any_namespace=schema is not None)
    if root is not None:
        with naming(library):
            found = replace(found, root=named_root(found.by_name(), root))
    elif comparison:
        by_name = {pair.declared: pair.recovered for pair in comparison.pairs if pair.paired_by == "name"}
        found = replace(found, root=by_name.get(declared.root or "", found.root))
    if output is not None:
        write_whole(output, fbs_text(found))
    return Recovery(**vars(found), path=os.fspath(library), comparison=comparison)


def disassemble(library: StrPath, symbol: str, *, architecture: str | None = None) -> Disassembly:
    """Disassemble the functions of an ARM64 library whose names match `symbol`."""
    library = _library_file(library)
    with _opened(library, architecture) as image:
        return Disassembly(os.fspath(library), image.architecture, list_functions(image, symbol))


def _library_file(given: StrPath) -> StrPath:
    """A framework stands for the file of its name. On a Mac that file is absent from the system's own."""
    path = Path(given)
    if is_folder(given) and path.suffix == ".framework":
        given = path = path / path.stem
    elif is_folder(given):
        with Store() as store:
            if programs := store.folder(given).programs:
                raise _no_code(programs[0]).in_file(given)
        raise E5Error("expected a library or a framework, found another folder", path=os.fspath(given))
    if not is_file(given) and any(part.endswith(".framework") for part in path.parts):
        raise E5Error(f"there is no such file; if it is one of the system's, {EXTRACT}", path=os.fspath(given))
    return given


def _no_code(file: File[Any]) -> E5Error:
    return E5Error(
        f"this is {file.title}, which holds no ARM64 code; `e5dump inspect` reads it. Give a library, such as Espresso"
    )


@contextmanager
def _opened(library: StrPath, architecture: str | None) -> Iterator[Image]:
    with naming(library), Store() as store:
        file = store.file(library)
        if file.is_program and file.told_by == "content":
            raise _no_code(file)
        yield Image(file.data, architecture)
