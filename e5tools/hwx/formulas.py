"""A task's operation as text: a short description, and a line of arithmetic."""

from __future__ import annotations

from collections.abc import Mapping

from e5tools.hwx.operations import Operation

_SUM, _PRODUCT, _ATOM = range(3)
_FORMS: dict[str, tuple[str, int, int]] = {
    "negate": ("-{a}", _ATOM, _PRODUCT),
    "add": ("{a} + {b}", _SUM, _SUM),
    "sub": ("{a} - {b}", _SUM, _SUM),
    "mul": ("{a} * {b}", _PRODUCT, _PRODUCT),
    "maximum": ("maximum({a}, {b})", _SUM, _ATOM),
    "minimum": ("minimum({a}, {b})", _SUM, _ATOM),
    "gain": ("{a} * {gain}", _PRODUCT, _PRODUCT),
    "scale": ("{a} * {value}", _PRODUCT, _PRODUCT),
    "offset": ("{a} {term}", _SUM, _SUM),
    "square": ("{a}^2", _ATOM, _PRODUCT),
    "reciprocal": ("1 / {a}", _ATOM, _PRODUCT),
}
"""For each step that is not written as a plain call: its text, how tightly its operand must bind, and how it binds."""


def operation_text(operation: Operation) -> str:
    """A description such as `conv 3x3 stride 2 groups 4 + bias, relu`."""
    words = [operation.kind]
    if operation.kernel and operation.stride:
        rows, columns = operation.stride
        words.append("{}x{}".format(*operation.kernel))
        words += [] if rows == columns == 1 else [f"stride {rows}" if rows == columns else f"stride {rows}x{columns}"]
        words += [f"groups {operation.groups}"] if operation.groups != 1 else []
        words += ["+ bias"] if operation.bias else []
    if operation.has_step("relu_second"):
        words.append("of a relu")
    if operation.axes and operation.has_step("square"):
        words.append("of squares")
    is_alone = all(step.kind in ("scale", "offset", "relu") for step in operation.steps)
    if operation.scale is not None:
        words.append(f"{operation.scale:g}" if operation.kind == "mul" and is_alone else f"* {operation.scale:g}")
    if operation.offset is not None:
        words.append(f"{operation.offset:g}" if operation.kind == "add" and is_alone else f"+ {operation.offset:g}")
    parts = [" ".join(words), operation.activation, "transposed" if operation.transposed else None]
    text = ", ".join(filter(None, parts))
    if operation.unexplained and operation.kind != "unknown":
        return f"{text} (also sets {', '.join(operation.unexplained)})"
    return text


def formula_text(operation: Operation, index: int, names: Mapping[str, str]) -> str:
    """The right side of a task's formula. `names` has a name for each operand's role, and for a `gain`."""
    if operation.kind == "unknown":
        return f"unknown({', '.join(names.values())})"
    text, binding, second = names["source"], _ATOM, names.get("second_source")
    steps = iter(operation.steps)
    for step in steps:
        kind, value = step.kind, step.value
        if kind.endswith("_second"):
            second = f"-{second}" if kind == "negate_second" else f"relu({second})"
            continue
        kind = "reciprocal" if value == "reciprocal" else kind
        if kind in _FORMS:
            form, needed, result = _FORMS[kind]
            number = value if isinstance(value, float) else 0
            term = f"{'-' if number < 0 else '+'} {abs(number):g}"
            operand = text if binding >= needed else f"({text})"
            text = form.format(a=operand, b=second, gain=names.get("gain"), value=f"{number:g}", term=term)
            binding = result
        elif kind == "conv":
            text, binding = _convolution(operation, index, text, names.get("kernel"))
        elif kind == "sum" and operation.kind == "reduce_mean":
            text, binding = f"mean({text}, {_axes(operation)})", _ATOM
            next(steps)  # This is the scale that turns the sum into a mean.
        elif kind in ("sum", "max"):
            text, binding = f"{kind}({text}, {_axes(operation)})", _ATOM
        elif kind.startswith("channel_"):
            part = "" if value == operation.input_shape[1] else f", size={value}"
            text, binding = f"{kind.removeprefix('channel_')}({text}, axis=C{part})", _ATOM
        else:
            arguments = "".join(f", {argument:g}" for argument in step.arguments)
            text, binding = f"{value or kind}({text}{arguments})", _ATOM
    return f"int8({text})" if operation.kind == "quantize" else text


def _axes(operation: Operation) -> str:
    inner = zip("WHD", reversed(operation.input_shape[2:]), strict=False)
    names = [name for name, extent in inner if extent != 1][::-1] or ["W"]
    return f"axis=({', '.join(names)})" if len(names) > 1 else f"axis={names[0]}"


def _convolution(operation: Operation, index: int, source: str, kernel: str | None) -> tuple[str, int]:
    arguments = [source, kernel or f"w{index}"]
    for name, plain in (("kernel", (1, 1)), ("stride", (1, 1)), ("padding", (0, 0))):
        if (pair := getattr(operation, name)) != plain:
            arguments.append(f"{name}={pair[0]}x{pair[1]}")
    arguments += [f"groups={operation.groups}"] if operation.groups != 1 else []
    text = f"conv({', '.join(arguments)})"
    # The bias of a lone output channel is a constant, which the next step adds.
    has_stored_bias = operation.bias and (operation.offset is not None or not operation.has_step("offset"))
    return (f"{text} + b{index}", _SUM) if has_stored_bias else (text, _ATOM)
