"""Parses MIL text by recursive descent. docs/formats.md has a summary of the grammar."""

from __future__ import annotations

import re
from collections.abc import Callable, Mapping
from typing import Any

from e5tools.core.errors import FormatError
from e5tools.core.files import MIB, Buffer, check_size, decode_text
from e5tools.core.frozen import EMPTY, FrozenMap
from e5tools.core.memory import without_collection
from e5tools.mil.program import (
    FLEXIBLE_SHAPES,
    Argument,
    Block,
    Flexibility,
    Function,
    MilProgram,
    Operation,
    Type,
    Value,
    Variable,
)
from e5tools.mil.scanner import NAME, Scanner

MAX_SIZE = 256 * MIB
OPERATION_ITEMS = 4

_VERSION = re.compile(r"\s*+([0-9]++(?:\.[0-9]++)*+)")
_PLAIN_NAME = re.compile(rf"\s*+({NAME})(?!\s*+[(<])")
_BLOCK_LABEL = re.compile(rf"\s*+(?:{NAME}\s*+)?\(")


@without_collection
def parse_mil(data: Buffer, path: str | None = None) -> MilProgram:
    check_size(len(data), MAX_SIZE, "MIL text")
    data = data[:]
    parser = _Parser(decode_text(data))
    parser.keyword("program")
    parser.expect("(")
    version = (parser.match(_VERSION) or parser.fail("a version"))[1]
    parser.expect(")")
    attributes = parser.attributes()
    parser.expect("{")
    functions = parser.items(parser.function, "}", separator="")
    parser.accept(";")
    if parser.peek():
        parser.fail("the end of the file")
    return MilProgram(
        path, version, attributes, build_info_of(attributes), tuple(functions), tuple(parser.warnings), data
    )


class _Parser(Scanner):
    def __init__(self, text: str) -> None:
        super().__init__(text)
        self.warnings: list[str] = []

    def attributes(self) -> FrozenMap[str, Value]:
        return self.pairs(self.value, "]") if self.accept("[") else EMPTY

    def function(self) -> Function:
        line, column = self.place()
        self.keyword("func", "'func' or '}'")
        name = self.name("the function's name")
        self.expect("<")
        opset = self.name("an opset")
        self.expect(">")
        self.expect("(")
        inputs = tuple(self.items(self._variable, ")"))
        attributes = self.attributes()
        operations = self._body()
        known = {item.name: item for item in inputs}
        known.update((item.name, item) for operation in operations for item in operation.outputs)

        def output() -> Variable:
            place = self.place()
            found = self.name("the name of an output")
            if found not in known:
                message = f"expected an output that {name} defines, found {found[:40]!r}"
                raise FormatError(message, line=place[0], column=place[1])
            return known[found]

        outputs = tuple(self.items(output, ")"))
        self.expect(";")
        flexibility = flexibility_in(attributes, name, self.warnings.append)
        return Function(name, opset, inputs, outputs, operations, attributes, flexibility, line, column)

    def _body(self) -> tuple[Operation, ...]:
        """Read `{ operations } -> (`, which leaves the scanner at the list of outputs."""
        self.expect("{")
        operations = tuple(self.items(self._operation, "}", separator=""))
        self.expect("->")
        self.expect("(")
        return operations

    def _variable(self) -> Variable:
        place = self.place()
        of = self.type()
        return Variable(self.name(), of, *place)

    def _operation(self) -> Operation:
        line, column = self.place()
        self.spend(OPERATION_ITEMS)
        first = self.type("an operation or '}'")
        outputs = []
        if self.peek() == "(":  # no outputs: what was read as a type is the operation, with any opset
            kind = first.name
            opset = str(first.arguments[0]) if first.arguments and isinstance(first.arguments[0], Type) else None
        else:
            outputs.append(Variable(self.name(), first, line, column))
            if self.accept(","):
                outputs += self.items(self._variable, "=") or self.fail("another output before this")
            else:
                self.expect("=")
            kind, opset = self.name("an operation"), None
            if self.accept("<"):
                opset = self.name("an opset")
                self.expect(">")
        self.expect("(")
        arguments = self.pairs(self._argument, ")")
        attributes = self.attributes()
        blocks = () if self.accept(";") else self._blocks()
        return Operation(kind, opset, tuple(outputs), arguments, attributes, blocks, line, column)

    def _argument(self) -> Argument:
        if name := self.match(_PLAIN_NAME):
            return name[1]
        if self.accept("("):
            return tuple(self.items(self._argument, ")"))
        if not (self.peek().isalnum() or self.peek() == "_"):
            self.fail("a name, a typed value or a tuple")
        return self.value()

    def _blocks(self) -> tuple[Block, ...]:
        """Read an operation's blocks. Labels, separators and outer braces are optional, as we have no example by
        Apple."""
        if self.accept("{"):
            blocks = self.items(self._braced_block, "}", separator="")
        else:
            blocks = []
            while not blocks or self.accept(",") or _BLOCK_LABEL.match(self.text, self.at) or self._another():
                blocks.append(self._block("';'"))
        self.expect(";")
        return tuple(blocks)

    def _another(self) -> bool:
        """Take a `;` that stands between two blocks. No operation starts with `(`, so this is unambiguous."""
        start = self.at
        if self.accept(";") and self.peek() in ("(", ";"):
            return self.peek() == "("
        self.at = start
        return False

    def _braced_block(self) -> Block:
        block = self._block("a block or '}'")
        if not self.accept(";"):
            self.accept(",")
        return block

    def _block(self, expected: str) -> Block:
        if not self.match(_BLOCK_LABEL):
            self.fail(expected)
        inputs = tuple(self.items(self._variable, ")"))
        attributes = self.attributes()
        operations = self._body()
        return Block(inputs, operations, tuple(self.items(self.name, ")")), attributes)


def build_info_of(attributes: Mapping[str, Value]) -> FrozenMap[str, str]:
    info = _pairs(attributes["buildInfo"].literal) if "buildInfo" in attributes else {}
    return FrozenMap({key: value for key, value in info.items() if isinstance(value, str)})


def flexibility_in(attributes: Mapping[str, Value], function: str, warn: Callable[[str], object]) -> Flexibility:
    if FLEXIBLE_SHAPES not in attributes:
        return Flexibility()
    parts = _pairs(attributes[FLEXIBLE_SHAPES].literal)
    defaults, ranges = _pairs(parts.pop("DefaultShapes", ())), _pairs(parts.pop("RangeDims", ()))
    enumerated = [_pairs(shapes) for shapes in _pairs(parts.pop("EnumeratedShapes", ())).values()]
    shapes = [shape for group in (defaults, *enumerated) for shape in group.values()]
    sound = all(map(_is_integers, shapes)) and all(
        isinstance(axes, tuple) and all(_is_integers(axis) and len(axis) == 2 for axis in axes)
        for axes in ranges.values()
    )
    if parts or not sound:
        warn(f"the flexible shapes of {function} have a form that is not known")
    if not sound:
        return Flexibility()
    return Flexibility(FrozenMap(defaults), FrozenMap(ranges), tuple(map(FrozenMap, enumerated)))


def _is_integers(literal: Any) -> bool:
    return isinstance(literal, tuple) and all(type(item) is int for item in literal)


def _pairs(literal: Any) -> dict[str, Any]:
    items = literal if isinstance(literal, tuple) else ()
    return {item[0]: item[1] for item in items if type(item) is tuple and len(item) == 2 and isinstance(item[0], str)}
