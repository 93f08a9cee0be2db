"""The interface of a program, as a kind of file states it for `diff`."""

from __future__ import annotations

from collections.abc import Iterable
from typing import NamedTuple

from e5tools.analysis.kinds import CompiledPort
from e5tools.text import shape_text


class Port(NamedTuple):
    dtype: str | None
    shape: tuple[int | None, ...] | None
    layout: str = ""
    """Whatever else a caller must match, such as strides."""
    ranges: tuple[tuple[int, int], ...] | None = None
    """The least and the greatest extent of each axis. A negative greatest means that there is none."""
    default: tuple[int, ...] | None = None
    passed_as: str | None = None
    """Such as `RGB image`, or empty for an array of its own type. None where the file does not say."""
    optional: bool = False


class Signature(NamedTuple):
    """What the caller of a function relies on."""

    ports: dict[tuple[str, str], Port]
    """By direction and name."""
    opset: str | None = None
    enumerated: tuple[dict[str, tuple[int, ...]], ...] = ()
    """The sets of input shapes that it takes, if it lists them."""
    is_default: bool = False
    """Whether it serves a caller who names no function."""


def compiled_signature(ports: Iterable[CompiledPort]) -> Signature:
    found = {}
    for port in ports:
        tensor = port.tensor
        shape = None if tensor.shape is None else tuple(tensor.shape)
        strides = f"strides {shape_text(tensor.strides)}" if tensor.strides else ""
        found[port.direction, port.name] = Port(tensor.dtype, shape, strides)
    return Signature(found)
