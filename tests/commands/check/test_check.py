import dataclasses
import struct

import pytest

import e5tools
from tests import builders
from tests.builders import offset_of
from tests.support import SAMPLES, patched, run, run_json, shared, shared_names, write


def messages(path, *options, code):
    findings = run_json("check", *options, path, code=code)["findings"]
    return [finding["message"] for finding in findings if finding["severity"] == "error"]


def test_sound_bundles_pass():
    assert not run_json("check", SAMPLES)["findings"]


@pytest.mark.parametrize("name", shared_names("e5-cases/*.e5"))
def test_independent_files_have_no_error(name):
    assert not messages(shared(name), code=0)


@pytest.mark.parametrize(
    ("field", "kind", "value", "message"),
    [
        ("x.desc.size", "scalar", 700, "x: shape [4, 77] with strides [192, 2] needs 730 bytes, but its size is 700"),
        ("x.desc.strides[0]", "vector", 100, "x: shape [4, 77] with strides [100, 2] makes its elements overlap"),
        ("x.desc.strides", "length", 1, "x has 2 extents but 1 strides"),
        ("main.outputs[0]", "vector", 99, "main refers to symbol 99, which is no operand"),
        ("main.blocks[0].operations[0]", "vector", 1, "main refers to symbol 1, which is no operation"),
        ("main__Op0_AneInference.frame.attributes", "scalar", 99, "takes symbol 99 for its attributes"),
        ("sections[0].size", "scalar", 5, "section __sym_desc__ has a size of 5, but 336 bytes are stored"),
        ("sections[3].size", "scalar", 5, "x ends at byte 768 of __extern_in_main__, whose size is 5"),
        ("symtab.symbols[0].section", "scalar", 50, "x lies in a section that does not exist"),
    ],
)
def test_check_finds_each_kind_of_fault(tmp_path, field, kind, value, message):
    data = patched(builders.matmul(), offset_of(builders.matmul(), field, kind), struct.pack("<I", value))
    (found,) = messages(builders.case(tmp_path, data), code=1)
    assert message in found


def test_check_compares_an_hwx_port_with_its_symbol(tmp_path):
    data = patched(builders.hwx(), offset_of(builders.hwx(), "ports[in].shape[3]"), b"\x4c")
    assert "but its symbol says shape [1, 3, 1, 77]" in messages(write(tmp_path / "a.hwx", data), code=1)[0]


def test_a_missing_companion_fails_a_bundle_and_only_warns_of_a_lone_file(tmp_path):
    next(builders.case(tmp_path / "case", builders.matmul()).rglob("*.anehash")).unlink()
    assert messages(tmp_path / "case", code=1) == ["the companion main/main_ane/model.anehash is missing"]
    assert not messages(write(tmp_path / "lone.e5", builders.matmul()), code=0)


@pytest.mark.parametrize("way", ["dots", "absolute", "link"])
def test_a_stored_path_is_not_followed_out_of_the_bundle(tmp_path, way):
    secret, stored = write(tmp_path / "secret", "12345"), b"main/main_ane/model.anehash"
    paths = {
        "dots": b"../../secret".replace(b"/", b"/" * 16, 1),
        "absolute": b"/etc/hosts".rjust(27, b"/"),
        "link": stored,
    }
    folder = builders.case(tmp_path / "case", builders.matmul().replace(stored, paths[way]))
    if way == "link":
        (folder / "H13G.bundle" / stored.decode()).unlink()
        (folder / "H13G.bundle" / stored.decode()).symlink_to(secret)
    assert e5tools.inspect(folder)[0].companions[0][1:] == ("outside", None)
    assert "leads out of the bundle" in messages(folder, code=1)[0]


@pytest.mark.parametrize(
    ("kinds", "code"),
    [
        (("Cast", "AneInference", "Cast"), 0),
        (("AneInference", "BnnsCpuInference"), 1),
        (("CpuInference",), 1),
        (("Cast",), 1),
    ],
)
def test_require_ane(tmp_path, kinds, code):
    function = builders.function([builders.tensor("x", 2)], [builders.tensor("y", 2)], kinds=kinds)
    path = write(tmp_path / "a.e5", builders.e5(function, dataclasses.replace(function, name="second")))
    assert bool(messages(path, "--require-ane", code=code)) == bool(code)
    assert not messages(path, code=0)


def test_require_ane_cannot_pass_on_mil_alone(tmp_path):
    path = write(tmp_path / "model.mil", builders.program(builders.mil({"x": "fp16"}, {"y": "fp16"})))
    assert "needs a compiled program" in run("check", "--require-ane", path, code=2).stderr


def test_check_finds_a_name_that_is_not_defined(tmp_path):
    text = builders.program(builders.mil({"x": "fp16"}, {"y": "fp16"})).replace("x = x", "x = q")
    assert messages(write(tmp_path / "model.mil", text), code=1) == [
        "line 4: relu uses q, which is not defined before it"
    ]
