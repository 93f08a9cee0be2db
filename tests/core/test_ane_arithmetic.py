"""The Neural Engine's arithmetic, against measurements on an M4 and against the rules in exact fractions."""

import json
import math
from fractions import Fraction

import numpy as np
import pytest

from e5tools.core.ane_arithmetic import accumulate, round_to_fp16
from tests.support import shared


def matmul(a, b, bias=0):
    return round_to_fp16(accumulate(a, b, bias))


def by_the_rules(x, w, bias):
    total = 0
    for term in [Fraction(float(bias)), *(Fraction(float(a)) * Fraction(float(b)) for a, b in zip(x, w, strict=True))]:
        total += math.copysign(math.floor(abs(term) * 2**16 + Fraction(1, 2)), term) / 2**16
        if abs(total) >= 32768:
            return math.copysign(math.inf, total)
    return total


def test_gives_every_result_measured_on_an_m4():
    vectors = json.loads(shared("real/mac-vectors.json").read_text())["vectors"]
    assert len(vectors) == 108
    found = [float(matmul(np.float16(item["x"]), np.float16(item["w"]))) for item in vectors]
    assert found == [float(item["result"]) for item in vectors]


@pytest.mark.parametrize("scale", [0.004, 1, 130])
@pytest.mark.parametrize(("left", "right"), [((2, 1, 3, 9), (2, 9, 4)), ((7, 9), (9, 2)), ((2, 1100), (1100, 66))])
def test_whole_arrays_follow_the_rules(left, right, scale):
    random = np.random.default_rng(0)
    a, b, bias = (np.float16(random.normal(0, scale, shape)) for shape in (left, right, right[-1:]))
    found = accumulate(a, b, bias)
    a, b = (np.broadcast_to(side, found.shape[:-2] + side.shape[-2:]) for side in (a, b))
    for *batch, row, column in list(np.ndindex(found.shape))[:: 1 + found.size // 50 * 6]:
        wanted = by_the_rules(a[*batch, row], b[*batch, :, column], bias[column])
        assert found[*batch, row, column] == wanted


@pytest.mark.parametrize(
    ("left", "right"), [((4,), (4,)), ((4,), (2, 4, 3)), ((2, 3, 4), (4,)), ((3, 0), (0, 2)), ((0, 4), (4, 2))]
)
def test_shapes_are_numpys(left, right):
    a, b = (np.arange(math.prod(shape), dtype=np.float32).reshape(shape) for shape in (left, right))
    np.testing.assert_array_equal(accumulate(a, b, a @ b), np.float64(2 * (a @ b)), strict=True)


def test_a_sum_that_passes_the_limit_on_its_way_stays_infinite():
    assert matmul([16384, 16384, -16384], [1, 1, 1]) == np.inf
    assert matmul([16384, -16384, 16384], [1, 1, 1]) == 16384
    assert matmul([-16384, 16384], [1, 1], bias=-16384) == -np.inf


def test_ties_round_away_from_zero():
    values = [2049, -2049, 2051, 2048.99, 2.0**-25, 65519, 65520, -np.inf]
    assert round_to_fp16(values).tolist() == [2050, -2050, 2052, 2048, 2.0**-24, 65504, np.inf, -np.inf]
