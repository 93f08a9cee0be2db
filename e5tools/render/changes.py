"""`diff` as text."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import replace

from e5tools.analysis.diff import CATEGORIES, Change, Diff
from e5tools.render.marks import SYNTHETIC, clip, warning_lines
from e5tools.render.terminal import Line, Span
from e5tools.text import count, redact

_WIDTH = 160
CATEGORY_ORDER = sorted(CATEGORIES, key=lambda category: category == "provenance")


def diff_lines(result: Diff, *, everything: bool, private: bool) -> Iterator[Line]:
    yield [Span(f"--- {result.old}", "red")]
    yield [Span(f"+++ {result.new}", "green")]
    if result.synthetic:
        yield [Span(f"one or both are {SYNTHETIC}", "yellow")]
    for category in CATEGORY_ORDER:
        yield from _group(category, [change for change in result.changes if change.category == category], private)
    if everything:
        yield from _group("consequences", result.consequences, private)
    totals = Counter(change.category for change in result.changes)
    summary = f"{count(len(result.changes), 'change')}: " + ", ".join(f"{n:,} {name}" for name, n in totals.items())
    notes = [f"{result.ignored:,} ignored"] if result.ignored else []
    if result.consequences and not everything:
        notes.append(
            f"{count(len(result.consequences), 'offset or size', 'offsets and sizes')} moved with them: see --all"
        )
    yield ""
    yield (summary if totals else "no other change" if notes else "identical") + "".join(f"; {note}" for note in notes)
    yield from warning_lines(result.warnings)


def without_bytes(result: Diff) -> Diff:
    """For `--redact`: a few bytes may be a piece of a path, which no pattern would recognise."""

    def hide(change: Change) -> Change:
        old, new = ("(bytes)" if isinstance(value, bytes) else value for value in (change.old, change.new))
        return replace(change, old=old, new=new) if change.category == "bytes" else change

    return replace(result, changes=tuple(map(hide, result.changes)))


def value_texts(change: Change, private: bool) -> tuple[str, str]:
    """Both values, short. Long ones are shown from near where they part."""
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


def _group(title: str, changes: Sequence[Change], private: bool) -> Iterator[Line]:
    if changes:
        yield ""
        yield [Span(title, "bold")]
    for change in changes:
        old, new = value_texts(change, private)
        cause = "".join(f", {text}" for text in (change.cause, change.note) if text)
        where = Span(f"  ({offsets})" if (offsets := offsets_text(change)) else "", "dim")
        yield ["  ", Span(change.field, "cyan"), " ", Span(old, "red"), " -> ", Span(new, "green"), cause, where]
