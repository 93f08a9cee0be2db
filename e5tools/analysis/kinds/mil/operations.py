"""Slips in a single operation of MIL: a kind that MIL lacks, and elementwise shapes that do not fit.

Both rest on how coremltools defines the operations, and not on Apple's compiler, so they only warn.
"""

from __future__ import annotations

import functools
import tomllib
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from itertools import zip_longest

from e5tools.analysis.faults import WARNING, Fault
from e5tools.files import packaged
from e5tools.mil.model import MilProgram, Operation, Shape, Value, Variable
from e5tools.standing import READ
from e5tools.text import shape_text

_MAX_SUGGESTIONS, _SHOWN_AXES = 20, 16


@functools.cache
def known_operations() -> Mapping[str, Sequence[str]]:
    """For each kind, the operands that broadcast to its result; none unless it is elementwise."""
    data = tomllib.loads((packaged("schemas") / "mil_operations.toml").read_text(encoding="utf-8"))
    elementwise = {kind: group["operands"] for group in data["elementwise"] for kind in group["operations"]}
    return dict.fromkeys(data["other"], ()) | elementwise


def kind_faults(program: MilProgram) -> Iterator[Fault]:
    known = known_operations()
    unknown = [item for function in program.functions for item in function.all_operations() if item.kind not in known]
    first = {operation.kind: operation for operation in reversed(unknown)}
    for index, (kind, uses) in enumerate(Counter(operation.kind for operation in unknown).items()):
        from difflib import get_close_matches

        close = get_close_matches(kind[:64].lower(), known, n=1) if index < _MAX_SUGGESTIONS else []
        users = [output.name for output in first[kind].outputs[:1]] + [f"{uses - 1:,} more"] * (uses > 1)
        message = f"line {first[kind].line}: MIL has no operation {kind} that we know of"
        message += f" (for {' and '.join(users)})" * bool(users) + "".join(f"; did you mean {name}?" for name in close)
        yield Fault(WARNING, message, READ)


def shape_faults(operation: Operation, scope: Mapping[str, Variable]) -> Iterator[Fault]:
    shapes: list[Shape] = []
    for key in known_operations().get(operation.kind, ()):
        argument = operation.arguments.get(key)
        operand = scope.get(argument) if isinstance(argument, str) else argument
        if not isinstance(operand, Variable | Value) or operand.type.shape is None:
            return
        shapes.append(operand.type.shape)
    if not shapes or len(operation.outputs) != 1 or (declared := operation.outputs[0].shape) is None:
        return
    result, output = _broadcast(shapes), operation.outputs[0].name
    if result is None or not _fits(result, declared):
        start = f"line {operation.line}: {operation.kind} of {' and '.join(map(_text, shapes))}"
        if result is None:
            yield Fault(WARNING, f"{start} cannot give {output}: the shapes do not broadcast", READ)
        else:
            yield Fault(WARNING, f"{start} gives {_text(result)}, but {output} is declared as {_text(declared)}", READ)


def _broadcast(shapes: Sequence[Shape]) -> Shape | None:
    """None if they do not. An unknown extent may turn out to be 1, or that of the others."""
    result = []
    for extents in zip_longest(*map(reversed, shapes), fillvalue=1):
        stated = set(extents) - {1, None}
        if len(stated) > 1:
            return None
        result.append(stated.pop() if stated else None if None in extents else 1)
    return tuple(reversed(result))


def _fits(result: Shape, declared: Shape) -> bool:
    return len(result) == len(declared) and all(
        None in pair or pair[0] == pair[1] for pair in zip(result, declared, strict=True)
    )


def _text(shape: Shape) -> str:
    return shape_text(shape[:_SHOWN_AXES])
