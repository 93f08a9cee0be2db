"""What is recovered from a library. `None` always means that the code does not show it."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass, field

from e5tools.core.display import Result
from e5tools.core.text import count


@dataclass(frozen=True)
class Element:
    """The type of a vector's elements."""

    kind: str | None
    """One of `scalar` (which includes structs), `string`, `table` and `union`."""
    size: int
    type: str | None = None


@dataclass(frozen=True)
class UnionMember:
    tag: int
    kind: str | None
    """One of `table`, `string` and `scalar`, which stands for a struct."""
    type: str | None = None
    size: int | None = None
    """The size of a struct."""


@dataclass(frozen=True)
class RecoveredField(Result):
    slot: int
    kind: str
    """One of `scalar` (which includes structs), `string`, `table`, `vector`, `union` and `offset` (target unknown)."""
    size: int
    """The number of bytes that the field takes in the table."""
    address: int
    """The instruction in the table's function that checks the slot, or that calls what does."""
    type: str | None = None
    """The name of the scalar type, struct, table or union. A bool or an enum shows as its integer type."""
    element: Element | None = None
    members: tuple[UnionMember, ...] = ()
    """The members, if this is a union or a vector of unions."""
    required: bool | None = None
    nested: str | None = None
    """The root table of the FlatBuffer that a vector of bytes holds."""

    @property
    def is_union(self) -> bool:
        """Whether the slot before it holds its tag, or its vector of tags."""
        return self.kind == "union" or (self.element is not None and self.element.kind == "union")

    @property
    def shape(self) -> str:
        """The type in a few words, such as `ulong`, `[4 bytes]` or `union Ns::Value`."""
        if self.element:
            return f"[{describe(self.element.kind, self.element.size, self.element.type)}]"
        return describe(self.kind, self.size, self.type)


@dataclass(frozen=True)
class RecoveredTable(Result):
    name: str
    address: int
    """The address of the function that was emulated."""
    function: str
    fields: tuple[RecoveredField, ...]
    complete: bool
    """Whether every check was followed to its end. If not, `warnings` says why, and slots may be missing."""
    warnings: tuple[str, ...] = ()
    one_of: tuple[str, ...] = ()
    """The names that an unnamed table may have. The linker folded their methods into one."""

    @property
    def children(self) -> set[str]:
        """The tables that its slots lead to."""
        return {
            part.type
            for field in self.fields
            for part in (field.element or field, *field.members, Element("table", 4, field.nested))
            if part.kind == "table" and part.type
        }


@dataclass(frozen=True)
class Proposal:
    """A verifier without a symbol, whose table is not reached from any of the recovered tables."""

    address: int
    tables: int
    """The number of unnamed tables that it leads to, including its own."""
    slots: int
    buffer_root: bool
    """Whether the code verifies a whole buffer with it."""
    caller: str | None
    """The name of a function that calls it."""


@dataclass(frozen=True)
class RecoveredSchema(Result):
    architecture: str
    tables: tuple[RecoveredTable, ...]
    inlined_tables: tuple[RecoveredTable, ...]
    """The tables whose names were lost by inlining, stripping or folding. Each is named by the path to it."""
    root: str | None
    buffer_roots: tuple[str, ...] = field(default=(), kw_only=True)
    """The tables that the code uses as the root of a buffer."""
    unmatched: tuple[str, ...] = field(default=(), kw_only=True)
    """The tables that a pattern left out."""
    proposals: tuple[Proposal, ...] = field(default=(), kw_only=True)

    def by_name(self) -> dict[str, RecoveredTable]:
        return {table.name: table for table in (*self.tables, *self.inlined_tables)}


def reached(tables: Mapping[str, RecoveredTable], *tops: str) -> set[str]:
    """The names of the tables that can be reached from `tops`, including those themselves."""
    found: set[str] = set()
    waiting = list(tops)
    while waiting:
        if (name := waiting.pop()) in tables and name not in found:
            found.add(name)
            waiting += (*tables[name].children, *tables[name].one_of)
    return found


def describe_proposal(proposal: Proposal) -> str:
    facts = [count(proposal.tables, "table"), count(proposal.slots, "slot")]
    facts += ["a buffer's root"] if proposal.buffer_root else []
    facts += [f"called by {proposal.caller.partition('(')[0] or proposal.caller}"] if proposal.caller else []
    return ", ".join(facts)


def describe(kind: str | None, size: int | None, name: str | None) -> str:
    if kind == "scalar":
        return name or ("1 byte" if size == 1 else f"{size} bytes")
    if kind == "table":
        return name or "table"
    if kind == "union":
        return f"union {name}" if name else "union"
    if kind == "offset":
        return "offset to unknown"
    return kind or "unknown"
