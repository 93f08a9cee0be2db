"""Products, windows, images and recurrent layers, against plain loops and results that are written out."""

import itertools

import numpy as np
import pytest

from e5tools.core.errors import E5Error
from e5tools.mil.evaluate import Evaluation
from e5tools.mil.operations import convolution, products
from tests.mil.programs import check, f32, floats, one_operation


def slow_conv(x, weight, strides, dilations, before, counts, groups):
    result = np.zeros((len(x), len(weight), *counts))
    for out, channel, *tap in np.ndindex(*weight.shape):
        source = out // (len(weight) // groups) * weight.shape[1] + channel
        for place in np.ndindex(*counts):
            at = np.multiply(place, strides) + np.multiply(tap, dilations) - before
            if (at >= 0).all() and (at < x.shape[2:]).all():
                result[:, out, *place] += x[:, source, *at] * weight[out, channel, *tap]
    return result


# The input's extents, the kernel, strides, dilations, groups, the padding's type, what it is, and the result's extents.
WINDOWS = [
    ([7], [3], [2], [1], 1, "valid", [0, 0], [3]),
    ([6], [3], [2], [1], 2, "same", [0, 1], [3]),
    ([6], [3], [2], [1], 1, "same_lower", [1, 0], [3]),
    ([5, 4], [2, 3], [1, 2], [2, 1], 4, "custom", [1, 0, 2, 1], [4, 3]),
    ([4, 3], [1, 1], [1, 1], [1, 1], 2, "same", [0, 0, 0, 0], [4, 3]),
    ([4, 3], [1, 1], [3, 2], [1, 1], 1, "same", [0, 0, 0, 0], [2, 2]),
    ([2, 3, 3], [2, 1, 2], [1, 2, 1], [1, 1, 2], 1, "same", [0, 1, 0, 0, 1, 1], [2, 2, 3]),
]


@pytest.mark.parametrize(("size", "kernel", "strides", "dilations", "groups", "pad_type", "pad", "counts"), WINDOWS)
def test_convolution_and_its_transpose(size, kernel, strides, dilations, groups, pad_type, pad, counts):
    x, weight, bias = floats(2, 4, *size), floats(4, 4 // groups, *kernel), floats(4)
    options = {"strides": strides, "dilations": dilations, "groups": groups, "pad_type": pad_type, "pad": pad}
    wanted = slow_conv(x, weight, strides, dilations, pad[::2], counts, groups)
    check("conv", wanted + bias.reshape(-1, *[1] * len(size)), x=x, weight=weight, bias=bias, **options)
    # The transpose T of a linear map C is defined by sum(C(x) * y) == sum(x * T(y)).
    y = floats(*wanted.shape, seed=1)
    arguments = {"x": y, "weight": weight, "output_shape": [*x.shape], **options}
    back = Evaluation(*one_operation("conv_transpose", arguments, [x])).finish()["result0"]
    assert (x * back).sum() == pytest.approx((wanted * y).sum(), abs=1e-3)


def test_transposed_convolution_works_out_its_own_shape():
    x, weight = f32([[[1, 2]]]), f32([[[1, 10, 100]]])
    check("conv_transpose", [[[1.5, 10.5, 102.5, 20.5, 200.5]]], x=x, weight=weight, strides=[2], bias=[0.5])
    check("conv_transpose", [[[1.0, 10, 102, 20]]], x=x, weight=weight, strides=[2], pad_type="same")
    check("conv_transpose", [[[102.0, 20]]], x=x, weight=weight, strides=[2], pad_type="custom", pad=[2, 1])


def test_large_operands_are_taken_in_parts(monkeypatch):
    monkeypatch.setattr(convolution, "_COLUMNS_AT_ONCE", 1)
    monkeypatch.setattr(products, "_WEIGHTS_AT_ONCE", 8)
    x = floats(1, 1, 1301)
    options = {"pad": [0, 0], "dilations": [1]}
    check("conv", x[..., :-1] - x[..., 1:], x=x, weight=[[[1.0, -1.0]]], **options)
    weight = np.arange(100, dtype=np.float16).reshape(25, 4)
    graph, inputs = one_operation("linear", {"x": f32([1, 0, 0, 1]), "weight": list(weight)}, [floats(25)])
    assert Evaluation(graph, inputs).finish()["result0"].tolist() == [*range(3, 200, 8)]


@pytest.mark.parametrize(
    ("kind", "wanted", "options"),
    [
        ("max_pool", [-1, -2], {"pad_type": "custom", "pad": [1, 1]}),
        ("max_pool", [-1, -3], {"pad_type": "valid", "ceil_mode": True}),
        ("avg_pool", [-1, -3], {"pad_type": "custom", "pad": [1, 1]}),
        ("avg_pool", [-1.5, -3], {"pad_type": "custom", "pad": [1, 1], "exclude_padding_from_average": True}),
        ("avg_pool", [-1, -3, -2], {"pad_type": "custom", "pad": [1, 1], "ceil_mode": True}),
        ("avg_pool", [-2, -7 / 3], {"pad_type": "same"}),
        ("l2_pool", [14**0.5], {"pad_type": "valid"}),
    ],
)
def test_pools(kind, wanted, options):
    check(kind, f32([[wanted]]), x=f32([[[-1, -2, -3, -4]]]), kernel_sizes=[3], strides=[2], **options)


def test_pool_over_a_whole_image():
    x = floats(1, 2, 17, 3)
    check("avg_pool", x.mean((2, 3), keepdims=True), x=x, kernel_sizes=[17, 3], pad_type="valid")


def test_products():
    x, y, bias = floats(2, 1, 3, 4), floats(5, 4), floats(5)
    check("linear", np.einsum("abik,jk->abij", x, y) + bias, x=x, weight=y, bias=bias)
    check("matmul", np.einsum("abik,jk->abij", x, y), x=x, y=y, transpose_y=True)
    check("matmul", np.einsum("jk,j->k", y, bias), x=y, y=bias, transpose_x=True)
    check("matmul", np.einsum("j,jk->k", bias, y), x=bias, y=y)
    z = floats(1, 4, 3, 2)
    wanted = np.einsum("nchw,nwhu->nchu", x, z.repeat(2, 0))
    check("einsum", wanted, values=(x.tolist(), z.tolist()), equation="nchw,nwhu->nchu")


@pytest.mark.parametrize("is_boolean", [False, True])
def test_attention(is_boolean):
    query, key, value = floats(2, 70, 4), floats(2, 5, 4), floats(2, 5, 3)
    mask = np.tri(70, 5, dtype=bool)
    weights = np.exp(np.einsum("bik,bjk->bij", query, key) / 2) * mask
    wanted = (weights / weights.sum(-1, keepdims=True)) @ value
    given = mask if is_boolean else np.where(mask, 0, -np.inf)
    check("scaled_dot_product_attention", wanted, query=query, key=key, value=value, attn_mask=given)


def sigmoid(x):
    return 1 / (1 + np.exp(-x))


SEQUENCE, START = floats(3, 2, 5), floats(2, 4)


def layer(gates, seed=0):
    return {
        "weight_ih": floats(4 * gates, 5, seed=seed),
        "weight_hh": floats(4 * gates, 4, seed=seed),
        "bias": floats(4 * gates, seed=seed),
    }


def test_rnn_in_reverse():
    (to_input, to_hidden, bias), states = layer(1).values(), [START]
    for x in SEQUENCE[::-1]:
        states.append(np.maximum(0, x @ to_input.T + states[-1] @ to_hidden.T + bias))
    options = {"direction": "reverse", "output_sequence": True, "activation": "relu"}
    check("rnn", (np.stack(states[1:]), states[-1]), x=SEQUENCE, initial_h=START, **layer(1), **options)


@pytest.mark.parametrize("reset_after", [False, True])
def test_gru(reset_after):
    (w_r, w_o, w_z), (u_r, u_o, u_z), (b_r, b_o, b_z) = (np.split(part, 3) for part in layer(3).values())
    h = START
    for x in SEQUENCE:
        r, z = sigmoid(x @ w_r.T + h @ u_r.T + b_r), sigmoid(x @ w_z.T + h @ u_z.T + b_z)
        h = z * h + (1 - z) * np.tanh(x @ w_o.T + (r * (h @ u_o.T + b_o) if reset_after else (r * h) @ u_o.T + b_o))
    check("gru", (h[None], h), x=SEQUENCE, initial_h=START, reset_after=reset_after, **layer(3))


def test_bidirectional_lstm_with_peepholes_and_a_clip():
    def one_way(xs, weights, peephole):
        h, c, states = START, -START, []
        for x in xs:
            i, f, o, z = np.split(x @ weights["weight_ih"].T + h @ weights["weight_hh"].T + weights["bias"], 4, 1)
            c = np.clip(sigmoid(f + peephole[1] * c) * c + sigmoid(i + peephole[0] * c) * np.tanh(z), -0.5, 0.5)
            states.append(h := sigmoid(o + peephole[2] * c) * np.tanh(c))
        return np.stack(states), h, c

    peephole, back = floats(3, 4), layer(4, seed=1)
    forward, (sequence, *states) = one_way(SEQUENCE, layer(4), peephole), one_way(SEQUENCE[::-1], back, [0, 0, 0])
    wanted = tuple(np.concatenate(pair, -1) for pair in zip(forward, (sequence[::-1], *states), strict=True))
    arguments = {**layer(4), **{f"{name}_back": part for name, part in back.items()}, "peephole": peephole.reshape(-1)}
    both = np.tile(START, 2)
    options = {"direction": "bidirectional", "output_sequence": True, "clip": 0.5}
    check("lstm", wanted, x=SEQUENCE, initial_h=both, initial_c=-both, **arguments, **options)


def test_an_lstm_takes_states_for_another_batch_only_if_they_are_zeros():
    def run(state):
        arguments = {"x": SEQUENCE, "initial_h": state, "initial_c": state, **layer(4)}
        return Evaluation(*one_operation("lstm", arguments, [START[None], START, START])).finish()

    np.testing.assert_equal(run(np.zeros((7, 4))), run(np.zeros((2, 4))))
    with pytest.raises(E5Error, match="initial states for a batch of 2"):
        run(np.ones((7, 4)))


@pytest.mark.parametrize(
    ("mode", "places"),
    [
        ("DEFAULT", [0, 0.75, 1.5, 2]),
        ("STRICT_ALIGN_CORNERS", [0, 2 / 3, 4 / 3, 2]),
        ("STRICT_ALIGN_CORNERS", [0]),
        ("ALIGN_CORNERS", [1]),
        ("OFFSET_CORNERS", [0.25, 0.75, 1.25, 1.75]),
        ("UNALIGN_CORNERS", [0, 0.625, 1.375, 2]),
    ],
)
def test_sampling_modes(mode, places):
    """Each pixel holds its own place, so the result shows where the samples lie."""
    x, wanted, count = f32([[[0, 1, 2]]]), f32([[places]]), len(places)
    check("resize_bilinear", wanted, x=x, target_size_width=count, sampling_mode=mode)
    check("resize", wanted, x=x, shape=[0, count], resized_dims=2, sampling_mode=mode)
    check("crop_resize", wanted[None], x=x[None], boxes=f32([[0, 0, 0, 2]]), target_width=count, sampling_mode=mode)


def test_upsampling():
    x = f32([[[0, 4]]])
    check("upsample_nearest_neighbor", [[[0.0, 0, 0, 4, 4]] * 2], x=x, scale_factor_height=2, scale_factor_width=2.5)
    check("resize_nearest_neighbor", [[[0.0, 4, 4]]], x=x, target_size_height=1, target_size_width=3)
    check("resize", [[[0.0, 0, 4, 4]]], x=x, shape=[4], resized_dims=1, interpolation_mode="NEAREST_NEIGHBOR")
    check("upsample_bilinear", [[[0, 4 / 3, 8 / 3, 4]]], x=x, scale_factor_width=2)
    check("upsample_bilinear", [[[0.0, 1, 3, 4]]], x=x, scale_factor_width=2, align_corners=False)
    options = {"align_corners": False, "half_pixel_centers": False}
    check("upsample_bilinear", [[[0.0, 2, 4, 4]]], x=x, scale_factor_width=2, **options)


@pytest.mark.parametrize("count", [6, 7])
def test_an_extent_that_depends_on_rounding_is_taken_as_declared(count):
    check("upsample_nearest_neighbor", np.ones((1, 1, count)), x=np.ones((1, 1, 10)), scale_factor_width=0.7)


IMAGE = f32([[[[0, 1, 2], [10, 11, 12], [20, 21, 22]]]])


def test_boxes():
    options = {"target_height": 2, "target_width": 2, "sampling_mode": "ALIGN_CORNERS"}
    centred = {"box_coordinate_mode": "CENTER_SIZE_WIDTH_FIRST", "normalized_coordinates": True, "pad_value": -1.0}
    check("crop_resize", [[[[6.0, -1], [16, -1]]]], x=IMAGE, boxes=f32([[1, 0.5, 1, 0.5]]), **options, **centred)
    images, wanted = np.concatenate([IMAGE, -IMAGE]), f32([[[1, 2], [11, 12]]])
    roi = f32([1, 0, 2, 2, 4]).reshape(1, 1, 5, 1, 1)
    check("crop_resize", [[-wanted]], 16, x=images, roi=roi, spatial_scale=0.5, **options)
    check("crop_resize", [[wanted, -wanted]], 15, x=images, roi=roi[:, :, 1:] / 2, **options)


@pytest.mark.parametrize(
    ("mode", "wanted"),
    [
        ("constant", [9, 9.5, 11.25]),
        ("border", [10, 10, 11.25]),
        ("reflection", [12, 10.5, 11.25]),
        ("symmetric", [11, 10, 11.25]),
    ],
)
def test_resampling(mode, wanted):
    places = f32([[[[-2, 1], [-0.5, 1], [1.25, 1]]]])
    options = {"x": IMAGE, "sampling_mode": "bilinear", "padding_mode": mode, "padding_value": 9.0}
    for coordinates_mode, align_corners, coordinates in [
        ("unnormalized", False, places),
        ("normalized_zero_to_one", True, places / 2),
        ("normalized_minus_one_to_one", False, (2 * places + 1) / 3 - 1),
    ]:
        given = {"coordinates": coordinates, "coordinates_mode": coordinates_mode, "align_corners": align_corners}
        check("resample", f32([[[wanted]]]), **options, **given)


def test_affine():
    modes = {"sampling_mode": "bilinear", "padding_mode": "constant", "coordinates_mode": "normalized_minus_one_to_one"}
    options = {"output_height": 3, "output_width": 3, "padding_value": 0.0, "align_corners": True, **modes}
    wanted = f32([[[[1, 11, 21], [2, 12, 22], [0, 0, 0]]]])
    check("affine", wanted, x=IMAGE, transform_matrix=f32([[0, 1, 1, 1, 0, 0]]), **options)


def test_non_maximum_suppression():
    boxes, scores = f32([[[0, 0, 2, 2], [0.1, 0, 2, 2], [9, 9, 1, 1]]]), f32([[[0.5, 0], [0, 0.75], [0.25, 0]]])
    options = {"iou_threshold": 0.5, "max_boxes": 3}
    wanted = f32([[boxes[0, 1], boxes[0, 2], [0] * 4]]), f32([[[0, 0.75], [0.25, 0], [0, 0]]]), [[1, 2, -1]]
    turned = {"boxes": boxes.swapaxes(1, 2), "scores": scores.swapaxes(1, 2)}
    check(
        "non_maximum_suppression", (wanted[0].swapaxes(1, 2), wanted[1].swapaxes(1, 2), wanted[2]), **turned, **options
    )
    wanted = f32([[boxes[0, 1], boxes[0, 0], [0] * 4]]), f32([[[0, 0.75], [0.5, 0], [0, 0]]]), [[1, 0, -1]], [2]
    options |= {"score_threshold": 0.3, "per_class_suppression": True}
    check("non_maximum_suppression", wanted, 16, boxes=boxes, scores=scores, **options)


@pytest.mark.parametrize(
    ("kind", "arguments", "mean", "deviation"),
    [
        ("random_uniform", {"shape": [4000], "low": 2.0, "high": 4.0}, 3, 3**-0.5),
        ("random_normal", {"shape": [4000], "mean": -1.0, "stddev": 0.5}, -1, 0.5),
        ("random_bernoulli", {"shape": [4000], "prob": 0.2}, 0.2, 0.4),
        ("random_categorical", {"x": [4.0, 0.0, 1.0], "mode": "probs", "size": 4000}, 0.4, 0.8),
        ("random_categorical", {"x": [0.0, 0.0, -np.inf], "size": 4000}, 0.5, 0.5),
    ],
)
def test_random_operations_are_seeded(kind, arguments, mean, deviation):
    graph, _ = one_operation(kind, arguments, [floats(4000)])
    draws = [Evaluation(graph, {}, seed=seed).finish()["result0"] for seed in (0, 0, 1)]
    assert [np.array_equal(*pair) for pair in itertools.pairwise(draws)] == [True, False]
    assert (draws[0].mean(), draws[0].std()) == pytest.approx((mean, deviation), abs=0.05)
