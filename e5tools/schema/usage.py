"""How a corpus uses each field of the schema: how often, with what values, and by what law."""

from __future__ import annotations

from collections import Counter
from dataclasses import dataclass, field
from pathlib import Path

from e5tools.analysis.facts.e5 import e5_facts
from e5tools.analysis.laws import explain
from e5tools.e5.program import build_program
from e5tools.e5.records import Decoded, decode
from e5tools.e5.schema import layout_of
from e5tools.e5.tree import build_tree
from e5tools.errors import E5Error
from e5tools.files import StrPath, is_folder
from e5tools.flatbuffer.nodes import Node
from e5tools.flatbuffer.plans import FieldId
from e5tools.flatbuffer.schema import Schema
from e5tools.flatbuffer.views import descend
from e5tools.store.corpus import FILE_NAME, read_corpus
from e5tools.store.find import find, program_kind
from e5tools.store.loading import opened


@dataclass
class FieldUsage:
    present: int = 0
    values: Counter[object] = field(default_factory=Counter)
    laws: dict[str, str] = field(default_factory=dict)
    """Formulas, by the path that `explain` gives."""


@dataclass
class Usage:
    files: int = 0
    synthetic: int = 0
    skipped: list[str] = field(default_factory=list)
    tables: Counter[str] = field(default_factory=Counter)
    fields: dict[FieldId, FieldUsage] = field(default_factory=dict)


def corpus_usage(corpus: StrPath, schema: Schema | None) -> Usage:
    usage, first = Usage(), None
    for path in _files(corpus, usage):
        try:
            with opened(path) as file:
                decoded = decode(file.data, layout_of(schema))
                usage.synthetic += build_program(decoded).synthetic
                nodes = list(_fields(build_tree(decoded).root, usage))
        except E5Error as error:
            usage.skipped.append(str(error))
            continue
        usage.files += 1
        first = first or (decoded, nodes)
        for key, node in nodes:
            own = usage.fields.setdefault(key, FieldUsage())
            own.present += 1
            if node.value is not None and not isinstance(node.value, bytes):
                own.values[node.value] += 1
    if first is None:
        raise E5Error("expected E5 files that can be read, found none", path=str(corpus))
    if usage.files > 1:
        _add_laws(usage, corpus, schema, *first)
    return usage


def _files(corpus: StrPath, usage: Usage) -> list[Path]:
    places = [Path(corpus)]
    listing = Path(corpus, FILE_NAME) if is_folder(corpus) else Path(corpus)
    if listing.suffix == ".json" and listing.exists():
        listed = read_corpus(listing)
        places = [listed.folder / case.path for case in listed.cases if case.status == "ok"]
    files = []
    for place in places:
        try:
            files += [file for file in find(place) if program_kind(file) == "e5"]
        except E5Error as error:
            usage.skipped.append(str(error))
    return files


def _fields(root: Node, usage: Usage) -> list[tuple[FieldId, Node]]:
    tables = [(node.type_name, node) for _, node in descend(root) if node.kind == "table" and node.type_name]
    usage.tables.update(name for name, _ in tables)
    return [((name, child.name), child) for name, node in tables for child in node.children]


def _add_laws(
    usage: Usage, corpus: StrPath, schema: Schema | None, decoded: Decoded, nodes: list[tuple[FieldId, Node]]
) -> None:
    """A law names a path. Where that path lies in one file tells which field of the schema it is."""
    by_offset = {node.offset + 4 * (node.kind == "vector"): key for key, node in nodes if not node.children}
    things = e5_facts(decoded, build_program(decoded)).things
    offsets = {path + key: fact.offset for path, thing in things.items() for key, fact in thing.facts.items()}
    for law in explain(corpus, schema=schema).laws:
        offset = offsets.get(law.field) or offsets.get(law.field.rpartition("[")[0])
        if law.formula and offset in by_offset:
            usage.fields[by_offset[offset]].laws[law.field] = law.formula
