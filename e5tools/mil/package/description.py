"""What a model's description adds to its program: flexible shapes, images, defaults and metadata."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

from e5tools.frozen import FrozenMap
from e5tools.mil.model import Flexibility, Type, Value, Variable
from e5tools.mil.package.values import Values

_COLOURS = {10: "grayscale", 20: "RGB", 30: "BGR", 40: "grayscale fp16"}
_MAX_IMAGE_RANK = 5
_ARRAY_TYPES = {65552: "fp16", 65568: "fp32", 65600: "fp64", 131080: "int8", 131104: "int32"}


class _Shapes(NamedTuple):
    default: tuple[int, ...]
    ranges: tuple[tuple[int, int], ...]
    enumerated: list[tuple[int, ...]]


def interfaces(description: Any) -> dict[str, Any]:
    """The message with each function's features. A model with one function has them at the top."""
    return {item.name: item for item in description.functions} or {
        description.defaultFunctionName or "main": description
    }


def flexibility_of(interface: Any, inputs: Sequence[Variable], values: Values) -> Flexibility:
    declared = {variable.name: variable.shape for variable in inputs}
    defaults, ranges, listed = {}, {}, {}
    values.spend(len(interface.input) + len(interface.state))
    for feature in sorted((*interface.input, *interface.state), key=lambda feature: feature.name):
        name = feature.name
        if name not in declared:
            values.warn(f"the description has the input {name}, which the program does not have")
            continue
        shapes = _image_shapes(feature, declared[name]) if feature.type.HasField("imageType") else _shapes(feature)
        if shapes.ranges:
            ranges[name] = shapes.ranges
            defaults[name] = shapes.default or tuple(low for low, _ in shapes.ranges)
        if shapes.enumerated:
            listed[name] = shapes.enumerated
            defaults[name] = shapes.default or shapes.enumerated[0]
    # Core ML pairs the enumerated shapes of several inputs by their position.
    if len({len(shapes) for shapes in listed.values()}) > 1:
        values.warn("the inputs have different numbers of enumerated shapes, so these are not paired")
        groups = [{name: shape} for name, shapes in listed.items() for shape in shapes]
    else:
        groups = [dict(zip(listed, shapes, strict=True)) for shapes in zip(*listed.values(), strict=True)]
    return Flexibility(FrozenMap(defaults), FrozenMap(ranges), tuple(dict.fromkeys(map(FrozenMap, groups))))


def _array(feature: Any) -> Any:
    return feature.type.stateType.arrayType if feature.type.HasField("stateType") else feature.type.multiArrayType


def _range(message: Any) -> tuple[int, int]:
    return message.lowerBound, message.upperBound


def _shapes(feature: Any) -> _Shapes:
    array = _array(feature)
    listed = [tuple(item.shape) for item in array.enumeratedShapes.shapes]
    return _Shapes(tuple(array.shape), tuple(map(_range, array.shapeRange.sizeRanges)), listed)


def _image_shapes(feature: Any, declared: tuple[int | None, ...] | None) -> _Shapes:
    """An image states its height and width, which are the last axes of the program's tensor."""
    image = feature.type.imageType
    front = tuple(extent or 1 for extent in (declared or ())[-_MAX_IMAGE_RANK:-2])
    ranges: tuple[tuple[int, int], ...] = ()
    if image.HasField("imageSizeRange"):
        sizes = image.imageSizeRange
        ranges = (*((extent, extent) for extent in front), _range(sizes.heightRange), _range(sizes.widthRange))
    listed = [(*front, size.height, size.width) for size in image.enumeratedSizes.sizes]
    return _Shapes((*front, image.height, image.width) if image.height else (), ranges, listed)


def flexibility_attribute(flexibility: Flexibility, values: Values) -> Value:
    """As the text has it. Apple's compiler keys the enumerated shapes by hashes, and we by their position."""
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
    yield from sorted((f"metadata.userDefined.{entry.key}", entry.value) for entry in description.metadata.userDefined)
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
    for feature in (*interface.input, *interface.state, *interface.output):
        if feature.shortDescription:
            yield f"metadata.{function}.{feature.name}", feature.shortDescription
        notes, array = [], _array(feature)
        if feature.type.HasField("imageType"):
            colours = feature.type.imageType.colorSpace
            notes.append(f"{_COLOURS.get(colours, f'colour space {colours}')} image")
        dtype = _ARRAY_TYPES.get(array.dataType, f"type {array.dataType}")
        if array.dataType and dtype != dtypes.get(feature.name):
            notes.append(f"{dtype} array")
        if feature.type.isOptional:
            notes.append("optional")
        if default := array.WhichOneof("choice"):
            notes.append(f"default {getattr(array, default)}")
        if notes:
            yield f"{function}.{feature.name}", ", ".join(notes)


def pipeline_entries(interface: Any) -> Iterator[tuple[str, str]]:
    """The ports that its caller sees. Its members' other ports only join them to each other."""
    for direction in ("input", "state", "output"):
        for feature in getattr(interface, direction):
            yield f"pipeline.{direction}[{feature.name}]", direction
