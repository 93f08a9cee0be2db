"""Calls `ANECCompile`, which compiles for any chip inside the caller's process, and needs no Neural Engine."""

from __future__ import annotations

import threading
import time
from collections.abc import Sequence
from ctypes import c_int, c_uint32, c_void_p
from pathlib import Path
from typing import Any

from e5tools.apple.worker import Refusal, Report, compile_time
from e5tools.apple.worker.objc import Runtime

COMPILE = "ANECCompile"
# One source waits for the file to appear after the call has returned, so the callback may come late too.
_LATE_SECONDS = 2.0


def compile_model(report: Report, libraries: Sequence[str], model: str, output: str, target: str) -> None:
    runtime, called_back = Runtime(libraries, report), threading.Event()
    statuses: list[int] = []
    errors: list[Any] = []

    def callback(status: int, outcome: int | None) -> None:
        """This is the only place where the compiler gives its reasons. They live only as long as the call."""
        statuses.append(status)
        if found := runtime.items(c_void_p(outcome)).get("ErrorList"):
            errors.extend(map(runtime.describe, runtime.members(found)))
        called_back.set()

    # The compiler joins a folder and a name as they are, so each folder ends in a slash.
    network = {"NetworkSourceFileName": Path(model).name, "NetworkSourcePath": f"{Path(model).parent}/"}
    options = {"InputNetworks": [network], "OutputFilePath": f"{Path(output).parent}/"}
    arguments = (
        runtime.object({**options, "OutputFileName": Path(output).name}),
        runtime.object({"TargetArchitecture": target}),
        runtime.block(callback, b"v20@?0I8@12", c_uint32, c_void_p),
    )
    report(call=COMPILE)
    with compile_time(report):
        returned = runtime.c_function(COMPILE, c_int, c_void_p, c_void_p, c_void_p)(*arguments)
    deadline = time.monotonic() + _LATE_SECONDS
    called_back.wait(_LATE_SECONDS)
    status = returned or max(statuses, default=0)
    report(status_code=status, errors=errors)
    if status or errors:
        failure = f"returned {returned}" if returned else f"reported the status {status}"
        raise Refusal(f"{COMPILE} {failure}" + (f": {'; '.join(errors)}" if errors else ""))
    while not Path(output).exists() and time.monotonic() < deadline:
        time.sleep(0.05)
