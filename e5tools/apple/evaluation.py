"""Runs a program through a backend, and keeps the times only if its outputs are right."""

from __future__ import annotations

import math
import tempfile
from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path

import numpy as np

from e5tools.apple.backend import Attempt, Backend
from e5tools.apple.reference import DTYPES, Array, Unknown, expected_outputs, extents, operation_count
from e5tools.apple.source import Source
from e5tools.apple.worker import UNWRITTEN, Port
from e5tools.core.errors import E5Error
from e5tools.mil.program import Function, MilProgram, Variable

CHECKED_KEY = "checked"
"""The key in an attempt's details that says whether its outputs were compared with numpy's."""

# The error allowed for one layer, and for any number of them, as a share of the largest expected value. Rounding to
# fp16 and activations from tables stay far below this, while a wrong layout gives an error near 1.
_TOLERANCE, _LOOSEST = 0.02, 0.25
_SMALLEST_NORMAL = 2.0**-14
_USE_TRACE = "`e5dump trace` times such a model through Core ML"


def runnable(program: MilProgram, with_states: bool = False) -> Function:
    """The function to run. Raises `E5Error` unless all its ports are tensors of a fixed shape."""
    named = [item for item in program.functions if item.name == "main"] or program.functions
    if len(named) != 1:
        raise E5Error(f"expected a function called main, found {', '.join(item.name for item in named)[:200]}")
    for port in (*named[0].inputs, *named[0].outputs):
        is_tensor = port.type.name in ("tensor", port.dtype) or (with_states and port.is_state)
        if not is_tensor or port.dtype not in DTYPES or port.shape is None or not all(port.shape):
            other = "`--backend inmemory` binds states" if port.is_state and not with_states else _USE_TRACE
            message = f"expected {port.name} to be a tensor of a fixed shape, found {port.type}; {other}"
            raise E5Error(message, line=port.line)
    return named[0]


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
            item.name: np.fromfile(port["file"], DTYPES[item.dtype or ""]).reshape(port["shape"])
            for (direction, item), port in zip(variables, ports, strict=True)
            if direction != "input"
        }
    problem, doubt = _unwritten({name: outputs[name] for name in results}), None
    if not problem:
        problem, doubt = _compare(function, folder, inputs, outputs)
    if problem:
        return Attempt(False, f"{problem}, so its time is no measurement", details=attempt.details), outputs
    measured = dict(attempt.measurements)
    if (work := operation_count(function)) and measured["run_ms"]:
        measured["tflops"] = float(f"{work / measured['run_ms'] / 1e9:.6g}")
    message = "; ".join(filter(None, [attempt.message, doubt and f"its outputs are not checked: {doubt}"]))
    details = {**attempt.details, CHECKED_KEY: not doubt}
    return replace(attempt, message=message, measurements=measured, details=details), outputs


def _port(direction: str, variable: Variable, file: str) -> Port:
    size = np.dtype(DTYPES[variable.dtype or ""]).itemsize
    return Port(name=variable.name, direction=direction, shape=[*extents(variable)], item_size=size, file=file)


def _unwritten(outputs: Mapping[str, Array]) -> str | None:
    """Say which output still holds its filling. This works only for floats: as an integer, it is a usual value."""
    for name, array in outputs.items():
        left = (array.reshape(-1, 1).view(np.uint8) == UNWRITTEN).all(axis=1).sum() if array.dtype.kind == "f" else 0
        if left:
            return f"the run left {left:,} of the {array.size:,} elements of {name} unwritten"
    return None


def _compare(
    function: Function, folder: Path, inputs: Mapping[str, Array], outputs: Mapping[str, Array]
) -> tuple[str | None, str | None]:
    """Return what is wrong with the outputs, and why they cannot be judged. Either may be None."""
    try:
        expected = expected_outputs(function, folder, inputs)
    except Unknown as unknown:
        return None, f"e5tools does not compute {unknown}"
    layers, doubt = sum(item.kind != "const" for item in function.operations), None
    for name, wanted in expected.items():
        scale = float(np.abs(wanted.astype(np.float32)).max())
        # The Neural Engine may flush what is below the smallest normal number, and saturate where numpy overflows.
        if not 4 * _SMALLEST_NORMAL < scale < math.inf:
            doubt = f"{name} {'vanishes' if scale < 1 else 'is not finite'} in numpy's result"
            continue
        allowed = scale * min(_TOLERANCE * math.sqrt(layers), _LOOSEST) + _SMALLEST_NORMAL
        error = float(np.abs(outputs[name].astype(np.float32) - wanted).max())
        if not error <= allowed:
            return f"{name} differs from numpy's result by {error:.3g}, where {allowed:.3g} is allowed", None
        # A chain of sigmoids ends at one value, and then any order of the elements would pass.
        if wanted.size > 1 and np.ptp(wanted.astype(np.float32)) <= allowed:
            doubt = f"{name} varies too little in numpy's result to show a wrong layout"
    return None, doubt
