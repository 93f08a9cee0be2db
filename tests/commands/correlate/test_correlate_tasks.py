import plistlib
import struct

import pytest

import e5tools
from tests import builders
from tests.builders import fp16
from tests.hwx_programs import COPY, PORTS, convolution, counted, h14, reads, sizes, writes
from tests.support import run, run_json, shared, shared_names, write

WEIGHT, SHAPE = counted(4, 4, 3, 3, start=0x3000), fp16(1, 4, 8, 8)


def case(folder, data, body, weight=WEIGHT):
    blob = f'{fp16(*weight.shape)}(BLOBFILE(path = string("@model_path/w.bin"), offset = uint64(64)))'
    constants = f"{fp16(*weight.shape)} w = const()[val = {blob}];"
    write(folder / "model.mil", builders.program(f"func main<ios18>({SHAPE} x) {{ {constants} {body} }} -> (y);"))
    write(folder / "w.bin", struct.pack("<II56xIIQQ40x", 1, 2, 0xDEADBEEF, 1, weight.nbytes, 128) + weight.tobytes())
    return write(folder / "model.hwx", data)


def conv_case(folder, pad="same", after="relu", weight=WEIGHT):
    registers, constants = convolution(WEIGHT)
    body = f'{SHAPE} t = conv(x = x, weight = w, pad_type = string("{pad}")); {SHAPE} y = {after}(x = t);'
    return case(folder, h14(registers | PORTS | {0xD04: 0x111C00}, constants=constants), body, weight)


def statuses(path):
    found = run_json("correlate", path)
    return [(item["kind"], item["status"]) for item in found["operations"]], [w["status"] for w in found["weights"]]


@pytest.mark.parametrize("name", shared_names("hwx-records/*"))
def test_apples_tasks_match_their_sources(name):
    found = e5tools.correlate(shared(name))
    assert found.ok and {item.status for item in found.operations} - {"copy"} == {"match"}


@pytest.mark.parametrize("name", ["conv_ff52f83", "conv_ebc7f83", "golden_d4d8bd0", "golden_e2184c2", "first_73536a7"])
def test_real_weights_match_the_files_that_their_plists_name(name):
    operations, tensors = statuses(shared(f"real/hwx/{name}"))
    assert {status for _, status in operations} == set(tensors) == {"match"}


def test_a_fused_task_and_its_weights_match(tmp_path):
    assert statuses(conv_case(tmp_path)) == ([("conv", "match"), ("relu", "match")], ["match"])
    (tmp_path / "w.bin").unlink()
    assert statuses(tmp_path)[1] == ["undecided"]


def test_differences_are_told_and_change_no_exit_code(tmp_path):
    weight = WEIGHT.copy()
    weight[2, 1, 0, 0] += 1
    path = conv_case(tmp_path, "valid", "tanh", weight)
    assert statuses(path) == ([("conv", "differs"), ("tanh", "missing"), ("relu", "extra")], ["differs"])
    output = run("correlate", path).stdout
    assert "its padding is 1x1, but the source says 0x0" in output and "1 of 144 values differ" in output


def test_a_convolution_split_by_channels_is_one_operation(tmp_path):
    (first, one), (second, two) = convolution(WEIGHT[:2], cores=2), convolution(WEIGHT[2:], cores=2, base=256)
    data = h14(first | PORTS, second | reads() | writes(5, 1024), constants=one + two)
    path = case(tmp_path, data, f'{SHAPE} y = conv(x = x, weight = w, pad_type = string("same"));')
    assert statuses(path) == ([("conv", "match")], ["match", "match"])


def test_what_has_no_rule_is_undecided(tmp_path):
    path = case(tmp_path, h14(COPY | PORTS | {0x38: 0x60}), f"{SHAPE} t = softmax(x = x); {SHAPE} y = relu(x = t);")
    assert statuses(path)[0] == [("softmax", "undecided"), ("relu", "undecided"), ("unknown", "undecided")]


def status(row=64, **more):
    port = {"Batches": 1, "Channels": 4, "Height": 8, "Width": 8, "Depth": 1, "Type": "Float16"}
    port |= {"BatchStride": 32 * row, "PlaneStride": 8 * row, "RowStride": row} | more
    network = {"Name": "main", "LiveInputList": [port | {"Name": "x"}], "LiveOutputList": [port | {"Name": "y@output"}]}
    return plistlib.dumps({"NetworkStatusList": [network]})


def test_a_real_status_file_against_its_mil():
    for path in (shared("real/status"), shared("real/status/model.hwx.status.plist")):
        found = run_json("correlate", path)["ports"]
        assert [(port["name"], port["status"]) for port in found] == [(n, "match") for n in ("t0", "t1", "t2@output")]


def test_a_status_file_stands_for_either_side(tmp_path):
    path, plist = conv_case(tmp_path), tmp_path / "model.hwx.status.plist"
    for data, against_mil, against_hwx in [(status(), 0, 0), (status(128), 0, 1), (status(Width=9), 1, 1)]:
        run("correlate", write(plist, data), code=against_mil)
        run("correlate", path, "--source", plist, code=against_hwx)
    (tmp_path / "model.mil").unlink()
    assert run_json("correlate", path, code=1)["source_kind"] == "status"
    assert "Width: expected an integer" in run("correlate", write(plist, status(Width="9")), code=2).stderr


@pytest.mark.parametrize(
    ("kind", "value", "word", "status"),
    [
        ("add", 0.5, 0x3C003800, "match"),
        ("add", 8.0, 0x3C003800, "differs"),
        ("sub", 0.5, 0x3C003800, "differs"),
        ("sub", 0.5, 0x3C00B800, "match"),
        ("mul", 0.1, 0x2E660000, "match"),
        ("mul", 2.0, 0x38000000, "differs"),
    ],
)
def test_a_scalar_is_held_against_the_sources(tmp_path, kind, value, word, status):
    tensor = "tensor<fp16, [1, 4, 8, 8]>"
    body = f"fp16 z = const()[val = fp16({value})];\n{tensor} y = {kind}(x = x, y = z);"
    write(tmp_path / "model.mil", f"program(1.3)\n{{\nfunc main<ios18>({tensor} x) {{\n{body}\n}} -> (y);\n}}\n")
    path = write(tmp_path / "model.hwx", h14(sizes() | PORTS | {0x38: 0x20, 0x904: word}))
    assert [operation.status for operation in e5tools.correlate(path).operations] == [status]
