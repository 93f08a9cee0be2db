"""The verdict on a whole model: its edges, its splits, its shapes, and what a team accepts."""

import json

import pytest

from e5tools import placement
from tests.placements import cast, dense, graph, ints, listed, ranged, single, tensor, weight
from tests.support import as_saved, run, run_json, shared, write

ROW = [4, 8]
X = f"{tensor(ROW)} x"


def step(name, kind, x, more="", dtype="fp16"):
    return f"{tensor(ROW, dtype)} {name} = {kind}(x = {x}{more})"


def chain(*kinds, names="abcdefgh"):
    """Operations in a row, with the names a, b, c and so on."""
    lines = [
        dense(name, x, 4, 8, 8) if kind == "linear" else step(name, kind, x)
        for kind, name, x in zip(kinds, names, ["x", *names], strict=False)
    ]
    return graph(X, *lines, outputs=names[len(kinds) - 1])


def only(text, **options):
    (function,) = placement(text.encode(), **options).functions
    return function


def outcomes(function, outcome):
    return [item.name for item in function.operations if item.outcome == outcome]


TEXT_MODEL = graph(
    f"{tensor([4], 'int32')} ids, {tensor(ROW, 'int32')} mask",
    f"{tensor([4], 'int32')} shifted = add(x = ids, y = int32(2))",
    f"{tensor(ROW)} rows = gather(x = {weight(100, 8)}, indices = shifted)",
    dense("a", "rows", 4, 8, 8),
    cast("wide", "mask", ROW, "fp32"),
    step("bias", "mul", "wide", ", y = fp32(-10000)", "fp32"),
    cast("narrow", "bias", ROW, "fp16"),
    step("masked", "add", "a", ", y = narrow"),
    dense("b", "masked", 4, 8, 16),
    f"{tensor([4], 'int32')} y = reduce_argmax(x = b, axis = int32(1))",
)


def test_a_text_model_passes_with_its_edges_listed(tmp_path):
    """Its mask is prepared between two products, but does not depend on the first."""
    path = write(tmp_path / "model.mil", TEXT_MODEL)
    (function,) = run_json("placement", path)["functions"]
    assert [item["name"] for item in function["operations"] if item["edge"]] == ["shifted", "rows", "wide", "bias", "y"]
    assert [item["flops"] for item in function["operations"] if item["flops"]] == [2 * 4 * 8 * 8, 2 * 4 * 8 * 16]
    assert (function["flops"], function["parameters"]) == (1536, 800 + 64 + 128)
    assert function["shapes"] == {"ids": [4], "mask": ROW}
    assert "embedding lookup: 1 gather: rows" in run("placement", path).stdout


def test_the_peak_counts_what_is_alive_together():
    text = graph(X, dense("a", "x", 4, 8, 100), dense("b", "a", 4, 100, 8), step("y", "add", "b", ", y = x"))
    assert only(text).peak_bytes == 2 * (32 + 400 + 32)


def test_the_scale_and_the_bias_of_an_image_are_at_the_edge():
    image = [1, 3, 8, 8]
    lines = [
        f"{tensor(image, 'fp32')} scaled = mul(x = x, y = fp32(0.5))",
        f"{tensor(image, 'fp32')} biased = add(x = scaled, y = fp32(1))",
        cast("half", "biased", image, "fp16"),
        f"{tensor(image)} y = conv(x = half, weight = {weight(3, 3, 1, 1)})",
    ]
    function = only(graph(f"{tensor(image, 'fp32')} x", *lines))
    assert (function.verdict, outcomes(function, "edge")) == ("passed", ["scaled", "biased"])


@pytest.mark.parametrize(
    ("kinds", "splits"),
    [(["cumsum", "linear"], 0), (["linear", "tan"], 0), (["linear", "tan", "linear"], 1), (["relu", "tan", "relu"], 1)],
)
def test_refused_arithmetic_fails_wherever_it_lies(kinds, splits):
    function = only(chain(*kinds))
    assert (function.verdict, len(function.splits), outcomes(function, "edge")) == ("failed", splits, [])


def test_casts_in_the_middle_split_the_model(tmp_path):
    lines = [cast("i", "a", ROW, "int32"), step("j", "abs", "i", dtype="int32"), cast("k", "j", ROW, "fp32")]
    text = graph(X, dense("a", "x", 4, 8, 8), *lines, cast("h", "k", ROW, "fp16"), dense("y", "h", 4, 8, 8))
    (split,) = only(text).splits
    assert (split.operations, split.after, split.before, split.bytes_out, split.bytes_back) == (
        (1, 2, 3),
        "a",
        "h",
        64,
        128,
    )
    said = " ".join(run("placement", write(tmp_path / "model.mil", text), code=1).stdout.split())
    assert "1 split in the middle" in said and "cast i (line 5) and 2 more a h 64 128" in said


def test_a_split_is_seen_through_a_state():
    text = graph(
        f"{X}, state<{tensor(ROW)}> s",
        dense("a", "x", 4, 8, 8),
        "write_state(data = a, input = s)",
        f"{tensor(ROW)} b = read_state(input = s)",
        cast("i", "b", ROW, "int32"),
        cast("h", "i", ROW, "fp16"),
        dense("y", "h", 4, 8, 8),
    )
    assert outcomes(only(text), "fails") == ["i", "h"]


def test_a_split_is_seen_through_a_block():
    choice = f"{tensor(ROW)} b = cond(pred = p) () {{ {step('u', 'relu', 'a')}; }} -> (u), () {{ }} -> (a)"
    (split,) = only(graph(f"{X}, bool p", dense("a", "x", 4, 8, 8), choice, dense("y", "b", 4, 8, 8))).splits
    assert (split.after, split.before, split.bytes_out, split.bytes_back) == ("a", "y", 64, 64)


def test_what_lies_between_refused_products_is_not_at_the_edge():
    moves = [step(name, "identity", x, dtype="fp32") for name, x in ("ax", "cb")]
    lines = [moves[0], dense("b", "a", 4, 8, 8, "fp32"), moves[1], dense("y", "c", 4, 8, 8, "fp32")]
    assert outcomes(only(graph(f"{tensor(ROW, 'fp32')} x", *lines)), "edge") == ["a"]


def test_doubt_about_the_casts_at_the_ports_is_no_doubt_about_arithmetic():
    lines = [cast("h", "x", ROW, "fp16"), step("r", "relu", "h"), cast("y", "r", ROW, "fp32")]
    function = only(graph(f"{tensor(ROW, 'fp32')} x", *lines), chip="A14")
    assert (function.verdict, outcomes(function, "unknown")) == ("passed", ["h", "y"])


def test_a_lookup_is_not_told_to_cast_its_indices_to_fp16():
    (lookup,) = (item for item in only(TEXT_MODEL).operations if item.kind == "gather")
    assert lookup.advice == "No rewrite is known."


def test_a_function_of_only_edge_work_has_no_edge():
    assert only(single("reduce_argmax", [8], result="int32")).verdict == "failed"


@pytest.mark.parametrize(("rows", "code"), [(9, 0), (8, 2)])
def test_over_a_tenth_of_undecided_arithmetic_is_not_judged(tmp_path, rows, code):
    """The first product has an inner extent on which the sources disagree."""
    lines = [dense("a", "x", 1, 40000, 1), dense("y", "z", rows, 40000 // 2, 2)]
    path = write(tmp_path / "model.mil", graph(f"{tensor([1, 40000])} x, {tensor([rows, 20000])} z", *lines))
    assert ("not judged" in (text := run("placement", path, code=code).stdout)) == bool(code)
    assert "sources disagree" in text and ("cannot tell for 11.1% of the arithmetic" in text) == bool(code)
    run("placement", path, "--allow", "a")


def test_an_unknown_kind_is_not_taken_for_light_work():
    assert "mystery" in only(chain(*["linear"] * 11, "mystery", names="abcdefghijkl")).why


def flexible(attribute):
    return graph(f"{tensor(['?', 8])} x", dense("y", "x", "?", 8, 8), flexible=attribute)


def test_each_enumerated_shape_is_judged_and_like_ones_are_shown_together(tmp_path):
    path = write(tmp_path / "model.mil", flexible(listed([4, 8], [70000, 8], [2, 8])))
    found = [
        (item["shapes"]["x"], item["flops"], item["verdict"])
        for item in run_json("placement", path, code=1)["functions"]
    ]
    assert found == [([4, 8], 512, "passed"), ([2, 8], 256, "passed"), ([70000, 8], 8960000, "failed")]
    text = run("placement", path, code=1).stdout
    assert text.count("function main") == 2 and "same answer at 2 shapes" in text


def test_an_enumerated_shape_that_breaks_an_operation_does_not_pass():
    lines = [step("r", "reshape", "x", f", shape = {ints(4, 8)}"), dense("y", "r", 4, 8, 8)]
    result = placement(graph(f"{tensor(['?', 8])} x", *lines, flexible=listed([4, 8], [6, 8])).encode())
    assert (result.verdict, [item.shapes["x"] for item in result.functions]) == ("not judged", [(4, 8)])
    assert "main cannot take x [6, 8]: reshape r" in result.not_judged[0]


def test_a_range_runs_only_at_its_default(tmp_path):
    path = write(tmp_path / "model.mil", flexible(ranged([4, 8], [1, 64], [8, 8])))
    default, other = run_json("placement", path, code=1)["functions"]
    assert [(item["shapes"]["x"], item["verdict"]) for item in (default, other)] == [
        (ROW, "passed"),
        ([64, 8], "failed"),
    ]
    assert "EnumeratedShapes" in other["operations"][0]["advice"]
    run("placement", path, "--shape", "x=4,8")
    assert "only at its default" in run("placement", path, "--shape", "x=5,8", code=1).stdout
    run("placement", write(path, flexible(ranged([4, 8], [4, 4], [8, 8]))))
    assert run_json("placement", write(path, flexible(ranged([4, 8], [1, -1], [8, 8]))), code=1)["functions"][1][
        "flops"
    ]


def test_a_shape_that_the_model_does_not_state_must_be_given(tmp_path):
    path = write(tmp_path / "model.mil", flexible(""))
    assert "--shape" in run("placement", path, code=2).stdout
    assert run_json("placement", path, "--shape", "x=3,8")["functions"][0]["flops"] == 384


def test_a_fixed_model_is_judged_at_another_shape_with_a_warning(tmp_path):
    path = write(tmp_path / "model.mil", chain("linear", "relu"))
    document = run_json("placement", path, "--shape", "x=70000,8", code=1)
    assert "does not take [70000, 8]" in document["warnings"][0] and document["functions"][0]["flops"] == 8960000


@pytest.mark.parametrize(
    ("shape", "said"),
    [
        ("x=4", "expected 2 extents for x"), ("z=4,8", "name of an input (x), found z"), ("x=0,8", "extents from 1"),
        ("x=4,9", "cannot take x [4, 9]"), ("x", "image=1,3,320,320"), ("x=-1,8", "image=1,3,320,320"),
    ],
)  # fmt: skip
def test_a_bad_shape_is_refused(tmp_path, shape, said):
    assert said in run("placement", write(tmp_path / "model.mil", chain("linear")), "--shape", shape, code=2).stderr


def test_arithmetic_on_shapes_is_followed_and_not_refused():
    text = graph(
        f"{tensor(['?', 8])} x",
        dense("a", "x", "?", 8, 8),
        f"{tensor([2], 'int32')} s = shape(x = a)",
        f"{tensor([2], 'int32')} t = mul(x = s, y = {ints(2, 1)})",
        f"{tensor(['?', 8])} ones = fill(shape = t, value = fp16(1))",
        f"{tensor(['?', 8])} b = concat(values = (a, ones), axis = int32(0))",
        dense("y", "b", "?", 8, 8),
        flexible=listed([1, 8], [5, 8]),
    )
    result = placement(text.encode())
    assert result.ok and [function.flops for function in result.functions] == [128 * 4, 128 * 20]


def test_allow_accepts_by_name_or_kind_and_no_more(tmp_path):
    path = write(tmp_path / "model.mil", chain("linear", "cumsum", "linear", "tan"))
    run("placement", path, "--allow", "cum*", code=1)
    document = run_json("placement", path, "--allow", "cum*", "--allow", "d", "--allow", "lstm")
    (function,) = document["functions"]
    assert [item["accepted_by"] for item in function["operations"]] == [None, "allow", None, "allow"]
    assert function["splits"][0]["accepted"] and document["warnings"] == [
        "--allow lstm matches no operation off the Neural Engine"
    ]


OLD = chain("linear", "cumsum", "linear")


@pytest.mark.parametrize(
    ("new", "fresh"),
    [
        (OLD, []),
        (chain("linear", "relu", "linear"), []),
        (chain("linear", "cumsum", "linear", names="pqr"), []),
        (chain("linear", "cumsum", "linear", "cumsum"), ["d"]),
        (chain("linear", "cumsum", "linear", "cumsum", names="pqrs"), ["s"]),
        (chain("linear", "tan", "linear"), ["b"]),
    ],
    ids=["same", "fixed", "renamed", "one more", "renamed and one more", "another kind"],
)
def test_a_baseline_fails_only_what_is_new(tmp_path, new, fresh):
    old, path = write(tmp_path / "old/model.mil", OLD), write(tmp_path / "new/model.mil", new)
    saved = write(tmp_path / "saved.json", run("placement", old, "--json", code=1).stdout)
    for baseline in (old.parent, saved):
        (function,) = run_json("placement", path, "--baseline", baseline, code=bool(fresh))["functions"]
        assert [item["name"] for item in function["operations"] if item["outcome"] == "fails"] == fresh


def test_a_baseline_is_read_however_it_was_saved(tmp_path):
    path = write(tmp_path / "model.mil", OLD)
    document = run_json("placement", path, code=1)
    keys = ("name", "kind", "ane", "reason", "selected", "backend", "status")
    (function,) = document["functions"]
    operations = [{key: item[key] for key in keys} for item in function["operations"]]
    released = {
        **document,
        "functions": [{"name": "main", "path": "m", "source": "predicted", "operations": operations}],
    }
    for data in [*as_saved(json.dumps(document, indent=1)), json.dumps(released)]:
        run("placement", path, "--baseline", write(tmp_path / "saved.json", data))
    for data in ('{"json_version": 1}', "{", "{}", ""):
        assert "saved.json" in run("placement", path, "--baseline", write(tmp_path / "saved.json", data), code=2).stderr


def test_a_baseline_of_one_model_does_not_excuse_another(tmp_path):
    for side, (first, second) in {"old": (OLD, chain("linear")), "new": (OLD, OLD)}.items():
        write(tmp_path / side / "First.mlmodelc/model.mil", first)
        write(tmp_path / side / "Second.mlmodelc/model.mil", second)
    result = placement(tmp_path / "new", baseline=tmp_path / "old")
    assert [function.verdict for function in result.functions] == ["passed", "failed"]


def test_a_baseline_of_fixed_shapes_does_not_excuse_a_range(tmp_path):
    old = write(tmp_path / "old.mil", flexible(listed([4, 8], [2, 8])))
    new = write(tmp_path / "new.mil", flexible(ranged([4, 8], [1, 64], [8, 8])))
    assert (placement(new, baseline=old).verdict, placement(new, baseline=new).verdict) == ("failed", "passed")


def test_an_undefined_name_is_not_judged(tmp_path):
    assert "z is used" in run("placement", write(tmp_path / "a.mil", graph(X, step("y", "relu", "z"))), code=2).stderr


def test_a_real_speech_encoder_and_a_real_text_model_pass():
    for name, shapes in (("fluid_streaming_encoder_160ms", {}), ("wax_minilm", {"input_ids": (8, 64)})):
        (function,) = placement(shared(f"real/mil/{name}"), shapes=shapes).functions
        assert function.verdict == "passed" and function.arithmetic[0].fraction > 0.99 and outcomes(function, "edge")
