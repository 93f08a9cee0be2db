"""`e5dump report`."""

from __future__ import annotations

import click

from e5tools.commands.console import PATH, Output, examples, schema_option, with_output
from e5tools.core.terminal import synthetic_lines
from e5tools.core.text import size_text
from e5tools.core.verdict import judge


@click.command(
    "report",
    epilog=examples(
        "e5dump report Model.bundle -o model.html",
        "e5dump report old.bundle new.bundle -o diff.html",
        "e5dump report corpus/ -o laws.html",
        "e5dump report --view cache ~/Library/Caches -o space.html",
    ),
)
@click.argument("paths", metavar="PATH...", nargs=-1, required=True, type=PATH)
@click.option("-o", "--output", "file", required=True, metavar="FILE.html", type=PATH, help="The file to write.")
@click.option(
    "--view",
    type=click.Choice(["program", "diff", "corpus", "cache"]),
    help="Show the paths as this, whatever they are.",
)
@click.option("--no-redact", is_flag=True, help="Keep user names and container ids in the file.")
@schema_option
@with_output
def command(
    output: Output, paths: tuple[str, ...], file: str, view: str | None, no_redact: bool, schema: str | None
) -> str:
    """Write one HTML file to look at, or to attach to a bug report. It works offline.

    A PATH is a program (a bundle, a case, or an E5, HWX or MIL file), a corpus or a cache. Two programs
    are compared side by side; any other paths get a page each. `--view diff` compares the first with each other.

    The file holds each program's bytes and MIL, with user names and container ids taken out. A damaged file is
    shown as far as it can be read, and the exit code is 2.
    """
    from e5tools.commands.report import write_report

    if no_redact and output.redact:
        raise click.UsageError("--redact and --no-redact exclude each other.")
    with output.progress("reading") as progress:
        written = write_report(paths, file, view=view, redact=not no_redact, schema=schema, progress=progress)
    views = ", ".join(dict.fromkeys(written.views))
    line = f"wrote {written.path} ({size_text(written.size)}): {views}"
    output.result(lambda: written, lambda: [line, *synthetic_lines(written.synthetic)])
    for problem in written.problems:
        output.error(problem)
    return judge(unreadable=written.problems)
