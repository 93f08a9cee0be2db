"""Turns the place of each operation into a verdict on its function, with the shares, the reasons and the advice."""

from __future__ import annotations

import math
import re
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from itertools import groupby
from typing import NamedTuple

from e5tools.commands.placement.edges import CAST, Work, find_edges
from e5tools.commands.placement.result import (
    ACCEPTED,
    BY_COST,
    BY_COUNT,
    BY_FLOPS,
    CHEAPER,
    CONVERSION,
    EDGE,
    ELSEWHERE,
    FAILS,
    NO_REWRITE,
    ON_ANE,
    OUTCOMES,
    PREDICTED,
    SUPPORTED,
    UNDECIDED,
    FunctionPlacement,
    Group,
    PlacedOperation,
    Segment,
    Share,
)
from e5tools.commands.placement.rules import advice_for, limits
from e5tools.core.standing import INFERRED, OBSERVED, READ
from e5tools.core.text import count
from e5tools.core.verdict import judge

MOST_UNDECIDED = 0.1
"""A function is not judged if we cannot tell where more than this share of its work runs."""

# Like messages differ in a name in quotes, or in a figure. The digits of `int32` are part of its word.
_VARYING = re.compile(r'"[^"]*"|(?<![a-z0-9])[0-9][0-9,]*')
_EVIDENCE = {OBSERVED: "seen in Apple's own answers", READ: "from public reports", INFERRED: "our inference"}
_UNSTATED = {
    CHEAPER: "it could run there, but the compiler found another backend cheaper",
    ELSEWHERE: "the file does not say why",
    UNDECIDED: "the compiler does not say why, or where",
}
_WORK = {BY_FLOPS: "arithmetic", BY_COST: "estimated cost", BY_COUNT: "operations"}


class Located(NamedTuple):
    """A function whose operations have their places, with the work of each. It has no verdict yet."""

    function: FunctionPlacement
    work: tuple[Work, ...]


def assess(located: Located) -> FunctionPlacement:
    """Find the edges and the splits, and give each operation its outcome."""
    function, work = located
    weighed_by = _measure(function.operations, work)
    fractions = _fractions(function.operations, weighed_by)
    roles, splits = find_edges(function.operations, work, fractions)
    operations = tuple(
        _with_outcome(operation, roles.get(index), work[index]) for index, operation in enumerate(function.operations)
    )
    splits = [split for split in splits if any(operations[index].outcome == FAILS for index in split.operations)]
    return with_segments(replace(function, operations=operations, weighed_by=weighed_by, splits=tuple(splits)))


def with_segments(function: FunctionPlacement) -> FunctionPlacement:
    """The function with its operations summed up by the backends that the compiler selected."""
    placed = [operation for operation in function.operations if operation.selected and operation.status != CONVERSION]
    by_backend = sorted(placed, key=lambda operation: (operation.backend != "ane", operation.selected))
    return replace(function, shares=tuple(_segments(by_backend)), runs=tuple(_segments(placed)))


def conclude(function: FunctionPlacement, work: Sequence[Work], accepted: Mapping[int, str]) -> FunctionPlacement:
    """Give an assessed function its verdict. `accepted` has the operations that the user accepts, and by what."""
    operations = tuple(
        replace(operation, outcome=ACCEPTED, accepted_by=accepted[index]) if index in accepted else operation
        for index, operation in enumerate(function.operations)
    )
    fractions = _fractions(operations, function.weighed_by)
    function = replace(
        function,
        operations=operations,
        splits=tuple(
            replace(split, accepted=all(operations[index].outcome != FAILS for index in split.operations))
            for split in function.splits
        ),
        arithmetic=tuple(_shares(operations, fractions, function.flops is not None)),
        groups=tuple(_groups(operations, fractions)),
    )
    failure, doubt = _failure(function), _doubt(function, work)
    return replace(function, verdict=judge(failed=failure, undecided=doubt), why=failure or doubt)


def percent_text(fraction: float) -> str:
    """A share in percent. One refusal among thousands is not rounded away."""
    if 0 < fraction < 0.001 or 0.999 < fraction < 1 - 1e-12:
        return "<0.1%" if fraction < 0.5 else ">99.9%"
    return f"{fraction:.1%}".replace(".0%", "%")


def work_name(function: FunctionPlacement) -> str:
    """What the function's shares measure, in words."""
    return _WORK[function.weighed_by]


def reason_form(kind: str, reason: str | None) -> str:
    """A reason without its names and figures. The operation's own kind stays, since it may be the whole reason."""
    return _VARYING.sub(lambda match: match[0] if match[0] == f'"{kind}"' else "*", reason or "")


def _measure(operations: Sequence[PlacedOperation], work: Sequence[Work]) -> str:
    is_known = all(
        operation.flops is not None for operation, item in zip(operations, work, strict=True) if item.is_product
    )
    if is_known and any(operation.flops for operation in operations):
        return BY_FLOPS
    return BY_COST if any(operation.cost_percent for operation in operations) else BY_COUNT


def _fractions(operations: Sequence[PlacedOperation], weighed_by: str) -> list[float]:
    weights: list[float]
    if weighed_by == BY_COUNT:
        weights = [operation.status != CONVERSION for operation in operations]
    else:
        weights = [(item.flops if weighed_by == BY_FLOPS else item.cost_percent) or 0 for item in operations]
    total = sum(weights) or 1
    return [weight / total for weight in weights]


def _with_outcome(operation: PlacedOperation, role: str | None, work: Work) -> PlacedOperation:
    if operation.status in (ON_ANE, SUPPORTED):
        return operation
    if operation.status == CONVERSION:
        return replace(operation, outcome=CONVERSION, edge=operation.backend in ("cpu", "gpu"))
    if role:
        operation = replace(operation, outcome=EDGE, edge=True, role=role)
    elif operation.is_off and work.doubt:
        operation = replace(operation, outcome=UNDECIDED, reason=operation.reason or work.doubt)
    else:
        operation = replace(operation, outcome=FAILS if operation.is_off else UNDECIDED)
    if operation.status == CHEAPER:
        advice = limits().advice["more-work"] if operation.outcome == FAILS else None
    else:
        advice = advice_for(operation.reason if operation.selected else None, operation.rule)
    if advice:
        return replace(operation, advice=advice.text, advice_standing=advice.standing)
    return replace(operation, advice=NO_REWRITE) if operation.is_off else operation


def _segments(operations: Sequence[PlacedOperation]) -> Iterator[Segment]:
    for selected, group in groupby(operations, lambda operation: operation.selected or ""):
        run = list(group)
        times = [operation.estimates[selected] for operation in run if selected in operation.estimates]
        costs = [operation.cost_percent for operation in run if operation.cost_percent is not None]
        ms, cost = (math.fsum(numbers) if numbers else None for numbers in (times, costs))
        yield Segment(selected, run[0].backend, len(run), ms, run[0].name, run[-1].name, cost)


def _shares(operations: Sequence[PlacedOperation], fractions: Sequence[float], has_flops: bool) -> Iterator[Share]:
    for outcome in OUTCOMES:
        own = [index for index, operation in enumerate(operations) if operation.outcome == outcome]
        flops = sum(operations[index].flops or 0 for index in own) if has_flops else None
        yield Share(outcome, len(own), flops, math.fsum(fractions[index] for index in own))


def _groups(operations: Sequence[PlacedOperation], fractions: Sequence[float]) -> list[Group]:
    """The groups of each outcome, with the heaviest first."""
    members: dict[tuple[str | None, ...], list[int]] = {}
    for index, item in enumerate(operations):
        if item.outcome not in (ON_ANE, CONVERSION):
            form = reason_form(item.kind, item.reason or item.predicted_reason)
            key = (item.role,) if item.edge else (item.status, form, item.advice)
            members.setdefault((item.outcome, *key), []).append(index)
    groups = [_group(indexes, operations, fractions) for indexes in members.values()]
    return sorted(groups, key=lambda group: (OUTCOMES.index(group.outcome), -group.fraction, -len(group.operations)))


def _group(indexes: Sequence[int], operations: Sequence[PlacedOperation], fractions: Sequence[float]) -> Group:
    first, fraction = operations[indexes[0]], math.fsum(fractions[index] for index in indexes)
    if first.role:
        return Group(first.outcome, first.status, first.role, 0, None, None, None, fraction, tuple(indexes))
    reason = first.reason or first.predicted_reason or _UNSTATED.get(first.status, "the compiler gives no reason")
    others = len({operations[index].reason or operations[index].predicted_reason for index in indexes}) - 1
    if first.selected:
        evidence = "our reason; Apple's answer gives none" if first.predicted_reason and not first.reason else None
    else:
        evidence = _EVIDENCE.get(first.standing) if first.rule and first.is_off else None
    advice = first.advice, first.advice_standing
    return Group(first.outcome, first.status, reason, others, evidence, *advice, fraction, tuple(indexes))


def _failure(function: FunctionPlacement) -> str | None:
    shares = {share.outcome: share for share in function.arithmetic}
    failing = shares[FAILS]
    if not failing.operation_count:
        is_idle = not any(shares[outcome].operation_count for outcome in (ON_ANE, ACCEPTED, UNDECIDED))
        return "no operation runs on the Neural Engine" if is_idle and function.source != PREDICTED else None
    said = f"{count(failing.operation_count, 'operation')} off the Neural Engine"
    if function.weighed_by != BY_COUNT:
        said += f", with {percent_text(failing.fraction)} of the {work_name(function)}"
    splits = sum(not split.accepted for split in function.splits)
    return f"{said}; {count(splits, 'split')} in the middle" if splits else said


def _doubt(function: FunctionPlacement, work: Sequence[Work]) -> str | None:
    undecided = [pair for pair in zip(function.operations, work, strict=True) if pair[0].outcome == UNDECIDED]
    for operation, item in undecided:
        if operation.is_off:
            return f"cannot tell whether {operation.name} is at the edge: {item.doubt}"
    share = next(share for share in function.arithmetic if share.outcome == UNDECIDED)
    reason = next((group.reason for group in function.groups if group.outcome == UNDECIDED), None)
    # A small function is weighed by counting, where the casts at its ports would outweigh its arithmetic.
    is_casts = all(item.role == CAST for _, item in undecided) and any(not item.role for item in work)
    if share.fraction > MOST_UNDECIDED + 1e-12 and not is_casts:
        return f"cannot tell for {percent_text(share.fraction)} of the {work_name(function)}: {reason}"
    for operation, item in undecided:
        if item.is_product and operation.flops is None:
            return f"cannot tell for {operation.kind} {operation.name}, whose arithmetic is not known"
    return None
