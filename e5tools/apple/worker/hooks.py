"""Swizzles the methods through which Core ML reaches the Neural Engine, and reports each call with its time."""

from __future__ import annotations

import re
import threading
import time
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from ctypes import CFUNCTYPE, c_bool, c_char_p, c_uint32, c_uint64, c_void_p, cast
from typing import Any

from e5tools.apple.worker.native import Report, ms_since, text
from e5tools.apple.worker.objc import Runtime

# The type encodings of the arguments after self and the selector, as patterns. Each method returns a BOOL.
_MODEL_STEP, _EVALUATION = r"@@I\^@", r"@@@I\^@"
METHODS = {
    "_ANEClient": {
        "compileModel:options:qos:error:": _MODEL_STEP,
        "loadModel:options:qos:error:": _MODEL_STEP,
        "doLoadModel:options:qos:error:": _MODEL_STEP,
        "unloadModel:options:qos:error:": _MODEL_STEP,
        "doUnloadModel:options:qos:error:": _MODEL_STEP,
        "evaluateWithModel:options:request:qos:error:": _EVALUATION,
        "doEvaluateDirectWithModel:options:request:qos:error:": _EVALUATION,
        "compiledModelExistsFor:": "@",
        "compiledModelExistsMatchingHash:": "@",
        "mapIOSurfacesWithModel:request:cacheInference:error:": r"@@B\^@",
    },
    # Sources disagree on the width of `qIndex`.
    "_ANEProgramForEvaluation": {
        "processRequest:model:qos:qIndex:modelStringID:options:returnValue:error:": r"@@I[IQ]Q@\^I\^@",
    },
}
_TYPES: dict[str, Any] = {"B": c_bool, "I": c_uint32, "Q": c_uint64}
# A thread may still be inside a hook when it is taken off, so none is ever freed.
_ALIVE: list[object] = []


def _plain(encoding: str) -> str:
    """Without offsets, class names and qualifiers, and with one spelling of BOOL: it is a char on some runtimes."""
    return re.sub(r"[cC]", "B", re.sub(r'"[^"]*"|[0-9rnNoORV]', "", encoding))


class Hooks:
    def __init__(self, runtime: Runtime, report: Report) -> None:
        self.phase = "load"
        """What the job is doing. Each call is labelled with it."""
        self._runtime, self._report = runtime, report
        self._threads = threading.local()
        self._start = time.perf_counter()

    @contextmanager
    def installed(self) -> Iterator[None]:
        encoding_of = self._runtime.c_function("method_getTypeEncoding", c_char_p, c_void_p)
        get = self._runtime.c_function("method_getImplementation", c_void_p, c_void_p)
        put = self._runtime.c_function("method_setImplementation", c_void_p, c_void_p, c_void_p)
        left_alone = []
        with ExitStack() as undo:
            for owner, methods in METHODS.items():
                for selector, expected in methods.items():
                    name, method = f"-[{owner} {selector}]", self._runtime.method(owner, f"-{selector}")
                    encoding = text(encoding_of(method)) if method else None
                    if encoding is None:
                        left_alone.append(f"{name} does not exist")
                    elif not re.fullmatch(f"B@:{expected}", _plain(encoding)):
                        left_alone.append(f"{name} has the unexpected type encoding {encoding}")
                    else:
                        original = get(method)
                        put(method, self._hook(name, selector, _plain(encoding), original))
                        undo.callback(put, method, original)
            self._report(unhooked=left_alone)
            self._start = time.perf_counter()
            yield

    def _hook(self, name: str, selector: str, encoding: str, address: int) -> c_void_p:
        signature = CFUNCTYPE(*(_TYPES.get(code, c_void_p) for code in re.findall(r"\^?.", encoding)))
        original = signature(address)

        def hook(*arguments: Any) -> bool:
            # Calls nest. Those inside another are reported with it, so that reporting adds nothing to its time.
            thread = vars(self._threads)
            depth, calls = thread.get("depth", 0), thread.setdefault("calls", [])
            if not depth:
                self._report(call=name)
            call = {"selector": selector, "depth": depth, "phase": self.phase}
            calls.append(call)
            thread["depth"], start = depth + 1, time.perf_counter()
            ok: bool = original(*arguments)
            call.update(duration_ms=ms_since(start), start_ms=round((start - self._start) * 1000, 6), ok=ok)
            thread["depth"] = depth
            if not depth:
                self._report(calls=thread.pop("calls"), call=f"Core ML's {self.phase}")
            return ok

        _ALIVE.append(callback := signature(hook))
        return cast(callback, c_void_p)
