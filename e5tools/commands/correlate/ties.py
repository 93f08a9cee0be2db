"""Ties each operation of a source to the tasks that produce its value."""

from __future__ import annotations

import itertools
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Mapping

import numpy as np

from e5tools.hwx.dataflow import Flow
from e5tools.hwx.execute import Execution
from e5tools.mil.arrays import Array
from e5tools.mil.evaluate import Evaluation
from e5tools.mil.graph import Graph, Node, Operand

LARGEST_ERROR = 1e6
_FP16_MAX = 65504
_SAMPLES = np.random.default_rng(0).integers(1 << 31, size=32)
"""The places at which two arrays are compared first, to spare comparing the whole."""


def _magnitude(array: Array) -> float:
    """The mean magnitude of the elements that fp16 can hold."""
    sizes = np.abs(array)
    held = sizes[sizes <= _FP16_MAX]
    return float(held.mean(dtype=np.float64)) if held.size else 0.0


def error_of(found: Array, wanted: Array, magnitude: float | None = None) -> float | None:
    """The largest error of an element, as a share of its wanted magnitude plus the mean one.

    Only the elements whose wanted value fp16 can hold are compared. If there is none, the result is None.
    """
    if found.size != wanted.size:
        return LARGEST_ERROR
    is_integer, wanted = wanted.dtype.kind in "iu", wanted.astype(np.float32, copy=False).ravel()
    if not (is_held := np.abs(wanted) <= _FP16_MAX).any():
        return None
    with np.errstate(all="ignore"):
        gaps = np.abs(found.ravel() - wanted)
        # A scale that was rounded moves a few values to the next integer.
        if is_integer and np.count_nonzero(gaps) <= gaps.size / 8:
            gaps = np.maximum(gaps - 1, 0)
        errors = gaps / (np.abs(wanted) + (_magnitude(wanted) if magnitude is None else magnitude) + 1e-30)
    return min(float(np.nan_to_num(errors[is_held].max(), nan=LARGEST_ERROR)), LARGEST_ERROR)


def _holds(array: Array, wanted: Array, magnitude: float, tolerance: float) -> bool:
    """Whether an array has the wanted values, with its axes in any order."""
    array, wanted = array.squeeze(), wanted.ravel()
    samples = _SAMPLES % wanted.size
    for order in itertools.permutations(range(array.ndim)):
        turned = array.transpose(order)
        sampled = error_of(turned.flat[samples], wanted[samples], magnitude) if wanted.dtype.kind == "f" else None
        if sampled is None or sampled <= tolerance:
            error = error_of(turned, wanted, magnitude)
            if error is not None and error <= tolerance:
                return True
    return False


def values_of(evaluation: Evaluation) -> Iterator[tuple[Node, Array]]:
    """Run a source, and give each operation whose first result is an array of numbers, with that array."""
    for step in evaluation:
        value = next(iter(step.results), None)
        if isinstance(value, np.ndarray) and value.size and value.dtype.kind in "biuf":
            yield step.node, value


def producers(
    values: Mapping[Node, Array], execution: Execution, flows: Mapping[int, Flow], tolerance: Callable[[Node], float]
) -> dict[Node, tuple[int, ...]]:
    """Run the tasks, and give the first ones that produce each operation's value, where there are any.

    A value may appear between two steps of a task. One that several tasks share shows where a later task reads it.
    `tolerance` gives the error that is allowed for an operation, at the task that has just run.
    """
    waiting: dict[int, dict[Node, tuple[Array, float, bool]]] = defaultdict(dict)
    for node, value in values.items():
        floats = value.astype(np.float32, copy=False)
        waiting[value.size][node] = value, _magnitude(floats), bool(np.isfinite(floats).all())
    found: dict[Node, tuple[int, ...]] = {}

    def offer(array: Array, tasks: tuple[int, ...]) -> None:
        if candidates := waiting.get(array.size):
            own = _magnitude(array)
            for node, (value, magnitude, is_finite) in list(candidates.items()):
                allowed = tolerance(node)
                # Comparing the means first is quick. They may also differ where the source's value is not a number.
                is_near = abs(own - magnitude) <= 2 * allowed * magnitude or not is_finite
                if is_near and _holds(array, value, magnitude, allowed):
                    found[node] = tasks
                    del candidates[node]

    for task, stage, array in execution:
        read = next((read for read in flows[task].reads if read.role == stage), None)
        offer(array, read.writers if read else (task,))
    for port, array in execution.outputs.items():
        offer(array, tuple(task for task, flow in flows.items() if flow.writes[0].port == port))
    return found


def is_copy(flow: Flow) -> bool:
    return flow.operation.kind == "copy" and not flow.operation.steps


def depth_of(flows: Mapping[int, Flow]) -> int:
    """The most tasks that compute, one after the other, on the way to a value."""
    depths: dict[int, int] = {}
    for task, flow in flows.items():
        before = max((depths[writer] for read in flow.reads for writer in read.writers), default=0)
        depths[task] = before if is_copy(flow) else before + 1
    return max(depths.values())


def tasks_by_operation(
    graph: Graph, produced: Mapping[Node, tuple[int, ...]], flows: Mapping[int, Flow]
) -> dict[Node, tuple[int, ...]]:
    """All the tasks of each operation that is accounted for.

    An operation also has the earlier tasks that lead to its value and belong to no other, such as a softmax's steps.
    If the compiler folded an operation into a later one, its value appears nowhere, and it has that one's tasks.
    """
    found: dict[Node, tuple[int, ...]] = {}
    claimed: set[int] = set()
    for node in (node for node in graph.nodes if node in produced):
        own, pending = set(produced[node]), list(produced[node])
        while pending:
            claimed.add(task := pending.pop())
            earlier = {writer for read in flows[task].reads for writer in read.writers} - claimed
            own |= {writer for writer in earlier if not is_copy(flows[writer])}
            claimed |= earlier
            pending += earlier
        found[node] = tuple(sorted(own))
    for node in reversed(graph.nodes):
        users = [user for output in node.outputs for user in output.users if user in found]
        if users and node not in found:
            found[node] = found[users[0]]
    return found


def depending_on(graph: Graph, operands: Iterable[Operand]) -> set[Operand]:
    """These values, and all that may be computed from them."""
    found = set(operands)
    for node in graph.nodes:
        if node.blocks or not found.isdisjoint(node.inputs):
            found.update(node.outputs)
    return found


def on_a_path(graph: Graph) -> list[Node]:
    """The operations that lie between an input and an output, in order."""
    varying, needed = depending_on(graph, graph.inputs), set(graph.outputs)
    for node in reversed(graph.nodes):
        needed.update(_used_by(node) if not needed.isdisjoint(node.outputs) else ())
    both = varying & needed
    return [node for node in graph.nodes if not both.isdisjoint(node.outputs)]


def _used_by(node: Node) -> Iterable[Operand]:
    return [*node.inputs, *(used for block in node.blocks for inner in block.all_nodes() for used in inner.inputs)]
