"""Predicts from plain MIL which operations the Neural Engine can run. Whether Core ML will use it is not predicted."""

from __future__ import annotations

import math

from e5tools.commands.placement.assess import Located
from e5tools.commands.placement.measures import Measures, Setting
from e5tools.commands.placement.result import (
    CONVERSION,
    PREDICTED,
    REFUSED,
    SUPPORTED,
    UNDECIDED,
    FunctionPlacement,
    PlacedOperation,
)
from e5tools.commands.placement.rules import Rule, limits, rules_for
from e5tools.commands.placement.shapes import Case
from e5tools.commands.placement.workload import Workload, name_of
from e5tools.core.standing import INFERRED, OBSERVED, READ, UNKNOWN, weakest
from e5tools.mil.analytics import CONVERSIONS
from e5tools.mil.dtypes import packed_size
from e5tools.mil.graph import Node, Operand
from e5tools.mil.inference import Inference
from e5tools.mil.program import Function, MilProgram

_PLACES = {SUPPORTED: (True, "ane"), REFUSED: (False, "cpu"), UNDECIDED: (None, "unknown")}
_MAX_RANK = 8
_SETTLED = "it follows from the shapes alone, so the compiler may work it out before the model runs"
_UNTRIED = "no source at hand has tried this kind of operation"


def predict(function: Function, chip: str) -> FunctionPlacement:
    """The place of each operation at the function's declared shapes, without a verdict."""
    return predict_case(Workload(function), Case(), chip).function


def predict_case(workload: Workload, case: Case, chip: str, weight_bytes: int = 0) -> Located:
    inference = workload.infer(case)
    operations = predict_operations(workload, inference, case, chip, weight_bytes)
    return workload.located(operations, inference, case, PREDICTED, chip=chip)


def predict_operations(
    workload: Workload, inference: Inference, case: Case, chip: str, weight_bytes: int = 0
) -> list[PlacedOperation]:
    """A prediction for each of the workload's operations. `chip` is a name that `chip_named` gives."""
    folded: set[Operand] = set()
    settled: set[Operand] = set()  # The folded results that follow from shapes.
    enumerated = settled if workload.function.flexibility.enumerated else ()
    setting, operations = Setting(inference, folded, enumerated, case.is_off_default, weight_bytes), []
    for node in workload.nodes:
        inputs = node.inputs
        folds = all(item.constant is not None or item in folded for item in inputs)
        folds = folds and not node.blocks and not node.kind.startswith("random_")
        if node.kind == "shape":
            folds = is_settled = all(inference.size(item) is not None for item in inputs)
        else:
            is_settled = folds and not settled.isdisjoint(inputs)
        if is_settled:
            operations.append(_placed(node, UNDECIDED, _SETTLED, UNKNOWN))
            settled.update(node.outputs)
        else:
            operations.append(_judge(node, Measures(node, setting), chip))
        folded.update(node.outputs if folds else ())
    return operations


def weight_size(program: MilProgram) -> int:
    """The bytes that a program keeps in its weight files, by what it declares."""
    types = {blob: of for _, of, blob in program.blobs()}.values()
    return sum(packed_size(of.dtype, math.prod(n or 0 for n in (of.shape or ())[:_MAX_RANK])) for of in types)


def _judge(node: Node, measures: Measures, chip: str) -> PlacedOperation:
    if node.kind in CONVERSIONS:
        return PlacedOperation(name_of(node), node.kind, CONVERSION, standing=UNKNOWN)
    # Apple's answers are known for one chip. For another Mac they are a report, and for a phone an inference.
    best = OBSERVED if chip == limits().observed_chip else READ if limits().chips[chip].like == chip else INFERRED
    if rule := next((rule for rule in rules_for(node.kind, chip) if _applies(rule, measures)), None):
        standing = rule.standing if rule.phones else weakest(rule.standing, best)
        return _placed(node, rule.outcome, _reason(rule, measures, node.kind, chip), standing, rule.name)
    if node.kind in limits().accepted:
        return _placed(node, SUPPORTED, None, OBSERVED if best == OBSERVED else INFERRED)
    return _placed(node, UNDECIDED, _UNTRIED, UNKNOWN)


def _placed(node: Node, status: str, reason: str | None, standing: str, rule: str | None = None) -> PlacedOperation:
    ane, backend = _PLACES[status]
    return PlacedOperation(name_of(node), node.kind, status, ane, reason, backend=backend, rule=rule, standing=standing)


def _applies(rule: Rule, measures: Measures) -> bool:
    if rule.dtypes and measures.dtypes.isdisjoint(rule.dtypes):
        return False
    for measure, limit in rule.over.items():  # This loop is the costliest part of a prediction, so it is spelled out.
        if getattr(measures, measure) <= limit:
            return False
    return all(getattr(measures, measure) <= limit for measure, limit in rule.up_to.items())


def _reason(rule: Rule, measures: Measures, kind: str, chip: str) -> str | None:
    value = next((getattr(measures, measure) for measure in rule.over), None)
    dtype = next((dtype for dtype in rule.dtypes if dtype in measures.dtypes), None)
    return rule.reason.format(kind=kind, chip=chip, dtype=dtype, value=value, limit=rule.limit) or None
