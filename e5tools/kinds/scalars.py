"""Reads and writes one stored number, for `patch`."""

from __future__ import annotations

import math
import re
import struct
from collections.abc import Mapping
from typing import NamedTuple

from e5tools.core.errors import E5Error
from e5tools.core.frozen import EMPTY
from e5tools.core.text import count

UNSIGNED, SIGNED, FLOAT, FLOAT_BITS, NAMED = "unsigned", "signed", "float", "float bits", "named"
_FLOATS = {16: "<e", 32: "<f", 64: "<d"}
_FRACTION_BITS = {16: 10, 32: 23, 64: 52}
_INTEGER = re.compile(r"[-+]?(?:0[xX][0-9a-fA-F]{1,32}|0[bB][01]{1,64}|([0-9]{1,40}))")


class Scalar(NamedTuple):
    offset: int
    size: int
    form: str = UNSIGNED
    """How the bits are read. `FLOAT_BITS` is a float that is shown in hex, and `NAMED` takes only one of `names`."""
    names: Mapping[str, int] = EMPTY
    shift: int = 0
    mask: int | None = None
    """Which bits belong to the number, after the shift. It is None if all of them do."""

    @property
    def bits(self) -> int:
        return (1 << 8 * self.size) - 1 if self.mask is None else self.mask

    def read(self, content: bytes) -> int | float | str:
        raw, width = int.from_bytes(content, "little") >> self.shift & self.bits, self.bits.bit_length()
        if self.form == FLOAT:
            return float(struct.unpack(_FLOATS[width], raw.to_bytes(width // 8, "little"))[0])
        if self.form == NAMED:
            return next((name for name, value in self.names.items() if value == raw), raw)
        return raw - (raw >> width - 1 << width) if self.form == SIGNED else raw

    def write(self, content: bytes, text: str) -> bytes:
        """Return `content` with the number's bits set to the value that `text` gives."""
        word = int.from_bytes(content, "little") & ~(self.bits << self.shift)
        return (word | self._encode(text.strip()) << self.shift).to_bytes(self.size, "little")

    def doubt(self, text: str) -> str | None:
        """A warning if the user gave a small integer for a float's bits, since they probably meant that number."""
        width, integer = self.bits.bit_length(), _INTEGER.fullmatch(text := text.strip())
        if self.form != FLOAT_BITS or not (integer and integer[1]) or not 0 < int(text) < 1 << _FRACTION_BITS[width]:
            return None
        number = struct.unpack(_FLOATS[width], int(text).to_bytes(width // 8, "little"))[0]
        return f"{text} is taken as a float's bits, which stand for {number:g}; for the number, write {text}.0"

    def _encode(self, text: str) -> int:
        width, integer = self.bits.bit_length(), _INTEGER.fullmatch(text)
        if text in self.names:
            value = self.names[text]
        elif self.form == FLOAT or (self.form == FLOAT_BITS and not integer):
            return _float_bits(text, width)
        elif integer and self.form != NAMED:
            value = int(text, 10 if integer[1] else 0)
        else:
            choices = [] if self.form == NAMED else ["an integer"]
            if self.names:
                choices.append(f"one of {', '.join(self.names)}")
            raise E5Error(f"expected {' or '.join(choices)}, found {text[:40]!r}")
        low = -(1 << width - 1) if self.form == SIGNED else 0
        if self.bits & self.bits + 1 and (value < 0 or value & ~self.bits):
            raise E5Error(f"{text} does not fit: the field has the bits {self.bits:#x}")
        if not low <= value <= low + self.bits:
            raise E5Error(f"{text} does not fit: the field has {count(width, 'bit')}, for {low} to {low + self.bits}")
        return value & self.bits


def _float_bits(text: str, width: int) -> int:
    try:
        number = float.fromhex(text) if "x" in text.lower() else float(text)
        packed = struct.pack(_FLOATS[width], number)
        if (number and not struct.unpack(_FLOATS[width], packed)[0]) or (
            math.isinf(number) and "inf" not in text.lower()
        ):
            raise OverflowError
    except ValueError:
        raise E5Error(f"expected a number, found {text[:40]!r}") from None
    except OverflowError:
        raise E5Error(f"{text[:40]} does not fit: the field is a float of {width} bits") from None
    return int.from_bytes(packed, "little")
