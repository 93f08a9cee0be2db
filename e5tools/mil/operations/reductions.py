"""Operations that combine the elements along axes: reductions, normalisations, softmax, sums and sorts."""

from __future__ import annotations

import math
from collections.abc import Callable
from typing import Any

import numpy as np

from e5tools.mil.arrays import TILE, Array
from e5tools.mil.operations.definition import operation
from e5tools.mil.operations.elementwise import along, element_type
from e5tools.mil.operations.shapes import (
    Ints,
    Tensor,
    agree,
    at_least,
    axes_of,
    axis_of,
    has_rank,
    has_shape,
    known,
    like_x,
    require,
)


def _reduced(x: Tensor, axes: Ints | None, keep_dims: bool) -> Tensor:
    gone = axes_of(axes, len(x.shape))
    return x.shaped(*(1 if n in gone else extent for n, extent in enumerate(x.shape) if keep_dims or n not in gone))


def _sum(x: Array, axes: Ints) -> Array:
    """Sum and keep the axes. numpy's fp32 sums are accurate only along adjacent elements, so others use fp64."""
    if x.dtype.kind != "f" or (x.flags.c_contiguous and axes == tuple(range(x.ndim - len(axes), x.ndim))):
        return np.asarray(x.sum(axes, keepdims=True))
    return np.asarray(x.sum(axes, np.float64, keepdims=True), x.dtype)


def _mean(x: Array, axes: Ints) -> Array:
    return _sum(x, axes) / math.prod(x.shape[axis] for axis in axes)


def _log_sum_exp(x: Array, axes: Ints) -> Array:
    top = x.max(axes, keepdims=True)
    top = np.where(np.isfinite(top), top, 0)
    return top + np.log(_sum(np.exp(x - top), axes))


_REDUCTIONS: dict[str, Callable[[Array, Ints], Array]] = {
    "reduce_sum": _sum,
    "reduce_mean": _mean,
    "reduce_max": np.max,
    "reduce_min": np.min,
    "reduce_prod": np.prod,
    "reduce_l1_norm": lambda x, axes: _sum(np.abs(x), axes),
    "reduce_l2_norm": lambda x, axes: np.sqrt(_sum(x * x, axes)),
    "reduce_sum_square": lambda x, axes: _sum(x * x, axes),
    "reduce_log_sum": lambda x, axes: np.log(_sum(x, axes)),
    "reduce_log_sum_exp": _log_sum_exp,
}


def _define_reduction(kind: str) -> None:
    @operation(lambda a: _reduced(a.x, a.axes, a.keep_dims), kind)
    def reduce(extents: Ints, x: Array, axes: Ints | None = None, keep_dims: bool = False) -> Array:
        return np.reshape(_REDUCTIONS[kind](x, tuple(sorted({*axes_of(axes, x.ndim)}))), extents)


for _kind in _REDUCTIONS:
    _define_reduction(_kind)


def _position(a: Any) -> Tensor:
    return Tensor(element_type("output_dtype", a.output_dtype), _reduced(a.x, (a.axis,), a.keep_dims).shape)


@operation(_position)
def reduce_argmax(x: Array, axis: int = -1, keep_dims: bool = False, output_dtype: str = "int32") -> Array:
    return np.argmax(x, axis, keepdims=keep_dims)


@operation(_position)
def reduce_argmin(x: Array, axis: int = -1, keep_dims: bool = False, output_dtype: str = "int32") -> Array:
    return np.argmin(x, axis, keepdims=keep_dims)


def _along_axis(a: Any) -> Tensor:
    axis_of(a.axis, len(a.x.shape))
    return like_x(a)


@operation(_along_axis)
def softmax(x: Array, axis: int = -1) -> Array:
    """Works on a few rows at a time, which keeps them in the processor's cache."""
    moved = np.moveaxis(x, axis, -1)
    rows = moved.reshape(math.prod(moved.shape[:-1]), moved.shape[-1])
    result, step = np.empty(rows.shape, np.result_type(x, np.float32)), max(1, TILE // max(1, rows.shape[1]))
    for at in range(0, len(rows), step):
        part, into = rows[at : at + step], result[at : at + step]
        np.exp(np.subtract(part, part.max(1, keepdims=True, initial=-np.inf), out=into), out=into)
        into /= into.sum(1, keepdims=True)
    return np.moveaxis(result.reshape(moved.shape), -1, axis)


@operation(_along_axis)
def cumsum(x: Array, axis: int = 0, exclusive: bool = False, reverse: bool = False) -> Array:
    order = slice(None, None, -1 if reverse else 1)
    sums = np.moveaxis(x, axis, 0)[order].cumsum(0, np.float64 if x.dtype.kind == "f" else None)
    if exclusive:
        sums = np.concatenate([np.zeros_like(sums[:1]), sums[:-1]])
    return np.moveaxis(sums[order], 0, axis)


@operation(lambda a: Tensor("int32", _along_axis(a).shape))
def argsort(x: Array, axis: int = -1, ascending: bool = False) -> Array:
    """Equal elements keep their order."""
    return np.argsort(x if ascending else -x if x.dtype.kind == "f" else ~x, axis, kind="stable")


def _topk(a: Any) -> list[Tensor]:
    extent = a.x.shape[axis_of(a.axis, len(a.x.shape))]
    if known(a.k, extent):
        require(-1 <= a.k <= extent, f"`k` to be at most {extent}", a.k)
    values = a.x.along(a.axis, extent if known(a.k) and a.k == -1 else a.k)
    indices = Tensor(element_type("output_indices_dtype", a.output_indices_dtype), values.shape)
    return [values, indices] if a.return_indices else [values]


@operation(_topk)
def topk(
    extents: Ints,
    x: Array,
    k: int = 1,
    axis: int = -1,
    ascending: bool = False,
    sort: bool = True,
    return_indices: bool = True,
    output_indices_dtype: str = "int32",
) -> list[Array]:
    indices = argsort(x, axis, ascending).take(np.arange(extents[axis]), axis)
    values = np.take_along_axis(x, indices, axis)
    return [values, indices] if return_indices else [values]


def _standardised(x: Array, axes: Ints, epsilon: float) -> Array:
    centred = x - _mean(x, axes)
    centred /= np.sqrt(_mean(centred * centred, axes) + epsilon)
    return centred


def _scale_and_shift(x: Array, axes: Ints, gamma: Array | None, beta: Array | None) -> Array:
    """Change `x` in place."""
    shape = [extent if axis in axes else 1 for axis, extent in enumerate(x.shape)]
    if gamma is not None:
        x *= gamma.reshape(shape)
    if beta is not None:
        x += beta.reshape(shape)
    return x


def _layer_norm(a: Any) -> Tensor:
    shape = tuple(a.x.shape[axis] for axis in sorted(axes_of(a.axes, len(a.x.shape))))
    for name, part in (("gamma", a.gamma), ("beta", a.beta)):
        # Writers other than coremltools keep axes of 1 here.
        if part is not None and not agree([math.prod(part.shape)], [math.prod(shape)]):
            has_shape(shape, **{name: part})
    return like_x(a)


@operation(_layer_norm)
def layer_norm(
    x: Array, axes: Ints | None = None, gamma: Array | None = None, beta: Array | None = None, epsilon: float = 1e-5
) -> Array:
    axes = tuple(sorted({*axes_of(axes, x.ndim)}))
    return _scale_and_shift(_standardised(x, axes, epsilon), axes, gamma, beta)


def _per_channel(a: Any) -> Tensor:
    has_rank("x", a.x, 2)
    has_shape(a.x.shape[1:2], **{name: getattr(a, name, None) for name in ("mean", "variance", "gamma", "beta")})
    return like_x(a)


@operation(_per_channel)
def instance_norm(x: Array, gamma: Array | None = None, beta: Array | None = None, epsilon: float = 1e-5) -> Array:
    return _scale_and_shift(_standardised(x, tuple(range(2, x.ndim)), epsilon), (1,), gamma, beta)


def _batch_norm(a: Any) -> Tensor:
    """With operands of two types, coremltools may declare the result as either."""
    return Tensor(a.x.dtype if a.x.dtype == a.mean.dtype else None, _per_channel(a).shape)


@operation(_batch_norm)
def batch_norm(
    x: Array, mean: Array, variance: Array, gamma: Array | None = None, beta: Array | None = None, epsilon: float = 1e-5
) -> Array:
    standardised = (x - along(mean, 1, x.ndim)) / along(np.sqrt(variance + epsilon), 1, x.ndim)
    return _scale_and_shift(standardised, (1,), gamma, beta)


@operation(like_x)
def l2_norm(x: Array, epsilon: float = 1e-6) -> Array:
    """Normalises over the last three axes."""
    return x / np.sqrt(_sum(x * x, tuple(range(x.ndim))[-3:]) + epsilon)


def _local_response_norm(a: Any) -> Tensor:
    at_least(1, "size", a.size)
    has_rank("x", a.x, 3)
    return like_x(a)


@operation(_local_response_norm)
def local_response_norm(x: Array, size: int, alpha: float = 1e-4, beta: float = 0.75, k: float = 1.0) -> Array:
    """A window of an even size reaches one channel further back than forward, as in PyTorch.

    With three axes the channels are the first. That is not as documented, but coremltools' test expects it of a Mac.
    """
    images = x[None] if x.ndim == 3 else x
    squares, sums = images * images, np.empty_like(images)
    for channel in range(images.shape[1]):
        sums[:, channel] = squares[:, max(0, channel - size // 2) : channel + (size + 1) // 2].sum(1)
    return x / (k + alpha / size * sums.reshape(x.shape)) ** beta
