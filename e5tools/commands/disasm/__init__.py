"""`disasm` of an HWX: what each task computes, with all its registers."""

from __future__ import annotations

import functools
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, replace
from itertools import takewhile
from typing import Any

from e5tools.core.display import Result
from e5tools.core.errors import E5Error
from e5tools.core.files import is_folder
from e5tools.core.frozen import FrozenMap
from e5tools.hwx.dataflow import Flow, flows_of
from e5tools.hwx.operands import Operand
from e5tools.hwx.operations import Operation
from e5tools.hwx.program import Task
from e5tools.hwx.regions import framing_members, writes_of
from e5tools.hwx.registers import Register, unnamed_register
from e5tools.hwx.specs import generation_of
from e5tools.kinds.file import File
from e5tools.kinds.hwx import HwxFile
from e5tools.models.store import SchemaSource, Source, Store


@dataclass(frozen=True, slots=True)
class FieldValue:
    name: str
    value: int
    label: str | None
    """The name or the number that the value stands for."""
    standing: str


@dataclass(frozen=True, slots=True)
class Word(Result):
    """One register of a task: a word that it writes, or the default of one that it leaves out."""

    address: int
    name: str
    block: str | None
    """None for a register that has no name."""
    value: int
    offset: int | None
    """Where the file holds it, or None for a default."""
    default_standing: str | None
    """For a default, how well that is known."""
    fields: tuple[FieldValue, ...]
    unnamed_bits: int
    """The bits that it sets outside all named fields."""


@dataclass(frozen=True)
class ListedTask(Result):
    index: int
    offset: int
    size: int
    description: str
    formula: str
    operation: Operation
    reads: tuple[Operand, ...]
    writes: tuple[Operand, ...]
    header: Mapping[str, int]
    slots: Mapping[str, int]
    fields: Mapping[str, int]
    registers: Mapping[str, int]
    words: tuple[Word, ...]
    """Its registers in the order of their addresses."""


@dataclass(frozen=True)
class TaskListing(Result):
    path: str | None
    target: str | None
    caveat: str | None
    """What is not checked for this chip."""
    tasks: tuple[ListedTask, ...]
    warnings: tuple[str, ...]


class NotAnHwx(E5Error):
    """The file is of no known kind, and may be a library."""


def disassemble_tasks(source: Source, *, tasks: Iterable[int] = (), schema: SchemaSource = None) -> TaskListing:
    """List all tasks of an HWX, or those numbered in `tasks`. `source` may be a folder that holds one."""
    with Store(schema) as store:
        file = _hwx(store, source := store.locate(source))
        listing = listing_of(file, tasks)
        warnings = (*listing.warnings, *store.passed_over(source))
        return replace(listing, path=store.shown(file.path), warnings=store.shown(warnings))


def listing_of(file: HwxFile, tasks: Iterable[int] = ()) -> TaskListing:
    """The same as `disassemble_tasks`, for a file that is open already."""
    program, wanted = file.program, list(tasks)
    if wrong := [index for index in wanted if index not in range(len(program.tasks))]:
        raise E5Error(f"expected a task below {len(program.tasks)}, found {wrong[0]}", path=file.path)
    flows = flows_of(program.tasks[: max(wanted) + 1]) if wanted else file.flows
    listed = tuple(_listed(program.tasks[i], flows[i]) for i in wanted or range(len(program.tasks)))
    return TaskListing(file.path, program.target, generation_of(program.subtype).caveat, listed, program.warnings)


def _hwx(store: Store, source: Source) -> HwxFile:
    files: list[File[Any]]
    if isinstance(source, bytes | bytearray | memoryview) or not is_folder(source):
        files = [store.file(source)]
    else:
        files = store.folder(source).only_model().programs if store.folder(source).models else []
    found = [file for file in files if isinstance(file, HwxFile)]
    if len(found) == 1:
        return found[0]
    path = None if isinstance(source, bytes | bytearray | memoryview) else str(source)
    if found:
        raise E5Error(f"it holds {len(found)} HWX files; name one, such as {found[0].path}", path=path)
    if files and (files[0].problem or files[0].is_program):
        raise files[0].not_one_of("an HWX", ", which holds no tasks and no ARM64 code; `e5dump inspect` reads it")
    raise NotAnHwx("expected an HWX", path=path)


def _listed(task: Task, flow: Flow) -> ListedTask:
    end = task.offset + 4 * len(task.header)
    framing = takewhile(lambda item: item.region.offset < end, framing_members(task))
    header = {item.step[1:]: item.region.value for item in framing if isinstance(item.region.value, int)}
    return ListedTask(
        task.index, task.offset, task.size, flow.description, flow.formula, flow.operation, flow.reads, flow.writes,
        FrozenMap(header), task.slots, FrozenMap(task.fields), FrozenMap(task.registers), _words(task),
    )  # fmt: skip


def _words(task: Task) -> tuple[Word, ...]:
    known = task.procedure.registers
    found: list[tuple[int, int, int | None]] = [(address, word, at) for at, address, word, _ in writes_of(task)]
    written = {address for address, _, _ in found}
    found += [(address, word, None) for address, word in known.defaults.items() if address not in written]
    words = []
    for address, word, at in sorted(found, key=lambda row: row[0]):
        if (register := known.at.get(address)) is None:
            words.append(Word(address, unnamed_register(address), None, word, at, None, (), word))
        else:
            words.append(_default(register, word) if at is None else _word(register, word, at))
    return tuple(words)


def _word(register: Register, word: int, at: int | None) -> Word:
    standing, fields = register.default_standing if at is None else None, _field_values(register, word)
    return Word(register.address, register.name, register.block, word, at, standing, fields, word & register.unnamed)


@functools.lru_cache(maxsize=1 << 10)
def _default(register: Register, word: int) -> Word:
    return _word(register, word, None)


@functools.lru_cache(maxsize=1 << 12)
def _field_values(register: Register, word: int) -> tuple[FieldValue, ...]:
    return tuple(FieldValue(f.name, f.read(word), f.label(f.read(word)), f.standing) for f in register.fields)
