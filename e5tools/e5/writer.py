"""Writes synthetic E5 files with the `flatbuffers` Builder.

The order of writing is fitted to the offsets published for one real file. Where the content of a real file
is unknown, what is written here is made up, and says nothing of Apple's compiler.
"""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

from flatbuffers import Builder

from e5tools import __version__
from e5tools.core.errors import E5Error
from e5tools.e5 import names
from e5tools.e5.schema import bundled_schema, layout_of, number

_DTYPE_CODES = {name: code for code, name in names.DTYPES.items()}
_COMPANIONS = {
    "AneInference": ("ane", "model.anehash"),
    "CpuInference": ("classic_cpu", "model.espresso.net"),
    "BnnsCpuInference": ("bnns", "bnns_program.bnnsir"),
}
# This value is made up. In a symbol that is not an operand, descriptor_offset is only known not to be zero.
_NO_DESCRIPTOR = 0xFFFFFFFF
# This many zeros stand in for the unknown fields of a real function and a real Neural Engine operation.
_FUNCTION_FILLER, _ANE_FILLER = 56, 44
_IN_ORDER = True
_OFFSET = 0
"""Given as a width, this says that the field is an offset."""
_PREPEND = {_OFFSET: "UOffsetTRelative", 1: "Uint8", 2: "Uint16", 4: "Uint32", 8: "Uint64"}
# The published offsets leave some widths open. Of those fields, these are written with 8 bytes.
_WIDE = {("Section", "permissions"), ("Symbol", "slot_3")}


@dataclass(frozen=True)
class TensorSpec:
    name: str
    dtype: str
    shape: tuple[int, ...]
    strides: tuple[int, ...]
    size: int


@dataclass(frozen=True)
class OperationSpec:
    kind: str
    """The name of a member of the schema's enum `Opcode`."""
    inputs: tuple[str, ...]
    outputs: tuple[str, ...]
    inouts: tuple[str, ...] = ()


@dataclass(frozen=True)
class FunctionSpec:
    name: str
    inputs: tuple[TensorSpec, ...]
    outputs: tuple[TensorSpec, ...]
    operations: tuple[OperationSpec, ...]
    inouts: tuple[TensorSpec, ...] = ()
    intermediates: tuple[TensorSpec, ...] = ()


def companion_path(function: str, kind: str) -> str | None:
    """The path of an operation's companion file, relative to the folder of the E5."""
    if kind not in _COMPANIONS:
        return None
    folder, file = _COMPANIONS[kind]
    return f"{function}/{function}_{folder}/{file}"


def write_e5(functions: Sequence[FunctionSpec], platform: int, build_info: Mapping[str, str]) -> bytes:
    """The bytes of an E5 whose build info marks it as synthetic."""
    mark = {names.SYNTHETIC_KEY: f"written by e5tools {__version__}, not by Apple's compiler"}
    return encode_unmarked(functions, platform, {**build_info, **mark})


def encode_unmarked(functions: Sequence[FunctionSpec], platform: int, build_info: Mapping[str, str]) -> bytes:
    """An E5 without the mark, for comparing with published offsets. Such a file must never reach a user."""
    image = _Image()
    for function in functions:
        image.add_function(function)
    image.add_symbol("build_info", image.other_type, "__build_info__", _build_info_record(build_info))
    return image.encode(platform)


class _Buffer:
    """A Builder that takes its slots and widths from the schema."""

    def __init__(self) -> None:
        self.builder: Any = Builder(256)

    def string(self, text: str) -> int:
        return int(self.builder.CreateString(text.encode("utf-8", "surrogateescape")))

    def vector(self, items: Sequence[int], width: int = 8) -> int:
        self.builder.StartVector(width or 4, len(items), width or 4)
        for item in reversed(items):
            getattr(self.builder, "Prepend" + _PREPEND[width])(item)
        return int(self.builder.EndVector())

    def table(self, of: str, in_order: bool = False, /, **values: int) -> int:
        """Write a table. Unless `in_order`, the widest fields go first and then the highest slots, as with flatc."""
        schema = bundled_schema()
        fields = []
        for field in schema.tables[of].fields:
            if field.name in values:
                width = schema.inline_size(field.type) if field.type.kind == "scalar" else _OFFSET
                fields.append((8 if (of, field.name) in _WIDE else width, field.slot, field.name))
        order = list(values)
        fields.sort(key=lambda item: order.index(item[2]) if in_order else -(item[0] or 4) * 0x10000 - item[1])
        self.builder.StartObject(len(schema.tables[of].fields))
        for width, slot, name in fields:
            getattr(self.builder, f"Prepend{_PREPEND[width]}Slot")(slot, values[name], 0)
        return int(self.builder.EndObject())

    def record(self, root: int) -> bytes:
        self.builder.FinishSizePrefixed(root)
        return bytes(self.builder.Output())


def _tensor_record(tensor: TensorSpec) -> bytes:
    if tensor.dtype not in _DTYPE_CODES:
        raise E5Error(f"{tensor.name} has the type {tensor.dtype}, whose code in an E5 is not known")
    if not all(0 <= value < 1 << 64 for value in (*tensor.shape, *tensor.strides, tensor.size)):
        raise E5Error(f"{tensor.name} is too large for the 64-bit fields of an E5")
    out = _Buffer()
    shape, strides = out.vector(tensor.shape), out.vector(tensor.strides)
    empty, per_axis = out.vector((), 4), out.vector([1] * len(tensor.shape))
    family, pack = _DTYPE_CODES[tensor.dtype]
    dtype = out.table("DataType", component_type=family, component_pack=pack)
    desc = out.table(
        "TensorDesc", _IN_ORDER,
        shape=shape, strides=strides, dtype=dtype, slot_4=empty, size=tensor.size, slot_6=per_axis,
    )  # fmt: skip
    tag = number(bundled_schema(), "OperandKind", "TensorDesc")
    return out.record(out.table("OperandDesc", desc_type=tag, desc=desc))


def _attributes_record(function: str, kind: str) -> bytes:
    out = _Buffer()
    fields = {}
    if path := companion_path(function, kind):
        fields = {"companion": out.string(path), "entry": out.string(path.split("/")[-2])}
    if kind == "AneInference":
        out.builder.Prep(4, _ANE_FILLER)
        out.builder.Pad(_ANE_FILLER)
    elif kind == "BnnsCpuInference":
        fields["slot_0"] = 2
    return out.record(out.table(f"{kind}Attrs", **fields))


def _build_info_record(build_info: Mapping[str, str]) -> bytes:
    out = _Buffer()
    entries = [
        out.table("KeyValuePair", _IN_ORDER, key=out.string(key), value=out.string(value))
        for key, value in build_info.items()
    ]
    return out.record(out.table("BuildInfo", entries=out.vector(entries, _OFFSET)))


class _Symbol(NamedTuple):
    name: str
    type: int
    section: str
    offset: int
    """For an operand, the offset of its buffer. For others, an offset into the record of symbol `record_of`."""
    record_of: int


class _Image:
    """Gathers the symbols, records and buffers of a file before any offset is known."""

    def __init__(self) -> None:
        self._layout = layout_of(None)
        self._symbols: list[_Symbol] = []
        self._records: dict[str, dict[int, bytes]] = {self._layout.descriptors: {}, "__text__": {}, "__const__": {}}
        self._buffers: dict[str, int] = {}
        # The types of blocks, frames and the build info are unpublished, and may be that of attributes.
        self.other_type = number(bundled_schema(), "SymbolType", "Attributes")

    def add_symbol(self, name: str, kind: int, section: str, record: bytes) -> int:
        index = len(self._symbols)
        self._records.setdefault(section, {})[index] = record
        self._symbols.append(_Symbol(name, kind, section, 0, index))
        return index

    def add_function(self, function: FunctionSpec) -> None:
        ids: dict[str, int] = {}
        # Where a real file keeps its states is unknown.
        groups = {
            "extern_in": function.inputs + function.inouts,
            "extern_out": function.outputs,
            "data": function.intermediates,
        }
        for group, tensors in groups.items():
            section = f"__{group}_{function.name}__"
            for tensor in tensors:
                index = ids[tensor.name] = len(self._symbols)
                start = self._buffers.get(section, 0)
                self._buffers[section] = start + tensor.size
                self._records[self._layout.descriptors][index] = _tensor_record(tensor)
                self._symbols.append(_Symbol(tensor.name, self._layout.operand, section, start, index))
        operations = [
            self._add_operation(function.name, position, operation, ids)
            for position, operation in enumerate(function.operations)
        ]
        out = _Buffer()
        out.builder.Pad(_FUNCTION_FILLER)
        ports = [
            [ids[tensor.name] for tensor in tensors] for tensors in (function.inputs, function.outputs, function.inouts)
        ]
        block = out.table("Block", operations=out.vector(operations), **_lists(out, *ports))
        record = out.record(out.table("Function", blocks=out.vector([block], _OFFSET), **_lists(out, *ports)))
        self._add_inner(f"{function.name}__block_0")
        self.add_symbol(function.name, self._layout.function, "__text__", record)

    def _add_inner(self, name: str) -> None:
        """Add a symbol that points into the record of the next symbol."""
        self._symbols.append(_Symbol(name, self.other_type, "__text__", 16, len(self._symbols) + 1))

    def _add_operation(self, function: str, position: int, operation: OperationSpec, ids: dict[str, int]) -> int:
        name, opcode = f"{function}__Op{position}_{operation.kind}", number(bundled_schema(), "Opcode", operation.kind)
        record = _attributes_record(function, operation.kind)
        attributes = self.add_symbol(f"{name}__op_attrs", self.other_type, "__const__", record)
        out = _Buffer()
        lists = [[ids[item] for item in group] for group in (operation.inputs, operation.outputs, operation.inouts)]
        frame = out.table("KernelArgFrame", attributes=attributes, **_lists(out, *lists))
        self._add_inner(f"{name}__arg_frame")
        record = out.record(out.table("Kernel", opcode=opcode, frame=frame))
        return self.add_symbol(name, self._layout.operation, "__text__", record)

    def encode(self, platform: int) -> bytes:
        starts: dict[int, int] = {}
        contents: dict[str, bytearray] = {}
        for section, records in self._records.items():
            content = contents[section] = bytearray()
            for index, record in reversed(records.items()):
                starts[index] = len(content)
                content += record
        if max(self._buffers.values(), default=0) >> 64:
            raise E5Error("the tensors are too large for the 64-bit fields of an E5")
        *first, last = contents
        order = {name: index for index, name in enumerate([*first, *self._buffers, last])}

        out = _Buffer()
        major, minor = self._layout.version
        header = out.table(
            "Header", magic=self._layout.magic, version_major=major, version_minor=minor, platform=platform
        )
        sections = []
        for name in order:
            size = len(contents[name]) if name in contents else self._buffers[name]
            stored = {"stored": 1, "data_index": list(contents).index(name)} if name in contents else {}
            label = out.string(name)
            sections.append(out.table("Section", name=label, type=1, permissions=name != last, size=size, **stored))
        section_vector = out.vector(sections, _OFFSET)
        symbols = []
        for symbol in self._symbols:
            start, is_operand = starts[symbol.record_of], symbol.type == self._layout.operand
            fields = {
                "offset": symbol.offset + (0 if is_operand else start),
                "descriptor_offset": start if is_operand else _NO_DESCRIPTOR,
            }
            label, place = out.string(symbol.name), order[symbol.section]
            symbols.append(out.table("Symbol", name=label, type=symbol.type, section=place, slot_3=1, **fields))
        symtab = out.table("Symtab", symbols=out.vector(symbols, _OFFSET))
        data = [out.table("SectionData", bytes=out.builder.CreateByteVector(item)) for item in contents.values()]
        data_vector = out.vector(data, _OFFSET)
        out.builder.Finish(
            out.table("Program", header=header, sections=section_vector, symtab=symtab, section_data=data_vector)
        )
        return bytes(out.builder.Output())


def _lists(out: _Buffer, *lists: Sequence[int]) -> dict[str, int]:
    names_and_lists = zip(("inputs", "outputs", "inouts"), lists, strict=True)
    return {name: out.vector(items) for name, items in names_and_lists if items}
