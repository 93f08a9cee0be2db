"""One record for each chip: how its tasks are framed, and how far that is checked. Registers are in `hwx.toml`."""

from __future__ import annotations

from collections.abc import Mapping
from typing import NamedTuple

from e5tools.core.frozen import EMPTY
from e5tools.core.standing import READ, TESTED, UNKNOWN

Keys = Mapping[int, str | tuple[str, str]]
"""By byte address. A pair names the low and the high half of one word."""


class Generation(NamedTuple):
    name: str | None
    chained: bool
    """Whether each task points to the next. If not, tasks lie end to end and their packets may have masks."""
    header_words: int
    """0 where the tasks cannot be read."""
    keys: Keys = EMPTY
    """Those of `Task.registers`. Programs rely on them, so they do not follow `hwx.toml`."""
    container: str = READ
    """The standing of its threads, windows and symbols."""
    tasks: str = READ
    """That of its tasks' framing, and of the layout of its weights."""
    extra_header_word: bool = False
    """Whether a task's header has one more word where bits 0 and 1 of its last are set (mil-hwx-compiler)."""
    sparse_mask_bits: int = 0
    caveat: str | None = "layout from others' notes, not checked on a real file"


_H13_KEYS: Keys = {
    0x00: ("input_width", "input_height"), 0x08: "formats", 0x0C: "input_channels", 0x10: "output_channels",
    0x14: ("output_width", "output_height"), 0x1C: "convolution",
    0x13808: "source_offset", 0x1380C: "source_row_stride", 0x13810: "source_channel_stride",
    0x17804: "destination_offset", 0x17808: "destination_row_stride", 0x1780C: "destination_channel_stride",
    **{0x1F848 + 4 * core: f"kernel_offset[{core}]" for core in range(16)},
}  # fmt: skip
_H14_KEYS: Keys = {
    0x00: ("input_width", "input_height"), 0x04: "input_depth", 0x08: "formats", 0x0C: "input_channels",
    0x10: "output_channels", 0x14: ("output_width", "output_height"), 0x18: "output_depth", 0x20: "convolution",
}  # fmt: skip
_H17_KEYS: Keys = {
    0x00: "formats", 0x04: "input_width", 0x08: "input_height", 0x0C: "input_channels", 0x10: "input_depth",
    0x14: "output_width", 0x18: "output_height", 0x1C: "output_channels", 0x20: "output_depth", 0x28: "convolution",
}  # fmt: skip
_H14_CAVEAT = "checked on Apple's task words; the container around them is not checked on a real file"

# By CPU subtype. What is only read is from freedomtan's parser, and for h18g from 751K's notes.
GENERATIONS = {
    1: Generation("h11", True, 10),
    3: Generation("h12", True, 10),
    4: Generation("h13", True, 10, _H13_KEYS, TESTED, TESTED, extra_header_word=True, sparse_mask_bits=8, caveat=None),
    5: Generation(
        "h14", False, 8, _H14_KEYS, READ, TESTED, extra_header_word=True, sparse_mask_bits=16, caveat=_H14_CAVEAT
    ),
    6: Generation("h15", False, 8, _H14_KEYS, extra_header_word=True),
    7: Generation("h16", False, 9, extra_header_word=True),
    9: Generation("h17", False, 9, _H17_KEYS, extra_header_word=True),
    10: Generation("h18", False, 9, _H17_KEYS, extra_header_word=True),
    11: Generation("h18g", False, 12, _H17_KEYS),
}
_LAST_CHAINED = max(subtype for subtype, generation in GENERATIONS.items() if generation.chained)


def generation_of(subtype: int) -> Generation:
    """An unknown subtype among the early ones is read as they are."""
    early = subtype < _LAST_CHAINED
    return GENERATIONS.get(subtype) or Generation(None, early, 10 if early else 0, container=UNKNOWN, tasks=UNKNOWN)
