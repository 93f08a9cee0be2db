"""`disasm` of an HWX as text: the program as arithmetic, and then each task with its registers."""

from __future__ import annotations

import functools
from collections.abc import Iterator

import click

from e5tools.commands.console import PATH, Output, examples, schema_option, with_output
from e5tools.commands.disasm import FieldValue, ListedTask, TaskListing, Word
from e5tools.core.standing import STANDINGS, is_certain
from e5tools.core.terminal import Cell, Line, Span, warning_lines
from e5tools.core.text import count, shape_text
from e5tools.hwx.operands import Operand
from e5tools.hwx.registers import UNNAMED


def task_lines(listing: TaskListing) -> Iterator[Line]:
    caveat = Span(f" ({listing.caveat})" if listing.caveat else "", "yellow")
    chip = listing.target or "unknown chip"
    yield [Span(listing.path or "(bytes)", "bold"), f": {chip}, {count(len(listing.tasks), 'task')}", caveat]
    yield ""
    for task in listing.tasks:
        ports = "".join(f"  -> {write.port}" for write in task.writes if write.port is not None)
        yield [f"  {task.formula}", Span(ports, "cyan")]
    yield ""
    yield [
        Span("offset, register, word and fields. Names that follow a standing, such as [read], are not tested", "dim")
    ]
    for task in listing.tasks:
        yield ""
        yield from _summary_lines(task)
        yield from _register_lines(task)
    yield from warning_lines(listing.warnings)


def _summary_lines(task: ListedTask) -> Iterator[Line]:
    standing = f"  [{task.operation.standing}]" if _is_untested(task) else ""
    yield [Span(f"task {task.index}: {task.description}", "bold"), Span(standing, "yellow")]
    yield f"  {task.formula}"
    for gap in _gaps(task):
        yield [Span(f"  {gap}", "yellow")]
    for operand in (*task.reads, *task.writes):
        yield f"  {operand.role.replace('_', ' ')}: {operand_text(operand)}"


def _is_untested(task: ListedTask) -> bool:
    return not is_certain(task.operation.standing) and task.operation.kind != "unknown"


def _gaps(task: ListedTask) -> Iterator[str]:
    if task.operation.unexplained:
        yield f"not understood: {', '.join(task.operation.unexplained)}"
    yield from (f"not checked: {assumption}" for assumption in task.operation.assumptions)


def doubts(task: ListedTask) -> list[str]:
    """All that is not certain about what a task computes."""
    return [*([f"its meaning is {task.operation.standing}, not tested"] if _is_untested(task) else []), *_gaps(task)]


def operand_text(operand: Operand) -> str:
    parts = [f"{operand.port or operand.place}+{operand.offset:#x}"]
    if operand.role != "kernel" and operand.shape and operand.strides:
        parts += [f"{operand.dtype} {shape_text(operand.shape)}", f"strides {shape_text(operand.strides)}"]
    parts += [f"interleave {operand.interleave}"] if operand.interleave > 1 else []
    parts += ["transposed"] if operand.transposed else []
    parts += [f"stays at L2+{operand.l2_copy.offset:#x}"] if operand.l2_copy else []
    return ", ".join(parts)


def _register_lines(task: ListedTask) -> Iterator[Line]:
    yield [Span(f"  {task.offset:<#8x} {'header':<17} ", "dim"), header_text(task)]
    yield "  slots: " + (", ".join(f"{role}={slot}" for role, slot in task.slots.items()) or "none")
    block = None
    for word in task.words:
        if word.block not in (None, block):
            block = word.block
            yield [Span(f"  {block}", "cyan")]
        place = "default" if word.offset is None else f"{word.offset:#x}"
        yield [Span(f"  {place:<8} {word.address:<#8x} {word.value:08x} ", "dim"), *word_cells(word)]


def header_text(task: ListedTask) -> str:
    return ", ".join(f"{name}={_number(value)}" for name, value in task.header.items())


def word_cells(word: Word) -> list[Cell]:
    """A word's fields, grouped by their standings, and then its bits that have no name."""
    if word.block is None:
        return [Span(f"{word.name}={_number(word.value)}", "yellow")]
    return _cells(word.fields, word.unnamed_bits)


def _number(value: int) -> str:
    return f"{value:#x}" if value > 0xFFFF else str(value)


@functools.lru_cache(maxsize=1 << 12)
def _cells(fields: tuple[FieldValue, ...], unnamed_bits: int) -> list[Cell]:
    cells: list[Cell] = []
    for standing in STANDINGS:
        own = (field for field in fields if field.standing == standing)
        if texts := [f"{field.name}={field.value}" + (f" ({field.label})" if field.label else "") for field in own]:
            text = ", ".join(texts)
            cells += [f" {text} "] if is_certain(standing) else [Span(f" [{standing}] ", "dim"), f"{text} "]
    return cells + ([Span(f" {UNNAMED}={unnamed_bits:#x}", "yellow")] if unnamed_bits else [])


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

    First each task is given as a line of arithmetic. Then come its operands, its registers and their bit fields.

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
