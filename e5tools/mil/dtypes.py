"""MIL's element types, whose names the whole toolkit uses."""

from __future__ import annotations

BITS = {
    "bool": 8, "fp16": 16, "bf16": 16, "fp32": 32, "fp64": 64, "fp8e4m3fn": 8, "fp8e5m2": 8,
    "int4": 4, "int8": 8, "int16": 16, "int32": 32, "int64": 64,
    "uint1": 1, "uint2": 2, "uint3": 3, "uint4": 4, "uint6": 6,
    "uint8": 8, "uint16": 16, "uint32": 32, "uint64": 64,
}  # fmt: skip


def item_size(dtype: str | None) -> int | None:
    """The bytes in one element; None for an unknown type, or one of less than a byte."""
    return BITS.get(dtype or "", 0) // 8 or None
