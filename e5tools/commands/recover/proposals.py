"""Finds the verifiers that have no name, and proposes those at the top of a tree of tables."""

from __future__ import annotations

from collections.abc import Collection

from e5tools.commands.recover.names import Does, Role
from e5tools.commands.recover.probe import Prober
from e5tools.commands.recover.program import Entry, Program
from e5tools.commands.recover.references import References
from e5tools.commands.recover.result import Proposal, reached
from e5tools.commands.recover.roots import verifies_buffer
from e5tools.commands.recover.tables import entries, recover_tables

_LOAD_VTABLE_OFFSET = (0xB9800000, 0xFFFFFC00)  # `ldrsw Xt, [Xn]`


def propose(program: Program, references: References, covered: Collection[int]) -> tuple[Proposal, ...]:
    """The likeliest first. `covered` has the functions whose tables are known already."""
    prober = Prober(program)
    nameless = {entry for entry in _nameless_verifiers(program, prober, references) if entry.address not in covered}
    if not nameless:
        return ()
    # A helper's name may be all that is left of a table's, and the helper leads to its method.
    named = entries(program.image)
    nameless -= {prober.recognise(entry.address, entry.does) for entry in named.values() if entry.does != Does.TABLE}
    found = {f"sub_{entry.address:x}": entry for entry in nameless}
    apart = Program(program.image)
    apart.give_roles((entry.address, Role(entry.does, name)) for name, entry in found.items())
    tables = recover_tables(apart, named | found, found).by_name()
    trees = {name: reached(tables, name) for name in found}
    proposals = []
    for name, entry in found.items():
        is_top = all(other in trees[name] for other in found if name in trees[other])
        slots = sum(len(tables[table].fields) for table in trees[name])
        is_root = verifies_buffer(program, references, entry)
        if slots and (is_top or is_root):
            callers = (references.function_of(site) for site in references.calls_to(entry.address))
            caller = next(filter(None, (program.callee(address).name for address in callers)), None)
            proposals.append(Proposal(entry.address, len(trees[name]), slots, is_root, caller))
    return tuple(sorted(proposals, key=lambda proposal: (-proposal.slots, not proposal.buffer_root, proposal.address)))


def _nameless_verifiers(program: Program, prober: Prober, references: References) -> set[Entry]:
    """Every verifier finds its table's vtable, either itself or through a helper that does no more."""
    found = set()
    waiting = references.functions_with(*_LOAD_VTABLE_OFFSET)
    seen = set(waiting)
    while waiting:
        address = waiting.pop()
        if program.callee(address).name:
            continue
        entry, has_slots = prober.in_any_way(address)
        if entry and has_slots:
            found.add(entry)
        elif entry:
            callers = set(map(references.function_of, references.calls_to(address))) - seen
            seen |= callers
            waiting |= callers
    return found
