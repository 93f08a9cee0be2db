import json

import numpy as np
import pytest

from e5tools.commands.disasm import disassemble_tasks
from e5tools.commands.weights import weights
from e5tools.hwx.register_file import registers_path
from tests.hwx_programs import COPY, PORTS, convolution, counted, h14
from tests.support import patched, run, shared, shared_names, write


def arrays(path):
    return {tensor.name: tensor.array().view("<u2") for tensor in weights(path).tensors}


@pytest.mark.parametrize("name", shared_names("hwx-records/*"))
def test_apples_weights_come_back_bit_for_bit(name):
    rule = json.loads(shared(f"{name}/record.json").read_text()).get("weights")
    found = {key.partition(".")[2]: array for key, array in arrays(shared(f"{name}/model.hwx")).items()}
    if rule is None:
        assert not found
        return
    count, biases = np.prod(rule["shape"]), rule["bias_count"]
    if rule["rule"] == "index":
        weight, bias = counted(count), counted(biases, start=count + 1)
    else:
        weight = np.concatenate([[rule["head"].get(str(n), 0) for n in range(64)], np.full(count - 64, rule["fill"])])
        bias = weight[:biases]
    assert found["weight"].shape == (*rule["shape"], 1, 1)[:4]
    assert np.array_equal(found.pop("weight").ravel(), weight)
    assert np.array_equal(found.pop("bias", []), bias) and not found


@pytest.mark.parametrize(
    ("name", "weight", "bias"),
    [
        ("conv_ff52f83", counted(3, 3, 1, 1, start=0), None),
        ("conv_ebc7f83", np.full((3, 3, 1, 1), 0x4000), None),
        ("golden_d4d8bd0", np.full((2, 3, 1, 1), 0x4200), None),
        ("first_73536a7", np.zeros((2, 3, 1, 1)), [0x3C00] * 2),
    ],
)
def test_real_weights(name, weight, bias):
    found = arrays(shared(f"real/hwx/{name}/model.hwx"))
    assert np.array_equal(found["task0.weight"], weight) and np.array_equal(found.get("task0.bias"), bias)


@pytest.mark.parametrize(
    ("shape", "options", "standing"),
    [
        ((16, 5, 3, 2), {"lanes": 4}, "tested"),
        ((28, 3, 1, 1), {"lanes": 2}, "read"),  # the last round is narrower
        ((16, 3, 3, 3), {"lanes": 2, "groups": 2}, "tested"),
        ((12, 1, 3, 3), {"groups": 12}, "tested"),
        ((10, 1, 3, 3), {"groups": 10}, "inferred"),
        ((8, 3, 3, 3), {"lanes": 2, "stride": 2}, "tested"),
        ((8, 3, 5, 3), {"lanes": 2, "stride": 2, "sparse": True}, "tested"),
        ((8, 1, 3, 3), {"groups": 8, "stride": 2, "sparse": True}, "inferred"),
        ((8, 3, 1, 1), {"lanes": 2, "table": bytes(range(128))}, "tested"),
    ],
)
def test_weights_that_are_all_different(tmp_path, shape, options, standing):
    weight, bias = counted(*shape), counted(shape[0], start=0x7000)
    registers, constants = convolution(weight, bias, base=64, **options)
    path = write(tmp_path / "a.hwx", h14(COPY, registers | PORTS, constants=bytes(64) + constants))
    run("weights", path, "-o", tmp_path / "w.npz")
    with np.load(tmp_path / "w.npz") as found:
        assert sorted(found) == ["task1.bias", "task1.weight"]
        assert np.array_equal(found["task1.weight"].view("<u2"), weight)
        assert np.array_equal(found["task1.bias"].view("<u2"), bias)
    assert {tensor.standing for tensor in weights(path).tensors} == {standing}


@pytest.mark.parametrize(
    ("change", "at", "why"),
    [
        ({0xD00: 0x186}, None, "a palette"),
        ({0xD00: 0x180}, None, "int8 weights"),
        ({0xD00: 0x82}, None, "does not fit"),
        ({0x0C: 0x1FFFF}, None, "does not fit"),
        ({0x10: 12, 0x1C: 2}, None, "how 12 channels are dealt"),
        ({0xD04: 0x101C05}, None, "not known to be a convolution"),
        ({}, 3, "sparse runs"),
        ({0x20: 0x500140C4}, None, None),
    ],
)
def test_a_layout_that_is_not_established_is_given_as_bytes(tmp_path, change, at, why):
    registers, constants = convolution(counted(8, 3, 4, 4), lanes=2, stride=2, sparse=True)
    constants = constants if at is None else patched(constants, at, b"\0")
    (tensor,) = weights(write(tmp_path / "a.hwx", h14(registers | PORTS | change, constants=constants))).tensors
    assert (tensor.name, tensor.encoding, tensor.array().tobytes()) == ("task0.raw", "raw", constants)
    assert (why or "not padded") in tensor.note


def test_nothing_in_the_constants_is_passed_over(tmp_path):
    registers, constants = convolution(counted(4, 4, 1, 1))
    tasks = registers, registers, registers | {0x1908: (3, 0)}
    found = weights(write(tmp_path / "a.hwx", h14(*tasks, constants=constants + b"rest")))
    assert [tensor.name for tensor in found.tensors] == ["task0.weight", "task1.weight", "constants.raw"]
    assert found.tensors[2].array().tobytes() == b"rest" and found.stored_bytes == len(constants) + 4
    assert found.warnings == ("the weights of task 2 are computed at run time",)


@pytest.mark.parametrize(("subtype", "stream", "base"), [(7, 0x5610, 0x5618), (10, 0x562C, 0x5638)])
def test_later_chips_keep_kernels_and_tables_in_a_segment_of_their_own(tmp_path, subtype, stream, base):
    share, table = b"w" * 64, b"t" * 128
    task = {0x04: 1, 0x08: 1, 0x0C: 32, 0x14: 1, 0x18: 1, 0x1C: 1, 0x3C: 0, 0x4904: 0x123C00, 0x5500: 0x40}
    task |= {0x5510: (8, 0), 0x5520: 1, 0x55A0: 64, stream: 1, stream + 4: 128, base: (8, 64)}
    data = h14(task, constants=bytes(512), kernels=share + table, subtype=subtype, header=(0,) * 8)
    found = weights(write(tmp_path / "a.hwx", data))
    assert [(tensor.name, tensor.array().tobytes()) for tensor in found.tensors] == [("task0.raw", share)]
    (listed,) = disassemble_tasks(data).tasks
    assert [read.role for read in listed.reads] == ["source"] and listed.fields["table_size"] == 128


def test_a_researchers_registers_decide_the_layout(tmp_path):
    registers, constants = convolution(counted(32, 3, 1, 1), lanes=2)
    del registers[0x1C]
    path = write(tmp_path / "a.hwx", h14(registers | PORTS, constants=constants))
    own = write(tmp_path / "my.toml", registers_path().read_text().replace("{ h14-h15 = 3 }", "{ h14-h15 = 1 }"))
    run("weights", path, "--schema", own, "-o", tmp_path / "w.npz")
    with np.load(tmp_path / "w.npz") as found:
        assert np.array_equal(found["task0.weight"].view("<u2"), counted(32, 3, 1, 1))
