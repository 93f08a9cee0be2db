"""The registers of one chip, and their values in one task. `register_file.py` reads them from `schemas/hwx.toml`."""

from __future__ import annotations

import functools
import hashlib
import struct
from collections.abc import Collection, Iterator, Mapping
from dataclasses import dataclass
from typing import NamedTuple

FLOAT_FORMATS = {"fp16": "<e", "fp32": "<f"}
UNNAMED = "unnamed_bits"
"""What the bits of a register that are in no field are called, as in `mac_config.unnamed_bits`."""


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
    usual: tuple[int, ...]
    """Values with which results are right although the field is ignored."""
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
        """The number or the name that a value stands for."""
        return f"{self.number(value):g}" if self.type else self.enum.get(value) if self.enum else None

    def setting(self, word: int) -> str:
        """The field and its value in this word, as `patch` takes them."""
        value = self.read(word)
        return f"{self.name}={self.label(value) if self.type else value}"


@dataclass(frozen=True, eq=False)
class Register:
    name: str
    block: str
    address: int
    fields: tuple[Field, ...]
    """Its fields, from the lowest bit up."""
    unnamed: int
    """The mask of the bits that are in no field."""
    default: int | None
    default_standing: str
    harmless: int
    """The mask of the bits that change no result."""


class RegisterMap:
    def __init__(
        self,
        registers: Collection[Register],
        tables: Mapping[str, str],
        harmless: Mapping[int, int],
        base: RegisterMap | None,
    ) -> None:
        """`base` is the bundled map. It supplies what a user's copy has renamed or lacks."""
        self.at = {register.address: register for register in sorted(registers, key=lambda item: item.address)}
        self.defaults = {at: register.default for at, register in self.at.items() if register.default is not None}
        self.fields = {field.name: field for register in registers for field in register.fields}
        self.usual = [field for field in self.fields.values() if field.usual]
        self.harmless = {**harmless, **{at: register.harmless for at, register in self.at.items()}}
        """The mask of the bits that change no result, by address."""
        self.tables = tables
        """The start of each activation table's SHA-256, by its name."""
        self.spans: dict[str, range] = {}
        """The addresses from each block's first register to its last, with room for unnamed ones after it."""
        for at, register in (base or self).at.items():
            self.spans[register.block] = range(self.spans.get(register.block, [at])[0], at + 0x100)
        self.assumed: Mapping[int, int] = self.defaults
        """The word that is taken for each register that a task leaves out."""
        if base:
            self.fields, self.assumed = base.fields | self.fields, base.defaults | self.defaults
            self.usual += base.usual
            self.harmless |= {at: mask | self.harmless.get(at, 0) for at, mask in base.harmless.items()}

    def table_name(self, table: bytes) -> str | None:
        """The name of an activation table that is known by its hash."""
        digest = hashlib.sha256(table).hexdigest()
        return next((name for name, start in self.tables.items() if digest.startswith(start)), None)


@functools.lru_cache(maxsize=1 << 14)
def _unexplained(registers: RegisterMap, modelled: frozenset[str], address: int, word: int) -> tuple[str, ...]:
    odd = word & ~registers.harmless.get(address, 0)
    for field in registers.usual:
        if field.address == address:
            odd = odd & ~field.mask if field.read(word) in field.usual else odd | field.mask
    for field in registers.fields.values() if odd else ():
        if field.address == address and field.name.partition("[")[0] in modelled:
            odd &= ~field.mask
    if (register := registers.at.get(address)) is None:
        return (f"{unnamed_register(address)}={odd:#x}",) if odd else ()
    named = tuple(field.setting(word) for field in register.fields if odd & field.mask)
    return (*named, f"{register.name}.{UNNAMED}={odd & register.unnamed:#x}") if odd & register.unnamed else named


@functools.lru_cache(maxsize=1 << 12)
def _named(register: Register, word: int) -> dict[str, int]:
    return {field.name: field.read(word) for field in register.fields}


class Values:
    """The registers of one task: the last word written to each, or else its default."""

    def __init__(self, registers: RegisterMap, written: Mapping[int, int]) -> None:
        self.registers = registers
        self.written = written
        self.words = {**registers.assumed, **written}

    def get(self, name: str) -> int | None:
        """A field's value, or None if the chip has no such field, or if it is left out and has no known default."""
        field = self.registers.fields.get(name)
        if field is None or (word := self.words.get(field.address)) is None:
            return None
        return word >> field.low & (1 << field.width) - 1

    def label(self, name: str) -> str | None:
        return None if (value := self.get(name)) is None else self.registers.fields[name].label(value)

    def setting(self, name: str) -> str:
        field = self.registers.fields.get(name)
        return field.setting(self.words[field.address]) if field and field.address in self.words else f"no {name}"

    def number(self, name: str, otherwise: float) -> float:
        return otherwise if (value := self.get(name)) is None else self.registers.fields[name].number(value)

    def named(self) -> dict[str, int]:
        found: dict[str, int] = {}
        for address, register in self.registers.at.items():
            if address in self.words:
                found |= _named(register, self.words[address])
        return found

    def unexplained(self, modelled: frozenset[str], idle: Collection[str]) -> Iterator[str]:
        """The settings that may change the result, other than those of the `modelled` fields and the `idle` blocks."""
        skipped = [self.registers.spans.get(block, range(0)) for block in idle]
        for address, word in self.written.items():
            if (found := _unexplained(self.registers, modelled, address, word)) and not any(
                address in span for span in skipped
            ):
                yield from found


def unnamed_register(address: int) -> str:
    return f"reg_{address:#x}"
