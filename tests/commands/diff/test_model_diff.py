"""`diff` on models: weights by tensor, the interface, and what the text opens with."""

import math

import pytest

import e5tools
from tests import builders, placements
from tests.support import patched, run, run_json, shared, write
from tests.weight_files import Model, constants, halves, of


def found(old, new, **options):
    return {change.field: change.category for change in e5tools.diff(old, new, **options).changes}


def test_a_changed_tensor_has_its_largest_and_relative_difference(tmp_path):
    old = constants(tmp_path / "a", w=[3, 4], same=[math.nan, 1], bad=[1], gone=[1, 2, 3])
    new = constants(tmp_path / "b", w=[3, 5], same=[math.nan, 1], bad=[math.nan], come=[7])
    weights = run_json("diff", old, new, code=1)["weights"]
    assert {item["name"]: (item["largest"], item["relative"]) for item in weights["changed"]} == {
        "w": (1, 0.2), "bad": ("inf", "inf"), "gone": (None, None), "come": (None, None),
    }  # fmt: skip
    assert "weights: 2 tensors changed, 1 unchanged, 1 added, 1 removed" in run("diff", old, new, code=1).stdout
    assert found(old, new, ignore=["weights"]) == {"gone": "structure", "come": "structure"}
    assert found(old / "model.mil", new / "model.mil")["w.values"] == "weights"


def test_a_tensor_that_only_moved_is_no_change_of_weights(tmp_path):
    old, model = constants(tmp_path / "a", v=[1], w=[2, 3]), Model().const("w", 2, 3).const("v", 1)
    model.lines.reverse()
    result = e5tools.diff(old, model.save(tmp_path / "b"))
    assert (result.weights.changed, result.weights.unchanged) == ((), 2)
    assert {change.category for change in result.changes} == {"bytes"}
    model.add("fp16 y = relu(x = x);").save(tmp_path / "b")
    assert found(old, tmp_path / "b") == {"y": "structure"}


@pytest.mark.parametrize("with_data", [True, False])
def test_tensors_that_trade_records_have_changed(tmp_path, with_data):
    old, model = constants(tmp_path / "a", v=[1], w=[2]), Model().const("w", 1).const("v", 2)
    model.lines.reverse()
    new = model.add("fp16 y = relu(x = x);").save(tmp_path / "b")
    for folder in () if with_data else (old, new):
        (folder / "weights/weight.bin").unlink()
    result = e5tools.diff(old, new, ignore=["structure"])
    assert {(change.field[0], change.category) for change in result.changes} == {("v", "weights"), ("w", "weights")}
    assert result.weights.not_compared == (0 if with_data else 2)
    assert any("is missing" in warning for warning in result.warnings) != with_data


def test_a_compressed_tensor_is_compared_with_the_one_whose_place_it_takes(tmp_path):
    old = Model().const("w", 2, 4).add("fp16 y = mul(x = x, y = w);").save(tmp_path / "a")
    model = Model()
    parts = f"data = {model.blob('int8', [2], bytes([1, 3]))}, scale = {model.blob('fp16', [1], halves(2))}"
    model.add(f"{of('fp16', 2)} q = constexpr_blockwise_shift_scale({parts});", "fp16 y = mul(x = x, y = q);")
    text = run("diff", old, model.save(tmp_path / "b"), code=1).stdout
    assert "w dense -> per-tensor, largest difference 2, relative 0.447, now named q" in text
    assert "operations\n  const 1 -> 0\n  constexpr_blockwise_shift_scale 0 -> 1\n" in text


@pytest.mark.parametrize("at", [4, 20, 110, 140, 300])
def test_bytes_of_a_weight_file_that_no_tensor_takes_are_compared(tmp_path, at):
    old, new = (constants(tmp_path / side, v=[1], w=[2]) for side in "ab")
    write(new / "weights/weight.bin", patched((old / "weights/weight.bin").read_bytes(), at, b"\7"))
    assert found(old, new) == {"weights/weight.bin": "bytes"}


def test_real_models_open_with_what_matters():
    models, texts = shared("real/models"), shared("real/mil")
    lines = run("diff", models / "unified_int8.mlmodelc", models / "unified_mixed.mlmodelc", code=1).stdout.split("\n")
    assert lines[3] == "weights: 7 tensors changed, 6 unchanged"
    text = run("diff", texts / "fluid_streaming_encoder", texts / "fluid_streaming_encoder_160ms", code=1).stdout
    assert text.count("\n") < 60 and "encoded_output" in "".join(text.split("\n")[:6])


def test_what_left_the_neural_engine_comes_before_the_detail(tmp_path):
    for side, text, columns in (("a", placements.ON_ANE, 77), ("b", placements.MIXED, 78)):
        write(builders.case(tmp_path / side, builders.matmul(columns=columns)) / "H13G.bundle/analytics.mil", text)
    text = run("diff", tmp_path / "a", tmp_path / "b", code=1).stdout
    assert text.index("\nplacement\n") < text.index("analytics.mil:b.selected ane -> bnns") < text.index("\nlayout\n")


def test_what_a_task_does_comes_before_its_registers():
    text = run("diff", shared("real/hwx/conv_ff52f83"), shared("real/hwx/relu_a5aced8"), code=1).stdout
    assert text.index("- tasks[0].operation conv") < text.index("+ tasks[0].operation copy") < text.index("\nlayout\n")


def test_only_the_text_is_cut(tmp_path):
    old, new = (constants(tmp_path / str(n), **{f"w{index}": [1] * n for index in range(100)}) for n in (1, 2))
    assert run("diff", old, new, code=1).stdout.count("\n") < 60
    assert run("diff", "--all", old, new, code=1).stdout.count(".shape[0] 1 -> 2") == 100
    assert len(run_json("diff", old, new, code=1)["changes"]) == 200


def program(inputs="tensor<fp16, [1, 4]> x", y="tensor<fp16, [1, 4]>", outputs="y", opset="ios18", flex="", more=""):
    shapes = f"[FlexibleShapeInformation = tuple<string, string>(({flex}))]" if flex else ""
    body = f"{y} y = relu(x = x); fp16 z = relu(x = x);"
    return f"program(1.3) {{ func main<{opset}>({inputs}) {shapes} {{ {body} }} -> ({outputs}); {more} }}".encode()


def ranged(low, high, default=4):
    flex = f'("DefaultShapes", {{{{"x", [1, {default}]}}}}), ("RangeDims", {{{{"x", [[1, 1], [{low}, {high}]]}}}})'
    return program("tensor<fp16, [1, ?]> x", "tensor<fp16, [1, ?]>", flex=flex)


def listed(*sets):
    entries = (", ".join(f'{{"{name}", [1, {n}]}}' for name, n in zip("xm", item, strict=False)) for item in sets)
    flex = '("EnumeratedShapes", {' + ", ".join(f'{{"{n}", {{{entry}}}}}' for n, entry in enumerate(entries)) + "})"
    inputs = ", ".join(f"tensor<fp16, [1, ?]> {name}" for name in "xm"[: len(sets[0])])
    return program(inputs, "tensor<fp16, [1, ?]>", flex=flex)


@pytest.mark.parametrize(
    ("old", "new", "forth", "back"),
    [
        (program(), program(outputs="y, z"), 0, 1),
        (program(outputs="z, y"), program(outputs="y, z"), 0, 0),
        (program("fp16 a, fp16 x"), program("tensor<fp16, []> x, fp16 a"), 0, 0),
        (program(), program().replace(b"relu", b"tanh"), 0, 0),
        (program(), program(more="func step<ios18>(fp16 s) { } -> (s);"), 0, 1),
        (program(), program(opset="ios17"), 0, 1),
        (program(opset="ios19"), program(opset="ios26"), 0, 0),
        (program(), program("tensor<fp16, [1, 4]> x, fp16 mask"), 1, 1),
        (program(), program("tensor<fp32, [1, 4]> x"), 1, 1),
        (program(), program("state<tensor<fp16, [1, 4]>> x"), 1, 1),
        (program(), program(y="tensor<fp16, [1, 5]>"), 1, 1),
        (program(), program(y="tensor<fp16, [1, ?]>"), 1, 0),
        (program(), ranged(2, 8), 0, 1),
        (ranged(2, 8), ranged(2, -1), 0, 1),
        (ranged(2, 8), ranged(2, 8, default=2), 0, 0),
        (listed([4], [8]), ranged(2, 8), 0, 1),
        (listed([4], [5]), ranged(4, 5), 0, 0),
        (listed([4], [8]), listed([8], [4], [16]), 0, 1),
        (listed([4, 4], [8, 8]), listed([4, 8], [8, 4]), 1, 1),
        (builders.matmul(), builders.matmul(source="/elsewhere", platform=0x6021), 0, 0),
        (builders.matmul(), builders.matmul(columns=78), 1, 1),
    ],
    ids=lambda value: "",
)
def test_the_interface_gate_fails_only_where_a_caller_would_break(tmp_path, old, new, forth, back):
    old, new = write(tmp_path / "a", old), write(tmp_path / "b", new)
    assert bool(run_json("diff", "--interface", old, new, code=forth)["changes"]) == bool(forth)
    assert ("breaks callers" in run("diff", "--interface", new, old, code=back).stdout) == bool(back)


@pytest.mark.parametrize("make", [builders.matmul, builders.hwx])
@pytest.mark.parametrize("zeros", [1, 8, 64])
def test_added_zeros_are_found_beside_ignored_provenance(make, zeros):
    other = make(source="/another/and/longer/path")
    assert [*found(make(), other + bytes(zeros), ignore=["provenance"]).values()] == ["bytes"]


@pytest.mark.parametrize("field", ["segments[__TEXT].segname", "segments[in].fileoff"])
def test_a_changed_zero_in_a_field_is_found_beside_ignored_provenance(field):
    other = builders.hwx(source="/another/and/longer/path")
    region = next(region for region in e5tools.byte_map(other).regions if region.field == field)
    assert found(builders.hwx(), patched(other, region.offset + region.size - 1, b"\1"), ignore=["provenance"])


def test_a_byte_that_trades_places_with_a_zero_is_found_beside_ignored_provenance():
    sides = []
    for data, step in ((builders.matmul(), 1), (builders.matmul(source="/another/and/longer/path"), 2)):
        gap = next(item for item in e5tools.byte_map(data).regions if item.kind == "unknown" and item.size > 16)
        sides.append(patched(data, gap.offset + step, b"\7"))
    assert [*found(*sides, ignore=["provenance"]).values()] == ["bytes"]
