"""Core ML's public classes: compiling a package, loading a compute plan, and predicting."""

from __future__ import annotations

import shutil
import threading
import time
from collections.abc import Callable, Sequence
from ctypes import (
    CFUNCTYPE,
    POINTER,
    Structure,
    addressof,
    byref,
    c_bool,
    c_char_p,
    c_int,
    c_long,
    c_size_t,
    c_uint32,
    c_ulong,
    c_void_p,
    cast,
    memset,
    pointer,
    sizeof,
)  # fmt: skip
from typing import Any

from e5tools.apple.worker.hooks import Hooks
from e5tools.apple.worker.native import Refusal, Report, ms_since
from e5tools.apple.worker.objc import Runtime

COMPILE = "+[MLModel compileModelAtURL:error:]"
LOAD = "+[MLModel modelWithContentsOfURL:configuration:error:]"
PLAN = "+[MLComputePlan loadContentsOfURL:configuration:completionHandler:]"

_IMAGE, _MULTI_ARRAY = 4, 5  # of MLFeatureType
_IS_GLOBAL, _HAS_SIGNATURE = 1 << 28, 1 << 30
_ALIVE: list[object] = []


class _BlockDescriptor(Structure):
    _fields_ = (("reserved", c_ulong), ("size", c_ulong), ("signature", c_char_p))


class _Block(Structure):
    """As Clang's Block ABI lays one out."""

    _fields_ = (
        ("isa", c_void_p), ("flags", c_int), ("reserved", c_int),
        ("invoke", c_void_p), ("descriptor", POINTER(_BlockDescriptor)),
    )  # fmt: skip


def _block(runtime: Runtime, handler: Callable[[c_void_p, c_void_p], None]) -> c_void_p:
    """A block that takes two objects. It is global, so a copy of it is itself, and it must never be freed."""
    invoke = CFUNCTYPE(None, c_void_p, c_void_p, c_void_p)(lambda _, *objects: handler(*map(c_void_p, objects)))
    descriptor = _BlockDescriptor(0, sizeof(_Block), b"v24@?0@8@16")
    isa = addressof(runtime.variable("_NSConcreteGlobalBlock"))
    block = _Block(isa, _IS_GLOBAL | _HAS_SIGNATURE, 0, cast(invoke, c_void_p), pointer(descriptor))
    _ALIVE.extend((invoke, descriptor, block))
    return c_void_p(addressof(block))


def symbols(report: Report, libraries: Sequence[str]) -> None:
    report(missing=Runtime(libraries, report).lacks(COMPILE, LOAD, PLAN))


def compile_package(report: Report, libraries: Sequence[str], model: str, output: str) -> None:
    """An `.mlpackage` or an `.mlmodel` to the `.mlmodelc` at `output`."""
    runtime = Runtime(libraries, report)
    made = runtime.fallible("MLModel", None, "compileModelAtURL:error:", runtime.url(model), result=c_void_p)()
    try:
        shutil.move(runtime.describe(runtime.send(made, "path")), output)
    except OSError as error:
        raise Refusal(f"cannot move the compiled model: {error}") from None


def _configuration(runtime: Runtime, units: int) -> c_void_p:
    configuration = runtime.make("MLModelConfiguration", "new")
    runtime.send(configuration, "setComputeUnits:", c_long(units), result=None)
    return configuration


def load_plan(report: Report, libraries: Sequence[str], model: str, units: int) -> None:
    """A plan is a full compile. It leaves a bundle with its `analytics.mil` in the process's cache."""
    runtime, done, problems = Runtime(libraries, report), threading.Event(), []

    def handler(plan: c_void_p, error: c_void_p) -> None:
        if not plan:  # the error lives only as long as this call
            problems.append(runtime.describe(error) or "it gave no reason")
        done.set()

    arguments = (runtime.url(model), _configuration(runtime, units), _block(runtime, handler))
    start = time.perf_counter()
    runtime.send("MLComputePlan", "loadContentsOfURL:configuration:completionHandler:", *arguments, result=None)
    done.wait()
    report(compile_seconds=round(time.perf_counter() - start, 6))
    if problems:
        raise Refusal(f"{PLAN} failed: {problems[0]}")


def trace(report: Report, libraries: Sequence[str], model: str, units: int, predictions: int) -> None:
    runtime = Runtime(libraries, report)
    hooks, arguments = Hooks(runtime, report), (runtime.url(model), _configuration(runtime, units))
    with hooks.installed():
        selector = "modelWithContentsOfURL:configuration:error:"
        load, start = runtime.fallible("MLModel", None, selector, *arguments, result=c_void_p), time.perf_counter()
        loaded = load()
        report(load_ms=ms_since(start))
        if not predictions or not (predict := _prediction(runtime, report, loaded)):
            return
        for number in range(1, predictions + 1):
            with runtime.pool():  # the outputs hold IOSurfaces, of which a process may have only so many
                hooks.phase, start = f"prediction {number}", time.perf_counter()
                predict()
                report(predict_ms=[ms_since(start)])


def _prediction(runtime: Runtime, report: Report, model: c_void_p) -> Callable[[], Any] | None:
    """A function that predicts from blank inputs of the default shapes. None if an input is of another kind."""
    description, features = runtime.send(model, "modelDescription"), {}
    for name, feature in runtime.items(runtime.send(description, "inputDescriptionsByName")).items():
        kind = runtime.send(feature, "type", result=c_long)
        if kind == _MULTI_ARRAY:
            features[name] = _zeros(runtime, runtime.send(feature, "multiArrayConstraint"))
        elif kind == _IMAGE:
            features[name] = _image(runtime, runtime.send(feature, "imageConstraint"))
        elif not runtime.send(feature, "isOptional", result=c_bool):
            report(unmade_input=name)
            return None
    provider = _new(runtime, "MLDictionaryFeatureProvider", "initWithDictionary:error:", runtime.object(features))
    knows_states = runtime.method("MLModelDescription", "-stateDescriptionsByName")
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
