"""Decodes a Core ML model with the protobuf library, and finds the place of any damage."""

from __future__ import annotations

import functools
from pathlib import Path
from typing import Any

from google.protobuf import descriptor_pb2, descriptor_pool, message_factory
from google.protobuf.message import DecodeError

from e5tools.core.errors import FormatError, LimitError
from e5tools.mil import scanner
from e5tools.mil.package import wire

MAX_DEPTH = 100
"""The protobuf library's own limit on messages within messages. Each nested block takes two levels."""
_PACKED_BYTES_A_PART = 16

DESCRIPTORS = Path(__file__).with_name("coreml_generated.desc")
"""What protoc makes of `coreml.proto`. Unlike generated Python, it suits every version of the protobuf library."""


@functools.cache
def model_class() -> Any:
    """The class of `Model`. It is kept in a pool of its own, so that coremltools can be imported beside it."""
    return message_factory.GetMessageClass(_pool().FindMessageTypeByName("e5tools.coreml.Model"))


@functools.cache
def _pool() -> Any:
    pool = descriptor_pool.DescriptorPool()
    pool.Add(descriptor_pb2.FileDescriptorSet.FromString(DESCRIPTORS.read_bytes()).file[0])
    return pool


def canonical(data: bytes) -> bytes:
    """The same model with its fields and the entries of its maps in order. coremltools writes them in any order."""
    result: bytes = decode(data).SerializeToString(deterministic=True)
    return result


def decode(data: bytes) -> Any:
    # A message takes two bytes of a file and many times that of memory, so a large file's are counted first.
    if len(data) > 2 * scanner.MAX_ITEMS:
        _audit(data)
    try:
        return model_class().FromString(data)
    except (DecodeError, UnicodeDecodeError, RecursionError):
        _audit(data)
        raise FormatError("expected a Core ML model, found damaged protobuf") from None


def _audit(data: bytes) -> None:
    """Raise for the first damage or excess, with its place. The library's own error has none."""
    table, at, end, parts = _fields(model_class().DESCRIPTOR), 0, len(data), 0
    outer: list[tuple[dict[int, Any], int, str]] = []
    try:
        while at < end or outer:
            if at == end:
                table, end, _ = outer.pop()
                continue
            offset, tag = at, data[at]
            # Nearly every field has a length, and one byte each for that and its tag.
            if 8 < tag < 0x80 and tag & 7 == wire.LENGTH and at + 1 < end and data[at + 1] < min(0x80, end - at - 1):
                start, at = at + 2, at + 2 + data[at + 1]
                field = table.get(tag >> 3)
            else:
                number, wire_type, _, start, at = next(wire.fields(data, at, end))
                field = table.get(number) if wire_type == wire.LENGTH else None
            if field is None:
                continue
            if field.message_type:
                parts += 1
                if len(outer) == MAX_DEPTH:
                    raise LimitError(f"the program nests over {MAX_DEPTH} messages deep", offset=offset)
                if start < at:
                    outer.append((table, end, field.name))
                    table, at, end = _fields(field.message_type), start, at
            elif field.type != field.TYPE_BYTES:
                parts += _content_parts(data[start:at], start, field)
            if parts > scanner.MAX_ITEMS:
                raise LimitError(f"the program has over {scanner.MAX_ITEMS:,} parts", offset=offset)
    except FormatError as error:
        error.field = ".".join(name for _, _, name in outer if name != "value") or None
        raise


@functools.cache
def _fields(message: Any) -> dict[int, Any]:
    return dict(message.fields_by_number)


def _content_parts(content: bytes, offset: int, field: Any) -> int:
    """Check a string or a packed run of numbers, and say how many parts it counts as."""
    if field.type == field.TYPE_STRING:
        try:
            content.decode()
        except UnicodeDecodeError as error:
            raise FormatError(f"expected UTF-8 text in `{field.name}`", offset=offset + error.start) from None
        return int(field.default_value == [])  # Only the strings of a repeated field can be many.
    size = {field.TYPE_FLOAT: 4, field.TYPE_DOUBLE: 8}.get(field.type)
    if content and (len(content) % size if size else content[-1] >= 0x80):
        raise FormatError(f"expected whole numbers in `{field.name}`", offset=offset)
    return len(content) // _PACKED_BYTES_A_PART
