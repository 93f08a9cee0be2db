"""The errors that bad input causes."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import contextmanager


class E5Error(Exception):
    """Input that cannot be used, with as much of its location as is known.

    Readers raise it with an offset or a line; whoever opened the file fills in `path`.
    """

    def __init__(
        self,
        message: str,
        *,
        path: str | None = None,
        offset: int | None = None,
        line: int | None = None,
        column: int | None = None,
        field: str | None = None,
    ) -> None:
        super().__init__(message)
        self.message = message
        self.path = path
        self.offset = offset
        self.line = line
        self.column = column
        self.field = field

    def in_file(self, path: object) -> E5Error:
        """Name the file, unless one is named already."""
        if self.path is None and path is not None:
            self.path = str(path)
        return self

    def under(self, parent: str) -> E5Error:
        """Put `parent` in front of the field's path."""
        joint = "." if self.field and not self.field.startswith("[") else ""
        self.field = f"{parent}{joint}{self.field or ''}"
        return self

    @property
    def detail(self) -> str:
        """The message and its place, without the file's name."""
        parts = []
        if self.line is not None:
            parts.append(f"line {self.line}" + (f", column {self.column}" if self.column else ""))
        if self.offset is not None:
            parts.append(f"offset {self.offset:#x}")
        if self.field:
            parts.append(self.field)
        return ": ".join([*parts, self.message])

    def __str__(self) -> str:
        return f"{self.path}: {self.detail}" if self.path else self.detail


class FormatError(E5Error):
    """The content is damaged, or is not of the expected format."""


class LimitError(E5Error):
    """The input passes a stated limit on size, nesting or work."""


@contextmanager
def naming(path: object) -> Iterator[None]:
    """An error raised in the block gets this file's name, unless it has one."""
    try:
        yield
    except E5Error as error:
        raise error.in_file(path) from None
