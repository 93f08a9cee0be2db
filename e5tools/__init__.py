"""Read, run, diff and explain Core ML models and what Apple's Neural Engine compiler makes of them.

The public API is `__all__` here, with the attributes of what those functions return. Imports go downward:

    cli.py            the group of commands, and exit codes
    commands/         one folder for each feature: its logic, its result, its text and its click command
    apple/            all that calls macOS
    models/           finds the models under a path
    kinds/            one module for each kind of file
    e5/ mil/ hwx/     one package for each format: bytes in, objects out
    flatbuffer/       reads any FlatBuffer, with or without a schema
    core/             errors, files, outputs, standings, verdicts and safe text
"""

from __future__ import annotations

import importlib
from typing import TYPE_CHECKING, Any

from e5tools.core.errors import E5Error, FormatError, LimitError

if TYPE_CHECKING:
    from e5tools.commands.cache.pull import pull_caches
    from e5tools.commands.cache.scan import scan_caches
    from e5tools.commands.cache.selection import Selection
    from e5tools.commands.check import check
    from e5tools.commands.compile import compile_model
    from e5tools.commands.correlate import correlate
    from e5tools.commands.diff import diff
    from e5tools.commands.disasm import disassemble_tasks
    from e5tools.commands.doctor import run_doctor
    from e5tools.commands.explain import explain
    from e5tools.commands.explain.spreadsheet import write_csv
    from e5tools.commands.hex import byte_map, raw_tree
    from e5tools.commands.inspect import inspect
    from e5tools.commands.patch import patch
    from e5tools.commands.placement import placement
    from e5tools.commands.recover import disassemble, recover_schema
    from e5tools.commands.report import write_report
    from e5tools.commands.run import run_model
    from e5tools.commands.schema.drift import schema_drift
    from e5tools.commands.schema.export import export_schema
    from e5tools.commands.schema.infer import infer_schema
    from e5tools.commands.schema.reference import schema_docs
    from e5tools.commands.schema.register_page import register_docs
    from e5tools.commands.simulate import simulate
    from e5tools.commands.sweep import run_sweep
    from e5tools.commands.trace import trace_model
    from e5tools.commands.weights import export_weights, weights
    from e5tools.e5.program import Program
    from e5tools.flatbuffer.fbs import load_schema
    from e5tools.hwx.program import HwxProgram
    from e5tools.mil.program import MilProgram
    from e5tools.mil.weight_file import WeightFile
    from e5tools.models.store import load

__version__ = "0.1.0"

__all__ = [
    "E5Error", "FormatError", "HwxProgram", "LimitError", "MilProgram", "Program", "Selection", "WeightFile",
    "byte_map", "check", "compile_model", "correlate", "diff", "disassemble", "disassemble_tasks", "explain",
    "export_schema", "export_weights", "infer_schema", "inspect", "load", "load_schema", "patch", "placement",
    "pull_caches", "raw_tree", "recover_schema", "register_docs", "run_doctor", "run_model", "run_sweep",
    "scan_caches", "schema_docs", "schema_drift", "simulate", "trace_model", "weights", "write_csv", "write_report",
]  # fmt: skip

# Importing Construct, Capstone or jinja2 costs more than reading a bundle, so each name is loaded when it is used.
_HOMES = {
    "commands.check": ("check",),
    "commands.simulate": ("simulate",),
    "commands.correlate": ("correlate",),
    "commands.diff": ("diff",),
    "commands.inspect": ("inspect",),
    "commands.explain": ("explain",),
    "commands.patch": ("patch",),
    "commands.placement": ("placement",),
    "commands.hex": ("byte_map", "raw_tree"),
    "commands.disasm": ("disassemble_tasks",),
    "commands.weights": ("export_weights", "weights"),
    "commands.cache.pull": ("pull_caches",),
    "commands.cache.scan": ("scan_caches",),
    "commands.cache.selection": ("Selection",),
    "e5.program": ("Program",),
    "flatbuffer.fbs": ("load_schema",),
    "hwx.program": ("HwxProgram",),
    "mil.program": ("MilProgram",),
    "mil.weight_file": ("WeightFile",),
    "commands.report": ("write_report",),
    "commands.schema.export": ("export_schema",),
    "commands.schema.reference": ("schema_docs",),
    "commands.schema.register_page": ("register_docs",),
    "commands.explain.spreadsheet": ("write_csv",),
    "commands.schema.drift": ("schema_drift",),
    "commands.schema.infer": ("infer_schema",),
    "commands.recover": ("disassemble", "recover_schema"),
    "models.store": ("load",),
    "commands.compile": ("compile_model",),
    "commands.doctor": ("run_doctor",),
    "commands.sweep": ("run_sweep",),
    "commands.run": ("run_model",),
    "commands.trace": ("trace_model",),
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
