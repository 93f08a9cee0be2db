"""`diff`: two files, bundles or cases, field by field.

interface.py  what a caller relies on
fields.py     aligns and compares facts
tensors.py    compares weights by name
residue.py    the differing bytes that no fact explains
causes.py     ties a change to the source
folders.py    pairs the files of two folders
forms.py      makes protobuf and text comparable
"""

from __future__ import annotations

import os
from collections import Counter
from collections.abc import Iterable
from dataclasses import replace
from typing import Any

from e5tools.analysis.diff.causes import with_causes
from e5tools.analysis.diff.fields import compare
from e5tools.analysis.diff.folders import MAIN, files_by_role, opaque_change
from e5tools.analysis.diff.forms import across_forms
from e5tools.analysis.diff.interface import interface_changes
from e5tools.analysis.diff.model import Change, Diff, InterfaceChange, OperationCount
from e5tools.analysis.diff.residue import residue
from e5tools.analysis.diff.tensors import TensorComparison
from e5tools.analysis.facts import CATEGORIES, PROVENANCE, STRUCTURE, WEIGHTS, ambiguous_slots
from e5tools.analysis.kinds import analysis_of
from e5tools.errors import E5Error
from e5tools.files import is_folder
from e5tools.memory import without_collection
from e5tools.store.companions import is_lfs_pointer
from e5tools.store.file import File
from e5tools.store.folder import Folder
from e5tools.store.kinds.weights import WeightsFile
from e5tools.store.loading import SchemaSource, Source, Store

__all__ = ["CATEGORIES", "Change", "Diff", "diff", "diff_in"]

_NAMELESS = "a weight file has no names: compare the models' folders to see which tensors changed"


def diff(
    old: Source, new: Source, *, ignore: Iterable[str] = (), interface: bool = False, schema: SchemaSource = None
) -> Diff:
    """Compare two files, or two folders with all that they hold. `ignore` names categories to leave out.

    With `interface`, only functions, opsets, ports and flexible shapes are compared, and `changes` has only what would
    break a caller.
    """
    with Store(schema) as store:
        return diff_in(store, old, new, ignore, interface)


@without_collection
def diff_in(store: Store, old: Source, new: Source, ignore: Iterable[str] = (), interface: bool = False) -> Diff:
    ignored = {ignore} if isinstance(ignore, str) else set(ignore)
    if wrong := ignored - set(CATEGORIES):
        raise E5Error(f"expected categories among {', '.join(CATEGORIES)}, found {', '.join(sorted(wrong))}")
    ours, theirs = _path(old), _path(new)
    run = _Run((ours, theirs))
    if ours and theirs and is_folder(ours) and is_folder(theirs):
        (run.folder_interfaces if interface else run.folders)(store.folder(ours), store.folder(theirs))
    else:
        (run.interfaces if interface else run.files)(store.main(old), store.main(new))
    if interface:
        run.changes = [Change(item.field, item.old, item.new, item.category) for item in run.interface if item.breaks]
    kept = sorted((c for c in run.changes if c.category not in ignored), key=lambda c: c.category == PROVENANCE)
    return Diff(
        ours,
        theirs,
        run.synthetic,
        tuple(kept),
        tuple(run.consequences) if kept else (),
        len(run.changes) - len(kept),
        tuple(dict.fromkeys([*run.warnings, *store.passed_over(old), *store.passed_over(new)])),
        tuple(sorted((c for c in run.interface if c.category not in ignored), key=lambda c: not c.breaks)),
        () if STRUCTURE in ignored else tuple(run.operations),
        None if WEIGHTS in ignored else run.tensors.result(),
    )


def _path(source: Source) -> str | None:
    return None if isinstance(source, bytes | bytearray | memoryview) else os.fspath(source)


def _is_program(file: File[Any]) -> bool:
    """Unlike other commands, `diff` takes a bundle's `analytics.mil` for one."""
    return file.is_program or (file.kind, file.told_by) == ("mil", "content")


def _mains(folder: Folder) -> dict[str, File[Any]]:
    roles, mains = files_by_role(folder), set(folder.mains)
    return {role: file for role, file in roles.items() if file in mains}


class _Run:
    def __init__(self, given: tuple[str | None, str | None]) -> None:
        self._given = given
        self.changes: list[Change] = []
        self.consequences: list[Change] = []
        self.interface: list[InterfaceChange] = []
        self.operations: list[OperationCount] = []
        self.warnings: list[str] = []
        self.tensors = TensorComparison(self.warnings)
        self.synthetic = False

    def files(self, old: File[Any], new: File[Any]) -> None:
        if isinstance(old, WeightsFile) and isinstance(new, WeightsFile):
            self.opaque("weights", old, new)
            self.warnings += [_NAMELESS] * len(self.changes)
        else:
            self.programs(old, new)
            self.interfaces(old, new)

    def _open(self, old: File[Any], new: File[Any]) -> None:
        for file in (old, new):
            if not _is_program(file) and file.told_by != "guess":
                raise file.not_one_of("an E5, an HWX or MIL text")
        self.warnings += old.program.warnings + new.program.warnings
        self.synthetic |= old.synthetic or new.synthetic
        if old.kind != new.kind:
            kinds = f"{old.kind.upper()} and {new.kind.upper()}"
            raise E5Error(
                f"expected two files of one kind, found {kinds}; `correlate` compares a program with its source"
            )

    def interfaces(self, old: File[Any], new: File[Any], role: str = MAIN) -> None:
        self._open(old, new)
        for change in interface_changes(analysis_of(old).signatures(), analysis_of(new).signatures()):
            self.interface.append(replace(change, field=f"{role}:{change.field}") if role else change)

    def folder_interfaces(self, old: Folder, new: Folder) -> None:
        """Those of the programs that the folders stand for, and not of their sources or companions."""
        ours, theirs = _mains(old), _mains(new)
        for role in ours | theirs:
            if role in ours and role in theirs:
                self.interfaces(ours[role], theirs[role], role)
            else:
                first, second = ("program", None) if role in ours else (None, "program")
                self.interface.append(InterfaceChange(role or "program", first, second, STRUCTURE, role in ours))

    def programs(self, old: File[Any], new: File[Any], role: str = MAIN) -> None:
        ours, theirs = analysis_of(old).facts(), analysis_of(new).facts()
        self._open(old, new)
        if numbers := ambiguous_slots(ours.guesses + theirs.guesses):
            ours, theirs = analysis_of(old).facts(numbers), analysis_of(new).facts(numbers)
        across_forms(ours, theirs)
        prefix = f"{role}:" if role else ""
        compared = self.tensors.add(old, new, prefix, compare(ours, theirs))
        changes = with_causes(compared.changes, zip((old, new), self._given, strict=True), self.warnings)
        changes += residue(old.data, new.data, (ours, theirs), compared)
        for found, into in ((changes, self.changes), (compared.consequences, self.consequences)):
            into += [replace(change, field=prefix + change.field) if role else change for change in found]
        before, after = (Counter(analysis_of(file).operation_kinds()) for file in (old, new))
        kinds = sorted((before - after) | (after - before), key=lambda kind: (-abs(after[kind] - before[kind]), kind))
        self.operations += [OperationCount(role, kind, before[kind], after[kind]) for kind in kinds]

    def opaque(self, role: str, old: File[Any] | None, new: File[Any] | None) -> None:
        self.warnings += [str(file.problem) for file in (old, new) if file and is_lfs_pointer(file)]
        if self.tensors.covers(old, new):
            for change, is_consequence in self.tensors.file_changes(role, old, new):
                (self.consequences if is_consequence else self.changes).append(change)
        elif found := opaque_change(role, old, new):
            self.changes.append(found)

    def folders(self, old: Folder, new: Folder) -> None:
        ours, theirs = files_by_role(old), files_by_role(new)
        others = []
        for role in ours | theirs:
            first, second = ours.get(role), theirs.get(role)
            if not (first and second and _is_program(first) and _is_program(second)):
                others.append(role)
                continue
            try:
                self.programs(first, second, role)
                if first.is_program and first.kind == old.programs[0].kind:
                    self.interfaces(first, second, role)
            except E5Error as error:
                if role == MAIN or (MAIN not in ours and first.is_program):
                    raise
                self.warnings.append(f"{role} is compared as bytes: {error}")
                others.append(role)
        # A net.plist is the cause of its HWX's changes, and is listed only where it alone differs.
        for role in sorted(others, key=lambda role: role == "net.plist"):
            if role != "net.plist" or not self.changes:
                self.opaque(role, ours.get(role), theirs.get(role))
