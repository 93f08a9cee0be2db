"""Executes the tasks of a procedure from their registers and the constants alone.

    execution = Execution(tasks, flows, {"x": array})
    for value in execution:  # or execution.finish(), which returns the outputs
        value.task, value.stage, value.array

This shows what Apple's compiler means by a program. It does not show what a chip does with it.
"""

from __future__ import annotations

import math
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import Any, NamedTuple, cast

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from e5tools.core.ane_arithmetic import accumulate, round_to_fp16
from e5tools.core.errors import E5Error, LimitError
from e5tools.core.files import Buffer
from e5tools.core.standing import is_certain
from e5tools.core.text import count
from e5tools.hwx.dataflow import Flow
from e5tools.hwx.descriptors import Descriptor, kernel_slot, shares_of, stored_bytes, table_bytes
from e5tools.hwx.memory import Array, Memory, buffer_sizes, check_elements, port_operand
from e5tools.hwx.operands import Operand
from e5tools.hwx.tables import FUNCTIONS, is_exact, look_up
from e5tools.hwx.weights import NotEstablished, bias_of, kernel_of, packing_of, rounds_of, unwritten_channels

MAX_PRODUCTS = 1 << 36
"""The most multiplications of one convolution."""
_WINDOW_ELEMENTS = 1 << 22
"""About this many elements of a convolution's windows are held at once."""
_SHOWN_TASKS = 5

_COMBINING: dict[str, Callable[[Array, Array], Array]] = {
    "add": np.add, "sub": np.subtract, "mul": np.multiply, "maximum": np.maximum, "minimum": np.minimum,
}  # fmt: skip
_SIMPLE: dict[str, Callable[[Array, Any], Array]] = {
    "negate": lambda a, _: -a,
    "abs": lambda a, _: np.abs(a),
    "square": lambda a, _: a * a,
    "scale": lambda a, factor: a * factor,
    "offset": lambda a, term: a + term,
    "relu": lambda a, _: np.maximum(a, 0),
    "reciprocal": lambda a, _: 1 / a,
    "rsqrt": lambda a, _: 1 / np.sqrt(a),
    "sqrt": lambda a, _: np.sqrt(a),
    "sum": lambda a, _: a.sum(tuple(range(2, a.ndim)), np.float64, keepdims=True),
    "max": lambda a, _: a.max(tuple(range(2, a.ndim)), keepdims=True),
    "channel_max": lambda a, size: a.reshape(len(a), -1, size, *a.shape[2:]).max(2),
    "channel_prod": lambda a, size: a.reshape(len(a), -1, size, *a.shape[2:]).prod(2),
}


class Value(NamedTuple):
    """An array that a task has just read or computed. It must not be changed."""

    task: int
    stage: str
    """The role of an operand that was read, the kind of a step that was computed, or `result` for what was stored."""
    array: Array


def check_procedure(tasks: Sequence[Descriptor], flows: Sequence[Flow]) -> None:
    """Refuse what is sure to stop a run: settings whose meaning is not known, and ports that cannot be held."""
    pairs = zip(tasks, flows, strict=True)
    if found := [(task, flow.operation.unexplained) for task, flow in pairs if flow.operation.unexplained]:
        listed = [f"task {task.index} has {', '.join(settings)}" for task, settings in found[:_SHOWN_TASKS]]
        listed += [f"and {count(len(found) - _SHOWN_TASKS, 'more task')}"] if found[_SHOWN_TASKS:] else []
        message = f"it cannot be executed, because the meaning of these settings is not known: {'; '.join(listed)}"
        raise E5Error(message, offset=found[0][0].offset)
    if not any(port.direction == "output" for port in tasks[0].procedure.ports.values()):
        raise E5Error("it cannot be executed, because no output is known to lie in a slot")
    buffer_sizes(tasks[0].procedure)


class Execution:
    """One call of a procedure, whose `tasks` are given with their `flows`. Iterating over it does the work.

    `inputs` has an array of its port's shape for each input. With the precision `ane`, sums are those of the Neural
    Engine's accumulator. With `declared` they are fp32's. With `fp32` no result is rounded to fp16 either, and a table
    that is recognised gives its function's exact value. Anything that stops the run is an `E5Error`.
    """

    def __init__(
        self, tasks: Sequence[Descriptor], flows: Sequence[Flow], inputs: Mapping[str, Array], precision: str = "ane"
    ) -> None:
        check_procedure(tasks, flows)
        self.outputs: dict[str, Array] = {}
        """After the last task, each output as fp32, by its port's name."""
        self.layouts: set[int] = set()
        """The tasks whose weights were read by a layout that no sample confirms."""
        self.unwritten: list[str] = []
        """The reads of bytes that nothing wrote. If one of them reaches an output, the run ends in an error."""
        self.has_unfamiliar_table = False
        """Whether a table has run whose error is not known, since it is neither exact nor known by its hash."""
        self._precision, self._ports = precision, tasks[0].procedure.ports.values()
        self._memory = Memory(tasks[0].procedure, rounds=precision != "fp32")
        for port in self._ports:
            if port.direction == "input":
                self._memory.write(port_operand(port), inputs[port.name])
        self._values = self._run(tasks, flows)

    def __iter__(self) -> Iterator[Value]:
        return self._values

    def finish(self) -> dict[str, Array]:
        for _ in self._values:
            pass
        return self.outputs

    def _run(self, tasks: Sequence[Descriptor], flows: Sequence[Flow]) -> Iterator[Value]:
        for task, flow in zip(tasks, flows, strict=True):
            try:
                with np.errstate(all="ignore"):
                    values = list(self._task(task, flow))
            except E5Error as error:
                raise type(error)(f"task {task.index}: {error.message}", offset=task.offset) from None
            yield from values
        for port in self._ports:
            if port.direction == "output":
                array, unwritten = self._memory.read(port_operand(port))
                if self.unwritten and np.isnan(array).any():
                    raise E5Error(self.unwritten[0])
                if unwritten:
                    raise E5Error(f"no task writes {unwritten:,} of the {array.size:,} elements of {port.name}")
                self.outputs[port.name] = array

    def _task(self, task: Descriptor, flow: Flow) -> Iterator[Value]:
        operation, (destination,) = flow.operation, flow.writes
        if destination.place == "constants":
            raise E5Error("it writes into the constants")
        self._memory.buffer(destination)  # This checks the result's size before any work is done.
        # A task reads all of its sources before it writes anything, since it may overwrite them.
        sources = {read: self._read(task, read) for read in flow.reads if read.role != "kernel"}
        for read, array in sources.items():
            yield Value(task.index, read.role, array)
            self._keep_in_l2(read, array)
        arrays = [_swapped(array, read) for read, array in sources.items()]
        a, b, gain = arrays[0], arrays[-1], None
        if operation.has_step("gain"):
            b, gain = np.split(b, 2, axis=-2)
        if operation.kind != "conv":
            check_elements(shape := tuple(extent or 0 for extent in operation.input_shape), "its source")
            a = np.broadcast_to(a, shape)
        for kind, value in ((step.kind, step.value) for step in operation.steps):
            if kind.endswith("_second"):
                b = _SIMPLE[kind.removesuffix("_second")](b, value)
                yield Value(task.index, kind, b)
                continue
            if kind in _COMBINING:
                a = _COMBINING[kind](a, b)
            elif kind == "gain":
                a = a * gain
            elif kind == "conv":
                a = self._convolve(task, flow, a)
            elif kind == "channel_sum":
                rows = a.reshape(-1, int(value or 1), math.prod(a.shape[2:]))
                a = self._multiply(np.ones((1, rows.shape[1]), np.float32), rows, 0).reshape(len(a), -1, *a.shape[2:])
            elif kind == "table":
                a = self._table(task, str(value), a)
            else:
                a = _SIMPLE[kind](a, value)
            yield Value(task.index, kind, a)
        result = self._memory.write(destination, _swapped(a, destination).reshape(destination.shape or ()))
        self._keep_in_l2(destination, result)
        yield Value(task.index, "result", result)

    def _read(self, task: Descriptor, operand: Operand) -> Array:
        array, unwritten = self._memory.read(operand)
        if unwritten:
            self._note_unwritten(task, operand, f"{unwritten:,} of the {array.size:,} elements")
        return array

    def _note_unwritten(self, task: Descriptor, operand: Operand, part: str) -> None:
        role, where = operand.role.replace("_", " "), f"{operand.port or operand.place}+{operand.offset:#x}"
        self.unwritten.append(f"task {task.index} reads bytes that nothing wrote: {part} of its {role}, at {where}")

    def _keep_in_l2(self, operand: Operand, array: Array) -> None:
        if operand.l2_copy:
            self._memory.write(operand.l2_copy, array.reshape(operand.l2_copy.shape or ()))

    def _multiply(self, a: Array, b: Array, bias: Any) -> Array:
        return accumulate(a, b, bias) if self._precision == "ane" else np.asarray(a @ b + bias)

    def _table(self, task: Descriptor, name: str, x: Array) -> Array:
        if (table := table_bytes(task, task.values)) is None:
            raise E5Error("its activation table does not lie within the constants")
        is_known = name in FUNCTIONS and task.procedure.registers.table_name(table)
        self.has_unfamiliar_table |= not (is_known or is_exact(table))
        if self._precision == "fp32":
            return FUNCTIONS[name][0](x) if name in FUNCTIONS else look_up(table, x)
        halves = round_to_fp16(x)
        if halves.size <= 1 << 16:
            return look_up(table, halves.astype(np.float32))
        # For a large array it is faster to work out the result for every fp16 once.
        every = np.arange(1 << 16, dtype=np.uint16).view("<f2").astype(np.float32)
        return np.take(look_up(table, every), halves.view("<u2"))

    def _weights(self, task: Descriptor, flow: Flow) -> tuple[Array, Array | None]:
        values, written = task.values, None
        shares, data = shares_of(values), task.procedure.data
        if (computed := flow.reads[-1]).role == "kernel":
            buffer = self._memory.buffer(computed)
            data, written = cast("Buffer", buffer.data.data), buffer.written
            places = [range(share.offset, share.offset + share.size) for share in shares]
        else:
            slot = kernel_slot(task)
            places = list(filter(None, (stored_bytes(task, slot, share.offset, share.size) for share in shares)))
            if len(places) < len(shares):
                raise E5Error("its weights do not lie within the constants")
        try:
            packing = packing_of(task, values, flow.operation, places)
            rounds = rounds_of(packing, data)
            kernel = kernel_of(packing, rounds, data).astype(np.float32)
            bias = bias_of(packing, rounds, data).astype(np.float32) if packing.bias else None
        except NotEstablished as reason:
            raise E5Error(f"its weights cannot be decoded: {reason}") from None
        if not is_certain(packing.standing):
            self.layouts.add(task.index)
        if written is not None and (lost := unwritten_channels(packing, rounds, written)):
            self._note_unwritten(task, computed, count(len(lost), "output channel"))
            kernel[lost] = np.nan
        return kernel, bias

    def _convolve(self, task: Descriptor, flow: Flow, x: Array) -> Array:
        operation, (destination,) = flow.operation, flow.writes
        assert operation.groups and operation.kernel and operation.stride and operation.padding and destination.shape
        kernel, bias = self._weights(task, flow)
        batch, groups, (step_y, step_x) = operation.input_shape[0] or 1, operation.groups, operation.stride
        height, width = destination.shape[2], destination.shape[1 if destination.transposed else 3]
        if (products := batch * height * width * kernel.size) > MAX_PRODUCTS:
            raise LimitError(f"it has {products:,} multiplications, which is over the limit of {MAX_PRODUCTS:,}")
        # Everything outside the input is zero. Only the padding at the top and on the left is stated.
        (top, left), (rows, columns) = operation.padding, operation.kernel
        shape = batch, groups * kernel.shape[1], (height - 1) * step_y + rows, (width - 1) * step_x + columns
        check_elements(shape, "its padded source")
        padded = np.zeros(shape, np.float32)
        inside = padded[:, :, top : top + x.shape[2], left : left + x.shape[3]]
        inside[...] = x.reshape(batch, -1, *x.shape[2:])[:, :, : inside.shape[2], : inside.shape[3]]
        windows = sliding_window_view(padded, operation.kernel, (2, 3))[:, :, ::step_y, ::step_x]
        matrices = kernel.reshape(groups, len(kernel) // groups, -1)
        first = np.float32(0) if bias is None else bias.reshape(groups, -1, 1)
        strip, parts = max(_WINDOW_ELEMENTS // windows[:, :, 0].size, 1), []
        check_elements(windows[:, :, 0].shape, "a row of its windows")
        for row in range(0, height, strip):
            taps = windows[:, :, row : row + strip].transpose(0, 1, 4, 5, 2, 3)
            parts.append(self._multiply(matrices, taps.reshape(batch, groups, matrices.shape[2], -1), first))
        # The groups stay apart if the result is stored transposed, since each is transposed on its own.
        return np.concatenate(parts, axis=-1).reshape(destination.shape[0], -1, height, width)


def _swapped(array: Array, operand: Operand) -> Array:
    return array.swapaxes(1, -1) if operand.transposed else array
