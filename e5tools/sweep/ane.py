"""AppleNeuralEngine's in-memory model classes, for the child process. It has not run on a Mac.

The calls and their three traps are as maderix/ANE describes them.
"""

from __future__ import annotations

import re
import shutil
import time
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from ctypes import c_bool, c_long, c_uint32, c_void_p, pointer
from pathlib import Path

from e5tools.sweep.native import Refusal, Report
from e5tools.sweep.objc import Runtime

DESCRIPTOR, MODEL = "_ANEInMemoryModelDescriptor", "_ANEInMemoryModel"
METHODS = {
    DESCRIPTOR: ("+modelWithMILText:weights:optionsPlist:",),
    MODEL: (
        "+inMemoryModelWithDescriptor:", "-hexStringIdentifier", "-modelAttributes",
        "-compileWithQoS:options:error:", "-loadWithQoS:options:error:", "-unloadWithQoS:error:",
    ),
}  # fmt: skip
METHOD_NAMES = {f"{item[0]}[{owner} {item[1:]}]": (owner, item) for owner, items in METHODS.items() for item in items}
NOTABLE = ("_ANEClient", "_ANEChainingRequest", "_ANESharedEvents", "_ANEPerformanceStats", "_ANEVirtualClient")
"""Classes that no backend uses, but whose presence people ask about."""

_QOS = 21


def classes(report: Report, libraries: Sequence[str]) -> None:
    runtime = Runtime(libraries, report)
    report(call="the listing of classes")
    present = [name for name in (*METHODS, *NOTABLE) if runtime.find_class(name)]
    report(
        missing=[name for name, method in METHOD_NAMES.items() if not runtime.has_method(*method)],
        classes=sorted({*present, *(runtime.classes_beside(present[0]) if present else ())}),
    )


def compile_model(report: Report, libraries: Sequence[str], folder: str, mil: str, weights: dict[str, str]) -> None:
    """Compile, load and unload twice. `weights` maps each path, as the MIL spells it, to its file in `folder`."""
    runtime = Runtime(libraries, report)
    runtime.c_function("objc_autoreleasePoolPush", c_void_p)()
    # Trap 1: the text is NSData, not NSString.
    text = runtime.data(Path(folder, mil).read_bytes())
    # Trap 2: the weights are a dictionary of dictionaries, and empty rather than nil.
    zero = runtime.make("NSNumber", "numberWithInteger:", c_long(0))
    entries = {
        key: runtime.dictionary({"offset": zero, "data": runtime.data(Path(folder, name).read_bytes())})
        for key, name in weights.items()
    }
    table, no_options = runtime.dictionary(entries), runtime.dictionary({})
    for turn in ("first", "repeated"):
        descriptor = runtime.make(DESCRIPTOR, "modelWithMILText:weights:optionsPlist:", text, table, c_void_p())
        model = runtime.make(MODEL, "inMemoryModelWithDescriptor:", descriptor)
        with _staged(runtime, report, model, Path(folder), [mil, *weights.values()]):
            start = time.perf_counter()
            _perform(runtime, report, model, "compileWithQoS:options:error:", no_options)
            report(**{f"{turn}_compile_ms": round((time.perf_counter() - start) * 1000, 3)})
            _perform(runtime, report, model, "loadWithQoS:options:error:", no_options)
            if turn == "first":
                report(call=f"-[{MODEL} modelAttributes]")
                report(attributes=runtime.plain(runtime.send(model, "modelAttributes")))
            _perform(runtime, report, model, "unloadWithQoS:error:")


@contextmanager
def _staged(runtime: Runtime, report: Report, model: c_void_p, folder: Path, names: Sequence[str]) -> Iterator[None]:
    """Trap 3: in spite of its name, the class reads the files from a temporary folder named after the model."""
    identifier = runtime.describe(runtime.send(model, "hexStringIdentifier"))
    temporary = Path(runtime.describe(c_void_p(runtime.c_function("NSTemporaryDirectory", c_void_p)())))
    if not re.fullmatch(r"\w[\w-]*", identifier) or not temporary.is_absolute():
        raise Refusal(f"expected a temporary folder and a name in it, found {str(temporary)!r} and {identifier!r}")
    target = temporary / identifier
    report(staged=str(target))
    try:
        try:
            for name in names:
                (target / name).parent.mkdir(parents=True, exist_ok=True)
                shutil.copyfile(folder / name, target / name)
        except OSError as error:
            raise Refusal(f"cannot copy the model to {target}: {error.strerror}") from None
        yield
    finally:
        shutil.rmtree(target, ignore_errors=True)
        report(staged=None)


def _perform(runtime: Runtime, report: Report, model: c_void_p, selector: str, *options: c_void_p) -> None:
    call, error = f"-[{MODEL} {selector}]", c_void_p()
    report(call=call)
    if not runtime.send(model, selector, c_uint32(_QOS), *options, pointer(error), result=c_bool):
        raise Refusal(f"{call} failed" + (f": {runtime.describe(error)}" if error else ""))
