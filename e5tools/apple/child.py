"""Runs one job of `worker/` in a process of its own, so that a crash or a hang in Apple's code ends that job alone.

The process is spawned, since Apple's frameworks have crashed after a fork.
"""

from __future__ import annotations

import json
import os
import shutil
import signal
import subprocess
import sys
import tempfile
import threading
from collections import deque
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import IO, Any

PROBE_TIMEOUT = 20.0
"""The seconds allowed for loading a library and looking at it, whatever a compile is allowed."""

# The worker times itself from the moment it is ready. The parent waits this much longer before it steps in.
_STARTUP_SECONDS = 60
_KEPT_BYTES = 8192
_PACKAGE_PARENT = str(Path(__file__).parents[2])


@dataclass(frozen=True)
class Reply:
    values: dict[str, Any]
    """All that the job reported before it ended."""
    problem: str | None
    """Why it failed: a refusal, a crash or a hang."""
    output: str
    """The end of what it wrote to stdout and stderr."""

    def details(self, *keys: str) -> dict[str, Any]:
        """These values and the output, as a case records them."""
        return {**{key: self.values.get(key) for key in keys}, "stderr": self.output}


def call(job: str, timeout: float, /, home: Path | None = None, **arguments: object) -> Reply:
    """Do a job, such as `ane.survey`. However this ends, the worker is gone, and so is any folder that it `staged`.

    With `home`, Apple's frameworks keep their caches under that folder, and leave the user's caches alone.
    """
    environment = {**os.environ, "PYTHONPATH": os.pathsep.join(filter(None, [*sys.path, _PACKAGE_PARENT]))}
    if home:
        environment["CFFIXED_USER_HOME"] = str(home)
    output: deque[int] = deque(maxlen=_KEPT_BYTES)
    with tempfile.TemporaryFile() as answers:  # They cannot go to stdout, since the libraries write there too.
        request = {"job": job, "arguments": arguments, "answers": answers.fileno(), "timeout": timeout}
        with subprocess.Popen(
            [sys.executable, "-P", "-m", "e5tools.apple.worker", json.dumps(request)],
            bufsize=0,
            env=environment,
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            pass_fds=[answers.fileno()],
            start_new_session=True,  # Otherwise Ctrl-C would reach it, and be recorded as a crash.
        ) as process:
            reader = threading.Thread(target=_read_output, args=(process.stdout, output), daemon=True)
            try:
                reader.start()
                code = process.wait(timeout + _STARTUP_SECONDS)
            except subprocess.TimeoutExpired:
                code = -signal.SIGALRM
            finally:
                with suppress(ProcessLookupError, PermissionError):
                    os.killpg(process.pid, signal.SIGKILL)
                process.wait()
                values = _read_answers(answers)
                if staged := values.get("staged"):
                    shutil.rmtree(staged, ignore_errors=True)
            reader.join(1)  # A process that a library started in a session of its own may hold the pipe open.
    return Reply(values, _problem(values, code, timeout), bytes(output).decode("utf-8", "backslashreplace"))


def _read_output(pipe: IO[bytes], output: deque[int]) -> None:
    with suppress(ValueError, OSError):  # The pipe is closed under it if the command is interrupted.
        while data := pipe.read(_KEPT_BYTES):
            output.extend(data)


def _read_answers(answers: IO[bytes]) -> dict[str, Any]:
    values: dict[str, Any] = {}
    answers.seek(0)
    for line in answers:
        with suppress(ValueError, TypeError):  # A crash may cut a line short.
            said = dict(json.loads(line))
            for key in said.keys() & {"calls", "predict_ms"}:
                values.setdefault(key, []).extend(said.pop(key))
            values.update(said)
    return values


def _problem(values: dict[str, Any], code: int, timeout: float) -> str | None:
    if values.get("finished") and code <= 0:  # A crash while the libraries unload does not spoil a finished job.
        return values.get("refusal")
    if code == -signal.SIGALRM:
        ending = f"timed out after {timeout:g} s"
    elif code < 0:
        ending = "crashed with " + next((item.name for item in signal.Signals if item == -code), f"signal {-code}")
    else:
        ending = f"exited with code {code}"
    where = f" in {values['call']}" if values.get("call") else ""
    return "; then ".join(filter(None, [values.get("refusal"), ending + where]))
