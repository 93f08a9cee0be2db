"""Parses `.fbs` text into declarations as they are written. `fbs.py` then resolves the names in them."""

from __future__ import annotations

import json
import re
from typing import NamedTuple, NoReturn

from e5tools.core.errors import FormatError

_TOKEN = re.compile(
    r"""\s*(?:(?P<doc>///[^\n]*)|(?P<skip>//[^\n]*|/\*.*?\*/)"""
    r"""|(?P<string>"(?:[^"\\\n]|\\.)*+"|'(?:[^'\\\n]|\\.)*+')"""
    r"""|(?P<number>[-+]?(?:\.?[0-9](?:[eEpP][-+]|[\w.])*+|(?:infinity|inf|nan)\b))"""
    r"""|(?P<name>[A-Za-z_][\w.]*)|(?P<mark>.)|$)""",
    re.DOTALL | re.ASCII,
)


class Token(NamedTuple):
    kind: str
    text: str
    at: int
    doc: str


class Source(NamedTuple):
    text: str
    path: str | None

    def fail(self, token: Token, message: str) -> NoReturn:
        line = self.text.count("\n", 0, token.at) + 1
        column = token.at - self.text.rfind("\n", 0, token.at)
        raise FormatError(message, path=self.path, line=line, column=column)


class Entry(NamedTuple):
    """A field, or a member of an enum or union."""

    name: Token
    type: Token | None
    is_vector: bool
    length: Token | None
    value: Token | None
    attributes: dict[str, str]


class Declaration(NamedTuple):
    keyword: Token
    name: Token
    namespace: str
    base: Token | None
    attributes: dict[str, str]
    entries: list[Entry]
    source: Source


def _tokens(text: str) -> list[Token]:
    tokens: list[Token] = []
    doc: list[str] = []
    for match in _TOKEN.finditer(text):
        kind = match.lastgroup
        if kind == "doc":
            doc.append(match[kind][3:].strip())
        elif kind and kind != "skip":
            tokens.append(Token(kind, match[kind], match.start(kind), "\n".join(doc)))
            doc = []
            # An unclosed comment or string is an error anyway, and scanning on would take quadratic time.
            if kind == "mark" and match[kind] in "/\"'":
                break
    return tokens


class File:
    """The declarations of one `.fbs` file, which are parsed when the object is made."""

    def __init__(self, source: Source) -> None:
        self.source = source
        self.declarations: list[Declaration] = []
        self.includes: list[tuple[Token, str]] = []
        self.attributes: list[str] = []
        self.root: tuple[Token, str] | None = None
        self.identifier: str | None = None
        self._namespace = ""
        self._pending = [Token("end", "", len(source.text), ""), *reversed(_tokens(source.text))]
        first = self._pending[-1]
        self.doc = first.doc if first.text in ("attribute", "namespace", "include") else ""
        while self._pending[-1].kind != "end":
            self._statement()

    def _fail(self, expected: str) -> NoReturn:
        token = self._pending[-1]
        found = repr(token.text[:40]) if token.text else "the end of the file"
        self.source.fail(token, f"expected {expected}, found {found}")

    def _take(self, expected: str, *kinds: str) -> Token:
        if self._pending[-1].kind not in kinds:
            self._fail(expected)
        return self._pending.pop()

    def _accept(self, mark: str) -> bool:
        return self._pending[-1].text == mark and bool(self._pending.pop())

    def _expect(self, mark: str) -> None:
        if not self._accept(mark):
            self._fail(repr(mark))

    def _text(self, expected: str, *kinds: str) -> str:
        return unquote(self._take(expected, *kinds))

    def _statement(self) -> None:
        keyword = self._pending[-1]
        if keyword.text in ("table", "struct", "enum", "union"):
            self._declaration(self._pending.pop())
            return
        if self._accept("rpc_service"):
            while not self._accept("}"):
                self._take("'}'", "name", "mark", "string", "number")
            return
        if self._accept("namespace"):
            self._namespace = "" if self._pending[-1].text == ";" else self._text("a name", "name")
        elif self._accept("attribute"):
            self.attributes.append(self._text("an attribute's name", "string", "name"))
        elif self._accept("include"):
            self.includes.append((keyword, self._text("a file's name", "string")))
        elif self._accept("root_type"):
            self.root = self._take("a table's name", "name"), self._namespace
        elif self._accept("file_identifier"):
            self.identifier = self._text("four characters in quotes", "string")
        elif self._accept("file_extension") or self._accept("native_include"):
            self._take("a string", "string")
        elif keyword.text != ";":
            self._fail("a declaration such as table, enum or root_type")
        self._expect(";")

    def _declaration(self, keyword: Token) -> None:
        name = self._take("a name", "name")
        if keyword.text == "enum":
            self._expect(":")
        has_base = keyword.text == "enum" or (keyword.text == "union" and self._accept(":"))
        base = self._take("an integer type", "name") if has_base else None
        attributes = self._attributes()
        self._expect("{")
        entries = []
        while not self._accept("}"):
            if keyword.text in ("table", "struct"):
                entries.append(self._entry(needs_type=True))
                self._expect(";")
            else:
                entries.append(self._entry(needs_type=False))
                if self._pending[-1].text != "}":
                    self._expect(",")
        self.declarations.append(Declaration(keyword, name, self._namespace, base, attributes, entries, self.source))

    def _entry(self, *, needs_type: bool) -> Entry:
        # `inf` and `nan` are numbers to the tokenizer, but they are also legal names.
        name = self._take("a name or '}'", "name", "number" if self._pending[-1].text.isalpha() else "name")
        of = length = value = None
        is_vector = False
        if self._accept(":"):
            is_vector = self._accept("[")
            of = self._take("a type", "name")
            if is_vector:
                length = self._take("a length", "number") if self._accept(":") else None
                self._expect("]")
        elif needs_type:
            self._fail("':'")
        if self._accept("="):
            if self._accept("["):
                self._expect("]")
            else:
                value = self._take("a value", "number", "name", "string")
        return Entry(name, of, is_vector, length, value, self._attributes())

    def _attributes(self) -> dict[str, str]:
        attributes: dict[str, str] = {}
        if self._accept("("):
            while not self._accept(")"):
                if attributes:
                    self._expect(",")
                key = self._text("an attribute", "name", "string")
                has_value = self._accept(":")
                attributes[key] = self._text("a value", "string", "number", "name") if has_value else ""
        return attributes


def unquote(token: Token) -> str:
    if token.kind != "string":
        return token.text
    body = token.text[1:-1]
    try:
        return str(json.loads(f'"{body}"')) if "\\" in body else body
    except ValueError:
        return body
