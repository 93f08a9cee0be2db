"""Given inputs are checked against their ports, and seeded ones suit them."""

import numpy as np
import pytest

from e5tools import E5Error, LimitError, simulate
from tests import packages, programs
from tests.programs import flexible, literal, saved
from tests.support import run, write

TABLE = literal([[n] for n in range(5)])


def seeded(tmp_path, port, *steps):
    result = simulate(saved(tmp_path, port, *steps, outputs=""))
    assert {item.origin for item in result.inputs} == {"seeded"}
    return result.input_arrays[result.inputs[0].name], result.inputs[0].values


def test_token_ids_stay_within_the_table(tmp_path):
    steps = "i[1, 200] a = expand_dims(axes = i[1]([0]), x = ids)", f"h[1, 200, 1] e = gather(indices = a, x = {TABLE})"
    array, words = seeded(tmp_path, "i[200] ids", *steps)
    assert {*array.tolist()} == {0, 1, 2, 3, 4} and words == "indices below 5"
    assert seeded(tmp_path, "i[200] ids", "i[1, 200] a = add(x = ids, y = i[1, 1]([[2]]))", steps[1])[0].max() == 2


@pytest.mark.parametrize(
    ("port", "steps", "wanted"),
    [
        ("i[8] attention_mask", [], [1, 1, 1, 1, 1, 1, 0, 0]),
        ("h[2] causal_mask", ["h[2] a = add(x = fp16(1), y = causal_mask)"], [0, 0]),
        ("h[1] mask", ["h[1] a = sub(x = fp16(1), y = mask)"], [1]),
        ("i[7] position_ids", [f"h[7, 1] e = gather(indices = position_ids, x = {TABLE})"], [0, 1, 2, 3, 4, 0, 1]),
        ("i[1] audio_length, h[1, 160] audio", [], [160]),
    ],
)
def test_masks_positions_and_lengths(tmp_path, port, steps, wanted):
    assert seeded(tmp_path, port, *steps)[0].tolist() == wanted


def test_noise_follows_the_seed_and_is_positive_where_it_must_be(tmp_path):
    assert seeded(tmp_path, "h[99] x", "h[99] a = log(x = x)")[0].min() > 0
    path = saved(tmp_path, "h[99] x", "h[99] y = identity(x = x)")
    first, again, other = (simulate(path, seed=seed).arrays["y"] for seed in (0, 0, 1))
    assert (first == again).all() and (first != other).any() and -1 <= first.min() < -0.5 < 0.5 < first.max() <= 1
    assert "seeded: from -1 to 1" in run("simulate", path).stdout


@pytest.mark.parametrize(("space", "order"), [(20, [0, 1, 2]), (30, [2, 1, 0])], ids=["RGB", "BGR"])
def test_an_image_is_seeded_as_pixels_and_may_be_given_as_rows_of_them(tmp_path, space, order):
    image = {"name": "x", "type": {"imageType": {"width": 5, "height": 4, "colorSpace": space}}}
    text = programs.text("f[1, 3, 4, 5] x", "f[1, 3, 4, 5] y = identity(x = x)")
    path = packages.package(tmp_path / "a.mlpackage", packages.model(text, input=[image]))
    pixels = simulate(path).arrays["y"]
    assert (pixels == pixels.round()).all() and pixels.min() >= 0 and 200 < pixels.max() < 256
    rows = np.arange(60, dtype=np.uint8).reshape(4, 5, 3)
    assert simulate(path, {"x": rows}).arrays["y"][0, :, 0, 0].tolist() == order
    assert (simulate(path, {"x": pixels}).arrays["y"] == pixels).all() and not simulate(path, {"x": rows}).warnings
    for normalised in (rows / 255, rows - 128.0):
        assert "whole numbers from 0 to 255" in simulate(path, {"x": normalised}).warnings[0]


def test_a_grey_image_may_have_its_channel_last(tmp_path):
    image = {"name": "x", "type": {"imageType": {"width": 5, "height": 4, "colorSpace": 10}}}
    text = programs.text("f[1, 1, ?, ?] x", "f[1, 1, ?, ?] y = identity(x = x)")
    path = packages.package(tmp_path / "a.mlpackage", packages.model(text, input=[image]))
    assert simulate(path, {"x": np.ones((4, 5, 1))}).arrays["y"].shape == (1, 1, 4, 5)


def test_inputs_without_names_are_refused(tmp_path):
    with pytest.raises(E5Error, match="expected the inputs by name"):
        simulate(saved(tmp_path, "h[2] x", "h[2] y = relu(x = x)"), np.ones(2))


def test_an_optional_input_takes_its_default(tmp_path):
    parts = "f[2] x", "f[2] y = identity(x = x)"
    port = {"name": "x", "type": {"isOptional": True, "multiArrayType": {"shape": [2], "floatDefaultValue": 1.5}}}
    package = packages.package(tmp_path / "a.mlpackage", packages.model(programs.text(*parts), input=[port]))
    text = saved(tmp_path, *parts, attributes='[CoreML_InputDefaultValues = dict<string, fp32>({{"x", 1.5}})]')
    for path in (package, text):
        result = simulate(path)
        assert result.arrays["y"].tolist() == [1.5, 1.5] and result.inputs[0].origin == "default"


PAIR = "h[1, ?] x, h[1, ?] z", "h[1, ?] y = add(x = x, y = z)"
DEFAULTS = {"x": [1, 4], "z": [1, 4]}
RANGES = flexible(DEFAULTS, {name: [[1, 1], [2, 9]] for name in "xz"})
LISTED = flexible(DEFAULTS, enumerated=[DEFAULTS, {"x": [1, 8], "z": [1, 8]}])


@pytest.mark.parametrize("attributes", [RANGES, LISTED], ids=["ranges", "enumerated"])
def test_a_seeded_input_takes_the_shape_that_goes_with_the_given_one(tmp_path, attributes):
    path = saved(tmp_path, *PAIR, attributes=attributes)
    assert simulate(path).outputs[0].shape == (1, 4)
    assert simulate(path, {"x": np.ones(8)}).outputs[0].shape == (1, 8)
    assert "[1, 8]" in run("simulate", path, "--shape", "z=1,8").stdout


@pytest.mark.parametrize(
    ("attributes", "inputs", "message"),
    [
        (RANGES, {"x": np.ones((1, 10))}, "expected a shape within [1, 2 to 9] for x, found [1, 10]"),
        (LISTED, {"x": np.ones((1, 5))}, "expected the shape [1, 4] or [1, 8] for x, found [1, 5]"),
        (LISTED, {"x": np.ones(4), "z": np.ones(8)}, "expected the shape [1, 4] for z to go with x, found [1, 8]"),
        ("", {"x": np.ones((2, 4))}, "expected numbers of the shape [1, ?] for x, found float64 [2, 4]"),
        ("", {"w": [1]}, "expected one of the inputs x, z, found 'w'"),
        ("", {"x": ["a"]}, "expected numbers for x, found str32 [1]"),
        ("", {"x": [[1], [2, 3]]}, "expected an array of numbers for x"),
        ("", {"x": [1e6]}, "expected values that fp16 can hold for x, found 1000000.0"),
    ],
    ids=range(8),
)
def test_a_wrong_input_is_named_with_what_was_expected_and_found(tmp_path, attributes, inputs, message):
    with pytest.raises(E5Error) as error:
        simulate(saved(tmp_path, *PAIR, attributes=attributes), inputs)
    assert message in str(error.value)


@pytest.mark.parametrize("dtype", [">f2", ">f8", "<i8", "?"])
def test_an_array_is_read_as_it_was_saved(tmp_path, dtype):
    x = np.asfortranarray(np.tri(40, 30), dtype)
    np.save(tmp_path / "x.npy", x)
    result = simulate(saved(tmp_path, "h[40, 30] x", "h[40, 30] y = abs(x = x)"), {"x": tmp_path / "x.npy"}, keep="x")
    for name in "xy":
        np.testing.assert_array_equal(result.arrays[name], np.tri(40, 30, dtype=np.float16), strict=True)


def test_an_integer_port_takes_only_whole_numbers(tmp_path):
    path = saved(tmp_path, "i[1] x", "i[1] y = abs(x = x)")
    assert simulate(path, {"x": [-3.0]}).arrays["y"] == 3
    for value in (0.5, 2**40, np.nan):
        with pytest.raises(E5Error, match="values that int32 can hold for x"):
            simulate(path, {"x": [value]})


def test_files_that_hold_no_arrays_are_refused_and_nothing_is_unpickled(tmp_path):
    path = saved(tmp_path, "h[1] x", "h[1] y = abs(x = x)")
    np.savez(tmp_path / "objects.npz", x=np.array([None]))
    for file in (tmp_path / "objects.npz", write(tmp_path / "empty.npz", b""), path):
        assert f"{file}: expected an .npz file" in run("simulate", path, "--inputs", file, code=2).stderr
        assert f"{file}: expected a .npy file" in run("simulate", path, "--input", f"x={file}", code=2).stderr


def test_an_input_too_large_for_memory_is_refused_at_once(tmp_path):
    with pytest.raises(LimitError, match="the input x"):
        simulate(saved(tmp_path, "h[1000000, 1000000] x", outputs=""))


def test_a_seeded_mask_gets_the_height_and_the_width_of_its_image(tmp_path):
    sides = [[2, 9], [2, 9]]
    limits = flexible({"image": [3, 4, 4], "mask": [4, 4]}, {"image": [[3, 3], *sides], "mask": sides})
    path = saved(
        tmp_path, "h[3, ?, ?] image, h[?, ?] mask", "h[3, ?, ?] y = mul(x = image, y = mask)", attributes=limits
    )
    assert simulate(path, shapes={"image": (3, 5, 7)}).input_arrays["mask"].shape == (5, 7)
