"""Each section of a report says what its command says, in the same order."""

import shutil

import numpy as np
import pytest

import e5tools
from e5tools.commands.report import pages, write_report
from e5tools.core.text import size_text
from tests import builders, packages, reports
from tests.reports import AFTER, BEFORE, Parsed, text_of
from tests.support import SAMPLES, run, run_json, shared, shared_names, write


@pytest.fixture
def report(tmp_path):
    def make(*arguments, code=0):
        run("report", *arguments, "-o", tmp_path / "report.html", code=code)
        return Parsed(tmp_path / "report.html")

    return make


def result_at(data, node):
    """The name of the first result of the operation to which a link leads."""
    return data["tensors"][data["functions"][node[0]]["operations"][node[1]]["writes"][0]]["name"]


def looks(data, answer):
    operations = data["functions"][answer["function"]]["operations"]
    return [
        (item["name"], answer["looks"][mark]["role"]) for item, mark in zip(operations, answer["marks"], strict=True)
    ]


def test_a_package_gets_the_prediction_and_its_whole_size(report):
    page = report(BEFORE)
    (answer,) = (data := page.data[0])["placement"]
    assert answer["predicted"] and answer["origin"] == "predicted for an M4" and answer["status"] == "failed"
    assert [look for look in looks(data, answer) if look[1] != "predicted ane"] == [("cumsum", "predicted fails")]
    assert all(look["text"].startswith("predicted: ") for look in answer["looks"])
    (split,) = answer["tables"][0]["rows"]
    assert [result_at(data, item["node"]) for item in (split[0][0], *split[2:4])] == ["running_sum", "embed", "squares"]
    size = sum(file.stat().st_size for file in (BEFORE / "Data").rglob("*") if file.is_file())
    assert f"with its weights{size_text(size)}" in page.text
    assert data["simulation"] is None
    assert report(BEFORE, "--chip", "M1").data[0]["placement"][0]["origin"] == "predicted for an M1"


def test_a_synthetic_bundle_is_not_given_as_the_compilers_answer(report):
    page = report(SAMPLES / "mixed")
    assert page.data[0]["placement"][0]["origin"] == "as this synthetic file states it"
    assert "this file has no analytics.mil" in page.text and "`e5dump placement --predict`" in page.text


def test_a_size_without_the_weights_says_so(report, tmp_path):
    assert "without its weights" in report(shutil.copy(SAMPLES / "mixed/model.mil", tmp_path)).text


@pytest.mark.parametrize("name", shared_names("real/analytics/[ci][ts][xo]_[abcl]*"))
def test_apples_answer_is_listed_as_placement_gives_it(report, name):
    (function,) = e5tools.placement(shared(name)).functions
    data = report(shared(name)).data[0]
    (answer,) = data["placement"]
    assert not answer["predicted"] and not any("predicted" in look["role"] for look in answer["looks"])
    assert (answer["status"], answer["why"]) == (function.verdict, function.why)
    off = [item.name for item in function.operations if item.outcome not in ("ane", "conversion")]
    assert sorted(result_at(data, row[0]["node"]) for row in answer["operations"]["rows"]) == sorted(off)
    shares = {share["role"]: share["fraction"] for share in answer["shares"] if share["fraction"]}
    assert shares == {share.outcome: share.fraction for share in function.arithmetic if share.fraction}
    assert None not in answer["marks"]


def test_an_operation_without_a_result_has_its_place_too(report):
    data = report(SAMPLES / "mixed/model.mil").data[0]
    wanted = [item.kind for item in e5tools.placement(SAMPLES / "mixed/model.mil").functions[0].operations]
    assert "write_state" in wanted and [kind for kind, _ in looks(data, data["placement"][0])] == wanted


def test_the_ports_of_an_analytics_file_have_their_padding(report, tmp_path):
    path = write(tmp_path / "analytics.mil", reports.PADDED)
    data = report(path).data[0]
    wanted = run_json("inspect", path)["files"][0]["functions"][0]["inputs"][0]["padding"]
    assert wanted.startswith("rows of 6 bytes are padded to 64") and data["ports"][0]["notes"] == [wanted]
    assert data["pictures"][0]["lines"][0] == {"at": "0x0", "data": 6, "pad": 58}


def test_weights_keep_their_width(report):
    path = shared("real/models/unified_int8.mlpackage")
    tensors, listed = report(path).data[0]["weights"]["tensors"], e5tools.weights(path).tensors
    widths = [(item["encoding"], tensor.bits) for item, tensor in zip(tensors, listed, strict=True) if tensor.bits]
    assert widths and all(f"{bits}-bit" in encoding for encoding, bits in widths)


def test_a_diff_has_the_terminals_topics_in_their_order(report, tmp_path):
    for pair in ((BEFORE, AFTER), (SAMPLES / "matmul/M4_K32_N8", SAMPLES / "matmul/M4_K77_N8")):
        lines = run("diff", "--all", *pair, code=1).stdout.splitlines()
        page = report(*pair)
        fields = [line.split(" ")[2] for line in lines if line.startswith("  ") and "ranked by" not in line]
        assert [change["field"].split(" ")[0] for change in page.data[0]["changes"]] == fields
        assert next(line for line in lines if " changes: " in line) in page.text
    first = page.data[0]["changes"][0]
    assert first["verdict"] == "breaks callers" and "1 change breaks callers" in page.text


def test_a_diff_is_not_called_identical_if_weights_were_not_compared(report, tmp_path):
    sides = [write(tmp_path / side / "model.mil", (SAMPLES / "mixed/model.mil").read_bytes()) for side in "ab"]
    page = report(*sides)
    assert "no change in what was compared" in page.text and "identical" not in page.text
    assert "identical" in report(BEFORE, BEFORE).text


def test_a_simulation_has_each_range_and_error_and_leads_to_the_overflow(report):
    data = report(BEFORE, "--simulate").data[0]
    result, layers = e5tools.simulate(BEFORE, against="fp32"), data["simulation"]["layers"]
    assert [result_at(data, layer["node"]) for layer in layers] == [item.name for item in result.ranges]
    assert [float(layer["max"]) for layer in layers] == pytest.approx([item.max for item in result.ranges], rel=1e-5)
    errors = {layer["name"]: float(layer["snr"]) for layer in layers}
    assert errors == pytest.approx({layer.name: layer.snr_db for layer in result.layers}, rel=1e-5)
    (row,) = data["simulation"]["tables"][0]["rows"]
    assert result_at(data, row[0][0]["node"]) == "squares"
    assert [item["name"] for item in data["functions"][0]["operations"] if item.get("fault")] == ["square"]


def test_the_options_of_a_simulation_turn_it_on_and_are_used(report, tmp_path):
    np.savez(inputs := tmp_path / "inputs.npz", features=np.zeros((1, 16, 32), np.float16))
    assert report(BEFORE, "--inputs", inputs).data[0]["simulation"]["status"] == "passed"
    assert report(BEFORE, "--precision", "fp32").data[0]["simulation"]["status"] == "passed"
    assert report(BEFORE, "--view", "simulation").data[0]["simulation"]["status"] == "failed"
    found = report(AFTER, "--against", BEFORE).data[0]["simulation"]
    wanted = e5tools.simulate(AFTER, against=BEFORE).outputs[0].snr_db
    assert f"scores has a signal to noise of {wanted:.1f} dB" in text_of(found["remarks"])
    assert "one of the inputs" in run("report", BEFORE, "--inputs", inputs, "-o", inputs, code=2).stderr


def test_what_cannot_be_simulated_is_named_and_does_not_pass(report, tmp_path):
    assert "not simulated" in report(write(tmp_path / "a.e5", builders.matmul()), "--simulate", code=2).text
    page = report(BEFORE, "--function", "absent", code=2)
    assert "not simulated" in page.text and page.data[0]["placement"]
    refused = run("report", SAMPLES / "matmul", "--simulate", "-o", tmp_path / "corpus.html", code=2)
    assert "found a corpus" in refused.stderr


def test_a_bundle_is_simulated_by_its_source_and_an_archive_by_its_model(tmp_path):
    assert write_report(SAMPLES / "mixed", tmp_path / "a.html", simulate=True).views == ("simulation", "program")
    archive = shutil.make_archive(tmp_path / "model", "zip", BEFORE.parent, BEFORE.name)
    written = write_report(archive, tmp_path / "a.html", against=archive)
    assert (written.views, written.problems) == (("simulation",), ())
    assert Parsed(tmp_path / "a.html").data[0]["placement"][0]["status"] == "failed"


def test_a_program_that_placement_cannot_judge_says_so(report, tmp_path):
    text = builders.program("func main<ios18>(tensor<fp16, [2]> x) { tensor<fp16, [2]> y = relu(x = z); } -> (y);")
    assert "not judged" in report(write(tmp_path / "model.mil", text)).text
    assert report(packages.package(tmp_path / "a.mlpackage")).data[0]["placement"][0]["status"] == "passed"


def test_registers_are_those_of_disasm_with_defaults_standings_and_unnamed_bits(report):
    path = shared("hwx-chains/h14_chain_attn_s64_dh64")
    data = report(path).data[0]
    task = data["tasks"]["tasks"][1]
    words = [data["tasks"]["words"][index] for index in task["words"]]
    shown = [
        " ".join(["default" if word["at"] is None else hex(task["offset"] + word["at"]), hex(word["address"]),
                  word["value"], *text_of(word["fields"]).split()])
        for word in words
    ]  # fmt: skip
    printed = [" ".join(line.split()) for line in run("disasm", path, "--task", 1).stdout.splitlines()]
    assert shown == [line for line in printed if line.startswith(("default", "0x")) and " header " not in line]
    assert all(any(word in line for line in shown) for word in ("default", "[read]", "unnamed_bits"))
    assert {word["name"]: word["untested"] for word in words}.items() >= {("tile_height", True), ("input_size", False)}
    assert "= 1: [read] tile_height=1" in data["bytes"]["notes"] and "scalar untested" in data["bytes"]["kinds"]


def test_a_task_that_disagrees_with_its_source_is_marked(report, tmp_path, monkeypatch):
    def marked(page):
        return [item["label"] for item in page.data[0]["functions"][0]["operations"] if item.get("fault")]

    right, wrong = (reports.hwx_case(tmp_path / name, name) for name in ("add", "sub"))
    assert report(right).data[0]["tasks"]["status"] == "equivalent" and not marked(report(right))
    assert marked(page := report(wrong)) == ["task 0"] and "the tasks do not compute what model.mil says" in page.text
    monkeypatch.setattr(pages, "QUICK_WORK", 0)
    assert not marked(page := report(wrong)) and "not compared with the source" in page.text
    assert marked(page := report(wrong, "--simulate")) == ["task 0"]
    assert [layer["node"] for layer in page.data[0]["simulation"]["layers"]] == [[0, 0], [0, 0]]


def test_tasks_that_only_follow_a_wrong_one_are_not_marked(report, tmp_path):
    chain = shared("hwx-chains/h14_chain_attn_s64_dh64")
    write(tmp_path / "case/model.hwx", (chain / "model.hwx").read_bytes())
    write(tmp_path / "case/model.mil", (chain / "model.mil").read_text().replace("= mul(", "= add("))
    statuses = {task: item.status for item in e5tools.correlate(tmp_path / "case").operations for task in item.tasks}
    operations = report(tmp_path / "case").data[0]["functions"][0]["operations"]
    marked = {task for task, item in enumerate(operations) if item.get("fault")}
    assert marked and marked == {task for task, status in statuses.items() if status == "differs"}
    assert "undecided" in statuses.values()
