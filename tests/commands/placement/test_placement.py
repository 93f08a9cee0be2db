"""The compiler's own answer, in `placement`, `inspect`, `check` and `diff`."""

import json
import shutil
import subprocess
import sys

import pytest

import e5tools
from e5tools.commands.placement import placement
from e5tools.e5.writer import TensorSpec
from tests import builders
from tests.placements import MIXED, ON_ANE, analytics, single
from tests.support import ROOT, SAMPLES, as_saved, run, run_json, shared, write

MESSAGE = 'Unsupported MIL operation "tan".'


def bundle(folder, text, source=None):
    builders.case(folder, builders.matmul(), source)
    return write(folder / "H13G.bundle/analytics.mil", text).parent


def test_real_files_give_the_expected_answers():
    folder = shared("real/analytics")
    expected = json.loads((folder / "expected.json").read_text())
    assert len(expected) == 29
    for name, wanted in expected.items():
        is_off = any(item["selected"] != "ane" and "tensor_buffer" not in item["kind"] for item in wanted)
        (function,) = run_json("placement", folder / name, code=is_off)["functions"]
        keys = {"kind": "kind", "output": "name", "selected": "selected", "supported": "supported"}
        keys["ane_message"] = "reason"
        assert [{key: item[ours] for key, ours in keys.items()} for item in function["operations"]] == wanted
        assert not function["disagreements"]
        run("check", "--require-ane", folder / name, code=is_off)


def test_refused_cheaper_and_conversions_are_kept_apart(tmp_path):
    path = write(tmp_path / "any name.mil", MIXED)
    document = run_json("placement", path, code=1)
    (function,) = document["functions"]
    assert (function["source"], document["chip"], function["launch_ms"]) == ("compiler", None, 0.125)
    assert [(item["name"], item["ane"], item["status"], item["backend"]) for item in function["operations"]] == [
        ("t", None, "conversion", "ane"), ("a", True, "ane", "ane"), ("b", False, "refused", "cpu"),
        ("c", True, "cheaper", "cpu"), ("y", None, "conversion", "cpu"),
    ]  # fmt: skip
    assert [(item["selected"], item["operation_count"], item["estimated_ms"]) for item in function["runs"]] == [
        ("ane", 1, 1), ("bnns", 2, 6),
    ]  # fmt: skip
    text = " ".join(run("placement", path, code=1).stdout.split())
    assert "Neural Engine 1 1 ms CPU (bnns) 2 6 ms not counted: 2 buffer conversions" in text
    assert f"{MESSAGE} 1 tan: b (line 6) No rewrite is known." in text
    assert "backend cheaper 1 relu: c (line 7) estimated at 3 ms, against 1 ms" in text


def test_the_answer_does_not_depend_on_how_the_file_was_saved():
    assert len({placement(data).functions[0].runs for data in [MIXED.encode(), *as_saved(MIXED)]}) == 1


def test_the_answer_is_found_from_an_e5_its_bundle_and_its_cache_entry(tmp_path):
    inner = bundle(tmp_path / "entry/one.bundle", MIXED, single("relu", [4]))
    for path in (inner / "H13G.e5", inner, inner.parent, tmp_path):
        assert run_json("placement", path, code=1)["functions"][0]["source"] == "compiler"
    bundle(tmp_path / "entry/two.bundle", ON_ANE)
    builders.case(tmp_path / "entry/three.bundle", builders.matmul())
    document = run_json("placement", tmp_path, code=1)
    assert [item["source"] for item in document["functions"]].count("compiler") == 3


def test_a_source_that_is_not_the_bundles_is_predicted_beside_it(tmp_path):
    builders.case(tmp_path, builders.matmul())
    assert "no analytics.mil" in run("placement", tmp_path).stdout
    write(tmp_path / "model.mil", single("tan", [4]))
    assert "its ports are not those of H13G.e5" in run("placement", tmp_path, code=1).stdout


def test_a_chip_needs_predict_to_set_the_answer_aside(tmp_path):
    path = write(tmp_path / "analytics.mil", analytics(("a", "sin", "ane", None)))
    assert "add --predict" in run("placement", "--chip", "M1", path).stdout
    (function,) = run_json("placement", "--chip", "M1", "--predict", path, code=1)["functions"]
    assert function["source"] == "predicted"
    assert [(item["ane"], item["selected"]) for item in function["operations"]][1] == (False, None)


def test_thousands_of_operations_take_one_screen(tmp_path):
    def step(n):
        wide = f"Tensor dimensions N1D1C{n}H1W70000 are not within supported range"
        message = [None, None, wide, f'Op "v{n}" is connected to an invalid live-in "x": type int32'][n % 4]
        return f"v{n}", "relu", "bnns" if n % 4 else "ane", message

    text = run("placement", write(tmp_path / "analytics.mil", analytics(*map(step, range(2000)))), code=1).stdout
    assert text.count("\n") < 64 and text.count("(and 499 like it)") == 2 and "999 switches" in text


@pytest.mark.parametrize(
    ("old", "new"),
    [
        ('string("bnns")', "int32(3)"),
        ('string("bnns")', 'string("new\\u001b[2J")'),
        ('{"bnns", 3.0}', '{"bnns", nan}'),
        ('{"bnns", 3.0}', '"bnns"'),
        ("BackendSupport", "Other"),
        ("fp64(0x1p-3)", 'string("soon")'),
        ("strides=[32, 1]", "strides=[?, 1, 1]"),
    ],
)
def test_attributes_of_an_unseen_form_stop_no_command(tmp_path, old, new):
    assert old in MIXED
    path, other = write(tmp_path / "analytics.mil", MIXED.replace(old, new)), write(tmp_path / "other.mil", MIXED)
    for *words, code in (["placement", 1], ["inspect", 0], ["check", "--require-ane", 1], ["diff", other, 1]):
        assert "\x1b" not in run(*words, path, code=code).stdout
        run_json(*words, path, code=code)


def test_inspect_sums_it_up(tmp_path):
    inner = bundle(tmp_path, MIXED)
    for path in (inner, inner / "analytics.mil"):
        assert f"refused: 1 tan: {MESSAGE}" in run(path).stdout
        (file,) = run_json(path)["files"]
        assert file["placement"][0]["refusals"] == [{"reason": MESSAGE, "kinds": {"tan": 1}}]


def test_ports_show_their_strides(tmp_path):
    write(tmp_path / "analytics.mil", MIXED)
    assert "[64, 2] [32, 1] rows of 8 bytes are padded to 64" in " ".join(run(tmp_path).stdout.split())
    (file,) = run_json(tmp_path)["files"]
    port = file["functions"][0]["inputs"][0]
    assert (file["form"], port["strides"], port["element_strides"]) == ("text", [64, 2], [32, 1])
    assert run_json(SAMPLES / "mixed/model.mil")["files"][0]["functions"][0]["inputs"][0]["strides"] is None


def test_inspect_names_the_rarest_kind(tmp_path):
    kinds = ["abs", "ceil", "cos", "erf", "exp", "floor", "log", "relu", "sin"] * 2 + ["lstm"]
    body = "".join(f"fp16 v{n} = {kind}(x = x);\n" for n, kind in enumerate(kinds))
    path = write(tmp_path / "model.mil", single("relu", [], before=body))
    assert "1 lstm" in run(path).stdout
    assert run_json(path)["files"][0]["functions"][0]["operation_kinds"]["relu"] == 3


def test_a_damaged_answer_does_not_refuse_its_bundle(tmp_path):
    inner = bundle(tmp_path, MIXED[:400])
    assert "cannot be read" in run(inner).stdout and "cannot be read" in run_json(inner)["files"][0]["warnings"][0]
    assert "no reasons are given" in run("check", "--require-ane", inner).stdout
    assert "analytics.mil" in run("placement", inner, code=2).stderr


def test_a_folder_of_only_the_answer_is_a_program(tmp_path):
    folder = write(tmp_path / "a/analytics.mil", MIXED).parent
    assert e5tools.load(folder).kind == "mil"
    for words in (["inspect", "--raw"], ["check"], ["diff", folder], ["report", "-o", tmp_path / "page.html"]):
        run(*words, folder)
    assert e5tools.load(write(folder / "model.mil", single("relu", [4])).parent).path.endswith("model.mil")


def test_an_e5_alone_imports_nothing_of_this():
    script = (
        "import sys; from e5tools.cli import cli; cli(['inspect', '--json', sys.argv[1]], standalone_mode=False);"
        "assert not [name for name in sys.modules if 'placement' in name or name in ('tomllib', 'e5tools.mil.model')]"
    )
    (e5,) = (SAMPLES / "mixed").rglob("*.e5")
    subprocess.run([sys.executable, "-c", script, e5], cwd=ROOT, check=True, capture_output=True)


def test_the_gate_names_the_operation_and_the_reason(tmp_path):
    inner = bundle(tmp_path / "mixed", MIXED)
    for path in (inner, inner / "analytics.mil"):
        refused, cheaper = (item["message"] for item in run_json("check", "--require-ane", path, code=1)["findings"])
        assert refused.startswith("tan b of main") and refused.endswith(MESSAGE)
        assert cheaper.startswith("relu c of main") and "could run there" in cheaper
    assert not run_json("check", "--require-ane", bundle(tmp_path / "good", ON_ANE))["findings"]
    plain = write(tmp_path / "model.mil", single("relu", [4]))
    assert "e5dump placement" in run("check", "--require-ane", plain, code=2).stderr


def test_the_gate_and_placement_pass_a_lookup_at_the_edge_of_a_bundle(tmp_path):
    """The E5 has a run on the CPU. Only the compiler's report shows that it holds nothing but a lookup."""
    ids, y = TensorSpec("ids", "int32", (2,), (4,), 8), builders.tensor("y", 2)
    data = builders.e5(builders.function([ids], [y], kinds=("BnnsCpuInference", "AneInference")))
    path = write(tmp_path / "H13G.e5", data)
    for words in (["placement"], ["check", "--require-ane"]):
        assert "may be an embedding lookup" in run(*words, path, code=2).stdout
    lookup, relu, tan = (
        ("a", "gather", "bnns", "Unsupported."),
        ("b", "relu", "ane", None),
        ("c", "tan", "bnns", MESSAGE),
    )
    for steps, code in (([lookup, relu], 0), ([lookup, relu, tan], 1), ([relu, lookup, ("d", *relu[1:])], 1)):
        write(tmp_path / "analytics.mil", analytics(*steps))
        for words in (["placement"], ["check", "--require-ane"]):
            assert "gather" in run(*words, path, code=code).stdout


def test_a_report_does_not_hide_a_run_on_the_cpu_that_only_the_e5_has(tmp_path):
    function = builders.function([builders.tensor("x", 2)], [builders.tensor("y", 2)], kinds=("CpuInference",))
    path = write(tmp_path / "H13G.e5", builders.e5(function))
    write(tmp_path / "analytics.mil", ON_ANE)
    for words in (["placement"], ["check", "--require-ane"]):
        assert "CpuInference" in run(*words, path, code=1).stdout


def test_one_run_on_the_cpu_among_many_is_not_taken_for_small():
    kinds = ("AneInference",) * 120 + ("CpuInference",)
    function = builders.function([builders.tensor("x", 2)], [builders.tensor("y", 2)], kinds=kinds)
    assert placement(builders.e5(function)).verdict == "failed"


def test_the_answer_outranks_the_prediction_and_the_difference_is_named(tmp_path):
    path = write(tmp_path / "analytics.mil", analytics(("a", "tan", "ane", None), ("b", "relu", "ane", None)))
    (function,) = run_json("placement", path)["functions"]
    assert [(item["name"], item["predicted"]) for item in function["disagreements"]] == [("a", False)]
    assert "disagrees on 1 operation" in run("placement", path).stdout


def test_the_gate_passes_a_cast_but_not_a_model_of_casts(tmp_path):
    cast = ("a", "cast", "bnns", None)
    run("check", "--require-ane", write(tmp_path / "a.mil", analytics(cast, ("b", "relu", "ane", None))))
    run("check", "--require-ane", write(tmp_path / "b.mil", analytics(cast)), code=1)


def test_diff_shows_what_moved_and_not_each_estimate(tmp_path):
    steps = [(f"v{n}", "relu", "ane", None) for n in range(20)]
    old = write(tmp_path / "old.mil", analytics(*steps))
    moved = [("new", "relu", "ane", None), *steps[:-1], ("v19", "relu", "bnns", "Too wide.")]
    new = write(tmp_path / "new.mil", analytics(*moved, ms=2.0))
    changes = run_json("diff", old, new, code=1)["changes"]
    assert {item["field"]: item["new"] for item in changes} == {
        "new": "relu(t)", "v0.arguments.x": "new", "main.estimated_ms": 46,
        "v19.selected": "bnns", "v19.supported": ["bnns", "classic_cpu"], "v19.reason": "Too wide.",
    }  # fmt: skip
    assert sum(item["category"] == "placement" for item in changes) == 4


def test_a_file_of_ours_is_never_shown_as_the_compilers_answer(tmp_path):
    write(tmp_path / "a/analytics.mil", ON_ANE)
    shutil.copytree(SAMPLES / "matmul/M4_K77_N8", tmp_path / "b")
    lines = run("placement", tmp_path).stdout.splitlines()
    origins = {line.rpartition("/")[2] for line in lines if line.startswith(str(tmp_path))}
    assert origins == {"analytics.mil: the compiler's own answer", "H13G.e5: as this synthetic file states it"}
