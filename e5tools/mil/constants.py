"""A MIL constant as the tree of `constexpr_*` steps that makes it from stored values. No data is read here.

The operations' meanings agree with coremltools' definitions for ios16 and ios18 (BSD-3-Clause).
"""

from __future__ import annotations

import math
from collections.abc import Iterator, Mapping, Sequence
from typing import Any, NamedTuple

from e5tools.core.errors import E5Error, FormatError
from e5tools.core.text import shape_text
from e5tools.mil.dtypes import BITS
from e5tools.mil.program import Blob, Extents, Type, Value

PREFIX = "constexpr_"
_MAX_RANK = 15
"""Decompression splits each axis into two, and numpy 1 allows only 32 axes."""


class Step(NamedTuple):
    """One output of a `constexpr_*` operation."""

    type: Type
    kind: str
    """The operation's kind, without `constexpr_`."""
    operands: Mapping[str, Constant]
    output: int = 0


Constant = Value | Step


def walk(constant: Constant) -> Iterator[Constant]:
    """The constant, and all the parts that it is made from."""
    yield constant
    if isinstance(constant, Step):
        for key in sorted(constant.operands):
            yield from walk(constant.operands[key])


def elements(literal: Any) -> Iterator[Any]:
    """The elements of a literal in order, however it is nested."""
    if isinstance(literal, str) or not isinstance(literal, Sequence):
        yield literal
    elif isinstance(literal, tuple):
        for item in literal:
            yield from elements(item)
    else:
        yield from literal


def literal_length(literal: Any) -> int:
    """The number of elements in a literal, however it is nested."""
    if isinstance(literal, tuple):
        return sum(map(literal_length, literal))
    return len(literal) if isinstance(literal, Sequence) and not isinstance(literal, str) else 1


def extents(constant: Constant) -> Extents:
    """Its declared shape, which must be fixed."""
    shape = constant.type.shape
    if shape is None or None in shape or len(shape) > _MAX_RANK or constant.type.dtype not in BITS:
        raise E5Error(f"expected numbers in a fixed shape of at most {_MAX_RANK} axes, found {constant.type}")
    return tuple(extent or 0 for extent in shape)


def encoding(constant: Constant) -> tuple[str, int | None]:
    """A word for each step of a constant, and the bits of one stored index or quantised value."""
    words, widths = [], []
    for step in walk(constant):
        if not isinstance(step, Step) or step.kind == "cast":
            continue
        stored = next((step.operands[key] for key in _STORED if key in step.operands), None)
        bits = BITS.get(stored.type.dtype or "") if isinstance(stored, Value) else None
        word = FORMS[step.kind].word if step.kind in FORMS else step.kind
        if word == "palette":
            bits = _packed_bits(step) if "shape" in step.operands else bits
            word += f" {bits}-bit" if bits else ""
        words.append(word)
        widths += [bits] if bits and word != "sparse" else []
    return " + ".join(dict.fromkeys(words)) or "dense", next(iter(widths), None)


def _packed_bits(step: Step) -> int | None:
    """The width of a packed index. Under ios16 it follows from the length of the table."""
    shape = step.operands["lut"].type.shape if "lut" in step.operands else None
    return {(1 << bits,): bits for bits in range(1, 9)}.get(shape)  # type: ignore[arg-type]


def validate(constant: Constant) -> None:
    """Raise unless its stored values, as they are declared, make exactly its declared shape."""
    count = math.prod(shape := extents(constant))
    if isinstance(constant, Value):
        if not isinstance(constant.literal, Blob) and (found := literal_length(constant.literal)) != count:
            raise FormatError(f"expected {count:,} values for {constant.type}, found {found:,}")
        return
    if constant.kind not in FORMS:
        raise E5Error(f"{PREFIX}{constant.kind} is not an operation that e5tools can decompress")
    form = FORMS[constant.kind]
    if constant.output >= form.outputs:
        raise FormatError(f"expected {form.outputs} outputs at most of {PREFIX}{constant.kind}, found more")
    for key in form.required:
        if key not in constant.operands:
            raise FormatError(f"expected a constant `{key}` in {PREFIX}{constant.kind}, found none")
    for key, operand in constant.operands.items():
        if key not in (*form.required, *form.optional):
            raise E5Error(f"{PREFIX}{constant.kind} has the operand `{key}`, whose meaning is not known")
        validate(operand)
    made = _made(constant)
    # How many values a mask keeps is known only from its data.
    if shape != made and not (constant.output == 1 and len(shape) == 1 and count <= math.prod(made)):
        raise FormatError(f"expected data for the shape {shape_text(shape)}, found data for {shape_text(made)}")


def _made(step: Step) -> Extents:
    """The shape of the dense tensor that a step's operands describe."""
    first = extents(step.operands[FORMS[step.kind].required[0]])
    if "shape" in step.operands:
        shape = _integers(step, "shape")
        bits = _packed_bits(step) if step.kind == "lut_to_dense" else 1
        if bits is None:
            raise FormatError(f"expected a `lut` of 2 to 256 entries, a power of 2, found {step.operands['lut'].type}")
        packed, needed = step.operands[FORMS[step.kind].required[0]].type, (math.prod(shape) * bits + 7) // 8
        if packed.dtype != "uint8" or math.prod(first) != needed:
            raise FormatError(f"expected {needed:,} packed bytes for the shape {shape_text(shape)}, found {packed}")
        return shape
    if "lut" in step.operands:
        lut, indices = extents(step.operands["lut"]), step.operands.get("indices_nonzero_data")
        if not ((of := (indices or step.operands["indices"]).type).dtype or "").startswith("uint"):
            raise FormatError(f"expected unsigned indices, found {of}")
        if len(lut) != len(first) + 2 or not _divides(lut[:-2], first) or 0 in lut:
            raise FormatError(f"expected a `lut` whose groups divide {shape_text(first)}, found {shape_text(lut)}")
        along = axis(step, "vector_axis", len(first)) if lut[-1] > 1 else None
        return tuple(extent * lut[-1] if index == along else extent for index, extent in enumerate(first))
    if "scale" in step.operands:
        grids(step)
    return first


def grids(step: Step) -> dict[str, Extents]:
    """For a step's scale and its offset or zero point: the number of blocks along each axis of the data."""
    shape, found = extents(step.operands[FORMS[step.kind].required[0]]), {}
    for key in sorted(step.operands.keys() & {"scale", "offset", "zero_point"}):
        grid = own = extents(step.operands[key])
        if math.prod(own) == 1:
            grid = (1,) * len(shape)
        elif len(own) == 1 != len(shape) and step.kind == "affine_dequantize":
            along = axis(step, "axis", len(shape))
            grid = tuple(own[0] if index == along else 1 for index in range(len(shape)))
        if len(grid) != len(shape) or not _divides(grid, shape):
            raise FormatError(f"expected a `{key}` whose blocks divide {shape_text(shape)}, found {shape_text(own)}")
        found[key] = grid
    if any(len(set(blocks) - {1}) > 1 for blocks in zip(*found.values(), strict=True)):
        raise FormatError(f"expected the same blocks in {' and '.join(found)}, found different ones")
    return found


def axis(step: Step, key: str, rank: int) -> int:
    """The axis that an operand names, counted from the front."""
    found = _integers(step, key) if key in step.operands else ()
    if len(found) != 1 or not -rank <= found[0] < rank:
        raise FormatError(f"expected `{key}` to be one of {rank} axes, found {found[0] if found else 'none'}")
    return found[0] % rank


def _integers(step: Step, key: str) -> Extents:
    operand = step.operands[key]
    found = tuple(elements(operand.literal)) if isinstance(operand, Value) else (None,)
    if not all(type(item) is int for item in found):
        raise E5Error(f"expected `{key}` to be integers written in the program, found {operand.type}")
    return found


def _divides(grid: Extents, shape: Extents) -> bool:
    return all(blocks > 0 and extent % blocks == 0 for blocks, extent in zip(grid, shape, strict=True))


class _Form(NamedTuple):
    word: str
    required: tuple[str, ...]
    """The required parameters. The first has the result's shape, unless it is packed or its indices name vectors."""
    optional: tuple[str, ...] = ()
    outputs: int = 1


_STORED = ("quantized_data", "data", "indices", "indices_nonzero_data", "nonzero_data")
# `shape` marks the ios16 form of an operation, whose indices or mask are packed into bytes.
FORMS = {
    "cast": _Form("dense", ("source_val",)),
    "affine_dequantize": _Form("affine", ("quantized_data", "scale"), ("zero_point", "axis")),
    "blockwise_shift_scale": _Form("blockwise", ("data", "scale"), ("offset",)),
    "lut_to_dense": _Form("palette", ("indices", "lut"), ("shape", "vector_axis")),
    "sparse_to_dense": _Form("sparse", ("mask", "nonzero_data"), ("shape",)),
    "lut_to_sparse": _Form("palette", ("indices_mask", "indices_nonzero_data", "lut"), ("vector_axis",), 2),
    "sparse_blockwise_shift_scale": _Form("blockwise", ("data_mask", "nonzero_data", "scale"), ("offset",), 2),
}
