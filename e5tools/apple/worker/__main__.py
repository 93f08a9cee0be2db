"""Does one job, and reports as it goes, so that a crash shows which call it was in."""

from __future__ import annotations

import importlib
import json
import math
import os
import resource
import signal
import sys
import threading

from e5tools.apple.worker.native import Refusal

_GRACE = 10


def _end_with_parent() -> None:
    """The parent never writes to stdin, so the read returns only when it is gone, even by SIGKILL."""
    os.read(0, 1)
    os.killpg(os.getpid(), signal.SIGKILL)


def main() -> None:
    request = json.loads(sys.argv[1])
    module, name = request["job"].split(".")
    job = getattr(importlib.import_module(f"{__package__}.{module}"), name)
    resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
    threading.Thread(target=_end_with_parent, daemon=True).start()
    # Python holds its lock while a library loads, so a hang there would stop that thread too.
    signal.alarm(math.ceil(request["timeout"]) + _GRACE)
    os.set_inheritable(request["answers"], False)
    lock = threading.Lock()  # a hook reports from the thread that called it
    with os.fdopen(request["answers"], "w") as answers:

        def report(**values: object) -> None:
            with lock:
                answers.write(json.dumps(values) + "\n")
                answers.flush()

        report(call=None)
        try:
            job(report, **request["arguments"])
        except Refusal as refusal:
            report(refusal=str(refusal))
        report(call=None, finished=True)


if __name__ == "__main__":
    main()
