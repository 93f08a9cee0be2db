"""Finds a library's verifiers and reads its schema from them.

A verifier is known by its symbol, or by an address that the user gives. Others are recognised by what they do, and
their addresses are proposed to the user.
"""

from __future__ import annotations

import re
from collections.abc import Collection, Mapping
from dataclasses import replace

from e5tools.commands.recover.macho import Image
from e5tools.commands.recover.program import Program, Verifier
from e5tools.commands.recover.result import Proposal, RecoveredSchema, describe_proposal, reached
from e5tools.commands.recover.roots import verifies_buffer, with_root
from e5tools.commands.recover.symbols import Verifies, matching
from e5tools.commands.recover.tables import best_verifiers, named_verifiers, recover_tables
from e5tools.commands.recover.trace import Prober
from e5tools.core.errors import E5Error, FormatError

_TABLE_NAME = re.compile(r"[A-Za-z_]\w*(?:(?:::|\.)[A-Za-z_]\w*)*", re.ASCII)
_MAX_PROPOSED = 5

_LOAD_VTABLE_OFFSET = (0xB9800000, 0xFFFFFC00)  # `ldrsw Xt, [Xn]`


def find_schema(image: Image, match: str | None = None, verifiers: Mapping[str, int] | None = None) -> RecoveredSchema:
    """Recover the tables whose names match, or all of them. `verifiers` maps a table's name to its method's address."""
    given = _given_verifiers(Program(image), verifiers or {})
    program = Program(image, given)
    known = best_verifiers(image) | given
    if not known:
        raise E5Error(f"found no FlatBuffers `Verify` method by name: {_advice(program)}")
    wanted = known if match is None else matching(match, known)
    if not wanted:
        raise E5Error(f"no table matches {match!r}; there are {len(known)}, such as {min(known)}")
    schema = recover_tables(program, known, wanted)
    if not schema.tables:
        raise E5Error(f"found no check of a table in {program.callee(known[min(wanted)].address).name}")
    if not any(table.fields or table.complete for table in schema.tables):
        first = schema.tables[0]
        raise FormatError(
            f"expected the checks that flatc generates in {first.function} at {first.address:#x}, "
            f"but {first.warnings[0]}; the library may be damaged"
        )
    covered = {table.address for table in schema.by_name().values()}
    return replace(
        with_root(schema, program, [*named_verifiers(image), *given.items()]),
        unmatched=tuple(sorted(set(known).difference(wanted))),
        proposals=_propose(program, covered) if match is None else (),
    )


def _advice(program: Program) -> str:
    cause = "the methods were inlined or stripped" if program.image.has_local_symbols else "the library is stripped"
    if likely := _likely_addresses(program):
        return f"{cause}. Name one with `--verifier NAME=ADDRESS`{likely}"
    return (
        f"{cause}, and no function without a name behaves like one, so it may not verify FlatBuffers at all. "
        "If you know the address of one, give `--verifier NAME=ADDRESS`"
    )


def _likely_addresses(program: Program) -> str:
    proposals = _propose(program, ())
    shown = [f"{proposal.address:#x} ({describe_proposal(proposal)})" for proposal in proposals[:_MAX_PROPOSED]]
    if len(proposals) > _MAX_PROPOSED:
        shown.append(f"and {len(proposals) - _MAX_PROPOSED} smaller")
    return f". Likely addresses: {'; '.join(shown)}" if shown else ""


def _given_verifiers(program: Program, verifiers: Mapping[str, int]) -> dict[str, Verifier]:
    image, prober, given = program.image, Prober(program), {}
    for spelled, address in verifiers.items():
        if not _TABLE_NAME.fullmatch(spelled):
            raise E5Error(f"expected a table's name for the verifier, such as Ns::Program, found {spelled!r}")
        name = spelled.replace(".", "::").removesuffix("::Verify")
        if name in given:
            raise E5Error(f"expected one verifier for {name}, found two")
        if address % 4 or not image.code(address, 4):
            found = "no instruction there"
        elif image.listed_starts and not image.starts_function(address):
            found = f"the middle of the function at {program.call_graph.function_of(address):#x}"
        elif entry := prober.in_any_way(address)[0]:
            given[name] = entry
            continue
        else:
            found = "code that checks no table"
        advice = _likely_addresses(program)
        raise E5Error(f"expected the verifier of {name} at {address:#x}, found {found}{advice}")
    return given


def _propose(program: Program, covered: Collection[int]) -> tuple[Proposal, ...]:
    """Propose unnamed verifiers at the tops of trees of tables, the largest first. Those in `covered` are skipped."""
    prober = Prober(program)
    nameless = {entry for entry in _nameless_verifiers(program, prober) if entry.address not in covered}
    if not nameless:
        return ()
    # If a helper's symbol names the table, the verifier that the helper calls needs no proposal.
    named = best_verifiers(program.image)
    nameless -= {
        prober.recognise(entry.address, entry.kind) for entry in named.values() if entry.kind != Verifies.TABLE
    }
    found = {f"sub_{entry.address:x}": entry for entry in nameless}
    tables = recover_tables(Program(program.image, found), named | found, found).by_name()
    trees = {name: reached(tables, name) for name in found}
    proposals = []
    for name, entry in found.items():
        is_top = all(other in trees[name] for other in found if name in trees[other])
        slots = sum(len(tables[table].fields) for table in trees[name])
        is_root = verifies_buffer(program, entry)
        if slots and (is_top or is_root):
            callers = (program.call_graph.function_of(site) for site in program.call_graph.calls_to(entry.address))
            caller = next(filter(None, (program.callee(address).name for address in callers)), None)
            proposals.append(Proposal(entry.address, len(trees[name]), slots, is_root, caller))
    return tuple(sorted(proposals, key=lambda proposal: (-proposal.slots, not proposal.buffer_root, proposal.address)))


def _nameless_verifiers(program: Program, prober: Prober) -> set[Verifier]:
    """Probe each function that loads a vtable's offset, and the callers of the helpers that do only that."""
    found = set()
    waiting = program.call_graph.functions_with(*_LOAD_VTABLE_OFFSET)
    seen = set(waiting)
    while waiting:
        address = waiting.pop()
        if program.callee(address).name:
            continue
        entry, has_slots = prober.in_any_way(address)
        if entry and has_slots:
            found.add(entry)
        elif entry:
            callers = set(map(program.call_graph.function_of, program.call_graph.calls_to(address))) - seen
            seen |= callers
            waiting |= callers
    return found
