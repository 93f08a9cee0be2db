"""`sweep` compiles one program at many shapes, into a corpus.

operations.py   the built-in programs; template.py reads one of the user's
grid.py         turns the values of the parameters into a list of cases
job.py          compiles the cases that are not done yet
folder.py       the corpus on disk, to which a case is added whole or not at all
refine.py       chooses further cases for `--refine`
"""

from __future__ import annotations

import os
from collections.abc import Callable, Mapping, Sequence
from functools import partial
from pathlib import Path

from e5tools.apple.backends import choose_backend, choose_targets
from e5tools.apple.options import BACKENDS, BUDGET, PAUSE, RUN_BACKENDS, RUNS, TIMEOUT, Step, check_count, check_seconds
from e5tools.apple.source import Family
from e5tools.commands.sweep.grid import Grid, Values, choose
from e5tools.commands.sweep.job import Job
from e5tools.commands.sweep.operations import OPERATIONS
from e5tools.commands.sweep.result import Sweep
from e5tools.commands.sweep.template import read_template
from e5tools.core.errors import E5Error
from e5tools.core.files import StrPath, os_error

_CANNOT_RUN = {
    "synthetic": "the synthetic backend runs nothing, and e5tools never makes up a time",
    "hwx": "an HWX of one's own cannot be loaded, since the kernel wants the daemon's signature",
}


def run_sweep(
    op: str | os.PathLike[str],
    dims: Mapping[str, Values],
    output: StrPath | None,
    *,
    backend: str = "e5rt",
    targets: str | Sequence[str] = (),
    run: bool = False,
    runs: int = RUNS,
    refine: bool = False,
    budget: int = BUDGET,
    one_at_a_time: bool = False,
    sample: int | None = None,
    seed: int = 0,
    devices: Sequence[str] = ("ane",),
    ane_options: str | None = None,
    pause: float = PAUSE,
    timeout: float = TIMEOUT,
    dry_run: bool = False,
    redact: bool = False,
    progress: Callable[[Step], None] | None = None,
) -> Sweep:
    """Compile `op` for each combination of `dims` into the corpus at `output`. Cases that are there already stay.

    `op` is the name of a built-in operation, or the `Path` of a MIL template. With `run`, each case is also
    evaluated and timed. With `refine`, up to `budget` more cases are compiled, to choose between formulas that fit
    equally well and to find each threshold exactly. A case that fails is part of the result, and an `E5Error` means
    that the sweep could not go on. `output` may be None only for a dry run. With `redact`, no file that is written
    holds a user name or a container id, and later sweeps into the same corpus keep it so.
    """
    check_seconds(pause, timeout)
    check_count("a number of runs", runs)
    check_count("a budget of cases", budget, least=0)
    if not dry_run and not (output and os.fspath(output)):
        raise E5Error("expected a folder for the corpus")
    family = _family(op)
    compiler = choose_backend(backend, BACKENDS, devices, ane_options, timeout)
    if run and backend in _CANNOT_RUN:
        raise E5Error(f"{_CANNOT_RUN[backend]}; --run needs the backend {' or '.join(RUN_BACKENDS)}, on macOS")
    job = Job(family, compiler, choose_targets(compiler, targets), pause, progress, seed, runs if run else 0, redact)
    grid = Grid(family.defaults, dims)
    points = choose(grid.axes, one_at_a_time=one_at_a_time, sample=sample, seed=seed)
    cases = job.for_targets([grid.complete(point) for point in points])
    try:
        if dry_run or output is None:
            return job.plan(None if output is None else job.folder(Path(output)), cases)[0]
        if not refine:
            return job.run(Path(output), cases)
        from e5tools.commands.sweep import refine as refining

        return job.run(Path(output), cases, then=partial(refining.refine, job, grid, budget))
    except OSError as error:
        raise os_error(error, output or ".") from None


def _family(op: str | os.PathLike[str]) -> Family:
    if not isinstance(op, str):
        return read_template(op)
    if op not in OPERATIONS:
        raise E5Error(f"expected a template's Path or one of {', '.join(OPERATIONS)}, found {op[:40]!r}")
    return OPERATIONS[op]
