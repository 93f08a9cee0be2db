"""Activation tables: what one computes, and which function that is.

A table has 64 halves. 0 and 1 are the input's bounds, and 2 and 3 the results beyond them. 4 to 36 are knots, between
which it is linear. 37 to 40 are the slope and intercept below and above the knots. 41 is log2 of the knots for each
unit of input, and 42 is a mode, which says how the input is brought into their range. With 64 in half 41 the knots
cover nothing but zero, so the table is its two lines alone.
"""

from __future__ import annotations

import functools
import math
from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.typing import NDArray

from e5tools.core.errors import E5Error

Array = NDArray[Any]

_UNRECOGNISED = "table"
_FROM_ZERO, _CENTRED, _SQRT, _RSQRT, _RECIPROCAL, _LOG, _POWER = 0, 1, 5, 6, 7, 9, 10
_ODD, _POSITIVE = 0x60, 0xC0
_MODES = (
    _FROM_ZERO, _FROM_ZERO | _ODD, _CENTRED, _SQRT | _POSITIVE, _RSQRT | _POSITIVE, _RECIPROCAL | _ODD,
    _LOG | _POSITIVE, _POWER,
)  # fmt: skip
"""The modes of the tables that Apple's compiler is known to write, with and without the sign where both make sense."""
_TWO_LINES = 64, _CENTRED
"""Halves 41 and 42 of a table that is made of two lines."""


@functools.cache
def _erf_samples() -> tuple[Array, Array]:
    points = np.linspace(-6, 6, 12001)
    return points, np.array([math.erf(point) for point in points])


def _erf(x: Array) -> Array:
    return np.asarray(np.interp(x, *_erf_samples()))


FUNCTIONS: dict[str, tuple[Callable[[Array], Array], float]] = {
    "sigmoid": (lambda x: 1 / (1 + np.exp(-x)), 0.005),
    "tanh": (np.tanh, 0.004),
    "silu": (lambda x: x / (1 + np.exp(-x)), 0.02),
    "gelu": (lambda x: x * (1 + _erf(x / math.sqrt(2))) / 2, 0.008),
    "quick_gelu": (lambda x: x / (1 + np.exp(-1.702 * x)), 0.012),
    "erf": (_erf, 0.005),
    "exp2": (np.exp2, 0.003),
    "reciprocal": (np.reciprocal, 0.003),
    "rsqrt": (lambda x: 1 / np.sqrt(x), 0.003),
    "sqrt": (np.sqrt, 0.003),
    "log2": (np.log2, 0.003),
}
"""Each function that a table may stand for, and the largest error with which it still does."""


def is_exact(table: bytes) -> bool:
    """Whether a table is two lines between two bounds, and so approximates nothing."""
    return tuple(np.frombuffer(table, "<u2")[41:43]) == _TWO_LINES


def look_up(table: bytes, x: Array) -> Array:
    """The table's results for values that fp16 holds."""
    halves = np.frombuffer(table, "<f2").astype(np.float32)
    density_log2, mode, *rest = np.frombuffer(table, "<u2")[41:].tolist()
    if mode not in _MODES or (density_log2 > 15 and not is_exact(table)) or any(rest):
        raise E5Error(
            f"its activation table has the mode {mode:#x} and the spacing {density_log2}, which are not known"
        )
    low, high, below, above = halves[:4]
    is_odd, density = mode & _ODD == _ODD, float(1 << density_log2)

    def knots(position: Array) -> Array:
        return np.asarray(np.interp(position, np.arange(33), halves[4:37]))

    with np.errstate(all="ignore"):
        given = np.abs(x) if is_odd else x
        if (method := mode & 0x1F) in (_FROM_ZERO, _CENTRED):
            position = given * density + (16 if method == _CENTRED else 0)
            y = np.where(position < 0, halves[37] * given + halves[38], knots(position))
            y = np.where(position > 32, halves[39] * given + halves[40], y)
        elif method == _POWER:
            whole = np.floor(given)
            y = knots((given - whole) * density) * np.exp2(whole)
        elif method == _RECIPROCAL:
            fraction, exponent = np.frexp(given)
            y = np.ldexp(knots((fraction - 0.5) * density), -exponent)
        elif method == _LOG:
            fraction, exponent = np.frexp(given)
            y = knots((fraction - 0.5) * density) + exponent
        else:
            fraction, exponent = np.frexp(given)
            half = exponent >> 1
            y = np.ldexp(knots(np.ldexp(fraction, exponent & 1) * density), half if method == _SQRT else -half)
        y = np.where(given <= low, below, np.where(given >= high, above, y))
        return np.where(np.signbit(x), -y, y) if is_odd else y


@functools.lru_cache(maxsize=256)
def function_of(table: bytes) -> tuple[str, tuple[float, ...]]:
    """The name and the arguments of the function that a table computes. The name is `table` if none is recognised."""
    if not is_exact(table):
        return _closest_function(table), ()
    halves = np.frombuffer(table, "<f2").tolist()
    bounds, beyond, at_zero, (slope, *rest) = halves[:2], halves[2:4], halves[20], halves[37:41]
    if rest == [0, 1, 0] and bounds == beyond and at_zero == min(max(0, bounds[0]), bounds[1]):
        if slope == 1:
            return "clip", tuple(bounds)
        if bounds == [-math.inf, math.inf]:
            return "leaky_relu", (slope,)
    return _UNRECOGNISED, ()


def _closest_function(table: bytes) -> str:
    x = np.arange(-12, 12, 1 / 32) + 1 / 64
    try:
        found = look_up(table, x)
    except E5Error:
        return _UNRECOGNISED
    errors = {_UNRECOGNISED: 1.0}
    with np.errstate(all="ignore"):
        for name, (function, allowed) in FUNCTIONS.items():
            wanted = function(x)
            error = np.abs(found - wanted) / np.maximum(np.abs(wanted), 1)
            errors[name] = np.nan_to_num(error[np.isfinite(wanted)], nan=math.inf).max() / allowed
    return min(errors, key=errors.__getitem__)
