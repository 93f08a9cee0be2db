"""A parsed MIL program. Lines and columns count from 1, and take no part in comparisons.

For a program that was read from protobuf, they are the lines of `listing.program_lines`.
"""

from __future__ import annotations

import math
import re
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from typing import Any, ClassVar, Literal, NamedTuple

from e5tools.core.display import Result
from e5tools.core.frozen import EMPTY, NOT_IN_JSON
from e5tools.core.text import shape_text
from e5tools.mil.dtypes import item_size

Shape = tuple[int | None, ...]
Extents = tuple[int, ...]
"""A shape in which every extent is known."""

FLEXIBLE_SHAPES = "FlexibleShapeInformation"
SELECTED = "SelectedBackend"
DESCRIPTION = "ModelDescription"
"""The attribute that we give a program read from protobuf, with what its model's description adds to it."""
_SUFFIXES = re.compile(r"(?:_(?:quantized|palettized|sparsified|(?:to|cast)_fp(?:16|32)))+$")
_MAX_RANK = 64


@dataclass(frozen=True, slots=True)
class Type:
    """A type of the form `name<arguments, key=value>`. An argument is a type, a shape, a number, or None for `?`."""

    name: str
    arguments: tuple[Any, ...] = ()
    named: Mapping[str, Any] = EMPTY

    @property
    def dtype(self) -> str | None:
        """The element type of a tensor or a state, or the format of a pixel buffer. A list, dict or tuple has None."""
        if not self.arguments:
            return self.name
        first = self.arguments[0]
        return first.dtype if isinstance(first, Type) and self.name not in ("list", "dict", "tuple") else None

    @property
    def shape(self) -> Shape | None:
        if not self.arguments:
            return ()
        if self.name == "state" and isinstance(self.arguments[0], Type):
            return self.arguments[0].shape
        extents = self.named.get("shape", self.arguments[-1])
        return extents if isinstance(extents, tuple) else None

    @property
    def strides(self) -> Shape | None:
        """The strides in bytes, if a `tensor_buffer` states them. The text itself counts elements, as Core ML does."""
        stated, item = self.named.get("strides"), item_size(self.dtype)
        if not isinstance(stated, tuple) or item is None:
            return None
        return tuple(None if stride is None else stride * item for stride in stated)

    def __str__(self) -> str:
        def text(item: Any) -> str:
            return shape_text(item) if isinstance(item, tuple) else "?" if item is None else str(item)

        parts = [*map(text, self.arguments), *(f"{key}={text(item)}" for key, item in self.named.items())]
        return f"{self.name}<{', '.join(parts)}>" if parts else self.name


class Blob(NamedTuple):
    """A reference to a record in a weight file."""

    path: str
    offset: int


class Value(NamedTuple):
    """A typed literal. Lists, tuples and dictionaries are tuples; a dictionary's items are pairs."""

    type: Type
    literal: Any


Argument = str | Value | tuple["Argument", ...]
"""A name, a value, or a tuple of those."""


@dataclass(frozen=True, slots=True)
class Variable(Result):
    name: str
    type: Type
    line: int = field(compare=False)
    column: int = field(compare=False)

    @property
    def dtype(self) -> str | None:
        return self.type.dtype

    @property
    def shape(self) -> Shape | None:
        return self.type.shape

    @property
    def strides(self) -> Shape | None:
        return self.type.strides

    @property
    def is_state(self) -> bool:
        return self.type.name == "state"


@dataclass(frozen=True, slots=True)
class Block(Result):
    """A branch of `cond`, or the condition or the body of `while_loop`."""

    inputs: tuple[Variable, ...]
    operations: tuple[Operation, ...]
    outputs: tuple[str, ...]
    attributes: Mapping[str, Value] = EMPTY


@dataclass(frozen=True, slots=True)
class Operation(Result):
    name: str | None = field(init=False, compare=False, metadata=NOT_IN_JSON)
    """The name of its first output. It is a field, and not a property, so that a DataFrame has a column for it."""
    kind: str
    opset: str | None
    outputs: tuple[Variable, ...]
    arguments: Mapping[str, Argument]
    attributes: Mapping[str, Value]
    blocks: tuple[Block, ...]
    line: int = field(compare=False)
    column: int = field(compare=False)

    def __post_init__(self) -> None:
        object.__setattr__(self, "name", self.outputs[0].name if self.outputs else None)

    def operands(self) -> Iterator[str | Value]:
        """Every name and value among its arguments and attributes."""
        pending: list[Argument] = [*self.arguments.values(), *self.attributes.values()][::-1]
        while pending:
            item = pending.pop()
            if isinstance(item, str | Value):
                yield item
            else:
                pending.extend(reversed(item))


class Flexibility(NamedTuple):
    """The shapes that a function's inputs may have, each by the input's name."""

    defaults: Mapping[str, tuple[int, ...]] = EMPTY
    ranges: Mapping[str, tuple[tuple[int, int], ...]] = EMPTY
    """The least and the greatest extent of each axis. A negative greatest means that there is none."""
    enumerated: tuple[Mapping[str, tuple[int, ...]], ...] = ()


@dataclass(frozen=True, slots=True)
class Function(Result):
    name: str
    opset: str
    inputs: tuple[Variable, ...]
    """Its inputs and its states."""
    outputs: tuple[Variable, ...]
    operations: tuple[Operation, ...]
    attributes: Mapping[str, Value]
    flexibility: Flexibility
    line: int = field(compare=False)
    column: int = field(compare=False)

    def all_operations(self) -> Iterator[Operation]:
        """Its operations and those of their blocks, in the order of the text."""
        pending = list(reversed(self.operations))
        while pending:
            operation = pending.pop()
            yield operation
            for block in reversed(operation.blocks):
                pending.extend(reversed(block.operations))

    @property
    def has_answer(self) -> bool:
        """Whether the compiler has written into it where its operations run, as in an `analytics.mil`."""
        return any(SELECTED in operation.attributes for operation in self.all_operations())

    @property
    def operation_count(self) -> int:
        """The number of its operations, with constants and with those in nested blocks."""
        return sum(1 for _ in self.all_operations())


@dataclass(frozen=True, slots=True)
class MilProgram(Result):
    kind: ClassVar[Literal["mil"]] = "mil"

    path: str | None = field(compare=False)
    version: str
    attributes: Mapping[str, Value]
    build_info: Mapping[str, str]
    """What the text claims of the tools that wrote it. It does not prove origin."""
    functions: tuple[Function, ...]
    warnings: tuple[str, ...]
    data: bytes = field(repr=False, compare=False, metadata=NOT_IN_JSON)
    form: str = field(default="text", compare=False)
    """`text`, or `protobuf` for an `.mlpackage` or an `.mlmodel`."""
    unread: tuple[str, ...] = field(default=(), compare=False)
    """A message for each member of a pipeline that is a neural network without MIL."""
    other_members: tuple[str, ...] = field(default=(), compare=False, metadata=NOT_IN_JSON)
    """A message for each member of a pipeline that is not an ML program, whatever it is instead."""

    def blobs(self) -> Iterator[tuple[Operation, Type, Blob]]:
        """Each reference to a weight file, with its operation and its type."""
        for function in self.functions:
            for operation in function.all_operations():
                for operand in operation.operands():
                    if isinstance(operand, Value) and isinstance(operand.literal, Blob):
                        yield operation, operand.type, operand.literal


def element_count(of: Type) -> int | None:
    """The number of elements in a value of this type. It is None if an extent is unknown, or the rank is absurd."""
    shape = of.shape
    if shape is None or None in shape or len(shape) > _MAX_RANK:
        return None
    return math.prod(extent or 0 for extent in shape)


def is_constant(kind: str) -> bool:
    """Whether operations of this kind only hold a constant, as `const` and the `constexpr_*` operations do."""
    return kind == "const" or kind.startswith("constexpr_")


def without_suffixes(name: str) -> str:
    """A value's name without what coremltools appends when it casts or compresses the value."""
    return _SUFFIXES.sub("", name)
