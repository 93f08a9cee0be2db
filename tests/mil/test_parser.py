import json
import math
import re
import struct

import pytest
from hypothesis import given
from hypothesis import strategies as st

import e5tools
from e5tools.mil.program import Blob
from tests import builders
from tests.builders import RICH_MIL, constant
from tests.fuzz import targets
from tests.support import as_saved, assert_agrees, patched, run, run_json, shared, shared_names, write

LFS = "version https://git-lfs.github.com/spec/v1\noid sha256:00\nsize 12\n"


def load(text):
    return e5tools.load(text.encode())


@pytest.mark.parametrize("name", shared_names("real/mil/*/model.mil"))
def test_real_programs_give_their_expected_values(name):
    wanted = json.loads(shared("real/expected.json").read_text())[name.removeprefix("real/")]
    (found,) = run_json("inspect", shared(name))["files"]
    assert_agrees(found, wanted)
    assert all("is missing" in finding.message for finding in e5tools.check(shared(name)).findings)


def test_the_forms_that_no_real_file_at_hand_has():
    program = load(RICH_MIL)
    main, other = program.functions
    assert program.build_info["quote"] == 'a "b" \\ é\n'
    assert [(item.name, item.dtype, item.shape, item.is_state) for item in main.inputs] == [
        ("x", "fp16", (1, None), False),
        ("cache", "fp16", (2, 3), True),
        ("flag", "bool", (), False),
        ("image", "FMT_32BGRA", (8, 8), False),
        ("buffer", "fp16", (1, 4), False),
    ]
    assert main.flexibility[:2] == ({"x": (1, 4)}, {"x": ((1, 1), (2, 9))})
    c, w, t, split, both, _, cond, store = main.operations
    assert c.attributes["val"].literal[:3] == (-0.75, 25.0, -math.inf) and math.isnan(c.attributes["val"].literal[3])
    assert w.attributes["val"].literal == Blob("@model_path/w.bin", 64)
    assert (t.kind, t.opset) == ("tensor_buffer_to_tensor", "ios17")
    assert [item.name for item in split.outputs] == ["a", "b"] and both.arguments["values"] == ("a", "b")
    assert [(len(block.operations), block.outputs) for block in cond.blocks] == [(1, ("up",)), (0, ("x",))]
    assert (store.kind, store.outputs, main.operation_count) == ("write_state", (), 9)
    assert other.outputs == other.inputs


@pytest.mark.parametrize("form", ["A B;", "A, B;", "A; B;", "A; B;;", "{ A B };", "{ block0 A; block1 B; };"])
def test_blocks_may_be_set_apart_in_any_likely_way(form):
    blocks = form.replace("A", "(fp32 i) { bool go = less(x = i); } -> (go)").replace("B", "(fp32 i) { } -> (i)")
    text = f"func main<ios18>(fp32 x) {{ fp32 y = while_loop(loop_vars = (x)) {blocks} fp32 z = relu(x = y); }} -> (z);"
    loop, _ = load(builders.program(text)).functions[0].operations
    assert [block.outputs for block in loop.blocks] == [("go",), ("i",)]


@pytest.mark.parametrize(
    ("text", "value"),
    [
        ("0x1p+0", 1.0), ("-0x0.8p1", -1.0), ("1e-3", 0.001), ("+7", 7), ("0x10", 16), ("0x1p+99999", math.inf),
        ("[ 1 ,\n-0x1p1, inf ]", (1, -2.0, math.inf)), ("[]", ()), ("[true, false]", (True, False)),
        (r'"\ud83d\ude00 \xc3\xa9 // [1]"', "😀 é // [1]"),
    ],
)  # fmt: skip
def test_literals(text, value):
    assert constant(text) == value


def test_a_long_list_gives_the_same_numbers_as_a_short_one():
    numbers = constant(str(list(range(5000))))
    assert (len(numbers), numbers[4999], tuple(numbers)) == (5000, 4999, tuple(range(5000)))


def test_saving_and_spacing_change_nothing():
    outside = r'("(?:[^"\\]|\\.)*")|'
    spread = re.sub(outside + r"(->|[<>\[\](),=;{}])", lambda m: m[1] or f"\n\t{m[2]} /* c */ ", RICH_MIL)
    dense = re.sub(outside + r"\s*([<>\[\](),=;{}])\s*", lambda m: m[1] or m[2], RICH_MIL)
    for data in [*as_saved(RICH_MIL), spread.encode(), dense.encode(), f"// note\n{RICH_MIL}".encode()]:
        assert e5tools.load(data) == load(RICH_MIL)


@pytest.mark.parametrize(
    ("old", "new", "error"),
    [
        ("relu(x = x);", "relu(x = x)", "line 5, column 1: expected ';', found '}'"),
        ("[1, 2]> y", "[1, -2]> y", "line 4, column 18: expected an extent or '?', found '-2'"),
        ("(x = x)", "(x = x, x = x)", "line 4, column 38: expected a key that has not been given yet"),
        ("-> (y)", "-> (z)", "line 5, column 7: expected an output that main defines, found 'z'"),
        ("x = x", 'x = string("a)', "line 4, column 42: expected a string with its closing quote"),
    ],
)
def test_errors_give_line_and_column(tmp_path, old, new, error):
    text = builders.program(builders.mil({"x": builders.fp16(1)}, {"y": builders.fp16(1, 2)})).replace(old, new)
    path = write(tmp_path / "model.mil", text.replace("\n", "\r\n"))
    assert f"{path}: {error}" in run(path, code=2).stderr


def test_every_truncation_is_refused():
    for size in range(len(RICH_MIL)):
        with pytest.raises(e5tools.E5Error):
            load(RICH_MIL[:size])


@given(st.integers(0, len(RICH_MIL) - 1), st.binary(min_size=1, max_size=1))
def test_a_changed_byte_raises_nothing_but_our_error(at, value):
    targets.attempt(targets.mil, patched(RICH_MIL.encode(), at, value))


@pytest.mark.parametrize(
    "opening", ["fp32 y = f(x = fp32(" + "[" * 5000, "a<" * 5000, "f() () {" * 5000, "f(x = " + "(" * 5000]
)
def test_deep_nesting_is_refused(opening):
    with pytest.raises(e5tools.LimitError, match="nests over 64 deep"):
        load("program(1.0) { func main<ios18>() { " + opening)


@pytest.mark.parametrize("name", ["model.mil", "weight.bin"])
def test_a_git_lfs_pointer_is_named_as_one(tmp_path, name):
    assert "Git LFS pointer" in run(write(tmp_path / name, LFS), code=2).stderr


@pytest.mark.parametrize("name", shared_names("real/mil/*/weights/weight.bin"))
def test_real_weight_files_hold_what_their_mil_refers_to(name):
    weights, folder = e5tools.load(shared(name)), shared(name).parent.parent
    assert {record.offset for record in weights.records} == {blob.offset for _, _, blob in e5tools.load(folder).blobs()}
    assert weights.records[-1].data_offset + weights.records[-1].size == weights.size
    assert not e5tools.check(folder).findings


def weight_file(kind=11, size=2):
    return struct.pack("<II56xIIQQ", 1, 2, 0xDEADBEEF, kind, size, 128) + b"\xaa" * 40 + bytes(size)


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (weight_file(), None),
        (weight_file(kind=3), "holds uint8, but the MIL says tensor<uint4, [2, 2]>"),
        (weight_file(size=4), "has 4 bytes, but tensor<uint4, [2, 2]> needs 2"),
        (weight_file()[:-1], "expected data between its record and the end of the file"),
        (patched(weight_file(), 64, b"\0"), "expected a weight record"),
        (LFS, "Git LFS pointer"),
        (None, "is missing"),
    ],
)
def test_check_compares_blobs_with_their_types(tmp_path, content, message):
    write(tmp_path / "model.mil", RICH_MIL)
    if content:
        write(tmp_path / "w.bin", content)
    findings = run_json("check", tmp_path, code=2 if content == LFS else 1 if message else 0)["findings"]
    errors = [finding for finding in findings if finding["severity"] == "error"]
    assert [message in finding["message"] for finding in errors] == [True] * bool(message)
