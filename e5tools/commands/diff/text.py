"""Shows a diff as text. What matters most comes first, and each section is cut to fit all on a screen or two."""

from __future__ import annotations

import re
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from itertools import islice
from typing import NamedTuple

from e5tools.commands.diff import CATEGORIES, Change, Diff
from e5tools.commands.diff.result import InterfaceChange, OperationCount, TensorChange, WeightChanges
from e5tools.commands.diff.tensors import VALUES
from e5tools.core.terminal import SYNTHETIC, Line, Span, clip, warning_lines
from e5tools.core.text import count, redact
from e5tools.kinds.facts import PLACEMENT, PROVENANCE, WEIGHTS

_WIDTH = 160
_ROWS = 40
"""How many rows all sections may have together, without their titles."""
_SHOWN_WARNINGS = 6
_TASK = re.compile(r"tasks\[[^]]+\](?:\.operation)?$")
RANKING = "ranked by how far the values moved, not by the effect: for that, run `e5dump simulate NEW --against OLD`"
CATEGORY_ORDER = sorted(CATEGORIES, key=lambda category: (category == PROVENANCE, category != PLACEMENT))
_INTERFACE, _TASKS, CONSEQUENCES = "interface", "tasks", "consequences"
_SHARES = {_INTERFACE: 4, "operations": 2, PLACEMENT: 3, _TASKS: 4, WEIGHTS: 3}


class _Section(NamedTuple):
    title: str
    size: int
    rows: Iterable[Line]
    share: int = 1
    """Its share of the rows, relative to the other sections."""
    summary: str = ""
    footnote: str = ""


Item = InterfaceChange | OperationCount | TensorChange | Change


class Topic(NamedTuple):
    """One part of a diff, as both the terminal and the HTML report show it."""

    title: str
    items: Sequence[Item]
    summary: str = ""
    footnote: str = ""


def topics(result: Diff) -> list[Topic]:
    """The parts of a diff that have something to say, with what matters most first."""
    groups: dict[str, list[Change]] = {title: [] for title in (_TASKS, *CATEGORY_ORDER)}
    tensors = {tensor.name + VALUES for tensor in result.weights.changed} if result.weights else set()
    for change in result.changes:
        if not (change.category == WEIGHTS and change.field in tensors):
            groups[_TASKS if _TASK.search(change.field) else change.category].append(change)
    found = [
        Topic(_INTERFACE, result.interface),
        Topic("operations", result.operations),
        Topic(PLACEMENT, groups.pop(PLACEMENT)),
        Topic(_TASKS, groups.pop(_TASKS)),
        _weights(result.weights, groups.pop(WEIGHTS)),
        *(Topic(title, changes) for title, changes in groups.items()),
        Topic(CONSEQUENCES, result.consequences),
    ]
    return [topic for topic in found if topic.items or topic.summary] if result.changes else []


def conclusion(result: Diff) -> str:
    """The number of changes in each category. Two sides are called identical only if everything was compared."""
    totals = Counter(change.category for change in result.changes)
    not_compared = result.weights.not_compared if result.weights else 0
    if totals:
        parts = (f"{totals[name]:,} {name}" for name in CATEGORY_ORDER if totals[name])
        summary = f"{count(len(result.changes), 'change')}: {', '.join(parts)}"
    elif result.ignored:
        summary = "no other change"
    else:
        summary = "no change in what was compared" if result.not_judged or not_compared else "identical"
    notes = [f"{result.ignored:,} ignored"] if result.ignored else []
    notes += [f"{count(not_compared, 'tensor')} not compared"] if not_compared and not totals else []
    return "; ".join([summary, *notes])


def diff_lines(result: Diff, *, everything: bool, private: bool) -> Iterator[Line]:
    shown = (topic for topic in topics(result) if everything or topic.title != CONSEQUENCES)
    yield from _head(result)
    yield from _sections([_section(topic, private) for topic in shown], everything)
    yield ""
    if result.consequences and not everything:
        moved = count(len(result.consequences), "offset or size", "offsets and sizes")
        yield f"{conclusion(result)}; {moved} moved with them: see --all"
    else:
        yield conclusion(result)
    yield from _warnings(result.warnings, everything)


def interface_lines(result: Diff, *, everything: bool, private: bool) -> Iterator[Line]:
    yield from _head(result)
    yield from _sections([_section(Topic(_INTERFACE, result.interface), private)], everything)
    verdict = f"{len(result.changes):,} would break a caller" if result.changes else "none would break a caller"
    summary = f"{count(len(result.interface), 'change')} of interface: {verdict}"
    yield ""
    same = "no other change of interface" if result.ignored else "the same interface"
    same = "no change in the interfaces that were compared" if result.not_judged else same
    ignored = f"; {result.ignored:,} ignored" if result.ignored else ""
    yield (summary if result.interface else same) + ignored
    yield from _warnings(result.warnings, everything)


def _head(result: Diff) -> Iterator[Line]:
    yield [Span(f"--- {result.old}", "red")]
    yield [Span(f"+++ {result.new}", "green")]
    if result.synthetic:
        yield [Span(f"one or both are {SYNTHETIC}", "yellow")]


def _sections(sections: Sequence[_Section], everything: bool) -> Iterator[Line]:
    def shown(section: _Section, rounds: int) -> int:
        """How many rows to show. A single hidden row is shown after all, since counting it would take a line too."""
        return section.size if everything or section.size <= rounds * section.share + 1 else rounds * section.share

    rounds = next((n for n in range(_ROWS, 1, -1) if sum(shown(section, n) for section in sections) <= _ROWS), 1)
    for section in sections:
        if section.size or section.summary:
            yield ""
            yield [Span(section.title, "bold"), f": {section.summary}" if section.summary else ""]
            yield from islice(section.rows, shown(section, rounds))
            if more := section.size - shown(section, rounds):
                yield [Span(f"  and {more:,} more: see --all", "dim")]
            if section.footnote:
                yield [Span(f"  {section.footnote}", "dim")]


def _warnings(warnings: Sequence[str], everything: bool) -> Iterator[Line]:
    more = 0 if everything else len(warnings[_SHOWN_WARNINGS:])
    yield from warning_lines([*warnings[:_SHOWN_WARNINGS], f"and {more:,} more: see --all"] if more else warnings)


def _row(field: str, old: str, new: str, *rest: str | Span) -> Line:
    return ["  ", Span(field, "cyan"), " ", Span(old, "red"), " -> ", Span(new, "green"), *rest]


def _section(topic: Topic, private: bool) -> _Section:
    rows: Iterable[Line]
    if topic.title == _TASKS:
        rows = [line for item in topic.items if isinstance(item, Change) for line in _task_lines(item, private)]
        size = len(rows)
    else:
        rows, size = (_line(item, private) for item in topic.items), len(topic.items)
    return _Section(topic.title, size, rows, _SHARES.get(topic.title, 1), topic.summary, topic.footnote)


def _line(item: Item, private: bool) -> Line:
    if isinstance(item, InterfaceChange):
        verdict = Span(f"  {breaks_text(item)}", "yellow" if item.breaks else "dim")
        return _row(item.field, item.old or "(none)", item.new or "(none)", verdict)
    if isinstance(item, OperationCount):
        return _row(f"{item.file}:{item.kind}" if item.file else item.kind, f"{item.old:,}", f"{item.new:,}")
    return _tensor_line(item) if isinstance(item, TensorChange) else _change_line(item, private)


def breaks_text(change: InterfaceChange) -> str:
    return "breaks callers" if change.breaks else "compatible"


def _task_lines(change: Change, private: bool) -> Iterator[Line]:
    """A changed task has a line for each side, since its description has an arrow of its own."""
    old, new = value_texts(change, private)
    for value, mark, text, style in (change.old, "-", old, "red"), (change.new, "+", new, "green"):
        if value is not None:
            yield [f"  {mark} ", Span(change.field, "cyan"), " ", Span(text, style)]


def _weights(found: WeightChanges | None, others: Sequence[Change]) -> Topic:
    if found is None:
        return Topic(WEIGHTS, others)
    paired = sum(1 for tensor in found.changed if tensor.old and tensor.new)
    added = sum(1 for tensor in found.changed if not tensor.old)
    parts = [f"{count(paired, 'tensor')} changed", f"{found.unchanged:,} unchanged"]
    extras = {"added": added, "removed": len(found.changed) - paired - added, "not compared": found.not_compared}
    summary = ", ".join(parts + [f"{number:,} {word}" for word, number in extras.items() if number])
    if not (found.changed or found.unchanged):
        summary = f"{count(found.not_compared, 'tensor')} not compared"
    is_ranked = sum(tensor.relative is not None for tensor in found.changed) > 1
    return Topic(WEIGHTS, [*found.changed, *others], summary, RANKING if is_ranked else "")


def _tensor_line(tensor: TensorChange) -> Line:
    if tensor.old == tensor.new:
        return ["  ", Span(tensor.name, "cyan"), f" {tensor.note}"]
    old, new = tensor.old or "(none)", tensor.new or "(none)"
    if (typed := old[: old.find("] ") + 2]) and new.startswith(typed) and tensor.old and tensor.new:
        old, new = old.removeprefix(typed), new.removeprefix(typed)
    return _row(tensor.name, old, new, f", {tensor.note}" if tensor.note else "")


def _change_line(change: Change, private: bool) -> Line:
    cause = "".join(f", {text}" for text in (change.cause, change.note) if text)
    where = Span(f"  ({offsets})" if (offsets := offsets_text(change)) else "", "dim")
    return _row(change.field, *value_texts(change, private), cause, where)


def without_bytes(result: Diff) -> Diff:
    """Hide differing bytes for `--redact`. A few bytes may be a piece of a path, which no pattern would recognise."""

    def hide(change: Change) -> Change:
        old, new = ("(bytes)" if isinstance(value, bytes) else value for value in (change.old, change.new))
        return replace(change, old=old, new=new) if change.category == "bytes" else change

    return replace(result, changes=tuple(map(hide, result.changes)))


def value_texts(change: Change, private: bool) -> tuple[str, str]:
    """The old and the new value as short texts. Long ones start shortly before their first difference."""
    old, new = (redact(_text(value)) if private else _text(value) for value in (change.old, change.new))
    shared = next((i for i, (a, b) in enumerate(zip(old, new, strict=False)) if a != b), min(len(old), len(new)))
    if max(len(old), len(new)) > _WIDTH and (skip := shared - _WIDTH // 4) > 0:
        old, new = f"...{old[skip:]}", f"...{new[skip:]}"
    return clip(old, _WIDTH), clip(new, _WIDTH)


def _text(value: object) -> str:
    if isinstance(value, tuple):
        return f"[{', '.join('?' if item is None else str(item) for item in value)}]"
    return "(none)" if value is None else value.hex(" ") if isinstance(value, bytes) else str(value) or '""'


def offsets_text(change: Change) -> str:
    old, new = ("-" if at is None else f"{at:#x}" for at in (change.old_offset, change.new_offset))
    return "" if old == new == "-" else f"at {old}" if old == new else f"at {old}, {new}"
