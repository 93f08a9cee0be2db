"""The files and folders of one command, each opened once."""

from __future__ import annotations

import os
import re
from collections import deque
from pathlib import Path
from typing import TYPE_CHECKING, Any, Self, TypeAlias

from e5tools.errors import E5Error
from e5tools.files import MIB, Buffer, StrPath, is_folder, read_or_map, text_encoding
from e5tools.flatbuffer.fbs import load_schema
from e5tools.flatbuffer.schema import Schema
from e5tools.store.file import File
from e5tools.store.folder import Folder, list_folder
from e5tools.store.kinds import classify
from e5tools.store.kinds.hwx import UNUSED_REGISTERS, HwxFile

if TYPE_CHECKING:
    from e5tools.e5.model import Program
    from e5tools.hwx.model import HwxProgram
    from e5tools.hwx.register_file import RegisterFile
    from e5tools.mil.model import MilProgram
    from e5tools.mil.weights import WeightFile

Loaded: TypeAlias = "Program | HwxProgram | MilProgram | WeightFile"
Source = StrPath | bytes | bytearray | memoryview
SchemaSource = Schema | StrPath | None
_BYTES = (bytes, bytearray, memoryview)

# A mapped file holds a descriptor, and a decoded one many times its size. So a store keeps some 500 small files or 16
# large ones, and opens an earlier one anew if it is needed again.
_BUDGET, _LEAST_COST, _MOST_COST = 32 * MIB, MIB // 16, 2 * MIB


def as_schema(schema: SchemaSource) -> Schema | None:
    if schema is None or isinstance(schema, Schema):
        return schema
    if Path(schema).suffix.lower() == ".toml":
        raise E5Error("expected a FlatBuffers schema here, found HWX registers", path=os.fspath(schema))
    return load_schema(schema)


def as_registers(schema: SchemaSource) -> RegisterFile | None:
    """None unless `schema` is a copy of `hwx.toml`, by its name or else by its content."""
    if schema is None or isinstance(schema, Schema) or (suffix := Path(schema).suffix.lower()) == ".fbs":
        return None
    if suffix != ".toml":
        head = read_or_map(schema)[:MIB]
        if not re.search(r"[\r\n][ \t]*\[registers\.", head.decode(text_encoding(head), "replace")):
            return None
    from e5tools.hwx.register_file import load_registers

    return load_registers(schema)


def load(source: Source, *, schema: SchemaSource = None) -> Loaded:
    """The typed object for an E5, an HWX, MIL text or a weight file, told apart by content.

    `source` is a file, its bytes, or a folder above one program. `schema` replaces `schemas/e5.fbs`, or
    for an HWX `schemas/hwx.toml`.
    """
    with Store(schema) as store:
        program: Loaded = store.main(source).program
        return program


class Store:
    """Analyses share what is opened through one store. Leaving its `with` block lets go of it all."""

    def __init__(self, schema: SchemaSource = None) -> None:
        self.registers = as_registers(schema)
        self.schema = None if self.registers else as_schema(schema)
        self._files: dict[str, File[Any]] = {}
        self._folders: dict[str, Folder] = {}
        self._listings: dict[str, list[os.DirEntry[str]]] = {}
        self._kept: deque[tuple[File[Any], int]] = deque()
        self._cost = 0

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self._files, self._folders = {}, {}
        self._release(0)

    def file(self, source: Source) -> File[Any]:
        """Never raises: a file that cannot be opened has a `problem`."""
        if isinstance(source, _BYTES):
            data: Buffer = bytes(source)
            of, told_by, problem = classify(data, None)
            file = of(self, None, told_by, problem)
            file.results["data"] = data
            return file
        path = os.fspath(source)
        if (key := _key(path)) not in self._files:
            try:
                data = read_or_map(path)
            except E5Error as error:
                of, told_by, _ = classify(b"", path)
                self._files[key] = of(self, path, told_by, error)
            else:
                of, told_by, problem = classify(data, path)
                self._files[key] = of(self, path, told_by, problem)
                self._keep(self._files[key], data)
        return self._files[key]

    def folder(self, path: StrPath) -> Folder:
        if (name := os.fspath(path)) not in self._folders:
            self._folders[name] = Folder(self, name)
        return self._folders[name]

    def main(self, source: Source) -> File[Any]:
        """A file itself, or the one program that a folder stands for."""
        return self.folder(source).main() if _is_folder(source) else self.file(source)  # type: ignore[arg-type]

    def programs(self, path: StrPath) -> list[File[Any]]:
        """A file itself; or the programs below a folder, of which there must be one."""
        return self.folder(path).some_programs() if is_folder(path) else [self.file(Path(path))]

    def passed_over(self, source: Source) -> list[str]:
        """Warnings about what was not read below `source`, if that is a folder, and about unused registers."""
        folder = self.folder(source) if _is_folder(source) else None  # type: ignore[arg-type]
        warnings = folder.warnings if folder else []
        if self.registers and not any(
            isinstance(f, HwxFile) for f in (folder.programs if folder else [self.file(source)])
        ):
            return [*warnings, UNUSED_REGISTERS]
        return warnings

    def listing(self, path: str) -> list[os.DirEntry[str]]:
        if (key := _key(path)) not in self._listings:
            self._listings[key] = list_folder(path)
        return self._listings[key]

    def read(self, file: File[Any]) -> Buffer:
        """For a file that was let go of, or that could not be opened."""
        return self._keep(file, read_or_map(file.path or ""))

    def _keep(self, file: File[Any], data: Buffer) -> Buffer:
        cost = min(max(len(data), _LEAST_COST), _MOST_COST)
        self._release(_BUDGET - cost)
        self._kept.append((file, cost))
        self._cost += cost
        file.results["data"] = data
        return data

    def _release(self, down_to: int) -> None:
        while self._cost > down_to:
            file, cost = self._kept.popleft()
            file.results.clear()
            self._cost -= cost


def _is_folder(source: Source) -> bool:
    return not isinstance(source, _BYTES) and is_folder(source)


def _key(path: str) -> str:
    """The same for a relative and an absolute spelling. After a link, `..` does not undo a step."""
    return path if ".." in path else os.path.abspath(path)  # noqa: PTH100 - keeps links
