"""The stored tensors of a MIL program: its constants, except those that only feed a `constexpr_*` operation."""

from __future__ import annotations

import re
from collections.abc import Hashable, Iterator
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any

from e5tools.core.errors import E5Error, LimitError
from e5tools.core.files import pieces
from e5tools.core.standing import weakest
from e5tools.kinds.facts import value_path
from e5tools.kinds.file import File
from e5tools.kinds.mil.blobs import layout_warnings, record_for, weight_file
from e5tools.kinds.mil.faults import element_count
from e5tools.kinds.stored import StoredTensor, StoredTensors, Unavailable
from e5tools.kinds.weights import type_standing
from e5tools.mil.constants import PREFIX, Constant, Step, validate, walk
from e5tools.mil.dtypes import BITS, FLOATS, packed_size
from e5tools.mil.encoding import encoding_of, granularity
from e5tools.mil.program import Argument, Blob, Function, MilProgram, Operation, Type, Value
from e5tools.mil.weight_file import ALIGNMENT, WeightRecord

if TYPE_CHECKING:
    from e5tools.mil.arrays import Array

_LEAST_LISTED = 10
"""A float constant written in the program is listed from this many elements on, as coremltools stores it apart then."""
_MAX_PARTS = 200
"""The most parts that one constant may have. Steps can share operands, so a short chain could ask for endless work."""
_NOT_DATA = ("shape", "axis", "vector_axis")
_SUFFIXES = re.compile(r"(?:_(?:quantized|palettized|sparsified|(?:to|cast)_fp(?:16|32)))+$")


@dataclass
class _Named:
    """A constant with its name, and the operations that take it."""

    name: str
    constant: Constant
    line: int
    functions: list[str]
    users: list[tuple[str, str, str]] = field(default_factory=list)
    """For each operation that takes the constant: its kind, its name and the name of the argument."""
    fed_steps: list[Operation] = field(default_factory=list)
    """The `constexpr_*` operations that take it. The outputs of one step share this list, as a mask may go unused."""


def mil_tensors(file: File[MilProgram]) -> StoredTensors:
    by_name: dict[str, list[_Named]] = {}
    for function in file.program.functions:
        for item in _constants(function):
            if (item.users or not item.fed_steps) and (_is_listed(item.constant) or _is_small(item.constant)):
                others = by_name.setdefault(item.name, [])
                if same := next((other for other in others[:_MAX_PARTS] if other.constant == item.constant), None):
                    same.functions += item.functions
                    same.users += item.users
                else:
                    others.append(item)
    reader = _Reader(file)
    for items in by_name.values():
        uses: dict[str, int] = {}
        for item in items:
            name = value_path(item.functions[0], item.name, set()) if items[1:] else item.name
            uses[name] = uses.get(name, 0) + 1
            into = reader.found.tensors if _is_listed(item.constant) else reader.found.small
            into.append(reader.tensor(name if uses[name] == 1 else f"{name}#{uses[name]}", item))
    return reader.found


def _is_listed(constant: Constant) -> bool:
    if isinstance(constant, Step) or isinstance(constant.literal, Blob):
        return True
    return _is_small(constant) and (element_count(constant.type) or 0) >= _LEAST_LISTED


def _is_small(constant: Constant) -> bool:
    return constant.type.dtype in FLOATS and bool(constant.type.shape)


def _flat(argument: Argument) -> Iterator[str | Value]:
    if isinstance(argument, str | Value):
        yield argument
    else:
        for item in argument:
            yield from _flat(item)


def _constants(function: Function) -> list[_Named]:
    found: list[_Named] = []
    scope: dict[str, _Named] = {}
    for operation in function.all_operations():
        arguments: dict[str, Argument] = {**operation.attributes, **operation.arguments}
        made: list[Constant] = []
        if operation.kind == "const" and isinstance(value := arguments.get("val"), Value):
            made = [value]
        elif operation.kind.startswith(PREFIX):
            made = _steps(operation, arguments, scope)
        else:
            label = operation.outputs[0].name if operation.outputs else operation.kind
            for key, argument in arguments.items():
                for operand in _flat(argument):
                    if isinstance(operand, Value) and (_is_small(operand) or _is_listed(operand)):
                        user = operation.kind, label, key
                        found.append(_Named(f"{label}.{key}", operand, operation.line, [function.name], [user]))
                    elif isinstance(operand, str) and operand in scope:
                        scope[operand].users.append((operation.kind, label, key))
        fed_steps: list[Operation] = []
        for output, constant in zip(operation.outputs, made, strict=False):
            scope[output.name] = _Named(output.name, constant, operation.line, [function.name], [], fed_steps)
            found.append(scope[output.name])
    for output in function.outputs:
        if output.name in scope:
            scope[output.name].users.append(("output of", function.name, output.name))
    return found


def _steps(operation: Operation, arguments: dict[str, Argument], scope: dict[str, _Named]) -> list[Constant]:
    operands: dict[str, Constant] = {}
    for key, argument in arguments.items():
        if isinstance(argument, str) and argument in scope:
            scope[argument].fed_steps.append(operation)
            operand = scope[argument].constant
        else:
            # An operand that is no constant is kept as text. It is then refused, and not mistaken for an absent one.
            operand = argument if isinstance(argument, Value) else Value(Type("string"), str(argument))
        if key in operation.arguments or (key != "milId" and operand.type.dtype in BITS):
            operands[key] = operand
    operands.pop("output_dtype", None)
    steps = [Step(item.type, operation.kind[len(PREFIX) :], operands, n) for n, item in enumerate(operation.outputs)]
    if steps and sum(1 for _ in walk(steps[0])) > _MAX_PARTS:
        raise LimitError(f"{operation.outputs[0].name} is made of over {_MAX_PARTS} parts", line=operation.line or None)
    return [*steps]


def _sizes(constant: Constant) -> dict[Hashable, int]:
    """The size in bytes of each stored part of a constant. A part counts once, and shapes and axes do not count."""
    steps = (part for part in walk(constant) if isinstance(part, Step))
    parts = [constant, *(part for step in steps for key, part in step.operands.items() if key not in _NOT_DATA)]
    sizes: dict[Hashable, int] = {}
    for part in parts:
        if isinstance(part, Value):
            place = part.literal if isinstance(part.literal, Blob) else id(part)
            sizes[place] = packed_size(part.type.dtype, element_count(part.type) or 0)
    return sizes


class _Reader:
    def __init__(self, file: File[MilProgram]) -> None:
        self._file = file
        self._weights: dict[str, File[Any] | Unavailable] = {}
        self.found = StoredTensors()

    def tensor(self, name: str, item: _Named) -> StoredTensor:
        constant, records = item.constant, dict[Blob, tuple[File[Any], WeightRecord]]()
        values = [part for part in walk(constant) if isinstance(part, Value)]
        sizes = _sizes(constant)
        problem = None
        try:
            records = {part.literal: self._record(part) for part in values if isinstance(part.literal, Blob)}
            validate(constant)
        except E5Error as error:
            problem = error if isinstance(error, Unavailable) else self._about(name, item, error)

        def read() -> Array:
            from e5tools.mil.operations.compression import decompress

            if problem:
                raise problem
            try:
                return decompress(constant, lambda v: (records[v.literal][0].data, records[v.literal][1].data_offset))
            except E5Error as error:
                raise self._about(name, item, error) from None

        def content() -> Iterator[object]:
            for part in walk(constant):
                yield part.type.dtype, part.type.shape
                if isinstance(part, Step):
                    yield part.kind, sorted(part.operands), part.output
                elif isinstance(part.literal, Blob):
                    weights, record = records[part.literal]
                    yield from pieces(weights.data, record.data_offset, record.data_offset + record.size)
                else:
                    yield part.literal

        words, bits = encoding_of(constant)
        return StoredTensor(
            name, constant.type.dtype, constant.type.shape or (), words, sum(sizes.values()), read,
            used_by=tuple(dict.fromkeys(f"{kind} {label}" for kind, label, _ in item.users)),
            standing=weakest(type_standing(None), *(type_standing(part.type.dtype) for part in values)),
            bits=bits,
            granularity=granularity(constant),
            problem=problem,
            shared_parts=tuple((place, size) for place, size in sizes.items() if isinstance(place, Blob)),
            paths=tuple(dict.fromkeys(value_path(function, item.name, set()) for function in item.functions)),
            match_keys=(item.users[0] if item.users else name, _SUFFIXES.sub("", item.name)),
            content=content,
        )  # fmt: skip

    def _about(self, name: str, item: _Named, error: E5Error) -> E5Error:
        if error.path:
            return type(error)(f"{error.message} (for {name})", path=error.path, offset=error.offset, field=error.field)
        return type(error)(error.message, path=self._file.path, line=item.line or None, field=name)

    def _record(self, value: Value) -> tuple[File[Any], WeightRecord]:
        stored = value.literal.path
        if stored not in self._weights:
            try:
                self._weights[stored] = opened = weight_file(self._file, stored)
                self.found.warnings.extend(f"{stored}: {warning}" for warning in layout_warnings(opened))
            except Unavailable as error:
                self._weights[stored] = error
        if isinstance(weights := self._weights[stored], Unavailable):
            raise weights.with_traceback(None)
        try:
            record = record_for(weights.data, value.type, value.literal)
        except E5Error as error:
            raise error.in_file(weights.path) from None
        self.found.extents.setdefault(weights.path or "", []).extend(
            [(record.offset, record.offset + ALIGNMENT), (record.data_offset, record.data_offset + record.size)]
        )
        return weights, record
