"""What `diff` compares of the compiler's answer: where each operation runs and why, and one estimate a function."""

from __future__ import annotations

from e5tools.analysis.facts import PLACEMENT, Entity, Fact, Facts
from e5tools.analysis.placement.answer import ESTIMATES, MESSAGES, SUPPORT, placed, read_answer
from e5tools.analysis.placement.model import CONVERSION
from e5tools.mil.model import SELECTED, MilProgram

_SELECTED = f".attributes.{SELECTED}"
# `milId` is only an operation's position, and the estimates of all change with the size of the input.
_REPLACED = [
    f".attributes.{name}{part}" for name in (SELECTED, SUPPORT, ESTIMATES, MESSAGES, "milId") for part in ("", ".type")
]
_COSTS = (".attributes.Launch_", ".attributes.Src_")
_WITH_NEIGHBOUR = "conversion"
"""Bookkeeping: a buffer conversion goes where the operation beside it goes."""


def with_placement(facts: Facts, program: MilProgram) -> Facts:
    """Puts the answer in place of the attributes that state it. Entities are in the order of the text."""
    entities = [entity for entity in facts.entities.values() if _SELECTED in entity.facts]
    if not entities:
        return facts
    operations = [
        operation
        for function in program.functions
        for operation in function.all_operations()
        if SELECTED in operation.attributes
    ]
    if len(entities) != len(operations):  # an attribute of a form that has not been seen; all stay as they are
        return facts
    for entity, operation in zip(entities, map(placed, operations), strict=True):
        for key in _REPLACED:
            entity.facts.pop(key, None)
        bookkeeping = _WITH_NEIGHBOUR if operation.status == CONVERSION else None
        values = {".selected": operation.selected, ".supported": operation.supported, ".reason": operation.reason}
        for key, value in values.items():
            if value is not None:
                entity.facts[key] = Fact(value, PLACEMENT, entity.offset, bookkeeping=bookkeeping)
    functions = {entity.summary: entity for entity in facts.entities.values() if ".opset" in entity.facts}
    for function in program.functions:
        times = [share.estimated_ms for share in read_answer(function, None).shares if share.estimated_ms is not None]
        if times and (owner := functions.get(f"function {function.name}")):
            _add_estimate(owner, sum(times))
    return facts


def _add_estimate(function: Entity, ms: float) -> None:
    for key, fact in function.facts.items():
        if key.startswith(_COSTS):
            function.facts[key] = fact._replace(category=PLACEMENT)
    function.facts[".estimated_ms"] = Fact(float(f"{ms:.4g}"), PLACEMENT, function.offset)
