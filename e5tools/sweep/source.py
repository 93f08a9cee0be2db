"""The compiler's input for one case: MIL text and the weight files that it names."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Protocol

from e5tools.mil.model import Shape
from e5tools.sweep.weights import Weight, write_weights

MIL_NAME = "model.mil"
MODEL_PATH = "@model_path/"
"""How MIL names the folder that it lies in."""

Params = Mapping[str, int]


@dataclass(frozen=True)
class Source:
    text: str
    weights: Mapping[str, Sequence[Weight]]
    """By the file's path from the folder of the MIL."""
    shapes: Sequence[Shape]
    """Of its tensors, to hold against the Neural Engine's limits."""

    @property
    def file_sizes(self) -> dict[str, int]:
        return {MIL_NAME: len(self.text.encode())} | {name: items[-1].end for name, items in self.weights.items()}

    def write(self, folder: Path, seed: int) -> None:
        (folder / MIL_NAME).write_bytes(self.text.encode())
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
