"""Core ML models made from MIL text without coremltools. A message is a dict until it is serialized."""

import json
import struct

from e5tools.mil.package.messages import model_class
from e5tools.mil.package.values import DTYPES
from e5tools.mil.parser import parse_mil
from e5tools.mil.program import Blob, Value
from tests.support import write

MODEL = "Data/com.apple.CoreML/model.mlmodel"
CODES = {name: code for code, name in DTYPES.items()}
_FIELDS = {"bool": "bools", "string": "strings", "fp32": "floats", "fp64": "doubles", "int64": "longInts"}
_PACKED = {"fp16": "e", "int8": "b", "uint8": "B", "uint32": "I"}

RELU = """program(1.3) {
    func main<ios18>(tensor<fp16, [1, 8]> x) { tensor<fp16, [1, 8]> y = relu(x = x); } -> (y);
}"""
RICH = """program(1.3)
[buildInfo = dict<string, string>({{"coremltools-version", "9.0"}})]
{
    func main<ios18>(tensor<fp16, [?, 2]> x, state<tensor<fp16, [1, 2]>> kept, bool flag) {
        tensor<fp16, [2, 2]> w = const()[name = string("w"), val = tensor<fp16, [2, 2]>([[0x1p-1, -2.0], [inf, 0.0]])];
        tensor<int32, [2]> axes = const()[val = tensor<int32, [2]>([0, -1])];
        tensor<fp16, [64]> far = const()[val = tensor<fp16, [64]>(
            BLOBFILE(path = string("@model_path/weights/weight.bin"), offset = uint64(64)))];
        tensor<fp16, [1, 2]> old = read_state(input = kept);
        tensor<fp16, [?, 2]> both = concat(axis = int32(0), interleave = bool(false), values = (x, old));
        write_state(data = old, input = kept);
        tensor<fp16, [?, 2]> y = cond(pred = flag)
            () { tensor<fp16, [?, 2]> a = matmul(x = both, y = w); } -> (a)
            () { tensor<fp16, [?, 2]> b = relu(x = both); } -> (b);
        string label, dict<string, fp64> odds = classify(classes = list<string, 2>(["a", "b"]), probabilities = old);
    } -> (y, label, odds);
}"""


def value_type(of):
    def axis(extent):
        return {"unknown": {}} if extent is None else {"constant": {"size": extent}}

    if of.name == "state":
        return {"stateType": {"wrappedType": value_type(of.arguments[0])}}
    if of.name == "list":
        return {"listType": {"type": value_type(of.arguments[0]), "length": axis(of.arguments[1])}}
    if of.name == "tuple":
        return {"tupleType": {"types": [*map(value_type, of.arguments)]}}
    if of.name == "dict":
        return {"dictionaryType": dict(zip(("keyType", "valueType"), map(value_type, of.arguments), strict=True))}
    return {"tensorType": {"dataType": CODES[of.dtype], "rank": len(of.shape), "dimensions": [*map(axis, of.shape)]}}


def _flat(literal):
    return [literal] if isinstance(literal, str | int | float) else [item for row in literal for item in _flat(row)]


def _value(of, literal):
    if isinstance(literal, Blob):
        return {"type": value_type(of), "blobFileValue": {"fileName": literal.path, "offset": literal.offset}}
    if of.name == "list":
        content = {"list": {"values": [_value(of.arguments[0], item) for item in literal]}}
    elif of.name == "tuple":
        content = {"tuple": {"values": [*map(_value, of.arguments, literal)]}}
    elif of.name == "dict":
        pairs = [dict(zip(("key", "value"), map(_value, of.arguments, pair), strict=True)) for pair in literal]
        content = {"dictionary": {"values": pairs}}
    elif of.dtype in _PACKED:
        packed = b"".join(struct.pack(f"<{_PACKED[of.dtype]}", item) for item in _flat(literal))
        content = {"tensor": {"bytes": {"values": packed}}}
    else:
        content = {"tensor": {_FIELDS.get(of.dtype, "ints"): {"values": _flat(literal)}}}
    return {"type": value_type(of), "immediateValue": content}


def _attributes(attributes):
    return {key: _value(*value) for key, value in attributes.items()}


def _variables(variables):
    return [{"name": item.name, "type": value_type(item.type)} for item in variables]


def _argument(argument):
    items = [argument] if isinstance(argument, str | Value) else argument
    return {"arguments": [{"name": item} if isinstance(item, str) else {"value": _value(*item)} for item in items]}


def _block(inputs, operations, outputs):
    listed = [
        {
            "type": operation.kind,
            "inputs": {key: _argument(item) for key, item in operation.arguments.items()},
            "outputs": _variables(operation.outputs),
            "blocks": [_block(block.inputs, block.operations, block.outputs) for block in operation.blocks],
            "attributes": _attributes(operation.attributes),
        }
        for operation in operations
    ]
    return {"inputs": _variables(inputs), "operations": listed, "outputs": outputs}


def model(text=RELU, **description):
    program, functions = parse_mil(text.encode()), {}
    for function in program.functions:
        opset = f"CoreML{int(function.opset[3:]) - 10}"
        body = _block((), function.operations, [output.name for output in function.outputs])
        fields = {"inputs": _variables(function.inputs), "opset": opset, "attributes": _attributes(function.attributes)}
        functions[function.name] = fields | {"block_specializations": {opset: body}}
    content = {"version": 1, "functions": functions, "attributes": _attributes(program.attributes)}
    return {"specificationVersion": 9, "description": description, "mlProgram": content}


def neural_network(**description):
    return {"specificationVersion": 4, "description": description, "neuralNetwork": b"\x0a\x03\x0a\x01a"}


def pipeline(*members, **description):
    return {"specificationVersion": 9, "description": description, "pipeline": {"models": members}}


def _fill(message, fields):
    """The oldest protobuf that we support takes no dict as the value of a map, so this goes field by field."""
    for name, value in fields.items():
        field = message.DESCRIPTOR.fields_by_name[name]
        if field.message_type is None or value is None:
            message.MergeFrom(type(message)(**{name: value}))
        elif not isinstance(value, dict):
            for item in value:
                _fill(getattr(message, name).add(), item)
        elif not field.message_type.GetOptions().map_entry:
            getattr(message, name).SetInParent()
            _fill(getattr(message, name), value)
        elif field.message_type.fields_by_name["value"].message_type:
            for key, item in value.items():
                _fill(getattr(message, name)[key], item)
        else:
            getattr(message, name).update(value)
    return message


def built(message):
    return _fill(model_class()(), message)


def serialized(message):
    return built(message).SerializeToString()


def package(folder, message=None, name="model.mlmodel"):
    item = {"author": "com.apple.CoreML", "description": "", "name": name, "path": f"com.apple.CoreML/{name}"}
    manifest = {"fileFormatVersion": "1.0.0", "itemInfoEntries": {"1": item}, "rootModelIdentifier": "1"}
    write(folder / "Manifest.json", json.dumps(manifest))
    write((folder / MODEL).with_name(name), serialized(message or model()))
    return folder


def seeds():
    """For a fuzzer: every kind of message that is read."""
    sizes = [{"lowerBound": 1, "upperBound": -1}, {"lowerBound": 2, "upperBound": 2}]
    ranged = {"name": "x", "type": {"multiArrayType": {"shape": [1, 2], "shapeRange": {"sizeRanges": sizes}}}}
    image = {"name": "x", "type": {"imageType": {"enumeratedSizes": {"sizes": [{"width": 8, "height": 1}]}}}}
    members = model(input=[image], metadata={"author": "a"}), neural_network()
    return [serialized(model(RICH, input=[ranged])), serialized(pipeline(*members))]
