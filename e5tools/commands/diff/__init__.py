"""`diff`: two files, bundles or models, field by field.

folders.py    pairs the files of two folders
models.py     pairs their models, and interface.py compares what callers rely on
graphs.py     pairs the operations of two MIL functions
fields.py     aligns and compares facts
tensors.py    compares weights by name
residue.py    finds the differing bytes that no fact explains
causes.py     ties a change to the source
"""

from __future__ import annotations

import os
from collections import Counter
from collections.abc import Iterable, Iterator
from contextlib import suppress
from dataclasses import replace
from typing import Any

from e5tools.commands.diff.causes import with_causes
from e5tools.commands.diff.fields import compare
from e5tools.commands.diff.folders import MAIN, across_forms, files_by_role, opaque_change, says_the_same
from e5tools.commands.diff.graphs import Pairing, pair_functions
from e5tools.commands.diff.models import InterfaceComparison, is_program, require_one_kind
from e5tools.commands.diff.residue import residue
from e5tools.commands.diff.result import Change, Diff, OperationCount
from e5tools.commands.diff.tensors import TensorComparison
from e5tools.core.errors import E5Error
from e5tools.core.files import is_folder
from e5tools.core.memory import without_collection
from e5tools.core.text import count
from e5tools.core.verdict import judge
from e5tools.kinds.facts import CATEGORIES, PROVENANCE, STRUCTURE, WEIGHTS, ambiguous_slots
from e5tools.kinds.file import File
from e5tools.kinds.mil import MilFile
from e5tools.kinds.mil.facts import mil_facts
from e5tools.kinds.weights import WeightsFile
from e5tools.models.folder import Folder
from e5tools.models.store import SchemaSource, Source, Store

__all__ = ["CATEGORIES", "Change", "Diff", "diff", "diff_in"]

_NAMELESS = "a weight file has no names: compare the models' folders to see which tensors changed"


@without_collection
def diff(
    old: Source, new: Source, *, ignore: Iterable[str] = (), interface: bool = False, schema: SchemaSource = None
) -> Diff:
    """Compare two files, or two folders with all that they hold. `ignore` names categories to leave out.

    With `interface`, only functions, opsets, ports and flexible shapes are compared, and `changes` has only what would
    break a caller.
    """
    with Store(schema) as store:
        return store.shown(diff_in(store, store.locate(old), store.locate(new), ignore, interface))


def diff_in(store: Store, old: Source, new: Source, ignore: Iterable[str] = (), interface: bool = False) -> Diff:
    ignored = {ignore} if isinstance(ignore, str) else set(ignore)
    if wrong := ignored - set(CATEGORIES):
        raise E5Error(f"expected categories among {', '.join(CATEGORIES)}, found {', '.join(sorted(wrong))}")
    ours, theirs = _path(old), _path(new)
    run, interfaces = _Run((ours, theirs)), InterfaceComparison()
    if interface:
        interfaces.add(store, old, new)
        run.changes = [Change(c.field, c.old, c.new, c.category) for c in interfaces.changes if c.breaks]
    else:
        if ours and theirs and is_folder(ours) and is_folder(theirs):
            run.folders(store.folder(ours), store.folder(theirs))
        else:
            run.files(store.main(old), store.main(new))
        with suppress(E5Error):  # The summary of the interface only repeats what the changes say.
            interfaces.add(store, old, new)
    kept = sorted((c for c in run.changes if c.category not in ignored), key=lambda c: c.category == PROVENANCE)
    not_judged = interfaces.not_judged if interface else run.not_judged
    not_judged += map(str, store.dead_links(old) + store.dead_links(new))
    if WEIGHTS not in ignored:
        not_judged = [*not_judged, *run.tensors.not_judged]
    warnings = [*run.warnings, *interfaces.warnings, *store.passed_over(old), *store.passed_over(new)]
    return Diff(
        ours,
        theirs,
        run.synthetic or interfaces.synthetic,
        tuple(kept),
        tuple(run.consequences) if kept else (),
        len(run.changes) - len(kept),
        tuple(dict.fromkeys([*not_judged, *warnings])),
        tuple(sorted((c for c in interfaces.changes if c.category not in ignored), key=lambda c: not c.breaks)),
        () if STRUCTURE in ignored else tuple(run.operations),
        None if WEIGHTS in ignored else run.tensors.result(),
        run.renamed,
        tuple(dict.fromkeys(not_judged)),
        judge(failed=kept, undecided=not_judged),
    )


def _path(source: Source) -> str | None:
    return None if isinstance(source, bytes | bytearray | memoryview) else os.fspath(source)


def _pairings(old: File[Any], new: File[Any]) -> dict[str, Pairing]:
    """For two MIL programs, the pairing of the operations in each function that both have."""
    if not (isinstance(old, MilFile) and isinstance(new, MilFile)):
        return {}
    ours, theirs = ({function.name: function for function in file.program.functions} for file in (old, new))
    if (len(ours), len(theirs)) != (len(old.program.functions), len(new.program.functions)):
        return {}
    return {name: found for name in ours if name in theirs and (found := pair_functions(ours[name], theirs[name]))}


def _renames(pairings: dict[str, Pairing]) -> Iterator[Change]:
    """One change for each function in which values were renamed, with the first of them as an example."""
    for name, pairing in pairings.items():
        if pairing.renamed:
            note = f"{count(len(pairing.renamed), 'value')} renamed in all"
            yield Change(f"{name}.names", *pairing.renamed[0], PROVENANCE, note=note)


class _Run:
    def __init__(self, given: tuple[str | None, str | None]) -> None:
        self._given = given
        self.changes: list[Change] = []
        self.consequences: list[Change] = []
        self.operations: list[OperationCount] = []
        self.warnings: list[str] = []
        self.not_judged: list[str] = []
        self.tensors = TensorComparison(self.warnings)
        self.synthetic = False
        self.renamed = 0

    def files(self, old: File[Any], new: File[Any]) -> None:
        if isinstance(old, WeightsFile) and isinstance(new, WeightsFile):
            self.opaque("weights", old, new)
            self.warnings += [_NAMELESS] if self.changes else []
        else:
            self.programs(old, new)

    def programs(self, old: File[Any], new: File[Any], role: str = MAIN) -> None:
        pairings = _pairings(old, new)
        if pairings:
            ours = mil_facts(old.program, {name: pairing.old for name, pairing in pairings.items()})
            theirs = mil_facts(new.program, {name: pairing.new for name, pairing in pairings.items()})
        else:
            ours, theirs = old.facts(), new.facts()
        require_one_kind(old, new)
        self.renamed += sum(len(pairing.renamed) for pairing in pairings.values())
        self.warnings += old.program.warnings + new.program.warnings
        self.synthetic |= old.synthetic or new.synthetic
        if numbers := ambiguous_slots(ours.guesses + theirs.guesses):
            ours, theirs = old.facts(numbers), new.facts(numbers)
        across_forms(ours, theirs)
        prefix = f"{role}:" if role else ""
        fields = compare(ours, theirs, _renames(pairings))
        compared = self.tensors.add(old, new, prefix, fields, {name: item.new.names for name, item in pairings.items()})
        changes = with_causes(compared.changes, zip((old, new), self._given, strict=True), self.warnings)
        unexplained = residue(old.data, new.data, (ours, theirs), compared)
        changes += [] if unexplained and says_the_same(old, new) else unexplained
        for found, into in ((changes, self.changes), (compared.consequences, self.consequences)):
            into += [replace(change, field=prefix + change.field) if role else change for change in found]
        before, after = (Counter(file.operation_kinds()) for file in (old, new))
        kinds = sorted((before - after) | (after - before), key=lambda kind: (-abs(after[kind] - before[kind]), kind))
        self.operations += [OperationCount(role, kind, before[kind], after[kind]) for kind in kinds]

    def opaque(self, role: str, old: File[Any] | None, new: File[Any] | None) -> None:
        pointers = [str(file.problem) for file in (old, new) if file and file.is_lfs_pointer]
        (self.warnings if "weight" in role else self.not_judged).extend(pointers)
        if self.tensors.covers(old, new):
            for change, is_consequence in self.tensors.file_changes(role, old, new):
                (self.consequences if is_consequence else self.changes).append(change)
        elif found := opaque_change(role, old, new):
            self.changes.append(found)

    def folders(self, old: Folder, new: Folder) -> None:
        ours, theirs = files_by_role(old, new)
        others = []
        for role in ours | theirs:
            first, second = ours.get(role), theirs.get(role)
            if not (first and second and is_program(first) and is_program(second)):
                others.append(role)
                continue
            try:
                self.programs(first, second, role)
            except E5Error as error:
                if role == MAIN or (MAIN not in ours and first.is_program):
                    raise
                self.warnings.append(f"{role} is compared as bytes: {error}")
                others.append(role)
        # A net.plist is the cause of its HWX's changes, and is listed only where it alone differs.
        for role in sorted(others, key=lambda role: role == "net.plist"):
            if role != "net.plist" or not self.changes:
                self.opaque(role, ours.get(role), theirs.get(role))
