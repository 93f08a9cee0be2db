"""Recurrent layers. `x` is [steps, batch, features]. A layer that runs in reverse gives the last step of `x` first."""

from __future__ import annotations

import math
from collections.abc import Callable
from typing import Any

import numpy as np

from e5tools.mil.arrays import Array
from e5tools.mil.operations.definition import Context, operation
from e5tools.mil.operations.elementwise import sigmoid
from e5tools.mil.operations.shapes import UNKNOWN, Tensor, has_rank, has_shape, one_of, require

_ACTIVATIONS: dict[str, Callable[[Array], Array]] = {
    "sigmoid": sigmoid,
    "tanh": np.tanh,
    "scaled_tanh": np.tanh,
    "relu": lambda x: np.maximum(x, 0),
    "linear": lambda x: x,
    "hard_sigmoid": lambda x: np.clip(0.2 * x + 0.5, 0, 1),
    "sigmoid_hard": lambda x: np.clip(0.2 * x + 0.5, 0, 1),
}


def _layer(a: Any, gates: int, states: int = 1) -> list[Tensor]:
    given = vars(a)
    has_rank("x", a.x, 3, 3)
    has_rank("weight_hh", a.weight_hh, 2, 2)
    one_of("direction", a.direction, ("forward", "reverse", "bidirectional")[: 1 + states])
    for name in given.keys() & {"activation", "recurrent_activation", "cell_activation"}:
        one_of(name, given[name].lower(), _ACTIVATIONS)
    (steps, batch, features), hidden = a.x.shape, a.weight_hh.shape[1]
    width = 2 * hidden if a.direction == "bidirectional" else hidden
    shapes = {"weight_ih": (gates * hidden, features), "weight_hh": (gates * hidden, hidden), "peephole": (3 * hidden,)}
    for name, shape in {**shapes, "bias": (gates * hidden,), "input_bias": (gates * hidden,)}.items():
        has_shape(shape, **{key: given.get(key) for key in (name, f"{name}_back")})
    # For a packed sequence coremltools gives an LSTM initial states of zeros whose batch is not that of `x`.
    has_shape((batch if states == 1 else UNKNOWN, width), initial_h=a.initial_h, initial_c=given.get("initial_c"))
    if a.direction == "bidirectional":
        require(a.weight_ih_back and a.weight_hh_back, "`weight_ih_back` and `weight_hh_back`", "not both")
    return [a.x.shaped(steps if a.output_sequence else 1, batch, width), *[a.x.shaped(batch, width)] * states]


def _flops(a: Any, _: Tensor) -> int:
    per_step = a.weight_hh.shape[0] * (a.x.shape[2] + a.weight_hh.shape[1])
    return 2 * math.prod((*a.x.shape[:2], per_step, 2 if a.direction == "bidirectional" else 1))


def _projected(context: Context, x: Array, weight: Array, bias: Array | None, direction: str) -> Array:
    """The inputs' share of every gate at every step, in the order in which the steps are taken."""
    context.reserve(2, *x.shape[:2], len(weight))
    shares = context.multiply(x.reshape(-1, x.shape[2]), weight.T).reshape(*x.shape[:2], len(weight))
    return (shares if bias is None else shares + bias)[:: -1 if direction == "reverse" else 1]


@operation(lambda a: _layer(a, 1), flops=_flops)
def rnn(
    context: Context,
    x: Array,
    initial_h: Array,
    weight_ih: Array,
    weight_hh: Array,
    bias: Array | None = None,
    direction: str = "forward",
    output_sequence: bool = False,
    activation: str = "tanh",
) -> list[Array]:
    h, sequence = initial_h, np.empty((len(x), *initial_h.shape), np.float32)
    for step, share in enumerate(_projected(context, x, weight_ih, bias, direction)):
        sequence[step] = h = _ACTIVATIONS[activation.lower()](share + context.multiply(h, weight_hh.T))
    return [sequence if output_sequence else h[None], h]


@operation(lambda a: _layer(a, 3), flops=_flops)
def gru(
    context: Context,
    x: Array,
    initial_h: Array,
    weight_ih: Array,
    weight_hh: Array,
    bias: Array | None = None,
    direction: str = "forward",
    output_sequence: bool = False,
    recurrent_activation: str = "sigmoid",
    activation: str = "tanh",
    reset_after: bool = False,
    input_bias: Array | None = None,
) -> list[Array]:
    """The gates are stored as reset, output, update. With `reset_after` this is PyTorch's GRU."""
    gate, squash = _ACTIVATIONS[recurrent_activation.lower()], _ACTIVATIONS[activation.lower()]
    weights, biases = np.split(weight_hh, 3), np.split(np.zeros(len(weight_hh), "f4") if bias is None else bias, 3)

    def recurrent(state: Array, index: int) -> Array:
        return context.multiply(state, weights[index].T) + biases[index]

    h, sequence = initial_h, np.empty((len(x), *initial_h.shape), np.float32)
    for step, share in enumerate(_projected(context, x, weight_ih, input_bias, direction)):
        to_reset, to_output, to_update = np.split(share, 3, 1)
        reset, update = gate(to_reset + recurrent(h, 0)), gate(to_update + recurrent(h, 2))
        output = squash(to_output + (reset * recurrent(h, 1) if reset_after else recurrent(reset * h, 1)))
        sequence[step] = h = (1 - update) * output + update * h
    return [sequence if output_sequence else h[None], h]


def _for_batch(state: Array, batch: int) -> Array:
    """An initial state for a batch of another size has a clear meaning only if it is all zeros."""
    require(len(state) == batch or not state.any(), f"initial states for a batch of {batch}", state.shape)
    return state if len(state) == batch else np.zeros((batch, state.shape[1]), state.dtype)


@operation(lambda a: _layer(a, 4, states=2), flops=_flops)
def lstm(
    context: Context,
    x: Array,
    initial_h: Array,
    initial_c: Array,
    weight_ih: Array,
    weight_hh: Array,
    bias: Array | None = None,
    peephole: Array | None = None,
    weight_ih_back: Array | None = None,
    weight_hh_back: Array | None = None,
    bias_back: Array | None = None,
    peephole_back: Array | None = None,
    direction: str = "forward",
    output_sequence: bool = False,
    recurrent_activation: str = "sigmoid",
    cell_activation: str = "tanh",
    activation: str = "tanh",
    clip: float = math.inf,
) -> list[Array]:
    """The gates are stored as input, forget, output, cell. A bidirectional result is all in the order of `x`."""
    gate, cell, squash = (_ACTIVATIONS[name.lower()] for name in (recurrent_activation, cell_activation, activation))

    def one_way(shares: Array, h: Array, c: Array, weight: Array, peephole: Array | None) -> list[Array]:
        sequence = np.empty((len(x), *h.shape), np.float32)

        def opening(total: Array, index: int) -> Array:
            return gate(total if peephole is None else total + c * peephole.reshape(3, -1)[index])

        for step, share in enumerate(shares):
            to_input, to_forget, to_output, to_cell = np.split(share + context.multiply(h, weight.T), 4, 1)
            c = np.clip(c * opening(to_forget, 1) + opening(to_input, 0) * cell(to_cell), -clip, clip)
            sequence[step] = h = opening(to_output, 2) * squash(c)
        return [sequence if output_sequence else h[None], h, c]

    initial_h, initial_c = _for_batch(initial_h, x.shape[1]), _for_batch(initial_c, x.shape[1])
    hidden, shares = weight_hh.shape[1], _projected(context, x, weight_ih, bias, direction)
    forward = one_way(shares, initial_h[:, :hidden], initial_c[:, :hidden], weight_hh, peephole)
    if direction != "bidirectional":
        return forward
    assert weight_ih_back is not None and weight_hh_back is not None
    shares = _projected(context, x, weight_ih_back, bias_back, "reverse")
    sequence, *states = one_way(shares, initial_h[:, hidden:], initial_c[:, hidden:], weight_hh_back, peephole_back)
    return [np.concatenate(pair, -1) for pair in zip(forward, [sequence[::-1], *states], strict=True)]
