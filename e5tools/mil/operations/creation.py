"""Operations that make a tensor from a shape, a range, indices or chance."""

from __future__ import annotations

import math
from typing import Any

import numpy as np

from e5tools.mil.arrays import Array
from e5tools.mil.operations.definition import Context, Stored, operation
from e5tools.mil.operations.reductions import softmax
from e5tools.mil.operations.shapes import UNKNOWN, Ints, Tensor, axis_of, has_rank, has_shape, known, one_of, require


def _shape(a: Any) -> Tensor:
    return Tensor("int32", (len(a.x.shape),), np.array(a.x.shape) if known(*a.x.shape) else None)


@operation(_shape)
def shape(x: Stored) -> Array:
    return np.array(x.shape)


def _filled(shape: Ints, **scalars: Tensor | None) -> Tensor:
    """A tensor of a shape, with the element type of the first scalar that is given."""
    for name, scalar in scalars.items():
        if scalar is not None and math.prod(scalar.shape) != 1:
            has_shape((), **{name: scalar})
    return Tensor(next((scalar.dtype for scalar in scalars.values() if scalar is not None), None), shape)


@operation(lambda a: _filled(a.shape, value=a.value), selects=True)
def fill(shape: Ints, value: Array | None = None) -> Array:
    return np.full(shape, np.float32(0) if value is None else value.reshape(()))


@operation(lambda a: _filled(a.ref_tensor.shape, value=a.value), selects=True)
def fill_like(ref_tensor: Stored, value: Array | None = None) -> Array:
    return fill(ref_tensor.shape, value)


def _range_1d(a: Any) -> Tensor:
    if not known(a.start, a.end, a.step):
        return Tensor(None, (UNKNOWN,))
    is_finite = a.step and math.isfinite((a.end - a.start) / a.step)
    require(is_finite, "a range that ends", f"one from {a.start} to {a.end} in steps of {a.step}")
    return Tensor(None, (max(0, math.ceil((a.end - a.start) / a.step)),))


@operation(_range_1d)
def range_1d(extents: Ints, start: float, end: float, step: float) -> Array:
    return start + step * np.arange(extents[0])


def _one_hot(a: Any) -> Tensor:
    shape = a.indices.shape
    axis = axis_of(a.axis, len(shape) + 1)
    return _filled((*shape[:axis], a.one_hot_vector_size, *shape[axis:]), on_value=a.on_value, off_value=a.off_value)


@operation(_one_hot)
def one_hot(
    indices: Array,
    one_hot_vector_size: int,
    axis: int = -1,
    on_value: Array | None = None,
    off_value: Array | None = None,
) -> Array:
    is_on = np.moveaxis(indices[..., None] == np.arange(one_hot_vector_size), -1, axis)
    return np.where(is_on, 1 if on_value is None else on_value.item(), 0 if off_value is None else off_value.item())


@operation(lambda a: Tensor("int32", (UNKNOWN, len(a.x.shape))))
def non_zero(context: Context, x: Array) -> Array:
    context.reserve(2, int(np.count_nonzero(x)), x.ndim)
    return np.argwhere(x)


def _random(a: Any) -> Tensor:
    return Tensor(None, a.shape)


def _generator(context: Context, seed: int) -> np.random.Generator:
    """An operation with a seed of its own always draws the same numbers. They are not those that Core ML draws."""
    return context.random if seed < 0 else np.random.default_rng(seed)


@operation(_random)
def random_uniform(context: Context, shape: Ints, low: float = 0, high: float = 1, seed: int = -1) -> Array:
    return low + (high - low) * _generator(context, seed).random(shape, np.float32)


@operation(_random)
def random_normal(context: Context, shape: Ints, mean: float = 0, stddev: float = 1, seed: int = -1) -> Array:
    return mean + stddev * _generator(context, seed).standard_normal(shape, np.float32)


@operation(_random)
def random_bernoulli(context: Context, shape: Ints, prob: float = 0.5, seed: int = -1) -> Array:
    return _generator(context, seed).random(shape, np.float32) < prob


def _random_categorical(a: Any) -> Tensor:
    has_rank("x", a.x, 1)
    one_of("mode", a.mode, ("logits", "probs"))
    return a.x.along(-1, a.size)


@operation(_random_categorical)
def random_categorical(
    context: Context, extents: Ints, x: Array, mode: str = "logits", size: int = 1, seed: int = -1
) -> Array:
    bounds = np.cumsum(softmax(x) if mode == "logits" else x, -1, np.float64)
    draws = _generator(context, seed).random(extents) * bounds[..., -1:]
    for row in np.ndindex(*extents[:-1]):
        draws[row] = np.searchsorted(bounds[row][:-1], draws[row], side="right")
    return draws
