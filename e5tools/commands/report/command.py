"""`e5dump report`."""

from __future__ import annotations

from typing import Any

import click

from e5tools.commands.console import PATH, Output, examples, schema_option, with_output
from e5tools.core.terminal import synthetic_lines
from e5tools.core.text import size_text
from e5tools.core.verdict import judge


@click.command(
    "report",
    epilog=examples(
        "e5dump report Model.mlpackage -o model.html",
        "e5dump report Model.mlpackage --simulate --inputs inputs.npz -o model.html",
        "e5dump report old.bundle new.bundle -o diff.html",
        "e5dump report corpus/ -o laws.html",
        "e5dump report --view cache ~/Library/Caches -o space.html",
    ),
)
@click.argument("paths", metavar="PATH...", nargs=-1, required=True, type=PATH)
@click.option("-o", "--output", "file", required=True, metavar="FILE.html", type=PATH, help="The file to write.")
@click.option(
    "--view",
    type=click.Choice(["program", "simulation", "diff", "corpus", "cache"]),
    help="Show the paths as this, whatever they are.",
)
@click.option("--chip", metavar="CHIP", help="The chip for which to predict placement, as for `placement`.")
@click.option("--simulate", is_flag=True, help="Also run each model, and plot its ranges and its error by layer.")
@click.option("--inputs", type=PATH, metavar="F.npz", help="Simulate with these inputs and states.")
@click.option("--against", type=PATH, metavar="OTHER", help="Simulate against a model or an .npz, instead of fp32.")
@click.option(
    "--precision",
    type=click.Choice(("declared", "fp32", "ane"), case_sensitive=False),
    help="Simulate with this arithmetic, as for `simulate`.",
)
@click.option("--function", metavar="NAME", help="Simulate this function, instead of the default one.")
@click.option("--no-redact", is_flag=True, help="Keep user names and container ids in the file.")
@schema_option
@with_output
def command(output: Output, paths: tuple[str, ...], file: str, no_redact: bool, **options: Any) -> str:
    """Write one HTML file to look at, or to attach to a bug report. It works offline.

    A PATH is a program (a package, a compiled model, a bundle, a case, or an E5, HWX or MIL file), a corpus or a
    cache. Two programs are compared side by side, and any other paths get a page each. `--view diff` compares the
    first path with each of the others.

    The file holds each program's bytes and MIL, with user names and container ids taken out. The exit code is 2
    if a file is damaged or a model cannot be simulated, and the report then shows what could be read.
    """
    from e5tools.commands.report import write_report

    if no_redact and output.redact:
        raise click.UsageError("--redact and --no-redact exclude each other.")
    with output.progress("reading") as progress:
        written = write_report(paths, file, redact=not no_redact, progress=progress, **options)
    views = ", ".join(dict.fromkeys(written.views))
    line = f"wrote {written.path} ({size_text(written.size)}): {views}"
    output.result(lambda: written, lambda: [line, *synthetic_lines(written.synthetic)])
    for problem in written.problems:
        output.error(problem)
    return judge(unreadable=written.problems)
