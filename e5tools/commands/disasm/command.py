"""`disasm` of an HWX as text: a task's description, then a line for each of its registers."""

from __future__ import annotations

import functools
from collections.abc import Iterator

import click

from e5tools.commands.console import PATH, Output, examples, schema_option, with_output
from e5tools.commands.disasm import TaskListing
from e5tools.core.standing import STANDINGS, is_certain
from e5tools.core.terminal import Cell, Line, Span, warning_lines
from e5tools.core.text import count
from e5tools.hwx.program import Task
from e5tools.hwx.regions import framing_members, writes_of
from e5tools.hwx.registers import UNNAMED, Register, unnamed_register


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
        yield from _register_lines(task.stored)
    yield from warning_lines(listing.warnings)


def _register_lines(task: Task) -> Iterator[Line]:
    end = task.offset + 4 * len(task.header)
    header = (item for item in framing_members(task) if item.region.offset < end and item.region.value is not None)
    words = ", ".join(f"{item.step[1:]}={_number(item.region.value)}" for item in header)
    yield [Span(f"  {task.offset:<#8x} {'header':<17} ", "dim"), words]
    yield "  slots: " + (", ".join(f"{role}={slot}" for role, slot in task.slots.items()) or "none")
    registers = task.procedure.registers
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


@click.command(
    "disasm",
    epilog=examples(
        "e5dump disasm model.hwx",
        "e5dump disasm Espresso --symbol E5RT_FB::Symbol::Verify",
        "e5dump disasm Espresso --symbol '*E5RT_FB::*Desc::Verify*'",
    ),
)
@click.argument("file", type=PATH)
@click.option("--task", "tasks", type=int, multiple=True, metavar="N", help="Of an HWX, list only this task.")
@click.option("--symbol", metavar="PATTERN", help="The functions of a library to list.")
@click.option("--arch", type=click.Choice(["arm64e", "arm64"]), help="The slice of a universal library.")
@schema_option
@with_output
def command(
    output: Output, file: str, tasks: tuple[int, ...], symbol: str | None, arch: str | None, schema: str | None
) -> None:
    """List an HWX's tasks, or a library's functions.

    Each task says what it computes, above its registers and their bit fields.

    An ARM64 library needs --symbol. Calls show their demangled targets, and a FlatBuffers verifier shows the
    slots that it checks. A PATTERN is a part of a name, a glob or a regular expression, demangled or not.
    """
    if symbol is None:
        _tasks(output, file, tasks, arch, schema)
        return
    if tasks or schema:
        raise click.UsageError("--task and --schema are for an HWX, and --symbol is for a library.")
    from e5tools.commands.recover import disassemble
    from e5tools.commands.recover.text import disassembly_lines

    disassembly = disassemble(file, symbol, architecture=arch)
    output.result(lambda: disassembly, lambda: disassembly_lines(disassembly))


def _tasks(output: Output, file: str, tasks: tuple[int, ...], arch: str | None, schema: str | None) -> None:
    from e5tools.commands.disasm import NotAnHwx, disassemble_tasks

    if arch:
        raise click.UsageError("Missing option '--symbol', which --arch goes with.")
    try:
        listing = disassemble_tasks(file, tasks=tasks, schema=schema)
    except NotAnHwx as error:
        error.message += "; for a library, name its functions with --symbol"
        raise
    output.result(lambda: listing, lambda: task_lines(listing))
