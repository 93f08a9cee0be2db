"""Makes the reference page of the HWX registers from `hwx.toml`, and escapes text for both reference pages."""

from __future__ import annotations

import re
from collections import Counter
from collections.abc import Iterable, Iterator, Mapping, Sequence
from itertools import groupby

from e5tools.core.errors import E5Error
from e5tools.core.files import StrPath
from e5tools.core.standing import STANDINGS, weakest
from e5tools.core.text import printable, redact
from e5tools.hwx.register_file import Chip, RegisterFile, bundled_registers
from e5tools.hwx.registers import Field, Register
from e5tools.models.store import as_registers

REGISTER_PAGE_NAME = "hwx-registers.md"
_HEAD = """<!-- Generated from schemas/hwx.toml by `e5dump schema docs`. Do not edit. -->
# HWX registers

A field's path is `tasks[<n>].<field>`. Addresses are in bytes, and bits count from 0. A default is what a register
holds in a task that leaves it out. [HWX programs](hwx.md) says how to name a field.

A `tested` field agrees with its source in Apple's output, an `observed` one was seen there, a `read` one is from
others' notes, and an `inferred` one follows from its neighbours or its values. No field of a chip stands higher than
the chip does in this table.
"""
_COLUMNS = ("Field", "Register", "Address", "Bits", "Default", "Standing", "Meaning and evidence")

ByChip = dict[str, tuple[Register, Field]]


def register_docs(*, schema: StrPath | None = None) -> str:
    """The reference page of the HWX registers in Markdown. `schema` is a copy of `hwx.toml`."""
    return register_page(chosen_registers(schema))


def chosen_registers(schema: StrPath | None) -> RegisterFile:
    chosen = bundled_registers() if schema is None else as_registers(schema)
    if chosen is None:
        raise E5Error("expected a copy of hwx.toml, found a FlatBuffers schema", path=str(schema))
    return chosen


def register_page(file: RegisterFile) -> str:
    lines = [_HEAD]
    lines += _table(
        ("Chip", "Standing", "Of its defaults", "Notes"), [[name, *chip[:3]] for name, chip in file.chips.items()]
    )
    lines += _table(("Source", "Is"), [*file.sources.items()])
    blocks: dict[str, dict[str, ByChip]] = {}
    counts: Counter[tuple[str, str]] = Counter()
    for chip in file.chips:
        for register in file.map_of(chip).at.values():
            for field in register.fields:
                name = field.name.partition("[")[0]
                blocks.setdefault(register.block, {}).setdefault(name, {}).setdefault(chip, (register, field))
                counts[name, chip] += 1
    for block, fields in blocks.items():
        rows = [_row(name, uses, file.chips, max(counts[name, c] for c in uses)) for name, uses in fields.items()]
        lines += [f"## {cell(block)}", "", *_table(_COLUMNS, rows)]
    tables = [[name, f"`{digest}`"] for name, digest in file.map_of(None).tables.items()]
    lines += ["## Activation tables", "", *_table(("Name", "Its SHA-256 starts with"), tables)]
    return redact("\n".join(lines))


def _table(head: Sequence[str], rows: Sequence[Sequence[str]]) -> Iterator[str]:
    yield f"| {' | '.join(head)} |\n{'|---' * len(head)}|"
    yield from (f"| {' | '.join(map(cell, row))} |" for row in rows)
    yield ""


def _row(name: str, uses: ByChip, chips: Mapping[str, Chip], count: int) -> list[str]:
    texts = {chip: _texts(register, field, chips[chip]) for chip, (register, field) in uses.items()}
    # An address always names its chips, so that the other columns need not.
    columns = [_by_chip({chip: row[n] for chip, row in texts.items()}, chips, always=n == 1) for n in range(4)]
    # A chip's own standing is left out where it only repeats that the whole chip is less well known.
    best = min((field.standing for _, field in uses.values()), key=STANDINGS.index)
    own = {
        chip: f.standing
        for chip, (_, f) in uses.items()
        if f.standing == best or f.standing != weakest(best, chips[chip].standing)
    }
    columns.append(_by_chip(own, chips, always=False))
    register, field = next(iter(uses.values()))
    members = {chip: ", ".join(f"{n} {label}" for n, label in (f.enum or {}).items()) for chip, (_, f) in uses.items()}
    is_harmless = field.mask & register.harmless == field.mask
    notes = (
        field.type,
        _by_chip(members, chips, always=False),
        field.doc,
        "It changes no result" if is_harmless else "",
        field.evidence and f"Evidence: {field.evidence}",
    )
    return [f"`{name}`" if count == 1 else f"`{name}[0..{count - 1}]`", *columns, ". ".join(filter(None, notes))]


def _texts(register: Register, field: Field, chip: Chip) -> tuple[str, ...]:
    doubt = f" ({register.default_standing})" if register.default_standing != chip.default_standing else ""
    default = "" if register.default is None else f"{field.read(register.default)}{doubt}"
    own = "" if register.name == field.name else f"`{register.name.partition('[')[0]}`"
    return own, f"{register.address:#x}", field.bits, default


def _by_chip(texts: Mapping[str, str], chips: Iterable[str], *, always: bool) -> str:
    if len(set(texts.values())) == 1 and not always:
        return next(iter(texts.values()))
    runs = ((text, list(run)) for text, run in groupby(chips, texts.get) if text)
    return ", ".join(f"{run[0]}{f'-{run[-1]}' if run[1:] else ''} {text}" for text, run in runs)


def cell(text: object) -> str:
    """Make `text` one line of Markdown in which nothing but code spans acts as markup."""
    parts = re.split(r"(`[^`|\n]*`)", printable(" ".join(str(text).split())))
    return "".join(part if index % 2 else _escape(part) for index, part in enumerate(parts))


def _escape(text: str) -> str:
    text = text.replace("&", "&amp;").replace("<", "&lt;")
    return re.sub(r"[\\`*|]|(?<![A-Za-z0-9])_|_(?![A-Za-z0-9])|^[#>~]|(?<=\])[(:]", r"\\\g<0>", text)
