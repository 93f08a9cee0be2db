"""What a Core ML model tells its callers: its ports, its author, and the systems that load it.

A package states this in its protobuf, which `package/description.py` reads. A compiled model states it in
`metadata.json`, which is read here. Its array ports are checked on real files. The keys for images and for flexible
shapes follow public copies of such files.
"""

from __future__ import annotations

import json
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, ClassVar, Literal

from e5tools.core.display import Result
from e5tools.core.errors import FormatError
from e5tools.core.files import MIB, Buffer, check_size, parse_json
from e5tools.core.frozen import FrozenMap
from e5tools.mil.program import Extents

ML_PROGRAM, PIPELINE = "ML program", "pipeline"
_MAX_SIZE = 64 * MIB
# The oldest iOS and macOS for each version of the specification, from the comments of coremltools' Model.proto.
SYSTEMS = {
    1: ("11", "10.13"), 2: ("11.2", "10.13.2"), 3: ("12", "10.14"), 4: ("13", "10.15"), 5: ("14", "11"),
    6: ("15", "12"), 7: ("16", "13"), 8: ("17", "14"), 9: ("18", "15"), 10: ("26", "26"),
}  # fmt: skip
_KINDS = {"multiarray": "array", "state": "array"}
_DTYPES = {"float16": "fp16", "float32": "fp32", "double": "fp64", "float64": "fp64"}
_COLOURS = {"rgb": "RGB", "bgr": "BGR", "grayscale16half": "grayscale fp16", "grayscale_float16": "grayscale fp16"}
_MODEL_TYPES = {"mlprogram": ML_PROGRAM, "pipeline": PIPELINE, "neuralnetwork": "neural network"}


@dataclass(frozen=True)
class Feature:
    """A port as a model's caller sees it."""

    name: str
    direction: str
    """One of `input`, `state` and `output`."""
    kind: str
    """One of `array`, `image`, `string`, `int64`, `double`, `dictionary` and `sequence`."""
    dtype: str | None = None
    """The element type of an array, the type of a dictionary's keys, or that of a sequence's items."""
    shape: tuple[int, ...] = ()
    """The default shape, if one is stated. An image has its height and its width."""
    colours: str | None = None
    optional: bool = False
    ranges: tuple[tuple[int, int], ...] = ()
    """The least and the greatest extent of each axis. A negative greatest means that there is none."""
    enumerated: tuple[tuple[int, ...], ...] = ()
    description: str = ""
    default: float = 0
    """The value of an optional array that the caller leaves out."""

    def passed_as(self, dtype: str | None) -> str:
        """How a caller passes this port, if its type inside the program is `dtype`. Empty for an array of that type."""
        if self.kind == "image":
            return f"{self.colours} image"
        return f"{self.dtype} array" if self.kind == "array" and self.dtype not in (None, dtype) else ""


@dataclass(frozen=True)
class Description:
    model_type: str
    """Such as `ML program`, `pipeline` or `neural network`."""
    specification: int | None
    """The version of Core ML's format that the model needs."""
    functions: Mapping[str, tuple[Feature, ...]]
    """The ports of each function. A model that names no function has one called `main`."""
    default_function: str = "main"
    summary: str = ""
    author: str = ""
    version: str = ""
    license: str = ""


@dataclass(frozen=True)
class DescribedModel(Result):
    """A model of which only the description is read: one in the older format, or a compiled pipeline as a whole."""

    kind: ClassVar[Literal["coreml"]] = "coreml"
    path: str | None
    description: Description
    warnings: tuple[str, ...]


def specification_of(opset: str) -> int | None:
    """The version of the specification that brought an opset. `ios26` is also written `ios19`."""
    return {"ios15": 6, "ios16": 7, "ios17": 8, "ios18": 9, "ios19": 10, "ios26": 10}.get(opset)


def oldest_systems(specification: int | None, opsets: Iterable[str]) -> tuple[str, str] | None:
    """The oldest iOS and macOS that load a model, or None if it is newer than any version that we know."""
    versions = [*map(specification_of, opsets), *([specification] if specification else [])]
    return None if None in versions else SYSTEMS.get(max(filter(None, versions), default=0))


def paired_shapes(listed: Mapping[str, Sequence[Extents]]) -> tuple[Mapping[str, Extents], ...]:
    """The sets of enumerated shapes that go together. Core ML pairs the shapes of several inputs by their position."""
    if len({len(shapes) for shapes in listed.values()}) > 1:
        groups = [{name: shape} for name, shapes in listed.items() for shape in shapes]
    else:
        groups = [dict(zip(listed, shapes, strict=True)) for shapes in zip(*listed.values(), strict=True)]
    return tuple(dict.fromkeys(map(FrozenMap, groups)))


def parse_metadata(data: Buffer) -> Description:
    """Read the `metadata.json` of a compiled model."""
    check_size(len(data), _MAX_SIZE, "a model's description")
    document = parse_json(data[:])
    top = document[0] if isinstance(document, list) and document else document
    if not isinstance(top, dict) or not {"inputSchema", "outputSchema", "functions"} & top.keys():
        raise FormatError("expected a model's description, with an `inputSchema`")
    try:
        default = str(top.get("defaultFunctionName") or "main")
        functions = {str(item["name"]): _features(item) for item in top.get("functions", ())}
        word = str(top.get("modelType", {}).get("name", "mlProgram")).removeprefix("MLModelType_")
        model_type = next((name for start, name in _MODEL_TYPES.items() if word.lower().startswith(start)), word)
        specification = int(top["specificationVersion"]) if "specificationVersion" in top else None
        texts = (str(top.get(key, "")) for key in ("shortDescription", "author", "version", "license"))
        return Description(
            model_type, specification, FrozenMap(functions or {default: _features(top)}), default, *texts
        )
    except (AttributeError, LookupError, OverflowError, RecursionError, TypeError, ValueError):
        raise FormatError(
            "expected ports with a `name`, a `type` and numbers for a shape, found another form"
        ) from None


def _features(function: dict[str, Any]) -> tuple[Feature, ...]:
    directions = ("input", "state", "output")
    return tuple(_feature(item, way) for way in directions for item in function.get(f"{way}Schema", ()))


def _feature(item: dict[str, Any], direction: str) -> Feature:
    kind = str(item.get("type", "MultiArray")).lower()
    dtype = str(item.get("dataType") or item.get("keyType") or "").lower()
    ranges = tuple((int(low), int(high)) for low, high in _list(item, "shapeRange") or _list(item, "sizeRange"))
    enumerated = tuple(tuple(map(int, shape)) for shape in _list(item, "enumeratedShapes"))
    shape, colours = tuple(map(int, _list(item, "shape"))), None
    if kind == "image":  # Core ML gives an image's width first.
        space = str(item.get("colorspace") or item.get("colorSpace") or "unknown").lower()
        colours, dtype, ranges = _COLOURS.get(space, space), "", ranges[::-1]
        shape = (int(item["height"]), int(item["width"])) if "height" in item else ()
        enumerated = tuple(tuple(map(int, size[::-1])) for size in _list(item, "enumeratedSizes"))
    optional = str(item.get("isOptional")).lower() in ("1", "true")
    return Feature(
        str(item["name"]), direction, _KINDS.get(kind, kind), _DTYPES.get(dtype, dtype) or None, shape, colours,
        optional, ranges, enumerated, str(item.get("shortDescription", "")),
    )  # fmt: skip


def _list(item: dict[str, Any], key: str) -> Any:
    """The file writes each list as a string of JSON."""
    value = item.get(key) or []
    return json.loads(value) if isinstance(value, str) else value
