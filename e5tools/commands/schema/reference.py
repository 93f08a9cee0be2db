"""The format's reference page, and the schema's other forms, all made from one `.fbs`."""

from __future__ import annotations

import re
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path

import jinja2

from e5tools.commands.hex import byte_map
from e5tools.commands.hex.command import hex_lines
from e5tools.commands.schema.markdown import cell
from e5tools.commands.schema.register_page import chosen_registers, register_page
from e5tools.commands.schema.usage import FieldUsage, Usage, corpus_usage
from e5tools.core.errors import E5Error
from e5tools.core.files import StrPath, decode_text, read_bytes
from e5tools.core.terminal import clip, paint
from e5tools.core.text import printable, redact
from e5tools.e5.ksy import e5_ksy
from e5tools.e5.schema import bundled_schema, layout_of, schema_path
from e5tools.e5.writer import FunctionSpec, OperationSpec, TensorSpec, write_e5
from e5tools.flatbuffer import fbs
from e5tools.flatbuffer.locate import OPEN_WIDTH
from e5tools.flatbuffer.schema import Field, Schema, Table
from e5tools.models.store import SchemaSource, as_registers, as_schema

PAGE_NAME = "e5-format.md"
_SHOWN_VALUES = 4
_SELECTORS = {"symbol_type": "symbol type", "symbol_name": "symbol name", "opcode": "opcode"}
_QUESTIONS = {
    "unknown": "What is it?",
    "inferred": "Is this what it means?",
    "fitted": "Is this its width?",
    "read": "Is this its type?",
}


def export_schema(form: str = "fbs", *, schema: StrPath | None = None) -> str:
    """The E5 schema as `fbs` or `ksy` text; or with `hwx`, the HWX registers as TOML."""
    if form == "hwx":
        return chosen_registers(schema).text
    if as_registers(schema):
        raise E5Error(f"expected an .fbs to export as {form}, found HWX registers", path=str(schema))
    if form == "ksy":
        return e5_ksy(layout_of(as_schema(schema)))
    if form != "fbs":
        raise E5Error(f"expected the form fbs, ksy or hwx, found {form!r}")
    as_schema(schema)
    return decode_text(read_bytes(schema or schema_path(), fbs.MAX_SIZE, "a schema"))


def schema_docs(corpus: StrPath | None = None, *, schema: SchemaSource = None) -> str:
    """The reference page in Markdown. With a corpus it also has each field's frequency, values and laws.

    It is that of the HWX registers if `schema` is a copy of `hwx.toml`.
    """
    if corpus is None and (registers := as_registers(schema)):
        return register_page(registers)
    chosen = as_schema(schema)
    return reference_page(chosen, None if corpus is None else corpus_usage(corpus, chosen))


def reference_page(chosen: Schema | None, usage: Usage | None) -> str:
    schema = chosen or bundled_schema()
    environment = jinja2.Environment(
        loader=jinja2.FileSystemLoader(Path(__file__).parent),
        trim_blocks=True,
        keep_trailing_newline=True,
        undefined=jinja2.StrictUndefined,
    )
    environment.filters |= {"cell": cell, "prose": _prose}
    return environment.get_template("reference.md.j2").render(
        schema=schema,
        usage=usage,
        diagram=list(_diagram(schema)),
        chosen_by=_chosen_by,
        rows_of=lambda table: list(_rows(table, usage)),
        sample=_sample(chosen),
        questions=list(_questions(schema)),
    )


def _prose(text: str) -> str:
    return "\n\n".join(map(cell, text.split("\n\n")))


def _code(value: object) -> str:
    """A value from a file. The page is meant to be shared, so user names are taken out of it."""
    text = str(list(value) if isinstance(value, tuple) else value)
    return f"`{re.sub('[`|]', '?', clip(printable(redact(text)), 40)) or ' '}`"


def _chosen_by(table: Table) -> str:
    return ", ".join(
        f"{label} `{table.attributes[key]}`" for key, label in _SELECTORS.items() if key in table.attributes
    )


def _rows(table: Table, usage: Usage | None) -> Iterator[list[object]]:
    for field in table.fields:
        type_text = (
            "unknown" if field.placeholder else f"`{field.type}`" + " or wider" * (OPEN_WIDTH in field.attributes)
        )
        standing = [field.attributes.get(key, "") for key in ("confidence", "evidence")]
        meaning = field.doc or ("Which member the next field holds." if field.name.endswith("_type") else "")
        yield [field.slot, f"`{field.name}`", type_text, meaning, *standing, *_use(table, field.name, usage)]
    seen = [name for of, name in (usage.fields if usage else ()) if of == table.name and not table.field(name)]
    for name in sorted(seen, key=lambda name: (len(name), name)):
        row = [name.removeprefix("slot_"), f"`{name}`", "unknown", "Not in the schema.", "unknown", "this corpus"]
        yield [*row, *_use(table, name, usage)]


def _use(table: Table, name: str, usage: Usage | None) -> list[str]:
    if usage is None:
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
            for target in _targets(schema, field):
                yield f'{node(table.name)} -->|"{field.name}{"[]" * (field.type.kind == "vector")}"| {node(target)}'
        for key in _SELECTORS.keys() & table.attributes.keys():
            label = re.sub(r"\W", " ", table.attributes[key])
            source = "KernelArgFrame" if key == "opcode" else "Symbol"
            yield f'{source} -.->|"{_SELECTORS[key]} {label}"| {node(table.name)}'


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
