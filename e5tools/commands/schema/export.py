"""Gives the E5 schema and the HWX registers as text, and writes that text without losing a user's edits."""

from __future__ import annotations

import re

from e5tools.commands.schema.register_page import chosen_registers
from e5tools.core.errors import E5Error
from e5tools.core.files import MIB, StrPath, decode_text, first_text, is_file, read_bytes, read_or_map
from e5tools.core.outputs import OutputKind, check_output, write_whole
from e5tools.e5.ksy import KSY_HEADING, e5_ksy
from e5tools.e5.schema import layout_of, schema_path
from e5tools.flatbuffer.fbs import MAX_SIZE
from e5tools.models.store import as_registers, as_schema

# For each form, what a message calls such a file, and a pattern that one of its lines matches.
_FORMS = {
    "fbs": ("a FlatBuffers schema", r"table\s+\w+\s*[({]"),
    "hwx": ("a table of HWX registers", r"\[registers\."),
    "ksy": ("an exported .ksy", re.escape(KSY_HEADING)),
}


def export_schema(form: str = "fbs", *, schema: StrPath | None = None) -> str:
    """The E5 schema as `fbs` or `ksy` text. The form `hwx` gives the HWX registers as TOML instead."""
    if form not in _FORMS:
        raise E5Error(f"expected the form fbs, ksy or hwx, found {form!r}")
    if form == "hwx":
        return chosen_registers(schema).text
    if as_registers(schema):
        raise E5Error(f"expected an .fbs to export as {form}, found HWX registers", path=str(schema))
    chosen = as_schema(schema)
    if form == "ksy":
        return e5_ksy(layout_of(chosen))
    return decode_text(read_bytes(schema or schema_path(), MAX_SIZE, "a schema"))


def write_export(path: str, form: str, text: str, *, source: str | None, force: bool) -> None:
    """Write an export. An `.fbs` or a `.toml` is exported to be edited, so only `force` replaces one that differs."""
    title, line = _FORMS[form]
    kind = OutputKind(title, lambda data: bool(re.search(rf"(?:\A|[\r\n])[ \t]*{line}", first_text(data, MIB))))
    check_output(path, kind, [source, schema_path()])
    unedited = ("", text, export_schema(form))
    if form != "ksy" and not force and is_file(path) and first_text(read_or_map(path), MAX_SIZE) not in unedited:
        raise E5Error("it may hold your edits; choose another name, or use --force to replace it", path=path)
    write_whole(path, text)
