"""`run` and `sweep --run`, against stand-ins that compute for real through the buffers."""

import plistlib

import numpy as np
import pytest

from e5tools.apple.evaluation import _compare, expected_outputs, make_inputs, operation_count
from e5tools.apple.worker import Refusal
from e5tools.apple.worker.surfaces import Layout
from e5tools.commands.run import run_model
from e5tools.commands.sweep import run_sweep
from e5tools.commands.sweep.operations import OPERATIONS
from e5tools.mil.graph import Graph
from e5tools.mil.parser import parse_mil
from e5tools.models.corpus import read_corpus
from tests.mock_libraries import TWO_INPUTS
from tests.support import run, run_json, shared, write

BACKENDS = pytest.mark.parametrize("backend", ["e5rt", "inmemory"])


@pytest.fixture
def opened(monkeypatch):
    """Spares the process that only looks for symbols."""
    monkeypatch.setattr("e5tools.apple.backends.AppleBackend.open", lambda self, to_run: {})


def model(mocks, backend="e5rt", text=TWO_INPUTS):
    mocks.espresso([]) if backend == "e5rt" else mocks.ane()
    return mocks.model(text)


@BACKENDS
def test_given_inputs_reach_their_ports_and_the_outputs_come_back(mocks, tmp_path, backend):
    folder, generator = model(mocks, backend), np.random.default_rng(0)
    z, b = generator.normal(size=(3, 77)), generator.integers(-9, 9, (1, 3, 5))
    np.save(tmp_path / "z.npy", np.asfortranarray(z.astype(">f8")))
    np.save(tmp_path / "b.npy", b)
    inputs = ("--input", f"z={tmp_path / 'z.npy'}", "--input", f"b={tmp_path / 'b.npy'}")
    result = run_json("run", folder, "--backend", backend, *inputs, "-o", tmp_path / "out.npz")
    weights = np.fromfile(folder / "weights/weight.bin", "<f2", offset=128).reshape(5, 77)
    with np.load(tmp_path / "out.npz") as saved:
        np.testing.assert_allclose(saved["product"], z @ weights.T, atol=0.005)
        np.testing.assert_allclose(saved["file"], z @ weights.T - b[0], atol=0.01)
    times = result["measurements"]
    assert times["tflops"] == pytest.approx((2 * 3 * 77 * 5 + 3 * 5) / times["run_ms"] / 1e9, rel=1e-4)
    assert result["checked"] and times["load_ms"] > 0 and not mocks.litter


def test_without_symbol_arrays_a_surface_is_bound_by_its_position(mocks, opened):
    mocks.set(fault="no symbols")
    assert run_model(model(mocks, "inmemory"), backend="inmemory").checked


STATEFUL = """\
program(1.3)
{
    func main<ios18>(tensor<fp16, [3, 5]> x, state<tensor<fp16, [3, 5]>> total, tensor<fp16, [1]> gain) {
        tensor<fp16, [3, 5]> before = read_state(input = total)[name = string("before")];
        tensor<fp16, [3, 5]> after = add(x = before, y = x)[name = string("after")];
        write_state(data = after, input = total)[name = string("write")];
        tensor<fp16, [3, 5]> y = mul(x = after, y = gain)[name = string("y")];
    } -> (y);
}
"""


@pytest.mark.parametrize("start", [None, 100])
def test_parameters_and_states_get_surfaces_and_each_run_starts_from_the_same_state(mocks, opened, start):
    x = np.arange(15).reshape(3, 5)
    inputs = {"x": x, "gain": [2], **({"total": np.full((3, 5), start)} if start else {})}
    result = run_model(model(mocks, "inmemory", STATEFUL), backend="inmemory", inputs=inputs)
    after = x + (start or 0)
    assert {item.name: item.array.tolist() for item in result.outputs} == {
        "total": after.tolist(),
        "y": (2 * after).tolist(),
    }
    assert result.ok and result.measurements["states.total.RowStride"] == 64


def test_a_parameter_of_one_int32_takes_four_bytes():
    layout = Layout({"name": "n", "shape": [1], "item_size": 4}, {"Name": "n", "Type": "Int32"})
    assert (layout.size, layout.row, list(layout.rows())) == (4, 4, [0])


def test_neither_the_load_nor_the_warm_up_nor_one_slow_run_is_the_time_of_a_run(mocks, opened):
    mocks.set(slow_start=1)
    times = run_model(model(mocks), runs=3).measurements
    assert times["load_ms"] >= 20 and times["run_ms"] < 60


@pytest.mark.parametrize(
    ("backend", "fault", "message"),
    [
        ("e5rt", "wrong", "product differs from numpy's result"),
        ("e5rt", "lazy", "left 1 of the 15 elements of product unwritten"),
        ("e5rt", "stale", "left 15 of the 15"),
        ("e5rt", "padded", "expected z to be dense, in 462 bytes, but the runtime gives it 576"),
        ("e5rt", "unloadable", "compute_operation_with_options returned 13"),
        ("e5rt", "run crash", "crashed with SIGABRT in e5rt_execution_stream_execute_sync"),
        ("inmemory", "stale", "left 15 of the 15"),
        ("inmemory", "interleaved", "are interleaved"),
    ],
)
def test_a_run_that_goes_wrong_is_no_measurement(mocks, opened, backend, fault, message):
    mocks.set(fault=fault)
    result = run_json("run", model(mocks, backend), "--backend", backend, code=1)
    assert message in result["message"] and result["measurements"] == {} and not mocks.litter


def test_a_refused_second_compile_costs_no_measurement(mocks, opened):
    mocks.set(fault="once")
    result = run_model(model(mocks, "inmemory"), backend="inmemory")
    assert result.checked and result.measurements["run_ms"] and "no repeated_compile_ms" in result.message


def test_any_operation_is_checked_but_only_known_work_is_counted(mocks, opened):
    said = run("run", model(mocks, text=TWO_INPUTS.replace("sub(x = product, y = b)", "abs(x = b)"))).stdout
    assert "agree with numpy's result" in said and "median" in said and "TFLOPS" not in said


def test_what_numpy_does_not_compute_is_timed_and_called_unchecked(mocks, opened):
    unknown = model(mocks, text=TWO_INPUTS.replace("sub(x = product, y = b)", "abs(x = b, q = b)"))
    said = run("run", unknown, code=2).stdout
    assert "not checked: numpy has no result" in said and "`q`" in said and "median" in said


@pytest.mark.parametrize(
    ("body", "problem", "doubt"),
    [
        ("T y = relu(x = x);", "differs", None),
        ("T y = floor(x = x);", "differs", None),
        ("T a = tanh(x = x); T y = floor(x = a);", None, "rounding alone can change what floor y gives"),
        ("T a = add(x = x, y = fp16(2048)); T y = sub(x = a, y = fp16(2046));", None, "rounding to fp16 alone"),
        ("T y = random_uniform(shape = tensor<int32, [1]>([8]));", None, "y is random"),
    ],
)
def test_a_difference_that_rounding_can_explain_fails_no_run(tmp_path, body, problem, doubt):
    text = f"program(1.3) {{ func main<ios18>(T x) {{ {body} }} -> (y); }}".replace("T ", "tensor<fp16, [8]> ")
    (function,) = parse_mil(text.encode()).functions
    found = _compare(Graph(function), tmp_path, make_inputs(function, {}, 0), {"y": np.full(8, 9.0)})
    assert [said and wanted in said for said, wanted in zip(found, (problem, doubt), strict=True)] == [
        bool(problem) or None,
        bool(doubt) or None,
    ]


def test_a_result_too_flat_to_show_a_wrong_run_is_called_unchecked(mocks, opened, tmp_path):
    mocks.ane()
    mocks.set(fault="wrong")
    (case,) = run_sweep("sigmoid", {"depth": 4}, tmp_path / "c", backend="inmemory", run=True, runs=1).cases
    assert not case.extra["checked"] and "varies too little" in case.message
    sweep = ("sweep", "--op", "sigmoid", "--dim", "depth=4", "--backend", "inmemory", "-o", tmp_path / "c")
    assert "not checked" in run(*sweep, "--run", code=2).stdout
    run(*sweep)  # Without --run, only the compile is asked about.


@pytest.mark.parametrize(
    ("name", "content", "message"),
    [
        ("q", np.zeros((3, 5)), "expected one of the inputs z, b, found 'q'"),
        ("b", np.zeros((5, 3)), "of the shape [3, 5] for b, found float64 [5, 3]"),
        ("b", np.full((3, 5), "x"), "expected numbers"),
        ("b", np.full((3, 5), None), "expected a .npy file"),
        ("b", np.full((3, 5), 1e6), "values that fp16 can hold"),
        ("b", b"", "expected a .npy file"),
        ("b", b"\x93NUMPY\x01\x00\x04\x00{((\n", "expected a .npy file"),
        ("b", None, "No such file"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_bad_inputs_are_refused_before_any_compile(mocks, opened, tmp_path, name, content, message):
    if content is not None:
        write(tmp_path / "x.npy", content) if isinstance(content, bytes) else np.save(tmp_path / "x.npy", content)
    assert message in run("run", model(mocks), "--input", f"{name}={tmp_path / 'x.npy'}", code=2).stderr
    assert not mocks.compiles


def test_the_output_replaces_no_input(mocks, opened, tmp_path):
    folder = model(mocks)
    (tmp_path / "out.npz").symlink_to(folder / "model.mil")
    for target in (tmp_path / "out.npz", folder / "model.mil", tmp_path / "absent/out.npz"):
        run("run", folder, "-o", target, code=2)
    assert not mocks.compiles


@pytest.mark.parametrize("name", ["out.npz", "out.safetensors"])
def test_the_output_replaces_only_an_earlier_one_and_keeps_its_mode(mocks, opened, tmp_path, name):
    folder, target = model(mocks), write(tmp_path / name, "the user's own arrays")
    assert "would replace a file" in run("run", folder, "-o", target, code=2).stderr
    assert "lies in a model" in run("run", folder, "-o", folder / name, code=2).stderr
    assert target.read_text() == "the user's own arrays" and not mocks.compiles
    target.unlink()
    run("run", folder, "-o", target)
    first = target.read_bytes()
    target.chmod(0o600)
    run("run", folder, "-o", target, "--seed", 1)
    assert target.read_bytes() != first and target.stat().st_mode & 0o777 == 0o600


@pytest.mark.parametrize("port", ["tensor<fp16, [?, 5]>", "state<tensor<fp16, [3, 5]>>", "tensor<int4, [3, 5]>"])
def test_a_port_that_cannot_be_bound_is_named(mocks, opened, port):
    folder = model(mocks, text=TWO_INPUTS.replace("tensor<fp16, [3, 5]> b", f"{port} b"))
    assert f"line 3: expected b to be a tensor of a fixed shape, found {port}" in run("run", folder, code=2).stderr


def test_surfaces_follow_the_strides_of_a_real_status_file():
    status = plistlib.loads(shared("real/status/model.hwx.status.plist").read_bytes())
    entry = status["NetworkStatusList"][0]["LiveInputList"][1]
    layout = Layout({"name": "t1", "shape": [1, 12, 32, 64], "item_size": 2}, entry)
    assert (layout.size, layout.row, list(layout.rows())) == (49152, 128, list(range(0, 49152, 128)))
    for shape, size in (([1, 12, 64, 32], 2), ([1, 12, 32, 64], 4)):
        with pytest.raises(Refusal, match="expected t1 to have the MIL's"):
            Layout({"name": "t1", "shape": shape, "item_size": size}, entry)


SMALL = {"M": 3, "K": 7, "N": 5, "C": 4, "O": 6, "S": 9, "H": 6, "W": 7, "kernel": 4, "stride": 2, "groups": 2}


@pytest.mark.parametrize("op", OPERATIONS)
def test_each_operation_agrees_with_the_stand_ins_own_arithmetic(mocks, opened, tmp_path, op):
    dims = {name: SMALL.get(name, 1 if name == "conv" else 2) for name in OPERATIONS[op].defaults}
    backend = "inmemory" if op == "conv" else "e5rt"  # the one with channels, height and padded rows
    mocks.ane() if op == "conv" else mocks.espresso([dims], op=op)
    (case,) = run_sweep(op, dims, tmp_path / "c", backend=backend, run=True, runs=1, pause=0).cases
    assert (case.status, case.message, case.extra["checked"]) == ("ok", "", True)


@pytest.mark.parametrize(
    ("op", "dims", "work"),
    [
        ("matmul", {"M": 3, "K": 7, "N": 5, "depth": 2}, 2 * 3 * 7 * 5 + 2 * 3 * 5 * 5),
        ("conv1x1", {"S": 3, "C": 7, "O": 5, "depth": 2}, 2 * 3 * 7 * 5 + 2 * 3 * 5 * 5),
        ("conv", {"C": 8, "O": 4, "H": 9, "W": 6, "stride": 2, "groups": 2}, 2 * (4 * 5 * 3) * (4 * 3 * 3)),
        ("gemm", {"M": 3, "K": 7, "N": 5, "conv": 1}, 2 * 3 * 7 * 5),
        ("relu", {}, None),
    ],
)
def test_the_operation_count(op, dims, work):
    text = OPERATIONS[op].source({**OPERATIONS[op].defaults, **dims}).text
    assert operation_count(parse_mil(text.encode()).functions[0]) == work


@pytest.mark.parametrize("width", [16, 300])
def test_a_deep_chain_neither_vanishes_nor_overflows(tmp_path, width):
    source = OPERATIONS["matmul"].source({"M": 2, "K": 64, "N": width, "depth": 48})
    source.write(tmp_path, seed=0)
    (function,) = parse_mil(source.text.encode()).functions
    assert 0.01 < abs(expected_outputs(Graph(function), tmp_path, make_inputs(function, {}, 0))["r"]).max() < 10


def test_a_sweep_adds_times_to_its_cases_and_a_wrong_run_fails_its_case(mocks, opened, tmp_path):
    mocks.espresso([{"M": "3,4", "K": 77}])
    sweep = ("sweep", "--op", "matmul", "--dim", "K=77", "--pause", 0, "-o", tmp_path / "c")
    run(*sweep, "--dim", "M=3")
    assert "run ms" in run(*sweep, "--dim", "M=3", "--run").stdout
    mocks.set(fault="wrong")
    assert "1 of them from an earlier run" in run(*sweep, "--dim", "M=3,4", "--run", code=1).stdout
    good, bad = read_corpus(tmp_path / "c").cases
    assert set(good.measurements) == {"load_ms", "run_ms", "tflops"} and good.extra["e5_sha256"]
    assert (bad.status, bad.measurements, len(mocks.compiles)) == ("failed", {}, 4)


@pytest.mark.parametrize(("backend", "reason"), [("synthetic", "never makes up a time"), ("hwx", "cannot be loaded")])
def test_a_backend_that_runs_nothing_refuses_to(tmp_path, backend, reason):
    assert reason in run("sweep", "--op", "relu", "--backend", backend, "--run", "-o", tmp_path / "c", code=2).stderr
    assert not (tmp_path / "c").exists()


def test_a_library_without_streams_is_refused(mocks):
    mocks.espresso([], "-DBARE")
    assert "lacks e5rt_program_library_retain" in run("run", mocks.model(TWO_INPUTS), code=2).stderr
