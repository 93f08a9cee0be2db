"""`e5dump schema docs`."""

from __future__ import annotations

from pathlib import Path

import click

from e5tools.commands.console import PATH, Output, examples, schema_option, with_output
from e5tools.commands.schema.reference import PAGE_NAME, reference_page
from e5tools.commands.schema.register_page import REGISTER_PAGE_NAME, register_docs
from e5tools.commands.schema.usage import corpus_usage
from e5tools.core.errors import E5Error
from e5tools.core.files import MIB, decode_text, is_file, is_folder, read_bytes, same_file
from e5tools.core.outputs import write_whole
from e5tools.core.terminal import synthetic_lines
from e5tools.core.verdict import judge
from e5tools.models.store import as_registers, as_schema

_CHECKOUT_SCHEMA, _CHECKOUT_REGISTERS = "schemas/e5.fbs", "schemas/hwx.toml"


@click.command("docs", epilog=examples("e5dump schema docs --check", "e5dump schema docs corpus/ -o findings.md"))
@click.argument("corpus", type=PATH, required=False)
@click.option("-o", "--output", "target", type=PATH, metavar="PATH", help="A page or a folder. [default: docs/]")
@click.option("--format", "form", type=click.Choice(["e5", "hwx"]), help="Write only this page.")
@click.option("--check", is_flag=True, help="Write nothing, and exit with 1 if a page is stale.")
@schema_option
@with_output
def command(
    output: Output, corpus: str | None, target: str | None, form: str | None, check: bool, schema: str | None
) -> str:
    """Regenerate the reference pages of E5 and HWX.

    A folder gets e5-format.md and hwx-registers.md, or only the one that --format, --schema or a CORPUS is
    about. With a CORPUS the E5's page also says how often each field occurs, its values and its law. In a
    checkout the pages are made from ./schemas/.
    """
    is_one_page = bool(target and not target.endswith("/") and not is_folder(target))
    form = form or ("hwx" if as_registers(schema) else "e5" if schema or corpus or is_one_page else None)
    if form == "hwx" and corpus:
        raise click.UsageError("A CORPUS goes with the page of E5, not with that of the HWX registers.")
    e5_page, hwx_page = (
        Path(target or "docs", *[name] * (not is_one_page)) for name in (PAGE_NAME, REGISTER_PAGE_NAME)
    )
    texts: dict[Path, str] = {}
    usage = None
    if form != "hwx":
        given = _source(schema, _CHECKOUT_SCHEMA, e5_page, corpus)
        chosen = as_schema(given)
        usage = corpus_usage(corpus, chosen) if corpus else None
        for problem in usage.skipped if usage else ():
            output.warn(f"left out {problem}")
        texts[e5_page] = reference_page(chosen, usage)
    # A folder that has only ever had the E5's page is not stale for that.
    if form == "hwx" or (form is None and (not check or is_file(hwx_page))):
        texts[hwx_page] = register_docs(schema=_source(schema, _CHECKOUT_REGISTERS, hwx_page, corpus))
    statuses = {page: _update(page, text, check) for page, text in texts.items()}
    status = next((status for status in statuses.values() if status != "current"), "current")
    synthetic = bool(usage and usage.synthetic)
    pages = [{"path": page, "status": own} for page, own in statuses.items()]
    lines = [f"{page}: {own}" + "; run `e5dump schema docs`" * (own == "stale") for page, own in statuses.items()]
    output.result(
        lambda: {"path": next(iter(statuses)), "status": status, "synthetic": synthetic, "pages": pages},
        lambda: [*lines, *synthetic_lines(synthetic)],
    )
    return judge(failed=status == "stale")


def _source(schema: str | None, in_checkout: str, page: Path, corpus: str | None) -> str | None:
    schema = schema or (in_checkout if is_file(in_checkout) else None)
    if any(given and same_file(page, given) for given in (schema, corpus)):
        raise E5Error("the page would replace an input", path=str(page))
    return schema


def _update(page: Path, text: str, check: bool) -> str:
    if is_file(page) and decode_text(read_bytes(page, 64 * MIB, "a page")) == text:
        return "current"
    if not check:
        page.parent.mkdir(parents=True, exist_ok=True)
        write_whole(page, text)
    return "stale" if check else "written"
