"""Branches, loops, lists, states and classifiers.

A list is a tuple of arrays, with None where nothing has been written. A state is a `State`.
"""

from __future__ import annotations

from collections.abc import Generator
from dataclasses import dataclass
from typing import Any

import numpy as np

from e5tools.mil.arrays import Array
from e5tools.mil.graph import Body
from e5tools.mil.operations.definition import Arrays, Context, by_name, operation
from e5tools.mil.operations.shapes import UNKNOWN, Tensor, has_shape, require

MAX_LIST_LENGTH = 1 << 20

# Apple's compiler has `call`, but no public file shows its parameters. `custom_layer` runs an app's code.
by_name("call", "custom_layer")


@dataclass
class State:
    """A tensor that a function may replace, and that keeps its value for the next call."""

    array: Array


@operation(lambda a: a.input, selects=True)
def read_state(input: Any) -> Array:
    require(isinstance(input, State), "a state as `input`", "another value")
    return np.asarray(input.array)


def _write_state(a: Any) -> list[Tensor]:
    has_shape(a.input.shape, data=a.data)
    return []


@operation(_write_state, one_type=("input", "data"))
def write_state(input: Any, data: Array) -> list[Array]:
    require(isinstance(input, State), "a state as `input`", "another value")
    input.array = data
    return []


def _two_blocks(context: Context) -> tuple[Body, Body]:
    blocks = context.node.blocks
    require(len(blocks) == 2, "2 blocks", len(blocks))
    return blocks[0], blocks[1]


@operation(None)
def cond(context: Context, pred: bool) -> Generator[Any, None, list[Any]]:
    return (yield from context.run(_two_blocks(context)[0 if pred else 1], []))


@operation(None)
def while_loop(context: Context, loop_vars: Arrays) -> Generator[Any, None, list[Any]]:
    (condition, body), values = _two_blocks(context), [*loop_vars]
    while True:
        answer = yield from context.run(condition, values)
        require(len(answer) == 1 and np.size(answer[0]) == 1, "a condition that gives one boolean", "another")
        if not answer[0].item():
            return values
        context.count_iteration()
        values = yield from context.run(body, values)


def _grown(items: tuple[Array | None, ...], length: int) -> tuple[Array | None, ...]:
    require(isinstance(items, tuple), "a list as `ls`", "another value")
    require(length <= MAX_LIST_LENGTH, f"a list of at most {MAX_LIST_LENGTH:,} elements", f"{length:,}")
    return items + (None,) * (length - len(items))


@operation(None)
def make_list(
    context: Context, elem_shape: Arrays, init_length: int = 1, dynamic_length: bool = True, dtype: str = "fp32"
) -> Any:
    return _grown((), init_length)


@operation(lambda a: Tensor("int32", UNKNOWN))
def list_length(ls: Any) -> Array:
    return np.array(len(_grown(ls, 0)))


@operation(None)
def list_scatter(ls: Any, indices: Array, value: Array) -> Any:
    require(value.shape[:1] == indices.shape, f"a `value` with a row for each of {indices.size} indices", value.shape)
    require(indices.min(initial=0) >= 0, "indices that are not negative", indices.min(initial=0))
    items = [*_grown(ls, int(indices.max(initial=-1)) + 1)]
    for row, index in enumerate(indices):
        items[index] = value[row, ...]
    return tuple(items)


@operation(None)
def list_write(ls: Any, index: int, value: Array) -> Any:
    return list_scatter(ls, np.array([index]), value[None])


@operation(None)
def list_read(context: Context, ls: Any, index: int) -> Any:
    """An element that has not been written is zeros, in the shape of the others or else in the declared one."""
    require(0 <= index < len(_grown(ls, 0)), f"an index into a list of {len(ls)} elements", index)
    if ls[index] is not None:
        return ls[index]
    element = context.node.arguments["ls"][0].type.arguments[0]
    shape = next((item.shape for item in ls if item is not None), element.shape)
    require(shape is not None and None not in shape, "an element that has been written", f"none at index {index}")
    context.reserve(*shape)
    return np.zeros(shape, np.float32)


@operation(None)
def list_gather(context: Context, ls: Any, indices: Array) -> Array:
    items = [list_read(context, ls, index) for index in indices.reshape(-1).tolist()]
    context.reserve(sum(item.size for item in items))
    return np.stack(items)


@operation(None)
def classify(probabilities: Array, classes: Any) -> list[Array]:
    """The likeliest label, and the dictionary of probabilities as an array in the order of `classes`."""
    require(classes.size == probabilities.size, f"{classes.size} probabilities", probabilities.shape)
    return [classes.reshape(-1)[probabilities.argmax()], probabilities.reshape(-1)]
