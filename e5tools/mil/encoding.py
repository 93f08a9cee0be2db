"""Names how a MIL constant is compressed, and how many of its values share a scale or a table. No data is read."""

from __future__ import annotations

from contextlib import suppress
from typing import NamedTuple

from e5tools.core.errors import E5Error
from e5tools.mil.constants import Constant, Step, encoding, extents, grids, walk

PER_TENSOR, PER_CHANNEL, PER_GROUP, PER_BLOCK = "per-tensor", "per-channel", "per-grouped-channel", "per-block"


class Scaling(NamedTuple):
    """How the scales of a quantised constant are laid over it."""

    granularity: str
    axis: int | None = None
    """For per-channel scales, the axis of the channels."""


def scaling(constant: Constant) -> Scaling | None:
    """The granularity of a constant's scales. It is None if it has none, or if they do not fit its data."""
    for step in walk(constant):
        if isinstance(step, Step) and "scale" in step.operands:
            with suppress(E5Error, KeyError):
                blocks = [max(counts) for counts in zip(*grids(step).values(), strict=True)]
                shape = extents(step.operands.get("data_mask", step))
                varying = [axis for axis, count in enumerate(blocks) if count > 1]
                if not varying:
                    return Scaling(PER_TENSOR)
                if len(varying) == 1 and blocks[varying[0]] == shape[varying[0]]:
                    return Scaling(PER_CHANNEL, varying[0] if shape == constant.type.shape else None)
                # The entries of a quantised palette have a scale for each table, not for each block of weights.
                return Scaling(PER_BLOCK if shape == constant.type.shape else PER_GROUP)
    return None


def granularity(constant: Constant) -> str | None:
    """What shares one scale, or else one table of a palette. It is None for a dense or a sparse constant."""
    if found := scaling(constant):
        return found.granularity
    for step in walk(constant):
        if isinstance(step, Step) and "lut" in step.operands:
            tables = (step.operands["lut"].type.shape or ())[:-2]
            return PER_GROUP if any(count != 1 for count in tables) else PER_TENSOR
    return None


def encoding_of(constant: Constant) -> tuple[str, int | None]:
    """The name of a constant's encoding, and the bits of one stored value.

    MIL has one "blockwise" operation for scales of every granularity. Only scales for blocks are given that name.
    """
    words, bits = encoding(constant)
    found = scaling(constant)
    return words.replace("blockwise", found.granularity) if found and found.granularity != PER_BLOCK else words, bits
