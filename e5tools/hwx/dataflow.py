"""Joins tasks by the bytes that they read and write, in ports, scratch memory and L2."""

from __future__ import annotations

import functools
from collections import defaultdict, deque
from collections.abc import Iterable, Iterator
from dataclasses import replace
from typing import NamedTuple

from e5tools.core.files import MIB
from e5tools.core.standing import READ, weakest
from e5tools.core.text import shape_text
from e5tools.hwx.descriptors import Descriptor
from e5tools.hwx.formulas import formula_text, operation_text
from e5tools.hwx.operands import Operand, computed_kernel, operands_of
from e5tools.hwx.operations import Operation, operation_of

_REMEMBERED_WRITES = 1024
"""How many of a buffer's latest writes are searched for an operand's writers."""
_EXACT_BYTES = 32 * MIB
"""For one operand, this many bytes are compared one by one. Further writes are taken to fill their whole span."""
_SHOWN_WRITERS = 4


class Flow(NamedTuple):
    """One task in its program."""

    operation: Operation
    reads: tuple[Operand, ...]
    writes: tuple[Operand, ...]
    description: str
    formula: str
    """A line such as `t3 = 1 / sum(t2, axis=C)`, in which `t2` is the result of task 2."""


class _Write(NamedTuple):
    operand: Operand
    end: int
    task: int
    name: str
    """What formulas call the value."""
    swapped: bool
    """Whether the bytes hold that value with C and W swapped."""
    is_assumed: bool
    """Whether this is a copy in L2 of anything but a first source. No sample shows that such a copy is made."""


class _Trace(NamedTuple):
    """Where the value of an operand comes from. `name` and `swapped` are as in its writes."""

    read: Operand
    writes: list[_Write]
    name: str
    swapped: bool

    @property
    def text(self) -> str:
        is_as_named = self.swapped == self.read.transposed or self.read.role == "kernel"
        return self.name if is_as_named else f"transpose({self.name})"


def _strided_bits(shape: tuple[int, ...], strides: tuple[int, ...], item_size: int) -> int:
    bits = (1 << item_size) - 1
    for extent, stride in zip(reversed(shape), reversed(strides), strict=True):
        done = 1
        while done < extent:
            step = min(done, extent - done)
            bits, done = bits | bits << step * stride, done + step
    return bits


@functools.lru_cache(maxsize=32)
def _footprint(
    shape: tuple[int, ...] | None, dtype: str | None, strides: tuple[int, ...] | None, interleave: int
) -> int:
    """A number with a bit set for each byte of an operand that has this layout and starts at 0."""
    operand, bits = Operand("", "", None, 0, shape, dtype, strides, interleave), 0
    for _, start, extents, steps in operand.lanes():
        bits |= _strided_bits(extents, steps, operand.item_size) << start
    return bits


def _bytes_of(operand: Operand, origin: int) -> int:
    """A number with a bit set for each byte of the operand. Bit 0 is the byte at `origin`."""
    bits, start = _footprint(operand.shape, operand.dtype, operand.strides, operand.interleave), operand.offset
    return bits << start - origin if start >= origin else bits >> origin - start


def _last_writes(history: deque[_Write], read: Operand) -> list[_Write]:
    """The writes whose bytes an operand reads, in their order."""
    found: list[_Write] = []
    end, left, compared = read.end, None, 0
    for write in reversed(history):
        if write.operand.offset >= end or write.end <= read.offset:
            continue
        compared += max(end, write.end) - min(read.offset, write.operand.offset)
        if compared > _EXACT_BYTES:
            found.append(write)
            if write.operand.offset <= read.offset and end <= write.end:
                break
            continue
        left = _bytes_of(read, read.offset) if left is None else left
        if shared := left & _bytes_of(write.operand, read.offset):
            found.append(write)
            if not (left := left ^ shared):
                break
    return found[::-1]


class _Tracker:
    """Follows the tasks of one procedure."""

    def __init__(self) -> None:
        self._history: dict[int | None, deque[_Write]] = defaultdict(lambda: deque(maxlen=_REMEMBERED_WRITES))

    def _trace(self, read: Operand) -> _Trace:
        writes = [] if read.place == "unknown" else _last_writes(self._history[read.slot], read)
        if not writes:
            if read.place == "constants":
                return _Trace(read, writes, f"constants[{read.offset:#x}]", read.transposed)
            return _Trace(read, writes, "?" if read.port is None else read.port, False)
        names = list(dict.fromkeys(write.name for write in writes))
        return _Trace(read, writes, names[0] if len(names) == 1 else f"[{_listed(names)}]", writes[0].swapped)

    def _record(self, operand: Operand | None, task: int, name: str, swapped: bool, *, is_copy: bool) -> None:
        if operand and operand.strides:
            is_assumed = is_copy and operand.role != "source"
            self._history[operand.slot].append(_Write(operand, operand.end, task, name, swapped, is_assumed))

    def add(self, task: Descriptor) -> Flow:
        values = task.values
        operation = operation_of(task, values)
        is_grouped = operation.kind == "conv" and operation.input_shape[0] == 1 and (values.get("groups") or 1) > 1
        *reads, write = operands_of(task, values, merge_groups=is_grouped)
        if operation.kind in ("conv", "unknown") and (kernel := computed_kernel(task, values)):
            reads.append(kernel)
        traces = [self._trace(read) for read in reads]
        names = {trace.read.role: trace.text for trace in traces}
        if operation.has_step("gain") and (both := reads[1]).shape and both.strides:
            row = replace(both, shape=(*both.shape[:-2], 1, both.shape[-1]))
            names["second_source"] = self._trace(row).text
            names["gain"] = self._trace(replace(row, offset=row.offset + both.strides[-2])).text
        for index, (read, writes, name, swapped) in enumerate(traces):
            self._record(read.l2_copy, task.index, name, swapped, is_copy=True)
            if writes:
                reads[index] = replace(read, writers=tuple(sorted({write.task for write in writes})))
        formula, swapped = formula_text(operation, task.index, names), write.transposed
        if swapped and not operation.steps:
            formula, swapped = f"transpose({formula})", False
        self._record(write, task.index, f"t{task.index}", swapped, is_copy=False)
        self._record(write.l2_copy, task.index, f"t{task.index}", swapped, is_copy=True)
        if assumed := tuple(_assumptions(traces)):
            assumptions, standing = operation.assumptions + assumed, weakest(operation.standing, READ)
            operation = replace(operation, assumptions=assumptions, standing=standing)
        description = f"{operation_text(operation)}: {', '.join(map(_text, reads))} -> {_text(write)}"
        return Flow(operation, tuple(reads), (write,), description, f"t{task.index} = {formula}")


def _assumptions(traces: Iterable[_Trace]) -> Iterator[str]:
    """The unchecked facts by which a task finds its sources."""
    for write in (write for trace in traces for write in trace.writes if write.is_assumed):
        yield f"that the {write.operand.role.replace('_', ' ')} of task {write.task} stays in L2"


def flows_of(tasks: Iterable[Descriptor]) -> list[Flow]:
    """A `Flow` for each task."""
    trackers: dict[str, _Tracker] = defaultdict(_Tracker)
    return [trackers[task.procedure.name].add(task) for task in tasks]


def _listed(items: list[str]) -> str:
    return ", ".join([*items[:_SHOWN_WRITERS], "..."] if len(items) > _SHOWN_WRITERS else items)


def _text(operand: Operand) -> str:
    name = operand.port if operand.port is not None else "?" if operand.place == "unknown" else operand.place
    name += f"+{operand.offset:#x}" if operand.offset and operand.place in ("port", "constants") else ""
    if writers := operand.writers:
        name += f" ({'tasks' if len(writers) > 1 else 'task'} {_listed([*map(str, writers)])})"
    if operand.role == "kernel":
        return f"kernel {name}"
    name += f" {operand.dtype}" if operand.dtype not in (None, "fp16") else ""
    return f"{name} {shape_text(operand.shape)}" if operand.shape else name
