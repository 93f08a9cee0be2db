"""`--against`: how far each value is from the other side's, and which layers cause the difference.

Three runs go in step, so that a value is dropped as soon as it is compared:

1. The model runs as usual. Its values hold all the error so far, which gives `snr_db`.
2. The other side runs, or its arrays are read.
3. The model runs again, but each value is replaced by the other side's once it is compared. So each operation starts
   from the right operands, and its result holds only the error that it adds. That gives `added_db`.

A large error may die away and a small one may grow. So for the layers that add the most, the model is run once more in
fp32 with that layer's error alone, and its outputs give `effect_db`.
"""

from __future__ import annotations

import heapq
import math
import re
from collections import Counter
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from e5tools.commands.simulate.call import Call
from e5tools.commands.simulate.result import Layer
from e5tools.core.errors import E5Error
from e5tools.core.files import MIB
from e5tools.mil.arrays import Array, runs
from e5tools.mil.evaluate import Evaluation, Step
from e5tools.mil.graph import Graph, Operand

_AFFIXES = re.compile(r"^.*/|(?:_(?:cast|to)_(?:fp|u?int)(?:8|16|32))+$")
"""The name of a pipeline's member, and what coremltools adds to a value's name when it changes its precision."""
_EFFECT_WORK, _LEAST_EFFECTS, _MOST_EFFECTS = 2_000_000_000, 3, 64
"""By default the runs for `effect_db` read and write about this many elements in all, within these numbers of runs."""
_EFFECT_BYTES = 256 * MIB
"""The errors that wait for such a run take at most this much memory."""


def snr_db(found: Array, wanted: Array) -> float:
    """The ratio of the wanted signal to the difference, in decibels.

    It is infinite for equal arrays. An infinity or a NaN that both have is left out, and any other value that is not
    finite gives minus infinity.
    """
    signal = noise = 0.0
    with np.errstate(all="ignore"):
        for ours, theirs in zip(runs(found), runs(wanted), strict=True):
            right = theirs.astype(np.float64)
            error = ours - right
            if not np.isfinite(error).all():
                is_same = (np.isinf(right) & (ours == right)) | (np.isnan(right) & np.isnan(ours))
                error, right = error[~is_same], right[~is_same]
            signal, noise = signal + float(right @ right), noise + float(error @ error)
    if not math.isfinite(noise) or (noise and not signal):
        return -math.inf
    return 10 * (math.log10(signal) - math.log10(noise)) if noise else math.inf


def comparable(found: Any, wanted: Any) -> bool:
    """Whether both are arrays of numbers with one shape, apart from extents of 1."""
    if not all(isinstance(side, np.ndarray) and side.dtype.kind in "biuf" for side in (found, wanted)):
        return False
    return [n for n in found.shape if n != 1] == [n for n in wanted.shape if n != 1]


def pair_names(ours: Sequence[str], theirs: Sequence[str]) -> dict[str, str]:
    """Pair equal names, and then names that differ only by a member's name or the suffixes of a conversion."""
    stems, known = Counter(_AFFIXES.sub("", name) for name in theirs), {*theirs}
    by_stem = {stem: name for name in theirs if stems[stem := _AFFIXES.sub("", name)] == 1 or name == stem}
    pairs = {name: name if name in known else by_stem.get(_AFFIXES.sub("", name)) for name in ours}
    # An inner value of a pipeline's member may well have the name of one of the pipeline's own outputs.
    same = known.intersection(ours)
    return {
        name: other for name, other in pairs.items() if other and (name in same or other not in same or "/" not in name)
    }


def _computed(graph: Graph) -> dict[str, Operand]:
    """The values that are computed exactly once: those outside branches and loops."""
    return {output.name: output for node in graph.nodes if not node.is_constant for output in node.outputs}


def _pairs(graph: Graph, other: Graph) -> dict[str, str]:
    """Pair the values of two graphs by name. A converter may give one name, such as `transpose_7`, to different values
    in two conversions. So a pair is dropped if the operands of its two sides are known to be different values."""
    ours, theirs = _computed(graph), _computed(other)
    pairs = pair_names([*ours], [*theirs])
    paired = {*pairs.values()}

    def is_consistent(name: str) -> bool:
        first, second = ours[name].producer, theirs[pairs[name]].producer
        if first is None or second is None or first.kind != second.kind:
            return True
        expected = {pairs[operand.name] for operand in first.inputs if operand.name in pairs}
        found = {operand.name for operand in second.inputs} & paired
        return not expected or not found or bool(expected & found)

    return {name: pairs[name] for name in pairs if is_consistent(name)}


class _Stream:
    """Runs a function only as far as the value that is asked for, and holds a wanted value until its last use."""

    def __init__(self, call: Call, precision: str, wanted: Counter[str]) -> None:
        self.evaluation = call.evaluation(precision)
        self._steps, self._operands, self._wanted = call.steps(self.evaluation), _computed(call.graph), wanted
        self._held: dict[str, Any] = {}

    def take(self, name: str) -> Any:
        while name not in self._held:
            step = next(self._steps)
            for output, value in zip(step.node.outputs, step.results, strict=True):
                if self._wanted[output.name] and self._operands[output.name] is output:
                    self._held[output.name] = value
        self._wanted[name] -= 1
        return self._held[name] if self._wanted[name] else self._held.pop(name)

    def finish(self) -> dict[str, Array]:
        for _ in self._steps:
            pass
        return self.evaluation.outputs | self.evaluation.states


class Comparison:
    """Compares the layers of a run, whose steps it is shown, with those of another model or with saved arrays."""

    def __init__(
        self, call: Call, run: Evaluation, precision: str, other: Call | Mapping[str, Array], other_precision: str,
        effects: int | None,
    ) -> None:  # fmt: skip
        self._call, self._other, self._operands = call, other, _computed(call.graph)
        if isinstance(other, Call):
            self._pairs = _pairs(call.graph, other.graph)
            self._reference = _Stream(other, other_precision, Counter(self._pairs.values()))
        else:
            self._pairs = pair_names([*self._operands], [*other])
        # With nothing but outputs to compare, there is no way to tell where their error comes from.
        has_layers = bool(self._pairs.keys() - {output.name for output in call.graph.outputs})
        self._forced = _Stream(call, precision, Counter(self._pairs.keys())) if has_layers else None
        self._layers: dict[str, Layer] = {}
        self._errors: list[tuple[float, str, Array]] = []
        """A heap of the largest added errors, with the smallest of them on top."""
        self._most_effects = _affordable_effects(run) if effects is None else effects

    def see(self, step: Step) -> None:
        for output, value in zip(step.node.outputs, step.results, strict=True):
            if (name := output.name) not in self._pairs or self._operands[name] is not output:
                continue
            other = self._other
            wanted = self._reference.take(self._pairs[name]) if isinstance(other, Call) else other[self._pairs[name]]
            added = self._added(output, wanted)
            if comparable(value, wanted):
                so_far = snr_db(value, wanted)
                # Two sides that hold nothing but NaN or infinity agree, but that does not make the layer exact.
                if so_far < math.inf or any(np.isfinite(run).any() for run in runs(wanted)):
                    self._layers[name] = Layer(name, step.node.kind, step.node.line, so_far, added)

    def _added(self, output: Operand, wanted: Any) -> float | None:
        if self._forced is None:
            return None
        try:
            found = self._forced.take(output.name)
        except E5Error:  # The other side's values need not suit this model, as when they are indices.
            self._forced = None
            return None
        if not comparable(found, wanted):
            return None
        added = snr_db(found, wanted)
        with np.errstate(all="ignore"):
            right = wanted.astype(found.dtype).reshape(found.shape)
            self._forced.evaluation.replace(output, right)
            if found.dtype.kind == "f" and added < math.inf and self._most_effects:
                heapq.heappush(self._errors, (-added, output.name, np.where(found == right, 0, found - right)))
        while self._errors[self._most_effects :] or sum(item[2].nbytes for item in self._errors) > _EFFECT_BYTES:
            heapq.heappop(self._errors)
        return added

    def other_arrays(self) -> Mapping[str, Array]:
        """The other side's outputs and states."""
        return self._reference.finish() if isinstance(self._other, Call) else self._other

    def layers(self, progress: Callable[[int, int], None]) -> list[Layer]:
        """The layers, with those whose effect was measured first, and each group ranked by its own figure."""
        for name, effect in self._effects(progress):
            self._layers[name] = replace(self._layers[name], effect_db=effect)

        def rank(layer: Layer) -> tuple[float, ...]:
            figures = layer.effect_db, layer.added_db, layer.snr_db
            return tuple(math.inf if figure is None else figure for figure in figures)

        return sorted(self._layers.values(), key=rank)

    def _effects(self, progress: Callable[[int, int], None]) -> Iterator[tuple[str, float]]:
        errors = [(name, error) for _, name, error in self._errors if name in self._layers]
        if not errors:
            return
        host = self._other if isinstance(self._other, Call) else self._call
        operands, clean = _computed(host.graph), _run_with_error(host, None, np.zeros(()))
        if not all(np.isfinite(array).all() for array in clean.values() if array.dtype.kind == "f"):
            return
        for done, (name, error) in enumerate(errors):
            progress(done, len(errors))
            try:
                spoilt = _run_with_error(host, operands[self._pairs[name] if host is self._other else name], error)
            except E5Error:  # The error has led to an index or a shape with which the model cannot go on.
                yield name, -math.inf
                continue
            figures = (snr_db(spoilt[key], array) for key, array in clean.items() if comparable(spoilt[key], array))
            yield name, min(figures, default=math.inf)


def _run_with_error(call: Call, operand: Operand | None, error: Array) -> dict[str, Array]:
    """The outputs and states in fp32, when `error` is added to one value."""
    evaluation = call.evaluation("fp32")
    for step in call.steps(evaluation):
        for output, value in zip(step.node.outputs, step.results, strict=True):
            if output is operand and comparable(value, error):
                with np.errstate(all="ignore"):
                    evaluation.replace(output, np.asarray(value + error.reshape(value.shape), value.dtype))
    return evaluation.outputs | evaluation.states


def _affordable_effects(run: Evaluation) -> int:
    nodes = (node for node in run.graph.all_nodes() if not node.is_constant)
    work = sum(run.inference.size(operand) or 0 for node in nodes for operand in (*node.inputs, *node.outputs))
    return min(max(_EFFECT_WORK // max(work, 1), _LEAST_EFFECTS), _MOST_EFFECTS)
