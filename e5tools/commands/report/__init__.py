"""`report` writes one HTML file that needs nothing else. Each part shows the result of another command.

gather.py      decides what each path is, and pages.py holds the results for each page
*_page.py      the data of each kind of page
*_section.py   the sections of a program's page, with cells.py for their tables
excerpt.py     chooses which of a file's bytes go in, and fields.py names them
privacy.py     hides user names in all text and bytes
html.py        fills templates/, and puts static/ and the data into the file
"""

from __future__ import annotations

import os
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

from e5tools.commands.report.gather import gather
from e5tools.commands.report.html import page_html
from e5tools.core.display import Result
from e5tools.core.files import Paths, Progress, StrPath, path_list
from e5tools.core.outputs import OutputKind, check_output, write_whole
from e5tools.models.store import SchemaSource, Store

__all__ = ["WrittenReport", "write_report"]

_REPORT = OutputKind("a report", lambda data: b'<meta name="generator" content="e5tools ' in data[:2048])


@dataclass(frozen=True)
class WrittenReport(Result):
    path: str
    size: int
    views: tuple[str, ...]
    """The view of each page: `program`, `simulation`, `diff`, `corpus` or `cache`."""
    synthetic: bool
    """Whether anything in it carries our writer's mark."""
    problems: tuple[str, ...]
    """A message for each input that is damaged, or could not be read or simulated. The report shows the rest."""


def write_report(
    paths: Paths,
    output: StrPath,
    *,
    view: str | None = None,
    redact: bool = True,
    chip: str | None = None,
    simulate: bool = False,
    inputs: Mapping[str, Any] | StrPath | None = None,
    against: Mapping[str, Any] | StrPath | None = None,
    precision: str | None = None,
    function: str | None = None,
    schema: SchemaSource = None,
    progress: Progress | None = None,
) -> WrittenReport:
    """Write the HTML report on one path or several to `output`, whole or not at all.

    A path is a program, a corpus or a cache, and two programs are compared. `view` overrides that choice:
    `program`, `simulation`, `diff`, `corpus` or `cache`. Unless `redact` is false, user names and container ids are
    taken out of text and bytes. `chip` is the chip for which placement is predicted.

    With `simulate`, each model is also run. `inputs`, `against`, `precision` and `function` are those of
    `e5tools.simulate`, and each of them turns `simulate` on. Without `against`, a model is compared with its own run
    in fp32.
    """
    given = path_list(paths)
    options = {"inputs": inputs, "against": against, "precision": precision, "function": function}
    options = {name: value for name, value in options.items() if value is not None}
    simulation = (
        {"against": "fp32", "schema": schema, **options} if simulate or options or view == "simulation" else None
    )
    named = [os.fspath(item) for item in (inputs, against) if isinstance(item, str | os.PathLike)]
    check_output(output, _REPORT, [*given, *named])
    with Store(schema) as store:
        located = [*map(store.locate, given)]
        report = gather(store, located, view=view, chip=chip, simulation=simulation, progress=progress)
        content = page_html(report, store.shown, named, redact=redact).encode()
        problems = store.shown(report.problems)
        synthetic = any(page.synthetic for page in report.pages)
    write_whole(output, content)
    views = tuple("simulation" if page.view == "program" and page.simulation else page.view for page in report.pages)
    return WrittenReport(os.fspath(output), len(content), views, synthetic, problems)
