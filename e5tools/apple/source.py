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
"""Whole numbers by name; and for the hwx backend, the name of a chip as `target`."""
TARGET = "target"


@dataclass(frozen=True)
class Source:
    text: str
    """Empty only for a Core ML model that has no MIL."""
    weights: Mapping[str, Sequence[Weight]]
    """By the file's path from the folder of the MIL."""
    copied: Mapping[str, Path] = EMPTY
    """The weight files of a user's model, by the same kind of path."""
    compiled_model: Path | None = None
    """The `.mlmodelc` that it is from."""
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
        """What tells it from any other family, for `corpus.json`."""

    @property
    def defaults(self) -> Mapping[str, int | None]:
        """Its parameters in order, each with the value that it has unless given; None if it must be given."""

    def source(self, params: Params) -> Source: ...
