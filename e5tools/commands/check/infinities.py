"""Follows the infinities of a constant through a MIL graph, to see what becomes of them. Nothing is evaluated.

An infinity is harmless as a bound, or as a mask that a softmax turns into 0. It is a fault where it is multiplied by
what may be 0, or where it enters a sum of products.
"""

from __future__ import annotations

from collections.abc import Callable, Iterator
from enum import IntEnum
from typing import NamedTuple

import numpy as np

from e5tools.mil.arrays import Array
from e5tools.mil.graph import Graph, Node, Operand

_RESHAPES = frozenset((
    "cast", "concat", "expand_dims", "fill", "fill_like", "flatten2d", "identity", "pad", "reshape", "reshape_like",
    "reverse", "squeeze", "stack", "tile", "transpose",
))  # fmt: skip
"""Every infinity that these are given is in their result."""
_CHOOSES = frozenset((
    "band_part", "gather", "gather_along_axis", "gather_nd", "scatter", "scatter_along_axis", "scatter_nd", "select",
    "slice_by_index", "slice_by_size", "slice_update", "split", "topk",
))  # fmt: skip
"""These may leave an infinity out, depending on their other operands."""
_BOUNDED = frozenset((
    "argsort", "atan", "clip", "equal", "erf", "greater", "greater_equal", "inverse", "less", "less_equal", "not_equal",
    "reduce_argmax", "reduce_argmin", "relu6", "scaled_tanh", "shape", "sigmoid", "sigmoid_hard", "sign", "tanh",
))  # fmt: skip
"""These give a finite result for either infinity."""
_ABSORB_NEGATIVE = frozenset((
    "exp", "exp2", "max_pool", "maximum", "reduce_log_sum_exp", "reduce_max", "relu", "softplus", "threshold",
))  # fmt: skip
_ABSORB_POSITIVE = frozenset(("minimum", "reduce_min"))
_KEEP_POSITIVE = _ABSORB_NEGATIVE | {"abs", "elu", "gelu", "leaky_relu", "prelu", "silu", "sqrt", "square"}
_MIXES = frozenset((
    "avg_pool", "batch_norm", "conv", "conv_transpose", "einsum", "gru", "instance_norm", "l2_norm", "layer_norm",
    "linear", "lstm", "matmul", "reduce_mean", "reduce_sum", "rnn", "scaled_dot_product_attention",
))  # fmt: skip
"""One infinity spoils every sum that it enters."""
_MAX_WORK = 2_000_000
"""The most uses that are followed in one program, since each of many constants can reach most of it."""


class Harm(IntEnum):
    NONE = 0
    UNKNOWN = 1
    """It may do harm, depending on values that are known only in a run."""
    CERTAIN = 2


class Outcome(NamedTuple):
    harm: Harm
    reason: str = ""


class _Flow(NamedTuple):
    """A value that holds one of the constant's infinities."""

    operand: Operand
    sign: int
    is_sure: bool = True
    """Whether the infinity is there for any input."""
    is_factor: bool = True
    """Whether the value is still only the constant, in some layout."""
    has_masked_row: bool = False
    """Whether it has a row of nothing but -inf along its last axis."""


class Tracer:
    """Follows a constant's infinities through a graph. `read` gives a constant's array, or None if it cannot."""

    def __init__(self, read: Callable[[Operand], Array | None]) -> None:
        self._read, self._work = read, 0

    def outcome(self, graph: Graph, constant: Operand, array: Array) -> Outcome:
        """The worst that becomes of the infinities in `array`, which is the constant's value."""
        is_negative = np.isneginf(array)
        has_row = array.ndim > 0 and array.shape[-1] > 1 and bool(is_negative.all(axis=-1).any())
        pending = [_Flow(constant, -1, has_masked_row=has_row)] if is_negative.any() else []
        pending += [_Flow(constant, 1)] if np.isposinf(array).any() else []
        seen, worst = {*pending}, Outcome(Harm.NONE)
        while pending and worst.harm < Harm.CERTAIN:
            flow = pending.pop()
            self._work += 1 + len(flow.operand.users)
            if self._work > _MAX_WORK:
                return max(worst, Outcome(Harm.UNKNOWN, "the program is too large to follow it"))
            for found in self._uses(graph, flow):
                if isinstance(found, Outcome):
                    worst = found if found.harm > worst.harm else worst
                elif found not in seen:
                    seen.add(found)
                    pending.append(found)
        return worst

    def _uses(self, graph: Graph, flow: _Flow) -> Iterator[_Flow | Outcome]:
        if flow.operand in graph.outputs:
            yield Outcome(Harm.CERTAIN if flow.is_sure else Harm.UNKNOWN, f"it reaches the output {flow.operand.name}")
        for node in flow.operand.users:
            parameters = [name for name, operands in node.arguments.items() if flow.operand in operands]
            for parameter in parameters or [""]:
                yield from self._through(node, parameter, flow)

    def _through(self, node: Node, parameter: str, flow: _Flow) -> Iterator[_Flow | Outcome]:
        kind, where = node.kind, f"{node.kind} {node.name} on line {node.line}"
        harm = Harm.CERTAIN if flow.is_sure else Harm.UNKNOWN

        def onward(**changes: int) -> Iterator[_Flow]:
            changed = flow._replace(**{"has_masked_row": False, **changes})  # type: ignore[arg-type]
            return (changed._replace(operand=output) for output in node.outputs)

        if kind in _BOUNDED or kind in (_ABSORB_NEGATIVE if flow.sign < 0 else _ABSORB_POSITIVE):
            return
        if kind == "real_div" and parameter == "y":
            return
        if kind == "softmax" or parameter == "attn_mask":
            if flow.sign > 0:
                yield Outcome(harm, f"{where} gives NaN for +inf")
            elif flow.has_masked_row and self._is_along_last_axis(node):
                yield Outcome(harm, f"{where} gives NaN for a row that is all -inf")
        elif kind in _RESHAPES:
            yield from onward(has_masked_row=flow.has_masked_row and kind in ("cast", "identity"))
        elif kind in _CHOOSES:
            # Some input selects any row of a table, so an infinite weight there is as sure as any other.
            yield from onward(is_sure=flow.is_sure and kind == "gather", is_factor=False)
        elif kind == "sub" and parameter == "y":
            yield from onward(sign=-flow.sign, is_factor=False)
        elif kind in ("add", "sub"):
            yield from onward(is_factor=False, has_masked_row=flow.has_masked_row)
        elif kind in _KEEP_POSITIVE and flow.sign > 0:
            yield from onward(is_factor=False)
        elif kind in ("mul", "real_div"):
            other = node.argument("y" if parameter == "x" else "x")
            signs = self._signs(other) if other else None
            if signs is not None and (0 not in signs or kind == "real_div"):
                for sign in signs - {0}:
                    yield from onward(sign=flow.sign * sign, is_sure=flow.is_sure and len(signs) == 1)
            else:
                is_nan = kind == "mul" and flow.is_factor and (signs is None or flow.operand.type.shape == ())
                reason = (
                    f"{where} multiplies it by {(other and other.name) or 'a constant'}, but 0 times infinity is NaN"
                )
                advice = "; for a mask, use a finite value such as -1e4"
                yield Outcome(harm if is_nan else Harm.UNKNOWN, reason + advice)
        elif kind in _MIXES:
            yield Outcome(harm, f"{where} spreads it over its result")
        else:
            yield Outcome(Harm.UNKNOWN, f"what {where} makes of it is not judged")

    def _signs(self, operand: Operand) -> set[int] | None:
        """The signs that a constant's values have, looking through `fill` and layout. None for a computed value."""
        source: Operand | None = operand
        while source and not source.constant and (node := source.producer) and node.kind in _RESHAPES - {"pad"}:
            source = node.argument("value" if node.kind.startswith("fill") else "x")
        array = self._read(source) if source and source.constant else None
        if array is None or array.dtype.kind not in "biuf":
            return None
        return {sign for sign, found in ((-1, array < 0), (0, array == 0), (1, array > 0)) if found.any()}

    def _is_along_last_axis(self, node: Node) -> bool:
        axis, scores = node.argument("axis"), node.argument("x")
        if axis is None or scores is None:
            return True
        value = self._read(axis) if axis.constant else None
        return value is not None and value.tolist() in (-1, len(scores.type.shape or ()) - 1)
