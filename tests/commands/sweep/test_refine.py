"""`sweep --refine`, on a synthetic compiler with planted limits."""

import pytest

from e5tools.apple import synthetic
from e5tools.apple.backend import Attempt
from e5tools.apple.backends import Hwx
from e5tools.commands.explain import explain
from e5tools.commands.sweep import run_sweep
from e5tools.mil.parser import parse_mil
from tests import builders
from tests.support import run, write


@pytest.fixture
def plant(monkeypatch):
    """Give it a function of the input's shape that says what happens to a case: "fail", "cpu" or nothing."""
    compile_ = synthetic.Synthetic.compile

    def planted(rule):
        def compile_by_rule(self, folder, source):
            outcome = rule(*parse_mil(source.text.encode()).functions[0].inputs[0].shape)
            monkeypatch.setattr(synthetic, "OFF_ENGINE", {"relu", "matmul"} if outcome == "cpu" else set())
            return Attempt(False, "too large") if outcome == "fail" else compile_(self, folder, source)

        monkeypatch.setattr(synthetic.Synthetic, "compile", compile_by_rule)

    return planted


def refined(op, dims, folder, **options):
    return run_sweep(op, dims, folder, backend="synthetic", refine=True, **options)


def edges(result, of_failures=True):
    found = [edge for edge in result.refinement.edges if (edge.field == "status") == of_failures]
    return sorted({(edge.parameter, edge.below, edge.at) for edge in found})


def value(formula, **params):
    return eval(formula, {"align": lambda n, to: n + -n % to, "ceil_div": lambda n, by: -(-n // by), **params})


def test_it_compiles_what_explain_proposes_until_the_true_law_is_left(tmp_path):
    dims = {"C": 2, "S": "32..256:32"}  # at which no row is padded
    run_sweep("relu", dims, tmp_path, backend="synthetic")
    assert any(law.alternatives for law in explain(tmp_path).laws)
    result = refined("relu", dims, tmp_path)
    assert result.refinement.added and not result.refinement.budget_spent and result.refinement.rivals_left == ()
    law = next(law for law in explain(tmp_path).laws if law.field == "a.strides[1]")
    assert [value(law.formula, S=s) for s in range(32, 257)] == [-(-s // 32) * 64 for s in range(32, 257)]
    assert refined("relu", dims, tmp_path).refinement.added == ()


@pytest.mark.parametrize("ks", ["1,64,500", "64,65,128"])
def test_a_fit_that_could_be_chance_is_tested_until_it_is_a_law(tmp_path, ks):
    run_sweep("matmul", {"K": ks}, tmp_path, backend="synthetic")
    assert "could be chance; to test it, add" in run("explain", tmp_path).stdout
    assert not refined("matmul", {"K": ks}, tmp_path).refinement.budget_spent
    law = next(law for law in explain(tmp_path).laws if law.field == "a.size")
    assert (law.formula, law.alternatives, law.note) == ("64*align(2*K, 64)", (), None)


def test_a_failure_is_bisected_on_each_line_and_a_second_run_goes_on(tmp_path, plant):
    plant(lambda n, c, h, s: s > 777 and "fail")
    sweep = ("sweep", "--op=relu", "--dim=C=2,3", "--dim=S=640,896", "--backend=synthetic", "--refine", "-o", tmp_path)
    said = run(*sweep, "--budget=3", code=1).stdout
    assert "3 cases added" in said and "The budget is spent" in said and "exact" not in said
    said = run(*sweep, "--budget=60", code=1).stdout
    assert "S 777 -> 778  exact  ok -> failed, at C=2; C=3" in said and "budget" not in said


def test_a_failure_in_a_sample_is_found_too(tmp_path, plant):
    plant(lambda m, k: k > 90 and "fail")
    assert ("K", 90, 91) in edges(refined("matmul", {"M": "1..99", "K": "60..120", "N": 2}, tmp_path, sample=4))


def test_bisection_keeps_to_the_ties_and_to_shapes_that_the_program_allows(tmp_path, plant):
    plant(lambda n, c, h, w: c > 50 and "fail")
    result = refined("conv", {"C": "8,128", "O": "2*C", "groups": 4, "H": 2, "W": 2}, tmp_path)
    assert edges(result) == [("C", 48, 52)] and not result.refinement.budget_spent
    assert all(case.params["O"] == 2 * case.params["C"] for case in result.cases)


@pytest.mark.parametrize(
    ("dims", "rule", "edge"),
    [
        ({"M": 2, "K": "88..112:4"}, lambda m, k: k > 101, ("K", 101, 102)),
        ({"M": "8..32:4", "K": "M"}, lambda m, k: m * k > 400, ("M", 20, 21)),
    ],
)
def test_a_threshold_is_bisected(tmp_path, plant, dims, rule, edge):
    plant(lambda m, k: rule(m, k) and "cpu")
    assert edge in edges(refined("matmul", {**dims, "N": 2}, tmp_path), of_failures=False)


def test_each_chip_gets_its_own_edges(tmp_path, monkeypatch):
    limits, tiles = {"h13": 46, "h14": 47}, {"h13": 42, "h14": 44}

    def compile_(self, folder, source):
        width = parse_mil(source.text.encode()).functions[0].inputs[0].shape[-1]
        if width <= limits[source.target]:
            write(folder / "model.hwx", builders.hwx(width, tasks=1 + (width > tiles[source.target])))
        return Attempt(width <= limits[source.target])

    monkeypatch.setattr(Hwx, "open", lambda self, to_run: {})
    monkeypatch.setattr(Hwx, "compile", compile_)
    dims = {"C": 3, "S": "40..48:2"}
    result = run_sweep("relu", dims, tmp_path, backend="hwx", targets="h13,h14", refine=True)
    found = {
        (edge.field == "status", edge.params.get("target"), edge.below, edge.at) for edge in result.refinement.edges
    }
    assert found >= {(True, "h13", 46, 47), (True, "h14", 47, 48), (False, "h13", 42, 43), (False, "h14", 44, 45)}


def test_a_proposal_that_the_program_refuses_gives_way_to_one_that_it_takes(tmp_path):
    result = refined("conv", {"C": 7, "O": "224..896:224", "groups": 7, "H": 1, "W": "O"}, tmp_path)
    assert result.refinement.added and all(case.params["O"] % 7 == 0 for case in result.cases)


def test_where_nothing_compiles_there_is_nothing_to_refine(tmp_path, plant):
    plant(lambda *shape: "fail")
    assert refined("relu", {"S": "1,9"}, tmp_path).refinement.added == ()
