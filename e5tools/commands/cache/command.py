"""`e5dump cache scan` and `e5dump cache pull`."""

from __future__ import annotations

import functools
import os
import sys
import time
from collections.abc import Callable, Sequence
from typing import Any

import click

from e5tools.commands.cache.places import reaches_containers
from e5tools.commands.cache.result import Problem
from e5tools.commands.cache.selection import BACKENDS, STATES, WASTE_KINDS, Selection, parse_time
from e5tools.commands.console import PATH, Output, examples, with_output
from e5tools.core.errors import E5Error
from e5tools.core.verdict import judge

_MOST_WARNINGS = 10
_JOBS = min(os.cpu_count() or 1, 4)


@click.group("cache", epilog=examples("e5dump cache scan", "e5dump cache pull --since 10m -o corpus"))
def command() -> None:
    """Scan the compiler's caches, and copy bundles out of them. Nothing is ever removed."""


def _with_selection(function: Callable[..., None]) -> Callable[..., None]:
    """Give a command the arguments `roots`, `jobs` and `containers`, and its filters as `select`."""

    @click.argument("roots", nargs=-1, metavar="[ROOT]...", type=PATH)
    @click.option("--owner", multiple=True, metavar="NAME", help="Only this app or tool: a name or a glob.")
    @click.option("--source", multiple=True, metavar="TEXT", help="Only sources with this text or glob in their path.")
    @click.option("--state", multiple=True, type=click.Choice(STATES), help="Only entries in this state.")
    @click.option("--backend", multiple=True, type=click.Choice(BACKENDS), help="Only entries that compute there.")
    @click.option("--waste", multiple=True, type=click.Choice(["all", *WASTE_KINDS]), help="Only waste of this kind.")
    @click.option("--since", metavar="WHEN", help="Only entries written since: 10m, 2h, 2026-03-01.")
    @click.option("--jobs", type=click.IntRange(1, 64), default=_JOBS, metavar="N", help="Processes for a large scan.")
    @click.option(
        "--containers/--no-containers", default=True, help="Search apps' containers (the default); macOS may ask first."
    )
    @functools.wraps(function)
    def run(since: str | None, waste: Sequence[str], **arguments: Any) -> None:
        try:
            moment = None if since is None else parse_time(since, time.time())
        except E5Error as error:
            raise click.BadParameter(str(error), param_hint="--since") from None
        filters = {f"{name}s": arguments.pop(name) for name in ("owner", "source", "state", "backend")}
        function(select=Selection(**filters, waste=WASTE_KINDS if "all" in waste else waste, since=moment), **arguments)

    return run


@command.command(
    "scan",
    epilog=examples(
        "e5dump cache scan",
        "e5dump cache scan --owner 'com.example.*' --list",
        "e5dump cache scan phone-backup/ --backend cpu",
        "e5dump cache scan --waste all --print0 | xargs -0 du -sh",
    ),
)
@_with_selection
@click.option("-l", "--list", "in_full", is_flag=True, help="List every entry, and cut no table short.")
@click.option("-0", "--print0", is_flag=True, help="Print only paths, each ended by a NUL; with --waste, the waste's.")
@with_output
def scan_command(output: Output, roots: tuple[str, ...], in_full: bool, print0: bool, **options: Any) -> str:
    """Show what fills the caches, what is wasted, and what compiled again.

    With no ROOT it searches the places where macOS keeps them. A ROOT is any folder above, at or
    in a cache, or a .zip, .ipa or .tar.gz of one. A filter may be given more than once.

    It only reads. Deleting from the cache of a running app has broken that app.
    """
    from e5tools.commands.cache.scan import scan_caches
    from e5tools.commands.cache.text import scan_lines
    from e5tools.commands.cache.waste import wasted_folders

    if print0 and (output.json or output.redact or in_full):
        raise click.UsageError("--print0 prints exact paths and nothing else: leave out --json, --redact and --list.")
    _announce_containers(output, roots, options["containers"])
    with output.progress("Scanning") as progress:
        scan = scan_caches(*roots, progress=progress, **options)
    if print0:
        kinds = options["select"].waste
        paths = [item.path for item in (wasted_folders(scan.entries, kinds) if kinds else scan.entries)]
        if sys.stdout.isatty():  # Control characters in a name must not reach a terminal.
            output.result(lambda: None, lambda: paths)
        else:
            sys.stdout.buffer.writelines(os.fsencode(path) + b"\0" for path in paths)
    else:
        output.result(lambda: scan, lambda: scan_lines(scan, in_full=in_full))
    return _report_problems(output, scan.problems)


@command.command(
    "pull",
    epilog=examples(
        "e5dump cache pull --since 10m -o corpus",
        "e5dump cache pull /System/Library -o shipped",
        "e5dump cache pull phone-backup/ --source Encoder --all-companions -o corpus",
    ),
)
@_with_selection
@click.option("-o", "--output", "into", required=True, metavar="DIR", help="A new folder, or an earlier pull's.")
@click.option("--all-companions", is_flag=True, help="Also copy companions over 1 MiB, such as weights.")
@with_output
def pull_command(output: Output, roots: tuple[str, ...], all_companions: bool, **options: Any) -> str:
    """Copy bundles out of the caches into a corpus.

    Each bundle becomes a case, with its source MIL if that still exists. DIR/corpus.json records
    hashes, origins and what was left out. Run again, it adds only what is new.

    ROOT and the filters are those of `cache scan`. Bundles below a ROOT that ship with the system are
    taken too. A damaged E5 is copied only with `--state damaged`.

    With --redact, user names and container ids are also taken out of every file that is written.
    """
    from e5tools.commands.cache.pull import LARGE, pull_caches
    from e5tools.commands.cache.text import pull_lines

    _announce_containers(output, roots, options["containers"])
    with output.progress("Pulling") as progress:
        most = None if all_companions else LARGE
        pull = pull_caches(*roots, max_companion=most, progress=progress, redact=output.redact, **options)
    output.result(lambda: pull, lambda: pull_lines(pull))
    failed = [case for case in pull.cases if case.status == "failed"]
    for case in failed:
        output.error(case.message)
    return _report_problems(output, pull.problems, failed=bool(failed))


def _announce_containers(output: Output, roots: Sequence[str], containers: bool) -> None:
    """Say that apps' containers will be searched, since a privacy prompt would otherwise stall with no explanation."""
    if not reaches_containers(roots):
        return
    if containers:
        output.note("Apps' containers are searched too, so macOS may ask you first; --no-containers leaves them out.")
    else:
        output.note("Apps' containers are left out, but for any that a ROOT names.")


def _report_problems(output: Output, problems: Sequence[Problem], *, failed: bool = False) -> str:
    """Name the folders that could not be searched, and return the verdict."""
    below = [problem for problem in problems if not problem.is_root]
    for problem in below[:_MOST_WARNINGS]:
        output.warn(f"{problem.path}: {problem.message}")
    if below[_MOST_WARNINGS:]:
        output.warn(f"and {len(below) - _MOST_WARNINGS:,} more folders cannot be read; --json lists them")
    for problem in problems:
        if problem.is_root:
            output.error(f"{problem.path}: {problem.message}")
    return judge(failed=failed or below, unreadable=len(below) < len(problems))
