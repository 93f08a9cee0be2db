"""The compiler's input for one case: MIL text and the weight files that it names."""

from __future__ import annotations

import shutil
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Protocol

from e5tools.core.frozen import EMPTY
from e5tools.mil.weight_writer import Weight, write_weights

MIL_NAME = "model.mil"

Params = Mapping[str, Any]
"""The parameters of a case by name. They are integers, except that the hwx backend adds a chip as `target`."""
TARGET = "target"


@dataclass(frozen=True)
class Source:
    text: str
    """The MIL. It is empty for a pipeline, whose members each have their own."""
    weights: Mapping[str, Sequence[Weight]]
    """The weights to generate, by the path of their file from the folder of the MIL."""
    copied: Mapping[str, Path] = EMPTY
    """The weight files of a user's model, by the path to which each is copied."""
    compiled_model: Path | None = None
    """The `.mlmodelc` that the text comes from, if any."""
    target: str | None = None

    @property
    def file_sizes(self) -> dict[str, int]:
        sizes = {MIL_NAME: len(self.text.encode())} if self.text else {}
        sizes |= {name: items[-1].end for name, items in self.weights.items()}
        return sizes | {name: file.stat().st_size for name, file in self.copied.items()}

    def write(self, folder: Path, seed: int) -> None:
        if self.text:
            (folder / MIL_NAME).write_bytes(self.text.encode())
        for name, file in self.copied.items():
            (folder / name).parent.mkdir(parents=True, exist_ok=True)
            shutil.copyfile(file, folder / name)
        for name, weights in self.weights.items():
            (folder / name).parent.mkdir(parents=True, exist_ok=True)
            with (folder / name).open("wb") as stream:
                write_weights(stream, weights, f"{seed}/{name}")


class Family(Protocol):
    """A program with parameters."""

    @property
    def identity(self) -> Mapping[str, Any]:
        """The values that `corpus.json` records to tell this family from any other."""

    @property
    def defaults(self) -> Mapping[str, int | None]:
        """Its parameters in order, each with its default value, or with None if it must be given."""

    def source(self, params: Params) -> Source: ...
