"""The choice of parser for an E5's named fields."""

from __future__ import annotations

from e5tools.e5.records import Decoded, decode
from e5tools.e5.schema import Layout
from e5tools.files import Buffer


def decode_by(parser: str, data: Buffer, layout: Layout) -> Decoded:
    return decode(data, layout)
