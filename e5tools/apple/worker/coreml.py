"""Uses Core ML's public classes to compile a package, load a compute plan, and predict while its calls are traced."""

from __future__ import annotations

import re
import shutil
import threading
import time
from collections.abc import Callable, Sequence
from ctypes import CFUNCTYPE, POINTER, byref, c_bool, c_int, c_long, c_size_t, c_uint32, c_uint64, c_void_p, memset
from typing import Any

from e5tools.apple.worker import Refusal, Report, compile_time, ms_since, timed
from e5tools.apple.worker.objc import NEVER_FREED, Runtime

COMPILE = "+[MLModel compileModelAtURL:error:]"
LOAD = "+[MLModel modelWithContentsOfURL:configuration:error:]"
PLAN = "+[MLComputePlan loadContentsOfURL:configuration:completionHandler:]"

_IMAGE, _MULTI_ARRAY = 4, 5  # These are values of MLFeatureType.

# The methods through which Core ML reaches the Neural Engine. Each returns a BOOL, and has a pattern for the type
# encodings of its arguments after self and the selector.
_MODEL_STEP, _EVALUATION = r"@@I\^@", r"@@@I\^@"
_TRACED = {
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


def compile_package(report: Report, libraries: Sequence[str], model: str, output: str) -> None:
    """Core ML compiles into a temporary folder of its own choice, which is then moved to `output`."""
    runtime = Runtime(libraries, report)
    made = runtime.fallible("MLModel", None, "compileModelAtURL:error:", runtime.url(model), result=c_void_p)()
    report(staged=(folder := runtime.describe(runtime.send(made, "path"))))
    try:
        shutil.move(folder, output)
    except OSError as error:
        raise Refusal(f"cannot move the compiled model: {error}") from None


def _configuration(runtime: Runtime, units: int) -> c_void_p:
    configuration = runtime.make("MLModelConfiguration", "new")
    runtime.send(configuration, "setComputeUnits:", c_long(units), result=None)
    return configuration


def load_plan(report: Report, libraries: Sequence[str], model: str, units: int) -> None:
    """Loading a plan is a full compile. It leaves a bundle with its `analytics.mil` in the process's cache."""
    runtime, done, problems = Runtime(libraries, report), threading.Event(), []

    def handler(plan: int | None, error: int | None) -> None:
        if not plan:  # The error lives only as long as this call.
            problems.append(runtime.describe(c_void_p(error)) or "it gave no reason")
        done.set()

    block = runtime.block(handler, b"v24@?0@8@16", c_void_p, c_void_p)
    arguments = (runtime.url(model), _configuration(runtime, units), block)
    with compile_time(report):
        runtime.send("MLComputePlan", "loadContentsOfURL:configuration:completionHandler:", *arguments, result=None)
        done.wait()
    if problems:
        raise Refusal(f"{PLAN} failed: {problems[0]}")


def trace(report: Report, libraries: Sequence[str], model: str, units: int, predictions: int) -> None:
    runtime = Runtime(libraries, report)
    arguments, tracer = (runtime.url(model), _configuration(runtime, units)), _Tracer(runtime)
    load = runtime.fallible("MLModel", None, "modelWithContentsOfURL:configuration:error:", *arguments, result=c_void_p)
    start = time.perf_counter()
    loaded = load()
    report(load_ms=ms_since(start))
    if predictions and (predict := _prediction(runtime, loaded)):
        for number in range(1, predictions + 1):
            tracer.phase = f"prediction {number}"
            with runtime.pool():  # The outputs hold IOSurfaces, of which a process may have only so many.
                report(predict_ms=[timed(predict)])


def _prediction(runtime: Runtime, model: c_void_p) -> Callable[[], Any] | None:
    """A function that predicts from blank inputs of the default shapes. It is None if an input cannot be made."""
    description, features = runtime.send(model, "modelDescription"), {}
    for name, feature in runtime.items(runtime.send(description, "inputDescriptionsByName")).items():
        kind = runtime.send(feature, "type", result=c_long)
        if kind == _MULTI_ARRAY:
            features[name] = _zeros(runtime, runtime.send(feature, "multiArrayConstraint"))
        elif kind == _IMAGE:
            features[name] = _image(runtime, runtime.send(feature, "imageConstraint"))
        elif not runtime.send(feature, "isOptional", result=c_bool):
            runtime.report(unmade_input=name)
            return None
    provider = _new(runtime, "MLDictionaryFeatureProvider", "initWithDictionary:error:", runtime.object(features))
    knows_states = runtime.has("-[MLModelDescription stateDescriptionsByName]")
    if knows_states and runtime.items(runtime.send(description, "stateDescriptionsByName")):
        selector, state = "predictionFromFeatures:usingState:error:", runtime.send(model, "newState")
        return runtime.fallible("MLModel", model, selector, provider, state, result=c_void_p)
    return runtime.fallible("MLModel", model, "predictionFromFeatures:error:", provider, result=c_void_p)


def _new(runtime: Runtime, owner: str, initializer: str, *arguments: Any) -> c_void_p:
    made: c_void_p = runtime.fallible(owner, runtime.make(owner, "alloc"), initializer, *arguments, result=c_void_p)()
    return made


def _zeros(runtime: Runtime, constraint: c_void_p) -> c_void_p:
    shape, dtype = runtime.send(constraint, "shape"), runtime.send(constraint, "dataType", result=c_long)
    array = _new(runtime, "MLMultiArray", "initWithShape:dataType:error:", shape, c_long(dtype))
    # The low byte of an MLMultiArrayDataType is its width in bits.
    memset(runtime.send(array, "dataPointer"), 0, runtime.send(array, "count", result=c_long) * (dtype & 0xFF) // 8)
    return runtime.make("MLFeatureValue", "featureValueWithMultiArray:", array)


def _image(runtime: Runtime, constraint: c_void_p) -> c_void_p:
    width, height = (runtime.send(constraint, name, result=c_long) for name in ("pixelsWide", "pixelsHigh"))
    pixel_format, buffer = runtime.send(constraint, "pixelFormatType", result=c_uint32), c_void_p()
    types = (c_void_p, c_size_t, c_size_t, c_uint32, c_void_p, POINTER(c_void_p))
    create = runtime.c_function("CVPixelBufferCreate", c_int, *types)
    if status := create(None, width, height, pixel_format, None, byref(buffer)):
        raise Refusal(f"CVPixelBufferCreate returned {status}")
    return runtime.make("MLFeatureValue", "featureValueWithPixelBuffer:", buffer)


class _Tracer:
    """Swizzles the traced methods for the rest of the process, so that each call is reported with its time."""

    def __init__(self, runtime: Runtime) -> None:
        self.phase = "load"
        """What the job is doing now. Each call is labelled with it."""
        self._runtime, self._threads = runtime, threading.local()
        left_alone = []
        for owner, methods in _TRACED.items():
            for selector, expected in methods.items():
                name = f"-[{owner} {selector}]"
                if not (method := runtime.method(name)):
                    left_alone.append(f"{name} does not exist")
                elif not re.fullmatch(f"B@:{expected}", _bare(encoding := runtime.type_encoding(method))):
                    left_alone.append(f"{name} has the unexpected type encoding {encoding}")
                else:
                    self._swizzle(method, name, selector, _bare(encoding))
        runtime.report(unhooked=left_alone)
        self._start = time.perf_counter()

    def _swizzle(self, method: c_void_p, name: str, selector: str, encoding: str) -> None:
        runtime = self._runtime
        signature = CFUNCTYPE(*(_TYPES.get(code, c_void_p) for code in re.findall(r"\^?.", encoding)))
        original = signature(runtime.c_function("method_getImplementation", c_void_p, c_void_p)(method))

        def hook(*arguments: Any) -> bool:
            # Calls nest. An inner call is reported with the outermost one, so that reporting adds to neither's time.
            thread = vars(self._threads)
            depth, calls = thread.get("depth", 0), thread.setdefault("calls", [])
            if not depth:
                runtime.report(call=name)
            call = {"selector": selector, "depth": depth, "phase": self.phase}
            calls.append(call)
            thread["depth"], start = depth + 1, time.perf_counter()
            ok: bool = original(*arguments)
            call.update(duration_ms=ms_since(start), start_ms=round((start - self._start) * 1000, 6), ok=ok)
            thread["depth"] = depth
            if not depth:
                runtime.report(calls=thread.pop("calls"), call=f"Core ML's {self.phase}")
            return ok

        NEVER_FREED.append(callback := signature(hook))
        runtime.c_function("method_setImplementation", c_void_p, c_void_p, signature)(method, callback)


def _bare(encoding: str) -> str:
    """A type encoding without offsets, class names and qualifiers. BOOL, a char on some runtimes, is always `B`."""
    return re.sub(r"[cC]", "B", re.sub(r'"[^"]*"|[0-9rnNoORV]', "", encoding))
