"""The Neural Engine's limits, as `schemas/ane_limits.toml` has them."""

from __future__ import annotations

import functools
import re
import tomllib
from collections.abc import Mapping, Sequence
from typing import NamedTuple

from e5tools.core.errors import E5Error
from e5tools.core.files import packaged
from e5tools.core.frozen import EMPTY


class Rule(NamedTuple):
    """The head of the data file says what each field means."""

    name: str
    reason: str
    sources: Sequence[str]
    standing: str
    doubt: bool = False
    chips: Sequence[str] = ()
    operations: Sequence[str] = ()
    excepted: Sequence[str] = ()
    dtypes: Sequence[str] = ()
    over: Mapping[str, int] = EMPTY
    up_to: Mapping[str, int] = EMPTY

    @property
    def limit(self) -> int:
        """The most that passes."""
        return next(iter(self.over.values()), 0)


class Limits(NamedTuple):
    chips: Mapping[str, str]
    """The architecture of each, such as `h16` for `M4`."""
    observed_chip: str
    """The one for which Apple's own answers are known."""
    accepted: frozenset[str]
    rules: Mapping[str, Rule]
    weight_bytes: Mapping[str, int]


@functools.cache
def limits() -> Limits:
    data = tomllib.loads((packaged("schemas") / "ane_limits.toml").read_text(encoding="utf-8"))
    rules = {name: Rule(name, excepted=rule.pop("except", ()), **rule) for name, rule in data["rules"].items()}
    return Limits(data["chips"], data["observed_chip"], frozenset(data["accepted"]), rules, data["weights"]["at_most"])


def chip_named(name: str | None) -> str:
    """`M4` for None, `m4`, `M4 Pro`, `h16` or `H16G`. The variants of a chip share their limits."""
    if name is None:
        return limits().observed_chip
    for chip, architecture in limits().chips.items():
        if re.fullmatch(rf"(?i)(apple\s*)?{chip}[\s_-]*(pro|max|ultra)?|{architecture}[a-z]?(\.\w+)?", name.strip()):
            return chip
    known = ", ".join(f"{chip} ({architecture})" for chip, architecture in limits().chips.items())
    raise E5Error(f"expected a chip whose limits are known, one of {known}; found {name!r}")


@functools.lru_cache(maxsize=1024)
def rules_for(kind: str, chip: str) -> tuple[Rule, ...]:
    """Those that refuse come before those that doubt."""
    found = [
        rule
        for rule in limits().rules.values()
        if chip in (rule.chips or [chip]) and kind in (rule.operations or [kind]) and kind not in rule.excepted
    ]
    return tuple(sorted(found, key=lambda rule: rule.doubt))
