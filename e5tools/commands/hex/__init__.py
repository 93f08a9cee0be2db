"""Shows a file as a tree of every table and slot, or as regions that account for every byte."""

from __future__ import annotations

import bisect
from contextlib import suppress
from dataclasses import dataclass, field, replace
from typing import Any

from e5tools.core.display import Result
from e5tools.core.errors import E5Error, FormatError, naming
from e5tools.core.files import Buffer
from e5tools.core.frozen import NOT_IN_JSON
from e5tools.core.memory import without_collection
from e5tools.core.regions import Region
from e5tools.e5.names import has_synthetic_mark
from e5tools.e5.records import has_magic, resembles_e5
from e5tools.e5.schema import UnboundError, layout_of
from e5tools.flatbuffer.locate import read_any_buffer
from e5tools.flatbuffer.nodes import Node, plain_tree, tolerant_regions
from e5tools.kinds.e5 import E5File
from e5tools.kinds.file import File
from e5tools.kinds.hwx import UNUSED_REGISTERS, UNUSED_SCHEMA, HwxFile
from e5tools.models.store import SchemaSource, Source, Store

_UNEXPLAINED = ("unknown", "damage")


@dataclass(frozen=True)
class RawTree(Result):
    path: str | None
    kind: str
    """The `kind` of what `load` would return, or `flatbuffer` for a FlatBuffer of another format."""
    synthetic: bool
    warnings: tuple[str, ...]
    tree: Any
    """The fields as dicts, lists and scalars."""
    node: Node | None = field(repr=False, default=None, metadata=NOT_IN_JSON)


@dataclass(frozen=True)
class ByteMap(Result):
    path: str | None
    kind: str
    synthetic: bool
    regions: tuple[Region, ...]
    """The regions in file order. Each byte is in exactly one."""
    data: Buffer = field(repr=False, metadata=NOT_IN_JSON)
    warnings: tuple[str, ...] = ()

    @property
    def explained(self) -> float:
        """The share of the file's bits that belong to a named field or are padding, from 0 to 1."""
        return 1 - self._unexplained() / len(self.data)

    @property
    def explained_without_padding(self) -> float:
        """The same share, with padding left out of the count."""
        padding = sum(region.size for region in self.regions if region.kind == "padding")
        return 1 - self._unexplained() / max(len(self.data) - padding, 1)

    def _unexplained(self) -> float:
        whole = sum(region.size for region in self.regions if region.kind in _UNEXPLAINED)
        return whole + sum(region.bits.unnamed for region in self.regions if region.bits) / 8

    @property
    def damage(self) -> list[Region]:
        return [region for region in self.regions if region.damage]

    def at(self, offset: int) -> Region:
        if not 0 <= offset < len(self.data):
            raise E5Error(f"expected an offset below {len(self.data):#x}, found {offset:#x}", path=self.path)
        return self.regions[bisect.bisect_right(self.regions, offset, key=lambda region: region.offset) - 1]


def raw_tree(source: Source, *, schema: SchemaSource = None, parser: str = "native") -> RawTree:
    """Every table and slot of an E5 or of any other FlatBuffer, or every field of an HWX or of MIL text.

    `parser` chooses what reads an E5: `native`, `construct` or `kaitai`. All give the same tree.
    """
    with Store(schema) as store:
        return store.shown(raw_tree_of(store.main(store.locate(source)), parser))


def byte_map(source: Source, *, schema: SchemaSource = None, no_schema: bool = False) -> ByteMap:
    """What each byte of an E5, an HWX or any other FlatBuffer is for. Damage is marked, and raises no error."""
    with Store(schema) as store:
        found = byte_map_of(store.main(store.locate(source)), no_schema=no_schema)
        return replace(found, path=store.shown(found.path))


@without_collection
def raw_tree_of(file: File[Any], parser: str) -> RawTree:
    with naming(file.path):
        node, warnings = _guessed_tree(file), _unfit_schema(file)
        if not node and not warnings:
            return RawTree(file.path, file.kind, file.synthetic, file.program.warnings, *file.raw_tree(parser))
        if parser != "native":
            raise E5Error(f"the {parser} parser reads only E5 files, by a schema that has all their known fields")
        kind, warnings = ("flatbuffer", ()) if node else (file.kind, warnings)
        node = node if node and not file.store.schema else read_any_buffer(file.content, file.store.schema)
        return RawTree(file.path, kind, has_synthetic_mark(file.data), warnings, plain_tree(node.children[0]), node)


@without_collection
def byte_map_of(file: File[Any], *, no_schema: bool = False) -> ByteMap:
    with naming(file.path):
        data, schema = file.content, None if no_schema else file.store.schema
        node = read_any_buffer(data, None) if no_schema else _guessed_tree(file)
        if not node and not _unfit_schema(file):
            return ByteMap(file.path, file.kind, file.synthetic, tuple(file.regions), data, _unused_schema(file))
        kind = "e5" if has_magic(data) or not node else "flatbuffer"
        regions = tolerant_regions(
            data, lambda: node if node and not schema else read_any_buffer(data, schema, tolerant=True)
        )
        return ByteMap(file.path, kind, has_synthetic_mark(data), tuple(regions), data, _unused_schema(file))


def _unused_schema(file: File[Any]) -> tuple[str, ...]:
    if isinstance(file, HwxFile):
        return (UNUSED_SCHEMA,) if file.store.schema else ()
    return (UNUSED_REGISTERS,) if file.store.registers else ()


def _guessed_tree(file: File[Any]) -> Node | None:
    """The tree of a FlatBuffer of another format, as guessed from its bytes. It is None for any other file."""
    data = file.content
    if file.told_by == "guess" and not (file.kind == E5File.kind and resembles_e5(data)):
        with suppress(FormatError):
            return read_any_buffer(data, None)
    return None


def _unfit_schema(file: File[Any]) -> tuple[str, ...]:
    """A warning if the file is an E5, and the user's schema lacks fields that a typed program needs."""
    if file.kind == E5File.kind:
        try:
            layout_of(file.store.schema)
        except UnboundError as error:
            return (f"{error.message}, so the file is read as a plain FlatBuffer",)
    return ()
