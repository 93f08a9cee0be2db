"""Reads a Core ML model's protobuf into the same `MilProgram` that its compiled text gives.

Protobuf has no lines, so each part gets the line that it has in `listing.program_lines`.
"""

from __future__ import annotations

import re
from collections.abc import Callable, Iterable
from typing import Any, TypeVar

from e5tools.core.errors import E5Error, FormatError, LimitError
from e5tools.core.files import Buffer, check_size, fingerprint
from e5tools.core.frozen import EMPTY, FrozenMap
from e5tools.core.memory import without_collection
from e5tools.mil.package import description, wire
from e5tools.mil.package.messages import decode
from e5tools.mil.package.values import Values
from e5tools.mil.parser import MAX_SIZE, OPERATION_ITEMS, build_info_of, flexibility_in
from e5tools.mil.program import (
    DESCRIPTION,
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

T = TypeVar("T")

_OPSET = re.compile(r"CoreML([0-9]{1,3})")
_FIRST_WITH_PLAIN_SCALARS = 8
"""Apple's compiler writes `fp16` for `tensor<fp16, []>` from this opset on."""
_HEAD_LINES = 3
_MAX_MEMBERS = 10_000
_NAME_LENGTH = 200
"""The longest name of a pipeline's member that is put in front of its functions' names."""


@without_collection
def parse_model(data: Buffer, path: str | None = None) -> MilProgram:
    """Read a model. The ML programs of a pipeline become one program, with functions named `<member>/<function>`."""
    if other := wire.without_mil(data):
        raise E5Error(other)
    check_size(len(data), MAX_SIZE, "a Core ML model")
    data = data[:]
    model, reader = decode(data), _Reader()
    size = model.ByteSize()
    model.DiscardUnknownFields()
    if unknown := size - model.ByteSize():
        reader.warn(f"{unknown:,} bytes lie in protobuf fields that are not known, and were not read")
        reader.entries["unknown fields"] = f"{unknown} bytes"
    reader.model(model, "")
    if reader.version is None:
        found = "only its description" if model.HasField("description") else "none"
        found = "a model of an unknown type" if unknown and model.specificationVersion else found
        raise FormatError(f"expected a Core ML model with an ML program, found {'; '.join(reader.others) or found}")
    text = reader.tensor("string")
    attributes = FrozenMap(
        reader.attributes | {DESCRIPTION: Value(Type("dict", (text, text)), tuple(reader.entries.items()))}
    )
    functions, warnings = tuple(reader.functions), tuple(reader.warnings)
    return MilProgram(
        path,
        reader.version,
        attributes,
        build_info_of(attributes),
        functions,
        warnings,
        data,
        "protobuf",
        tuple(reader.unread),
        tuple(reader.others),
    )


class _Reader(Values):
    def __init__(self) -> None:
        super().__init__()
        self.version: str | None = None
        self.attributes: dict[str, Value] = {}
        self.functions: list[Function] = []
        self.entries: dict[str, str] = {}
        self.others: list[str] = []
        self.unread: list[str] = []
        self._line, self._members = _HEAD_LINES, 0

    def _next_line(self) -> int:
        self._line += 1
        return self._line

    def _map(self, entries: Any, read: Callable[[Any], T]) -> FrozenMap[str, T]:
        """Read a protobuf map, sorted by name as the compiled text is."""
        return FrozenMap({key: read(value) for key, value in sorted(entries.items())}) if entries else EMPTY

    def _describe(self, prefix: str, entries: Iterable[tuple[str, str]]) -> None:
        for key, value in entries:
            kind, rest = ("metadata.", key[len("metadata.") :]) if key.startswith("metadata.") else ("", key)
            self.entries[f"{kind}{prefix}{rest}"] = value

    def model(self, model: Any, prefix: str) -> None:
        self._describe(prefix, description.model_entries(model))
        kind = model.WhichOneof("choice")
        if kind == "mlProgram":
            self._program(model, prefix)
        elif kind and kind.startswith("pipeline"):
            pipeline = model.pipeline if kind == "pipeline" else getattr(model, kind).pipeline
            self._describe(prefix, description.interface_entries(model.description, "pipeline", ()))
            self._describe(prefix, description.pipeline_entries(model.description))
            self._members += len(pipeline.models)
            if self._members > _MAX_MEMBERS:
                raise LimitError(f"the pipeline has over {_MAX_MEMBERS:,} members")
            names = [name[:_NAME_LENGTH] for name in pipeline.names]
            if len({*names} - {""}) != len(pipeline.models) or len(names) != len(pipeline.models):
                names = [f"model{index}" for index in range(len(pipeline.models))]
            for name, member in zip(names, pipeline.models, strict=True):
                self.model(member, f"{prefix}{name}/")
        elif prefix:
            number = model.DESCRIPTOR.fields_by_name[kind].number if kind else 0
            what = wire.OTHER_MODELS.get(number, "of an unknown type")
            self.others.append(f"the pipeline's member {prefix[:-1]} is {what}")
            self.warn(message := f"{self.others[-1]}, which has no MIL and was not read")
            if not kind or number in wire.NEURAL_NETWORKS:
                self.unread.append(message)
            self.entries[prefix[:-1]] = f"{what}, {fingerprint(getattr(model, kind) if kind else b'')}"

    def _program(self, model: Any, prefix: str) -> None:
        program = model.mlProgram
        if not program.functions:
            raise FormatError("expected a function in the ML program, found none", field=prefix[:-1] or None)
        self.version = self.version or str(program.version)
        interfaces = description.interfaces(model.description)
        for name, function in sorted(program.functions.items()):
            try:
                self.functions.append(self._function(prefix + name, function, interfaces.get(name)))
            except E5Error as error:
                raise error.under(prefix + name[:_NAME_LENGTH]) from None
        for key, value in self._map(program.attributes, self.value).items():
            is_taken = self.attributes.get(key, value) != value
            if is_taken and key == "buildInfo":
                self.entries[f"metadata.{prefix}{key}"] = str(dict(build_info_of({key: value})))
            else:
                self.attributes[prefix + key if is_taken else key] = value

    def _function(self, name: str, message: Any, interface: Any) -> Function:
        bodies = message.block_specializations
        if message.opset not in bodies:
            found = ", ".join(repr(key[:40]) for key in sorted(bodies)[:3]) or "none"
            raise FormatError(f"expected a body for the function's opset {message.opset[:40]!r}, found {found}")
        if len(bodies) > 1:
            self.warn(f"{name} has bodies for other opsets than its own {message.opset}, which were not read")
        numbered = _OPSET.fullmatch(message.opset)
        self.plain_scalars = not numbered or int(numbered[1]) >= _FIRST_WITH_PLAIN_SCALARS
        opset = f"ios{int(numbered[1]) + 10}" if numbered else message.opset
        line, body = self._next_line(), bodies[message.opset]
        inputs = self._variables(message.inputs, line)
        operations = tuple(map(self._operation, body.operations))
        self._next_line()
        known = {item.name: item for item in inputs}
        known.update((item.name, item) for operation in operations for item in operation.outputs)
        for output in body.outputs:
            if output not in known:
                raise FormatError(f"expected an output that the function defines, found {output[:40]!r}")
        outputs = tuple(known[output] for output in body.outputs)
        attributes = FrozenMap(self._map(body.attributes, self.value) | self._map(message.attributes, self.value))
        flexibility = Flexibility()
        if interface is not None:
            self.entries.update(description.interface_entries(interface, name[-_NAME_LENGTH:], (*inputs, *outputs)))
            flexibility = description.flexibility_of(interface, inputs, self)
        if flexibility.defaults:
            attributes = FrozenMap(
                {**attributes, FLEXIBLE_SHAPES: description.flexibility_attribute(flexibility, self)}
            )
        else:
            flexibility = flexibility_in(attributes, name, self.warn)
        return Function(name, opset, inputs, outputs, operations, attributes, flexibility, line, 1)

    def _variables(self, messages: Any, line: int) -> tuple[Variable, ...]:
        self.spend(len(messages))
        return tuple([Variable(item.name, self.type(item.type), line, 1) for item in messages])

    def _operation(self, message: Any) -> Operation:
        line = self._next_line()
        try:
            self.spend(OPERATION_ITEMS)
            if not message.type:
                raise FormatError("expected the kind of an operation, found none")
            outputs = self._variables(message.outputs, line)
            arguments, attributes = self._map(message.inputs, self._argument), self._map(message.attributes, self.value)
        except E5Error as error:
            raise error.under(message.outputs[0].name[:_NAME_LENGTH]) if message.outputs else error from None
        blocks = tuple(map(self._block, message.blocks))
        return Operation(message.type, None, outputs, arguments, attributes, blocks, line, 1)

    def _argument(self, message: Any) -> Argument:
        self.spend(len(message.arguments))
        items = [self.value(item.value) if item.HasField("value") else item.name for item in message.arguments]
        return items[0] if len(items) == 1 else tuple(items)

    def _block(self, message: Any) -> Block:
        inputs = self._variables(message.inputs, self._next_line())
        operations = tuple(map(self._operation, message.operations))
        self._next_line()
        return Block(inputs, operations, tuple(message.outputs), self._map(message.attributes, self.value))
