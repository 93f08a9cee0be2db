"""Stands in for a source's weights that are not at hand, so that all the rest of it can still be compared."""

from __future__ import annotations

import math
from collections import defaultdict, deque
from collections.abc import Iterable, Iterator, Mapping

import numpy as np

from e5tools.commands.correlate.source import Source
from e5tools.commands.correlate.ties import depending_on
from e5tools.hwx.dataflow import Flow
from e5tools.kinds.stored import StoredTensor
from e5tools.mil.graph import Node, Operand

_SHOWN_NAMES = 4
_WITH_A_CONSTANT = ("add", "sub", "mul", "real_div")
_FOLDABLE = ("batch_norm", "linear_activation", "exp")
"""The compiler may fold these into the weights next to them, and those above if one operand is a constant."""
_PASSING = (
    "identity", "cast", "reshape", "squeeze", "expand_dims", "transpose", "pad", "concat", "split", "slice_by_index",
    "slice_by_size", "relu", "leaky_relu", "max_pool", "avg_pool",
)  # fmt: skip
"""A factor can be moved across these."""


def _size(shape: Iterable[int | None] | None) -> int:
    return math.prod(extent or 0 for extent in shape or ())


class StandIns:
    def __init__(self, source: Source, tensors: Mapping[str, StoredTensor], flows: Mapping[int, Flow]) -> None:
        """Lend the source the program's own `tensors`, in order, and zeros for whatever none of them fits."""
        self._source, graph = source, source.graph
        used = (operand for node in graph.nodes if node.kind != "const" for operand in node.inputs)
        self.missing = {operand: why for operand in used if (why := source.why_missing(operand))}
        """The source's constants that are not at hand, each with the reason."""
        self._varying = depending_on(graph, graph.inputs)
        self._unknown = depending_on(graph, self.missing) - self._varying
        """The missing constants, and the constants that are computed from them."""
        self._certain: set[Operand] = set()
        """The missing constants that only one tensor fits, if that tensor fits no other."""
        offered: dict[tuple[str, int], deque[StoredTensor]] = defaultdict(deque)
        for name, tensor in tensors.items():
            offered[name.partition(".")[2], _size(tensor.shape)].append(tensor)
        wanted: dict[tuple[str, int], dict[Operand, bool]] = defaultdict(dict)
        for role, operand, is_flipped in (item for node in graph.nodes for item in source.constants(node)):
            if operand in self.missing:
                wanted[role, _size(operand.type.shape)][operand] = is_flipped
        for operand in self.missing:
            source.borrow(operand, np.zeros(_size(operand.type.shape), np.float16), is_flipped=False)
        for key, operands in wanted.items():
            if len(operands) == len(offered[key]) == 1:
                self._certain.update(operands)
            for (operand, is_flipped), tensor in zip(operands.items(), offered[key], strict=False):
                source.borrow(operand, tensor.read(), is_flipped=is_flipped)
        self._is_rescaled = any(flow.operation.kind == "conv" and flow.operation.scale for flow in flows.values())
        """Whether a convolution has a factor, which the compiler may have taken out of its weights."""

    @property
    def text(self) -> str:
        names = [self._source.constant_name(operand) for operand in self.missing]
        listed = ", ".join([*names[:_SHOWN_NAMES], "..."] if len(names) > _SHOWN_NAMES else names)
        return f"the source's weights ({listed}) were not compared, because {next(iter(self.missing.values()))}"

    def may_explain(self, node: Node | None) -> bool:
        """Whether the true weights might remove a disagreement that begins at this operation."""
        if not self.missing or node is None:
            return False
        own = self._unknown.intersection(node.inputs)
        if self._is_rescaled or own - self._certain:
            return True
        if self._is_foldable(node) and any(self._unknown.intersection(near.inputs) for near in self._near(node)):
            return True
        return bool(own) and any(map(self._is_foldable, self._near(node)))

    def _is_foldable(self, node: Node) -> bool:
        return node.kind in _FOLDABLE or (node.kind in _WITH_A_CONSTANT and not self._varying.issuperset(node.inputs))

    def _near(self, start: Node) -> Iterator[Node]:
        """The other operations to which a factor could be moved from this one, in either direction."""
        seen, pending = {start}, [start]
        while pending:
            node = pending.pop()
            before = (operand.producer for operand in node.inputs if operand.producer and operand in self._varying)
            for near in (*before, *(user for output in node.outputs for user in output.users)):
                if near not in seen:
                    seen.add(near)
                    yield near
                    if near.kind in _PASSING or self._is_foldable(near):
                        pending.append(near)
