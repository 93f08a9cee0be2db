"""Unpacks a convolution's weights and biases from its cores' shares, bit for bit.

With L lanes, output channels are dealt L at a time to core 0, 1, ... and round again. Each group is dealt afresh.
A round is L biases, then L weights for each input channel and tap.
"""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from e5tools.core.files import Buffer
from e5tools.core.regions import is_zero
from e5tools.core.standing import INFERRED, READ, is_certain, weakest
from e5tools.hwx.descriptors import TABLE_SIZE, Descriptor, table_in_shares
from e5tools.hwx.operations import Operation
from e5tools.hwx.registers import Values

LENGTH_SIZE = 3
"""Of the number of bytes that leads a sparse round's masks and values."""
_ALIGNMENT = 64
_UNSEEN = {
    "palettized": "a palette",
    "post_scale_mode": "a scale for each channel",
    "bias_enable": "a shared stream of biases",
}


class NotEstablished(Exception):
    """Why a task's weights can only be given as bytes."""


class Packing(NamedTuple):
    shares: tuple[range, ...]
    """Each core's bytes in the file."""
    skipped: int
    """The activation table at the start of each."""
    shape: tuple[int, int, int, int]
    """Output channels, input channels of a group, height and width."""
    groups: int
    """Those that are dealt on their own. A depthwise convolution has one."""
    lanes: int
    bias: bool
    steps: tuple[int, int]
    """Where one is 2, the kernel is padded to an even side and split by parity."""
    copies: int
    """The outputs of one step along the width. Each has the kernel, moved by a column."""
    mask_bits: int
    """0 unless it is sparse."""

    @property
    def sides(self) -> tuple[int, int]:
        """The kernel's height and width as stored."""
        height, width = self.shape[2], self.shape[3] + self.copies - 1
        return height + -height % self.steps[0], width + -width % self.steps[1]

    @property
    def lane_size(self) -> int:
        """The weights stored for one output channel."""
        return self.shape[1] * self.sides[0] * self.sides[1] * self.copies


class Round(NamedTuple):
    channel: int
    """The first of its output channels."""
    lanes: int
    biases: int
    """Their offset in the file."""
    weights: range


def packing_of(task: Descriptor, values: Values, operation: Operation, shares: tuple[range, ...]) -> Packing:
    generation = task.procedure.generation
    if not is_certain(generation.tasks):
        raise NotEstablished(f"the layout of weights on {generation.name or 'this chip'} is not known")
    if operation.kernel is None or operation.groups is None:
        raise NotEstablished("the task is not known to be a convolution")
    if (of := values.label("kernel_format")) != "fp16":
        raise NotEstablished(f"the layout of {of or 'this type of'} weights is not known")
    for name, what in _UNSEEN.items():
        if values.get(name):
            raise NotEstablished(f"the layout with {what} is not known")
    steps, copies = (values.get("input_step_y") or 1, values.get("input_step_x") or 1), values.get("output_step_x") or 1
    if max(steps) > 2 or values.get("output_step_y") != 1:
        raise NotEstablished("the layout with these steps is not known")
    inputs, outputs, lanes = operation.input_shape[1] or 0, operation.output_shape[1] or 0, values.get("lanes_log2")
    if operation.transposed:
        outputs = operation.output_shape[-1] or 0
    if lanes is None:
        raise NotEstablished("the task does not say how many channels a core takes at once")
    return Packing(
        shares,
        TABLE_SIZE if table_in_shares(values) else 0,
        (outputs, inputs // operation.groups, *operation.kernel),
        outputs // (values.get("output_channels") or 1) or 1,
        1 << lanes,
        bool(operation.bias),
        steps,
        copies,
        generation.sparse_mask_bits if values.get("sparse") else 0,
    )


def _deal(packing: Packing, core: int) -> Iterator[tuple[int, int]]:
    """The first channel and the lanes of each round that a core has of one group."""
    cores, count = len(packing.shares), packing.shape[0] // packing.groups
    for first in range(0, count, cores * packing.lanes):
        # A last round that cannot fill the cores is narrower.
        lanes = min(packing.lanes, -(-(count - first) // cores))
        if lanes & lanes - 1 or (lanes > 1 and count - first < lanes * cores):
            raise NotEstablished(f"how {count} channels are dealt to {cores} cores is not known")
        if first + core * lanes < count:
            yield first + core * lanes, lanes


def rounds_of(packing: Packing, data: Buffer) -> list[Round]:
    """They must fill each share exactly, up to its padding: that is the check that the layout is the known one."""
    rounds = []
    for core, share in enumerate(packing.shares):
        at = share.start + packing.skipped
        misfit = NotEstablished(f"a share of {len(share):,} bytes does not fit the known layout")
        if not (dealt := list(_deal(packing, core))):
            raise misfit
        for first in range(0, packing.shape[0], packing.shape[0] // packing.groups):
            for channel, lanes in dealt:
                start, size = at + 2 * lanes * packing.copies * packing.bias, 2 * lanes * packing.lane_size
                if packing.mask_bits:
                    masks, size = size // 16, int.from_bytes(data[start : start + LENGTH_SIZE], "little")
                    start += LENGTH_SIZE
                    if size < masks:
                        raise misfit
                rounds.append(Round(first + channel, lanes, at, range(start, start + size)))
                if (at := start + size) > share.stop:
                    raise misfit
            end, at = at, at + (share.start - at) % _ALIGNMENT
            if not is_zero(data, end, at):
                raise misfit
        if at != share.stop:
            raise misfit
    return rounds


def standing_of(packing: Packing, known: str) -> str:
    """`known` is the chip's. Some layouts follow from the rules, and fit, but are in no sample."""
    count, cores = packing.shape[0] // packing.groups, len(packing.shares)
    has_rounds = count > cores * packing.lanes
    if (
        count % cores
        or (packing.mask_bits and (has_rounds or packing.groups > 1))
        or packing.copies > 1 < packing.lanes
    ):
        return weakest(known, INFERRED)
    # The samples' weights are mostly equal, so the order of later rounds of several lanes is mil-hwx-compiler's.
    return weakest(known, READ) if has_rounds and packing.lanes > 1 else known


def kernel_of(packing: Packing, rounds: Sequence[Round], data: Buffer) -> NDArray[np.float16]:
    """OIHW."""
    outputs, inputs, height, width = packing.shape
    (rows, columns), (step_y, step_x), copies = packing.sides, packing.steps, packing.copies
    stored = np.empty((outputs, inputs * rows * columns, copies), "<u2")
    for channel, lanes, _, place in rounds:
        raw = data[place.start : place.stop]
        halves = _expand(raw, lanes * packing.lane_size, packing.mask_bits) if packing.mask_bits else _halves(raw)
        stored[channel : channel + lanes] = halves.reshape(-1, lanes, copies).swapaxes(0, 1)
    by_parity = stored.reshape(outputs, inputs, step_y, step_x, rows // step_y, columns // step_x, copies)
    padded = by_parity.transpose(6, 0, 1, 4, 2, 5, 3).reshape(copies, outputs, inputs, rows, columns)
    kernel = padded[0, :, :, :height, :width]
    if padded.size > kernel.size:
        expected = np.zeros_like(padded)
        for copy in range(copies):
            expected[copy, :, :, :height, copy : copy + width] = kernel
        if not np.array_equal(padded, expected):
            raise NotEstablished("its taps are not padded or repeated as in the known layout")
    return np.ascontiguousarray(kernel).view("<f2")


def bias_of(packing: Packing, rounds: Sequence[Round], data: Buffer) -> NDArray[np.float16]:
    stored = np.empty((packing.shape[0], packing.copies), "<u2")
    for channel, lanes, at, _ in rounds:
        stored[channel : channel + lanes] = _halves(data[at : at + 2 * lanes * packing.copies]).reshape(lanes, -1)
    if (stored != stored[:, :1]).any():
        raise NotEstablished("its biases are not repeated as in the known layout")
    return np.ascontiguousarray(stored[:, 0]).view("<f2")


def bytes_of(places: Sequence[range], data: Buffer) -> NDArray[np.uint8]:
    return np.frombuffer(bytearray().join(data[place.start : place.stop] for place in places), np.uint8)


def _halves(raw: bytes) -> NDArray[np.uint16]:
    return np.frombuffer(raw, "<u2")


def _expand(raw: bytes, count: int, mask_bits: int) -> NDArray[np.uint16]:
    """Runs of a mask and the values that it marks, lowest bit first. Every other value is zero."""
    size, at, masks = mask_bits // 8, 0, []
    misfit = NotEstablished("its sparse runs do not have the length that leads them")
    for _ in range(-(-count // mask_bits)):
        masks.append(at)
        at += size + 2 * int.from_bytes(raw[at : at + size]).bit_count()
    if at != len(raw):
        raise misfit
    content, is_mask = np.frombuffer(raw, np.uint8), np.zeros(len(raw), bool)
    is_mask[np.add.outer(masks, range(size))] = True
    marked = np.unpackbits(content[is_mask], bitorder="little").view(bool)
    if marked[count:].any():
        raise misfit
    halves = np.zeros(count, "<u2")
    halves[marked[:count]] = content[~is_mask].view("<u2")
    return halves
