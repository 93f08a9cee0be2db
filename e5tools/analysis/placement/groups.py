"""Gathers operations that have a like reason, so that thousands of them take a few lines."""

from __future__ import annotations

import re
from collections.abc import Iterable

from e5tools.analysis.placement.model import PlacedOperation

# What varies between like messages is a name in quotes, or a figure. The digits of `int32` are part of its word.
_VARYING = re.compile(r'"[^"]*"|(?<![a-z0-9])[0-9][0-9,]*')


def by_reason(operations: Iterable[PlacedOperation], status: str) -> list[list[PlacedOperation]]:
    """The operations of this status. The largest group comes first."""
    groups: dict[str, list[PlacedOperation]] = {}
    for operation in operations:
        if operation.status == status:
            groups.setdefault(_form(operation), []).append(operation)
    return sorted(groups.values(), key=len, reverse=True)


def _form(operation: PlacedOperation) -> str:
    """Its own kind stays in, so that `Unsupported MIL operation "lstm"` is not hidden behind another's message."""
    kind = f'"{operation.kind}"'
    return _VARYING.sub(lambda match: kind if match[0] == kind else "*", operation.reason or "")
