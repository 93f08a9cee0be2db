import struct

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import e5tools
from tests import builders
from tests.builders import RICH_MIL, fp16, offset_of, tensor
from tests.support import patched, run, run_json, shared, write


def changes(old, new, **options):
    return {change.field: change for change in e5tools.diff(old, new, **options).changes}


def categories(old, new):
    return {change.category for change in changes(old, new).values()}


def matmul_case(folder, columns):
    text = builders.program(builders.mil({"x": fp16(4, columns)}, {"y": fp16(4, 32)}))
    return builders.case(folder, builders.matmul(columns=columns), text)


def chain(*kinds):
    return builders.e5(builders.function([tensor("x", 8)], [tensor("y", 8)], kinds=kinds))


def test_equal_files_have_no_change(tmp_path):
    old, new = matmul_case(tmp_path / "a", 77), matmul_case(tmp_path / "b", 77)
    (new / "H13G.bundle").rename(new / "H16G.bundle")
    write(new / "._model.mil", "litter")
    assert run_json("diff", old, new)["changes"] == []


def test_a_change_has_both_values_both_offsets_and_its_cause(tmp_path):
    old, new = matmul_case(tmp_path / "a", 1024), matmul_case(tmp_path / "b", 4096)
    assert "x.strides[0] 2048 -> 8192, from x axis 1: 1024 -> 4096" in run("diff", old, new, code=1).stdout
    found = changes(old, new)
    assert {change.category for change in found.values()} == {"layout"}
    assert "model.mil:x.shape[1]" in found
    data = builders.matmul(columns=4096, source="/a/much/longer/path/to/the/model.mil")
    change = changes(builders.matmul(), data)["x.strides[0]"]
    assert struct.unpack_from("<Q", builders.matmul(), change.old_offset) == (change.old,) == (192,)
    assert struct.unpack_from("<Q", data, change.new_offset) == (change.new,) == (8192,)
    assert change.old_offset != change.new_offset


@pytest.mark.parametrize("make", [builders.matmul, builders.hwx])
@pytest.mark.parametrize("source", ["/tmp/net.plisu", "/tmp/case/model.mim", "/Users/someone/" + "long/" * 9])
def test_a_path_and_all_that_follows_from_it_is_provenance(tmp_path, make, source):
    old, new = write(tmp_path / "a", make()), write(tmp_path / "b", make(source=source))
    assert categories(old, new) == {"provenance"}
    assert run_json("diff", "--ignore", "provenance", old, new)["changes"] == []


def test_the_chip_is_provenance():
    (change,) = changes(builders.matmul(), builders.matmul(platform=0x6021)).values()
    assert (change.field, change.old, change.new, change.category) == ("header.platform", 0x8103, 0x6021, "provenance")


@pytest.mark.parametrize("position", range(4))
def test_one_added_operation_is_no_cascade(position):
    kinds = ["AneInference", "BnnsCpuInference", "CpuInference"]
    found = changes(chain(*kinds), chain(*kinds[:position], "Cast", *kinds[position:]))
    added = [change for change in found.values() if change.old is None and "Cast" in change.field]
    assert len(added) == 1 and added[0].new.startswith(f"main__Op{position}_Cast")
    assert len(found) <= 3 and {change.category for change in found.values()} == {"structure"}


def test_one_added_function_is_one_change():
    first, second = (builders.function([tensor("x", n)], [tensor("y", 8)], f"f{n}") for n in (1, 2))
    assert list(changes(builders.e5(second), builders.e5(first, second))) == ["f1"]


def test_unnamed_slots_are_compared_and_absent_is_not_zero():
    found = changes(shared("e5-cases/mixed_layout_a.e5"), shared("e5-cases/later_version.e5"))
    change = found["header.slot_9"]
    assert (change.old, change.new, change.category, change.old_offset) == (None, 0xABCD, "unknown", None)


def test_a_stray_byte_is_found_beside_other_changes():
    for other in (builders.matmul(columns=78), builders.matmul(source="/another/and/longer/path")):
        at = next(region.offset for region in e5tools.byte_map(other).regions if region.kind == "padding")
        (change,) = changes(builders.matmul(), patched(other, at, b"\7"), ignore=["layout", "provenance"]).values()
        assert (change.category, change.new_offset, change.new[:1]) == ("bytes", at, b"\7")


def test_a_wrong_section_size_is_not_taken_for_provenance():
    other = builders.matmul(source="/another/and/longer/path")
    other = patched(other, offset_of(other, "sections[0].size"), b"\1")
    assert list(changes(builders.matmul(), other, ignore=["provenance"])) == ["sections[__sym_desc__].size"]


@settings(max_examples=400)
@given(st.sampled_from([builders.matmul(), builders.hwx(), RICH_MIL.encode()]), st.data())
def test_different_bytes_are_never_called_equal(original, data):
    at, flip = data.draw(st.integers(0, len(original) - 1)), data.draw(st.integers(1, 255))
    try:
        found = changes(original, patched(original, at, bytes([original[at] ^ flip])))
    except e5tools.E5Error:
        return
    assert found


@pytest.mark.parametrize("original", [builders.matmul(), builders.hwx()], ids=["e5", "hwx"])
@pytest.mark.parametrize("tail", [b"\0", b"tail"])
def test_added_bytes_are_a_bytes_change(original, tail):
    assert categories(original, original + tail) == {"bytes"}


def test_real_files_that_differ_in_weights():
    old, new = shared("real/hwx/conv_ff52f83"), shared("real/hwx/conv_ebc7f83")
    assert categories(old, new) == categories(old / "model.hwx", new / "model.hwx") == {"weights"}


def test_real_files_that_differ_in_width():
    found = changes(shared("real/hwx/relu_f37fecd"), shared("real/hwx/relu_a5aced8"))
    wanted = {"ports[image].shape[3]": (16, 77), "ports[probs@output].strides[2]": (64, 192)}
    wanted |= {"tasks[0].input_width": (16, 77), "tasks[0].destination_row_stride": (64, 192)}
    assert {field: (found[field].old, found[field].new) for field in wanted} == wanted
    assert found["tasks[0].l2_source_channel_stride"].category == "layout"
    assert not any("678" in (change.cause or "") for change in found.values())


@pytest.mark.parametrize(
    ("old", "new", "wanted"),
    [
        ("2.5e1", "2.6e1", {"c.attributes.val": "weights"}),
        ("[1, 4]> both", "[1, 5]> both", {"both.shape[1]": "layout"}),
        ("up = relu", "up = tanh", {"up.operation": "structure"}),
        ('"1.2"', '"1.3"', {"build_info[coremlc-version]": "provenance"}),
        ("        write_state", "fp16 k = relu(x = c); write_state", {"k": "structure"}),
        ("2.5e1", "25.00", {"bytes[": "bytes"}),
    ],
)
def test_mil(old, new, wanted):
    found = changes(RICH_MIL.encode(), RICH_MIL.replace(old, new).encode())
    assert [(field[: len(next(iter(wanted)))], change.category) for field, change in found.items()] == [*wanted.items()]


def test_offsets_in_mil_count_bytes_as_saved():
    new = ("\ufeff// é\n" + RICH_MIL.replace("up = relu", "up = tanh")).replace("\n", "\r\n").encode()
    assert new[changes(RICH_MIL.encode(), new)["up.operation"].new_offset :].startswith(b"tensor<fp16, [1, ?]> up")


def test_companions_are_compared(tmp_path):
    old, new = matmul_case(tmp_path / "a", 77), matmul_case(tmp_path / "b", 77)
    next(new.rglob("*.anehash")).write_text("2" * 129)
    write(new / "H13G.bundle/notes", "x")
    assert {field: change.category for field, change in changes(old, new).items()} == {
        "main/main_ane/model.anehash": "unknown",
        "notes": "structure",
    }


def test_two_kinds_cannot_be_compared(tmp_path):
    old, new = write(tmp_path / "a", builders.matmul()), write(tmp_path / "b", builders.hwx())
    assert "one kind" in run("diff", old, new, code=2).stderr


@pytest.mark.parametrize(
    ("field", "category"),
    [("symtab.symbols[3].offset", "structure"), ("symtab.symbols[6].descriptor_offset", "unknown")],
)
def test_a_longer_path_explains_nothing_outside_the_build_info(field, category):
    other = builders.matmul(source="/another/and/longer/path")
    found = changes(builders.matmul(), patched(other, offset_of(other, field), b"\x18"), ignore=["provenance"])
    assert [change.category for change in found.values()] == [category]


def test_a_source_that_cannot_be_read_does_not_stop_the_comparison(tmp_path):
    old, new = matmul_case(tmp_path / "a", 77), matmul_case(tmp_path / "b", 78)
    write(new / "model.mil", "version https://git-lfs.github.com/spec/v1\n")
    result = e5tools.diff(old, new)
    assert {"x.shape[1]", "model.mil"} <= {change.field for change in result.changes}
    assert any("Git LFS" in warning for warning in result.warnings)


def test_the_fields_of_a_file_are_limited(monkeypatch):
    monkeypatch.setattr("e5tools.kinds.e5.facts._SPARE_FIELDS", 50 - len(builders.matmul()))
    with pytest.raises(e5tools.LimitError, match="more fields than bytes"):
        e5tools.diff(builders.matmul(), builders.matmul())
