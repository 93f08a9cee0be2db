"""`e5dump explain`."""

from __future__ import annotations

import click

from e5tools.commands.console import PATH, Output, examples, schema_option, with_output
from e5tools.commands.explain import explain
from e5tools.commands.explain.spreadsheet import write_csv
from e5tools.commands.explain.text import explanation_lines
from e5tools.core.verdict import judge


@click.command(
    "explain",
    short_help="Find the formula behind each field that varies.",
    epilog=examples(
        "e5dump explain corpus/", "e5dump explain corpus/ --csv table.csv", "e5dump explain --json corpus/corpus.json"
    ),
)
@click.argument("corpus", type=PATH)
@click.option("--all", "everything", is_flag=True, help="Also show addresses and offsets, and every field with no law.")
@click.option("--csv", "table", type=PATH, metavar="F.csv", help="Write each case's parameters and varying fields.")
@schema_option
@with_output
def command(output: Output, corpus: str, everything: bool, table: str | None, schema: str | None) -> str:
    """Find the formula behind each numeric field that varies in a corpus.

    CORPUS is a corpus.json, a folder or an archive. Without a corpus.json, the parameters come from the ports.
    A formula that the cases leave open comes with its rivals or a note. Times and TFLOPS are only plotted.
    A case that is failed, missing or damaged is named and left out, and the exit code is then 1.
    """
    with output.progress("reading cases") as progress:
        result = explain(corpus, schema=schema, progress=progress)
    if table is not None:
        write_csv(result, table, redact=output.redact)
    output.result(lambda: result, lambda: explanation_lines(result, everything=everything))
    for case in result.skipped if output.json else ():
        output.warn(f"left out {case.name}: {case.reason}")
    return judge(failed=result.skipped)
