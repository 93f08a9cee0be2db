"""How far a fact about a format can be trusted. Only a tested or an observed one may fail a user's file."""

from __future__ import annotations

TESTED, OBSERVED, READ, FITTED, INFERRED, UNKNOWN = STANDINGS = (
    "tested", "observed", "read", "fitted", "inferred", "unknown",
)  # fmt: skip


def is_certain(standing: str | None) -> bool:
    return standing in (TESTED, OBSERVED)


def weakest(*standings: str) -> str:
    """The standing of a conclusion that rests on all of these."""
    return max(standings, key=STANDINGS.index)
