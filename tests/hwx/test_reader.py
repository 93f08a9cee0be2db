import json
import plistlib
import struct

import pytest
from hypothesis import given
from hypothesis import strategies as st

import e5tools
from e5tools.hwx.plists import parse_net_plist
from tests import builders
from tests.fuzz import targets
from tests.support import as_saved, assert_agrees, patched, run, run_json, shared, shared_names, write

REAL = shared_names("real/hwx/*/model.hwx")


@pytest.mark.parametrize("name", REAL)
def test_real_files_give_their_expected_values(name):
    wanted = json.loads(shared("real/expected.json").read_text())[name.removeprefix("real/")]
    (found,) = run_json("inspect", shared(name))["files"]
    assert_agrees(found, wanted)
    assert len(found["tasks"]) == wanted["task_count"] and not found["warnings"]
    assert not run_json("check", shared(name))["findings"]


@pytest.mark.parametrize("name", REAL)
def test_real_tasks_agree_with_their_ports_and_kernels(name):
    program = e5tools.load(shared(name))
    ports = {port.slot: port for port in program.ports}
    for task in program.tasks:
        registers = task.fields
        for role, side in (("source", "input"), ("destination", "output")):
            port = ports[task.slots[role]]
            assert port.direction == side
            assert (registers[f"{side}_height"], registers[f"{side}_width"]) == port.shape[2:]
            assert (registers[f"{role}_channel_stride"], registers[f"{role}_row_stride"]) == port.strides[1:3]
    constants = [section for segment in program.segments if segment.name == "__TEXT" for section in segment.sections][1]
    assert {constants.offset + r.target for r in program.relocations} == {kernel.offset for kernel in program.kernels}
    assert {(stab.name, stab.shape, stab.strides) for stab in program.stabs} >= {
        (port.name, port.shape, port.strides) for port in program.ports
    }


def test_real_weights_are_shared_among_the_cores():
    kernels = e5tools.load(shared("real/hwx/gemm_aae2e35/model.hwx")).kernels
    assert [(kernel.core, kernel.size) for kernel in kernels] == [(core, 0x8000) for core in range(16)]


@pytest.mark.parametrize("name", [None, "real/hwx/conv_ebc7f83/model.hwx", "real/hwx/mul_macos26_m1/model.hwx"])
def test_truncations_are_refused(name):
    data = shared(name).read_bytes() if name else builders.hwx()
    for size in [*range(300), *range(300, len(data), 97), len(data) - 1]:
        with pytest.raises(e5tools.E5Error):
            e5tools.load(data[:size])


@given(st.integers(0, len(builders.hwx()) - 1), st.binary(min_size=1, max_size=1))
def test_a_changed_byte_raises_nothing_but_our_error(at, value):
    targets.attempt(targets.hwx, patched(builders.hwx(), at, value))


def test_a_chain_that_loops_is_refused():
    second = e5tools.load(builders.hwx()).tasks[1].offset
    with pytest.raises(e5tools.FormatError, match="expected a new task"):
        e5tools.load(patched(builders.hwx(), second + 28, struct.pack("<I", 0x80)))


def test_an_unknown_load_command_is_kept():
    program = e5tools.load(builders.hwx(extra=b"12345678"))
    assert [(command.cmd, command.content) for command in program.unknown_commands] == [(0x77, b"12345678")]
    assert "0x77" in program.warnings[0]


def test_later_generations_are_read_and_labelled(tmp_path):
    path = write(tmp_path / "model.hwx", builders.hwx(subtype=5))
    program = e5tools.load(path)
    assert (program.target, program.task_count, program.ports[0].shape) == ("h14", 2, (1, 3, 1, 77))
    assert not program.tasks[1].verified
    assert program.tasks[1].registers == {
        "input_size": 1 << 16 | 77, "input_depth": 1,
        "input_channels": 3, "output_channels": 5, "output_depth": 7,
    }  # fmt: skip
    assert "not checked on a real file" in run(path).stdout


def test_ports_of_a_later_generation_are_found_without_their_threads():
    data = builders.hwx(subtype=7).replace(struct.pack("<II", 3, 30), struct.pack("<II", 9, 30))
    ports = e5tools.load(data).ports
    assert [(p.name, p.direction, p.strides, p.size) for p in ports] == [
        ("in", "input", (576, 192, 192, 2), 576),
        ("out", "output", (576, 192, 192, 2), 576),
    ]


def test_a_huge_file_is_mapped_and_not_read(tmp_path):
    path = write(tmp_path / "model.hwx", builders.hwx())
    with path.open("r+b") as stream:
        stream.truncate(64 << 30)
    assert e5tools.load(path).task_count == 2


def test_a_net_plist_reads_the_same_however_it_was_saved():
    clean = parse_net_plist(plistlib.dumps(builders.net(), fmt=plistlib.FMT_BINARY))
    assert [(port.name, port.shape) for port in clean] == [("in", (None, 3, 1, 77)), ("out@output", (None, 3, 1, 77))]
    for data in as_saved(plistlib.dumps(builders.net()).decode()):
        assert parse_net_plist(data) == clean


@pytest.mark.parametrize(
    "data", [b"<plist><dict>", b"bplist00junk", plistlib.dumps([]), plistlib.dumps({"Networks": ["n"]})]
)
def test_a_bad_net_plist_is_refused(data):
    with pytest.raises(e5tools.FormatError, match="expected"):
        parse_net_plist(data)
