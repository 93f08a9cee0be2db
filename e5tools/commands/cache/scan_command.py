"""`e5dump cache scan`."""

from __future__ import annotations

import os
import sys

import click

from e5tools.commands.cache.options import announce_containers, report_problems, with_selection
from e5tools.commands.cache.selection import Selection
from e5tools.commands.console import Output, examples, with_output


@click.command(
    "scan",
    epilog=examples(
        "e5dump cache scan",
        "e5dump cache scan --owner 'com.example.*' --list",
        "e5dump cache scan phone-backup/ --backend cpu",
        "e5dump cache scan --waste all --print0 | xargs -0 du -sh",
    ),
)
@with_selection
@click.option("-l", "--list", "in_full", is_flag=True, help="List every entry, and cut no table short.")
@click.option("-0", "--print0", is_flag=True, help="Print only paths, each ended by a NUL; with --waste, the waste's.")
@with_output
def command(
    output: Output, roots: tuple[str, ...], select: Selection, jobs: int, containers: bool, in_full: bool, print0: bool
) -> str:
    """Show what fills the caches, what is wasted, and what compiled again.

    With no ROOT it searches the places where macOS keeps them. A ROOT is any folder above, at or
    in a cache. A filter may be given more than once.

    It only reads. Deleting from the cache of a running app has broken that app.
    """
    from e5tools.commands.cache.scan import scan_caches
    from e5tools.commands.cache.text import scan_lines
    from e5tools.commands.cache.waste import wasted_folders

    if print0 and (output.json or output.redact or in_full):
        raise click.UsageError("--print0 prints exact paths and nothing else: leave out --json, --redact and --list.")
    announce_containers(output, roots, containers)
    with output.progress("Scanning") as progress:
        scan = scan_caches(*roots, select=select, jobs=jobs, progress=progress, containers=containers)
    if print0:
        paths = [item.path for item in (wasted_folders(scan.entries, select.waste) if select.waste else scan.entries)]
        if sys.stdout.isatty():  # A name must not act on a terminal.
            output.result(lambda: None, lambda: paths)
        else:
            sys.stdout.buffer.writelines(os.fsencode(path) + b"\0" for path in paths)
    else:
        output.result(lambda: scan, lambda: scan_lines(scan, in_full=in_full))
    return report_problems(output, scan.problems)
