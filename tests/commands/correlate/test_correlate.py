import plistlib

import pytest

import e5tools
from e5tools.e5.writer import TensorSpec
from tests import builders
from tests.builders import fp16, tensor
from tests.support import SAMPLES, run, run_json, shared, shared_names, write

SOURCE = builders.program(builders.mil({"x": fp16(4, 77)}, {"y": fp16(4, 32)}))


def ports(tmp_path, functions, *texts):
    result = e5tools.correlate(builders.case(tmp_path, builders.e5(*functions), builders.program(*texts)))
    return {(port.function, port.name): port for port in result.ports}


def status_of_x(tmp_path, shape, stated, attributes=""):
    function = builders.function([tensor("x", *shape, row=2)], [tensor("y", 2)])
    return ports(tmp_path, [function], builders.mil({"x": stated}, {"y": fp16(2)}, attributes=attributes))["main", "x"]


@pytest.mark.parametrize("name", shared_names("real/hwx/*/net.plist"))
def test_true_plists_pass_and_the_stale_ones_do_not(name):
    is_stale = "relu_a5aced8" in name or "gemm_73ae6d7" in name
    lacks_weights = "gemm_aae2e35" in name
    found = run_json("correlate", shared(name).parent, code=2 if lacks_weights else int(is_stale))
    assert {port["status"] for port in found["ports"]} == {"mismatch" if is_stale else "padded"}
    assert found["execution"]["status"] == ("undecided" if is_stale or lacks_weights else "equivalent")


def test_an_independent_e5_against_mil(tmp_path):
    inputs = {
        "x": "tensor<fp32, [1, 8, 3, 77]>",
        "mask": "tensor<int32, [1, 77]>",
        "kv_cache": f"state<{fp16(1, 8, 16, 64)}>",
    }
    source = write(tmp_path / "a.mil", builders.program(builders.mil(inputs, {"logits": "tensor<fp32, [16, 3, 77]>"})))
    found = run_json("correlate", "--source", source, shared("e5-cases/mixed_layout_b.e5"))["ports"]
    assert [(p["direction"], p["status"]) for p in found] == [
        (d, "match") for d in ("input", "input", "output", "inout")
    ]


def test_padding_is_told_in_words_with_the_origin_of_each_stride(tmp_path):
    folder = builders.case(tmp_path, builders.matmul(), SOURCE)
    x, y = e5tools.correlate(folder).ports
    assert (x.status, y.status) == ("padded", "match")
    assert [(axis.source_axis, axis.stride_from) for axis in x.axes] == [(0, (1,)), (1, ())]
    text = run("correlate", folder).stdout
    assert "rows of 154 bytes are padded to 192: do not copy this as dense" in text and "synthetic" in text


@pytest.mark.parametrize(
    ("shape", "stated", "axes"),
    [
        ((1, 1, 4, 77), fp16(4, 77), [None, None, 0, 1]),
        ((1, 4, 1, 77), fp16(4, 77), [None, 0, None, 1]),
        ((1, 64, 1, 1), fp16(1, 64), [0, 1, None, None]),
        ((4, 77), fp16(1, 4, 77), [1, 2]),
        ((1,), "fp16", [None]),
        ((5, 7), fp16("?", 7), [0, 1]),
        ((77, 4), fp16(4, 77), None),
        ((64, 1), fp16(1, 64), None),
        ((2, 4, 77), fp16(4, 77), None),
        ((4, 77), "tensor<fp32, [4, 77]>", [0, 1]),
    ],
)
def test_shapes_and_ranks(tmp_path, shape, stated, axes):
    port = status_of_x(tmp_path, shape, stated)
    assert [axis.source_axis for axis in port.axes] == (axes or [])
    assert port.status == ("match" if axes and "fp32" not in stated else "mismatch")


RANGES = '("RangeDims", {{"x", [[2, 8], [1, -1]]}})'
ENUMERATED = '("EnumeratedShapes", {{"a", {{"x", [1, 32]}}}, {"b", {{"x", [8, 64]}}}})'


@pytest.mark.parametrize(
    ("flexible", "shape", "ok"),
    [
        (RANGES, (8, 9999), True), (RANGES, (9, 1), False), (RANGES, (1, 1), False),
        (ENUMERATED, (8, 64), True), (ENUMERATED, (1, 1, 32), True), (ENUMERATED, (1, 64), False),
    ],
)  # fmt: skip
def test_an_extent_must_be_one_that_the_mil_allows(tmp_path, flexible, shape, ok):
    attributes = f"[FlexibleShapeInformation = tuple<string>(({flexible}))]"
    assert status_of_x(tmp_path, shape, fp16("?", "?"), attributes).ok == ok


def test_other_names_match_by_position_only_where_type_and_shape_agree(tmp_path):
    function = builders.function([tensor("t0", 32), tensor("t1", 32)], [tensor("y@output", 32)])
    found = ports(tmp_path, [function], builders.mil({"a": fp16(32), "b": fp16(64)}, {"y": fp16(32)}))
    assert {name: (port.status, port.matched_by) for (_, name), port in found.items()} == {
        "t0": ("match", "position"), "t1": ("extra", None), "b": ("missing", None), "y@output": ("match", "name"),
    }  # fmt: skip
    assert "matched by position to a" in run("correlate", tmp_path, code=1).stdout


def test_functions_are_paired_by_name_or_by_stem(tmp_path):
    compiled = [builders.function([tensor("x", n, 32)], [tensor("y", 32)], f"main_{n}") for n in (1, 5)]
    texts = [builders.mil({"x": fp16("?", 32)}, {"y": fp16(32)}, name) for name in ("main", "other")]
    statuses = {key: port.status for key, port in ports(tmp_path, compiled, *texts).items() if key[1] == "x"}
    assert statuses == {("main_1", "x"): "match", ("main_5", "x"): "match", ("other", "x"): "missing"}


def test_the_source_is_found_from_any_level_and_said(tmp_path):
    file = next((SAMPLES / "mixed").rglob("*.e5"))
    for path in (file, file.parent, SAMPLES / "mixed"):
        result = e5tools.correlate(path)
        assert (result.source, result.ok) == (str(SAMPLES / "mixed/model.mil"), True)
    elsewhere = write(tmp_path / "elsewhere/source.txt", SOURCE)
    lone = write(tmp_path / "a/b/lone.e5", builders.matmul(source=str(elsewhere)))
    write(tmp_path / "model.mil", "program(1.0) {}")
    assert f"source: {elsewhere} (at the recorded path)" in run("correlate", lone).stdout


def test_a_recorded_path_that_is_no_source_is_not_read(tmp_path):
    secret = write(tmp_path / "secret", "hunter2")
    stderr = run("correlate", write(tmp_path / "a/a.e5", builders.matmul(source=str(secret))), code=2).stderr
    assert "--source" in stderr and "hunter2" not in stderr


@pytest.mark.parametrize(("width", "code"), [(77, 2), (78, 1)])
def test_an_hwx_against_a_binary_plist_and_against_mil(tmp_path, width, code):
    """The tasks of this program compute nothing, so where its ports agree it is left undecided."""
    program = write(tmp_path / "model.hwx", builders.hwx())
    write(tmp_path / "net.plist", plistlib.dumps(builders.net(width), fmt=plistlib.FMT_BINARY))
    run("correlate", tmp_path, code=code)
    text = write(tmp_path / "a.mil", builders.program(builders.mil({"in": fp16(3, width)}, {"out": fp16(3, 77)})))
    run("correlate", "--source", text, program, code=code)


@pytest.mark.parametrize(("second", "ok"), [(8, True), (1, False)])
def test_enumerated_shapes_go_together(tmp_path, second, ok):
    sets = '{{"a", {{"x", [1]}, {"z", [1]}}}, {"b", {{"x", [8]}, {"z", [8]}}}}'
    attributes = f'[FlexibleShapeInformation = tuple<string>((("EnumeratedShapes", {sets})))]'
    function = builders.function([tensor("x", 8), tensor("z", second)], [tensor("y", 2)])
    text = builders.mil({"x": fp16("?"), "z": fp16("?")}, {"y": fp16(2)}, attributes=attributes)
    assert ports(tmp_path, [function], text)["main", "z"].ok == ok


def test_what_is_unknown_of_states_and_of_bool_is_no_mismatch(tmp_path):
    flag = TensorSpec("flag", "uint8", (1,), (1,), 1)
    function = builders.function([tensor("s", 32), flag], [tensor("s", 32), tensor("y", 32)])
    text = builders.mil({"s": f"state<{fp16(32)}>", "flag": "tensor<bool, [1]>"}, {"y": fp16(32)})
    result = e5tools.correlate(builders.case(tmp_path, builders.e5(function), builders.program(text)))
    assert [port.status for port in result.ports] == ["match"] * 4


def buffer(*strides):
    return f"tensor_buffer<fp16, shape=[4, 77], strides={list(strides)}, interleave_factors=[1, 1]>"


@pytest.mark.parametrize("with_model", [True, False])
@pytest.mark.parametrize(("row", "problems"), [(96, ()), (77, ("its stride 0 is 192, but the source says 154",))])
def test_descriptors_are_held_against_the_strides_in_analytics_mil(tmp_path, with_model, row, problems):
    model, analytics = (
        builders.program(builders.mil({"x": x}, {"y": fp16(4, 32)})) for x in (fp16(4, 77), buffer(row, 1))
    )
    folder = builders.case(tmp_path, builders.matmul(), model if with_model else None)
    write(folder / "H13G.bundle/analytics.mil", analytics)
    result = e5tools.correlate(folder)
    assert result.source.endswith("model.mil" if with_model else "analytics.mil")
    assert [port.problems for port in result.ports] == [problems, ()]
