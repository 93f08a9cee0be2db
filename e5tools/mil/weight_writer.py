"""Writes weight files of seeded noise, laid out as coremltools' `MILBlob` writer does."""

from __future__ import annotations

import math
import random
from collections.abc import Iterator, Sequence
from typing import BinaryIO, NamedTuple

from e5tools.core.files import MIB
from e5tools.mil.dtypes import BITS
from e5tools.mil.weight_file import ALIGNMENT, DTYPES, HEADER, RECORD, SENTINEL, VERSION

TYPE_CODES = {name: code for code, name in DTYPES.items()}
FIRST_OFFSET = ALIGNMENT

# The bits to keep and to set in a float's top byte. They hold its exponent, so every value is finite and small.
_TOP_BYTE = {
    "fp16": (0x8F, 0x20), "bf16": (0x80, 0x3D), "fp32": (0x80, 0x3D),
    "fp8e4m3fn": (0x8F, 0x10), "fp8e5m2": (0x8F, 0x20),
}  # fmt: skip
# The fp16 noise has four exponents from 2**-7 up, and a mantissa from 1 to 2, whose mean square is 7/3.
_FP16_RMS = math.sqrt(7 / 3 * sum(4.0**-exponent for exponent in range(4, 8)) / 4)


class Weight(NamedTuple):
    offset: int
    """The offset of its record, which is what a `BLOBFILE` names."""
    dtype: str
    elements: int
    fan_in: int = 0
    """If given, fp16 noise is scaled so that a sum over this many inputs keeps their magnitude."""

    @property
    def size(self) -> int:
        return -(-self.elements * BITS[self.dtype] // 8)

    @property
    def unused_bits(self) -> int:
        return -self.elements * BITS[self.dtype] % 8

    @property
    def end(self) -> int:
        return self.offset + ALIGNMENT + self.size


def next_offset(weights: Sequence[Weight]) -> int:
    """Where the record after `weights` starts."""
    return weights[-1].end + -weights[-1].end % ALIGNMENT if weights else FIRST_OFFSET


def write_weights(stream: BinaryIO, weights: Sequence[Weight], seed: str) -> None:
    stream.write(HEADER.pack(len(weights), VERSION))
    end = FIRST_OFFSET
    for weight in weights:
        fields = SENTINEL, TYPE_CODES[weight.dtype], weight.size, weight.offset + ALIGNMENT, weight.unused_bits
        stream.write(bytes(weight.offset - end) + RECORD.pack(*fields))
        stream.writelines(_noise(weight, random.Random(f"{seed}/{weight.offset}")))
        end = weight.end


def _noise(weight: Weight, generator: random.Random) -> Iterator[bytearray]:
    """Generate the bytes a piece at a time, since a weight can be larger than memory."""
    keep, put = _TOP_BYTE.get(weight.dtype, (0xFF, 0))
    table = bytes(byte & keep | put for byte in range(256))
    width = max(BITS[weight.dtype] // 8, 1)
    for start in range(0, weight.size, MIB):
        piece = bytearray(generator.randbytes(min(MIB, weight.size - start)))
        piece[width - 1 :: width] = piece[width - 1 :: width].translate(table)
        if start + MIB >= weight.size:
            piece[-1] &= 0xFF >> weight.unused_bits
        yield _scaled(piece, 1 / (_FP16_RMS * math.sqrt(weight.fan_in))) if weight.fan_in else piece


def _scaled(piece: bytearray, factor: float) -> bytearray:
    import numpy as np

    return bytearray((np.frombuffer(piece, "<f2").astype("f4") * np.float32(factor)).astype("<f2").tobytes())
