"""What one task computes, as a list of steps that its registers give. What they do not establish is `unknown`."""

from __future__ import annotations

import math
from dataclasses import dataclass, replace

from e5tools.core.display import Result
from e5tools.core.standing import READ, UNKNOWN, is_certain, weakest
from e5tools.hwx.descriptors import TABLE_SIZE, Descriptor, shares_of, table_bytes, table_in_shares
from e5tools.hwx.operands import OPERAND_FIELDS, Shape, extents_of, format_problems
from e5tools.hwx.registers import Values


@dataclass(frozen=True, slots=True)
class Step:
    """One stage of a task. The first takes the source, and each later one takes the result of the one before.

    `add`, `sub`, `mul`, `maximum` and `minimum` combine that with the second source, which `relu_second` and
    `negate_second` change first. `gain` multiplies by the second source's second row. `scale` and `offset` have a
    constant as their value. `sum` and `max` reduce all axes after C. `channel_sum`, `channel_max` and `channel_prod`
    reduce `value` channels at a time. `table` has the table's name. The others are `conv`, `negate`, `abs`, `square`,
    `relu`, `reciprocal`, `rsqrt` and `sqrt`.
    """

    kind: str
    value: float | str | None = None
    arguments: tuple[float, ...] = ()
    """For a table, the slope of a `leaky_relu` or the bounds of a `clip`."""


@dataclass(frozen=True, slots=True)
class Operation(Result):
    """What one task computes. Each pair is the height, then the width."""

    kind: str
    """MIL's name for its main step; or `copy`, `affine` or `unknown`. A lone activation is a `copy`."""
    activation: str | None
    """`relu`, the name of the function that ends it, or `table` if that function is not recognised."""
    input_shape: Shape
    """N, C, H, W; with a depth, N, C, D, H, W."""
    output_shape: Shape
    standing: str
    kernel: tuple[int, int] | None = None
    stride: tuple[int, int] | None = None
    padding: tuple[int, int] | None = None
    """The padding at the top and on the left."""
    groups: int | None = None
    bias: bool | None = None
    axes: tuple[int, ...] | None = None
    """The axes that it reduces."""
    scale: float | None = None
    """A constant factor."""
    offset: float | None = None
    """A constant term."""
    epsilon: float | None = None
    """A constant that is added to the result of a reduction."""
    transposed: bool = False
    """Whether the result is stored with C and W swapped. `output_shape` has them swapped too."""
    steps: tuple[Step, ...] = ()
    unexplained: tuple[str, ...] = ()
    """The settings whose meaning is not known. They may change the result, so the task cannot be executed."""
    assumptions: tuple[str, ...] = ()
    """The facts behind its steps that have not been checked on Apple's output."""

    def has_step(self, kind: str) -> bool:
        return any(step.kind == kind for step in self.steps)


_STRIDES = ("input_step_y", "input_step_x", "output_step_y", "output_step_x")
_WINDOW = ("kernel_height", "kernel_width", *_STRIDES)
_PADDING = ("padding_top", "padding_left")
_COMMON = (
    *OPERAND_FIELDS,
    *_WINDOW,
    *_PADDING,
    "task_type",
    "lanes_log2",
    "unicast",
    "unicast_channels",
    "padding_mode",
)
_LAYOUT = (
    "source_broadcast", "second_source_broadcast", "source_transposed", "second_source_transposed",
    "planar_output_transposed",
)  # fmt: skip
_SWITCHES = ("pooling", "planar_relu", "planar_condition", "after_reduction", "source_negated", "second_source_relu")
# These are the fields that the rules below, the operands and the weights account for.
_NEURAL_FIELDS = frozenset((
    *_COMMON, "output_transposed", "op_mode", "kernel_mode", "bias_mode", "nonlinear_mode", "accumulator_bias",
    "post_scale", "kernel_format", "sparse", "group_kernel_reuse", "kernel_dma_enable", "kernel_enable", "kernel_base",
    "kernel_offset", "kernel_size", "kernel_group_stride", "kernel_round_stride", "table_enable", "table_base",
    "table_offset", "table_size", "multiply_elements",
))  # fmt: skip
_PLANAR_FIELDS = frozenset((
    *_COMMON, *_LAYOUT, *_SWITCHES, "planar_operation", "second_operand", "planar_bias", "planar_scale", "final_scale",
    "reduction_epsilon",
))  # fmt: skip
_COMBINING = ("add", "sub", "mul", "maximum", "minimum")
_CHANNEL_REDUCTIONS = {"conv": "sum", "max": "max", "product": "prod"}
"""What a task without weights does with its input channels, by its op_mode."""


class _Unknown(Exception):
    """The settings that keep a task from being understood."""


def operation_of(task: Descriptor, values: Values) -> Operation:
    found = Operation("unknown", None, extents_of(values, "input"), extents_of(values, "output"), UNKNOWN)
    if task.problem or values.get("task_type") is None:
        return replace(found, unexplained=(task.problem or "the registers that say what it does are not known",))
    decoder = _Decoder(task, values)
    if is_neural := values.label("task_type") == "neural":
        others = (*values.unexplained(_NEURAL_FIELDS, ["planar"]), *format_problems(task, values))
    else:
        others = (*values.unexplained(_PLANAR_FIELDS, ["neural", "kernel_dma"]), *format_problems(task, values))
    try:
        if not all((*found.input_shape, *found.output_shape)):
            raise _Unknown("an extent of 0")
        found = decoder.neural(found) if is_neural else decoder.planar(found)
    except _Unknown as reason:
        return replace(found, activation=decoder.activation, unexplained=tuple(dict.fromkeys(reason.args + others)))
    if values.get("output_transposed" if is_neural else "planar_output_transposed"):
        batch, channels, *middle, width = found.output_shape
        found = replace(found, transposed=True, output_shape=(batch, width, *middle, channels))
    chip = task.procedure.generation.tasks
    return replace(
        found,
        activation=decoder.activation,
        standing=weakest(chip, READ) if decoder.assumptions else chip,
        steps=tuple(decoder.steps),
        unexplained=others,
        assumptions=tuple(decoder.assumptions),
    )


class _Decoder:
    def __init__(self, task: Descriptor, values: Values) -> None:
        self._task, self._values = task, values
        self.steps: list[Step] = []
        self.activation: str | None = None
        self.assumptions: list[str] = []
        for name in ("groups", "input_depth"):
            if (values.get(name) or 1) > 1:
                self._rely_on(name)

    def _rely_on(self, name: str) -> None:
        field = self._values.registers.fields[name]
        if not is_certain(field.standing):
            self.assumptions.append(f"the meaning of {name} on {self._task.procedure.generation.name}")

    def _unknown(self, *names: str) -> _Unknown:
        return _Unknown(*map(self._values.setting, names))

    def _require(self, wanted: object, *names: str) -> None:
        if wrong := [name for name in names if self._values.get(name) not in (None, wanted)]:
            raise self._unknown(*wrong)

    def _label(self, name: str) -> str:
        if (label := self._values.label(name)) is None:
            raise self._unknown(name)
        return label

    def _constant(self, kind: str, name: str) -> float | None:
        """Add a `scale` or an `offset` step, unless the field's value has no effect."""
        neutral = 1 if kind == "scale" else 0
        if (value := self._values.number(name, neutral)) == neutral:
            return None
        self.steps.append(Step(kind, value))
        return value

    def _activate(self, kind: str, name: str | None = None, arguments: tuple[float, ...] = ()) -> None:
        self.activation = name or kind
        self.steps.append(Step(kind, name, arguments))

    def _require_no_window(self, found: Operation, *outputs: Shape) -> None:
        self._require(1, *_WINDOW)
        self._require(0, *_PADDING)
        if found.output_shape not in outputs:
            raise _Unknown("output sizes that do not follow from the input's")

    def neural(self, found: Operation) -> Operation:
        values = self._values
        mode, is_weightless = values.label("op_mode") or "", values.get("kernel_mode")
        if bool(values.get("multiply_elements")) != (mode == "product"):
            raise self._unknown("op_mode", "multiply_elements")
        if mode == "conv" and not is_weightless:
            found = self._convolution(found)
        elif is_weightless and (mode == "copy" or mode in _CHANNEL_REDUCTIONS):
            self._require(0, "bias_mode")
            found = self._without_weights(found, mode)
        else:
            raise self._unknown("op_mode", "kernel_mode")
        offset, scale = self._constant("offset", "accumulator_bias"), self._constant("scale", "post_scale")
        if offset is not None and scale is not None:
            self.assumptions.append("that accumulator_bias is added before post_scale multiplies")
        if (nonlinear := self._label("nonlinear_mode")) == "table":
            self._activate("table", *self._table_function())
            if not table_in_shares(values):
                self._require(TABLE_SIZE, "table_size")
                self._rely_on("table_enable")
        elif nonlinear == "relu":
            self._activate("relu")
        elif nonlinear != "none":
            raise self._unknown("nonlinear_mode")
        if found.kind == "conv" and offset is not None and found.output_shape[1] == 1 and not found.bias:
            return replace(found, bias=True, scale=scale)  # A lone output channel has its bias in the register.
        return replace(found, offset=offset, scale=scale)

    def _table_function(self) -> tuple[str, tuple[float, ...]]:
        """The name and the arguments of the function in the task's table. No register tells sigmoid from tanh."""
        if (table := table_bytes(self._task, self._values)) is None:
            return "table", ()
        if name := self._values.registers.table_name(table):
            return name, ()
        from e5tools.hwx.tables import function_of  # Importing numpy takes longer than reading most programs.

        return function_of(table)

    def _without_weights(self, found: Operation, mode: str) -> Operation:
        if mode == "copy":
            self._require_no_window(found, found.input_shape)
            return replace(found, kind="copy")
        batch, inputs, *inner = found.input_shape
        taken = self._values.get("unicast_channels") if self._values.get("unicast") else inputs
        if not inputs or not taken or inputs % taken or (mode == "product" and taken != 2):
            raise self._unknown("unicast_channels")
        self._require_no_window(found, (batch, inputs // taken, *inner))
        if taken == 1:  # The compiler writes an rsqrt like this, so that the accumulator adds its epsilon.
            return replace(found, kind="copy")
        how = _CHANNEL_REDUCTIONS[mode]
        self.steps.append(Step(f"channel_{how}", taken))
        return replace(found, kind=f"reduce_{how}", axes=(1,))

    def _convolution(self, found: Operation) -> Operation:
        values = self._values
        height, width, step_y, step_x, out_y, out_x = window = [values.get(name) or 0 for name in _WINDOW]
        if not all(window) or step_y % out_y or step_x % out_x:
            raise self._unknown(*_WINDOW)
        if not shares_of(values):
            raise _Unknown("a convolution for which no core has weights")
        self._require(1, "input_depth", "output_depth")
        self._require(0, "padding_mode")
        count, inputs, outputs = (extent or 1 for extent in (*found.input_shape[:2], found.output_shape[1]))
        if values.get("unicast") and (values.get("unicast_channels") != 1 or inputs != outputs):
            raise self._unknown("unicast", "unicast_channels")
        # The channel registers count one group. A batch is written as groups too, and a depthwise convolution is not.
        batch, groups = (count, 1) if count > 1 and self._is_batch(count) else (1, count)
        if batch > 1:
            self.assumptions.append("that its groups are the items of a batch, and share their weights")
        kernel, stride = (height, width), (step_y // out_y, step_x // out_x)
        padding = values.get("padding_top") or 0, values.get("padding_left") or 0
        sides = zip(found.input_shape[2:], found.output_shape[2:], (out_y, out_x), kernel, stride, padding, strict=True)
        self.steps.append(Step("conv"))
        return replace(
            found,
            kind="conv",
            input_shape=(batch, inputs * groups, *found.input_shape[2:]),
            output_shape=(batch, outputs * groups, *(_output_extent(*side) for side in sides)),
            kernel=kernel,
            stride=stride,
            padding=padding,
            groups=groups * (inputs if values.get("unicast") else 1),
            bias=bool(values.get("bias_mode")),
        )

    def _is_batch(self, count: int) -> bool:
        """Whether the groups share one kernel, or step through the items of a port."""
        values, task = self._values, self._task
        if values.get("kernel_group_stride"):
            return False
        for role in ("source", "destination"):
            port = task.procedure.ports.get(task.slots.get(role, -1)) if values.get(f"{role}_enable") else None
            if port and port.shape[0] >= count and values.get(f"{role}_group_stride") == port.strides[0]:
                return True
        return bool(values.get("group_kernel_reuse"))

    def planar(self, found: Operation) -> Operation:
        values, engine = self._values, self._label("task_type")
        for name in (*_LAYOUT, *_SWITCHES):
            if values.get(name):
                self._rely_on(name)
        self._combine(engine)
        kinds = [step.kind for step in self.steps]
        scale, offset = self._constant("scale", "planar_scale"), self._constant("offset", "planar_bias")
        if offset is not None and scale is not None:
            self.assumptions.append("that planar_scale multiplies before planar_bias is added")
        if values.get("planar_relu"):
            self._activate("relu")
        if engine.startswith("reduction"):
            return self._reduction(found)
        self._require_no_window(found, found.input_shape)
        self._require(0, "pooling", "after_reduction", "reduction_epsilon")
        if values.number("final_scale", 1) != 1:
            raise self._unknown("final_scale")
        if kinds:
            kind = "affine" if "gain" in kinds else "negate" if kinds == ["negate"] else kinds[-1]
        elif (types := (values.label("input_format"), values.label("output_format"))) == ("fp16", "int8"):
            kind = "quantize"
        elif types == ("int8", "fp16"):
            kind = "dequantize"
        elif scale is None:
            kind = "copy" if offset is None else "add"
        else:
            kind = "mul" if offset is None else "linear_activation"
        return replace(found, kind=kind, scale=scale, offset=offset)

    def _combine(self, engine: str) -> None:
        """Add the steps that take in the sources."""
        values, how, second = self._values, self._label("planar_operation"), self._label("second_operand")
        has_second = engine not in ("one source", "reduction")
        if (second != "none") != has_second and (engine, how) != ("offset and gain", "add"):
            raise self._unknown("task_type", "second_operand")
        if how not in (*(_COMBINING if has_second else ("add",)), "squared sum"):
            raise self._unknown("planar_operation")
        if values.get("second_source_relu"):
            if engine != "two sources":
                raise self._unknown("task_type", "second_source_relu")
            self.steps.append(Step("relu_second"))
        if values.get("source_negated"):
            self.steps.append(Step("negate"))
        if second != "none" and how in ("add", "squared sum"):
            self.steps.append(Step("sub" if second == "negated" else "add"))
        elif second != "none":
            self.steps += [Step("negate_second"), Step(how)] if second == "negated" else [Step(how)]
        if how == "squared sum":
            self.steps.append(Step("square"))
        if engine == "offset and gain":
            self.steps.append(Step("gain"))
        if values.get("planar_condition"):
            if values.label("planar_condition") != "abs" or self.steps:
                raise self._unknown("planar_condition")
            self.steps.append(Step("abs"))

    def _reduction(self, found: Operation) -> Operation:
        outer, inner = found.input_shape[:2], found.input_shape[2:]
        reduced, pooling = (*outer, *[1] * len(inner)), self._label("pooling")
        self._require_no_window(found, found.input_shape, reduced)
        self._rely_on("final_scale")
        self.steps.append(Step(pooling))
        scale, epsilon = self._constant("scale", "final_scale"), self._constant("offset", "reduction_epsilon")
        if (function := self._label("after_reduction")) != "none":
            self._activate(function)
        count = math.prod(extent or 0 for extent in inner)
        is_mean = pooling == "sum" and scale is not None and math.isclose(scale * count, 1, rel_tol=1e-3)
        return replace(
            found,
            kind="reduce_mean" if is_mean else f"reduce_{pooling}",
            output_shape=reduced,
            axes=tuple(range(2, len(reduced))),
            scale=None if is_mean else scale,
            epsilon=epsilon,
        )


def _output_extent(given: int | None, steps: int | None, outputs: int, kernel: int, stride: int, padding: int) -> int:
    """The result's extent. Its register counts steps of several outputs, and the last step may compute one too many."""
    given, steps = given or 0, steps or 0
    possible = range((steps - 1) * outputs + 1, steps * outputs + 1)
    usual = ((given + 2 * padding - kernel) // stride + 1, -(-given // stride))
    return next((extent for extent in usual if extent in possible), steps * outputs)
