"""Joins tasks by what they read and write: ports, scratch memory and L2."""

from __future__ import annotations

import bisect
from collections import defaultdict
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace
from typing import NamedTuple

from e5tools.core.text import shape_text
from e5tools.hwx.descriptors import CONSTANTS_SLOT, SCRATCH_SLOT, kernel_slot, shares_of
from e5tools.hwx.operations import Operation, Shape, operation_of, operation_text
from e5tools.hwx.program import Task
from e5tools.hwx.registers import Values

_SLOT_NAMES = {CONSTANTS_SLOT: "constants", SCRATCH_SLOT: "scratch"}
_MAX_WRITERS, _SHOWN_WRITERS = 64, 4


@dataclass(frozen=True, slots=True)
class Operand:
    role: str
    """`source`, `second_source`, `kernel` (weights that are not constants) or `destination`."""
    place: str
    """`port`, `scratch`, `L2`, `constants`, `slot <n>` or `unknown`."""
    port: str | None
    offset: int
    """In bytes from the start of its place."""
    shape: Shape | None
    """Of the part that this task takes."""
    writers: tuple[int, ...] = ()
    """The earlier tasks that wrote last within the span of bytes that it reads."""


class Step(NamedTuple):
    """One task in its program."""

    operation: Operation
    reads: tuple[Operand, ...]
    writes: tuple[Operand, ...]
    description: str


class _Memory:
    """Which task wrote each run of bytes last."""

    def __init__(self) -> None:
        self._starts: list[int] = [0]
        self._writers: list[int | None] = [None]

    def write(self, start: int, end: int, task: int) -> None:
        first, last = bisect.bisect_left(self._starts, start), bisect.bisect_right(self._starts, end)
        self._writers[first:last] = task, self._writers[last - 1]
        self._starts[first:last] = start, end

    def writers(self, start: int, end: int) -> tuple[int, ...]:
        first, last = bisect.bisect_right(self._starts, start) - 1, bisect.bisect_left(self._starts, end)
        found = self._writers[first : min(last, first + 2 * _MAX_WRITERS)]
        return tuple(sorted({task for task in found if task is not None}))


def steps_of(tasks: Iterable[Task]) -> list[Step]:
    """One for each task."""
    steps: list[Step] = []
    memories: dict[tuple[str, str, str | None], _Memory] = defaultdict(_Memory)
    staged: dict[tuple[str, int | None], int] = {}
    for task in tasks:
        values, procedure = task.values, task.procedure.name
        operation = operation_of(task, values)
        reads = []
        for read, size in _reads(task, values, operation):
            writers = memories[procedure, read.place, read.port].writers(read.offset, read.offset + size)
            # A result that goes out by DMA passes through L2, and may be read there too.
            last = staged.get((procedure, read.offset)) if read.place == "L2" else None
            writers = (last,) if last is not None and last > max(writers, default=-1) else writers
            if writers:
                shape = read.shape or (steps[writers[0]].operation.output_shape if len(writers) == 1 else None)
                read = replace(read, writers=writers, shape=shape)
            reads.append(read)
        write, size = _operand(task, values, "destination", operation.output_shape)
        if write.place != "unknown":
            memories[procedure, write.place, write.port].write(write.offset, write.offset + size, task.index)
        if write.place != "L2":
            staged[procedure, values.get("l2_result_base")] = task.index
        line = f"{operation_text(operation)}: {', '.join(map(_text, reads))} -> {_text(write)}"
        steps.append(Step(operation, tuple(reads), (write,), line))
    return steps


def _reads(task: Task, values: Values, operation: Operation) -> Iterator[tuple[Operand, int]]:
    engine = values.label("task_type")
    may_have = engine != "neural" and operation.kind == "unknown"
    has_second = engine == "two sources" or (
        may_have and (values.get("second_operand") or values.get("second_source_enable"))
    )
    for role in ("source", "second_source") if has_second else ("source",):
        # The sizes are not those of an operand that is spread over some axes.
        is_whole = not (values.get(f"{role}_broadcast") or values.get(f"{role}_transposed"))
        is_whole &= role == "source" or operation.kind != "unknown"
        yield _operand(task, values, role, operation.input_shape if is_whole else None)
    if (shares := shares_of(values)) and (slot := kernel_slot(task)) not in task.procedure.stored:
        start = min(share.offset for share in shares)
        end = max(share.offset + share.size for share in shares)
        yield _in_slot(task, "kernel", slot, start, None), max(end - start, 1)


def _operand(task: Task, values: Values, role: str, shape: Shape | None) -> tuple[Operand, int]:
    """With the bytes from its first element to the end of its last."""
    # A slot that a task names need not be used: its DMA may be off.
    if role in task.slots and values.get(f"{role}_enable") != 0:
        offset = (values.get(f"{role}_offset") or 0) + ((values.get(f"{role}_offset_high") or 0) << 32)
        return _in_slot(task, role, task.slots[role], offset, shape), _reach(values, role, shape)
    prefix = "l2_result" if role == "destination" else f"l2_{role}"
    base = values.get(f"{prefix}_base")
    if base is None or (values.get(f"{role}_enable") and role not in task.slots):
        return Operand(role, "unknown", None, 0, shape), 1
    return Operand(role, "L2", None, base, shape), _reach(values, prefix, shape)


def _in_slot(task: Task, role: str, slot: int, offset: int, shape: Shape | None) -> Operand:
    if port := task.procedure.ports.get(slot):
        return Operand(role, "port", port.name, offset, shape or port.shape)
    return Operand(role, _SLOT_NAMES.get(slot, f"slot {slot}"), None, offset, shape)


def _reach(values: Values, prefix: str, shape: Shape | None) -> int:
    if shape is None:
        return 1
    groups = values.get("groups") or 1
    channels = (shape[0] or 1) * (shape[1] or 1) // groups
    extents = {"group": groups, "channel": channels, "depth": shape[2] if len(shape) > 4 else 1, "row": shape[-2]}
    steps = (((count or 1) - 1) * (values.get(f"{prefix}_{axis}_stride") or 0) for axis, count in extents.items())
    return sum(steps) + (shape[-1] or 1)  # at least a byte an element


def _text(operand: Operand) -> str:
    name = operand.port if operand.port is not None else "?" if operand.place == "unknown" else operand.place
    name += f"+{operand.offset:#x}" if operand.offset and operand.place in ("port", "constants") else ""
    if writers := operand.writers:
        shown = ", ".join(map(str, writers[:_SHOWN_WRITERS])) + ", ..." * (len(writers) > _SHOWN_WRITERS)
        name += f" (task{'s' * (len(writers) > 1)} {shown})"
    name += f" {shape_text(operand.shape)}" if operand.shape else ""
    return f"kernel {name}" if operand.role == "kernel" else name
