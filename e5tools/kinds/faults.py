"""What a rule of `check` finds, and the rule that E5 and HWX share: a tensor's strides against its size."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from typing import NamedTuple

from e5tools.core.standing import TESTED
from e5tools.core.text import shape_text
from e5tools.kinds.padding import TensorLayout, padding_of

ERROR, WARNING, INFO = "error", "warning", "info"


class Fault(NamedTuple):
    severity: str
    """The severity that it has if the facts behind it hold. `check` makes no error of one that rests on a guess."""
    message: str
    standing: str = TESTED
    """The standing of the weakest fact behind it."""
    unreadable: str | None = None
    """The path of a file that could not be checked at all."""
    undecided: bool = False
    """Whether it names a part that could not be judged, so that the check cannot pass."""
    is_damage: bool = False
    """Whether it says that a file is not what it should be at all, as after a failed download."""


class Checking(NamedTuple):
    """What the rules of `check` are told about a file's surroundings."""

    whole: bool
    """Whether the file came with its folder, so that the files that it names should be there."""
    was_omitted: Callable[[str], bool]
    """Says whether `cache pull` left out the file that the program names by this path."""


def tensor_faults(name: str, tensor: TensorLayout, standing: str) -> Iterator[Fault]:
    if tensor.shape is None or tensor.strides is None or tensor.size is None:
        return
    layout = f"shape {shape_text(tensor.shape[:16])} with strides {shape_text(tensor.strides[:16])}"
    if len(tensor.shape) != len(tensor.strides):
        yield Fault(ERROR, f"{name} has {len(tensor.shape)} extents but {len(tensor.strides)} strides", standing)
    elif (padding := padding_of(tensor)) is None:
        yield Fault(INFO, f"{name}: its strides are not checked, as its element type or an extent is unknown", standing)
    elif padding.reach > tensor.size:
        yield Fault(ERROR, f"{name}: {layout} needs {padding.reach} bytes, but its size is {tensor.size}", standing)
    elif padding.overlaps:
        # A stride of 0 repeats an element, which a runtime may do on purpose.
        yield Fault(WARNING if 0 in tensor.strides else ERROR, f"{name}: {layout} makes its elements overlap", standing)
