import pytest

import e5tools
from tests import builders
from tests.builders import offset_of
from tests.fuzz.targets import assert_tiles
from tests.support import patched, run, run_json, shared, shared_names, write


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


def test_an_index_that_leads_nowhere_is_marked_as_damage(tmp_path):
    at = offset_of(builders.matmul(), "sections[2].data_index")
    regions = run_json("hex", write(tmp_path / "a.e5", patched(builders.matmul(), at, b"\xff")), code=2)["regions"]
    assert "found 255" in next(region for region in regions if region["offset"] == at)["damage"]


def test_a_field_that_is_not_tested_shows_its_standing():
    path = shared("hwx-later/h16_binary_add_1x64x8x8")
    listed = {word.offset: word for word in e5tools.disassemble_tasks(path).tasks[0].words}
    regions = {region["field"]: region for region in run_json("hex", path)["regions"]}
    config = regions["tasks[0].task_config"]
    assert config["untested"] == {f.name: f.standing for f in listed[config["offset"]].fields if f.standing == "read"}
    assert "untested" not in regions["tasks[0].input_width"]
    text = run("hex", path).stdout
    assert "small_source=0 [read], task_type=two sources," in text and "tile_height = 8 [read]" in text


def test_the_word_that_leads_a_packet_is_not_shown_as_a_length():
    text = run("hex", "--at", "0x403c", shared("hwx-later/h16_binary_add_1x64x8x8")).stdout
    assert "tasks[0].packets[0x4] = 65537 (0x10001): words=3" in text
