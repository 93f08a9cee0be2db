"""The data of a diff's page. It has the terminal's topics, in the same order."""

from __future__ import annotations

import re
from collections.abc import Sequence
from dataclasses import replace
from typing import Any

from e5tools.commands.diff import Change
from e5tools.commands.diff.result import InterfaceChange, OperationCount
from e5tools.commands.diff.text import CONSEQUENCES, Item, breaks_text, conclusion, topics, value_texts
from e5tools.commands.report.excerpt import Excerpt
from e5tools.commands.report.pages import WRITTEN_BY_US, DiffPage
from e5tools.commands.report.privacy import Gate
from e5tools.core.text import count
from e5tools.kinds.facts import BYTES, UNKNOWN

_HEX_SAMPLE = re.compile(r", [0-9a-f ]+ where they part\Z")
_REDACTED = "(redacted)"
_WIDEST = 8
_MOVED = "offsets and sizes that only moved with the changes"


def diff_data(page: DiffPage, sides: Sequence[int], excerpts: Sequence[Excerpt | None], gate: Gate) -> dict[str, Any]:
    """`sides` has the numbers of the two programs' own pages, from which this page takes their bytes and tensors."""
    result = page.diff
    parts = topics(result)
    rows = [{"topic": n, **_item(item, page, excerpts, gate)} for n, part in enumerate(parts) for item in part.items]
    marked = [name for name, side in zip("AB", page.sides or (), strict=False) if side.synthetic]
    which = "Both sides were" if len(marked) == 2 else f"Side {marked[0]} was" if marked else "One or both sides were"
    breaking = sum(change.breaks for change in result.interface)
    return {
        "label": " → ".join(page.labels),
        "labels": page.labels,
        "badge": "Diff",
        "mark": f"{which} {WRITTEN_BY_US}." if page.synthetic else None,
        "figures": [],
        "status": result.verdict,
        "conclusion": conclusion(result),
        "breaking": breaking and count(breaking, "change breaks callers", "changes break callers"),
        "facts": [("A", result.old), ("B", result.new)],
        "notices": [
            {"severity": "not judged" if warning in result.not_judged else "warning", "text": warning}
            for warning in result.warnings
        ],
        "topics": [
            {
                "title": part.title.capitalize(),
                "size": len(part.items),
                "summary": part.summary or (_MOVED if part.title == CONSEQUENCES else ""),
                "footnote": part.footnote,
                "is_minor": part.title == CONSEQUENCES,
            }
            for part in parts
        ],
        "has_bytes": all(excerpts),
        "data": {"sides": sides, "changes": rows, "minor": [part.title == CONSEQUENCES for part in parts]},
    }


def _item(item: Item, page: DiffPage, excerpts: Sequence[Excerpt | None], gate: Gate) -> dict[str, Any]:
    if isinstance(item, Change):
        return _change(item, page, excerpts, gate)
    row: dict[str, Any] = {"offsets": (None, None), "in_main": False}
    if isinstance(item, OperationCount):
        field = f"{item.file}:{item.kind}" if item.file else item.kind
        return row | {"field": field, "values": (f"{item.old:,}", f"{item.new:,}")}
    row["values"] = item.old or "(none)", item.new or "(none)"
    if isinstance(item, InterfaceChange):
        return row | {"field": item.field, "verdict": breaks_text(item), "breaks": item.breaks}
    return row | {"field": item.name, "cause": item.note}


def _change(change: Change, page: DiffPage, excerpts: Sequence[Excerpt | None], gate: Gate) -> dict[str, Any]:
    in_main = page.in_main(change.field)
    values, offsets = (change.old, change.new), (change.old_offset, change.new_offset)
    shown = list(values)
    if gate.redact:
        files = excerpts if in_main else (None, None)
        shown = [_public(*side, change.category, gate) for side in zip(values, offsets, files, strict=True)]
    return {
        "field": change.field,
        "values": value_texts(replace(change, old=shown[0], new=shown[1]), private=False),
        "offsets": offsets,
        "lengths": [len(value) if isinstance(value, bytes) else None for value in values],
        "in_main": in_main,
        "cause": ", ".join(filter(None, (change.cause, change.note))),
    }


def _public(value: object, offset: int | None, excerpt: Excerpt | None, category: str, gate: Gate) -> object:
    """A value that nothing explains may be a piece of a path, so it is shown only if its bytes are not redacted."""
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
