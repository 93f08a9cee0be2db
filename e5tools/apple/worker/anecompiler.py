"""`ANECCompile`, which compiles inside the caller's process for any chip, and needs no Neural Engine."""

from __future__ import annotations

import time
from collections.abc import Sequence
from ctypes import c_int, c_void_p
from pathlib import Path

from e5tools.apple.worker.native import Refusal, Report
from e5tools.apple.worker.objc import Runtime

_COMPILE = "ANECCompile"


def symbols(report: Report, libraries: Sequence[str]) -> None:
    report(missing=Runtime(libraries, report).lacks(_COMPILE))


def compile_model(report: Report, libraries: Sequence[str], model: str, output: str, target: str) -> None:
    runtime = Runtime(libraries, report)
    # The compiler joins a folder and a name as they are, so each folder ends in a slash.
    network = {"NetworkSourceFileName": Path(model).name, "NetworkSourcePath": f"{Path(model).parent}/"}
    options = runtime.object(
        {"InputNetworks": [network], "OutputFilePath": f"{Path(output).parent}/", "OutputFileName": Path(output).name}
    )
    flags = runtime.object({"TargetArchitecture": target})
    report(call=_COMPILE)
    start = time.perf_counter()
    status = runtime.c_function(_COMPILE, c_int, c_void_p, c_void_p, c_void_p)(options, flags, None)
    report(status_code=status, compile_seconds=round(time.perf_counter() - start, 6))
    if status:
        raise Refusal(f"{_COMPILE} returned {status}")
    _wait_for(Path(output))


def _wait_for(file: Path, seconds: float = 2.0) -> None:
    """One source waits for the file to appear after the call has returned."""
    deadline = time.monotonic() + seconds
    while not file.exists() and time.monotonic() < deadline:
        time.sleep(0.05)
