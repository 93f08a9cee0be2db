"""What one task computes, from its registers. Whatever they do not establish is `unknown`."""

from __future__ import annotations

import math
from dataclasses import dataclass, replace

from e5tools.core.standing import READ, UNKNOWN, weakest
from e5tools.hwx.descriptors import Descriptor, shares_of, table_name
from e5tools.hwx.registers import Values

Shape = tuple[int | None, ...]

_NO_DEPTH_KERNEL = 0x2041
# The fields that the rules below account for, and those that only say how the weights are stored.
_NEURAL = (
    "op_mode", "kernel_mode", "bias_mode", "nonlinear_mode", "post_scale", "binary_point", "arg_select",
    "kernel_format", "palettized", "palette_bits", "sparse", "group_kernel_reuse", "kernel_aligned",
)  # fmt: skip
_PLANAR = (
    "pooling", "planar_operation", "planar_relu", "second_operand",
    "planar_bias", "planar_scale", "pre_scale", "final_scale",
)  # fmt: skip
_TRANSPOSITIONS = ("source_transposed", "second_source_transposed", "planar_output_transposed")
_STEPS = ("input_step_y", "input_step_x", "output_step_y", "output_step_x")
_COMBINED = {
    **{(kind, "plain"): kind for kind in ("add", "mul", "maximum", "minimum")},
    ("add", "negated"): "sub",
}


@dataclass(frozen=True, slots=True)
class Operation:
    """What one task computes. A pair is the height, then the width."""

    kind: str
    """A MIL name, `copy` or `unknown`. A lone activation is a `copy`."""
    activation: str | None
    """`relu`, the name of a known table, or `table`."""
    input_shape: Shape
    """N, C, H, W; with a depth, N, C, D, H, W."""
    output_shape: Shape
    standing: str
    kernel: tuple[int, int] | None = None
    stride: tuple[int, int] | None = None
    padding: tuple[int, int] | None = None
    """At the top and on the left."""
    groups: int | None = None
    bias: bool | None = None
    axes: tuple[int, ...] | None = None
    """Those that a reduction takes away."""
    scale: float | None = None
    """A constant factor, as `offset` is a constant term."""
    offset: float | None = None
    transposed: bool = False
    """Whether C and W trade places in the result. `output_shape` has them traded."""
    unexplained: tuple[str, ...] = ()
    """Other fields that it sets, which may change the result."""


def operation_of(task: Descriptor, values: Values) -> Operation:
    groups = values.get("groups") or 1
    unknown = Operation("unknown", None, _shape(values, "input", groups), _shape(values, "output", groups), UNKNOWN)
    engine = None if task.problem else values.label("task_type")
    if engine is None:
        return unknown
    start = replace(unknown, standing=task.procedure.generation.tasks)
    found = _neural(task, values, start) if engine == "neural" else _planar(engine, values, start)
    if found.kind == "unknown":
        return replace(unknown, activation=found.activation)
    if values.get("input_relu"):
        found = replace(found, unexplained=(*found.unexplained, "input_relu=1"))
    if values.get("output_transposed"):
        batch, channels, *middle, width = found.output_shape
        found = replace(found, transposed=True, output_shape=(batch, width, *middle, channels))
    return found


def _shape(values: Values, side: str, batch: int) -> Shape:
    channels, depth, height, width = (values.get(f"{side}_{axis}") for axis in ("channels", "depth", "height", "width"))
    return (batch, channels, height, width) if depth in (None, 1) else (batch, channels, depth, height, width)


def _neural(task: Descriptor, values: Values, found: Operation) -> Operation:
    mode = values.label("nonlinear_mode")
    if mode is None:
        return found
    activation = table_name(task, values) if mode == "table" else None if mode == "none" else mode
    scale = values.number("post_scale", 1)
    others = tuple(values.others("neural", _NEURAL))
    found = replace(found, activation=activation, scale=None if scale == 1 else scale, unexplained=others)
    if values.get("multiply_elements") or values.get("convolution_3d") not in (None, _NO_DEPTH_KERNEL):
        return found
    if values.label("op_mode") == "copy":
        is_plain = _has_no_window(values)
        adds = values.get("bias_mode") or values.get("post_scale_mode")
        return (
            replace(found, kind="copy") if is_plain and not adds and found.input_shape == found.output_shape else found
        )
    # Without a kernel of its own, a task in the mode of a convolution pools or sums.
    if values.label("op_mode") == "conv" and not values.get("kernel_mode") and shares_of(values):
        return _convolution(task, values, found)
    return found


def _convolution(task: Descriptor, values: Values, found: Operation) -> Operation:
    names = ("kernel_height", "kernel_width", "input_channels", "output_channels", "groups", *_STEPS)
    numbers = [values.get(name) or 0 for name in names]
    height, width, inputs, outputs, count, step_y, step_x, out_y, out_x = numbers
    if not all(numbers) or step_y % out_y or step_x % out_x:
        return found
    if values.get("unicast") and (values.get("unicast_channels") != 1 or inputs != outputs):
        return found
    # The channel registers count one group. A batch is written as groups too, and a depthwise convolution is not.
    batch, groups = (count, 1) if count > 1 and _is_batch(task, values, count) else (1, count)
    kernel, stride = (height, width), (step_y // out_y, step_x // out_x)
    padding = values.get("padding_top") or 0, values.get("padding_left") or 0
    port = task.procedure.ports.get(task.slots.get("destination", -1)) if values.get("destination_enable") else None
    extents = (
        _extent(
            found.input_shape[axis], found.output_shape[axis], outs, kernel[axis], stride[axis], padding[axis], known
        )
        for axis, outs, known in zip((-2, -1), (out_y, out_x), port.shape[-2:] if port else (None, None), strict=True)
    )
    return replace(
        found,
        kind="conv",
        input_shape=(batch, inputs * groups, *found.input_shape[2:]),
        output_shape=(batch, outputs * groups, *found.output_shape[2:-2], *extents),
        standing=weakest(found.standing, READ) if batch > 1 else found.standing,
        kernel=kernel,
        stride=stride,
        padding=padding,
        groups=groups * (inputs if values.get("unicast") else 1),
        bias=bool(values.get("bias_mode")),
    )


def _is_batch(task: Descriptor, values: Values, count: int) -> bool:
    """Whether the groups share one kernel, or step through the items of a port."""
    for role in ("source", "destination"):
        port = task.procedure.ports.get(task.slots.get(role, -1)) if values.get(f"{role}_enable") else None
        if port and port.shape[0] >= count and values.get(f"{role}_group_stride") == port.strides[0]:
            return True
    return bool(values.get("group_kernel_reuse"))


def _extent(
    given: int | None, steps: int | None, outputs: int, kernel: int, stride: int, padding: int, port: int | None
) -> int | None:
    """The register counts steps of several outputs, of which the last may be cut short."""
    if outputs == 1 or steps is None or given is None:
        return steps if outputs == 1 else None
    possible = range((steps - 1) * outputs + 1, steps * outputs + 1)
    if port is not None and port in possible:
        return port
    fitting = {(given + 2 * padding - kernel) // stride + 1, -(-given // stride) if padding else 0} & {*possible}
    return fitting.pop() if len(fitting) == 1 else None


def _planar(engine: str, values: Values, found: Operation) -> Operation:
    if any(values.others("planar", _PLANAR)) or values.number("pre_scale", 1) != 1:
        return found
    found = replace(found, activation="relu" if values.get("planar_relu") else None)
    if moved := [name for name in _TRANSPOSITIONS if values.get(name)]:
        found = replace(found, unexplained=tuple(f"{name}=1" for name in moved))
    offset, scale = values.number("planar_bias", 0), values.number("planar_scale", 1)
    final, pooling = values.number("final_scale", 1), values.label("pooling")
    combining = values.label("planar_operation") or "", values.label("second_operand") or ""
    if engine == "two sources" and (offset, scale, final, pooling) == (0, 1, 1, "sum"):
        return replace(found, kind=_COMBINED.get(combining, "unknown"))
    if combining != ("add", "none"):
        return found
    if engine == "one source" and (final, pooling) == (1, "sum"):
        if scale == 1:
            return replace(found, kind="add" if offset else "copy", offset=offset or None)
        kind, standing = "linear_activation" if offset else "mul", weakest(found.standing, READ)
        return replace(found, kind=kind, scale=scale, offset=offset or None, standing=standing)
    if engine == "reduction" and (offset, scale) == (0, 1) and pooling in ("sum", "max"):
        return _reduction(values, found, pooling, final)
    return found


def _reduction(values: Values, found: Operation, pooling: str, final: float) -> Operation:
    """Over all axes after the channels. In mil-hwx-compiler's layer norm, the scale of a mean counts the depth too."""
    outer, inner = found.input_shape[:2], found.input_shape[2:]
    reduced = (*outer, *[1] * len(inner))
    if not _has_no_window(values) or found.output_shape not in (found.input_shape, reduced):
        return found
    count = math.prod(extent or 0 for extent in inner)
    is_mean = pooling == "sum" and final != 1 and math.isclose(final * count, 1, rel_tol=1e-3)
    return replace(
        found,
        kind="reduce_mean" if is_mean else f"reduce_{pooling}",
        output_shape=reduced,
        axes=tuple(range(2, len(reduced))),
        scale=None if is_mean or final == 1 else final,
        standing=weakest(found.standing, READ) if len(inner) > 2 else found.standing,
    )


def _has_no_window(values: Values) -> bool:
    return all(values.get(name) == 1 for name in ("kernel_height", "kernel_width", *_STEPS))


def operation_text(operation: Operation) -> str:
    """Such as `conv 3x3 stride 2 groups 4 + bias, relu`."""
    words = [operation.kind]
    if operation.kernel and operation.stride:
        rows, columns = operation.stride
        words.append("{}x{}".format(*operation.kernel))
        words += [] if rows == columns == 1 else [f"stride {rows}" if rows == columns else f"stride {rows}x{columns}"]
        words += [f"groups {operation.groups}"] if operation.groups != 1 else []
        words += ["+ bias"] if operation.bias else []
    if operation.scale is not None:
        words.append(f"{operation.scale:g}" if operation.kind == "mul" else f"* {operation.scale:g}")
    if operation.offset is not None:
        words.append(f"{operation.offset:g}" if operation.kind == "add" else f"+ {operation.offset:g}")
    unexplained = f" (also sets {', '.join(operation.unexplained)})" if operation.unexplained else ""
    return (
        ", ".join(filter(None, (" ".join(words), operation.activation, "transposed" * operation.transposed)))
        + unexplained
    )
