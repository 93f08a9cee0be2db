"""Placement as predicted, and `check`'s warnings of slips in an operation."""

import csv
import json
import re
import subprocess
import sys
import tomllib

import pytest

from e5tools.commands.placement import placement
from e5tools.commands.placement.measures import Measures, Setting
from e5tools.commands.placement.rules import limits
from e5tools.commands.placement.text import ADVICE_STANDINGS
from e5tools.core.standing import STANDINGS
from e5tools.mil.graph import Graph
from e5tools.mil.inference import infer
from e5tools.mil.operations import DEFINITIONS
from e5tools.mil.parser import parse_mil
from tests import packages
from tests.placements import ints, single, tensor, weight
from tests.support import ROOT, run, run_json, shared, write

IMAGE = [1, 64, 32, 32]


def conv(height, width, stride=1, groups=1):
    arguments = f"weight = {weight(64, 64, height, width)}, strides = {ints(stride, stride)}, groups = int32({groups})"
    return single("conv", IMAGE, arguments)


def pool(kind, height, width):
    return single(kind, IMAGE, f"kernel_sizes = {ints(height, width)}")


def matmul(inner, transposed=False):
    arguments = f"y = {weight(inner, 16)}, transpose_x = bool({json.dumps(transposed)})"
    return single("matmul", [inner, 16] if transposed else [16, inner], arguments, tensor([16, 16]))


def last(text, chip=None):
    return placement(text.encode(), chip=chip).functions[0].operations[-1]


CAST_INDICES = f'{tensor([2], "uint16")} i = cast(dtype = string("uint16"), x = {ints(0, 1)});\n'
NAMED_WINDOW = f"{tensor([2], 'int32')} k = const()[val = {ints(3, 9)}];\n"
# For M1 to M5: y(es), n(o), or ? where we cannot tell.
VERDICTS = {
    "widest before M4": (single("relu", [1, 2048, 1, 16384]), "yyyyy"),
    "wider": (single("relu", [1, 2048, 1, 16385]), "nnnyy"),
    "higher": (single("relu", [1, 1, 16385, 1]), "nnnyy"),
    "many channels": (single("relu", [1, 16385, 1, 1]), "?yyyy"),
    "too many channels": (single("relu", [1, 65537, 1, 1]), "nnnnn"),
    "rank 6": (single("relu", [1] * 6), "nnnnn"),
    "flexible": (single("relu", [1, "?"]), "?????"),
    "flexible and too wide": (single("relu", ["?", 70000]), "nnnnn"),
    "int32": (single("abs", [4], dtype="int32"), "nnnnn"),
    "fp32": (single("relu", [4], dtype="fp32"), "nnnnn"),
    "cast to fp32": (single("cast", [4], result=tensor([4], "fp32")), "??yyy"),
    "sin": (single("sin", [4]), "nnyyy"),
    "cumsum": (single("cumsum", [4]), "???n?"),
    "concat": (single("concat", [4]), "yyyyy"),
    "logical_and": (single("logical_and", [4], dtype="bool"), "???y?"),
    "einsum": (single("einsum", [4]), "yyyyy"),
    "identity": (single("identity", [4]), "yyyyy"),
    "untried": (single("random_uniform", [4]), "?????"),
    "a long reshape": (single("reshape", [480000], result=tensor([1, 480000])), "yyyyy"),
    "a long squeeze": (single("squeeze", [1, 480000], result=tensor([480000])), "?????"),
    "softmax of 77": (single("softmax", [77, 4], "axis = int32(0)"), "yyyyy"),
    "argmax": (single("reduce_argmax", [4096], result="int32"), "n??n?"),
    "matmul at the limit": (matmul(32768), "nnnyy"),
    "matmul over it": (matmul(40000), "nnnn?"),
    "transposed": (matmul(40000, transposed=True), "nnnn?"),
    "a large constant": (single("linear", [1, 8], f"weight = {weight(70000, 8)}"), "yyyyy"),
    "1x15": (conv(1, 15), "n??yy"),
    "1x16": (conv(1, 16), "n??n?"),
    "3x16": (conv(3, 16), "n????"),
    "16x16": (conv(16, 16), "n??y?"),
    "patches": (conv(32, 32, stride=32), "yyyyy"),
    "a stride that does not split": (conv(25, 25, stride=25), "?????"),
    "groups": (conv(1, 1, groups=3), "nnnnn"),
    "a window by name": (single("max_pool", IMAGE, "kernel_sizes = k", before=NAMED_WINDOW), "???n?"),
    "a global window": (pool("max_pool", 1, 32), "?????"),
    "run-time indices": (single("gather", [4], "indices = i", inputs=f"{tensor([2], 'int16')} i"), "??nn?"),
    "indices that fold": (single("gather", [4], "indices = i", before=CAST_INDICES), "yyyyy"),
}


@pytest.mark.parametrize("name", VERDICTS)
def test_verdicts(name):
    text, wanted = VERDICTS[name]
    found = [last(text, chip) for chip in ("M1", "h14", "m3 pro", "H16G", "M5")]
    assert "".join({True: "y", False: "n", None: "?"}[item.ane] for item in found) == wanted
    phones = [last(text, chip) for chip in ("A14", "a15 bionic", "A16", "A17 Pro", "A18", "h18")]
    assert [item.ane for item in phones] == [item.ane for item in (*found, found[-1])]
    assert all(item.standing != "observed" for item in phones)
    assert all((item.reason is None) == (item.ane is True) for item in found)


def test_the_command_labels_a_prediction_and_gives_the_limit(tmp_path):
    path = write(tmp_path / "model.mil", single("relu", [1, 8, 1, 20000]))
    text = run("placement", "--chip", "M2", path, code=1).stdout
    assert (
        "predicted for an M2" in text and "20,000 is over the M2's limit of 16,384" in text and "may still fail" in text
    )
    assert run_json("placement", path)["chip"] == "M4"
    assert "M1 (h13)" in run("placement", "--chip", "M9", path, code=2).stderr
    assert "rule" not in text.replace("The rules come", "") and "Try: Split the long axis" in text
    assert "A15's limit of 16,384" in run("placement", "--chip", "A15", path, code=1).stdout


def test_a_package_is_predicted_as_its_text_is(tmp_path):
    text = VERDICTS["a window by name"][0]
    (function,) = placement(packages.package(tmp_path / "a.mlpackage", packages.model(text))).functions
    assert [(item.reason, item.line) for item in function.operations] == [(last(text).reason, None)]


def test_large_weights_give_a_warning():
    text = single("linear", [1, 16384], f"weight = {weight(40000, 16384)}").encode()
    assert "1.1 GB" in placement(text, chip="M1").warnings[0] and not placement(text).warnings


def test_a_phone_refuses_a_model_of_over_a_gigabyte():
    small, large = (single("linear", [1, 16384], f"weight = {weight(n, 16384)}").encode() for n in (30000, 40000))
    result = placement(large, chip="A18")
    assert (result.verdict, placement(small, chip="A18").verdict, placement(large, chip="M5").verdict) == (
        "failed", "passed", "passed",
    )  # fmt: skip
    assert "bisect_model" in result.functions[0].operations[0].advice


@pytest.mark.parametrize(
    ("kind", "grid", "ane"),
    [
        ("linear", [1, 1], True), ("linear", [8, 1], True), ("linear", [8, 2], False), ("linear", [1, 64], False),
        ("transposed", [8, 1], True), ("transposed", [1, 64], False),
        ("matmul", [1, 64], True), ("matmul", [8, 1], False),
    ],
)  # fmt: skip
def test_weights_need_a_scale_for_each_output_channel_at_most(kind, grid, ane):
    data = weight(8, 64).replace("fp16", "int4")
    before = f"{tensor([8, 64])} w = constexpr_blockwise_shift_scale(data = {data}, scale = {weight(*grid)});\n"
    text = {
        "linear": single("linear", [1, 64], "weight = w", tensor([1, 8]), before=before),
        "transposed": single("matmul", [1, 64], "y = w, transpose_y = bool(true)", tensor([1, 8]), before=before),
        "matmul": single("matmul", [1, 8], "y = w", tensor([1, 64]), before=before),
    }[kind]
    assert (last(text).ane, "per_channel" in (last(text).advice or "")) == (ane, not ane)


def test_per_block_weights_are_seen_through_a_transposition():
    data = weight(8, 64).replace("fp16", "int4")
    before = f"{tensor([8, 64])} w = constexpr_blockwise_shift_scale(data = {data}, scale = {weight(8, 2)});\n"
    before += f"{tensor([64, 8])} t = transpose(x = w, perm = {ints(1, 0)});\n"
    text = single("matmul", [1, 64], "y = t", tensor([1, 8]), before=before)
    assert placement(text.encode()).verdict == "failed" and placement(text.replace("[8, 2]", "[8, 1]").encode()).ok


def test_each_rule_is_sound():
    data = tomllib.loads((ROOT / "schemas/ane_limits.toml").read_text())
    graph = Graph(parse_mil(single("relu", [1]).encode(), None).functions[0])
    measures = Measures(graph.nodes[0], Setting(infer(graph)))
    assert limits().accepted <= DEFINITIONS.keys()
    for rule in limits().rules.values():
        assert rule.sources and set(rule.sources) <= data["sources"].keys() and rule.standing in STANDINGS
        assert set(rule.chips) <= data["chips"].keys()
        assert {*rule.operations, *rule.excepted} <= DEFINITIONS.keys()
        assert all(isinstance(getattr(measures, name), int) for name in (*rule.over, *rule.up_to))
        assert bool(rule.reason.format(kind="", chip="", dtype="", value=1, limit=1)) == (rule.outcome != "supported")
        assert rule.advice in ("", *limits().advice)
    assert set().union(*limits().kinds) <= DEFINITIONS.keys()
    for advice in limits().advice.values():
        assert advice.sources and set(advice.sources) <= data["sources"].keys() and advice.standing in ADVICE_STANDINGS


def test_the_studys_table_of_what_an_m4_takes():
    """Most rows have no file, so each is rebuilt from its parameters."""
    with shared("real/analytics/support.tsv").open() as file:
        rows = list(csv.DictReader(file, delimiter="\t", quoting=csv.QUOTE_NONE))
    assert limits().accepted == {row["operation"] for row in rows if row["ane_supported"] == "yes"}
    tried = 0
    for row in rows:
        kind, parameters = row["operation"], row["parameters"]
        shape, kernel = re.match(r"x=(\[.*?\])", parameters), re.search(r"kernel=(\d+)x(\d+)\b", parameters)
        if kernel and kind in ("conv", "max_pool", "avg_pool"):
            size = map(int, kernel.groups())
            text = conv(*size) if kind == "conv" else pool(kind, *size)
        elif shape and not re.search("int32|fp32", parameters):
            text = single(kind, json.loads(shape[1]))
        else:
            continue
        assert last(text).ane is (row["ane_supported"] == "yes"), row
        tried += 1
    assert tried > 230


def test_the_benchmark_meets_its_targets():
    command = [sys.executable, ROOT / "benchmarks/placement_accuracy.py", shared("real/analytics")]
    assert "29 files" in subprocess.run(command, check=True, capture_output=True, text=True).stdout


def test_silero_leaves_at_its_lstm():
    for name in ("mil/silero_plain", "models/unified_int8.mlpackage"):
        (function,) = placement(shared(f"real/{name}")).functions
        assert [item.kind for item in function.operations if item.ane is False] == ["lstm"]


@pytest.mark.parametrize(("width", "verdicts"), [(8, ["passed"]), (70000, ["passed", "failed"])])
def test_a_package_is_judged_apart_from_a_compiled_model_with_another_answer(tmp_path, width, verdicts):
    write(tmp_path / "a.mlmodelc/model.mil", single("relu", [1, 8]))
    packages.package(tmp_path / "a.mlpackage", packages.model(single("relu", [1, width])))
    assert [function.verdict for function in placement(tmp_path).functions] == verdicts
