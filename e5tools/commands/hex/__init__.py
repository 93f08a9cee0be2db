"""A file below its typed view: as a tree of every table and slot, and as regions that cover every byte."""

from __future__ import annotations

import bisect
import functools
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass, field, replace
from typing import Any, NamedTuple

from e5tools.core.errors import E5Error, FormatError, naming
from e5tools.core.files import Buffer, check_size
from e5tools.core.frozen import NOT_IN_JSON
from e5tools.core.memory import without_collection
from e5tools.core.regions import Region, tile
from e5tools.e5.names import has_synthetic_mark
from e5tools.e5.records import MAX_SIZE, has_magic, resembles_e5
from e5tools.e5.schema import UnboundError, layout_of
from e5tools.flatbuffer.locate import read_buffer
from e5tools.flatbuffer.nodes import MAX_PADDING, Node, node_regions, plain_tree, tolerant_regions
from e5tools.flatbuffer.schema import Schema
from e5tools.flatbuffer.walk import walk
from e5tools.kinds.e5 import E5File
from e5tools.kinds.file import File
from e5tools.kinds.hwx import UNUSED_REGISTERS, UNUSED_SCHEMA, HwxFile
from e5tools.models.store import SchemaSource, Source, Store

_UNEXPLAINED = ("unknown", "damage")


@dataclass(frozen=True)
class RawTree:
    path: str | None
    kind: str
    """As a loaded object's, or `flatbuffer` for any other FlatBuffer."""
    synthetic: bool
    warnings: tuple[str, ...]
    tree: Any
    """Dicts, lists and scalars."""
    node: Node | None = field(repr=False, default=None, metadata=NOT_IN_JSON)


@dataclass(frozen=True)
class ByteMap:
    path: str | None
    kind: str
    synthetic: bool
    regions: tuple[Region, ...]
    """They tile the file in order."""
    data: Buffer = field(repr=False, metadata=NOT_IN_JSON)
    warnings: tuple[str, ...] = ()

    @property
    def explained(self) -> float:
        """The share of the bits that are a named field's or padding, from 0 to 1."""
        return 1 - self._unexplained() / len(self.data)

    @property
    def explained_without_padding(self) -> float:
        """The share of what is not padding."""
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
    """Every table and slot of an E5 or of any other FlatBuffer; every field of an HWX or of MIL text.

    `parser` chooses what reads an E5: `native`, `construct` or `kaitai`. All give the same tree.
    """
    with Store(schema) as store:
        return store.shown(raw_tree_of(store.main(store.locate(source)), parser))


def byte_map(source: Source, *, schema: SchemaSource = None, no_schema: bool = False) -> ByteMap:
    """What each byte of an E5, an HWX or any other FlatBuffer is for. Damage is marked, not raised."""
    with Store(schema) as store:
        found = byte_map_of(store.main(store.locate(source)), no_schema=no_schema)
        return replace(found, path=store.shown(found.path))


@without_collection
def raw_tree_of(file: File[Any], parser: str) -> RawTree:
    with naming(file.path):
        if (plain := _as_plain_buffer(file)) is None:
            warnings = file.program.warnings
            return RawTree(file.path, file.kind, file.synthetic, warnings, *file.raw_tree(parser))
        if parser != "native":
            raise E5Error(f"the {parser} parser reads only E5 files, by a schema that has all their known fields")
        node = plain.read(False)
        tree = plain_tree(node.children[0])
        return RawTree(file.path, plain.kind, has_synthetic_mark(file.data), plain.warnings, tree, node)


@without_collection
def byte_map_of(file: File[Any], *, no_schema: bool = False) -> ByteMap:
    with naming(file.path):
        data = file.content
        if no_schema:
            kind = "e5" if has_magic(data) else "flatbuffer"
            regions = tile(node_regions(_any_buffer(data, None, False)), data, MAX_PADDING)
        elif plain := _as_plain_buffer(file):
            kind, regions = plain.kind, tolerant_regions(data, lambda: plain.read(True))
        else:
            return ByteMap(file.path, file.kind, file.synthetic, tuple(file.regions), data, _unused_schema(file))
        return ByteMap(file.path, kind, has_synthetic_mark(data), tuple(regions), data, _unused_schema(file))


def _unused_schema(file: File[Any]) -> tuple[str, ...]:
    if isinstance(file, HwxFile):
        return (UNUSED_SCHEMA,) if file.store.schema else ()
    return (UNUSED_REGISTERS,) if file.store.registers else ()


class _PlainBuffer(NamedTuple):
    kind: str
    warnings: tuple[str, ...]
    read: Callable[[bool], Node]
    """Takes whether to mark damage instead of raising it."""


def _as_plain_buffer(file: File[Any]) -> _PlainBuffer | None:
    """For a FlatBuffer of another format, and for an E5 under a schema that lacks an E5's fields."""
    data, schema = file.content, file.store.schema
    read = functools.partial(_any_buffer, data, schema)
    if file.told_by == "guess" and not (file.kind == E5File.kind and resembles_e5(data)):
        with suppress(FormatError):
            walked = _any_buffer(data, None, False)
            return _PlainBuffer("flatbuffer", (), read if schema else lambda tolerant: walked)
    if file.kind == E5File.kind:
        try:
            layout_of(schema)
        except UnboundError as error:
            return _PlainBuffer(file.kind, (f"{error.message}, so the file is read as a plain FlatBuffer",), read)
    return None


def _any_buffer(data: Buffer, schema: Schema | None, tolerant: bool) -> Node:
    check_size(len(data), MAX_SIZE * 8, "a FlatBuffer")
    return read_buffer(data[:], schema, tolerant=tolerant) if schema else walk(data[:])
