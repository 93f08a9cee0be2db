"""`check` as text."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterator

from e5tools.analysis.check import CheckResult
from e5tools.render.marks import SYNTHETIC
from e5tools.render.terminal import Line, Span
from e5tools.standing import is_certain
from e5tools.text import count

_STYLES = {"error": "red", "warning": "yellow", "info": "dim"}


def check_lines(result: CheckResult) -> Iterator[Line]:
    path = None
    for finding in result.findings:
        if finding.path != path:
            path = finding.path
            yield [Span(path, "bold")]
        doubt = Span("" if is_certain(finding.standing) else f"  (standing: {finding.standing})", "dim")
        yield ["  ", Span(f"{finding.severity}: ", _STYLES[finding.severity]), finding.message, doubt]
    totals = Counter(finding.severity for finding in result.findings)
    summary = f"{count(totals['error'], 'error')}, {count(totals['warning'], 'warning')}"
    yield [f"{count(len(result.checked), 'file')} checked: ", Span(summary, "green" if result.ok else "red")]
    if result.synthetic:
        yield [Span(f"{len(result.synthetic):,} of them {SYNTHETIC}", "yellow")]
