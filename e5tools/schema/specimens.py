"""Files as trees, for the analyses that compare bytes with a schema."""

from __future__ import annotations

import os
from collections.abc import Iterable
from pathlib import Path
from typing import NamedTuple

from e5tools.e5.model import Program
from e5tools.e5.program import build_program
from e5tools.e5.records import attributes_symbol, decode, table
from e5tools.e5.schema import layout_of
from e5tools.e5.tree import build_tree
from e5tools.errors import E5Error
from e5tools.files import StrPath, is_folder
from e5tools.flatbuffer.nodes import Node
from e5tools.flatbuffer.schema import Schema
from e5tools.store.find import programs_under


class Specimen(NamedTuple):
    program: Program
    root: Node
    new_records: dict[str, dict[str, str]]
    """A table's name and attributes for each opcode whose attributes the schema has no table for."""


def input_files(paths: Iterable[StrPath]) -> list[Path]:
    """Each file once: those named, and the E5 files below the folders named."""
    files: dict[str, Path] = {}
    for path in paths:
        found = [file for file, kind in programs_under(path) if kind == "e5"] if is_folder(path) else [Path(path)]
        if not found:
            raise E5Error("this folder holds no E5 file", path=os.fspath(path))
        for file in found:
            files.setdefault(os.path.realpath(file), file)
    if not files:
        raise E5Error("expected at least one file")
    return list(files.values())


def e5_specimen(data: bytes, schema: Schema | None) -> Specimen:
    decoded = decode(data, layout_of(schema))
    program, tree = build_program(decoded), build_tree(decoded)
    new_records = {}
    for record in decoded.records.values():
        if record.role == "operation":
            node = tree.records.get(attributes_symbol(record))
            if node and node.type_name == decoded.layout.unknown:
                opcode = table(record.root).get("opcode", 0)
                name = node.children[0].type_name = f"Opcode{opcode}Attrs"
                new_records[name] = {"size_prefixed": "", "opcode": str(opcode)}
    return Specimen(program, tree.root, new_records)
