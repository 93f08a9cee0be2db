"""The bytes on which a procedure's tasks work: a buffer for each slot, and L2. Every access is checked."""

from __future__ import annotations

import math
from collections.abc import Iterator
from dataclasses import replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from e5tools.core.ane_arithmetic import round_to_fp16
from e5tools.core.errors import E5Error, LimitError
from e5tools.core.files import MIB
from e5tools.core.text import shape_text
from e5tools.hwx.descriptors import SCRATCH_SLOT, Port, Procedure
from e5tools.hwx.operands import ITEM_SIZES, Operand

Array = NDArray[Any]

L2_SIZE = 2 * MIB
MAX_BYTES = 1024 * MIB
"""The most that a procedure's ports and scratch memory may take together."""
MAX_ELEMENTS = 1 << 26
"""The most elements of one operand."""
_UNSTATED_SCRATCH = 16 * MIB
_TYPES = {"fp16": "<f2", "fp32": "<f4", "int8": "i1", "uint8": "u1"}


def port_operand(port: Port) -> Operand:
    """The whole of a port."""
    return Operand(port.direction, "port", port.name, 0, port.shape, port.dtype, port.strides, slot=port.slot)


def buffer_sizes(procedure: Procedure) -> dict[int | None, int]:
    """The size of each buffer that tasks can write, by slot. L2 is under None."""
    sizes: dict[int | None, int] = {None: L2_SIZE, SCRATCH_SLOT: procedure.scratch_size or _UNSTATED_SCRATCH}
    for slot, port in procedure.ports.items():
        if port.dtype not in ITEM_SIZES or port.direction == "unknown":
            raise E5Error(f"the port {port.name} has a type or a direction that cannot be simulated")
        # A port's size covers one item of its batch.
        size, whole = port.size * port.shape[0], port_operand(port)
        if not 0 < math.prod(port.shape) * whole.item_size <= whole.end <= size:
            raise E5Error(f"the shape and strides of the port {port.name} do not fit its size of {port.size:,} bytes")
        check_elements(port.shape, f"the port {port.name}")
        sizes[slot] = size
    if (total := sum(sizes.values())) > MAX_BYTES:
        raise LimitError(f"its buffers take {total:,} bytes, which is over the limit of {MAX_BYTES // MIB} MiB")
    return sizes


def check_elements(shape: tuple[int, ...], what: str) -> None:
    if math.prod(shape) > MAX_ELEMENTS:
        raise LimitError(f"{what} has the shape {shape_text(shape)}, over the limit of {MAX_ELEMENTS:,} elements")


class _Bytes:
    def __init__(self, size: int, *, unrounded: bool) -> None:
        self.data = np.zeros(size, np.uint8)
        self.written = np.zeros(size, np.uint8)
        """This is 255 for each byte that was written."""
        self.unrounded = np.zeros(2 * size, np.uint8) if unrounded else None
        """Where results are not to be rounded, this has the fp32 value of each fp16 element, at twice its offset."""


class Memory:
    def __init__(self, procedure: Procedure, *, rounds: bool = True) -> None:
        """Without `rounds`, a value that is read back has the precision of fp32."""
        self._procedure, self._rounds = procedure, rounds
        self._sizes = buffer_sizes(procedure)
        self._buffers: dict[int | None, _Bytes] = {}

    def buffer(self, operand: Operand) -> _Bytes:
        """The buffer that holds an operand, once the operand is found to lie within it."""
        self._check(operand, self._sizes.get(operand.slot))
        if operand.slot not in self._buffers:
            self._buffers[operand.slot] = _Bytes(self._sizes[operand.slot], unrounded=not self._rounds)
        return self._buffers[operand.slot]

    def _check(self, operand: Operand, size: int | None) -> None:
        what, where = f"its {operand.role.replace('_', ' ')}", operand.port or operand.place
        if size is None or operand.place == "unknown" or not operand.shape or not operand.strides:
            raise E5Error(f"{what} lies in no buffer that is known ({where})")
        if operand.end > size:
            raise E5Error(
                f"{what} reaches from {operand.offset:#x} to {operand.end:#x}, but {where} has {size:#x} bytes"
            )
        if any(number % operand.item_size for number in (operand.offset, *operand.strides)):
            raise E5Error(f"{what} has an offset or a stride that is not a multiple of its elements' size")
        if operand.role != "kernel":
            check_elements(operand.shape, what)

    def read(self, operand: Operand) -> tuple[Array, int]:
        """An operand's values as fp32, and how many of them nothing wrote. Those are NaN."""
        if operand.place == "constants":
            stored = self._procedure.stored[operand.slot or 0]
            self._check(operand, len(stored))
            content = np.frombuffer(
                self._procedure.data[stored.start + operand.offset : stored.start + operand.end], "u1"
            )
            operand = replace(operand, offset=0)
            return _gather(content, operand, _TYPES[operand.dtype or ""], np.float32), 0
        buffer = self.buffer(operand)
        if buffer.unrounded is not None and operand.dtype == "fp16":
            values = _gather(buffer.unrounded, operand, "<f4", np.float32, scale=2)
        else:
            values = _gather(buffer.data, operand, _TYPES[operand.dtype or ""], np.float32)
        marks = f"i{operand.item_size}"
        is_unwritten = _gather(buffer.written, operand, marks, marks) != -1
        if unwritten := int(np.count_nonzero(is_unwritten)):
            values[is_unwritten] = np.nan
        return values, unwritten

    def write(self, operand: Operand, values: Array) -> Array:
        """Store values of the operand's shape, and return them as they will be read."""
        buffer = self.buffer(operand)
        if operand.overlaps:
            raise E5Error(f"the strides of its {operand.role.replace('_', ' ')} make its elements overlap")
        dtype = _TYPES[operand.dtype or ""]
        if operand.dtype == "fp16":
            stored: Array = values if values.dtype == np.float16 else round_to_fp16(values)
        elif operand.dtype == "fp32":  # The engines compute in fp16, and a DMA converts.
            stored = round_to_fp16(values) if self._rounds else values
        else:
            # How the chip rounds to an integer is not known, so this does what MIL's `quantize` does.
            limits = np.iinfo(dtype)
            stored = np.clip(np.rint(np.nan_to_num(values)), limits.min, limits.max)
        for channels, view in _views(buffer.data, operand, dtype):
            view[...] = stored[:, channels]
        is_lost = np.isnan(values) if operand.item_size == 1 else None  # An integer cannot hold what was never written.
        for channels, view in _views(buffer.written, operand, f"i{operand.item_size}"):
            view[...] = -1 if is_lost is None else np.where(is_lost[:, channels], 0, -1)
        if buffer.unrounded is None or operand.dtype != "fp16":
            return stored.astype(np.float32)
        for channels, view in _views(buffer.unrounded, operand, "<f4", scale=2):
            view[...] = values[:, channels]
        return values


def _views(content: Array, operand: Operand, dtype: str, scale: int = 1) -> Iterator[tuple[slice, Array]]:
    for channels, offset, shape, strides in operand.lanes():
        yield channels, np.ndarray(shape, dtype, content, scale * offset, tuple(scale * step for step in strides))


def _gather(content: Array, operand: Operand, dtype: str, result: Any, scale: int = 1) -> Array:
    values = np.empty(operand.shape or (), result)
    for channels, view in _views(content, operand, dtype, scale):
        values[:, channels] = view
    return values
