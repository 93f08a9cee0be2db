"""An opened Core ML model, alone or in its package. The protobuf library is imported only when one is read."""

from __future__ import annotations

from typing import TYPE_CHECKING

from e5tools.files import Buffer
from e5tools.store.file import derived
from e5tools.store.kinds.mil import MilFile

if TYPE_CHECKING:
    from e5tools.mil.model import MilProgram


class PackageFile(MilFile):
    title, suffixes = "a Core ML model", (".mlmodel",)

    @staticmethod
    def recognises(data: Buffer) -> bool:
        # Its first field is the specification's version, a small number, and its second the description.
        if data[:1] != b"\x08" or data[2:3] != b"\x12":
            return False
        from e5tools.mil.package.wire import is_model

        return is_model(data)

    @staticmethod
    def resembles(head: bytes) -> bool:
        return False

    @derived
    def older_model(self) -> str | None:
        from e5tools.mil.package.wire import without_mil

        return None if self.problem else without_mil(self.data)

    @property
    def is_program(self) -> bool:
        return self.told_by != "guess" and not self.older_model

    def parse(self) -> MilProgram:
        from e5tools.mil.package.reader import parse_model

        return parse_model(self.content, self.path)
