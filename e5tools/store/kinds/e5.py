"""An opened E5."""

from __future__ import annotations

from collections.abc import Iterable
from pathlib import Path
from typing import TYPE_CHECKING

from e5tools.e5.model import Program
from e5tools.e5.names import has_synthetic_mark
from e5tools.e5.program import build_program
from e5tools.e5.records import Decoded, decode, has_magic, paths_in_attributes
from e5tools.e5.schema import layout_of
from e5tools.errors import FormatError
from e5tools.files import is_file
from e5tools.memory import without_collection
from e5tools.store.file import File, derived
from e5tools.store.kinds.mil import ANALYTICS, MilFile

if TYPE_CHECKING:
    from e5tools.e5.tree import Tree
    from e5tools.regions import Region


class E5File(File[Program]):
    kind, title, suffixes, source_names = "e5", "an E5", (".e5",), ("model.mil",)
    recognises = staticmethod(has_magic)

    @staticmethod
    def resembles(head: bytes) -> bool:
        """A FlatBuffer starts with the offset of its root."""
        return head[2:4] == b"\0\0" and head[0] > 0 and not head[0] % 4

    @derived
    def decoded(self) -> Decoded:
        return decode(self.content, layout_of(self.store.schema))

    @without_collection
    def parse(self) -> Program:
        return build_program(self.decoded, self.path)

    @derived
    def tree(self) -> Tree:
        from e5tools.e5.tree import build_tree

        return build_tree(self.decoded)

    def find_regions(self) -> list[Region]:
        from e5tools.e5.tree import build_tree
        from e5tools.flatbuffer.views import tolerant_regions

        data = self.content
        try:
            tree = self.tree
        except FormatError:
            layout = layout_of(self.store.schema)
            return tolerant_regions(data, lambda: build_tree(decode(data, layout, tolerant=True)).root)
        return tolerant_regions(data, lambda: tree.root)

    @property
    def synthetic(self) -> bool:
        return has_synthetic_mark(self.data)

    @property
    def recorded_source(self) -> str | None:
        return self.program.source

    def named_files(self) -> Iterable[str]:
        for operation in self.program.operations:
            yield from [operation.companion] if operation.companion else paths_in_attributes(self.decoded, operation.id)

    @property
    def analytics(self) -> MilFile | None:
        """Core ML leaves it beside an E5."""
        path = Path(self.path or "").with_name(ANALYTICS) if self.path else None
        file = self.store.file(path) if path and is_file(path) else None
        return file if isinstance(file, MilFile) else None

    @property
    def bundle(self) -> str | None:
        folder = Path(self.path or "").parent
        return str(folder) if self.path and folder.absolute().suffix == ".bundle" else None
