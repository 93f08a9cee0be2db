"""The weights of an HWX: each convolution's kernel and bias, each constant operand, and the rest as raw bytes."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from e5tools.core.files import MIB, Buffer
from e5tools.core.regions import is_zero
from e5tools.core.standing import UNKNOWN
from e5tools.hwx.descriptors import TABLE_SIZE, kernel_slot, shares_of, stored_bytes, table_in_shares, table_place
from e5tools.hwx.operands import Operand, operands_of
from e5tools.hwx.operations import Operation, operation_of
from e5tools.hwx.program import HwxProgram, Task
from e5tools.hwx.registers import Values
from e5tools.hwx.weights import (
    NotEstablished,
    Packing,
    Round,
    bias_of,
    bytes_of,
    kernel_of,
    packing_of,
    rounds_of,
)
from e5tools.kinds.stored import DENSE, RAW, StoredTensor, StoredTensors

Decoded = dict[Packing, list[StoredTensor] | str]
"""Tasks may share their weights. A string says why some cannot be decoded."""


def hwx_tensors(program: HwxProgram) -> StoredTensors:
    found, claimed, decoded = StoredTensors(), set[range](), Decoded()
    for task in program.tasks:
        values = task.values
        if values.label("nonlinear_mode") == "table" and (table := table_place(task, values)):
            claimed.add(table)
        for operand, place in _constant_operands(task, values):
            claimed.add(place)
            found.tensors.append(_constant(task, operand, place))
        if not (shares := shares_of(values)):
            continue
        slot = kernel_slot(task)
        places = tuple(filter(None, (stored_bytes(task, slot, share.offset, share.size) for share in shares)))
        if len(places) < len(shares):
            where = "lie outside the constants" if slot in task.procedure.stored else "are computed at run time"
            found.warnings.append(f"the weights of task {task.index} {where}")
            continue
        claimed.update(places)
        if table_in_shares(values) and all(share.size == TABLE_SIZE for share in shares):
            continue
        operation = operation_of(task, values)
        found.tensors.extend(
            replace(tensor, name=f"task{task.index}.{tensor.name}", used_by=(f"{operation.kind} task{task.index}",))
            for tensor in _of_task(task, values, operation, places, decoded)
        )
    if rest := list(_unclaimed(program, claimed)):
        found.tensors.append(
            _raw("constants.raw", rest, program.data, "no task takes them as a kernel, an operand or a table")
        )
    return found


def _constant_operands(task: Task, values: Values) -> Iterator[tuple[Operand, range]]:
    """The sources that a task reads from the constants, such as a factor for each channel, each with its bytes."""
    if task.procedure.stored.keys().isdisjoint(task.slots.values()):
        return
    for operand in operands_of(task, values, merge_groups=False)[:-1]:
        is_plain = operand.dtype == "fp16" and operand.strides and operand.interleave == 1 and not operand.overlaps
        if is_plain and (place := stored_bytes(task, operand.slot or 0, operand.offset, operand.end - operand.offset)):
            yield operand, place


def _constant(task: Task, operand: Operand, place: range) -> StoredTensor:
    shape, data = operand.shape or (), task.procedure.data
    return StoredTensor(
        f"task{task.index}.{operand.role}", "fp16", shape, DENSE, len(place),
        lambda: np.ndarray(shape, "<f2", data[place.start : place.stop], 0, operand.strides).copy(),
        used_by=(f"{task.operation.kind} task{task.index}",), shared_parts=((place, len(place)),),
    )  # fmt: skip


def _of_task(
    task: Task, values: Values, operation: Operation, places: tuple[range, ...], decoded: Decoded
) -> list[StoredTensor]:
    data = task.procedure.data
    try:
        packing = packing_of(task, values, operation, places)
    except NotEstablished as reason:
        return [_raw("raw", places, data, str(reason))]
    if packing not in decoded:
        try:
            decoded[packing] = _decode(packing, data)
        except NotEstablished as reason:
            decoded[packing] = str(reason)
    tensors = decoded[packing]
    if isinstance(tensors, str):
        return [_raw("raw", places, data, tensors)]
    if operation.bias and not packing.bias:  # A lone output channel has its bias in a register.
        bits = values.get("accumulator_bias")
        return [*tensors, StoredTensor("bias", "fp16", (1,), DENSE, 2, lambda: np.array([bits], "<u2").view("<f2"))]
    return tensors


def _decode(packing: Packing, data: Buffer) -> list[StoredTensor]:
    rounds = rounds_of(packing, data)

    def tensor(name: str, shape: tuple[int, ...], encoding: str, size: int, read: Callable[[], Any]) -> StoredTensor:
        # Only decoding shows whether masks, padded taps and copies are as expected.
        if packing.mask_bits or packing.sides != packing.shape[2:]:
            read()
        shared = (((name, packing.shares), size),)
        return StoredTensor(
            name, "fp16", shape, encoding, size, read,
            standing=packing.standing, shared_parts=shared, content=lambda: _content(packing, rounds, name, data),
        )  # fmt: skip

    biases = 2 * packing.shape[0] * packing.copies * packing.bias
    shares = (*packing.shares, *(duplicate for duplicate, _ in packing.duplicates))
    size = sum(len(share) - packing.skipped for share in shares) - biases
    tensors = [
        tensor(
            "weight",
            packing.shape,
            "sparse" if packing.mask_bits else DENSE,
            size,
            lambda: kernel_of(packing, rounds, data),
        )
    ]
    return tensors + (
        [tensor("bias", packing.shape[:1], DENSE, biases, lambda: bias_of(packing, rounds, data))] if biases else []
    )


def _content(packing: Packing, rounds: Sequence[Round], name: str, data: Buffer) -> Iterator[object]:
    yield packing._replace(shares=(), duplicates=(), skipped=0), len(packing.shares)
    for _, lanes, biases, weights in rounds:
        yield (
            data[biases : biases + 2 * lanes * packing.copies] if name == "bias" else data[weights.start : weights.stop]
        )


def _raw(name: str, places: Sequence[range], data: Buffer, why: str) -> StoredTensor:
    places = list(dict.fromkeys(places))

    def content() -> Iterator[object]:
        return (data[at : min(at + MIB, place.stop)] for place in places for at in place[::MIB])

    size = sum(map(len, places))
    shared = ((tuple(places), size),)
    return StoredTensor(
        name, "uint8", (size,), RAW, size, lambda: bytes_of(places, data),
        note=f"raw bytes: {why}", standing=UNKNOWN, shared_parts=shared, content=content,
    )  # fmt: skip


def _unclaimed(program: HwxProgram, claimed: set[range]) -> Iterator[range]:
    """The runs of the constants that are in none of `claimed`, unless they are all zeros."""
    edges = [(place.start, 0, 1) for place in claimed] + [(place.stop, 0, -1) for place in claimed]
    for segment in program.segments:
        for section in segment.sections:
            if section.offset and (section.name == "__const" or segment.name.startswith("__KERN")):
                edges += (section.offset, 1, 0), (section.offset + section.size, -1, 0)
    start = sections = claims = 0
    for at, section_step, claim_step in sorted(edges):
        if sections and not claims and not is_zero(program.data, start, at):
            yield range(start, at)
        start, sections, claims = at, sections + section_step, claims + claim_step
