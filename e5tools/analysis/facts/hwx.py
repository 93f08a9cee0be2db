"""The facts of an HWX: its regions, grouped by the thing that each belongs to."""

from __future__ import annotations

import functools
import re

from e5tools.analysis.facts.model import (
    ADDITIONS,
    LAYOUT,
    MOVES,
    PATHS,
    PROVENANCE,
    STRUCTURE,
    UNKNOWN,
    WEIGHTS,
    Fact,
    Facts,
    Members,
    Thing,
    file_thing,
)  # fmt: skip
from e5tools.files import fingerprint
from e5tools.hwx.model import HwxProgram
from e5tools.hwx.regions import hwx_regions
from e5tools.regions import Region
from e5tools.text import shape_text

_THING = re.compile(r"(\w+(?:\[.*?\](?=$|[.#]))?(?:#[0-9]+)?)(.*)", re.DOTALL)
# The first that matches a field's path gives its category, and what explains a change in it.
_RULES = [
    (re.compile(pattern, re.DOTALL), category, follows)
    for pattern, category, follows in (
        (r"^banner.*\.cmdsize$", PROVENANCE, PATHS),
        (r"^(banner|note)|^header\.cpusubtype|^sections\[__debug_info", PROVENANCE, None),
        (r"^kernels\[\d+\]\.(data|name)$|^constants", WEIGHTS, None),
        (r"\.(cmdsize|sizeofcmds|ncmds|strx|fileoff|reloff|offset|(name|procedure)_offset)$|^symtab", STRUCTURE, PATHS),
        (r"\.(vmaddr|addr|address|value|first_task|next_offset)$|^program.*\.slots\[|^relocations", STRUCTURE, MOVES),
        (r"^stabs\[.*\.(name|desc)$|\.(nreloc|vmsize|filesize)$", LAYOUT, MOVES),
        (r"^program.*\.task_count$|^tasks.*\.(number|next_words)$", STRUCTURE, ADDITIONS),
        (r"\.(word|text|reg)_0x\w+(#\d+)?$|\.cycles$|\.content$", UNKNOWN, None),
        (
            r"\.(shape\[\d\]|strides\[\d\]|dtype|size|used_size|formats)$|_(width|height|depth|channels|stride|offset)",
            LAYOUT,
            None,
        ),
    )
]


def _classify(field: str) -> tuple[str, str, str, str | None]:
    """A field's thing, the rest of its path, its category, and what it follows."""
    parts = _THING.match(field)
    thing, rest = parts.groups() if parts else (field, "")
    # Thousands of tasks have the same fields, so the rules are tried once for them all.
    return thing, rest, *_rule(f"tasks[0]{rest}" if thing.startswith("tasks[") else field)


@functools.lru_cache(maxsize=1 << 12)
def _rule(field: str) -> tuple[str, str | None]:
    return next(((kind, follows) for pattern, kind, follows in _RULES if pattern.search(field)), (STRUCTURE, None))


def hwx_facts(program: HwxProgram) -> Facts:
    regions = hwx_regions(program.data)
    facts = Facts(regions=lambda: regions)
    counts = {"task_count": program.task_count, "kernel_count": len(program.kernels), "port_count": len(program.ports)}
    facts.add("file", file_thing(len(program.data), **counts))
    for region in regions:
        value = _value(region, program)
        if value is None:
            continue
        path, rest, category, follows = _classify(region.field)
        if path not in facts.things:
            own = (
                category if category in (PROVENANCE, WEIGHTS) else WEIGHTS if path.startswith("kernels") else STRUCTURE
            )
            summary = value if isinstance(value, str) and not rest else path.partition("[")[0].removesuffix("s")
            facts.things[path] = Thing(summary, region.offset, own)
        facts.things[path].facts[rest] = Fact(value, category, region.offset, region.size, follows)
    for path, thing in facts.things.items():
        kind, _, name = path.partition("[")
        if kind in ("segments", "windows", "symbols", "stabs"):
            thing.owners = (f"ports[{name}",)
        if kind in ("relocations", "stabs"):
            thing.follows = MOVES
    for port in program.ports:
        if found := facts.things.get(f"ports[{port.name}]"):
            found.summary, found.port = (
                f"{port.direction} {port.dtype} {shape_text(port.shape)}",
                (port.procedure, port.name),
            )
            if port.dtype and ".dtype" in found.facts:
                found.facts[".dtype"] = found.facts[".dtype"]._replace(value=port.dtype)
    banner = Members(path for path in facts.things if path.startswith("banner["))
    if "banner" in facts.things:
        facts.things["banner"].facts[".order"] = Fact(banner, PROVENANCE)
    return facts


def _value(region: Region, program: HwxProgram) -> object:
    if region.kind == "bytes" or region.field.endswith(".content"):
        return fingerprint(program.data, region.offset, region.size)
    return region.value
