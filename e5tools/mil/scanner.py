"""The lexical layer of MIL: names, marks, types and literals, read from a position in the text.

There is no list of tokens. The common forms are each taken by one regular expression, which is what keeps
programs of tens of megabytes quick and small; anything else falls to a slower, general path.
"""

from __future__ import annotations

import math
import re
from collections.abc import Callable, Iterator, Sequence
from typing import Any, NoReturn, TypeVar

from e5tools.core.errors import FormatError, LimitError
from e5tools.core.frozen import EMPTY, FrozenMap
from e5tools.mil.program import Blob, Type, Value

MAX_DEPTH = 64
MAX_ITEMS = 8_000_000
"""The limit on a program's operations, arguments, types and literals together. A flat list of numbers counts once."""
_LONG_LIST = 4096

T = TypeVar("T")

NAME = r"[\w@]++"
_STRING = r'"((?:[^"\\]++|\\.)*+)"'
_NUMBER = (
    r"[-+]?+(?:0[xX](?:[0-9a-fA-F]++\.?+[0-9a-fA-F]*+|\.[0-9a-fA-F]++)(?:[pP][-+]?+[0-9]{1,6}+)?+"
    r"|(?:[0-9]{1,400}+(?:\.[0-9]*+)?+|\.[0-9]++)(?:[eE][-+]?+[0-9]++)?+|inf(?:inity)?+|nan)(?![\w.])"
)
_SPACE = re.compile(r"\s*+")
_NAME = re.compile(rf"\s*+({NAME})")
_WORD = re.compile(r"[\w@.+-]{1,40}|.", re.DOTALL)
_PLAIN_TYPE = re.compile(rf"\s*+(tensor<\w++, \[[0-9?, ]{{0,200}}+\]>|{NAME}(?!\s*+<))")
_ATOM = re.compile(rf"\s*+(?:{_STRING}|({_NUMBER})|(true|false)\b)", re.DOTALL)
_NUMBERS = re.compile(rf"\[\s*+({_NUMBER}(?:\s*+,\s*+{_NUMBER})*+)\s*+\]")
_EXTENT = re.compile(r"\s*+(?:(-?[0-9]{1,20}+)(?![\w.])|\?)")
_KEY = re.compile(rf"\s*+({NAME})\s*+=")
_COMMENT = re.compile(r'"(?:[^"\\]++|\\.)*+"?|(//[^\n]*+|/\*.*?(?:\*/|\Z))', re.DOTALL)
_ESCAPE = re.compile(r"\\(?:u([0-9a-fA-F]{4})|((?:x[0-9a-fA-F]{2})(?:\\x[0-9a-fA-F]{2})*+)|(.))", re.DOTALL)
_ESCAPES = {
    "n": "\n",
    "t": "\t",
    "r": "\r",
    "b": "\b",
    "f": "\f",
    "0": "\0",
    '"': '"',
    "'": "'",
    "\\": "\\",
    "/": "/",
}
_NO_SPACE = dict.fromkeys(code for code in range(0x3001) if chr(code).isspace())
_CLOSERS = {"[": "]", "(": ")", "{": "}"}


def number(text: str) -> int | float:
    if "n" in text:
        return math.nan if "nan" in text else float(text)
    if "x" in text or "X" in text:
        if "." not in text and "p" not in text and "P" not in text and len(text) < 400:
            return int(text, 16)
        try:
            return float.fromhex(text)
        except OverflowError:
            return -math.inf if "-" in text[: text.index("0")] else math.inf
    return float(text) if "." in text or "e" in text or "E" in text else int(text)


class Numbers(Sequence[int | float]):
    """A long flat list, kept as text until it is used: as objects it would take ten times the room."""

    __slots__ = ("_items", "text")

    def __init__(self, text: str) -> None:
        self.text = text
        self._items: tuple[int | float, ...] | None = None

    def __iter__(self) -> Iterator[int | float]:
        return (number(match[0]) for match in re.finditer("[^,]+", self.text))

    def __len__(self) -> int:
        return self.text.count(",") + 1

    def __getitem__(self, index: Any) -> Any:
        if self._items is None:
            self._items = tuple(iter(self))
        return self._items[index]

    def __eq__(self, other: object) -> bool:
        if isinstance(other, Numbers) and self.text == other.text:
            return True
        return isinstance(other, Numbers | tuple) and tuple(iter(self)) == tuple(iter(other))

    def __hash__(self) -> int:
        return hash(tuple(iter(self)))

    def __repr__(self) -> str:
        return f"Numbers({len(self)} items)"


def _unescape(match: re.Match[str]) -> str:
    if match[1]:
        return chr(int(match[1], 16))
    if match[2]:
        return bytes.fromhex(match[2].replace("\\", "").replace("x", "")).decode("utf-8", "surrogateescape")
    return _ESCAPES.get(match[3], match[0])


def _string(body: str) -> str:
    if "\\" not in body:
        return body
    # The text passes through UTF-16, so that two `\u` escapes of a surrogate pair become one character.
    return _ESCAPE.sub(_unescape, body).encode("utf-16", "surrogatepass").decode("utf-16", "surrogatepass")


def _blank(match: re.Match[str]) -> str:
    comment = match[1]
    if comment is None or (comment.startswith("/*") and not comment[2:].endswith("*/")):
        return match[0]
    return re.sub(r"[^\n]", " ", comment)


class Scanner:
    def __init__(self, text: str) -> None:
        self.text = _COMMENT.sub(_blank, text) if "//" in text or "/*" in text else text
        self.at = 0
        self._depth = 0
        self._items = 0
        self._types: dict[str, Type] = {}
        self._counted, self._line, self._line_start = 0, 1, 0

    def place(self) -> tuple[int, int]:
        """The line and column of the next token."""
        self.peek()
        if self.at < self._counted:
            self._counted, self._line, self._line_start = 0, 1, 0
        if lines := self.text.count("\n", self._counted, self.at):
            self._line += lines
            self._line_start = self.text.rindex("\n", self._counted, self.at) + 1
        self._counted = self.at
        return self._line, self.at - self._line_start + 1

    def fail(self, expected: str) -> NoReturn:
        line, column = self.place()
        word = _WORD.match(self.text, self.at)
        found = repr(word[0]) if word else "the end of the file"
        raise FormatError(f"expected {expected}, found {found}", line=line, column=column)

    def spend(self, items: int) -> None:
        self._items += items
        if self._items > MAX_ITEMS or self._depth > MAX_DEPTH:
            line, column = self.place()
            excess = f"nests over {MAX_DEPTH} deep" if self._depth > MAX_DEPTH else f"has over {MAX_ITEMS:,} parts"
            raise LimitError(f"the program {excess}", line=line, column=column)

    def peek(self) -> str:
        """The next character after any spacing, or an empty string at the end of the text."""
        char = self.text[self.at : self.at + 1]
        if char.isspace():
            self.at = _SPACE.match(self.text, self.at).end()  # type: ignore[union-attr]
            return self.text[self.at : self.at + 1]
        return char

    def accept(self, mark: str) -> bool:
        if self.peek() == mark[0] and self.text.startswith(mark, self.at):
            self.at += len(mark)
            return True
        return False

    def expect(self, mark: str) -> None:
        if not self.accept(mark):
            self.fail(repr(mark))

    def match(self, pattern: re.Pattern[str]) -> re.Match[str] | None:
        found = pattern.match(self.text, self.at)
        if found:
            self.at = found.end()
        return found

    def name(self, expected: str = "a name") -> str:
        return (self.match(_NAME) or self.fail(expected))[1]

    def keyword(self, word: str, expected: str | None = None) -> None:
        found = _NAME.match(self.text, self.at)
        if not found or found[1] != word:
            self.fail(expected or repr(word))
        self.at = found.end()

    def items(self, item: Callable[[], T], closer: str, separator: str = ",") -> list[T]:
        """Read a list of items, and the `closer` that ends it."""
        items: list[T] = []
        self._depth += 1
        char = self.peek()
        while char != closer:
            self.spend(1)
            items.append(item())
            char = self.peek()
            if separator and char != closer:
                if char != separator:
                    self.fail(f"{separator!r} or {closer!r}")
                self.at += 1
        self.at += 1
        self._depth -= 1
        return items

    def pairs(self, value: Callable[[], T], closer: str) -> FrozenMap[str, T]:
        """Read a list of `key = value` items, and the `closer` that ends it."""
        pairs: dict[str, T] = {}

        def pair() -> None:
            key = _KEY.match(self.text, self.at)
            if key is None:
                self.name()
                self.fail("'='")
            if key[1] in pairs:
                self.fail("a key that has not been given yet")
            self.at = key.end()
            pairs[key[1]] = value()

        self.items(pair, closer)
        return FrozenMap(pairs) if pairs else EMPTY

    def type(self, expected: str = "a type") -> Type:
        plain = _PLAIN_TYPE.match(self.text, self.at)
        if plain and plain[1] in self._types:
            self.at = plain.end()
            return self._types[plain[1]]
        self.peek()
        start = self.at
        name = self.name(expected)
        named: dict[str, Any] = {}

        def argument() -> list[Any]:
            if key := self.match(_KEY):
                named[key[1]] = self._type_argument()
                return []
            return [self._type_argument()]

        arguments = [item for items in self.items(argument, ">") for item in items] if self.accept("<") else []
        parsed = Type(name, tuple(arguments), FrozenMap(named) if named else EMPTY)
        if name == "tensor" and [type(item) for item in arguments] != [Type, tuple]:
            self.at = start
            self.fail("tensor<type, [extents]>")
        if plain:
            self._types[plain[1]] = parsed
        return parsed

    def _type_argument(self) -> Any:
        if self.accept("["):
            return tuple(self.items(self._extent, "]"))
        char = self.peek()
        return self._extent() if char == "?" or char.isdigit() else self.type()

    def _extent(self) -> int | None:
        extent = _EXTENT.match(self.text, self.at)
        if extent is None or (extent[1] or "").startswith("-"):
            self.fail("an extent or '?'")
        self.at = extent.end()
        return int(extent[1]) if extent[1] else None

    def value(self) -> Value:
        of = self.type("a typed value")
        self.expect("(")
        literal = self._literal()
        self.expect(")")
        return Value(of, literal)

    def _literal(self) -> Any:
        if atom := self.match(_ATOM):
            return _string(atom[1]) if atom[1] is not None else number(atom[2]) if atom[2] else atom[3] == "true"
        char = self.peek()
        if char == "[" and (numbers := self.match(_NUMBERS)):
            packed = numbers[1].translate(_NO_SPACE)
            if len(packed) > _LONG_LIST:
                return Numbers(packed)
            self.spend(len(packed) // 64)
            return tuple([number(text) for text in packed.split(",")])
        if char in _CLOSERS:
            self.at += 1
            return tuple(self.items(self._literal, _CLOSERS[char]))
        if char == '"':
            self.fail("a string with its closing quote")
        self.keyword("BLOBFILE", "a literal")
        return self._blob()

    def _blob(self) -> Blob:
        start = self.at
        self.expect("(")
        fields = self.pairs(self.value, ")")
        path, offset = (fields[key].literal if key in fields else None for key in ("path", "offset"))
        if not isinstance(path, str) or type(offset) is not int or offset < 0:
            self.at = start
            self.fail("a string `path` and an integer `offset` in BLOBFILE")
        return Blob(path, offset)
