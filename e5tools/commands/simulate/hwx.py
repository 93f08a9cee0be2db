"""Runs an HWX, and gathers what was seen into a `Simulation`."""

from __future__ import annotations

import math
from collections.abc import Iterator, Mapping, Sequence
from fnmatch import fnmatchcase

import numpy as np

from e5tools.commands.simulate.result import Input, Overflow, Range, Request, Simulation, output_of, value_range
from e5tools.core.errors import E5Error, naming
from e5tools.core.frozen import FrozenMap
from e5tools.hwx.dataflow import Flow
from e5tools.hwx.descriptors import Port
from e5tools.hwx.execute import Execution, Value, check_procedure
from e5tools.hwx.program import Task
from e5tools.kinds.hwx import HwxFile
from e5tools.mil.arrays import Array
from e5tools.mil.dtypes import FLOATS, array_type
from e5tools.mil.inputs import GIVEN, SEEDED, Chosen, fitted, noise, noise_text, refuse_unknown

_NEEDS_POSITIVE = ("reciprocal", "rsqrt", "sqrt", "log2")
_SHOWN_NOTES = 20


def simulate_hwx(file: HwxFile, request: Request) -> Simulation:
    """Execute one procedure. The result of task 3 is the value `t3`, as in `disasm`."""
    with naming(file.path):
        tasks = _tasks(file, request.function)
        flows = {task.index: file.flows[task.index] for task in tasks}
        check_procedure(tasks, [*flows.values()])
        ports = [port for port in file.program.ports if port in tasks[0].procedure.ports.values()]
        inputs = _inputs([port for port in ports if port.direction == "input"], [*flows.values()], request)
        kept = _matching([*map(_name, ports), *(f"t{index}" for index in flows)], request.keep)
        execution = Execution(tasks, [*flows.values()], {p.name: c.array for p, c in inputs.items()}, request.precision)
        arrays = {_name(port): chosen.array for port, chosen in inputs.items() if _name(port) in kept}
        watch = _Watch()
        for value in execution:
            watch.see(value, flows[value.task])
            if value.stage == "result":
                request.progress(len(watch.ranges), len(tasks))
                if (name := f"t{value.task}") in kept:
                    arrays[name] = _exported(value.array, flows[value.task].writes[0].dtype, request.precision)
    outputs = [port for port in ports if port.direction == "output"]
    arrays |= {_name(p): _exported(execution.outputs[p.name], p.dtype, request.precision) for p in outputs}
    return Simulation(
        file.path or "",
        tasks[0].procedure.name,
        request.precision,
        tuple(Input(_name(port), port.dtype or "", port.shape, *chosen[1:]) for port, chosen in inputs.items()),
        tuple(output_of(_name(port), port.dtype or "", arrays[_name(port)]) for port in outputs),
        operation_count=len(tasks),
        overflows=tuple(watch.overflows),
        ranges=tuple(watch.ranges),
        not_modelled=tuple(_not_modelled([*flows.values()])) if request.precision == "ane" else (),
        synthetic=file.synthetic,
        warnings=(*file.program.warnings, *[*_notes(execution, flows)][:_SHOWN_NOTES]),
        arrays=FrozenMap(arrays),
        input_arrays=FrozenMap({_name(port): chosen.array for port, chosen in inputs.items()}),
    )


def _name(port: Port) -> str:
    return port.name.removesuffix("@output")


def _exported(array: Array, dtype: str | None, precision: str) -> Array:
    return np.array(array, array_type("fp32" if (dtype, precision) == ("fp16", "fp32") else dtype or "fp32"), order="C")


def _tasks(file: HwxFile, name: str | None) -> list[Task]:
    procedures = file.procedures
    if not procedures:
        raise E5Error("it has no task that can be read")
    chosen = name if name is not None else next(iter(procedures)) if len(procedures) == 1 else "main"
    if chosen not in procedures:
        found = "choose one with --function" if name is None else f"found {name[:40]!r}"
        raise E5Error(f"expected one of the procedures {', '.join(procedures)[:400]}; {found}")
    return procedures[chosen]


def _inputs(ports: Sequence[Port], flows: Sequence[Flow], request: Request) -> dict[Port, Chosen]:
    refuse_unknown([*request.inputs, *request.shapes], map(_name, ports))
    rooted = (flow for flow in flows if flow.operation.kind == "copy" and flow.operation.activation in _NEEDS_POSITIVE)
    positive, chosen = {flow.reads[0].port for flow in rooted}, {}
    for port in ports:
        name, dtype = _name(port), port.dtype or ""
        if math.prod(request.shapes.get(name, port.shape)) != math.prod(port.shape):
            raise E5Error(f"the shape of {name} was fixed when the program was compiled")
        if name in request.inputs:
            given = fitted(name, dtype, port.shape, request.inputs[name], fp16_range=request.precision != "fp32")
            chosen[port] = Chosen(given, GIVEN, "")
        elif port.name in positive and dtype in FLOATS:
            values = 0.625 + 0.375 * noise(name, "fp32", port.shape, request.seed)
            chosen[port] = Chosen(values.astype(array_type(dtype)), SEEDED, "from 0.25 to 1, since it must be positive")
        else:
            values = noise(name, dtype, port.shape, request.seed)
            chosen[port] = Chosen(values, SEEDED, noise_text(dtype))
    return chosen


def _matching(names: Sequence[str], patterns: Sequence[str]) -> set[str]:
    kept: set[str] = set()
    for pattern in patterns:
        if not (found := {name for name in names if fnmatchcase(name, pattern)}):
            raise E5Error(f"--keep {pattern[:80]!r} matches no port and no task's result, such as {names[-1]}")
        kept |= found
    return kept


class _Watch:
    """Keeps the range of each task's result, and notes the tasks that spoil finite sources."""

    def __init__(self) -> None:
        self.ranges: list[Range] = []
        self.overflows: list[Overflow] = []
        self._sources: list[Value] = []

    def see(self, value: Value, flow: Flow) -> None:
        if value.stage in ("source", "second_source"):
            self._sources.append(value)
        if value.stage != "result":
            return
        name, kind, sources, result = f"t{value.task}", flow.operation.kind, self._sources, value.array
        self._sources = []
        self.ranges.append(Range(name, kind, None, flow.writes[0].dtype or "", *value_range(result)))
        if np.isfinite(result).all() or not all(np.isfinite(source.array).all() for source in sources):
            return
        nans = int(np.isnan(result).sum())
        bounds = [value_range(source.array) for source in sources]
        texts = (f"{s.stage} from {low:,.5g} to {high:,.5g}" for s, (low, high) in zip(sources, bounds, strict=True))
        made = ("NaN", nans) if nans else ("infinity", int(np.isinf(result).sum()))
        self.overflows.append(
            Overflow(name, kind, None, *made, result.size, "; ".join(texts), *value_range(np.array(bounds)))
        )


def _not_modelled(flows: Sequence[Flow]) -> Iterator[str]:
    yield "any difference between chips: the sums and the rounding are an M4's, and the tables fit an M6's"
    if any(flow.operation.has_step("sum") for flow in flows):
        yield "the order and the precision of the planar engine's sums"
    if any(flow.writes[0].dtype == "int8" for flow in flows):
        yield "how a result is rounded to int8: here it is done as by MIL's quantize"


def _notes(execution: Execution, flows: Mapping[int, Flow]) -> Iterator[str]:
    yield from (f"{note}; no output depends on them" for note in execution.unwritten)
    for task, flow in flows.items():
        order = ["the order of its weights"] if task in execution.layouts else []
        if facts := [*flow.operation.assumptions, *order]:
            yield f"task {task} rests on what has not been checked: {'; '.join(facts)}"
