"""Shows the result of `explain` in a terminal: laws, thresholds, fields without a law, and plots of times."""

from __future__ import annotations

import re
import statistics
import sys
from collections.abc import Iterable, Iterator, Mapping, Sequence

from e5tools.commands.explain import Explanation, Law, Threshold
from e5tools.commands.explain.result import MEASUREMENT, is_timing
from e5tools.core.terminal import SYNTHETIC, Cell, Line, Span, columns, first_rows
from e5tools.core.text import count
from e5tools.kinds.facts import LAYOUT, UNKNOWN

_SHOWN_VALUES, _SHOWN_ROWS, _SHOWN_NAMES = 8, 40, 3
_WIDTH = 110
_ADDRESS = re.compile(
    r"[._](\w*addr|address|first_task|slots\[\d+\])$|^(symbols|kernels)\[.*\]\.value$|^relocations", re.DOTALL
)
_OFFSET = re.compile(r"[._](offset|(file|rel|sym|str)off|strx)(\[\d+\])?$")

_MAX_BINS, _BAR = 12, 16
_PLOTTED = ("tflops", "run_ms")


def explanation_lines(result: Explanation, *, everything: bool = False) -> Iterator[Line]:
    names = varying_parameters(result)
    over = f" over {', '.join(names)}" if names else ""
    yield [Span(result.path, "bold"), f": {count(len(result.cases), 'case')}{over}"]
    if result.synthetic:
        yield [Span(f"{SYNTHETIC}. These laws are ours, not Apple's.", "yellow")]
    for case in result.skipped:
        yield [Span("left out: ", "yellow"), f"{case.name}: {case.reason}"]
    for note in result.notes:
        yield [Span("note: ", "yellow"), note]
    numbers = {group.name: number for number, group in enumerate(result.groups, 1)}
    for group in result.groups:
        cases = f"{count(len(group.cases), 'case')} ({_first_few(group.cases, _SHOWN_NAMES)})"
        yield [Span(f"group {numbers[group.name]}: ", "bold"), f"{group.name}: {cases}"]

    hidden = set() if everything else address_fields(result.laws)
    shown = [law for law in result.laws if law.field not in hidden and not is_timing(law.field, law.category)]
    places: dict[str | None, str] = {None: ""}
    places |= {name: f", in group {number}" for name, number in numbers.items()}
    alike = {name: sharing_a_law(law for law in shown if law.group == name) for name in places}
    most = sys.maxsize if everything else _SHOWN_ROWS
    for name, where in places.items():
        yield from _section(f"laws{where}", _laws(laws for laws in alike[name] if laws[0].formula))
        partial = _laws(laws for laws in alike[name] if laws[0].where_present)
        yield from _section(f"in the cases that have them{where}", partial)
    for name, where in places.items():
        steps = _steps(step for step in result.thresholds if step.group == name and step.field not in hidden)
        yield from _section(f"thresholds{where}", first_rows(steps, most))
    for name, where in places.items():
        rows = [
            _row_without_law(laws, result) for laws in alike[name] if not laws[0].formula and not laws[0].where_present
        ]
        yield from _section(f"no law{where}", first_rows(rows, most))
    yield from _timing_lines(result, names)
    yield ""
    fields, found = {law.field for law in result.laws}, {law.field for law in result.laws if law.formula}
    total = f"{count(len(fields), 'field varies', 'fields vary')}; {len(found):,} with a law"
    addresses = count(len(hidden), "address or offset", "addresses and offsets")
    yield f"{total}; --all also shows {addresses}" if hidden else total


def varying_parameters(result: Explanation) -> list[str]:
    names = dict.fromkeys(name for case in result.cases for name in case.params)
    return [name for name in names if len({str(c.params[name]) for c in result.cases if name in c.params}) > 1]


def address_fields(laws: Sequence[Law]) -> set[str]:
    """The addresses and offsets, which only follow from earlier sizes, and the unnamed copies of an address."""
    stored = [law for law in laws if law.category != MEASUREMENT]
    addresses = {law.values for law in stored if _ADDRESS.search(law.field)}
    return {
        law.field
        for law in stored
        if _ADDRESS.search(law.field)
        or _OFFSET.search(law.field)
        or (law.category == UNKNOWN and law.values in addresses)
    }


def sharing_a_law(laws: Iterable[Law]) -> list[list[Law]]:
    """Gather the fields that have the same value in every case. Ports come first, and then tasks."""
    alike: dict[object, list[Law]] = {}
    for law in sorted(laws, key=_rank):
        alike.setdefault((law.values, law.group, is_timing(law.field, law.category)), []).append(law)
    return list(alike.values())


def _rank(law: Law) -> int:
    is_tensor = law.category == LAYOUT and not re.match(r"\w+\[", law.field)
    return 0 if is_tensor or law.field.startswith("ports[") else 1 if law.field.startswith("tasks[") else 2


def _section(title: str, lines: Iterable[Line]) -> Iterator[Line]:
    if body := list(lines):
        yield ""
        yield [Span(title, "bold")]
        yield from body


def _laws(alike: Iterable[Sequence[Law]]) -> Iterator[Line]:
    for laws in alike:
        law = laws[0]
        yield ["  ", Span(law.formula or law.where_present or "", "green"), Span(f"  (support {law.support})", "dim")]
        for line in _wrapped([law.field for law in laws]):
            yield ["    ", Span(line, "cyan")]
        if law.alternatives:
            yield ["    ", Span("rivals: ", "yellow"), "; ".join(law.alternatives)]
            yield ["    ", Span(f"to tell them apart, add {params_text(law.next_case or {})}", "yellow")]
        if law.note:
            yield ["    ", Span("note: ", "yellow"), law.note]


def _wrapped(fields: Sequence[str]) -> list[str]:
    """Join field names into lines. A name is never broken, so that it can be searched for."""
    lines = [fields[0]]
    for field in fields[1:]:
        lines[-1:] = [f"{lines[-1]}, {field}"] if len(lines[-1]) + len(field) < _WIDTH else [f"{lines[-1]},", field]
    return lines


def _steps(thresholds: Iterable[Threshold]) -> list[list[Cell]]:
    fields: dict[str, list[str]] = {}
    for step in thresholds:
        text = f"{step.before} up to {step.parameter} = {step.below}, {step.after} from {step.at}"
        fields.setdefault(text, []).append(step.field)
    return [[Span(first, "cyan"), text, Span(_also(others), "dim")] for text, (first, *others) in fields.items()]


def _first_few(texts: Sequence[str], most: int) -> str:
    return ", ".join([*texts[:most], "..."] if len(texts) > most else texts)


def _also(fields: Sequence[str]) -> str:
    more = f" and {len(fields) - _SHOWN_NAMES:,} more" if len(fields) > _SHOWN_NAMES else ""
    return f"also {', '.join(fields[:_SHOWN_NAMES])}{more}" if fields else ""


def _row_without_law(laws: Sequence[Law], result: Explanation) -> list[Cell]:
    law = laws[0]
    members = next((set(group.cases) for group in result.groups if group.name == law.group), None)
    values = [v for case, v in zip(result.cases, law.values, strict=True) if members is None or case.name in members]
    shown = _first_few(["-" if value is None else str(value) for value in values], _SHOWN_VALUES)
    test = f"to test it, add {params_text(law.next_case)}" if law.next_case else None
    remarks = "; ".join(filter(None, (law.note, test, _also([other.field for other in laws[1:]]))))
    return [Span(law.field, "cyan"), shown, Span(remarks, "dim")]


def params_text(params: Mapping[str, object]) -> str:
    return " ".join(f"{name}={value}" for name, value in params.items())


def _timing_lines(result: Explanation, parameters: Sequence[str]) -> Iterator[Line]:
    timed = [law for law in result.laws if is_timing(law.field, law.category)]
    if not timed:
        return
    timed.sort(key=lambda law: _PLOTTED.index(law.field) if law.field in _PLOTTED else len(_PLOTTED))
    plotted = [law for law in timed if law.field in _PLOTTED] or timed[:1]
    yield ""
    yield [Span("times and rates", "bold"), Span("  medians; no exact law is sought in them", "dim")]
    # Parameters that moved together divide the cases alike, and get one table.
    tables: dict[object, tuple[str, dict[str, list[int]]]] = {}
    for name in parameters:
        if bins := _bins(result, name):
            tables.setdefault(tuple(map(tuple, bins.values())), (name, bins))
    for name, bins in tables.values() or [("cases", {"all": list(range(len(result.cases)))})]:
        rows: list[list[Cell]] = [[label, str(len(cases))] for label, cases in bins.items()]
        head = [name, "n"]
        for law in timed:
            known = [[value for case in cases if (value := law.values[case]) is not None] for cases in bins.values()]
            medians = [statistics.median(values) if values else None for values in known]
            greatest = max((median for median in medians if median and median > 0), default=1)
            head += [law.field, ""] if law in plotted else [law.field]
            for row, median in zip(rows, medians, strict=True):
                row.append("-" if median is None else f"{median:.4g}" if median < 1000 else f"{median:.0f}")
                row += [Span("#" * round(_BAR * max(median or 0, 0) / greatest), "cyan")] if law in plotted else []
        yield from ("", *columns(rows, head=head, right=[index for index, title in enumerate(head) if title]))


def _bins(result: Explanation, name: str) -> dict[str, list[int]]:
    """Group the cases by their value of a parameter, or by ranges of values if there are many."""
    own = {index: case.params[name] for index, case in enumerate(result.cases) if name in case.params}
    numbers = [value for value in own.values() if isinstance(value, int | float)]
    is_numeric = len(numbers) == len(own)
    values = [*dict.fromkeys(map(str, sorted(numbers) if is_numeric else own.values()))]
    if len(values) > _MAX_BINS and not is_numeric:
        return {}
    size = -(-len(values) // _MAX_BINS)
    ranges = [values[start : start + size] for start in range(0, len(values), size)]
    labels = {value: f"{some[0]} to {some[-1]}" if some[1:] else value for some in ranges for value in some}
    bins: dict[str, list[int]] = {label: [] for label in labels.values()}
    for index, value in own.items():
        bins[labels[str(value)]].append(index)
    return bins
