"""Reads types and constants from their protobuf messages, into the objects that the parser makes from text."""

from __future__ import annotations

import math
import struct
from collections.abc import Iterable, Iterator
from itertools import islice
from typing import Any

from e5tools.core.errors import FormatError, LimitError
from e5tools.core.frozen import FrozenMap
from e5tools.mil import scanner
from e5tools.mil.dtypes import BITS
from e5tools.mil.listing import literal_text
from e5tools.mil.program import Blob, Type, Value

DTYPES = {
    1: "bool", 2: "string", 10: "fp16", 11: "fp32", 12: "fp64", 13: "bf16", 21: "int8", 22: "int16", 23: "int32",
    24: "int64", 25: "int4", 31: "uint8", 32: "uint16", 33: "uint32", 34: "uint64", 35: "uint4", 36: "uint2",
    37: "uint1", 38: "uint6", 39: "uint3", 40: "fp8e4m3fn", 41: "fp8e5m2",
}  # fmt: skip
_FORMATS = {
    "bool": "?", "fp16": "e", "fp32": "f", "fp64": "d", "int8": "b", "int16": "h", "int32": "i", "int64": "q",
    "uint8": "B", "uint16": "H", "uint32": "I", "uint64": "Q",
}  # fmt: skip
# Each of these types is stored as the high half of a wider one.
_HALVES = {"bf16": "fp32", "fp8e5m2": "fp16"}
_ELEMENTS_A_PART = 16
_ROW = 1024
"""A longer row of numbers is kept as `Numbers`."""


class Values:
    """Reads the types and constants of one file, within MIL's limit on its parts."""

    def __init__(self) -> None:
        self.warnings: dict[str, None] = {}
        self.plain_scalars = False
        """Whether a scalar is `T` rather than `tensor<T, []>`. Protobuf has one form for both."""
        self._types: dict[tuple[bytes, bool], Type] = {}
        self._parts = 0

    def warn(self, message: str) -> None:
        self.warnings[message] = None

    def spend(self, parts: int) -> None:
        self._parts += parts
        if self._parts > scanner.MAX_ITEMS:
            raise LimitError(f"the program has over {scanner.MAX_ITEMS:,} parts")

    def tensor(self, dtype: str, *shape: int | None) -> Type:
        return Type("tensor", (Type(dtype), shape)) if shape or not self.plain_scalars else Type(dtype)

    def type(self, message: Any) -> Type:
        key = message.SerializeToString(), self.plain_scalars
        if key not in self._types:
            self._types[key] = self._type(message)
        return self._types[key]

    def _type(self, message: Any) -> Type:
        match message.WhichOneof("choice"):
            case "tensorType":
                return self._tensor_type(message.tensorType)
            case "listType":
                return Type("list", (self.type(message.listType.type), _extent(message.listType.length)))
            case "tupleType":
                return Type("tuple", tuple(map(self.type, message.tupleType.types)))
            case "dictionaryType":
                parts = message.dictionaryType
                return Type("dict", (self.type(parts.keyType), self.type(parts.valueType)))
            case "stateType":
                return Type("state", (self.type(message.stateType.wrappedType),))
        self.warn("a type is missing or of an unknown kind, and is shown as `unknown`")
        return Type("unknown", (None,))

    def _tensor_type(self, message: Any) -> Type:
        dtype = DTYPES.get(message.dataType, f"type_{message.dataType}")
        if message.dataType not in DTYPES:
            self.warn(f"element type {message.dataType} is unknown")
        if message.rank < 0 or any(axis.unknown.variadic for axis in message.dimensions):
            return Type("tensor", (Type(dtype), None))
        if message.rank != len(message.dimensions):
            self.warn(f"a tensor of rank {message.rank} has {len(message.dimensions)} extents")
        shape = tuple(map(_extent, message.dimensions))
        if not message.attributes:
            return self.tensor(dtype, *shape)
        named = {key: literal_text(self.value(item).literal) for key, item in sorted(message.attributes.items())}
        return Type("tensor", (Type(dtype), shape), FrozenMap(named))

    def value(self, message: Any) -> Value:
        self.spend(1)
        of = self.type(message.type)
        if message.HasField("blobFileValue"):
            return Value(of, Blob(message.blobFileValue.fileName, message.blobFileValue.offset))
        given = message.immediateValue
        match given.WhichOneof("choice"):
            case "tensor":
                return Value(of, self._elements(given.tensor, of))
            case "tuple" | "list" as kind:
                return Value(of, tuple(self.value(item).literal for item in getattr(given, kind).values))
            case "dictionary":
                pairs = given.dictionary.values
                return Value(
                    of, tuple((self.value(pair.key).literal, self.value(pair.value).literal) for pair in pairs)
                )
        self.warn("a constant has no content, or content of an unknown kind, and is shown as empty")
        return Value(of, ())

    def _elements(self, message: Any, of: Type) -> Any:
        stored = message.WhichOneof("choice")
        elements: Any = getattr(message, stored).values if stored else ()
        dtype, shape, count = of.dtype or "", of.shape, len(elements)
        if shape is not None and len(shape) > scanner.MAX_DEPTH:
            raise LimitError(f"the program nests over {scanner.MAX_DEPTH} deep")
        extents = None if shape is None or None in shape else [extent or 0 for extent in shape]
        wanted = None if extents is None else math.prod(extents)
        if stored == "bytes" and dtype in BITS:
            count = _count(len(elements), dtype, wanted)
            elements = _unpacked(elements, dtype)
        elif stored in ("ints", "longInts") and dtype.startswith("uint") and dtype in BITS:
            # These fields are signed, so the upper half of the range is stored as negative.
            elements = (number % (1 << BITS[dtype]) if number < 0 else number for number in elements)
        if extents is None or count != wanted or not count:
            extents = [count]  # `check` tells of a length that does not fit the type, as it does for text
        elif not extents:
            return next(iter(elements))
        rows = sum(math.prod(extents[:depth]) for depth in range(len(extents)))
        self.spend(rows + count // _ELEMENTS_A_PART)
        return _nested(iter(elements), extents, numeric=stored not in ("strings", "bools") and dtype != "bool")


def _extent(message: Any) -> int | None:
    return message.constant.size if message.HasField("constant") else None


def _nested(elements: Iterator[Any], shape: list[int], numeric: bool) -> Any:
    if len(shape) > 1:
        return tuple(_nested(elements, shape[1:], numeric) for _ in range(shape[0]))
    if shape[0] <= _ROW or not numeric:
        return tuple(islice(elements, shape[0]))
    runs = (islice(elements, min(_ROW, left)) for left in range(shape[0], 0, -_ROW))
    return scanner.Numbers(",".join(",".join(map(repr, run)) for run in runs))


def _count(size: int, dtype: str, wanted: int | None) -> int:
    bits = BITS[dtype]
    if wanted is not None and size == (wanted * bits + 7) // 8:
        return wanted
    if bits >= 8 and size * 8 % bits:
        raise FormatError(f"expected whole elements of {dtype} in a constant, found {size:,} bytes")
    return size * 8 // bits


def _unpacked(data: bytes, dtype: str) -> Iterable[int | float]:
    if dtype in _FORMATS:
        return (number for (number,) in struct.iter_unpack(f"<{_FORMATS[dtype]}", data))
    if dtype in _HALVES:
        size, wide = BITS[dtype] // 8, struct.Struct(f"<{_FORMATS[_HALVES[dtype]]}")
        return (wide.unpack(bytes(size) + data[at : at + size])[0] for at in range(0, len(data), size))
    return map(_fp8e4m3fn, data) if dtype == "fp8e4m3fn" else _bit_fields(data, BITS[dtype], dtype.startswith("int"))


def _fp8e4m3fn(byte: int) -> float:
    exponent, fraction = byte >> 3 & 15, byte & 7
    size = math.ldexp(fraction + 8, exponent - 10) if exponent else math.ldexp(fraction, -9)
    return math.nan if byte & 0x7F == 0x7F else -size if byte & 0x80 else size


def _bit_fields(data: bytes, bits: int, signed: bool) -> Iterator[int]:
    """Unpack integers narrower than a byte. They lie end to end from the lowest bit, so `bits` bytes hold eight."""
    mask, sign = (1 << bits) - 1, signed << bits - 1
    for at in range(0, len(data), bits):
        group = int.from_bytes(data[at : at + bits], "little")
        for shift in range(0, 8 * bits, bits):
            yield ((group >> shift & mask) ^ sign) - sign
