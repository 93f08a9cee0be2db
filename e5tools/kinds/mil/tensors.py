"""The stored tensors of a MIL program: its constants, except those that only feed a `constexpr_*` operation."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Hashable, Iterator
from dataclasses import dataclass, field, replace
from typing import TYPE_CHECKING, Any

from e5tools.core.errors import E5Error
from e5tools.core.files import pieces
from e5tools.core.standing import weakest
from e5tools.kinds.facts import value_path
from e5tools.kinds.file import File
from e5tools.kinds.mil.blobs import layout_warnings, record_for, weight_file
from e5tools.kinds.stored import StoredTensor, StoredTensors, Unavailable
from e5tools.kinds.weights import type_standing
from e5tools.mil.constants import PREFIX, Constant, Step, validate, walk
from e5tools.mil.dtypes import FLOATS, packed_size
from e5tools.mil.encoding import encoding_of, granularity
from e5tools.mil.graph import Graph, Operand
from e5tools.mil.program import Argument, Blob, Function, MilProgram, Value, element_count, without_suffixes
from e5tools.mil.weight_file import ALIGNMENT, WeightRecord

if TYPE_CHECKING:
    from e5tools.mil.arrays import Array

_LEAST_LISTED = 10
"""The fewest elements of a float literal that is listed. From this size on, coremltools uses the weight file."""
_MOST_COMPARED = 200
"""How many constants of one name are compared, to find those that several functions share."""
_NOT_DATA = ("shape", "axis", "vector_axis")


@dataclass
class _Named:
    """A constant with its name, and the operations that take it."""

    name: str
    constant: Constant
    line: int
    functions: list[str]
    users: list[tuple[str, str, str]] = field(default_factory=list)
    """For each operation that takes the constant: its kind, its name and the name of the argument."""


def mil_tensors(file: File[MilProgram]) -> StoredTensors:
    by_name: dict[str, list[_Named]] = {}
    for function in file.program.functions:
        for item in _constants(function):
            if _is_listed(item.constant) or _is_small(item.constant):
                others = by_name.setdefault(item.name, [])
                if same := next((other for other in others[:_MOST_COMPARED] if other.constant == item.constant), None):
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


def _around_tensors(function: Function) -> Function:
    """The function with only the operations that hold, build or take a tensor. Its graph takes half the time."""
    parts = {name for item in function.all_operations() if item.kind.startswith(PREFIX) for name in item.operands()
             if isinstance(name, str)}  # fmt: skip
    tensors: set[str] = set()

    def matters(argument: Argument) -> bool:
        if isinstance(argument, str):
            return argument in tensors
        if isinstance(argument, Value):
            return isinstance(argument.literal, Blob) or (bool(argument.type.arguments) and _is_small(argument))
        return any(map(matters, argument))

    kept = []
    for item in function.operations:
        if (
            item.blocks
            or item.kind.startswith(PREFIX)
            or any(map(matters, item.arguments.values()))
            or any(matters(value) for key, value in item.attributes.items() if key != "name")
            or (item.kind == "const" and any(output.name in parts for output in item.outputs))
        ):
            kept.append(item)
            if item.kind.startswith("const"):
                tensors.update(output.name for output in item.outputs)
    return replace(function, operations=tuple(kept))


def _constants(function: Function) -> Iterator[_Named]:
    """The constants that are whole tensors. The parts of a compressed tensor are left out."""
    graph = Graph(_around_tensors(function))
    users: dict[Operand, list[tuple[str, str, str]]] = defaultdict(list)
    for node in graph.all_nodes():
        for key, operands in node.arguments.items() if not node.is_constant else ():
            for operand in operands:
                users[operand].append((node.kind, node.name, key))
    for output in graph.outputs:
        users[output].append(("output of", function.name, output.name))
    for node in graph.all_nodes():
        if node.is_constant:
            # The outputs of one step count together, since its mask may go unused.
            is_part = any(user.is_constant for output in node.outputs for user in output.users)
            for output in node.outputs:
                if output.constant and (users[output] or not is_part):
                    yield _Named(output.name, output.constant, node.line, [function.name], users[output])
            continue
        literals = [(key, item.constant) for key, items in node.arguments.items() for item in items if not item.name]
        for key, literal in (*node.operation.attributes.items(), *literals):
            if literal:
                yield _Named(f"{node.name}.{key}", literal, node.line, [function.name], [(node.kind, node.name, key)])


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
            match_keys=(item.users[0] if item.users else name, without_suffixes(item.name)),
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
