"""A stored tensor as a kind of file lists it: the common ground of `weights`, `check --values` and `diff`."""

from __future__ import annotations

from collections.abc import Callable, Hashable, Iterator
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any

from e5tools.core.errors import E5Error
from e5tools.core.standing import TESTED

if TYPE_CHECKING:
    from numpy.typing import NDArray

DENSE = "dense"
RAW = "raw"
"""The encoding of bytes that could not be decoded. They are listed as `uint8`, with a note that says why."""


class Unavailable(E5Error):
    """The file that holds a tensor is missing, cannot be opened, or lies where it is not followed."""


@dataclass(frozen=True)
class StoredTensor:
    """Making one reads no data and imports no numpy."""

    name: str
    dtype: str | None
    """Of the decompressed array, by MIL's name."""
    shape: tuple[int | None, ...]
    encoding: str
    stored_bytes: int
    read: Callable[[], NDArray[Any]]
    """Decompresses it anew on each call. Raises `E5Error`."""
    used_by: tuple[str, ...] = ()
    """Operations, each as `kind name`."""
    note: str | None = None
    standing: str = TESTED
    """Of the rule by which it is decoded."""
    bits: int | None = None
    """Of one stored index or quantised value."""
    problem: E5Error | None = None
    """Why it is known, without trying, that `read` will fail. A `FormatError` means damage."""
    shared_parts: tuple[tuple[Hashable, int], ...] = ()
    """The place and size of stored data that other tensors may use too, so that totals count it once."""
    paths: tuple[str, ...] = ()
    """What `diff` calls it in each function that has it, if not by its name."""
    match_keys: tuple[Hashable, ...] = ()
    """Keys, the strictest first, by which `diff` pairs it with a tensor of another name."""
    content: Callable[[], Iterator[object]] | None = None
    """Its stored form, in pieces. Where two tensors' pieces are equal, `diff` decompresses neither."""


@dataclass(frozen=True)
class StoredTensors:
    tensors: list[StoredTensor] = field(default_factory=list)
    small: list[StoredTensor] = field(default_factory=list)
    """Tensors of a few floats that are written out in the program. They are checked, but not listed."""
    extents: dict[str, list[tuple[int, int]]] = field(default_factory=dict)
    """For each other file that holds them, by its path: the start and the end of what they take in it."""
    warnings: list[str] = field(default_factory=list)
