"""A file that is opened once. Whatever is made of its bytes is made when first asked for, and then kept."""

from __future__ import annotations

from collections.abc import Callable, Iterable
from typing import TYPE_CHECKING, Any, ClassVar, Generic, TypeVar

from e5tools.errors import E5Error
from e5tools.files import Buffer
from e5tools.store.companions import Companion, companions_of

if TYPE_CHECKING:
    from e5tools.regions import Region
    from e5tools.store.kinds.mil import MilFile
    from e5tools.store.loading import Store

T = TypeVar("T")
P = TypeVar("P", covariant=True)


class derived(Generic[T]):
    """A cached property of a `File`. An error gets the file's name, and is kept as a result is."""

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
    """Each kind has a subclass in `kinds/`. This class itself stands for a file of no known kind."""

    kind: ClassVar[str] = "other"
    title: ClassVar[str] = "a file of another kind"
    """As a message names it."""
    suffixes: ClassVar[tuple[str, ...]] = ()
    """A file of such a name is of this kind even if it is damaged, so that it is reported and not passed over."""
    source_names: ClassVar[tuple[str, ...]] = ()
    """For a compiled program, what its source may be called."""

    def __init__(self, store: Store, path: str | None, told_by: str, problem: E5Error | None) -> None:
        self.store = store
        self.path = path
        """None for bytes that were given as they are."""
        self.told_by = told_by
        """What tells its kind: `content`, `name`, or a `guess` that only chooses whose error is shown."""
        self.problem = problem
        """Why no reader need try it: it cannot be opened, is empty, or is a stand-in such as a Git LFS pointer."""
        self.results: dict[str, Any] = {}

    @staticmethod
    def recognises(data: Buffer) -> bool:
        return False

    @staticmethod
    def resembles(head: bytes) -> bool:
        """Whether a file that nothing recognises starts as one of this kind does."""
        return False

    @property
    def is_program(self) -> bool:
        """Whether a command that is given a folder reads it."""
        return bool(self.suffixes) and self.told_by != "guess"

    @derived
    def older_model(self) -> str | None:
        """For a Core ML model that holds no MIL: what it is, and the next step."""
        return None

    @derived
    def data(self) -> Buffer:
        return self.store.read(self)

    @property
    def content(self) -> Buffer:
        """Its bytes, for a reader."""
        if self.problem:
            raise self.problem
        return self.data

    @derived
    def program(self) -> P:
        return self.parse()

    def parse(self) -> P:
        from e5tools.store.kinds import unexpected

        raise unexpected(self.content)

    @derived
    def regions(self) -> list[Region]:
        """What each byte is for. Damage is marked, not raised."""
        return self.find_regions()

    def find_regions(self) -> list[Region]:
        raise self.not_one_of("an E5, an HWX or a FlatBuffer", ", which `e5dump inspect` reads")

    @property
    def synthetic(self) -> bool:
        """Whether it carries the mark that e5tools puts into the build info of what it writes."""
        return False

    @property
    def recorded_source(self) -> str | None:
        return None

    @derived
    def companions(self) -> tuple[Companion, ...]:
        return companions_of(self)

    def named_files(self) -> Iterable[str]:
        """The paths of other files that it holds, as it spells them."""
        return ()

    @property
    def bundle(self) -> str | None:
        """The folder whose other files all belong to it."""
        return None

    @property
    def analytics(self) -> MilFile | None:
        """The compiler's report of where each of its operations runs."""
        return None

    def not_one_of(self, expected: str, advice: str = "") -> E5Error:
        """The error for a command that takes other kinds. If this file's kind is in doubt, its reader says more."""
        if self.told_by != "content" or self.older_model:
            try:
                _ = self.program
            except E5Error as error:
                return error
        return E5Error(f"expected {expected}, found {self.title}{advice}", path=self.path)
