"""Predicts from plain MIL which operations the Neural Engine can run. Whether Core ML will use it is not predicted."""

from __future__ import annotations

import math
from collections import ChainMap
from collections.abc import Iterator, Sequence

from e5tools.commands.placement.measures import Measures, Operand
from e5tools.commands.placement.rules import Rule, limits, rules_for
from e5tools.core.standing import INFERRED, OBSERVED, READ, UNKNOWN, weakest
from e5tools.core.text import size_text
from e5tools.mil.analytics import (
    CONVERSION,
    CONVERSIONS,
    PREDICTED,
    REFUSED,
    SUPPORTED,
    UNDECIDED,
    FunctionPlacement,
    PlacedOperation,
    first_output,
    is_constant,
)
from e5tools.mil.dtypes import BITS
from e5tools.mil.program import Function, MilProgram, Operation, Value, Variable

_OUTCOMES = {True: ("ane", SUPPORTED), False: ("cpu", REFUSED), None: ("unknown", UNDECIDED)}
_MAX_RANK = 8
_LISTED = "it follows from shapes alone, so the compiler may settle it for each of the enumerated ones"


def predict(function: Function, chip: str, path: str | None = None) -> FunctionPlacement:
    """`chip` is one that `chip_named` gives."""
    enumerated = bool(function.flexibility.enumerated) and not function.flexibility.ranges
    operations = _block(function.inputs, function.operations, ChainMap(), chip, enumerated)
    return FunctionPlacement(function.name, path, PREDICTED, tuple(operations))


def weight_warnings(program: MilProgram, chip: str) -> Iterator[str]:
    """The one limit that holds for a whole model."""
    types = {blob: of for _, of, blob in program.blobs()}.values()
    bits = (math.prod(n or 0 for n in (of.shape or ())[:_MAX_RANK]) * BITS.get(of.dtype or "", 0) for of in types)
    if (limit := limits().weight_bytes.get(chip)) and sum(bits) > 8 * limit:
        yield f"its weights are over {size_text(limit)}: on an {chip}, Core ML is reported to run that on the CPU"


def _block(
    inputs: Sequence[Variable],
    operations: Sequence[Operation],
    outer: ChainMap[str, Operand],
    chip: str,
    enumerated: bool,
) -> Iterator[PlacedOperation]:
    scope = outer.new_child({variable.name: Operand(variable.type) for variable in inputs})
    for operation in operations:
        constant = is_constant(operation)
        listed = enumerated and not constant and _follows_from_shapes(operation, scope)
        if listed:
            name, kind, line = first_output(operation), operation.kind, operation.line
            yield PlacedOperation(name, kind, None, _LISTED, None, *_OUTCOMES[None], line, standing=UNKNOWN)
        elif not constant:
            yield _judge(operation, Measures(operation, scope), chip)
        for block in operation.blocks:
            yield from _block(block.inputs, block.operations, scope, chip, enumerated)
        value = (operation.attributes.get("val") or operation.arguments.get("val")) if constant else None
        literal = value.literal if isinstance(value, Value) else None
        constant = constant or listed or _folds(operation, scope)
        scope.update({output.name: Operand(output.type, constant, literal, listed) for output in operation.outputs})


def _follows_from_shapes(operation: Operation, scope: ChainMap[str, Operand]) -> bool:
    names = (name for name in operation.operands() if isinstance(name, str))
    return operation.kind == "shape" or (_folds(operation, scope) and any(scope[name].is_listed for name in names))


def _folds(operation: Operation, scope: ChainMap[str, Operand]) -> bool:
    """Whether its result is known before the model runs, as with the cast of a weight."""
    names = (name for name in operation.operands() if isinstance(name, str))
    is_fixed = all(name in scope and scope[name].is_constant for name in names)
    return is_fixed and not operation.blocks and not operation.kind.startswith("random_")


def _judge(operation: Operation, measures: Measures, chip: str) -> PlacedOperation:
    kind, name, line = operation.kind, first_output(operation), operation.line
    if kind in CONVERSIONS:
        return PlacedOperation(name, kind, None, None, None, "unknown", CONVERSION, line, standing=UNKNOWN)
    is_observed = chip == limits().observed_chip
    rule = next((rule for rule in rules_for(kind, chip) if _applies(rule, measures)), None)
    ane: bool | None
    if rule:
        ane, reason = None if rule.doubt else False, _reason(rule, measures, kind, chip)
        standing = rule.standing if is_observed else weakest(rule.standing, READ)
    elif kind in limits().accepted:
        ane, reason, standing = True, None, OBSERVED if is_observed else INFERRED
    else:
        ane, reason, standing = None, "no source at hand has tried this kind of operation in this form", UNKNOWN
    return PlacedOperation(
        name, kind, ane, reason, None, *_OUTCOMES[ane], line, rule=rule.name if rule else None, standing=standing
    )


def _applies(rule: Rule, measures: Measures) -> bool:
    return (
        not (rule.dtypes and measures.dtypes.isdisjoint(rule.dtypes))
        and all(getattr(measures, measure) > limit for measure, limit in rule.over.items())
        and all(getattr(measures, measure) <= limit for measure, limit in rule.up_to.items())
    )


def _reason(rule: Rule, measures: Measures, kind: str, chip: str) -> str:
    value = next((getattr(measures, measure) for measure in rule.over), None)
    dtype = next((dtype for dtype in rule.dtypes if dtype in measures.dtypes), None)
    return rule.reason.format(kind=kind, chip=chip, dtype=dtype, value=value, limit=rule.limit)
