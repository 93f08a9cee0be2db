"""How a corpus uses each field of the schema: how often, with what values, and by what law."""

from __future__ import annotations

from collections import Counter
from dataclasses import dataclass, field
from pathlib import Path

from e5tools.commands.explain import explain_in
from e5tools.commands.schema.specimens import e5_files
from e5tools.core.errors import E5Error
from e5tools.core.files import StrPath, is_folder
from e5tools.flatbuffer.nodes import Node, descend
from e5tools.flatbuffer.plans import FieldId
from e5tools.flatbuffer.schema import Schema
from e5tools.kinds.e5 import E5File
from e5tools.models.corpus import FILE_NAME, read_corpus
from e5tools.models.store import Store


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
    with Store(schema) as store:
        return _usage(store, corpus)


def _usage(store: Store, corpus: StrPath) -> Usage:
    usage, first = Usage(), None
    for file in _files(store, corpus, usage):
        try:
            usage.synthetic += file.program.synthetic
            nodes = _fields(file.tree.root, usage)
        except E5Error as error:
            usage.skipped.append(str(error))
            continue
        usage.files += 1
        first = first or (file, nodes)
        for key, node in nodes:
            own = usage.fields.setdefault(key, FieldUsage())
            own.present += 1
            if node.value is not None and not isinstance(node.value, bytes):
                own.values[node.value] += 1
    if first is None:
        raise E5Error("expected E5 files that can be read, found none", path=str(corpus))
    if usage.files > 1:
        _add_laws(store, usage, corpus, *first)
    return usage


def _files(store: Store, corpus: StrPath, usage: Usage) -> list[E5File]:
    places = [Path(corpus)]
    listing = Path(corpus, FILE_NAME) if is_folder(corpus) else Path(corpus)
    if listing.suffix == ".json" and listing.exists():
        listed = read_corpus(listing)
        places = [listed.folder / case.path for case in listed.cases if case.status == "ok"]
    files = []
    for place in places:
        try:
            files += e5_files(file for file in store.programs(place) if file.is_program)
            usage.skipped += store.passed_over(place)
        except E5Error as error:
            usage.skipped.append(str(error))
    return files


def _fields(root: Node, usage: Usage) -> list[tuple[FieldId, Node]]:
    tables = [(node.type_name, node) for _, node in descend(root) if node.kind == "table" and node.type_name]
    usage.tables.update(name for name, _ in tables)
    return [((name, child.name), child) for name, node in tables for child in node.children]


def _add_laws(store: Store, usage: Usage, corpus: StrPath, file: E5File, nodes: list[tuple[FieldId, Node]]) -> None:
    """A law names a path. Where that path lies in one file tells which field of the schema it is."""
    by_offset = {node.offset + 4 * (node.kind == "vector"): key for key, node in nodes if not node.children}
    entities = file.facts().entities
    offsets = {path + key: fact.offset for path, entity in entities.items() for key, fact in entity.facts.items()}
    for law in explain_in(store, corpus).laws:
        offset = offsets.get(law.field) or offsets.get(law.field.rpartition("[")[0])
        if law.formula and offset in by_offset:
            usage.fields[by_offset[offset]].laws[law.field] = law.formula
