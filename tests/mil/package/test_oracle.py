"""Packages that coremltools writes, against what it was asked to write."""

import importlib.util
import re
import warnings

import numpy as np
import pytest

import e5tools
from e5tools.mil.listing import program_lines
from e5tools.mil.package import messages, values, wire
from e5tools.mil.parser import parse_mil
from tests.support import require, run


@pytest.fixture(scope="module")
def ct():
    require(importlib.util.find_spec("coremltools"), "coremltools")
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        yield importlib.import_module("coremltools")


@pytest.fixture
def mb(ct):
    return ct.converters.mil.Builder


@pytest.fixture
def convert(ct, tmp_path):
    def convert(program, name="a", **options):
        options = {"minimum_deployment_target": ct.target.iOS18, "pass_pipeline": ct.PassPipeline.EMPTY} | options
        model = ct.convert(program, skip_model_load=True, **options)
        model.save(path := str(tmp_path / f"{name}.mlpackage"))
        return path

    return convert


def read(path):
    """Every program must be sound, and must come back whole from its listing."""
    program = e5tools.load(path)
    assert program.warnings == ()
    assert e5tools.check(path).findings == ()
    assert parse_mil("\n".join(program_lines(program)).encode()) == program
    return program


def test_our_messages_are_those_of_coremltools(ct):
    pending, seen = [(messages.model_class().DESCRIPTOR, ct.proto.Model_pb2.Model.DESCRIPTOR)], set()
    left_out = set()
    while pending:
        ours, theirs = pending.pop()
        seen.add((ours.name, theirs.full_name))
        left_out |= {f"{theirs.name}.{f.name}" for f in theirs.fields if f.number not in ours.fields_by_number}
        for field in ours.fields:
            other = theirs.fields_by_number[field.number]
            assert field.name == other.name
            as_read = {other.TYPE_ENUM: other.TYPE_INT32, other.TYPE_MESSAGE: other.TYPE_BYTES}.get(other.type)
            assert field.type in (other.type, as_read), other.full_name
            assert (field.default_value == []) == (other.default_value == []), other.full_name
            if field.message_type and (field.message_type.name, other.message_type.full_name) not in seen:
                pending.append((field.message_type, other.message_type))
    assert not left_out
    theirs = {
        code: name.lower().replace("bfloat", "bf").replace("float", "fp")
        for name, code in ct.proto.MIL_pb2.DataType.items()
    }
    assert theirs == values.DTYPES | {0: "unused_type"}
    assert ct.proto.Model_pb2.Model.DESCRIPTOR.fields_by_name["neuralNetwork"].number in wire.NEURAL_NETWORKS


def test_constants_of_every_type(ct, mb, convert):
    types, chance = ct.converters.mil.mil.types, np.random.default_rng(0)
    given = {"bool": chance.random((3, 1, 3)) > 0.5, "fp16": np.float16([[6e-8, -65504], [np.inf, 0.1]])}
    given["fp32"] = np.float32([[0.1], [-1e38]])
    for name in (
        "int4",
        "int8",
        "int16",
        "int32",
        "uint1",
        "uint2",
        "uint3",
        "uint4",
        "uint6",
        "uint8",
        "uint16",
        "uint32",
    ):
        bits = int(name.partition("int")[2])
        low = 0 if name[0] == "u" else -(1 << bits - 1)
        numbers = [low, low + (1 << bits) - 1, *chance.integers(low, low + (1 << bits), 7)]
        given[name] = np.array(numbers, types.nptype_from_builtin(types.string_to_builtin(name))).reshape(3, 3)
    given["long"] = chance.random((2, 3000)) > 0.5

    @mb.program([mb.TensorSpec((1,))], opset_version=ct.target.iOS18)
    def program(x):
        for name, array in given.items():
            mb.const(val=array, name=f"c_{name}")
        return mb.relu(x=x)

    exporter = ct.converters.mil.backend.mil.load.MILProtoExporter(program, "", 9)
    spec = ct.proto.Model_pb2.Model(specificationVersion=9, description={}, mlProgram=exporter.export())
    operations = e5tools.load(spec.SerializeToString()).functions[0].operations
    found = {item.outputs[0].name: item.attributes.get("val") for item in operations}
    for name, array in given.items():
        value = found[f"c_{name}"]
        assert value.type.dtype == name.replace("long", "bool")
        assert repr(value.literal).replace(",)", ")") == repr(array.tolist()).replace("[", "(").replace("]", ")")


def test_states_and_nested_blocks(ct, mb, convert):
    fp16 = ct.converters.mil.mil.types.fp16

    @mb.program([mb.TensorSpec((1,), fp16), mb.StateTensorSpec((1,), fp16)], opset_version=ct.target.iOS18)
    def program(x, kept):
        def step(total):
            return mb.cond(pred=is_small(total), _true_fn=lambda: mb.exp(x=total), _false_fn=lambda: mb.abs(x=total))

        def is_small(total):
            return mb.less(x=mb.squeeze(x=total), y=np.float16(9))

        total = mb.while_loop(_cond=is_small, _body=step, loop_vars=(mb.add(x=x, y=mb.read_state(input=kept)),))
        return mb.coreml_update_state(state=kept, value=total)

    (function,) = read(convert(program)).functions
    assert [(item.name, str(item.type)) for item in function.inputs if item.is_state] == [
        ("kept", "state<tensor<fp16, [1]>>")
    ]
    (loop,) = (item for item in function.operations if item.kind == "while_loop")
    assert [len(block.inputs) for block in loop.blocks] == [1, 1]
    assert [block.operations[-1].kind for block in loop.blocks[1].operations[-1].blocks] == ["exp", "abs"]
    assert [item.outputs for item in function.operations if item.kind == "write_state"] == [()]


def test_flexible_shapes_and_images(ct, mb, convert):
    symbol = ct.converters.mil.mil.get_new_symbol

    def flexibility(name, *inputs):
        @mb.program([mb.TensorSpec((1, 3, symbol(), symbol())) for _ in "xy"], opset_version=ct.target.iOS18)
        def program(x, y):
            return mb.relu(x=x), mb.relu(x=y)

        return read(convert(program, name, inputs=list(inputs))).functions[0].flexibility

    def ranged():
        return ct.Shape((1, 3, ct.RangeDim(2, 64, default=8), ct.RangeDim(4, 32, default=16)))

    found = flexibility("a", ct.TensorType("x", ranged()), ct.ImageType("y", ranged(), color_layout="BGR"))
    assert found.ranges == dict.fromkeys("xy", ((1, 1), (3, 3), (2, 64), (4, 32)))
    assert found.defaults == dict.fromkeys("xy", (1, 3, 8, 16))
    first, second = [(1, 3, 4, 8), (1, 3, 16, 32)], [(1, 3, 5, 6), (1, 3, 7, 9)]
    found = flexibility(
        "b", ct.TensorType("x", ct.EnumeratedShapes(first)), ct.ImageType("y", ct.EnumeratedShapes(second))
    )
    assert found.enumerated == ({"x": first[0], "y": second[0]}, {"x": first[1], "y": second[1]})


def test_a_classifier_under_an_older_opset(ct, mb, convert):
    @mb.program([mb.TensorSpec((1, 2))])
    def program(x):
        return mb.softmax(x=x)

    config = ct.ClassifierConfig(["cat", "dög"])
    (function,) = read(convert(program, classifier_config=config, minimum_deployment_target=ct.target.iOS15)).functions
    classes = function.operations[-1].arguments["classes"]
    assert (function.opset, str(classes.type), classes.literal) == (
        "ios15",
        "list<tensor<string, []>, 2>",
        ("cat", "dög"),
    )


def test_several_functions_and_a_pipeline(ct, mb, convert, tmp_path):
    weight = np.eye(4, dtype=np.float32)
    program = mb.program([mb.TensorSpec((ct.converters.mil.mil.get_new_symbol(), 4))], opset_version=ct.target.iOS18)
    shape = ct.Shape((ct.RangeDim(1, 9), 4))
    first = convert(program(lambda x: mb.linear(x=x, weight=weight, name="y")), inputs=[ct.TensorType("x", shape)])
    program = mb.program([mb.TensorSpec((1, 4))], opset_version=ct.target.iOS18)
    second = convert(program(lambda y: mb.linear(x=y, weight=-weight, name="z")), "b")

    several = ct.utils.MultiFunctionDescriptor()
    several.add_function(first, "main", "prefill")
    several.add_function(second, "main", "decode")
    several.default_function_name = "prefill"
    ct.utils.save_multifunction(several, path := str(tmp_path / "several.mlpackage"))
    found = {function.name: function.flexibility.ranges for function in read(path).functions}
    assert found == {"decode": {}, "prefill": {"x": ((1, 9), (4, 4))}}

    members = [ct.models.MLModel(member, skip_model_load=True) for member in (first, second)]
    ct.utils.make_pipeline(*members).save(path := str(tmp_path / "pipeline.mlpackage"))
    ((pipeline, weights),) = e5tools.inspect(path)
    assert [(item.name, item.outputs[0].name) for item in pipeline.functions] == [
        ("model0/main", "y"),
        ("model1/main", "z"),
    ]
    assert [item.status for item in weights] == ["present", "present"]
    assert e5tools.check(path).findings == ()


def test_a_neural_network_is_named(ct, mb, tmp_path):
    program = mb.program([mb.TensorSpec((1, 4))])(lambda x: mb.relu(x=x))
    model = ct.convert(program, convert_to="neuralnetwork", pass_pipeline=ct.PassPipeline.EMPTY, skip_model_load=True)
    model.save(str(tmp_path / "old.mlmodel"))
    said = run("inspect", tmp_path / "old.mlmodel").stdout
    assert "this is a neural network" in said and re.search(r"input +x +fp32 array +\[1, 4\]", said)
