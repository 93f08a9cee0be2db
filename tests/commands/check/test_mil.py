"""`check` on MIL operations: types and shapes, what Apple's loader refuses, and what becomes of an infinity."""

import numpy as np
import pytest

from e5tools import check
from tests import programs
from tests.programs import literal, saved
from tests.support import shared, write

CONV = f"h[1, 1, 4] y = conv(weight = {literal([[[2]]])}, x = x, dilations = i[1]([1])"
PAD = 'h[?, ?, ?] y = pad(x = x, mode = string("{}"), pad = i[6]({}))'


@pytest.mark.parametrize(
    ("step", "severity", "said"),
    [
        ("h[1, 2, 1] y = matmul(x = x, y = z)", "error", "line 3: matmul y: it gives the shape [1, 1, 2], but y is"),
        ("h[1, ?, 2] y = matmul(x = x, y = z)", None, None),
        ("h[4, 2] y = matmul(x = z, y = z)", "error", "found [4, 2] times [4, 2]"),
        ("h[1, 4, 4] y = add(x = x, y = z)", "error", "expected shapes that broadcast"),
        ("f[1, 1, 4] y = tanh(x = x)", "error", "it gives fp16, but y is declared as fp32"),
        ("h[1, 1, 4] y = add(x = x)", "error", "the required parameter `y` is missing"),
        ("h[1, 1, 4] y = add(x = x, y = fp32(1))", "warning", "one element type"),
        ("h[1, 1, 4] y = tanh(x = x, fast = bool(true))", "warning", "`fast`"),
        (
            "h[1, 1, 4] y = sigmod(x = x)",
            "warning",
            "that we know of (for y); did you mean sigmoid?",
        ),
        *((f"h[1, 1, 4] y = {kind}(x = x)", None, None) for kind in ("call", "acosh", "asinh", "gamma", "degamma")),
        (CONV + ")", "error", "the parameter `pad` is missing"),
        (CONV + ", pad = i[2]([0, 0]))", None, None),
        (PAD.format("replicate", [1, 0, 0, 0, 0, 0]), "error", "refuses replicate padding on an axis before the last"),
        (PAD.format("reflect", [0, 0, 0, 0, 1, 1]), None, None),
        (PAD.format("constant", [1, 0, 0, 0, 0, 0]), None, None),
    ],
    ids=range(19),
)
def test_an_operation_is_held_against_its_definition(tmp_path, step, severity, said):
    findings = check(saved(tmp_path, "h[1, 1, 4] x, h[4, 2] z", step)).findings
    assert [(item.severity, said in item.message) for item in findings] == ([(severity, True)] if said else [])


def test_a_later_opset_may_have_other_rules_and_so_fails_no_file(tmp_path):
    text = programs.text("h[4] x", "h[5] y = tanh(x = x)").replace("ios18", "ios26")
    assert [item.severity for item in check(write(tmp_path / "a.mil", text)).findings] == ["warning"]


def test_an_input_that_is_also_an_output_gets_a_warning(tmp_path):
    (finding,) = check(saved(tmp_path, "h[4] x", outputs="x")).findings
    assert finding.severity == "warning" and "x is both an input and an output" in finding.message


def test_no_real_file_has_a_finding_about_an_operation():
    result = check([*shared("real").rglob("*.mil"), *shared("real/models").glob("*.mlpackage")])
    assert len(result.checked) > 60
    assert not [item for item in result.findings if item.message.startswith("line ") and "weight" not in item.message]


def test_the_infinite_bounds_of_real_models_pass():
    assert not check(shared("real/models"), values=True).findings


CAUSAL = np.triu(np.full((4, 4), -np.inf), 1)
MASKED = "h[4, 4] a = add(x = x, y = w)"
SOFTMAX = "h[4, 4] y = softmax(axis = int32(-1), x = a)"
ATTENTION = "h[4, 4] y = scaled_dot_product_attention(attn_mask = w, key = x, query = x, value = x)"
ONES = "h[4, 4] ones = fill(shape = i[2]([4, 4]), value = fp16(1))"


@pytest.mark.parametrize(
    ("w", "steps", "verdict", "said"),
    [
        (CAUSAL, [MASKED, SOFTMAX], "passed", None),
        (CAUSAL, [ATTENTION], "passed", None),
        (-CAUSAL, ["h[4, 4] a = sub(x = x, y = w)", SOFTMAX], "passed", None),
        (CAUSAL, ["h[4, 4] b = add(x = x, y = w)", "h[4, 4] a = mul(x = b, y = fp16(2))", SOFTMAX], "passed", None),
        (-np.inf, ["h[4, 4] a = select(a = w, b = x, cond = flag)", SOFTMAX], "passed", None),
        (-np.inf, ["h[4, 4] y = clip(alpha = w, beta = fp16(3), x = x)"], "passed", None),
        (-np.inf, [ONES, "h[4, 4] b = mul(x = ones, y = w)", "h[4, 4] y = maximum(x = x, y = b)"], "passed", None),
        (-np.inf, ["h[4, 4] y = select(a = w, b = x, cond = flag)"], "passed", "reaches the output y"),
        (-np.inf, ["h[4, 4] a = mul(x = x, y = w)", SOFTMAX], "failed", "w is -inf, and mul a on line 4"),
        (CAUSAL, ["h[4, 4] a = mul(x = w, y = x)", SOFTMAX], "failed", "0 times infinity is NaN"),
        (-CAUSAL, [MASKED, SOFTMAX], "failed", "gives NaN for +inf"),
        (np.triu(np.full((4, 4), -np.inf)), [MASKED, SOFTMAX], "failed", "a row that is all -inf"),
        (CAUSAL, ["h[4, 4] y = linear(weight = w, x = x)"], "failed", "linear y on line 4 spreads it"),
        (-CAUSAL, [MASKED, "h[4, 4] y = relu(x = a)"], "failed", "reaches the output y"),
        (CAUSAL, [MASKED, "h[4, 4] y = cos(x = a)"], "not judged", "what cos y on line 5 makes of it"),
    ],
    ids=range(15),
)  # fmt: skip
def test_an_infinity_is_judged_by_what_it_does(tmp_path, w, steps, verdict, said):
    constant = f"h{[*np.shape(w)]} w = const()[val = {literal(w)}]"
    path = saved(tmp_path, "h[4, 4] x, b[4, 4] flag", constant, *steps)
    result = check(path, values=True)
    assert result.verdict == verdict and check(path).ok
    assert [said in item.message for item in result.findings] == ([True] if said else [])


def test_a_mask_that_is_written_as_an_argument_passes_too(tmp_path):
    path = saved(tmp_path, "h[4, 4] x", f"h[4, 4] a = add(x = x, y = {literal(CAUSAL)})", SOFTMAX)
    assert not check(path, values=True).findings


@pytest.mark.parametrize(
    ("limits", "step", "said"),
    [
        ({"ranges": {"x": [[1, 9]]}}, "h[4] y = relu(x = x)", "x [9], relu y: it gives the shape [9], but y is"),
        ({"ranges": {"x": [[4, -1]]}}, "h[4] y = add(x = x, y = h[4]([1, 2, 3, 4]))", "x [5], add y: expected shapes"),
        (
            {"enumerated": [{"x": [4]}, {"x": [2]}]},
            "h[2, 2] y = reshape(shape = i[2]([2, 2]), x = x)",
            "x [2], reshape",
        ),
        ({"enumerated": [{"x": [4]}, {"x": [2]}]}, "h[?, 2] y = reshape(shape = i[2]([-1, 2]), x = x)", None),
    ],
)
def test_an_extent_that_tracing_has_fixed(tmp_path, limits, step, said):
    result = check(saved(tmp_path, "h[?] x", step, attributes=programs.flexible({"x": [4]}, **limits)))
    assert result.ok and [said in finding.message for finding in result.findings] == [True] * bool(said)
