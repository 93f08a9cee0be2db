"""What an E5's functions and operations refer to: the one rule for a reference that leads nowhere."""

from __future__ import annotations

from collections.abc import Iterator, Sequence

from e5tools.core.standing import READ, TESTED, UNKNOWN
from e5tools.e5.model import Function, Operand, Operation
from e5tools.e5.records import Decoded


def stray_references(
    decoded: Decoded, operands: Sequence[Operand], operations: Sequence[Operation], functions: Sequence[Function]
) -> Iterator[tuple[str, str]]:
    """A message for each, with the standing of the facts by which it is a fault."""
    known = {operand.id for operand in operands}
    lists = [(item.name, item.inputs + item.outputs + item.inouts, TESTED) for item in operations]
    for function in functions:
        lists.append((function.name, function.inputs + function.outputs + function.inouts, TESTED))
        for block in function.blocks:
            lists += (function.name, block.inputs + block.outputs, TESTED), (function.name, block.inouts, READ)
    for name, targets, standing in lists:
        for target in () if known.issuperset(targets) else targets:
            if target in known:
                continue
            if target < len(decoded.symbols) and target not in decoded.records:
                symbol = str(decoded.symbols[target].get("name", ""))[:200]
                message = f"{name[:200]} refers to symbol {target} ({symbol}), of an unknown type: it may be an alias"
                yield message, UNKNOWN
            else:
                yield f"{name[:200]} refers to symbol {target}, which is no operand", standing
    known = {operation.id for operation in operations}
    for function in functions:
        for target in function.operations:
            if target not in known:
                yield f"{function.name[:200]} refers to symbol {target}, which is no operation", TESTED
