"""Read, diff and explain what Apple's Neural Engine compiler writes.

The public API is `__all__` here, with the attributes of what those functions return. Imports go downward:

    cli/        one module a command; only this layer prints or exits
    render/     text, JSON, Markdown and HTML from typed results
    sweep/      shape grids, MIL templates, the compiler backends, doctor
    schema/     drift, inference and recovery of schemas
    analysis/   inspect, check, correlate, diff and laws, over the table in analysis/kinds/
    cache/      the compiler's caches
    store/      programs, bundles and corpora on disk
    e5/ mil/ hwx/ arm64/    one package a format
    flatbuffer/ checked reads, `.fbs`, the schemaless walk; it knows nothing of E5
"""

from __future__ import annotations

import importlib
from typing import TYPE_CHECKING, Any

from e5tools.errors import E5Error, FormatError, LimitError

if TYPE_CHECKING:
    from e5tools.analysis.check import check
    from e5tools.analysis.correlate import correlate
    from e5tools.analysis.diff import diff
    from e5tools.analysis.inspect import inspect
    from e5tools.analysis.laws import explain
    from e5tools.analysis.patch import patch
    from e5tools.analysis.placement import placement
    from e5tools.analysis.raw import byte_map, raw_tree
    from e5tools.analysis.tasks import disassemble_tasks
    from e5tools.analysis.weights import export_weights, weights
    from e5tools.cache.pull import pull_caches
    from e5tools.cache.scan import scan_caches
    from e5tools.cache.selection import Selection
    from e5tools.e5.model import Program
    from e5tools.flatbuffer.fbs import load_schema
    from e5tools.hwx.model import HwxProgram
    from e5tools.mil.model import MilProgram
    from e5tools.mil.weights import WeightFile
    from e5tools.render.html import write_report
    from e5tools.render.reference import export_schema, schema_docs
    from e5tools.render.register_page import register_docs
    from e5tools.render.spreadsheet import write_csv
    from e5tools.schema.drift import schema_drift
    from e5tools.schema.infer import infer_schema
    from e5tools.schema.recover import disassemble, recover_schema
    from e5tools.store.loading import load
    from e5tools.sweep.compiling import compile_model
    from e5tools.sweep.doctor import run_doctor
    from e5tools.sweep.run import run_sweep
    from e5tools.sweep.running import run_model
    from e5tools.sweep.tracing import trace_model

__version__ = "0.1.0"

__all__ = [
    "E5Error", "FormatError", "HwxProgram", "LimitError", "MilProgram", "Program", "Selection", "WeightFile",
    "byte_map", "check", "compile_model", "correlate", "diff", "disassemble", "disassemble_tasks", "explain",
    "export_schema", "export_weights", "infer_schema", "inspect", "load", "load_schema", "patch", "placement",
    "pull_caches", "raw_tree", "recover_schema", "register_docs", "run_doctor", "run_model", "run_sweep",
    "scan_caches", "schema_docs", "schema_drift", "trace_model", "weights", "write_csv", "write_report",
]  # fmt: skip

# Importing Construct, Capstone or jinja2 costs more than reading a bundle, so each name is loaded when it is used.
_HOMES = {
    "analysis.check": ("check",),
    "analysis.correlate": ("correlate",),
    "analysis.diff": ("diff",),
    "analysis.inspect": ("inspect",),
    "analysis.laws": ("explain",),
    "analysis.patch": ("patch",),
    "analysis.placement": ("placement",),
    "analysis.raw": ("byte_map", "raw_tree"),
    "analysis.tasks": ("disassemble_tasks",),
    "analysis.weights": ("export_weights", "weights"),
    "cache.pull": ("pull_caches",),
    "cache.scan": ("scan_caches",),
    "cache.selection": ("Selection",),
    "e5.model": ("Program",),
    "flatbuffer.fbs": ("load_schema",),
    "hwx.model": ("HwxProgram",),
    "mil.model": ("MilProgram",),
    "mil.weights": ("WeightFile",),
    "render.html": ("write_report",),
    "render.reference": ("export_schema", "schema_docs"),
    "render.register_page": ("register_docs",),
    "render.spreadsheet": ("write_csv",),
    "schema.drift": ("schema_drift",),
    "schema.infer": ("infer_schema",),
    "schema.recover": ("disassemble", "recover_schema"),
    "store.loading": ("load",),
    "sweep.compiling": ("compile_model",),
    "sweep.doctor": ("run_doctor",),
    "sweep.run": ("run_sweep",),
    "sweep.running": ("run_model",),
    "sweep.tracing": ("trace_model",),
}


def __dir__() -> list[str]:
    return sorted({*globals(), *__all__})


def _load_name(name: str) -> Any:
    for module, names in _HOMES.items():
        if name in names:
            return globals().setdefault(name, getattr(importlib.import_module(f"{__name__}.{module}"), name))
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")


if not TYPE_CHECKING:  # a type checker that saw this would accept any misspelt name
    __getattr__ = _load_name
