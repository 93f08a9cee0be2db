"""The E5 as a kind of file. It is the manifest of a compiled bundle."""

from __future__ import annotations

from collections.abc import Collection, Iterable, Iterator
from pathlib import Path
from typing import TYPE_CHECKING, Any

from e5tools.core.errors import FormatError, naming
from e5tools.core.files import is_file
from e5tools.core.memory import without_collection
from e5tools.e5.names import has_synthetic_mark
from e5tools.e5.program import Program, build_program
from e5tools.e5.records import Decoded, decode, has_magic, paths_in_attributes
from e5tools.e5.schema import layout_of
from e5tools.kinds.companions import ANALYTICS
from e5tools.kinds.e5 import views
from e5tools.kinds.file import File, derived

if TYPE_CHECKING:
    from e5tools.core.regions import Region
    from e5tools.core.terminal import Line
    from e5tools.e5.tree import Tree
    from e5tools.flatbuffer.nodes import Node, SlotId
    from e5tools.kinds.facts import Fact, Facts
    from e5tools.kinds.faults import Checking, Fault
    from e5tools.kinds.graph import Graphs, Labelled
    from e5tools.kinds.ports import CompiledPort
    from e5tools.kinds.scalars import Scalar


class E5File(File[Program]):
    kind, title, suffixes, source_names, holds_program = "e5", "an E5", (".e5",), ("model.mil",), True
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
    def bundle(self) -> str | None:
        folder = Path(self.path or "").parent
        return str(folder) if self.path and folder.absolute().suffix == ".bundle" else None

    @property
    def analytics(self) -> File[Any] | None:
        path = Path(self.path or "").with_name(ANALYTICS) if self.path else None
        file = self.store.file(path) if path and is_file(path) else None
        return file if file and file.kind == "mil" else None

    def find_regions(self) -> list[Region]:
        from e5tools.e5.tree import build_tree
        from e5tools.flatbuffer.nodes import tolerant_regions

        data = self.content
        try:
            tree = self.tree
        except FormatError:
            layout = layout_of(self.store.schema)
            return tolerant_regions(data, lambda: build_tree(decode(data, layout, tolerant=True)).root)
        return tolerant_regions(data, lambda: tree.root)

    def raw_tree(self, parser: str) -> tuple[Any, Node]:
        from e5tools.e5.parsers import decode_by
        from e5tools.e5.tree import build_tree
        from e5tools.flatbuffer.nodes import plain_tree

        node = (self.tree if parser == "native" else build_tree(decode_by(parser, self.decoded))).root
        return plain_tree(node.children[0]), node

    def facts(self, numbers: Collection[SlotId] = ()) -> Facts:
        from e5tools.e5.tree import build_tree
        from e5tools.kinds.e5.facts import FactBuilder

        with naming(self.path):
            tree = build_tree(self.decoded, numbers) if numbers else self.tree
            return FactBuilder(self.decoded, self.program, tree).facts

    def faults(self, checking: Checking) -> Iterator[Fault]:
        from e5tools.kinds.e5.faults import e5_faults

        return e5_faults(self.program, self.decoded, self.companions, checking)

    def ports(self) -> dict[str, list[CompiledPort]]:
        from e5tools.kinds.e5.faults import e5_ports

        return e5_ports(self.program, self.decoded)

    def operation_kinds(self) -> Iterable[str]:
        return (operation.kind for operation in self.program.operations)

    def scalar(self, field: str, fact: Fact | None) -> Scalar | None:
        from e5tools.kinds.e5.facts import e5_scalar

        return e5_scalar(self, self.decoded, self.tree, field, fact)

    def lines(self) -> Iterator[Line]:
        return views.lines(self.program)

    def document(self) -> dict[str, Any]:
        return super().document() | views.document(self.program, self.companions)

    def figures(self) -> Labelled:
        return views.figures(self.program)

    def details(self) -> Labelled:
        return views.details(self.program)

    def draw(self, graphs: Graphs) -> None:
        views.draw(self.program, graphs)

    def field_groups(self) -> dict[str, str]:
        return views.field_groups(self.program)
