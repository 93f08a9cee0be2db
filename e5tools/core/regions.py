"""Says what each byte of a binary file is for. A reader yields regions, and `tile` fills the gaps between them."""

from __future__ import annotations

import re
from collections.abc import Iterable, Iterator
from typing import NamedTuple

from e5tools.core.files import Buffer

_NON_ZERO = re.compile(rb"[^\0]")


class Bits(NamedTuple):
    """The bit fields of a word."""

    fields: tuple[tuple[str, int, str | None], ...]
    """Each field's name, its value, and what that value stands for. It is empty if the word has only one field."""
    unnamed: int
    """How many of the word's bits belong to no field."""
    untested: tuple[tuple[str, str], ...] = ()
    """The name and the standing of each field that is neither tested nor observed."""


class Region(NamedTuple):
    """A run of bytes and the field that it belongs to.

    Kinds: `scalar`, `offset` (with a `target` of `string`, `table` or `vector`), `struct`, `string`,
    `vector` (elements), `bytes`, `length`, `vtable`, `table` (a table's link to its vtable), `identifier`,
    `padding`, `unknown` and `damage`.
    """

    offset: int
    size: int
    kind: str
    field: str
    value: object = None
    target: str | None = None
    guess: bool = False
    """The kind or the width comes from the bytes alone, not from a known layout."""
    damage: str | None = None
    bits: Bits | None = None


def is_zero(data: Buffer, start: int, end: int) -> bool:
    return _NON_ZERO.search(data, start, end) is None


def tile(regions: Iterable[Region], data: Buffer, max_padding: int) -> list[Region]:
    """Sort the regions, and cut them so that each byte is in exactly one.

    If two regions share bytes, the earlier one keeps them. A gap of at most `max_padding` zeros becomes padding, and
    any other gap becomes an unknown region.
    """
    tiled: list[Region] = []
    end = 0
    for region in sorted(regions, key=lambda region: region.offset):
        start, stop = max(region.offset, end), min(region.offset + region.size, len(data))
        if stop <= start:
            if region.damage and tiled and not tiled[-1].damage:
                tiled[-1] = tiled[-1]._replace(damage=region.damage)
            continue
        tiled.extend(_gap(data, end, start, max_padding))
        if (start, stop - start) != region[:2]:
            region = region._replace(offset=start, size=stop - start)
        tiled.append(region)
        end = stop
    tiled.extend(_gap(data, end, len(data), max_padding))
    return tiled


def _gap(data: Buffer, start: int, end: int, max_padding: int) -> Iterator[Region]:
    if start < end:
        kind = "padding" if end - start <= max_padding and is_zero(data, start, end) else "unknown"
        yield Region(start, end - start, kind, kind)
