"""A folder that is walked once: its files, its programs, and what was passed over."""

from __future__ import annotations

import functools
import os
from collections import Counter
from pathlib import Path
from typing import TYPE_CHECKING, Any

from e5tools.errors import E5Error, FormatError
from e5tools.files import is_folder, is_litter, os_error
from e5tools.store.companions import is_lfs_pointer
from e5tools.store.file import File
from e5tools.store.kinds import KINDS
from e5tools.store.kinds.mil import MilFile
from e5tools.store.kinds.package import PackageFile

if TYPE_CHECKING:
    from e5tools.store.loading import Store

# Links that lead to each other's folders make a small tree stand for a huge one.
_MAX_LINKS_TO_A_FOLDER = 64
_SHOWN_PASSED_OVER = 10
_PACKAGE = ".mlpackage"
_MODEL_SUFFIXES = (_PACKAGE, ".mlmodel", ".mlmodelc", ".bundle", ".e5", ".hwx", ".mil")
# What only a compiled model has: Core ML's header, and the companions of an E5.
_PARTS = ("coremldata.bin", "model.anehash", "bnns_program.bnnsir")


def list_folder(path: str) -> list[os.DirEntry[str]]:
    """By name, and without macOS's litter."""
    with os.scandir(path) as listing:
        return sorted((entry for entry in listing if not is_litter(entry.name)), key=lambda entry: entry.name)


def _is_package(folder: Path, entries: list[os.DirEntry[str]], is_top: bool) -> bool:
    """By its name, or by its content if it was renamed."""
    name = Path(os.path.abspath(folder)).name if is_top else folder.name  # noqa: PTH100 - keeps links
    has_manifest = any(entry.name == "Manifest.json" for entry in entries)
    if has_manifest and is_folder(folder / "Data/com.apple.CoreML"):
        return True
    # A zip file unpacks to a folder of its own name, with the package inside. macOS adds one of litter alone.
    is_wrapper = any(entry.name.lower().endswith(_PACKAGE) for entry in entries) or "__MACOSX" in folder.parts
    return name.lower().endswith(_PACKAGE) and not is_wrapper


class Folder:
    """Links are followed, loops aside, since a user made them. Paths that a file holds are not: see `companions`."""

    def __init__(self, store: Store, path: str) -> None:
        self.store = store
        self.path = Path(path)
        self.files: list[Path] = []
        """The regular files below it: each folder's own first, by name."""
        self.passed_over: list[tuple[Path, str]] = []
        """What is neither such a file nor a folder that was entered, with the reason."""
        self._packages: list[Path] = []
        self._links: Counter[str] = Counter()
        pending: list[tuple[Path, tuple[str, ...]]] = [(self.path, ())]
        while pending:
            folder, left = pending.pop()
            try:
                entries = store.listing(str(folder))
            except OSError as error:
                raise os_error(error, folder) from None
            if _is_package(folder, entries, is_top=folder is self.path):
                self._packages.append(folder)
            below = [self._visit(folder / entry.name, entry, left) for entry in entries]
            pending += filter(None, reversed(below))

    def _visit(self, path: Path, entry: os.DirEntry[str], left: tuple[str, ...]) -> tuple[Path, tuple[str, ...]] | None:
        """A folder to enter. `left` are the real folders that were left by a link on the way to it."""
        try:
            if entry.is_file():
                self.files.append(path)
                return None
            leads_on = entry.is_dir()
        except OSError:  # links that lead to each other
            leads_on = False
        if not entry.is_symlink():
            if leads_on:
                return path, left
            reason = "it is a pipe, a socket or a device"
        elif leads_on:
            target, left = os.path.realpath(path), (*left, os.path.realpath(path.parent))
            self._links[target] += 1
            if any(Path(folder).is_relative_to(target) for folder in left):
                reason = "it is a link to a folder above it"
            elif self._links[target] > _MAX_LINKS_TO_A_FOLDER:
                reason = f"over {_MAX_LINKS_TO_A_FOLDER} links lead to its folder"
            else:
                return path, left
        else:
            reason = "it is a link that leads to no file or folder"
        self.passed_over.append((path, reason))
        return None

    @property
    def warnings(self) -> list[str]:
        said = [f"{path} was not read: {reason}" for path, reason in self.passed_over[:_SHOWN_PASSED_OVER]]
        more = len(self.passed_over) - len(said)
        return said + [f"and {more:,} more in {self.path} were not read"] * bool(more)

    @functools.cached_property
    def programs(self) -> list[File[Any]]:
        """In the order of `KINDS`."""
        files = [*map(self.store.file, self.files)]
        for path, file in zip(self.files, files, strict=True):
            is_unread = is_lfs_pointer(file) or not isinstance(file.problem, FormatError)
            if file.problem and not file.is_program and is_unread:
                self.passed_over.append((path, file.problem.detail))
            elif file.older_model:
                self.passed_over.append((path, file.older_model))
        programs = [file for file in files if file.is_program]
        for package in self._packages:
            programs = self._with_root_model(package, programs)
        return sorted(programs, key=lambda file: KINDS.index(type(file)))

    def _with_root_model(self, package: Path, programs: list[File[Any]]) -> list[File[Any]]:
        """Of the models in a package, only the one that its manifest names counts. A damaged package stands for it."""
        from e5tools.mil.package.manifest import root_model

        try:
            root = self.store.file(root_model(package, lambda path: self.store.file(path).data))
            if not isinstance(root, PackageFile):
                raise root.not_one_of("a Core ML model in the package")
        except E5Error as error:
            root = PackageFile(self.store, str(package), "name", error)
            programs = [*programs, root]
        below = self.store.folder(package).files if package != self.path else self.files
        others = {file: path for path in below if isinstance(file := self.store.file(path), PackageFile)}
        others.pop(root, None)
        if not root.problem:
            self.passed_over += [(path, "the package's manifest names another model") for path in others.values()]
        return [file for file in programs if file not in others]

    @property
    def older_models(self) -> list[E5Error]:
        """For each Core ML model that holds no MIL, what it is; unless its compiled bundle lies beside it."""
        older = [(path, what) for path in self.files if (what := self.store.file(path).older_model)]
        bundles = {folder for file in self.compiled for folder in Path(file.path or "").parents} if older else set()
        return [E5Error(what, path=str(path)) for path, what in older if Path(f"{path.parent}.bundle") not in bundles]

    @property
    def lost_models(self) -> list[E5Error]:
        """For each model that should be here but whose program is not: a dead link, or what a purge or a copy left."""
        files = [file for file in map(self.store.file, self.files) if file.is_program or file.older_model]
        held = {folder for file in files for folder in Path(file.path or "").parents}
        lost = {
            path: reason for path, reason in self.passed_over if path.suffix in _MODEL_SUFFIXES and not path.exists()
        }
        for path in self.files:
            above = (folder for folder in path.parents if folder.suffix in (".mlmodelc", ".bundle"))
            if (
                path.name in _PARTS
                and (model := next(above, None))
                and held.isdisjoint((model, Path(f"{model}.bundle")))
            ):
                lost.setdefault(model, f"it has a {path.name}, but no E5, HWX or MIL file")
        return [E5Error(f"where this model runs cannot be told: {why}", path=str(path)) for path, why in lost.items()]

    def some_programs(self) -> list[File[Any]]:
        if not self.programs:
            if older := self.older_models:
                more = f" ({len(older) - 1:,} more models in {self.path} have none)" * (len(older) > 1)
                raise E5Error(older[0].message + more, path=older[0].path)
            reasons = ["this folder holds no E5, HWX or MIL file", *self.warnings]
            raise E5Error("; ".join(reasons), path=str(self.path))
        return self.programs

    @property
    def mains(self) -> list[File[Any]]:
        """The programs that the folder stands for: those of the first kind that it has."""
        # The compiler's report on a model stands for the folder only where the model is not there.
        programs = [file for file in self.programs if not (isinstance(file, MilFile) and file.is_analytics)]
        programs = programs or self.programs
        return [file for file in programs if type(file) is type(programs[0])]

    @property
    def compiled(self) -> list[File[Any]]:
        """Its `mains`, unless they are only source."""
        return [file for file in self.mains if file.source_names]

    def main(self) -> File[Any]:
        self.some_programs()
        first, mains = self.mains[0], self.mains
        if len(mains) > 1:
            names = ", ".join(os.path.relpath(file.path or "", self.path) for file in mains[:3])
            names += ", ..." if mains[3:] else ""
            message = f"expected one program, found {len(mains)} {first.kind.upper()} files ({names}); name one"
            raise E5Error(message, path=str(self.path))
        return first
