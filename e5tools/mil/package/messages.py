"""The protobuf messages that we read, described to the library at run time.

The names and numbers of the fields are those of coremltools' `Model.proto`, `FeatureTypes.proto` and `MIL.proto`
(BSD-3-Clause), and a test holds them against it. A map is read as the list of entries that it is stored as, an enum as
a number, and a model that is no ML program as bytes.
"""

from __future__ import annotations

import functools
from typing import Any, NamedTuple

from google.protobuf import descriptor_pb2, descriptor_pool, message_factory
from google.protobuf.message import DecodeError

from e5tools.errors import FormatError, LimitError
from e5tools.mil import scanner
from e5tools.mil.package import wire

MAX_DEPTH = 100
"""Messages within messages: the protobuf library's own limit. A nested block takes two."""
_PACKED_BYTES_A_PART = 16

# Each field is `number name type`. `*` marks a repeated one, and `|` one of the message's alternatives (a oneof).
_MESSAGES = {
    "Model": "1 specificationVersion int32, 2 description ModelDescription, 10 isUpdatable bool, "
    "200 pipelineClassifier |WrappedPipeline, 201 pipelineRegressor |WrappedPipeline, 202 pipeline |Pipeline, "
    "502 mlProgram |Program, " + ", ".join(f"{number} other{number} |bytes" for number in wire.OTHER_MODELS),
    "WrappedPipeline": "1 pipeline Pipeline",
    "Pipeline": "1 models *Model, 2 names *string",
    "ModelDescription": "1 input *FeatureDescription, 10 output *FeatureDescription, 13 state *FeatureDescription, "
    "11 predictedFeatureName string, 12 predictedProbabilitiesName string, 20 functions *FunctionDescription, "
    "21 defaultFunctionName string, 50 trainingInput *FeatureDescription, 100 metadata Metadata",
    "FunctionDescription": "1 name string, 2 input *FeatureDescription, 3 output *FeatureDescription, "
    "4 predictedFeatureName string, 5 predictedProbabilitiesName string, 6 state *FeatureDescription",
    "Metadata": "1 shortDescription string, 2 versionString string, 3 author string, 4 license string, "
    "100 userDefined *StringEntry",
    "StringEntry": "1 key string, 2 value string",
    "FeatureDescription": "1 name string, 2 shortDescription string, 3 type FeatureType",
    "FeatureType": "1 int64Type |bytes, 2 doubleType |bytes, 3 stringType |bytes, 4 imageType |ImageFeatureType, "
    "5 multiArrayType |ArrayFeatureType, 6 dictionaryType |bytes, 7 sequenceType |bytes, "
    "8 stateType |StateFeatureType, 1000 isOptional bool",
    "StateFeatureType": "1 arrayType ArrayFeatureType",
    "ArrayFeatureType": "1 shape *int64, 2 dataType int32, 21 enumeratedShapes EnumeratedShapes, "
    "31 shapeRange ShapeRange, 41 intDefaultValue |int32, 51 floatDefaultValue |float, 61 doubleDefaultValue |double",
    "EnumeratedShapes": "1 shapes *Shape",
    "Shape": "1 shape *int64",
    "ShapeRange": "1 sizeRanges *SizeRange",
    "SizeRange": "1 lowerBound uint64, 2 upperBound int64",
    "ImageFeatureType": "1 width int64, 2 height int64, 3 colorSpace int32, 21 enumeratedSizes EnumeratedImageSizes, "
    "31 imageSizeRange ImageSizeRange",
    "EnumeratedImageSizes": "1 sizes *ImageSize",
    "ImageSize": "1 width uint64, 2 height uint64",
    "ImageSizeRange": "1 widthRange SizeRange, 2 heightRange SizeRange",
    "Program": "1 version int64, 2 functions *FunctionEntry, 3 docString string, 4 attributes *ValueEntry",
    "FunctionEntry": "1 key string, 2 value Function",
    "Function": "1 inputs *NamedValueType, 2 opset string, 3 block_specializations *BlockEntry, "
    "4 attributes *ValueEntry",
    "BlockEntry": "1 key string, 2 value Block",
    "Block": "1 inputs *NamedValueType, 2 outputs *string, 3 operations *Operation",
    "Operation": "1 type string, 2 inputs *ArgumentEntry, 3 outputs *NamedValueType, 4 blocks *Block, "
    "5 attributes *ValueEntry",
    "ArgumentEntry": "1 key string, 2 value Argument",
    "Argument": "1 arguments *Binding",
    "Binding": "1 name |string, 2 value |Value",
    "NamedValueType": "1 name string, 2 type ValueType",
    "ValueType": "1 tensorType |TensorType, 2 listType |ListType, 3 tupleType |TupleType, "
    "4 dictionaryType |DictionaryType, 5 stateType |StateType",
    "TensorType": "1 dataType int32, 2 rank int64, 3 dimensions *Dimension",
    "ListType": "1 type ValueType, 2 length Dimension",
    "TupleType": "1 types *ValueType",
    "DictionaryType": "1 keyType ValueType, 2 valueType ValueType",
    "StateType": "1 wrappedType ValueType",
    "Dimension": "1 constant |ConstantDimension, 2 unknown |UnknownDimension",
    "ConstantDimension": "1 size uint64",
    "UnknownDimension": "1 variadic bool",
    "ValueEntry": "1 key string, 2 value Value",
    "Value": "1 docString string, 2 type ValueType, 3 immediateValue |ImmediateValue, 5 blobFileValue |BlobFileValue",
    "BlobFileValue": "1 fileName string, 2 offset uint64",
    "ImmediateValue": "1 tensor |TensorValue, 2 tuple |Values, 3 list |Values, 4 dictionary |DictionaryValue",
    "Values": "1 values *Value",
    "DictionaryValue": "1 values *KeyValuePair",
    "KeyValuePair": "1 key Value, 2 value Value",
    "TensorValue": "1 floats |Floats, 2 ints |Ints, 3 bools |Bools, 4 strings |Strings, 5 longInts |LongInts, "
    "6 doubles |Doubles, 7 bytes |Bytes",
    "Floats": "1 values *float",
    "Ints": "1 values *int32",
    "Bools": "1 values *bool",
    "Strings": "1 values *string",
    "LongInts": "1 values *int64",
    "Doubles": "1 values *double",
    "Bytes": "1 values bytes",
}


class _Field(NamedTuple):
    name: str
    type: str
    mark: str


@functools.cache
def _fields(message: str) -> dict[int, _Field]:
    rows = (field.split() for field in _MESSAGES[message].split(", "))
    return {int(number): _Field(name, of.lstrip("*|"), of[0]) for number, name, of in rows}


@functools.cache
def model_class() -> Any:
    """In a pool of its own, so that coremltools can be imported beside it."""
    kinds = descriptor_pb2.FieldDescriptorProto
    file = descriptor_pb2.FileDescriptorProto(name="model.proto", syntax="proto3")
    for name in _MESSAGES:
        message = file.message_type.add(name=name)
        for number, (field_name, of, mark) in _fields(name).items():
            field = message.field.add(name=field_name, number=number)
            field.label = kinds.LABEL_REPEATED if mark == "*" else kinds.LABEL_OPTIONAL
            if of in _MESSAGES:
                field.type, field.type_name = kinds.TYPE_MESSAGE, f".{of}"
            else:
                field.type = kinds.Type.Value(f"TYPE_{of.upper()}")
            if mark == "|":
                field.oneof_index = 0
        if "|" in _MESSAGES[name]:
            message.oneof_decl.add(name="choice")
    pool = descriptor_pool.DescriptorPool()
    pool.AddSerializedFile(file.SerializeToString())
    return message_factory.GetMessageClass(pool.FindMessageTypeByName("Model"))


def decode(data: bytes) -> Any:
    # A message takes two bytes of a file and many times that of memory, so a large file's are counted first.
    if len(data) > 2 * scanner.MAX_ITEMS:
        _audit(data)
    try:
        return model_class().FromString(data)
    except (DecodeError, UnicodeDecodeError, RecursionError):
        _audit(data)
        raise FormatError("expected a Core ML model, found damaged protobuf") from None


def _audit(data: bytes) -> None:
    """Raise for the first damage or excess, with its place. The library's own error has none."""
    tables = {message: _fields(message) for message in _MESSAGES}
    table, at, end, parts = tables["Model"], 0, len(data), 0
    outer: list[tuple[dict[int, _Field], int, str]] = []
    try:
        while at < end or outer:
            if at == end:
                table, end, _ = outer.pop()
                continue
            offset, tag = at, data[at]
            # Nearly every field has a length, and one byte each for that and its tag.
            if 8 < tag < 0x80 and tag & 7 == wire.LENGTH and at + 1 < end and data[at + 1] < min(0x80, end - at - 1):
                start, at = at + 2, at + 2 + data[at + 1]
                field = table.get(tag >> 3)
            else:
                number, wire_type, _, start, at = next(wire.fields(data, at, end))
                field = table.get(number) if wire_type == wire.LENGTH else None
            if field is None:
                continue
            if field.type in tables:
                parts += 1
                if len(outer) == MAX_DEPTH:
                    raise LimitError(f"the program nests over {MAX_DEPTH} messages deep", offset=offset)
                if start < at:
                    outer.append((table, end, field.name))
                    table, at, end = tables[field.type], start, at
            elif field.type != "bytes":
                parts += _content_parts(data[start:at], start, field)
            if parts > scanner.MAX_ITEMS:
                raise LimitError(f"the program has over {scanner.MAX_ITEMS:,} parts", offset=offset)
    except FormatError as error:
        error.field = ".".join(name for _, _, name in outer if name != "value") or None
        raise


def _content_parts(content: bytes, offset: int, field: _Field) -> int:
    """Check a string or a run of numbers, and say how many parts it counts as."""
    if field.type == "string":
        try:
            content.decode()
        except UnicodeDecodeError as error:
            raise FormatError(f"expected UTF-8 text in `{field.name}`", offset=offset + error.start) from None
        return field.mark == "*"
    size = {"float": 4, "double": 8}.get(field.type)
    if field.mark == "*" and content and (len(content) % size if size else content[-1] >= 0x80):
        raise FormatError(f"expected whole numbers of the type {field.type}", offset=offset)
    return len(content) // _PACKED_BYTES_A_PART
