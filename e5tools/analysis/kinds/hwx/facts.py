"""The facts of an HWX: its regions, grouped by the entity that each belongs to."""

from __future__ import annotations

import functools
import re

from e5tools.analysis.facts import (
    FILE_OFFSET,
    LAYOUT,
    NUMBERING,
    OFFSET,
    PROVENANCE,
    STRUCTURE,
    UNKNOWN,
    WEIGHTS,
    Entity,
    Fact,
    Facts,
    Members,
    file_entity,
)  # fmt: skip
from e5tools.files import fingerprint
from e5tools.hwx.model import HwxProgram
from e5tools.regions import Region
from e5tools.text import shape_text

_ENTITY = re.compile(r"(\w+(?:\[.*?\](?=$|[.#]))?(?:#[0-9]+)?)(.*)", re.DOTALL)
# The first that matches a field's path gives its category, and what explains a change in it.
_RULES = [
    (re.compile(pattern, re.DOTALL), category, bookkeeping)
    for pattern, category, bookkeeping in (
        (r"^banner.*\.cmdsize$", PROVENANCE, FILE_OFFSET),
        (r"^(banner|note)|^header\.cpusubtype|^sections\[__debug_info", PROVENANCE, None),
        (r"^kernels\[\d+\]\.(data|name)$|^constants", WEIGHTS, None),
        (
            r"\.(cmdsize|sizeofcmds|ncmds|strx|fileoff|reloff|offset|(name|procedure)_offset)$|^symtab",
            STRUCTURE,
            FILE_OFFSET,
        ),
        (r"\.(vmaddr|addr|address|value|first_task|next_offset)$|^program.*\.slots\[|^relocations", STRUCTURE, OFFSET),
        (r"^stabs\[.*\.(name|desc)$|\.(nreloc|vmsize|filesize)$", LAYOUT, OFFSET),
        (r"^program.*\.task_count$|^tasks.*\.(number|next_words)$", STRUCTURE, NUMBERING),
        (r"\.(word|text|reg)_0x\w+(#\d+)?$|\.cycles$|\.content$", UNKNOWN, None),
        (
            r"\.(shape\[\d\]|strides\[\d\]|dtype|size|used_size|formats)$|_(width|height|depth|channels|stride|offset)",
            LAYOUT,
            None,
        ),
    )
]


def _classify(field: str) -> tuple[str, str, str, str | None]:
    """A field's entity, the rest of its path, its category, and what it follows."""
    parts = _ENTITY.match(field)
    entity, rest = parts.groups() if parts else (field, "")
    # Thousands of tasks have the same fields, so the rules are tried once for them all.
    return entity, rest, *_rule(f"tasks[0]{rest}" if entity.startswith("tasks[") else field)


@functools.lru_cache(maxsize=1 << 12)
def _rule(field: str) -> tuple[str, str | None]:
    return next(
        ((kind, bookkeeping) for pattern, kind, bookkeeping in _RULES if pattern.search(field)), (STRUCTURE, None)
    )


def hwx_facts(program: HwxProgram, regions: list[Region]) -> Facts:
    facts = Facts(regions=lambda: regions)
    counts = {"task_count": program.task_count, "kernel_count": len(program.kernels), "port_count": len(program.ports)}
    facts.add("file", file_entity(len(program.data), **counts))
    for region in regions:
        value = _value(region, program)
        if value is None:
            continue
        path, rest, category, bookkeeping = _classify(region.field)
        if path not in facts.entities:
            own = (
                category if category in (PROVENANCE, WEIGHTS) else WEIGHTS if path.startswith("kernels") else STRUCTURE
            )
            summary = value if isinstance(value, str) and not rest else path.partition("[")[0].removesuffix("s")
            facts.entities[path] = Entity(summary, region.offset, own)
        facts.entities[path].facts[rest] = Fact(value, category, region.offset, region.size, bookkeeping)
    for path, entity in facts.entities.items():
        kind, _, name = path.partition("[")
        if kind in ("segments", "windows", "symbols", "stabs"):
            entity.owners = (f"ports[{name}",)
        if kind in ("relocations", "stabs"):
            entity.bookkeeping = OFFSET
    for port in program.ports:
        if found := facts.entities.get(f"ports[{port.name}]"):
            found.summary, found.port = (
                f"{port.direction} {port.dtype} {shape_text(port.shape)}",
                (port.procedure, port.name),
            )
            if port.dtype and ".dtype" in found.facts:
                found.facts[".dtype"] = found.facts[".dtype"]._replace(value=port.dtype)
    banner = Members(path for path in facts.entities if path.startswith("banner["))
    if "banner" in facts.entities:
        facts.entities["banner"].facts[".order"] = Fact(banner, PROVENANCE)
    return facts


def _value(region: Region, program: HwxProgram) -> object:
    if region.kind == "bytes" or region.field.endswith(".content"):
        return fingerprint(program.data, region.offset, region.size)
    return region.value
