"""Compiles and runs through AppleNeuralEngine's in-memory model classes, as maderix/ANE describes them."""

from __future__ import annotations

import re
import shutil
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, suppress
from ctypes import c_bool, c_int64, c_uint32, c_void_p
from pathlib import Path
from typing import Any

from e5tools.apple.worker import Evaluation, Refusal, Report, ms_since, surfaces, time_runs, timed
from e5tools.apple.worker.objc import Runtime

DESCRIPTOR, MODEL, DEVICE = "_ANEInMemoryModelDescriptor", "_ANEInMemoryModel", "_ANEDeviceInfo"
REQUIRED = (
    f"+[{DESCRIPTOR} modelWithMILText:weights:optionsPlist:]",
    f"+[{MODEL} inMemoryModelWithDescriptor:]",
    f"-[{MODEL} hexStringIdentifier]",
    f"-[{MODEL} modelAttributes]",
    f"-[{MODEL} compileWithQoS:options:error:]",
    f"-[{MODEL} loadWithQoS:options:error:]",
    f"-[{MODEL} unloadWithQoS:error:]",
)
TO_RUN = (f"-[{MODEL} evaluateWithQoS:options:request:error:]", *surfaces.REQUIRED)
EXISTS, PURGE = f"-[{MODEL} compiledModelExists]", f"-[{MODEL} purgeCompiledModel]"
KNOWN = (*REQUIRED, *TO_RUN, EXISTS, PURGE)
NOTABLE = ("_ANEClient", "_ANEChainingRequest", "_ANESharedEvents", "_ANEPerformanceStats", "_ANEVirtualClient")
"""Classes that no backend uses, but whose presence people ask about."""

# The class methods of `_ANEDeviceInfo`, each with its key in a profile and its type if it returns no object.
_DEVICE_METHODS = {
    "hasANE": ("has_ane", c_bool), "isVirtualMachine": ("virtual_machine", c_bool), "numANEs": ("engines", c_uint32),
    "numANECores": ("cores", c_uint32), "aneBoardType": ("board_type", c_int64),
    "aneArchitectureType": ("architecture", c_uint32), "aneSubType": ("subtype", c_uint32),
    "aneSubTypeVariant": ("variant", c_uint32),
}  # fmt: skip
_QOS = c_uint32(21)
_RETRY_SECONDS = 0.1


def survey(report: Report, libraries: Sequence[str]) -> None:
    """Report the framework's `classes`, the methods that are `missing`, and what it says of the `device`."""
    runtime = Runtime(libraries, report)
    report(call="the listing of classes")
    present = [name for name in (DESCRIPTOR, MODEL, *NOTABLE) if runtime.find_class(name)]
    classes = sorted({*present, *(runtime.classes_beside(present[0]) if present else ())})
    report(missing=[name for name in KNOWN if not runtime.has(name)], classes=classes)
    answers = {}
    for name, (key, number_type) in _DEVICE_METHODS.items():
        if method := runtime.method(f"+[{DEVICE} {name}]"):
            # Sources disagree on which of these return strings, and a number that is read as an object would crash.
            if runtime.type_encoding(method).startswith("@"):
                answers[key] = runtime.plain(runtime.send(DEVICE, name))
            else:
                answers[key] = runtime.send(DEVICE, name, result=number_type)
            report(device=answers)


def compile_model(report: Report, run: Evaluation | None = None, **arguments: Any) -> None:
    """Compile, load, evaluate if asked to, and unload. Then load again from the daemon's cache, and purge it."""
    source = _Source(report, **arguments)
    runtime, model = source.runtime, source.model()
    report(cached=True)
    try:
        with source.staged(model):
            report(first_compile_ms=timed(_step(runtime, model, "compileWithQoS:options:error:")))
            with _loaded(runtime, model, "load_ms"):
                report(call=f"-[{MODEL} modelAttributes]")
                report(attributes=(attributes := runtime.plain(runtime.send(model, "modelAttributes"))))
                if run:
                    _evaluate(runtime, model, attributes, run)
        try:
            with source.staged(again := source.model()):
                _load_again(runtime, again)
        except Refusal as refusal:  # What was measured so far is still valid.
            report(not_repeated=str(refusal))
    except Refusal as refusal:
        report(refusal=str(refusal))  # It is reported now, in case the purge crashes.
        raise
    finally:
        _purge(runtime, model)


def _load_again(runtime: Runtime, model: c_void_p) -> None:
    """`compileWithQoS:` never looks in the cache. The way to use it is `compiledModelExists`, and then a load."""
    if runtime.has(EXISTS):
        runtime.report(call=EXISTS)
        exists, start = runtime.message(model, "compiledModelExists", result=c_bool), time.perf_counter()
        hit, elapsed = exists(), ms_since(start)
        if hit:
            with suppress(Refusal), _loaded(runtime, model, "cached_load_ms"):
                runtime.report(repeated_compile_ms=elapsed, cache_hit=True)
                return
    runtime.report(repeated_compile_ms=timed(_step(runtime, model, "compileWithQoS:options:error:")), cache_hit=False)


def purge(report: Report, **arguments: Any) -> None:
    """Remove a model from the daemon's cache, after a job that ended before it could do so."""
    source = _Source(report, **arguments)
    _purge(source.runtime, source.model())


def _purge(runtime: Runtime, model: c_void_p) -> None:
    if runtime.has(PURGE):
        runtime.report(call=PURGE)
        runtime.send(model, "purgeCompiledModel", result=None)
    runtime.report(cached=False)


class _Source:
    """The MIL and its weights as Foundation's objects. `weights` maps each path in the MIL to a file in `folder`."""

    def __init__(self, report: Report, libraries: Sequence[str], folder: str, mil: str, weights: dict[str, str]):
        self.runtime = runtime = Runtime(libraries, report)
        self._folder, self._names = Path(folder), [mil, *weights.values()]
        # The text must be an NSData, not an NSString.
        self._text = runtime.object(Path(folder, mil).read_bytes())
        # The weights must be a dictionary, even if it is empty. Apple's code reads only the first entry of each value,
        # as a file's name and its bytes, so each value has just one entry.
        flat = [Path(name).name for name in self._names]
        self._weights = runtime.object(
            {
                key: {base if flat.count(base) == 1 else name.replace("/", "_"): Path(folder, name).read_bytes()}
                for (key, name), base in zip(weights.items(), flat[1:], strict=True)
            }
        )

    def model(self) -> c_void_p:
        parts = (self._text, self._weights, c_void_p())
        descriptor = self.runtime.make(DESCRIPTOR, "modelWithMILText:weights:optionsPlist:", *parts)
        return self.runtime.make(MODEL, "inMemoryModelWithDescriptor:", descriptor)

    @contextmanager
    def staged(self, model: c_void_p) -> Iterator[None]:
        """Copy the files to the temporary folder that is named after the model. The class reads them from there."""
        runtime = self.runtime
        identifier = runtime.describe(runtime.send(model, "hexStringIdentifier"))
        temporary = Path(runtime.describe(c_void_p(runtime.c_function("NSTemporaryDirectory", c_void_p)())))
        if not re.fullmatch(r"\w[\w-]*", identifier) or not temporary.is_absolute():
            raise Refusal(f"expected a temporary folder and a name in it, found {str(temporary)!r} and {identifier!r}")
        target = temporary / identifier
        runtime.report(staged=str(target))
        try:
            try:
                for name in self._names:
                    (target / name).parent.mkdir(parents=True, exist_ok=True)
                    shutil.copyfile(self._folder / name, target / name)
            except OSError as error:
                raise Refusal(f"cannot copy the model to {target}: {error.strerror}") from None
            yield
        finally:
            shutil.rmtree(target, ignore_errors=True)
            runtime.report(staged=None)


def _step(runtime: Runtime, model: c_void_p, selector: str, *more: c_void_p) -> Callable[[], Any]:
    return runtime.fallible(MODEL, model, selector, _QOS, runtime.object({}), *more)


@contextmanager
def _loaded(runtime: Runtime, model: c_void_p, key: str) -> Iterator[None]:
    """Keep a model loaded inside the `with` block, and report the time of the load under `key`."""
    try:
        elapsed = timed(_step(runtime, model, "loadWithQoS:options:error:"))
    except Refusal:  # A load can fail for a moment.
        time.sleep(_RETRY_SECONDS)
        elapsed = timed(_step(runtime, model, "loadWithQoS:options:error:"))
    runtime.report(**{key: elapsed})
    try:
        yield
    except Refusal:
        with suppress(Refusal):  # The first failure is the one to report.
            _unload(runtime, model)
        raise
    _unload(runtime, model)


def _unload(runtime: Runtime, model: c_void_p) -> None:
    runtime.fallible(MODEL, model, "unloadWithQoS:error:", _QOS)()


def _evaluate(runtime: Runtime, model: c_void_p, attributes: Any, run: Evaluation) -> None:
    request = surfaces.Request(runtime, attributes, run["ports"])
    evaluate = _step(runtime, model, "evaluateWithQoS:options:request:error:", request.object)

    def run_once() -> float:
        request.reset_states()
        return timed(evaluate)

    runtime.report(times_ms=time_runs(run_once, request.clear_outputs, run["runs"]))
    request.save()
