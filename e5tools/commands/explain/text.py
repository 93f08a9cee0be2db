"""`explain` as text."""

from __future__ import annotations

import re
import sys
from collections.abc import Iterable, Iterator, Mapping, Sequence

from e5tools.commands.explain import Explanation, Law, Threshold
from e5tools.commands.explain.result import MEASUREMENT, is_timing
from e5tools.commands.explain.timings import timing_lines
from e5tools.core.terminal import SYNTHETIC, Cell, Line, Span, first_rows
from e5tools.core.text import count
from e5tools.kinds.facts import LAYOUT, UNKNOWN

_SHOWN_VALUES, _SHOWN_ROWS, _SHOWN_NAMES = 8, 40, 3
_WIDTH = 110
_ADDRESS = re.compile(
    r"[._](\w*addr|address|first_task|slots\[\d+\])$|^(symbols|kernels)\[.*\]\.value$|^relocations", re.DOTALL
)
_OFFSET = re.compile(r"[._](offset|(file|rel|sym|str)off|strx)(\[\d+\])?$")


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
        some = ", ".join(group.cases[:_SHOWN_NAMES]) + ", ..." * (len(group.cases) > _SHOWN_NAMES)
        yield [
            Span(f"group {numbers[group.name]}: ", "bold"),
            f"{group.name}: {count(len(group.cases), 'case')} ({some})",
        ]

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
        rows = [_lawless(laws, result) for laws in alike[name] if not laws[0].formula and not laws[0].where_present]
        yield from _section(f"no law{where}", first_rows(rows, most))
    yield from timing_lines(result, names)
    yield ""
    fields, found = {law.field for law in result.laws}, {law.field for law in result.laws if law.formula}
    left_out = f"; --all also shows {count(len(hidden), 'address or offset', 'addresses and offsets')}" * bool(hidden)
    yield f"{count(len(fields), 'field varies', 'fields vary')}; {len(found):,} with a law{left_out}"


def varying_parameters(result: Explanation) -> list[str]:
    names = dict.fromkeys(name for case in result.cases for name in case.params)
    return [name for name in names if len({str(c.params[name]) for c in result.cases if name in c.params}) > 1]


def address_fields(laws: Sequence[Law]) -> set[str]:
    """Addresses and offsets, which only follow from the sizes before them, and unnamed copies of an address."""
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
    """Fields with the same value in every case, together. Ports come first, then tasks."""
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
    """Broken only between fields, so that each can be searched for."""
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


def _also(fields: Sequence[str]) -> str:
    more = f" and {len(fields) - _SHOWN_NAMES:,} more" * (len(fields) > _SHOWN_NAMES)
    return f"also {', '.join(fields[:_SHOWN_NAMES])}{more}" if fields else ""


def _lawless(laws: Sequence[Law], result: Explanation) -> list[Cell]:
    law = laws[0]
    members = next((set(group.cases) for group in result.groups if group.name == law.group), None)
    values = [v for case, v in zip(result.cases, law.values, strict=True) if members is None or case.name in members]
    shown = ", ".join("-" if value is None else str(value) for value in values[:_SHOWN_VALUES])
    test = f"to test it, add {params_text(law.next_case)}" if law.next_case else None
    remarks = "; ".join(filter(None, (law.note, test, _also([other.field for other in laws[1:]]))))
    return [Span(law.field, "cyan"), shown + ", ..." * (len(values) > _SHOWN_VALUES), Span(remarks, "dim")]


def params_text(params: Mapping[str, object]) -> str:
    return " ".join(f"{name}={value}" for name, value in params.items())
