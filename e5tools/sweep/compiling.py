"""`compile`: a user's own model, into a corpus."""

from __future__ import annotations

import os
from collections.abc import Callable, Sequence
from pathlib import Path

from e5tools.errors import E5Error
from e5tools.files import StrPath, is_folder, os_error
from e5tools.sweep.backends import choose_backend, choose_targets
from e5tools.sweep.job import Job
from e5tools.sweep.model import open_model
from e5tools.sweep.options import COMPILE_BACKENDS, PAUSE, TIMEOUT, Step, check_seconds
from e5tools.sweep.results import Sweep


def compile_model(
    model: StrPath,
    output: StrPath,
    *,
    backend: str = "e5rt",
    targets: str | Sequence[str] = (),
    devices: Sequence[str] = ("ane",),
    ane_options: str | None = None,
    pause: float = PAUSE,
    timeout: float = TIMEOUT,
    progress: Callable[[Step], None] | None = None,
) -> Sweep:
    """Compile MIL text, an `.mlmodelc` or a package into the corpus at `output`: one case, or one for each target.

    A compile that fails is part of the result. It needs macOS, and has not run on a Mac.
    """
    check_seconds(pause, timeout)
    if not os.fspath(output):
        raise E5Error("expected a folder for the corpus")
    compiler = choose_backend(backend, COMPILE_BACKENDS, devices, ane_options, timeout)
    chips, host = choose_targets(compiler, targets), compiler.open()
    if (
        is_folder(model)
        and Path(model).suffix
        and Path(os.path.realpath(output)).is_relative_to(os.path.realpath(model))
    ):
        raise E5Error("expected a folder outside the model", path=os.fspath(output))
    with open_model(model, timeout) as opened:
        if backend == "coreml":
            opened.require_mlmodelc()
        else:
            opened.require_mil()
        job = Job(opened, compiler, chips, pause, progress, host=host)
        try:
            return job.run(Path(output), job.for_targets([{}]))
        except OSError as error:
            raise os_error(error, error.filename or output) from None
