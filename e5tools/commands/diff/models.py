"""Pairs the models under two paths, and compares the interface of each form that both sides have."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

from e5tools.commands.diff.folders import by_name
from e5tools.commands.diff.interface import interface_changes
from e5tools.commands.diff.result import InterfaceChange
from e5tools.core.errors import E5Error
from e5tools.core.files import is_folder
from e5tools.kinds.facts import STRUCTURE
from e5tools.kinds.file import File
from e5tools.kinds.mil.signatures import outer_signatures
from e5tools.kinds.ports import Signature, described_signatures
from e5tools.mil.description import ML_PROGRAM
from e5tools.models.model import Model
from e5tools.models.store import Source, Store

_Pair = tuple[str, File[Any] | None, File[Any] | None]


def require_one_kind(old: File[Any], new: File[Any]) -> None:
    """Raise unless both files are programs that can be read, and of one kind."""
    for file in (old, new):
        if not is_program(file) and file.told_by != "guess":
            raise file.not_one_of("an E5, an HWX or MIL text")
        _ = file.program
    if old.kind != new.kind:
        kinds = f"{old.kind.upper()} and {new.kind.upper()}"
        raise E5Error(f"expected two files of one kind, found {kinds}; `correlate` compares a program with its source")


def is_program(file: File[Any]) -> bool:
    """Whether `diff` reads the file as a program. Unlike other commands, it does so for a bundle's `analytics.mil`."""
    return file.is_program or ((file.kind, file.told_by) == ("mil", "content") and not file.older_model)


class InterfaceComparison:
    def __init__(self) -> None:
        self.changes: list[InterfaceChange] = []
        self.not_judged: list[str] = []
        self.warnings: list[str] = []
        self.synthetic = False

    def add(self, store: Store, old: Source, new: Source) -> None:
        ours, theirs = store.models(old), store.models(new)
        if len(ours) == len(theirs) == 1:
            self._models("", ours[0], theirs[0])
            return
        before, after = by_name(_names(store, old, ours), _names(store, new, theirs))
        for name in before | after:
            if name in before and name in after:
                try:
                    self._models(name, ours[before[name]], theirs[after[name]])
                except E5Error as error:
                    self.not_judged.append(f"the interface of {name} is not compared: {error}")
            else:
                self._one_sided(name, "model", is_old=name in before)

    def _one_sided(self, name: str, what: str, *, is_old: bool) -> None:
        self.changes.append(
            InterfaceChange(name, what if is_old else None, None if is_old else what, STRUCTURE, is_old)
        )

    def _models(self, name: str, old: Model, new: Model) -> None:
        """Compare two models' interfaces. A change in the compiled program is not listed again for its source."""
        pairs = [*_compiled_pairs(old.compiled, new.compiled)]
        forms = zip(self._sources(old), self._sources(new), strict=False)
        pairs += [
            (Path(first.path or "").name if pairs or n else "", first, second)
            for n, (first, second) in enumerate(forms)
        ]
        if not pairs and not (old.problem or new.problem or old.sources[1:] or new.sources[1:]):
            pairs = [("", old.mains[0], new.mains[0])]
        seen: set[str] = set()
        for label, first, second in pairs:
            prefix = "/".join(filter(None, (name, label)))
            if first is None or second is None:
                self._one_sided(prefix, "program", is_old=second is None)
                continue
            found = [
                change for change in interface_changes(*self._signatures(first, second)) if change.field not in seen
            ]
            seen.update(change.field for change in found if change.breaks or not first.source_names)
            self.changes += [
                replace(change, field=f"{prefix}:{change.field}") if prefix else change for change in found
            ]
        if not pairs and not self.not_judged:
            self.not_judged.append(f"{old.path} and {new.path} have no form in common")

    def _sources(self, model: Model) -> list[File[Any]]:
        """For each form of a model that is not a compiled program, the file that states its interface."""
        found = [model.described] if model.described else []
        for form in model.source_forms:
            if len(form) == 1 and not (model.problem and form[0].description is None):
                found.append(form[0])
            elif not model.described:
                lacks = "is a compiled pipeline without a metadata.json, so its own ports are not known"
                self.not_judged.append(f"{Path(form[0].path or '').parent.parent} {lacks}")
        if model.problem and not found and not model.sources:
            self.not_judged.append(f"the ports of a model are not known: {model.problem}")
        return found

    def _signatures(self, old: File[Any], new: File[Any]) -> tuple[dict[str, Signature], dict[str, Signature]]:
        ours, theirs = old.description, new.description
        if not any(found and found.model_type != ML_PROGRAM for found in (ours, theirs)):
            require_one_kind(old, new)
            self.warnings += old.program.warnings + new.program.warnings
            self.synthetic |= old.synthetic or new.synthetic
            if (ours is None) != (theirs is None):
                self._warn_of_one_description(old, new)
            return old.signatures(), new.signatures()
        # Beside a pipeline or an older network, an ML program too is taken as its description states it.
        return _described(old), _described(new)

    def _warn_of_one_description(self, old: File[Any], new: File[Any]) -> None:
        described, bare = (old, new) if old.description else (new, old)
        ports = (port for signature in described.signatures().values() for port in signature.ports.values())
        if any(port.passed_as or port.optional for port in ports):
            self.warnings.append(f"{bare.path} has no metadata.json, so images and optional inputs are not compared")


def _described(file: File[Any]) -> dict[str, Signature]:
    found = file.description
    if found is None or (found.model_type == ML_PROGRAM and not any(found.functions.values())):
        return file.signatures()
    return outer_signatures(file.program, found) if file.is_program else described_signatures(found)


def _names(store: Store, source: Source, models: Sequence[Model]) -> dict[int, str]:
    """The path of each model below `source`, by its index."""
    if isinstance(source, bytes | bytearray | memoryview) or not is_folder(source):
        return {0: Path(models[0].path).stem}
    # A model's place has no suffix, so for a path that is itself a model it lies beside that path.
    return {index: store.folder(source).name_of(model.place).removeprefix("../") for index, model in enumerate(models)}


def _compiled_pairs(old: Sequence[File[Any]], new: Sequence[File[Any]]) -> Iterator[_Pair]:
    """Pair the compiled programs. A model that is compiled for several chips has several, which pair by name."""
    if len(old) == len(new) == 1:
        yield "", old[0], new[0]
    elif old and new:
        ours, theirs = (_by_tail(side) for side in (old, new))
        yield from ((name, ours.get(name), theirs.get(name)) for name in ours | theirs)


def _by_tail(files: Sequence[File[Any]]) -> dict[str, File[Any]]:
    """The files by the shortest ends of their paths that tell them apart."""
    paths = [Path(file.path or "").parts for file in files]
    depth = next(n for n in range(1, max(map(len, paths)) + 1) if len({path[-n:] for path in paths}) == len(paths))
    return {"/".join(path[-depth:]): file for path, file in zip(paths, files, strict=True)}
