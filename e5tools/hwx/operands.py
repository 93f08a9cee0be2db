"""Where a task's sources and its result lie: their place, type, shape and strides."""

from __future__ import annotations

import math
from collections.abc import Iterator
from dataclasses import dataclass, field, replace

from e5tools.core.frozen import NOT_IN_JSON
from e5tools.hwx.descriptors import CONSTANTS_SLOT, SCRATCH_SLOT, Descriptor, kernel_slot, shares_of
from e5tools.hwx.registers import Values

Shape = tuple[int | None, ...]

ITEM_SIZES = {"fp16": 2, "int8": 1, "uint8": 1, "fp32": 4}
_FORMAT_FIELDS = {"source": "input_format", "second_source": "second_input_format", "destination": "output_format"}
_L2_NAMES = {"source": "l2_source", "second_source": "l2_second_source", "destination": "l2_result"}
_AXES = ("group", "channel", "depth", "row")
_BROADCAST_BITS = {"channel": 8, "depth": 4, "row": 2, "column": 1}
_CODE_FIELDS = ("type_code", "format_mode", "truncate", "shift", "memory_format")
_DMA_TYPES = {0x2031: "fp16", 0x3211: "fp16", 0x1000: "int8", 0x3103: "fp32"}
"""The element type in memory, by the low half of a DMA's format word. 0x3211 is H18's."""
_H13_SECOND_SOURCE = 0x2030
"""How H13 may write fp16 for a second source."""
_STAYS_IN_L2 = 1

OPERAND_FIELDS = (
    "groups",
    *_FORMAT_FIELDS.values(),
    *(f"{side}_{axis}" for side in ("input", "output") for axis in ("channels", "depth", "height", "width")),
    *(f"{role}_{name}" for role in _L2_NAMES for name in ("enable", "offset", "offset_high", *_CODE_FIELDS)),
    *(f"{prefix}_{name}" for prefix in _L2_NAMES.values() for name in ("base", "type")),
    *(f"{prefix}_{axis}_stride" for prefix in (*_L2_NAMES, *_L2_NAMES.values()) for axis in _AXES),
    *(f"{role}_interleave" for role in _L2_NAMES),
)
"""The fields that this module accounts for."""


@dataclass(frozen=True, slots=True)
class Operand:
    role: str
    """`source`, `second_source`, `kernel` (weights that an earlier task computed) or `destination`."""
    place: str
    """`port`, `scratch`, `L2`, `constants`, `slot <n>` or `unknown`."""
    port: str | None
    offset: int
    """The byte at which it starts in its place."""
    shape: tuple[int, ...] | None
    """The extents as they are stored: groups or batch, C, H, W. A depth would come after C."""
    dtype: str | None = None
    strides: tuple[int, ...] | None = None
    """The step in bytes along each axis. A kernel has none, since it is packed."""
    interleave: int = 1
    """How many channels alternate within a row. The channel stride then leads from one such set to the next."""
    transposed: bool = False
    """Whether the task swaps C and W as it reads or writes it."""
    l2_copy: Operand | None = None
    """Where the same data also stays in L2, for later tasks."""
    writers: tuple[int, ...] = ()
    """The earlier tasks that last wrote the bytes that it reads."""
    slot: int | None = field(default=None, repr=False, metadata=NOT_IN_JSON)

    def lanes(self) -> Iterator[tuple[slice, int, tuple[int, ...], tuple[int, ...]]]:
        """The plain strided arrays that make it up: the channels, offset, shape and strides of each."""
        if self.shape and self.strides:
            groups, channels, *inner = self.shape
            for lane in range(min(self.interleave, channels)):
                shape = groups, len(range(lane, channels, self.interleave)), *inner
                start = self.offset + lane * self.item_size
                yield slice(lane, None, self.interleave), start, shape, self.strides

    @property
    def item_size(self) -> int:
        return ITEM_SIZES.get(self.dtype or "", 1)

    @property
    def end(self) -> int:
        """The offset after its last byte."""
        lasts = (
            start + sum((extent - 1) * stride for extent, stride in zip(shape, strides, strict=True))
            for _, start, shape, strides in self.lanes()
        )
        return max(lasts, default=self.offset) + self.item_size

    @property
    def overlaps(self) -> bool:
        """Whether its strides leave too little room for its elements."""
        return math.prod(self.shape or ()) * self.item_size > self.end - self.offset


def extents_of(values: Values, side: str) -> Shape:
    """The groups, channels, height and width of the `input` or the `output`, with a depth if there is one."""
    groups = 1 if (count := values.get("groups")) is None else count
    channels, depth, height, width = (values.get(f"{side}_{axis}") for axis in ("channels", "depth", "height", "width"))
    return (groups, channels, height, width) if depth in (None, 1) else (groups, channels, depth, height, width)


def _roles(values: Values) -> tuple[str, ...]:
    has_second = values.label("task_type") in ("two sources", "offset and gain", "reduction of two")
    return tuple(_L2_NAMES) if has_second else ("source", "destination")


def _uses_dma(task: Descriptor, values: Values, role: str) -> bool:
    """Whether the operand's DMA is on. A task may name a slot and leave its DMA off; the operand then lies in L2."""
    enable = values.get(f"{role}_enable")
    return role in task.slots if enable is None else bool(enable)


def _dma_format(task: Descriptor, values: Values, role: str) -> int | None:
    fields = values.registers.fields
    field = fields.get(f"{role}_format_mode") or fields.get(f"{role}_type_code")
    return values.words.get(field.address) if field and _uses_dma(task, values, role) else None


def _type_in_memory(task: Descriptor, values: Values, role: str) -> str | None:
    """An operand's type in its slot, or None if that contradicts the engine's. A DMA converts fp32 to and from fp16."""
    dtype, word = values.label(_FORMAT_FIELDS[role]), _dma_format(task, values, role)
    if word is None:
        return dtype
    is_short_form = word & 0xFFFF == _H13_SECOND_SOURCE and role == "second_source"
    stated = "fp16" if is_short_form else _DMA_TYPES.get(word & 0xFFFF)
    return stated if stated == dtype or (stated, dtype) == ("fp32", "fp16") else None


def format_problems(task: Descriptor, values: Values) -> Iterator[str]:
    """The settings of element types that no sample explains. int8 has been seen only on the planar engine."""
    for role in _roles(values):
        dtype = values.label(_FORMAT_FIELDS[role])
        if dtype != "fp16" and (dtype != "int8" or values.label("task_type") == "neural"):
            yield values.setting(_FORMAT_FIELDS[role])
        if (word := _dma_format(task, values, role)) is not None and not _type_in_memory(task, values, role):
            yield f"{role}_format={word:#x}"


def operands_of(task: Descriptor, values: Values, *, merge_groups: bool) -> list[Operand]:
    """The sources, and last the destination. With `merge_groups`, a convolution's groups are counted as channels."""
    operands = [_operand(task, values, role) for role in _roles(values)]
    return [*map(_merged, operands)] if merge_groups else operands


def _operand(task: Descriptor, values: Values, role: str) -> Operand:
    transposed, axes = _stored_axes(values, role)
    extents = tuple(extent for extent in axes.values() if extent)
    shape, l2_name = extents if len(extents) == len(axes) else None, _L2_NAMES[role]

    def placed(slot: int | None, offset: int, dtype: str | None) -> Operand:
        """The operand in a slot, or without one in L2."""
        prefix, strides, interleave = l2_name if slot is None else role, None, 1
        if shape and dtype:
            interleave = 1 if slot is None else values.get(f"{role}_interleave") or 1
            outer = [values.get(f"{prefix}_{axis}_stride") or 0 for axis in _AXES if axis in axes]
            strides = *outer, ITEM_SIZES.get(dtype, 1) * interleave
        return Operand(role, *_place(task, slot), offset, shape, dtype, strides, interleave, transposed, slot=slot)

    dtype, base, uses_dma = (
        values.label(_FORMAT_FIELDS[role]),
        values.get(f"{l2_name}_base"),
        _uses_dma(task, values, role),
    )
    if not uses_dma and base is not None:
        return placed(None, base, dtype)
    if not uses_dma or role not in task.slots:
        return Operand(role, "unknown", None, 0, shape, dtype, transposed=transposed)
    offset = (values.get(f"{role}_offset") or 0) + ((values.get(f"{role}_offset_high") or 0) << 32)
    operand = placed(task.slots[role], offset, _type_in_memory(task, values, role) or dtype)
    # With any other type, the L2 registers describe a buffer through which the data only passes.
    # They also do for some results of this type, whose strides in L2 leave no room for the whole.
    if values.get(f"{l2_name}_type") == _STAYS_IN_L2 and base is not None:
        copy = placed(None, base, dtype)
        return operand if copy.overlaps else replace(operand, l2_copy=copy)
    return operand


def _stored_axes(values: Values, role: str) -> tuple[bool, dict[str, int | None]]:
    """Whether an operand is stored transposed, and the stored extent of each axis."""
    engine, extents = values.label("task_type"), extents_of(values, "output" if role == "destination" else "input")
    names = [name for name in (*_AXES, "column") if name != "depth" or len(extents) > 4]
    axes = dict(zip(names, extents, strict=True))
    if role != "destination":
        transposed, spread = values.get(f"{role}_transposed"), values.get(f"{role}_broadcast") or 0
        axes |= {name: 1 for name in names if spread & _BROADCAST_BITS.get(name, 0)}
        if (engine, role) == ("offset and gain", "second_source"):
            axes |= dict.fromkeys(names[2:], 1) | {"row": 2}  # The offsets are in row 0, and the gains in row 1.
    elif engine == "neural":
        transposed = values.get("output_transposed")
        for name, step in (("row", "output_step_y"), ("column", "output_step_x")):
            axes[name] = (axes[name] or 0) * (values.get(step) or 1)
    else:
        transposed = values.get("planar_output_transposed")
        axes |= dict.fromkeys(names[2:], 1) if engine and engine.startswith("reduction") else {}
    if transposed:
        axes["channel"], axes["column"] = axes["column"], axes["channel"]
    return bool(transposed), axes


def _merged(operand: Operand) -> Operand:
    if operand.shape is None or operand.strides is None or operand.transposed or operand.interleave > 1:
        return operand
    (groups, channels, *inner), (group_stride, channel_stride, *rest) = operand.shape, operand.strides
    channel_stride = group_stride if channels == 1 else channel_stride
    if group_stride != channels * channel_stride:
        return operand
    return replace(
        operand, shape=(1, groups * channels, *inner), strides=(groups * group_stride, channel_stride, *rest)
    )


def _place(task: Descriptor, slot: int | None) -> tuple[str, str | None]:
    """What a slot leads to, and the name of its port if it has one."""
    if slot is None:
        return "L2", None
    if port := task.procedure.ports.get(slot):
        return "port", port.name
    if slot == CONSTANTS_SLOT or slot in task.procedure.stored:
        return "constants", None
    return "scratch" if slot == SCRATCH_SLOT else f"slot {slot}", None


def computed_kernel(task: Descriptor, values: Values) -> Operand | None:
    """The bytes of a task's weights, as one row, unless they are constants."""
    if not (shares := shares_of(values)) or (slot := kernel_slot(task)) in task.procedure.stored:
        return None
    start = min(share.offset for share in shares)
    size = max(share.offset + share.size for share in shares) - start
    # A share's size covers one round of one group, and the further ones follow at their strides.
    in_a_round = len(shares) << (values.get("lanes_log2") or 0)
    size += ((values.get("output_channels") or 1) - 1) // in_a_round * (values.get("kernel_round_stride") or 0)
    size += ((values.get("groups") or 1) - 1) * (values.get("kernel_group_stride") or 0)
    return Operand("kernel", *_place(task, slot), start, (1, 1, 1, max(size, 1)), "uint8", (0, 0, 0, 1), slot=slot)
