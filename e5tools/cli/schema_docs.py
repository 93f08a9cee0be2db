"""`e5dump schema docs`."""

from __future__ import annotations

from pathlib import Path

import click

from e5tools.cli.options import PATH, schema_option
from e5tools.cli.output import DONE, FINDING, Output, examples, with_output
from e5tools.errors import E5Error
from e5tools.files import MIB, decode_text, is_file, is_folder, read_bytes, same_file, write_whole
from e5tools.render.marks import synthetic_lines
from e5tools.render.reference import PAGE_NAME, reference_page
from e5tools.schema.usage import corpus_usage
from e5tools.store.loading import as_schema

_CHECKOUT_SCHEMA = "schemas/e5.fbs"


@click.command("docs", epilog=examples("e5dump schema docs --check", "e5dump schema docs corpus/ -o findings.md"))
@click.argument("corpus", type=PATH, required=False)
@click.option(
    "-o", "--output", "target", type=PATH, metavar="PATH", help=f"A page or a folder. [default: docs/{PAGE_NAME}]"
)
@click.option("--check", is_flag=True, help="Write nothing, and exit with 1 if the page is stale.")
@schema_option
@with_output
def command(output: Output, corpus: str | None, target: str | None, check: bool, schema: str | None) -> int:
    """Regenerate the reference page of the E5 format.

    With a CORPUS the page also says how often each field occurs, its values and its law. In a checkout the
    page is made from ./schemas/e5.fbs.
    """
    schema = schema or (_CHECKOUT_SCHEMA if is_file(_CHECKOUT_SCHEMA) else None)
    page = Path(target or "docs/")
    page = page / PAGE_NAME if not target or target.endswith("/") or is_folder(page) else page
    if any(given and same_file(page, given) for given in (schema, corpus)):
        raise E5Error("the page would replace an input", path=str(page))
    chosen = as_schema(schema)
    usage = corpus_usage(corpus, chosen) if corpus else None
    for problem in usage.skipped if usage else ():
        output.warn(f"left out {problem}")
    text = reference_page(chosen, usage)
    current = is_file(page) and decode_text(read_bytes(page, 64 * MIB, "a page")) == text
    if not check and not current:
        page.parent.mkdir(parents=True, exist_ok=True)
        write_whole(page, text)
    status = "current" if current else "stale" if check else "written"
    synthetic = bool(usage and usage.synthetic)
    advice = "; run `e5dump schema docs`" if status == "stale" else ""
    output.result(
        lambda: {"path": page, "status": status, "synthetic": synthetic},
        lambda: [f"{page}: {status}{advice}", *synthetic_lines(synthetic)],
    )
    return FINDING if status == "stale" else DONE
