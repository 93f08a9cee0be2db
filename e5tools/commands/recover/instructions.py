"""Decodes ARM64 instructions, and turns each into a function that runs it on a `Machine`.

Operands are parsed from Capstone's text, which is much faster than reading its operand objects. An instruction that is
not modelled here makes the registers that it writes unknown.
"""

from __future__ import annotations

import re
from collections.abc import Callable, Iterator, Sequence
from functools import cache
from typing import Any, NamedTuple

import capstone

from e5tools.commands.recover.machine import CONDITIONS, LINK, SINK, SP, ZERO, DeadEnd, Machine, Untraceable

_OPERAND = re.compile(r"\[[^\]]*\]!?|\{[^}]*\}[^,]*|[^,\s][^,]*")
_BRANCHES = ("b", "bl", "cbz", "cbnz", "tbz", "tbnz")
UNDECODED = ".word"

Source = Callable[[Machine], int | None]
MASK64 = (1 << 64) - 1

_VECTOR_BITS = {"b": 8, "h": 16, "s": 32, "d": 64, "q": 128, "v": 128}
_EXTEND_BITS = {"b": 8, "h": 16, "w": 32, "x": 64}
_VECTOR = re.compile(r"[bhsdqv]\d+(\..*)?")

Step = Callable[[Machine], None]

# Pointers are never signed here, so signing, authenticating and stripping one all leave it as it is.
_NO_EFFECT = re.compile(r"nop|hint|bti|prfu?m|[di][ms]b|(?:pac|aut)[id]z?[ab](?:sp|z|1716)?|xpac\w+")
_TRANSFER = re.compile(r"(ld|st)(?:u?r|n?p|ap?r|lr)(s?)([bhw]?)")
_ACCESS_BYTES = {"b": 1, "h": 2, "w": 4}
_LOGICAL: dict[str, Callable[[int, int], int]] = {
    "and": lambda a, b: a & b, "orr": lambda a, b: a | b, "eor": lambda a, b: a ^ b,
    "bic": lambda a, b: a & ~b, "orn": lambda a, b: a | ~b, "eon": lambda a, b: a ^ ~b,
}  # fmt: skip
# Each function takes the destination's width in bits, and then the values of the other operands.
_COMPUTED: dict[str, Callable[..., int]] = {
    "mul": lambda n, a, b: a * b,
    "umull": lambda n, a, b: a * b,
    "smull": lambda n, a, b: signed(a, 32) * signed(b, 32),
    "umulh": lambda n, a, b: a * b >> 64,
    "madd": lambda n, a, b, c: c + a * b,
    "msub": lambda n, a, b, c: c - a * b,
    "umaddl": lambda n, a, b, c: c + a * b,
    "smaddl": lambda n, a, b, c: c + signed(a, 32) * signed(b, 32),
    "udiv": lambda n, a, b: a // b if b else 0,
    "lsl": lambda n, a, b: shifted("lsl", a, b % n, n),
    "lsr": lambda n, a, b: shifted("lsr", a, b % n, n),
    "asr": lambda n, a, b: shifted("asr", a, b % n, n),
    "ror": lambda n, a, b: shifted("ror", a, b % n, n),
    "ubfx": lambda n, a, low, width: (a >> low) % (1 << width),
    "sbfx": lambda n, a, low, width: signed(a >> low, width),
    "ubfiz": lambda n, a, low, width: a % (1 << width) << low,
    "sbfiz": lambda n, a, low, width: signed(a, width) << low,
}
# Each function takes the destination's width, its old value, and then the values of the other operands.
_INSERTED: dict[str, Callable[..., int]] = {
    "bfi": lambda n, old, a, low, width: old & ~((1 << width) - 1 << low) | a % (1 << width) << low,
    "bfxil": lambda n, old, a, low, width: old >> width << width | (a >> low) % (1 << width),
}
_OTHERWISE: dict[str, Callable[[int], int]] = {
    "csel": lambda a: a, "csinc": lambda a: a + 1, "csinv": lambda a: ~a, "csneg": lambda a: -a,
}  # fmt: skip
_ALIASED_SELECT = {"cset": "csinc", "cinc": "csinc", "csetm": "csinv", "cinv": "csinv", "cneg": "csneg"}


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
    """Decode each whole word of `code`. A word that is not an instruction gets the mnemonic `.word`."""
    for offset in range(0, len(code) - 3, 4):
        word = code[offset : offset + 4]
        for _, _, mnemonic, text in _disassembler(False).disasm_lite(word, address + offset):
            yield Instruction(address + offset, mnemonic, text)
            break
        else:
            yield Instruction(address + offset, UNDECODED, f"{int.from_bytes(word, 'little'):#010x}")


class Unmodelled(Exception):
    """The instruction has a form that is not computed, so what it writes becomes unknown."""


class Register(NamedTuple):
    reads: int | None
    """The number under which the register is read, or None for a vector register, whose value is never known."""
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
    """Make a function that reads a register or an immediate, shifts or extends it, and cuts it to `bits`."""
    plain, mask = _plain(operand, bits), (1 << bits) - 1
    if not modifier:
        return plain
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
    """Make two functions: one gives the address in `[base, offset]`, and one updates the base after the access."""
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


def compile_step(instruction: Instruction, word: bytes) -> Step:
    """Make a function that runs the instruction. Its caller must first set `next` to the following address."""
    name, operands = instruction.mnemonic, instruction.operands
    if _NO_EFFECT.fullmatch(name):
        return lambda m: None
    try:
        return _control(instruction) or _transfer(name, operands) or _arithmetic(name, operands)
    except Unmodelled:
        return _forget(instruction, word)


def _forget(instruction: Instruction, word: bytes) -> Step:
    written = [one.reg_name(number) for one in _disassembler(True).disasm(word, 0) for number in one.regs_access()[1]]
    numbers = [GENERAL[name].writes for name in written if name in GENERAL]
    sets_flags = "nzcv" in written or instruction.mnemonic.startswith(("fcmp", "fccmp"))

    def step(m: Machine) -> None:
        for number in numbers:
            m.x[number] = None
        if sets_flags:
            m.flags = m.operands = None

    return step


def _control(instruction: Instruction) -> Step | None:
    name, operands, target = instruction.mnemonic, instruction.operands, instruction.target
    if name in (UNDECODED, "udf", "brk"):

        def stop(m: Machine) -> None:
            raise DeadEnd if name == "brk" else Untraceable(f"no instruction at {m.pc:#x}")

        return stop
    if name in ("b", "bl", "b.al", "b.nv"):
        return lambda m: m.host.branch(m, target, call=name == "bl")
    if re.fullmatch(r"(?:br|blr|ret)(?:a[ab]z?)?", name):
        destination: Source = source(operands[0]) if operands else lambda m: m.x[LINK]
        return lambda m: m.host.branch(m, destination(m), call=name.startswith("blr"))
    if target is None:
        return None
    if name.startswith("b."):
        condition = CONDITIONS[name[2:]]
        return lambda m: m.host.branch(m, target, call=False) if m.holds(condition) else None
    value, number = source(operands[0]), register(operands[0]).writes
    mask = 1 << immediate(operands[1]) if name.startswith("tb") else -1

    def test_and_branch(m: Machine) -> None:
        if (found := value(m)) is not None:
            is_set = found & mask != 0
        elif not (is_set := m.choose()) and mask in (1, -1):
            # A failed check is often returned in the register that was just tested.
            m.x[number] = 0
        if is_set == name.endswith("nz"):
            m.host.branch(m, target, call=False)

    return test_and_branch


def _transfer(name: str, operands: list[str]) -> Step | None:
    if not (match := _TRANSFER.fullmatch(name)):
        return None
    direction, sign, suffix = match.groups()
    total = 2 if operands[1][0] not in "[#" else 1
    registers = [register(operand) for operand in operands[:total]]
    size = _ACCESS_BYTES.get(suffix, registers[0].bits // 8)
    address, write_back = memory(operands[total:])

    def store(m: Machine) -> None:
        if (start := address(m)) is not None:
            for index, held in enumerate(registers):
                m.store(start + index * size, size, None if held.reads is None else m.x[held.reads])
        write_back(m)

    def load(m: Machine) -> None:
        # The host may copy the machine during a read, so nothing changes until all have been made.
        start = address(m)
        values = [None if start is None else m.load(start + index * size, size) for index in range(total)]
        write_back(m)
        for held, value in zip(registers, values, strict=True):
            m.x[held.writes] = signed(value, 8 * size) % (1 << held.bits) if sign and value else value

    return load if direction == "ld" else store


def _arithmetic(name: str, operands: list[str]) -> Step:
    if not operands or operands[0] not in GENERAL:
        raise Unmodelled(name)
    first, *rest = operands
    bits = GENERAL[first].bits
    zero = "xzr" if bits == 64 else "wzr"
    if name in ("cmp", "cmn", "tst"):
        return _arithmetic({"cmp": "subs", "cmn": "adds", "tst": "ands"}[name], [zero, *operands])
    if name in ("neg", "negs", "mvn", "movn"):
        return _arithmetic({"neg": "sub", "negs": "subs"}.get(name, "orn"), [first, zero, *rest])
    if name in ("mov", "movz", "adr", "adrp"):
        return _assign(first, lambda n, a: a, [source(rest[0], rest[1:], bits)])
    if name[:3] in ("uxt", "sxt"):
        return _assign(first, lambda n, a: a, [source(rest[0], [name], bits)])
    if name == "movk":
        kept = ~(0xFFFF << (immediate(rest[1].split()[1]) if rest[1:] else 0))
        return _assign(first, lambda n, old, a: old & kept | a, [source(first), source(rest[0], rest[1:])])
    if name in _COMPUTED:
        return _assign(first, _COMPUTED[name], [source(operand) for operand in rest])
    if name in _INSERTED:
        return _assign(first, _INSERTED[name], [source(operand) for operand in operands])
    if name in _OTHERWISE or name in _ALIASED_SELECT:
        return _select(name, operands, zero)
    if name in ("ccmp", "ccmn"):
        return _conditional_compare(name, operands)
    operation = name.removesuffix("s")
    if operation not in ("add", "sub", *_LOGICAL):
        raise Unmodelled(name)
    left, right = source(rest[0]), source(rest[1], rest[2:], bits)
    if name != operation:
        return _set_flags(operation, first, left, right)
    if name in _LOGICAL:
        return _assign(first, lambda n, a, b: _LOGICAL[name](a, b), [left, right])
    return _assign(first, (lambda n, a, b: a + b) if name == "add" else lambda n, a, b: a - b, [left, right])


def _assign(destination: str, compute: Callable[..., int], sources: list[Source]) -> Step:
    _, number, bits = GENERAL[destination]
    mask = (1 << bits) - 1

    def step(m: Machine) -> None:
        values = [read(m) for read in sources]
        m.x[number] = None if None in values else compute(bits, *values) & mask

    return step


def _set_flags(operation: str, destination: str, left: Source, right: Source) -> Step:
    _, number, bits = GENERAL[destination]
    mask, top = (1 << bits) - 1, bits - 1

    def step(m: Machine) -> None:
        a, b = left(m), right(m)
        m.operands = None
        if a is None or b is None:
            m.x[number] = m.flags = None
            return
        if operation in _LOGICAL:
            result, carry, overflow = _LOGICAL[operation](a, b) & mask, 0, 0
        else:
            addend = b if operation == "add" else b ^ mask
            carry, result = divmod(a + addend + (operation == "sub"), mask + 1)
            overflow = ((a ^ result) & (addend ^ result)) >> top
            if operation == "sub" and bits == 64:
                m.operands = (a, b)
        m.x[number] = result
        m.flags = result >> top << 3 | (result == 0) << 2 | carry << 1 | overflow

    return step


def _conditional_compare(name: str, operands: list[str]) -> Step:
    if operands[3] not in CONDITIONS:
        raise Unmodelled(name)
    compare = _arithmetic(name[1:], operands[:2])
    otherwise, condition = immediate(operands[2]), CONDITIONS[operands[3]]

    def step(m: Machine) -> None:
        if m.holds(condition):
            compare(m)
        else:
            m.flags, m.operands = otherwise, None

    return step


def _select(name: str, operands: list[str], zero: str) -> Step:
    destination, *inputs, test = operands
    if test not in CONDITIONS:
        raise Unmodelled(name)
    condition, inverted = CONDITIONS[test], name in _ALIASED_SELECT
    if inverted:
        name, inputs = _ALIASED_SELECT[name], (inputs or [zero]) * 2
    chosen = _assign(destination, lambda n, a: a, [source(inputs[0])])
    otherwise = _assign(destination, lambda n, a: _OTHERWISE[name](a), [source(inputs[1])])
    return lambda m: chosen(m) if m.holds(condition) != inverted else otherwise(m)
