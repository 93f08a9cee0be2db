"""`inspect` for a person: one screen for each file."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterator, Sequence
from typing import TYPE_CHECKING

from e5tools.analysis.inspect import Inspection
from e5tools.analysis.padding import Laid, padding_of
from e5tools.e5.model import Function, Operand, Program
from e5tools.e5.names import OBSERVED_CHIPS
from e5tools.render.marks import BACKEND_NAMES, BACKEND_STYLES, clip, first_rows, synthetic_lines, warning_lines
from e5tools.render.terminal import Cell, Line, Span, columns
from e5tools.store.companions import Companion
from e5tools.text import count, shape_text, size_text

if TYPE_CHECKING:
    from e5tools.hwx.model import HwxProgram, Task
    from e5tools.mil import model as mil
    from e5tools.mil.weights import WeightFile

_KINDS = {"e5": "E5", "hwx": "HWX", "mil": "MIL", "weights": "weight file"}
_PORT_HEAD = ("port", "name", "type", "shape", "strides", "size", "padding")
_TOOLS = {"espressoc-version": "espressoc", "espressoc-component-ANECompiler": "ANECompiler"}
_SHOWN_ROWS = 24


def inspection_lines(inspection: Inspection) -> Iterator[Line]:
    program = inspection.program
    size = program.size if program.kind == "weights" else len(program.data)
    yield [Span(program.path or "(bytes)", "bold"), f": {_KINDS[program.kind]}, {size:,} bytes"]
    if program.kind == "e5":
        yield from _e5(program)
    elif program.kind == "hwx":
        yield from _hwx(program)
    elif program.kind == "mil":
        yield from _mil(program)
    else:
        yield from _weights(program)
    if inspection.companions:
        yield ""
        yield [Span("companions" if program.kind == "e5" else "weight files", "bold")]
        yield from first_rows([_companion(companion) for companion in inspection.companions], _SHOWN_ROWS, right=(0,))
    if program.warnings:
        yield ""
        yield from warning_lines(program.warnings)


def _facts(**facts: str | None) -> Iterator[Line]:
    return columns([Span(name, "dim"), value] for name, value in facts.items() if value)


def _companion(companion: Companion) -> list[Cell]:
    if companion.size is not None:
        return [size_text(companion.size), companion.path]
    return [Span("not followed" if companion.status == "outside" else "missing", "red"), companion.path]


def _layout(tensor: Laid) -> list[Cell]:
    padding = padding_of(tensor)
    note: Cell = Span("; ".join(padding.notes), "yellow") if padding and padding.notes else "none" if padding else "?"
    return [shape_text(tensor.shape or ()), shape_text(tensor.strides or ()), str(tensor.size), note]


def _e5(program: Program) -> Iterator[Line]:
    yield from synthetic_lines(program.synthetic)
    platform, info = program.platform, program.build_info
    inferred = ", name inferred" if platform.chip and platform.id not in OBSERVED_CHIPS else ""
    yield from _facts(
        chip=f"{platform.chip or 'unknown'} ({platform.id:#x}{inferred})",
        compiler=", ".join(f"{tool} {info[key]}" for key, tool in _TOOLS.items() if key in info) or "not recorded",
        source=program.source or "not recorded",
    )
    operands = {operand.id: operand for operand in program.operands}
    operations = {operation.id: operation for operation in program.operations}

    def names(ids: Sequence[int]) -> str:
        return ", ".join(operands[id].name if id in operands else f"#{id}?" for id in ids)

    for function in program.functions:
        yield ""
        yield [Span(f"function {function.name}", "bold")]
        yield from columns(_e5_ports(function, operands), head=_PORT_HEAD, right=(5,))
        rows: list[list[Cell]] = []
        for operation in (operations[id] for id in function.operations if id in operations):
            flow = f"{names(operation.inputs)} -> {names(operation.outputs)}"
            flow += f"; updates {names(operation.inouts)}" if operation.inouts else ""
            backend = Span(BACKEND_NAMES[operation.backend], BACKEND_STYLES[operation.backend])
            rows.append([operation.name.removeprefix(f"{function.name}__"), backend, flow])
        yield from columns(rows, head=("operation", "runs on", "operands"))
    if program.extra:
        yield ""
        yield [Span("other named fields", "bold")]
        yield from first_rows([[path, clip(_value(value), 100)] for path, value in program.extra.items()], _SHOWN_ROWS)
    if program.new_slots:
        yield ""
        yield [Span(f"slots that the schema lacks (see --raw): {_grouped(program.new_slots)}", "dim")]


def _value(value: object) -> str:
    return value.hex(" ") if isinstance(value, bytes) else str(list(value) if isinstance(value, tuple) else value)


def _grouped(slots: Sequence[str]) -> str:
    by_table: dict[str, list[int]] = {}
    for table, _, number in (slot.rpartition(".slot_") for slot in slots):
        by_table.setdefault(table, []).append(int(number))
    return clip("; ".join(f"{table} {', '.join(map(str, sorted(ids)))}" for table, ids in by_table.items()), 400)


def _e5_ports(function: Function, operands: dict[int, Operand]) -> Iterator[list[Cell]]:
    for direction, id in function.ports:
        operand = operands.get(id)
        if operand is None:
            yield [direction, f"#{id}?"]
        elif operand.kind != "tensor":
            yield [direction, operand.name, operand.kind]
        else:
            yield [direction, operand.name, operand.dtype or f"unknown {operand.dtype_code}", *_layout(operand)]


def _hwx(program: HwxProgram) -> Iterator[Line]:
    weights = sum(kernel.size for kernel in program.kernels)
    yield from _facts(
        chip=program.target or f"unknown (subtype {program.subtype})",
        compiler=f"zin_ane_compiler {program.compiler}" if program.compiler else "not recorded",
        source=program.source or "not recorded",
        kernels=f"{len(program.kernels):,}, {size_text(weights)}" if program.kernels else "none",
    )
    yield ""
    rows = [[port.direction, port.name, port.dtype or "unknown", *_layout(port)] for port in program.ports]
    yield from columns(rows, head=[*_PORT_HEAD[:3], "N, C, H, W", *_PORT_HEAD[4:]], right=(5,))
    yield ""
    checked = "" if all(task.verified for task in program.tasks) else " (layout not checked on a real file)"
    yield [Span(count(program.task_count, "task"), "bold"), Span(checked, "yellow")]
    ports = {port.slot: port.name for port in program.ports}
    rows = [_task(task, ports) for task in program.tasks[:_SHOWN_ROWS]] + [[]] * (len(program.tasks) - _SHOWN_ROWS)
    yield from first_rows(rows, _SHOWN_ROWS, head=("task", "offset", "C x H x W", "ports"))


def _task(task: Task, ports: dict[int | None, str]) -> list[Cell]:
    registers = task.registers
    sides = [
        " x ".join(str(registers.get(f"{side}_{axis}", "?")) for axis in ("channels", "height", "width"))
        for side in ("input", "output")
    ]
    reads, writes = (
        ", ".join(ports.get(task.slots[role], "scratch") for role in roles if role in task.slots) or "-"
        for roles in (("source", "second_source"), ("destination",))
    )
    return [str(task.index), f"{task.offset:#x}", " -> ".join(sides), f"{reads} -> {writes}" if task.slots else ""]


def _mil(program: mil.MilProgram) -> Iterator[Line]:
    tools = [f"{key.removesuffix('-version')} {v}" for key, v in program.build_info.items() if key.endswith("-version")]
    yield from _facts(version=program.version, claims=", ".join(tools))
    for function in program.functions:
        yield ""
        yield [Span(f"function {function.name}", "bold"), f" ({function.opset})"]
        ports = [("state" if item.is_state else "input", item) for item in function.inputs]
        rows = [
            [direction, item.name, *_mil_type(item), _flexible(function.flexibility, item.name)]
            for direction, item in [*ports, *(("output", item) for item in function.outputs)]
        ]
        yield from columns(rows, head=("port", "name", "type", "shape"))
        kinds = Counter(operation.kind for operation in function.all_operations())
        common = ", ".join(f"{uses:,} {kind}" for kind, uses in kinds.most_common(8))
        yield f"  {count(kinds.total(), 'operation')}" + (f": {common}" if kinds else "") + ", ..." * (len(kinds) > 8)


def _mil_type(variable: mil.Variable) -> list[str]:
    if variable.dtype is None or variable.shape is None:
        return [str(variable.type), ""]
    return [variable.dtype, shape_text(variable.shape)]


def _flexible(flexibility: mil.Flexibility, name: str) -> str:
    parts = []
    if name in flexibility.ranges:
        axes = (
            str(low) if low == high else f"{low}..{'' if high < 0 else high}" for low, high in flexibility.ranges[name]
        )
        parts.append(f"ranges [{', '.join(axes)}]")
    if shapes := sorted({group[name] for group in flexibility.enumerated if name in group}):
        few = " ".join(map(shape_text, shapes))
        parts.append(f"one of {few}" if len(shapes) <= 4 else f"{len(shapes)} shapes")
    if name in flexibility.defaults:
        parts.append(f"default {shape_text(flexibility.defaults[name])}")
    return ", ".join(parts)


def _weights(file: WeightFile) -> Iterator[Line]:
    yield from _facts(version=str(file.version), records=f"{len(file.records):,}")
    rows = [[str(item.offset), item.dtype or f"unknown ({item.type_code})", f"{item.size:,}"] for item in file.records]
    yield from first_rows(rows, _SHOWN_ROWS, head=("offset", "type", "bytes"), right=(0, 2))
