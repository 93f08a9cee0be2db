"""Wording that the pages share."""

from __future__ import annotations

from e5tools.render.marks import SYNTHETIC

WRITTEN_BY_US = SYNTHETIC.partition(": ")[2]
"""The banner has the word "synthetic" as its heading."""


def figure(number: int, noun: str, plural: str | None = None) -> tuple[str, str]:
    """A headline figure: its caption and its value."""
    return noun if number == 1 else plural or f"{noun}s", f"{number:,}"
