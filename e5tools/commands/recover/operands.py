"""Operands, turned from Capstone's text into functions of the machine's state."""

from __future__ import annotations

import re
from collections.abc import Callable, Sequence
from typing import NamedTuple

from e5tools.commands.recover.decode import immediate
from e5tools.commands.recover.machine import LINK, SINK, SP, ZERO, Machine

Source = Callable[[Machine], int | None]
MASK64 = (1 << 64) - 1

_VECTOR_BITS = {"b": 8, "h": 16, "s": 32, "d": 64, "q": 128, "v": 128}
_EXTEND_BITS = {"b": 8, "h": 16, "w": 32, "x": 64}
_VECTOR = re.compile(r"[bhsdqv]\d+(\..*)?")


class Unmodelled(Exception):
    """The instruction has a form that is not computed, so what it writes becomes unknown."""


class Register(NamedTuple):
    reads: int | None
    """The number to read; None for a vector register."""
    writes: int
    bits: int


GENERAL = {
    **{f"x{number}": Register(number, number, 64) for number in range(31)},
    **{f"w{number}": Register(number, number, 32) for number in range(31)},
    "fp": Register(29, 29, 64), "lr": Register(LINK, LINK, 64),
    "sp": Register(SP, SP, 64), "wsp": Register(SP, SP, 32),
    "xzr": Register(ZERO, SINK, 64), "wzr": Register(ZERO, SINK, 32),
}  # fmt: skip


def register(name: str) -> Register:
    if name in GENERAL:
        return GENERAL[name]
    if _VECTOR.fullmatch(name):
        return Register(None, SINK, _VECTOR_BITS[name[0]])
    raise Unmodelled(name)


def signed(value: int, bits: int) -> int:
    value &= (1 << bits) - 1
    return value - (1 << bits) if value >> (bits - 1) else value


def shifted(how: str, value: int, amount: int, bits: int) -> int:
    if how == "lsl":
        return value << amount
    if how == "ror":
        return value >> amount | value << (bits - amount)
    return (signed(value, bits) if how == "asr" else value) >> amount


def source(operand: str, modifier: Sequence[str] = (), bits: int = 64) -> Source:
    """A register or an immediate, after its shift or extension, cut to `bits`."""
    if not modifier:
        return _plain(operand, bits)
    plain, mask = _plain(operand, bits), (1 << bits) - 1
    how, _, amount_text = modifier[0].partition(" ")
    amount = immediate(amount_text) if amount_text else 0
    if how in ("lsl", "lsr", "asr", "ror"):
        return lambda m: None if (value := plain(m)) is None else shifted(how, value, amount, bits) & mask
    if how[:3] not in ("uxt", "sxt"):
        raise Unmodelled(how)
    width = _EXTEND_BITS[how[3]]
    if how[0] == "s":
        return lambda m: None if (value := plain(m)) is None else signed(value, width) << amount & mask
    return lambda m: None if (value := plain(m)) is None else value % (1 << width) << amount & mask


def _plain(operand: str, bits: int) -> Source:
    if operand.startswith("#"):
        try:
            constant = immediate(operand) % (1 << bits)
        except ValueError:
            raise Unmodelled(operand) from None
        return lambda m: constant
    number, _, width = register(operand)
    if number is None:
        return lambda m: None
    mask = (1 << min(width, bits)) - 1
    return lambda m: None if (value := m.x[number]) is None else value & mask


def memory(operands: Sequence[str]) -> tuple[Source, Callable[[Machine], None]]:
    """The address in `[base, offset]`, and what updates the base once the access is over."""
    first = operands[0]
    if not first.startswith("["):
        return source(first), lambda m: None
    base, *offset = first.strip("[]!").split(", ")
    address = _sum(base, offset)
    if len(operands) == 1 and not first.endswith("!"):
        return address, lambda m: None
    number = register(base).writes
    updated = _sum(base, operands[1:]) if len(operands) > 1 else address

    def write_back(m: Machine) -> None:
        m.x[number] = updated(m)

    return address, write_back


def _sum(base: str, offset: Sequence[str]) -> Source:
    start = source(base)
    if not offset:
        return start
    distance = source(offset[0], offset[1:])
    return lambda m: None if (a := start(m)) is None or (b := distance(m)) is None else (a + b) & MASK64
