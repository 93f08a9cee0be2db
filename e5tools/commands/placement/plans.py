"""Reads Apple's compute plans in the JSON that whisperkittools and coreml-cli write."""

from __future__ import annotations

import re
from collections.abc import Collection, Iterator
from pathlib import Path
from typing import Any, NamedTuple

from e5tools.commands.placement.result import (
    CHEAPER,
    ELSEWHERE,
    ON_ANE,
    REFUSED,
    UNDECIDED,
    PlacedOperation,
)
from e5tools.core.errors import E5Error, FormatError
from e5tools.core.files import MIB, Buffer, check_size, first_text, parse_json
from e5tools.core.frozen import FrozenMap
from e5tools.core.standing import OBSERVED, UNKNOWN
from e5tools.core.terminal import clip
from e5tools.mil.program import is_constant

PLAN_SUFFIX = ".mlcomputeplan.json"
_MAX_SIZE = 256 * MIB
_DEVICES = ("ane", "cpu", "gpu")
_OPSET = re.compile(r"^[A-Za-z]+[0-9]+\.")
_KEY = re.compile(r"([0-9]{1,9})_(.+)")
_MAX_KIND_WORDS = 6
_UNITS = ("cpu_and_neural_engine", "all")
"""The settings of coreml-cli that allow the Neural Engine. The first is preferred, since the GPU may win the other."""


class Plan(NamedTuple):
    path: str | None
    model_name: str
    """The name of its model, without a suffix."""
    operations: tuple[PlacedOperation, ...] = ()
    indexes: tuple[int, ...] = ()
    """For whisperkittools, each operation's place in `main`, counting the constants. coreml-cli gives names instead."""
    chip: str | None = None
    """The chip that made it, as the file spells it."""
    warnings: tuple[str, ...] = ()
    problem: E5Error | None = None
    """Why it does not say where each operation runs."""


def is_json(data: Buffer) -> bool:
    return first_text(data).startswith("{")


def is_coreml_cli(data: Buffer) -> bool:
    """Whether a file starts as coreml-cli's output does. This tells it from the other JSON in a model's folder."""
    head = first_text(data, 1 << 14)
    return head.startswith("{") and all(f'"{key}"' in head for key in ("hardware", "models", "model_name"))


def parse_document(data: Buffer) -> Any:
    check_size(len(data), _MAX_SIZE, "a compute plan")
    return parse_json(data[:])


def read_plans(document: Any, path: str | None, kinds: Collection[str]) -> list[Plan]:
    """The plans in one file. `kinds` are MIL's kinds of operation, which tell where the kind ends in a key."""
    if isinstance(document, dict) and isinstance(document.get("models"), list):
        hardware = document.get("hardware")
        chip = _field(hardware, "chip", str | None, "hardware") if hardware else None
        models = enumerate(document["models"])
        plans = [_cli_plan(model, f"models[{index}]", path)._replace(chip=chip) for index, model in models]
    elif isinstance(document, dict) and any(map(_KEY.fullmatch, document)):
        plans = [_whisperkit_plan(document, path, kinds)]
    else:
        plans = []
    if not plans:
        raise FormatError(
            "expected a compute plan of whisperkittools or coreml-cli, found JSON that lists no operation"
        )
    return plans


def _field(item: Any, key: str, of: Any, where: str) -> Any:
    if not isinstance(item, dict):
        raise FormatError(f"expected an object, found {clip(repr(item), 60)}", field=where)
    if not isinstance(value := item.get(key), of):
        found = clip(repr(value), 60) if key in item else "none"
        raise FormatError(f"expected a `{key}` as a compute plan has it, found {found}", field=where)
    return value


def _number(item: Any, key: str, where: str) -> float | None:
    value = _field(item, key, int | float | None, where)
    return float(value) if value is not None and 0 <= value < 1e18 else None


def _words(item: Any, key: str, where: str) -> tuple[str, ...]:
    return tuple(str(word).lower() for word in _field(item, key, list | None, where) or ())


def _operation(name: str, kind: str, device: str, supported: tuple[str, ...], **more: Any) -> PlacedOperation:
    backend = device.lower() if device.lower() in _DEVICES else "unknown"
    ane = True if backend == "ane" else False if more.get("reason") else "ane" in supported if supported else None
    by_support = {True: CHEAPER, False: REFUSED, None: ELSEWHERE}[ane]
    status = {"ane": ON_ANE, "unknown": UNDECIDED}.get(backend, by_support)
    more["selected"] = more.get("selected") or (None if backend == "unknown" else backend)
    standing = UNKNOWN if status == UNDECIDED else OBSERVED
    return PlacedOperation(name, kind, status, ane, backend=backend, supported=supported, standing=standing, **more)


def _whisperkit_plan(document: dict[str, Any], path: str | None, kinds: Collection[str]) -> Plan:
    entries = {}
    for key, entry in document.items():
        if not (match := _KEY.fullmatch(key)) or int(match[1]) in entries:
            raise FormatError(
                "expected a key that starts with a new index, as in 4_ios17.linear_x", field=clip(key, 80)
            )
        kind = _kind_in(_OPSET.sub("", match[2]), kinds)
        device, supported = _field(entry, "dispatch", str, key), _words(entry, "supported", key)
        if not is_constant(kind):
            entries[int(match[1])] = _operation(key, kind, device, supported, cost_percent=_number(entry, "cost", key))
    name = Path(path or "").name
    name = name[: -len(PLAN_SUFFIX)] if name.lower().endswith(PLAN_SUFFIX) else Path(name).stem
    return Plan(path, name, tuple(entries[index] for index in sorted(entries)), tuple(sorted(entries)))


def _kind_in(text: str, kinds: Collection[str]) -> str:
    """The kind at the start of `kind_parameter_parameter`. Kinds hold underscores too, so the longest one counts."""
    words = text.split("_", _MAX_KIND_WORDS)
    starts = ("_".join(words[:length]) for length in range(len(words), 0, -1))
    return next((start for start in starts if start in kinds), text)


def _cli_plan(model: Any, where: str, path: str | None) -> Plan:
    name = _field(model, "model_name", str, where)
    listed = _field(model, "results", list | None, where) or ()
    results = {_field(result, "compute_units", str, f"{where}.results"): result for result in listed}
    units = next((units for units in _UNITS if units in results), None)
    if results and not units:
        message = f"the plan of {name} was made without the Neural Engine; run coreml-cli with --units {_UNITS[0]}"
        return Plan(path, name, problem=E5Error(message, path=path))
    where = f"{where}.results[{units}]"
    items = _field(results[units], "operations", list | None, where) if units else None
    if not items:
        message = f"the plan of {name} lists no operations; run coreml-cli with --ops or --detailed, and --json"
        return Plan(path, name, problem=E5Error(message, path=path))
    operations = (_cli_operation(item, f"{where}.operations[{index}]") for index, item in enumerate(items))
    warnings = tuple(_gpu_warning(name, results)) if units != "all" else ()
    return Plan(path, name, tuple(item for item in operations if not is_constant(item.kind)), warnings=warnings)


def _gpu_warning(name: str, results: dict[str, Any]) -> Iterator[str]:
    summary = results.get("all", {}).get("summary")
    if summary and (percent := _number(summary, "gpu_percent", "summary")):
        yield f"{name} is judged without the GPU; with all compute units, {percent:g}% of its cost goes to the GPU"


def _cli_operation(item: Any, where: str) -> PlacedOperation:
    name, kind, device = (_field(item, key, str, where) for key in ("name", "type", "device"))
    detailed = _field(item, "detailed", dict | None, where) or {}
    times = _field(detailed, "estimated_runtime_ms", dict | None, where) or {}
    return _operation(
        name,
        _OPSET.sub("", kind),
        device,
        _words(detailed, "supported_backends", where),
        reason=_field(_field(detailed, "validation_messages", dict | None, where) or {}, "ane", str | None, where),
        selected=_field(detailed, "selected_backend", str | None, where),
        estimates=FrozenMap({key: ms for key in times if (ms := _number(times, key, where)) is not None}),
        cost_percent=_number(item, "cost_percent", where),
    )
