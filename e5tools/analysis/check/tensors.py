"""The rule that E5 and HWX share: a tensor's strides against its size."""

from __future__ import annotations

from collections.abc import Iterator

from e5tools.analysis.padding import Laid, padding_of
from e5tools.text import shape_text

ERROR, WARNING, INFO = "error", "warning", "info"
Fault = tuple[str, str]
"""A severity and a message."""


def tensor_faults(name: str, tensor: Laid) -> Iterator[Fault]:
    if tensor.shape is None or tensor.strides is None or tensor.size is None:
        return
    layout = f"shape {shape_text(tensor.shape[:16])} with strides {shape_text(tensor.strides[:16])}"
    if len(tensor.shape) != len(tensor.strides):
        yield ERROR, f"{name} has {len(tensor.shape)} extents but {len(tensor.strides)} strides"
    elif padding := padding_of(tensor):
        if padding.reach > tensor.size:
            yield ERROR, f"{name}: {layout} needs {padding.reach} bytes, but its size is {tensor.size}"
        elif padding.overlaps:
            # A stride of 0 repeats an element, which a runtime may do on purpose.
            yield WARNING if 0 in tensor.strides else ERROR, f"{name}: {layout} makes its elements overlap"
    elif all(tensor.shape):
        last = sum((extent - 1) * abs(stride) for extent, stride in zip(tensor.shape, tensor.strides, strict=True))
        if last >= tensor.size:
            yield ERROR, f"{name}: {layout} needs over {last} bytes, but its size is {tensor.size}"
