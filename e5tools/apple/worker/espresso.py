"""Compiles, loads and evaluates through e5rt, the C API of Espresso.

The signatures are those of the aneforge package's `e5rt_api.h`. The tables name each function without its prefix.
"""

from __future__ import annotations

import math
import os
from collections.abc import Callable, Iterable, Mapping, Sequence
from contextlib import ExitStack
from ctypes import POINTER, byref, c_char_p, c_int, c_uint32, c_uint64, c_void_p, memmove, memset, string_at
from pathlib import Path
from typing import Any

from e5tools.apple.worker import (
    UNWRITTEN,
    Evaluation,
    Libraries,
    Port,
    Refusal,
    Report,
    compile_time,
    text,
    time_runs,
    timed,
)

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
# Each of these is known from only one source.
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
_MAX_RANK, _BUFFER_ALIGNMENT = 32, 64


def symbols(*groups: Iterable[str]) -> list[str]:
    """The full names of the functions in these tables."""
    return [PREFIX + name for group in groups for name in group]


class Espresso(ExitStack):
    """The library. At the end of its `with` block it releases the handles that it made, the last one first."""

    def __init__(self, paths: Sequence[str], report: Report) -> None:
        super().__init__()
        self._library, self._report = Libraries(paths, report), report

    def has(self, name: str) -> bool:
        return self._library.has(PREFIX + name)

    def function(self, name: str) -> Any:
        """Look a function up, and tell the parent that a crash from now on is in it."""
        self._report(call=PREFIX + name)
        # Sources disagree on the width of the status. Its low 32 bits are right either way.
        return self._library.c_function(PREFIX + name, c_uint32, *_SIGNATURES[name])

    def prepare(self, name: str, *arguments: object) -> Callable[[], None]:
        """A function that makes this call and nothing else, so that it can be timed. A failure raises a `Refusal`."""
        function = self.function(name)

        def checked() -> None:
            if status := function(*arguments):
                # The library's message is read first, before another call can replace it.
                said = text(self._library.c_function(PREFIX + LAST_ERROR, c_char_p)()) if self.has(LAST_ERROR) else ""
                meaning = f" ({_STATUSES[status]})" if status in _STATUSES else ""
                message = f"{PREFIX}{name} returned {status}{meaning}" + (f": {said.strip()}" if said else "")
                self._report(status_code=status, refusal=message)
                raise Refusal(message)

        return checked

    def call(self, name: str, *arguments: object) -> None:
        self.prepare(name, *arguments)()

    def number(self, name: str, *arguments: object) -> int:
        value = c_uint64()
        self.call(name, *arguments, byref(value))
        return value.value

    def own(self, kind: str) -> c_void_p:
        """An empty handle. If a call fills it, it is later given to `<kind>_release`."""
        handle, release = c_void_p(), f"{kind}_release"

        def give_back() -> None:
            if handle and self.has(release):
                self.function(release)(byref(handle))

        self.callback(give_back)
        return handle

    def function_of(self, program: c_void_p, name: str) -> c_void_p:
        handle = self.own("program_function")
        self.call("program_library_retain_program_function", program, name.encode(), byref(handle))
        return handle


def compile_model(
    report: Report, libraries: Sequence[str], model: str, cache: str, mask: int, ane_options: str | None,
    ports: Sequence[Sequence[str]] = (), run: Evaluation | None = None,
) -> None:  # fmt: skip
    """Compile `model` into `cache`. Then describe `ports`, each a function, a direction and a name, or do the `run`.

    One process does both, because opening a bundle again in another process is reported to fail.
    """
    with Espresso(libraries, report) as espresso:
        config, compiler = espresso.own("e5_compiler_config_options"), espresso.own("e5_compiler")
        options, program = espresso.own("e5_compiler_options"), espresso.own("program_library")
        espresso.call("e5_compiler_config_options_create", byref(config))
        espresso.call("e5_compiler_config_options_set_cache_bundle_location", config, os.fsencode(cache))
        espresso.call("e5_compiler_create_with_config", byref(compiler), config)
        espresso.call("e5_compiler_options_create", byref(options))
        report(options=_set_options(espresso, options, mask, ane_options))
        with compile_time(report):
            espresso.call("e5_compiler_compile", compiler, os.fsencode(model), options, byref(program))
        report(status_code=0)
        if ports:
            functions = {name: espresso.function_of(program, name) for name in {port[0] for port in ports}}
            report(descriptors=[_descriptor(espresso, functions[port[0]], *port) for port in ports])
        if run:
            _run(espresso, report, _load(espresso, report, program, run["function"]), run)


def _set_options(espresso: Espresso, options: c_void_p, mask: int, ane_options: str | None) -> dict[str, object]:
    """Set the compiler's options, and return those that the library accepted."""
    espresso.call("e5_compiler_options_set_compute_device_types_mask", options, mask)
    applied: dict[str, object] = {"compute_device_types_mask": mask}
    for option, value in (("force_recompilation", 1), ("segmenter", "graph")):
        name = f"e5_compiler_options_set_{option}"
        argument = value.encode() if isinstance(value, str) else value
        if espresso.has(name) and not espresso.function(name)(options, argument):
            applied[option] = value
    if ane_options is not None:
        espresso.call(ANE_OPTIONS, options, os.fsencode(ane_options))
        applied["custom_ane_compiler_options"] = ane_options
    return applied


def _descriptor(espresso: Espresso, handle: c_void_p, owner: str, direction: str, name: str) -> Mapping[str, object]:
    tensor = c_void_p()  # It is never released: no source gives the arguments of that call.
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


def _load(espresso: Espresso, report: Report, program: c_void_p, name: str) -> c_void_p:
    """Load a function, and return it as an operation of a stream."""
    function, kind = espresso.function_of(program, name), "precompiled_compute_op_create_options"
    options, operation = espresso.own(kind), espresso.own("execution_stream_operation")
    espresso.call(f"{kind}_create_with_program_function", byref(options), function)
    espresso.call(f"{kind}_set_operation_name", options, name.encode())
    espresso.call(f"{kind}_set_allocate_intermediate_buffers", options, 1)
    load = "execution_stream_operation_create_precompiled_compute_operation_with_options"
    report(load_ms=timed(espresso.prepare(load, byref(operation), options)))
    return operation


def _run(espresso: Espresso, report: Report, operation: c_void_p, run: Evaluation) -> None:
    outputs = []
    for port in run["ports"]:
        address = _bind(espresso, operation, port)
        if port["direction"] == "input":
            memmove(address, Path(port["file"]).read_bytes(), _size(port))
        else:
            outputs.append((port, address))
    stream = espresso.own("execution_stream")
    espresso.call("execution_stream_create", byref(stream))
    # It is encoded only once, since an encoded stream can be executed again without a reset.
    espresso.call("execution_stream_encode_operation", stream, operation)
    execute = espresso.prepare("execution_stream_execute_sync", stream)

    def clear_outputs() -> None:
        for port, address in outputs:
            memset(address, UNWRITTEN, _size(port))

    report(times_ms=time_runs(lambda: timed(execute), clear_outputs, run["runs"]))
    for port, address in outputs:
        Path(port["file"]).write_bytes(string_at(address, _size(port)))


def _size(port: Port) -> int:
    return math.prod(port["shape"]) * port["item_size"]


def _bind(espresso: Espresso, operation: c_void_p, port: Port) -> c_void_p:
    """Give a port a buffer, and return the buffer's address. The rows of these ports have no padding."""
    handle, buffer, address = espresso.own("io_port"), espresso.own("buffer_object"), c_void_p()
    retain = f"execution_stream_operation_retain_{port['direction']}_port"
    espresso.call(retain, operation, port["name"].encode(), byref(handle))
    dense = _size(port)
    room = dense + -dense % _BUFFER_ALIGNMENT
    if espresso.has("io_port_retain_tensor_desc") and espresso.has("tensor_desc_get_size"):
        tensor = c_void_p()
        espresso.call("io_port_retain_tensor_desc", handle, byref(tensor))
        if not dense <= (size := espresso.number("tensor_desc_get_size", tensor)) <= room:
            raise Refusal(f"expected {port['name']} to be dense, in {dense:,} bytes, but the runtime gives it {size:,}")
    espresso.call("buffer_object_alloc", byref(buffer), room, 0)
    espresso.call("buffer_object_get_data_ptr", buffer, byref(address))
    if not address:
        raise Refusal(f"the buffer of {port['name']} has no address")
    espresso.call("io_port_bind_buffer_object", handle, buffer)
    return address
