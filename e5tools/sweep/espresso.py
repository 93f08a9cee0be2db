"""Espresso's C API, for the child process. It has not run on a Mac.

The compiler's signatures are those of the aneforge package's `e5rt_api.h`.
"""

from __future__ import annotations

import os
import time
from collections.abc import Mapping, Sequence
from contextlib import ExitStack
from ctypes import POINTER, byref, c_char_p, c_int, c_uint32, c_uint64, c_void_p
from typing import Any

from e5tools.sweep.native import Refusal, Report, function, load, text

PREFIX = "e5rt_"
LAST_ERROR = "get_last_error_message"
ANE_OPTIONS = "e5_compiler_options_set_custom_ane_compiler_options"

_HANDLE, _HANDLE_AT, _NUMBER_AT = c_void_p, POINTER(c_void_p), POINTER(c_uint64)
REQUIRED: dict[str, tuple[Any, ...]] = {
    "e5_compiler_config_options_create": (_HANDLE_AT,),
    "e5_compiler_config_options_set_cache_bundle_location": (_HANDLE, c_char_p),
    "e5_compiler_create_with_config": (_HANDLE_AT, _HANDLE),
    "e5_compiler_options_create": (_HANDLE_AT,),
    "e5_compiler_options_set_compute_device_types_mask": (_HANDLE, c_uint64),
    "e5_compiler_compile": (_HANDLE, c_char_p, _HANDLE, _HANDLE_AT),
    "program_library_release": (_HANDLE_AT,),
    "e5_compiler_options_release": (_HANDLE_AT,),
    "e5_compiler_release": (_HANDLE_AT,),
    "e5_compiler_config_options_release": (_HANDLE_AT,),
}
# These rest on one source each.
OPTIONAL: dict[str, tuple[Any, ...]] = {
    "e5_compiler_options_set_force_recompilation": (_HANDLE, c_int),
    "e5_compiler_options_set_segmenter": (_HANDLE, c_char_p),
    ANE_OPTIONS: (_HANDLE, c_char_p),
    LAST_ERROR: (),
}
DESCRIPTORS: dict[str, tuple[Any, ...]] = {
    "program_library_retain_program_function": (_HANDLE, c_char_p, _HANDLE_AT),
    "program_function_retain_input_tensor_desc": (_HANDLE, c_char_p, _HANDLE_AT),
    "program_function_retain_output_tensor_desc": (_HANDLE, c_char_p, _HANDLE_AT),
    "tensor_desc_get_rank": (_HANDLE, _NUMBER_AT),
    "tensor_desc_get_dimension_length": (_HANDLE, c_uint64, _NUMBER_AT),
    "tensor_desc_get_dimension_stride": (_HANDLE, c_uint64, _NUMBER_AT),
    "tensor_desc_get_size": (_HANDLE, _NUMBER_AT),
}

_SIGNATURES = REQUIRED | OPTIONAL | DESCRIPTORS
_STATUSES = {1: "a bad argument", 11: "the Neural Engine compile failed", 13: "a bundle file is missing"}
_MAX_RANK = 32


class _Espresso:
    def __init__(self, path: str, report: Report) -> None:
        self._library = load(path, report)
        self._report = report

    def has(self, name: str) -> bool:
        return hasattr(self._library, PREFIX + name)

    def status(self, name: str, *arguments: object) -> int:
        self._report(call=PREFIX + name)
        # Sources disagree on the width of the status. Its low 32 bits are right either way.
        return int(function(self._library, PREFIX + name, c_uint32, *_SIGNATURES[name])(*arguments))

    def call(self, name: str, *arguments: object) -> None:
        if status := self.status(name, *arguments):
            # Read before any other call can replace it.
            said = text(function(self._library, PREFIX + LAST_ERROR, c_char_p)()) if self.has(LAST_ERROR) else ""
            meaning = f" ({_STATUSES[status]})" if status in _STATUSES else ""
            message = f"{PREFIX}{name} returned {status}{meaning}" + (f": {said.strip()}" if said else "")
            self._report(status_code=status, refusal=message)
            raise Refusal(message)

    def number(self, name: str, *arguments: object) -> int:
        value = c_uint64()
        self.call(name, *arguments, byref(value))
        return value.value


def symbols(report: Report, library: str) -> None:
    espresso = _Espresso(library, report)
    report(missing=[name for name in _SIGNATURES if not espresso.has(name)])


def compile_model(
    report: Report,
    library: str,
    model: str,
    cache: str,
    mask: int,
    ane_options: str | None,
    ports: Sequence[Sequence[str]],
) -> None:
    """Compile `model` into `cache`, then describe `ports`: each a function, a direction and a name."""
    espresso = _Espresso(library, report)
    config, compiler, options, program = c_void_p(), c_void_p(), c_void_p(), c_void_p()
    with ExitStack() as releases:

        def own(handle: c_void_p, release: str) -> Any:
            """The address to create a handle at. If one is created, the same address goes to `release`."""
            releases.callback(lambda: handle.value and espresso.status(release, byref(handle)))
            return byref(handle)

        espresso.call("e5_compiler_config_options_create", own(config, "e5_compiler_config_options_release"))
        espresso.call("e5_compiler_config_options_set_cache_bundle_location", config, os.fsencode(cache))
        espresso.call("e5_compiler_create_with_config", own(compiler, "e5_compiler_release"), config)
        espresso.call("e5_compiler_options_create", own(options, "e5_compiler_options_release"))
        espresso.call("e5_compiler_options_set_compute_device_types_mask", options, mask)
        applied: dict[str, object] = {"compute_device_types_mask": mask}
        for option, value in (("force_recompilation", 1), ("segmenter", "graph")):
            name = f"e5_compiler_options_set_{option}"
            argument = value.encode() if isinstance(value, str) else value
            if espresso.has(name) and not espresso.status(name, options, argument):
                applied[option] = value
        if ane_options is not None:
            espresso.call(ANE_OPTIONS, options, os.fsencode(ane_options))
            applied["custom_ane_compiler_options"] = ane_options
        report(options=applied)
        result, start = own(program, "program_library_release"), time.perf_counter()
        try:
            espresso.call("e5_compiler_compile", compiler, os.fsencode(model), options, result)
        finally:
            report(compile_seconds=round(time.perf_counter() - start, 6))
        report(status_code=0)
        if ports:
            report(descriptors=[_descriptor(espresso, program, *port) for port in ports])


def _descriptor(espresso: _Espresso, program: c_void_p, owner: str, direction: str, name: str) -> Mapping[str, object]:
    # No release is known for these two handles. The process ends in a moment, which frees them.
    handle, tensor = c_void_p(), c_void_p()
    espresso.call("program_library_retain_program_function", program, owner.encode(), byref(handle))
    espresso.call(f"program_function_retain_{direction}_tensor_desc", handle, name.encode(), byref(tensor))
    rank = espresso.number("tensor_desc_get_rank", tensor)
    if rank > _MAX_RANK:
        raise Refusal(f"the runtime gives {name} the rank {rank}")
    return {
        "function": owner,
        "direction": direction,
        "name": name,
        "shape": [espresso.number("tensor_desc_get_dimension_length", tensor, axis) for axis in range(rank)],
        "strides": [espresso.number("tensor_desc_get_dimension_stride", tensor, axis) for axis in range(rank)],
        "size": espresso.number("tensor_desc_get_size", tensor),
    }
