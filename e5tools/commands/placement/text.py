"""`placement` as text. Like shapes and like reasons are shown together, so that a whole model takes one screen."""

from __future__ import annotations

from collections import Counter
from collections.abc import Hashable, Iterable, Iterator, Sequence
from itertools import groupby
from typing import Any

from e5tools.commands.placement.assess import percent_text, reason_form, work_name
from e5tools.commands.placement.result import (
    ACCEPTED,
    BY_COUNT,
    CHEAPER,
    COMPILER,
    CONVERSION,
    DEFAULT,
    EDGE,
    FAILS,
    FIXED,
    OFF_DEFAULT,
    ON_ANE,
    PLAN,
    PREDICTED,
    REFUSED,
    UNDECIDED,
    Disagreement,
    FunctionPlacement,
    Group,
    PlacedOperation,
    Placement,
    Segment,
    Shapes,
    Split,
)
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
from e5tools.core.text import count, shape_text, size_text
from e5tools.core.verdict import FAILED, NOT_JUDGED, PASSED

ADVICE_STANDINGS = {
    "apple": "Apple's advice", "several": "several reports", "one": "one report", "untested": "advice, not measured",
}  # fmt: skip
_ROWS, _GROUPS, _SUMMED_GROUPS, _KINDS, _NAMES = 8, 20, 5, 8, 3
_OUTCOMES = {
    ON_ANE: Span("on the Neural Engine", "green"),
    EDGE: Span("off it at the edge", ""),
    ACCEPTED: Span("accepted", ""),
    FAILS: Span("off it", "red"),
    UNDECIDED: Span("cannot tell", "yellow"),
}
_PREDICTED_OUTCOMES = _OUTCOMES | {ON_ANE: Span("can run on the Neural Engine", "green"), FAILS: Span("refused", "red")}
_VERDICTS = {PASSED: "green", FAILED: "red", NOT_JUDGED: "yellow"}
_SHAPE_SOURCES = {
    DEFAULT: "at its default shape,",
    OFF_DEFAULT: "at the other shapes of its range, such as",
}
CAVEAT = (
    "The model may still fail to compile, and Core ML may choose the CPU for work that the Neural Engine can do.",
    "The rules come from public reports, and were checked against Apple's own answers only for an M4.",
)


def placement_lines(result: Placement) -> Iterator[Line]:
    files = groupby(result.functions, lambda function: (function.path, origin_text(function)))
    for index, (_, in_file) in enumerate(files):
        answers = like_answers(in_file)
        function = answers[0][0]
        if index:
            yield ""
        yield [Span(function.path or "(bytes)", "bold"), f": {origin_text(function)}"]
        yield from synthetic_lines(function.synthetic)
        for functions in answers:
            yield from _function_lines(functions)
    yield ""
    for line in CAVEAT if result.chip else ():
        yield [Span(line, "dim")]
    yield from warning_lines(result.warnings)
    for reason in result.not_judged:
        yield [Span("not judged: ", "yellow"), reason]
    yield ["verdict: ", Span(result.verdict, _VERDICTS[result.verdict])]


def summary_lines(function: FunctionPlacement) -> Iterator[Line]:
    """The few lines that `inspect` shows of the compiler's answer."""
    yield ""
    yield [Span(f"placement of {function.name}", "bold"), ", by the compiler (`e5dump placement` says more)"]
    yield from _backends(function)
    refusals = _refusals(function)
    for group in refusals[:_SUMMED_GROUPS]:
        yield [
            "  ",
            Span("refused: ", "red"),
            f"{kinds_text(group)}: {clip(group[0].reason or 'no reason is given', 400)}",
        ]
    if rest := [operation for group in refusals[_SUMMED_GROUPS:] for operation in group]:
        yield ["  ", Span("refused for other reasons: ", "red"), kinds_text(rest)]
    if cheaper := [operation for operation in function.operations if operation.status == CHEAPER]:
        yield ["  ", Span("cheaper elsewhere: ", "yellow"), kinds_text(cheaper)]


def summary_document(function: FunctionPlacement) -> dict[str, Any]:
    refusals = [
        {"reason": group[0].reason, "kinds": Counter(operation.kind for operation in group)}
        for group in _refusals(function)
    ]
    return {"function": function.name, "shares": function.shares, "refusals": refusals}


def _refusals(function: FunctionPlacement) -> list[list[PlacedOperation]]:
    """The refused operations by their reasons, wherever they lie. The largest group comes first."""
    groups: dict[str, list[PlacedOperation]] = {}
    for operation in function.operations:
        if operation.status == REFUSED:
            groups.setdefault(reason_form(operation.kind, operation.reason), []).append(operation)
    return sorted(groups.values(), key=len, reverse=True)


def origin_text(function: FunctionPlacement) -> str:
    if function.source == PLAN:
        return f"Apple's compute plan for {function.model_path or function.model_name or 'a model'}" + (
            "" if function.model_path else ", without the model"
        )
    if function.source == COMPILER:
        return "as this synthetic file states it" if function.synthetic else "the compiler's own answer"
    return f"predicted for an {function.chip}"


def like_answers(functions: Iterable[FunctionPlacement]) -> list[list[FunctionPlacement]]:
    """Gather the entries of each function that have the same answer at different shapes."""
    alike: dict[Hashable, list[FunctionPlacement]] = {}
    for function in functions:
        alike.setdefault(_answer_of(function), []).append(function)
    return [*alike.values()]


def outcome_labels(function: FunctionPlacement) -> dict[str, Span]:
    return _PREDICTED_OUTCOMES if function.source == PREDICTED else _OUTCOMES


def _answer_of(function: FunctionPlacement) -> Hashable:
    """What the entries of one function must share, if their shapes are to be shown together."""
    places = tuple((operation.name, operation.outcome, operation.rule) for operation in function.operations)
    return function.name, function.shape_source, function.verdict, places


def _function_lines(alike: Sequence[FunctionPlacement]) -> Iterator[Line]:
    function = alike[0]
    yield ""
    yield [Span(f"function {function.name}", "bold"), shapes_title(alike)]
    yield from _figures(alike)
    if function.source != PREDICTED:
        yield from _backends(function)
        if conversions := sum(operation.status == CONVERSION for operation in function.operations):
            yield [Span(f"  not counted: {count(conversions, 'buffer conversion')} at the ports", "dim")]
        yield ""
    yield from _arithmetic(function)
    yield from _runs(function)
    refused = "predicted to be refused" if function.source == PREDICTED else "off the Neural Engine"
    yield from _groups(function, FAILS, refused)
    yield from _splits(function)
    yield from _groups(function, UNDECIDED, "cannot tell")
    yield from _groups(function, ACCEPTED, "accepted by --allow or --baseline")
    yield from _edges(function)
    yield from disagreement_lines(function)
    if function.verdict == FAILED:
        yield ""
        yield [Span(f"{function.name} fails: ", "red"), function.why or ""]


def shapes_title(alike: Sequence[FunctionPlacement]) -> str:
    function = alike[0]
    if alike[1:]:
        return f", with the same answer at {len(alike):,} shapes; shares and sizes are those of the first"
    if function.shape_source == FIXED:
        return ""
    return f", {_SHAPE_SOURCES.get(function.shape_source, 'at')} {shapes_text(function.shapes)}"


def shapes_text(shapes: Shapes) -> str:
    return clip(", ".join(f"{name} {shape_text(shape)}" for name, shape in shapes.items()), 160)


def _figures(alike: Sequence[FunctionPlacement]) -> Iterator[Line]:
    function = alike[0]
    facts = [count(sum(share.operation_count for share in function.arithmetic), "operation")]
    if function.parameters:
        facts.append(count(function.parameters, "parameter"))
    if function.flops and not alike[1:]:
        facts.append(f"{metric_text(function.flops)}FLOP")
    if function.peak_bytes is not None and not alike[1:]:
        facts.append(f"{size_text(function.peak_bytes)} of activations at the peak")
    yield "  " + ", ".join(facts)
    if alike[1:]:
        varying = [name for name, shape in function.shapes.items() if any(o.shapes[name] != shape for o in alike)]
        rows = [
            [
                shapes_text({name: item.shapes[name] for name in varying}),
                "?" if item.flops is None else f"{metric_text(item.flops)}FLOP",
                _size(item.peak_bytes),
            ]
            for item in alike
        ]
        yield from first_rows(rows, 2 * _ROWS, ("shapes", "arithmetic", "peak of activations"), right=(1, 2))
    yield ""


def _arithmetic(function: FunctionPlacement) -> Iterator[Line]:
    labels = outcome_labels(function)
    rows: Iterator[list[Cell]] = (
        [labels[share.outcome], f"{share.operation_count:,}", percent_text(share.fraction)]
        for share in function.arithmetic
        if share.operation_count or share.outcome in (ON_ANE, FAILS)
    )
    measure = "share" if function.weighed_by == BY_COUNT else work_name(function)
    yield from columns(rows, head=("", "operations", measure), right=(1, 2))


def _backends(function: FunctionPlacement) -> Iterator[Line]:
    rows = [[*segment_cells(share), estimate_text(share)] for share in function.shares]
    yield from first_rows(rows, _ROWS, ("runs on", "operations", "estimate"), right=(1, 2))


def _runs(function: FunctionPlacement) -> Iterator[Line]:
    if switches := max(len(function.runs) - 1, 0):
        yield from _heading(f"{count(len(function.runs), 'run')}, {count(switches, 'switch', 'switches')}")
        rows = [[*segment_cells(run), estimate_text(run), _span(run.first, run.last)] for run in function.runs]
        yield from first_rows(rows, _ROWS, ("runs on", "operations", "estimate", "outputs"), right=(1, 2))


def _splits(function: FunctionPlacement) -> Iterator[Line]:
    if function.splits:
        yield from _heading(f"{count(len(function.splits), 'split')} in the middle")
        rows = [_split_row(function, split) for split in sorted(function.splits, key=lambda split: split.accepted)]
        yield from first_rows(rows, _ROWS, ("at", "after", "before", "bytes out", "bytes back"), right=(3, 4))


def _split_row(function: FunctionPlacement, split: Split) -> list[Cell]:
    first, more = function.operations[split.operations[0]], len(split.operations) - 1
    place = f"{first.kind} {_name(first)}" + (f" and {more:,} more" if more else "")
    sizes = ("?" if size is None else f"{size:,}" for size in (split.bytes_out, split.bytes_back))
    ends = (clip(name or "-", 40) for name in (split.after, split.before))
    return [place, *ends, *sizes, Span("accepted" if split.accepted else "", "dim")]


def _groups(function: FunctionPlacement, outcome: str, title: str) -> Iterator[Line]:
    groups = [group for group in function.groups if group.outcome == outcome]
    if groups:
        yield from _heading(f"{title}: {count(sum(len(group.operations) for group in groups), 'operation')}")
    for group in groups[:_GROUPS]:
        operations = _members(function, group)
        reason = clip(group.reason, 400) + (f" (and {group.other_reasons:,} like it)" if group.other_reasons else "")
        style = _OUTCOMES[outcome].style
        yield ["  ", Span(reason, style), Span(f"  ({group.evidence})" if group.evidence else "", "dim")]
        yield f"    {kinds_text(operations)}{_share(function, group)}: {_names(operations)}"
        if group.status == CHEAPER:
            yield from saving_lines(function, operations)
        if group.advice and outcome != ACCEPTED:
            standing = f"  ({ADVICE_STANDINGS[group.advice_standing]})" if group.advice_standing else ""
            yield [f"    {'Try: ' if standing else ''}{group.advice}", Span(standing, "dim")]
    if rest := [operation for group in groups[_GROUPS:] for operation in _members(function, group)]:
        yield [Span(f"  and {count(len(groups) - _GROUPS, 'more reason')}, for {kinds_text(rest)}: see --json", "dim")]


def saving_lines(function: FunctionPlacement, cheaper: Sequence[PlacedOperation]) -> Iterator[Line]:
    if all({"ane", operation.selected} <= operation.estimates.keys() for operation in cheaper):
        here = sum(operation.estimates[operation.selected or ""] for operation in cheaper)
        there = sum(operation.estimates["ane"] for operation in cheaper)
        yield f"    estimated at {ms_text(here)}, against {ms_text(there)} on the Neural Engine"
    if function.launch_ms is not None and function.switch_ms is not None:
        launch, switch = ms_text(function.launch_ms), ms_text(function.switch_ms)
        yield f"    the compiler adds {launch} for each launch of the Neural Engine, and {switch} for each switch"


def _edges(function: FunctionPlacement) -> Iterator[Line]:
    groups = [group for group in function.groups if group.outcome == EDGE]
    if groups:
        total = count(sum(len(group.operations) for group in groups), "operation")
        yield from _heading(f"off the Neural Engine at the edge, which does no harm: {total}")
    for group in groups:
        operations = _members(function, group)
        yield f"  {group.reason}: {kinds_text(operations)}: {_names(operations)}"


def disagreement_lines(function: FunctionPlacement) -> Iterator[Line]:
    groups: dict[tuple[bool, str, str | None], list[Disagreement]] = {}
    for item in function.disagreements:
        groups.setdefault((item.predicted, item.kind, item.rule), []).append(item)
    if groups:
        total = count(len(function.disagreements), "operation")
        yield from _heading(f"our prediction for an {function.chip} disagrees on {total}; please report this")
    for (predicted, kind, _), items in list(groups.items())[:_GROUPS]:
        said = "we say it can run there, but it does not" if predicted else "it can run there, but we refuse it"
        yield f"  {len(items):,} {kind}: {said}" + (f": {clip(items[0].reason, 400)}" if items[0].reason else "")
        yield "    " + _some([clip(item.name or kind, 60) for item in items[:_NAMES]], len(items))
    if len(groups) > _GROUPS:
        yield [Span(f"  and {len(groups) - _GROUPS:,} more: see --json", "dim")]


def _members(function: FunctionPlacement, group: Group) -> list[PlacedOperation]:
    return [function.operations[index] for index in group.operations]


def _share(function: FunctionPlacement, group: Group) -> str:
    return "" if function.weighed_by == BY_COUNT else f" ({percent_text(group.fraction)} of the {work_name(function)})"


def _heading(text: str) -> Iterator[Line]:
    yield ""
    yield [Span(text, "bold")]


def segment_cells(segment: Segment) -> list[Cell]:
    name = BACKEND_NAMES[segment.backend]
    is_plain = segment.backend in ("ane", segment.selected)
    label = name if is_plain else f"{name} ({segment.selected})"
    return [Span(label, BACKEND_STYLES[segment.backend]), f"{segment.operation_count:,}"]


def estimate_text(segment: Segment) -> str:
    if segment.cost_percent is not None:
        return percent_text(segment.cost_percent / 100)
    return "none" if segment.estimated_ms is None else ms_text(segment.estimated_ms)


def _span(first: str | None, last: str | None) -> str:
    return " to ".join(clip(name, 48) for name in dict.fromkeys((first, last)) if name)


def kinds_text(operations: Sequence[PlacedOperation]) -> str:
    kinds = Counter(operation.kind for operation in operations).most_common()
    more = f" and {count(len(kinds) - _KINDS, 'more kind')}" if kinds[_KINDS:] else ""
    return ", ".join(f"{uses:,} {kind}" for kind, uses in kinds[:_KINDS]) + more


def _name(operation: PlacedOperation) -> str:
    return clip(operation.name or operation.kind, 60) + (f" (line {operation.line})" if operation.line else "")


def _names(operations: Sequence[PlacedOperation]) -> str:
    return _some([*map(_name, operations[:_NAMES])], len(operations))


def _some(names: Sequence[str], total: int) -> str:
    return ", ".join(names) + (f" and {total - len(names):,} more" if total > len(names) else "")


def ms_text(ms: float) -> str:
    return f"{ms:,.1f} ms" if ms >= 10 else "<0.0001 ms" if 0 < ms < 1e-4 else f"{ms:.3g} ms"


def _size(size: int | None) -> str:
    return "?" if size is None else size_text(size)


def metric_text(number: int) -> str:
    """A number in four digits and a metric prefix, such as `8.178 G`."""
    power = min((len(str(number)) - 1) // 3, 5)
    return f"{number / 1000**power:.4g} {['', 'k', 'M', 'G', 'T', 'P'][power]}"
