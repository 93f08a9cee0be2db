"""`inspect --raw` as an indented tree."""

from __future__ import annotations

from collections.abc import Iterator
from typing import Any

from e5tools.commands.hex import RawTree
from e5tools.core.terminal import Cell, Line, Span, synthetic_lines, warning_lines
from e5tools.flatbuffer.nodes import Node

_SHOWN_BYTES = 16
_SHOWN_ITEMS = 64


def raw_lines(raw: RawTree) -> Iterator[Line]:
    yield [Span(raw.path or "(bytes)", "bold")]
    yield from synthetic_lines(raw.synthetic)
    yield from _node_lines(raw.node, 0) if raw.node else _plain_lines(raw.tree, 0)
    yield from warning_lines(raw.warnings)


def value_text(value: object) -> str:
    if isinstance(value, str):
        return f'"{value}"'
    if isinstance(value, bytes):
        # Only a few bytes are ever shown, since a path that is written in hex would slip past --redact.
        return f"{len(value):,} bytes" if len(value) > _SHOWN_BYTES else f"[{value.hex(' ')}]"
    if isinstance(value, tuple | list):
        more = f", ... ({len(value):,} in all)" if len(value) > _SHOWN_ITEMS else ""
        return f"[{', '.join(map(value_text, value[:_SHOWN_ITEMS]))}{more}]"
    if isinstance(value, bool):
        return str(value).lower()
    return f"{value} ({value:#x})" if isinstance(value, int) and value >> 32 else str(value)


def _node_lines(node: Node, depth: int) -> Iterator[Line]:
    shown = node.children[0] if node.kind == "buffer" and node.children else node
    line: list[Cell] = [Span(f"{node.offset:#08x}  ", "dim"), "  " * depth, Span(node.name or "root", "cyan")]
    if shown.kind == "table":
        line.append(f": {shown.type_name or 'table'}" + (" record" if node.size_prefixed else ""))
    elif shown.children:
        line.append(f": {shown.type_name or shown.kind} ({len(shown.children):,})")
    else:
        line.append(f" = {value_text(() if shown.value is None else shown.value)}")
    if shown.guess:
        width = f"{shown.size} bytes" if shown.kind == "scalar" else shown.kind
        each = f" of {shown.element_size}-byte items" if shown.element == "scalar" else ""
        line.append(Span(f"  guess: {width}{each}", "yellow"))
    elif shown.kind == "unknown":
        line.append(Span("  unknown", "yellow"))
    yield line
    for child in shown.children:
        yield from _node_lines(child, depth + 1)


def _plain_lines(tree: Any, depth: int) -> Iterator[Line]:
    for key, value in tree.items() if isinstance(tree, dict) else ((f"[{i}]", item) for i, item in enumerate(tree)):
        head: list[Cell] = ["  " * depth, Span(key, "cyan")]
        if isinstance(value, dict) or (isinstance(value, list) and value and isinstance(value[0], dict)):
            yield from [head, *_plain_lines(value, depth + 1)] if value else ()
        elif value is not None and value != []:
            yield [*head, f" = {value if isinstance(value, str) else value_text(value)}"]
