import json
import pickle
import struct

import numpy as np
import pytest

import e5tools
from e5tools.commands.disasm import disassemble_tasks
from tests import builders
from tests.hwx_programs import (
    ADD,
    COPY,
    LOOK_UP,
    PLANAR,
    PORTS,
    RECORDS,
    THREE_PORTS,
    convolution,
    counted,
    h14,
    in_l2,
    reads,
    sizes,
    softmax,
    table,
    writes,
)
from tests.support import SAMPLES, run, run_json, shared, shared_names, write


def lines(data):
    return [task.description for task in disassemble_tasks(data).tasks]


@pytest.mark.parametrize("name", shared_names("hwx-records/*"))
def test_apples_tasks_say_what_their_source_does(name):
    wanted = json.loads(shared(f"{name}/record.json").read_text())["expected"]
    (found,) = run_json("inspect", shared(f"{name}/model.hwx"))["files"]
    kind = {"matmul": "conv", wanted["activation"]: "copy"}.get(wanted["operation"], wanted["operation"])
    (operation,) = [task["operation"] for task in found["tasks"] if task["operation"]["kind"] == kind]
    for key in wanted.keys() & {"activation", "kernel", "stride", "padding", "groups", "bias", "axes"}:
        assert operation[key] == wanted[key], key
    operands = [operand for task in found["tasks"] for operand in task["reads"] + task["writes"]]
    shapes = {operand["port"]: operand["shape"] for operand in operands if operand["port"]}
    assert shapes == {port["name"]: port["shape"] for port in found["ports"]}
    assert all(read["port"] or read["writers"] for task in found["tasks"] for read in task["reads"])
    assert not operation["unexplained"] and not e5tools.check(shared(f"{name}/model.hwx")).findings


@pytest.mark.parametrize(
    ("name", "wanted"),
    [
        ("real/hwx/sigmoid_451e944", ["copy, sigmoid: image [1, 1, 1, 77] -> probs@output [1, 1, 1, 77]"]),
        ("real/hwx/mul", ["mul: image [1, 64, 1, 1], image2 [1, 64, 1, 1] -> probs [1, 64, 1, 1]"]),
        (
            "hwx-records/h13_matmul_m1_k256_n512_ty1",
            [
                "copy, transposed: x [1, 1, 1, 256] -> L2 [1, 256, 1, 1]",
                "conv 1x1, transposed: L2 (task 0) [1, 256, 1, 1] -> product [1, 1, 1, 512]",
            ],
        ),
    ],
)
def test_descriptions_of_apples_tasks(name, wanted):
    assert lines(shared(name)) == wanted


def test_a_diff_of_two_activations_names_them():
    found = {
        c.field: c for c in e5tools.diff(shared("real/hwx/relu_a5aced8"), shared("real/hwx/sigmoid_451e944")).changes
    }
    assert found["tasks[0].nonlinear_mode"].note == "relu -> table"
    assert found["tasks[0].operation"].new.startswith("copy, sigmoid")
    assert not any("reg_0x" in field for field in found)


def test_a_convolution_with_all_its_traits():
    registers, constants = convolution(counted(16, 2, 3, 3), counted(16), groups=4, stride=2)
    data = h14(registers | PORTS | {0xD04: 0x111C10}, constants=constants)
    assert lines(data) == ["conv 3x3 stride 2 groups 4 + bias, relu: x [1, 8, 8, 8] -> y [1, 16, 4, 4]"]


def test_a_batch_is_not_taken_for_groups():
    registers, constants = convolution(counted(4, 4, 1, 1))
    data = h14(
        registers | PORTS | {0x28: 0x10002, 0x1124: 2048}, shapes=dict.fromkeys("xy", (2, 4, 8, 8)), constants=constants
    )
    assert lines(data) == ["conv 1x1: x [2, 4, 8, 8] -> y [2, 4, 8, 8]"]


def test_the_size_of_a_batch_covers_one_item(tmp_path):
    path = write(tmp_path / "model.hwx", h14(COPY | PORTS | {0x28: 0x14002}, shapes=dict.fromkeys("xy", (2, 4, 8, 8))))
    shape = builders.fp16(2, 4, 8, 8)
    write(tmp_path / "model.mil", builders.program(builders.mil({"x": shape}, {"y": shape})))
    assert not e5tools.check(path).findings and e5tools.correlate(path).ok


@pytest.mark.parametrize(
    ("registers", "wanted"),
    [
        (ADD, "add"),
        (ADD | {0x900: 0xC0020}, "sub, relu"),
        (ADD | {0x500: 1}, "add (also sets input_relu=1)"),
        (ADD | {0x900: 0x80010}, "square"),
        (ADD | {0x900: 0x8001C}, "unknown"),
        (ADD | {0x900: 0x80040}, "unknown"),  # a condition on two sources
        (ADD | {0x900: 0x80400}, "add (also sets planar_config.unnamed_bits=0x400)"),
        (ADD | {0x904: 0x38000000}, "add * 0.5"),
        (sizes() | {0x38: 0x20, 0x904: 0x38000000}, "mul 0.5"),
        (sizes() | {0x38: 0x20, 0x904: 0x3C00B800}, "add -0.5"),
        (sizes() | {0x38: 0x50}, "reduce_sum"),
        (sizes() | {0x38: 0x50, 0x90C: 0x3C800000}, "reduce_mean"),
        (sizes() | {0x38: 0x50, 0x90C: 0x3F000000}, "reduce_sum * 0.5"),
        (sizes() | {0x38: 0x50, 0x900: 3}, "unknown"),
        (sizes(out=(4, 4)) | {0x38: 0x50}, "unknown"),
        (sizes() | {0x38: 0x50, 0x20: 0x5000A082}, "unknown"),  # a window of 2x2
        (sizes() | {0x38: 0x70}, "unknown"),
        (COPY | {0xD10: 0x3000}, "copy * 0.125"),
        (COPY | {0xD0C: 1 << 16}, "copy (also sets accumulator_bias_shift=1)"),
        (COPY | {0xD04: 0x121C0C, 0x19E4: 1}, "copy, table"),
        (COPY | {0xD04: 0x101C09}, "unknown"),
        (COPY | {0x10: 1}, "unknown"),
        (COPY | {0xD04: 0x101C08, 0xD0C: 0x3800}, "copy + 0.5"),  # a sum of one channel
        (COPY | {0xD04: 0x101C0A}, "unknown"),  # a product without multiply_elements
        ({address: word for address, word in COPY.items() if address != 0x38}, "copy"),
        (sizes(), "unknown"),
    ],
)
def test_only_what_the_registers_establish_is_said(registers, wanted):
    (line,) = lines(h14(registers | PORTS, shapes=THREE_PORTS, constants=bytes(range(128))))
    assert line.partition(":")[0] == wanted


def test_a_reduction_covers_the_depth():
    registers = sizes(1, 1, (16, 4)) | {0x04: 2, 0x18: 2, 0x38: 0x50, 0x90C: 0x3C000000}
    found = e5tools.load(h14(registers | reads())).tasks[0].operation
    assert (found.kind, found.output_shape, found.axes) == ("reduce_mean", (1, 1, 1, 1, 1), (2, 3, 4))


def test_an_omitted_register_has_its_default_and_not_the_last_value():
    second = {address: word for address, word in COPY.items() if address not in (0x0C, 0x10)}
    assert [task.fields["input_channels"] for task in e5tools.load(h14(COPY, second)).tasks] == [4, 16]
    changes = e5tools.diff(h14(COPY), h14(second)).changes
    change = next(change for change in changes if change.field == "tasks[0].input_channels")
    assert (change.old, change.new, change.new_offset) == (4, 16, None)


def test_tasks_are_joined_through_scratch_and_l2():
    half = COPY | sizes(2, 2) | reads()
    tasks = [
        half | writes(3),
        half | writes(3, 1024),
        COPY | reads(3) | {0x534: 0x100, 0x538: 16},
        COPY | reads() | writes(3),
        ADD | reads(3) | writes() | {0x504: 0, 0x51C: 0x100},
    ]
    found = disassemble_tasks(h14(*tasks)).tasks
    assert [[(read.place, read.writers) for read in task.reads] for task in found[2:]] == [
        [("scratch", (0, 1))], [("port", ())], [("scratch", (3,)), ("L2", (2,))],
    ]  # fmt: skip


def test_weights_from_scratch_are_an_operand():
    registers, _ = convolution(counted(4, 4, 1, 1))
    data = h14(COPY | reads() | writes(3), registers | PORTS | {0x1908: (3, 0)})
    assert lines(data)[1] == "conv 1x1: x [1, 4, 8, 8], kernel scratch (task 0) -> y [1, 4, 8, 8]"


def test_a_longer_header_is_stepped_over():
    (task,) = e5tools.load(h14(COPY | PORTS, header=(*[0] * 6, 3, 7))).tasks
    assert (len(task.header), task.operation.kind, task.slots) == (9, "copy", {"source": 4, "destination": 5})


def test_what_no_sample_of_a_chip_shows_is_labelled(tmp_path):
    common = {0x04: 8, 0x08: 8, 0x0C: 4, 0x14: 8, 0x18: 8, 0x1C: 4, 0x3C: 0x30, 0x4500: 0x80004}
    common |= {0x4D18: (4, 0), 0x4D30: (6, 0), 0x5110: (5, 0)}
    data = h14(common, common | {0x4500: 0x80024}, shapes=THREE_PORTS, subtype=10, header=(0,) * 8)
    output = run("disasm", write(tmp_path / "a.hwx", data)).stdout
    assert "task 0: mul: x [1, 4, 8, 8], z [1, 4, 8, 8] -> y [1, 4, 8, 8]\n" in output
    assert "z [1, 4, 8, 8] -> y [1, 4, 8, 8]  [read]" in output and "not checked on a real file" in output
    assert "not checked: the meaning of planar_relu on h18" in output


@pytest.mark.parametrize("name", RECORDS)
def test_each_of_apples_tasks_is_understood(name):
    for task in disassemble_tasks(shared(f"{name}/model.hwx")).tasks:
        operation = task.operation
        assert operation.kind != "unknown" and operation.activation != "table" and operation.standing == "tested"
        assert not operation.unexplained and "?" not in task.description + task.formula


def formulas(source):
    return [task.formula for task in disassemble_tasks(source).tasks]


SOFTMAX = [
    "t0 = max(x, axis=C)",
    "t1 = (x - t0) * 1.44238",
    "t2 = exp2(t1)",
    "t3 = 1 / sum(t2, axis=C)",
    "t4 = t3 * t2",
]


@pytest.mark.parametrize(
    ("name", "wanted"),
    [
        ("chains/h14_softmax_a1_1x32x4x4", SOFTMAX),
        (
            "chains/h13_chain_pair_ln_gelu_d256_s64",
            [
                "t0 = mean(x, axis=W)",
                "t1 = rsqrt(mean((-t0 + x)^2, axis=W) + 1.00136e-05)",
                "t2 = (x - t0) * t1",
                "t3 = gelu(t2)",
            ],
        ),
        ("later/h16_binary_real_div_1x64x8x8", ["t0 = 1 / z", "t1 = x * t0"]),
        ("later/h16_binary_add_c64_constant_scalar", ["t0 = x + 0.5"]),
        ("later/h16_boundary_quantize_fp16_to_int8", ["t0 = int8(x * 8)"]),
        ("later/h16_conv_sweep_pw_c16_o16_256x256", ["t0 = relu(conv(x, w0) + b0)"]),
    ],
)
def test_apples_programs_read_as_arithmetic(name, wanted):
    assert formulas(shared(f"hwx-{name}/model.hwx")) == wanted


def test_a_softmax_reads_as_one_although_its_tables_have_other_hashes(tmp_path):
    assert formulas(softmax()) == SOFTMAX
    assert "\n".join(f"  {line}" for line in SOFTMAX) in run("disasm", write(tmp_path / "a.hwx", softmax())).stdout


def test_data_that_stayed_in_l2_has_its_writer():
    first, second, *_ = disassemble_tasks(softmax()).tasks
    assert (first.reads[0].l2_copy.offset, first.reads[0].strides) == (0x1000, (0, 512, 64, 2))
    assert [(read.place, read.dtype, read.shape, read.writers) for read in second.reads] == [
        ("L2", "fp16", (1, 4, 8, 8), (0,)),
        ("L2", "fp16", (1, 1, 8, 8), (0,)),
    ]


def test_a_writer_of_the_gaps_between_rows_is_no_writer():
    one, other = (COPY | reads() | in_l2("result", base, 32, 128) for base in (0, 16))
    last = PLANAR | {0x900: 0xC0000} | in_l2("source", 0, 32, 128) | in_l2("second", 16, 32, 128) | writes()
    assert formulas(h14(one, other, last))[2] == "t2 = t0 - t1"


@pytest.mark.parametrize(
    ("content", "wanted"),
    [
        (table(np.tanh, 3, (0, 4), (0, 1), mode=0x60), "tanh"),
        (table(np.sqrt, 4, (0, np.inf), (0, np.inf), mode=0xC5), "sqrt"),
        (table(np.abs, lines=(-1, 0, 1, 0)), "table"),
        (table(np.tanh, mode=0x1F), "table"),
    ],
    ids=["tanh", "sqrt", "abs", "an unknown mode"],
)
def test_a_table_is_named_by_what_it_computes(content, wanted):
    assert formulas(h14(LOOK_UP | PORTS, constants=content)) == [f"t0 = {wanted}(x)"]


def test_the_listing_has_each_word_with_its_standing_and_default():
    (task,) = disassemble_tasks(h14(COPY | PORTS | {0x7000: 9, 0xD04: 0x40101C0C})).tasks
    words = {word.name: word for word in task.words}
    assert (words["mac_config"].unnamed_bits, words["reg_0x7000"].unnamed_bits) == (0x40000000, 9)
    assert (words["convolution"].offset, words["convolution"].default_standing) == (None, "tested")
    assert {(field.name, field.label, field.standing) for field in words["mac_config"].fields} >= {
        ("op_mode", "copy", "tested"),
        ("matrix_bias", None, "read"),
    }


def test_disasm_lists_every_field_under_the_description(tmp_path):
    path = write(tmp_path / "model.hwx", h14(COPY | PORTS | {0x7000: 9}, ADD | PORTS, shapes=THREE_PORTS))
    before, _, after = run("disasm", tmp_path, "--task", 0).stdout.partition(
        "task 0: copy (also sets reg_0x7000=0x9): x"
    )
    fields = run_json("disasm", path)["tasks"][0]["fields"]
    assert all(f"{name}={value}" in after for name, value in fields.items()) and len(fields) > 50
    assert "reg_0x7000=9" in after and "task 1" not in before + after
    assert "a task below 2" in run("disasm", path, "--task", 2, code=2).stderr


def test_disasm_says_what_else_needs(tmp_path):
    assert "--symbol" in run("disasm", write(tmp_path / "a", struct.pack("<I28x", 0xFEEDFACF)), code=2).stderr
    assert "expected an HWX, found an E5" in run("disasm", SAMPLES / "mixed", code=2).stderr


def test_a_task_of_a_mapped_file_can_be_pickled(tmp_path):
    (task,) = e5tools.load(write(tmp_path / "a.hwx", h14(COPY | PORTS, constants=bytes(1 << 20)))).tasks
    assert pickle.loads(pickle.dumps(task)).operation == task.operation
