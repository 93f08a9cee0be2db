"""A user's MIL template: `$M` or `${2*K}` for a number, and `$offset` for the place of a weight."""

from __future__ import annotations

import hashlib
import math
import os
import re
from collections.abc import Iterator, Mapping
from typing import NamedTuple

from e5tools.apple.source import MIL_NAME, Params, Source
from e5tools.commands.sweep.grid import Expression, parse_expression
from e5tools.core.errors import E5Error, FormatError, naming
from e5tools.core.files import CACHE_FOLDER, StrPath, decode_text, is_folder, read_bytes
from e5tools.kinds.companions import MODEL_PATH
from e5tools.mil.parser import MAX_SIZE, parse_mil
from e5tools.mil.program import Blob, MilProgram, Type
from e5tools.mil.weight_writer import TYPE_CODES, Weight, next_offset
from e5tools.models.store import Store

_OFFSET = "offset"
# No weight lies this far into a file, so numbers from here on can stand in for each `$offset` until it is known.
_OPEN_OFFSET = 1 << 63
# Comments are skipped. Quotes are matched too, so that a `//` inside a string does not start a comment.
_PIECES = re.compile(
    r'(?P<quote>\\?")|(?P<comment>//|/\*)|\\\\'
    r"|\$(?:\$|(?P<name>[A-Za-z_][A-Za-z0-9_]*)|\{(?P<expression>[^{}\n]{1,200})\})?"
)
_FILE_NAME = re.compile(r"\w[\w.+-]{0,99}(/\w[\w.+-]{0,99}){0,7}")


class _Placeholder(NamedTuple):
    expression: Expression | None
    """The expression to fill in, or None for `$offset`."""
    line: int


class Template:
    def __init__(self, text: str, path: str | None = None) -> None:
        self._path = path
        try:
            self._parts = list(_split(text))
        except E5Error as error:
            raise error.in_file(path) from None
        self.identity = {"template_sha256": hashlib.sha256(text.encode()).hexdigest()}
        expressions = [part.expression for part in self._parts if isinstance(part, _Placeholder) and part.expression]
        names = (name for expression in expressions for name in expression.names)
        self.defaults: Mapping[str, int | None] = dict.fromkeys(names)

    def source(self, params: Params) -> Source:
        try:
            # A weight's place follows from the sizes of those before it, which only the parsed text gives.
            program = parse_mil(self._fill(params, {}).encode())
            weights, offsets = _lay_out(program)
            text = self._fill(params, offsets)
        except E5Error as error:
            if params:
                error.message += f" (with {', '.join(f'{name}={value}' for name, value in params.items())})"
            raise error.in_file(self._path) from None
        if not program.functions:
            raise FormatError("expected a function, found none", path=self._path)
        return Source(text, weights)

    def _fill(self, params: Params, offsets: Mapping[int, int]) -> str:
        pieces = []
        for mark, part in enumerate(self._parts, _OPEN_OFFSET):
            if isinstance(part, str):
                pieces.append(part)
            elif part.expression is None:
                pieces.append(str(offsets.get(mark, mark)))
            else:
                pieces.append(str(part.expression.value(params, part.line)))
        return "".join(pieces)


def read_template(path: StrPath) -> Template:
    """Read a template from a file. It may lie in an archive, or be the only `.mil` file of an archive or a folder."""
    with Store() as store:
        file = os.fspath(store.locate(path))
        if is_folder(file):
            found = sorted(str(item) for item in store.files_below(file) if item.suffix.lower() == ".mil")
            if len(found) != 1:
                listed = f"; name one of {', '.join(found[:10])}" if found else ""
                raise E5Error(f"expected one .mil file for a template, found {len(found):,}{listed}", path=file)
            file = found[0]
        with naming(file):
            return Template(decode_text(read_bytes(file, MAX_SIZE, "MIL text")), store.shown(file))


def _split(text: str) -> Iterator[str | _Placeholder]:
    taken, at, line, in_string = 0, 0, 1, False
    while match := _PIECES.search(text, at):
        at = match.end()
        in_string ^= match["quote"] == '"'
        if match["comment"] and not in_string:
            end = text.find("\n" if match["comment"] == "//" else "*/", at)
            at = len(text) if end < 0 else end + (1 if match["comment"] == "//" else 2)
        elif match[0].startswith("$"):
            line += text.count("\n", taken, match.start())
            yield text[taken : match.start()]
            yield "$" if match[0] == "$$" else _placeholder(match["name"] or match["expression"] or "", line)
            taken = at
    yield text[taken:]


def _placeholder(text: str, line: int) -> _Placeholder:
    if text.strip() == _OFFSET:
        return _Placeholder(None, line)
    expression = parse_expression(text)
    if expression is None or _OFFSET in expression.names:
        expected = "$NAME, $$, or ${...} around names, whole numbers and + - * // %"
        raise FormatError(f"expected {expected}, found {text[:40] or 'a lone $'!r}", line=line)
    return _Placeholder(expression, line)


def _lay_out(program: MilProgram) -> tuple[dict[str, list[Weight]], dict[int, int]]:
    """Place the weights in their files, and give the value of each `$offset`. Stated offsets are placed first."""
    files: dict[str, list[Weight]] = {}
    offsets: dict[int, int] = {}
    for operation, of, blob in sorted(program.blobs(), key=lambda item: item[2].offset):
        weights = files.setdefault(_file_name(blob, operation.line), [])
        weight = _weight(of, next_offset(weights), operation.line)
        if weights and weights[-1] == weight._replace(offset=blob.offset):
            continue  # Two constants share this weight.
        if blob.offset != weight.offset and blob.offset < _OPEN_OFFSET:
            message = f"expected this weight at offset {weight.offset}, found {blob.offset}; write uint64($offset)"
            raise FormatError(message, line=operation.line)
        offsets[blob.offset] = weight.offset
        weights.append(weight)
    # macOS ignores case in file names.
    names = [name.lower() for name in (MIL_NAME, CACHE_FOLDER, *files)]
    for name in files:
        if sum(f"{name.lower()}/".startswith(f"{other}/") for other in names) > 1:
            raise FormatError(f"the weight file {name!r} would take the place of another file of the case")
    return files, offsets


def _file_name(blob: Blob, line: int) -> str:
    name = blob.path.removeprefix(MODEL_PATH)
    if name == blob.path or not _FILE_NAME.fullmatch(name):
        raise FormatError(f"expected a plain file name under {MODEL_PATH}, found {blob.path[:80]!r}", line=line)
    return name


def _weight(of: Type, offset: int, line: int) -> Weight:
    extents = [extent for extent in of.shape or () if extent is not None and extent >= 0]
    if of.dtype is None or of.dtype not in TYPE_CODES or tuple(extents) != of.shape:
        raise FormatError(f"expected a weight of a fixed shape and a type that files hold, found {of}", line=line)
    return Weight(offset, of.dtype, math.prod(extents))
