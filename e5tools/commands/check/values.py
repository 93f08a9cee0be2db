"""`check --values` reads the weights, and finds NaNs and the infinities that do harm."""

from __future__ import annotations

import math
from collections.abc import Iterator
from typing import Any

import numpy as np

from e5tools.commands.check.infinities import Harm, Outcome, Tracer
from e5tools.core.errors import E5Error, FormatError
from e5tools.core.standing import is_certain
from e5tools.core.text import count, shape_text
from e5tools.kinds.facts import value_path
from e5tools.kinds.faults import ERROR, INFO, WARNING, Fault
from e5tools.kinds.file import File
from e5tools.kinds.mil import MilFile
from e5tools.kinds.mil.evaluation import weights_of
from e5tools.kinds.stored import RAW, StoredTensor, Unavailable
from e5tools.mil.arrays import TILE, Array, runs
from e5tools.mil.constants import validate
from e5tools.mil.dtypes import FLOATS
from e5tools.mil.graph import Graph, Node, Operand
from e5tools.mil.operations.compression import decompress
from e5tools.mil.program import Value
from e5tools.models.model import Model

_SEVERITIES = {Harm.UNKNOWN: WARNING, Harm.CERTAIN: ERROR}


def value_faults(file: File[Any], model: Model) -> Iterator[Fault]:
    found = file.tensors
    if found is None:
        is_open = not any(other.tensors for other in model.programs)
        message = f"no values are checked: {file.title} holds no weights"
        yield Fault(WARNING if is_open else INFO, message, undecided=is_open)
        return
    uses = _Uses(file) if isinstance(file, MilFile) else None
    # Where nothing shows what an infinity does, a weight does not pass with it, but a small literal does.
    for severity, tensors in ((ERROR, found.tensors), (WARNING, found.small)):
        for tensor in tensors:
            try:
                yield from _tensor_faults(tensor, severity, uses)
            except Unavailable as error:
                yield Fault(ERROR, error.detail, unreadable=error.path or file.path)
            except E5Error as error:
                worst = severity if isinstance(error, FormatError) else WARNING
                message = f"the values of {tensor.name} are not checked: {error.detail}"
                yield Fault(worst, message, tensor.standing, undecided=True)
    if uses:
        yield from uses.scalar_faults()


class _Uses:
    """Knows what a MIL program does with each of its constants."""

    def __init__(self, file: MilFile) -> None:
        self._weights, self._tracer = weights_of(file), Tracer(self._read)
        self._graphs = [Graph(function) for function in file.program.functions]
        self._by_path: dict[str, list[tuple[Graph, Operand]]] = {}
        for graph in self._graphs:
            for name, _, operand in _constants(graph):
                self._by_path.setdefault(value_path(graph.function.name, name, set()), []).append((graph, operand))

    def outcome(self, tensor: StoredTensor, array: Array) -> Outcome | None:
        """What becomes of a tensor's infinities, or None if no operation takes it."""
        places = (place for path in tensor.paths for place in self._by_path.get(path, ()) if place[1].users)
        return max((self._tracer.outcome(graph, operand, array) for graph, operand in places), default=None)

    def scalar_faults(self) -> Iterator[Fault]:
        for graph in self._graphs:
            for name, node, operand in _constants(graph):
                value = operand.constant.literal if isinstance(operand.constant, Value) else None
                if not isinstance(value, float) or operand.type.dtype not in FLOATS or math.isfinite(value):
                    continue
                if math.isnan(value):
                    yield Fault(ERROR, f"line {node.line}: {node.name} holds or takes a scalar that is NaN")
                elif (outcome := self._tracer.outcome(graph, operand, np.array(value))).harm:
                    yield Fault(_SEVERITIES[outcome.harm], f"line {node.line}: {name} is {value}, and {outcome.reason}")

    def _read(self, operand: Operand) -> Array | None:
        assert operand.constant is not None
        try:
            validate(operand.constant)
            return decompress(operand.constant, self._weights)
        except E5Error:  # The constant's own check reports this.
            return None


def _constants(graph: Graph) -> Iterator[tuple[str, Node, Operand]]:
    """Each constant with the name that `weights` gives it, and the operation in which it is written."""
    for node in graph.all_nodes():
        if node.is_constant:
            yield from ((output.name, node, output) for output in node.outputs if output.constant)
        if node.kind != "const":
            for parameter, operands in node.arguments.items():
                yield from ((f"{node.name}.{parameter}", node, item) for item in operands if not item.name)


def _tensor_faults(tensor: StoredTensor, severity: str, uses: _Uses | None) -> Iterator[Fault]:
    if tensor.problem:
        raise tensor.problem
    if tensor.encoding == RAW:
        yield Fault(WARNING, f"the values of {tensor.name} are not checked: {tensor.note}", undecided=True)
    if tensor.dtype not in FLOATS:
        return
    array, nans, infinities, first = tensor.read(), 0, 0, None
    for index, values in enumerate(runs(array)):
        if not (finite := np.isfinite(values)).all():
            nans += int(np.count_nonzero(np.isnan(values)))
            infinities += int(np.count_nonzero(np.isinf(values)))
            first = index * TILE + int(finite.argmin()) if first is None else first
    if first is None:
        return
    held = " and ".join(f"{n:,} {word}" for n, word in ((nans, "NaN"), (infinities, "infinity")) if n)
    place = shape_text(map(int, np.unravel_index(first, array.shape)))
    message = f"{tensor.name} holds {held} among {count(array.size, 'value')}, the first at {place}"
    if nans:
        yield Fault(ERROR, message, tensor.standing, undecided=not is_certain(tensor.standing))
    elif (outcome := uses.outcome(tensor, array) if uses else None) is None:
        yield Fault(severity, message, tensor.standing)
    elif outcome.harm:
        is_open = outcome.harm == Harm.UNKNOWN and severity == ERROR
        yield Fault(_SEVERITIES[outcome.harm], f"{message}, and {outcome.reason}", tensor.standing, undecided=is_open)
