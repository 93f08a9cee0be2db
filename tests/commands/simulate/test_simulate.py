"""What `simulate` takes and gives: paths, functions, results, overflows and hazards."""

import json
import shutil
import tracemalloc

import numpy as np
import pytest

import e5tools
from e5tools import simulate
from e5tools.mil.arrays import memory_size
from tests import builders, packages, programs
from tests.programs import literal, saved
from tests.support import SAMPLES, as_saved, run, run_json, shared, write

DOUBLE = ("h[1, 4] x", "h[1, 4] half = mul(x = x, y = fp16(0.5))", "h[1, 4] y = mul(x = half, y = fp16(4))")
X = np.array([[1, -2, 3, 0.25]])


def test_the_result_has_the_outputs_and_the_range_of_each_value(tmp_path):
    np.save(tmp_path / "x.npy", X)
    result = run_json("simulate", saved(tmp_path, *DOUBLE), "--input", f"x={tmp_path}/x.npy")
    (output,) = result["outputs"]
    assert [output[key] for key in ("name", "dtype", "shape", "min", "max")] == ["y", "fp16", [1, 4], -4, 6]
    assert [[*item.values()] for item in result["ranges"]] == [
        ["half", "mul", 3, "fp16", -1, 1.5],
        ["y", "mul", 4, "fp16", -4, 6],
    ]
    assert (result["overflows"], result["layers"], result["verdict"]) == ([], [], "passed") and "arrays" not in result


def test_every_form_of_a_model_gives_the_same_result(tmp_path):
    text = programs.text(*DOUBLE)
    paths = [write(tmp_path / f"{n}.mil", form) for n, form in enumerate(as_saved(text))]
    paths.append(packages.package(tmp_path / "p/Net.mlpackage", packages.model(text)))
    paths.append(shutil.make_archive(tmp_path / "net", "zip", tmp_path / "p"))
    paths.append(builders.case(tmp_path / "case", builders.matmul(), text))
    for path in paths:
        result = simulate(path, {"x": X})
        np.testing.assert_array_equal(result.arrays["y"], np.float16(2 * X), strict=True)
        assert result.path == str(path)


def test_a_package_and_the_model_that_apple_compiled_from_it_agree():
    package = shared("real/models/unified_int8.mlpackage")
    result = simulate(package.with_suffix(".mlmodelc"), against=package)
    assert result.ok and len(result.layers) > 20 and {layer.snr_db for layer in result.layers} == {np.inf}


def test_what_does_not_say_what_it_computes_is_refused(tmp_path):
    older = packages.package(tmp_path / "old.mlpackage", packages.neural_network())
    pipeline = packages.package(
        tmp_path / "two.mlpackage", packages.pipeline(packages.model(), packages.neural_network())
    )
    for path, message in [
        (write(tmp_path / "a.e5", builders.matmul()), "does not say what is computed"),
        (write(tmp_path / "noise", b"\xff" * 99), "noise"),
        (tmp_path / "absent", "No such file"),
        (SAMPLES / "matmul", "expected one model, found 10"),
        (older, "neural network"),
        (pipeline, "member model1 is a neural network, which cannot be evaluated; run another member with --function"),
        (saved(tmp_path, "h[4] x", "h[4] y = gamma(x = x)"), "line 3: gamma y: it cannot be evaluated"),
    ]:
        assert message in run("simulate", path, code=2).stderr
    run("simulate", pipeline, "--function", "model0/main")


def test_the_function_is_the_named_one_or_the_default(tmp_path):
    first, second = (programs.text("h[1] x", f"h[1] y = add(x = x, y = fp16({n}))", name=f"f{n}") for n in (1, 2))
    text = first[:-1] + second.partition("\n")[2]
    path = write(tmp_path / "model.mil", text)
    assert simulate(path, {"x": [1]}, function="f2").arrays["y"] == 3
    assert "choose one with --function: f1, f2" in run("simulate", path, code=2).stderr
    assert (
        "expected one of the functions f1, f2, found 'f3'" in run("simulate", path, "--function", "f3", code=2).stderr
    )
    described = packages.model(text, functions=[{"name": "f1"}, {"name": "f2"}], defaultFunctionName="f2")
    assert simulate(packages.package(tmp_path / "a.mlpackage", described)).function == "f2"


def test_a_saved_result_carries_the_state_into_the_next_call(tmp_path):
    steps = (
        "h[2] old = read_state(input = total)",
        "h[2] y = add(x = old, y = x)",
        "write_state(data = y, input = total)",
    )
    path, target = saved(tmp_path, "h[2] x, state<h[2]> total", *steps), tmp_path / "out.npz"
    np.save(tmp_path / "x.npy", [1, 2])
    assert "starts at zero" in run("simulate", path, "--input", f"x={tmp_path}/x.npy", "-o", target).stdout
    result = run_json("simulate", path, "--input", f"x={tmp_path}/x.npy", "--inputs", target)
    assert [(item["name"], item["max"]) for item in (*result["outputs"], *result["states"])] == [("y", 4), ("total", 4)]


def test_a_classifier_gives_its_label(tmp_path):
    result = simulate(write(tmp_path / "a.mil", programs.SEEDS[2]), {"x": [1, 2], "flag": False}, against="fp32")
    assert [(item.name, item.label, item.snr_db) for item in result.outputs] == [
        ("y", "b", np.inf),
        ("odds", "b", np.inf),
    ]
    assert result.arrays["odds"].tolist() == [1, 2]


def test_keep_saves_what_it_matches_but_weights_only_by_name(tmp_path):
    path = saved(tmp_path, DOUBLE[0], "h[2] w = const()[val = h[2]([1, 2])]", *DOUBLE[1:])
    assert {*simulate(path).arrays} == {"y"} and {*simulate(path, keep="*").arrays} == {"x", "half", "y"}
    simulate(path, {"x": X}, keep=["ha*", "w"], output=tmp_path / "out.npz")
    found = {name: array.tolist() for name, array in np.load(tmp_path / "out.npz").items()}
    assert found == {"half": (X / 2).tolist(), "w": [1, 2], "y": (2 * X).tolist()}
    assert "'q*' matches no value" in run("simulate", path, "--keep", "q*", code=2).stderr


def test_the_output_replaces_no_input_and_no_other_file(tmp_path):
    path, ours = saved(tmp_path, *DOUBLE), tmp_path / "out.npz"
    np.savez(tmp_path / "own.npz", x=X)
    assert "would replace a file" in run("simulate", path, "-o", tmp_path / "own.npz", code=2).stderr
    run("simulate", path, "-o", ours)
    run("simulate", path, "-o", ours)
    for option in ("--against", "--inputs"):
        assert "one of the inputs" in run("simulate", path, option, ours, "-o", ours, code=2).stderr


def test_an_overflow_is_named_with_its_line_its_inputs_and_a_rewrite(tmp_path):
    steps = "h[4] squares = pow(x = x, y = fp16(2))", "h[4] more = add(x = squares, y = x)", "h[4] y = tanh(x = more)"
    path, inputs = saved(tmp_path, "h[4] x", *steps), {"x": [-3, 1, 300, 2]}
    result = simulate(path, inputs)
    (found,) = result.overflows
    assert (found.name, found.kind, found.line, found.makes, found.count) == ("squares", "pow", 3, "infinity", 1)
    assert (found.input_min, found.input_max, found.reaches) == (-3, 300, 90_000)
    assert found.inputs == "x = x from -3 to 300; y is 2" and "divide x" in found.rewrite
    assert result.verdict == "failed" and np.isfinite(result.arrays["y"]).all()
    assert simulate(path, inputs, "fp32").ok


BRANCH = "h[2] y = cond(pred = bool(true)) () { h[2] a = exp(x = x); } -> (a) () { } -> (x)"
MASK = literal([0, -np.inf])


@pytest.mark.parametrize(
    ("steps", "x", "found"),
    [
        ([f"h[2] a = add(x = x, y = {MASK})", "h[2] y = softmax(x = a)"], [1, 2], []),
        (["h[2] a = mul(x = x, y = fp16(-inf))", "h[2] y = softmax(x = a)"], [0, 1], [("a", "NaN")]),
        (["h[2] a = add(x = x, y = fp16(-inf))", "h[2] y = softmax(x = a)"], [0, 1], [("y", "NaN")]),
        ([f"h[2] a = add(x = x, y = {MASK})", "h[2] y = mul(x = a, y = fp16(9))"], [9e3, 1], [("y", "infinity")]),
        (["h[2] a = exp(x = x)", "h[2] y = sub(x = a, y = a)"], [12, 1], [("a", "infinity"), ("y", "NaN")]),
        (["h[2] y = add(x = x, y = h[2]([nan, 1]))"], [0, 1], [("y", "NaN")]),
        ([BRANCH], [12, 1], [("a", "infinity")]),
    ],
    ids=["additive mask", "0 * -inf", "masked row", "beside a mask", "inf - inf", "stored NaN", "in a branch"],
)  # fmt: skip
def test_only_the_operation_that_makes_a_bad_value_is_blamed(tmp_path, steps, x, found):
    result = simulate(saved(tmp_path, "h[2] x", *steps), {"x": x})
    assert [(item.name, item.makes) for item in result.overflows] == found and result.ok == (not found)


def test_a_run_that_stops_names_what_may_have_caused_it(tmp_path):
    steps = "h[1] a = mul(x = x, y = fp16(6e4))", 'i[1] n = cast(dtype = string("int32"), x = a)'
    path = saved(tmp_path, "h[1] x", *steps, "h[1] y = gather(indices = n, x = h[2]([1, 2]))")
    assert "seeded values may not suit x" in run("simulate", path, code=2).stderr
    with pytest.raises(e5tools.E5Error, match=r"line 5: gather y: .*before that, mul a on line 3 made infinity"):
        simulate(path, {"x": [2]})


def test_an_output_that_is_not_finite_fails_without_an_overflow(tmp_path):
    said = run("simulate", saved(tmp_path, "h[2] x", f"h[2] y = add(x = x, y = {MASK})"), code=1).stdout
    assert "y is not finite" in said and "y on line 3 takes a value that is not finite" in said


FIRST_ONLY = f"h[32] a = mul(x = x, y = {literal([1] + [0] * 31)})"
SUMMED = "h[] y = reduce_log_sum_exp(axes = i[1]([0]), x = x)"


@pytest.mark.parametrize("precision", ["declared", "fp32", "ane"])
@pytest.mark.parametrize(
    ("steps", "safe", "unsafe"),
    [
        (["h[32] y = softplus(x = x)"], 10, 11),
        ([SUMMED], 7.6, 7.65),
        ([FIRST_ONLY, "h[32] p = softmax(x = a)", "h[32] y = log(x = p)"], 9, 50),
        ([f"h[1] y = linear(weight = {literal([[1] * 32])}, x = x)"], 1023, 1024),
        (['tensor<int8, [32]> y = cast(dtype = string("int8"), x = x)'], 127, 128),
    ],
    ids=["softplus", "log_sum_exp", "log_softmax", "accumulator", "cast"],
)  # fmt: skip
def test_a_hazard_is_reported_when_the_values_reach_it(tmp_path, precision, steps, safe, unsafe):
    path = saved(tmp_path, "h[32] x", *steps)
    assert not simulate(path, {"x": [safe] * 32}, precision).hazards
    result = simulate(path, {"x": [unsafe] * 32}, precision)
    (found,) = result.overflows if precision == "ane" and "linear" in steps[0] else result.hazards
    assert found.name == "y" and found.rewrite and result.ok == (not result.overflows)


def test_ane_precision_gives_every_result_measured_on_an_m4(tmp_path):
    vectors = json.loads(shared("real/mac-vectors.json").read_text())["vectors"]
    x, weight = (np.array([item[key] + [0] * (64 - len(item[key])) for item in vectors], float) for key in "xw")
    settings = "dilations = i[2]([1, 1]), groups = int32(108), pad = i[4]([0, 0, 0, 0])"
    step = f"h[1, 108, 1, 1] y = conv({settings}, weight = {literal(weight[..., None, None])}, x = x)"
    result = simulate(saved(tmp_path, f"h[1, {x.size}, 1, 1] x", step), {"x": x.ravel()}, "ane")
    assert result.arrays["y"].ravel().tolist() == [float(item["result"]) for item in vectors]


@pytest.mark.parametrize(
    ("step", "x", "declared", "ane"),
    [
        ("h[2] y = add(x = x, y = fp16(1))", [2048, 2], [2048, 3], [2050, 3]),
        ("h[1] y = linear(bias = h[1]([1]), weight = h[1, 2]([[1, 1]]), x = x)", [1024, 1024], [2048], [2050]),
        ("h[1] y = linear(bias = h[1]([8]), weight = h[1, 2]([[1, 1]]), x = x)", [16384, 16376], [32768], [np.inf]),
        ("h[1] y = matmul(x = x, y = h[2, 1]([[0.25], [0.25]]))", [2.0**-16] * 2, [2.0**-17], [0]),
        ("h[2] y = softplus(x = x)", [10, 11], [10, 11], [10, 0]),
        ("h[] y = reduce_log_sum_exp(x = x)", [12, 0], 12, 0),
    ],
)
def test_where_ane_precision_differs(tmp_path, step, x, declared, ane):
    path = saved(tmp_path, "h[2] x", step)
    assert [simulate(path, {"x": x}, word).arrays["y"].tolist() for word in ("declared", "ane")] == [declared, ane]


def test_ane_precision_names_what_it_leaves_out(tmp_path):
    steps = "h[2] a = gelu(x = x)", 'f[2] b = cast(dtype = string("fp32"), x = a)', "f[2] y = abs(x = b)"
    said = run("simulate", saved(tmp_path, "h[2] x", *steps), "--precision", "ane").stdout.partition("Not modelled")[2]
    assert "computed exactly: gelu" in said and "computed as declared: abs" in said and "several tasks" not in said


def test_progress_reaches_its_total_and_dead_values_are_not_kept(tmp_path):
    steps = [f"f[256, 1024] v{n + 1} = add(x = v{n}, y = fp32(1))" for n in range(60)]
    path, calls = saved(tmp_path, "f[256, 1024] v0", *steps, outputs="v60"), []
    for against, most in ((None, 6), ("fp32", 16)):
        tracemalloc.start()
        simulate(path, against=against, progress=lambda *call: calls.append(call))
        peak = tracemalloc.get_traced_memory()[1]
        tracemalloc.stop()
        assert peak < most << 20 and calls[-1] == (60, 60)


def test_names_from_a_file_stay_text_and_paths_can_be_redacted(tmp_path):
    model = packages.model(programs.text("h[1] x", "h[1] y = real_div(x = x, y = fp16(0))"))
    body = model["mlProgram"]["functions"]["main"]["block_specializations"]["CoreML8"]
    body["outputs"][0] = body["operations"][0]["outputs"][0]["name"] = "../\x1b[2J\nerror: y"
    path = packages.package(tmp_path / "Users/alice/a.mlpackage", model)
    for form in ([], ["--json"]):
        said = run("simulate", path, "--against", path, "--redact", *form, code=1).output
        assert "alice" not in said and all(n.isprintable() and not n.startswith("error") for n in said.split("\n"))
    assert "not safe in an archive" in run("simulate", path, "-o", tmp_path / "out.npz", code=2).stderr


@pytest.mark.parametrize("options", [{"precision": "fp8"}, {"min_snr": 3}, {"seed": -1}])
def test_arguments_that_make_no_sense_are_refused(tmp_path, options):
    with pytest.raises(e5tools.E5Error):
        simulate(saved(tmp_path, *DOUBLE), **options)


def test_a_mask_in_one_row_does_not_hide_an_overflow_in_another(tmp_path):
    steps = "h[2] sums = reduce_sum(axes = i[1]([1]), x = x)", "h[2] y = tanh(x = sums)"
    (found,) = simulate(saved(tmp_path, "h[2, 2] x", *steps), {"x": [[-np.inf, 0], [6e4, 6e4]]}).overflows
    assert (found.name, found.count, found.reaches) == ("sums", 1, 120_000)


@pytest.mark.parametrize("limited_by", ["ulimit", "container"])
def test_work_beyond_the_memory_limit_of_the_process_is_refused_before_it_starts(tmp_path, monkeypatch, limited_by):
    monkeypatch.setattr("e5tools.mil.evaluate.memory_size", memory_size.__wrapped__)
    if limited_by == "ulimit":
        monkeypatch.setattr("resource.getrlimit", lambda kind: (10**7, 10**7))
    else:
        monkeypatch.setattr("e5tools.mil.arrays._CONTAINER_LIMIT", write(tmp_path / "memory.max", "10000000\n"))
    with pytest.raises(e5tools.LimitError, match=r"tile y: the values need .* but there is 10\.0 MB of memory"):
        simulate(saved(tmp_path, "h[4] x", "h[4000000] y = tile(reps = i[1]([1000000]), x = x)"))


def test_attention_names_the_boolean_mask_that_hides_every_key(tmp_path):
    step = "h[1, 2, 2] y = scaled_dot_product_attention(attn_mask = seen, key = x, query = x, value = x)"
    (found,) = simulate(saved(tmp_path, "h[1, 2, 2] x, b[2, 2] seen", step), {"seen": [[1, 0], [0, 0]]}).overflows
    assert (
        found.count == 2 and "attn_mask = seen from 0 to 1" in found.inputs and "false for every key" in found.rewrite
    )


def test_rounding_a_large_result_spoils_neither_its_operand_nor_the_report(tmp_path):
    steps = (
        'h[200000] a = cast(dtype = string("fp16"), x = x)',
        "h[200000] y = square(x = a)",
        "f[200000] z = abs(x = x)",
    )
    x = np.float32([*np.linspace(0, 1, 199_999), 300])
    result = simulate(saved(tmp_path, "f[200000] x", *steps, outputs="y, z"), {"x": x})
    assert [(found.name, found.count, found.reaches) for found in result.overflows] == [("y", 1, 90_000)]
    np.testing.assert_array_equal(result.arrays["y"][:-1], np.float16(x[:-1]) ** 2)
    small = simulate(tmp_path / "model.mil", {"x": x / 7 / 300})
    np.testing.assert_array_equal(small.arrays["z"], x / 7 / 300)


def test_attention_scores_are_held_only_as_an_operand_and_a_result(tmp_path):
    steps = (
        "h[1024, 1024] scores = matmul(transpose_y = bool(true), x = x, y = x)",
        "h[1024, 1024] odds = softmax(x = scores)",
        "h[1024, 4] y = matmul(x = odds, y = x)",
    )
    path = saved(tmp_path, "h[1024, 4] x", *steps)
    simulate(path)
    tracemalloc.start()
    simulate(path)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 2.25 * (4 << 20)


@pytest.mark.parametrize(("dtype", "ends"), [("int8", (-128, 127)), ("uint8", (0, 255)), ("int32", (0, 1))])
def test_seeded_bytes_take_their_whole_range(tmp_path, dtype, ends):
    of = f"tensor<{dtype}, [4096]>"
    text = f"program(1.3) {{ func main<ios18>({of} x) {{ {of} y = identity(x = x); }} -> (y); }}"
    values = e5tools.simulate(write(tmp_path / "model.mil", text)).arrays["y"]
    assert (values.min(), values.max()) == ends
