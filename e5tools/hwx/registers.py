"""Names of task registers, by byte address. A pair names the low and the high half of one word."""

from __future__ import annotations

from collections.abc import Iterator, Mapping

Names = Mapping[int, str | tuple[str, str]]

_SIZES: Names = {
    0x00: ("input_width", "input_height"),
    0x08: "formats",
    0x0C: "input_channels",
    0x10: "output_channels",
    0x14: ("output_width", "output_height"),
}
_H13: Names = {
    **_SIZES,
    0x1C: "convolution",
    0x13808: "source_offset",
    0x1380C: "source_row_stride",
    0x13810: "source_channel_stride",
    0x17804: "destination_offset",
    0x17808: "destination_row_stride",
    0x1780C: "destination_channel_stride",
    **{0x1F848 + 4 * core: f"kernel_offset[{core}]" for core in range(16)},
}
# Those below are from freedomtan's parser, and are not checked on a real file. H16's were not studied.
_H14: Names = {**_SIZES, 0x04: "input_depth", 0x18: "output_depth", 0x20: "convolution"}
_H17: Names = {
    0x00: "formats",
    0x04: "input_width", 0x08: "input_height", 0x0C: "input_channels", 0x10: "input_depth",
    0x14: "output_width", 0x18: "output_height", 0x1C: "output_channels", 0x20: "output_depth",
    0x28: "convolution",
}  # fmt: skip

_BY_SUBTYPE = {4: _H13, 5: _H14, 6: _H14, 9: _H17, 10: _H17, 11: _H17}


def names_for(subtype: int) -> Names:
    return _BY_SUBTYPE.get(subtype, {})


def fields(names: Names, address: int, value: int) -> Iterator[tuple[str, int, int, int]]:
    """The fields in one register: each one's name, byte within the word, width and value."""
    name = names.get(address) or f"reg_{address:#x}"
    if isinstance(name, str):
        yield name, 0, 4, value
    else:
        yield name[0], 0, 2, value & 0xFFFF
        yield name[1], 2, 2, value >> 16
