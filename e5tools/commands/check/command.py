"""The `check` command and its text output."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterator

import click

from e5tools.commands.check import CheckResult, check
from e5tools.commands.console import PATH, Output, examples, schema_option, with_output
from e5tools.core.standing import is_certain
from e5tools.core.terminal import SYNTHETIC, Line, Span
from e5tools.core.text import count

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
    if result.not_judged:
        summary += f"; {count(len(result.not_judged), 'part')} not judged"
    yield [f"{count(len(result.checked), 'file')} checked: ", Span(summary, "green" if result.ok else "red")]
    if result.synthetic:
        yield [Span(f"{len(result.synthetic):,} of them {SYNTHETIC}", "yellow")]


@click.command("check", epilog=examples("e5dump check Model.mlmodelc", "e5dump check --require-ane H16G.bundle"))
@click.argument("paths", metavar="PATH...", nargs=-1, required=True, type=PATH)
@click.option("--require-ane", is_flag=True, help="Fail if compute runs off the Neural Engine, except at the edges.")
@click.option("--values", is_flag=True, help="Also read the weights, and fail on NaN or a harmful infinity.")
@schema_option
@with_output
def command(output: Output, paths: tuple[str, ...], require_ane: bool, values: bool, schema: str | None) -> str:
    """Look for faults in a model, a bundle or an HWX.

    It checks references, types, shapes and strides, the files that a bundle names, and the weight files.

    The exit code is 1 if there is an error, and 2 if something could not be read or judged. Warnings do not fail.
    """
    result = check(*paths, require_ane=require_ane, values=values, schema=schema)
    output.result(lambda: result, lambda: check_lines(result))
    unreadable = set(result.unreadable)
    for finding in result.findings:
        if finding.path in unreadable and finding.severity == "error":
            output.error(f"{finding.path}: {finding.message}")
    return result.verdict
