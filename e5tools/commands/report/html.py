"""Puts a report together. The pages' data passes the gate and fills the templates, beside the style and the script."""

from __future__ import annotations

import base64
import hashlib
import json
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

import jinja2
from markupsafe import Markup

from e5tools import __version__
from e5tools.commands.report.cache_page import cache_data
from e5tools.commands.report.corpus_page import corpus_data
from e5tools.commands.report.diff_page import diff_data
from e5tools.commands.report.excerpt import Excerpt
from e5tools.commands.report.pages import Page, ProgramPage, Report
from e5tools.commands.report.privacy import Gate
from e5tools.commands.report.program_page import program_data, source_text
from e5tools.core.memory import without_collection

_HERE = Path(__file__).parent
_STYLES = ("base.css", "views.css")
# These are joined into one script. main.js comes last, since it starts the rest.
_SCRIPTS = (
    "dom.js", "cells.js", "find.js", "rows.js", "file.js", "hex.js", "tree.js", "bytes.js", "layout.js", "graph.js",
    "memory.js", "weights.js", "placement.js", "simulation.js", "tasks.js", "source.js", "program.js", "diff.js",
    "plot.js", "corpus.js", "cache.js", "main.js",
)  # fmt: skip


@without_collection
def page_html(report: Report, shown: Callable[[Any], Any], other_inputs: Sequence[str], *, redact: bool) -> str:
    """The whole file as text.

    `shown` puts the path of an archive in the place of its temporary folder. `other_inputs` has the paths that were
    read without getting a page, from which user names are learnt too.
    """
    programs = {id(page): page for page in report.pages if isinstance(page, ProgramPage)}
    excerpts = {key: Excerpt(page.bytes) for key, page in programs.items() if page.bytes}
    gate = Gate(shown, redact=redact)
    if redact:
        gate.learn(report, shown([*report.paths, *other_inputs, *(page.path for page in programs.values())]))
        for excerpt in excerpts.values():
            gate.learn_bytes(b"\0".join(window for _, window in excerpt.windows()))
        for source in (page.mil for page in programs.values() if page.mil):
            gate.learn_bytes(source_text(source).encode("utf-8", "replace"))
    for excerpt in excerpts.values():
        excerpt.take(gate)

    pages = [gate.passed({"view": page.view, **_data(page, report, excerpts, gate)}) for page in report.pages]
    style, script = _joined(_STYLES), '"use strict";\n' + _joined(_SCRIPTS)
    policy = (
        f"default-src 'none'; style-src {_digest(style)}; script-src {_digest(script)}; "
        "base-uri 'none'; form-action 'none'; require-trusted-types-for 'script'"
    )
    environment = jinja2.Environment(
        loader=jinja2.FileSystemLoader(_HERE / "templates"),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.filters["script_json"] = _script_json
    environment.filters["thousands"] = "{:,}".format
    # A damaged file says so on its own page.
    told = tuple(f"{page.path}: " for page in programs.values())
    return environment.get_template("report.html").render(
        pages=pages,
        problems=gate.passed([problem for problem in report.problems if not problem.startswith(told)]),
        redacted=redact,
        version=__version__,
        policy=policy,
        style=Markup(style),
        script=Markup(script),
    )


def _data(page: Page, report: Report, excerpts: dict[int, Excerpt], gate: Gate) -> dict[str, Any]:
    if page.view == "program":
        return program_data(page, excerpts.get(id(page)), gate)
    if page.view == "diff":
        order = [id(other) for other in report.pages]
        sides = [id(side) for side in page.sides or ()]
        files = [excerpts.get(side) for side in sides] or [None, None]
        return diff_data(page, [order.index(side) for side in sides], files, gate)
    return corpus_data(page, redact=gate.redact) if page.view == "corpus" else cache_data(page)


def _joined(names: tuple[str, ...]) -> str:
    return "\n".join((_HERE / "static" / name).read_text(encoding="utf-8") for name in names)


def _digest(text: str) -> str:
    return f"'sha256-{base64.b64encode(hashlib.sha256(text.encode()).digest()).decode()}'"


def _script_json(data: object) -> Markup:
    """JSON for a script element. Each `<` is escaped, so that no text can end the element or open a comment."""
    return Markup(json.dumps(data, separators=(",", ":"), allow_nan=False).replace("<", "\\u003c"))
