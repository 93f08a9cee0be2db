"""`Model`: one model in all the forms that were found together. A path holds any number of them."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from e5tools.core.errors import E5Error
from e5tools.core.files import absolute
from e5tools.kinds.e5 import E5File
from e5tools.kinds.file import File
from e5tools.kinds.mil import MilFile, PackageFile
from e5tools.kinds.older import MetadataFile
from e5tools.kinds.strangers import MPS_GRAPH, MPS_GRAPH_SUFFIX
from e5tools.models.sources import own_folders

_CONTAINERS = (".mlmodelc", ".mlpackage")
# Only a compiled model has one of these: Core ML's header, and the companions of an E5.
_COMPILED_PARTS = ("coremldata.bin", "model.anehash", "bnns_program.bnnsir")
_DEPTH = 6


@dataclass
class Model:
    """The forms of a model are found together if they lie in one folder, or side by side under one name."""

    place: Path
    """Where it lies, without a suffix: `a/Net` for both `a/Net.mlpackage` and `a/Net.mlmodelc`."""
    compiled: list[File[Any]] = field(default_factory=list)
    """Its E5 for each chip, or its HWX."""
    parts: list[File[Any]] = field(default_factory=list)
    """The HWX files inside its bundles."""
    sources: list[MilFile] = field(default_factory=list)
    """Its MIL, with text before protobuf. A compiled pipeline has a text for each member."""
    reports: list[File[Any]] = field(default_factory=list)
    """The compiler's reports of where operations run, apart from an `analytics.mil` that lies beside its E5."""
    described: File[Any] | None = None
    """The file that states the ports of an older network or of a compiled pipeline."""
    problem: E5Error | None = None
    """Why some or all of what it computes cannot be read, as with an older network or a program that is lost."""

    @property
    def programs(self) -> list[File[Any]]:
        return [*self.compiled, *self.parts, *self.sources, *self.reports]

    @property
    def source_forms(self) -> list[list[MilFile]]:
        """Its sources, with the members of a compiled pipeline gathered into one form."""
        texts = [file for file in self.sources if not isinstance(file, PackageFile)]
        packages = [[file] for file in self.sources if file not in texts]
        return [texts, *packages] if texts else packages

    @property
    def mains(self) -> Sequence[File[Any]]:
        """The programs of its most compiled form. They stand for the model where a command needs only one."""
        return self.compiled or (self.source_forms[0] if self.sources else self.reports)

    @property
    def path(self) -> str:
        """A path by which the user can name it."""
        first = self.described or next(iter(self.mains), None)
        return (first.path if first else self.problem and self.problem.path) or str(self.place)

    def add(self, file: File[Any]) -> None:
        if file.source_names:
            self.compiled.append(file)
        elif isinstance(file, MilFile) and not file.is_analytics:
            self.sources.append(file)
        else:  # A file of any other kind is here only if the user named it.
            self.reports.append(file)


def lone_model(file: File[Any]) -> Model:
    """The model of a file that the user named. It has no other form, whatever lies beside it."""
    model = Model(Path(file.path or ""))
    if file.older_model:
        model.problem = E5Error(file.older_model, path=file.path)
        model.described = file if isinstance(file, PackageFile) else None
    else:
        model.add(file)
    return model


def group_models(
    top: Path, programs: Sequence[File[Any]], others: Sequence[File[Any]], compiled_models: Sequence[Path]
) -> list[Model]:
    """Group the files below the folder `top`. `programs` come in the order of the kinds, and `others` are the rest.

    Each of the `.mlmodelc` folders in `compiled_models` is a model, even if a download left nothing in it.
    """
    grouping = _Grouping(top, programs, others)
    for file in programs:
        grouping.add_program(file)
    for file in others:
        grouping.add_other(file)
    return grouping.finish(compiled_models)


class _Grouping:
    def __init__(self, top: Path, programs: Sequence[File[Any]], others: Sequence[File[Any]]) -> None:
        self._top = absolute(top)
        self._models: dict[Path, Model] = {}
        self._paths = {file: absolute(file.path or "") for file in (*programs, *others)}
        self._corpora = {path.parent for path in self._paths.values() if path.name == "corpus.json"}
        sources = (file for file in programs if isinstance(file, MilFile) and not file.is_analytics)
        self._source_places = {self.place_of(self._paths[file]) for file in sources}
        self._e5_places: dict[Path, Path] = {}
        """The place of the model of each folder that holds an E5."""
        self._lost: list[tuple[Path, File[Any]]] = []

    def _above(self, path: Path) -> Iterator[Path]:
        """The folders above a file, the nearest first, as far as the folder that was given."""
        for folder in path.parents[:_DEPTH]:
            yield folder
            if folder == self._top:
                return

    def place_of(self, path: Path) -> Path:
        for folder in self._above(path):
            if (name := folder.name.removesuffix(".bundle")).lower().endswith(_CONTAINERS):
                return folder.with_name(name).with_suffix("")
        if path.parent.name == "com.apple.CoreML" and path.parent.parent.name == "Data":  # This package was renamed.
            return path.parents[2]
        return path.with_suffix("")

    def _compiled_place(self, path: Path) -> Path:
        """A compiled program belongs with the source beside or above it, or else with the rest of its bundle."""
        if (place := self.place_of(path)) != path.with_suffix(""):
            return place
        for folder in own_folders(path, self._corpora.__contains__):
            if (place := folder / "model") in self._source_places:
                return place
        return next((folder for folder in reversed([*self._above(path)][:2]) if folder.suffix == ".bundle"), path)

    def _model(self, place: Path) -> Model:
        return self._models.setdefault(place, Model(place))

    def _e5_above(self, path: Path) -> Path | None:
        return next((self._e5_places[f] for f in self._above(path) if f in self._e5_places), None)

    def add_program(self, file: File[Any]) -> None:
        path = self._paths[file]
        if isinstance(file, MilFile) and not file.is_analytics:
            self._model(self.place_of(path)).add(file)
        elif file.kind == "hwx" and path.parent not in self._e5_places and (place := self._e5_above(path)):
            self._model(place).parts.append(file)
        else:
            self._model(place := self._compiled_place(path)).add(file)
            if isinstance(file, E5File) and (file.bundle or path.parent != self._top):
                self._e5_places[path.parent] = place

    def add_other(self, file: File[Any]) -> None:
        path = self._paths[file]
        if file.older_model:
            model = self.add_problem(self.place_of(path), E5Error(file.older_model, path=file.path))
            model.described = file if isinstance(file, PackageFile) else model.described
        elif path.name in _COMPILED_PARTS or isinstance(file, MetadataFile) or MPS_GRAPH_SUFFIX in str(path.parent):
            self._lost.append((path, file))

    def add_problem(self, place: Path, problem: E5Error) -> Model:
        model = self._model(place)
        model.problem = model.problem or problem
        return model

    def finish(self, compiled_models: Sequence[Path]) -> list[Model]:
        """Account for the parts of compiled models, now that it is known which models have a program."""
        held = {folder for file, path in self._paths.items() if file.is_program for folder in self._above(path)}
        for path, file in self._lost:
            if not isinstance(file, MetadataFile) and not self._e5_above(path):
                self._add_lost(path, file, held)
        filled = {folder for file, path in self._paths.items() if file.is_program for folder in path.parents}
        filled |= {folder for place in self._models for folder in place.parents}
        for folder in compiled_models:
            if absolute(folder) not in filled:
                problem = E5Error("this compiled model holds no E5, HWX or MIL file", path=str(folder))
                self.add_problem(absolute(folder).with_suffix(""), problem)
        for path, file in self._lost:
            model = self._models.get(self.place_of(path)) if isinstance(file, MetadataFile) else None
            is_at_top = path.parent.suffix.lower() == ".mlmodelc"
            if model and is_at_top and all(self._paths[source].parent != path.parent for source in model.sources):
                model.described = model.described or (file if model.problem or model.sources[1:] else None)
        for model in self._models.values():
            if model.compiled:  # The bundle of an older network says all that the network would.
                model.problem = None
        return list(self._models.values())

    def _add_lost(self, path: Path, file: File[Any], held: set[Path]) -> None:
        suffixes = (".mlmodelc", ".bundle") if path.name in _COMPILED_PARTS else (MPS_GRAPH_SUFFIX,)
        folder = next((folder for folder in self._above(path) if folder.suffix.lower() in suffixes), None)
        if folder is None or folder in held:
            return
        shown = Path(file.path or "")
        with suppress(IndexError):
            shown = shown.parents[path.parents.index(folder)]
        lacks = f"it has a {path.name}, but no E5, HWX or MIL file"
        message = f"this is {MPS_GRAPH}" if folder.suffix.lower() == MPS_GRAPH_SUFFIX else lacks
        self.add_problem(
            self.place_of(path) if folder.suffix == ".mlmodelc" else folder, E5Error(message, path=str(shown))
        )
