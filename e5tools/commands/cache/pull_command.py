"""`e5dump cache pull`."""

from __future__ import annotations

import click

from e5tools.commands.cache.options import announce_containers, report_problems, with_selection
from e5tools.commands.cache.selection import Selection
from e5tools.commands.console import Output, examples, with_output


@click.command(
    "pull",
    epilog=examples(
        "e5dump cache pull --since 10m -o corpus",
        "e5dump cache pull /System/Library -o shipped",
        "e5dump cache pull phone-backup/ --source Encoder --all-companions -o corpus",
    ),
)
@with_selection
@click.option("-o", "--output", "into", required=True, metavar="DIR", help="A new folder, or an earlier pull's.")
@click.option("--all-companions", is_flag=True, help="Also copy companions over 1 MiB, such as weights.")
@with_output
def command(
    output: Output,
    roots: tuple[str, ...],
    select: Selection,
    jobs: int,
    containers: bool,
    into: str,
    all_companions: bool,
) -> str:
    """Copy bundles out of the caches into a corpus.

    Each bundle becomes a case, with its source MIL if that still exists. DIR/corpus.json records
    hashes, origins and what was left out. Run again, it adds only what is new.

    ROOT and the filters are those of `cache scan`. Bundles below a ROOT that ship with the system are
    taken too. A damaged E5 is copied only with `--state damaged`.
    """
    from e5tools.commands.cache.pull import LARGE, pull_caches
    from e5tools.commands.cache.pull_text import pull_lines

    announce_containers(output, roots, containers)
    with output.progress("Pulling") as progress:
        most = None if all_companions else LARGE
        pull = pull_caches(
            *roots, into=into, select=select, max_companion=most, jobs=jobs, progress=progress, containers=containers
        )
    output.result(lambda: pull, lambda: pull_lines(pull))
    failed = [case for case in pull.cases if case.status == "failed"]
    for case in failed:
        output.error(case.message)
    return report_problems(output, pull.problems, failed=bool(failed))
