"""Running whole functions: precision, control flow, weights, hooks, limits and errors."""

import tracemalloc

import numpy as np
import pytest

from e5tools.core.errors import E5Error, LimitError
from e5tools.kinds.mil.evaluation import weights_of
from e5tools.mil.evaluate import Evaluation
from e5tools.mil.graph import Graph
from e5tools.models.store import Store
from tests.mil.programs import f32, floats, graph_of, i32, one_operation
from tests.support import shared

SQUARE = "tensor<fp16, [2]> a = square(x = x); tensor<fp16, [2]> y = real_div(x = a, y = x);"


def test_each_result_is_rounded_to_its_declared_type():
    graph, inputs = graph_of("tensor<fp16, [2]> x", SQUARE), {"x": [300, 1.0001]}
    evaluation = Evaluation(graph, inputs)
    first = next(iter(evaluation))
    assert (first.node.name, first.exact[0].tolist(), first.results[0].tolist()) == ("a", [90000, 1], [np.inf, 1])
    assert evaluation.finish()["y"].tobytes() == np.float16([np.inf, 1]).tobytes()
    assert Evaluation(graph, inputs, precision="fp32").finish()["y"] == pytest.approx([300, 1.0001])


LOOP = """list<tensor<fp32, [2]>, ?> empty = make_list(elem_shape = (int32(2)), init_length = int32(1));
    int32 count, list<tensor<fp32, [2]>, ?> full = while_loop(loop_vars = (int32(1), empty))
        (int32 i, list<tensor<fp32, [2]>, ?> items) { bool more = not_equal(x = i, y = n); } -> (more),
        (int32 i, list<tensor<fp32, [2]>, ?> items) {
            bool is_two = equal(x = i, y = int32(2));
            tensor<fp32, [2]> item = cond(pred = is_two)
                () { tensor<fp32, [2]> large = mul(x = x, y = fp32(10)); } -> (large), () { } -> (x);
            list<tensor<fp32, [2]>, ?> longer = list_write(ls = items, index = i, value = item);
            int32 next = add(x = i, y = int32(1));
        } -> (next, longer);
    int32 length = list_length(ls = full);
    tensor<int32, [?]> all = range_1d(start = int32(0), end = length, step = int32(1));
    tensor<fp32, [?, 2]> y = list_gather(ls = full, indices = all);
    list<tensor<fp32, [2]>, ?> moved = list_scatter(ls = empty, indices = all, value = y);
    tensor<fp32, [2]> z = list_read(ls = moved, index = int32(2));"""


def test_loops_branches_and_lists():
    graph = graph_of("tensor<fp32, [2]> x, int32 n", LOOP, "y, z")
    outputs = Evaluation(graph, {"x": [1, 2], "n": 4}).finish()
    assert (outputs["y"].tolist(), outputs["z"].tolist()) == ([[0, 0], [1, 2], [10, 20], [1, 2]], [10, 20])
    with pytest.raises(LimitError, match=r"line 3: while_loop count: .* limit of 50 iterations"):
        Evaluation(graph, {"x": [1, 2], "n": 0}, max_iterations=50).finish()


def test_a_state_starts_at_zero_and_keeps_what_is_written():
    body = """tensor<fp16, [2]> old = read_state(input = total); tensor<fp16, [2]> new = add(x = old, y = x);
        write_state(input = total, data = new); tensor<fp16, [2]> y = read_state(input = total);"""
    graph, states = graph_of("tensor<fp16, [2]> x, state<tensor<fp16, [2]>> total", body, "y, old"), {}
    for times in (1, 2):
        evaluation = Evaluation(graph, {"x": [1, 2], **states})
        outputs, states = evaluation.finish(), evaluation.states
        assert outputs["y"].tolist() == states["total"].tolist() == [times, 2 * times] != outputs["old"].tolist()


def test_a_classifier_gives_its_label():
    body = (
        'string label, dict<string, fp64> y = classify(probabilities = x, classes = list<string, 2>(["cat", "dog"]));'
    )
    outputs = Evaluation(graph_of("tensor<fp32, [1, 2]> x", body, "label, y"), {"x": [0.25, 0.75]}).finish()
    assert (outputs["label"], outputs["y"].tolist()) == ("dog", [0.25, 0.75])


def test_the_product_and_whole_operations_can_be_replaced():
    graph, inputs = one_operation("linear", {"x": f32([1, 2]), "weight": [[3.0, 4.0]]}, [floats(1)])
    assert Evaluation(graph, inputs, multiply=lambda a, b: -(a @ b)).finish()["result0"] == -11
    overrides = {"linear": lambda standard, **arguments: standard(**arguments) + arguments["x"][0]}
    assert Evaluation(graph, inputs, overrides=overrides).finish()["result0"] == 12


def test_dead_values_are_freed():
    body = "".join(f"tensor<fp32, [100000]> v{n + 1} = abs(x = v{n});" for n in range(40))
    graph, x = graph_of("tensor<fp32, [100000]> v0", body, "v40"), floats(100_000)
    tracemalloc.start()
    Evaluation(graph, {"v0": x}).finish()
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 3 * x.nbytes


def test_work_that_cannot_fit_is_refused():
    body = "tensor<fp32, [?, ?]> y = fill(shape = size);"
    fixed = f"tensor<int32, [2]> size = const()[val = tensor<int32, [2]>([2000000, 2000000])];\n{body}"
    with pytest.raises(LimitError, match=r"line 3: fill y: the values need .* TB"):
        Evaluation(graph_of("", fixed), {})
    with pytest.raises(LimitError, match=r"line 2: fill y: it needs .* TB"):
        Evaluation(graph_of("tensor<int32, [2]> size", body), {"size": [2_000_000] * 2}).finish()
    far = [1 << 30] * 2
    arguments = {"x": floats(1, 1, 1, 1), "kernel_sizes": [1, 1], "strides": far, "pad_type": "custom", "pad": far * 2}
    with pytest.raises(LimitError, match="max_pool result0: it needs"):
        Evaluation(*one_operation("max_pool", arguments, [floats(1, 1, 3, 3)])).finish()


@pytest.mark.parametrize(
    ("inputs", "message"),
    [
        ({}, "the input x is not given"),
        ({"x": [1, 2], "z": 1}, "main has no input z; its inputs are x"),
        ({"x": [1, 2, 3]}, r"the input x: expected the shape \[1, 2\], found \[3\]"),
        ({"x": [1, 2.5]}, "the input x: expected values that int8 holds, found 2.5"),
        ({"x": [1, 300]}, "found 300"),
        ({"x": ["a", "b"]}, "expected numbers"),
    ],
)
def test_a_wrong_input_is_named(inputs, message):
    with pytest.raises(E5Error, match=message):
        Evaluation(graph_of("tensor<int8, [1, 2]> x", "", "x"), inputs)


@pytest.mark.parametrize(
    ("kind", "arguments", "message"),
    [
        ("gamma", {"x": floats(2)}, "what it computes is not known"),
        ("rleu", {"x": floats(2)}, "this kind of operation is not known"),
        ("relu", {"x": floats(2), "cap": 1.0}, "the parameter `cap`"),
        ("gather", {"x": floats(2), "indices": i32([0, 5])}, "an axis of 2 elements, found the index 5"),
        ("gather", {"x": floats(2), "indices": i32([0, -1]), "validate_indices": True}, "found the index -1"),
        ("reshape", {"x": floats(2), "shape": i32([3])}, "a shape for the 2 elements"),
        ("exp", {"x": ["a", "b"]}, "cannot be evaluated with these operands"),
    ],
)
def test_an_operation_that_cannot_run_is_named_with_its_line(kind, arguments, message):
    with pytest.raises(E5Error, match=f"^line 2: {kind} result0: .*{message}"):
        Evaluation(*one_operation(kind, arguments, [floats(2)])).finish()


def test_a_package_and_what_apple_compiled_from_it_give_the_same_numbers():
    packages = sorted(shared("real/models").glob("*.mlpackage"))
    assert len(packages) == 4
    for package in packages:
        results = []
        for file in map(Store().main, (package, package.with_suffix(".mlmodelc"))):
            graph = Graph(file.program.functions[0])
            inputs = {port.name: floats(*port.type.shape) / 10 for port in graph.inputs}
            results.append(Evaluation(graph, inputs, weights_of(file)).finish())
        assert all(np.isfinite(array).all() and array.any() for array in results[0].values())
        np.testing.assert_equal(*results)
