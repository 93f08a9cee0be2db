"""`File`: what every kind of file offers to the commands. Each kind overrides the parts that apply to it."""

from __future__ import annotations

import os
from collections.abc import Callable, Collection, Iterable, Iterator
from pathlib import Path
from typing import TYPE_CHECKING, Any, ClassVar, Generic, Protocol, TypeVar

from e5tools.core.errors import E5Error
from e5tools.core.files import LFS_MESSAGE, Buffer, StrPath
from e5tools.kinds.companions import Companion, companions_of
from e5tools.kinds.strangers import unexpected

if TYPE_CHECKING:
    from e5tools.core.regions import Region
    from e5tools.core.terminal import Line
    from e5tools.flatbuffer.nodes import Node, SlotId
    from e5tools.flatbuffer.schema import Schema
    from e5tools.hwx.register_file import RegisterFile
    from e5tools.kinds.facts import Fact, Facts
    from e5tools.kinds.faults import Checking, Fault
    from e5tools.kinds.graph import Graphs, Labelled
    from e5tools.kinds.ports import CompiledPort, Signature
    from e5tools.kinds.scalars import Scalar
    from e5tools.kinds.stored import StoredTensors
    from e5tools.mil.description import Description

T = TypeVar("T")
P = TypeVar("P", covariant=True)


class Opener(Protocol):
    """What a file needs of the `Store` that opened it, in order to reach the files around it."""

    schema: Schema | None
    registers: RegisterFile | None

    def file(self, source: StrPath) -> File[Any]: ...
    def listing(self, path: str) -> list[os.DirEntry[str]]: ...
    def files_below(self, path: StrPath) -> list[Path]: ...
    def programs_below(self, path: StrPath) -> list[File[Any]]: ...
    def read(self, file: File[Any]) -> Buffer: ...


class derived(Generic[T]):
    """A cached property of a `File`. An error gets the file's name and is cached too, so nothing is tried twice."""

    def __init__(self, compute: Callable[[Any], T]) -> None:
        self._compute = compute
        self.__doc__ = compute.__doc__

    def __get__(self, file: File[Any], owner: object = None) -> T:
        results, name = file.results, self._compute.__name__
        if name not in results:
            try:
                results[name] = self._compute(file)
            except E5Error as error:
                results[name] = error.in_file(file.path)
        result: T | E5Error = results[name]
        if isinstance(result, E5Error):
            raise result
        return result


class File(Generic[P]):
    """A file that is opened once. This class itself stands for a file of no known kind.

    A kind imports its heavier parts inside the methods that need them: an import costs more than reading a bundle.
    """

    kind: ClassVar[str] = "other"
    title: ClassVar[str] = "a file of another kind"
    """What a message calls a file of this kind."""
    suffixes: ClassVar[tuple[str, ...]] = ()
    """A file of such a name is of this kind even if it is damaged, so that it is reported and not passed over."""
    holds_program: ClassVar[bool] = False
    source_names: ClassVar[tuple[str, ...]] = ()
    """What the source of a compiled program may be called. It is empty for every other kind."""
    holds_one_function: ClassVar[bool] = False
    """Whether it is compiled from one function of its source, so that the other functions are not missing from it."""
    companions_title: ClassVar[str] = "companions"

    def __init__(self, store: Opener, path: str | None, told_by: str, problem: E5Error | None) -> None:
        self.store = store
        self.path = path
        """The path is None for bytes that were given directly."""
        self.told_by = told_by
        """What told its kind: its `content`, its `name`, or a `guess`, which only chooses whose error is shown."""
        self.problem = problem
        """Why no reader need try it: it cannot be opened, is empty, or is a stand-in such as a Git LFS pointer."""
        self.results: dict[str, Any] = {}

    # Recognising and reading

    @staticmethod
    def recognises(data: Buffer) -> bool:
        return False

    @staticmethod
    def resembles(head: bytes) -> bool:
        """Whether a file that no kind recognises starts as a file of this kind does."""
        return False

    @property
    def is_program(self) -> bool:
        """Whether a command that is given a folder reads this file."""
        return self.holds_program and self.told_by != "guess"

    @property
    def is_lfs_pointer(self) -> bool:
        return self.problem is not None and self.problem.message == LFS_MESSAGE

    @derived
    def older_model(self) -> str | None:
        """For a Core ML model that holds no MIL, a message that says what it is and what to do next."""
        return None

    @derived
    def data(self) -> Buffer:
        return self.store.read(self)

    @property
    def content(self) -> Buffer:
        """The file's bytes. Unlike `data`, this raises if the file has a `problem`."""
        if self.problem:
            raise self.problem
        return self.data

    @derived
    def program(self) -> P:
        return self.parse()

    def parse(self) -> P:
        raise unexpected(self.content, self.path)

    @property
    def synthetic(self) -> bool:
        """Whether it carries the mark that e5tools puts into the build info of what it writes."""
        return False

    def not_one_of(self, expected: str, advice: str = "") -> E5Error:
        """The error for a command that takes other kinds. If this file's kind is in doubt, its reader says more."""
        if self.told_by != "content" or self.older_model:
            try:
                _ = self.program
            except E5Error as error:
                return error
        return E5Error(f"expected {expected}, found {self.title}{advice}", path=self.path)

    # The files around it

    @property
    def recorded_source(self) -> str | None:
        return None

    def named_files(self) -> Iterable[str]:
        """The paths of other files that it holds, as it spells them."""
        return ()

    @derived
    def companions(self) -> tuple[Companion, ...]:
        """The files that it names, and whatever else lies in its bundle."""
        if self.path is None:
            return ()
        store = self.store
        return companions_of(
            self.path, self.named_files(), self.bundle, store.files_below, lambda path: store.file(path).is_lfs_pointer
        )

    @property
    def bundle(self) -> str | None:
        """The folder whose other files all belong to it, if it has one."""
        return None

    @property
    def analytics(self) -> File[Any] | None:
        """The `analytics.mil` in which the compiler reports where each of its operations runs."""
        return None

    @derived
    def description(self) -> Description | None:
        """What a Core ML model tells its callers about itself, if that is at hand."""
        return None

    # What the commands ask

    @derived
    def regions(self) -> list[Region]:
        """What each byte is for. Damage is marked in the regions, and raises no error."""
        return self.find_regions()

    def find_regions(self) -> list[Region]:
        raise self.not_one_of("an E5, an HWX or a FlatBuffer", ", which `e5dump inspect` reads")

    def raw_tree(self, parser: str) -> tuple[Any, Node | None]:
        """Every field as dicts, lists and scalars. A FlatBuffer also gives its tree of positions."""
        raise self.not_one_of("an E5, an HWX, MIL text or a FlatBuffer")

    def facts(self, numbers: Collection[SlotId] = ()) -> Facts:
        """The named values that `diff` and `explain` compare. The unnamed slots in `numbers` are read as numbers."""
        raise self.not_one_of("an E5, an HWX or MIL text")

    def faults(self, checking: Checking) -> Iterator[Fault]:
        """What `check` finds in a file that can be read."""
        yield from ()

    def ports(self) -> dict[str, list[CompiledPort]]:
        """The ports of each function of a compiled program."""
        raise self.not_one_of("an E5 or an HWX to correlate")

    def signatures(self) -> dict[str, Signature]:
        """What the callers of each function rely on."""
        from e5tools.kinds.ports import compiled_signature

        return {name: compiled_signature(ports) for name, ports in self.ports().items()}

    def operation_kinds(self) -> Iterable[str]:
        """The kind of each operation or task, constants included."""
        return ()

    @derived
    def tensors(self) -> StoredTensors | None:
        """A list of its weights, made without reading them. It is None for a kind that holds no weights."""
        return self.find_tensors()

    def find_tensors(self) -> StoredTensors | None:
        return None

    def scalar(self, field: str, fact: Fact | None) -> Scalar | None:
        """Where `patch` finds a fact's number. If there is no fact, `field` may be a path as `hex` prints it."""
        raise self.not_one_of("an E5 or an HWX to patch")

    # How it is shown

    @property
    def label(self) -> str:
        """The name of its format, as in the heading of `inspect`."""
        return self.kind.upper()

    def lines(self) -> Iterator[Line]:
        """The text of `inspect` between its heading and the list of companions."""
        yield from ()

    def document(self) -> dict[str, Any]:
        """Its object in the JSON of `inspect`."""
        from e5tools.core.document import fields_of

        return {"kind": self.kind, **fields_of(self.program)}

    def figures(self) -> Labelled:
        """The headline figures of its page in a report."""
        yield from ()

    def details(self) -> Labelled:
        """The further facts that its page lists."""
        yield from ()

    def draw(self, graphs: Graphs) -> None:
        """Add its functions and tensors to the graphs of a report."""

    def field_groups(self) -> dict[str, str]:
        """For the report's tree of fields, the group under which each top-level name is listed."""
        return {}
