"""A MIL program as a kind of file, whether it is text or the protobuf of a Core ML model.

blobs.py        opens its weight files; tensors.py lists the weights, and evaluation.py gives them to the evaluator
facts.py        its facts for `diff`, and signatures.py its interface
faults.py       the rules of `check`, with operation_faults.py, and compiled.py for the files beside it
views.py        its text and JSON for `inspect`, and drawing.py its graph for the report
"""

from __future__ import annotations

import re
from collections.abc import Collection, Iterable, Iterator
from pathlib import Path
from typing import TYPE_CHECKING, Any

from e5tools.core.errors import E5Error
from e5tools.core.files import Buffer, first_text, is_file
from e5tools.e5.names import SYNTHETIC_KEY
from e5tools.kinds.companions import ANALYTICS, METADATA
from e5tools.kinds.file import File, derived

if TYPE_CHECKING:
    from e5tools.core.terminal import Line
    from e5tools.flatbuffer.nodes import SlotId
    from e5tools.kinds.facts import Facts
    from e5tools.kinds.faults import Checking, Fault
    from e5tools.kinds.graph import Graphs, Labelled
    from e5tools.kinds.ports import Signature
    from e5tools.kinds.stored import StoredTensors
    from e5tools.mil.description import Description
    from e5tools.mil.program import MilProgram

_START = r"(?s)(?:[\s\ufeff]++|//[^\n\r]*+|/\*.*?\*/)*+program\s*+\(\s*+[0-9]"
_HEAD = 1 << 16


class MilFile(File["MilProgram"]):
    kind, title, suffixes, holds_program, companions_title = "mil", "MIL", (".mil",), True, "weight files"

    @staticmethod
    def recognises(data: Buffer) -> bool:
        return re.match(_START, first_text(data, _HEAD)) is not None

    @staticmethod
    def resembles(head: bytes) -> bool:
        return first_text(head).startswith("program")

    @property
    def is_program(self) -> bool:
        """Beside an E5, the compiler's report is only a companion, and no reason to refuse that bundle."""
        return super().is_program and not (self.is_analytics and self._lies_beside_an_e5())

    @property
    def is_analytics(self) -> bool:
        """Whether it has the name of the compiler's report."""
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

    @derived
    def has_answer(self) -> bool:
        """Whether the compiler has written into it where operations run."""
        return any(function.has_answer for function in self.program.functions)

    @property
    def lacks_weights_by_design(self) -> bool:
        """The compiler's report names the weight files of its model, but is written somewhere else."""
        return self.has_answer and all(companion.status == "missing" for companion in self.companions)

    @property
    def synthetic(self) -> bool:
        return SYNTHETIC_KEY in self.program.build_info

    def named_files(self) -> Iterable[str]:
        return (blob.path for _, _, blob in self.program.blobs())

    @derived
    def description(self) -> Description | None:
        """A compiled model keeps its description in the `metadata.json` beside its `model.mil`."""
        path = Path(self.path or "")
        if path.name.lower() != "model.mil" or not is_file(metadata := path.with_name(METADATA)):
            return None
        try:
            return self.store.file(metadata).description
        except E5Error:
            if path.absolute().parent.suffix == ".mlmodelc" or is_file(path.with_name("coremldata.bin")):
                raise
            return None  # Outside a compiled model, a file of this name may be anyone's.

    def raw_tree(self, parser: str) -> tuple[Any, None]:
        from e5tools.mil.listing import program_tree

        return program_tree(self.program), None

    def facts(self, numbers: Collection[SlotId] = ()) -> Facts:
        from e5tools.kinds.mil.facts import mil_facts

        return mil_facts(self.program)

    def faults(self, checking: Checking) -> Iterator[Fault]:
        from e5tools.kinds.faults import INFO, WARNING, Fault
        from e5tools.kinds.mil.blobs import blob_faults
        from e5tools.kinds.mil.compiled import compiled_model_faults
        from e5tools.kinds.mil.faults import mil_faults
        from e5tools.kinds.mil.operation_faults import operation_faults

        yield from mil_faults(self.program)
        yield from operation_faults(self.program)
        yield from (Fault(WARNING, message, undecided=True) for message in self.program.unread)
        yield from compiled_model_faults(self)
        if self.lacks_weights_by_design:
            for companion in self.companions:
                yield Fault(INFO, f"the weight file {companion.path} is not checked: it lies with the model")
        else:
            yield from blob_faults(self, checking)

    def signatures(self) -> dict[str, Signature]:
        from e5tools.kinds.mil.signatures import mil_signatures

        return mil_signatures(self.program, self.description)

    def operation_kinds(self) -> Iterable[str]:
        return (operation.kind for function in self.program.functions for operation in function.all_operations())

    def find_tensors(self) -> StoredTensors:
        from e5tools.kinds.mil.tensors import mil_tensors

        return mil_tensors(self)

    def lines(self) -> Iterator[Line]:
        from e5tools.kinds.mil.views import lines

        return lines(self)

    def document(self) -> dict[str, Any]:
        from e5tools.kinds.mil.views import document

        return document(self)

    def figures(self) -> Labelled:
        from e5tools.kinds.mil.drawing import figures

        return figures(self)

    def details(self) -> Labelled:
        yield "MIL version", self.program.version
        yield from (item for item in self.program.build_info.items() if item[0] != SYNTHETIC_KEY)

    def draw(self, graphs: Graphs) -> None:
        from e5tools.kinds.mil.drawing import draw

        for function in self.program.functions:
            draw(function, graphs)


class PackageFile(MilFile):
    """An `.mlmodel`, alone or in its package. One in the older format has a description, but no program."""

    title, suffixes = "a Core ML model", (".mlmodel",)

    @staticmethod
    def recognises(data: Buffer) -> bool:
        # Its first field is the specification's version, a small number, and its second is the description.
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

    @derived
    def description(self) -> Description:
        from e5tools.mil.package.description import read_description

        return read_description(self.content)

    @property
    def label(self) -> str:
        return "MIL in protobuf"
