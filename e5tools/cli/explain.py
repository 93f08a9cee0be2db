"""`e5dump explain`."""

from __future__ import annotations

import click

from e5tools.analysis.laws import explain
from e5tools.cli.options import PATH, schema_option
from e5tools.cli.output import DONE, FINDING, Output, examples, with_output
from e5tools.render.laws import explanation_lines


@click.command(
    "explain",
    short_help="Find the formula behind each field that varies.",
    epilog=examples("e5dump explain corpus/", "e5dump explain --json corpus/corpus.json"),
)
@click.argument("corpus", type=PATH)
@schema_option
@with_output
def command(output: Output, corpus: str, schema: str | None) -> int:
    """Find the formula behind each numeric field that varies in a corpus.

    CORPUS is a corpus.json or a folder. Without a corpus.json the parameters come from each case's source.
    A case that is failed, missing or damaged is named and left out, and the exit code is then 1.
    """
    with output.progress("reading cases") as progress:
        result = explain(corpus, schema=schema, progress=progress)
    output.result(lambda: result, lambda: explanation_lines(result))
    for case in result.skipped if output.json else ():
        output.warn(f"left out {case.name}: {case.reason}")
    return FINDING if result.skipped else DONE
