"""A file's regions and the tree of their fields. They are stored in columns, since a megabyte has over 100,000."""

from __future__ import annotations

import base64
import re
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from typing import Any

from e5tools.commands.disasm import TaskListing
from e5tools.commands.disasm.command import word_cells
from e5tools.commands.hex.command import meaning, summary
from e5tools.commands.report.excerpt import Excerpt
from e5tools.commands.report.privacy import Gate
from e5tools.commands.report.tasks_section import is_untested
from e5tools.core.regions import Region
from e5tools.core.terminal import paint
from e5tools.kinds.facts import COUNT, Fact, Facts

_LAST_STEP = re.compile(r"(?:\[[^\[\]]*\](?:#[0-9]+)?|\.[^.\[\]]*)\Z")
_STEP_LENGTH, _NOTE_LENGTH, _MAX_DEPTH = 320, 600, 200
_GROUP = "(other records)"


class _Tree:
    """The tree of fields. A node's path is made of the steps of its ancestors and its own, leaving out groups."""

    def __init__(self, records: Mapping[str, str]) -> None:
        self.parents: list[int] = []
        self.steps: list[str] = []
        self._records = records
        self._nodes: dict[str, int] = {}
        self.groups: dict[str, int] = {}

    def node(self, path: str, depth: int = 0) -> int:
        if (known := self._nodes.get(path)) is not None:
            return known
        step = _LAST_STEP.search(path, max(len(path) - _STEP_LENGTH, 1))
        if group := self._records.get(path):
            if group not in self.groups:
                self.groups[group] = self._add(-1, group)
            node = self._add(self.groups[group], path)
        elif step and depth < _MAX_DEPTH:
            node = self._add(self.node(path[: step.start()], depth + 1), step[0])
        else:
            node = self._add(-1, path)
        self._nodes[path] = node
        return node

    def _add(self, parent: int, step: str) -> int:
        self.parents.append(parent)
        self.steps.append(step)
        return len(self.steps) - 1


def fields_data(
    excerpt: Excerpt, records: Mapping[str, str], facts: Facts, listing: TaskListing | None, gate: Gate
) -> dict[str, Any]:
    """`records` gives the group of each name that starts a path. Such a name is one step, even if it has a dot."""
    found = excerpt.found
    regions = found.regions[: excerpt.regions]
    others = {region.field: _GROUP for region in regions if region.field.endswith("__op_attrs")}
    # A path is redacted before it is cut into steps, since a user's name may have a dot.
    tree = _Tree({gate.text(name): group for name, group in (others | dict(records)).items()})
    paths = {field: tree.node(gate.text(field)) for field in dict.fromkeys(region.field for region in regions)}
    texts: dict[str, int] = {}
    kinds: dict[str, int] = {}
    labels = [*_labels(regions, listing, excerpt)]
    notes = [texts.setdefault(note, len(texts)) for _, note in labels]
    shown = [gate.text(text, _NOTE_LENGTH) for text in texts]
    steps: dict[str, int] = {}
    left_out = len(found.data) - sum(end - start for start, end in excerpt.spans)
    return {
        "size": len(found.data),
        "summary": summary(found),
        "left_out": left_out,
        "spans": excerpt.spans,
        "hidden": excerpt.hidden,
        "base64": base64.b64encode(excerpt.content).decode(),
        "sizes": [region.size for region in regions],
        "kind": [kinds.setdefault(kind, len(kinds)) for kind, _ in labels],
        "kinds": list(kinds),
        "node": [paths[region.field] for region in regions],
        "note": notes,
        "notes": shown,
        "parent": tree.parents,
        "step": [steps.setdefault(step, len(steps)) for step in tree.steps],
        "steps": list(steps),
        "groups": list(tree.groups.values()),
        "diff_paths": _diff_paths(facts),
    }


def _diff_paths(facts: Facts) -> dict[str, Any]:
    """The offset of each field, by its name in `diff`. A vector also has the width and the number of its elements."""
    keys: dict[str, int] = {}

    def row(key: str, fact: Fact) -> tuple[int | None, ...]:
        length = len(fact.value) if type(fact.value) is tuple and fact.offset else 0
        return keys.setdefault(key, len(keys)), fact.offset, *((fact.size // length, length) if length else ())

    owners = [
        (path, entity.offset, [row(*item) for item in entity.facts.items() if item[1].bookkeeping != COUNT])
        for path, entity in facts.entities.items()
    ]
    return {"owners": owners, "keys": list(keys)}


def _labels(regions: Sequence[Region], listing: TaskListing | None, excerpt: Excerpt) -> Iterator[tuple[str, str]]:
    """The kind and the note of each region. A register of a task is described as `disasm` describes it."""
    tasks = listing.tasks if listing else ()
    words = {word.offset: word for task in tasks for word in task.words if word.offset and word.block}
    known: dict[object, tuple[str, str]] = {}
    for region in regions:
        # A register with two fields of 16 bits has a region for each.
        start = region.offset - 2 if region.size == 2 and region.offset not in words else region.offset
        word = words.get(start)
        if word is None or region.damage or excerpt.withholds(start, start + 4):
            yield _kind(region), _note(region, excerpt)
            continue
        if (key := (word.address, word.value, region.offset - start, region.size)) not in known:
            if region.size == 2:
                word = replace(word, fields=word.fields[(region.offset - start) // 2 :][:1], unnamed_bits=0)
            kind = f"{region.kind} untested" if is_untested(word) else _kind(region)
            known[key] = kind, f"{meaning(region._replace(bits=None))}: {paint(word_cells(word)).strip()}"
        yield known[key]


def _kind(region: Region) -> str:
    return "damage" if region.damage else f"{region.kind} guess" if region.guess else region.kind


def _note(region: Region, excerpt: Excerpt) -> str:
    start, end = region.offset, region.offset + region.size
    if excerpt.hidden and excerpt.hides(start, end):
        # Read as a number, the value would spell the hidden bytes.
        if region.damage or not isinstance(region.value, str):
            return "(redacted)"
        region = region._replace(value=excerpt.read(start, end).rstrip(b"\0").decode("utf-8", "surrogateescape"))
    return region.damage or meaning(region)
