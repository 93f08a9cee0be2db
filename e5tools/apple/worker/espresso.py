"""Espresso's C API: its signatures, and its compiler.

The signatures are those of the aneforge package's `e5rt_api.h`.
"""

from __future__ import annotations

import os
import time
from collections.abc import Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager
from ctypes import POINTER, byref, c_char_p, c_int, c_uint32, c_uint64, c_void_p
from typing import Any

from e5tools.apple.worker.native import Refusal, Report, function, load, text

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
    "io_port_retain_tensor_desc": (_HANDLE, _HANDLE_AT),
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

STREAMS: dict[str, tuple[Any, ...]] = {
    "program_library_retain_program_function": (_HANDLE, c_char_p, _HANDLE_AT),
    "precompiled_compute_op_create_options_create_with_program_function": (_HANDLE_AT, _HANDLE),
    "precompiled_compute_op_create_options_set_operation_name": (_HANDLE, c_char_p),
    "precompiled_compute_op_create_options_set_allocate_intermediate_buffers": (_HANDLE, c_int),
    "execution_stream_operation_create_precompiled_compute_operation_with_options": (_HANDLE_AT, _HANDLE),
    "execution_stream_operation_retain_input_port": (_HANDLE, c_char_p, _HANDLE_AT),
    "execution_stream_operation_retain_output_port": (_HANDLE, c_char_p, _HANDLE_AT),
    "buffer_object_alloc": (_HANDLE_AT, c_uint64, c_uint32),
    "buffer_object_get_data_ptr": (_HANDLE, _HANDLE_AT),
    "io_port_bind_buffer_object": (_HANDLE, _HANDLE),
    "execution_stream_create": (_HANDLE_AT,),
    "execution_stream_encode_operation": (_HANDLE, _HANDLE),
    "execution_stream_execute_sync": (_HANDLE,),
    "execution_stream_release": (_HANDLE_AT,),
    "buffer_object_release": (_HANDLE_AT,),
    "io_port_release": (_HANDLE_AT,),
    "execution_stream_operation_release": (_HANDLE_AT,),
    "precompiled_compute_op_create_options_release": (_HANDLE_AT,),
    "program_function_release": (_HANDLE_AT,),
}

_SIGNATURES = REQUIRED | OPTIONAL | DESCRIPTORS | STREAMS
_STATUSES = {1: "a bad argument", 11: "the Neural Engine compile failed", 13: "a bundle file is missing"}
_MAX_RANK = 32


class Espresso(ExitStack):
    """At the end of its `with` block it releases the handles that it owns, the last first."""

    def __init__(self, path: str, report: Report) -> None:
        super().__init__()
        self._library = load(path, report)
        self._report = report

    def has(self, name: str) -> bool:
        return hasattr(self._library, PREFIX + name)

    def enter(self, name: str) -> Any:
        """The function, once the parent knows that a crash from now on is in it."""
        self._report(call=PREFIX + name)
        # Sources disagree on the width of the status. Its low 32 bits are right either way.
        return function(self._library, PREFIX + name, c_uint32, *_SIGNATURES[name])

    def check(self, name: str, status: int) -> None:
        if status:
            # Read before any other call can replace it.
            said = text(function(self._library, PREFIX + LAST_ERROR, c_char_p)()) if self.has(LAST_ERROR) else ""
            meaning = f" ({_STATUSES[status]})" if status in _STATUSES else ""
            message = f"{PREFIX}{name} returned {status}{meaning}" + (f": {said.strip()}" if said else "")
            self._report(status_code=status, refusal=message)
            raise Refusal(message)

    def call(self, name: str, *arguments: object) -> None:
        self.check(name, self.enter(name)(*arguments))

    def number(self, name: str, *arguments: object) -> int:
        value = c_uint64()
        self.call(name, *arguments, byref(value))
        return value.value

    def own(self, kind: str) -> c_void_p:
        """An empty handle. If a call fills it, it goes to `<kind>_release`."""
        handle, release = c_void_p(), f"{kind}_release"

        def give_back() -> None:
            if handle and self.has(release):
                self.enter(release)(byref(handle))

        self.callback(give_back)
        return handle

    def function_of(self, program: c_void_p, name: str) -> c_void_p:
        handle = self.own("program_function")
        self.call("program_library_retain_program_function", program, name.encode(), byref(handle))
        return handle


def symbols(report: Report, library: str) -> None:
    espresso = Espresso(library, report)
    report(missing=[name for name in _SIGNATURES if not espresso.has(name)])


@contextmanager
def compiled(
    report: Report, library: str, model: str, cache: str, mask: int, ane_options: str | None
) -> Iterator[tuple[Espresso, c_void_p]]:
    """Compile `model` into `cache`, and give its program library."""
    with Espresso(library, report) as espresso:
        config, compiler = espresso.own("e5_compiler_config_options"), espresso.own("e5_compiler")
        options, program = espresso.own("e5_compiler_options"), espresso.own("program_library")
        espresso.call("e5_compiler_config_options_create", byref(config))
        espresso.call("e5_compiler_config_options_set_cache_bundle_location", config, os.fsencode(cache))
        espresso.call("e5_compiler_create_with_config", byref(compiler), config)
        espresso.call("e5_compiler_options_create", byref(options))
        espresso.call("e5_compiler_options_set_compute_device_types_mask", options, mask)
        applied: dict[str, object] = {"compute_device_types_mask": mask}
        for option, value in (("force_recompilation", 1), ("segmenter", "graph")):
            name = f"e5_compiler_options_set_{option}"
            argument = value.encode() if isinstance(value, str) else value
            if espresso.has(name) and not espresso.enter(name)(options, argument):
                applied[option] = value
        if ane_options is not None:
            espresso.call(ANE_OPTIONS, options, os.fsencode(ane_options))
            applied["custom_ane_compiler_options"] = ane_options
        report(options=applied)
        start = time.perf_counter()
        try:
            espresso.call("e5_compiler_compile", compiler, os.fsencode(model), options, byref(program))
        finally:
            report(compile_seconds=round(time.perf_counter() - start, 6))
        report(status_code=0)
        yield espresso, program


def compile_model(report: Report, ports: Sequence[Sequence[str]] = (), **arguments: Any) -> None:
    """Compile, then describe `ports`: each a function, a direction and a name."""
    with compiled(report, **arguments) as (espresso, program):
        if ports:
            functions = {name: espresso.function_of(program, name) for name in {port[0] for port in ports}}
            report(descriptors=[_descriptor(espresso, functions[port[0]], *port) for port in ports])


def _descriptor(espresso: Espresso, handle: c_void_p, owner: str, direction: str, name: str) -> Mapping[str, object]:
    tensor = c_void_p()  # no source gives the arguments of its release, and the process ends in a moment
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
