"""The MIL of one model, which lies in one file or in a file for each member of a compiled pipeline."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

from e5tools.commands.simulate.pipeline import joined
from e5tools.core.errors import E5Error, naming
from e5tools.core.files import is_file
from e5tools.kinds.mil import MilFile
from e5tools.kinds.mil.evaluation import weights_of
from e5tools.mil.description import PIPELINE, Description, Feature
from e5tools.mil.graph import Graph
from e5tools.mil.operations.compression import Locator
from e5tools.mil.program import Function


@dataclass(frozen=True)
class Source:
    path: str
    files: Sequence[MilFile]
    functions: Mapping[str, Function]
    """Those of a pipeline come in its order, with names such as `model0/main`."""
    description: Description | None
    is_pipeline: bool
    other_members: Sequence[str]
    """A message for each member of a pipeline that is not an ML program."""

    def features(self, function: str) -> Sequence[Feature]:
        return self.description.functions.get(function, ()) if self.description else ()

    def graph(self, name: str | None) -> Graph:
        """The named function, or else what Core ML runs by default."""
        listed = ", ".join(self.functions)[:400] or "none"
        default = self.description.default_function if self.description else "main"
        with naming(self.path):
            if self.is_pipeline and name in (None, default):
                for other in self.other_members:
                    raise E5Error(f"{other}, which cannot be evaluated; run another member with --function: {listed}")
                return joined(
                    self.functions, [item.name for item in self.features(default) if item.direction == "output"]
                )
            if name is None:
                if default not in self.functions and len(self.functions) != 1:
                    raise E5Error(f"no function is the default; choose one with --function: {listed}")
                name = default if default in self.functions else next(iter(self.functions))
            if name not in self.functions:
                raise E5Error(f"expected one of the functions {listed}, found {name[:40]!r}")
            return Graph(self.functions[name])

    def weights(self) -> Locator:
        if len(self.files) == 1:
            return weights_of(self.files[0])
        # Two members may write the same path for different files, so each reference is known by its identity.
        members = [(file, weights_of(file)) for file in self.files]
        locators = {id(blob): locate for file, locate in members for _, _, blob in file.program.blobs()}
        return lambda value: locators[id(value.literal)](value)


def file_source(file: MilFile) -> Source:
    program, description = file.program, file.description
    functions = {function.name: function for function in program.functions}
    is_pipeline = description is not None and description.model_type == PIPELINE
    return Source(file.path or "", [file], functions, description, is_pipeline, program.other_members)


def compiled_pipeline_source(folder: Path, files: Sequence[MilFile]) -> Source:
    """Core ML's compiler puts the members of a pipeline into the folders `model0`, `model1` and so on."""
    members = {Path(file.path or "").parent.relative_to(folder).as_posix(): file for file in files}
    order = sorted(members, key=lambda name: [(len(part), part) for part in name.split("/")])
    functions = {
        (name := f"{member}/{function.name}"): replace(function, name=name)
        for member in order
        for function in members[member].program.functions
    }
    places = (place.relative_to(folder).as_posix() for place in sorted(folder.glob("**/model[0-9]*/")))
    others = [name for name in places if not any(f"{member}/".startswith(f"{name}/") for member in members)]
    metadata = folder / "metadata.json"
    description = files[0].store.file(metadata).description if is_file(metadata) else None
    messages = [f"the pipeline's member {name} is not an ML program" for name in others]
    return Source(str(folder), files, functions, description, True, messages)
