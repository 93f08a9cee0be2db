"""The schema in a library: its tables, from symbols and from addresses that a user gives, and its root."""

from __future__ import annotations

import re
from collections import Counter
from collections.abc import Mapping
from dataclasses import replace

from e5tools.commands.recover.macho import Image
from e5tools.commands.recover.names import Role, matching
from e5tools.commands.recover.probe import Prober
from e5tools.commands.recover.program import Entry, Program
from e5tools.commands.recover.proposals import propose
from e5tools.commands.recover.references import References
from e5tools.commands.recover.result import RecoveredSchema, describe_proposal, reached
from e5tools.commands.recover.roots import main_root, verifies_buffer
from e5tools.commands.recover.tables import all_entries, entries, recover_tables
from e5tools.core.errors import E5Error, FormatError

_TABLE_NAME = re.compile(r"[A-Za-z_]\w*(?:(?:::|\.)[A-Za-z_]\w*)*", re.ASCII)
_MOST_PROPOSED = 5


def recover_schema(
    image: Image, match: str | None = None, verifiers: Mapping[str, int] | None = None
) -> RecoveredSchema:
    """The tables whose names match, or all of them. `verifiers` has the address of a table's method."""
    program, references = Program(image), References(image)
    given = _given_entries(program, references, verifiers or {})
    program.give_roles((entry.address, Role(entry.does, name)) for name, entry in given.items())
    known = entries(image) | given
    if not known:
        raise E5Error(f"found no FlatBuffers `Verify` method by name: {_advice(program, references)}")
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
        _with_root(schema, program, references, [*all_entries(image), *given.items()]),
        unmatched=tuple(sorted(set(known).difference(wanted))),
        proposals=propose(program, references, covered) if match is None else (),
    )


def _advice(program: Program, references: References) -> str:
    cause = "the methods were inlined or stripped" if program.image.has_local_symbols else "the library is stripped"
    if likely := _likely_addresses(program, references):
        return f"{cause}. Name one with `--verifier NAME=ADDRESS`{likely}"
    return (
        f"{cause}, and no function without a name behaves like one, so it may not verify FlatBuffers at all. "
        "If you know the address of one, give `--verifier NAME=ADDRESS`"
    )


def _likely_addresses(program: Program, references: References) -> str:
    proposals = propose(program, references, ())
    shown = [f"{proposal.address:#x} ({describe_proposal(proposal)})" for proposal in proposals[:_MOST_PROPOSED]]
    shown += [f"and {len(proposals) - _MOST_PROPOSED} smaller"] if proposals[_MOST_PROPOSED:] else []
    return f". Likely addresses: {'; '.join(shown)}" if shown else ""


def _given_entries(program: Program, references: References, verifiers: Mapping[str, int]) -> dict[str, Entry]:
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
            found = f"the middle of the function at {references.function_of(address):#x}"
        elif entry := prober.in_any_way(address)[0]:
            given[name] = entry
            continue
        else:
            found = "code that checks no table"
        advice = _likely_addresses(program, references)
        raise E5Error(f"expected the verifier of {name} at {address:#x}, found {found}{advice}")
    return given


def _with_root(
    schema: RecoveredSchema, program: Program, references: References, functions: list[tuple[str, Entry]]
) -> RecoveredSchema:
    tables = schema.by_name()
    children = {child for name, table in tables.items() for child in table.children - {name}}
    nested = {field.nested for table in tables.values() for field in table.fields}
    # Folded functions share their callers, which then show nothing about any one of them.
    names_at = Counter(address for address, _ in {(entry.address, name) for name, entry in functions})
    own = [(name, entry) for name, entry in functions if name in tables and names_at[entry.address] == 1]
    roots = sorted({name for name, entry in own if name not in nested and verifies_buffer(program, references, entry)})
    root = main_root(tables, roots)
    if not roots:
        # A method that nothing in the library calls is there for its users.
        tops = [name for name, entry in own if name not in children and not references.calls_to(entry.address)]
        root = next((name for name in tops if len(reached(tables, name)) == len(tables)), None)
    return replace(schema, root=root, buffer_roots=tuple(roots))
