"""`disasm` of an HWX: what each task computes, with all its registers."""

from __future__ import annotations

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from typing import Any

from e5tools.core.errors import E5Error
from e5tools.core.files import is_folder
from e5tools.core.frozen import NOT_IN_JSON, FrozenMap
from e5tools.hwx.dataflow import Operand, Step
from e5tools.hwx.operations import Operation
from e5tools.hwx.program import Task
from e5tools.hwx.specs import generation_of
from e5tools.kinds.file import File
from e5tools.kinds.hwx import HwxFile
from e5tools.models.store import SchemaSource, Source, Store


@dataclass(frozen=True)
class ListedTask:
    index: int
    offset: int
    size: int
    description: str
    operation: Operation
    reads: tuple[Operand, ...]
    writes: tuple[Operand, ...]
    fields: Mapping[str, int]
    registers: Mapping[str, int]
    stored: Task = field(repr=False, compare=False, metadata=NOT_IN_JSON)


@dataclass(frozen=True)
class TaskListing:
    path: str | None
    target: str | None
    caveat: str | None
    """What is not checked for this chip."""
    tasks: tuple[ListedTask, ...]
    warnings: tuple[str, ...]


class NotAnHwx(E5Error):
    """The file is of no known kind, and may be a library."""


def disassemble_tasks(source: Source, *, tasks: Iterable[int] = (), schema: SchemaSource = None) -> TaskListing:
    """All tasks of an HWX, or those numbered in `tasks`. `source` may be a folder that holds one."""
    with Store(schema) as store:
        file = _hwx(store, source := store.locate(source))
        program, wanted = file.program, list(tasks)
        if wrong := [index for index in wanted if index not in range(len(program.tasks))]:
            raise E5Error(f"expected a task below {len(program.tasks)}, found {wrong[0]}", path=file.path)
        listed = tuple(_listed(program.tasks[i], file.steps[i]) for i in wanted or range(len(program.tasks)))
        warnings = (*program.warnings, *store.passed_over(source))
        caveat = generation_of(program.subtype).caveat
        return TaskListing(store.shown(file.path), program.target, caveat, listed, store.shown(warnings))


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


def _listed(task: Task, step: Step) -> ListedTask:
    words = FrozenMap(task.fields), FrozenMap(task.registers)
    return ListedTask(
        task.index, task.offset, task.size, step.description, step.operation, step.reads, step.writes, *words, task
    )
