"""Matrix products and attention."""

from __future__ import annotations

import math
from typing import Any

import numpy as np

from e5tools.mil.arrays import Array, widen
from e5tools.mil.operations.definition import Arrays, Context, Stored, operation
from e5tools.mil.operations.reductions import softmax
from e5tools.mil.operations.shapes import Ints, Tensor, agree, broadcast, has_length, has_rank, has_shape, require

_WEIGHTS_AT_ONCE = 1 << 18
"""How many fp16 weights `linear` widens at a time, so that it never holds a second copy of a large matrix."""


def _linear(a: Any) -> Tensor:
    has_rank("x", a.x, 1)
    has_rank("weight", a.weight, 2, 2)
    has_shape((a.weight.shape[0], a.x.shape[-1]), weight=a.weight)
    has_shape(a.weight.shape[:1], bias=a.bias)
    return a.x.along(-1, a.weight.shape[0])


@operation(_linear, flops=lambda a, result: 2 * math.prod(result.shape) * a.weight.shape[1])
def linear(context: Context, extents: Ints, x: Array, weight: Stored, bias: Array | None = None) -> Array:
    rows = x.reshape(math.prod(x.shape[:-1]), x.shape[-1])
    # Each part reads all of `x` again, so a part is never smaller than `x`.
    step = max(1, len(rows), _WEIGHTS_AT_ONCE // max(1, x.shape[-1]) if weight.dtype == np.float16 else len(weight))
    parts = [context.multiply(rows, widen(weight[at : at + step]).T) for at in range(0, max(1, len(weight)), step)]
    result = (np.concatenate(parts, axis=1) if parts[1:] else parts[0]).reshape(extents)
    return result if bias is None else result + bias


def _matrices(a: Any) -> tuple[Ints, Ints]:
    """The shapes of `x` and `y` after their transposition."""
    has_rank("x", a.x, 1)
    has_rank("y", a.y, 1)
    x, y = a.x.shape, a.y.shape
    return (*x[:-2], *x[:-3:-1]) if a.transpose_x else x, (*y[:-2], *y[:-3:-1]) if a.transpose_y else y


def _matmul(a: Any) -> Tensor:
    x, y = _matrices(a)
    if not agree(x[-1:], y[-2:][:1]):
        require(False, "as many columns in `x` as rows in `y`", f"{a.x.shaped(*x)} times {a.y.shaped(*y)}")
    shape = (*broadcast(x[:-2], y[:-2]), *x[-2:-1], *y[1:][-1:])
    return Tensor(a.x.dtype if a.x.dtype == a.y.dtype else None, shape)


@operation(_matmul, flops=lambda a, result: 2 * math.prod(result.shape) * _matrices(a)[0][-1])
def matmul(
    context: Context, extents: Ints, x: Array, y: Array, transpose_x: bool = False, transpose_y: bool = False
) -> Array:
    x = x[None] if x.ndim == 1 else x.swapaxes(-1, -2) if transpose_x else x
    y = y[:, None] if y.ndim == 1 else y.swapaxes(-1, -2) if transpose_y else y
    return context.multiply(x, y).reshape(extents)


def _letters(equation: str) -> tuple[str, str, str]:
    """The letters of the two operands and of the result."""
    operands, _, result = equation.replace(" ", "").partition("->")
    first, _, second = operands.partition(",")
    terms = first, second, result
    is_plain = all(term.isalpha() and len({*term}) == len(term) for term in terms)
    is_product = {*first} ^ {*second} <= {*result} <= {*first, *second}
    require(is_plain and is_product, "an equation such as nchw,nwhu->nchu", repr(equation[:40]))
    return terms


def _sizes(a: Any) -> dict[str, int]:
    """The extent that each letter stands for."""
    has_length(2, values=a.values)
    sizes: dict[str, int] = {}
    for term, tensor in zip(_letters(a.equation[:]), a.values, strict=False):
        has_rank("values", tensor, len(term), len(term))
        for letter, extent in zip(term, tensor.shape, strict=True):
            sizes[letter] = broadcast((sizes.get(letter, 1),), (extent,))[0]
    return sizes


def _einsum(a: Any) -> Tensor:
    sizes = _sizes(a)
    return a.values[0].shaped(*(sizes[letter] for letter in _letters(a.equation)[2]))


@operation(_einsum, flops=lambda a, _: 2 * math.prod(_sizes(a).values()), one_type=("values",))
def einsum(context: Context, extents: Ints, values: Arrays, equation: str) -> Array:
    first, second, result = _letters(equation)
    batch = [letter for letter in result if letter in first and letter in second]
    rows, columns = ([letter for letter in result if letter not in other] for other in (second, first))
    summed = [letter for letter in first if letter not in result]

    def matrices(array: Array, term: str, down: list[str], across: list[str]) -> Array:
        size = dict(zip(term, array.shape, strict=True))
        ordered = array.transpose([term.index(letter) for letter in (*batch, *down, *across)])
        return ordered.reshape(
            *ordered.shape[: len(batch)], *(math.prod(size[n] for n in part) for part in (down, across))
        )

    product = context.multiply(matrices(values[0], first, rows, summed), matrices(values[1], second, summed, columns))
    order = [*batch, *rows, *columns]
    return product.reshape([extents[result.index(letter)] for letter in order]).transpose([*map(order.index, result)])


def _attention(a: Any) -> Tensor:
    for name in ("query", "key", "value"):
        has_rank(name, getattr(a, name), 2)
    has_shape((*a.key.shape[:-1], a.query.shape[-1]), key=a.key)
    has_shape((*a.value.shape[:-2], a.key.shape[-2], a.value.shape[-1]), value=a.value)
    batch = broadcast(a.query.shape[:-2], a.key.shape[:-2], a.value.shape[:-2])
    if a.attn_mask is not None:
        batch = broadcast((*batch, a.query.shape[-2], a.key.shape[-2]), a.attn_mask.shape)[:-2]
    return a.query.shaped(*batch, a.query.shape[-2], a.value.shape[-1])


def _attention_flops(a: Any, result: Tensor) -> int:
    return 2 * math.prod((*result.shape[:-1], a.key.shape[-2], a.query.shape[-1] + a.value.shape[-1]))


@operation(_attention, flops=_attention_flops, one_type=("query", "key", "value"))
def scaled_dot_product_attention(
    context: Context, extents: Ints, query: Array, key: Array, value: Array, attn_mask: Array | None = None
) -> Array:
    """Works on some queries at a time, since all the scores together can be far larger than any operand."""
    result = np.empty(extents, np.result_type(query, np.float32))
    keys, scale = key.swapaxes(-1, -2), 1 / math.sqrt(max(1, query.shape[-1]))
    step = max(64, (1 << 20) // max(1, math.prod(extents[:-2]) * key.shape[-2]))
    context.reserve(3, *extents[:-2], min(step, extents[-2]), key.shape[-2])
    for at in range(0, extents[-2], step):
        rows = (..., slice(at, at + step), slice(None))
        scores = context.multiply(query[rows], keys) * scale
        if attn_mask is not None:
            mask = np.broadcast_to(attn_mask, (*extents[:-1], key.shape[-2]))[rows]
            scores = np.where(mask, scores, -np.inf) if mask.dtype == bool else scores + mask
        result[rows] = context.multiply(softmax(scores), value)
    return result
