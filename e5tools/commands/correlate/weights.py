"""Compares an HWX's weights with the constants of its source, bit for bit."""

from __future__ import annotations

from collections.abc import Mapping, Sequence

import numpy as np

from e5tools.commands.correlate.result import DIFFERS, UNDECIDED, WeightMatch
from e5tools.commands.correlate.source import Source
from e5tools.core.text import count
from e5tools.kinds.stored import StoredTensor
from e5tools.mil.arrays import Array
from e5tools.mil.graph import Node


def _is_in_order(ours: Array, theirs: Array, channels: int) -> bool:
    """Whether most values are equal, or most output channels are equal but for a factor."""
    a, b = (bits.view("<f2").astype(float).reshape(channels, -1) for bits in (ours, theirs))
    with np.errstate(all="ignore"):
        is_parallel = (a * b).sum(1) ** 2 > 0.9999 * (a * a).sum(1) * (b * b).sum(1)
    return bool(max((ours == theirs).mean(), is_parallel.mean() if a.shape[1] > 1 else 0) >= 7 / 8)


class WeightComparison:
    def __init__(self, tensors: Mapping[str, StoredTensor]) -> None:
        """`tensors` are the program's, by names such as `task0.weight`."""
        self._tensors = tensors
        self._matches: dict[str, WeightMatch] = {}
        self.confirmed: set[int] = set()
        """The tasks whose weights were read in the right order, as a comparison with the source's weights shows."""

    def compare(self, source: Source, node: Node, tasks: Sequence[int]) -> None:
        """Compare an operation's constants with the tensors of its `tasks`, which take its channels in this order."""
        for role, operand, is_flipped in source.constants(node):
            name = source.constant_name(operand)
            own = {task: tensor for task in tasks if (tensor := self._tensors.get(f"task{task}.{role}"))}
            if why := source.why_missing(operand):
                note = f"the source's cannot be read: {why}"
                self._matches |= {item.name: WeightMatch(item.name, name, UNDECIDED, note) for item in own.values()}
            elif own:
                array = source.read(operand)
                self._compare(own, name, array.T if is_flipped else array)

    def _compare(self, tensors: Mapping[int, StoredTensor], name: str, array: Array) -> None:
        """Compare one constant with the tensors of tasks. They divide its output channels, or each takes them all."""
        with np.errstate(over="ignore"):
            stated, at = array.ravel().astype("<f2").view("<u2"), 0
        for task, tensor in tensors.items():
            ours = tensor.read().ravel().view("<u2")
            theirs, at = stated[at : at + ours.size], (at + ours.size) % max(stated.size, 1)
            if theirs.size != ours.size or (len(tensors) == 1 and stated.size != ours.size):
                note: str | None = f"it has {count(ours.size, 'value')}, and the source {stated.size:,}"
            else:
                # A sparse kernel leaves out zeros of either sign.
                is_counted = ((ours | theirs) & 0x7FFF != 0) | (tensor.encoding != "sparse")
                wrong = np.count_nonzero((ours != theirs) & is_counted)
                note = f"{wrong:,} of {ours.size:,} values differ" if wrong else None
                if tensor.name.endswith(".weight") and _is_in_order(ours, theirs, tensor.shape[0] or 1):
                    self.confirmed.add(task)
            if tensor.name not in self._matches or not note:
                self._matches[tensor.name] = WeightMatch(tensor.name, name, DIFFERS if note else "match", note)

    def matches(self) -> list[WeightMatch]:
        untied = "no constant of the source is tied to it"
        return [
            self._matches.get(name) or WeightMatch(name, None, UNDECIDED, tensor.note or untied)
            for name, tensor in self._tensors.items()
        ]
