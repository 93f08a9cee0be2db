"""Steps over the fields of a protobuf message, to tell what a model is without decoding it."""

from __future__ import annotations

from collections.abc import Iterator
from itertools import islice
from typing import NamedTuple

from e5tools.core.errors import FormatError
from e5tools.core.files import Buffer

VARINT, LENGTH = 0, 2
_FIXED_SIZES = {1: 8, 5: 4}

PROGRAM = 502
PIPELINES = {200: 1, 201: 1, 202: 0}
"""For each field of `Model` that holds a pipeline, how many messages are wrapped around the `Pipeline`."""
NEURAL_NETWORKS = {303: "a neural network regressor", 403: "a neural network classifier", 500: "a neural network"}
OTHER_MODELS = NEURAL_NETWORKS | {
    300: "a linear regressor", 301: "a support vector regressor", 302: "a tree ensemble regressor",
    304: "a Bayesian probit regressor", 400: "a linear classifier", 401: "a support vector classifier",
    402: "a tree ensemble classifier", 404: "a nearest neighbors classifier", 501: "an item similarity recommender",
    555: "a custom model", 556: "a link to another model", 560: "a class confidence threshold",
    600: "a one-hot encoder", 601: "an imputer", 602: "a feature vectorizer", 603: "a dictionary vectorizer",
    604: "a scaler", 606: "a categorical mapping", 607: "a normalizer", 609: "an array feature extractor",
    610: "a non-maximum suppression", 900: "an identity model", 2000: "a text classifier", 2001: "a word tagger",
    2002: "a vision feature print", 2003: "a sound preprocessor", 2004: "a gazetteer", 2005: "a word embedding",
    2006: "an audio feature print", 3000: "a serialized model",
}  # fmt: skip
MODEL_TYPES = {PROGRAM, *PIPELINES, *OTHER_MODELS}
_MAX_FIELDS, _MAX_MEMBERS = 16, 256
_CONVERT = 'convert its source again with coremltools\' `convert_to="mlprogram"`'
_RUN = "see on a Mac whether it reaches the Neural Engine, with `e5dump trace`"
NEXT_STEP = f"{_CONVERT}, or {_RUN}"


class Field(NamedTuple):
    number: int
    wire_type: int
    offset: int
    start: int
    """The offset at which the field's content starts."""
    end: int


def _varint(data: Buffer, at: int, end: int) -> tuple[int, int]:
    value = 0
    for place in range(at, min(at + 10, end)):
        value |= (data[place] & 0x7F) << 7 * (place - at)
        if data[place] < 0x80:
            return value, place + 1
    raise FormatError("expected a protobuf number, found one with no end", offset=at)


def fields(data: Buffer, at: int, end: int) -> Iterator[Field]:
    while at < end:
        tag, start = _varint(data, at, end)
        number, wire_type = tag >> 3, tag & 7
        if not 0 < number < 1 << 29 or wire_type not in (VARINT, LENGTH, *_FIXED_SIZES):
            raise FormatError(f"expected a protobuf field, found the tag {tag:#x}", offset=at)
        if wire_type == VARINT:
            size = _varint(data, start, end)[1] - start
        elif wire_type == LENGTH:
            size, start = _varint(data, start, end)
        else:
            size = _FIXED_SIZES[wire_type]
        if size > end - start:
            place = "the file, which seems cut short" if end == len(data) else "its message"
            message = f"expected {size:,} bytes in field {number}, found {end - start:,} before the end of {place}"
            raise FormatError(message, offset=at)
        yield Field(number, wire_type, at, start, start + size)
        at = start + size


def is_model(data: Buffer) -> bool:
    """Whether the data has a version, a description and one model. ONNX starts with the same two tags, then differs."""
    try:
        found = [(field.number, field.wire_type) for field in islice(fields(data, 0, len(data)), 5)]
    except FormatError:
        return False
    *head, (number, wire_type) = [field for field in found if field != (10, VARINT)] or [(0, 0)]
    return head == [(1, VARINT), (2, LENGTH)] and number in MODEL_TYPES and wire_type == LENGTH and len(found) < 5


def without_mil(data: Buffer) -> str | None:
    """For a model that holds no MIL, a message that says what it is and what to do. Its weights are not read."""
    try:
        types = _member_types(data)
    except FormatError:  # the reader says where
        return None
    if not types or not OTHER_MODELS.keys() >= set(types):
        return None
    names = ", ".join(dict.fromkeys(OTHER_MODELS[number] for number in types))
    found = f"a pipeline of {names}" if len(types) > 1 else names
    if NEURAL_NETWORKS.keys() & types:
        return f"this is {found}, in Core ML's older format, which has no MIL; {NEXT_STEP}"
    return f"this is {found}, a Core ML model with no MIL; only an ML program has any, and Xcode shows this one"


def _member_types(data: Buffer) -> list[int]:
    """The type of the model, or of each member of a pipeline. The list is empty if that cannot be told quickly."""

    def inside(spans: list[tuple[int, int]]) -> list[tuple[int, int]]:
        found = (field for span in spans for field in fields(data, *span))
        return [(f.start, f.end) for f in islice(found, 2 * _MAX_MEMBERS + 1) if (f.number, f.wire_type) == (1, LENGTH)]

    types, models = [], [(0, len(data))]
    for span in models:
        own = [f for f in islice(fields(data, *span), _MAX_FIELDS) if f.number in MODEL_TYPES and f.wire_type == LENGTH]
        if len(own) != 1 or len(models) > _MAX_MEMBERS:
            return []
        if own[0].number in PIPELINES:
            members = inside([(own[0].start, own[0].end)])
            models += inside(members) if PIPELINES[own[0].number] else members
        else:
            types.append(own[0].number)
    return types
