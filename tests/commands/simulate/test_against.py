"""`simulate --against`: the error of the outputs, and the ranking of the layers."""

import numpy as np
import pytest

from e5tools import simulate
from e5tools.commands.simulate.compare import snr_db
from tests.programs import literal, saved
from tests.support import run, run_json


def scaled(folder, file, first=1.0, second=1.0, suffix=""):
    """Two branches. The first counts for a hundredth of the output, and a third layer only passes error on."""
    return saved(
        folder,
        "f[64] x",
        f"f[64] minor{suffix} = mul(x = x, y = fp32({first}))",
        f"f[64] major{suffix} = mul(x = x, y = fp32({second}))",
        f"f[64] small{suffix} = mul(x = minor{suffix}, y = fp32(0.01))",
        f"f[64] y = add(x = major{suffix}, y = small{suffix})",
        file=file,
    )


@pytest.mark.parametrize("suffix", ["", "_cast_fp16"])
def test_layers_are_ranked_by_the_effect_of_the_error_that_they_add(tmp_path, suffix):
    model, other = scaled(tmp_path, "a.mil", 1.1, 1.01, suffix), scaled(tmp_path, "b.mil")
    result = simulate(model, against=other)
    found = [
        (layer.name.removesuffix(suffix), layer.snr_db, layer.added_db, layer.effect_db) for layer in result.layers
    ]
    assert found == [
        pytest.approx(("major", 40, 40, 40.1), abs=0.05),
        pytest.approx(("minor", 20, 20, 60.1), abs=0.05),
        pytest.approx(("small", 20, np.inf, None), abs=0.05),
        pytest.approx(("y", 39.26, np.inf, None), abs=0.05),
    ]
    assert result.outputs[0].snr_db == found[-1][1] and result.ok
    assert simulate(model, against=other, effects=0).layers[0].name == f"minor{suffix}"
    assert "for the 1 of 2" in run("simulate", model, "--against", other, "--effects", 1).stdout


def test_against_fp32_finds_the_sum_that_loses_the_signal(tmp_path):
    steps = (
        "h[64] a = tanh(x = x)",
        "h[64] lifted = add(x = a, y = fp16(500))",
        "h[64] y = sub(x = lifted, y = fp16(500))",
    )
    path = saved(tmp_path, "h[64] x", *steps)
    result = run_json("simulate", path, "--against", "fp32")
    assert result["layers"][0]["name"] == "lifted" and 10 < result["outputs"][0]["snr_db"] < 25
    assert "y is below 40 dB" in run("simulate", path, "--against", "fp32", "--min-snr", 40, code=1).stdout
    run("simulate", path, "--against", "fp32", "--min-snr", 10)


def test_saved_values_serve_as_the_other_side(tmp_path):
    model = scaled(tmp_path, "a.mil", 1.1, 1.01)
    run("simulate", scaled(tmp_path, "b.mil"), "--keep", "*", "-o", tmp_path / "all.npz")
    assert [layer.name for layer in simulate(model, against=tmp_path / "all.npz").layers][:2] == ["major", "minor"]
    np.savez(tmp_path / "one.npz", np.load(tmp_path / "all.npz")["y"][None])
    result = simulate(model, against=tmp_path / "one.npz")
    assert [layer.name for layer in result.layers] == ["y"] and result.outputs[0].snr_db == pytest.approx(
        39.26, abs=0.05
    )
    assert result.warnings[-1] == "y is compared with the other side's arr_0"


@pytest.mark.parametrize(
    ("arrays", "message"),
    [
        ({"y": np.zeros(3)}, "y is not compared: it is float32 [64], and the other side has float64 [3]"),
        ({"y": np.full(64, np.nan)}, "y is not compared: it holds NaN on the other side"),
        ({"p": np.zeros(64), "q": np.zeros(64)}, "nothing is compared: the other side has only p, q"),
    ],
)
def test_what_is_not_compared_does_not_pass(tmp_path, arrays, message):
    result = simulate(scaled(tmp_path, "a.mil"), against=arrays)
    assert (result.verdict, result.not_judged) == ("not judged", (message,))


def test_the_other_model_must_take_the_same_inputs(tmp_path):
    model = scaled(tmp_path, "a.mil")
    for inputs, message in (("f[64] x, f[1] z", "to take the inputs x, found x, z"), ("f[8] x", "[8] for x")):
        other = saved(tmp_path, inputs, "f[64] y = abs(x = x)", file="b.mil")
        said = run("simulate", model, "--against", other, code=2).stderr
        assert "b.mil" in said and message in said


def test_a_name_that_two_conversions_give_to_different_values_is_not_paired(tmp_path):
    def model(file, first, second):
        steps = (
            "f[4] q = abs(x = x)",
            "f[4] k = exp(x = x)",
            f"f[4] {first} = tanh(x = q)",
            f"f[4] {second} = tanh(x = k)",
        )
        return saved(tmp_path, "f[4] x", *steps, f"f[4] y = sub(x = {first}, y = {second})", file=file)

    result = simulate(model("a.mil", "t1", "t2"), against=model("b.mil", "t2", "t1"))
    assert {layer.name: layer.snr_db for layer in result.layers} == dict.fromkeys("qky", np.inf)


def test_a_mask_does_not_spoil_the_figures(tmp_path):
    steps = f"h[4] a = add(x = x, y = {literal([0.1, 0.1, 0.1, -np.inf])})", "h[4] y = softmax(x = a)"
    assert all(50 < layer.snr_db < 100 for layer in simulate(saved(tmp_path, "h[4] x", *steps), against="fp32").layers)


@pytest.mark.parametrize(
    ("found", "wanted", "figure"),
    [
        ([1.1], [1], 20),
        ([0], [0], np.inf),
        ([1], [0], -np.inf),
        ([np.nan], [1], -np.inf),
        ([np.inf, 1], [1, 1], -np.inf),
    ],
)
def test_the_ratio(found, wanted, figure):
    assert snr_db(np.array(found), np.array(wanted)) == pytest.approx(figure)


def test_a_nan_that_both_sides_have_is_no_layers_error(tmp_path):
    path = saved(tmp_path, "h[2] x", "h[2] root = sqrt(x = x)", "h[2] y = add(x = root, y = fp16(2048))")
    result = simulate(path, {"x": [-1, 1]}, against="fp32")
    assert [(layer.name, np.isfinite(layer.added_db)) for layer in result.layers] == [("y", True), ("root", False)]
    assert result.layers[1].snr_db == np.inf and result.outputs[0].snr_db is None and not result.ok


def test_saved_inputs_are_not_taken_for_expected_outputs(tmp_path):
    path = saved(tmp_path, "h[2] x", "h[2] y = relu(x = x)")
    result = simulate(path, {"x": [1, 2]}, against={"x": [1, 2]})
    assert result.outputs[0].snr_db is None and result.verdict == "not judged"
    assert simulate(path, {"x": [1, 2]}, against={"x": [1, 2], "logits": [1, 2]}).outputs[0].snr_db == np.inf
    assert "computed from these seeded inputs: x" in simulate(path, against={"y": [1, 2]}).warnings[0]


def test_a_layer_that_is_all_nan_on_both_sides_is_not_called_exact(tmp_path):
    steps = "f[8] a = abs(x = x)", "f[8] z = sub(x = a, y = a)", "f[8] y = real_div(x = z, y = z)"
    result = simulate(saved(tmp_path, "f[8] x", *steps), against="fp32")
    assert {layer.name for layer in result.layers} == {"a", "z"} and result.verdict == "failed"
