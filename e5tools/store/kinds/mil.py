"""Opened MIL text. Its parser is imported only when a file needs it."""

from __future__ import annotations

import re
from collections.abc import Iterable
from pathlib import Path
from typing import TYPE_CHECKING

from e5tools.e5.names import SYNTHETIC_KEY
from e5tools.files import Buffer, text_encoding
from e5tools.store.file import File

if TYPE_CHECKING:
    from e5tools.mil.model import MilProgram

ANALYTICS = "analytics.mil"
_START = r"(?s)(?:[\s\ufeff]++|//[^\n\r]*+|/\*.*?\*/)*+program\s*+\(\s*+[0-9]"
_HEAD = 1 << 16


class MilFile(File["MilProgram"]):
    kind, title, suffixes = "mil", "MIL", (".mil",)

    @staticmethod
    def recognises(data: Buffer) -> bool:
        head = data[:_HEAD]
        return re.match(_START, head.decode(text_encoding(head), "replace")) is not None

    @staticmethod
    def resembles(head: bytes) -> bool:
        return head.lstrip(b"\xef\xbb\xbf \t\r\n").startswith(b"program")

    @property
    def is_program(self) -> bool:
        """Beside an E5, the compiler's report is a companion, and no reason to refuse that bundle."""
        return super().is_program and not (self.is_analytics and self._lies_beside_an_e5())

    @property
    def is_analytics(self) -> bool:
        return f"/{self.path}".endswith(f"/{ANALYTICS}")

    def _lies_beside_an_e5(self) -> bool:
        try:
            entries = self.store.listing(str(Path(self.path or "").parent))
        except OSError:
            return False
        others = (entry.path for entry in entries if entry.name != ANALYTICS and entry.is_file())
        return any(file.kind == "e5" and file.is_program for file in map(self.store.file, others))

    def parse(self) -> MilProgram:
        from e5tools.mil.parser import parse_mil

        return parse_mil(self.content, self.path)

    @property
    def synthetic(self) -> bool:
        return SYNTHETIC_KEY in self.program.build_info

    def named_files(self) -> Iterable[str]:
        return (blob.path for _, _, blob in self.program.blobs())
