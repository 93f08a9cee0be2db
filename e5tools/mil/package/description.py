"""What a model's description adds to its program: flexible shapes, images, defaults and metadata."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import replace
from itertools import islice
from typing import Any

from e5tools.core.errors import FormatError
from e5tools.core.files import MIB, Buffer, check_size
from e5tools.core.frozen import FrozenMap
from e5tools.mil.description import ML_PROGRAM, PIPELINE, Description, Feature, paired_shapes
from e5tools.mil.package import wire
from e5tools.mil.package.messages import decode
from e5tools.mil.package.values import Values
from e5tools.mil.program import Flexibility, Type, Value, Variable

_COLOURS = {10: "grayscale", 20: "RGB", 30: "BGR", 40: "grayscale fp16"}
_MAX_IMAGE_RANK, _MAX_FIELDS, _MAX_SIZE = 5, 16, 16 * MIB
_VERSION, _DESCRIPTION = 1, 2  # These are fields of `Model`.
_ARRAY_TYPES = {65552: "fp16", 65568: "fp32", 65600: "fp64", 131080: "int8", 131104: "int32"}


def read_description(data: Buffer) -> Description:
    """Read a model's description without touching the rest, which in an older network is all its weights."""
    own = {field.number: field for field in islice(wire.fields(data, 0, len(data)), _MAX_FIELDS)}
    number = next((number for number in own if number in wire.MODEL_TYPES), None)
    if number is None or _DESCRIPTION not in own:
        raise FormatError("expected a Core ML model with a description, found none")
    check_size(own[_DESCRIPTION].end - own[_DESCRIPTION].offset, _MAX_SIZE, "a model's description")
    model = decode(b"".join(data[own[key].offset : own[key].end] for key in (_VERSION, _DESCRIPTION) if key in own))
    functions = {name: _features(interface) for name, interface in interfaces(model.description).items()}
    other = wire.OTHER_MODELS.get(number, "").partition(" ")[2]
    about = model.description.metadata
    return Description(
        other or (ML_PROGRAM if number == wire.PROGRAM else PIPELINE),
        model.specificationVersion or None,
        FrozenMap(functions),
        model.description.defaultFunctionName or "main",
        about.shortDescription,
        about.author,
        about.versionString,
        about.license,
    )


def _features(interface: Any) -> tuple[Feature, ...]:
    return tuple(_feature(item, way) for way in ("input", "state", "output") for item in getattr(interface, way))


def _feature(message: Any, direction: str) -> Feature:
    choice = message.type.WhichOneof("choice") or "unknown"
    feature = Feature(message.name, direction, choice.removesuffix("Type"))
    feature = replace(feature, optional=message.type.isOptional, description=message.shortDescription)
    if choice == "imageType":
        image, sizes = message.type.imageType, message.type.imageType.imageSizeRange
        return replace(
            feature,
            colours=_COLOURS.get(image.colorSpace, f"colour space {image.colorSpace}"),
            shape=(image.height, image.width) if image.height else (),
            ranges=(_range(sizes.heightRange), _range(sizes.widthRange)) if image.HasField("imageSizeRange") else (),
            enumerated=tuple((size.height, size.width) for size in image.enumeratedSizes.sizes),
        )
    if choice in ("dictionaryType", "sequenceType"):
        items = getattr(message.type, choice).WhichOneof("choice") or ""
        return replace(feature, dtype=items.removesuffix("Type").removesuffix("Key") or None)
    if choice in ("multiArrayType", "stateType"):
        array = _array(message)
        return replace(
            feature,
            kind="array",
            dtype=_ARRAY_TYPES.get(array.dataType, f"type {array.dataType}") if array.dataType else None,
            shape=tuple(array.shape),
            ranges=tuple(map(_range, array.shapeRange.sizeRanges)),
            enumerated=tuple(tuple(item.shape) for item in array.enumeratedShapes.shapes),
            default=getattr(array, array.WhichOneof("choice") or "", 0),
        )
    return feature


def interfaces(description: Any) -> dict[str, Any]:
    """The message that holds the ports of each function. A model with one function has them at its top level."""
    return {item.name: item for item in description.functions} or {
        description.defaultFunctionName or "main": description
    }


def flexibility_of(interface: Any, inputs: Sequence[Variable], values: Values) -> Flexibility:
    declared = {variable.name: variable.shape for variable in inputs}
    defaults, ranges, listed = {}, {}, {}
    values.spend(len(interface.input) + len(interface.state))
    for message in sorted((*interface.input, *interface.state), key=lambda message: message.name):
        feature, name = _feature(message, "input"), message.name
        if name not in declared:
            values.warn(f"the description has the input {name}, which the program does not have")
            continue
        # An image states only its height and width, which are the last axes of the program's tensor.
        axes = (declared[name] or ())[-_MAX_IMAGE_RANK:-2] if feature.kind == "image" else ()
        front = tuple(extent or 1 for extent in axes)
        if feature.ranges:
            ranges[name] = (*((extent, extent) for extent in front), *feature.ranges)
            defaults[name] = (*front, *(feature.shape or (low for low, _ in feature.ranges)))
        if feature.enumerated:
            listed[name] = [(*front, *shape) for shape in feature.enumerated]
            defaults[name] = (*front, *(feature.shape or feature.enumerated[0]))
    if len({len(shapes) for shapes in listed.values()}) > 1:
        values.warn("the inputs have different numbers of enumerated shapes, so these are not paired")
    return Flexibility(FrozenMap(defaults), FrozenMap(ranges), paired_shapes(listed))


def _array(feature: Any) -> Any:
    return feature.type.stateType.arrayType if feature.type.HasField("stateType") else feature.type.multiArrayType


def _range(message: Any) -> tuple[int, int]:
    return message.lowerBound, message.upperBound


def flexibility_attribute(flexibility: Flexibility, values: Values) -> Value:
    """The attribute in which MIL text states flexible shapes. Apple keys enumerated shapes by hash, and we by
    position."""
    name, shape = values.tensor("string"), values.tensor("int32", None)
    shapes = Type("dict", (name, shape))
    parts: list[tuple[str, Type, tuple[Any, ...]]] = [("DefaultShapes", shapes, tuple(flexibility.defaults.items()))]
    if flexibility.enumerated:
        groups = tuple((str(index), tuple(group.items())) for index, group in enumerate(flexibility.enumerated))
        parts.append(("EnumeratedShapes", Type("dict", (name, shapes)), groups))
    if flexibility.ranges:
        axes = Type("list", (values.tensor("int32", 2), None))
        parts.append(("RangeDims", Type("dict", (name, axes)), tuple(flexibility.ranges.items())))
    of = Type("tuple", tuple(Type("tuple", (name, part)) for _, part, _ in parts))
    return Value(of, tuple((key, literal) for key, _, literal in parts))


def model_entries(model: Any) -> Iterator[tuple[str, str]]:
    """What the model says of itself. A key that starts with `metadata.` has no bearing on what it computes."""
    description = model.description
    yield "metadata.specificationVersion", str(model.specificationVersion)
    for field, value in description.metadata.ListFields():
        if isinstance(value, str):
            yield f"metadata.{field.name}", value
    yield from sorted((f"metadata.userDefined.{key}", text) for key, text in description.metadata.userDefined.items())
    if description.defaultFunctionName:
        yield "defaultFunctionName", description.defaultFunctionName
    if model.isUpdatable:
        yield "isUpdatable", "true"


def interface_entries(interface: Any, function: str, ports: Sequence[Variable]) -> Iterator[tuple[str, str]]:
    """What the description says of a function's ports, and their types in the program do not."""
    dtypes = {variable.name: variable.dtype for variable in ports}
    for key in ("predictedFeatureName", "predictedProbabilitiesName"):
        if name := getattr(interface, key):
            yield f"{function}.{key}", name
    for message in (*interface.input, *interface.state, *interface.output):
        feature, array = _feature(message, ""), _array(message)
        if feature.description:
            yield f"metadata.{function}.{feature.name}", feature.description
        notes = [feature.passed_as(dtypes.get(feature.name)), "optional" if feature.optional else ""]
        if default := array.WhichOneof("choice"):
            notes.append(f"default {getattr(array, default)}")
        if any(notes):
            yield f"{function}.{feature.name}", ", ".join(filter(None, notes))


def pipeline_entries(interface: Any) -> Iterator[tuple[str, str]]:
    """The ports that a pipeline's caller sees. The other ports of its members only join the members to each other."""
    for direction in ("input", "state", "output"):
        for feature in getattr(interface, direction):
            yield f"pipeline.{direction}[{feature.name}]", direction
