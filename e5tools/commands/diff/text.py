"""`diff` as text: what matters first, and each section cut so that the whole fits a screen or two."""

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


class _Section(NamedTuple):
    title: str
    size: int
    rows: Iterable[Line]
    share: int = 1
    """Its share of the rows, relative to the other sections."""
    summary: str = ""
    footnote: str = ""


def diff_lines(result: Diff, *, everything: bool, private: bool) -> Iterator[Line]:
    def listed(title: str, changes: Sequence[Change], share: int = 1) -> _Section:
        return _Section(title, len(changes), (_change_line(change, private) for change in changes), share)

    groups: dict[str, list[Change]] = {title: [] for title in ("tasks", *CATEGORY_ORDER)}
    tensors = {tensor.name + VALUES for tensor in result.weights.changed} if result.weights else set()
    for change in result.changes:
        if not (change.category == WEIGHTS and change.field in tensors):
            groups["tasks" if _TASK.search(change.field) else change.category].append(change)
    sections = [
        _interface(result),
        _Section("operations", len(result.operations), map(_count_line, result.operations), 2),
        listed(PLACEMENT, groups.pop(PLACEMENT), 3),
        _tasks(groups.pop("tasks"), private),
        _weights(result.weights, listed(WEIGHTS, groups.pop(WEIGHTS))),
        *(listed(title, changes) for title, changes in groups.items()),
        listed("consequences", result.consequences if everything else ()),
    ]
    yield from _head(result)
    yield from _sections(sections if result.changes else [], everything)
    totals = Counter(change.category for change in result.changes)
    parts = (f"{totals[name]:,} {name}" for name in CATEGORY_ORDER if totals[name])
    summary = f"{count(len(result.changes), 'change')}: {', '.join(parts)}"
    notes = [f"{result.ignored:,} ignored"] if result.ignored else []
    if result.weights and result.weights.not_compared and not totals:
        notes.append(f"{count(result.weights.not_compared, 'tensor')} not compared")
    if result.consequences and not everything:
        notes.append(
            f"{count(len(result.consequences), 'offset or size', 'offsets and sizes')} moved with them: see --all"
        )
    yield ""
    if not totals:
        is_whole = not result.not_judged and not (result.weights and result.weights.not_compared)
        summary = "no other change" if result.ignored else "identical" if is_whole else "no change in what was compared"
    yield "; ".join([summary, *notes])
    yield from _warnings(result.warnings, everything)


def interface_lines(result: Diff, *, everything: bool, private: bool) -> Iterator[Line]:
    yield from _head(result)
    yield from _sections([_interface(result)], everything)
    verdict = f"{len(result.changes):,} would break a caller" if result.changes else "none would break a caller"
    summary = f"{count(len(result.interface), 'change')} of interface: {verdict}"
    yield ""
    same = "no other change of interface" if result.ignored else "the same interface"
    same = "no change in the interfaces that were compared" if result.not_judged else same
    yield (summary if result.interface else same) + f"; {result.ignored:,} ignored" * bool(result.ignored)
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


def _interface(result: Diff) -> _Section:
    def line(change: InterfaceChange) -> Line:
        verdict = Span("  breaks callers", "yellow") if change.breaks else Span("  compatible", "dim")
        return _row(change.field, change.old or "(none)", change.new or "(none)", verdict)

    return _Section("interface", len(result.interface), map(line, result.interface), 4)


def _count_line(item: OperationCount) -> Line:
    return _row(f"{item.file}:{item.kind}" if item.file else item.kind, f"{item.old:,}", f"{item.new:,}")


def _tasks(changes: Sequence[Change], private: bool) -> _Section:
    """List changed tasks with a line for each side, since a task's description has an arrow of its own."""
    rows: list[Line] = []
    for change in changes:
        old, new = value_texts(change, private)
        sides = (change.old, "-", old, "red"), (change.new, "+", new, "green")
        rows += [
            [f"  {mark} ", Span(change.field, "cyan"), " ", Span(text, style)]
            for value, mark, text, style in sides
            if value is not None
        ]
    return _Section("tasks", len(rows), rows, 4)


def _weights(found: WeightChanges | None, others: _Section) -> _Section:
    if found is None:
        return others
    paired = sum(1 for tensor in found.changed if tensor.old and tensor.new)
    added = sum(1 for tensor in found.changed if not tensor.old)
    parts = [f"{count(paired, 'tensor')} changed", f"{found.unchanged:,} unchanged"]
    extras = {"added": added, "removed": len(found.changed) - paired - added, "not compared": found.not_compared}
    summary = ", ".join(parts + [f"{number:,} {word}" for word, number in extras.items() if number])
    if not (found.changed or found.unchanged):
        summary = f"{count(found.not_compared, 'tensor')} not compared"
    rows = [*map(_tensor_line, found.changed), *others.rows]
    is_ranked = sum(tensor.relative is not None for tensor in found.changed) > 1
    return _Section(WEIGHTS, len(rows), rows, 3, summary, RANKING if is_ranked else "")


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
