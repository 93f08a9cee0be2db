"""An opened weight file. It is read when it is named, or through the MIL that names it."""

from __future__ import annotations

from typing import TYPE_CHECKING

from e5tools.files import Buffer
from e5tools.store.file import File

if TYPE_CHECKING:
    from e5tools.mil.weights import WeightFile


class WeightsFile(File["WeightFile"]):
    kind, title = "weights", "a weight file"

    @staticmethod
    def recognises(data: Buffer) -> bool:
        return data[64:68] == b"\xef\xbe\xad\xde" or (len(data) == 64 and data[:8] == b"\0\0\0\0\2\0\0\0")

    @staticmethod
    def resembles(head: bytes) -> bool:
        return head[4:8] == b"\2\0\0\0" and not any(head[8:])

    def parse(self) -> WeightFile:
        from e5tools.mil.weights import parse_weights

        return parse_weights(self.content, self.path)
