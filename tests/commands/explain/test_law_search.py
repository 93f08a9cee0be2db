import itertools
import random

import pytest

from e5tools.commands.explain.laws import Fitter
from tests.planted_laws import scattered, value

TOPS = {"M": 64, "K": 512, "N": 300}
POINTS = scattered(random.Random(3), TOPS, 40)
OTHERS = scattered(random.Random(4), TOPS, 200)


def fitter_for(points):
    return Fitter(list(points[0]), [tuple(point.values()) for point in points])


def fit(formula, points, fitter=None):
    return (fitter or fitter_for(points)).fit([value(formula, point) for point in points])


def grid(**values):
    return [dict(zip(values, point, strict=True)) for point in itertools.product(*values.values())]


@pytest.fixture(scope="module")
def fitter():
    return fitter_for(POINTS)


@pytest.mark.parametrize(
    "formula",
    [
        "K//16", "M*(K//8)", "K%7", "3*((K + N)%24) + 5", "M*(N%37) + 64", "align(K, 24)", "M*align(2*K, 48)",
        "ceil_div(K*N, 100)", "(K + 3)//10", "min(K, 200)", "M*max(N, 77) + 128", "min(K, N)", "max(8*M, K)",
        "min(K*N, 20000)", "align(max(K, N), 16)", "align(2*(K + N), 64)", "M*ceil_div(K + 3*N, 16)",
        "align(N + M*K, 32)", "align(2*K, 64) + align(2*N, 64)", "M*align(2*K, 64) + K*align(2*N, 64) + 128",
        "M*K + M*N + K*N", "align(M, 8) + 2*(K//12) + ceil_div(N, 4)", "4*M + min(K, 100) + N%8",
        "align(K, 7)*(N//5)", "K//M", "align(K, 16) - K", "100 - K//8", "M + K + N + M*K + 7",
    ],
)  # fmt: skip
def test_each_form_is_found_and_holds_on_other_shapes(fitter, formula):
    found = fit(formula, POINTS, fitter).formula
    assert found and [value(found, point) for point in OTHERS] == [value(formula, point) for point in OTHERS]
    assert len(found) <= len(formula) + 2


def test_the_usual_layouts_are_given_without_doubt(fitter):
    for formula in ("K", "2*M*K*N", "M*align(2*K, 16)"):
        found = fit(formula, POINTS, fitter)
        assert (found.formula, found.alternatives, found.note) == (formula, (), None)


def test_a_constant_that_the_cases_leave_open_has_its_neighbours_as_rivals():
    points = [{"K": k} for k in range(1, 400) if k % 32 not in (20, 21, 22)]
    found = fit("(K + 11)//32", points)
    shapes = [{"K": k} for k in range(1, 400)]
    truth = [value("(K + 11)//32", shape) for shape in shapes]
    assert truth in [[value(one, shape) for shape in shapes] for one in (found.formula, *found.alternatives)]
    assert found.next_case["K"] % 32 in (20, 21, 22) and found.next_case["K"] < 400
    assert value(found.formula, found.next_case) != value(found.alternatives[0], found.next_case)


def test_a_rounding_of_few_values_is_open_to_a_constant_inside_it():
    found = fit("align(K + 2, 16)", grid(K=(9, 40, 77, 130, 201)))
    assert found.formula == "align(K, 16)" and "align(K + 2, 16)" in found.alternatives


def test_a_rounded_sum_is_not_taken_for_a_sum_of_roundings():
    found = fit("align(2*(K + N), 64)", grid(K=(1, 40, 77, 100, 130), N=(3, 33, 70, 140)))
    assert found.formula == "align(2*(K + N), 64)"
    assert "align(2*K, 32) + align(2*N, 32)" in found.alternatives


@pytest.mark.parametrize("formula", ["min(K, N)", "2*max(K, N) + 64"])
def test_a_limit_that_no_case_reaches_is_a_rival_if_the_ranges_overlap(formula):
    points = [{"K": k, "N": n} for k, n in ((5, 38), (23, 58), (91, 165), (92, 213), (113, 202), (60, 77), (8, 150))]
    found = fit(formula, points)
    assert found.alternatives == (formula,) and found.next_case["K"] > found.next_case["N"]
    apart = fit(formula, [{**point, "N": point["N"] + 100} for point in points])
    assert apart.formula and (apart.alternatives, apart.note) == ((), None)


def test_a_parameter_with_two_values_is_noted():
    found = fit("M*(K//8)", grid(M=(1, 2, 3, 5, 9), K=(77, 256)))
    assert found.formula == "M*(K//8)" and "K has only 2 values" in found.note


def test_powers_of_two_leave_a_rounding_in_doubt():
    found = fit("M*align(K, 16)", grid(M=(1, 3, 4, 7), K=(1, 2, 4, 8, 16, 32, 64, 128)))
    assert "K has only powers of two" in found.note and "M*max(K, 16)" in (found.formula, *found.alternatives)


@pytest.mark.parametrize("formula", ["M*align(2*K, 64)", "K//24 + M", "max(K, 40)"])
def test_adding_the_proposed_cases_ends_with_the_law(formula):
    points = grid(M=(1, 2, 4, 8), K=(16, 32, 64, 128, 256))
    while (found := fit(formula, points)).alternatives:
        assert found.next_case not in points and len(points) < 32
        assert 1 <= found.next_case["M"] <= 8 and 16 <= found.next_case["K"] <= 256
        points.append(dict(found.next_case))
    assert all(value(found.formula, shape) == value(formula, shape) for shape in grid(M=(3, 7), K=range(16, 257)))


def test_a_proposed_case_keeps_tied_parameters_tied():
    found = fit("2*N", [{"M": m, "N": 2 * m} for m in (16, 32, 64, 128, 256)])
    assert found.next_case["N"] == 2 * found.next_case["M"] and "M and N always moved together" in found.note


def test_a_law_names_every_parameter_that_moved_with_its_own():
    found = fit("align(2*K, 64)", [{"M": m, "K": m, "N": 2 * m} for m in (32, 33, 64, 128, 256)])
    assert "M and K always" in found.note and "M and N always" in found.note


@pytest.mark.parametrize(("cases", "greatest"), [(3, 1 << 20), (4, 1000), (6, 4), (8, 2), (14, 3), (14, 1 << 32)])
def test_random_values_get_no_formula(cases, greatest):
    rng, fitter = random.Random(cases), fitter_for(random.Random(0).sample(POINTS, cases))
    columns = {tuple(64 * rng.randint(1, greatest) for _ in range(cases)) for _ in range(3)}
    assert not [column for column in columns if len(set(column)) > 1 and fitter.fit(column).formula]


def test_noise_in_one_parameter_is_no_law_however_many_cases_repeat_it():
    points, rng = grid(M=(1, 3, 8), N=(16, 77, 300)), random.Random(0)
    fitter = fitter_for(points)
    for form in ("n", "M*n"):
        by_n = dict(zip((16, 77, 300), rng.sample(range(1, 1000), 3), strict=True))
        assert not fitter.fit([value(form, {**point, "n": by_n[point["N"]]}) for point in points]).formula


def test_further_terms_do_not_patch_an_exception():
    points = [{"K": k} for k in range(1, 120)]
    assert not fit("align(2*K, 64) + (K == 100)", points).formula


def test_numbers_of_64_bits_stay_exact():
    points = [{"K": (1 << 40) + 7 * k * k, "N": k % 5 - 2} for k in range(12)]
    assert fit("4096*K + 3", points).formula == "4096*K + 3"
    assert fit("(1 << 63) + N", points).formula == f"N + {1 << 63}"
