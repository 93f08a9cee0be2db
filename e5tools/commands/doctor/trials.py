"""The checks of `doctor` that compile, run and trace, and that compare our reading of each result with its source."""

from __future__ import annotations

import shutil
import time
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from itertools import dropwhile
from pathlib import Path
from typing import Any

from e5tools.apple.backend import Backend, compiled_file
from e5tools.apple.backends import AppleBackend, CoreMl, E5rt, Hwx, InMemory, choose_targets
from e5tools.apple.evaluation import evaluate, make_inputs, runnable
from e5tools.apple.source import MIL_NAME, TARGET, Params, Source
from e5tools.apple.synthetic import Synthetic
from e5tools.apple.user_model import open_model
from e5tools.apple.worker import ane, espresso
from e5tools.commands.correlate import PortMatch, correlate
from e5tools.commands.doctor.survey import Check, Survey
from e5tools.commands.sweep.grid import case_name
from e5tools.commands.sweep.operations import OPERATIONS
from e5tools.commands.trace import trace_model
from e5tools.core.errors import E5Error
from e5tools.core.frozen import FrozenMap
from e5tools.core.text import count, shape_text
from e5tools.e5.program import Program
from e5tools.mil.dtypes import item_size
from e5tools.mil.parser import parse_mil
from e5tools.models.corpus import Case
from e5tools.models.store import load

# In every published E5, the rows of the ports are multiples of 64 bytes. The later shapes here have other rows in
# the input, in the output and in both, to show how an E5 stores those.
SHAPES: tuple[Params, ...] = tuple(
    {"M": m, "K": k, "N": n, "depth": 1} for m, k, n in ((64, 64, 64), (4, 77, 32), (3, 64, 50), (5, 20, 7))
)
DISCOVERY = "a discovery"
PROBE = Path(__file__).with_name("probe.mlpackage")
"""A small package for Core ML, which takes no MIL text. tools/make_probe.py writes it."""

_ODD = SHAPES[1]
_MAX_FAILURES = 2
_RUNS = 5
_PORTS = (("main", "input", "a"), ("main", "output", "r"))  # These are the ports of the built-in matmul.


class Trials:
    """Tries each backend in turn. It repeats no compile, and gives a device up after its second failure."""

    def __init__(self, folder: Path, pause: float, timeout: float) -> None:
        self.cases: list[Case] = []
        """The cases that go into a pack. Each has its own folder under `folder`."""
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
        """Check that this installation reads what it writes."""
        case = self._try(Synthetic(), _ODD, "synthetic")
        wrong = [
            check.detail for check in check_case(case.name, self._folder / case.path, None) if check.status != "ok"
        ]
        return Check("self-test", "failed" if wrong else "ok", (*wrong, "a synthetic bundle agrees with its MIL")[0])

    def _e5rt(self, survey: Survey) -> Iterator[Check]:
        if not survey.has(espresso.symbols(espresso.REQUIRED)):
            yield Check("compile", "skipped", "compiling, and comparing with the MIL and the runtime, need Espresso")
            yield Check("run", "skipped", "needs Espresso")
            return
        for device in ("ane", "cpu") if survey.may_have_ane else ("cpu",):
            backend = E5rt(self._timeout, [device])
            yield from self._shapes(backend, device, survey.has(espresso.symbols(espresso.DESCRIPTORS)))
            if any(case.status == "ok" for case in self.cases):
                break
        else:
            yield Check("run", "skipped", "nothing has compiled")
            return
        if not survey.has(espresso.symbols(espresso.STREAMS)):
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
                reply = backend.describe(folder, _PORTS)
                found, problem = reply.values.get("descriptors"), f"the runtime gave none: {reply.problem}"
                self.cases[-1] = replace(case, extra=FrozenMap({**case.extra, "descriptors": found}))
            yield from check_case(case.name, folder, found, expects_ane=device == "ane")
            if found is None:
                # These calls are known from only one script, so their failure says nothing about our reader.
                yield Check(f"descriptors {case.name}", "warning" if has_descriptors else "skipped", problem)
                failures += has_descriptors and "timed out" in problem

    def _inmemory(self, survey: Survey) -> Check:
        if not survey.has(ane.REQUIRED):
            return Check("inmemory", "skipped", "needs AppleNeuralEngine")
        if not survey.may_have_ane:
            return Check("inmemory", "skipped", "there is no Neural Engine")
        to_run = survey.has(ane.TO_RUN)
        return _measured("inmemory", self._try(InMemory(self._timeout), _ODD, "inmemory", to_run=to_run))

    def _hwx(self) -> Iterator[Check]:
        backend = Hwx(self._timeout)
        if lacking := _unavailable(backend):
            yield lacking
            return
        # H13 is the best known generation, so a disagreement there is most likely our fault.
        for target in dict.fromkeys(["h13", *choose_targets(backend, ())]):
            case = self._try(backend, {**_ODD, TARGET: target}, f"hwx-{target}")
            yield from self._keep("hwx", case)

    def _coreml(self, has_ane: bool) -> Iterator[Check]:
        backend = CoreMl(self._timeout, ["ane" if has_ane else "cpu"])
        if lacking := _unavailable(backend):
            yield from (lacking, Check("trace", "skipped", "needs Core ML"))
            return
        try:
            compiled = backend.compile_package(copy_probe(self._folder), self._folder / "probe.mlmodelc")
            with open_model(compiled, self._timeout) as model:
                case = self._try(backend, {}, "coreml", source=model.source({}))
            yield from self._keep("coreml", replace(case, name="probe"), expects_ane=has_ane)
        except E5Error as error:
            yield Check("coreml probe", "failed", error.detail)
            yield Check("trace", "skipped", "nothing has compiled")
            return
        self._wait()
        yield _trace(compiled, backend.devices, self._timeout)

    def _keep(self, route: str, case: Case, expects_ane: bool = True) -> Iterator[Check]:
        self.cases.append(case)
        yield _compiled(f"{route} {case.name}", case)
        if case.status == "ok":
            yield from check_case(case.name, self._folder / case.path, None, expects_ane)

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
            function = runnable(parse_mil(source.text.encode()))
            attempt = evaluate(backend, folder, source, function, make_inputs(function, {}, seed=0), _RUNS)[0]
        else:
            attempt = backend.compile(folder, source)
        self._must_pause |= backend.uses_daemon and not attempt.ok
        status = "ok" if attempt.ok else "failed"
        return Case(_name(params, suffix), params, path, status, attempt.message, attempt.measurements, attempt.details)


def copy_probe(folder: Path) -> Path:
    package = folder / PROBE.name
    (package / "Data/com.apple.CoreML/weights").mkdir(parents=True)  # Git and wheels keep no empty folder.
    for name in ("Manifest.json", "Data/com.apple.CoreML/model.mlmodel"):
        shutil.copyfile(PROBE / name, package / name)
    return package


def _name(params: Params, device: str) -> str:
    return case_name(params) + ("" if device == "ane" else f"_{device}")


def _unavailable(backend: AppleBackend) -> Check | None:
    try:
        backend.open()
    except E5Error as error:
        return Check(backend.name, "warning" if backend.libraries else "skipped", str(error))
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


def check_case(
    name: str, folder: Path, descriptors: Sequence[Mapping[str, Any]] | None, expects_ane: bool = True
) -> Iterator[Check]:
    """Compare our reading of a case with its MIL and the runtime's descriptors. This works on a pack, with no Mac."""
    try:
        if (file := compiled_file(folder)) is None:
            raise E5Error("there is none")
        program = load(file)
        if program.kind != "e5" and program.kind != "hwx":
            raise E5Error(f"it is a file of the kind {program.kind}")
    except E5Error as error:
        yield Check(f"read {name}", "failed", f"cannot read the compiled program: {error.detail}")
        return
    if program.kind == "hwx":
        detail = f"an HWX for {program.target} with {count(program.task_count, 'task')}"
        yield Check(f"read {name}", "warning" if program.warnings else "ok", detail, program.warnings)
    else:
        yield _reading(f"read {name}", program, expects_ane)
    try:
        yield _against_mil(f"MIL {name}", correlate(file, folder / MIL_NAME).ports)
    except E5Error as error:
        yield Check(f"MIL {name}", "failed", error.detail)
    if program.kind == "e5" and descriptors is not None:
        yield _against_runtime(f"descriptors {name}", program, descriptors)


def _reading(name: str, program: Program, expects_ane: bool) -> Check:
    kinds = ", ".join(operation.kind for operation in program.operations) or "no operation"
    notes = [*program.warnings]
    if expects_ane and not any(operation.backend == "ane" for operation in program.operations):
        notes.append("nothing runs on the Neural Engine")
    chip = program.platform.chip or f"platform {program.platform.id:#x}"
    detail = f"{'a synthetic' if program.synthetic else 'an'} E5 for {chip} with {kinds}"
    if program.new_slots:
        detail += f"; {DISCOVERY}: it has {count(len(program.new_slots), 'slot')} that the schema lacks"
    return Check(name, "warning" if notes else "ok", detail, (*notes, *program.new_slots))


def _bare(shape: Sequence[int | None] | None) -> tuple[int | None, ...]:
    """A shape without its leading ones, which the compiler may add."""
    return tuple(dropwhile(lambda extent: extent == 1, shape or ()))


def _against_mil(name: str, ports: Sequence[PortMatch]) -> Check:
    def said(port: PortMatch) -> str:
        remarks = port.problems or (*port.notes, *filter(None, [port.padding]))
        return f"{port.name}: {', '.join(remarks) or ('dense' if port.status == 'match' else port.status)}"

    status = "failed" if not all(port.ok for port in ports) else "warning" if any(p.notes for p in ports) else "ok"
    return Check(name, status, "; ".join(map(said, ports)))


def _against_runtime(name: str, program: Program, descriptors: Sequence[Mapping[str, Any]]) -> Check:
    operands = {operand.id: operand for operand in program.operands}
    ports = {
        (function.name, direction, operands[index].name.removesuffix("@output")): operands[index]
        for function in program.functions
        for direction, index in function.ports
        if index in operands
    }
    wrong, units = [], set()
    for theirs in descriptors:
        if (ours := ports.get((theirs["function"], theirs["direction"], theirs["name"]))) is None:
            wrong.append(f"the {theirs['direction']} {theirs['name']} is not in the E5")
            continue
        # No source says whether the runtime's strides count bytes or elements, so either is accepted.
        axes, strides = len(_bare(ours.shape)) or 1, list(ours.strides or ())
        widths = {"bytes": 1, "elements": item_size(ours.dtype) or 1}
        fits = [
            key for key, by in widths.items() if [by * step for step in theirs["strides"][-axes:]] == strides[-axes:]
        ]
        units.update(fits[:1])
        for field, agrees in (
            ("shape", _bare(theirs["shape"]) == _bare(ours.shape)),
            ("strides", bool(fits)),
            ("size", theirs["size"] == ours.size),
        ):
            if not agrees:
                read = getattr(ours, field)
                read = shape_text(read) if isinstance(read, tuple) else read
                wrong.append(f"{ours.name}: the runtime gives the {field} {theirs[field]}, and we read {read}")
    if len(units) > 1:
        wrong.append("the runtime's strides fit as bytes for one port, and as elements for another")
    if wrong:
        return Check(name, "failed", "; ".join(wrong))
    return Check(name, "ok", f"shapes, strides and sizes agree; the runtime's strides count {''.join(units)}")
