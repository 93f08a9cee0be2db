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

from e5tools.commands.recover.comparison import Comparison, compare_with_schema
from e5tools.commands.recover.fbs_text import fbs_text
from e5tools.commands.recover.listing import ListedFunction, list_functions
from e5tools.commands.recover.macho import EXTRACT, Image, is_macho
from e5tools.commands.recover.result import RecoveredSchema
from e5tools.commands.recover.roots import named_root
from e5tools.commands.recover.verifiers import find_schema
from e5tools.core.display import Result
from e5tools.core.errors import E5Error, naming
from e5tools.core.files import StrPath, is_file, is_folder, read_or_map
from e5tools.core.outputs import check_output, unedited_schema, with_checksum, write_output
from e5tools.core.text import redact as redacted
from e5tools.e5.schema import bundled_schema
from e5tools.flatbuffer.fbs import load_schema
from e5tools.models.store import Store

_RECOVERED_SCHEMA = unedited_schema("schema recover")
_NO_CODE = "which holds no ARM64 code; `e5dump inspect` reads it. Give a library, such as Espresso"


@dataclass(frozen=True)
class Recovery(RecoveredSchema):
    path: str
    comparison: Comparison | None
    """The comparison with the declared schema, or None if the two share no table."""


@dataclass(frozen=True)
class Disassembly(Result):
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
    redact: bool = False,
) -> Recovery:
    """Read the FlatBuffers tables that an ARM64 library verifies, and compare them with `schema` or the E5 schema.

    `match` selects tables by name, and `output` names an `.fbs` to write them to. `verifiers` maps a table's name to
    the address of a `Verify` method that has no symbol. `root` names the root table, in place of the one found.
    `redact` takes user names out of the paths in `output`.
    """
    if output is not None:
        check_output(output, _RECOVERED_SCHEMA, [library, schema])
    declared = bundled_schema() if schema is None else load_schema(schema)
    with _opened(library, architecture) as (path, image):
        found = find_schema(image, match, verifiers)
        comparison = compare_with_schema(found, declared, any_namespace=schema is not None)
        if root is not None:
            found = replace(found, root=named_root(found.by_name(), root))
        elif comparison:
            by_name = {pair.declared: pair.recovered for pair in comparison.pairs if pair.paired_by == "name"}
            found = replace(found, root=by_name.get(declared.root or "", found.root))
    if output is not None:
        content = redacted(fbs_text(found)) if redact else fbs_text(found)
        write_output(output, with_checksum(content.encode(), "schema recover"), _RECOVERED_SCHEMA)
    return Recovery(**vars(found), path=path, comparison=comparison)


def disassemble(library: StrPath, symbol: str, *, architecture: str | None = None) -> Disassembly:
    """Disassemble the functions of an ARM64 library whose names match `symbol`."""
    with _opened(library, architecture) as (path, image):
        return Disassembly(path, image.architecture, list_functions(image, symbol))


@contextmanager
def _opened(library: StrPath, architecture: str | None) -> Iterator[tuple[str, Image]]:
    """Open a library, and give its path and its code. An error in the block gets that path."""
    with Store() as store:
        path = _library_file(store, store.locate(library))
        with naming(path):
            file = store.file(path)
            if file.is_program and file.told_by == "content":
                raise E5Error(f"this is {file.title}, {_NO_CODE}")
            yield store.shown(path), Image(file.data, architecture)


def _library_file(store: Store, given: StrPath) -> str:
    """A framework stands for the file of its name, and any other folder for the one Mach-O file below it."""
    path = Path(given)
    if is_folder(path) and path.suffix == ".framework" and not is_folder(path / path.name):
        given = path = path / path.stem
    elif is_folder(path):
        folder = store.folder(path)
        # A framework has links to its own library, which count as one file.
        found = {file.resolve(): file for file in reversed(folder.files) if is_macho(read_or_map(file))}
        if len(found) == 1:
            return str(*found.values())
        if found:
            names = ", ".join(sorted(map(folder.name_of, found.values())))
            raise E5Error(f"expected one library, found {len(found)}; name one of {names}", path=str(path))
        if folder.programs:
            raise E5Error(f"this is {folder.programs[0].title}, {_NO_CODE}", path=str(path))
        raise E5Error("expected a library, found no Mach-O file here", path=str(path))
    # The system's own frameworks have no library on disk.
    if not is_file(path) and any(part.endswith(".framework") for part in path.parts):
        raise E5Error(f"there is no such file; if it is one of the system's, {EXTRACT}", path=os.fspath(given))
    return os.fspath(given)
