"""Joins Apple's answer, from an `analytics.mil` or a compute plan, with the program that it is about."""

from __future__ import annotations

from collections import deque
from collections.abc import Iterator, Sequence
from dataclasses import replace
from itertools import groupby
from typing import Any

from e5tools.commands.placement.assess import Located
from e5tools.commands.placement.bundles import reported_operations
from e5tools.commands.placement.edges import CAST, HEAD, LIGHT, MOVE, Link, Work, role_of_kind
from e5tools.commands.placement.plans import Plan
from e5tools.commands.placement.predict import predict_operations
from e5tools.commands.placement.result import (
    COMPILER,
    ELSEWHERE,
    PLAN,
    REFUSED,
    UNDECIDED,
    Disagreement,
    FunctionPlacement,
    PlacedOperation,
)
from e5tools.commands.placement.rules import limits, rule_against
from e5tools.commands.placement.shapes import default_case
from e5tools.commands.placement.workload import Workload, name_of
from e5tools.core.errors import E5Error
from e5tools.core.standing import UNKNOWN
from e5tools.kinds.mil import MilFile
from e5tools.mil.analytics import overheads
from e5tools.mil.graph import Node
from e5tools.mil.program import is_constant

_MASK_ARITHMETIC = frozenset(("add", "clip", "floor_div", "maximum", "minimum", "mul", "select", "sub"))
_MASK_PERCENT = 5
"""A plan gives no types. One of the kinds above is taken for work on indices or masks up to this part of the cost."""
_MASK_OR_SPLIT = "it may prepare a mask, or split the model; put the plan beside its model to find out"


class OtherProgram(E5Error):
    """A plan does not fit the program beside it."""


def report_answers(report: MilFile, chip: str) -> list[Located]:
    """The functions of an `analytics.mil` for which the compiler chose backends."""
    answers = []
    for function in (function for function in report.program.functions if function.has_answer):
        workload, operations = Workload(function, report.path), [*reported_operations(function)]
        launch_ms, switch_ms = overheads(function)
        answers.append(_joined(workload, operations, COMPILER, chip, launch_ms=launch_ms, switch_ms=switch_ms))
    return answers


def plan_answer(plan: Plan, source: MilFile, chip: str) -> Located:
    """A plan for the function `main` of its model. This raises `OtherProgram` if their operations differ."""
    function = next((function for function in source.program.functions if function.name == "main"), None)
    if function is None:
        raise OtherProgram("the model has no function main")
    workload = Workload(function, source.path, source.program.form == "text")
    entries = _by_index(plan, workload) if plan.indexes else _by_name(plan, workload)
    missing = "the plan has no entry for it"
    operations = [
        replace(entries[node], name=name_of(node), kind=node.kind)
        if node in entries
        else PlacedOperation(name_of(node), node.kind, UNDECIDED, reason=missing, standing=UNKNOWN)
        for node in workload.nodes
    ]
    return _joined(workload, operations, PLAN, chip, path=plan.path, model_name=plan.model_name, model_path=source.path)


def plan_alone(plan: Plan, chip: str) -> Located:
    """A plan without its model. It gives no types and no flow of data, so its operations are taken as one chain."""
    kinds, operations = limits().kinds, plan.operations
    products = [index for index, operation in enumerate(operations) if operation.kind in kinds.products]
    start = products[0] if products else 0
    last_lookup = max((index for index in range(start) if operations[index].kind in kinds.lookups), default=0)
    roles = [_role_in_plan(item) or (LIGHT if index < last_lookup else None) for index, item in enumerate(operations)]
    work: list[Work] = []
    for _, group in groupby(range(len(operations)), lambda index: operations[index].is_off):
        run = list(group)
        signs = any(role_of_kind(operations[index].kind) not in (None, HEAD, MOVE) for index in run)
        doubt = _MASK_OR_SPLIT if products and signs and all(roles[index] for index in run) else None
        for index in run:
            links = (Link(index - 1, "", None),) if index else ()
            work.append(Work(links, roles[index], operations[index].kind in kinds.products, doubt))
    explained = tuple(_explained_by_kind(operation, chip) for operation in operations)
    return Located(FunctionPlacement("main", plan.path, PLAN, explained, model_name=plan.model_name), tuple(work))


def _role_in_plan(operation: PlacedOperation) -> str | None:
    is_light = operation.is_off and (operation.cost_percent or 0) <= _MASK_PERCENT
    return role_of_kind(operation.kind) or (LIGHT if is_light and operation.kind in _MASK_ARITHMETIC else None)


def _explained_by_kind(operation: PlacedOperation, chip: str) -> PlacedOperation:
    rule = rule_against(operation.kind, chip)
    return _explained(operation, rule.name, rule.reason.format(kind=operation.kind, chip=chip)) if rule else operation


def _explained(operation: PlacedOperation, rule: str | None, reason: str | None) -> PlacedOperation:
    """Add our rule to an operation that Apple keeps off the Neural Engine. Apple's own reason is never replaced."""
    if operation.status not in (REFUSED, ELSEWHERE):
        return operation
    return replace(operation, rule=rule, predicted_reason=reason)


def _joined(workload: Workload, answers: Sequence[PlacedOperation], source: str, chip: str, **more: Any) -> Located:
    case = default_case(workload.function)
    inference = workload.infer(case)
    pairs = list(zip(answers, predict_operations(workload, inference, case, chip), strict=True))
    operations = [_explained(theirs, ours.rule, ours.reason) if ours.ane is False else theirs for theirs, ours in pairs]
    disagreements = tuple(_disagreements(pairs))
    return workload.located(operations, inference, case, source, chip=chip, disagreements=disagreements, **more)


def _disagreements(pairs: Sequence[tuple[PlacedOperation, PlacedOperation]]) -> Iterator[Disagreement]:
    for theirs, ours in pairs:
        role, can_run = role_of_kind(theirs.kind), theirs.ane
        if theirs.status == ELSEWHERE and not role:
            can_run = False  # Some plans say only where an operation runs. Arithmetic is expected on the Neural Engine.
        elif role == CAST and can_run is False and not theirs.reason:
            can_run = None  # Healthy models leave their casts on the CPU, so there is nothing to report.
        if can_run is not None and ours.ane is not None and can_run != ours.ane:
            yield Disagreement(theirs.name, theirs.kind, ours.ane, ours.reason or theirs.reason, ours.rule)


def _by_index(plan: Plan, workload: Workload) -> dict[Node, PlacedOperation]:
    """Pair whisperkittools' entries with operations. Its indexes count through `main`, with the constants."""
    nodes = workload.graph.nodes
    computing = [node for node in nodes if not is_constant(node.kind)]
    pairs = list(zip(plan.indexes, plan.operations, strict=True))
    wrong = [(index, entry) for index, entry in pairs if index >= len(nodes) or not _is_of_kind(entry, nodes[index])]
    if not wrong:
        return {nodes[index]: entry for index, entry in pairs}
    # A package and its compiled form may hold their constants in different places.
    if len(computing) == len(pairs) and all(map(_is_of_kind, plan.operations, computing)):
        return dict(zip(computing, plan.operations, strict=True))
    index, entry = wrong[0]
    found = nodes[index].kind if index < len(nodes) else "missing"
    raise OtherProgram(f"operation {index} is {entry.kind} in the plan, and {found} in the model")


def _is_of_kind(entry: PlacedOperation, node: Node) -> bool:
    """Whether an entry is of this kind. If we do not know its kind, the entry has the parameters' names appended."""
    return entry.kind == node.kind or (
        entry.kind.startswith(f"{node.kind}_") and (entry.name or "").endswith(entry.kind)
    )


def _by_name(plan: Plan, workload: Workload) -> dict[Node, PlacedOperation]:
    """Pair coreml-cli's entries with operations. coreml-cli calls an operation without outputs by its type."""
    waiting: dict[tuple[str, str], deque[Node]] = {}
    for node in workload.nodes:
        waiting.setdefault((name_of(node) or "", node.kind), deque()).append(node)
    entries = {}
    for entry in plan.operations:
        if not (nodes := waiting.get((entry.name or "", entry.kind)) or waiting.get(("", entry.kind))):
            raise OtherProgram(f"the model has no {entry.kind} {entry.name}")
        entries[nodes.popleft()] = entry
    return entries
