"""The JSON document that `--json` prints."""

from __future__ import annotations

import dataclasses
import functools
import json
import math
import os
from collections.abc import Mapping
from typing import Any

from e5tools.core.memory import without_collection
from e5tools.core.text import redact, redact_bytes

JSON_VERSION = 1
_AS_IS = frozenset((int, bool, type(None)))


@functools.cache
def json_keys(of: Any) -> tuple[str, ...]:
    return tuple(field.name for field in dataclasses.fields(of) if field.metadata.get("json", True))


def fields_of(value: Any) -> dict[str, Any]:
    """A dataclass's fields, without those marked `NOT_IN_JSON`."""
    return {name: getattr(value, name) for name in json_keys(value.__class__)}


def plain(value: Any, private: bool = False) -> Any:
    """Convert a value to JSON's types. A dataclass becomes an object, bytes become hex, and `inf` and `nan` text."""
    if isinstance(value, str):
        # A byte that was not UTF-8 becomes `\xNN`: strict JSON readers refuse a lone surrogate.
        text = value if value.isascii() else _without_surrogates(value)
        return redact(text) if private else text
    if isinstance(value, (tuple, list)):
        return [item if type(item) in _AS_IS else plain(item, private) for item in value]
    if hasattr(value, "__dataclass_fields__"):
        return {
            name: item if type(item := getattr(value, name)) in _AS_IS else plain(item, private)
            for name in json_keys(value.__class__)
        }
    if value is None or isinstance(value, int):
        return value
    if isinstance(value, (dict, Mapping)):
        return {plain(str(key), private): plain(item, private) for key, item in value.items()}
    if isinstance(value, float):
        return value if math.isfinite(value) else str(value)
    if isinstance(value, bytes):
        return (redact_bytes(value) if private else value).hex()
    if isinstance(value, os.PathLike):
        return plain(os.fspath(value), private)
    raise TypeError(f"no JSON form for {type(value).__name__}")


def _without_surrogates(text: str) -> str:
    try:
        return text.encode("utf-8", "surrogateescape").decode("utf-8", "backslashreplace")
    except UnicodeEncodeError:
        return text.encode("utf-8", "backslashreplace").decode()


@without_collection
def to_json(body: object, *, private: bool = False, indent: int | None = None) -> str:
    """Write a mapping or a dataclass as JSON. The text is ASCII, so no terminal acts on it."""
    document = {"json_version": JSON_VERSION, **plain(body, private)}
    return json.dumps(document, indent=indent).replace("\x7f", "\\u007f")
