"""Operations on each element by itself: arithmetic, comparisons, activations and conversions."""

from __future__ import annotations

import math
from collections.abc import Callable
from typing import Any

import numpy as np

from e5tools.mil.arrays import Array, by_tiles
from e5tools.mil.dtypes import BITS
from e5tools.mil.operations.definition import by_name, operation
from e5tools.mil.operations.shapes import (
    Tensor,
    axis_of,
    broadcast,
    has_rank,
    has_shape,
    known,
    like_x,
    one_of,
    require,
)

_ERF = (1.418941733e-07, -5.669035989e-06, 8.763991743e-05, -6.197897052e-4, -1.918267674e-4, 0.1027690547, 1.128379274)
"""erf(x) is tanh(x * P(x * x)) within 1e-7 of its value. This P is a minimax fit to `math.erf`, highest power first."""


def _erf_argument(x: Array) -> Array:
    squares = x * x
    total = squares * _ERF[0]
    for coefficient in _ERF[1:-1]:
        total += coefficient
        total *= squares
    total += _ERF[-1]
    total *= x
    return total


def sigmoid(x: Array) -> Array:
    return np.reciprocal(1 + np.exp(-x))


def _softplus(x: Array) -> Array:
    return np.maximum(x, 0) + np.log1p(np.exp(-np.abs(x)))


def _unary(function: Callable[[Array], Array]) -> Callable[..., Array]:
    def compute(x: Array) -> Array:
        return function(x)

    return compute


def _binary(function: Callable[[Array, Array], Array]) -> Callable[..., Array]:
    def compute(x: Array, y: Array) -> Array:
        return function(x, y)

    return compute


def _arithmetic(a: Any) -> Tensor:
    return Tensor(a.x.dtype if a.x.dtype == a.y.dtype else None, broadcast(a.x.shape, a.y.shape))


def _comparison(a: Any) -> Tensor:
    return Tensor("bool", broadcast(a.x.shape, a.y.shape))


def _power(x: Array, y: Array) -> Array:
    """numpy refuses a negative power of an integer, where MIL truncates the result."""
    return np.power(x.astype(np.float64) if y.dtype.kind == "i" and (y < 0).any() else x, y)


_UNARY: dict[str, Callable[[Array], Array]] = {
    "abs": np.abs, "acos": np.arccos, "acosh": np.arccosh, "asin": np.arcsin, "asinh": np.arcsinh, "atan": np.arctan,
    "atanh": np.arctanh, "ceil": np.ceil, "cos": np.cos, "cosh": np.cosh, "exp": np.exp, "exp2": np.exp2,
    "floor": np.floor, "logical_not": np.logical_not, "round": np.rint, "sign": np.sign, "sin": np.sin, "sinh": np.sinh,
    "sqrt": np.sqrt, "square": np.square, "tan": np.tan, "tanh": np.tanh, "sigmoid": sigmoid, "softplus": _softplus,
    "erf": lambda x: by_tiles(lambda tile: np.tanh(_erf_argument(tile)), x),
    "relu6": lambda x: np.clip(x, 0, 6),
    "silu": lambda x: x / (1 + np.exp(-x)),
    "softsign": lambda x: x / (1 + np.abs(x)),
}  # fmt: skip
_ARITHMETIC: dict[str, Callable[[Array, Array], Array]] = {
    "add": np.add, "sub": np.subtract, "mul": np.multiply, "real_div": np.true_divide, "floor_div": np.floor_divide,
    "mod": np.mod, "pow": _power, "maximum": np.maximum, "minimum": np.minimum,
}  # fmt: skip
_COMPARISONS = (
    "equal", "not_equal", "greater", "greater_equal", "less", "less_equal", "logical_and", "logical_or", "logical_xor",
)  # fmt: skip

for _kind, _of_one in _UNARY.items():
    operation(like_x, _kind)(_unary(_of_one))
for _kind, _of_two in _ARITHMETIC.items():
    operation(_arithmetic, _kind, one_type=("x", "y"))(_binary(_of_two))
for _kind in _COMPARISONS:
    operation(_comparison, _kind, one_type=("x", "y"))(_binary(getattr(np, _kind)))
# Apple's compiler has these two, but no public source says which curve they apply.
by_name("gamma", "degamma")


@operation(like_x, selects=True)
def relu(x: Array) -> Array:
    return np.maximum(x, np.zeros((), x.dtype))


@operation(like_x)
def inverse(x: Array, epsilon: float = 1e-4) -> Array:
    return np.reciprocal(x + epsilon)


@operation(like_x)
def log(x: Array, epsilon: float = 1e-45) -> Array:
    return np.log(x + epsilon)


@operation(like_x)
def rsqrt(x: Array, epsilon: float = 1e-12) -> Array:
    return np.reciprocal(np.sqrt(x + epsilon))


@operation(like_x)
def clip(x: Array, alpha: float, beta: float) -> Array:
    return np.clip(x, alpha, beta)


@operation(like_x)
def threshold(x: Array, alpha: float) -> Array:
    return np.maximum(x, alpha)


@operation(like_x)
def thresholded_relu(x: Array, alpha: float) -> Array:
    return np.where(x < alpha, 0, x)


@operation(like_x)
def leaky_relu(x: Array, alpha: float) -> Array:
    return np.where(x < 0, x * alpha, x)


@operation(like_x)
def clamped_relu(x: Array, alpha: float, beta: float) -> Array:
    return np.minimum(leaky_relu(x, alpha), beta)


@operation(like_x)
def elu(x: Array, alpha: float) -> Array:
    return np.where(x > 0, x, alpha * np.expm1(x))


@operation(like_x)
def linear_activation(x: Array, alpha: float, beta: float = 0) -> Array:
    return x * alpha + beta


@operation(like_x)
def scaled_tanh(x: Array, alpha: float, beta: float) -> Array:
    return alpha * np.tanh(beta * x)


@operation(like_x)
def sigmoid_hard(x: Array, alpha: float, beta: float) -> Array:
    return np.clip(x * alpha + beta, 0, 1)


_GELU_LOGITS: dict[str, Callable[[Array], Array]] = {
    "EXACT": lambda x: -2 * _erf_argument(x * math.sqrt(0.5)),
    "TANH_APPROXIMATION": lambda x: -2 * math.sqrt(2 / math.pi) * (x + 0.044715 * x * x * x),
    "SIGMOID_APPROXIMATION": lambda x: -1.702 * x,
}
"""Each form of GELU is `x / (1 + exp(f(x)))` for one of these functions."""


def _gelu(a: Any) -> Tensor:
    one_of("mode", a.mode, _GELU_LOGITS)
    return like_x(a)


@operation(_gelu)
def gelu(x: Array, mode: str = "EXACT") -> Array:
    return by_tiles(lambda tile: tile / (1 + np.exp(_GELU_LOGITS[mode](tile))), x)


def along(values: Array, axis: int, rank: int) -> Array:
    """A vector reshaped so that it broadcasts along one axis of a tensor."""
    return values.reshape([-1 if index == axis % rank else 1 for index in range(rank)]) if rank else values.reshape(())


def _per_channel(a: Any) -> Tensor:
    has_rank("x", a.x, 2)
    has_shape(a.x.shape[1:2], alpha=a.alpha, beta=getattr(a, "beta", None))
    return like_x(a)


@operation(_per_channel)
def prelu(x: Array, alpha: Array) -> Array:
    return np.where(x < 0, x * along(alpha, 1, x.ndim), x)


@operation(_per_channel)
def softplus_parametric(x: Array, alpha: Array, beta: Array) -> Array:
    return along(alpha, 1, x.ndim) * _softplus(x * along(beta, 1, x.ndim))


def _select(a: Any) -> Tensor:
    return Tensor(a.a.dtype if a.a.dtype == a.b.dtype else None, broadcast(a.cond.shape, a.a.shape, a.b.shape))


@operation(_select, selects=True, one_type=("a", "b"))
def select(cond: Array, a: Array, b: Array) -> Array:
    return np.where(cond, a, b)


def element_type(parameter: str, word: str) -> str | None:
    """The element type that a string parameter names."""
    one_of(parameter, word, BITS)
    return word if known(word) else None


@operation(lambda a: Tensor(element_type("dtype", a.dtype), a.x.shape))
def cast(x: Array, dtype: str) -> Array:
    """Every result is converted to its declared type afterwards, so nothing is left to do here."""
    return x


def _scaled(a: Any, dtype: str | None) -> Tensor:
    for name, part in (("scale", a.scale), ("zero_point", a.zero_point)):
        if part is not None and math.prod(part.shape) != 1:
            require(a.axis is not None, f"an `axis` for a `{name}` of the shape {part}", "none")
            has_shape((a.input.shape[axis_of(a.axis, len(a.input.shape))],), **{name: part})
    return Tensor(dtype, a.input.shape)


@operation(lambda a: _scaled(a, element_type("output_dtype", a.output_dtype)))
def quantize(
    input: Array, scale: Array, output_dtype: str, zero_point: Array | None = None, axis: int | None = None
) -> Array:
    levels = np.rint(input / along(scale, axis or 0, input.ndim))
    if zero_point is not None:
        levels = levels + along(zero_point, axis or 0, input.ndim)
    require("int" in output_dtype, "`output_dtype` to be an integer type", output_dtype)
    least = 0 if output_dtype.startswith("u") else -(1 << BITS[output_dtype] - 1)
    return np.clip(levels, least, least + (1 << BITS[output_dtype]) - 1)


@operation(lambda a: _scaled(a, a.scale.dtype))
def dequantize(input: Array, scale: Array, zero_point: Array | None = None, axis: int | None = None) -> Array:
    levels = input.astype(np.float32)
    if zero_point is not None:
        levels = levels - along(zero_point, axis or 0, input.ndim)
    return levels * along(scale, axis or 0, input.ndim)
