"""`hex`: bytes on the left, what they are on the right."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterator
from typing import Any

from e5tools.analysis.raw import ByteMap
from e5tools.files import Buffer
from e5tools.regions import Region, is_zero
from e5tools.render.marks import synthetic_lines
from e5tools.render.raw import value_text
from e5tools.render.terminal import Cell, Line, Span
from e5tools.text import redact_bytes

_WIDTH = 16
_SHOWN_LINES = 8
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
    # Rounded down, so that 100% means every bit.
    whole, content = (f"{int(share * 1000) / 10:.1f}%" for share in (found.explained, found.explained_without_padding))
    return f"{whole} of {len(found.data):,} bytes explained, {content} without padding: {parts}"


def meaning(region: Region) -> str:
    """What follows a region's field: its role or its value."""
    if region.kind == "offset":
        return f"-> {region.target} at {region.value:#x}" if isinstance(region.value, int) else "offset"
    if region.kind in ("table", "vtable"):
        return f"{region.kind} {region.value}" if region.value else region.kind
    if region.kind == "length":
        return f"length {region.value}"
    if region.value is None or isinstance(region.value, bytes):
        return (
            f"({region.size:,} bytes)"
            if region.kind in ("padding", region.field)
            else f"({region.size:,} bytes, {region.kind})"
        )
    unknown = " (unknown)" if region.kind == "unknown" else ""
    big = isinstance(region.value, int) and 0x1000 <= region.value < 1 << 32
    text = f"= {value_text(region.value)}{f' ({region.value:#x})' if big else ''}{unknown}"
    if region.bits and region.bits.fields:
        return f"{text}: " + ", ".join(f"{name}={label or value}" for name, value, label in region.bits.fields)
    return text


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
