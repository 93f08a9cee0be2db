"""A convolution's weights and biases out of its rounds, bit for bit."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

from e5tools.core.files import Buffer
from e5tools.hwx.kernels import NotEstablished, Packing, Round

Halves = NDArray[np.uint16]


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


def _halves(raw: bytes) -> Halves:
    return np.frombuffer(raw, "<u2")


def _expand(raw: bytes, count: int, mask_bits: int) -> Halves:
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
