"""Runs a program through a backend, and keeps the times only if its outputs are right."""

from __future__ import annotations

import math
import os
import random
import tempfile
from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from e5tools.apple.backend import Attempt, Backend
from e5tools.apple.reference import DTYPES, Array, Unknown, expected_outputs, extents, operation_count
from e5tools.apple.source import Source
from e5tools.apple.worker.native import UNWRITTEN, Port
from e5tools.core.errors import E5Error, FormatError
from e5tools.core.files import open_regular
from e5tools.core.text import shape_text
from e5tools.mil.program import Function, MilProgram, Variable

CHECKED_KEY = "checked"
"""In an attempt's details: whether its outputs were compared with numpy's."""

# Of the largest expected value, for one layer. fp16 rounding and table activations stay far below; a wrong layout
# is near 1.
_TOLERANCE, _LOOSEST = 0.02, 0.25
_SMALLEST_NORMAL = 2.0**-14


def runnable(program: MilProgram) -> Function:
    """The function to run. Raises `E5Error` unless all its ports are plain tensors of a fixed shape."""
    named = [item for item in program.functions if item.name == "main"] or program.functions
    if len(named) != 1:
        raise E5Error(f"expected a function called main, found {', '.join(item.name for item in named)[:200]}")
    for port in (*named[0].inputs, *named[0].outputs):
        if (
            port.type.name not in ("tensor", port.dtype)
            or port.dtype not in DTYPES
            or port.shape is None
            or not all(port.shape)
        ):
            message = f"expected {port.name} to be a tensor of a fixed shape, found {port.type}"
            raise E5Error(f"{message}; `e5dump trace` times such a model through Core ML", line=port.line)
    return named[0]


def make_inputs(function: Function, given: Mapping[str, Any], seed: int) -> dict[str, Array]:
    """`given` has arrays, or the paths of `.npy` files. Any other input is seeded noise."""
    if unknown := [name for name in given if all(name != port.name for port in function.inputs)]:
        names = ", ".join(port.name for port in function.inputs)
        raise E5Error(f"expected one of the inputs {names}, found {str(unknown[0])[:40]!r}")
    return {
        port.name: _fitted(port, given[port.name]) if port.name in given else _noise(port, seed)
        for port in function.inputs
    }


def _noise(port: Variable, seed: int) -> Array:
    """From -1 to 1; whole numbers are 0 or 1, which are safe as indices and masks."""
    generator = np.random.default_rng(random.Random(f"{seed}/{port.name}").getrandbits(64))
    values, dtype = generator.random(extents(port), np.float32), np.dtype(DTYPES[port.dtype or ""])
    return np.asarray(2 * values - 1 if dtype.kind == "f" else values >= 0.5, dtype)


def _fitted(port: Variable, given: Any) -> Array:
    path = os.fspath(given) if isinstance(given, str | os.PathLike) else None
    array, shape = np.asarray(given) if path is None else _read_npy(path), extents(port)
    if array.dtype.kind not in "biuf" or [n for n in array.shape if n != 1] != [n for n in shape if n != 1]:
        found = f"{array.dtype.name} {shape_text(array.shape)}"
        raise E5Error(f"expected numbers of the shape {shape_text(shape)} for {port.name}, found {found}", path=path)
    with np.errstate(all="ignore"):
        fitted = np.array(array, DTYPES[port.dtype or ""])
    is_float = fitted.dtype.kind == "f"
    if not np.array_equal(*((np.isfinite(fitted), np.isfinite(array)) if is_float else (fitted, array))):
        raise E5Error(f"expected values that {port.dtype} can hold for {port.name}", path=path)
    return fitted.reshape(shape)


def _read_npy(path: str) -> Array:
    with open_regular(path):
        try:  # mapped, so that a header cannot ask for more memory than the file has
            array: Array = np.lib.format.open_memmap(path, "r")
        except Exception as error:  # numpy's parser of the header raises many kinds
            raise FormatError(f"expected a .npy file of numbers: {str(error)[:120]}") from None
    return array


def evaluate(
    backend: Backend, folder: Path, source: Source, function: Function, inputs: Mapping[str, Array], runs: int
) -> tuple[Attempt, dict[str, Array]]:
    """`source` was written to `folder`. Wrong outputs are returned too, with a failure that has no measurement."""
    with tempfile.TemporaryDirectory(prefix="e5ports-") as scratch:

        def port(direction: str, index: int, variable: Variable) -> Port:
            size, file = np.dtype(DTYPES[variable.dtype or ""]).itemsize, f"{scratch}/{direction}{index}"
            return Port(name=variable.name, direction=direction, shape=[*extents(variable)], item_size=size, file=file)

        results = {item.name: item for item in function.outputs}
        ins = [port("input", *item) for item in enumerate(function.inputs)]
        outs = [port("output", *item) for item in enumerate(results.values())]
        for item in ins:
            inputs[item["name"]].tofile(item["file"])
        attempt = backend.run(folder, source, {"function": function.name, "ports": ins + outs, "runs": runs})
        if not attempt.ok:
            return attempt, {}
        outputs = {
            name: np.fromfile(item["file"], DTYPES[variable.dtype or ""]).reshape(item["shape"])
            for (name, variable), item in zip(results.items(), outs, strict=True)
        }
    problem, doubt = _unwritten(outputs), None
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


def _unwritten(outputs: Mapping[str, Array]) -> str | None:
    """Only floats can tell: as a whole number, the filling is a value like any other."""
    for name, array in outputs.items():
        left = (array.reshape(-1, 1).view(np.uint8) == UNWRITTEN).all(axis=1).sum() if array.dtype.kind == "f" else 0
        if left:
            return f"the run left {left:,} of the {array.size:,} elements of {name} unwritten"
    return None


def _compare(
    function: Function, folder: Path, inputs: Mapping[str, Array], outputs: Mapping[str, Array]
) -> tuple[str | None, str | None]:
    """What is wrong with the outputs, and why they cannot be judged."""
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
