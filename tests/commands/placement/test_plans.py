"""Compute plans in the JSON of whisperkittools and of coreml-cli. All are made up."""

import json
import shutil

import pytest

from e5tools import placement
from tests.placements import cast, dense, graph, ranged, tensor, weight
from tests.support import as_saved, run, run_json, write

MODEL = graph(
    f"{tensor([4], 'int32')} ids",
    f"{tensor([100, 8])} table = const()[val = {weight(100, 8)}]",
    f"{tensor([4, 8])} rows = gather(x = table, indices = ids)",
    dense("a", "rows", 4, 8, 8),
    f"{tensor([4, 8])} b = relu(x = a)",
    dense("y", "b", 4, 8, 8),
)
KEYS = ["1_ios17.gather_x_indices", "2_ios17.linear_x_weight", "3_relu_x", "4_ios17.linear_weight_x"]
PLACES = {
    "a": ("ANE", ["CPU", "ANE"]),
    "c": ("CPU", ["CPU", "ANE"]),
    "r": ("CPU", ["CPU"]),
    "g": ("GPU", ["GPU", "ANE"]),
}


def whisperkit(places, keys=KEYS, costs=None):
    """`places` has a letter for each key: on the Neural Engine, cheaper on the CPU, refused, or on the GPU."""
    entries = zip(keys, places, costs or [100 / len(keys)] * len(keys), strict=True)
    plan = {key: {"dispatch": PLACES[at][0], "supported": PLACES[at][1], "cost": cost} for key, at, cost in entries}
    return json.dumps(plan, indent=4)


def coreml_cli(devices, units=("all", "cpu_only", "cpu_and_neural_engine"), name="Toy", detailed=None):
    kinds = {"rows": "ios17.gather", "a": "ios17.linear", "b": "ios17.relu", "y": "ios17.linear"}
    results = []
    for setting in units:
        operations = [{"name": "w", "type": "ios16.constexpr_lut_to_dense", "device": "unknown", "cost_percent": 0}]
        for (output, kind), device in zip(kinds.items(), devices.split(), strict=False):
            device = "cpu" if setting == "cpu_only" else device
            operations.append({"name": output, "type": kind, "device": device, "cost_percent": 25.0})
            operations[-1] |= {"detailed": detailed} if detailed and output == "b" else {}
        results.append({"compute_units": setting, "summary": {}} | ({"operations": operations} if devices else {}))
    return json.dumps({"hardware": {"chip": "Apple M3 Pro"}, "models": [{"model_name": name, "results": results}]})


def beside(folder, plan, name="Toy.mlcomputeplan.json", model=MODEL):
    write(folder / "Toy.mlmodelc/model.mil", model)
    return write(folder / name, plan)


@pytest.mark.parametrize(("places", "code"), [("raaa", 0), ("rara", 1), ("raca", 1), ("rccc", 1), ("rggg", 1)])
def test_a_plan_is_judged_alone_and_beside_its_model(tmp_path, places, code):
    alone = write(tmp_path / "alone/Toy.mlcomputeplan.json", whisperkit(places))
    for path in (alone, alone.parent):
        (function,) = run_json("placement", path, code=code)["functions"]
        assert [item["kind"] for item in function["operations"]] == ["gather", "linear", "relu", "linear"]
        assert (function["source"], function["weighed_by"], function["flops"]) == ("plan", "cost", None)
    plan = beside(tmp_path / "both", whisperkit(places))
    for path in (plan, plan.parent, plan.with_name("Toy.mlmodelc"), plan.parent / "Toy.mlmodelc/model.mil"):
        (function,) = run_json("placement", path, code=code)["functions"]
        assert [item["name"] for item in function["operations"]] == ["rows", "a", "b", "y"]
        assert (function["source"], function["flops"], function["operations"][0]["edge"]) == ("plan", 1024, True)
        assert [item["name"] for item in function["disagreements"]] == (["b"] if places == "rara" else [])
        (function,) = run_json("placement", path, "--predict")["functions"]
        assert function["source"] == "predicted"


def test_a_plan_is_found_in_an_archive_and_read_however_it_was_saved(tmp_path):
    text = whisperkit("rara")
    reordered = json.dumps(dict(reversed(json.loads(text).items())))
    assert len({placement(data).functions for data in [text.encode(), reordered.encode(), *as_saved(text)]}) == 1
    archive = shutil.make_archive(tmp_path / "all", "zip", beside(tmp_path / "m", text).parent)
    said = run("placement", archive, code=1).stdout
    assert "all.zip/Toy.mlcomputeplan.json: Apple's compute plan for" in said and "please report this" in said


def test_a_kind_ends_where_its_parameters_begin():
    keys = ["0_reduce_log_sum_exp_x_axes", "1_ios16.gather_along_axis_axis_x", "2_ios16.gather_axis_x", "10_pad_pad_x"]
    (function,) = placement(whisperkit("aaaa", keys, [None] * 4).encode()).functions
    assert [item.kind for item in function.operations] == ["reduce_log_sum_exp", "gather_along_axis", "gather", "pad"]


@pytest.mark.parametrize(
    ("kinds", "places", "costs", "verdict"),
    [
        ("cast greater_equal add select gather layer_norm linear", "rrrrrca", [1, 1, 1, 1, 5, 0.5, 90.5], "passed"),
        ("cumsum gather linear softmax", "rrac", [1, 1, 95, 3], "passed"),
        ("gather layer_norm linear", "rca", [5, 5, 90], "passed"),
        ("linear layer_norm", "ac", [60, 40], "failed"),
        ("linear cumsum", "ar", [99.9, 0.1], "failed"),
        ("linear linear", "ac", [99.9, 0.1], "passed"),
        ("linear linear", "ac", [90, 10], "failed"),
        ("linear lstm linear", "ara", [49, 2, 49], "failed"),
        ("linear cast add linear", "arra", [49, 1, 1, 49], "not judged"),
        ("linear linear", "ca", [None, 100], "failed"),
        ("reshape pad conv", "crr", [1, 1, 98], "failed"),
    ],
)
def test_a_plan_alone_is_judged_by_order_and_cost(kinds, places, costs, verdict):
    keys = [f"{index}_ios16.{kind}_x" for index, kind in enumerate(kinds.split())]
    assert placement(whisperkit(places, keys, costs).encode()).verdict == verdict


def test_the_model_tells_a_mask_from_a_split(tmp_path):
    lines = [dense("a", "x", 4, 8, 8), cast("m", "mask", [4, 8], "fp16"), f"{tensor([4, 8])} b = add(x = a, y = m)"]
    model = graph(f"{tensor([4, 8])} x, {tensor([4, 8], 'int32')} mask", *lines, dense("y", "b", 4, 8, 8))
    plan = whisperkit("araa", ["0_linear_x", "1_cast_x", "2_add_x_y", "3_linear_x"])
    assert "beside its model" in run("placement", write(tmp_path / "a.json", plan), code=2).stdout
    run("placement", beside(tmp_path, plan, model=model))


def test_a_plan_of_another_program_does_not_speak_for_the_model(tmp_path):
    plan = beside(tmp_path, whisperkit("raaa"), model=MODEL.replace("relu", "tan"))
    document = run_json("placement", tmp_path, code=1)
    assert [item["source"] for item in document["functions"]] == ["predicted", "plan"]
    assert "operation 3 is relu in the plan, and tan in the model" in document["warnings"][0]
    assert "is not a plan of" in run("placement", plan).stdout


def test_what_a_plan_leaves_out_is_not_judged(tmp_path):
    assert "no entry" in run("placement", beside(tmp_path, whisperkit("raa", KEYS[:3])), code=2).stdout


def test_coreml_cli_is_read_for_the_setting_that_allows_the_neural_engine(tmp_path):
    path = write(tmp_path / "out.json", coreml_cli("cpu ane ane ane"))
    (function,) = run_json("placement", path)["functions"]
    assert [(item["name"], item["backend"]) for item in function["operations"]][:2] == [("rows", "cpu"), ("a", "ane")]
    for text, said in ((coreml_cli("cpu ane ane ane", ["cpu_only"]), "--units"), (coreml_cli(""), "--ops")):
        assert said in run("placement", write(path, text), code=2).stderr


def test_coreml_cli_gives_apples_reason_and_the_chip(tmp_path):
    message = "ANE only support per-cout/per-tensor quantization"
    detailed = {"selected_backend": "bnns", "supported_backends": ["bnns"], "validation_messages": {"ane": message}}
    plan = beside(tmp_path, coreml_cli("cpu ane cpu ane", detailed=detailed), "out.json")
    for path in (plan, tmp_path):
        (function,) = run_json("placement", path, code=1)["functions"]
        operation, (split,), (difference,) = function["operations"][2], function["splits"], function["disagreements"]
        assert (operation["status"], operation["reason"], operation["selected"]) == ("refused", message, "bnns")
        assert "per_channel" in operation["advice"] and function["chip"] == "M3"
        assert (split["bytes_out"], difference["name"], difference["predicted"]) == (64, "b", True)


def test_the_models_of_one_file_are_told_apart(tmp_path):
    def both(first, second):
        one, other = json.loads(coreml_cli(first, name="First")), json.loads(coreml_cli(second, name="Second"))
        return json.dumps(one | {"models": one["models"] + other["models"]})

    good, bad = "cpu ane ane ane", "cpu ane cpu ane"
    old, new = write(tmp_path / "old.json", both(good, bad)), write(tmp_path / "new.json", both(bad, good))
    said = run("placement", old, code=1).stdout
    assert "plan for First" in said and "plan for Second" in said
    saved = write(tmp_path / "saved.json", run("placement", old, "--json", code=1).stdout)
    for baseline in (old, saved):
        assert placement(old, baseline=baseline).ok
        assert [item.verdict for item in placement(new, baseline=baseline).functions] == ["failed", "passed"]


def test_a_plan_does_not_answer_for_other_shapes(tmp_path):
    model = graph(f"{tensor(['?', 8])} x", dense("y", "x", "?", 8, 8), flexible=ranged([4, 8], [1, 9], [8, 8]))
    plan = beside(tmp_path, whisperkit("a", ["0_linear_x"]), model=model)
    found = [(item.source, item.shape_source, item.verdict) for item in placement(tmp_path / "Toy.mlmodelc").functions]
    assert found == [("plan", "default", "passed"), ("predicted", "range", "failed")]
    assert "default shape only" in run("placement", plan).stdout


def test_a_plan_does_not_answer_for_another_chip(tmp_path):
    model = graph(f"{tensor([1, 8])} x", dense("y", "x", 1, 8, 20000))
    plan = beside(tmp_path / "wide", whisperkit("a", ["0_linear_x"]), model=model)
    for path in (plan.parent, plan.with_name("Toy.mlmodelc")):
        assert "A14's limit" in run("placement", "--chip", "A14", path, code=1).stdout
    assert "for an M1 disagrees" in run("placement", "--chip", "M1", plan).stdout
    folder = beside(tmp_path / "cli", coreml_cli("cpu ane ane ane"), "out.json").parent
    assert [placement(folder, chip=chip).functions[0].source for chip in ("M3", "M4")] == ["plan", "predicted"]


def test_a_cast_on_the_cpu_is_no_disagreement(tmp_path):
    model = graph(f"{tensor([4, 8], 'fp32')} x", cast("h", "x", [4, 8], "fp16"), dense("y", "h", 4, 8, 8))
    write(tmp_path / "Toy.mil", model)
    plan = write(tmp_path / "Toy.mlcomputeplan.json", whisperkit("ra", ["0_cast_x", "1_linear_x"]))
    (function,) = placement(plan).functions
    assert (function.flops, function.verdict, function.disagreements) == (512, "passed", ())


def test_a_log_before_the_json_is_named_as_the_cause(tmp_path):
    path = write(tmp_path / "out.json", "E5RT encountered an exception\n" + coreml_cli("cpu ane ane ane"))
    assert "expected JSON" in run("placement", path, code=2).stderr


@pytest.mark.parametrize(
    ("text", "said"),
    [
        ("", "empty"),
        ("{}", "lists no operation"),
        ('{"1_relu_x": ', "line 1"),
        ('{"1_relu_x": 3}', "1_relu_x: expected an object"),
        ('{"1_relu_x": {"cost": 1}}', "`dispatch`"),
        ('{"1_relu_x": {"dispatch": "ANE", "cost": "a"}}', "`cost`"),
        ('{"1_relu_x": {"dispatch": "ANE"}, "relu": {}}', "relu: expected a key"),
        ('{"models": [{"results": []}]}', "`model_name`"),
        ("version https://git-lfs.github.com/spec/v1\n", "Git LFS"),
    ],
)
def test_a_damaged_plan_is_named_and_never_passes(tmp_path, text, said):
    plan = beside(tmp_path, text)
    for path in (plan, tmp_path):
        output = run("placement", path, code=2).output
        assert said in output and plan.name in output
