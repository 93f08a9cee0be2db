"""Runs one job of `worker/` in a process of its own, so that a crash or a hang in Apple's code ends that job alone.

The process is spawned, since Apple's frameworks have crashed after a fork.
"""

from __future__ import annotations

import json
import os
import selectors
import shutil
import signal
import subprocess
import sys
import time
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from e5tools.core.errors import E5Error

KEPT_OUTPUT = 8192
PROBE_TIMEOUT = 20.0
"""For loading a library and looking at it, whatever a compile is allowed."""

# A job's clock starts when the worker is ready, so that a busy machine does not count against a short timeout.
_STARTUP, _POLL, _CHUNK = 60.0, 0.05, 1 << 16
_PACKAGE_PARENT = str(Path(__file__).parents[2])


@dataclass(frozen=True)
class Reply:
    values: dict[str, Any]
    """All that the job reported before it ended."""
    problem: str | None
    """Why it failed: a refusal, a crash or a hang."""
    output: str
    """The end of what it wrote to stdout and stderr."""


def call(job: str, timeout: float, /, home: Path | None = None, **arguments: object) -> Reply:
    """`job` names a function of `worker/`, as in `ane.survey`. A folder that it reports as `staged` is always removed.

    With `home`, Apple's frameworks keep their caches under that folder, and leave the user's alone.
    """
    environment = {**os.environ, "PYTHONPATH": os.pathsep.join(filter(None, [*sys.path, _PACKAGE_PARENT]))}
    if home:
        environment["CFFIXED_USER_HOME"] = str(home)
    # The answers have a pipe of their own, since the libraries write to stdout too.
    reading, writing = os.pipe()
    with os.fdopen(reading, "rb", buffering=0) as answers:
        try:
            request = {"job": job, "arguments": arguments, "answers": writing, "timeout": timeout}
            process = subprocess.Popen(
                [sys.executable, "-P", "-m", "e5tools.apple.worker", json.dumps(request)],
                env=environment,
                stdin=subprocess.PIPE,
                stdout=subprocess.PIPE,
                stderr=subprocess.STDOUT,
                pass_fds=[writing],
                start_new_session=True,  # or Ctrl-C would reach it, and be recorded as a crash
            )
        finally:
            os.close(writing)
        lines = bytearray()
        with process:
            try:
                output, code = _collect(process, answers.fileno(), lines, timeout)
            finally:
                with suppress(ProcessLookupError, PermissionError):
                    os.killpg(process.pid, signal.SIGKILL)
                process.wait()
                os.set_blocking(reading, False)
                values = _values(lines + (answers.read() or b""))
                if staged := values.get("staged"):
                    shutil.rmtree(staged, ignore_errors=True)
    return Reply(values, _problem(values, code, timeout), output.decode("utf-8", "backslashreplace"))


def missing(job: str, what: str, **arguments: object) -> list[str]:
    """What a library lacks, by the job that looks. Raises `E5Error` if it does not load."""
    reply = call(job, PROBE_TIMEOUT, None, **arguments)
    if "missing" not in reply.values:
        raise E5Error(f"cannot load {what}: {reply.problem}")
    return list(reply.values["missing"])


def _values(lines: bytearray) -> dict[str, Any]:
    values: dict[str, Any] = {}
    for line in lines.split(b"\n")[:-1]:
        with suppress(ValueError, TypeError):  # a library that went astray may write to any descriptor
            said = dict(json.loads(line))
            for key in said.keys() & {"calls", "predict_ms"}:
                values.setdefault(key, []).extend(said.pop(key))
            values.update(said)
    return values


def _collect(
    process: subprocess.Popen[bytes], answers: int, lines: bytearray, timeout: float
) -> tuple[bytes, int | None]:
    """The output and the exit code, which is None if the time ran out. Answers go to `lines`, and outlast a Ctrl-C."""
    assert process.stdout is not None
    output, deadline = b"", time.monotonic() + _STARTUP
    with selectors.DefaultSelector() as pipes:
        pipes.register(answers, selectors.EVENT_READ)
        pipes.register(process.stdout, selectors.EVENT_READ)
        while pipes.get_map() and time.monotonic() < deadline:
            # A process that the library started may hold the pipes open after the worker has gone.
            ended = process.poll() is not None
            ready = pipes.select(_POLL)
            if ended and not ready:
                break
            for key, _ in ready:
                if not (data := os.read(key.fd, _CHUNK)):
                    pipes.unregister(key.fileobj)
                elif key.fd == answers:
                    deadline = deadline if lines else time.monotonic() + timeout
                    lines += data
                else:
                    output = (output + data)[-KEPT_OUTPUT:]
    with suppress(subprocess.TimeoutExpired):
        process.wait(max(deadline - time.monotonic(), 0))
    return output, process.returncode


def _problem(values: dict[str, Any], code: int | None, timeout: float) -> str | None:
    # A crash while the libraries unload takes nothing from a job that is done.
    if values.get("finished") and code is not None and code <= 0:
        return values.get("refusal")
    where = f" in {values['call']}" if values.get("call") else ""
    if code is None:
        ending = f"timed out after {timeout:g} s{where}"
    elif code < 0:
        name = next((item.name for item in signal.Signals if item == -code), f"signal {-code}")
        ending = f"crashed with {name}{where}"
    else:
        ending = f"exited with code {code}{where}"
    return "; then ".join(filter(None, [values.get("refusal"), ending]))
