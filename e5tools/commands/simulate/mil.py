"""Runs a MIL function once, and gathers what was seen into a `Simulation`."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator
from fnmatch import fnmatchcase

import numpy as np

from e5tools.commands.simulate.ane import not_modelled
from e5tools.commands.simulate.call import Call
from e5tools.commands.simulate.result import Input, Output, Request, Simulation, output_of
from e5tools.commands.simulate.watch import Watch
from e5tools.core.errors import E5Error, LimitError, naming
from e5tools.core.frozen import FrozenMap
from e5tools.core.text import size_text
from e5tools.mil.arrays import Array, memory_size
from e5tools.mil.evaluate import Evaluation, Step
from e5tools.mil.graph import Operand
from e5tools.mil.inputs import SEEDED


def simulate_mil(
    call: Call, evaluation: Evaluation, request: Request, also: Callable[[Step], None] = lambda step: None
) -> Simulation:
    """Run the evaluation to its end. `also` is shown each step."""
    graph, watch = call.graph, Watch(request.precision)
    with naming(call.source.path):
        wanted = _matching(evaluation, request.keep)
        kept = {item.name: evaluation.exported(item, evaluation.constant(item)) for item in wanted if item.constant}
    kept |= {
        port.name: evaluation.exported(port, call.inputs[port.name].array) for port in graph.inputs if port in wanted
    }
    places = {node: place for place, node in enumerate((node for node in graph.nodes if not node.is_constant), 1)}
    done = 0
    try:
        for step in call.steps(evaluation):
            watch.see(step)
            also(step)
            kept.update(_kept(evaluation, step, wanted))
            request.progress(done := places.get(step.node, done), len(places))
            del step  # Otherwise its operands would stay alive during the next operation.
    except E5Error as error:
        error.message += _likely_cause(call, watch) if error.line else ""
        raise
    states = [port for port in graph.inputs if port.name in evaluation.states]
    inputs = (
        Input(port.name, port.type.dtype or "", (chosen := call.inputs[port.name]).array.shape, *chosen[1:])
        for port in graph.inputs
    )
    return Simulation(
        call.source.path,
        graph.function.name,
        request.precision,
        tuple(inputs),
        tuple(_output(evaluation, port, evaluation.outputs[port.name]) for port in graph.outputs),
        tuple(_output(evaluation, port, evaluation.states[port.name]) for port in states),
        watch.count,
        tuple(watch.overflows.values()),
        tuple(watch.hazards.values()),
        tuple(watch.ranges.values()),
        not_modelled=tuple(not_modelled(graph)) if request.precision == "ane" else (),
        synthetic=any(file.synthetic for file in call.source.files),
        warnings=tuple(_warnings(call, evaluation)),
        arrays=FrozenMap(kept | evaluation.states | evaluation.outputs),
        input_arrays=FrozenMap({name: chosen.array for name, chosen in call.inputs.items()}),
    )


def _likely_cause(call: Call, watch: Watch) -> str:
    """A clause for an error in the middle of a run, which is often a bad index or shape that something earlier made."""
    for first in watch.overflows.values():
        return f"; before that, {first.kind} {first.name} on line {first.line} made {first.makes}"
    seeded = [name for name, chosen in call.inputs.items() if chosen.origin == SEEDED]
    return f"; seeded values may not suit {', '.join(seeded)[:200]}, so try real ones" if seeded else ""


def _matching(evaluation: Evaluation, patterns: Iterable[str]) -> set[Operand]:
    """The values that the patterns match. A constant is kept only by its exact name, so that `*` saves no weights."""
    wanted: set[Operand] = set()
    for pattern in patterns:
        named = evaluation.graph.named.items()
        found = {item for name, item in named if name == pattern or (not item.constant and fnmatchcase(name, pattern))}
        if not found:
            raise E5Error(f"--keep {pattern[:80]!r} matches no value of {evaluation.graph.function.name}")
        wanted |= found
    if (size := 4 * sum(evaluation.inference.size(item) or 0 for item in wanted)) > memory_size():
        raise LimitError(f"the values that --keep matches need {size_text(size)}, which is more than the memory")
    return wanted


def _kept(evaluation: Evaluation, step: Step, wanted: set[Operand]) -> Iterator[tuple[str, Array]]:
    for output, value in zip(step.node.outputs, step.results, strict=True):
        if output in wanted and isinstance(value, np.ndarray):
            yield output.name, evaluation.exported(output, value)


def _output(evaluation: Evaluation, port: Operand, array: Array) -> Output:
    label, node = str(array) if array.dtype.kind == "U" and array.ndim == 0 else None, port.producer
    if node and node.kind == "classify":
        classes = node.argument("classes")
        if port is node.outputs[0]:
            label = str(array)
        elif classes and classes.constant:
            label = str(evaluation.constant(classes).reshape(-1)[array.argmax()])
    return output_of(port.name, port.type.dtype or port.type.name, array, label)


def _warnings(call: Call, evaluation: Evaluation) -> Iterator[str]:
    for file in call.source.files:
        yield from file.program.warnings
    features = call.source.features(call.graph.function.name)
    images = {item.name for item in features if item.kind == "image" and item.colours != "grayscale fp16"}
    for name, (array, _, _) in call.inputs.items():
        if array.dtype.kind == "f" and np.isnan(array).any():
            yield f"the input {name} holds NaN"
        elif name in images and (np.clip(array.astype(np.float32), 0, 255).round() != array).any():
            yield f"{name} is an image, so Core ML gives it whole numbers from 0 to 255; do not normalise it first"
    for problem in evaluation.inference.problems:
        if problem.kind in ("declared", "loader", "types"):
            yield f"line {problem.node.line}: {problem.message}"
