"""MIL's protobuf form, on Apple's pairs and on models of our own. test_oracle.py has those of coremltools."""

import contextlib
import math
import random
import subprocess
import sys

import pytest

import e5tools
from e5tools.core.errors import E5Error, FormatError, LimitError
from e5tools.kinds import classify
from e5tools.mil import scanner
from e5tools.mil.listing import program_lines
from e5tools.mil.package import reader
from e5tools.mil.parser import parse_mil
from tests import packages
from tests.packages import RELU, RICH, model, serialized
from tests.support import SAMPLES, run, shared, shared_names, write


def body(message):
    return next(iter(message["mlProgram"]["functions"]["main"]["block_specializations"].values()))


def field(number, content):
    """A length-delimited protobuf field."""

    def varint(value):
        return bytes([value]) if value < 128 else bytes([value & 127 | 128]) + varint(value >> 7)

    return varint(number << 3 | 2) + varint(len(content)) + content


def constant(of, stored, values):
    """The literal that is read from a constant of the type `of`, whose elements lie in the field `stored`."""
    message = model(RELU.replace("relu(x = x)", f"const()[val = {of}([])]"))
    body(message)["operations"][0]["attributes"]["val"]["immediateValue"] = {"tensor": {stored: {"values": values}}}
    return e5tools.load(serialized(message)).functions[0].operations[0].attributes["val"].literal


@pytest.mark.parametrize("name", shared_names("real/models/*.mlpackage"))
def test_a_real_package_is_what_apple_compiled_from_it(name):
    package, compiled = shared(name), shared(name).with_suffix(".mlmodelc")
    ours, theirs = e5tools.load(package), e5tools.load(compiled)
    assert (ours.form, theirs.form, ours.warnings) == ("protobuf", "text", ())
    assert ours.functions[0].operations == theirs.functions[0].operations
    assert e5tools.check(package).findings == ()
    run("diff", "--ignore", "provenance", package, compiled)
    assert e5tools.diff(compiled, package, ignore=["provenance"]).changes == ()


def test_real_packages_that_differ_do_so_in_either_form():
    old = shared("real/models/unified_int8.mlpackage")
    for suffix in ("mlpackage", "mlmodelc"):
        found = e5tools.diff(old, old.with_name(f"unified_pruned_int8.{suffix}"), ignore=["provenance"])
        assert "structure" in {change.category for change in found.changes}


def test_it_gives_the_program_of_its_text_and_the_lines_of_its_listing():
    program = e5tools.load(packages.seeds()[0])
    (function,) = program.functions
    assert function.operations == parse_mil(RICH.encode()).functions[0].operations
    assert function.flexibility.ranges == {"x": ((1, -1), (2, 2))}
    assert program.build_info == {"coremltools-version": "9.0"}
    listed = parse_mil("\n".join(program_lines(program)).encode())
    assert listed == program
    assert [item.line for item in (listed.functions[0], *listed.functions[0].all_operations())] == [
        item.line for item in (function, *function.all_operations())
    ]


def test_a_name_cannot_add_lines_to_the_listing():
    message = model()
    body(message)["operations"][0]["type"] = "re\nlu"
    program = e5tools.load(serialized(message))
    lines = "\n".join(program_lines(program)).split("\n")
    assert r'"re\nlu"(x = x)' in lines[program.functions[0].operations[0].line - 1]


@pytest.mark.parametrize(
    ("of", "stored", "values", "wanted"),
    [
        ("fp16", "bytes", b"\x00\xbc", -1.0),
        ("tensor<bf16, [2]>", "bytes", b"\xc0\x3f\x80\xff", (1.5, -math.inf)),
        ("tensor<fp8e5m2, [3]>", "bytes", b"\x7b\x01\xfc", (57344.0, 2**-16, -math.inf)),
        ("tensor<fp8e4m3fn, [3]>", "bytes", b"\x7e\x01\xb8", (448.0, 2**-9, -1.0)),
        ("tensor<int4, [1, 3]>", "bytes", b"\x87\x0f", ((7, -8, -1),)),
        ("tensor<uint3, [3]>", "bytes", b"\x4f\x01", (7, 1, 5)),
        ("tensor<bool, [2]>", "bytes", b"\x01\x00", (True, False)),
        ("tensor<uint32, [2]>", "ints", [-1, 5], (2**32 - 1, 5)),
        ("uint64", "longInts", [-2], 2**64 - 2),
        ("tensor<fp64, [1]>", "doubles", [0.1], (0.1,)),
        ("tensor<int32, [0]>", "ints", [], ()),
        ("tensor<int32, [1000000000000, 0]>", "ints", [], ()),
        ("tensor<int32, [2, 2]>", "ints", [1, 2, 3], (1, 2, 3)),
    ],
)
def test_inline_constants(of, stored, values, wanted):
    assert repr(constant(of, stored, values)) == repr(wanted)


def test_spellings_are_no_change_but_values_are():
    numbers = [index / 8 for index in range(1500)]
    shapes = '("EnumeratedShapes", {{"%s", {{"x", [%d]}, {"k", [1]}}}, {"%s", {{"x", [%d]}, {"k", [1]}}}})'
    text = f"""program(1.0) {{ func main<ios18>(tensor<int32, [1]> k, tensor<fp16, [?]> x)
        [FlexibleShapeInformation = tuple<>((("DefaultShapes", {{{{"x", [2]}}}}), {shapes % ("9e", 4, "a0", 2)}))] {{
        tensor<fp16, [1500]> c = const()[val = tensor<fp16, [1500]>([{", ".join(map(float.hex, numbers))}])];
        tensor<fp16, [?]> y = concat(axis = tensor<int32, []>(0), values = (x)); }} -> (y); }}"""

    def changed(source, sizes):
        listed = {"shapes": [{"shape": [size]} for size in sizes]}
        bare = source[: source.index("[Flexible")] + source[source.index("))] {") + 3 :]
        message = model(bare, input=[{"name": "x", "type": {"multiArrayType": {"enumeratedShapes": listed}}}])
        message["mlProgram"]["functions"]["main"]["inputs"].reverse()
        return [
            change.field for change in e5tools.diff(text.encode(), serialized(message), ignore="provenance").changes
        ]

    assert changed(text, (2, 4)) == []
    assert changed(text, (2, 8)) == ["main.attributes.FlexibleShapeInformation"]
    assert "c.attributes.val" in changed(text.replace((1.5).hex(), "0.25"), (2, 4))


def test_new_metadata_does_not_hide_what_only_the_description_says():
    def image(colours, author):
        feature = {"name": "x", "type": {"imageType": {"colorSpace": colours}}}
        return serialized(model(input=[feature], metadata={"author": author}))

    found = e5tools.diff(image(20, "a"), image(30, "b"), ignore="provenance").changes
    assert [(item.field, item.old, item.new) for item in found] == [("description[main.x]", "RGB image", "BGR image")]
    assert not e5tools.diff(image(20, "a"), image(20, "b"), ignore="provenance").changes


def test_a_pipeline_names_the_members_that_it_cannot_read():
    program = e5tools.load(serialized(packages.pipeline(packages.neural_network(), packages.pipeline(model()))))
    assert [function.name for function in program.functions] == ["model1/model0/main"]
    assert program.warnings == ("the pipeline's member model0 is a neural network, which has no MIL and was not read",)
    with pytest.raises(E5Error, match="a pipeline of a neural network, in Core ML's older format"):
        e5tools.load(serialized(packages.pipeline(packages.neural_network(), packages.neural_network())))


def test_what_is_not_known_is_a_warning():
    message = model()
    body(message)["operations"][0]["outputs"][0]["type"]["tensorType"]["dataType"] = 99
    message = packages.built(message)
    message.mlProgram.MergeFromString(field(77, b"new"))
    program = e5tools.load(message.SerializeToString())
    assert program.functions[0].outputs[0].dtype == "type_99"
    assert [warning.split(",")[0] for warning in program.warnings] == [
        "6 bytes lie in protobuf fields that are not known",
        "element type 99 is unknown",
    ]


def test_damage_is_an_error_with_its_place(tmp_path):
    data = serialized(model())
    for size in range(len(data)):
        with pytest.raises(FormatError):
            e5tools.load(write(tmp_path / "cut.mlmodel", data[:size]))
    assert "cut short" in run("inspect", tmp_path / "cut.mlmodel", code=2).stderr
    with pytest.raises(FormatError, match=r"block_specializations\.operations: expected UTF-8") as caught:
        e5tools.load(data.replace(b"relu", b"re\xffu"))
    assert caught.value.offset == data.index(b"relu") + 2
    with pytest.raises(FormatError, match="main: expected a body for the function's opset 'CoreML7'"):
        e5tools.load(data.replace(b"CoreML8", b"CoreML7", 1))
    with pytest.raises(FormatError, match=r"main\.y: expected whole elements of fp16"):
        constant("tensor<fp16, [2]>", "bytes", b"abc")


def test_no_damage_gives_a_traceback():
    chance, read = random.Random(0), 0
    for seed in packages.seeds() * 150:
        data = bytearray(seed)
        data[chance.randrange(len(data))] = chance.choice([0, 1, 2, 3, 10, 18, 64, 255])
        with contextlib.suppress(E5Error):
            list(program_lines(reader.parse_model(bytes(data))))
            e5tools.diff(seed, bytes(data))
            read += 1
    assert 0 < read < 300


def test_the_limits_of_text_hold(monkeypatch):
    def with_body(block):
        function = field(2, b"CoreML8") + field(3, field(1, b"CoreML8") + field(2, block))
        return b"\x08\x09\x12\x00" + field(502, field(2, field(1, b"main") + field(2, function)))

    def nested(depth):
        block = b""
        for _ in range(depth):
            block = field(3, field(1, b"cond") + field(4, block))
        return with_body(block)

    assert e5tools.load(nested(40)).functions[0].operation_count == 40
    with pytest.raises(LimitError, match="nests over"):
        e5tools.load(nested(2000))
    with pytest.raises(LimitError, match="nests over 64"):
        constant(f"tensor<int32, [{'1, ' * 64}1]>", "ints", [1])
    with pytest.raises(LimitError, match="over 10,000 members"):
        e5tools.load(b"\x08\x09\x12\x00" + field(202, field(1, b"") * 10_001))
    monkeypatch.setattr(scanner, "MAX_ITEMS", 1000)
    for data in (with_body(field(3, field(1, b"a")) * 300), with_body(field(3, b"") * 2000)):
        with pytest.raises(LimitError, match="over 1,000 parts"):
            e5tools.load(data)
    with pytest.raises(LimitError, match="over 1,000 parts"):
        constant("tensor<uint1, [80000]>", "bytes", bytes(10000))
    monkeypatch.setattr(reader, "MAX_SIZE", 10)
    with pytest.raises(LimitError, match="over the limit"):
        e5tools.load(serialized(model()))
    with pytest.raises(E5Error, match="neural network"):
        e5tools.load(serialized(packages.neural_network()))


def test_other_protobuf_is_not_claimed():
    onnx = b"\x08\x08" + field(2, b"pytorch") + field(3, b"2.1") + field(7, b"graph")
    sound = serialized(model())
    of, told_by, _ = classify(sound, None)
    assert (of.kind, told_by) == ("mil", "content")
    for data in (onnx, b"\x08\x01\x12", b"\x08\x01\x12\x00", sound + b"more", sound[:-1]):
        assert classify(data, None)[1] == "guess"


def test_only_a_model_that_is_read_imports_protobuf(tmp_path):
    script = (
        "import sys, e5tools\n"
        "for path in sys.argv[1:]:\n"
        "    e5tools.inspect(path)\n"
        "    print([name for name in ('google.protobuf', 'numpy', 'coremltools') if name in sys.modules])"
    )
    paths = [SAMPLES / "matmul/M4_K32_N8", packages.package(tmp_path / "a.mlpackage")]
    done = subprocess.run([sys.executable, "-c", script, *paths], capture_output=True, text=True, check=True)
    assert done.stdout.split("\n")[:2] == ["[]", "['google.protobuf']"]
