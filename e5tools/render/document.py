"""The JSON document that `--json` prints."""

from __future__ import annotations

import dataclasses
import json
import math
import os
from collections.abc import Callable, Mapping
from typing import Any

from e5tools.text import redact

JSON_VERSION = 1


def plain(value: object, text: Callable[[str], str] = str) -> Any:
    """`value` in JSON's types: dataclasses by their shown fields, bytes as hex, `inf` and `nan` as text."""
    if value is None or isinstance(value, int):
        return value
    if isinstance(value, str):
        # A byte that was not UTF-8 becomes `\xNN`: strict JSON readers refuse a lone surrogate.
        return text(value if value.isascii() else _without_surrogates(value))
    if isinstance(value, float):
        return value if math.isfinite(value) else str(value)
    if isinstance(value, Mapping):
        return {plain(str(key), text): plain(item, text) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [plain(item, text) for item in value]
    if isinstance(value, bytes):
        return value.hex()
    if isinstance(value, os.PathLike):
        return plain(os.fspath(value), text)
    if dataclasses.is_dataclass(value):
        shown = (field.name for field in dataclasses.fields(value) if field.repr)
        return {name: plain(getattr(value, name), text) for name in shown}
    raise TypeError(f"no JSON form for {type(value).__name__}")


def _without_surrogates(text: str) -> str:
    try:
        return text.encode("utf-8", "surrogateescape").decode("utf-8", "backslashreplace")
    except UnicodeEncodeError:
        return text.encode("utf-8", "backslashreplace").decode()


def to_json(body: object, *, private: bool = False, indent: int | None = None) -> str:
    """The document for `body`, a mapping or a dataclass. It is ASCII, so no terminal acts on it."""
    document = {"json_version": JSON_VERSION, **plain(body, redact if private else str)}
    return json.dumps(document, indent=indent).replace("\x7f", "\\u007f")
