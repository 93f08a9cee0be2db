"""Reads `schemas/hwx.toml`, or a user's copy of it. The top of that file describes its keys."""

from __future__ import annotations

import functools
import re
import tomllib
from collections.abc import Collection, Iterator
from pathlib import Path
from typing import Any, NamedTuple, TypeVar

from e5tools.core.errors import FormatError, LimitError, naming
from e5tools.core.files import MIB, StrPath, decode_text, packaged, read_bytes
from e5tools.core.standing import INFERRED, READ, STANDINGS, weakest
from e5tools.hwx.registers import FLOAT_FORMATS, Field, Register, RegisterMap
from e5tools.hwx.specs import GENERATIONS

MAX_SIZE = MIB
_MAX_COUNT, _MAX_REGISTERS = 256, 10_000
_CATEGORIES = ("structure", "layout", "weights", "unknown")
_FIELD_KEYS = ("bits", "enum", "type", "standing", "category", "usual", "evidence", "doc")
_REGISTER_KEYS = ("at", "fields", "default", "default_standing", "count", "harmless", *_FIELD_KEYS)
_INHERITED = ("standing", "category", "evidence")
# A field's path is `tasks[0].<name>`, where the words of the task's header lie too.
_TAKEN = "operation|number|flags|cycles|next_words|next_offset|slots|kernel_slots|length|packets|(reg|word)_0x.*"
_NAME = re.compile(rf"(?!(?:{_TAKEN})\Z)[A-Za-z_][A-Za-z0-9_]{{0,99}}")
_BITS = re.compile(r"\s*([0-9]{1,2})\s*(?:-\s*([0-9]{1,2})\s*)?")
_TYPE_NAMES = {dict: "a table", list: "a list", str: "text", int: "an integer"}

T = TypeVar("T")


class Chip(NamedTuple):
    standing: str
    default_standing: str
    doc: str
    harmless: dict[int, int]
    """For words that have no name: the mask of the bits that change no result, by address."""


def registers_path() -> Path:
    return packaged("schemas") / "hwx.toml"


@functools.cache
def bundled_registers() -> RegisterFile:
    return RegisterFile(registers_path().read_text("utf-8"))


def load_registers(path: StrPath) -> RegisterFile:
    with naming(path):
        return parse_registers(decode_text(read_bytes(path, MAX_SIZE, "a file of registers")))


def parse_registers(text: str) -> RegisterFile:
    """Read a user's copy, and check its entries for every chip at once."""
    file = RegisterFile(text, bundled_registers())
    for chip in file.chips:
        file.map_of(chip)
    return file


def _typed(value: object, of: type[T], where: str) -> T:
    if type(value) is not of:
        raise FormatError(f"expected {_TYPE_NAMES[of]}, found {_shown(value)}", field=where)
    return value


def _shown(value: object) -> str:
    if isinstance(value, int):
        return f"{value:#x}"[:40]
    return "nothing" if value is None else repr(value[:40]) if isinstance(value, str) else f"a {type(value).__name__}"


def _one_of(value: object, choices: Collection[str], where: str) -> str:
    if not isinstance(value, str) or value not in choices:
        raise FormatError(f"expected one of {', '.join(choices)}, found {_shown(value)}", field=where)
    return value


def _table(value: object, keys: Collection[str], where: str) -> dict[str, Any]:
    table: dict[str, Any] = _typed(value, dict, where)
    for key in table:
        _one_of(key, keys, where)
    return table


def _within(value: object, allowed: range, what: str, where: str) -> int:
    if (number := _typed(value, int, where)) not in allowed:
        raise FormatError(f"expected {what}, found {_shown(number)}", field=where)
    return number


def _name(name: str, where: str) -> str:
    if not _NAME.fullmatch(name):
        raise FormatError("expected a name of letters, digits and _, which a task's header does not use", field=where)
    return name


def _numbered(value: object, of: type[T], where: str) -> dict[int, T]:
    """A table whose keys are numbers."""
    found = {}
    for key, item in _typed(value, dict, where).items():
        if not re.fullmatch("0x[0-9a-fA-F]{1,8}|[0-9]{1,10}", key):
            raise FormatError(f"expected a number as the key, found {_shown(key)}", field=where)
        found[int(key, 16 if "x" in key else 10)] = _typed(item, of, f"{where}.{key}")
    return found


def _toml(text: str) -> dict[str, Any]:
    try:
        return tomllib.loads(text)
    except (ValueError, RecursionError) as error:
        place = re.fullmatch(r"(.*) \(at line (\d+), column (\d+)\)", str(error), re.DOTALL)
        message, line, column = (place[1], int(place[2]), int(place[3])) if place else (str(error), None, None)
        raise FormatError(f"expected TOML: {message}", line=line, column=column) from None


class RegisterFile:
    def __init__(self, text: str, base: RegisterFile | None = None) -> None:
        self.text = text
        self._base = base
        self._maps: dict[str | None, RegisterMap] = {}
        root = _table(_toml(text), ("chips", "sources", "tables", "enums", "registers"), "")
        known = [generation.name or "" for generation in GENERATIONS.values()]
        chips = _table(root.get("chips"), known, "chips")
        self.chips = {name: self._chip(entry, f"chips.{name}") for name, entry in chips.items()}
        self.sources, self._tables = (
            {name: _typed(text, str, f"{key}.{name}") for name, text in _typed(root.get(key, {}), dict, key).items()}
            for key in ("sources", "tables")
        )
        for name, digest in self._tables.items():
            if not re.fullmatch("[0-9a-f]{8,64}", digest):
                raise FormatError("expected 8 to 64 hex digits in lower case", field=f"tables.{name}")
        enums = _typed(root.get("enums", {}), dict, "enums")
        self._enums = {name: _numbered(entry, str, f"enums.{name}") for name, entry in enums.items()}
        self._blocks = _typed(root.get("registers"), dict, "registers")

    def map_of(self, chip: str | None) -> RegisterMap:
        """The registers of one chip. The map is empty for a chip that the file does not list."""
        if chip not in self._maps:
            registers = self._registers(chip) if chip is not None and chip in self.chips else []
            harmless = self.chips[chip].harmless if chip in self.chips else {}
            base = self._base.map_of(chip) if self._base else None
            self._maps[chip] = RegisterMap(registers, self._tables, harmless, base)
        return self._maps[chip]

    @staticmethod
    def _chip(value: object, where: str) -> Chip:
        entry = _table(value, Chip._fields, where)
        standing = _one_of(entry.get("standing", READ), STANDINGS, where)
        defaults = _one_of(entry.get("default_standing", standing), STANDINGS, where)
        harmless = _numbered(entry.get("harmless", {}), int, f"{where}.harmless")
        return Chip(standing, defaults, _typed(entry.get("doc", ""), str, where), harmless)

    def _for(self, chip: str, value: object, where: str) -> Any:
        """Choose this chip's value from one that may be given by chip."""
        if not isinstance(value, dict):
            return value
        order, found = list(self.chips), []
        for key, item in value.items():
            first, _, last = key.partition("-")
            low, high = (order.index(_one_of(name, order, where)) for name in (first, last or first))
            if low > high:
                raise FormatError(f"expected the earlier chip first, found {key}", field=where)
            found += [item] if low <= order.index(chip) <= high else []
        if len(found) > 1:
            raise FormatError(f"expected one value for {chip}, found {len(found)}", field=where)
        return found[0] if found else None

    def _registers(self, chip: str) -> list[Register]:
        by_address: dict[int, Register] = {}
        names: set[str] = set()
        for block, entries in self._blocks.items():
            for name, entry in _typed(entries, dict, f"registers.{block}").items():
                where = f"registers.{block}.{name}"
                for register in self._register(chip, block, name, _table(entry, _REGISTER_KEYS, where), where):
                    if other := by_address.get(register.address):
                        message = f"{other.name} is at {other.address:#x} on {chip} too; add the field to it"
                        raise FormatError(message, field=where)
                    own = {register.name, *(field.name for field in register.fields)}
                    if own & names:
                        raise FormatError(f"the name {min(own & names)} is used twice on {chip}", field=where)
                    by_address[register.address] = register
                    names |= own
                if len(by_address) > _MAX_REGISTERS:
                    raise LimitError(f"{chip} has over {_MAX_REGISTERS:,} registers", field=where)
        return list(by_address.values())

    def _register(self, chip: str, block: str, name: str, entry: dict[str, Any], where: str) -> Iterator[Register]:
        _typed(entry.get("at"), dict, f"{where}.at")
        if (at := self._for(chip, entry["at"], f"{where}.at")) is None:
            return
        address = _within(at, range(0, 1 << 26, 4), "a byte address that is a multiple of 4", f"{where}.at")
        if (default := self._for(chip, entry.get("default"), f"{where}.default")) is not None:
            _within(default, range(1 << 32), "a word of 32 bits", f"{where}.default")
        harmless = self._for(chip, entry.get("harmless"), f"{where}.harmless") or 0
        _within(harmless, range(1 << 32), "a mask of 32 bits", f"{where}.harmless")
        standing = self.chips[chip].default_standing
        standing = weakest(standing, _one_of(entry.get("default_standing", standing), STANDINGS, where))
        if "fields" in entry and (misplaced := entry.keys() & {"bits", "enum", "type"}):
            raise FormatError(f"expected {min(misplaced)} on one of its fields, since it has some", field=where)
        inherited = {key: entry[key] for key in _INHERITED if key in entry}
        fields = []
        for key, own in _typed(entry.get("fields", {}), dict, f"{where}.fields").items():
            place = f"{where}.fields.{key}"
            if "bits" not in _table(own, _FIELD_KEYS, place):
                raise FormatError('expected bits, such as "4" or "16-17"', field=place)
            fields += self._field(chip, key, address, inherited | own, place)
        fields = sorted(fields or self._field(chip, name, address, entry, where), key=lambda field: field.low)
        unnamed = 0xFFFFFFFF
        for field in fields:
            if field.mask & ~unnamed:
                other = next(other for other in fields if other.mask & field.mask)
                raise FormatError(f"{other.name} and {field.name} share bits on {chip}", field=where)
            unnamed &= ~field.mask
        count = _within(entry.get("count", 1), range(1, _MAX_COUNT + 1), f"1 to {_MAX_COUNT}", f"{where}.count")
        for index in range(count if fields else 0):
            step, at = f"[{index}]" if "count" in entry else "", address + 4 * index
            placed = tuple(field._replace(name=field.name + step, address=at) for field in fields)
            yield Register(_name(name, where) + step, block, at, placed, unnamed, default, standing, harmless)

    def _field(self, chip: str, name: str, address: int, entry: dict[str, Any], where: str) -> list[Field]:
        """A list with the field, or an empty one if this chip lacks it."""
        if (bits := self._for(chip, entry.get("bits", "0-31"), f"{where}.bits")) is None:
            return []
        found = _BITS.fullmatch(str(bits) if type(bits) is int and 0 <= bits < 32 else _typed(bits, str, where))
        if not found or not (low := int(found[1])) <= (high := int(found[2] or low)) < 32:
            raise FormatError(f'expected bits from 0 to 31, such as "4" or "16-17", found {_shown(bits)}', field=where)
        if (of := entry.get("type")) is not None and _one_of(of, FLOAT_FORMATS, where) != f"fp{high + 1 - low}":
            raise FormatError(f"{of} does not have {high + 1 - low} bits", field=where)
        enum, standing = (self._for(chip, entry.get(key), f"{where}.{key}") for key in ("enum", "standing"))
        standing = weakest(self.chips[chip].standing, _one_of(standing or INFERRED, STANDINGS, f"{where}.standing"))
        category = _one_of(entry.get("category", _CATEGORIES[0]), _CATEGORIES, f"{where}.category")
        members = None if enum is None else self._enums[_one_of(enum, self._enums, f"{where}.enum")]
        evidence, doc = (_typed(entry.get(key, ""), str, f"{where}.{key}") for key in ("evidence", "doc"))
        listed = _typed(self._for(chip, entry.get("usual"), f"{where}.usual") or [], list, f"{where}.usual")
        usual = tuple(_typed(value, int, f"{where}.usual") for value in listed)
        place = address, low, high + 1 - low
        return [Field(_name(name, where), *place, standing, category, members, of, usual, evidence, doc)]
