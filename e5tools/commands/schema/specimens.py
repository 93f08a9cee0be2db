"""Files as trees, for the analyses that compare bytes with a schema."""

from __future__ import annotations

import os
from collections.abc import Iterable
from pathlib import Path
from typing import Any, NamedTuple

from e5tools.core.errors import E5Error
from e5tools.core.files import is_folder
from e5tools.e5.program import Program
from e5tools.e5.records import attributes_symbol, table
from e5tools.flatbuffer.nodes import Node
from e5tools.kinds.e5 import E5File
from e5tools.kinds.file import File
from e5tools.models.store import Store


class Specimen(NamedTuple):
    program: Program
    root: Node
    new_records: dict[str, dict[str, str]]
    """A table's name and attributes for each opcode whose attributes the schema has no table for."""


def input_files(store: Store, paths: Iterable[str]) -> list[File[Any]]:
    """Each file once: those named, and the E5 files below the folders named."""
    files: dict[str, File[Any]] = {}
    for path in paths:
        found = e5_files(store.folder(path).programs) if is_folder(path) else [store.file(Path(path))]
        if not found:
            raise E5Error("this folder holds no E5 file", path=path)
        for file in found:
            files.setdefault(os.path.realpath(file.path or ""), file)
    if not files:
        raise E5Error("expected at least one file")
    return list(files.values())


def e5_files(files: Iterable[File[Any]]) -> list[E5File]:
    return [file for file in files if isinstance(file, E5File)]


def e5_specimen(file: File[Any]) -> Specimen:
    if not isinstance(file, E5File):
        raise file.not_one_of("an E5")
    decoded, program, tree = file.decoded, file.program, file.tree
    new_records = {}
    for record in decoded.records.values():
        if record.role == "operation":
            node = tree.records.get(attributes_symbol(record))
            if node and node.type_name == decoded.layout.unknown:
                opcode = table(record.root).get("opcode", 0)
                name = node.children[0].type_name = f"Opcode{opcode}Attrs"
                new_records[name] = {"size_prefixed": "", "opcode": str(opcode)}
    return Specimen(program, tree.root, new_records)
