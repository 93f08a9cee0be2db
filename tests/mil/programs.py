"""Small MIL programs for the tests of the graph, of inference and of the evaluator."""

import json

import numpy as np

from e5tools.mil.evaluate import Evaluation
from e5tools.mil.graph import Graph
from e5tools.mil.inference import infer
from e5tools.mil.parser import parse_mil

_NAMES = {"float16": "fp16", "float32": "fp32", "float64": "fp32", "int64": "int32"}


def graph_of(inputs, body, outputs="y", opset=18):
    """The body starts on line 2."""
    text = f"program(1.3) {{ func main<ios{opset}>({inputs}) {{\n{body.strip()}\n}} -> ({outputs}); }}"
    return Graph(parse_mil(text.encode()).functions[0])


def type_of(value):
    array = np.asarray(value)
    name = "string" if array.dtype.kind == "U" else _NAMES.get(array.dtype.name, array.dtype.name)
    return f"tensor<{name}, {list(array.shape)}>"


def literal(value):
    """A tuple stands for several operands, and anything else for one constant."""
    if isinstance(value, tuple):
        return f"({', '.join(map(literal, value))})"
    return f"{type_of(value)}({json.dumps(np.asarray(value).tolist()).replace('Infinity', 'inf')})"


def one_operation(kind, arguments, results, opset=18):
    """A graph of one operation, and its inputs. Each numpy array among the arguments is an input."""
    inputs = {key: value for key, value in arguments.items() if isinstance(value, np.ndarray)}
    given = ", ".join(f"{key} = {key if key in inputs else literal(value)}" for key, value in arguments.items())
    names = [f"result{index}" for index in range(len(results))]
    outputs = ", ".join(f"{type_of(result)} {name}" for result, name in zip(results, names, strict=True))
    ports = ", ".join(f"{type_of(value)} {key}" for key, value in inputs.items())
    return graph_of(ports, f"{outputs} = {kind}({given});", ", ".join(names), opset), inputs


def check(kind, wanted, opset=18, **arguments):
    """Assert that an operation gives the wanted array, or tuple of arrays, and that inference agrees with its type."""
    results = wanted if isinstance(wanted, tuple) else (wanted,)
    graph, inputs = one_operation(kind, arguments, results, opset)
    assert not infer(graph).problems
    for array in inputs.values():
        array.flags.writeable = False
    for found, result in zip(Evaluation(graph, inputs).finish().values(), results, strict=True):
        assert found.shape == np.shape(result)
        np.testing.assert_allclose(found, result, rtol=2e-5, atol=2e-5)


def floats(*shape, seed=0):
    return np.random.default_rng([seed, *shape]).standard_normal(shape, np.float32)


def f32(values):
    return np.array(values, np.float32)


def i32(values):
    return np.array(values, np.int32)
