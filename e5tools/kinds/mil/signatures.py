"""What the callers of a MIL program rely on: its ports, their flexible shapes, and its opset."""

from __future__ import annotations

from e5tools.core.text import shape_text
from e5tools.kinds.ports import Port, Signature, described_signatures
from e5tools.mil.description import ML_PROGRAM, Description
from e5tools.mil.program import Function, MilProgram, Type


def mil_signatures(program: MilProgram, description: Description | None) -> dict[str, Signature]:
    """The signature of each function, with what the model's description adds to it."""
    if description and description.model_type != ML_PROGRAM:
        return outer_signatures(program, description)  # A pipeline's interface is its own, not that of a member.
    found = {function.name: _signature(function) for function in program.functions}
    return {name: _described(name, own, description) for name, own in found.items()} if description else found


def outer_signatures(program: MilProgram, description: Description) -> dict[str, Signature]:
    """The signatures as the description states them. Where it gives a port no shape, the program's own is taken."""
    inner = {key: port for function in reversed(program.functions) for key, port in _signature(function).ports.items()}
    signatures = described_signatures(description)
    for signature in signatures.values():
        for key, port in signature.ports.items():
            if port.shape is None and port.layout in ("", "unknown") and (own := inner.get(key)):
                signature.ports[key] = port._replace(dtype=port.dtype or own.dtype, shape=own.shape, layout="")
    return signatures


def _described(function: str, signature: Signature, description: Description) -> Signature:
    features = {feature.name: feature for feature in description.functions.get(function, ())}
    ports = {key: port._replace(passed_as="") for key, port in signature.ports.items()}
    for key, port in ports.items():
        if feature := features.get(key[1]):
            ports[key] = port._replace(passed_as=feature.passed_as(port.dtype), optional=feature.optional)
    return signature._replace(ports=ports, is_default=function == description.default_function)


def _signature(function: Function) -> Signature:
    defaults, ranges, enumerated = function.flexibility
    ports = {
        ("state" if item.is_state else "input", item.name): Port(
            item.dtype, item.shape, _layout(item.type), ranges.get(item.name), defaults.get(item.name)
        )
        for item in function.inputs
    }
    ports |= {("output", item.name): Port(item.dtype, item.shape, _layout(item.type)) for item in function.outputs}
    return Signature(ports, function.opset, tuple(map(dict, enumerated)))


def _layout(of: Type) -> str:
    """What a type says beyond its element type and shape. `fp16` and `tensor<fp16, []>` are one type."""
    if of.name == "state" and of.arguments and isinstance(of.arguments[0], Type):
        return _layout(of.arguments[0])
    if of.name == "tensor" or not (of.arguments or of.named):
        return ""
    if of.dtype is None or of.shape is None:
        return str(of)
    rest = (f"{key} {shape_text(item) if type(item) is tuple else item}" for key, item in of.named.items())
    return " ".join([of.name, *(text for text in rest if not text.startswith("shape "))])
