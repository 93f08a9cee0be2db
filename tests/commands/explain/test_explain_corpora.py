"""Corpora that are untidy or timed, and what `explain` shows and writes of them."""

import csv
import json
import shutil

import pytest

import e5tools
from e5tools.commands.explain.text import explanation_lines
from e5tools.commands.report.corpus_page import formula_tree
from e5tools.core.terminal import paint
from tests import builders
from tests.builders import fp16, tensor
from tests.planted_laws import value
from tests.support import SAMPLES, run, run_json, shared, write

WIDTHS = (20, 32, 77, 100, 130, 201)


def measured(folder, rows):
    """A corpus with no programs, from a name, the parameters and the measurements of each case."""
    cases = [{"name": name, "path": ".", "params": params, "measurements": numbers} for name, params, numbers in rows]
    write(folder / "corpus.json", json.dumps({"cases": cases}))
    return folder


def test_a_program_of_another_structure_does_not_hide_the_laws_of_the_rest(tmp_path):
    for width in WIDTHS:
        builders.case(tmp_path / f"w{width}", builders.matmul(1, width))
    builders.case(tmp_path / "odd", builders.e5(builders.function([tensor("p", 5), tensor("q", 6)], [tensor("y", 11)])))
    result = e5tools.explain(tmp_path)
    assert [len(group.cases) for group in result.groups] == [6, 1] and result.groups[1].cases == ("odd",)
    (law,) = [law for law in result.laws if law.field == "x.strides[0]"]
    assert (law.formula, law.group, law.values[0]) == ("align(2*x_1, 64)", result.groups[0].name, None)
    text = run("explain", tmp_path).stdout
    assert "group 2: E5 with ports p, q, y: 1 case (odd)" in text and "no parameter varies" not in text


def test_each_chip_gets_its_own_law_and_a_shared_one_is_given_once(tmp_path):
    rows = [
        (f"{chip}_{k}", {"K": k, "target": chip, "remark": f"run {chip} {k}"}, {"tile": k * size, "bytes": 2 * k})
        for chip, size in (("h13", 3), ("h16", 5))
        for k in WIDTHS
    ]
    found = run_json("explain", measured(tmp_path, rows))
    assert [(law["field"], law["formula"], law["group"]) for law in found["laws"]] == [
        ("bytes", "2*K", None), ("tile", "3*K", "target=h13"), ("tile", "5*K", "target=h16"),
    ]  # fmt: skip


def test_cases_with_other_operations_get_a_law_of_their_own(tmp_path):
    def program(kind, scale, width):
        return builders.e5(builders.function([tensor("x", scale * width)], [tensor("y", 8)], kinds=(kind,)))

    cases = [({"W": w}, program(*kind, w)) for kind in (("AneInference", 1), ("CpuInference", 3)) for w in WIDTHS]
    laws = e5tools.explain(builders.corpus(tmp_path, cases)).laws
    assert {law.group: law.formula for law in laws if law.field == "x.shape[0]"} == {
        "main.operation_kinds=AneInference": "W",
        "main.operation_kinds=CpuInference": "3*W",
    }


def test_a_source_that_does_not_match_gives_no_parameters(tmp_path):
    for width in WIDTHS:
        text = builders.program(builders.mil({"x": fp16(4, 999 if width == 77 else width)}, {"y": fp16(4, 32)}))
        builders.case(tmp_path / f"w{width:03}", builders.matmul(4, width), text)
    result = e5tools.explain(tmp_path)
    assert tuple(case.params["x_1"] for case in result.cases) == WIDTHS
    assert ["w077" in note for note in result.notes if "does not match" in note] == [True]


def test_groups_whose_parameters_come_from_different_places_are_named(tmp_path):
    text = builders.program(builders.mil({"x": fp16(4, 20)}, {"y": fp16(4, 32)}))
    builders.case(tmp_path / "sourced", builders.matmul(4, 20), text)
    builders.case(tmp_path / "bare", builders.e5(builders.function([tensor("p", 5)], [tensor("y", 11)])))
    notes = [note for note in e5tools.explain(tmp_path).notes if "taken from" in note]
    assert {note.split(":")[0]: note.endswith("case's source") for note in notes} == {
        "in E5 with ports p, y": False,
        "in E5 with ports x, y": True,
    }


def test_the_real_h14_series_beside_a_concat(tmp_path):
    for source in (*shared("hwx-records").glob("h14_binary_add_1x*"), shared("real/hwx/concat_e03759f")):
        shutil.copytree(source, tmp_path / source.name)
    result = e5tools.explain(tmp_path)
    assert [len(group.cases) for group in result.groups] == [8, 1]
    text = "\n".join(map(paint, explanation_lines(result)))
    assert "x_2 and x_3 always moved together and cannot be told apart" in text
    assert text.count("  x_1*x_2*align(2*x_2, 64)  (") == 1
    assert "vmaddr" not in text
    assert text.index("ports[y].size") < text.index("segments[y]")
    assert "segments[y].vmaddr" in "\n".join(map(paint, explanation_lines(result, everything=True)))


def test_times_are_plotted_and_get_no_law(tmp_path):
    rows = [(f"k{k}", {"K": k}, {"run_ms": 2 * k, "load_ms": 1 + (k > 90), "tflops": k / 80}) for k in WIDTHS]
    result = e5tools.explain(measured(tmp_path, rows))
    assert len(result.laws) == 3 and not any(law.formula for law in result.laws) and not result.thresholds
    lines = [line.split() for line in run("explain", tmp_path).stdout.splitlines()]
    assert ["K", "n", "tflops", "run_ms", "load_ms"] in lines
    assert ["100", "1", "1.25", "#" * 8, "200", "#" * 8, "2"] in lines


def test_the_table_has_a_row_for_each_case_and_its_names_stay_text(tmp_path):
    names = ["=1+1", "@x", "-2", "007", "1-2", 'a,"b"\n']
    rows = [
        (name, {"K": k, "+p": "/Users/ann/x"}, {"=size": -k, "same": 1}) for name, k in zip(names, WIDTHS, strict=True)
    ]
    run("explain", measured(tmp_path, rows), "--csv", tmp_path / "out.csv", "--redact")
    head, *table = csv.reader((tmp_path / "out.csv").read_text().splitlines())
    assert head == ["case", "K", "'+p", "'=size"]
    assert [row[0] for row in table] == ["'=1+1", "'@x", "'-2", "'007", "'1-2", 'a,"b"\\x0a']
    assert [(int(row[1]), int(row[3])) for row in table] == [(k, -k) for k in WIDTHS] and "ann" not in table[0][2]


def test_no_name_becomes_a_date_or_an_amount_and_no_two_columns_share_a_name(tmp_path):
    names, plain = ["SEPT2", "Jan-1", "1 Mar", "$5", "(5)", "5 PM", "#N/A"], ["M1_K2", "decoder1", "mar"]
    rows = [(name, {"K": k, "case": k % 3}, {"K": 2 * k}) for k, name in enumerate(names + plain)]
    run("explain", measured(tmp_path, rows), "--csv", tmp_path / "out.csv")
    head, *table = csv.reader((tmp_path / "out.csv").read_text().splitlines())
    assert head == ["case", "K", "case (parameter)", "K (field)"]
    assert [row[0] for row in table] == [f"'{name}" for name in names] + plain


@pytest.mark.parametrize("name", ["corpus.json", "0.e5"])
def test_the_table_never_replaces_an_input(tmp_path, name):
    builders.corpus(tmp_path, [({"M": m}, builders.matmul(rows=m)) for m in (1, 2)])
    before = (tmp_path / name).read_bytes()
    assert "cannot write here" in run("explain", tmp_path, "--csv", tmp_path / name, code=2).stderr
    assert (tmp_path / name).read_bytes() == before


def test_an_earlier_table_is_replaced_and_keeps_its_mode(tmp_path):
    output = tmp_path / "out.csv"
    run("explain", SAMPLES / "matmul", "--csv", output)
    output.chmod(0o600)
    for widths in (WIDTHS, WIDTHS[:3]):
        rows = [(f"k{k}", {"K": k}, {"size": 2 * k}) for k in widths]
        run("explain", measured(tmp_path, rows), "--csv", output)
        assert output.read_text().splitlines() == ["case,K,size", *(f"k{k},{k},{2 * k}" for k in widths)]
        assert output.stat().st_mode & 0o777 == 0o600


@pytest.mark.parametrize(
    "edit",
    [
        lambda ours: b"name,price\r\ntea,3\r\n",
        lambda ours: b"case,seconds\r\nmine,3\r\n",
        lambda ours: ours.replace(b"\r\n", b",checked\r\n"),
        lambda ours: ours + b"a remark of my own\r\n",
        lambda ours: b"case," + bytes(range(256)),
    ],
)
def test_a_table_of_the_users_own_is_never_replaced(tmp_path, edit):
    output, result = tmp_path / "out.csv", e5tools.explain(SAMPLES / "matmul")
    e5tools.write_csv(result, output)
    content = edit(output.read_bytes())
    with pytest.raises(e5tools.E5Error, match="not a table from"):
        e5tools.write_csv(result, write(output, content))
    assert output.read_bytes() == content


@pytest.mark.parametrize("form", ["zip", "gztar"])
@pytest.mark.parametrize("inside", [".", "matmul"])
@pytest.mark.parametrize("listed", [True, False])
def test_an_archive_of_a_corpus_has_the_same_laws(tmp_path, form, inside, listed):
    corpus = shutil.copytree(SAMPLES / "matmul", tmp_path / "matmul")
    if not listed:
        (corpus / "corpus.json").unlink()
    archive = shutil.make_archive(tmp_path / "packed", form, corpus if inside == "." else tmp_path, inside)
    plain, packed = e5tools.explain(corpus), e5tools.explain(archive)
    assert packed.path == archive and packed.notes == plain.notes
    assert packed.laws == plain.laws and any(law.formula for law in packed.laws)


def test_each_case_may_be_an_archive(tmp_path):
    for width in WIDTHS:
        builders.case(tmp_path / f"plain/w{width}", builders.matmul(1, width))
        shutil.make_archive(tmp_path / f"packed/w{width}", "zip", tmp_path / "plain", f"w{width}")
    result = e5tools.explain(tmp_path / "packed")
    assert {case.name for case in result.cases} == {f"w{width}.zip" for width in WIDTHS}
    assert {law.field: law.formula for law in result.laws}["x.strides[0]"] == "align(2*x_1, 64)"


def test_a_case_that_is_a_dead_link_is_left_out(tmp_path):
    for width in WIDTHS:
        builders.case(tmp_path / f"w{width}", builders.matmul(1, width))
    (tmp_path / "moved").symlink_to("elsewhere")
    found = run_json("explain", tmp_path, code=1)
    assert [case["name"] for case in found["skipped"]] == ["moved"] and len(found["cases"]) == len(WIDTHS)


def test_a_parameter_named_like_a_function_is_renamed(tmp_path):
    result = e5tools.explain(measured(tmp_path, [(f"{k}", {"min": k}, {"size": 2 * k}) for k in WIDTHS]))
    assert [value(result.laws[0].formula, {"min_": k}) for k in WIDTHS] == list(result.laws[0].values)


def test_the_report_gets_the_new_operators_parsed():
    tree = formula_tree("min(K//8, 4)%3", ["K"])
    assert (tree["role"], tree["of"][0]["role"], tree["of"][0]["of"][0]["role"]) == ("%", "min", "//")
