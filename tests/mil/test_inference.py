"""The graph's resolved names, and the types, shapes and costs that are inferred for it."""

import pytest

from e5tools.mil.graph import Graph
from e5tools.mil.inference import infer
from e5tools.models.store import Store
from tests.mil.programs import floats, graph_of, i32, one_operation
from tests.support import shared


def test_values_know_their_producers_users_and_constants():
    graph = graph_of(
        "tensor<fp16, [2]> x",
        """fp16 two = const()[val = fp16(2)];
        tensor<fp16, [2]> a = mul(x = x, y = two);
        tensor<fp16, [6]> y = concat(values = (a, a, lost), axis = int32(0));""",
    )
    two, product, joined = graph.nodes
    assert two.is_constant and product.argument("y").constant.literal == 2
    assert (graph.named["a"].producer, graph.named["a"].users, joined.line) == (product, [joined], 4)
    assert [(operand.name, line) for operand, line in graph.undefined.items()] == [("lost", 4)]
    assert [operand.name for operand in graph.last_uses[product]] == ["two", "x"]
    assert not infer(graph).problems


FLEXIBLE = """tensor<int32, [2]> size = shape(x = x);
    int32 rows = gather(x = size, indices = int32(0));
    int32 twice = mul(x = rows, y = int32(2));
    tensor<int32, [2]> target = concat(values = (twice, int32(4)), axis = int32(0));
    tensor<fp16, [?, ?]> split = reshape(x = x, shape = target);
    tensor<fp16, [?, 3]> y = linear(x = split,
        weight = tensor<fp16, [3, 4]>(BLOBFILE(path = string("w"), offset = uint64(64))));"""


def test_shapes_follow_from_those_of_the_inputs():
    graph = graph_of("tensor<fp16, [?, 8]> x", FLEXIBLE)
    unknown, given = infer(graph), infer(graph, {"x": (5, 8)})
    assert (unknown.shape(graph.outputs[0]), unknown.flops(graph.nodes[-1]), unknown.problems) == ((None, 3), None, [])
    assert (given.shape(graph.outputs[0]), given.flops(graph.nodes[-1]), given.problems) == ((10, 3), 240, [])
    assert given.parameter(graph.nodes[-2], "shape") == (10, 4) and unknown.parameter(graph.nodes[-2], "shape") is None
    assert given.peak_bytes() == 80 + 8 + 80


CONV = {"x": floats(1, 4, 5), "weight": floats(2, 4, 3), "pad": [0, 0], "dilations": [1]}
MATRIX = floats(4, 8)


@pytest.mark.parametrize(
    ("kind", "arguments", "result", "problem", "words"),
    [
        ("matmul", {"x": MATRIX, "y": floats(8, 2)}, floats(2, 4), "declared", "gives the shape [4, 2]"),
        ("less", {"x": MATRIX, "y": MATRIX}, MATRIX, "declared", "gives bool"),
        ("constexpr_blockwise_shift_scale", {"data": [1], "scale": [2.0]}, i32([2]), "declared", "gives fp32"),
        ("constexpr_blockwise_shift_scale", {"data": [1], "scale": [2.0]}, floats(2), "operands", "data for [1]"),
        ("matmul", {"x": MATRIX, "y": MATRIX}, MATRIX, "operands", "[4, 8] times [4, 8]"),
        ("add", {"x": MATRIX, "y": floats(4)}, MATRIX, "operands", "shapes that broadcast"),
        ("add", {"x": MATRIX, "y": 1}, MATRIX, "types", "fp32 and int32"),
        ("add", {"x": MATRIX}, MATRIX, "missing", "`y`"),
        ("conv", {**CONV, "pad": None}, floats(1, 2, 3), "loader", "`pad`"),
        ("conv", {**CONV, "groups": 2}, floats(1, 2, 3), "operands", "`weight` to have the shape [2, 2, 3]"),
        ("conv", {**CONV, "strides": [0]}, floats(1, 2, 3), "operands", "`strides` to be at least 1"),
        ("conv", {**CONV, "dilations": [3]}, floats(1, 2, 3), "operands", "window's 7"),
        ("reshape", {"x": MATRIX, "shape": [5, -1]}, MATRIX, "operands", "multiple of 5"),
        ("transpose", {"x": MATRIX, "perm": [0, 0]}, MATRIX, "operands", "each axis"),
        ("softmax", {"x": MATRIX, "axis": 2}, MATRIX, "operands", "one of 2 axes"),
        ("softmax", {"x": MATRIX, "axis": "last"}, MATRIX, "operands", "`axis` to be an integer"),
        ("split", {"x": MATRIX, "axis": 0, "num_splits": 2}, MATRIX, "operands", "2 outputs"),
        ("softmax", {"x": MATRIX, "temperature": 2.0}, MATRIX, "unknown", "`temperature`"),
        ("rleu", {"x": MATRIX}, MATRIX, "unknown", "not known"),
    ],
)
def test_problems(kind, arguments, result, problem, words):
    graph, _ = one_operation(kind, {key: value for key, value in arguments.items() if value is not None}, [result])
    (found,) = infer(graph).problems
    assert found.kind == problem and found.message.startswith(f"{kind} result0: ") and words in found.message


@pytest.mark.parametrize(
    ("kind", "arguments"),
    [
        ("reshape", {"x": MATRIX, "shape": i32([1, 1])}),
        ("softmax", {"x": MATRIX, "axis": i32(0)}),
        ("batch_norm", {"x": floats(2, 16).astype("f2"), "mean": floats(16), "variance": floats(16)}),
        ("gamma", {"x": MATRIX}),
        ("degamma", {"x": MATRIX}),
        ("call", {"anything": MATRIX}),
    ],
)
def test_what_is_not_known_is_no_problem(kind, arguments):
    assert not infer(one_operation(kind, arguments, [floats(2, 16)])[0]).problems


@pytest.mark.parametrize(
    ("kind", "arguments", "result", "flops"),
    [
        ("conv", CONV, floats(1, 2, 3), 2 * 6 * 12),
        ("conv_transpose", {"x": floats(1, 2, 3), "weight": floats(2, 4, 3)}, floats(1, 4, 5), 2 * 6 * 12),
        ("matmul", {"x": MATRIX, "y": floats(3, 4, 2), "transpose_x": True}, floats(3, 8, 2), 2 * 48 * 4),
        ("scaled_dot_product_attention", dict.fromkeys(("query", "key", "value"), MATRIX), MATRIX, 2 * 2 * 4 * 4 * 8),
        ("relu", {"x": MATRIX}, MATRIX, 0),
    ],
)
def test_costs(kind, arguments, result, flops):
    graph, _ = one_operation(kind, arguments, [result])
    assert infer(graph).flops(graph.nodes[0]) == flops


def test_real_programs_have_no_problem_at_any_of_their_shapes():
    paths = [*shared("real").rglob("*.mil"), *shared("real").rglob("model.mlmodel")]
    assert len(paths) > 60
    for function in (function for path in paths for function in Store().file(path).program.functions):
        graph, flexibility = Graph(function), function.flexibility
        for shapes in (None, flexibility.defaults, *flexibility.enumerated):
            assert not infer(graph, shapes).problems and not graph.undefined
