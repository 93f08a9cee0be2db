"""Each simple operation on a small example, whose result is written out or comes from Python's own arithmetic."""

import math
import operator

import numpy as np
import pytest

from e5tools.mil.operations import DEFINITIONS
from tests.mil.programs import check, f32, i32

X = [-2.5, -0.75, 0.0, 0.5, 1.5, 7.0]
INSIDE = [-0.75, 0.125, 0.5]
POSITIVE = [1.0, 2.5, 9.0]


def logistic(x):
    return 1 / (1 + math.exp(-x))


UNARY = [
    *(
        (kind, getattr(math, kind), X, {})
        for kind in ["asinh", "atan", "cos", "cosh", "erf", "exp", "exp2", "sin", "sinh", "tan", "tanh"]
    ),
    *((kind, getattr(math, kind), INSIDE, {}) for kind in ("acos", "asin", "atanh")),
    *((kind, getattr(math, kind), POSITIVE, {}) for kind in ("acosh", "sqrt", "log")),
    ("abs", abs, X, {}),
    ("ceil", math.ceil, X, {}),
    ("floor", math.floor, X, {}),
    ("round", round, X, {}),
    ("identity", lambda x: x, X, {}),
    ("sign", lambda x: (x > 0) - (x < 0), X, {}),
    ("square", lambda x: x * x, X, {}),
    ("inverse", lambda x: 1 / (x + 1e-4), POSITIVE, {}),
    ("rsqrt", lambda x: (x + 3) ** -0.5, POSITIVE, {"epsilon": 3.0}),
    ("relu", lambda x: max(x, 0), X, {}),
    ("relu6", lambda x: min(max(x, 0), 6), X, {}),
    ("sigmoid", logistic, [*X, -100.0, 100.0], {}),
    ("silu", lambda x: x * logistic(x), [*X, -100.0], {}),
    ("softplus", lambda x: math.log1p(math.exp(x)), [*X, 200.0], {}),
    ("softsign", lambda x: x / (1 + abs(x)), X, {}),
    ("gelu", lambda x: x * (1 + math.erf(x / 2**0.5)) / 2, [*X, -6e4, 6e4], {}),
    ("gelu", lambda x: x * (1 + math.tanh(0.79788456 * (x + 0.044715 * x**3))) / 2, X, {"mode": "TANH_APPROXIMATION"}),
    ("gelu", lambda x: x * logistic(1.702 * x), X, {"mode": "SIGMOID_APPROXIMATION"}),
    ("clip", lambda x: min(max(x, -1), 2), X, {"alpha": -1.0, "beta": 2.0}),
    ("threshold", lambda x: max(x, 0.5), X, {"alpha": 0.5}),
    ("thresholded_relu", lambda x: x * (x >= 0.5), X, {"alpha": 0.5}),
    ("leaky_relu", lambda x: max(x, x / 4), X, {"alpha": 0.25}),
    ("clamped_relu", lambda x: min(max(x, x / 4), 1), X, {"alpha": 0.25, "beta": 1.0}),
    ("elu", lambda x: x if x > 0 else 2 * math.expm1(x), X, {"alpha": 2.0}),
    ("linear_activation", lambda x: 2 * x + 3, X, {"alpha": 2.0, "beta": 3.0}),
    ("scaled_tanh", lambda x: 2 * math.tanh(3 * x), X, {"alpha": 2.0, "beta": 3.0}),
    ("sigmoid_hard", lambda x: min(max(x / 4 + 0.5, 0), 1), X, {"alpha": 0.25, "beta": 0.5}),
]


@pytest.mark.parametrize(("kind", "function", "values", "options"), UNARY, ids=[row[0] for row in UNARY])
def test_unary(kind, function, values, options):
    check(kind, f32([function(value) for value in values]), x=f32(values), **options)


BINARY = {
    "add": operator.add, "sub": operator.sub, "mul": operator.mul, "real_div": operator.truediv, "pow": operator.pow,
    "floor_div": operator.floordiv, "mod": operator.mod, "maximum": max, "minimum": min, "equal": operator.eq,
    "not_equal": operator.ne, "less": operator.lt, "less_equal": operator.le, "greater": operator.gt,
    "greater_equal": operator.ge,
}  # fmt: skip
LOGICAL = {"logical_and": operator.and_, "logical_or": operator.or_, "logical_xor": operator.xor}


@pytest.mark.parametrize("kind", [*BINARY, *LOGICAL])
def test_binary_operations_broadcast(kind):
    left, right = ([False, True], [True, False]) if kind in LOGICAL else ([-7.0, 2.0, 4.5], [2.0, -3.0])
    wanted = [[(BINARY | LOGICAL)[kind](x, y) for y in right] for x in left]
    check(kind, wanted, x=np.array(left)[:, None], y=np.array(right))


M = f32([[1, -2, 3], [4, 5, -6]])
REDUCTIONS = {
    "reduce_sum": sum,
    "reduce_mean": lambda row: sum(row) / len(row),
    "reduce_max": max,
    "reduce_min": min,
    "reduce_prod": math.prod,
    "reduce_l1_norm": lambda row: sum(map(abs, row)),
    "reduce_l2_norm": lambda row: math.hypot(*row),
    "reduce_sum_square": lambda row: sum(x * x for x in row),
    "reduce_log_sum": lambda row: math.log(sum(row)),
    "reduce_log_sum_exp": lambda row: math.log(sum(map(math.exp, row))),
}


@pytest.mark.parametrize("kind", REDUCTIONS)
def test_reductions(kind):
    function, x = REDUCTIONS[kind], M * 50
    check(kind, [[function(row)] for row in x.tolist()], x=x, axes=[-1], keep_dims=True)
    check(kind, [function(row) for row in x.tolist()], x=x.T.copy(), axes=[0])
    check(kind, function(M.reshape(-1).tolist()), x=M)


def count(*shape):
    return np.arange(math.prod(shape), dtype=np.int32).reshape(shape)


DEEP, FLAT = count(1, 8, 1, 1), [[[[0, 2], [4, 6]], [[1, 3], [5, 7]]]]
PAIR, BLOCKS = f32([[[-1, 2], [-3, 4]]]), {"block_shape": [2, 1]}
EXAMPLES = [
    ("real_div", [-3, 3], {"x": i32([-7, 7]), "y": 2}),
    ("pow", [0, 1], {"x": i32([2, 1]), "y": -1}),
    ("logical_not", [True, False], {"x": np.array([False, True])}),
    ("select", [[1.0, 0, 3], [4, 0, -6]], {"cond": np.array([True, False, True]), "a": M, "b": 0.0}),
    ("cast", [-2, 0, 1], {"x": f32([-2.9, 0.5, 1.9]), "dtype": "int32"}),
    ("cast", [True, False], {"x": f32([0.25, 0]), "dtype": "bool"}),
    ("cast", np.float16([2048, 2052]), {"x": i32([2049, 2051]), "dtype": "fp16"}),
    ("prelu", [[[-0.5, 2], [-6, 4]]], {"x": PAIR, "alpha": [0.5, 2.0]}),
    ("softplus_parametric", [[[math.log(2)], [3 * math.log(1 + math.e)]]],
     {"x": f32([[[0], [2]]]), "alpha": [1.0, 3.0], "beta": [1.0, 0.5]}),
    ("quantize", np.uint8([[3, 0, 7], [255, 255, 0]]),
     {"input": M, "scale": [0.5, 0.01], "zero_point": np.uint8([1, 9]), "axis": 0, "output_dtype": "uint8"}),
    ("quantize", np.int8([-128, 2, 127]), {"input": f32([-999, 5, 999]), "scale": 2.0, "output_dtype": "int8"}),
    ("dequantize", [[-127.5, 2.0]],
     {"input": np.int8([[-128, 1]]), "scale": [0.5, 2.0], "zero_point": np.int8([127, 0]), "axis": -1}),
    ("reduce_argmax", [1, 1, 0], {"x": M, "axis": 0}),
    ("reduce_argmin", np.uint16([[1], [2]]), {"x": M, "keep_dims": True, "output_dtype": "uint16"}),
    ("softmax", [[0.25, 1], [0.75, 0]], {"x": f32([[0, 900], [math.log(3), -np.inf]]), "axis": 0}),
    ("cumsum", [[1.0, -1, 2], [4, 9, 3]], {"x": M, "axis": 1}),
    ("cumsum", [[1.0, 3, 0], [-1, -6, 0]], {"x": M, "axis": -1, "exclusive": True, "reverse": True}),
    ("argsort", [1, 3, 0, 2], {"x": np.uint8([5, 9, 0, 9])}),
    ("topk", ([[3.0, 1], [5, 4]], [[2, 0], [1, 0]]), {"x": M, "k": 2}),
    ("topk", [[1.0, -2, -6]], {"x": M, "axis": 0, "ascending": True, "return_indices": False}),
    ("layer_norm", [[[-1.0, 4], [-1, 4]]],
     {"x": PAIR, "axes": [-1], "gamma": [1.0, 3.0], "beta": [0.0, 1.0], "epsilon": 0.0}),
    ("instance_norm", [[[-1.0, 1], [-2, 4]]], {"x": PAIR, "gamma": [1.0, 3.0], "beta": [0.0, 1.0], "epsilon": 0.0}),
    ("batch_norm", [[[-1.0, 0.5], [-2, 5]]],
     {"x": PAIR, "mean": [1.0, 0.0], "variance": [3.0, 8.0], "gamma": [1.0, 3.0], "beta": [0.0, 1.0], "epsilon": 1.0}),
    ("l2_norm", [[[[0.6, 0.8]]], [[[0, 1]]]], {"x": f32([[[[3, 4]]], [[[0, 2]]]])}),
    ("local_response_norm", f32([1 / 2, 2 / 6, 3 / 14]).reshape(1, 3, 1, 1),
     {"x": f32([1, 2, 3]).reshape(1, 3, 1, 1), "size": 2, "alpha": 2.0, "beta": 1.0}),
    ("reshape", count(3, 1, 4), {"x": count(2, 6), "shape": [3, -1, 4]}),
    ("reshape", count(1, 2, 6), {"x": count(2, 6), "shape": i32([0, -1, 0])}),
    ("reshape_like", count(3, 2),
     {"x": count(6), "ref_tensors": ([[1, 2, 3]], [1, 2]),
      "begins": (1, 0), "ends": (0, 1), "end_masks": (True, False)}),
    ("expand_dims", count(1, 2, 3, 1), {"x": count(2, 3), "axes": [-1, 0]}),
    ("squeeze", count(2, 1), {"x": count(1, 2, 1), "axes": [0, 1]}),
    ("squeeze", 0, {"x": count(1, 1)}),
    ("flatten2d", count(6, 4), {"x": count(2, 3, 4), "axis": -1}),
    ("transpose", [[0, 3], [1, 4], [2, 5]], {"x": count(2, 3), "perm": [-1, 0]}),
    ("reverse", [[2, 1, 0], [5, 4, 3]], {"x": count(2, 3), "axes": [1]}),
    ("reverse_sequence", [[1, 0, 2], [5, 4, 3]], {"x": count(2, 3), "lengths": [2, 3], "seq_axis": 1}),
    ("concat", [[1, 2, 3]], {"values": ([[1]], [[2, 3]]), "axis": -1}),
    ("concat", [1, 3, 2, 4], {"values": ([1, 2], [3, 4]), "axis": -1, "interleave": True}),
    ("concat", [1, 2], {"values": (1, 2), "axis": 0}),
    ("stack", [[1, 3], [2, 4]], {"values": ([1, 2], [3, 4]), "axis": -1}),
    ("split", ([0], [1, 2, 3]), {"x": count(4), "axis": 0, "split_sizes": [1, 3]}),
    ("split", ([0, 1], [2, 3]), {"x": count(4), "axis": 0, "num_splits": 2}),
    ("tile", [[0, 1, 0, 1]], {"x": count(1, 2), "reps": i32([1, 2])}),
    ("pad", [[9.0, 1, 2]], {"x": f32([[1, 2]]), "pad": [1, 0], "constant_val": 9.0}),
    ("pad", [2, 1, 0, 1, 2, 1], {"x": count(3), "pad": [2, 1], "mode": "reflect"}),
    ("pad", [0, 0, 1, 1], {"x": count(2), "pad": [1, 1], "mode": "replicate"}),
    ("sliding_windows", [[[0], [1], [2]], [[2], [3], [4]]], {"x": count(6, 1), "axis": 0, "size": 3, "stride": 2}),
    ("depth_to_space", FLAT, {"x": DEEP, "block_size": 2}),
    ("space_to_depth", DEEP, {"x": i32(FLAT), "block_size": 2}),
    ("pixel_shuffle", count(1, 2, 2, 2), {"x": DEEP, "upscale_factor": 2}),
    ("pixel_unshuffle", DEEP, {"x": count(1, 2, 2, 2), "downscale_factor": 2}),
    ("space_to_batch", [[[[0], [2]]], [[[1], [3]]]],
     {"x": count(1, 1, 3, 1) + 1, "paddings": [[1, 0], [0, 0]], **BLOCKS}),
    ("batch_to_space", [[[[2], [1], [3]]]], {"x": count(2, 1, 2, 1), "crops": [[1, 0], [0, 0]], **BLOCKS}),
    ("tensor_buffer_to_tensor", M, {"input": M}),
    ("tensor_to_tensor_buffer", M, {"input": M, "strides": [32, 1], "interleave_factors": [1, 1]}),
    ("slice_by_index", [7, 5], {"x": count(2, 4), "begin": i32([-1, 0]), "end": [0, 0], "stride": [1, -2],
     "begin_mask": [False, True], "end_mask": [False, True], "squeeze_mask": [True, False]}),
    ("slice_by_size", [[5, 6, 7]], {"x": count(2, 4), "begin": [-1, 1], "size": [1, -1]}),
    ("slice_update", [8, 1, 9, 3], {"x": count(4), "update": [8, 9], "begin": [0], "end": [4], "stride": [2]}),
    ("gather", [[[2, 0]], [[5, 3]]], {"x": count(2, 3), "indices": i32([[-1, 0]]), "axis": 1}),
    ("gather", [2, 3], {"x": count(2, 3), "indices": i32([2, 0]), "axis": 1, "batch_dims": 1}),
    ("gather_along_axis", [[3, 1, 5]], {"x": count(2, 3), "indices": i32([[1, 0, 1]])}),
    ("gather_nd", [5, 0], {"x": count(2, 3), "indices": i32([[1, 2], [0, 0]])}),
    ("gather_nd", [2, 3], {"x": count(2, 3), "indices": i32([[2], [0]]), "batch_dims": 1}),
    ("scatter", [[0, 31, 2]], {"data": count(1, 3), "indices": [1, 1], "updates": [[10, 20]], "axis": -1}),
    ("scatter_along_axis", [[0, 1, 9], [8, 4, 5]],
     {"data": count(2, 3), "indices": [[2], [0]], "updates": [[9], [8]], "axis": 1, "mode": "update"}),
    *(("scatter_nd", [1.0, wanted], {"data": f32([1, 6]), "indices": [[1]], "updates": [2.0], "mode": mode})
      for mode, wanted in {"sub": 4, "mul": 12, "div": 3, "max": 6, "min": 2}.items()),
    ("band_part", [[0, 0, 0], [3, 4, 0], [0, 7, 8]], {"x": count(3, 3), "lower": 1, "upper": 0}),
    ("shape", [2, 3], {"x": M}),
    ("fill", [[7], [7]], {"shape": i32([2, 1]), "value": 7}),
    ("fill_like", [[True] * 3] * 2, {"ref_tensor": M, "value": True}),
    ("range_1d", [5, 3, 1], {"start": 5, "end": i32(0), "step": -2}),
    ("one_hot", [[2.0, 2], [5, 2], [2, 2]],
     {"indices": i32([1, 7]), "one_hot_vector_size": 3, "axis": 0, "on_value": 5.0, "off_value": 2.0}),
    ("non_zero", [[0, 1], [1, 0]], {"x": f32([[0, 2], [3, 0]])}),
    ("crop", [[[4, 5]]], {"x": count(1, 2, 3), "crop_height": [1, 0], "crop_width": [1, 0]}),
]  # fmt: skip


@pytest.mark.parametrize(("kind", "wanted", "arguments"), EXAMPLES, ids=[row[0] for row in EXAMPLES])
def test_example(kind, wanted, arguments):
    check(kind, wanted, **arguments)


def test_every_operation_has_a_test(request):
    others = "".join(path.read_text() for path in request.path.parents[1].rglob("test_*.py"))
    computed = [kind for kind, forms in DEFINITIONS.items() if forms[0].compute]
    tested = {row[0] for row in UNARY}
    assert [
        kind for kind in computed if kind not in tested and f'"{kind}"' not in others and f" {kind}(" not in others
    ] == []
