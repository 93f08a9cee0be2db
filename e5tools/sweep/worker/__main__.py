"""Does one job, and reports as it goes, so that a crash shows which call it was in."""

from __future__ import annotations

import json
import math
import os
import resource
import signal
import sys
import threading
from collections.abc import Callable

from e5tools.sweep.worker import ane, anecompiler, coreml, espresso, streams
from e5tools.sweep.worker.native import Refusal

_JOBS: dict[str, Callable[..., None]] = {
    "espresso_symbols": espresso.symbols,
    "espresso_compile": espresso.compile_model,
    "espresso_run": streams.run_model,
    "ane_survey": ane.survey,
    "ane_compile": ane.compile_model,
    "ane_purge": ane.purge,
    "hwx_symbols": anecompiler.symbols,
    "hwx_compile": anecompiler.compile_model,
    "coreml_symbols": coreml.symbols,
    "coreml_compile": coreml.compile_package,
    "coreml_plan": coreml.load_plan,
    "coreml_trace": coreml.trace,
}
_GRACE = 10


def _end_with_parent() -> None:
    """The parent never writes to stdin, so the read returns only when it is gone, even by SIGKILL."""
    os.read(0, 1)
    os.killpg(os.getpid(), signal.SIGKILL)


def main() -> None:
    request = json.loads(sys.argv[1])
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
            _JOBS[request["job"]](report, **request["arguments"])
        except Refusal as refusal:
            report(refusal=str(refusal))
        report(call=None, finished=True)


if __name__ == "__main__":
    main()
