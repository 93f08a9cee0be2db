"""Does one job, and reports as it goes, so that after a crash the parent knows which call it was in."""

from __future__ import annotations

import importlib
import json
import os
import resource
import signal
import sys
import threading

from e5tools.apple.worker import Refusal


def _end_with_parent() -> None:
    """The parent never writes to stdin, so this read returns only when the parent is gone, even after SIGKILL."""
    os.read(0, 1)
    os.killpg(os.getpid(), signal.SIGKILL)


def main() -> None:
    request = json.loads(sys.argv[1])
    module, name = request["job"].split(".")
    job = getattr(importlib.import_module(f"{__package__}.{module}"), name)
    resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
    threading.Thread(target=_end_with_parent, daemon=True).start()
    # SIGALRM ends the process wherever it hangs. The clock starts only now, so a slow start does not count.
    signal.setitimer(signal.ITIMER_REAL, request["timeout"])

    def report(**values: object) -> None:
        """Each report is a single write, so that those of several threads do not mix."""
        os.write(request["answers"], json.dumps(values).encode() + b"\n")

    try:
        job(report, **request["arguments"])
    except Refusal as refusal:
        report(refusal=str(refusal))
    report(call=None, finished=True)


if __name__ == "__main__":
    main()
