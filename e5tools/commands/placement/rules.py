"""The Neural Engine's limits and the known rewrites, as `schemas/ane_limits.toml` states them."""

from __future__ import annotations

import functools
import re
import tomllib
from collections.abc import Mapping, Sequence
from typing import NamedTuple

from e5tools.commands.placement.result import REFUSED, SUPPORTED, UNDECIDED
from e5tools.core.errors import E5Error
from e5tools.core.files import packaged
from e5tools.core.frozen import EMPTY


class Rule(NamedTuple):
    """One rule. The head of the data file says what each field means."""

    name: str
    sources: Sequence[str]
    standing: str
    outcome: str = REFUSED
    reason: str = ""
    advice: str = ""
    chips: Sequence[str] = ()
    phones: bool = False
    operations: Sequence[str] = ()
    excepted: Sequence[str] = ()
    dtypes: Sequence[str] = ()
    over: Mapping[str, int] = EMPTY
    up_to: Mapping[str, int] = EMPTY

    @property
    def limit(self) -> int:
        """The greatest value of its first measure that passes."""
        return next(iter(self.over.values()), 0)


class Advice(NamedTuple):
    """A known rewrite."""

    text: str
    standing: str
    sources: Sequence[str]
    messages: Sequence[str] = ()


class Chip(NamedTuple):
    architecture: str
    like: str
    """The Mac whose limits it has. For a Mac's chip, this is its own name."""


class Kinds(NamedTuple):
    """The kinds of operation, by what they do in a model."""

    products: frozenset[str]
    """Convolutions and matrix products, which hold nearly all of a network's arithmetic."""
    casts: frozenset[str]
    lookups: frozenset[str]
    head: frozenset[str]
    moves: frozenset[str]
    logic: frozenset[str]


class Limits(NamedTuple):
    chips: Mapping[str, Chip]
    observed_chip: str
    """The chip for which Apple's own answers are known."""
    accepted: frozenset[str]
    kinds: Kinds
    rules: Mapping[str, Rule]
    advice: Mapping[str, Advice]
    weight_bytes: Mapping[str, int]
    """For each Mac, the size of weights above which Core ML is reported to keep a model on the CPU."""


@functools.cache
def limits() -> Limits:
    data = tomllib.loads((packaged("schemas") / "ane_limits.toml").read_text(encoding="utf-8"))
    macs = {name: Chip(architecture, name) for name, architecture in data["chips"].items()}
    return Limits(
        macs | {name: Chip(**phone) for name, phone in data["phones"].items()},
        data["observed_chip"],
        frozenset(data["accepted"]),
        Kinds(**{name: frozenset(kinds) for name, kinds in data["kinds"].items()}),
        {name: Rule(name, excepted=rule.pop("except", ()), **rule) for name, rule in data["rules"].items()},
        {name: Advice(**advice) for name, advice in data["advice"].items()},
        data["weights"]["at_most"],
    )


def chip_named(name: str | None) -> str:
    """The chip that a name such as `m4`, `M4 Pro`, `A17 Pro`, `h16` or `H16G` stands for. None gives the default."""
    if name is None:
        return limits().observed_chip
    for chip, (architecture, _) in limits().chips.items():
        pattern = rf"(?i)(apple\s*)?{chip}[\s_-]*(pro|max|ultra|bionic)?|{architecture}[a-z]?(\.\w+)?"
        if re.fullmatch(pattern, name.strip()):
            return chip
    known = ", ".join(f"{chip} ({architecture})" for chip, (architecture, _) in limits().chips.items())
    raise E5Error(f"expected a chip whose limits are known, one of {known}; found {name!r}")


@functools.lru_cache(maxsize=1024)
def rules_for(kind: str, chip: str) -> tuple[Rule, ...]:
    """The rules that may apply to a kind of operation: first those that refuse, then those that doubt."""
    mac = limits().chips[chip].like
    found = [
        rule
        for rule in limits().rules.values()
        if mac in (rule.chips or [mac]) and (mac != chip or not rule.phones)
        if kind in (rule.operations or [kind]) and kind not in rule.excepted
    ]
    return tuple(sorted(found, key=lambda rule: (REFUSED, UNDECIDED, SUPPORTED).index(rule.outcome)))


def rule_against(kind: str, chip: str) -> Rule | None:
    """The rule that refuses every operation of this kind, if there is one."""
    refusing = (rule for rule in rules_for(kind, chip) if rule.outcome == REFUSED)
    return next((rule for rule in refusing if not rule.over and not rule.dtypes), None)


def advice_for(message: str | None, rule: str | None) -> Advice | None:
    """The rewrite that answers Apple's message, or else the one that our rule names."""
    for advice in limits().advice.values() if message else ():
        if any(re.search(pattern, message or "") for pattern in advice.messages):
            return advice
    return limits().advice.get(limits().rules[rule].advice) if rule else None
