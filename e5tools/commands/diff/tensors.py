"""Compares weights by name and by value, wherever they lie in their files."""

from __future__ import annotations

import hashlib
import math
import re
from collections.abc import Iterator, Mapping
from dataclasses import replace
from itertools import zip_longest
from typing import Any

from e5tools.commands.diff.fields import Compared, pair
from e5tools.commands.diff.residue import first_difference
from e5tools.commands.diff.result import Change, TensorChange, WeightChanges
from e5tools.core.errors import E5Error
from e5tools.core.files import pieces
from e5tools.core.standing import is_certain, weakest
from e5tools.core.text import shape_text
from e5tools.kinds.facts import BYTES, WEIGHTS, value_path
from e5tools.kinds.file import File
from e5tools.kinds.mil import MilFile
from e5tools.kinds.stored import RAW, StoredTensor, StoredTensors, Unavailable

VALUES = ".values"
_PLACE = re.compile(r"(.*)\.(?:arguments|attributes)\.[^.]+\.(?:offset|path)", re.DOTALL)
_COUNT_SIZE = 4
"""A weight file starts with the number of its records, which follows from the tensors."""
_Names = Mapping[str, Mapping[str, str]]
"""For each function, the old name of each value of the new program."""


class TensorComparison:
    """The weights of all the programs that one `diff` compares."""

    def __init__(self, warnings: list[str]) -> None:
        self._warnings = warnings
        self.not_judged: list[str] = []
        self._changed: list[TensorChange] = []
        self._unchanged = self._not_compared = 0
        self._extents: dict[File[Any], list[tuple[int, int]]] = {}
        """The bytes that tensors take in each weight file whose tensors were all compared."""
        self._explained: set[File[Any]] = set()
        """The weight files in which a tensor changed or moved."""

    def result(self) -> WeightChanges | None:
        changed = sorted(self._changed, key=lambda item: -(math.inf if item.relative is None else item.relative))
        found = WeightChanges(tuple(changed), self._unchanged, self._not_compared)
        return found if changed or found.unchanged or found.not_compared else None

    def add(self, old: File[Any], new: File[Any], prefix: str, fields: Compared, names: _Names) -> Compared:
        """Compare two programs' tensors. In the result, changes of value replace the changes of offset in `fields`."""
        try:
            ours, theirs = (file.tensors or StoredTensors() for file in (old, new))
        except E5Error as error:
            self.not_judged.append(f"weights are not compared by tensor: {error}")
            return fields
        theirs = replace(theirs, tensors=[_under_old_names(tensor, names) for tensor in theirs.tensors])
        are_expected = not all(isinstance(file, MilFile) and file.lacks_weights_by_design for file in (old, new))
        changed, skipped = self._compare(ours, theirs, are_expected)
        self._changed += [replace(item, name=prefix + item.name) for item in changed]
        compared = {path for side in (ours, theirs) for t in side.tensors for path in t.paths} - skipped

        def is_settled(change: Change) -> bool:
            place = _PLACE.fullmatch(change.field) if change.category == WEIGHTS else None
            return place is not None and (not skipped or place[1] in compared)

        moved = [change for change in fields.changes if is_settled(change)]
        traded = _traded([item for item in fields.consequences if item.category == WEIGHTS and not is_settled(item)])
        changes = [Change(item.name + VALUES, item.old, item.new, WEIGHTS, note=item.note) for item in changed]
        changes += [change for change in fields.changes if not is_settled(change)] + traded
        promoted = {change.field for change in traded}
        consequences = [change for change in fields.consequences if change.field not in promoted]
        if changed:
            consequences += moved
        else:
            changes += [replace(change, category=BYTES, note="with the same values") for change in moved]
        for file, side in () if skipped else ((old, ours), (new, theirs)):
            for path, extents in side.extents.items():
                self._extents.setdefault(weights := file.store.file(path), []).extend(extents)
                if changed or moved or any(map(is_settled, consequences)):
                    self._explained.add(weights)
        return Compared(changes, consequences, fields.spans)

    def _compare(
        self, old: StoredTensors, new: StoredTensors, are_expected: bool
    ) -> tuple[list[TensorChange], set[str]]:
        """The tensors that changed, and the paths of those that cannot be read."""
        ours, theirs = _by_path(old), _by_path(new)
        partners = pair(ours, theirs)
        # A tensor that several functions share is compared once.
        pairs: dict[tuple[str | None, str | None], tuple[StoredTensor | None, StoredTensor | None]] = {}
        for path, tensor in ours.items():
            other = theirs[partners[path]] if path in partners else None
            pairs[tensor.name, other.name if other else None] = tensor, other
        pairs |= {(None, tensor.name): (None, tensor) for tensor in new.tensors}
        for before, after in [key for key in pairs if None not in key]:
            pairs.pop((before, None), None)
            pairs.pop((None, after), None)
        changed, skipped = [], set[str]()
        for first, second in pairs.values():
            try:
                if change := _change(first, second):
                    changed.append(change)
                else:
                    self._unchanged += 1
            except E5Error as error:
                self._not_compared += 1
                skipped.update(path for side in (first, second) if side for path in side.paths or (side.name,))
                subject = "weights are" if isinstance(error, Unavailable) else "a tensor is"
                (self.not_judged if are_expected else self._warnings).append(f"{subject} not compared: {error}")
        return changed, skipped

    def covers(self, old: File[Any] | None, new: File[Any] | None) -> bool:
        return all(file in self._extents for file in (old, new) if file)

    def file_changes(self, role: str, old: File[Any] | None, new: File[Any] | None) -> Iterator[tuple[Change, bool]]:
        """Yield the change of a weight file that `covers` accepts, and whether its tensors account for all of it."""
        at = first_difference(old.data, new.data) if old and new else None
        if old and new and at is None:
            return
        before, after = (f"{len(file.data)} bytes" if file else None for file in (old, new))
        if old and new and self._rest(old) != self._rest(new):
            yield Change(role, before, after, BYTES, note="with other bytes outside the program's tensors"), False
        elif self._explained.isdisjoint((old, new)):
            yield Change(role, before, after, BYTES, at, at, note="with the same values in other bytes"), False
        else:
            yield Change(role, before, after, WEIGHTS, at, at), True

    def _rest(self, file: File[Any]) -> bytes:
        """A hash of the bytes that belong to no tensor, without the zeros that align the records."""
        digest, at = hashlib.sha256(), _COUNT_SIZE
        for start, end in [*sorted(self._extents[file]), (len(file.data), 0)]:
            for piece in pieces(file.data, at, start):
                digest.update(piece if start - at >= 64 else piece.strip(b"\0"))
            at = max(at, end)
        return digest.digest()


def _under_old_names(tensor: StoredTensor, names: _Names) -> StoredTensor:
    def old_path(path: str) -> str:
        function, _, name = path.rpartition("/")
        known = names.get(function or "main", {})
        # A tensor that is written as an argument is named `<the operation's output>.<the argument>`.
        head, dot, key = name.rpartition(".")
        return value_path(function or "main", known.get(name) or known.get(head, head) + dot + key, set())

    paths = tuple(map(old_path, tensor.paths)) if names else tensor.paths
    return tensor if paths == tensor.paths else replace(tensor, paths=paths)


def _by_path(found: StoredTensors) -> dict[str, StoredTensor]:
    tensors: dict[str, StoredTensor] = {}
    for tensor in found.tensors:
        for path in tensor.paths or (tensor.name,):
            tensors[tensor.name if path in tensors else path] = tensor
    return tensors


def _traded(moves: list[Change]) -> list[Change]:
    """The references that swapped their offsets. These name other records, which is known even without the data."""
    steps = {(change.old, change.new) for change in moves}
    is_closed = {old for old, _ in steps} == {new for _, new in steps}
    return [change for change in moves if is_closed or (change.new, change.old) in steps]


def _describe(tensor: StoredTensor | None) -> str | None:
    return f"{tensor.dtype} {shape_text(tensor.shape)} {tensor.encoding}" if tensor else None


def _change(old: StoredTensor | None, new: StoredTensor | None) -> TensorChange | None:
    sides = [side for side in (old, new) if side]
    if problem := next((side.problem for side in sides if side.problem), None):
        raise problem.with_traceback(None)
    notes = [f"now named {new.name}"] if old and new and old.name != new.name else []
    if not is_certain(standing := weakest(*(side.standing for side in sides))):
        notes.append(f"standing: {standing}")
    largest = relative = None
    if old and new and old.shape == new.shape:
        if old.content and new.content and all(a == b for a, b in zip_longest(old.content(), new.content())):
            return None
        from e5tools.mil.arrays import difference

        differing, largest, relative = difference(old.read(), new.read())
        if not differing:
            return None
        if RAW in (old.encoding, new.encoding):
            largest, relative, notes = None, None, [f"{differing:,} bytes differ", *notes]
        else:
            notes.insert(0, f"largest difference {largest:.3g}, relative {relative:.3g}")
    return TensorChange(sides[0].name, _describe(old), _describe(new), largest, relative, ", ".join(notes) or None)
