"""Gathers operations that have a like reason, so that thousands of them take a few lines."""

from __future__ import annotations

import re
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from itertools import groupby
from typing import Any

from e5tools.core.terminal import (
    BACKEND_NAMES,
    BACKEND_STYLES,
    Cell,
    Line,
    Span,
    clip,
    columns,
    first_rows,
    synthetic_lines,
    warning_lines,
)
from e5tools.core.text import count
from e5tools.mil.analytics import (
    CHEAPER,
    COMPILER,
    CONVERSION,
    REFUSED,
    SUPPORTED,
    UNDECIDED,
    FunctionPlacement,
    PlacedOperation,
    Placement,
    Segment,
)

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


_RUNS, _GROUPS, _SUMMED_GROUPS, _KINDS, _NAMES = 8, 20, 5, 8, 3
_OUTLOOKS = {SUPPORTED: ("can run on the Neural Engine", "green"), REFUSED: ("refused", "red")}
_OUTLOOKS |= {UNDECIDED: ("cannot tell", "yellow")}
_CAVEAT = (
    "A prediction promises no compile, and Core ML may keep what can run on the Neural Engine on the CPU.",
    "The rules come from public reports, and were checked against Apple's own answers only for an M4.",
)


def placement_lines(result: Placement) -> Iterator[Line]:
    files = groupby(result.functions, lambda function: (function.path, function.source))
    for index, ((path, source), functions) in enumerate(files):
        yield from [""] * bool(index)
        origin = "the compiler's own answer" if source == COMPILER else f"predicted for an {result.chip}"
        yield [Span(path or "(bytes)", "bold"), f": {origin}"]
        yield from synthetic_lines(result.synthetic and not index)
        for function in functions:
            yield ""
            yield [Span(f"function {function.name}", "bold")]
            yield from _answer(function) if source == COMPILER else _prediction(function)
    if not result.functions:
        yield "the program has no function"
    if result.chip:
        yield ""
        for line in _CAVEAT:
            yield [Span(line, "dim")]
    yield from warning_lines(result.warnings)
    yield from (f"not judged: {reason}" for reason in result.not_judged)


def summary_lines(function: FunctionPlacement) -> Iterator[Line]:
    yield ""
    yield [Span(f"placement of {function.name}", "bold"), ", by the compiler (`e5dump placement` says more)"]
    yield from _shares(function)
    groups = by_reason(function.operations, REFUSED)
    for group in groups[:_SUMMED_GROUPS]:
        yield ["  ", Span("refused: ", "red"), f"{_kinds(group)}: {_reason(group)}"]
    if rest := [operation for group in groups[_SUMMED_GROUPS:] for operation in group]:
        yield ["  ", Span("refused for other reasons: ", "red"), _kinds(rest)]
    if cheaper := _of_status(function, CHEAPER):
        yield ["  ", Span(f"cheaper {_elsewhere(cheaper)}: ", "yellow"), _kinds(cheaper)]


def summary_document(function: FunctionPlacement) -> dict[str, Any]:
    refusals = [
        {"reason": group[0].reason, "kinds": Counter(operation.kind for operation in group)}
        for group in by_reason(function.operations, REFUSED)
    ]
    return {"function": function.name, "shares": function.shares, "refusals": refusals}


def _answer(function: FunctionPlacement) -> Iterator[Line]:
    yield from _shares(function)
    if conversions := _of_status(function, CONVERSION):
        yield [Span(f"  not counted: {count(len(conversions), 'buffer conversion')} at the ports", "dim")]
    if len(function.runs) > 1:
        yield from _heading(
            f"{count(len(function.runs), 'run')}, {count(len(function.runs) - 1, 'switch', 'switches')}"
        )
        rows = [[*_segment(run), _ms(run.estimated_ms), _span(run)] for run in function.runs]
        yield from first_rows(rows, _RUNS, ("runs on", "operations", "estimate", "outputs"), right=(1, 2))
    yield from _groups("cannot run on the Neural Engine", function, REFUSED)
    yield from _cheaper(function)
    yield from _groups("the compiler does not say why, or where", function, UNDECIDED)


def _prediction(function: FunctionPlacement) -> Iterator[Line]:
    totals = Counter(operation.status for operation in function.operations if operation.status != CONVERSION)
    yield from columns(
        ([Span(*look), f"{totals[key]:,}", _percent(totals[key], totals.total())] for key, look in _OUTLOOKS.items()),
        right=(1, 2),
    )
    yield from _groups("predicted to be refused", function, REFUSED)
    yield from _groups("cannot tell", function, UNDECIDED)


def _shares(function: FunctionPlacement) -> Iterator[Line]:
    operations = sum(share.operation_count for share in function.shares)
    ms = sum(share.estimated_ms or 0 for share in function.shares)
    rows = [
        [
            *_segment(share),
            _percent(share.operation_count, operations),
            _ms(share.estimated_ms),
            _percent(share.estimated_ms, ms),
        ]
        for share in function.shares
    ]
    yield from first_rows(rows, _RUNS, ("runs on", "operations", "share", "estimate", "share"), right=(1, 2, 3, 4))


def _groups(title: str, function: FunctionPlacement, status: str) -> Iterator[Line]:
    groups = by_reason(function.operations, status)
    if groups:
        yield from _heading(f"{title}: {count(sum(map(len, groups)), 'operation')}")
    for group in groups[:_GROUPS]:
        basis = f"  (rule {group[0].rule}, {group[0].standing})" if group[0].rule else ""
        yield ["  ", Span(_reason(group), "red" if status == REFUSED else "yellow"), Span(basis, "dim")]
        yield f"    {_kinds(group)}: {_names(group)}"
    if rest := [operation for group in groups[_GROUPS:] for operation in group]:
        yield [Span(f"  and {count(len(groups) - _GROUPS, 'more reason')}, for {_kinds(rest)}: see --json", "dim")]


def _cheaper(function: FunctionPlacement) -> Iterator[Line]:
    if not (cheaper := _of_status(function, CHEAPER)):
        return
    yield from _heading(f"could run there, but cheaper {_elsewhere(cheaper)}: {count(len(cheaper), 'operation')}")
    yield f"  {_kinds(cheaper)}: {_names(cheaper)}"
    if all({"ane", operation.selected} <= operation.estimates.keys() for operation in cheaper):
        here = sum(operation.estimates[operation.selected or ""] for operation in cheaper)
        there = sum(operation.estimates["ane"] for operation in cheaper)
        yield f"  estimated at {_ms(here)}, against {_ms(there)} on the Neural Engine"
    if function.launch_ms is not None and function.switch_ms is not None:
        launch, switch = _ms(function.launch_ms), _ms(function.switch_ms)
        yield f"  the compiler adds {launch} for each launch of the Neural Engine, and {switch} for each switch"


def _of_status(function: FunctionPlacement, status: str) -> list[PlacedOperation]:
    return [operation for operation in function.operations if operation.status == status]


def _heading(text: str) -> Iterator[Line]:
    yield ""
    yield [Span(text, "bold")]


def _elsewhere(operations: Sequence[PlacedOperation]) -> str:
    return "on the CPU" if all(operation.backend == "cpu" for operation in operations) else "elsewhere"


def _segment(segment: Segment) -> list[Cell]:
    name = BACKEND_NAMES[segment.backend] + ("" if segment.backend == "ane" else f" ({segment.selected})")
    return [Span(name, BACKEND_STYLES[segment.backend]), f"{segment.operation_count:,}"]


def _span(run: Segment) -> str:
    return " to ".join(clip(name, 48) for name in dict.fromkeys((run.first, run.last)) if name)


def _reason(group: Sequence[PlacedOperation]) -> str:
    others = len({operation.reason for operation in group}) - 1
    return clip(group[0].reason or "no reason is given", 400) + (f" (and {others:,} like it)" if others else "")


def _kinds(operations: Sequence[PlacedOperation]) -> str:
    kinds = Counter(operation.kind for operation in operations).most_common()
    more = f" and {count(len(kinds) - _KINDS, 'more kind')}" if kinds[_KINDS:] else ""
    return ", ".join(f"{uses:,} {kind}" for kind, uses in kinds[:_KINDS]) + more


def _names(operations: Sequence[PlacedOperation]) -> str:
    names = [
        clip(operation.name or operation.kind, 60) + (f" (line {operation.line})" if operation.line else "")
        for operation in operations[:_NAMES]
    ]
    return ", ".join(names) + (f" and {len(operations) - _NAMES:,} more" if operations[_NAMES:] else "")


def _ms(ms: float | None) -> str:
    if ms is None:
        return "none"
    return f"{ms:,.1f} ms" if ms >= 10 else "<0.0001 ms" if 0 < ms < 1e-4 else f"{ms:.3g} ms"


def _percent(part: float | None, whole: float) -> str:
    """One refusal among thousands is not rounded away."""
    if part is None or not whole:
        return ""
    share = part / whole
    return "<1%" if 0 < share < 0.01 else ">99%" if 0.99 < share < 1 else f"{share:.0%}"
