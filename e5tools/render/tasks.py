"""`disasm` of an HWX as text: a task's description, then a line for each of its registers."""

from __future__ import annotations

import functools
from collections.abc import Iterator

from e5tools.analysis.tasks import TaskListing
from e5tools.hwx.model import Task
from e5tools.hwx.registers import UNNAMED, Register, unnamed_register
from e5tools.hwx.task_regions import framing_members, writes_of
from e5tools.render.marks import warning_lines
from e5tools.render.terminal import Cell, Line, Span
from e5tools.standing import STANDINGS, is_certain
from e5tools.text import count


def task_lines(listing: TaskListing) -> Iterator[Line]:
    caveat = Span(f" ({listing.caveat})" if listing.caveat else "", "yellow")
    chip = listing.target or "unknown chip"
    yield [Span(listing.path or "(bytes)", "bold"), f": {chip}, {count(len(listing.tasks), 'task')}", caveat]
    yield [
        Span("offset, register, word and fields. Names that follow a standing, such as [read], are not tested", "dim")
    ]
    for task in listing.tasks:
        standing = task.operation.standing
        doubt = "" if is_certain(standing) or task.operation.kind == "unknown" else f"  [{standing}]"
        yield ""
        yield [Span(f"task {task.index}: {task.description}", "bold"), Span(doubt, "yellow")]
        yield from _register_lines(task._task)
    yield from warning_lines(listing.warnings)


def _register_lines(task: Task) -> Iterator[Line]:
    end = task.offset + 4 * len(task.header)
    header = (item for item in framing_members(task) if item.region.offset < end and item.region.value is not None)
    words = ", ".join(f"{item.step[1:]}={_number(item.region.value)}" for item in header)
    yield [Span(f"  {task.offset:<#8x} {'header':<17} ", "dim"), words]
    yield "  slots: " + (", ".join(f"{role}={slot}" for role, slot in task.slots.items()) or "none")
    registers = task._scope.registers
    rows = [(address, f"{at:#x}", word) for at, address, word, _ in writes_of(task)]
    written = {address for address, _, _ in rows}
    rows += [(address, "default", word) for address, word in registers.defaults.items() if address not in written]
    block = None
    for address, place, word in sorted(rows, key=lambda row: row[0]):
        register = registers.at.get(address)
        if register and register.block != block:
            block = register.block
            yield [Span(f"  {block}", "cyan")]
        named = _cells(register, word) if register else [Span(f"{unnamed_register(address)}={_number(word)}", "yellow")]
        yield [Span(f"  {place:<8} {address:<#8x} {word:08x} ", "dim"), *named]


def _number(value: object) -> str:
    return f"{value:#x}" if isinstance(value, int) and value > 0xFFFF else str(value)


@functools.lru_cache(maxsize=1 << 12)
def _cells(register: Register, word: int) -> list[Cell]:
    cells: list[Cell] = []
    for standing in STANDINGS:
        values = [(field, field.read(word)) for field in register.fields if field.standing == standing]
        texts = [
            f"{field.name}={value}" + (f" ({label})" if (label := field.label(value)) else "")
            for field, value in values
        ]
        if texts:
            cells += [" ", Span("" if is_certain(standing) else f"[{standing}] ", "dim"), ", ".join(texts), " "]
    return cells + ([Span(f" {UNNAMED}={word & register.unnamed:#x}", "yellow")] if word & register.unnamed else [])
