"""Reads an E5's named fields with our own reader, the Construct spec, or the code generated from `e5.ksy`.

Our reader always runs first, because the other two have no limits and give no offsets. Its result is the guide, which
says where each table lies and which slots have no name. Every named value then comes from the chosen parser.
"""

from __future__ import annotations

from collections.abc import Callable
from typing import Any, Protocol

from e5tools.core.errors import E5Error, FormatError
from e5tools.e5.ksy import field_id, record_id
from e5tools.e5.records import Decoded, Record, attributes_symbol, table, tables
from e5tools.e5.schema import bundled_schema
from e5tools.flatbuffer.decode import Values
from e5tools.flatbuffer.schema import Field

PARSERS = ("native", "construct", "kaitai")


class _Parser(Protocol):
    errors: tuple[type[Exception], ...]

    def root(self) -> Any: ...
    def record(self, index: int, of: str) -> Any: ...
    def field(self, parsed: Any, field: Field) -> Any:
        """A table's field as a scalar, a string, bytes, a list, or a parsed table."""


def decode_by(parser: str, guide: Decoded) -> Decoded:
    """Decode the file again with `parser`. `guide` is what our own reader made of it."""
    if parser not in PARSERS:
        raise E5Error(f"expected the parser {', '.join(PARSERS[:-1])} or {PARSERS[-1]}, found {parser!r}")
    if parser == "native":
        return guide
    other: _Parser = _Construct(guide) if parser == "construct" else _Kaitai(guide)
    try:
        root = _adopt(guide.root, other.root, other)
        records = {index: _adopt_record(index, record, other) for index, record in guide.records.items()}
    except other.errors as error:
        raise FormatError(f"the {parser} parser cannot read what the native one can: {error}") from None
    symbols = tables(table(root.get("symtab")).get("symbols"))
    return guide._replace(root=root, sections=tables(root.get("sections")), symbols=symbols, records=records)


def _adopt_record(index: int, record: Record, parser: _Parser) -> Record:
    guide = table(record.root)
    return record._replace(root=_adopt(guide, lambda: parser.record(index, guide.plan.table.name), parser))


def _adopt(guide: Values, parse: Callable[[], Any], parser: _Parser) -> Values:
    """The values of the table that `parse` gives, with the position and the plan of `guide`."""
    values = Values()
    values.at, values.plan = guide.at, guide.plan
    parsed = parse() if guide else None
    if guide and parsed is None:
        raise ValueError(f"it finds no {guide.plan.table.name} at {guide.at:#x}; a field may be narrower than declared")
    for slot in guide.plan.slots:
        if slot.field:
            like = guide[slot.key]
            value = None if like is None else _convert(like, parser.field(parsed, slot.field), parser)
            # If a field is narrower than declared, the other parsers read into its neighbour, so that is cut off.
            is_cut = type(value) is int and value >= 0 and slot.field.type.kind == "scalar"
            values[slot.key] = value & (1 << 8 * slot.width) - 1 if is_cut and isinstance(value, int) else value
    return values


def _convert(like: Any, value: Any, parser: _Parser) -> Any:
    if value is None:
        raise FormatError("the parsers disagree on whether a field is present")
    if isinstance(like, Values):
        return _adopt(like, lambda: value, parser)
    if isinstance(like, tuple):
        return tuple(_convert(guide, item, parser) for guide, item in zip(like, value, strict=True))
    if isinstance(like, dict):
        return {key: _convert(guide, value[key], parser) for key, guide in like.items()}
    return type(like)(value)


class _Construct:
    def __init__(self, guide: Decoded) -> None:
        from construct import ConstructError

        self.errors: tuple[type[Exception], ...] = (ConstructError, ValueError, TypeError)
        self._guide = guide
        self._symbols: Any = ()

    def root(self) -> Any:
        from e5tools.e5.construct_spec import e5_spec

        layout = self._guide.layout
        program = e5_spec(layout.schema).parse(self._guide.data)
        if symtab := program[layout.field("Program", "symtab").name]:
            self._symbols = symtab[layout.field("Symtab", "symbols").name]
        return program

    def record(self, index: int, of: str) -> Any:
        return self._symbols[index]["record"]

    def field(self, parsed: Any, field: Field) -> Any:
        return parsed[field.name]


class _Kaitai:
    def __init__(self, guide: Decoded) -> None:
        from kaitaistruct import KaitaiStructError

        if guide.layout.schema is not bundled_schema():
            raise E5Error(
                "the kaitai parser is generated from the built-in schema; `schema export` makes a .ksy of yours"
            )
        # An AttributeError is what generated code raises where it is older than the schema.
        self.errors: tuple[type[Exception], ...] = (
            KaitaiStructError, EOFError, AttributeError, LookupError, ValueError, TypeError, RecursionError,
        )  # fmt: skip
        self._guide = guide
        self._program: Any = None
        self._users: dict[tuple[int, str | None], int] = {}
        """Kaitai reaches attributes through their operation. This finds it from their symbol and table."""
        for index, record in guide.records.items():
            if record.role == "operation":
                of = guide.layout.attributes_table(
                    table(record.root).get("opcode", 0), guide.symbols[index].get("name")
                )
                self._users[attributes_symbol(record), of] = index

    def root(self) -> Any:
        from e5tools.e5.kaitai_generated import E5  # type: ignore[attr-defined]

        self._program = E5.from_bytes(self._guide.data).program
        return self._program

    def record(self, index: int, of: str) -> Any:
        return getattr(self._program.symtab.symbols.items[self._users.get((index, of), index)], record_id(of))

    def field(self, parsed: Any, field: Field) -> Any:
        return self._plain(getattr(parsed, field_id(field)), field.type.kind == "string")

    def _plain(self, value: Any, is_text: bool) -> Any:
        if hasattr(type(value), "len_raw"):
            return value.raw.decode("utf-8", "surrogateescape") if is_text else value.raw
        if hasattr(type(value), "num_items"):
            return [self._plain(item, True) for item in value.items]
        return value
