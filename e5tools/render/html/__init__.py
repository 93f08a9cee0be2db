"""`report`: one HTML file that needs nothing else.

page.py       fills templates/, and inlines static/ and the data
privacy.py    what `redact` hides, and the one gate that all text passes
program.py    a program's data, with kind.py, graph.py, memory.py, weights.py, excerpt.py and fields.py
changes.py    a diff's data      plots.py   a corpus's      space.py   a cache's
target.py     what the file may replace      wording.py   what several pages say
"""

from __future__ import annotations

import os
from collections.abc import Callable
from dataclasses import dataclass

from e5tools.analysis.report import gather
from e5tools.files import Paths, StrPath, path_list, write_whole
from e5tools.render.html.page import page_html
from e5tools.render.html.target import check_target
from e5tools.store.loading import SchemaSource, Store

__all__ = ["WrittenReport", "write_report"]


@dataclass(frozen=True)
class WrittenReport:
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
    redact: bool = False,
    schema: SchemaSource = None,
    progress: Callable[[int, int | None], None] | None = None,
) -> WrittenReport:
    """Write the HTML report on one path or several to `output`, whole or not at all.

    A path is a program, a corpus or a cache, and two programs are compared. `view` overrides that choice:
    `program`, `diff`, `corpus` or `cache`. `redact` takes user names and container ids out of text and bytes.
    """
    given = path_list(paths)
    check_target(output, given)
    with Store(schema) as store:
        report = gather(store, given, view=view, progress=progress)
        content = page_html(report, redact=redact).encode()
        synthetic = any(page.synthetic for page in report.pages)
    write_whole(output, content)
    views = tuple(page.view for page in report.pages)
    return WrittenReport(os.fspath(output), len(content), views, synthetic, report.problems)
