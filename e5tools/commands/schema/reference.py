"""Makes the reference page of E5 from its schema. With a corpus, the page also shows how each field is used."""

from __future__ import annotations

import dataclasses
import re
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

import jinja2

from e5tools.commands.explain import explain_in
from e5tools.commands.hex import byte_map
from e5tools.commands.hex.command import hex_lines
from e5tools.commands.schema.register_page import cell, register_page
from e5tools.core.errors import E5Error
from e5tools.core.files import MIB, StrPath, first_text, is_file, is_folder, read_or_map
from e5tools.core.outputs import OutputKind, check_output, write_output
from e5tools.core.terminal import clip, paint
from e5tools.core.text import printable, redact
from e5tools.e5.schema import bundled_schema
from e5tools.e5.writer import FunctionSpec, OperationSpec, TensorSpec, write_e5
from e5tools.flatbuffer.locate import OPEN_WIDTH
from e5tools.flatbuffer.nodes import Node, descend
from e5tools.flatbuffer.plans import FieldId
from e5tools.flatbuffer.schema import Field, Schema, Table
from e5tools.kinds.e5 import E5File
from e5tools.models.corpus import FILE_NAME, read_corpus
from e5tools.models.store import SchemaSource, Store, as_registers, as_schema

PAGE_NAME = "e5-format.md"
_SHOWN_VALUES = 4
_SELECTORS = {"symbol_type": "symbol type", "symbol_name": "symbol name", "opcode": "opcode", "operation_kind": "kind"}
_QUESTIONS = {
    "unknown": "What is it?",
    "inferred": "Is this what it means?",
    "fitted": "Is this its width?",
    "read": "Is this its type?",
}
REFERENCE_PAGE = OutputKind(
    "a page from `schema docs`", lambda data: bool(re.match(r"<!-- Generated .*`e5dump schema docs`", first_text(data)))
)


@dataclass
class FieldUsage:
    present: int = 0
    values: Counter[object] = dataclasses.field(default_factory=Counter)
    laws: dict[str, str] = dataclasses.field(default_factory=dict)
    """The formulas that `explain` finds for the field, by the paths that it gives them."""


@dataclass
class Usage:
    """How the files of a corpus use the schema. It is empty if there is no corpus."""

    files: int = 0
    synthetic: int = 0
    errors: list[str] = dataclasses.field(default_factory=list)
    warnings: list[str] = dataclasses.field(default_factory=list)
    tables: Counter[str] = dataclasses.field(default_factory=Counter)
    fields: dict[FieldId, FieldUsage] = dataclasses.field(default_factory=dict)


def schema_docs(corpus: StrPath | None = None, *, schema: SchemaSource = None) -> str:
    """The reference page in Markdown. With a corpus it also has each field's frequency, values and laws.

    If `schema` is a copy of `hwx.toml`, the result is the page of the HWX registers.
    """
    if corpus is None and (registers := as_registers(schema)):
        return register_page(registers)
    chosen = as_schema(schema)
    return reference_page(chosen, Usage() if corpus is None else corpus_usage(corpus, chosen))


def update_pages(texts: Mapping[Path, str], inputs: Sequence[str | None], *, write: bool) -> dict[Path, str]:
    """Say whether each page is `current`, is `stale` or has been `written`. If one is refused, none is written."""
    stale = [page for page, text in texts.items() if not is_file(page) or _text_of(page) != text]
    for page in stale if write else ():
        # The rule for outputs decides on a missing folder as it would on a file in that place.
        check_output(next(place for place in (page, *page.parents) if is_folder(place.parent)), REFERENCE_PAGE, inputs)
    for page in stale if write else ():
        page.parent.mkdir(parents=True, exist_ok=True)
        write_output(page, texts[page], REFERENCE_PAGE, inputs)
    return dict.fromkeys(texts, "current") | dict.fromkeys(stale, "written" if write else "stale")


def _text_of(page: Path) -> str:
    return first_text(read_or_map(page), 64 * MIB).replace("\r\n", "\n")


def reference_page(chosen: Schema | None, usage: Usage) -> str:
    schema = chosen or bundled_schema()
    environment = jinja2.Environment(
        loader=jinja2.FileSystemLoader(Path(__file__).parent),
        trim_blocks=True,
        keep_trailing_newline=True,
        undefined=jinja2.StrictUndefined,
    )
    environment.filters |= {"cell": cell, "prose": _prose}
    page = environment.get_template("reference.md.j2").render(
        schema=schema,
        usage=usage,
        diagram=list(_diagram(schema)),
        chosen_by=_chosen_by,
        rows_of=lambda table: list(_rows(table, usage)),
        sample=_sample(chosen),
        questions=list(_questions(schema)),
    )
    return redact(page)


def _prose(text: str) -> str:
    return "\n\n".join(map(cell, text.split("\n\n")))


def _code(value: object) -> str:
    """A value from a file as a code span. It is redacted first, since clipping could hide a path from that."""
    text = str(list(value) if isinstance(value, tuple) else value)
    return f"`{re.sub('[`|]', '?', clip(printable(redact(text)), 40)) or ' '}`"


def _chosen_by(table: Table) -> str:
    return " and ".join(
        f"{label} `{table.attributes[key]}`" for key, label in _SELECTORS.items() if key in table.attributes
    )


def _rows(table: Table, usage: Usage) -> Iterator[list[object]]:
    for field in table.fields:
        wider = " or wider" if OPEN_WIDTH in field.attributes else ""
        type_text = "unknown" if field.placeholder else f"`{field.type}`{wider}"
        standing = [field.attributes.get(key, "") for key in ("confidence", "evidence")]
        meaning = field.doc or ("Which member the next field holds." if field.name.endswith("_type") else "")
        yield [field.slot, f"`{field.name}`", type_text, meaning, *standing, *_use(table, field.name, usage)]
    seen = [name for of, name in usage.fields if of == table.name and not table.field(name)]
    for name in sorted(seen, key=lambda name: (len(name), name)):
        row = [name.removeprefix("slot_"), f"`{name}`", "unknown", "Not in the schema.", "unknown", "this corpus"]
        yield [*row, *_use(table, name, usage)]


def _use(table: Table, name: str, usage: Usage) -> list[str]:
    if not usage.files:
        return []
    own = usage.fields.get((table.name, name), FieldUsage())
    values = ", ".join(_code(value) for value, _ in own.values.most_common(_SHOWN_VALUES))
    values += f" and {len(own.values) - _SHOWN_VALUES} more" if len(own.values) > _SHOWN_VALUES else ""
    laws = "; ".join(f"{_code(path)} = `{formula}`" for path, formula in list(own.laws.items())[: 2 * _SHOWN_VALUES])
    return [f"{own.present} of {usage.tables[table.name]}", values, laws]


def _diagram(schema: Schema) -> Iterator[str]:
    def node(name: str) -> str:
        return name.replace(".", "_")

    for table in schema.tables.values():
        for field in table.fields:
            label = f"{field.name}[]" if field.type.kind == "vector" else field.name
            yield from (f'{node(table.name)} -->|"{label}"| {node(target)}' for target in _targets(schema, field))
        if label := re.sub(r"[^\w ]", "", _chosen_by(table)):
            source = "KernelArgFrame" if "opcode" in table.attributes else "Symbol"
            yield f'{source} -.->|"{label}"| {node(table.name)}'


def _targets(schema: Schema, field: Field) -> list[str]:
    of = field.type.element or field.type
    held = [member.type for member in schema.enums[of.name].members] if of.kind == "union" else [of]
    return [item.name for item in held if item and item.kind == "table"]


def _sample(schema: Schema | None) -> list[str]:
    tensors = [TensorSpec(name, "fp16", (4, 77), (192, 2), 768) for name in ("x", "y")]
    function = FunctionSpec("main", (tensors[0],), (tensors[1],), (OperationSpec("AneInference", ("x",), ("y",)),))
    found = byte_map(write_e5([function], 0x8103, {}), schema=schema)
    lines: list[str] = []
    for name in ("x", "header"):
        own = [region for region in found.regions if region.field.partition(".")[0] == name and region.offset > 0x20]
        shown = tuple(region for region in found.regions if own and own[0].offset <= region.offset <= own[-1].offset)
        part = replace(found, regions=shown, synthetic=False)
        lines += [*map(paint, hex_lines(part, None, full=False, private=False))][:-1]
    return lines[:-1]


def _questions(schema: Schema) -> Iterator[tuple[str, str]]:
    for table in schema.tables.values():
        if not table.fields:
            yield table.name, f"What are its fields? {table.doc}"
        for field in table.fields:
            question = _QUESTIONS.get(field.attributes.get("confidence", ""))
            question = question or ("How wide is it?" if OPEN_WIDTH in field.attributes else None)
            if question:
                yield f"{table.name}.{field.name}", question


def corpus_usage(corpus: StrPath, schema: Schema | None) -> Usage:
    usage, first = Usage(), None
    with Store(schema) as store:
        place = store.locate(corpus)
        for file in _corpus_files(store, Path(place), usage):
            try:
                synthetic, root = file.program.synthetic, file.tree.root
            except E5Error as error:
                usage.errors.append(str(error))
                continue
            tables = [(node.type_name, node) for _, node in descend(root) if node.kind == "table" and node.type_name]
            nodes = [((name, child.name), child) for name, node in tables for child in node.children]
            first = first or (file, nodes)
            usage.files += 1
            usage.synthetic += synthetic
            usage.tables.update(name for name, _ in tables)
            for key, node in nodes:
                own = usage.fields.setdefault(key, FieldUsage())
                own.present += 1
                if node.value is not None and not isinstance(node.value, bytes):
                    own.values[node.value] += 1
        if first is None:
            reasons = "".join(f"; {error}" for error in usage.errors[:1])
            raise E5Error(f"expected E5 files that can be read, found none{reasons}", path=str(corpus))
        if usage.files > 1:
            _add_laws(store, usage, place, *first)
        usage.errors, usage.warnings = store.shown((usage.errors, usage.warnings))
    return usage


def _corpus_files(store: Store, corpus: Path, usage: Usage) -> Iterator[E5File]:
    places = [corpus]
    listing = corpus / FILE_NAME if is_folder(corpus) else corpus
    if listing.suffix == ".json" and listing.exists():
        listed = read_corpus(listing)
        places = [listed.folder / case.path for case in listed.cases if case.status == "ok"]
    for place in places:
        try:
            place = Path(store.locate(place))
            yield from (file for file in store.programs(place) if isinstance(file, E5File))
            usage.errors += map(str, store.dead_links(place))
            usage.warnings += store.passed_over(place)
        except E5Error as error:
            usage.errors.append(str(error))


def _add_laws(store: Store, usage: Usage, corpus: StrPath, file: E5File, nodes: list[tuple[FieldId, Node]]) -> None:
    """Give each schema field its laws. `explain` names a field by a path, whose offset in a file identifies it."""
    by_offset = {node.offset + (4 if node.kind == "vector" else 0): key for key, node in nodes if not node.children}
    entities = file.facts().entities
    offsets = {path + key: fact.offset for path, entity in entities.items() for key, fact in entity.facts.items()}
    for law in explain_in(store, corpus).laws:
        offset = offsets.get(law.field) or offsets.get(law.field.rpartition("[")[0])
        if law.formula and offset in by_offset:
            usage.fields[by_offset[offset]].laws[law.field] = law.formula
