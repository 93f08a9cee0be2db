"""`Store`: the files, folders and archives of one command, each opened once."""

from __future__ import annotations

import os
import re
from collections import deque
from pathlib import Path
from typing import TYPE_CHECKING, Any, Self, TypeAlias, TypeGuard, TypeVar

from e5tools.core.errors import E5Error
from e5tools.core.files import (
    MIB,
    Buffer,
    StrPath,
    first_text,
    is_file,
    is_folder,
    list_folder,
    read_or_map,
)
from e5tools.flatbuffer.fbs import load_schema
from e5tools.flatbuffer.schema import Schema
from e5tools.kinds import classify
from e5tools.kinds.file import File
from e5tools.kinds.hwx import UNUSED_REGISTERS
from e5tools.models.folder import ARCHIVE_SUFFIXES, Folder
from e5tools.models.model import Model, lone_model

if TYPE_CHECKING:
    from e5tools.e5.program import Program
    from e5tools.hwx.program import HwxProgram
    from e5tools.hwx.register_file import RegisterFile
    from e5tools.mil.program import MilProgram
    from e5tools.mil.weight_file import WeightFile
    from e5tools.models.archives import Unpacked

Loaded: TypeAlias = "Program | HwxProgram | MilProgram | WeightFile"
Source = StrPath | bytes | bytearray | memoryview
SchemaSource = Schema | StrPath | None
T = TypeVar("T")
S = TypeVar("S", bound=Source)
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
    """Read `schema` if its name or its content shows it to be a copy of `hwx.toml`."""
    if schema is None or isinstance(schema, Schema) or (suffix := Path(schema).suffix.lower()) == ".fbs":
        return None
    if suffix != ".toml" and not re.search(r"(?m)(?:^|\r)[ \t]*\[registers\.", first_text(read_or_map(schema), MIB)):
        return None
    from e5tools.hwx.register_file import load_registers

    return load_registers(schema)


def load(source: Source, *, schema: SchemaSource = None) -> Loaded:
    """Read an E5, an HWX, MIL text or a weight file into its typed object. The content tells the kind.

    `source` is a file, its bytes, or a folder or an archive with one program. `schema` replaces `schemas/e5.fbs`, or
    for an HWX `schemas/hwx.toml`.
    """
    with Store(schema) as store:
        program: Loaded = store.main(store.locate(source)).program
        return store.shown(program)


class Store:
    """Opens files for all the analyses of one command. Leaving its `with` block lets go of them.

    A public function passes each path that it is given through `locate`, and its result through `shown`. Between the
    two, an archive is a temporary folder, which lasts as long as the store or any result that can still read from it.
    """

    def __init__(self, schema: SchemaSource = None) -> None:
        self.registers = as_registers(schema)
        self.schema = None if self.registers else as_schema(schema)
        self._files: dict[str, File[Any]] = {}
        self._folders: dict[str, Folder] = {}
        self._listings: dict[str, list[os.DirEntry[str]]] = {}
        self._kept: deque[tuple[File[Any], int]] = deque()
        self._cost = 0
        self._archives: dict[str, Unpacked] = {}
        self._unopened: list[str] = []

    def __enter__(self) -> Self:
        return self

    def __exit__(self, kind: object, error: object, traceback: object) -> None:
        self.shown(error)
        self._files, self._folders = {}, {}
        self._release(0)

    def locate(self, source: S) -> S | str:
        """Where a path that the user gave is to be read. It differs for an archive, and for a path inside one."""
        if isinstance(source, _BYTES) or is_folder(source):
            return source
        path = Path(source)
        archive = next((place for place in (path, *path.parents) if os.path.lexists(place)), path)
        if not _is_archive(archive):
            return source
        return self.locate(str(self._unpack(str(archive)) / path.relative_to(archive)))

    def _unpack(self, archive: str) -> Path:
        from e5tools.models.archives import Unpacked

        if archive not in self._archives:
            self._archives[archive] = Unpacked(archive, list(self._archives.values()))
        return self._archives[archive].folder

    def _enter(self, archive: str) -> str | None:
        from e5tools.models.archives import holds_models

        if (found := holds_models(archive)) is None:
            self._unopened.append(f"{archive} was not read: it cannot be listed quickly; name it to read its models")
        return str(self._unpack(archive)) if found else None

    def shown(self, result: T) -> T:
        """The result with each temporary folder replaced by the path of its archive."""
        for unpacked in reversed(self._archives.values()):
            result = unpacked.shown(result)
        return result

    def file(self, source: Source) -> File[Any]:
        """Open a file. This raises no error: a file that cannot be opened has a `problem`."""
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
            self._folders[name] = Folder(self, name, self._enter)
        return self._folders[name]

    def main(self, source: Source) -> File[Any]:
        """The file itself, or the one program that a folder stands for."""
        return self.folder(source).main() if _is_folder(source) else self.file(source)

    def models(self, source: Source) -> list[Model]:
        """The model of a file, or all the models below a folder. A folder without any is an error."""
        return self.folder(source).some_models() if _is_folder(source) else [lone_model(self.file(source))]

    def programs(self, path: StrPath) -> list[File[Any]]:
        """The file itself, or all the programs below a folder. A folder without any is an error."""
        if not is_folder(path):
            return [self.file(Path(path))]
        if not (folder := self.folder(path)).programs:
            raise next(model.problem for model in folder.some_models() if model.problem)
        return folder.programs

    def programs_below(self, path: StrPath) -> list[File[Any]]:
        return self.folder(path).programs

    def dead_links(self, source: Source) -> list[E5Error]:
        return self.folder(source).dead_links if _is_folder(source) else []

    def files_below(self, path: StrPath) -> list[Path]:
        return self.folder(path).files

    def passed_over(self, source: Source) -> list[str]:
        """Warnings about the files below `source` that were not read, and about registers that were not used."""
        folder = self.folder(source) if _is_folder(source) else None
        warnings = [*(folder.warnings if folder else ())]
        warnings += self.not_unpacked()
        if self.registers and not any(
            file.kind == "hwx" for file in (folder.programs if folder else [self.file(source)])
        ):
            warnings.append(UNUSED_REGISTERS)
        return warnings

    def not_unpacked(self) -> list[str]:
        """Warnings about the archives that were not opened, and the members that were left out of the others."""
        left_out = (warning for unpacked in self._archives.values() for warning in unpacked.left_out)
        return [*dict.fromkeys(self._unopened), *left_out]

    def listing(self, path: str) -> list[os.DirEntry[str]]:
        if (key := _key(path)) not in self._listings:
            self._listings[key] = list_folder(path)
        return self._listings[key]

    def read(self, file: File[Any]) -> Buffer:
        """Read a file again after the store has let go of it. For one that cannot be opened, this raises the error."""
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


def _is_folder(source: Source | None) -> TypeGuard[StrPath]:
    return source is not None and not isinstance(source, _BYTES) and is_folder(source)


def _is_archive(path: Path) -> bool:
    """Whether a file has an archive's name and starts as one does. What a failed download left is no archive."""
    if not path.name.lower().endswith(ARCHIVE_SUFFIXES) or not is_file(path):
        return False
    data = read_or_map(path)
    return data[:2] in (b"PK", b"\x1f\x8b") or data[257:262] == b"ustar"


def _key(path: str) -> str:
    """One key for the relative and the absolute spelling of a path. `..` is kept, since it may follow a link."""
    return path if ".." in path else os.path.abspath(path)  # noqa: PTH100 - keeps links
