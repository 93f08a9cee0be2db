"""Instructions, from Capstone. Its text is parsed, which is much faster than its operand objects."""

from __future__ import annotations

import re
from collections.abc import Iterator
from functools import cache
from typing import Any, NamedTuple

import capstone

_OPERAND = re.compile(r"\[[^\]]*\]!?|\{[^}]*\}[^,]*|[^,\s][^,]*")
_BRANCHES = ("b", "bl", "cbz", "cbnz", "tbz", "tbnz")
UNDECODED = ".word"


class Instruction(NamedTuple):
    address: int
    mnemonic: str
    text: str
    """The operands as Capstone prints them."""

    @property
    def operands(self) -> list[str]:
        return _OPERAND.findall(self.text)

    @property
    def target(self) -> int | None:
        """Where a direct branch or call leads."""
        if self.mnemonic in _BRANCHES or self.mnemonic.startswith("b."):
            return immediate(self.operands[-1])
        return None


def immediate(operand: str) -> int:
    return int(operand.removeprefix("#"), 0)


@cache
def _disassembler(detail: bool) -> Any:
    engine = capstone.Cs(capstone.CS_ARCH_ARM64, capstone.CS_MODE_ARM)
    engine.detail = detail
    return engine


def decode(code: bytes, address: int) -> Iterator[Instruction]:
    """Every whole word of `code`. One that is no instruction comes as data."""
    for offset in range(0, len(code) - 3, 4):
        word = code[offset : offset + 4]
        for _, _, mnemonic, text in _disassembler(False).disasm_lite(word, address + offset):
            yield Instruction(address + offset, mnemonic, text)
            break
        else:
            yield Instruction(address + offset, UNDECODED, f"{int.from_bytes(word, 'little'):#010x}")


def written_registers(word: bytes) -> list[str]:
    """The registers that one instruction changes, with `nzcv` for the flags."""
    return [
        instruction.reg_name(register)
        for instruction in _disassembler(True).disasm(word, 0)
        for register in instruction.regs_access()[1]
    ]
