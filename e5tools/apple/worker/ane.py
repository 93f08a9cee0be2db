"""AppleNeuralEngine's in-memory model classes. The calls and their three traps are as maderix/ANE describes them."""

from __future__ import annotations

import re
import shutil
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, suppress
from ctypes import c_bool, c_char_p, c_int64, c_uint32, c_void_p
from pathlib import Path
from typing import Any

from e5tools.apple.worker import surfaces
from e5tools.apple.worker.native import Evaluation, Refusal, Report, ms_since, time_runs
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

_DEVICE_METHODS = {
    "hasANE": c_bool, "isVirtualMachine": c_bool, "numANEs": c_uint32, "numANECores": c_uint32,
    "aneBoardType": c_int64, "aneArchitectureType": c_void_p, "aneSubType": c_void_p, "aneSubTypeVariant": c_void_p,
}  # fmt: skip
_QOS = c_uint32(21)
_RETRY_SECONDS = 0.1


def survey(report: Report, libraries: Sequence[str], device: bool = False) -> None:
    """What exists; then, with `device`, what `_ANEDeviceInfo` answers."""
    runtime = Runtime(libraries, report)
    report(call="the listing of classes")
    present = [name for name in (DESCRIPTOR, MODEL, *NOTABLE) if runtime.find_class(name)]
    report(
        missing=runtime.lacks(*KNOWN),
        classes=sorted({*present, *(runtime.classes_beside(present[0]) if present else ())}),
    )
    answers = {}
    for name, result in _DEVICE_METHODS.items() if device else ():
        if method := runtime.method(DEVICE, f"+{name}"):
            # Sources disagree on which of these are strings, and a number read as an object would crash.
            is_object = runtime.c_function("method_getTypeEncoding", c_char_p, c_void_p)(method).startswith(b"@")
            value = runtime.send(
                DEVICE, name, result=c_void_p if is_object else c_uint32 if result is c_void_p else result
            )
            answers[name] = runtime.plain(value) if is_object else value
            report(device=answers)


def compile_model(report: Report, run: Evaluation | None = None, **arguments: Any) -> None:
    """Compile, load, evaluate if asked to, and unload. Then load again from the daemon's cache, and purge it."""
    source = _Source(report, **arguments)
    runtime, model = source.runtime, source.model()
    report(cached=True)
    try:
        with source.staged(model):
            report(first_compile_ms=_timed(_step(runtime, model, "compileWithQoS:options:error:")))
            with _loaded(runtime, report, model, "load_ms"):
                report(call=f"-[{MODEL} modelAttributes]")
                report(attributes=(attributes := runtime.plain(runtime.send(model, "modelAttributes"))))
                if run:
                    _evaluate(runtime, report, model, attributes, run)
        try:
            with source.staged(again := source.model()):
                _again(runtime, report, again)
        except Refusal as refusal:  # all that was measured so far stands
            report(not_repeated=str(refusal))
    except Refusal as refusal:
        report(refusal=str(refusal))  # now, in case the purge crashes
        raise
    finally:
        _purge(runtime, report, model)


def _again(runtime: Runtime, report: Report, model: c_void_p) -> None:
    """`compileWithQoS:` never looks in the cache. The cached path is `compiledModelExists`, and then a load."""
    if not runtime.lacks(EXISTS):
        report(call=EXISTS)
        exists, start = runtime.message(model, "compiledModelExists", result=c_bool), time.perf_counter()
        hit, elapsed = exists(), ms_since(start)
        if hit:
            with suppress(Refusal), _loaded(runtime, report, model, "cached_load_ms"):
                report(repeated_compile_ms=elapsed, cache_hit=True)
                return
    report(repeated_compile_ms=_timed(_step(runtime, model, "compileWithQoS:options:error:")), cache_hit=False)


def purge(report: Report, **arguments: Any) -> None:
    """For a model whose job ended before it could."""
    source = _Source(report, **arguments)
    _purge(source.runtime, report, source.model())


def _purge(runtime: Runtime, report: Report, model: c_void_p) -> None:
    if not runtime.lacks(PURGE):
        report(call=PURGE)
        runtime.send(model, "purgeCompiledModel", result=None)
    report(cached=False)


class _Source:
    """`weights` maps each path, as the MIL spells it, to its file in `folder`."""

    def __init__(self, report: Report, libraries: Sequence[str], folder: str, mil: str, weights: dict[str, str]):
        self.runtime = runtime = Runtime(libraries, report)
        self._report, self._folder, self._names = report, Path(folder), [mil, *weights.values()]
        # Trap 1: the text is NSData, not NSString.
        self._text = runtime.object(Path(folder, mil).read_bytes())
        # Trap 2: the weights are a dictionary, empty rather than nil. Of each value only the first entry is read,
        # as a file's name and its bytes, so there is just one.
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
        """Trap 3: in spite of its name, the class reads the files from a temporary folder named after the model."""
        runtime = self.runtime
        identifier = runtime.describe(runtime.send(model, "hexStringIdentifier"))
        temporary = Path(runtime.describe(c_void_p(runtime.c_function("NSTemporaryDirectory", c_void_p)())))
        if not re.fullmatch(r"\w[\w-]*", identifier) or not temporary.is_absolute():
            raise Refusal(f"expected a temporary folder and a name in it, found {str(temporary)!r} and {identifier!r}")
        target = temporary / identifier
        self._report(staged=str(target))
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
            self._report(staged=None)


def _step(runtime: Runtime, model: c_void_p, selector: str, *more: c_void_p) -> Callable[[], Any]:
    return runtime.fallible(MODEL, model, selector, _QOS, runtime.object({}), *more)


def _timed(step: Callable[[], Any]) -> float:
    start = time.perf_counter()
    step()
    return ms_since(start)


@contextmanager
def _loaded(runtime: Runtime, report: Report, model: c_void_p, key: str) -> Iterator[None]:
    try:
        elapsed = _timed(_step(runtime, model, "loadWithQoS:options:error:"))
    except Refusal:  # a load can fail for a moment
        time.sleep(_RETRY_SECONDS)
        elapsed = _timed(_step(runtime, model, "loadWithQoS:options:error:"))
    report(**{key: elapsed})
    try:
        yield
    except Refusal:
        with suppress(Refusal):  # the first says more
            _unload(runtime, model)
        raise
    _unload(runtime, model)


def _unload(runtime: Runtime, model: c_void_p) -> None:
    runtime.fallible(MODEL, model, "unloadWithQoS:error:", _QOS)()


def _evaluate(runtime: Runtime, report: Report, model: c_void_p, attributes: Any, run: Evaluation) -> None:
    request = surfaces.Request(runtime, report, attributes, run["ports"])
    evaluate = _step(runtime, model, "evaluateWithQoS:options:request:error:", request.object)
    report(times_ms=time_runs(evaluate, request.clear_outputs, run["runs"]))
    request.save_outputs()
