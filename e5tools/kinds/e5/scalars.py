"""Where an E5 stores a field, for `patch`."""

from __future__ import annotations

from collections.abc import Iterator, Mapping

from e5tools.e5.model import Program
from e5tools.e5.names import DTYPES
from e5tools.e5.records import Decoded
from e5tools.e5.tree import Tree, role_child
from e5tools.flatbuffer.nodes import Node
from e5tools.flatbuffer.schema import SCALARS
from e5tools.kinds.facts import Fact
from e5tools.kinds.file import File
from e5tools.kinds.scalars import FLOAT, NAMED, SIGNED, UNSIGNED, Scalar

_FORMS = {**dict.fromkeys("bhiq", SIGNED), **dict.fromkeys("fd", FLOAT)}


def e5_scalar(file: File[Program], decoded: Decoded, tree: Tree, field: str, fact: Fact | None) -> Scalar | None:
    if fact is None:
        found = (region for region in file.regions if region.field == field and region.kind in ("scalar", "vector"))
        region = next((region for region in found if isinstance(region.value, int | float)), None)
        fact = region and Fact(region.value, "", region.offset, region.size)
    if fact is None or fact.offset is None:
        return None
    at, layout = fact.offset, decoded.layout
    for node in _nodes_over(tree.root, at):
        if node.kind == "table" and node.offset == at and layout.table_roles.get(node.type_name or "") == "DataType":
            return _element_type(decoded, node)
        is_element = node.element == "scalar" and at >= node.offset + 4 and fact.size == node.element_size
        if is_element or (node.kind == "scalar" and (node.offset, node.size) == (at, fact.size)):
            of = (node.type_name or "").strip("[]")
            enum = layout.schema.enums.get(of)
            code = SCALARS.get(enum.base if enum else of, "")
            if code == "?":
                return Scalar(at, 1, NAMED, {"false": 0, "true": 1, "False": 0, "True": 1, "0": 0, "1": 1})
            names = (
                {member.name: member.value for member in enum.members}
                if enum
                else _named(file.program, decoded, fact, is_element)
            )
            return Scalar(at, fact.size, _FORMS.get(code, UNSIGNED), names)
    # An unnamed slot may be a number that looks like an offset, and `diff` then prints it as one.
    return Scalar(at, fact.size) if type(fact.value) is int and fact.size else None


def _nodes_over(root: Node, at: int) -> Iterator[Node]:
    pending = [root]
    while pending:
        node = pending.pop()
        pending += node.children
        if node.offset <= at < node.offset + node.size:
            yield node


def _named(program: Program, decoded: Decoded, fact: Fact, is_element: bool) -> Mapping[str, int]:
    """`diff` prints the indexes of symbols, which come in lists, and of sections by their names."""
    if not isinstance(fact.value, str):
        return {}
    if is_element:
        return {symbol.get("name", ""): index for index, symbol in enumerate(decoded.symbols)}
    return {section.name: index for index, section in enumerate(program.sections)}


def _element_type(decoded: Decoded, table: Node) -> Scalar | None:
    """It is two numbers. One that is 0 may be left out, and must then stay 0."""
    parts = [role_child(table, role, decoded) for role in ("component_type", "component_pack")]
    if not (stored := [part for part in parts if part]):
        return None
    start, end = min(part.offset for part in stored), max(part.offset + part.size for part in stored)
    names = {
        name: sum(number << 8 * (part.offset - start) for part, number in zip(parts, code, strict=True) if part)
        for code, name in DTYPES.items()
        if all(part or not number for part, number in zip(parts, code, strict=True))
    }
    mask = sum((1 << 8 * part.size) - 1 << 8 * (part.offset - start) for part in stored)
    return Scalar(start, end - start, NAMED, names, mask=mask)
