"""`check --values`: the tensors that hold NaN or infinity."""

from __future__ import annotations

from collections.abc import Iterator
from typing import Any

import numpy as np

from e5tools.analysis.faults import ERROR, INFO, WARNING, Fault
from e5tools.analysis.stored import RAW, StoredTensor, Unavailable
from e5tools.analysis.weights import stored_tensors
from e5tools.errors import E5Error, FormatError
from e5tools.mil.arrays import TILE, runs
from e5tools.mil.dtypes import FLOATS
from e5tools.store.file import File
from e5tools.text import count, shape_text


def value_faults(file: File[Any]) -> Iterator[Fault]:
    found = stored_tensors(file)
    if found is None:
        yield Fault(INFO, f"no values are checked: {file.title} holds no weights")
        return
    # A few infinities that are written out in a program are bounds or masks more often than not.
    for severity, tensors in ((ERROR, found.tensors), (WARNING, found.small)):
        for tensor in tensors:
            try:
                yield from _faults(tensor, severity)
            except Unavailable as error:
                yield Fault(ERROR, error.detail, unreadable=error.path or file.path)
            except E5Error as error:
                worst = severity if isinstance(error, FormatError) else WARNING
                yield Fault(worst, f"the values of {tensor.name} are not checked: {error.detail}", tensor.standing)


def _faults(tensor: StoredTensor, severity: str) -> Iterator[Fault]:
    if tensor.problem:
        raise tensor.problem
    if tensor.encoding == RAW:
        yield Fault(WARNING, f"the values of {tensor.name} are not checked: {tensor.note}")
    if tensor.dtype not in FLOATS:
        return
    array, nans, infinities, first = tensor.read(), 0, 0, None
    for index, values in enumerate(runs(array)):
        if not (finite := np.isfinite(values)).all():
            nans += int(np.count_nonzero(np.isnan(values)))
            infinities += int(np.count_nonzero(np.isinf(values)))
            first = index * TILE + int(finite.argmin()) if first is None else first
    if first is not None:
        held = " and ".join(f"{n:,} {word}" for n, word in ((nans, "NaN"), (infinities, "infinity")) if n)
        place = shape_text(map(int, np.unravel_index(first, array.shape)))
        message = f"{tensor.name} holds {held} among {count(array.size, 'value')}, the first at {place}"
        yield Fault(severity, message, tensor.standing)
