"""Applies `schemas/fp16_hazards.toml`: the measured hazards, and the known rewrites for overflows."""

from __future__ import annotations

import functools
import math
import tomllib
from collections.abc import Iterator, Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np

from e5tools.commands.simulate.result import Hazard, number_text, value_range
from e5tools.core.files import packaged
from e5tools.mil.arrays import Array
from e5tools.mil.evaluate import Step
from e5tools.mil.graph import Node


class HazardRule(NamedTuple):
    kinds: Sequence[str]
    measure: str
    limit: float
    message: str
    rewrite: str
    evidence: str
    below: bool = False
    after: str | None = None
    gives: float | None = None


class RewriteRule(NamedTuple):
    makes: str
    rewrite: str
    kinds: Sequence[str] = ()
    after: str | None = None
    takes_infinity: bool | None = None
    precision: str | None = None


class Omission(NamedTuple):
    what: str
    kinds: Sequence[str] = ()


class Facts(NamedTuple):
    """The tables of the file, which explains each field."""

    hazards: Sequence[HazardRule]
    rewrites: Sequence[RewriteRule]
    not_modelled: Sequence[Omission]


@functools.cache
def facts() -> Facts:
    data = tomllib.loads((packaged("schemas") / "fp16_hazards.toml").read_text(encoding="utf-8"))
    return Facts(
        [HazardRule(**entry) for entry in data["hazard"]],
        [RewriteRule(**entry) for entry in data["overflow"]],
        [Omission(**entry) for entry in data["not_modelled"]],
    )


def measure(rule: HazardRule, arguments: Mapping[str, Any], result: Array) -> Array:
    """For each element of an operation's result, the input or the sum that the rule limits."""
    with np.errstate(over="ignore"):
        if rule.measure == "input":
            return np.asarray(arguments["x"])
        assert rule.measure == "sum of exponentials"
        x, axes = arguments["x"], arguments["axes"]
        return np.reshape(np.exp(x, dtype=np.float64).sum(axis=axes), np.shape(result))


def hazards_of(step: Step) -> Iterator[Hazard]:
    node = step.node
    for rule in facts().hazards:
        if node.kind in rule.kinds and rule.after in (None, _source_kind(node)) and np.size(step.exact[0]):
            worst = _worst(rule, step)
            if worst <= rule.limit if rule.below else worst > rule.limit:
                message = rule.message.format(value=number_text(worst))
                yield Hazard(node.name, node.kind, node.line, worst, rule.limit, message, rule.rewrite, rule.evidence)


def _worst(rule: HazardRule, step: Step) -> float:
    result = step.exact[0]
    if rule.measure != "magnitude":
        return value_range(measure(rule, step.arguments, result))[0 if rule.below else 1]
    # An infinite result is an overflow, which has its own report.
    is_finite = all(map(math.isfinite, bounds := value_range(result)))
    return max(map(abs, bounds)) if is_finite else float(np.abs(result[np.isfinite(result)]).max(initial=0))


def rewrite_for(node: Node, makes: str, takes_infinity: bool, precision: str) -> str | None:
    """The advice of the first rule that fits an overflow."""
    for rule in facts().rewrites:
        fits_operation = node.kind in (rule.kinds or [node.kind]) and rule.after in (None, _source_kind(node))
        fits_values = rule.makes == makes and rule.takes_infinity in (None, takes_infinity)
        if fits_operation and fits_values and rule.precision in (None, precision):
            return rule.rewrite
    return None


def _source_kind(node: Node) -> str | None:
    """The kind of the operation that computes the operand `x`, looking through casts."""
    source: Node | None = node
    while source is node or (source and source.kind == "cast"):
        operand = source.argument("x")
        source = operand.producer if operand else None
    return source.kind if source else None
