"""Pairs the files of two bundles or cases, whose folders are named after hashes, builds and chips."""

from __future__ import annotations

import os
import re
from collections import Counter
from collections.abc import Iterator, Mapping
from contextlib import suppress
from itertools import product
from pathlib import Path
from typing import Any, TypeVar

from e5tools.commands.diff.residue import first_difference
from e5tools.commands.diff.result import Change
from e5tools.core.errors import E5Error
from e5tools.core.files import CACHE_FOLDER, Buffer, absolute, fingerprint, is_file, is_folder
from e5tools.kinds.facts import BYTES, PROVENANCE, STRUCTURE, UNKNOWN, WEIGHTS, Facts
from e5tools.kinds.file import File
from e5tools.kinds.mil import PackageFile
from e5tools.kinds.weights import WeightsFile
from e5tools.mil.package.manifest import MANIFEST, without_ids
from e5tools.mil.parser import MAX_SIZE
from e5tools.models.folder import Folder

T = TypeVar("T")
MAIN = ""
"""The name under which a folder's only program is paired with that of the other folder."""

_VARYING = re.compile(rf"(?<={re.escape(CACHE_FOLDER)}/)[^/]+|\b[0-9A-Fa-f]{{64}}\b|[^/]+(?=\.bundle/|\.e5$)")
_SHOWN_TEXT = 200
_COMPILER_FILES = ("coremldata.bin", "metadata.json")
_XCODE_FILES = ("FeatureDescriptions.json", "Metadata.json")
# A hash can change while the weights and the E5 do not.
_ONLY_A_HASH = "which only names the Neural Engine's program: that program is not in the bundle, and was not compared"
_NO_COUNTERPART = "the other folder has several programs, so none was compared with it; name one of them"


def files_by_role(old: Folder, new: Folder) -> tuple[dict[str, File[Any]], dict[str, File[Any]]]:
    """Give each file a name that its counterpart in the other folder has too. The main program comes first."""
    ours, theirs = _unwrapped(*({path: folder.name_of(path) for path in folder.files} for folder in (old, new)))
    return _roles(old, ours), _roles(new, theirs)


def _roles(folder: Folder, names: Mapping[Path, str]) -> dict[str, File[Any]]:
    main = None
    for file in (file for model in folder.some_models() for file in model.sources):
        if file.problem and is_folder(file.path or ""):  # This stands for a damaged package.
            raise file.problem
    with suppress(E5Error):
        main = folder.main()
    home = absolute(main.path or "").parent if main else None
    manifest = home.parent.parent / MANIFEST if home and isinstance(main, PackageFile) else None

    def role(path: Path) -> str:
        if folder.store.file(path) is main:
            return MAIN
        if home in absolute(path).parents:
            return Path(os.path.relpath(path, home)).as_posix()
        return MANIFEST if absolute(path) == manifest else _VARYING.sub("*", names[path])

    roles = _unique({path: (role(path), name) for path, name in names.items()})
    return {name: folder.store.file(roles[name]) for name in sorted(roles, key=lambda name: name != MAIN)}


def by_name(old: Mapping[T, str], new: Mapping[T, str]) -> Iterator[dict[str, T]]:
    """Index each side by its paths, with hashes, builds and chips masked unless that would make two paths equal."""
    for side in _unwrapped(old, new):
        yield _unique({item: (_masked(name), name) for item, name in side.items()})


def _masked(name: str) -> str:
    return _VARYING.sub("*", f"{name}/")[:-1]


def _unwrapped(old: Mapping[T, str], new: Mapping[T, str]) -> tuple[dict[T, str], dict[T, str]]:
    """Drop the outer folders that hold all of one side, if more paths then agree with the other side's.

    An archive usually holds one folder with a name of its own, such as `release-1.2` or `Payload/Notes.app`.
    """

    def choices(names: Mapping[T, str]) -> Iterator[tuple[dict[T, str], set[str]]]:
        masked = [_VARYING.sub("*", name) for name in names.values()]
        shared = os.path.commonprefix([name.split("/")[:-1] for name in names.values()])  # noqa: RUF071 - by folder
        for depth in range(len(shared) + 1):
            shortened = {item: name.split("/", depth)[-1] for item, name in names.items()}
            yield shortened, {name.split("/", depth)[-1] for name in masked}

    ours, theirs = max(product(choices(old), choices(new)), key=lambda pair: len(pair[0][1] & pair[1][1]))
    return ours[0], theirs[0]


def _unique(names: Mapping[T, tuple[str, str]]) -> dict[str, T]:
    uses = Counter(masked for masked, _ in names.values())
    return {masked if uses[masked] == 1 else f"./{exact}": item for item, (masked, exact) in names.items()}


def opaque_change(role: str, old: File[Any] | None, new: File[Any] | None) -> Change | None:
    """Compare a file that only one side has, or that is no program, as bytes."""
    ours, theirs = (file.data if file else None for file in (old, new))
    name, note = role.rpartition("/")[2], None
    if name.endswith(".anehash"):
        category, note = UNKNOWN, _ONLY_A_HASH
    elif all(_follows_from_form(file, alone=not (old and new)) for file in (old, new) if file):
        category = PROVENANCE
    elif "weight" in name or isinstance(old or new, WeightsFile):
        category = WEIGHTS
    else:
        category = PROVENANCE if name == "net.plist" else BYTES if old and new else STRUCTURE
    if ours is None or theirs is None:
        note = _NO_COUNTERPART if role == MAIN else note
        return Change(role or "program", _describe(ours), _describe(theirs), category, note=note)
    if (at := first_difference(ours, theirs)) is None or (old and new and says_the_same(old, new)):
        return None
    return Change(role, _describe(ours), _describe(theirs), category, at, at, note=note)


def says_the_same(old: File[Any], new: File[Any]) -> bool:
    """Whether two files differ only in what an export leaves to chance: protobuf's order, or a manifest's ids."""
    with suppress(E5Error):
        if isinstance(old, PackageFile) and isinstance(new, PackageFile) and len(old.data) <= MAX_SIZE:
            from e5tools.mil.package.messages import canonical

            return len(old.data) == len(new.data) and canonical(old.data[:]) == canonical(new.data[:])
        if all(Path(file.path or "").name == MANIFEST for file in (old, new)):
            return without_ids(old.data) == without_ids(new.data)
    return False


def _follows_from_form(file: File[Any], alone: bool) -> bool:
    """Whether a file only comes with a model's form: a package's bookkeeping, or what compiling adds to one side."""
    path = Path(file.path or "").absolute()
    if path.name == "Manifest.json":
        return is_folder(path.parent / "Data/com.apple.CoreML")
    if path.parent.name == "com.apple.CoreML":
        return path.name in _XCODE_FILES
    model = path.parent.parent if path.parent.name == "analytics" else path.parent
    return alone and path.name in _COMPILER_FILES and is_file(model / "model.mil")


def _describe(data: Buffer | None) -> str | None:
    if data is None:
        return None
    if 0 < len(data) <= _SHOWN_TEXT and data[:].isascii() and data[:].decode().isprintable():
        return data[:].decode()
    return fingerprint(data)


# Apple's compiler writes these from the model's description.
_METADATA = (".attributes.UserMetadata", ".attributes.mldb_token")


def across_forms(old: Facts, new: Facts) -> None:
    """Mark as provenance what differs only because one program is protobuf and the other is its compiled text."""
    programs = [facts.entities.get("program") for facts in (old, new)]
    if len({entity.facts[".form"].value for entity in programs if entity and ".form" in entity.facts}) < 2:
        return
    for path, entity in (*old.entities.items(), *new.entities.items()):
        # The compiler moves the description to `coremldata.bin`, and sorts a function's inputs by name.
        if path.startswith("description["):
            entity.category = PROVENANCE
        own = {"file": ".size", "program": ".version"}.get(path, ".inputs")
        for key, fact in entity.facts.items():
            if key == own or key.startswith(_METADATA):
                entity.facts[key] = fact._replace(category=PROVENANCE)
            elif key == ".opset" and fact.value == "ios26":  # texts have both names for what protobuf calls CoreML9
                entity.facts[key] = fact._replace(value="ios19")
