"""`diff`: two files, bundles or cases, field by field.

fields.py    aligns and compares facts
residue.py   the differing bytes that no fact explains
causes.py    ties a change to the source
folders.py   pairs the files of two folders
"""

from __future__ import annotations

import os
from collections.abc import Collection, Iterable
from dataclasses import replace

from e5tools.analysis.diff.causes import with_causes
from e5tools.analysis.diff.fields import compare
from e5tools.analysis.diff.folders import MAIN, files_by_role, opaque_change
from e5tools.analysis.diff.model import Change, Diff
from e5tools.analysis.diff.residue import residue
from e5tools.analysis.facts import AnyProgram, read_facts
from e5tools.analysis.facts.model import CATEGORIES, Facts, disputed
from e5tools.errors import E5Error
from e5tools.files import StrPath, is_folder, read_or_map
from e5tools.flatbuffer.nodes import SlotId
from e5tools.flatbuffer.schema import Schema
from e5tools.memory import without_collection
from e5tools.store.kinds import kind_of
from e5tools.store.loading import SchemaSource, Source, as_schema, opened

__all__ = ["CATEGORIES", "Change", "Diff", "diff"]


@without_collection
def diff(old: Source, new: Source, *, ignore: Iterable[str] = (), schema: SchemaSource = None) -> Diff:
    """Compare two files, or two folders with all that they hold. `ignore` names categories to leave out."""
    ignored = {ignore} if isinstance(ignore, str) else set(ignore)
    if wrong := ignored - set(CATEGORIES):
        raise E5Error(f"expected categories among {', '.join(CATEGORIES)}, found {', '.join(sorted(wrong))}")
    run = _Run(as_schema(schema))
    ours, theirs = _path(old), _path(new)
    if ours and theirs and is_folder(ours) and is_folder(theirs):
        run.folders(ours, theirs)
    elif ours and theirs and _is_weights(ours) and _is_weights(theirs):
        run.opaque("weights", ours, theirs)
    else:
        run.programs(old, new, (ours, theirs))
    kept = sorted((c for c in run.changes if c.category not in ignored), key=lambda c: c.category == "provenance")
    consequences = tuple(run.consequences) if kept else ()
    warnings = tuple(dict.fromkeys(run.warnings))
    return Diff(ours, theirs, run.synthetic, tuple(kept), consequences, len(run.changes) - len(kept), warnings)


def _path(source: Source) -> str | None:
    return None if isinstance(source, bytes | bytearray | memoryview) else os.fspath(source)


def _is_weights(path: str) -> bool:
    return not is_folder(path) and kind_of(read_or_map(path)) == "weights"


class _Run:
    def __init__(self, schema: Schema | None) -> None:
        self._schema = schema
        self.changes: list[Change] = []
        self.consequences: list[Change] = []
        self.warnings: list[str] = []
        self.synthetic = False

    def _read(self, source: Source, numbers: Collection[SlotId] = ()) -> tuple[AnyProgram, Facts]:
        with opened(source) as file:
            program, facts = read_facts(file, self._schema, numbers)
        self.synthetic |= program.kind == "e5" and program.synthetic
        self.warnings += program.warnings
        return program, facts

    def programs(self, old: Source, new: Source, given: tuple[str | None, str | None], role: str = MAIN) -> None:
        (ours, our_facts), (theirs, their_facts) = self._read(old), self._read(new)
        if ours.kind != theirs.kind:
            kinds = f"{ours.kind.upper()} and {theirs.kind.upper()}"
            raise E5Error(
                f"expected two files of one kind, found {kinds}; `correlate` compares a program with its source"
            )
        if numbers := disputed(our_facts.guesses + their_facts.guesses):
            our_facts, their_facts = self._read(old, numbers)[1], self._read(new, numbers)[1]
        compared = compare(our_facts, their_facts)
        changes = with_causes(compared.changes, zip((ours, theirs), given, strict=True), self.warnings)
        changes += residue(ours.data, theirs.data, (our_facts, their_facts), compared)
        for found, into in ((changes, self.changes), (compared.consequences, self.consequences)):
            into += [replace(change, field=f"{role}:{change.field}") if role else change for change in found]

    def opaque(self, role: str, old: StrPath | None, new: StrPath | None) -> None:
        if change := opaque_change(role, old, new):
            self.changes.append(change)

    def folders(self, old: str, new: str) -> None:
        ours, theirs = files_by_role(old), files_by_role(new)
        # A net.plist is the cause of its HWX's changes, and is listed only where it alone differs.
        for role in sorted(ours | theirs, key=lambda role: role == "net.plist"):
            first, second = ours.get(role), theirs.get(role)
            if first and second and first.kind and second.kind:
                try:
                    self.programs(first.path, second.path, (old, new), role)
                except E5Error as error:
                    if role == MAIN or MAIN not in ours:
                        raise
                    self.warnings.append(f"{role} is compared as bytes: {error}")
                    self.opaque(role, first.path, second.path)
            elif role != "net.plist" or not self.changes:
                self.opaque(role, first.path if first else None, second.path if second else None)
