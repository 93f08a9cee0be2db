"""The data of a diff's page."""

from __future__ import annotations

import re
from collections import Counter
from collections.abc import Sequence
from dataclasses import replace
from typing import Any

from e5tools.commands.diff import Change
from e5tools.commands.diff.text import CATEGORY_ORDER, value_texts
from e5tools.commands.report.excerpt import Excerpt
from e5tools.commands.report.pages import WRITTEN_BY_US, DiffPage
from e5tools.commands.report.privacy import Gate
from e5tools.core.text import figure
from e5tools.kinds.facts import BYTES, UNKNOWN

_HEX_SAMPLE = re.compile(r", [0-9a-f ]+ where they part\Z")
_REDACTED = "(redacted)"
_WIDEST = 8


def diff_data(page: DiffPage, sides: Sequence[int], excerpts: Sequence[Excerpt | None], gate: Gate) -> dict[str, Any]:
    """`sides` are the numbers of the two programs' own pages, whose bytes and tensors this page draws on."""
    result = page.diff
    totals = Counter(change.category for change in result.changes)
    changes = sorted(result.changes, key=lambda change: CATEGORY_ORDER.index(change.category))
    rows = [_row(change, change.category, page, excerpts, gate) for change in changes]
    rows += [_row(change, "moved", page, excerpts, gate) for change in result.consequences]
    marked = [name for name, side in zip("AB", page.sides or (), strict=False) if side.synthetic]
    which = "Both sides were" if len(marked) == 2 else f"Side {marked[0]} was" if marked else "One or both sides were"
    categories = [{"category": name, "count": totals[name]} for name in CATEGORY_ORDER if totals[name]]
    return {
        "label": " → ".join(page.labels),
        "labels": page.labels,
        "badge": "Diff",
        "mark": f"{which} {WRITTEN_BY_US}." if page.synthetic else None,
        "figures": [
            figure(len(changes), "change"),
            *((name, f"{totals[name]:,}") for name in CATEGORY_ORDER if totals[name]),
        ],
        "facts": [("A", result.old), ("B", result.new)],
        "notices": [{"severity": "warning", "text": warning} for warning in result.warnings],
        "categories": categories,
        "moved": len(result.consequences),
        "has_bytes": all(excerpts),
        "data": {"sides": sides, "changes": rows},
    }


def _row(
    change: Change, category: str, page: DiffPage, excerpts: Sequence[Excerpt | None], gate: Gate
) -> dict[str, Any]:
    in_main = page.in_main(change.field)
    values, offsets = (change.old, change.new), (change.old_offset, change.new_offset)
    shown = list(values)
    if gate.redact:
        files = excerpts if in_main else (None, None)
        shown = [_public(*side, change.category, gate) for side in zip(values, offsets, files, strict=True)]
    return {
        "category": category,
        "field": change.field,
        "values": value_texts(replace(change, old=shown[0], new=shown[1]), private=False),
        "offsets": offsets,
        "lengths": [len(value) if isinstance(value, bytes) else None for value in values],
        "in_main": in_main,
        "cause": change.cause or change.note,
    }


def _public(value: object, offset: int | None, excerpt: Excerpt | None, category: str, gate: Gate) -> object:
    """A value that nothing explains may be a piece of a path. It stays only if its bytes are seen to be none."""
    if value is None:
        return None
    if isinstance(value, str):
        if excerpt is None or category not in (UNKNOWN, BYTES):
            return gate.text(_HEX_SAMPLE.sub("", value))
        return _REDACTED if excerpt.hidden else gate.text(value)
    if excerpt is None or offset is None or offset >= len(excerpt.found.data):
        is_opaque = isinstance(value, bytes) or (category == UNKNOWN and value != 0)
        return _REDACTED if is_opaque else value
    if isinstance(value, bytes | tuple):
        end = offset + len(value) * (1 if isinstance(value, bytes) else _WIDEST) + 4
    else:
        region = excerpt.found.at(offset)
        end = min(region.offset + region.size, offset + _WIDEST)
    return value if excerpt.shows(offset, end) else _REDACTED
