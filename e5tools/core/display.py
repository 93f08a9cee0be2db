"""How a result looks at a Python prompt and in a notebook: a short `repr`, and HTML tables."""

from __future__ import annotations

import dataclasses
import os
from collections.abc import Mapping, Sequence
from typing import Any, TypeVar

from e5tools.core.terminal import clip
from e5tools.core.text import count, printable

T = TypeVar("T")

_REPR_WIDTH, _VALUE_WIDTH, _CELL_WIDTH = 240, 60, 160
_SHOWN_ROWS, _SHOWN_ITEMS, _NAMED_ITEMS = 30, 8, 3


class Result:
    """The base of the dataclasses that public functions return. It shows the fields that take part in `repr`."""

    __slots__ = ()

    def __init_subclass__(cls) -> None:
        # `dataclass` writes a `__repr__` with every value in it, unless the class has one of its own.
        if "__repr__" not in vars(cls):
            cls.__repr__ = short_repr  # type: ignore[method-assign]

    def _repr_html_(self) -> str:
        return html_tables(self)


class Results(list[T]):
    """A list of results, for a function that gives one for each file."""

    def __repr__(self) -> str:
        more = [f"... {len(self) - _SHOWN_ITEMS:,} more"] if len(self) > _SHOWN_ITEMS else []
        return f"[{', '.join([*map(repr, self[:_SHOWN_ITEMS]), *more])}]"

    def _repr_html_(self) -> str:
        more = _table(f"and {len(self) - _SHOWN_ITEMS:,} more", []) if len(self) > _SHOWN_ITEMS else ""
        return "".join(map(html_tables, self[:_SHOWN_ITEMS])) + more


def short_repr(result: object) -> str:
    """One line with the name of the class and its fields, the verdict first. A long list is given by its length."""
    parts = [f"{name}={_brief(value, _VALUE_WIDTH, quoted=True)}" for name, value in _shown_fields(result).items()]
    while len(", ".join(parts)) > _REPR_WIDTH:
        parts[-2:] = ["..."]
    return f"{type(result).__name__}({', '.join(parts)})"


def html_tables(result: object) -> str:
    """A table of a result's single values, and one for each of its lists of records."""
    fields = _shown_fields(result)
    lists = _record_lists(result)
    nested = {name: value for name, value in fields.items() if isinstance(value, Result)}
    rows = [[name, _cell(value)] for name, value in fields.items() if name not in lists | nested]
    tables = [_table(type(result).__name__, rows)]
    for name, records in lists.items():
        if len(records) == 1 and _record_lists(records[0]):  # Most models have one function, so it is opened.
            tables.append(html_tables(records[0]))
            continue
        first = [_shown_fields(record) for record in records[:_SHOWN_ROWS]]
        head = [key for key in _fields(records[0]) if any(key in record for record in first)]
        rows = [[_cell(record.get(key)) for key in head] for record in first]
        shown = f"the first {_SHOWN_ROWS} of " if len(records) > _SHOWN_ROWS else ""
        tables.append(_table(f"{name}: {shown}{len(records):,}", rows, head))
    return "".join([*tables, *map(html_tables, nested.values())])


def _table(caption: str, rows: Sequence[Sequence[str]], head: Sequence[str] = ()) -> str:
    from html import escape

    def row(cells: Sequence[str], tag: str) -> str:
        return f"<tr>{''.join(f'<{tag}>{escape(cell)}</{tag}>' for cell in cells)}</tr>" if cells else ""

    body = row(head, "th") + "".join(row(cells, "td") for cells in rows)
    # Without these classes, Jupyter would typeset text between two dollar signs as a formula.
    return f'<table class="tex2jax_ignore mathjax_ignore"><caption>{escape(caption)}</caption>{body}</table>'


def _fields(value: Any) -> dict[str, Any]:
    """The fields of a dataclass or a named tuple. Any other value has none."""
    if dataclasses.is_dataclass(value):
        return {field.name: getattr(value, field.name) for field in dataclasses.fields(value) if field.repr}
    return value._asdict() if hasattr(value, "_asdict") else {}


def _shown_fields(value: object) -> dict[str, Any]:
    """The fields that hold something, with the verdict first."""
    fields = [(name, item) for name, item in _fields(value).items() if not _is_empty(item)]
    return dict(sorted(fields, key=lambda field: field[0] != "verdict"))


def _record_lists(value: object) -> dict[str, Any]:
    return {name: item for name, item in _shown_fields(value).items() if _is_list(item) and _fields(item[0])}


def _is_list(value: object) -> bool:
    return isinstance(value, Sequence) and not isinstance(value, str | bytes) and not hasattr(value, "_asdict")


def _is_empty(value: Any) -> bool:
    return value is None or ((isinstance(value, str | Mapping) or _is_list(value)) and not len(value))


def _cell(value: object) -> str:
    return "" if value is None else _brief(value, _CELL_WIDTH)


def _brief(value: Any, width: int, quoted: bool = False) -> str:
    if isinstance(value, str | os.PathLike):
        text = printable(os.fspath(value))
        # The end of a path says more than its start.
        text = f"...{text[3 - width :]}" if len(text) > width and "/" in text and " " not in text else clip(text, width)
        return f"'{text}'" if quoted else text
    if isinstance(value, bytes):
        return f"<{count(len(value), 'byte')}>"
    if isinstance(value, float):
        return f"{value:.6g}"
    if hasattr(value, "__array__") and value.ndim:
        return f"<{value.dtype} array {list(value.shape)}>"
    if isinstance(value, Mapping) or _is_list(value):
        if _is_list(value) and len(value) <= _NAMED_ITEMS and all(_fields(item).get("name") for item in value):
            return _brief([item.name for item in value], width, quoted) if value else "[]"
        if len(value) > _SHOWN_ITEMS or any(map(_fields, value)):
            return f"<{count(len(value), 'item')}>"
        if isinstance(value, Mapping):
            items = (f"{_brief(key, width)}: {_brief(item, width, quoted)}" for key, item in value.items())
            return clip(f"{{{', '.join(items)}}}", width)
        return clip(f"[{', '.join(_brief(item, width, quoted) for item in value)}]", width)
    if _fields(value) and "__str__" not in vars(type(value)):
        return f"<{type(value).__name__}>" if quoted else clip(short_repr(value), width)
    return clip(printable(str(value)), width)
