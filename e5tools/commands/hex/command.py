"""`e5dump hex` prints a file's bytes on the left, and the field that they belong to on the right."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterator
from typing import Any

import click

from e5tools.commands.console import PATH, Output, examples, schema_option, with_output
from e5tools.commands.hex import ByteMap, byte_map
from e5tools.commands.inspect.raw import value_text
from e5tools.core.errors import FormatError
from e5tools.core.files import Buffer
from e5tools.core.regions import Bits, Region, is_zero
from e5tools.core.terminal import Cell, Line, Span, synthetic_lines
from e5tools.core.text import redact_bytes
from e5tools.core.verdict import judge

_WIDTH = 16
_SHOWN_LINES = 8
_LISTED_DAMAGE = 5
_STYLES = {"unknown": "yellow", "damage": "red", "padding": "dim", "vtable": "dim", "table": "dim", "length": "dim"}


def hex_document(found: ByteMap, at: int | None) -> dict[str, Any]:
    regions = found.regions if at is None else [found.at(at)]
    return {
        "path": found.path,
        "kind": found.kind,
        "size": len(found.data),
        "synthetic": found.synthetic,
        "explained": found.explained,
        "explained_without_padding": found.explained_without_padding,
        "warnings": found.warnings,
        "regions": [_region_document(region) for region in regions],
    }


def _region_document(region: Region) -> dict[str, Any]:
    document = {key: value for key, value in region._asdict().items() if value is not None}
    if isinstance(region.value, bytes):
        del document["value"]
    if bits := document.pop("bits", None):
        document |= {"fields": {name: value for name, value, _ in bits.fields}, "unnamed_bits": bits.unnamed}
        if bits.untested:
            document["untested"] = dict(bits.untested)
    return document


def hex_lines(found: ByteMap, at: int | None, *, full: bool, private: bool) -> Iterator[Line]:
    data = redact_bytes(found.data[:]) if private else found.data
    yield from synthetic_lines(found.synthetic)
    if at is not None:
        region = found.at(at)
        yield f"{at:#x} is byte {at - region.offset} of {region.size} in:"
        yield from _region_lines(region, data, full)
        return
    for region in found.regions:
        yield from _region_lines(region, data, full)
    yield ""
    yield [Span(summary(found), "bold")]


def summary(found: ByteMap) -> str:
    sizes: Counter[str] = Counter()
    for region in found.regions:
        rest = "guessed" if region.guess else "in named fields"
        sizes[{"padding": "padding", "unknown": "unknown", "damage": "damaged"}.get(region.kind, rest)] += region.size
    parts = ", ".join(f"{size:,} {kind}" for kind, size in sizes.most_common())
    if unnamed := sum(region.bits.unnamed for region in found.regions if region.bits):
        parts += f"; {unnamed:,} bits between the fields have no name"
    # The shares are rounded down, so that 100% means every bit.
    whole, content = (f"{int(share * 1000) / 10:.1f}%" for share in (found.explained, found.explained_without_padding))
    return f"{whole} of {len(found.data):,} bytes explained, {content} without padding: {parts}"


def meaning(region: Region) -> str:
    """The text that follows the name of a region's field, which gives its role or its value."""
    if region.kind == "offset":
        return f"-> {region.target} at {region.value:#x}" if isinstance(region.value, int) else "offset"
    if region.kind in ("table", "vtable"):
        return f"{region.kind} {region.value}" if region.value else region.kind
    if region.kind == "length" and not region.bits:
        return f"length {region.value}"
    if region.value is None or isinstance(region.value, bytes):
        kind = "" if region.kind in ("padding", region.field) else f", {region.kind}"
        return f"({region.size:,} bytes{kind})"
    unknown = " (unknown)" if region.kind == "unknown" else ""
    big = isinstance(region.value, int) and 0x1000 <= region.value < 1 << 32
    text = f"= {value_text(region.value)}{f' ({region.value:#x})' if big else ''}{unknown}"
    return text + _fields_text(region.bits) if region.bits else text


def _fields_text(bits: Bits) -> str:
    """The fields of a word. One that is not tested is followed by its standing."""
    marks = {name: f" [{standing}]" for name, standing in bits.untested}
    if not bits.fields:
        return "".join(marks.values())
    return ": " + ", ".join(f"{name}={label or value}{marks.get(name, '')}" for name, value, label in bits.fields)


def _region_lines(region: Region, data: Buffer, full: bool) -> Iterator[Line]:
    start, end = region.offset, region.offset + region.size
    style = _STYLES.get(region.kind, "")
    note: list[Cell] = [Span(region.field, style or "cyan"), Span(f" {meaning(region)}", style)]
    note += [Span("  guess", "yellow")] if region.guess else []
    note += [Span(f"  DAMAGE: {region.damage}", "red")] if region.damage else []
    stop = end if full else min(end, start + _WIDTH * (1 if is_zero(data, start, end) else _SHOWN_LINES))
    for at in range(start, stop, _WIDTH):
        shown = data[at : min(at + _WIDTH, end)].hex(" ")
        yield [Span(f"{at:06x}  ", "dim"), Span(f"{shown:<{3 * _WIDTH}} ", style), *(note if at == start else ())]
    if stop < end:
        yield [Span(f"{stop:06x}  ... {end - stop:,} more {'zeros' if is_zero(data, stop, end) else 'bytes'}", "dim")]


def _offset(context: click.Context, parameter: click.Parameter, text: str | None) -> int | None:
    try:
        return None if text is None else int(text, 16 if "x" in text.lower() else 10)
    except ValueError:
        raise click.BadParameter(f"expected a number such as 1108 or 0x454, found {text!r}") from None


@click.command("hex", epilog=examples("e5dump hex H16G.e5", "e5dump hex --at 0x454 H16G.e5"))
@click.argument("file", type=PATH)
@click.option("--at", metavar="OFFSET", callback=_offset, help="Say only what lies at this offset.")
@click.option("--no-schema", is_flag=True, help="Guess the structure of any FlatBuffer from its bytes alone.")
@click.option("--full", is_flag=True, help="Show every line of long runs of bytes.")
@schema_option
@with_output
def command(output: Output, file: str, at: int | None, no_schema: bool, full: bool, schema: str | None) -> str:
    """Dump an E5 or HWX with the field that each byte belongs to.

    A damaged file is shown as far as it can be read, with the damage marked, and the exit code is 2.
    """
    if no_schema and schema:
        raise click.UsageError("--schema and --no-schema exclude each other.")
    found = byte_map(file, schema=schema, no_schema=no_schema)
    if at is not None:
        found.at(at)  # An offset outside the file is refused before anything is printed.
    output.result(lambda: hex_document(found, at), lambda: hex_lines(found, at, full=full, private=output.redact))
    for warning in found.warnings:
        output.warn(warning)
    for region in found.damage[:_LISTED_DAMAGE]:
        output.error(FormatError(str(region.damage), path=found.path, offset=region.offset, field=region.field))
    return judge(unreadable=found.damage)
