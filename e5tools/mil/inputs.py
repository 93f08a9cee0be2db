"""The inputs of one call of a function: given arrays are checked, and the rest get seeded values that suit them."""

from __future__ import annotations

import math
import os
import random
from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np

from e5tools.core.array_files import read_array
from e5tools.core.errors import E5Error, LimitError, naming
from e5tools.core.frozen import EMPTY
from e5tools.core.text import shape_text, size_text
from e5tools.mil.arrays import Array, memory_size
from e5tools.mil.description import Feature
from e5tools.mil.dtypes import BITS, FLOATS, array_type
from e5tools.mil.graph import Graph, Node, Operand
from e5tools.mil.program import Extents, Flexibility, Shape

GIVEN, SEEDED, DEFAULT = "given", "seeded", "default"
_QUANTISED = {"int8": -128, "uint8": 0}
"""The least value of each type of byte."""
NOISE = "from -1 to 1"

# These operations pass their operand's values on, perhaps in another type or order.
_MOVES = frozenset((
    "cast", "concat", "expand_dims", "flatten2d", "identity", "reshape", "slice_by_index", "slice_by_size", "split",
    "squeeze", "stack", "tile", "transpose",
))  # fmt: skip
# coremltools wraps negative indices with `add` and `select` before each gather.
_MOVES_INDICES = _MOVES | {"add", "select", "clip", "maximum", "minimum"}
_NEEDS_POSITIVE = {("sqrt", "x"), ("rsqrt", "x"), ("log", "x"), ("inverse", "x"), ("real_div", "y")}
_DEFAULTS = "CoreML_InputDefaultValues"
"""The attribute in which Apple's compiler keeps the values of optional inputs."""
_MAX_RANK, _SHOWN_SHAPES = 32, 6


class Chosen(NamedTuple):
    """The value of one input or state."""

    array: Array
    origin: str
    """`given`, `seeded`, or `default` for a state that starts at zero and for an optional input."""
    values: str
    """What its values are, in a few words. Empty for a given array that is taken as it is."""


def choose_inputs(
    graph: Graph,
    given: Mapping[str, Any],
    seed: int = 0,
    *,
    shapes: Mapping[str, Sequence[int]] = EMPTY,
    features: Iterable[Feature] = (),
    fp16_range: bool = True,
) -> dict[str, Chosen]:
    """An array for each input and state of the graph.

    `given` has arrays or the paths of `.npy` files, and `shapes` has the shapes of flexible inputs that are to be
    seeded. `features` are the ports of the model's description. Without `fp16_range`, an fp16 port takes any float.
    """
    ports = {port.name: port for port in graph.inputs}
    described = {feature.name: feature for feature in features if feature.direction != "output"}
    refuse_unknown([*given, *shapes], ports)
    for port in graph.inputs:
        if port.type.dtype not in BITS or port.type.shape is None or len(port.type.shape) > _MAX_RANK:
            raise E5Error(f"the input {port.name} has the type {port.type}, which cannot be given as an array")
    chosen = {name: _given(ports[name], value, described.get(name), fp16_range) for name, value in given.items()}
    fixed = {name: _fitted_shape(name, tuple(shape), ports[name].type.shape or ()) for name, shape in shapes.items()}
    for name in fixed.keys() & chosen.keys():
        if fixed[name] != (found := chosen[name].array.shape):
            raise E5Error(f"expected the shape {shape_text(fixed[name])} for {name}, found {shape_text(found)}")
    fixed |= {name: item.array.shape for name, item in chosen.items()}
    extents = _all_shapes(graph, fixed)
    longest = max((shape[-1] for shape in extents.values() if shape), default=1)
    for name, port in ports.items():
        if name not in chosen:
            chosen[name] = _made(graph, port, extents[name], described.get(name), seed, longest)
    return {name: chosen[name] for name in ports}


def refuse_unknown(names: Iterable[str], ports: Iterable[str]) -> None:
    known = [*ports]
    for name in names:
        if name not in known:
            expected = f"one of the inputs {', '.join(known)}" if known else "no input"
            raise E5Error(f"expected {expected}, found {str(name)[:40]!r}")


def fitted(name: str, dtype: str, shape: Shape, given: Any, *, fp16_range: bool = True) -> Array:
    """Check an array, or the `.npy` file at a path, against a port, and give it the port's shape.

    Extents of 1 may be left out or added. The array keeps its own element type, whose values the port must hold.
    """
    with naming(given if isinstance(given, str | os.PathLike) else None):
        array = as_array(name, given)
        array = array.reshape(_fitted_shape(name, array.shape, shape, f"{array.dtype.name} "))
        with np.errstate(all="ignore"):
            held = array.astype(array_type("fp32" if dtype == "fp16" and not fp16_range else dtype))
            is_lost = np.isfinite(held) != np.isfinite(array) if dtype in FLOATS else held != array
        if is_lost.any():
            raise E5Error(f"expected values that {dtype} can hold for {name}, found {array[is_lost].flat[0]}")
    return array


def as_array(name: str, given: Any) -> Array:
    """An array of numbers, from anything that numpy takes for one or from the path of a `.npy` file."""
    try:
        array = read_array(given) if isinstance(given, str | os.PathLike) else np.asarray(given)
    except (TypeError, ValueError) as error:
        raise E5Error(f"expected an array of numbers for {name}: {str(error)[:120]}") from None
    if array.dtype.kind not in "biuf":
        raise E5Error(f"expected numbers for {name}, found {array.dtype.name} {shape_text(array.shape)}")
    return array


def noise(name: str, dtype: str, shape: Extents, seed: int) -> Array:
    """Values as `noise_text` describes them. They depend only on the seed and the port's name."""
    values = _generator(name, seed).random(shape, np.float32)
    if dtype in _QUANTISED:
        return np.asarray(np.floor(256 * values) + _QUANTISED[dtype], array_type(dtype))
    return np.asarray(2 * values - 1 if dtype in FLOATS else values >= 0.5, array_type(dtype))


def noise_text(dtype: str) -> str:
    """Bytes are quantised data, so they take their whole range. A wider integer may be an index or a flag."""
    if dtype in _QUANTISED:
        return f"from {_QUANTISED[dtype]} to {_QUANTISED[dtype] + 255}"
    return NOISE if dtype in FLOATS else "0 or 1"


def _generator(name: str, seed: int) -> np.random.Generator:
    return np.random.default_rng(random.Random(f"{seed}/{name}".encode(errors="replace")).getrandbits(64))


def _fitted_shape(name: str, found: Extents, wanted: Shape, what: str = "") -> Extents:
    if None not in wanted and [n for n in found if n != 1] == [n for n in wanted if n != 1]:
        return tuple(extent or 0 for extent in wanted)
    padded = (1,) * (len(wanted) - len(found)) + found
    fits = len(padded) == len(wanted) and all(want in (n, None) for n, want in zip(padded, wanted, strict=True))
    if not fits or min(padded, default=0) < 0:
        raise E5Error(f"expected numbers of the shape {shape_text(wanted)} for {name}, found {what}{shape_text(found)}")
    return padded


def _given(port: Operand, value: Any, feature: Feature | None, fp16_range: bool) -> Chosen:
    shape, note = port.type.shape or (), ""
    if feature and feature.kind == "image" and shape[-3:-2] in ((1,), (3,)):
        array = as_array(port.name, value)
        if array.ndim >= 3 and array.shape[-1] == shape[-3] != array.shape[-3]:
            # An image library gives rows, columns and then red, green and blue.
            value = np.moveaxis(array[..., ::-1] if feature.colours == "BGR" else array, -1, -3)
            note = "taken as rows of RGB pixels" if shape[-3] == 3 else ""
    return Chosen(fitted(port.name, port.type.dtype or "", shape, value, fp16_range=fp16_range), GIVEN, note)


def _all_shapes(graph: Graph, fixed: Mapping[str, Extents]) -> dict[str, Extents]:
    """Check the fixed shapes against what the model allows, and choose the other inputs' shapes to go with them."""
    flexibility = graph.function.flexibility
    for name, shape in fixed.items():
        ranges = flexibility.ranges.get(name, ())
        if any(n < low or 0 <= high < n for n, (low, high) in zip(shape, ranges, strict=False)):
            axes = (
                str(low) if low == high else f"{low} to {high}" if high >= 0 else f"{low} or more"
                for low, high in ranges
            )
            raise E5Error(f"expected a shape within [{', '.join(axes)}] for {name}, found {shape_text(shape)}")
    shapes = {**flexibility.defaults, **_stretched(flexibility, fixed), **_enumerated(flexibility, fixed), **fixed}
    for port in graph.inputs:
        declared = port.type.shape or ()
        shape = shapes.get(port.name, tuple(1 if extent is None else extent for extent in declared))
        shapes[port.name] = _fitted_shape(port.name, tuple(shape), declared)
    return {port.name: shapes[port.name] for port in graph.inputs}


def _enumerated(flexibility: Flexibility, fixed: Mapping[str, Extents]) -> Mapping[str, Extents]:
    """The listed set of shapes that the fixed ones belong to. It is empty if none of them is enumerated."""
    groups: Sequence[Mapping[str, Extents]] = ()
    earlier: list[str] = []
    for name, shape in fixed.items():
        paired = [group for group in groups if name in group]
        if not (choices := paired or [group for group in flexibility.enumerated if name in group]):
            continue
        if not (groups := [group for group in choices if group[name] == shape]):
            listed = [*dict.fromkeys(shape_text(group[name]) for group in choices)]
            listed[_SHOWN_SHAPES:] = [f"{len(listed) - _SHOWN_SHAPES} more"] if listed[_SHOWN_SHAPES:] else []
            beside = f" to go with {' and '.join(earlier)}" if paired else ""
            raise E5Error(f"expected the shape {' or '.join(listed)} for {name}{beside}, found {shape_text(shape)}")
        earlier.append(name)
    return groups[0] if groups else {}


def _stretched(flexibility: Flexibility, fixed: Mapping[str, Extents]) -> dict[str, Extents]:
    """Axes with the same range and default are taken to be one, as with token ids and their mask.

    Where several fixed axes are alike, as an image's height and width are, the one in the same place counts.
    """

    def axes(name: str) -> list[tuple[int, tuple[int, tuple[int, int]]]]:
        ranges = flexibility.ranges.get(name, ())
        defaults = flexibility.defaults.get(name, [low for low, _ in ranges])
        return [*enumerate(zip(defaults, ranges, strict=False), -len(ranges))]

    placed = {axis: n for name, shape in fixed.items() for axis, n in zip(axes(name), shape, strict=False)}
    alike = {bounds: n for (_, bounds), n in placed.items()}
    return {
        name: tuple(placed.get((place, bounds), alike.get(bounds, bounds[0])) for place, bounds in axes(name))
        for name in flexibility.ranges
    }


def _made(graph: Graph, port: Operand, shape: Extents, feature: Feature | None, seed: int, longest: int) -> Chosen:
    dtype = port.type.dtype or ""
    if (size := 16 * math.prod(extent or 1 for extent in shape)) > memory_size():
        raise LimitError(f"the input {port.name} of the shape {shape_text(shape)} needs {size_text(size)} of memory")
    default = _default(graph, port, feature)
    with np.errstate(all="ignore"):
        if default is not None:
            words = "a state that starts at zero" if port.type.name == "state" else f"optional, so all {default:g}"
            return Chosen(np.full(shape, default).astype(array_type(dtype)), DEFAULT, words)
        values, words = _seeded(port, shape, feature, seed, longest)
        return Chosen(np.asarray(values).astype(array_type(dtype), copy=False), SEEDED, words)


def _default(graph: Graph, port: Operand, feature: Feature | None) -> float | None:
    stated = graph.function.attributes.get(_DEFAULTS)
    for pair in stated.literal if stated and type(stated.literal) is tuple else ():
        if type(pair) is tuple and pair[:1] == (port.name,) and isinstance(pair[-1], int | float):
            return float(pair[-1])
    if feature and feature.optional:
        return feature.default
    return 0 if port.type.name == "state" else None


def _seeded(port: Operand, shape: Extents, feature: Feature | None, seed: int, longest: int) -> tuple[Array, str]:
    """Values that suit what the program does with the port, or else what its name suggests."""
    name, dtype, generator = port.name.lower(), port.type.dtype or "", _generator(port.name, seed)
    is_float, rows, last = dtype in FLOATS, _table_rows(port), shape[-1] if shape else 1
    if feature and feature.kind == "image":
        return generator.integers(0, 256, shape, np.uint8), "pixels from 0 to 255"
    uses = {(node.kind, parameter) for node, parameter in _uses(port, _MOVES)}
    if "mask" in name or ("scaled_dot_product_attention", "attn_mask") in uses:
        if is_float and any(kind in ("add", "scaled_dot_product_attention") for kind, _ in uses):
            return np.zeros(shape), "an additive mask of zeros"
        # With both values in each row, no row is wholly masked, whichever of the two means padding.
        row = np.arange(last) < last - max(last // 4, 1 if last > 1 else 0)
        return np.broadcast_to(row, shape), "a mask of ones, with zeros in its last quarter"
    if not is_float and "position" in name:
        return (np.arange(math.prod(shape)) % min(last, rows or last)).reshape(shape), "positions from 0"
    if rows:
        return generator.integers(0, rows, shape), f"indices below {rows:,}"
    if not is_float and {"len", "lens", "length", "lengths"} & {*name.split("_")}:
        return np.full(shape, min(longest, _exact_below(dtype) - 1)), "the length of the longest input"
    if is_float and uses & _NEEDS_POSITIVE:
        return 0.25 + 0.75 * generator.random(shape, np.float32), "from 0.25 to 1, since it must be positive"
    return noise(port.name, dtype, shape, seed), noise_text(dtype)


def _uses(port: Operand, through: frozenset[str]) -> Iterator[tuple[Node, str]]:
    """Each operation and parameter that the port's values reach, directly or through operations of the given kinds."""
    pending, seen = [port], {port}
    while pending:
        operand = pending.pop()
        for node in operand.users:
            yield from ((node, parameter) for parameter, given in node.arguments.items() if operand in given)
            if node.kind in through:
                pending += [output for output in node.outputs if output not in seen]
                seen.update(node.outputs)


def _table_rows(port: Operand) -> int | None:
    """If the port's values are indices into tables, the number of rows of the smallest one."""
    through, rows = _MOVES if port.type.dtype in FLOATS else _MOVES_INDICES, []
    uses = [*_uses(port, through)]
    for node, parameter in uses:
        table, axis = node.argument("x"), _written_integer(node.argument("axis"))
        if parameter == "indices" and node.kind in ("gather", "gather_along_axis") and table:
            shape = table.type.shape or ()
            rows.append(shape[axis] if -len(shape) <= axis < len(shape) else None)
        elif parameter == "indices" and node.kind == "one_hot":
            rows.append(_written_integer(node.argument("one_hot_vector_size")))
    if not (known := [extent for extent in rows if extent and extent > 0]):
        return None
    # An `add` that does not wrap negative indices is an offset, which needs room in the table.
    has_offset = any(user.kind != "select" for node, _ in uses if node.kind == "add" for user in _users(node))
    return min(-(-min(known) // 2) if has_offset else min(known), _exact_below(port.type.dtype or ""))


def _users(node: Node) -> Iterator[Node]:
    return (user for output in node.outputs for user in output.users)


def _written_integer(operand: Operand | None) -> int:
    """The value of a scalar constant, or 0, which is also the default axis of a gather."""
    literal = getattr(operand and operand.constant, "literal", 0)
    return literal if type(literal) is int else 0


def _exact_below(dtype: str) -> int:
    """The bound below which the type holds every whole number from 0 exactly."""
    if dtype in FLOATS:
        return 1 << int(np.finfo(array_type(dtype)).nmant) + 1
    return 2 if dtype == "bool" else 1 << min(BITS[dtype] - (0 if dtype.startswith("u") else 1), 62)
