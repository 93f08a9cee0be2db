"""`Program`, the typed and frozen form of an E5, and the code that builds it from decoded values.

Ids are symbol indexes, lists are in file order, and sizes are in bytes.
"""

from __future__ import annotations

import re
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, ClassVar, Literal

from e5tools.core.display import Result
from e5tools.core.errors import LimitError
from e5tools.core.files import Buffer
from e5tools.core.frozen import EMPTY, NOT_IN_JSON, FrozenMap
from e5tools.core.memory import without_collection
from e5tools.core.standing import READ, TESTED, UNKNOWN
from e5tools.e5 import names
from e5tools.e5.records import NOTHING, Decoded, decode, table, tables
from e5tools.e5.schema import Layout, layout_of
from e5tools.flatbuffer.decode import Values, work_limit
from e5tools.flatbuffer.schema import Schema

OPERATION_NAME = re.compile(r"(.*)__Op([0-9]+)_(.*)", re.DOTALL)
_SIGN = 1 << 63
_MAX_WARNINGS = 100


@dataclass(frozen=True, slots=True)
class Platform:
    id: int
    chip: str | None


@dataclass(frozen=True, slots=True)
class Section:
    name: str
    size: int
    stored: bool


@dataclass(frozen=True, slots=True)
class Operand(Result):
    """A tensor or a surface. Only a tensor has a type, a shape, strides and a size."""

    id: int
    name: str
    kind: str
    """One of `tensor`, `surface` and `unknown`."""
    section: str | None
    offset: int
    """Where its buffer starts in that section."""
    dtype: str | None = None
    """The element type. It is None if the pair in `dtype_code` has no known name."""
    dtype_code: tuple[int, int] | None = None
    shape: tuple[int | None, ...] | None = None
    """An extent is None where it seems to be flexible."""
    strides: tuple[int, ...] | None = None
    size: int | None = None


@dataclass(frozen=True, slots=True)
class Operation(Result):
    id: int
    name: str
    opcode: int
    kind: str
    """The end of its name, such as `AneInference`."""
    backend: str
    """One of `ane`, `cpu`, `gpu`, `glue` (casts and the like) and `unknown`."""
    companion: str | None
    """The path of the file that has its code, relative to the folder of the E5."""
    entry: str | None
    inputs: tuple[int, ...]
    outputs: tuple[int, ...]
    inouts: tuple[int, ...]


@dataclass(frozen=True, slots=True)
class Block:
    operations: tuple[int, ...]
    inputs: tuple[int, ...]
    outputs: tuple[int, ...]
    inouts: tuple[int, ...]


@dataclass(frozen=True, slots=True)
class Function(Result):
    id: int
    name: str
    inputs: tuple[int, ...]
    outputs: tuple[int, ...]
    inouts: tuple[int, ...]
    operations: tuple[int, ...]
    """The operations of all its blocks."""
    blocks: tuple[Block, ...]

    @property
    def ports(self) -> list[tuple[str, int]]:
        """Each port's direction (`input`, `output` or `inout`) and operand."""
        lists = (("input", self.inputs), ("output", self.outputs), ("inout", self.inouts))
        return [(direction, operand) for direction, operands in lists for operand in operands]


@dataclass(frozen=True, slots=True)
class Program(Result):
    kind: ClassVar[Literal["e5"]] = "e5"

    path: str | None = field(compare=False)
    synthetic: bool
    """Whether it carries our writer's mark. A file without the mark need not be Apple's."""
    version: tuple[int, int]
    platform: Platform
    build_info: Mapping[str, str]
    sections: tuple[Section, ...]
    operands: tuple[Operand, ...]
    operations: tuple[Operation, ...]
    functions: tuple[Function, ...]
    extra: Mapping[str, object]
    """The values of the fields that the schema names and this class has no attribute for, by their paths."""
    new_slots: tuple[str, ...]
    """The slots in the file that the schema has no entry for. `e5tools.raw_tree` has their values."""
    warnings: tuple[str, ...]
    data: bytes = field(repr=False, metadata=NOT_IN_JSON)

    @property
    def source(self) -> str | None:
        """The path of the MIL, as it was on the machine that compiled it."""
        return self.build_info.get(names.SOURCE_KEY)


@without_collection
def parse_e5(data: Buffer, path: str | None = None, schema: Schema | None = None) -> Program:
    return build_program(decode(data, layout_of(schema)), path)


def build_program(decoded: Decoded, path: str | None = None) -> Program:
    layout, symbols = decoded.layout, decoded.symbols
    header = decoded.root["header"]
    sections = tuple(
        [Section(item.get("name", ""), item.get("size", 0), bool(item.get("stored"))) for item in decoded.sections]
    )
    warnings = [*decoded.doubts]
    operands, operations, functions = [], [], []
    build_info: dict[str, str] = {}
    for index, (_, record, role) in decoded.records.items():
        assert isinstance(record, Values)
        if role == "operand":
            operands.append(_operand(index, symbols[index], record, sections, layout, warnings))
        elif role == "operation":
            operations.append(_operation(index, record, decoded, warnings))
        elif role == "function":
            functions.append(_function(index, symbols[index], record))
        elif role == "build_info":
            _add_build_info(record, build_info, warnings)

    version = header.get("version_major", 0), header.get("version_minor", 0)
    if version != layout.version:
        known = "{}.{}".format(*layout.version)
        warnings.insert(0, f"version {version[0]}.{version[1]} is not the known {known}: fields may mean other things")
    platform = header.get("platform", 0)
    if platform not in names.CHIPS:
        warnings.append(f"platform {platform:#x} is no chip that is known here")
    new_slots: set[str] = set()
    for plan in decoded.plans:
        new_slots.update(plan.new_slots)
        warnings += plan.doubts
    _limit_work(decoded, operands, operations, functions)
    warnings += [message for message, _ in stray_references(decoded, operands, operations, functions)]
    warnings = list(dict.fromkeys(warnings))
    if len(warnings) > _MAX_WARNINGS:
        warnings[_MAX_WARNINGS:] = [f"and {len(warnings) - _MAX_WARNINGS:,} more warnings"]
    return Program(
        path,
        names.has_synthetic_mark(decoded.data),
        version,
        Platform(platform, names.CHIPS.get(platform)),
        FrozenMap(build_info),
        sections,
        tuple(operands),
        tuple(operations),
        tuple(functions),
        FrozenMap(_extra(decoded)) if layout.extra else EMPTY,
        tuple(sorted(new_slots)),
        tuple(warnings),
        decoded.data,
    )


def _operand(
    index: int,
    symbol: Values,
    record: Values,
    sections: tuple[Section, ...],
    layout: Layout,
    warnings: list[str],
) -> Operand:
    name, place, offset = symbol.get("name", ""), symbol.get("section", 0), symbol.get("offset", 0)
    section = sections[place].name if 0 <= place < len(sections) else None
    desc = table(record.get("desc"))
    role = layout.table_roles.get(desc.plan.table.name) if desc is not NOTHING else None
    if role == "SurfaceDesc":
        return Operand(index, name, "surface", section, offset)
    if role != "TensorDesc":
        warnings.append(f"operand {name} is of an unknown kind ({record.get('desc_type', 0)})")
        return Operand(index, name, "unknown", section, offset)
    pair = desc.get("dtype")
    code = None if pair is None else (pair.get("component_type", 0), pair.get("component_pack", 0))
    dtype = names.DTYPES.get(code) if code else None
    if code not in names.TESTED_DTYPES:
        standing = f"is taken for {dtype} by analogy" if dtype else "is unknown"
        warnings.append(f"element type {code} {standing}" if code else f"operand {name} has no element type")
    strides = desc.get("strides") or ()
    if strides and max(strides) >= _SIGN:
        strides = tuple(stride - 2 * _SIGN if stride >= _SIGN else stride for stride in strides)
    shape = desc.get("shape") or ()
    if not names.FLEXIBLE.isdisjoint(shape) or max(shape, default=0) >= _SIGN:
        warnings.append(f"operand {name} has the extent {max(shape):#x}, which is taken for a flexible one")
        shape = tuple(None if extent in names.FLEXIBLE or extent >= _SIGN else extent for extent in shape)
    return Operand(index, name, "tensor", section, offset, dtype, code, shape, strides, desc.get("size", 0))


def _operation(index: int, record: Values, decoded: Decoded, warnings: list[str]) -> Operation:
    name, opcode = decoded.symbols[index].get("name", ""), record.get("opcode", 0)
    frame = record.get("frame") or NOTHING
    known = decoded.layout.opcodes.get(opcode)
    parts = OPERATION_NAME.fullmatch(name)
    kind = parts[3] if parts else known or name.rpartition("_")[2]
    if known is None:
        warnings.append(f"opcode {opcode} ({kind}) is unknown, and so are its attributes")
    found = decoded.records.get(frame.get("attributes", 0))
    attributes = table(found.root) if found and found.role == "attributes" else NOTHING
    companion, entry = attributes.get("companion"), attributes.get("entry")
    return Operation(
        index,
        name,
        opcode,
        kind,
        names.BACKENDS.get(kind) or names.BACKENDS.get(known or "", "unknown"),
        companion if isinstance(companion, str) else None,
        entry if isinstance(entry, str) else None,
        *_lists(frame),
    )


def _lists(values: Values) -> tuple[tuple[int, ...], tuple[int, ...], tuple[int, ...]]:
    return values.get("inputs") or (), values.get("outputs") or (), values.get("inouts") or ()


def _function(index: int, symbol: Values, record: Values) -> Function:
    blocks = tuple([Block(block.get("operations") or (), *_lists(block)) for block in record.get("blocks") or ()])
    operations = tuple([operation for block in blocks for operation in block.operations])
    return Function(index, symbol.get("name", ""), *_lists(record), operations, blocks)


def _add_build_info(record: Values, build_info: dict[str, str], warnings: list[str]) -> None:
    for entry in record.get("entries") or ():
        key, value = entry.get("key") or "", entry.get("value") or ""
        if build_info.setdefault(key, value) != value:
            warnings.append(f"the build info has {key} twice; its other value is {value}")


def _limit_work(
    decoded: Decoded, operands: list[Operand], operations: list[Operation], functions: list[Function]
) -> None:
    """Refuse a file that refers to its operands so often that any listing of it would be huge."""
    sizes = {item.id: len(item.name) + len(item.section or "") + 8 * len(item.shape or ()) for item in operands}
    for user in operations:
        size = len(user.name) + len(user.companion or "") + len(user.entry or "")
        for target in user.inputs + user.outputs + user.inouts:
            size += sizes.get(target, 0) + len(user.name)
        sizes[user.id] = size
    work = sum(sizes.values())
    for function in functions:
        for target in function.inputs + function.outputs + function.inouts + function.operations:
            work += sizes.get(target, 0) + len(function.name)
    if work > work_limit(len(decoded.data)):
        raise LimitError("the file refers to its operands far more often than its size allows", offset=decoded.root.at)


def _extra(decoded: Decoded) -> Iterator[tuple[str, object]]:
    yield from _extra_in(decoded.root, "", decoded.layout)
    used: set[str] = set()
    for index, record in decoded.records.items():
        name = decoded.symbols[index].get("name", "")
        yield from _extra_in(table(record.root), f"{name}#{index}." if name in used else f"{name}.", decoded.layout)
        used.add(name)


def _extra_in(values: Values, prefix: str, layout: Layout) -> Iterator[tuple[str, object]]:
    for slot in values.plan.slots:
        if slot.field is None:
            continue
        value, path = values[slot.key], prefix + slot.field.name
        if isinstance(value, Values):
            yield from _extra_in(value, f"{path}.", layout)
        elif isinstance(value, tuple) and value and isinstance(value[0], Values):
            for index, item in enumerate(tables(value)):
                if item is not NOTHING:
                    yield from _extra_in(item, f"{path}[{index}].", layout)
        elif value is not None and (values.plan.table.name, slot.field.name) in layout.extra:
            yield path, _frozen(value)


def _frozen(value: Any) -> object:
    if isinstance(value, dict):
        return FrozenMap({key: _frozen(item) for key, item in value.items()})
    return tuple(_frozen(item) for item in value) if isinstance(value, tuple) else value


def stray_references(
    decoded: Decoded, operands: Sequence[Operand], operations: Sequence[Operation], functions: Sequence[Function]
) -> Iterator[tuple[str, str]]:
    """A message for each reference that leads to nothing of the right sort, and how sure it is to be a fault."""
    known = {operand.id for operand in operands}
    lists = [(item.name, item.inputs + item.outputs + item.inouts, TESTED) for item in operations]
    for function in functions:
        lists.append((function.name, function.inputs + function.outputs + function.inouts, TESTED))
        for block in function.blocks:
            lists += (function.name, block.inputs + block.outputs, TESTED), (function.name, block.inouts, READ)
    for name, targets, standing in lists:
        for target in () if known.issuperset(targets) else targets:
            if target in known:
                continue
            if target < len(decoded.symbols) and target not in decoded.records:
                symbol = str(decoded.symbols[target].get("name", ""))[:200]
                message = f"{name[:200]} refers to symbol {target} ({symbol}), of an unknown type: it may be an alias"
                yield message, UNKNOWN
            else:
                yield f"{name[:200]} refers to symbol {target}, which is no operand", standing
    known = {operation.id for operation in operations}
    for function in functions:
        for target in function.operations:
            if target not in known:
                yield f"{function.name[:200]} refers to symbol {target}, which is no operation", TESTED
