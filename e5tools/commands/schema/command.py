"""`e5dump schema` and its subcommands. Each imports its logic when it runs, so that `--help` stays fast."""

from __future__ import annotations

from collections.abc import Iterator
from pathlib import Path
from typing import TYPE_CHECKING

import click

from e5tools.commands.console import PATH, Output, examples, schema_option, with_output
from e5tools.commands.recover.command import command as recover
from e5tools.core.files import is_file, is_folder
from e5tools.core.terminal import Line, Span, columns, synthetic_lines
from e5tools.core.text import count, redact
from e5tools.core.verdict import judge

if TYPE_CHECKING:
    from e5tools.commands.schema.drift import DriftReport
    from e5tools.commands.schema.infer import InferredSchema

command = click.Group(
    "schema",
    [recover],
    short_help="Export, document, infer and recover schemas.",
    help="Export, document, infer, compare and recover FlatBuffers schemas.",
    epilog=examples("e5dump schema export -o my.fbs", "e5dump schema drift corpus/"),
)


@command.command(epilog=examples("e5dump schema docs --check", "e5dump schema docs corpus/ -o findings.md"))
@click.argument("corpus", type=PATH, required=False)
@click.option("-o", "--output", "target", type=PATH, metavar="PATH", help="A page or a folder. [default: docs/]")
@click.option("--format", "form", type=click.Choice(["e5", "hwx"]), help="Write only this page.")
@click.option("--check", is_flag=True, help="Write nothing, and exit with 1 if a page is stale.")
@schema_option
@with_output
def docs(
    output: Output, corpus: str | None, target: str | None, form: str | None, check: bool, schema: str | None
) -> str:
    """Regenerate the reference pages of E5 and HWX.

    A folder gets e5-format.md and hwx-registers.md, or only the one that --format, --schema or a CORPUS is
    about. With a CORPUS the E5's page also says how often each field occurs, its values and its law. In a
    checkout the pages are made from ./schemas/.
    """
    from e5tools.commands.schema.reference import PAGE_NAME, Usage, corpus_usage, reference_page, update_pages
    from e5tools.commands.schema.register_page import REGISTER_PAGE_NAME, register_docs
    from e5tools.models.store import as_registers, as_schema

    def source(in_checkout: str) -> str | None:
        return schema or (in_checkout if is_file(in_checkout) else None)

    page = Path(target) if target and not target.endswith("/") and not is_folder(target) else None
    form = form or ("hwx" if as_registers(schema) else "e5" if schema or corpus or page else None)
    if form == "hwx" and corpus:
        raise click.UsageError("A CORPUS goes with the page of E5, not with that of the HWX registers.")
    texts, usage = {}, Usage()
    if form != "hwx":
        chosen = as_schema(source("schemas/e5.fbs"))
        usage = corpus_usage(corpus, chosen) if corpus else usage
        texts[page or Path(target or "docs", PAGE_NAME)] = reference_page(chosen, usage)
    if form != "e5":
        texts[page or Path(target or "docs", REGISTER_PAGE_NAME)] = register_docs(schema=source("schemas/hwx.toml"))
    statuses = update_pages(texts, [schema, corpus], write=not check)
    status = next((status for status in statuses.values() if status != "current"), "current")
    pages = [{"path": path, "status": own} for path, own in statuses.items()]
    advice = {"stale": "stale; run `e5dump schema docs`"}
    output.result(
        lambda: {**pages[0], "status": status, "synthetic": usage.synthetic > 0, "pages": pages},
        lambda: [
            *(f"{path}: {advice.get(own, own)}" for path, own in statuses.items()),
            *synthetic_lines(usage.synthetic > 0),
        ],
    )
    for warning in usage.warnings:
        output.warn(warning)
    for error in usage.errors:
        output.error(f"left out {error}")
    return judge(failed=status == "stale", unreadable=usage.errors)


@command.command(epilog=examples("e5dump schema export -o my.fbs", "e5dump schema export --format ksy"))
@click.option(
    "--format",
    "form",
    type=click.Choice(["fbs", "ksy", "hwx"]),
    help="FlatBuffers, Kaitai Struct or HWX registers. [default: as -o ends, or fbs]",
)
@click.option("-o", "--output", "target", type=PATH, metavar="FILE", help="Write here, and not to stdout.")
@click.option("--force", is_flag=True, help="Replace a schema even if it has been edited.")
@schema_option
@with_output
def export(output: Output, form: str | None, target: str | None, force: bool, schema: str | None) -> None:
    """Write the E5 schema or the HWX registers.

    An .fbs, and the .toml of the registers, can be edited and passed to --schema.
    """
    from e5tools.commands.schema.export import export_schema, write_export

    form = form or {".ksy": "ksy", ".toml": "hwx"}.get(Path(target or schema or "").suffix.lower(), "fbs")
    text = export_schema(form, schema=schema)
    if target is None:
        output.result(lambda: {"format": form, "text": text}, text.splitlines)
        return
    path = str(Path(target, "hwx.toml" if form == "hwx" else f"e5.{form}")) if is_folder(target) else target
    write_export(path, form, redact(text) if output.redact else text, source=schema, force=force)
    output.result(lambda: {"format": form, "path": path}, lambda: [f"wrote {path}"])


@command.command(epilog=examples("e5dump schema infer corpus/ -o mine.fbs", "e5dump schema infer *.tflite -o my.fbs"))
@click.argument("paths", nargs=-1, required=True, type=PATH, metavar="FILE...")
@click.option("-o", "--output", "target", required=True, type=PATH, metavar="F.fbs", help="Where to write it.")
@click.option("--base", type=PATH, metavar="F.fbs", help="Extend this schema. E5 files extend the built-in one.")
@click.option("--no-base", is_flag=True, help="Start from no schema, even for E5 files.")
@click.option("--no-redact", is_flag=True, help="Keep user names in the schema's sample values.")
@with_output
def infer(
    output: Output, paths: tuple[str, ...], target: str, base: str | None, no_base: bool, no_redact: bool
) -> None:
    """Write one schema that reads all the files.

    They are FlatBuffers of one format, or folders and archives that hold E5 files.
    """
    from e5tools.commands.schema.infer import infer_schema

    result = infer_schema(paths, target, base=base, no_base=no_base, private=output.redact or not no_redact)
    output.result(lambda: result, lambda: _inferred_lines(result))
    for warning in result.warnings:
        output.warn(warning)


def _inferred_lines(result: InferredSchema) -> Iterator[Line]:
    sizes = f"{count(result.tables, 'table')} from {count(len(result.files), 'file')}"
    yield [Span(result.output or "", "bold"), f": {sizes}"]
    yield from synthetic_lines(result.synthetic)
    if not result.has_base:
        yield "Every type in it is a guess from the bytes."
    elif not result.additions:
        yield "The files add nothing to the base schema."
    else:
        yield "Guessed from the bytes, and new to the base schema:"
        rows = ((item.field, item.type, f"{item.occurrences:,}") for item in result.additions)
        yield from columns(rows, head=("field", "type", "seen"), right=(2,))


@command.command(epilog=examples("e5dump schema drift corpus/", "e5dump schema drift --schema mine.fbs H16G.e5"))
@click.argument("paths", nargs=-1, required=True, type=PATH, metavar="PATH...")
@schema_option
@with_output
def drift(output: Output, paths: tuple[str, ...], schema: str | None) -> str:
    """List what E5 files have that the schema lacks or contradicts.

    The exit code is 1 if there is any such thing, and 2 if a file could not be read.
    """
    from e5tools.commands.schema.drift import schema_drift

    report = schema_drift(paths, schema=schema)
    output.result(lambda: report, lambda: _drift_lines(report))
    for warning in report.warnings:
        output.warn(warning)
    for error in report.errors:
        output.error(error)
    return report.verdict


def _drift_lines(report: DriftReport) -> Iterator[Line]:
    for group in report.groups:
        chip = f"{group.chip or 'unknown chip'} ({group.platform:#x})"
        yield [Span(f"OS build {group.os_build or 'unknown'}, {chip}", "bold"), f": {count(len(group.files), 'file')}"]
        yield from synthetic_lines(group.synthetic)
        rows = (
            (Span(item.kind, "yellow"), item.field, item.found, str(item.files), item.samples) for item in group.drift
        )
        yield from columns(rows, head=("drift", "field", "found", "files", "values"), right=(3,))
        if group.drift and group.widths:
            yield ""
        widths = ((item.field, str(item.width), str(item.files)) for item in group.widths)
        yield from columns(widths, head=("open width", "bytes", "files"), right=(1, 2))
        yield ""
    if total := sum(len(group.drift) for group in report.groups):
        yield f"{count(total, 'difference')} from the schema. The types of new slots are guesses."
    elif report.groups:
        yield "No drift" + (" in the files that could be read." if report.errors else ".")
