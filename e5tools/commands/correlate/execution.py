"""Runs an HWX and its source on the same seeded inputs, and judges whether they compute the same.

Both run without rounding to fp16, and a table that is recognised gives its function's exact value. So what remains
between them is the compiler's rounding of constants, or a real difference.
"""

from __future__ import annotations

import math
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from e5tools.commands.correlate import ties
from e5tools.commands.correlate.ports import PortMatch
from e5tools.commands.correlate.result import (
    DIFFERS,
    EQUIVALENT,
    UNDECIDED,
    ExecutionMatch,
    OperationMatch,
    WeightMatch,
)
from e5tools.commands.correlate.source import Source, open_source
from e5tools.commands.correlate.stand_ins import StandIns
from e5tools.commands.correlate.weights import WeightComparison
from e5tools.core.errors import E5Error
from e5tools.hwx.dataflow import Flow
from e5tools.hwx.execute import Execution, check_procedure
from e5tools.hwx.program import Task
from e5tools.kinds.file import File
from e5tools.kinds.hwx import HwxFile
from e5tools.kinds.stored import StoredTensor
from e5tools.mil.arrays import Array
from e5tools.mil.evaluate import Evaluation
from e5tools.mil.graph import Node, Operand

CLOSE = 0.003
"""An error up to this is explained by constants that were rounded to fp16."""
_PER_TASK = 2.0**-11
"""In a long chain, each task's rounded constants may add this much, and all in the same direction."""
FAR = 0.02
"""No error above this counts as agreement, whatever may explain it."""
_FAR_WITH_A_TABLE = 0.05
"""A table that is not known by its hash may be off by up to this."""
_NOISE_FACTOR = 4
"""An error may also be this many times the change that rounding to fp16 makes in the source's own result."""
_TRIALS = ((1, True), (-1, True), (1, False), (8, True), (1 / 32, True))
"""The factor of each set of inputs, and whether they have both signs. Large ones show clipping, small ones epsilons."""


class Comparison(NamedTuple):
    execution: ExecutionMatch
    operations: list[OperationMatch]
    weights: list[WeightMatch]


class _Trial(NamedTuple):
    inputs: dict[str, Array]
    execution: Execution
    output: str
    """The source's name for the output with the largest error."""
    error: float
    allowed: float
    has_other_size: bool


def compare_tasks(
    file: HwxFile,
    tasks: Sequence[Task],
    tensors: Mapping[str, StoredTensor],
    source_file: File[Any],
    function: str | None,
    ports: Sequence[PortMatch],
) -> Comparison:
    """Compare one procedure's `tasks`, `tensors` and `ports` with a function of the source."""
    flows, source = {task.index: file.flows[task.index] for task in tasks}, None
    try:
        if function is None:
            raise E5Error("the source has no function for these tasks")
        source = open_source(source_file, function)
        check_procedure(tasks, [*flows.values()])
        return _Comparing(tasks, flows, tensors, source).compare(ports)
    except E5Error as error:
        execution = ExecutionMatch(UNDECIDED, None, error.detail if error.line else error.message)
    operations = [OperationMatch(*source.label(node), UNDECIDED) for node in source.operations] if source else []
    operations += _other_tasks(flows, set(), UNDECIDED)
    return Comparison(execution, operations, WeightComparison(tensors).matches())


class _Comparing:
    def __init__(
        self, tasks: Sequence[Task], flows: Mapping[int, Flow], tensors: Mapping[str, StoredTensor], source: Source
    ) -> None:
        self._tasks, self._flows, self._source = tasks, flows, source
        self._inputs: dict[Operand, str] = {}
        self._outputs: dict[str, str] = {}
        self._weights = WeightComparison(tensors)
        self._stand_ins = StandIns(source, tensors, flows)

    def compare(self, ports: Sequence[PortMatch]) -> Comparison:
        self._pair_ports(ports)
        graph, (trial, largest) = self._source.graph, self._run_trials()
        produced = self._producers(trial)
        if trial.error > min(trial.allowed, FAR):
            return self._disagreement(trial, ties.tasks_by_operation(graph, produced, self._flows))
        # An output's value may appear before its last task, as in a softmax over an axis of extent 1.
        for output in graph.outputs:
            last = (task for task in self._writers(output.name) if not ties.is_copy(self._flows[task]))
            if output.producer in produced:
                produced[output.producer] += tuple(last)
        tied = ties.tasks_by_operation(graph, produced, self._flows)
        operations = [
            self._operation(node, "match", tied[node])
            if node in tied
            else self._operation(node, "missing", (), "no task produces it, and the outputs do not need it")
            for node in self._source.operations
        ]
        operations += _other_tasks(self._flows, {task for tasks in tied.values() for task in tasks}, "extra")
        agreed = f"the outputs agree (largest error {largest:.2g})"
        if self._stand_ins.missing:
            reason = f"{self._stand_ins.text}; with the program's own in their place, {agreed}"
            return Comparison(ExecutionMatch(UNDECIDED, largest, reason), operations, self._weights.matches())
        return Comparison(ExecutionMatch(EQUIVALENT, largest, agreed), operations, self._weights.matches())

    def _producers(self, trial: _Trial) -> dict[Node, tuple[int, ...]]:
        """The tasks that produce each operation's value, within the error that can have arisen before it."""
        values, execution = dict(ties.values_of(self._evaluate(trial.inputs))), self._execute(trial.inputs)
        noise: dict[Node, float] = {}
        if trial.allowed > self._least_allowed(trial.execution):  # The trial allowed for rounding to fp16.
            for node, rounded in ties.values_of(self._evaluate(trial.inputs, rounded=True)):
                if node in values:
                    noise[node] = ties.error_of(rounded.astype(np.float32), values[node]) or 0

        def tolerance(node: Node) -> float:
            allowed = self._least_allowed(execution) + _NOISE_FACTOR * noise.get(node, 0)
            return min(allowed, trial.allowed, _FAR_WITH_A_TABLE)

        return ties.producers(values, execution, self._flows, tolerance)

    def _least_allowed(self, execution: Execution) -> float:
        """The error that the compiler's constants, and the tables that have run so far, can explain."""
        return max(_FAR_WITH_A_TABLE if execution.has_unfamiliar_table else CLOSE, _PER_TASK * self._depth)

    @cached_property
    def _depth(self) -> int:
        return ties.depth_of(self._flows)

    def _writers(self, output: str) -> list[int]:
        """The tasks that write the port of one of the source's outputs."""
        return [task for task, flow in self._flows.items() if flow.writes[0].port == self._outputs[output]]

    def _pair_ports(self, ports: Sequence[PortMatch]) -> None:
        graph, own = self._source.graph, {port.name: port for port in self._tasks[0].procedure.ports.values()}
        paired = {
            (port.direction, self._source.ports.get(port.source_name, port.source_name)): port.name
            for port in ports
            if port.source_name and port.name in own and port.matched_by
        }
        for direction, operands in (("input", graph.inputs), ("output", graph.outputs)):
            if lost := [operand.name for operand in operands if (direction, operand.name) not in paired]:
                name = next((key for key, value in self._source.ports.items() if value == lost[0]), lost[0])
                raise E5Error(f"the source's {direction} {name} is no {direction} of the program")
        self._inputs = {operand: paired["input", operand.name] for operand in graph.inputs}
        self._outputs = {operand.name: paired["output", operand.name] for operand in graph.outputs}

    def _seeded_inputs(self, factor: float, is_signed: bool) -> dict[str, Array]:
        """Values that fp16 holds. None is near zero, where a division would hide every other difference."""
        random, inputs = np.random.default_rng(0 if abs(factor) == 1 else 1), {}
        for port in self._tasks[0].procedure.ports.values():
            if port.direction == "input" and port.dtype in ("int8", "uint8"):
                limits = np.iinfo(port.dtype)
                inputs[port.name] = random.integers(limits.min, limits.max, port.shape, port.dtype, endpoint=True)
            elif port.direction == "input":
                values = random.uniform(-1.875 if is_signed else 0, 1.875, port.shape)
                inputs[port.name] = (factor * (values + np.copysign(0.125, values))).astype(np.float16)
        return inputs

    def _evaluate(self, inputs: Mapping[str, Array], *, rounded: bool = False) -> Evaluation:
        shaped = {}
        for operand, port in self._inputs.items():
            array, stated = inputs[port], operand.type.shape or ()
            # A flexible extent is the one that the program was compiled for.
            padded = ((1,) * len(stated) + array.shape)[array.ndim :]
            shape = tuple(own if extent is None else extent for extent, own in zip(stated, padded, strict=True))
            if math.prod(shape) != array.size:
                raise E5Error(f"the input {port} has another shape in the source")
            shaped[operand.name] = array.reshape(shape)
        return self._source.evaluate(shaped, "declared" if rounded else "fp32")

    def _execute(self, inputs: Mapping[str, Array]) -> Execution:
        return Execution(self._tasks, [*self._flows.values()], inputs, "fp32")

    def _run_trials(self) -> tuple[_Trial, float]:
        """The trial that decides, which is the first that differs or else the first of all; and the largest error."""
        trials: list[_Trial] = []
        for factor, is_signed in _TRIALS:
            if trials and trials[0].execution.has_unfamiliar_table and abs(factor) != 1:
                break  # Such a table is made for values near 1, and is coarse elsewhere.
            if trial := self._run_trial(self._seeded_inputs(factor, is_signed)):
                if trial.error > trial.allowed:
                    return trial, trial.error
                trials.append(trial)
        if not trials:
            raise E5Error("the source gives no finite result for any of the inputs that were tried")
        return trials[0], max((trial.error for trial in trials if trial.error <= FAR), default=trials[0].error)

    def _run_trial(self, inputs: dict[str, Array]) -> _Trial | None:
        wanted, execution = self._evaluate(inputs).finish(), self._execute(inputs)
        found = execution.finish()
        errors = {name: ties.error_of(found[port], wanted[name]) for name, port in self._outputs.items()}
        if not (compared := {name: error for name, error in errors.items() if error is not None}):
            return None
        output = max(compared, key=compared.__getitem__)
        allowed = self._least_allowed(execution)
        if compared[output] > allowed:
            rounded = self._evaluate(inputs, rounded=True).finish()[output]
            noise = ties.error_of(rounded.astype(np.float32), wanted[output]) or 0
            allowed += _NOISE_FACTOR * noise
        return _Trial(
            inputs,
            execution,
            output,
            compared[output],
            allowed,
            found[self._outputs[output]].size != wanted[output].size,
        )

    def _disagreement(self, trial: _Trial, tied: dict[Node, tuple[int, ...]]) -> Comparison:
        graph = self._source.graph
        untied = [node for node in ties.on_a_path(graph) if node not in tied]
        claimed = {task for tasks in tied.values() for task in tasks}
        left = [task for task, flow in self._flows.items() if task not in claimed and not ties.is_copy(flow)]
        first = untied[0] if untied else graph.named[trial.output].producer
        name, kind = self._source.label(first) if first else (trial.output, "input")
        if untied:
            own = tuple(left[:1] if untied[1:] else left)
            reason = f"no task produces the value of {kind} {name}"
        else:
            own = (tied.get(first) if first else None) or tuple(left)
            reason = f"the output {self._outputs[trial.output]} does not end up with the value of {kind} {name}"
        operations = []
        for node in self._source.operations:
            if node is first:
                operations.append(self._operation(node, DIFFERS if own else "missing", own, reason))
            elif node in tied:
                operations.append(self._operation(node, "match", tied[node]))
            else:
                operations.append(self._operation(node, UNDECIDED, (), f"it cannot be compared until {name} agrees"))
        operations += _other_tasks(self._flows, claimed | {*own}, UNDECIDED if untied[1:] else "extra")
        suspects = tuple(dict.fromkeys([*own, *left] or self._writers(trial.output)))
        status = DIFFERS
        if doubt := next(self._doubts(trial, first, suspects), None):
            status, reason = UNDECIDED, f"{reason}, but {doubt}"
            operations = [_doubted(operation) for operation in operations]
        elif self._stand_ins.missing:
            reason += f", whatever the weights are; {self._stand_ins.text}"
        return Comparison(
            ExecutionMatch(status, trial.error, reason, name, suspects), operations, self._weights.matches()
        )

    def _doubts(self, trial: _Trial, first: Node | None, suspects: Sequence[int]) -> Iterator[str]:
        """The reasons why a disagreement that begins at `first` may be our fault, and not the program's."""
        if trial.has_other_size:
            return
        if self._stand_ins.may_explain(first):
            yield self._stand_ins.text
        if trial.error <= trial.allowed:
            yield f"the error of {trial.error:.2g} may come from rounding or from a table"
        unchecked = list(self._source.assumptions)
        for task, flow in self._flows.items():
            if flow.operation.kind == "quantize" and flow.writes[0].port is None and trial.error < 10 * FAR:
                unchecked.append(f"how task {task} rounds to an integer")
        for task in suspects:
            unchecked += (f"{assumption} (task {task})" for assumption in self._flows[task].operation.assumptions)
            if task in trial.execution.layouts and task not in self._weights.confirmed:
                unchecked.append(f"the order of the weights of task {task}")
        yield from (f"that rests on something that has not been checked: {fact}" for fact in unchecked)

    def _operation(self, node: Node, status: str, tasks: tuple[int, ...], *notes: str) -> OperationMatch:
        # The parts of a convolution that was split by its output channels may run in any order.
        self._weights.compare(self._source, node, sorted(tasks, key=lambda task: self._flows[task].writes[0].offset))
        descriptions, formulas = (
            [getattr(self._flows[task], key) for task in tasks] for key in ("description", "formula")
        )
        return OperationMatch(*self._source.label(node), status, tasks, tuple(descriptions), notes, tuple(formulas))


def _other_tasks(flows: Mapping[int, Flow], claimed: set[int], status: str) -> Iterator[OperationMatch]:
    for task, flow in flows.items():
        if task not in claimed:
            own = "copy" if ties.is_copy(flow) else status
            yield OperationMatch(None, flow.operation.kind, own, (task,), (flow.description,), (), (flow.formula,))


def _doubted(operation: OperationMatch) -> OperationMatch:
    return operation if operation.status in ("match", "copy") else replace(operation, status=UNDECIDED)
