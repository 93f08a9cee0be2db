"""The compiles of `doctor`."""

from __future__ import annotations

import time
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path

from e5tools.frozen import FrozenMap
from e5tools.store.corpus import Case
from e5tools.sweep.backend import Backend
from e5tools.sweep.e5rt import E5rt
from e5tools.sweep.grid import case_name
from e5tools.sweep.operations import OPERATIONS
from e5tools.sweep.source import Params
from e5tools.sweep.synthetic import Synthetic
from e5tools.sweep.verdicts import Check, judge, source_ports

# After the first, rows of the input, of the output and of both are no multiple of 64 bytes. The rows
# of every published E5 are, so only such shapes show whether an E5's ports are padded.
SHAPES: tuple[Params, ...] = tuple(
    {"M": m, "K": k, "N": n, "depth": 1} for m, k, n in ((64, 64, 64), (4, 77, 32), (3, 64, 50), (5, 20, 7))
)
DESCRIPTORS_KEY = "descriptors"
_MAX_FAILURES = 2


class Trials:
    """To end within a minute it tries nothing twice, and gives up after a second failure."""

    def __init__(self, folder: Path, pause: float) -> None:
        self.cases: list[Case] = []
        """Those of `e5rt`, each in its own folder under `folder`."""
        self._folder = folder
        self._pause = pause
        self._failures = 0
        self._must_pause = False

    def synthetic(self) -> Check:
        """Whether this installation reads what it writes."""
        case = self._compile(Synthetic(), SHAPES[1], "synthetic")
        checks = list(judge(case.name, self._folder / case.path, None))
        status = "ok" if all(check.status == "ok" for check in checks) else "failed"
        return Check(
            "self-test", status, "a synthetic bundle agrees with its MIL" if status == "ok" else checks[-1].detail
        )

    def e5rt(self, backend: E5rt, has_descriptors: bool) -> Iterator[Check]:
        for index, params in enumerate(SHAPES):
            name = case_name(params)
            if not self._ready():
                yield Check(f"compile {name}", "skipped", f"{_MAX_FAILURES} compiles have failed")
                continue
            case = self._compile(backend, params, f"case{index}")
            self.cases.append(case)
            if case.status != "ok":
                yield Check(f"compile {name}", "failed", case.message, tuple(case.extra["stderr"].splitlines()[-3:]))
                continue
            yield Check(f"compile {name}", "ok", f"took {case.extra['compile_seconds']:.2f} s")
            folder, found, problem = self._folder / case.path, None, "the library lacks the calls that give them"
            if has_descriptors:
                reply = backend.describe(folder, source_ports(folder))
                found, problem = reply.values.get(DESCRIPTORS_KEY), f"the runtime gave none: {reply.problem}"
                self.cases[-1] = replace(case, extra=FrozenMap({**case.extra, DESCRIPTORS_KEY: found}))
            yield from judge(name, folder, found)
            if found is None:
                # These calls rest on one script, so their failure is no finding about our reader.
                yield Check(f"descriptors {name}", "warning" if has_descriptors else "skipped", problem)
                self._failures += has_descriptors and "timed out" in problem

    def inmemory(self, backend: Backend) -> Check:
        name = f"inmemory {case_name(SHAPES[1])}"
        if not self._ready():
            return Check(name, "skipped", f"{_MAX_FAILURES} compiles have failed")
        case = self._compile(backend, SHAPES[1], "inmemory")
        status = "failed" if case.status != "ok" else "warning" if case.message else "ok"
        numbers = tuple(f"{key}={value}" for key, value in case.measurements.items())
        return Check(name, status, case.message or "compiled and loaded twice", numbers)

    def _ready(self) -> bool:
        if self._failures < _MAX_FAILURES and self._must_pause:
            time.sleep(self._pause)
        return self._failures < _MAX_FAILURES

    def _compile(self, backend: Backend, params: Params, path: str) -> Case:
        source, folder = OPERATIONS["matmul"].source(params), self._folder / path
        folder.mkdir()
        source.write(folder, seed=0)
        attempt = backend.compile(folder, source)
        self._must_pause = not attempt.ok
        self._failures += not attempt.ok
        status = "ok" if attempt.ok else "failed"
        return Case(case_name(params), params, path, status, attempt.message, attempt.measurements, attempt.details)
