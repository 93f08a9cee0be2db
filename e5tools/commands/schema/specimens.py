"""Finds the files that `schema infer` and `schema drift` are given, and reads an E5 as a tree for them."""

from __future__ import annotations

import os
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from e5tools.core.errors import E5Error
from e5tools.core.files import is_folder
from e5tools.e5.records import attributes_symbol
from e5tools.e5.schema import UNKNOWN_RECORD
from e5tools.flatbuffer.nodes import Node
from e5tools.kinds.e5 import E5File
from e5tools.kinds.file import File
from e5tools.models.store import Store


def input_files(store: Store, places: Sequence[str]) -> list[File[Any]]:
    """The files that are named and the E5 files below the folders that are named, each only once."""
    files: dict[str, File[Any]] = {}
    for place in places:
        if is_folder(place):
            found: list[File[Any]] = [file for file in store.programs_below(place) if isinstance(file, E5File)]
        else:
            found = [store.file(Path(place))]
        if not found:
            raise E5Error("this folder holds no E5 file", path=place)
        for file in found:
            files.setdefault(os.path.realpath(file.path or ""), file)
    if not files:
        raise E5Error("expected at least one file")
    return list(files.values())


def e5_specimen(file: File[Any]) -> tuple[Node, dict[str, dict[str, str]]]:
    """The tree of an E5, and the tables that the schema would need for the attributes of its unknown opcodes.

    Each such table is given by its name and its schema attributes, and the records in the tree get that name.
    """
    if not isinstance(file, E5File):
        raise file.not_one_of("an E5")
    decoded, tree, new_tables = file.decoded, file.tree, {}
    for operation in file.program.operations:
        node = tree.records.get(attributes_symbol(decoded.records[operation.id]))
        if node and node.type_name == UNKNOWN_RECORD:
            name = node.children[0].type_name = f"Opcode{operation.opcode}Attrs"
            new_tables[name] = {"size_prefixed": "", "opcode": str(operation.opcode)}
    return tree.root, new_tables
