"""Runs a program through a backend, and keeps the times only if its outputs are right."""

from __future__ import annotations

import math
import tempfile
from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any, Literal

import numpy as np

from e5tools.apple.backend import CHECKED_KEY, Attempt, Backend
from e5tools.apple.source import MIL_NAME, Source
from e5tools.apple.worker import UNWRITTEN, Port
from e5tools.core.errors import E5Error
from e5tools.kinds.mil import MilFile
from e5tools.kinds.mil.evaluation import weights_of
from e5tools.mil.arrays import Array
from e5tools.mil.dtypes import FLOATS
from e5tools.mil.evaluate import Evaluation
from e5tools.mil.graph import Graph, Node
from e5tools.mil.inference import infer
from e5tools.mil.inputs import choose_inputs
from e5tools.mil.operations import definition_of
from e5tools.mil.program import Function, MilProgram, Variable
from e5tools.models.store import Store

# The error allowed for one layer, and for any number of them, as a share of the largest expected value. Rounding to
# fp16 and activations from tables stay far below this, while a wrong layout gives an error near 1.
_TOLERANCE, _LOOSEST = 0.02, 0.25
_SMALLEST_NORMAL = 2.0**-14
_DTYPES = {
    "fp16": "<f2", "fp32": "<f4", "bool": "?", "int8": "i1", "int16": "<i2", "int32": "<i4",
    "uint8": "u1", "uint16": "<u2", "uint32": "<u4",
}  # fmt: skip
_STEPWISE = ("ceil", "floor", "floor_div", "mod", "round", "sign", "thresholded_relu")
_COUNTED_BY_ELEMENT = ("add", "sub", "mul")
_NOT_COUNTED = ("cast", "sigmoid", "softmax", "tanh")
_USE_TRACE = "`e5dump trace` times such a model through Core ML"


def runnable(program: MilProgram, with_states: bool = False) -> Function:
    """The function to run. Raises `E5Error` unless all its ports are tensors of a fixed shape."""
    named = [item for item in program.functions if item.name == "main"] or program.functions
    if len(named) != 1:
        raise E5Error(f"expected a function called main, found {', '.join(item.name for item in named)[:200]}")
    for port in (*named[0].inputs, *named[0].outputs):
        is_tensor = port.type.name in ("tensor", port.dtype) or (with_states and port.is_state)
        if not is_tensor or port.dtype not in _DTYPES or port.shape is None or not all(port.shape):
            other = "`--backend inmemory` binds states" if port.is_state and not with_states else _USE_TRACE
            message = f"expected {port.name} to be a tensor of a fixed shape, found {port.type}; {other}"
            raise E5Error(message, line=port.line)
    return named[0]


def make_inputs(function: Function, given: Mapping[str, Any], seed: int) -> dict[str, Array]:
    """The inputs and states in their ports' own element types. Any that is not given is seeded, or zero."""
    chosen = choose_inputs(Graph(function), given, seed)
    return {
        port.name: np.array(chosen[port.name].array, _DTYPES[port.dtype or ""], order="C") for port in function.inputs
    }


def evaluate(
    backend: Backend, folder: Path, source: Source, function: Function, inputs: Mapping[str, Array], runs: int
) -> tuple[Attempt, dict[str, Array]]:
    """Run the source that was written to `folder`. Return the outcome, with the outputs and the states by name.

    Wrong outputs are returned too, but then the outcome is a failure and has no measurements.
    """
    results = {item.name: item for item in function.outputs}
    variables = [("state" if item.is_state else "input", item) for item in function.inputs]
    variables += [("output", item) for item in results.values()]
    with tempfile.TemporaryDirectory(prefix="e5ports-") as scratch:
        ports = [_port(direction, item, f"{scratch}/{index}") for index, (direction, item) in enumerate(variables)]
        for port in ports[: len(function.inputs)]:
            inputs[port["name"]].tofile(port["file"])
        attempt = backend.run(folder, source, {"function": function.name, "ports": ports, "runs": runs})
        if not attempt.ok:
            return attempt, {}
        outputs = {
            item.name: np.fromfile(port["file"], _DTYPES[item.dtype or ""]).reshape(port["shape"])
            for (direction, item), port in zip(variables, ports, strict=True)
            if direction != "input"
        }
    problem, doubt = _unwritten({name: outputs[name] for name in results}), None
    if not problem:
        problem, doubt = _compare(Graph(function), folder, inputs, outputs)
    if problem:
        return Attempt(False, f"{problem}, so its time is no measurement", details=attempt.details), outputs
    measured = dict(attempt.measurements)
    if (work := operation_count(function)) and measured["run_ms"]:
        measured["tflops"] = float(f"{work / measured['run_ms'] / 1e9:.6g}")
    message = "; ".join(filter(None, [attempt.message, doubt and f"its outputs are not checked: {doubt}"]))
    details = {**attempt.details, CHECKED_KEY: not doubt}
    return replace(attempt, message=message, measurements=measured, details=details), outputs


def _port(direction: str, variable: Variable, file: str) -> Port:
    size = np.dtype(_DTYPES[variable.dtype or ""]).itemsize
    return Port(
        name=variable.name,
        direction=direction,
        shape=[extent or 0 for extent in variable.shape or ()],
        item_size=size,
        file=file,
    )


def _unwritten(outputs: Mapping[str, Array]) -> str | None:
    """Say which output still holds its filling. This works only for floats: as an integer, it is a usual value."""
    for name, array in outputs.items():
        left = (array.reshape(-1, 1).view(np.uint8) == UNWRITTEN).all(axis=1).sum() if array.dtype.kind == "f" else 0
        if left:
            return f"the run left {left:,} of the {array.size:,} elements of {name} unwritten"
    return None


def expected_outputs(
    graph: Graph, folder: Path, inputs: Mapping[str, Array], precision: Literal["declared", "fp32"] = "declared"
) -> dict[str, Array]:
    """The outputs and the states that the evaluator gives for the program in `folder`, as float32."""
    with Store() as store:
        weights = weights_of(MilFile(store, str(folder / MIL_NAME), "name", None))
        evaluation = Evaluation(graph, inputs, weights, precision=precision)
        return {name: array.astype(np.float32) for name, array in (evaluation.finish() | evaluation.states).items()}


def _compare(
    graph: Graph, folder: Path, inputs: Mapping[str, Array], outputs: Mapping[str, Array]
) -> tuple[str | None, str | None]:
    """Return what is wrong with the outputs, and why they cannot be judged. Either may be None."""
    nodes = [node for node in graph.all_nodes() if not node.is_constant]
    if random := next((node for node in nodes if node.kind.startswith("random_")), None):
        return None, f"{random.name} is random"
    try:
        expected = expected_outputs(graph, folder, inputs)
    except E5Error as error:
        return None, f"numpy has no result, since {error.detail}"
    doubt = None
    for name, wanted in expected.items():
        if wanted.shape != outputs[name].shape:
            return None, f"{name} does not have its declared shape in numpy's result"
        scale = float(np.abs(wanted).max())
        # The Neural Engine may flush what is below the smallest normal number, and saturate where numpy overflows.
        if not 4 * _SMALLEST_NORMAL < scale < math.inf:
            doubt = f"{name} {'vanishes' if scale < 1 else 'is not finite'} in numpy's result"
            continue
        allowed = scale * min(_TOLERANCE * math.sqrt(len(nodes)), _LOOSEST) + _SMALLEST_NORMAL
        difference = float(np.abs(outputs[name].astype(np.float32) - wanted).max())
        if not difference <= allowed:
            problem = f"{name} differs from numpy's result by {difference:.3g}, where {allowed:.3g} is allowed"
            if step := next(filter(_is_stepwise, nodes), None):
                return None, f"{problem}, but rounding alone can change what {step.kind} {step.name} gives"
            if not np.abs(expected_outputs(graph, folder, inputs, "fp32")[name] - wanted).max() <= allowed / 4:
                return None, f"{problem}, but rounding to fp16 alone changes it about as much"
            return problem, None
        # A chain of sigmoids ends at one value, and then any order of the elements would pass.
        if wanted.size > 1 and np.ptp(wanted) <= allowed:
            doubt = f"{name} varies too little in numpy's result to show a wrong layout"
    return None, doubt


def _is_stepwise(node: Node) -> bool:
    """Whether a tiny change in a computed float can change the operation's result by much, as with an argmax."""
    takes_floats = any(item.type.dtype in FLOATS and item.producer and not item.constant for item in node.inputs)
    gives_whole = node.kind != "shape" and any(item.type.dtype not in FLOATS for item in node.outputs)
    return takes_floats and (gives_whole or node.kind in _STEPWISE)


def operation_count(function: Function) -> int | None:
    """Two for each multiply-add, and one for each element of an add, sub or mul. None if there is much other work."""
    graph = Graph(function)
    inference, total = infer(graph), 0
    for node in graph.nodes:
        definition = definition_of(node)
        if node.kind in _COUNTED_BY_ELEMENT and node.outputs:
            work = inference.size(node.outputs[0])
        elif node.is_constant or node.kind in _NOT_COUNTED or (definition and (definition.flops or definition.selects)):
            work = inference.flops(node)
        else:
            return None
        if work is None:
            return None
        total += work
    return total or None
