import dataclasses
import json
import pickle
import struct

import pytest
from hypothesis import given
from hypothesis import strategies as st

import e5tools
from e5tools.e5.schema import schema_path
from tests import builders, flatc
from tests.builders import offset_of, shared_symbols
from tests.fuzz import targets
from tests.support import assert_agrees, patched, run, run_json, shared, shared_names, write

CASES = shared_names("e5-cases/*.e5")


@pytest.mark.parametrize("name", CASES)
def test_independent_files_give_their_expected_values(name):
    path = shared(name)
    wanted = json.loads(path.with_suffix(".json").read_text(encoding="utf-8"))
    (found,) = run_json("inspect", path)["files"]
    assert_agrees(found, wanted)
    assert found["build_info"] == wanted["build_info"]


def test_what_is_unknown_is_kept_with_a_warning():
    program = e5tools.load(shared("e5-cases/unusual.e5"))
    assert (program.platform.id, program.platform.chip) == (0x9999, None)
    assert (program.operands[3].dtype, program.operands[3].dtype_code) == (None, (7, 5))
    assert [operation.backend for operation in program.operations] == ["gpu", "cpu"]
    assert all(any(word in warning for warning in program.warnings) for word in ("0x9999", "77", "(7, 5)"))
    later = shared("e5-cases/later_version.e5")
    assert "version 0.3" in e5tools.load(later).warnings[0]
    assert e5tools.raw_tree(later).tree["header"]["slot_9"]["value"] == 0xABCD


@pytest.mark.parametrize("section", [("ulong", "uint"), ("uint", "ulong")])
@pytest.mark.parametrize(
    "symbol",
    [("uint", "uint", "ulong"), ("uint", "ulong", "ubyte"), ("ulong", "uint", "ushort"), ("ulong", "uint", "uint")],
)
def test_every_open_layout_reads_the_same(tmp_path, section, symbol):
    """flatc writes the outer tables again with other widths, and in an order of its own."""
    text = schema_path().read_text()
    value = flatc.to_json(tmp_path, schema_path(), builders.matmul())
    for old, new in {
        "type: uint (id: 1": f"type: {section[0]} (id: 1",
        "permissions: uint": f"permissions: {section[1]}",
        "enum SymbolType : uint": f"enum SymbolType : {symbol[0]}",
        "section: uint": f"section: {symbol[1]}",
        "slot_3: ubyte": f"slot_3: {symbol[2]}",
    }.items():
        assert old in text
        text = text.replace(old, new)
    data = flatc.from_json(tmp_path, write(tmp_path / "other.fbs", text), value)
    # With the widths that our writer chose, flatc makes the very same bytes.
    assert (data == builders.matmul()) == ((*section, *symbol) == ("uint", "ulong", "uint", "uint", "ulong"))
    assert e5tools.load(data) == dataclasses.replace(e5tools.load(builders.matmul()), data=data)


def test_the_high_half_of_a_wide_field_is_shown_and_does_not_change_the_reading():
    data = builders.matmul()
    data = patched(data, offset_of(data, "sections[0].permissions") + 4, b"\7")
    assert e5tools.raw_tree(data).tree["sections"][0]["permissions"] == 7 << 32 | 1
    assert e5tools.load(data).operands == e5tools.load(builders.matmul()).operands


def test_a_tensor_may_be_called_build_info():
    program = e5tools.load(
        builders.e5(builders.function([builders.tensor("build_info", 2)], [builders.tensor("y", 2)]))
    )
    assert [operand.name for operand in program.operands] == ["build_info", "y"]
    assert program.build_info["espressoc-version"] == "1.0"


def test_strides_are_signed():
    data = patched(
        builders.matmul(), offset_of(builders.matmul(), "x.desc.strides[0]", "vector"), struct.pack("<q", -192)
    )
    assert e5tools.load(data).operands[0].strides == (-192, 2)


def test_a_program_is_frozen_and_can_be_pickled():
    program = e5tools.load(builders.matmul())
    with pytest.raises(dataclasses.FrozenInstanceError):
        program.operands[0].size = 1
    with pytest.raises(TypeError):
        program.build_info["key"] = "value"
    assert pickle.loads(pickle.dumps(program)) == program
    assert len({program, e5tools.load(bytearray(builders.matmul()))}) == 1


@pytest.mark.parametrize("name", [None, *CASES])
def test_every_truncation_is_refused(name):
    data = shared(name).read_bytes() if name else builders.matmul()
    for size in range(len(data)):
        with pytest.raises(e5tools.E5Error):
            e5tools.load(data[:size])
    for size in range(0, len(data), 7):
        with pytest.raises(e5tools.E5Error):
            e5tools.raw_tree(data[:size])


@given(st.data())
def test_a_changed_byte_raises_nothing_but_our_error(data):
    original = builders.matmul()
    at, value = data.draw(st.integers(0, len(original) - 1)), data.draw(st.binary(min_size=1, max_size=1))
    targets.attempt(targets.e5, patched(original, at, value))


def test_an_error_names_the_file_the_offset_and_the_field(tmp_path):
    at = offset_of(builders.matmul(), "x.desc.shape", "length")
    path = write(tmp_path / "bad.e5", patched(builders.matmul(), at, b"\xff\xff"))
    assert (
        f"{path}: offset {at:#x}: x.desc.shape: expected a length of at most 2, found 65535" in run(path, code=2).stderr
    )


def test_attributes_of_a_cast_are_never_a_reason_to_refuse():
    data = builders.e5(builders.function([builders.tensor("x", 2)], [builders.tensor("y", 2)], kinds=("Cast",)))
    program = e5tools.load(patched(data, offset_of(data, "main__Op0_Cast__op_attrs", "length"), b"\xff\xff"))
    assert program.operations[0].kind == "Cast"
    assert "has no record that can be read" in program.warnings[0]


@pytest.mark.parametrize("read", [e5tools.load, e5tools.raw_tree, e5tools.byte_map])
def test_a_small_file_that_decodes_to_gigabytes_is_refused(read):
    with pytest.raises(e5tools.LimitError, match="decodes to over"):
        read(shared_symbols(30_000, 100_000))


def test_a_file_over_the_size_limit_is_refused(tmp_path):
    path = write(tmp_path / "huge.e5", builders.matmul())
    with path.open("r+b") as stream:
        stream.truncate((64 << 20) + 1)
    with pytest.raises(e5tools.LimitError, match="64 MiB"):
        e5tools.load(path)


def test_a_large_honest_file_is_within_the_limits():
    functions = [
        builders.function([builders.tensor("x", n + 1, 8)], [builders.tensor("y", 8)], f"f{n}") for n in range(700)
    ]
    data = builders.e5(*functions)
    assert len(data) > 900_000
    assert e5tools.load(data).operands[-2].shape == (700, 8)


@pytest.mark.parametrize("parser", ["native", "construct", "kaitai"])
def test_no_record_is_read_at_a_block_or_a_frame_whatever_their_type(parser):
    data = patched(builders.matmul(), offset_of(builders.matmul(), "symtab.symbols[5].type"), b"\0")
    data = patched(data, offset_of(data, "symtab.symbols[3].type"), b"\2")
    assert e5tools.load(data).functions == e5tools.load(builders.matmul()).functions
    assert e5tools.raw_tree(data, parser=parser).tree["symtab"]["symbols"][3]["type"] == 2
