"""Disassembles functions, with the names of what they call and the slots that they check."""

from __future__ import annotations

from dataclasses import dataclass

from e5tools.commands.recover.instructions import decode
from e5tools.commands.recover.macho import Image
from e5tools.commands.recover.program import Program
from e5tools.commands.recover.symbols import demangle, matching
from e5tools.commands.recover.tables import best_verifiers, recover_tables
from e5tools.core.display import Result
from e5tools.core.errors import E5Error, FormatError, LimitError

_MAX_INSTRUCTIONS = 1_000_000
_STRIPPED = (
    "the library is stripped of its symbols; use a build that keeps them, or extract it from the dyld "
    "shared cache with a tool that restores local symbols, such as `ipsw dyld extract`"
)


@dataclass(frozen=True)
class ListedInstruction:
    address: int
    bytes: bytes
    mnemonic: str
    operands: str
    target: str | None
    """The function that it calls or branches to."""
    comment: str | None
    """The slots that it checks."""


@dataclass(frozen=True)
class ListedFunction(Result):
    name: str
    symbol: str
    address: int
    instructions: tuple[ListedInstruction, ...]


def list_functions(image: Image, pattern: str) -> tuple[ListedFunction, ...]:
    """The functions whose mangled or demangled names match `pattern`, in the order of their addresses."""
    names = {symbol: demangle(symbol) for symbols in image.functions.values() for symbol in symbols}
    wanted = matching(pattern, {*names, *names.values()})
    symbols = {symbol for symbol, name in names.items() if symbol in wanted or name in wanted}
    chosen = {
        address: next(symbol for symbol in aliases if symbol in symbols)
        for address, aliases in sorted(image.functions.items())
        if not symbols.isdisjoint(aliases)
    }
    if not chosen:
        advice = "give a part of a demangled name, or a glob" if image.has_local_symbols else _STRIPPED
        raise E5Error(f"no function matches {pattern!r}; {advice}")
    total = sum(map(image.function_size, chosen)) // 4
    if total > _MAX_INSTRUCTIONS:
        message = f"{pattern!r} matches {total:,} instructions, over the limit of {_MAX_INSTRUCTIONS:,}"
        raise LimitError(f"{message}; give a narrower pattern")
    comments = _slot_comments(image, chosen)
    return tuple(_function(image, address, symbol, comments) for address, symbol in chosen.items())


def _function(image: Image, address: int, symbol: str, comments: dict[int, list[str]]) -> ListedFunction:
    if address % 4:
        raise FormatError(f"expected {demangle(symbol)} at a multiple of 4, found it at {address:#x}")
    code = image.code(address, image.function_size(address))
    listed = []
    for index, one in enumerate(decode(code, address)):
        callees = [] if one.target is None else image.names_at(one.target)
        target = demangle(callees[0]) if callees else None
        word, comment = code[4 * index : 4 * index + 4], "; ".join(comments.get(one.address, ())) or None
        listed.append(ListedInstruction(one.address, word, one.mnemonic, one.text, target, comment))
    return ListedFunction(demangle(symbol), symbol, address, tuple(listed))


def _slot_comments(image: Image, chosen: dict[int, str]) -> dict[int, list[str]]:
    known = best_verifiers(image)
    wanted = [name for name, entry in known.items() if chosen.get(entry.address) == entry.symbol]
    comments: dict[int, list[str]] = {}
    for table in recover_tables(Program(image), known, wanted).by_name().values():
        if table.one_of:
            continue  # This is a copy of a named table.
        owner = "" if table.name in wanted else f"{table.name} "
        for field in table.fields:
            required = ", required" if field.required else ""
            comments.setdefault(field.address, []).append(f"{owner}slot {field.slot}: {field.shape}{required}")
    return comments
