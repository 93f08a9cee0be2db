"""The weights of a file of any kind, in the form that `weights`, `check --values` and `diff` use."""

from __future__ import annotations

from collections.abc import Callable, Hashable, Iterator
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any

from e5tools.core.errors import E5Error, FormatError
from e5tools.core.standing import TESTED

if TYPE_CHECKING:
    from numpy.typing import NDArray

DENSE = "dense"
RAW = "raw"
"""The encoding of bytes that could not be decoded. They are listed as `uint8`, with a note that says why."""


class Unavailable(E5Error):
    """The file that holds a tensor is missing, cannot be opened, or lies where it is not followed."""


class DamagedFile(Unavailable, FormatError):
    """The file that should hold a tensor is no weight file, as after a failed download."""


@dataclass(frozen=True)
class StoredTensor:
    """One weight. Its data is not read, and numpy is not imported, until `read` is called."""

    name: str
    dtype: str | None
    """The element type of the decompressed array, by its name in MIL."""
    shape: tuple[int | None, ...]
    encoding: str
    stored_bytes: int
    read: Callable[[], NDArray[Any]]
    """Reads and decompresses the tensor on each call. It raises `E5Error` if that fails."""
    used_by: tuple[str, ...] = ()
    """The operations that use it, each as its kind and its name."""
    note: str | None = None
    standing: str = TESTED
    """The standing of the rule by which it is decoded."""
    bits: int | None = None
    """The width of one stored index or quantised value."""
    granularity: str | None = None
    """What shares one scale or one table, such as `per-channel`."""
    problem: E5Error | None = None
    """The error that `read` will raise, if that is known without trying. A `FormatError` means damage."""
    shared_parts: tuple[tuple[Hashable, int], ...] = ()
    """The place and size of stored data that other tensors may use too, so that totals count it once."""
    paths: tuple[str, ...] = ()
    """The path by which `diff` knows it in each function that has it. It is empty if that is just its name."""
    match_keys: tuple[Hashable, ...] = ()
    """Keys, the strictest first, by which `diff` pairs it with a tensor of another name."""
    content: Callable[[], Iterator[object]] | None = None
    """Yields its stored form in pieces. If two tensors' pieces are equal, `diff` decompresses neither."""


@dataclass(frozen=True)
class StoredTensors:
    tensors: list[StoredTensor] = field(default_factory=list)
    small: list[StoredTensor] = field(default_factory=list)
    """Tensors of a few floats that are written out in the program. They are checked, but not listed."""
    extents: dict[str, list[tuple[int, int]]] = field(default_factory=dict)
    """The ranges of bytes that the tensors take in each weight file, by that file's path."""
    warnings: list[str] = field(default_factory=list)
