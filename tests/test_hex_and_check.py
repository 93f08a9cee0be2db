import dataclasses
import struct

import pytest

import e5tools
from e5tools.analysis.padding import padding_of
from e5tools.e5.writer import TensorSpec
from tests import builders
from tests.builders import offset_of
from tests.fuzz.targets import assert_tiles
from tests.support import SAMPLES, patched, run, run_json, shared, shared_names, write


@pytest.mark.parametrize("name", shared_names("e5-cases/*.e5") + shared_names("real/hwx/*/model.hwx"))
def test_regions_tile_the_file_and_tell_the_truth(name):
    found = e5tools.byte_map(shared(name))
    assert_tiles(found.regions, shared(name).stat().st_size)
    assert not found.damage and found.explained > 0.75
    for region in found.regions:
        content = found.data[region.offset : region.offset + region.size]
        if region.kind == "padding":
            assert not any(content)
        elif region.kind in ("scalar", "vector") and region.value is not None:
            assert int.from_bytes(content, "little") == region.value
        elif region.kind == "offset":
            assert region.offset + int.from_bytes(content, "little") == region.value


def test_at_names_one_field():
    (region,) = run_json("hex", "--at", "0x434", shared("e5-cases/matmul.e5"))["regions"]
    assert (region["offset"], region["size"], region["field"], region["value"]) == (0x434, 8, "t1.desc.shape[1]", 1024)


@pytest.mark.parametrize("at", ["99999", "-1", "zz"])
def test_an_offset_outside_the_file_is_refused(tmp_path, at):
    assert not run("hex", f"--at={at}", write(tmp_path / "a.e5", builders.matmul()), code=2).stdout


@pytest.mark.parametrize("data", [builders.matmul(), builders.hwx()], ids=["e5", "hwx"])
def test_a_cut_file_is_shown_as_far_as_it_goes(tmp_path, data):
    path = write(tmp_path / "cut", data[:-40])
    regions = run_json("hex", path, code=2)["regions"]
    assert sum(region["size"] for region in regions) == len(data) - 40
    assert any("damage" in region for region in regions)
    assert any(region.get("value") == 77 for region in regions)
    assert "DAMAGE" in run("hex", path, code=2).stdout


def test_a_stray_byte_in_padding_is_unknown():
    padding = next(region for region in e5tools.byte_map(builders.matmul()).regions if region.kind == "padding")
    assert e5tools.byte_map(patched(builders.matmul(), padding.offset, b"\1")).at(padding.offset).kind == "unknown"


@pytest.mark.parametrize(
    ("shape", "strides", "size", "notes"),
    [
        ((4, 77), (154, 2), 616, ()),
        ((4, 77), (192, 2), 768, ("rows of 154 bytes are padded to 192",)),
        ((1, 77), (192, 2), 154, ()),
        ((1, 1, 77), (192, 192, 2), 192, ("rows of 154 bytes are padded to 192",)),
        ((2, 3, 4), (128, 32, 2), 256, ("rows of 8 bytes are padded to 32", "planes of 96 bytes are padded to 128")),
        ((77,), (2,), 192, ("its 154 bytes are padded to 192",)),
        ((2, 1, 4), (8, 999, 2), 64, ("its 16 bytes are padded to 64",)),
        ((3, 4), (2, 6), 24, ("the axes are not in row-major order",)),
        ((0, 4), (8, 2), 0, ()),
    ],
)
def test_padding_in_words(shape, strides, size, notes):
    assert padding_of(TensorSpec("x", "fp16", shape, strides, size)).notes == notes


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


def test_an_index_that_leads_nowhere_is_marked_as_damage(tmp_path):
    at = offset_of(builders.matmul(), "sections[2].data_index")
    regions = run_json("hex", write(tmp_path / "a.e5", patched(builders.matmul(), at, b"\xff")), code=2)["regions"]
    assert "found 255" in next(region for region in regions if region["offset"] == at)["damage"]
