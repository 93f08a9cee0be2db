"""A pipeline runs from end to end, as a package and as a compiled model."""

import json

import numpy as np
import pytest

from e5tools import E5Error, simulate
from tests import packages, programs
from tests.hwx_programs import weight_file
from tests.programs import flexible, saved
from tests.support import write

# The first member has an inner value called `y`, and another called `gain` like an input of the second.
FIRST = programs.text(
    "f[?] x", "f[?] y = mul(x = x, y = fp32(2))", "f[?] gain = add(x = y, y = fp32(1))", "f[?] mid = relu(x = gain)",
    outputs="mid", attributes=flexible({"x": [2]}, {"x": [[1, 3]]}),
)  # fmt: skip
SECOND = programs.text("h[?] mid, h[1] gain", "h[?] y = mul(x = mid, y = gain)")


def compiled(folder, *texts):
    for index, text in enumerate(texts):
        write(folder / f"model{index}/model.mil", text)
    return folder


@pytest.fixture(params=["package", "compiled"])
def pipeline(request, tmp_path):
    if request.param == "compiled":
        return compiled(tmp_path / "Two.mlmodelc", FIRST, SECOND)
    return packages.package(tmp_path / "Two.mlpackage", packages.pipeline(*map(packages.model, (FIRST, SECOND))))


def test_each_member_takes_what_an_earlier_one_gives(pipeline):
    result = simulate(pipeline, {"x": [1, -2, 1024], "gain": [3]}, keep=["model0/y", "*/mid"])
    assert {name: array.tolist() for name, array in result.arrays.items()} == {
        "model0/y": [2, -4, 2048],
        "model0/mid": [3, 0, 2049],
        "model1/mid": [3, 0, 2048],
        "y": [9, 0, 6144],
    }
    assert result.ok and not result.warnings and [port.name for port in result.outputs] == ["y"]


def test_an_overflow_names_its_member_and_one_member_runs_alone(pipeline):
    assert [item.name for item in simulate(pipeline, {"x": [40000]}).overflows] == ["model1/mid"]
    assert simulate(pipeline, {"mid": [2], "gain": [4]}, function="model1/main").arrays["y"] == 8


def test_a_split_model_is_compared_with_the_whole_one(pipeline, tmp_path):
    steps = "f[?] twice = mul(x = x, y = fp32(2))", "f[?] mid = add(x = twice, y = fp32(1))"
    whole = saved(tmp_path / "whole", "f[?] x, f[1] gain", *steps, "f[?] y = mul(x = mid, y = gain)")
    result = simulate(pipeline, {"x": [1024], "gain": [1]}, against=whole)
    assert result.layers[0].name == "model1/mid" and result.outputs[0].snr_db == pytest.approx(20 * np.log10(2049))


def test_a_compiled_pipeline_keeps_its_order_its_weights_and_its_stated_outputs(tmp_path):
    folder, blob = tmp_path / "Long.mlmodelc", 'BLOBFILE(path = string("@model_path/w.bin"), offset = uint64(64))'
    step = "h[1] v{} = sub(x = h[1]({}), y = v{})"
    compiled(
        folder, *(programs.text(f"h[1] v{n}", step.format(n + 1, blob, n), outputs=f"v{n + 1}") for n in range(11))
    )
    for n in range(11):
        write(folder / f"model{n}/w.bin", weight_file(np.float16([n]))[0])
    write(folder / "metadata.json", json.dumps([{"outputSchema": [{"name": "v2"}, {"name": "v11"}]}]))
    assert {name: array.item() for name, array in simulate(folder, {"v0": [0]}).arrays.items()} == {"v2": 1, "v11": 5}
    assert simulate(folder / "model3", {"v3": [1]}).arrays["v4"] == 2


def test_a_compiled_pipeline_is_not_passed_on_the_strength_of_one_member(tmp_path):
    folder = compiled(tmp_path / "Detector.mlmodelc", FIRST)
    write(folder / "model1/coremldata.bin", b"\x62\x02\0\0")
    with pytest.raises(E5Error, match="member model1 is not an ML program"):
        simulate(folder)
    with pytest.raises(E5Error, match=r"expected a shape within \[1 to 3\] for x"):
        simulate(compiled(folder, FIRST, SECOND), {"x": [1] * 4})
