import json

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import e5tools
from e5tools.hwx.register_file import registers_path
from tests.fuzz import targets
from tests.hwx_programs import (
    ADD,
    COPY,
    H16_PORTS,
    H16_SIZES,
    LOOK_UP,
    PLANAR,
    PORTS,
    RECORDS,
    THREE_PORTS,
    convolution,
    h14,
    halves,
    in_l2,
    later,
    reads,
    sizes,
    softmax,
    table,
    two_lines,
    whole_record,
    writes,
)
from tests.support import patched, run, run_json, shared, shared_names, write

X, Z = np.random.default_rng(0).uniform(-2, 2, (2, 1, 4, 8, 8)).astype("<f2").astype(float)
SECOND = {0x1130: 64, 0x1134: 512}


def simulate(tmp_path, data, precision="ane", **inputs):
    return e5tools.simulate(write(tmp_path / "model.hwx", data), inputs or {"x": X}, precision)


def assert_close(found, wanted, tolerance=0.002):
    wanted = np.asarray(wanted, float).ravel()
    assert (np.abs(found.ravel() - wanted) <= tolerance * (np.abs(wanted) + np.abs(wanted).mean())).all()


@pytest.mark.parametrize("name", RECORDS)
def test_apples_programs_compute_what_their_mil_does(tmp_path, name):
    path, generator = whole_record(name, tmp_path), np.random.default_rng(1)
    ports = [port for port in e5tools.load(path).ports if port.direction == "input"]
    inputs = {port.name: generator.standard_normal(port.shape).astype("<f2") for port in ports}
    found = e5tools.simulate(path, inputs, "ane")
    ((output, wanted),) = e5tools.simulate(tmp_path / "model.mil", inputs, "fp32").arrays.items()
    assert found.ok and not any("nothing wrote" in warning for warning in found.warnings)
    assert_close(found.arrays[output], wanted, 0.02)


@pytest.mark.parametrize(("name", "wanted"), [("sigmoid_451e944", 0.95263671875), ("conv_ebc7f83", 18)])
@pytest.mark.parametrize("precision", ["declared", "ane"])
def test_what_a_real_m1_gave(name, wanted, precision):
    path = shared(f"real/hwx/{name}/model.hwx")
    shape = e5tools.load(path).ports[0].shape
    assert (e5tools.simulate(path, {"image": np.full(shape, 3.0)}, precision).arrays["probs"] == wanted).all()


@pytest.mark.parametrize("name", shared_names("real/hwx/*/model.hwx"))
def test_each_real_file_executes(name):
    found = run_json("simulate", shared(name))
    assert found["outputs"] and not found["warnings"] and "@" not in found["outputs"][0]["name"]


def test_the_sums_that_an_m4_gave(tmp_path):
    vectors = json.loads(shared("real/mac-vectors.json").read_text())["vectors"]
    x, weight = (np.array([np.pad(item[key], (0, 64 - len(item[key]))) for item in vectors]) for key in "xw")
    registers, constants = convolution(halves(weight).reshape(-1, 64, 1, 1))
    count = len(vectors)
    registers |= PORTS | sizes(64, count, (1, count)) | {0x111C: 256, 0x1514: 256}
    data = h14(registers, constants=constants, shapes={"x": (1, 64, 1, count), "y": (1, count, 1, count)})
    found = simulate(tmp_path, data, x=x.T).arrays["y"].reshape(count, count)
    assert np.diagonal(found).tolist() == [float(item["result"]) for item in vectors]


@pytest.mark.parametrize(
    ("registers", "wanted"),
    [
        ({0x900: 0xC0000}, X - Z),
        ({0x900: 0x90020}, np.maximum(Z - X, 0)),
        ({0x900: 0xC0000, 0x500: 0x10}, X - np.maximum(Z, 0)),
        ({0x900: 0xC0008}, np.maximum(X, -Z)),
        ({0x900: 0xC0010, 0x904: 0x38000000}, (X - Z) ** 2 / 2),
        ({0x900: 0x80004, 0x34: 0x30}, X * Z[:, :, :1, :1]),
        ({0x900: 0x8000C, 0x34: 0x08}, np.minimum(X[:, :1], Z)),
        ({0x38: 0x40, 0x900: 0xC0000}, (X - Z[:, :, :1, :1]) * Z[:, :, 1:2, :1]),
    ],
)
def test_the_planar_engine(tmp_path, registers, wanted):
    data = h14(ADD | PORTS | SECOND | registers, shapes=THREE_PORTS)
    assert_close(simulate(tmp_path, data, x=X, z=Z).arrays["y"], wanted)


def test_a_reduction_with_its_epsilon_and_root(tmp_path):
    registers = sizes() | PORTS | {0x38: 0x50, 0x900: 0x2010, 0x908: 0x3C003800, 0x90C: 0x3C800000, 0x1514: 64}
    found = simulate(tmp_path, h14(registers, shapes={"x": X.shape, "y": (1, 4, 1, 1)})).arrays["y"]
    assert_close(found, ((X**2).mean((2, 3)) + 0.5) ** -0.5)


@pytest.mark.parametrize(("precision", "tolerance"), [("ane", 0.003), ("declared", 0.003), ("fp32", 0.0005)])
def test_a_softmax_through_l2(tmp_path, precision, tolerance):
    found = simulate(tmp_path, softmax(), precision).arrays["y"]
    assert_close(found, np.exp(X) / np.exp(X).sum(1), tolerance)
    assert found.dtype == (np.float32 if precision == "fp32" else np.float16)


@pytest.mark.parametrize(
    "options", [{}, {"groups": 2}, {"groups": 4}, {"stride": 2, "sparse": True, "lanes": 2, "cores": 2}]
)
def test_a_convolution_against_plain_loops(tmp_path, options):
    groups, stride, generator = options.get("groups", 1), options.get("stride", 1), np.random.default_rng(2)
    weight, bias = (generator.uniform(-1, 1, shape).astype("<f2") for shape in ((4, 4 // groups, 3, 3), 4))
    registers, constants = convolution(halves(weight), halves(bias), **{"cores": 2} | options)
    side, padded = 8 // stride, np.pad(X[0], [(0, 0), (1, 1), (1, 1)])
    wanted = np.empty((4, side, side))
    for channel, row, column in np.ndindex(wanted.shape):
        inputs = np.split(padded, groups)[channel * groups // 4]
        wanted[channel, row, column] = (inputs[:, row * stride :, column * stride :][:, :3, :3] * weight[channel]).sum()
    data = h14(
        registers | PORTS | {0x1514: 64 * side}, constants=constants, shapes={"x": X.shape, "y": (1, 4, side, side)}
    )
    assert_close(simulate(tmp_path, data).arrays["y"], wanted + bias[:, None, None])


@pytest.mark.parametrize(("rows", "cores"), [(4, 2), (8, 2), (5, 2), (6, 2), (3, 1)])
def test_a_batch_of_weights_that_an_earlier_task_computed(tmp_path, rows, cores):
    """The first task writes z in the layout of weights, with two lanes. The last round may leave some unused."""
    x, z = X.reshape(2, 4, 4, 8), Z.ravel()[: 8 * rows].reshape(2, rows, 1, 4)
    first = sizes(rows, rows, (1, 4)) | reads(6) | writes(3) | {0x28: 0x10002, 0x38: 0x20, 0x1520: 0x2002031}
    first |= {0x111C: 64, 0x1124: 64 * rows, 0x1514: 64, 0x151C: 512}
    second, _ = convolution(halves(np.zeros((2 * cores, 4, 1, 1))), lanes=2, cores=cores)
    second |= PORTS | sizes(4, rows, (4, 8)) | {0x111C: 256, 0x1124: 1024, 0x1514: 256, 0x151C: 256 * rows}
    second |= {0x28: 0x10002, 0x38: 1 << 29, 0x1908: (3, 0), 0x1910: 512, 0x1914: 64 * cores}
    shapes = {"x": x.shape, "z": z.shape, "y": (2, rows, 4, 8)}
    found = simulate(tmp_path, h14(first, second, shapes=shapes), x=x, z=z)
    assert_close(found.arrays["y"], np.einsum("boi,bihw->bohw", z[:, :, 0], x))
    assert not found.warnings
    with pytest.raises(e5tools.E5Error, match="nothing wrote: 2 output channels of its kernel"):
        simulate(tmp_path, h14(first | sizes(rows - 1, rows - 1, (1, 4)), second, shapes=shapes), x=x, z=z)


@pytest.mark.parametrize(
    ("content", "formula", "wanted"),
    [
        (two_lines(0.125), "leaky_relu(x, 0.125)", np.maximum(X, X / 8)),
        (two_lines(1, 0.5), "clip(x, 0.5, inf)", np.maximum(X, 0.5)),
        (two_lines(1, -1, 1.5), "clip(x, -1, 1.5)", np.clip(X, -1, 1.5)),
        (two_lines(0.5, -1), "table(x)", np.where(X <= -1, -1, np.maximum(X, X / 2))),
    ],
    ids=["leaky relu", "maximum", "clip", "neither"],
)
def test_a_table_of_two_lines_is_exact(tmp_path, content, formula, wanted):
    data = h14(LOOK_UP | PORTS, constants=content)
    assert np.array_equal(simulate(tmp_path, data).arrays["y"], wanted)
    assert e5tools.disassemble_tasks(data).tasks[0].formula == f"t0 = {formula}"


def test_a_power_is_a_logarithm_a_product_and_an_exponential(tmp_path):
    log = table(lambda x: np.log2(x + 0.5), 6, (0, np.inf), (-np.inf, 0), mode=0xC9)
    product = LOOK_UP | sizes(8, 4) | {0x28: 0x2C001, 0xD04: 0x121C0A, 0x1A00: (1, 128)}
    data = h14(
        COPY | reads(6) | in_l2("result", 0, 32, 128),
        LOOK_UP | reads() | in_l2("result", 16, 32, 128),
        product | in_l2("source", 0, 16, 128) | writes(),
        shapes=THREE_PORTS,
        constants=log + table(np.exp2, 5, (-25, 16), (0, np.inf), mode=10),
    )
    x = (np.abs(X) + 0.25).astype("<f2").astype(float)
    assert_close(simulate(tmp_path, data, x=x, z=Z).arrays["y"], x**Z, 0.004)
    assert e5tools.disassemble_tasks(data).tasks[1].formula == "t1 = log2(x)"


@pytest.mark.parametrize(
    ("registers", "wanted"),
    [
        ({0x900: 0x42}, np.abs(X).max((2, 3))),
        ({0x900: 0x3010}, np.sqrt((X**2).sum((2, 3)))),
        (sizes(side=(4, 8)) | {0x04: 2, 0x18: 2, 0x1120: 256}, X.sum((2, 3))),
        ({0x530: 0x141}, X.sum((2, 3))),
    ],
    ids=["largest magnitude", "norm", "with a depth", "a result that passes through L2"],
)
def test_further_reductions(tmp_path, registers, wanted):
    task = sizes() | PORTS | {0x38: 0x50, 0x1514: 64} | registers
    found = simulate(tmp_path, h14(task, shapes={"x": X.shape, "y": (1, 4, 1, 1)}))
    assert_close(found.arrays["y"], wanted)
    assert not found.warnings


def test_a_result_that_is_assumed_to_stay_in_l2_is_named_only_where_it_is_read(tmp_path):
    first = COPY | PORTS | {0x530: 1} | in_l2("result", 0)
    assert not simulate(tmp_path, h14(first)).warnings
    (warning,) = simulate(tmp_path, h14(first, COPY | in_l2("source", 0) | writes())).warnings
    assert warning.startswith("task 1") and "the destination of task 0 stays in L2" in warning


def test_an_interleaved_source_stays_in_l2_without_its_interleave(tmp_path):
    spill = COPY | reads() | writes(3) | {0x1520: 0x4002031, 0x530: 0x402}
    reload = COPY | reads(3) | {0x1150: 0x4002031, 0x504: 0x401} | in_l2("source", 0) | in_l2("result", 0x1000)
    found = simulate(tmp_path, h14(spill, reload, COPY | in_l2("source", 0) | writes()))
    assert np.array_equal(found.arrays["y"], X) and not found.warnings


def test_h13_has_the_bit_of_computed_weights_too(tmp_path):
    e5tools.patch(shared("real/hwx/conv_ebc7f83/model.hwx"), ["tasks[0].kernel_aligned=1"], tmp_path / "a.hwx")
    assert e5tools.simulate(tmp_path / "a.hwx").ok


def test_computed_weights_without_strides_follow_each_other(tmp_path):
    """So H13 has them. One core takes two rounds of two lanes."""
    registers, _ = convolution(halves(np.zeros((4, 4, 1, 1))), lanes=2, cores=1)
    first = sizes(4, 4, (1, 4)) | {0x38: 0x20, 0x1520: 0x2002031} | reads(6) | writes(3) | {0x111C: 64, 0x1514: 16}
    data = h14(first, registers | PORTS | {0x1908: (3, 0)}, shapes=THREE_PORTS | {"z": (1, 4, 1, 4)})
    found = simulate(tmp_path, data, x=X, z=Z[0, :, 0, :4])
    assert_close(found.arrays["y"], np.einsum("oi,ihw->ohw", Z[0, :, 0, :4], X[0]))
    assert not found.warnings


H16_SECOND = {0x3C: 0x30, 0x4D04: 1, 0x4D28: (6, 0), 0x4D30: 64, 0x4D34: 512}
HALVES = {0x0C: 2, 0x1C: 2, 0x24: 2, 0x4D24: 1024, 0x511C: 1024}


@pytest.mark.parametrize(
    ("registers", "wanted"),
    [
        ({0x3C: 0x20, 0x4500: 0x1C0}, np.abs(X)),
        (H16_SECOND | {0x4500: 0x80000, 0x48: 0x30}, X + Z[:, :, :1, :1]),
        (H16_SECOND | {0x4500: 0x80004, 0x48: 0x80}, X * Z[:, :1]),
        (H16_SECOND | HALVES | {0x4500: 0xC0000}, X - np.tile(Z[:, :2], (1, 2, 1, 1))),
        (
            H16_SECOND | {0x3C: 0x40, 0x4500: 0x80000, 0x48: 0x200},
            (X + Z[0, 0, 0, :4, None, None]) * Z[0, 0, 1, :4, None, None],
        ),
    ],
    ids=["abs", "one value for each channel", "one channel", "a batch", "offset and gain"],
)
def test_the_planar_engine_of_an_m4(tmp_path, registers, wanted):
    found = simulate(tmp_path, later(H16_SIZES | H16_PORTS | registers, shapes=THREE_PORTS), x=X, z=Z)
    assert_close(found.arrays["y"], wanted)
    assert not found.warnings


def test_the_abs_of_h14_is_not_an_m4s(tmp_path):
    with pytest.raises(e5tools.E5Error, match="task 0 has planar_condition=1"):
        simulate(tmp_path, later(H16_SIZES | H16_PORTS | {0x3C: 0x20, 0x4500: 0x40}))


def test_a_reduction_on_an_m4_runs_and_says_that_it_is_not_checked(tmp_path):
    task = H16_SIZES | H16_PORTS | {0x3C: 0x50, 0x4500: 0x2010, 0x450C: 0x3F000000, 0x4514: 0x3C800000, 0x5114: 64}
    found = simulate(tmp_path, later(task, shapes={"x": X.shape, "y": (1, 4, 1, 1)}))
    assert_close(found.arrays["y"], ((X**2).mean((2, 3)) + 0.5) ** -0.5)
    assert "task 0 rests on what has not been checked" in found.warnings[0] and "final_scale" in found.warnings[0]


@pytest.mark.parametrize(("port", "word"), [("x", {0x4D68: 0x1003103}), ("y", {0x5138: 0x1303103})])
def test_an_fp32_port_is_converted_by_its_dma(tmp_path, port, word):
    found = simulate(tmp_path, later(H16_SIZES | H16_PORTS | {0x3C: 0x20, 0x4508: 0x40000000} | word, fp32=port))
    assert np.array_equal(found.arrays["y"], 2 * X)
    assert found.arrays["y"].dtype == (np.float32 if port == "y" else np.float16)


def test_ties_round_away_from_zero(tmp_path):
    data = h14(ADD | PORTS | SECOND, shapes=THREE_PORTS)
    assert (simulate(tmp_path, data, x=X * 0 + 2048, z=X * 0 + 1).arrays["y"] == 2050).all()


def test_a_large_array_goes_through_a_table_as_a_small_one_does(tmp_path):
    content, x = table(np.square, lines=(-16, -64, 16, -64)), np.resize(X * 5, (1, 4, 1024, 32))
    large = LOOK_UP | PORTS | sizes(side=(1024, 32)) | {0x111C: 0x10000, 0x1514: 0x10000}
    found = simulate(tmp_path, h14(large, constants=content, shapes=dict.fromkeys("xy", x.shape)), x=x).arrays["y"]
    small = simulate(tmp_path, h14(LOOK_UP | PORTS, constants=content), x=X * 5).arrays["y"]
    assert np.array_equal(found.ravel()[:256], small.ravel())
    assert_close(small, (X * 5) ** 2, 0.03)


def test_patch_and_then_simulate_shows_what_a_field_does(tmp_path):
    path = write(tmp_path / "a.hwx", h14(COPY | PORTS))
    e5tools.patch(path, ["tasks[0].nonlinear_mode=relu", "tasks[0].post_scale=-2.0"], tmp_path / "b.hwx")
    assert np.array_equal(e5tools.simulate(tmp_path / "b.hwx", {"x": X[0]}).arrays["y"], np.maximum(-2 * X, 0))


def test_an_fp32_scalar_of_an_m4_can_be_patched(tmp_path):
    path = shared("hwx-later/h16_binary_add_c64_constant_scalar/model.hwx")
    e5tools.patch(path, ["tasks[0].planar_bias=-4.0"], tmp_path / "b.hwx")
    assert (e5tools.simulate(tmp_path / "b.hwx", {"x": np.ones(64)}).arrays["y"] == -3).all()
    changes = {change.field: change.note for change in e5tools.diff(path, tmp_path / "b.hwx").changes}
    assert changes["tasks[0].planar_bias"] == "0.5 -> -4"


def test_int8_saturates_and_comes_back(tmp_path):
    planar = sizes() | {0x38: 0x20}
    quantize = planar | reads() | in_l2("result", 0) | {0x08: 0x1A, 0x904: 0x56400000}
    dequantize = planar | writes() | in_l2("source", 0) | {0x08: 0x29, 0x904: 0x38000000}
    found = simulate(tmp_path, h14(quantize, dequantize))
    assert np.array_equal(found.arrays["y"], np.clip(np.rint(100 * X), -128, 127) / 2)
    assert any("int8" in line for line in found.not_modelled)


@pytest.mark.parametrize(
    ("registers", "wanted"),
    [
        (COPY | {0xD04: 0x101C09}, "task 0 has op_mode=1"),
        (COPY | {0xD04: 0x100A0C}, "binary_point=10"),
        (COPY | {0xD10: 0x13C00}, "post_right_shift=1"),
        (COPY | {0x28: 0x1C001}, "multiply_elements=1"),
        (COPY | {0x08: 0x28}, "input_format=0"),
        (COPY | {0x1150: 0x1003002}, "source_format=0x1003002"),
        (COPY | {0x1150: 0x1002030}, "source_format=0x1002030"),
        (LOOK_UP | {0x1A14: 64}, "table_size=64"),
        (COPY | {0x7000: 1}, "reg_0x7000=0x1"),
        (sizes() | {0x38: 0x20, 0x908: 0x40000000}, "pre_scale=2"),
        (sizes() | {0x38: 0x20, 0x908: 0}, "pre_scale=0"),
        (LOOK_UP, "table has the mode 0x0 and the spacing 255"),
        (LOOK_UP | {0x1A00: (1, 64)}, "table does not lie within the constants"),
        (COPY | {0x1110: (4, 1 << 31)}, "its source reaches from 0x80000000"),
        (COPY | {0x1114: 1}, "its source reaches from 0x100000000"),
        (COPY | {0x1514: 0xFFFFFFC0}, "but y has 0x800 bytes"),
        (COPY | {0x1110: (1, 0)}, "but constants has 0x80 bytes"),
        (COPY | {0x1508: (1, 0)}, "writes into the constants"),
        (COPY | {0x1110: (9, 0)}, "no buffer that is known (slot 9)"),
        (COPY | {0x1110: (4, 1)}, "not a multiple"),
        (COPY | {0x1514: 0}, "overlap"),
        (COPY | sizes(0x1FFFF, 0x1FFFF, (0x7FFF, 1)) | dict.fromkeys((0x1118, 0x111C, 0x1510, 0x1514), 0), "limit"),
        (COPY | {0x1100: 0}, "task 0 reads bytes that nothing wrote: 256 of the 256 elements of its source, at L2+0x0"),
        (COPY | {0x1110: (4, 2)}, "nothing wrote: 32 of the 256"),
        (COPY | sizes(2, 2), "no task writes 128 of the 256 elements of y"),
    ],
)
def test_what_stops_a_run_is_named(tmp_path, registers, wanted):
    path = write(tmp_path / "a.hwx", h14(PORTS | registers, constants=bytes(82) + b"\xff" + bytes(45)))
    error = run("simulate", path, code=2).stderr
    assert wanted in error and str(path) in error


def test_unwritten_bytes_that_no_output_needs_are_a_warning(tmp_path):
    found = simulate(tmp_path, h14(COPY | in_l2("source", 0) | in_l2("result", 0x1000), COPY | PORTS))
    assert found.ok and "task 0 reads bytes that nothing wrote" in found.warnings[0]


@pytest.mark.parametrize(("field", "wanted"), [("shape[1]", "do not fit its size"), ("size", "over the limit")])
def test_a_port_cannot_make_us_allocate(tmp_path, field, wanted):
    e5tools.patch(h14(COPY | PORTS), {f"ports[x].{field}": 1 << 31}, tmp_path / "a.hwx")
    assert wanted in run("simulate", tmp_path / "a.hwx", code=2).stderr


def test_a_researcher_can_declare_a_bit_harmless(tmp_path):
    path = write(tmp_path / "a.hwx", h14(COPY | PORTS | {0x7000: 1}))
    added = "\n[registers.mine.knob]\nat = { h14 = 0x7000 }\nharmless = 1\n"
    own = write(tmp_path / "my.toml", registers_path().read_text() + added)
    assert "reg_0x7000=0x1" in run("simulate", path, code=2).stderr
    assert run_json("simulate", path, "--schema", own)["precision"] == "ane"


def test_an_overflow_names_its_task_and_values_can_be_kept(tmp_path):
    square = PLANAR | {0x900: 0x80004} | in_l2("source", 0) | in_l2("second", 0) | writes()
    path = write(tmp_path / "a.hwx", h14(COPY | reads() | in_l2("result", 0), square))
    found = e5tools.simulate(path, {"x": X * 0 + 300}, keep="t0")
    assert [(item.name, item.kind, item.count) for item in found.overflows] == [("t1", "mul", 256)]
    assert found.verdict == "failed" and (found.arrays["t0"] == 300).all()
    assert "procedures main" in run("simulate", path, "--function", "other", code=2).stderr


SEED = softmax()


@settings(max_examples=40)
@given(st.integers(0x4000, len(SEED) - 1), st.binary(min_size=1, max_size=1))
def test_a_changed_byte_raises_nothing_but_our_error(at, value):
    targets.attempt(targets.execute, patched(SEED, at, value))
