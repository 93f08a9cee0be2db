import itertools
import json
import random
import struct

import pytest

import e5tools
from e5tools.commands.explain.cases import Sampler
from e5tools.kinds.e5 import E5File
from e5tools.models.corpus import read_corpus
from e5tools.models.store import Store
from tests import builders
from tests.builders import fp16, offset_of, tensor
from tests.planted_laws import value
from tests.support import SAMPLES, as_saved, patched, run, run_json, shared, write

RANDOM = random.Random(7)
POINTS = [{name: RANDOM.randint(1, 700) for name in "MKN"} for _ in range(14)]


def laws(folder):
    return {law.field: law for law in e5tools.explain(folder).laws}


def planted(tmp_path, points, values):
    """The law found for `values`, which are put into a slot that the schema does not name."""
    at = offset_of(builders.matmul(), "symtab.symbols[0].slot_3")
    files = [patched(builders.matmul(), at, struct.pack("<Q", number)) for number in values]
    return laws(builders.corpus(tmp_path, zip(points, files, strict=True)))["x.symbol.slot_3"]


@pytest.mark.parametrize(
    "formula",
    [
        "K", "6*M*K*N", "M*align(2*K, 64)", "ceil_div(N, 16)", "2*K*N + 128", "align(2*K*N, 16384)",
        "align(M*align(2*K, 64), 16384)", "align(M, 16)*align(N, 8)", "M*ceil_div(K*N, 64)", "4096 - 4*K",
        "align(2*K + 24, 64)", "M*M*K", "2*N + 2*K*N + 192", "align(2*K*N, 16384) + 32768",
        "M*align(11*K, 64)", "K*K*align(2*M, 64)", "M*align(N*align(K, 4), 64)",
    ],
)  # fmt: skip
def test_a_planted_law_is_found_and_spelt_as_it_was(tmp_path, formula):
    law = planted(tmp_path, POINTS, [value(formula, point) for point in POINTS])
    if "+ 24" in formula:  # the cases allow several shifts
        assert [value(law.formula, point) for point in POINTS] == list(law.values)
    else:
        assert law.formula == formula
    assert 10 <= law.support < len(POINTS)


@pytest.mark.parametrize(
    "formula", ["align(K + 3, 16) + 5", "align(2*K*N + 4096, 16384) + 100", "8*ceil_div(M + 1, 4) + 3"]
)
def test_a_constant_both_inside_and_outside_a_rounding(tmp_path, formula):
    rng = random.Random(1)
    points = [{name: rng.randint(1, 700) for name in "MKN"} for _ in range(60)]
    law = planted(tmp_path, points, [value(formula, point) for point in points])
    assert law.formula and [value(law.formula, point) for point in points] == list(law.values)


def test_a_field_with_no_law_has_null_and_its_values(tmp_path):
    values = [RANDOM.randrange(1, 1 << 30) for _ in POINTS]
    law = planted(tmp_path, POINTS, values)
    assert (law.formula, list(law.values)) == (None, values)


def test_one_exception_among_many_cases_breaks_a_law(tmp_path):
    points = [{"K": k} for k in range(1, 200)]
    assert planted(tmp_path, points, [2 * k + (k == 150) for k in range(1, 200)]).formula is None


def test_two_cases_do_not_prove_a_line(tmp_path):
    law = planted(tmp_path, [{"K": 64}, {"K": 128}], [1000, 1640])
    assert law.formula is None and "chance" in law.note


def test_rival_laws_come_with_the_shape_that_tells_them_apart(tmp_path):
    law = laws(builders.corpus(tmp_path, [({"K": k}, builders.matmul(columns=k)) for k in (32, 64, 128, 512)]))[
        "x.strides[0]"
    ]
    assert law.formula == "2*K" and "align(2*K, 64)" in law.alternatives
    assert all(value(other, law.next_case) != value(law.formula, law.next_case) for other in law.alternatives)
    assert "to tell them apart, add K=" in run("explain", tmp_path).stdout


def test_counts_follow_depth_and_a_threshold_is_found(tmp_path):
    def program(depth, width):
        kinds = ("AneInference" if width <= 100 else "CpuInference",) * depth
        return builders.e5(builders.function([tensor("x", width)], [tensor("y", width)], kinds=kinds))

    grid = itertools.product((1, 2, 3, 5), (8, 100, 128, 300))
    result = e5tools.explain(builders.corpus(tmp_path, [({"depth": d, "W": w}, program(d, w)) for d, w in grid]))
    formulas = {law.field: law.formula for law in result.laws}
    assert (formulas["file.operation_count"], formulas["file.symbol_count"]) == ("depth", "4*depth + 4")
    (step,) = [step for step in result.thresholds if step.field == "main.operation_kinds"]
    assert (step.parameter, step.below, step.at, step.before, step.after) == (
        "W",
        100,
        128,
        "AneInference",
        "CpuInference",
    )


def test_the_real_channel_series(tmp_path):
    series = {"conv_ebc7f83": 3, "gemm_73ae6d7": 64, "gemm_aae2e35": 512}
    cases = [{"name": n, "params": {"C": c}, "path": str(shared(f"real/hwx/{n}"))} for n, c in series.items()]
    found = run_json("explain", write(tmp_path / "corpus.json", json.dumps({"format_version": 1, "cases": cases})))
    assert {law["field"]: law["formula"] for law in found["laws"]}["ports[image].size"] == "64*C"
    for law in found["laws"]:
        assert not law["formula"] or [value(law["formula"], case["params"]) for case in found["cases"]] == law["values"]


def test_without_corpus_json_the_parameters_come_from_the_sources(tmp_path):
    for rows, columns in [(1, 20), (2, 77), (3, 130), (7, 33), (5, 64)]:
        text = builders.program(builders.mil({"x": fp16(rows, columns)}, {"y": fp16(rows, 32)}))
        builders.case(tmp_path / f"{rows}", builders.matmul(rows, columns), text)
    result = e5tools.explain(tmp_path)
    assert dict(result.cases[1].params) == {"x_0": 2, "x_1": 77}
    assert {law.field: law.formula for law in result.laws}["x.size"] == "x_0*align(2*x_1, 64)"


def test_bad_cases_are_named_and_the_rest_is_explained(tmp_path):
    builders.corpus(tmp_path, [({"M": m}, builders.matmul(rows=m)) for m in range(1, 9)])
    listing = json.loads((tmp_path / "corpus.json").read_text())
    listing["cases"][0] |= {"status": "failed", "message": "refused"}
    listing["cases"][3]["params"] = {}
    listing["cases"][4] |= {"name": 4, "params": {"M": "5", "shape": [5, 77], "note": None}}
    (tmp_path / "corpus.json").write_text(json.dumps(listing))
    (tmp_path / "1.e5").unlink()
    write(tmp_path / "2.e5", builders.matmul()[:100])
    result = run("explain", "--json", tmp_path, code=1)
    found = json.loads(result.stdout)
    assert [case["name"] for case in found["skipped"]] == [
        "case0",
        "case1",
        "case2",
        "case3",
    ] and "refused" in result.stderr
    assert {law["field"]: law["formula"] for law in found["laws"]}["x.size"] == "192*M"
    assert found["synthetic"] and len(found["cases"]) == 4


def test_the_shortcut_for_like_files_gives_what_a_full_reading_gives(monkeypatch):
    files = [builders.matmul(m, k, source=f"/tmp/{m}/model.mil") for m, k in [(1, 9), (2, 77), (9, 300)]]
    alone = [Sampler().sample(Store().file(data)) for data in files]
    reads = []
    facts = E5File.facts
    monkeypatch.setattr(E5File, "facts", lambda file, numbers=(): reads.append(file) or facts(file, numbers))
    sampler = Sampler()
    assert [sampler.sample(Store().file(data)) for data in files] == alone and len(reads) == 1


def test_corpus_json_reads_the_same_however_it_was_saved(tmp_path):
    for data in as_saved((SAMPLES / "matmul/corpus.json").read_text()):
        assert read_corpus(write(tmp_path / "corpus.json", data)).cases == read_corpus(SAMPLES / "matmul").cases


@pytest.mark.parametrize(
    ("text", "error"),
    [
        ('{"cases": [\n{"path": "a"},]}', "line 2, column"),
        ("[]", "expected an object, found a list"),
        ('{"format_version": 2, "cases": []}', "a later e5tools may read it"),
        ('{"cases": [{"name": "a"}]}', "cases[0].path: expected a string, found nothing"),
        ('{"cases": [{"path": "a", "params": {"M": NaN}}]}', "cases[0].params.M: expected a number"),
        ('{"cases": [{"path": "a", "params": {"M": 1, "M": 2}}]}', "'M' with two values"),
        ('{"cases": [{"path": "a", "status": "good"}]}', "cases[0].status"),
        ("[" * 100_000, "nesting"),
    ],
    ids=range(8),
)
def test_a_bad_corpus_json_is_refused_with_its_place(tmp_path, text, error):
    path = write(tmp_path / "corpus.json", text)
    stderr = run("explain", tmp_path, code=2).stderr
    assert str(path) in stderr and error in stderr


GRID = [dict(zip("MKN", point, strict=True)) for point in itertools.product((1, 3, 8), (20, 77, 256), (16, 77, 300))]


def test_cases_that_differ_only_in_other_parameters_are_no_support(tmp_path):
    law = planted(tmp_path, GRID, [value("ceil_div(N, 16)", point) for point in GRID])
    assert (law.formula, law.support) == ("ceil_div(N, 16)", 1)


def test_two_widths_are_enough_for_the_usual_padding(tmp_path):
    cases = [({"M": m, "K": k}, builders.matmul(m, k)) for m in (64, 128, 256) for k in (77, 256)]
    found = laws(builders.corpus(tmp_path, cases))
    assert [found[f"x.{name}"].formula for name in ("shape[1]", "strides[0]", "size")] == [
        "K", "align(2*K, 64)", "M*align(2*K, 64)",
    ]  # fmt: skip


def test_a_number_that_leads_somewhere_by_chance_is_still_a_number(tmp_path):
    """Slot 4 of the tensor leads to a vector in the sound file. Here it holds a count that passes that value."""
    at = offset_of(builders.matmul(), "x.desc.slot_4", "offset")
    real = struct.unpack_from("<I", builders.matmul(), at)[0]
    other = offset_of(builders.matmul(), "y.desc.slot_4", "offset")
    widths = [real, 1001, 1002, 2003, 3007]
    files = [patched(patched(builders.matmul(), at, struct.pack("<I", k)), other, b"\7\1") for k in widths]
    assert (
        e5tools.raw_tree(files[0]).tree["section_data"][0]["bytes"][1]["value"]["desc"]["slot_4"]["guess"] == "vector"
    )
    assert (
        laws(builders.corpus(tmp_path, zip([{"K": k} for k in widths], files, strict=True)))["x.slot_4"].formula == "K"
    )
    assert [(c.old, c.new) for c in e5tools.diff(files[0], files[1]).changes] == [(real, 1001)]
