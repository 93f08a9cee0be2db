"""`run` loads a user's own model without Core ML, evaluates it and times it."""

from __future__ import annotations

import os
import tempfile
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import click
import numpy as np

from e5tools.apple.backend import CHECKED_KEY
from e5tools.apple.backends import choose_backend
from e5tools.apple.evaluation import evaluate, make_inputs, runnable
from e5tools.apple.options import RUN_BACKENDS, RUNS, TIMEOUT, check_count, check_seconds
from e5tools.apple.user_model import open_model
from e5tools.commands.console import PATH, Output, examples, pairs, with_output
from e5tools.commands.sweep.command import devices_option, runs_option, timeout_option
from e5tools.commands.sweep.result import figure, stand_in_lines
from e5tools.core.array_files import check_array_file, save_arrays
from e5tools.core.display import Result
from e5tools.core.files import StrPath
from e5tools.core.frozen import NOT_IN_JSON, FrozenMap
from e5tools.core.terminal import Line, Span, columns
from e5tools.core.text import shape_text
from e5tools.core.verdict import judge
from e5tools.mil.arrays import Array

_MEASUREMENTS = {
    "load_ms": ("load", "ms"),
    "run_ms": ("run", "ms, the median of the warm runs"),
    "tflops": ("rate", "TFLOPS"),
}
_PRINTED_LINES = 5


@dataclass(frozen=True)
class RunOutput:
    name: str
    dtype: str
    shape: tuple[int, ...]
    array: Array = field(repr=False, compare=False, metadata=NOT_IN_JSON)


@dataclass(frozen=True)
class Run(Result):
    path: str
    backend: str
    ok: bool
    message: str
    """Why it failed, or a note on its times and outputs."""
    measurements: Mapping[str, int | float]
    """`load_ms`, `run_ms`, and `tflops` if the operation count is known. There are none after a failure."""
    checked: bool
    """Whether the outputs were compared with numpy's result, and agree."""
    outputs: tuple[RunOutput, ...]
    """The outputs, after any states as one call leaves them."""
    stderr: str
    """The end of what Apple's libraries printed."""
    stand_in: str | None
    """The library that was loaded in place of Apple's, if any."""
    verdict: str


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

    `inputs` has arrays or the paths of `.npy` files, by name. Any other input is seeded noise, and any other state
    starts at zero. The outputs are saved to the `.npz` or `.safetensors` file `output`, even if they are wrong.
    """
    check_seconds(0, timeout)
    check_count("a number of runs", runs)
    runner, given = choose_backend(backend, RUN_BACKENDS, devices, None, timeout), inputs or {}
    read = [model, *(item for item in given.values() if isinstance(item, str | os.PathLike))]
    if output is not None:
        check_array_file(output, read)
    runner.open(to_run=True)
    with open_model(model, timeout) as opened, tempfile.TemporaryDirectory(prefix="e5run-") as scratch:
        function, source = runnable(opened.require_mil(), runner.binds_states), opened.source({})
        arrays = make_inputs(function, given, seed)
        source.write(Path(scratch), seed)
        attempt, results = evaluate(runner, Path(scratch), source, function, arrays, runs)
    if output is not None and results:
        save_arrays(output, results, read)
    dtypes = {item.name: item.dtype or "" for item in (*function.inputs, *function.outputs)}
    checked = bool(attempt.details.get(CHECKED_KEY))
    return Run(
        os.fspath(model), backend, attempt.ok, attempt.message, FrozenMap(attempt.measurements), checked,
        tuple(RunOutput(name, dtypes[name], array.shape, array) for name, array in results.items()),
        attempt.details["stderr"], runner.stand_in, judge(failed=not attempt.ok, undecided=not checked),
    )  # fmt: skip


def run_lines(run: Run) -> Iterator[Line]:
    yield [Span(run.path, "bold"), f"  run by {run.backend}"]
    measured = [
        (label, figure(run.measurements[key]), unit)
        for key, (label, unit) in _MEASUREMENTS.items()
        if key in run.measurements
    ]
    yield from columns(measured, right=[1])
    rows = ([item.name, item.dtype, shape_text(item.shape), _values(item)] for item in run.outputs)
    yield from columns(rows, head=["output", "type", "shape", "values"])
    if run.checked:
        yield "The outputs agree with numpy's result."
    yield from closing_lines(run.ok, run.message, run.stderr, run.stand_in)


def _values(output: RunOutput) -> str:
    finite = output.array[np.isfinite(output.array)]
    parts = [f"{float(finite.min()):.4g} to {float(finite.max()):.4g}"] if finite.size else []
    if others := output.array.size - finite.size:
        parts.append(f"{others:,} NaN or infinite")
    return "; ".join(parts)


def closing_lines(ok: bool, message: str, stderr: str, stand_in: str | None) -> Iterator[Line]:
    """How the text of `run` and `trace` ends. After a failure it shows what Apple's libraries printed last."""
    if message:
        yield [Span("note: ", "yellow") if ok else Span("failed: ", "red"), message]
    if not ok:
        yield from columns([Span(line, "dim")] for line in stderr.splitlines()[-_PRINTED_LINES:])
    yield from stand_in_lines(stand_in)


@click.command(
    "run",
    short_help="On a Mac: run your model without Core ML, and time it.",
    epilog=examples("e5dump run model.mil", "e5dump run Model.mlmodelc --backend inmemory --input x=x.npy -o out.npz"),
)
@click.argument("model", type=PATH)
@click.option("--backend", type=click.Choice(RUN_BACKENDS), default="e5rt", show_default=True, help="What runs it.")
@click.option("--input", "inputs", multiple=True, metavar="NAME=F.npy", help="An input's values. Repeatable.")
@click.option("-o", "--output", "target", type=PATH, metavar="F.npz", help="Save the outputs.")
@runs_option
@click.option("--seed", type=int, default=0, show_default=True, help="For the inputs that are not given.")
@devices_option
@timeout_option
@with_output
def command(output: Output, model: str, inputs: tuple[str, ...], target: str | None, **options: Any) -> str:
    """Compile, load and evaluate MIL text, an .mlmodelc or a package, and time the evaluation alone.

    An input that is not given gets seeded values. The exit code is 1, and no time is shown, if the run failed,
    left an output unwritten, or differs from what `simulate` computes. It is 2, with the times, if the outputs
    could not be compared.

    It needs macOS, and has not run on a Mac yet.
    """
    result = run_model(model, inputs=pairs("--input", "NAME=F.npy", inputs), output=target, **options)
    output.result(lambda: result, lambda: run_lines(result))
    if target is not None and result.outputs:
        output.note(f"wrote {target}")
    return result.verdict
