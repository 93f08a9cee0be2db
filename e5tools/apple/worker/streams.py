"""Loads and evaluates a program through e5rt's execution streams, whose ports are dense."""

from __future__ import annotations

import math
import time
from ctypes import byref, c_void_p, memmove, memset, string_at
from pathlib import Path
from typing import Any

from e5tools.apple.worker.espresso import Espresso, compiled
from e5tools.apple.worker.native import UNWRITTEN, Evaluation, Port, Refusal, Report, ms_since, time_runs

_OPTIONS = "precompiled_compute_op_create_options"
_EXECUTE = "execution_stream_execute_sync"
_ALIGNMENT = 64


def run_model(report: Report, run: Evaluation, **arguments: Any) -> None:
    """Compile and run in one process: reopening a bundle in another is reported to fail."""
    with compiled(report, **arguments) as (espresso, program):
        operation = _load(espresso, report, espresso.function_of(program, run["function"]), run["function"])
        bound = [(port, _bind(espresso, operation, port)) for port in run["ports"]]
        outputs = [(port, address) for port, address in bound if port["direction"] == "output"]
        for port, address in bound:
            if port["direction"] == "input":
                memmove(address, Path(port["file"]).read_bytes(), _size(port))
        stream = espresso.own("execution_stream")
        espresso.call("execution_stream_create", byref(stream))
        # Once: an encoded stream can be executed again, with no reset.
        espresso.call("execution_stream_encode_operation", stream, operation)
        execute = espresso.enter(_EXECUTE)

        def clear_outputs() -> None:
            for port, address in outputs:
                memset(address, UNWRITTEN, _size(port))

        report(times_ms=time_runs(lambda: espresso.check(_EXECUTE, execute(stream)), clear_outputs, run["runs"]))
        for port, address in outputs:
            Path(port["file"]).write_bytes(string_at(address, _size(port)))


def _load(espresso: Espresso, report: Report, function: c_void_p, name: str) -> c_void_p:
    options, operation = espresso.own(_OPTIONS), espresso.own("execution_stream_operation")
    espresso.call(f"{_OPTIONS}_create_with_program_function", byref(options), function)
    espresso.call(f"{_OPTIONS}_set_operation_name", options, name.encode())
    espresso.call(f"{_OPTIONS}_set_allocate_intermediate_buffers", options, 1)
    load = "execution_stream_operation_create_precompiled_compute_operation_with_options"
    create, start = espresso.enter(load), time.perf_counter()
    espresso.check(load, create(byref(operation), options))
    report(load_ms=ms_since(start))
    return operation


def _size(port: Port) -> int:
    return math.prod(port["shape"]) * port["item_size"]


def _bind(espresso: Espresso, operation: c_void_p, port: Port) -> c_void_p:
    """Give the port a buffer, and return its address."""
    handle, buffer, address = espresso.own("io_port"), espresso.own("buffer_object"), c_void_p()
    retain = f"execution_stream_operation_retain_{port['direction']}_port"
    espresso.call(retain, operation, port["name"].encode(), byref(handle))
    dense = _size(port)
    room = dense + -dense % _ALIGNMENT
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
