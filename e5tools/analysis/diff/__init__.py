"""`diff`: two files, bundles or cases, field by field.

fields.py    aligns and compares facts
residue.py   the differing bytes that no fact explains
causes.py    ties a change to the source
folders.py   pairs the files of two folders
"""

from __future__ import annotations

import os
from collections.abc import Iterable
from dataclasses import replace
from typing import Any

from e5tools.analysis.diff.causes import with_causes
from e5tools.analysis.diff.fields import compare
from e5tools.analysis.diff.folders import MAIN, files_by_role, opaque_change
from e5tools.analysis.diff.model import Change, Diff
from e5tools.analysis.diff.residue import residue
from e5tools.analysis.facts import CATEGORIES, ambiguous_slots
from e5tools.analysis.kinds import analysis_of
from e5tools.errors import E5Error
from e5tools.files import StrPath, is_folder, read_or_map
from e5tools.flatbuffer.nodes import SlotId
from e5tools.flatbuffer.schema import Schema
from e5tools.memory import without_collection
from e5tools.store.companions import is_lfs_pointer
from e5tools.store.file import File
from e5tools.store.folder import Folder
from e5tools.store.kinds.weights import WeightsFile
from e5tools.store.loading import SchemaSource, Source, Store

__all__ = ["CATEGORIES", "Change", "Diff", "Schema", "SlotId", "StrPath", "diff", "diff_in", "read_or_map"]


def diff(old: Source, new: Source, *, ignore: Iterable[str] = (), schema: SchemaSource = None) -> Diff:
    """Compare two files, or two folders with all that they hold. `ignore` names categories to leave out."""
    with Store(schema) as store:
        return diff_in(store, old, new, ignore)


@without_collection
def diff_in(store: Store, old: Source, new: Source, ignore: Iterable[str] = ()) -> Diff:
    ignored = {ignore} if isinstance(ignore, str) else set(ignore)
    if wrong := ignored - set(CATEGORIES):
        raise E5Error(f"expected categories among {', '.join(CATEGORIES)}, found {', '.join(sorted(wrong))}")
    ours, theirs = _path(old), _path(new)
    run = _Run((ours, theirs))
    if ours and theirs and is_folder(ours) and is_folder(theirs):
        run.folders(store.folder(ours), store.folder(theirs))
    else:
        run.files(store.main(old), store.main(new))
    kept = sorted((c for c in run.changes if c.category not in ignored), key=lambda c: c.category == "provenance")
    consequences = tuple(run.consequences) if kept else ()
    warnings = tuple(dict.fromkeys([*run.warnings, *store.passed_over(old), *store.passed_over(new)]))
    return Diff(ours, theirs, run.synthetic, tuple(kept), consequences, len(run.changes) - len(kept), warnings)


def _path(source: Source) -> str | None:
    return None if isinstance(source, bytes | bytearray | memoryview) else os.fspath(source)


class _Run:
    def __init__(self, given: tuple[str | None, str | None]) -> None:
        self._given = given
        self.changes: list[Change] = []
        self.consequences: list[Change] = []
        self.warnings: list[str] = []
        self.synthetic = False

    def files(self, old: File[Any], new: File[Any]) -> None:
        if isinstance(old, WeightsFile) and isinstance(new, WeightsFile):
            self.opaque("weights", old, new)
        else:
            self.programs(old, new)

    def programs(self, old: File[Any], new: File[Any], role: str = MAIN) -> None:
        ours, theirs = analysis_of(old).facts(), analysis_of(new).facts()
        self.synthetic |= old.synthetic or new.synthetic
        self.warnings += old.program.warnings + new.program.warnings
        if old.kind != new.kind:
            kinds = f"{old.kind.upper()} and {new.kind.upper()}"
            raise E5Error(
                f"expected two files of one kind, found {kinds}; `correlate` compares a program with its source"
            )
        if numbers := ambiguous_slots(ours.guesses + theirs.guesses):
            ours, theirs = analysis_of(old).facts(numbers), analysis_of(new).facts(numbers)
        compared = compare(ours, theirs)
        changes = with_causes(compared.changes, zip((old, new), self._given, strict=True), self.warnings)
        changes += residue(old.data, new.data, (ours, theirs), compared)
        for found, into in ((changes, self.changes), (compared.consequences, self.consequences)):
            into += [replace(change, field=f"{role}:{change.field}") if role else change for change in found]

    def opaque(self, role: str, old: File[Any] | None, new: File[Any] | None) -> None:
        self.warnings += [str(file.problem) for file in (old, new) if file and is_lfs_pointer(file)]
        if change := opaque_change(role, old, new):
            self.changes.append(change)

    def folders(self, old: Folder, new: Folder) -> None:
        ours, theirs = files_by_role(old), files_by_role(new)
        # A net.plist is the cause of its HWX's changes, and is listed only where it alone differs.
        for role in sorted(ours | theirs, key=lambda role: role == "net.plist"):
            first, second = ours.get(role), theirs.get(role)
            if first and second and first.is_program and second.is_program:
                try:
                    self.programs(first, second, role)
                except E5Error as error:
                    if role == MAIN or MAIN not in ours:
                        raise
                    self.warnings.append(f"{role} is compared as bytes: {error}")
                    self.opaque(role, first, second)
            elif role != "net.plist" or not self.changes:
                self.opaque(role, first, second)
