import numpy as np
import pytest

from e5tools.commands.disasm import disassemble_tasks
from e5tools.commands.weights import weights
from e5tools.hwx.register_file import registers_path
from tests.hwx_programs import ADD, COPY, PORTS, RECORDS, convolution, counted, h14, record_weights
from tests.support import patched, run, shared, write


def arrays(path):
    return {tensor.name: tensor.array().view("<u2") for tensor in weights(path).tensors}


@pytest.mark.parametrize("name", RECORDS)
def test_apples_weights_come_back_bit_for_bit(name):
    weight, bias = record_weights(name)
    found = {key.partition(".")[2]: array for key, array in arrays(shared(f"{name}/model.hwx")).items()}
    assert np.array_equal(np.ravel(found.pop("weight", [])), weight)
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
        ((28, 3, 1, 1), {"lanes": 2}, "tested"),  # the last round is narrower
        ((16, 3, 3, 3), {"lanes": 2, "groups": 2}, "tested"),
        ((12, 1, 3, 3), {"groups": 12}, "tested"),
        ((10, 1, 3, 3), {"groups": 10}, "inferred"),
        ((8, 3, 3, 3), {"lanes": 2, "stride": 2}, "tested"),
        ((8, 3, 5, 3), {"lanes": 2, "stride": 2, "sparse": True}, "tested"),
        ((8, 1, 3, 3), {"groups": 8, "stride": 2, "sparse": True}, "tested"),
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
        ({0xD00: 0x180}, None, "uint8 weights"),
        ({0xD00: 0x82}, None, "does not fit"),
        ({0x0C: 0x1FFFF}, None, "does not fit"),
        ({0x10: 12, 0x1C: 2}, None, "sparse runs"),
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


def test_a_constant_operand_is_a_tensor(tmp_path):
    offsets_and_gains = counted(1, 1, 2, 4)
    task = ADD | PORTS | {0x38: 0x40, 0x34: 0x200, 0x1128: (1, 0), 0x1130: 8}
    found = arrays(write(tmp_path / "a.hwx", h14(task, constants=offsets_and_gains.tobytes())))
    assert list(found) == ["task0.second_source"] and np.array_equal(found["task0.second_source"], offsets_and_gains)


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
    assert [(tensor.name, tensor.array().tobytes()) for tensor in found.tensors] == [("task0.weight", share)]
    (listed,) = disassemble_tasks(data).tasks
    assert [read.role for read in listed.reads] == ["source"] and listed.fields["table_size"] == 128


def test_a_researchers_registers_decide_the_layout(tmp_path):
    registers, constants = convolution(counted(32, 3, 1, 1), lanes=2)
    del registers[0x1C]
    path = write(tmp_path / "a.hwx", h14(registers | PORTS, constants=constants))
    own = write(tmp_path / "my.toml", registers_path().read_text().replace("{ h14-h18 = 3 }", "{ h14-h18 = 1 }"))
    run("weights", path, "--schema", own, "-o", tmp_path / "w.npz")
    with np.load(tmp_path / "w.npz") as found:
        assert np.array_equal(found["task0.weight"].view("<u2"), counted(32, 3, 1, 1))


def h16_convolution(tmp_path, shares, outputs, inputs=2, *, sets_log2=1, lanes_log2=2, more=None):
    """A 1x1 convolution on four cores. A share that is None leaves its core off."""
    task = {0x04: 1, 0x08: 1, 0x0C: inputs, 0x14: 1, 0x18: 1, 0x1C: outputs, 0x3C: sets_log2 << 19, 0x40: lanes_log2}
    task |= {0x4904: 0x103C00, 0x5500: 0x40, 0x5510: (8, 0)}
    for core, share in enumerate(shares):
        task |= {} if share is None else {0x5520 + 4 * core: 1, 0x5560 + 4 * core: 64 * core}
    kernels = b"".join(bytes(b"" if share is None else share).ljust(64, b"\0") for share in shares)
    return write(tmp_path / "a.hwx", h14(task | (more or {}), kernels=kernels, subtype=7, header=(*[0] * 7, 3 << 16)))


def test_later_chips_deal_channels_evenly_to_sets_of_cores(tmp_path):
    weight = counted(5, 2)
    first, second = weight[:3].T.tobytes(), weight[3:].T.tobytes()
    for shares in ([first, first, second, second], [first, None, second, None]):
        assert np.array_equal(arrays(h16_convolution(tmp_path, shares, 5))["task0.weight"].reshape(5, 2), weight)
    (tensor,) = weights(h16_convolution(tmp_path, [first, second, second, second], 5)).tensors
    assert "different shares" in tensor.note


def test_a_lone_output_channel_has_its_bias_in_a_register(tmp_path):
    path = h16_convolution(tmp_path, [counted(2).tobytes()], 1, sets_log2=0, more={0x490C: 0x3400})
    assert {name: array.ravel().tolist() for name, array in arrays(path).items()} == {
        "task0.weight": [1, 2],
        "task0.bias": [0x3400],
    }
    assert disassemble_tasks(path).tasks[0].formula.endswith("w0) + 0.25")


@pytest.mark.parametrize(("config", "masks"), [(0, [0x5555]), (4, [0x1111, 0x1111])])
def test_a_sparse_round_of_one_lane_is_padded(tmp_path, config, masks):
    runs = zip(masks, np.split(counted(8), len(masks)), strict=True)
    body = b"".join(mask.to_bytes(2, "little") + values.tobytes() for mask, values in runs)
    share = len(body).to_bytes(3, "little") + body
    path = h16_convolution(tmp_path, [share], 1, 8, more={0x3C: config, 0x4900: 0x182})
    assert arrays(path)["task0.weight"].ravel().tolist() == [*range(1, 9)]
