"""The facts of MIL text. An operation is known by the name of its first output."""

from __future__ import annotations

import codecs
import re
from collections.abc import Iterator, Mapping, Sequence
from itertools import accumulate

from e5tools.analysis.facts import (
    LAYOUT,
    NUMBERING,
    OFFSET,
    PROVENANCE,
    STRUCTURE,
    WEIGHTS,
    Entity,
    Fact,
    Facts,
    Members,
    file_entity,
    value_path,
)  # fmt: skip
from e5tools.files import text_encoding
from e5tools.mil.listing import argument_text, literal_text
from e5tools.mil.model import Argument, Blob, Function, MilProgram, Operation, Type, Value, Variable

_TOP = {"file", "program", "build_info"}
_NEARBY = 4096
_LINE = re.compile(r"[^\r\n]*+(?:\r\n?|\n|\Z)")


def mil_facts(program: MilProgram) -> Facts:
    return _Builder(program).facts


class _Offsets:
    """Byte offsets in the file as it was saved, from lines and columns."""

    def __init__(self, data: bytes) -> None:
        codec = text_encoding(data[:4])
        self._codec = {"utf-8-sig": "utf-8", "utf-16": "utf-16-le", "utf-32": "utf-32-le"}.get(codec, codec)
        text = codecs.decode(data, codec).lstrip("\ufeff")
        self._lines = _LINE.findall(text)
        sizes = [len(line.encode(self._codec)) for line in self._lines]
        self._starts = list(accumulate(sizes, initial=len(data) - sum(sizes)))
        self._last = 0, 1, 0

    def of(self, item: Variable | Operation | Function) -> int:
        """Counts on from the last answer, since one line may hold a whole program."""
        line, column, at = self._last
        if line != item.line:
            column, at = 1, self._starts[item.line - 1]
        low, high = sorted((column, item.column))
        step = len(self._lines[item.line - 1][low - 1 : high - 1].encode(self._codec))
        self._last = item.line, item.column, at + (step if column <= item.column else -step)
        return self._last[2]


class _Builder:
    def __init__(self, program: MilProgram) -> None:
        self.facts = Facts()
        self._offsets = _Offsets(program.data)
        self._reserved = _TOP | {function.name for function in program.functions}
        operations = sum(function.operation_count for function in program.functions)
        self.facts.add("file", file_entity(len(program.data), operation_count=operations))
        others = {key: value for key, value in program.attributes.items() if key != "buildInfo"}
        facts = {".version": Fact(program.version, STRUCTURE, 0), **dict(_arguments(others, 0))}
        self.facts.add("program", Entity("program", 0, facts=facts))
        at = 0
        for key, value in program.build_info.items():
            at = max(program.data.find(f'"{key}"'.encode("utf-8", "replace"), at, at + _NEARBY), at)
            self.facts.add(
                f"build_info[{key}]", Entity(value, at, PROVENANCE, {"": Fact(value, PROVENANCE, at, len(value))})
            )
        for function in program.functions:
            at = self._offsets.of(function)
            entity = Entity(f"function {function.name}", at)
            path = self.facts.add(f"{function.name}()" if function.name in _TOP else function.name, entity)
            entity.facts[".opset"] = Fact(function.opset, STRUCTURE, at)
            for key, fact in _arguments(function.attributes, at):
                entity.facts[key] = fact._replace(category=LAYOUT) if "FlexibleShape" in key else fact
            outputs = tuple(output.name for output in function.outputs)
            entity.facts |= self._body(function.name, path, "", function.inputs, function.operations, outputs, at)

    def _body(
        self,
        function: str,
        owner: str,
        prefix: str,
        inputs: Sequence[Variable],
        operations: Sequence[Operation],
        outputs: tuple[str, ...],
        at: int,
    ) -> dict[str, Fact]:
        ports = []
        for variable in inputs:
            place = self._offsets.of(variable)
            entity = Entity(
                f"input {variable.type}", place, facts=dict(_type(variable.type, "", place)), owners=(owner,)
            )
            ports.append(self.facts.add(value_path(function, variable.name, self._reserved), entity))
        members = Members([self._operation(function, owner, operation) for operation in operations])
        return {
            f"{prefix}.inputs": Fact(Members(ports), STRUCTURE, at),
            f"{prefix}.operations": Fact(members, STRUCTURE, at),
            f"{prefix}.outputs": Fact(outputs, STRUCTURE, at),
        }

    def _operation(self, function: str, owner: str, operation: Operation) -> str:
        at = self._offsets.of(operation)
        names = [output.name for output in operation.outputs]
        used = ", ".join(operand for operand in operation.operands() if isinstance(operand, str))
        entity = Entity(f"{operation.kind}({used})", at, owners=(owner,))
        if not names:
            entity.match_keys = ((owner, operation.kind),)
        path = self.facts.add(value_path(function, names[0] if names else entity.summary, self._reserved), entity)
        kind = f"{operation.kind}<{operation.opset}>" if operation.opset else operation.kind
        entity.facts[".operation"] = Fact(kind, STRUCTURE, at)
        entity.facts[".outputs"] = Fact(tuple(names[1:]), STRUCTURE, at)
        for index, output in enumerate(operation.outputs):
            entity.facts.update(_type(output.type, f".outputs[{index}]" if index else "", self._offsets.of(output)))
        own = operation.outputs[0].type if names else None
        entity.facts.update(_arguments(operation.arguments, at, ".arguments", own))
        entity.facts.update(_arguments(operation.attributes, at, ".attributes", own))
        if ".attributes.name" in entity.facts:  # converters number these
            entity.facts[".attributes.name"] = entity.facts[".attributes.name"]._replace(bookkeeping=NUMBERING)
        for index, block in enumerate(operation.blocks):
            entity.facts |= self._body(
                function, path, f".blocks[{index}]", block.inputs, block.operations, block.outputs, at
            )
        return path


def _type(of: Type, prefix: str, at: int) -> Iterator[tuple[str, Fact]]:
    inner = of.arguments[0] if of.name == "state" and of.arguments and isinstance(of.arguments[0], Type) else of
    simple = inner.name == "tensor" or not (inner.arguments or inner.named)
    yield f"{prefix}.type", Fact((of.name if of.arguments else "scalar") if simple else str(of), LAYOUT, at)
    yield f"{prefix}.dtype", Fact(of.dtype, LAYOUT, at)
    yield f"{prefix}.shape", Fact(of.shape, LAYOUT, at)


def _arguments(
    arguments: Mapping[str, Argument], at: int, prefix: str = ".attributes", own: Type | None = None
) -> Iterator[tuple[str, Fact]]:
    """A value's type is a fact of its own unless it only repeats `own`, that of the operation's output."""
    for key, argument in arguments.items():
        path = f"{prefix}.{key}"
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
