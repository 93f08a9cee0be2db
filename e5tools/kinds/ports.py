"""The ports of a program: as it was compiled, for `correlate`, and as its callers see them, for `diff`."""

from __future__ import annotations

from collections.abc import Iterable, Mapping
from typing import NamedTuple

from e5tools.core.standing import TESTED
from e5tools.core.text import shape_text
from e5tools.kinds.padding import TensorLayout
from e5tools.mil.description import SYSTEMS, Description, Feature, paired_shapes


class CompiledPort(NamedTuple):
    name: str
    direction: str
    tensor: TensorLayout
    standing: str = TESTED
    """How sure we are that this is a port of this name and direction."""
    dtype_standing: str = TESTED
    layout_standing: str = TESTED
    """How sure we are that its strides must fit its shape and its size."""


class Port(NamedTuple):
    dtype: str | None
    shape: tuple[int | None, ...] | None
    layout: str = ""
    """Whatever else a caller must match, such as strides."""
    ranges: tuple[tuple[int, int], ...] | None = None
    """The least and the greatest extent of each axis. A negative greatest means that there is none."""
    default: tuple[int, ...] | None = None
    passed_as: str | None = None
    """How a caller passes it, such as `RGB image`. Empty for an array of its own type, and None if that is unknown."""
    optional: bool = False


class Signature(NamedTuple):
    """What the caller of a function relies on."""

    ports: dict[tuple[str, str], Port]
    """The ports by direction and name."""
    opset: str | None = None
    enumerated: tuple[Mapping[str, tuple[int, ...]], ...] = ()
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


def described_signatures(description: Description) -> dict[str, Signature]:
    """The interface of a model by its description alone. That is all that a pipeline or an older network states."""
    system = SYSTEMS.get(description.specification or 0)
    opset = f"ios{system[0]}" if system else f"specification {description.specification}"
    signatures = {}
    for name, features in description.functions.items():
        ports = {(feature.direction, feature.name): _described_port(feature) for feature in features}
        listed = {feature.name: feature.enumerated for feature in features if feature.enumerated}
        signatures[name] = Signature(ports, opset, paired_shapes(listed), name == description.default_function)
    return signatures


def _described_port(feature: Feature) -> Port:
    shape: tuple[int | None, ...] | None = feature.shape or None
    if feature.ranges:
        shape = tuple(low if low == high else None for low, high in feature.ranges)
    elif feature.enumerated:
        shape = tuple(axis[0] if len(set(axis)) == 1 else None for axis in zip(*feature.enumerated, strict=False))
    layout = "" if feature.kind in ("array", "image") else feature.kind
    how = feature.passed_as(feature.dtype)
    return Port(feature.dtype, shape, layout, feature.ranges or None, feature.shape or None, how, feature.optional)
