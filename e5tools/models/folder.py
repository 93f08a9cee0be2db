"""One walk of a folder: its files, its programs, its models, and what was passed over."""

from __future__ import annotations

import functools
import os
from collections import Counter
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import Any

from e5tools.core.errors import E5Error, FormatError
from e5tools.core.files import CACHE_FOLDER, StrPath, absolute, is_folder, os_error
from e5tools.kinds import KINDS
from e5tools.kinds.file import File, Opener
from e5tools.kinds.mil import PackageFile
from e5tools.models.model import Model, group_models

ARCHIVE_SUFFIXES = (".zip", ".ipa", ".tar.gz", ".tgz", ".tar")
# Links that lead to each other's folders make a small tree stand for a huge one.
_MAX_LINKS_TO_A_FOLDER = 64
_SHOWN_PASSED_OVER, _SHOWN_NAMES = 10, 8
_PACKAGE = ".mlpackage"
_MODEL_SUFFIXES = (_PACKAGE, ".mlmodelc", ".mlmodel", ".bundle", ".e5", ".hwx", ".mil")


def _is_package(folder: Path, entries: list[os.DirEntry[str]], is_top: bool) -> bool:
    """Whether a folder is a Core ML package, by its name or, if it was renamed, by its content."""
    name = absolute(folder).name if is_top else folder.name
    has_manifest = any(entry.name == "Manifest.json" for entry in entries)
    if has_manifest and is_folder(folder / "Data/com.apple.CoreML"):
        return True
    # A zip file unpacks to a folder of its own name, with the package inside. `__MACOSX` has only litter.
    inner = [entry.name for entry in entries if is_folder(entry.path)]
    is_wrapper = (bool(inner) and "Data" not in inner and not has_manifest) or "__MACOSX" in folder.parts
    return name.lower().endswith(_PACKAGE) and not is_wrapper


def _is_blob_store(folder: Path) -> bool:
    """Whether a Hugging Face cache keeps its files' content here. The links in its snapshots give them their names."""
    if folder.name != "blobs":
        return False
    is_repository = "--" in absolute(folder).parent.name and is_folder(folder.with_name("snapshots"))
    return is_repository or (folder / ".huggingface-shared-blobs").exists()


class Folder:
    """The walk follows links, since a user made them, but no loops. It also enters archives that hold models.

    `enter` gives the folder into which such an archive was unpacked, and None for any other archive.
    """

    def __init__(self, store: Opener, path: str, enter: Callable[[str], str | None]) -> None:
        self.store, self._enter = store, enter
        self.path = Path(path)
        self.files: list[Path] = []
        """The regular files below it. Each folder's own files come first, in the order of their names."""
        self.passed_over: list[tuple[Path, str]] = []
        """What was not read, with the reason."""
        self._archives: dict[Path, Path] = {}
        """The path of each archive that was entered, by the folder that it was unpacked into."""
        self._packages: list[Path] = []
        self._compiled_models: list[Path] = []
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
            elif folder.suffix.lower() == ".mlmodelc" and "__MACOSX" not in folder.parts and folder is not self.path:
                self._compiled_models.append(folder)
            below = [self._visit(folder / entry.name, entry, left) for entry in entries]
            pending += filter(None, reversed(below))

    def _visit(self, path: Path, entry: os.DirEntry[str], left: tuple[str, ...]) -> tuple[Path, tuple[str, ...]] | None:
        """Record one entry, and return it if it is to be entered. `left` are the folders left by links so far."""
        try:
            if entry.is_file():
                if entry.name.lower().endswith(ARCHIVE_SUFFIXES) and (unpacked := self._enter(str(path))):
                    self._archives[Path(unpacked)] = path
                    return Path(unpacked), left
                self.files.append(path)
                return None
            leads_on = entry.is_dir()
        except OSError:  # links that lead to each other
            leads_on = False
        if not entry.is_symlink():
            if leads_on:
                return None if _is_blob_store(path) else (path, left)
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
        return [*said, f"and {more:,} more in {self.path} were not read"] if more else said

    def name_of(self, path: StrPath | None) -> str:
        """The path of a file from this folder. A member of an archive is named as if the archive were a folder."""
        place = Path(path or "")
        for unpacked, archive in reversed(self._archives.items()):
            if place.is_relative_to(unpacked):
                place = archive / place.relative_to(unpacked)
        return Path(os.path.relpath(place, self.path)).as_posix()

    @functools.cached_property
    def programs(self) -> list[File[Any]]:
        """Its E5, HWX and MIL files, in the order of `KINDS`."""
        files = [*map(self.store.file, self.files)]
        for path, file in zip(self.files, files, strict=True):
            is_unread = file.is_lfs_pointer or not isinstance(file.problem, FormatError)
            if file.problem and not file.is_program and is_unread:
                self.passed_over.append((path, file.problem.detail))
        programs = [file for file in files if file.is_program]
        for package in self._packages:
            programs = self._with_root_model(package, programs)
        return sorted(programs, key=lambda file: KINDS.index(type(file)))

    def _with_root_model(self, package: Path, programs: list[File[Any]]) -> list[File[Any]]:
        """Keep only the model that a package's manifest names. If that fails, a file with the error takes its place."""
        from e5tools.mil.package.manifest import root_model

        try:
            root = self.store.file(root_model(package, lambda path: self.store.file(path).data))
            if not isinstance(root, PackageFile):
                raise root.not_one_of("a Core ML model in the package")
        except E5Error as error:
            root = PackageFile(self.store, str(package), "name", error)
            programs = [*programs, root]
        below = self.store.files_below(package) if package != self.path else self.files
        others = {file: path for path in below if isinstance(file := self.store.file(path), PackageFile)}
        others.pop(root, None)
        if not root.problem:
            self.passed_over += [(path, "the package's manifest names another model") for path in others.values()]
        return [file for file in programs if file not in others]

    @functools.cached_property
    def models(self) -> list[Model]:
        """Every model below it, with those that cannot be read. Compiled ones come first."""
        programs = dict.fromkeys(self.programs)
        others = [file for file in map(self.store.file, self.files) if file not in programs]
        return group_models(self.path, list(programs), others, self._compiled_models)

    @property
    def dead_links(self) -> list[E5Error]:
        """An error for each link that has a model's name and leads nowhere. A gate does not pass a folder with one."""
        named = (item for item in self.passed_over if item[0].suffix.lower() in _MODEL_SUFFIXES)
        return [E5Error(reason, path=str(path)) for path, reason in named if not path.exists()]

    def some_models(self) -> list[Model]:
        """Its models. A folder without any is an error."""
        if not self.models:
            raise E5Error("; ".join(["this folder holds no E5, HWX or MIL file", *self.warnings]), path=str(self.path))
        return self.models

    @property
    def compiled(self) -> list[File[Any]]:
        """The compiled programs of all its models."""
        return [file for model in self.models for file in model.compiled]

    def only_model(self) -> Model:
        """The one model in the folder. If there are several, the error lists them."""
        first, *others = self.some_models()
        if others and not (len(others) == 1 and _is_source_of(others[0], first)):
            raise self._too_many("model", "models", [_short(model) for model in self.models])
        return first

    def main(self) -> File[Any]:
        """The one program that the folder stands for."""
        model = self.only_model()
        if model.problem and not model.mains:
            raise model.problem
        if len(mains := model.mains) > 1:
            raise self._too_many("program", f"{mains[0].kind.upper()} files", [file.path or "" for file in mains])
        return mains[0]

    def _too_many(self, wanted: str, found: str, paths: list[str]) -> E5Error:
        names = [*map(self.name_of, paths[:_SHOWN_NAMES]), *(["..."] if paths[_SHOWN_NAMES:] else [])]
        return E5Error(
            f"expected one {wanted}, found {len(paths):,} {found} ({', '.join(names)}); name one", path=str(self.path)
        )


def _short(model: Model) -> str:
    """The outermost folder that holds only this model's program, or else that file."""
    path = Path(model.path)
    owners = (
        folder for folder in reversed(path.parents) if folder.suffix in _MODEL_SUFFIXES or folder.name == CACHE_FOLDER
    )
    return str(next((folder for folder in owners if absolute(folder).is_relative_to(model.place.parent)), path))


def _is_source_of(source: Model, compiled: Model) -> bool:
    """Whether a source that lies apart from a compiled program has the same ports, and so may be the same model."""
    if source.compiled or not source.sources or compiled.sources or not compiled.compiled:
        return False

    def ports(file: File[Any]) -> set[tuple[str, tuple[int | None, ...]]]:
        found = (item for signature in file.signatures().values() for item in signature.ports.items())
        return {
            (name.removesuffix("@output"), tuple(n for n in port.shape or () if n != 1)) for (_, name), port in found
        }

    with suppress(E5Error):
        return ports(source.sources[0]) == ports(compiled.compiled[0])
    return False
