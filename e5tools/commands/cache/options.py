"""What `cache scan` and `cache pull` share: their roots, their filters, and how they report a folder."""

from __future__ import annotations

import functools
import os
import time
from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING, Any

import click

from e5tools.commands.cache.selection import BACKENDS, STATES, WASTE_KINDS, Selection, parse_time
from e5tools.commands.console import PATH, Output
from e5tools.core.errors import E5Error
from e5tools.core.verdict import judge

if TYPE_CHECKING:
    from e5tools.commands.cache.result import Problem

_MOST_WARNINGS = 10
_MOST_JOBS = 4


def usual_jobs() -> int:
    """Where work already waits for a core, more processes only add the cost of starting them."""
    cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
    try:
        return 1 if os.getloadavg()[0] > cores else min(cores, _MOST_JOBS)
    except OSError:
        return 1


def _moment(context: click.Context, option: click.Parameter, text: str | None) -> float | None:
    try:
        return None if text is None else parse_time(text, time.time())
    except E5Error as error:
        raise click.BadParameter(str(error)) from None


def with_selection(command: Callable[..., None]) -> Callable[..., None]:
    """Give a command `roots`, `jobs`, `containers`, and its filters as `select`."""

    @click.argument("roots", nargs=-1, metavar="[ROOT]...", type=PATH)
    @click.option("--owner", multiple=True, metavar="NAME", help="Only this app or tool: a name or a glob.")
    @click.option("--source", multiple=True, metavar="TEXT", help="Only sources with this text or glob in their path.")
    @click.option("--state", multiple=True, type=click.Choice(STATES), help="Only entries in this state.")
    @click.option("--backend", multiple=True, type=click.Choice(BACKENDS), help="Only entries that compute there.")
    @click.option("--waste", multiple=True, type=click.Choice(["all", *WASTE_KINDS]), help="Only waste of this kind.")
    @click.option("--since", metavar="WHEN", callback=_moment, help="Only entries written since: 10m, 2h, 2026-03-01.")
    @click.option(
        "--jobs", type=click.IntRange(1, 64), default=usual_jobs, metavar="N", help="Processes for a large scan."
    )
    @click.option(
        "--containers/--no-containers", default=True, help="Search apps' containers (the default); macOS may ask first."
    )
    @functools.wraps(command)
    def run(**arguments: Any) -> None:
        waste = arguments.pop("waste")
        select = Selection(
            owners=arguments.pop("owner"),
            sources=arguments.pop("source"),
            states=arguments.pop("state"),
            backends=arguments.pop("backend"),
            waste=WASTE_KINDS if "all" in waste else waste,
            since=arguments.pop("since"),
        )
        command(select=select, **arguments)

    return run


def announce_containers(output: Output, roots: Sequence[str], containers: bool) -> None:
    """Before the search, since a privacy prompt stalls it."""
    from e5tools.commands.cache.places import reaches_containers

    if not reaches_containers(roots):
        return
    if containers:
        output.note("Apps' containers are searched too, so macOS may ask you first; --no-containers leaves them out.")
    else:
        output.note("Apps' containers are left out, but for any that a ROOT names.")


def report_problems(output: Output, problems: Sequence[Problem], *, failed: bool = False) -> str:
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
