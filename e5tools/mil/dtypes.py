"""MIL's element types, whose names the whole toolkit uses."""

from __future__ import annotations

BITS = {
    "bool": 8, "fp16": 16, "bf16": 16, "fp32": 32, "fp64": 64, "fp8e4m3fn": 8, "fp8e5m2": 8,
    "int4": 4, "int8": 8, "int16": 16, "int32": 32, "int64": 64,
    "uint1": 1, "uint2": 2, "uint3": 3, "uint4": 4, "uint6": 6,
    "uint8": 8, "uint16": 16, "uint32": 32, "uint64": 64,
}  # fmt: skip
FLOATS = ("fp16", "bf16", "fp32", "fp64", "fp8e4m3fn", "fp8e5m2")


def item_size(dtype: str | None) -> int | None:
    """The bytes in one element; None for an unknown type, or one of less than a byte."""
    return BITS.get(dtype or "", 0) // 8 or None


def packed_size(dtype: str | None, elements: int) -> int:
    """The bytes that this many elements take in a weight file, or 0 for an unknown type."""
    return (elements * BITS.get(dtype or "", 0) + 7) // 8


def array_type(dtype: str) -> str:
    """numpy's name for an element type. A type that numpy lacks becomes a wider one that holds all its values."""
    if dtype in FLOATS:
        return {"fp16": "float16", "fp64": "float64"}.get(dtype, "float32")
    return dtype if BITS[dtype] >= 8 else "uint8" if dtype.startswith("u") else "int8"
