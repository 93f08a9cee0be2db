"""The Placement section of a program's page, made from the result of `placement` in the terminal's own words."""

from __future__ import annotations

import re
from collections.abc import Container, Iterator, Sequence
from dataclasses import replace
from typing import Any

from e5tools.commands.placement import text
from e5tools.commands.placement.assess import percent_text, work_name
from e5tools.commands.placement.result import (
    ACCEPTED,
    BY_COUNT,
    CHEAPER,
    CONVERSION,
    EDGE,
    FAILS,
    ON_ANE,
    PREDICTED,
    REFUSED,
    UNDECIDED,
    FunctionPlacement,
    Group,
    PlacedOperation,
    Placement,
)
from e5tools.commands.report.cells import Place, Places, from_terminal, linked, styled, table
from e5tools.commands.report.privacy import Gate
from e5tools.core.terminal import BACKEND_NAMES
from e5tools.core.text import count, shape_text, size_text
from e5tools.kinds.graph import Graphs, Item, Labelled

_OPTION = re.compile(r"--(?:predict|shape)\b")
_ORDER = (FAILS, UNDECIDED, ACCEPTED, EDGE)
_PREDICTED_WORDS = {ON_ANE: "can run", EDGE: "off, at the edge", FAILS: "refused", UNDECIDED: "cannot tell"}


def placement_figures(result: Placement) -> Labelled:
    """The headline figures of a model. They are given only if they are the same for all its functions and shapes."""
    if len(parameters := {function.parameters for function in result.functions}) == 1 and (number := parameters.pop()):
        yield "parameters", f"{number:,}" if number < 1_000_000 else text.metric_text(number)
    if len(arithmetic := {function.flops for function in result.functions}) == 1 and (number := arithmetic.pop()):
        yield "of arithmetic", f"{text.metric_text(number)}FLOP"


def placement_data(result: Placement, graphs: Graphs, gate: Gate) -> list[Item]:
    """One answer for each function, or several if its shapes make a difference."""
    return [_answer(alike, graphs, gate) for alike in text.like_answers(result.functions)]


def placement_notices(result: Placement, path: str, said: Container[str]) -> list[Item]:
    """What `placement` warns of or cannot judge, apart from what the page has `said`. Its options are named in full."""
    notices = [("not judged", doubt) for doubt in result.not_judged]
    notices += [("warning", warning) for warning in result.warnings if warning not in said]
    return [
        {"severity": severity, "text": _OPTION.sub(r"`e5dump placement \g<0>`", notice.replace(path, "this file"))}
        for severity, notice in notices
    ]


def _answer(alike: Sequence[FunctionPlacement], graphs: Graphs, gate: Gate) -> Item:
    function = alike[0]
    places = Places(graphs, function.name)
    nodes = places.in_order((operation.name, operation.kind) for operation in function.operations)
    groups = sorted(function.groups, key=lambda group: _ORDER.index(group.outcome))
    labels, is_predicted = text.outcome_labels(function), function.source == PREDICTED
    # The title cuts a long list of shapes, so their names are redacted first.
    titled = replace(function, shapes={gate.text(name): shape for name, shape in function.shapes.items()})
    return {
        "function": places.function,
        "title": f"function {function.name}{text.shapes_title([titled, *alike[1:]])}",
        "origin": text.origin_text(function),
        "predicted": is_predicted,
        "caveat": " ".join(text.CAVEAT) if is_predicted else None,
        "status": function.verdict,
        "why": function.why,
        "measure": work_name(function),
        "shares": [
            {
                "role": share.outcome,
                "text": labels[share.outcome].text,
                "fraction": share.fraction if share.operation_count else None,
                "percent": percent_text(share.fraction),
                "operations": count(share.operation_count, "operation"),
            }
            for share in function.arithmetic
            if share.operation_count or share.outcome in (ON_ANE, FAILS)
        ],
        "reasons": [_reason(function, group) for group in groups],
        "operations": _operations(function, groups, nodes),
        "reason_of": [number for number, group in enumerate(groups) for _ in group.operations],
        "tables": [item for item in _tables(alike, places, nodes) if item["rows"]],
        **_marks(function, nodes, len(places.operations)),
    }


def _outcome(function: FunctionPlacement, group: Group) -> str:
    """The terminal's label for the outcome, in a form that is clear away from its table."""
    label = text.outcome_labels(function)[group.outcome].text
    return "harmless, at the edge" if group.outcome == EDGE else label.replace("off it", "off the Neural Engine")


def _advice(item: Group | PlacedOperation) -> list[Any]:
    standing = item.advice_standing and text.ADVICE_STANDINGS[item.advice_standing]
    return [f"{'Try: ' if standing else ''}{item.advice}", styled(standing, "dim")] if item.advice else []


def _reason(function: FunctionPlacement, group: Group) -> Item:
    members = [function.operations[index] for index in group.operations]
    share = "" if function.weighed_by == BY_COUNT else f" ({percent_text(group.fraction)} of the {work_name(function)})"
    savings = text.saving_lines(function, members) if group.status == CHEAPER else ()
    return {
        "role": group.outcome,
        "outcome": _outcome(function, group),
        "reason": group.reason + (f" (and {group.other_reasons:,} like it)" if group.other_reasons else ""),
        "about": [styled(group.evidence, "dim"), text.kinds_text(members) + share, *map(from_terminal, savings)],
        "advice": _advice(group),
        "operations": count(len(members), "operation"),
    }


def _operations(function: FunctionPlacement, groups: Sequence[Group], nodes: Sequence[Place | None]) -> Item:
    rows = (
        [
            linked(operation.name or operation.kind, nodes[index]),
            operation.kind,
            styled(_outcome(function, group), f"chip {group.outcome}"),
            operation.role or operation.reason or operation.predicted_reason or group.reason,
            _flops(operation.flops),
        ]
        for group in groups
        for index in group.operations
        for operation in [function.operations[index]]
    )
    head = ("Operation", "Kind", "Outcome", "Reason", "Arithmetic")
    return table("Operations that leave the Neural Engine, or may leave it", head, rows, numbers=(4,))


def _flops(flops: int | None) -> str | None:
    return f"{text.metric_text(flops)}FLOP" if flops else None


def _tables(alike: Sequence[FunctionPlacement], places: Places, nodes: Sequence[Place | None]) -> Iterator[Item]:
    function = alike[0]

    def named(name: str | None) -> Item | None:
        return linked(name, places.find(name)) if name else None

    splits = (
        [
            [linked(first.name or first.kind, nodes[split.operations[0]]), styled(first.kind, "dim")],
            f"{len(split.operations):,}",
            named(split.after),
            named(split.before),
            *("?" if size is None else f"{size:,}" for size in (split.bytes_out, split.bytes_back)),
        ]
        for split in function.splits
        for first in [function.operations[split.operations[0]]]
    )
    head = ("At", "Operations", "After", "Before", "Bytes out", "Bytes back")
    yield table(f"{count(len(function.splits), 'split')} in the middle", head, splits, numbers=(1, 4, 5))

    runs = (
        [*map(from_terminal, text.segment_cells(run)), text.estimate_text(run), named(run.first), named(run.last)]
        for run in function.runs
    )
    title = "Where the work runs, from start to end"
    yield table(title, ("Runs on", "Operations", "Estimate", "First", "Last"), runs, numbers=(1, 2))

    differences = (
        [named(item.name), item.kind, "it can run there" if item.predicted else "it is refused", item.reason]
        for item in function.disagreements
    )
    title = f"Our prediction for an {function.chip} disagrees with Apple's answer; please report this"
    yield table(title, ("Operation", "Kind", "We predict", "Reason"), differences)

    shapes = (
        [
            [styled(f"{name} {shape_text(shape)}", "code") for name, shape in item.shapes.items()],
            _flops(item.flops),
            item.peak_bytes and size_text(item.peak_bytes),
        ]
        for item in (alike if alike[1:] else ())
    )
    yield table("Shapes with this answer", ("Inputs", "Arithmetic", "Peak of activations"), shapes, numbers=(1, 2))


def _marks(function: FunctionPlacement, nodes: Sequence[Place | None], size: int) -> Item:
    """What the graph shows of each operation. Operations that are placed alike share one of the `looks`."""
    groups = {index: group for group in function.groups for index in group.operations}
    numbers: dict[object, int] = {}
    looks: list[Item] = []
    marks: list[int | None] = [None] * size
    for index, (item, node) in enumerate(zip(function.operations, nodes, strict=True)):
        group = groups.get(index)
        reasons = item.reason, item.predicted_reason, item.role, group and group.operations[0]
        key = item.outcome, item.status, item.selected, item.flops, *reasons, *item.estimates.items(), item.cost_percent
        if node:
            marks[node[1]] = numbers.setdefault(key, len(looks))
            looks += [_look(function, item, group)] if len(numbers) > len(looks) else []
    return {"looks": looks, "marks": marks}


def _look(function: FunctionPlacement, item: PlacedOperation, group: Group | None) -> Item:
    """Apple's answer is coloured by the backend. A prediction is coloured by its outcome, and says that it is one."""
    is_predicted = function.source == PREDICTED
    if item.status == CONVERSION:
        tone, words = "glue", BACKEND_NAMES["glue"]
    elif is_predicted:
        tone, words = f"predicted {item.outcome}", f"predicted: {_PREDICTED_WORDS[item.outcome]}"
    elif item.status == REFUSED:
        tone, words = f"{item.backend} refused", f"{BACKEND_NAMES[item.backend]}, refused"
    else:
        tone, words = item.backend, BACKEND_NAMES[item.backend]
    estimates = ", ".join(f"{backend} {text.ms_text(ms)}" for backend, ms in item.estimates.items())
    facts = {
        "selected": item.selected,
        "our reason" if is_predicted else "Apple says": item.reason,
        "our likely reason": None if item.reason else item.predicted_reason,
        "why": group.reason if group and not (item.reason or item.predicted_reason or item.role) else None,
        "evidence": group and group.evidence,
        "at the edge": item.role,
        "advice": _advice(item) if item.outcome != EDGE else None,
        "estimates": estimates,
        "estimated cost": item.cost_percent is not None and percent_text(item.cost_percent / 100),
        "arithmetic": _flops(item.flops),
    }
    shown = [(name, value) for name, value in facts.items() if value]
    return {"role": tone, "text": words, "fails": item.outcome == FAILS, "facts": shown}
