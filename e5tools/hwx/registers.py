"""The registers of one chip, and their values in one task. `register_file.py` reads them from `schemas/hwx.toml`."""

from __future__ import annotations

import struct
from collections.abc import Collection, Iterator, Mapping
from dataclasses import dataclass
from typing import NamedTuple

FLOAT_FORMATS = {"fp16": "<e", "fp32": "<f"}
UNNAMED = "unnamed_bits"
"""Below a register's name: its bits that are in no field."""


class Field(NamedTuple):
    name: str
    address: int
    low: int
    width: int
    standing: str
    category: str
    enum: Mapping[int, str] | None
    type: str | None
    """A key of `FLOAT_FORMATS`."""
    evidence: str
    doc: str

    @property
    def mask(self) -> int:
        return (1 << self.width) - 1 << self.low

    @property
    def bits(self) -> str:
        return str(self.low) if self.width == 1 else f"{self.low}-{self.low + self.width - 1}"

    def read(self, word: int) -> int:
        return word >> self.low & (1 << self.width) - 1

    def number(self, value: int) -> float:
        if self.type is None:
            return value
        return float(struct.unpack(FLOAT_FORMATS[self.type], value.to_bytes(self.width // 8, "little"))[0])

    def label(self, value: int) -> str | None:
        """What a value stands for."""
        return f"{self.number(value):g}" if self.type else self.enum.get(value) if self.enum else None


@dataclass(frozen=True, eq=False)
class Register:
    name: str
    block: str
    address: int
    fields: tuple[Field, ...]
    """From the lowest bit up."""
    unnamed: int
    """The mask of the bits that are in no field."""
    default: int | None
    default_standing: str


class RegisterMap:
    def __init__(self, registers: Collection[Register], tables: Mapping[str, str], base: RegisterMap | None) -> None:
        """A field that a user's copy has renamed is still found by its name in `base`."""
        self.at = {register.address: register for register in sorted(registers, key=lambda item: item.address)}
        self.defaults = {at: register.default for at, register in self.at.items() if register.default is not None}
        own = {field.name: field for register in registers for field in register.fields}
        self.fields: Mapping[str, Field] = {**base.fields, **own} if base else own
        self.tables = tables
        """The start of each activation table's SHA-256, by its name."""
        self.spans: dict[str, range] = {}
        """The addresses from each block's first register to its last, with room for unnamed ones after it."""
        for at, register in (base or self).at.items():
            self.spans[register.block] = range(self.spans.get(register.block, [at])[0], at + 0x100)


class Values:
    """The registers of one task: the last word written to each, or else its default."""

    def __init__(self, registers: RegisterMap, written: Mapping[int, int]) -> None:
        self.registers = registers
        self.written = written
        self.words = {**registers.defaults, **written}

    def get(self, name: str) -> int | None:
        """None where the chip has no such field, or the task leaves it out and its default is not known."""
        field = self.registers.fields.get(name)
        word = None if field is None else self.words.get(field.address)
        return None if field is None or word is None else field.read(word)

    def label(self, name: str) -> str | None:
        return None if (value := self.get(name)) is None else self.registers.fields[name].label(value)

    def number(self, name: str, otherwise: float) -> float:
        return otherwise if (value := self.get(name)) is None else self.registers.fields[name].number(value)

    def named(self) -> dict[str, int]:
        return {
            field.name: field.read(self.words[address])
            for address, register in self.registers.at.items()
            if address in self.words
            for field in register.fields
        }

    def others(self, block: str, understood: Collection[str]) -> Iterator[str]:
        """What the task sets in a block, apart from the `understood` fields."""
        span, known = self.registers.spans.get(block, ()), self.registers.fields
        for address, word in self.written.items():
            if word and address in span:
                for field in (known[name] for name in understood if name in known):
                    word &= ~field.mask if field.address == address else -1
                register = self.registers.at.get(address)
                for field in register.fields if register and word else ():
                    if word & field.mask:
                        yield f"{field.name}={field.read(word)}"
                if rest := word & (register.unnamed if register else -1):
                    yield (
                        f"{register.name}.{UNNAMED}={rest:#x}" if register else f"{unnamed_register(address)}={rest:#x}"
                    )


def unnamed_register(address: int) -> str:
    return f"reg_{address:#x}"
