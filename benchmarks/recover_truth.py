"""The slots that a public schema declares, read from an `.fbs` or from the bindings generated from one.

Bindings are read as text: nothing that was downloaded is imported.
"""

from __future__ import annotations

import re
from collections.abc import Iterable
from pathlib import Path
from typing import NamedTuple

from e5tools.flatbuffer.fbs import load_schema
from e5tools.flatbuffer.schema import Type


class Slot(NamedTuple):
    kind: str
    size: int = 4
    element: tuple[str, int] | None = None
    children: tuple[tuple[int | None, str], ...] = ()
    """The tables that it leads to, each with its tag in a union."""


Truth = dict[str, dict[int, Slot]]
_TAG = Slot("scalar", 1)
# Python bindings call a union's member after its alias, and do not say which table that stands for.
_ALIASES = {"tensor_type": "TensorTypeAndShape", "sequence_type": "SequenceType", "map_type": "MapType"}


def from_fbs(path: Path) -> Truth:
    schema = load_schema(path)

    def slot(of: Type) -> Slot:
        held = of.element or of
        kind, size = "scalar" if held.kind == "struct" else held.kind, schema.inline_size(held)
        children: tuple[tuple[int | None, str], ...] = ((None, held.name),) if kind == "table" else ()
        if kind == "union":
            children = tuple(
                (member.value, member.type.name) for member in schema.enums[held.name].members if member.type
            )
        return Slot("vector", 4, (kind, size), children) if of.element else Slot(kind, size, None, children)

    return {
        name: {field.slot: slot(field.type) for field in table.fields if "deprecated" not in field.attributes}
        for name, table in schema.tables.items()
    }


def from_python(paths: Iterable[Path]) -> Truth:
    """Read the slots from the accessors that `flatc --python` writes."""
    text = "\n".join(path.read_text() for path in paths)
    classes = dict(re.findall(r"^class (\w+)\(object\):\n((?: .*\n|\n)*)", text, re.MULTILINE))
    truth: Truth = {name: {} for name, body in classes.items() if "def GetRootAs" in body}
    for name, slots in truth.items():
        for method in classes[name].split("    def ")[1:]:
            if offset := re.search(r"self\._tab\.Offset\((\d+)\)", method):
                number = int(offset[1]) // 2 - 2
                slots[number] = slots.get(number) or _python_slot(name, method, classes)
    return truth


def _python_slot(table: str, method: str, classes: dict[str, str]) -> Slot:
    field = method.partition("(")[0]
    if "_tab.Union(" in method:
        # Only the object API names a field's union. Without it, the name is taken to be the table's and the field's.
        created = re.search(rf"(\w+)Creator\(self\.\w+, \w+\.{field}\(\)\)", classes.get(f"{table}T", ""))
        members = re.findall(r"(\w+) = ([1-9]\d*)", classes[created[1] if created else table + field])
        return Slot("union", children=tuple((int(tag), _ALIASES.get(name, name)) for name, tag in members))
    child = re.search(r"obj = (\w+)\(\)", method)
    children: tuple[tuple[int | None, str], ...] = ()
    if "_tab.String(" in method:
        held = ("string", 4)
    elif child and "_tab.Indirect(" in method:
        held, children = ("table", 4), ((None, child[1]),)
    elif child:
        held = ("scalar", int(re.findall(r"def SizeOf\(cls\).*\n +return (\d+)", classes[child[1]])[0]))
    else:
        (bits,) = re.findall(r"Get\(flatbuffers\.number_types\.[A-Za-z]+(\d*)Flags", method)
        held = ("scalar", int(bits or 8) // 8)
    return Slot("vector", 4, held, children) if "_tab.Vector(" in method else Slot(*held, None, children)


def from_flatcc(path: Path, prefix: str) -> Truth:
    """Read the slots from the C verifiers that flatcc, another schema compiler, writes."""
    text = path.read_text().replace(prefix, "")
    bodies = dict(re.findall(r"^static int (\w+)\([^;\n]*\)\n\{\n(.*?)^\}", text, re.MULTILINE | re.DOTALL))
    truth: Truth = {}
    for function, body in bodies.items():
        if not function.endswith("_verify_table"):
            continue
        slots = truth[function.removesuffix("_verify_table")] = {}
        for kind, listed in re.findall(r"flatcc_verify_(\w*)field\(td, (.*)\) /\*", body):
            number, *arguments = listed.replace("&", "").split(", ")
            child = ((None, arguments[-1].removesuffix("_verify_table")),)
            if kind == "union_":
                cases = re.findall(r"case (\d+): .*\(ud, (\w+)_verify_table\)", bodies[arguments[-1]])
                slots[int(number) - 1] = _TAG
                slot = Slot("union", children=tuple((int(tag), name) for tag, name in cases))
            elif kind == "":
                slot = Slot("scalar", int(arguments[0]))
            elif kind == "vector_":
                slot = Slot("vector", 4, ("scalar", int(arguments[1])))
            else:
                slot = {
                    "string_": Slot("string"),
                    "table_": Slot("table", children=child),
                    "table_vector_": Slot("vector", 4, ("table", 4), child),
                }[kind]
            slots[int(number)] = slot
    return truth
