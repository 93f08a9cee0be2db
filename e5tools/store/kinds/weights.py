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
        is_empty = len(data) == 64 and not any(data[:4])
        return data[4:8] == b"\2\0\0\0" and (data[64:68] == b"\xef\xbe\xad\xde" or is_empty)

    def parse(self) -> WeightFile:
        from e5tools.mil.weights import parse_weights

        return parse_weights(self.content, self.path)
