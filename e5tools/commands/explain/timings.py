"""A corpus's times and rates against each parameter, as text."""

from __future__ import annotations

import statistics
from collections.abc import Iterator, Sequence

from e5tools.commands.explain import Explanation
from e5tools.commands.explain.result import is_timing
from e5tools.core.terminal import Cell, Line, Span, columns

_MAX_ROWS, _BAR = 12, 16
_FIRST = ("tflops", "run_ms")


def timing_lines(result: Explanation, parameters: Sequence[str]) -> Iterator[Line]:
    timed = [law for law in result.laws if is_timing(law.field, law.category)]
    if not timed:
        return
    timed.sort(key=lambda law: _FIRST.index(law.field) if law.field in _FIRST else len(_FIRST))
    plotted = [law for law in timed if law.field in _FIRST] or timed[:1]
    yield ""
    yield [Span("times and rates", "bold"), Span("  medians; no exact law is sought in them", "dim")]
    # Parameters that moved together divide the cases alike, and get one table.
    tables = {
        tuple(map(tuple, bins.values())): (name, bins) for name in parameters[::-1] if (bins := _bins(result, name))
    }
    everything = "cases", {"all": list(range(len(result.cases)))}
    for name, bins in sorted(tables.values(), key=lambda table: parameters.index(table[0])) or [everything]:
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
    """The cases at each value of a parameter, or in each range of them where they are many."""
    own = {index: case.params[name] for index, case in enumerate(result.cases) if name in case.params}
    numbers = [value for value in own.values() if isinstance(value, int | float)]
    is_numeric = len(numbers) == len(own)
    values = [*dict.fromkeys(map(str, sorted(numbers) if is_numeric else own.values()))]
    if len(values) > _MAX_ROWS and not is_numeric:
        return {}
    size = -(-len(values) // _MAX_ROWS)
    ranges = [values[start : start + size] for start in range(0, len(values), size)]
    labels = {value: f"{some[0]} to {some[-1]}" if some[1:] else value for some in ranges for value in some}
    bins: dict[str, list[int]] = {label: [] for label in labels.values()}
    for index, value in own.items():
        bins[labels[str(value)]].append(index)
    return bins
