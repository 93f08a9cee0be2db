"""The checks of `doctor` that try each way to compile, run and trace."""

from __future__ import annotations

import shutil
import time
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import replace
from pathlib import Path

from e5tools.apple import host
from e5tools.apple.backend import Backend
from e5tools.apple.coreml import CoreMl
from e5tools.apple.e5rt import E5rt
from e5tools.apple.hwx import Hwx, parse_targets
from e5tools.apple.inmemory import InMemory
from e5tools.apple.inputs import compile_package, open_model
from e5tools.apple.source import TARGET, Params, Source
from e5tools.apple.synthetic import Synthetic
from e5tools.apple.worker import ane, espresso
from e5tools.commands.doctor.survey import Survey
from e5tools.commands.doctor.verdicts import Check, judge, source_ports
from e5tools.commands.sweep.grid import case_name
from e5tools.commands.sweep.operations import OPERATIONS
from e5tools.commands.trace import trace_model
from e5tools.core.errors import E5Error
from e5tools.core.frozen import FrozenMap
from e5tools.core.text import count
from e5tools.mil.parser import parse_mil
from e5tools.models.corpus import Case

# After the first, rows of the input, of the output and of both are no multiple of 64 bytes. The rows
# of every published E5 are, so only such shapes show how an E5's ports hold them.
SHAPES: tuple[Params, ...] = tuple(
    {"M": m, "K": k, "N": n, "depth": 1} for m, k, n in ((64, 64, 64), (4, 77, 32), (3, 64, 50), (5, 20, 7))
)
DESCRIPTORS_KEY = "descriptors"
PROBE = Path(__file__).with_name("probe.mlpackage")
"""Core ML takes no MIL text. tools/make_probe.py writes this."""

_ODD = SHAPES[1]
_MAX_FAILURES = 2
_RUNS = 5
_NO_ANE = "there is no Neural Engine"


class Trials:
    """It tries nothing twice, and gives a route up after its second failure."""

    def __init__(self, folder: Path, pause: float, timeout: float) -> None:
        self.cases: list[Case] = []
        """Those that go into a pack, each in its own folder under `folder`."""
        self._folder, self._pause, self._timeout = folder, pause, timeout
        self._must_pause = False

    def checks(self, survey: Survey) -> Iterator[Check]:
        yield self._self_test()
        if survey.too_old:
            yield from (Check(name, "skipped", survey.too_old) for name in ("compile", "run", "inmemory", "hwx"))
        else:
            yield from self._e5rt(survey)
            yield self._inmemory(survey)
            yield from self._hwx()
        yield from self._coreml(survey.may_have_ane)

    def _self_test(self) -> Check:
        """Whether this installation reads what it writes."""
        case = self._try(Synthetic(), _ODD, "synthetic")
        wrong = [check.detail for check in judge(case.name, self._folder / case.path, None) if check.status != "ok"]
        return Check("self-test", "failed" if wrong else "ok", (*wrong, "a synthetic bundle agrees with its MIL")[0])

    def _e5rt(self, survey: Survey) -> Iterator[Check]:
        missing = survey.missing_symbols
        if missing is None or missing & espresso.REQUIRED.keys():
            yield Check("compile", "skipped", "compiling, and comparing with the MIL and the runtime, need Espresso")
            yield Check("run", "skipped", "needs Espresso")
            return
        for device in ("ane", "cpu") if survey.may_have_ane else ("cpu",):
            backend = E5rt([device], None, self._timeout)
            yield from self._shapes(backend, device, has_descriptors=not missing & espresso.DESCRIPTORS.keys())
            if any(case.status == "ok" for case in self.cases):
                break
        else:
            yield Check("run", "skipped", "nothing has compiled")
            return
        if missing & espresso.STREAMS.keys():
            yield Check("run", "skipped", "the library lacks the calls of its streams")
        else:
            yield _measured("run", self._try(backend, _ODD, "run", suffix=device, to_run=True))

    def _shapes(self, backend: E5rt, device: str, has_descriptors: bool) -> Iterator[Check]:
        failures = 0
        for params in SHAPES:
            if failures >= _MAX_FAILURES:
                yield Check(f"compile {_name(params, device)}", "skipped", f"{_MAX_FAILURES} compiles have failed")
                continue
            case = self._try(backend, params, f"case{len(self.cases)}", suffix=device)
            self.cases.append(case)
            yield _compiled(f"compile {case.name}", case)
            if case.status != "ok":
                failures += 1
                continue
            folder, found, problem = self._folder / case.path, None, "the library lacks the calls that give them"
            if has_descriptors:
                reply = backend.describe(folder, source_ports(folder))
                found, problem = reply.values.get(DESCRIPTORS_KEY), f"the runtime gave none: {reply.problem}"
                self.cases[-1] = replace(case, extra=FrozenMap({**case.extra, DESCRIPTORS_KEY: found}))
            yield from judge(case.name, folder, found, expects_ane=device == "ane")
            if found is None:
                # These calls rest on one script, so their failure is no finding about our reader.
                yield Check(f"descriptors {case.name}", "warning" if has_descriptors else "skipped", problem)
                failures += has_descriptors and "timed out" in problem

    def _inmemory(self, survey: Survey) -> Check:
        missing = survey.missing_methods
        if missing is None or missing.intersection(ane.REQUIRED):
            return Check("inmemory", "skipped", "needs AppleNeuralEngine")
        if not survey.may_have_ane:
            return Check("inmemory", "skipped", _NO_ANE)
        to_run = missing.isdisjoint(ane.TO_RUN)
        return _measured("inmemory", self._try(InMemory(self._timeout), _ODD, "inmemory", to_run=to_run))

    def _hwx(self) -> Iterator[Check]:
        backend = Hwx(self._timeout)
        if lacking := _unavailable("hwx", backend):
            yield lacking
            return
        # H13 is the generation that is best known, so a fault there is most surely ours.
        for target in dict.fromkeys(["h13", *parse_targets(())]):
            case = self._try(backend, {**_ODD, TARGET: target}, f"hwx-{target}")
            yield from self._keep("hwx", case)

    def _coreml(self, has_ane: bool) -> Iterator[Check]:
        devices: Sequence[str] = ["ane" if has_ane else "cpu"]
        backend = CoreMl(devices, self._timeout)
        if lacking := _unavailable("coreml", backend):
            yield from (lacking, Check("trace", "skipped", "needs Core ML"))
            return
        try:
            compiled = compile_package(str(copy_probe(self._folder)), self._folder / "probe.mlmodelc", self._timeout)
            with open_model(compiled, self._timeout) as model:
                case = self._try(backend, {}, "coreml", source=model.source({}))
            yield from self._keep("coreml", replace(case, name="probe"), expects_ane=has_ane)
        except E5Error as error:
            yield from (
                Check("coreml probe", "failed", error.detail),
                Check("trace", "skipped", "nothing has compiled"),
            )
            return
        self._wait()
        yield _trace(compiled, devices, self._timeout)

    def _keep(self, route: str, case: Case, expects_ane: bool = True) -> Iterator[Check]:
        self.cases.append(case)
        yield _compiled(f"{route} {case.name}", case)
        if case.status == "ok":
            yield from judge(case.name, self._folder / case.path, None, expects_ane)

    def _wait(self) -> None:
        if self._must_pause:
            time.sleep(self._pause)
        self._must_pause = False

    def _try(
        self, backend: Backend, params: Params, path: str, *,
        suffix: str = "ane", to_run: bool = False, source: Source | None = None,
    ) -> Case:  # fmt: skip
        if source is None:
            numbers = {name: value for name, value in params.items() if name != TARGET}
            source = replace(OPERATIONS["matmul"].source(numbers), target=params.get(TARGET))
        folder = self._folder / path
        folder.mkdir()
        source.write(folder, seed=0)
        if backend.uses_daemon:
            self._wait()
        if to_run:
            from e5tools.apple.evaluation import evaluate, make_inputs

            (function,) = parse_mil(source.text.encode()).functions
            attempt = evaluate(backend, folder, source, function, make_inputs(function, {}, seed=0), _RUNS)[0]
        else:
            attempt = backend.compile(folder, source)
        self._must_pause |= backend.uses_daemon and not attempt.ok
        status = "ok" if attempt.ok else "failed"
        return Case(_name(params, suffix), params, path, status, attempt.message, attempt.measurements, attempt.details)


def copy_probe(folder: Path) -> Path:
    package = folder / PROBE.name
    (package / "Data/com.apple.CoreML/weights").mkdir(parents=True)  # git and wheels keep no empty folder
    for name in ("Manifest.json", "Data/com.apple.CoreML/model.mlmodel"):
        shutil.copyfile(PROBE / name, package / name)
    return package


def _name(params: Params, device: str) -> str:
    return case_name(params) + ("" if device == "ane" else f"_{device}")


def _unavailable(route: str, backend: Backend) -> Check | None:
    try:
        backend.open()
    except E5Error as error:
        return Check(route, "warning" if host.frameworks() else "skipped", str(error))
    return None


def _failure(name: str, message: str, printed: str) -> Check:
    return Check(name, "failed", message, tuple(printed.splitlines()[-3:]))


def _compiled(name: str, case: Case) -> Check:
    if case.status != "ok":
        return _failure(name, case.message, case.extra["stderr"])
    return Check(name, "ok", "; ".join(filter(None, [f"took {case.extra['compile_seconds']:.2f} s", case.message])))


def _measured(route: str, case: Case) -> Check:
    if case.status != "ok":
        return _failure(f"{route} {case.name}", case.message, case.extra["stderr"])
    run_ms = case.measurements.get("run_ms")
    done = "compiled and loaded" if run_ms is None else f"agrees with numpy, in {run_ms:.3g} ms a run"
    numbers = tuple(f"{key}={value}" for key, value in case.measurements.items())
    return Check(f"{route} {case.name}", "warning" if case.message else "ok", case.message or done, numbers)


def _trace(model: Path, devices: Sequence[str], timeout: float) -> Check:
    try:
        trace = trace_model(model, predictions=1, devices=devices, timeout=timeout)
    except E5Error as error:
        return Check("trace", "warning", error.detail)
    if not trace.ok:
        return _failure("trace", trace.message, trace.stderr)
    seen = (f"{selector} x{number}" for selector, number in Counter(call.selector for call in trace.calls).items())
    is_whole = not trace.unhooked and (trace.calls or "ane" not in devices)
    detail = f"loaded and predicted, with {count(len(trace.calls), 'call')} to the Neural Engine's client"
    return Check("trace", "ok" if is_whole else "warning", detail, (*seen, *trace.unhooked))
