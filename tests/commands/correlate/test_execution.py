import plistlib
import shutil

import numpy as np
import pytest

import e5tools
from tests import builders
from tests.builders import fp16
from tests.hwx_programs import (
    ADD,
    COPY,
    LOOK_UP,
    PORTS,
    RECORDS,
    THREE_PORTS,
    convolution,
    h14,
    halves,
    reads,
    record_weights,
    sizes,
    softmax,
    table,
    two_lines,
    weight_file,
    whole_record,
    writes,
)
from tests.support import run, run_json, shared, write

WEIGHT, SHAPE = halves(np.random.default_rng(0).uniform(-1, 1, (4, 4, 3, 3))), fp16(1, 4, 8, 8)
CONV = 'conv(x = x, weight = w, pad_type = string("same"))'


def case(folder, data, *calls, inputs="x", weight=None):
    """A program beside a source that makes these calls. The last result is `y`, and the one before it is `t`."""
    lines = [f"{SHAPE} {name} = {call};" for name, call in zip("sty"[-len(calls) :], calls, strict=True)]
    if weight is not None:
        blob = f'{fp16(*weight.shape)}(BLOBFILE(path = string("@model_path/w.bin"), offset = uint64(64)))'
        lines.insert(0, f"{fp16(*weight.shape)} w = const()[val = {blob}];")
        write(folder / "w.bin", weight_file(weight)[0])
    ports = ", ".join(f"{SHAPE} {name}" for name in inputs)
    write(folder / "model.mil", builders.program(f"func main<ios18>({ports}) {{ {' '.join(lines)} }} -> (y);"))
    return write(folder / "model.hwx", data)


def conv_case(folder, first=CONV, after="relu", weight=WEIGHT):
    registers, constants = convolution(WEIGHT)
    data = h14(registers | PORTS | {0xD04: 0x111C00}, constants=constants)
    return case(folder, data, first, f"{after}(x = t)", weight=weight)


def statuses(path, code=0):
    found = run_json("correlate", path, code=code)
    assert found["execution"]["status"] == ("equivalent", "differs", "undecided")[code]
    return [(item["kind"], item["status"]) for item in found["operations"]], [w["status"] for w in found["weights"]]


@pytest.mark.parametrize("name", RECORDS)
def test_apples_programs_are_equivalent_to_their_sources(tmp_path, name):
    operations, tensors = statuses(whole_record(name, tmp_path))
    assert {status for _, status in operations} - {"copy"} == {"match"} and set(tensors) <= {"match"}


@pytest.mark.parametrize("name", RECORDS)
def test_one_changed_weight_differs(tmp_path, name):
    def change(weight):
        weight[-len(weight) // 3] = halves(weight.view("<f2")[-len(weight) // 3] + 0.5)
        return weight

    if len(record_weights(name)[0]):
        found = e5tools.correlate(whole_record(name, tmp_path, change))
        assert found.execution.status == "differs" and found.weights[0].note.startswith("1 of")
    else:
        assert not e5tools.correlate(shared(name)).weights


@pytest.mark.parametrize(
    ("name", "old", "new", "operation"),
    [
        ("records/h14_binary_sub_1x64x1x1", "x = x, y = z", "x = z, y = x", "y"),
        ("records/h14_binary_sub_1x64x1x1", "y = z", "y = x", "y"),
        ("records/h14_binary_add_1x1x1x1", "add(", "maximum(", "y"),
        ("records/h14_unary_sigmoid_c64", "sigmoid(", "tanh(", "y"),
        ("records/h14_unary_relu_c64", "relu(", "relu6(", "y"),
        ("records/h14_reduce_mean_axes_2_3", "reduce_mean(", "reduce_sum(", "y"),
        ("records/h14_conv_probe_k3_c64_n64_s16_st2_g1_bias0_same", '"same"', '"same_lower"', "y"),
        ("chains/h14_softmax_a1_1x32x4x4", "int32(1)", "int32(2)", "y"),
        ("chains/h14_layer_norm_ax1_1x32x4x4", "0.00001", "0.0001", "y"),
        ("chains/h13_chain_pair_ln_gelu_d256_s64", "EXACT", "SIGMOID_APPROXIMATION", "g2"),
        ("chains/h14_chain_attn_s64_dh64", "x = q, y = k", "x = k, y = v", "m1"),
        ("chains/h14_chain_attn_s64_dh64", "x = p2", "x = m1", "s3"),
        ("chains/h14_chain_attn_s64_dh64", "= mul(", "= add(", "p2"),
        ("chains/h14_chain_attn_s64_dh64", "y = v", "y = k", "m4"),
        ("later/h16_binary_real_div_1x64x8x8", "x = x, y = z", "x = z, y = x", "y"),
        ("later/h16_binary_add_c64_constant_scalar", "0x1p-1", "0x1.1p-1", "y"),
        ("later/h16_boundary_quantize_fp16_to_int8", "0x1p-3", "0x1.1p-3", "y"),
        ("later/h16_matmul_m64_k256_n256_ty1", "bool(true)", "bool(false)", "product"),
    ],
)
def test_a_changed_source_differs_at_the_changed_operation(tmp_path, name, old, new, operation):
    path = whole_record(f"hwx-{name}", tmp_path)
    text = (tmp_path / "model.mil").read_text()
    assert old in text
    write(tmp_path / "model.mil", text.replace(old, new))
    found = run_json("correlate", path, code=1)["execution"]
    assert (found["status"], found["operation"]) == ("differs", operation) and f" {operation}" in found["reason"]


@pytest.mark.parametrize("name", ["conv_ff52f83", "conv_ebc7f83", "golden_d4d8bd0", "golden_e2184c2", "first_73536a7"])
def test_real_weights_match_the_files_that_their_plists_name(name):
    operations, tensors = statuses(shared(f"real/hwx/{name}"))
    assert {status for _, status in operations} == set(tensors) == {"match"}


@pytest.mark.parametrize(("unit", "code"), [("ReLU", 0), ("Sigmoid", 1), ("Tanh", 2), ("Other", 2)])
def test_a_net_plist_is_run_as_far_as_its_units_are_known(tmp_path, unit, code):
    items = {"x": {"InputChannels": 4, "InputHeight": 8, "InputWidth": 8}, "y@output": {"Bottom": "a b"}}
    items |= {"a b": {"Type": "Neuron", "Bottom": "x", "Params": {"Type": unit}}}
    net = {"Networks": ["main"], "main": {"Inputs": ["x"], "Units": ["a b"], "Outputs": ["y@output"], **items}}
    write(tmp_path / "net.plist", plistlib.dumps(net))
    output = run("correlate", write(tmp_path / "model.hwx", h14(COPY | PORTS | {0xD04: 0x111C0C})), code=code).stdout
    assert f"{unit} a b: " in output or f"the {unit} unit a b computes is not known" in output


def test_a_real_program_against_a_plist_with_another_weight(tmp_path):
    folder = shutil.copytree(shared("real/hwx/conv_ebc7f83"), tmp_path / "case", copy_function=shutil.copyfile)
    write(folder / "twos.weights", halves([2] * 8 + [3]).tobytes())
    assert statuses(folder, 1) == ([("Conv", "differs")], ["differs"])


@pytest.mark.parametrize(
    ("word", "calls", "wanted"),
    [
        (0xC0000, ["sub(x = x, y = z)"], ["match"]),
        (0xC0000, ["sub(x = z, y = x)"], ["differs"]),
        (0xC0000, ["sub(x = x, y = x)"], ["differs"]),
        (0x80020, ["add(x = z, y = x)", "relu(x = t)"], ["match", "match"]),
        (0x80020, ["relu(x = x)", "add(x = t, y = z)"], ["differs", "undecided"]),
        (0x80000, ["add(x = x, y = z)", "relu(x = t)"], ["match", "missing"]),
        (0x80020, ["add(x = x, y = z)"], ["differs"]),
    ],
)
def test_operands_and_the_order_of_operations_count(tmp_path, word, calls, wanted):
    path = case(
        tmp_path, h14(ADD | PORTS | {0x900: word, 0x1130: 64, 0x1134: 512}, shapes=THREE_PORTS), *calls, inputs="xz"
    )
    assert [status for _, status in statuses(path, int(set(wanted) != {"match"}))[0]] == wanted


def test_a_value_that_equals_an_input_by_chance_does_not_hide_the_task(tmp_path):
    path = whole_record("hwx-records/h14_binary_add_1x1x1x1", tmp_path)
    source = tmp_path / "model.mil"
    source.write_text(
        source.read_text().replace(" y = add(x = x", f" n = relu(x = x); {fp16(1, 1, 1, 1)} y = add(x = n")
    )
    assert statuses(path, 1)[0][-1] == ("add", "differs")


def test_a_last_task_that_changes_nothing_still_belongs_to_the_output(tmp_path):
    relu = COPY | {0xD04: 0x111C0C}
    path = case(tmp_path, h14(relu | reads() | writes(3), relu | reads(3) | writes()), "relu(x = x)")
    assert [(item.status, item.tasks) for item in e5tools.correlate(path).operations] == [("match", (0, 1))]


@pytest.mark.parametrize(("slope", "code"), [(0.125, 0), (0.135, 1)])
def test_an_exact_table_is_given_no_room(tmp_path, slope, code):
    data = h14(LOOK_UP | PORTS, constants=two_lines(0.125))
    statuses(case(tmp_path, data, f"leaky_relu(x = x, alpha = fp16({slope}))"), code)


def test_the_steps_of_a_softmax_belong_to_it(tmp_path):
    (operation,) = e5tools.correlate(case(tmp_path, softmax(), "softmax(x = x, axis = int32(1))")).operations
    assert (operation.status, operation.tasks) == ("match", (0, 1, 2, 3, 4))
    found = e5tools.correlate(case(tmp_path, softmax(), "softmax(x = x, axis = int32(3))"))
    assert (found.ok, found.verdict, found.execution.tasks) == (False, "failed", (0, 1, 2, 3, 4))


def test_without_the_weights_all_else_is_compared(tmp_path):
    assert statuses(conv_case(tmp_path)) == ([("conv", "match"), ("relu", "match")], ["match"])
    (tmp_path / "w.bin").unlink()
    assert statuses(tmp_path, 2) == ([("conv", "match"), ("relu", "match")], ["undecided"])
    assert "weights (w) were not compared, because the weight file" in e5tools.correlate(tmp_path).not_judged[0]


@pytest.mark.parametrize(
    ("first", "after", "code", "operation"),
    [
        (CONV, "sigmoid(x = t)", 1, "y"),
        (CONV, "identity(x = t)", 1, "y"),
        (CONV.replace("same", "custom")[:-1] + ", pad = tensor<int32, [4]>([2, 0, 2, 0]))", "relu(x = t)", 1, "t"),
        (CONV, "mul(x = t, y = fp16(2))", 2, "y"),  # The compiler may have folded this into the weights.
        ("mul(x = x, y = fp16(2))", CONV.replace("x = x", "x = t"), 2, "t"),
        ("tanh(x = x)", CONV.replace("x = x", "x = t"), 1, "t"),
        ("reverse(x = w)", CONV.replace("= w", "= t"), 2, "y"),
    ],
)
def test_without_the_weights_only_what_no_weights_could_explain_differs(tmp_path, first, after, code, operation):
    path = case(tmp_path, conv_case(tmp_path).read_bytes(), first, after, weight=WEIGHT)
    text = (tmp_path / "model.mil").read_text()
    write(tmp_path / "model.mil", text.replace(f"{SHAPE} t = reverse", f"{fp16(4, 4, 3, 3)} t = reverse"))
    (tmp_path / "w.bin").unlink()
    found = run_json("correlate", path, code=code)
    assert found["execution"]["operation"] == operation and "(w) were not compared" in found["execution"]["reason"]
    assert [weight["status"] for weight in found["weights"]] == ["undecided"]


def test_a_changed_weight_is_counted(tmp_path):
    weight = WEIGHT.copy()
    weight[2, 1, 0, 0] ^= 0x8000
    path = conv_case(tmp_path, weight=weight)
    assert statuses(path, 1) == ([("conv", "differs"), ("relu", "undecided")], ["differs"])
    output = run("correlate", path, code=1).stdout
    assert "differs, no task produces the value of conv t" in output and "1 of 144 values differ" in output


def test_a_factor_that_the_compiler_folded_into_the_weights_is_no_difference(tmp_path):
    registers, constants = convolution(halves(WEIGHT.view("<f2") * np.float32(0.3)))
    path = case(tmp_path, h14(registers | PORTS, constants=constants), CONV, "mul(x = t, y = fp16(0.3))", weight=WEIGHT)
    assert statuses(path) == ([("conv", "match"), ("mul", "match")], ["differs"])


@pytest.mark.parametrize("order", [1, -1])
def test_a_convolution_split_by_channels_is_one_operation(tmp_path, order):
    (first, one), (second, two) = convolution(WEIGHT[:2], cores=2), convolution(WEIGHT[2:], cores=2, base=256)
    data = h14(*[first | PORTS, second | reads() | writes(5, 1024)][::order], constants=one + two)
    assert statuses(case(tmp_path, data, CONV, weight=WEIGHT)) == ([("conv", "match")], ["match", "match"])


@pytest.mark.parametrize(
    ("registers", "call", "reason"),
    [
        (COPY | {0x38: 0x70}, "relu(x = x)", "task 0 has task_type=7"),
        (COPY, "no_such_operation(x = x)", "no_such_operation"),
        (sizes() | {0x38: 0x20, 0x904: 0x40003C00}, "relu(x = x)", "planar_scale multiplies before planar_bias"),
        (COPY | {0x1110: (3, 0)}, "relu(x = x)", "reads bytes that nothing wrote"),
    ],
)
def test_what_rests_on_the_unknown_is_undecided(tmp_path, registers, call, reason):
    path = case(tmp_path, h14(PORTS | registers), call)
    assert {status for _, status in statuses(path, 2)[0]} <= {"undecided", "copy"}
    assert reason in e5tools.correlate(path).execution.reason


@pytest.mark.parametrize(("slope", "code"), [(0.125, 0), (0.14, 2), (0.5, 1)])
def test_a_table_that_is_not_recognised_is_given_room(tmp_path, slope, code):
    leaky = table(lambda x: np.maximum(x, x / 8), lines=(0.125, 0, 1, 0))
    path = case(tmp_path, h14(LOOK_UP | PORTS, constants=leaky), f"leaky_relu(x = x, alpha = fp16({slope}))")
    assert statuses(path, code)[0] == [("leaky_relu", ("match", "differs", "undecided")[code])]


@pytest.mark.parametrize(
    ("kind", "value", "word", "code"),
    [
        ("add", 0.5, 0x3C003800, 0),
        ("add", 8.0, 0x3C003800, 1),
        ("sub", 0.5, 0x3C003800, 1),
        ("sub", 0.5, 0x3C00B800, 0),
        ("mul", 0.1, 0x2E660000, 0),
        ("real_div", 10.0, 0x2E660000, 0),
        ("mul", 0.51, 0x38000000, 1),
    ],
)
def test_a_scalar_is_held_against_the_sources(tmp_path, kind, value, word, code):
    path = case(tmp_path, h14(sizes() | PORTS | {0x38: 0x20, 0x904: word}), f"{kind}(x = x, y = fp16({value}))")
    assert statuses(path, code)[0] == [(kind, "differs" if code else "match")]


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


def deep_case(folder, depth, wrong=None):
    """A chain of convolutions with relu. The compiler has folded a factor into each, and rounded the product."""
    generator, tasks, constants, arrays, lines = np.random.default_rng(3), [], b"", [], []
    for layer in range(depth):
        weight = np.abs(generator.uniform(-1, 1, (4, 4, 3, 3))) * generator.choice([-1, 1, 1], (4, 4, 3, 3))
        arrays.append((weight / weight.sum((1, 2, 3), keepdims=True) / 0.7).astype("<f2"))
        registers, packed = convolution(halves(arrays[-1] * np.float32(0.7)), base=len(constants))
        source = reads(3, 2048 * (layer % 2)) if layer else reads()
        result = writes() if layer == depth - 1 else writes(3, 2048 * (1 - layer % 2))
        tasks.append(registers | source | result | {0xD04: 0x111C00})
        constants += packed
    data, offsets = weight_file(*arrays)
    for layer, offset in enumerate(offsets):
        blob = f'{fp16(4, 4, 3, 3)}(BLOBFILE(path = string("@model_path/w.bin"), offset = uint64({offset})))'
        given = f"r{layer - 1}" if layer else "x"
        lines.append(f"""{fp16(4, 4, 3, 3)} w{layer} = const()[val = {blob}];
            {SHAPE} c{layer} = conv(x = {given}, weight = w{layer}, pad_type = string("same"));
            {SHAPE} m{layer} = mul(x = c{layer}, y = fp16({0.8 if layer == wrong else 0.7}));
            {SHAPE} r{layer} = relu(x = m{layer});""")
    write(folder / "w.bin", data)
    body = f"{' '.join(lines)} {SHAPE} y = identity(x = r{depth - 1});"
    write(folder / "model.mil", builders.program(f"func main<ios18>({SHAPE} x) {{ {body} }} -> (y);"))
    return write(folder / "model.hwx", h14(*tasks, constants=constants))


def test_rounding_that_adds_up_over_many_layers_is_no_difference(tmp_path):
    assert e5tools.correlate(deep_case(tmp_path, 12)).execution.status == "equivalent"
    assert "may come from rounding" in e5tools.correlate(deep_case(tmp_path, 100)).execution.reason
    found = e5tools.correlate(deep_case(tmp_path, 12, wrong=7)).execution
    assert (found.status, found.operation, found.tasks[0]) == ("differs", "c7", 7)
