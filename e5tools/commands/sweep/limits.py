"""Warnings for cases that the Neural Engine is expected to refuse, by the rules that `placement` predicts with."""

from __future__ import annotations

from contextlib import suppress

from e5tools.apple.host import describe_host, is_mac
from e5tools.apple.source import Source
from e5tools.commands.placement.predict import predict
from e5tools.commands.placement.rules import chip_named, limits
from e5tools.core.errors import E5Error
from e5tools.mil.parser import parse_mil

# To `placement` it is a doubt, since Core ML takes it.
_FLEXIBLE = "flexible"
_UNKNOWN_EXTENT = "it has an unknown extent, which a direct compile is reported to refuse"


class LimitWarnings:
    """One for each rule and chip, with the first case that breaks it."""

    def __init__(self) -> None:
        self._found: dict[tuple[str, str | None], tuple[str, list[str]]] = {}
        # Where the chip is not known: the best known one, and then the oldest, whose limits are the tightest.
        self._chips = _known(describe_host()["chip"] if is_mac() else "") or [limits().observed_chip, "M1"]

    def add(self, name: str, source: Source) -> None:
        functions = parse_mil(source.text.encode()).functions if source.text else ()
        for chip in _known(source.target) if source.target else self._chips:
            broken = {
                item.rule: _UNKNOWN_EXTENT if item.rule == _FLEXIBLE else _with_chip(item.reason or "", chip)
                for function in functions
                for item in reversed(predict(function, chip).operations)
                if item.ane is False or item.rule == _FLEXIBLE
            }
            for rule, reason in broken.items():
                self._found.setdefault((chip, rule), (reason, []))[1].append(name)
            if broken:
                return

    def lines(self) -> tuple[str, ...]:
        return tuple(
            f"{names[0]}{f' and {len(names) - 1:,} more' if names[1:] else ''} may not compile: {reason}"
            for reason, names in self._found.values()
        )


def _with_chip(reason: str, chip: str) -> str:
    return reason if chip in reason else f"on an {chip}, {reason}"


def _known(name: str) -> list[str]:
    with suppress(E5Error):
        return [chip_named(name)]
    return []
