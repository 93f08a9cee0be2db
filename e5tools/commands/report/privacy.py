"""`Gate`, through which all text passes on its way into a report.

It makes the text printable. With `redact`, it first learns the user names and container ids from every path in the
input, and then hides them wherever else they turn up, such as in a tensor's name or in a run of bytes.
"""

from __future__ import annotations

import dataclasses
import math
import os
import re
from collections.abc import Callable, Iterable, Iterator, Mapping
from typing import Any
from unicodedata import normalize

from e5tools.core.text import printable, redact, redact_bytes

_UUID = r"[0-9A-F]{8}(?:-[0-9A-F]{4}){3}-[0-9A-F]{12}"
# A name of _ANYWHERE letters is hidden wherever it occurs, and one of _AS_WORD letters as a whole word. A shorter one
# is hidden only in a path, or where it is the whole text.
_AS_WORD, _ANYWHERE = 3, 5
_EXACT_IN_JS = 1 << 53
_OWN_WORDS = frozenset(("view", "backend", "status", "direction", "severity", "role", "kinds", "base64", "mark"))
"""The keys whose values are our own words. Scripts act on them, so they must survive a user who is called `ane`."""
FROM_THE_FILE = {"learn": False}
"""Marks a field of a page whose text all comes from the file itself, so that there are no more names to learn."""


def _private_spans(data: bytes) -> Iterator[tuple[int, int]]:
    """The spans of bytes that `redact_bytes` would replace."""
    if b"/" in data:
        yield from (run.span() for run in re.finditer(b"x+", redact_bytes(data.replace(b"x", b"y"))))


def _spellings(name: str) -> set[str]:
    """The forms in which a name may occur.

    If a path ends with the name, the text after it was matched too, so its first word counts by itself. macOS may
    store an accent apart from its letter.
    """
    if re.fullmatch(_UUID, name, re.I):
        return set()
    names = {name, re.split(r"[^\w.@-]", name, maxsplit=1)[0]}
    return {spelling for one in names for spelling in (one, normalize("NFC", one), normalize("NFD", one))}


def _strings(value: object) -> Iterator[str]:
    """All the text in a result. A part that has `data` is left out, since names are learnt from its bytes."""
    if isinstance(value, str):
        yield value
    elif isinstance(value, Mapping):
        yield from _strings((*value, *value.values()))
    elif isinstance(value, tuple | frozenset):
        for item in value:
            if not isinstance(item, int):
                yield from _strings(item)
    elif dataclasses.is_dataclass(value) and not hasattr(value, "data"):
        fields = (field for field in dataclasses.fields(value) if field.metadata.get("learn", True))
        yield from _strings(tuple(getattr(value, field.name) for field in fields))


class Gate:
    def __init__(self, shown: Callable[[str], str], *, redact: bool) -> None:
        self._shown, self.redact = shown, redact
        self._secrets: set[str] = set()
        self._passed: dict[str, str] = {}
        """The safe form of each text that `passed` has seen. Most texts occur many times."""
        self._patterns: tuple[re.Pattern[str], re.Pattern[bytes]] | None = None

    def learn(self, result: object, paths: Iterable[str]) -> None:
        """Learn the names in a result. A relative path may start below `/Users`, so `paths` are made absolute."""
        whole = [form(path) for path in paths for form in (os.path.abspath, os.path.realpath)]
        home = os.path.expanduser("~")  # noqa: PTH111 - pathlib raises where there is no home
        self.learn_bytes("\0".join((*_strings(result), *whole, home)).encode("utf-8", "replace"))

    def learn_bytes(self, data: bytes) -> None:
        # Taking every second byte finds a path in UTF-16. In JSON and in URLs, a path's slashes may be escaped.
        for view in (data.replace(b"\\/", b"/").replace(b"%2F", b"/"), data[::2], data[1::2]):
            for name in {part for start, end in _private_spans(view) for part in view[start:end].split(b"/")}:
                self._secrets.update(_spellings(name.decode("utf-8", "surrogateescape")))
        self._patterns = None
        self._passed.clear()

    def _compiled(self) -> tuple[re.Pattern[str], re.Pattern[bytes]]:
        if self._patterns is None:
            names = sorted((name for name in self._secrets if len(name) >= _AS_WORD), key=lambda n: (-len(n), n))
            words = [re.escape(n) if len(n) >= _ANYWHERE else f"(?<![a-z]){re.escape(n)}(?![a-z])" for n in names]
            # In text, `redact` has already taken out the UUIDs. `(?!)` matches nothing.
            in_text, in_bytes = "|".join(words) or "(?!)", "|".join((_UUID, *words)).encode("utf-8", "surrogateescape")
            self._patterns = re.compile(in_text, re.I), re.compile(in_bytes, re.I)
        return self._patterns

    def private_spans(self, data: bytes) -> list[tuple[int, int]]:
        """The bytes to hide, in order of their starts."""
        spans: list[tuple[int, int]] = []
        for view, first, step in ((data, 0, 1), (data[::2], 0, 2), (data[1::2], 1, 2)) if self.redact else ():
            found = [*_private_spans(view), *(match.span() for match in self._compiled()[1].finditer(view))]
            spans += [(first + step * start, first + step * (end - 1) + 1) for start, end in found]
        return sorted(spans)

    def text(self, text: str, limit: int | None = None) -> str:
        """Make a text safe. It is cut to `limit` last of all, since half a path would not be recognised."""
        text = self._shown(text)
        if len(text) > 1 and text in self._secrets:
            return "***"
        if self.redact:
            text = self._compiled()[0].sub(lambda m: m[0] if m[0] == "USER" else "***", redact(text))
        if limit is not None and len(text) > limit:
            text = text[: limit - 1] + "…"
        safe = printable(text)
        return self._passed.setdefault(safe, safe)  # `passed` then skips this text, which is already safe.

    def passed(self, value: Any) -> Any:
        """Make all the text in a value safe, and turn the numbers that JavaScript would round into text.

        The keys of a dict are not changed, so they must never come from a file.
        """
        if isinstance(value, str):
            return self._passed.get(value) or self._passed.setdefault(value, self.text(value))
        if isinstance(value, dict):
            return {key: item if key in _OWN_WORDS else self.passed(item) for key, item in value.items()}
        if isinstance(value, list | tuple):
            return [item if type(item) is int and abs(item) < _EXACT_IN_JS else self.passed(item) for item in value]
        if isinstance(value, int | float) and not (math.isfinite(value) and abs(value) < _EXACT_IN_JS):
            return str(value)
        return value
