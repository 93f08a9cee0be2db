"""Pairs the ports of a compiled program with its source's, and compares their types, shapes and strides."""

from __future__ import annotations

import functools
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace

from e5tools.commands.correlate.stated import Range, StatedPort
from e5tools.core.display import Result
from e5tools.core.standing import STANDINGS, TESTED, UNKNOWN, is_certain
from e5tools.core.text import shape_text
from e5tools.kinds.padding import TensorLayout, padding_of
from e5tools.kinds.ports import CompiledPort

Axes = tuple[int | None, ...]
"""The source's axis for each compiled one, or None for an extent of 1 that only pads the rank."""

_MAX_RANK = 32


def _allows(limits: Range, extent: int | None) -> bool:
    """Whether the extent fits. How an E5 stores a flexible one is unknown, so a zero or unknown extent always fits."""
    return not extent or (limits[0] <= extent and (limits[1] is None or extent <= limits[1]))


def map_axes(form: Sequence[Range], shape: Sequence[int | None]) -> Axes | None:
    """Pair the axes, or give None if `shape` is not of that form. The higher rank may have extra extents of 1.

    Where that leaves a choice the innermost axes are paired, as they are in broadcasting.
    """
    if len(form) == len(shape):
        return tuple(range(len(shape))) if all(map(_allows, form, shape)) else None
    if max(len(form), len(shape)) > _MAX_RANK:
        return None

    @functools.cache
    def solve(stated: int, compiled: int) -> Axes | None:
        """The mapping of the first `compiled` axes onto the first `stated`."""
        if not stated and not compiled:
            return ()
        paired = stated and compiled and _allows(form[stated - 1], shape[compiled - 1])
        if paired and (outer := solve(stated - 1, compiled - 1)) is not None:
            return (*outer, stated - 1)
        if compiled > stated and shape[compiled - 1] == 1 and (outer := solve(stated, compiled - 1)) is not None:
            return (*outer, None)
        return solve(stated - 1, compiled) if stated > compiled and _allows(form[stated - 1], 1) else None

    return solve(len(form), len(shape))


def inner_axes(axes: Axes, strides: Sequence[int], axis: int) -> tuple[int, ...]:
    """The source's axes that one step along `axis` passes over, and which therefore make its stride."""
    return tuple(
        source
        for other, (source, stride) in enumerate(zip(axes, strides, strict=False))
        if source is not None and (abs(stride), -other) < (abs(strides[axis]), -axis)
    )


def forms_text(forms: Sequence[Sequence[Range]]) -> str:
    def axis(limits: Range) -> str:
        low, high = limits
        return str(low) if low == high else "?" if limits == (0, None) else f"{low}..{'' if high is None else high}"

    listed = [f"[{', '.join(map(axis, form))}]" for form in forms]
    return " or ".join(listed) if len(listed) <= 4 else f"{', '.join(listed[:3])} or {len(listed) - 3} others"


@dataclass(frozen=True)
class AxisMatch:
    extent: int | None
    stride: int | None
    source_axis: int | None
    """This is None for an extent of 1 that only pads the rank."""
    stride_from: tuple[int, ...]
    """The source's axes whose extents make this stride."""


@dataclass(frozen=True)
class PortMatch(Result):
    function: str
    name: str
    direction: str
    status: str
    """`match`, `padded`, `mismatch`, `missing` (only in the source), `extra`, or `undecided`: it would be one of
    the last three if a guess about the format were right."""
    matched_by: str | None = None
    """`name` or `position`."""
    source_name: str | None = None
    source_dtype: str | None = None
    source_shape: tuple[int | None, ...] | None = None
    dtype: str | None = None
    shape: tuple[int | None, ...] | None = None
    strides: tuple[int, ...] | None = None
    size: int | None = None
    axes: tuple[AxisMatch, ...] = ()
    padding: str | None = None
    problems: tuple[str, ...] = ()
    notes: tuple[str, ...] = ()
    standing: str = TESTED
    """The standing of the facts behind its status."""

    @property
    def ok(self) -> bool:
        return self.status in ("match", "padded", "undecided")


def _judged(port: PortMatch, status: str, problems: Sequence[tuple[str, str]]) -> PortMatch:
    """Give a port its status. Each problem has a standing, and one that rests on a guess does not fail the port."""
    sure = tuple(message for message, standing in problems if is_certain(standing))
    doubts = (f"{message} (standing: {standing})" for message, standing in problems if not is_certain(standing))
    standing = min((standing for _, standing in problems), key=STANDINGS.index)
    # The status alone says that a port is missing or extra.
    said = sure if status == "mismatch" else ()
    notes = (*port.notes, *doubts)
    return replace(port, status=status if sure else "undecided", problems=said, notes=notes, standing=standing)


def match_ports(function: str, compiled: Sequence[CompiledPort], stated: Sequence[StatedPort]) -> Iterator[PortMatch]:
    partners: dict[int, int] = {}
    keys: tuple[Callable[[CompiledPort | StatedPort], object], ...] = (
        lambda port: (port.name, port.direction),
        lambda port: (_bare(port.name), port.direction),
        lambda port: _bare(port.name),
    )
    for key in keys:
        taken = set(partners.values())
        free = {key(port): index for index, port in reversed(list(enumerate(stated))) if index not in taken}
        for index, port in enumerate(compiled):
            if index not in partners and key(port) in free:
                partners[index] = free.pop(key(port))
    # A state may be listed among the inputs and again among the outputs.
    states = {port.name: index for index, port in enumerate(stated) if port.direction == "inout"}
    partners = {index: states[port.name] for index, port in enumerate(compiled) if port.name in states} | partners
    results = {index: _compare(function, compiled[index], stated[other]) for index, other in partners.items()}
    _require_one_set(results, {index: stated[other] for index, other in partners.items()})

    taken = set(partners.values())
    for direction in dict.fromkeys(port.direction for port in compiled):
        ours = [i for i, port in enumerate(compiled) if port.direction == direction and i not in partners]
        theirs = [i for i, port in enumerate(stated) if port.direction == direction and i not in taken]
        for index, other in zip(ours, theirs, strict=False):
            result = _compare(function, compiled[index], stated[other])
            if result.status in ("match", "padded") and result.dtype and result.shape is not None:
                results[index] = replace(result, matched_by="position")
                taken.add(other)

    for index, port in enumerate(compiled):
        extra = [("it is not in the source", port.standing)]
        yield results.get(index) or _judged(compiled_side(function, port, ""), "extra", extra)
    # An alias may stand for a port under another name, and how a state is listed is unknown.
    unpaired = {port.direction: port.standing for index, port in enumerate(compiled) if index not in results}
    for index, source in enumerate(stated):
        if index not in taken:
            name = source.name
            standing = UNKNOWN if source.direction == "inout" else unpaired.get(source.direction, TESTED)
            absent = PortMatch(function, name, source.direction, "", None, name, source.dtype, source.shape)
            yield _judged(absent, "missing", [("it is only in the source", standing)])


def _require_one_set(results: dict[int, PortMatch], sources: dict[int, StatedPort]) -> None:
    """Require that the shapes of all inputs come from the same set of enumerated shapes."""
    shared: set[int] | None = None
    for index, result in sorted(results.items()):
        own = {number for number, form in sources[index].groups if map_axes(form, result.shape or ()) is not None}
        if result.ok and own:
            if shared is None or shared & own:
                shared = own if shared is None else shared & own
            else:
                problem = "the source allows its shape, but not together with those of the inputs before it"
                results[index] = _judged(result, "mismatch", [(problem, TESTED)])


def _bare(name: str) -> str:
    return name.removesuffix("@output")


def compiled_side(function: str, port: CompiledPort, status: str) -> PortMatch:
    tensor, padding = port.tensor, padding_of(port.tensor)
    shape = None if tensor.shape is None else tuple(tensor.shape)
    strides = None if tensor.strides is None else tuple(tensor.strides)
    return PortMatch(
        function, port.name, port.direction, status,
        dtype=tensor.dtype, shape=shape, strides=strides, size=tensor.size, padding=padding.advice if padding else None,
    )  # fmt: skip


def _compare(function: str, port: CompiledPort, source: StatedPort) -> PortMatch:
    side = compiled_side(function, port, "match")
    problems: list[tuple[str, str]] = []
    notes = []
    # Where a state is kept has not been seen in a real file, so any direction is taken for one.
    if port.direction != source.direction and source.direction != "inout":
        problems.append((f"it is an {port.direction}, but an {source.direction} in the source", port.standing))
    if side.shape is None:
        notes.append("its descriptor is not a tensor's, so type and shape are not compared")
    elif side.dtype is None:
        notes.append("its element type is unknown, and is not compared")
    elif source.dtype == "bool" and side.dtype in ("uint8", "int8"):
        notes.append(f"no code for bool is known, so {side.dtype} is taken for it")
    elif source.dtype not in (None, side.dtype):
        standing = UNKNOWN if source.dtype == "bool" else port.dtype_standing  # a bool may be stored as any type
        problems.append((f"its type is {side.dtype}, but the source says {source.dtype}", standing))
    axes: tuple[AxisMatch, ...] = ()
    if side.shape is not None and source.allowed:
        mapping = next((m for form in source.allowed if (m := map_axes(form, side.shape)) is not None), None)
        differs = f"its shape is {shape_text(side.shape)}, but the source says {forms_text(source.allowed)}"
        if mapping is None:
            problems.append((differs, TESTED if side.shape else UNKNOWN))  # no extents may mean flexible ones
        elif not all(side.shape) and all(source.shape or ()) and len(source.allowed) == 1:
            problems.append((differs, UNKNOWN))
        elif len(side.shape) == len(side.strides or ()) <= 64:
            strides = side.strides or ()
            axes = tuple(
                AxisMatch(extent, strides[axis], mapping[axis], inner_axes(mapping, strides, axis))
                for axis, extent in enumerate(side.shape)
            )
    problems += [(problem, port.layout_standing) for problem in _stride_problems(port.tensor, source, axes)]
    result = replace(
        side,
        status="padded" if side.padding else "match",
        matched_by="name",
        source_name=source.name,
        source_dtype=source.dtype,
        source_shape=source.shape,
        axes=axes,
        notes=tuple(notes),
    )
    return _judged(result, "mismatch", problems) if problems else result


def _stride_problems(tensor: TensorLayout, source: StatedPort, axes: Sequence[AxisMatch]) -> Iterator[str]:
    strides, padding = tensor.strides or (), padding_of(tensor)
    if tensor.shape is not None and len(tensor.shape) != len(strides):
        yield f"it has {len(tensor.shape)} extents but {len(strides)} strides"
    stated = dict(enumerate(source.strides or ()))
    for index, axis in enumerate(axes):
        wanted = None if axis.source_axis is None else stated.get(axis.source_axis)
        # The stride of an axis of extent 1 is never applied, but that of rows shows their padding all the same.
        if wanted not in (None, axis.stride) and (axis.extent != 1 or index == len(axes) - 2):
            yield f"its stride {index} is {axis.stride}, but the source says {wanted}"
    if padding and padding.reach > (tensor.size or 0):
        yield f"its strides need {padding.reach} bytes, but its size is {tensor.size}"
    elif padding and padding.overlaps and 0 not in strides:
        yield "its strides make its elements overlap"
