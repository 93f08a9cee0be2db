"""What the analyses need of each kind of file. A kind's module is imported only when a file needs it."""

from __future__ import annotations

import importlib
from collections.abc import Collection, Iterable, Iterator
from typing import TYPE_CHECKING, Any, Generic, NamedTuple, TypeVar

from e5tools.errors import E5Error
from e5tools.standing import TESTED
from e5tools.store.file import File

if TYPE_CHECKING:
    from e5tools.analysis.facts import Fact, Facts
    from e5tools.analysis.faults import Fault
    from e5tools.analysis.padding import TensorLayout
    from e5tools.analysis.scalars import Scalar
    from e5tools.analysis.signatures import Signature
    from e5tools.analysis.stored import StoredTensors
    from e5tools.flatbuffer.nodes import Node, SlotId
    from e5tools.store.omitted import Omitted

_CLASSES = {"e5": "E5Analysis", "hwx": "HwxAnalysis", "mil": "MilAnalysis", "weights": "WeightsAnalysis"}

F = TypeVar("F", bound=File[Any], covariant=True)


def analysis_of(file: File[Any]) -> Analysis[File[Any]]:
    if file.kind not in _CLASSES:
        return Analysis(file)
    of: type[Analysis[File[Any]]] = getattr(importlib.import_module(f"{__name__}.{file.kind}"), _CLASSES[file.kind])
    return of(file)


class CompiledPort(NamedTuple):
    name: str
    direction: str
    tensor: TensorLayout
    standing: str = TESTED
    """Of its being a port of this name and direction."""
    dtype_standing: str = TESTED
    layout_standing: str = TESTED
    """Of the rule that its strides fit its shape and its size."""


class Checking(NamedTuple):
    """What the rules of `check` are told."""

    whole: bool
    """Whether the file came with its folder, so that the files that it names should be there."""
    omitted: Omitted


class Analysis(Generic[F]):
    """Each kind overrides what applies to it."""

    holds_one_function = False
    """Whether it is compiled from one function of its source, so that the others are not missing from it."""

    def __init__(self, file: F) -> None:
        self.file = file

    def facts(self, numbers: Collection[SlotId] = ()) -> Facts:
        """For `diff` and `explain`. `numbers` are unnamed slots that are to be read as numbers, not as offsets."""
        raise self.file.not_one_of("an E5, an HWX or MIL text")

    def faults(self, checking: Checking) -> Iterator[Fault]:
        yield from ()

    def ane_faults(self) -> Iterator[Fault]:
        """The compute that is off the Neural Engine. Raises where the file does not say."""
        message = f"--require-ane needs a compiled program: {self.file.title} does not say where it will run"
        raise E5Error(message, path=self.file.path)

    def ports(self) -> dict[str, list[CompiledPort]]:
        """By function."""
        raise self.file.not_one_of("an E5 or an HWX to correlate")

    def signatures(self) -> dict[str, Signature]:
        """By function."""
        from e5tools.analysis.signatures import compiled_signature

        return {name: compiled_signature(ports) for name, ports in self.ports().items()}

    def operation_kinds(self) -> Iterable[str]:
        """The kind of each operation or task, constants included."""
        return ()

    def tensors(self) -> StoredTensors | None:
        """Its weights, without reading them. None for a kind that holds none."""
        return None

    def scalar(self, field: str, fact: Fact | None) -> Scalar | None:
        """For `patch`: where a fact's number is stored. Without a fact, `field` may be a path as `hex` prints it."""
        raise self.file.not_one_of("an E5 or an HWX to patch")

    def raw_tree(self, parser: str) -> tuple[Any, Node | None]:
        """Every field as dicts, lists and scalars; and for a FlatBuffer, with its place."""
        raise self.file.not_one_of("an E5, an HWX, MIL text or a FlatBuffer")
