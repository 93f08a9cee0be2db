"""The facts of a MIL program. An operation is known by the name of its first output.

What can be spelled in two ways has one fact, so that a package and its compiled text agree.
"""

from __future__ import annotations

import codecs
import functools
import json
import re
from collections.abc import Callable, Iterator, Mapping, Sequence
from itertools import accumulate
from typing import Any, NamedTuple

from e5tools.core.frozen import EMPTY
from e5tools.kinds.facts import (
    LAYOUT,
    NUMBERING,
    OFFSET,
    PLACEMENT,
    PROVENANCE,
    STRUCTURE,
    WEIGHTS,
    Entity,
    Fact,
    Facts,
    Members,
    file_entity,
    value_path,
)
from e5tools.mil.analytics import CONVERSION, ESTIMATES, MESSAGES, SUPPORT, estimated_times, placed
from e5tools.mil.listing import argument_text, literal_text
from e5tools.mil.parser import flexibility_in
from e5tools.mil.program import (
    DESCRIPTION,
    FLEXIBLE_SHAPES,
    SELECTED,
    Argument,
    Blob,
    Function,
    MilProgram,
    Operation,
    Type,
    Value,
    Variable,
)

_TOP = {"file", "program", "build_info"}
_NEARBY = 4096
_LINE = re.compile(r"[^\r\n]*+(?:\r\n?|\n|\Z)")


class Focus(NamedTuple):
    """What `diff` already knows about one function, having paired its operations with those of another."""

    names: Mapping[str, str]
    """The name under which each value is listed, if not its own."""
    unchanged: set[str]
    """The operations that need no facts, each by its first output."""
    without_operands: set[str]
    """The operations whose operands need no facts. Those are equal, or only store a constant in another way."""


def mil_facts(program: MilProgram, focus: Mapping[str, Focus] = EMPTY) -> Facts:
    """The facts of a program. `focus` narrows them for the functions that it names."""
    return _Builder(program, focus).facts


class _Offsets:
    """Turns lines and columns into byte offsets in the file as it was saved."""

    def __init__(self, data: bytes) -> None:
        codec = json.detect_encoding(data)
        self._codec = {"utf-8-sig": "utf-8", "utf-16": "utf-16-le", "utf-32": "utf-32-le"}.get(codec, codec)
        text = codecs.decode(data, codec).lstrip("\ufeff")
        self._lines = _LINE.findall(text)
        sizes = [len(line.encode(self._codec)) for line in self._lines]
        self._starts = list(accumulate(sizes, initial=len(data) - sum(sizes)))
        self._last = 0, 1, 0

    def of(self, item: Variable | Operation | Function) -> int:
        """The offset of an item. It is counted from the previous item, since one line may hold a whole program."""
        line, column, at = self._last
        if line != item.line:
            column, at = 1, self._starts[item.line - 1]
        low, high = sorted((column, item.column))
        step = len(self._lines[item.line - 1][low - 1 : high - 1].encode(self._codec))
        self._last = item.line, item.column, at + (step if column <= item.column else -step)
        return self._last[2]


class _Builder:
    def __init__(self, program: MilProgram, focus: Mapping[str, Focus]) -> None:
        self.facts = Facts()
        is_text = program.form == "text"
        # The protobuf library does not say where it found a field.
        self._offset: Callable[[Variable | Operation | Function], int | None]
        self._offset = _Offsets(program.data).of if is_text else lambda item: None
        start = 0 if is_text else None
        self._reserved = _TOP | {function.name for function in program.functions}
        operations = sum(function.operation_count for function in program.functions)
        self.facts.add("file", file_entity(len(program.data), operation_count=operations))
        others = {key: value for key, value in program.attributes.items() if key != "buildInfo"}
        for key, value in () if is_text else others.pop(DESCRIPTION).literal:
            category = PROVENANCE if key.startswith("metadata.") else STRUCTURE
            self.facts.add(f"description[{key}]", Entity(value, None, category, {"": Fact(value, category)}))
        facts = {".form": Fact(program.form, PROVENANCE), ".version": Fact(program.version, STRUCTURE, start)}
        self.facts.add("program", Entity("program", start, facts=facts | dict(_arguments(others, start))))
        at = start
        for key, value in program.build_info.items():
            if at is not None:
                at = max(program.data.find(f'"{key}"'.encode("utf-8", "replace"), at, at + _NEARBY), at)
            self.facts.add(
                f"build_info[{key}]", Entity(value, at, PROVENANCE, {"": Fact(value, PROVENANCE, at, len(value))})
            )
        for function in program.functions:
            at = self._offset(function)
            self._is_paired = function.name in focus
            self._names, self._unchanged, self._bare = focus.get(function.name) or Focus({}, set(), set())
            entity = Entity(f"function {function.name}", at)
            path = self.facts.add(f"{function.name}()" if function.name in _TOP else function.name, entity)
            entity.facts[".opset"] = Fact(function.opset, STRUCTURE, at)
            for key, fact in _arguments(_attributes(function), at):
                entity.facts[key] = fact._replace(category=LAYOUT) if FLEXIBLE_SHAPES in key else fact
            outputs = tuple(output.name for output in function.outputs)
            entity.facts |= self._body(function.name, path, "", function.inputs, function.operations, outputs, at)
            if function.has_answer:
                _add_estimate(entity, function)

    def _name(self, name: str) -> str:
        return self._names.get(name, name)

    def _renamed(self, argument: Argument) -> Argument:
        if isinstance(argument, Value):
            return argument
        return self._name(argument) if isinstance(argument, str) else tuple(map(self._renamed, argument))

    def _body(
        self,
        function: str,
        owner: str,
        prefix: str,
        inputs: Sequence[Variable],
        operations: Sequence[Operation],
        outputs: tuple[str, ...],
        at: int | None,
    ) -> dict[str, Fact]:
        ports = []
        for variable in inputs:
            place = self._offset(variable)
            entity = Entity(
                f"input {variable.type}", place, facts=dict(_type(variable.type, "", place)), owners=(owner,)
            )
            ports.append(self.facts.add(value_path(function, self._name(variable.name), self._reserved), entity))
        members = Members([self._operation(function, owner, operation) for operation in operations])
        return {
            f"{prefix}.inputs": Fact(Members(ports), STRUCTURE, at),
            f"{prefix}.operations": Fact(members, STRUCTURE, at),
            f"{prefix}.outputs": Fact(outputs, STRUCTURE, at),
        }

    def _operation(self, function: str, owner: str, operation: Operation) -> str:
        own_name = operation.outputs[0].name if operation.outputs else None
        if own_name is not None and own_name in self._unchanged:
            return value_path(function, self._name(own_name), self._reserved)
        at = self._offset(operation)
        names = [self._name(output.name) for output in operation.outputs]
        operands = () if own_name in self._bare else operation.operands()
        used = ", ".join(self._name(operand) for operand in operands if isinstance(operand, str))
        entity = Entity(f"{operation.kind}({used})", at, owners=(owner,))
        if not names:
            entity.match_keys = ((owner, operation.kind),)
        path = self.facts.add(value_path(function, names[0] if names else entity.summary, self._reserved), entity)
        kind = f"{operation.kind}<{operation.opset}>" if operation.opset else operation.kind
        entity.facts[".operation"] = Fact(kind, STRUCTURE, at)
        entity.facts[".outputs"] = Fact(tuple(names[1:]), STRUCTURE, at)
        for index, output in enumerate(operation.outputs):
            entity.facts.update(_type(output.type, f".outputs[{index}]" if index else "", self._offset(output)))
        if own_name in self._bare:
            return path
        own = _plain(operation.outputs[0].type) if names else None
        arguments = {key: self._renamed(item) for key, item in operation.arguments.items()}
        entity.facts.update(_arguments(arguments, at, ".arguments", own))
        entity.facts.update(_arguments(operation.attributes, at, ".attributes", own))
        if (label := entity.facts.pop(".attributes.name", None)) and not self._is_paired:
            entity.facts[".attributes.name"] = label._replace(bookkeeping=NUMBERING)  # Converters number these.
        if SELECTED in operation.attributes:
            _add_placement(entity, operation)
        for index, block in enumerate(operation.blocks):
            outputs = tuple(map(self._name, block.outputs))
            entity.facts |= self._body(function, path, f".blocks[{index}]", block.inputs, block.operations, outputs, at)
            entity.facts.update(_arguments(block.attributes, at, f".blocks[{index}].attributes"))
        return path


def _attributes(function: Function) -> Mapping[str, Argument]:
    """A function's attributes, with the flexible shapes sorted and without the inputs whose shape is fixed."""
    unknown: list[str] = []
    flexibility = flexibility_in(function.attributes, function.name, unknown.append)
    if unknown or FLEXIBLE_SHAPES not in function.attributes:
        return function.attributes
    fixed = {(item.name, item.shape) for item in function.inputs}
    fixed |= {(name, tuple((extent, extent) for extent in shape)) for name, shape in fixed if shape}  # type: ignore[misc]

    def flexible(shapes: Mapping[str, Any]) -> tuple[Any, ...]:
        return tuple(sorted(item for item in shapes.items() if item not in fixed))

    parts = {
        "DefaultShapes": flexible(flexibility.defaults),
        "EnumeratedShapes": tuple(sorted({*map(flexible, flexibility.enumerated)} - {()})),
        "RangeDims": flexible(flexibility.ranges),
    }
    text = literal_text(tuple(part for part in parts.items() if part[1]))
    others = {key: value for key, value in function.attributes.items() if key != FLEXIBLE_SHAPES}
    return {**others, FLEXIBLE_SHAPES: text} if any(parts.values()) else others


@functools.lru_cache(maxsize=4096)
def _plain(of: Type) -> Type:
    """The type with each `tensor<T, []>`, which is how version 1.0 spells a scalar, replaced by `T`."""
    if of.name == "tensor" and of.shape == ():
        return Type(of.dtype or "")
    return Type(of.name, tuple(_plain(item) if isinstance(item, Type) else item for item in of.arguments), of.named)


def _spelled(argument: Argument) -> Argument:
    """The argument in one spelling. A tuple of one becomes its item, since protobuf cannot tell the two apart."""
    if isinstance(argument, Value):
        return Value(_plain(argument.type), argument.literal)
    if isinstance(argument, str):
        return argument
    return _spelled(argument[0]) if len(argument) == 1 else tuple(map(_spelled, argument))


@functools.lru_cache(maxsize=256)
def _type(of: Type, prefix: str, at: int | None) -> tuple[tuple[str, Fact], ...]:
    return tuple(_type_facts(of, prefix, at))


def _type_facts(of: Type, prefix: str, at: int | None) -> Iterator[tuple[str, Fact]]:
    of = _plain(of)
    inner = of.arguments[0] if of.name == "state" and of.arguments and isinstance(of.arguments[0], Type) else of
    simple = inner.name == "tensor" or not (inner.arguments or inner.named)
    yield f"{prefix}.type", Fact((of.name if of.arguments else "scalar") if simple else str(of), LAYOUT, at)
    yield f"{prefix}.dtype", Fact(of.dtype, LAYOUT, at)
    yield f"{prefix}.shape", Fact(of.shape, LAYOUT, at)
    for key, item in inner.named.items() if simple else ():
        yield f"{prefix}.type.{key}", Fact(item, LAYOUT, at)


def _arguments(
    arguments: Mapping[str, Argument], at: int | None, prefix: str = ".attributes", own: Type | None = None
) -> Iterator[tuple[str, Fact]]:
    """The facts of some arguments. A value's type is left out if it equals `own`, the type of the operation's
    output."""
    for key, given in arguments.items():
        path, argument = f"{prefix}.{key}", _spelled(given)
        if not isinstance(argument, Value):
            yield path, Fact(argument_text(argument), STRUCTURE, at)
            continue
        of, literal = argument
        if of != own:
            yield f"{path}.type", Fact(str(of), LAYOUT, at)
        if isinstance(literal, Blob):
            yield f"{path}.path", Fact(literal.path, WEIGHTS, at)
            yield f"{path}.offset", Fact(literal.offset, WEIGHTS, at, bookkeeping=OFFSET)
        else:
            is_data = bool(of.shape) and of.dtype not in ("int32", "uint32", "bool", "string")
            value = literal if isinstance(literal, str | int) else literal_text(literal)
            yield path, Fact(value, WEIGHTS if is_data else STRUCTURE, at)


# `milId` is only an operation's position, and the estimates of all change with the size of the input.
_REPLACED = [
    f".attributes.{name}{part}" for name in (SELECTED, SUPPORT, ESTIMATES, MESSAGES, "milId") for part in ("", ".type")
]
_COSTS = (".attributes.Launch_", ".attributes.Src_")
_WITH_NEIGHBOUR = "conversion"
"""A kind of bookkeeping: a buffer conversion runs wherever the operation beside it runs."""


def _add_placement(entity: Entity, operation: Operation) -> None:
    """Replace the attributes in which the compiler reports a placement by plain facts: the backend and the reason."""
    answer = placed(operation)
    for key in _REPLACED:
        entity.facts.pop(key, None)
    bookkeeping = _WITH_NEIGHBOUR if answer.status == CONVERSION else None
    for key, value in {".selected": answer.selected, ".supported": answer.supported, ".reason": answer.reason}.items():
        if value is not None:
            entity.facts[key] = Fact(value, PLACEMENT, entity.offset, bookkeeping=bookkeeping)


def _add_estimate(entity: Entity, function: Function) -> None:
    if times := estimated_times(function):
        for key, fact in entity.facts.items():
            if key.startswith(_COSTS):
                entity.facts[key] = fact._replace(category=PLACEMENT)
        entity.facts[".estimated_ms"] = Fact(float(f"{sum(times):.4g}"), PLACEMENT, entity.offset)
