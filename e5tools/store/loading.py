"""Loads a file of any kind. Each format's package is imported only when a file needs it."""

from __future__ import annotations

import os
from collections.abc import Iterator
from contextlib import contextmanager
from typing import TYPE_CHECKING, NamedTuple, TypeAlias

from e5tools.e5.program import parse_e5
from e5tools.errors import E5Error
from e5tools.files import Buffer, StrPath, is_folder, read_or_map
from e5tools.flatbuffer.fbs import load_schema
from e5tools.flatbuffer.schema import Schema
from e5tools.store.find import find_main
from e5tools.store.kinds import kind_to_try

if TYPE_CHECKING:
    from e5tools.e5.model import Program
    from e5tools.hwx.model import HwxProgram
    from e5tools.mil.model import MilProgram
    from e5tools.mil.weights import WeightFile

Loaded: TypeAlias = "Program | HwxProgram | MilProgram | WeightFile"
Source = StrPath | bytes | bytearray | memoryview
SchemaSource = Schema | StrPath | None


class Opened(NamedTuple):
    data: Buffer
    path: str | None


@contextmanager
def opened(source: Source) -> Iterator[Opened]:
    """The content of `source`. An error raised in the block gets the file's name."""
    if isinstance(source, bytes | bytearray | memoryview):
        yield Opened(bytes(source), None)
        return
    path = os.fspath(find_main(source) if is_folder(source) else source)
    try:
        yield Opened(read_or_map(path), path)
    except E5Error as error:
        raise error.in_file(path) from None


def as_schema(schema: SchemaSource) -> Schema | None:
    return schema if schema is None or isinstance(schema, Schema) else load_schema(schema)


def load(source: Source, *, schema: SchemaSource = None) -> Loaded:
    """The typed object for an E5, an HWX, MIL text or a weight file, told apart by content.

    `source` is a file, its bytes, or a folder above one program. `schema` replaces `schemas/e5.fbs`.
    """
    chosen = as_schema(schema)
    with opened(source) as file:
        return parse(file, chosen)


def parse(file: Opened, schema: Schema | None = None) -> Loaded:
    """As `load`, for a file that is open already."""
    kind = kind_to_try(file.data, file.path)
    if kind == "e5":
        return parse_e5(file.data, file.path, schema)
    if kind == "mil":
        from e5tools.mil.parser import parse_mil

        return parse_mil(file.data, file.path)
    if kind == "hwx":
        from e5tools.hwx.reader import parse_hwx

        return parse_hwx(file.data, file.path)
    from e5tools.mil.weights import parse_weights

    return parse_weights(file.data, file.path)
