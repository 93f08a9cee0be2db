"""`report`: one HTML file that needs nothing else.

gather.py     decides what each path is, and pages.py holds the results for each page
html.py       fills templates/, and inlines static/ and the data
privacy.py    hides user names; all text passes through it
*_page.py     the data of each kind of page, with excerpt.py and fields.py for a file's bytes
"""

from __future__ import annotations

import os
from dataclasses import dataclass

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
    """For each page: `program`, `diff`, `corpus` or `cache`."""
    synthetic: bool
    """Whether anything in it carries our writer's mark."""
    problems: tuple[str, ...]
    """Input that is damaged or could not be read. The report shows what is left."""


def write_report(
    paths: Paths,
    output: StrPath,
    *,
    view: str | None = None,
    redact: bool = True,
    schema: SchemaSource = None,
    progress: Progress | None = None,
) -> WrittenReport:
    """Write the HTML report on one path or several to `output`, whole or not at all.

    A path is a program, a corpus or a cache, and two programs are compared. `view` overrides that choice:
    `program`, `diff`, `corpus` or `cache`. Unless `redact` is false, user names and container ids are
    taken out of text and bytes.
    """
    given = path_list(paths)
    check_output(output, _REPORT, given)
    with Store(schema) as store:
        report = gather(store, [*map(store.locate, given)], view=view, progress=progress)
        content = page_html(report, store.shown, redact=redact).encode()
        problems = store.shown(report.problems)
        synthetic = any(page.synthetic for page in report.pages)
    write_whole(output, content)
    views = tuple(page.view for page in report.pages)
    return WrittenReport(os.fspath(output), len(content), views, synthetic, problems)
