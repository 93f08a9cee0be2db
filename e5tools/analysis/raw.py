"""A file below its typed view: as a tree of every table and slot, and as regions that cover every byte."""

from __future__ import annotations

import bisect
from dataclasses import asdict, dataclass, field
from typing import Any

from e5tools.e5.names import SYNTHETIC_KEY
from e5tools.e5.parsers import decode_by
from e5tools.e5.program import build_program
from e5tools.e5.records import MAX_SIZE, decode, has_magic, resembles_e5
from e5tools.e5.schema import Layout, UnboundError, layout_of
from e5tools.e5.tree import build_tree
from e5tools.errors import E5Error, FormatError
from e5tools.files import Buffer, check_size
from e5tools.flatbuffer import views
from e5tools.flatbuffer.locate import damage_node, read_buffer
from e5tools.flatbuffer.nodes import Node
from e5tools.flatbuffer.schema import Schema
from e5tools.flatbuffer.walk import walk
from e5tools.frozen import NOT_IN_JSON
from e5tools.memory import without_collection
from e5tools.regions import Region, tile
from e5tools.store.kinds import kind_by_name, kind_of, kind_to_try
from e5tools.store.loading import Opened, SchemaSource, Source, as_schema, opened, parse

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

    @property
    def explained(self) -> float:
        """The share of the bytes that are a field's or padding, from 0 to 1."""
        return 1 - sum(region.size for region in self.regions if region.kind in _UNEXPLAINED) / len(self.data)

    @property
    def damage(self) -> list[Region]:
        return [region for region in self.regions if region.damage]

    def at(self, offset: int) -> Region:
        if not 0 <= offset < len(self.data):
            raise E5Error(f"expected an offset below {len(self.data):#x}, found {offset:#x}", path=self.path)
        return self.regions[bisect.bisect_right(self.regions, offset, key=lambda region: region.offset) - 1]


@without_collection
def raw_tree(source: Source, *, schema: SchemaSource = None, parser: str = "native") -> RawTree:
    """Every table and slot of an E5 or of any other FlatBuffer; every field of an HWX or of MIL text.

    `parser` chooses what reads an E5: `native`, `construct` or `kaitai`. All give the same tree.
    """
    chosen = as_schema(schema)
    with opened(source) as file:
        kind = _kind(file)
        if kind not in ("e5", "flatbuffer"):
            return _other_tree(file, kind)
        layout, warnings = _layout(chosen) if kind == "e5" else (None, ())
        if layout:
            decoded = decode_by(parser, file.data, layout)
            program, node = build_program(decoded), build_tree(decoded).root
            synthetic, warnings = program.synthetic, program.warnings
        elif parser != "native":
            raise E5Error(f"the {parser} parser reads only E5 files, by a schema that has all their known fields")
        else:
            node, synthetic = _any_buffer(file.data, chosen, tolerant=False), _is_synthetic(file.data)
        return RawTree(file.path, kind, synthetic, warnings, views.plain_tree(node.children[0]), node)


@without_collection
def byte_map(source: Source, *, schema: SchemaSource = None, no_schema: bool = False) -> ByteMap:
    """What each byte of an E5, an HWX or any other FlatBuffer is for. Damage is marked, not raised."""
    chosen = as_schema(schema)
    with opened(source) as file:
        data, kind = file.data, _kind(file)
        if no_schema:
            node = _any_buffer(data, None, tolerant=False)
            kind = "e5" if has_magic(data) else "flatbuffer"
        elif kind == "hwx":
            from e5tools.hwx.regions import hwx_regions

            return ByteMap(file.path, kind, False, tuple(hwx_regions(data, tolerant=True)), data)
        elif kind in ("e5", "flatbuffer"):
            node = _tolerant_tree(data, kind, chosen)
        else:
            raise E5Error(f"expected an E5, an HWX or a FlatBuffer, found {kind}, which `e5dump inspect` reads")
        regions = tile(views.regions(node), data, views.MAX_PADDING)
        return ByteMap(file.path, kind, _is_synthetic(data), tuple(regions), data)


def _kind(file: Opened) -> str:
    """As `kind_to_try`, except that a FlatBuffer is only an E5 if its content or its name says so."""
    if kind_of(file.data) or kind_by_name(file.path or ""):
        return kind_to_try(file.data, file.path)
    if resembles_e5(file.data):
        return "e5"
    try:
        _any_buffer(file.data, None, tolerant=False)
    except FormatError:
        return kind_to_try(file.data, file.path)
    return "flatbuffer"


def _layout(schema: Schema | None) -> tuple[Layout | None, tuple[str, ...]]:
    try:
        return layout_of(schema), ()
    except UnboundError as error:
        return None, (f"{error.message}, so the file is read as a plain FlatBuffer",)


def _any_buffer(data: Buffer, schema: Schema | None, *, tolerant: bool) -> Node:
    check_size(len(data), MAX_SIZE * 8, "a FlatBuffer")
    return read_buffer(data[:], schema, tolerant=tolerant) if schema else walk(data[:])


def _tolerant_tree(data: Buffer, kind: str, schema: Schema | None) -> Node:
    layout = _layout(schema)[0] if kind == "e5" else None
    try:
        if layout:
            return build_tree(decode(data, layout, tolerant=True)).root
        return _any_buffer(data, schema, tolerant=True)
    except FormatError as error:
        error.offset = min(error.offset or 0, len(data) - 1)
        return damage_node("root", error)


def _is_synthetic(data: Buffer) -> bool:
    """By the bytes of the key, so that a damaged file, or one read by another schema, keeps its mark."""
    return data.find(len(SYNTHETIC_KEY).to_bytes(4, "little") + SYNTHETIC_KEY.encode() + b"\0") >= 0


def _other_tree(file: Opened, kind: str) -> RawTree:
    program = parse(file)
    tree: Any
    if program.kind == "hwx":
        from e5tools.hwx.regions import hwx_regions

        tree = {region.field: region.value for region in hwx_regions(file.data) if region.value is not None}
    elif program.kind == "mil":
        from e5tools.mil.listing import program_tree

        tree = program_tree(program)
    else:
        assert program.kind == "weights"
        tree = {"version": program.version, "records": [asdict(record) for record in program.records]}
    return RawTree(file.path, kind, False, program.warnings, tree)
