"""Unpacks a convolution's weights and biases from its cores' shares, bit for bit.

The output channels are dealt to the cores in rounds, each core taking up to L of them, its lanes. Each group is dealt
afresh. A core's part of a round is its biases, and then a weight for each lane, for each input channel and tap.
"""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from e5tools.core.files import Buffer
from e5tools.core.regions import is_zero
from e5tools.core.standing import INFERRED, TESTED, is_certain
from e5tools.hwx.descriptors import TABLE_SIZE, Descriptor, kernel_slot, shares_of, table_in_shares
from e5tools.hwx.operations import Operation
from e5tools.hwx.registers import Values

_LENGTH_SIZE = 3
"""The size of the byte count that leads a sparse round's masks and values."""
_ALIGNMENT = 64
_UNSEEN = {
    "palettized": "a palette",
    "post_scale_mode": "a scale for each channel",
    "bias_enable": "a shared stream of biases",
}


class NotEstablished(Exception):
    """The reason why a task's weights can only be given as bytes."""


class Packing(NamedTuple):
    shares: tuple[range, ...]
    """The bytes of each set of cores that takes its own output channels."""
    duplicates: tuple[tuple[range, range], ...]
    """The share of each further core of a set, with the share that it must repeat."""
    skipped: int
    """The size of the activation table at the start of each share."""
    shape: tuple[int, int, int, int]
    """The output channels, the input channels of a group, the height and the width."""
    groups: int
    """The number of groups that are dealt on their own. A depthwise convolution has one."""
    lanes: int
    bias: bool
    steps: tuple[int, int]
    """Along an axis whose step is 2, the kernel is padded to an even side and split by parity."""
    copies: int
    """The outputs of one step along the width. Each has its own copy of the kernel, moved by a column."""
    mask_bits: int
    """The width of a mask, or 0 if the weights are not sparse."""
    least_lanes: int
    """A sparse round with fewer lanes than this is padded with lanes of zeros."""
    strides: tuple[int, int] | None
    """For weights that a task computed, the bytes between a core's groups and between its rounds."""
    fills_lower_cores: bool
    """Whether a short last round fills the lanes of the first cores, and is not spread evenly over all."""
    is_later_chip: bool

    @property
    def sides(self) -> tuple[int, int]:
        """The kernel's height and width as stored."""
        height, width = self.shape[2], self.shape[3] + self.copies - 1
        return height + -height % self.steps[0], width + -width % self.steps[1]

    @property
    def lane_size(self) -> int:
        """The number of weights that are stored for one output channel."""
        return self.shape[1] * self.sides[0] * self.sides[1] * self.copies

    @property
    def standing(self) -> str:
        """How far this layout is checked. Some follow from the rules, and fit, but are in no sample."""
        if (self.copies > 1 and self.lanes > 1) or (self.fills_lower_cores and not self.strides):
            return INFERRED
        if self.is_later_chip:
            return INFERRED if self.groups > 1 or self.strides else TESTED
        is_uneven = self.shape[0] // self.groups % len(self.shares) != 0
        return INFERRED if is_uneven and not self.fills_lower_cores else TESTED


class Round(NamedTuple):
    channel: int
    """The first of its output channels."""
    lanes: int
    biases: int
    """The offset of its biases."""
    weights: range
    """The bytes of its weights. Where the lower cores are filled first, the last one has room for unused lanes too."""


def packing_of(task: Descriptor, values: Values, operation: Operation, places: Sequence[range]) -> Packing:
    """How a task's weights are packed. `places` has the bytes of each enabled core's share."""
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
    if (lanes := values.get("lanes_log2")) is None:
        raise NotEstablished("the task does not say how many channels a core takes at once")
    inputs, outputs = operation.input_shape[1] or 0, operation.output_shape[-1 if operation.transposed else 1] or 0
    by_core = {share.core: place for share, place in zip(shares_of(values), places, strict=True)}
    size = _cores_in_a_set(task, values)
    if any(core - core % size not in by_core for core in by_core):
        raise NotEstablished("the first core of a set has no share")
    strides = values.get("kernel_group_stride") or 0, values.get("kernel_round_stride") or 0
    return Packing(
        shares=tuple(place for core, place in by_core.items() if core % size == 0),
        duplicates=tuple((place, by_core[core - core % size]) for core, place in by_core.items() if core % size),
        skipped=TABLE_SIZE if table_in_shares(values) else 0,
        shape=(outputs, inputs // operation.groups, *operation.kernel),
        groups=outputs // (values.get("output_channels") or 1) or 1,
        lanes=1 << lanes,
        bias=bool(values.get("bias_mode")),
        steps=steps,
        copies=copies,
        mask_bits=generation.sparse_mask_bits if values.get("sparse") else 0,
        least_lanes=4 if values.get("small_source") else 2,
        strides=strides if any(strides) or kernel_slot(task) not in task.procedure.stored else None,
        fills_lower_cores=bool(values.get("fill_lower_cores")),
        is_later_chip=generation.name not in ("h13", "h14"),
    )


def _cores_in_a_set(task: Descriptor, values: Values) -> int:
    """From H14 on the header gives the number of cores, which may be more than the sets of output channels."""
    generation = task.procedure.generation
    cores_log2 = 0 if generation.chained else (task.header[generation.header_words - 1] >> 16 & 7) - 1
    return 1 << max(cores_log2 - (values.get("cores_log2") or 0), 0)


def _deal(packing: Packing, core: int) -> Iterator[tuple[int, int]]:
    """The first channel and the lanes of each round that a core has of one group."""
    cores, count = len(packing.shares), packing.shape[0] // packing.groups
    for first in range(0, count, cores * packing.lanes):
        if packing.fills_lower_cores:
            start = first + core * packing.lanes
            lanes = min(count - start, packing.lanes)
        else:
            each, extra = divmod(min(count - first, cores * packing.lanes), cores)
            start, lanes = first + core * each + min(core, extra), each + (core < extra)
        if lanes > 0:
            yield start, lanes


def rounds_of(packing: Packing, data: Buffer) -> list[Round]:
    """Locate each round. They must fill each share exactly, up to its padding, or the layout is not the known one."""
    if any(data[one.start : one.stop] != data[other.start : other.stop] for one, other in packing.duplicates):
        raise NotEstablished("the cores of one set have different shares")
    rounds: list[Round] = []
    for core, share in enumerate(packing.shares):
        own = (_spaced_rounds if packing.strides else _packed_rounds)(packing, core, data)
        if own is None:
            raise NotEstablished(f"a share of {len(share):,} bytes does not fit the known layout")
        rounds += own
    return rounds


def _round(packing: Packing, channel: int, lanes: int, at: int, data: Buffer) -> Round:
    room = packing.lanes if packing.fills_lower_cores else lanes
    start, size = at + 2 * room * packing.copies * packing.bias, 2 * room * packing.lane_size
    if packing.mask_bits:
        start, size = start + _LENGTH_SIZE, int.from_bytes(data[start : start + _LENGTH_SIZE], "little")
    return Round(channel, lanes, at, range(start, start + size))


def _packed_rounds(packing: Packing, core: int, data: Buffer) -> list[Round] | None:
    share, rounds = packing.shares[core], []
    at, dealt = share.start + packing.skipped, list(_deal(packing, core))
    for first in range(0, packing.shape[0], packing.shape[0] // packing.groups) if dealt else ():
        for channel, lanes in dealt:
            rounds.append(found := _round(packing, first + channel, lanes, at, data))
            if (at := found.weights.stop) > share.stop or 8 * len(found.weights) < lanes * packing.lane_size:
                return None
        end, at = at, at + (share.start - at) % _ALIGNMENT
        if not is_zero(data, end, at):
            return None
    return rounds if at == share.stop else None


def _spaced_rounds(packing: Packing, core: int, data: Buffer) -> list[Round] | None:
    """The rounds of weights that a task computed. They lie at fixed strides, with arbitrary bytes between them."""
    share, rounds, dealt = packing.shares[core], [], list(_deal(packing, core))
    group_stride, round_stride = packing.strides or (0, 0)
    round_stride = round_stride or _round(packing, 0, packing.lanes, 0, data).weights.stop
    if packing.mask_bits or (packing.groups > 1 and not group_stride):
        return None
    if 2 * packing.shape[0] * packing.lane_size > len(data):
        return None
    for group, first in enumerate(range(0, packing.shape[0], packing.shape[0] // packing.groups)):
        for number, (channel, lanes) in enumerate(dealt):
            at = share.start + packing.skipped + group * group_stride + number * round_stride
            rounds.append(found := _round(packing, first + channel, lanes, at, data))
            if found.weights.stop > len(data) or found.weights.stop - at > len(share):
                return None
    return rounds


def kernel_of(packing: Packing, rounds: Sequence[Round], data: Buffer) -> NDArray[np.float16]:
    """The weights, in the order output channel, input channel, row, column."""
    outputs, inputs, height, width = packing.shape
    (rows, columns), (step_y, step_x), copies = packing.sides, packing.steps, packing.copies
    stored = np.empty((outputs, inputs * rows * columns, copies), "<u2")
    for channel, lanes, _, place in rounds:
        raw = data[place.start : place.stop]
        if packing.mask_bits:
            halves = _expand(raw, packing, lanes)
        else:
            halves = _halves(raw).reshape(stored.shape[1], -1, copies)[:, :lanes]
        stored[channel : channel + lanes] = halves.swapaxes(0, 1)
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


def unwritten_channels(packing: Packing, rounds: Sequence[Round], written: NDArray[np.uint8]) -> list[int]:
    """The output channels that lack a computed weight or bias. `written` is zero for each byte that nothing wrote."""
    lost: list[int] = []
    for channel, lanes, biases, weights in rounds:
        room = len(weights) // (2 * packing.lane_size)
        by_lane = written[biases : weights.stop].reshape(-1, room, 2 * packing.copies)[:, :lanes]
        lost += (channel + np.flatnonzero(~by_lane.all((0, 2)))).tolist()
    return lost


def bytes_of(places: Sequence[range], data: Buffer) -> NDArray[np.uint8]:
    return np.frombuffer(bytearray().join(data[place.start : place.stop] for place in places), np.uint8)


def _halves(raw: bytes) -> NDArray[np.uint16]:
    return np.frombuffer(raw, "<u2")


def _expand(raw: bytes, packing: Packing, lanes: int) -> NDArray[np.uint16]:
    """Decode runs of a mask and the values that it marks, lowest bit first. Every other value is zero."""
    size, at, masks = packing.mask_bits // 8, 0, []
    while at < len(raw):
        masks.append(at)
        at += size + 2 * int.from_bytes(raw[at : at + size]).bit_count()
    # The number of masks shows whether a narrow round was padded with lanes of zeros, which not every sample settles.
    widths = (max(lanes, least) for least in (packing.least_lanes, 1, 2, 4))
    width = next((n for n in widths if -(-n * packing.lane_size // packing.mask_bits) == len(masks)), None)
    misfit = NotEstablished("its sparse runs do not have the length that leads them")
    if at != len(raw) or width is None:
        raise misfit
    content, is_mask = np.frombuffer(raw, np.uint8), np.zeros(len(raw), bool)
    is_mask[np.add.outer(masks, range(size))] = True
    marked = np.unpackbits(content[is_mask], bitorder="little").view(bool)
    halves = np.zeros(len(marked), "<u2")
    halves[marked] = content[~is_mask].view("<u2")
    used = halves[: width * packing.lane_size].reshape(-1, width, packing.copies)[:, :lanes]
    if np.count_nonzero(used) != np.count_nonzero(halves):
        raise misfit
    return used
