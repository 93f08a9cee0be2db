"""`run`: load a user's own model past Core ML, evaluate it and time it."""

from __future__ import annotations

import os
import tempfile
import zipfile
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np

from e5tools.apple.backends import choose_backend
from e5tools.apple.evaluation import CHECKED_KEY, evaluate, make_inputs, runnable
from e5tools.apple.inputs import open_model
from e5tools.apple.options import RUN_BACKENDS, RUNS, TIMEOUT, check_count, check_seconds
from e5tools.apple.reference import Array
from e5tools.apple.source import MIL_NAME
from e5tools.core.errors import E5Error
from e5tools.core.files import StrPath, is_folder, same_file
from e5tools.core.frozen import NOT_IN_JSON, FrozenMap
from e5tools.core.outputs import replacing


@dataclass(frozen=True)
class RunOutput:
    name: str
    dtype: str
    shape: tuple[int, ...]
    array: Array = field(repr=False, compare=False, metadata=NOT_IN_JSON)


@dataclass(frozen=True)
class Run:
    path: str
    backend: str
    ok: bool
    message: str
    """Why it failed, or what to know of its times."""
    measurements: Mapping[str, int | float]
    """`load_ms`, `run_ms`, and `tflops` where the operation count is known. Empty after a failure."""
    checked: bool
    """Whether the outputs were compared with numpy's result, and agree."""
    outputs: tuple[RunOutput, ...]
    stderr: str
    """The end of what Apple's libraries printed."""
    stand_in: str | None


def run_model(
    model: StrPath,
    *,
    backend: str = "e5rt",
    inputs: Mapping[str, Any] | None = None,
    output: StrPath | None = None,
    runs: int = RUNS,
    seed: int = 0,
    devices: Sequence[str] = ("ane",),
    timeout: float = TIMEOUT,
) -> Run:
    """Compile, load and evaluate MIL text, an `.mlmodelc` or a package. It needs macOS, and has not run on a Mac.

    `inputs` has arrays or the paths of `.npy` files, by name; any other input is seeded noise. The outputs are
    written to the `.npz` file `output` if one is given, even where they are wrong.
    """
    check_seconds(0, timeout)
    check_count("a number of runs", runs)
    runner, given = choose_backend(backend, RUN_BACKENDS, devices, None, timeout), inputs or {}
    runner.open(to_run=True)
    if output is not None and (
        is_folder(output) or not is_folder(Path(output).parent) or Path(output).suffix != ".npz"
    ):
        raise E5Error("expected the name of an .npz file in a folder that exists", path=os.fspath(output))
    with open_model(model, timeout) as opened, tempfile.TemporaryDirectory(prefix="e5run-") as scratch:
        try:
            function = runnable(opened.require_mil())
        except E5Error as error:
            raise error.in_file(opened.given) from None
        source, arrays = opened.source({}), make_inputs(function, given, seed)
        read = [
            model,
            Path(model, MIL_NAME),
            *source.copied.values(),
            *(v for v in given.values() if isinstance(v, str | os.PathLike)),
        ]
        if output is not None and any(same_file(output, file) for file in read):
            raise E5Error("the output would replace an input", path=os.fspath(output))
        source.write(Path(scratch), seed)
        attempt, results = evaluate(runner, Path(scratch), source, function, arrays, runs)
    if output is not None and results:
        _save(output, results)
    dtypes = {item.name: item.dtype or "" for item in function.outputs}
    return Run(
        opened.given, backend, attempt.ok, attempt.message, FrozenMap(attempt.measurements),
        bool(attempt.details.get(CHECKED_KEY)),
        tuple(RunOutput(name, dtypes[name], array.shape, array) for name, array in results.items()),
        attempt.details["stderr"], runner.stand_in,
    )  # fmt: skip


def _save(path: StrPath, arrays: Mapping[str, Array]) -> None:
    """`numpy.savez` would take an output called `file` for its own argument."""
    with replacing(path) as stream, zipfile.ZipFile(stream, "w") as archive:
        for name, array in arrays.items():
            with archive.open(f"{name}.npy", "w", force_zip64=True) as member:
                np.save(member, array, allow_pickle=False)
