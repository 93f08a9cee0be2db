"""`check --values` reads the weights and finds those that hold NaN or infinity."""

from __future__ import annotations

from collections.abc import Iterator
from typing import Any

import numpy as np

from e5tools.core.errors import E5Error, FormatError
from e5tools.core.standing import is_certain
from e5tools.core.text import count, shape_text
from e5tools.kinds.faults import ERROR, INFO, WARNING, Fault
from e5tools.kinds.file import File
from e5tools.kinds.mil import MilFile
from e5tools.kinds.stored import RAW, StoredTensor, Unavailable
from e5tools.mil.arrays import TILE, runs
from e5tools.mil.dtypes import FLOATS
from e5tools.mil.program import MilProgram, Value
from e5tools.models.model import Model


def value_faults(file: File[Any], model: Model) -> Iterator[Fault]:
    found = file.tensors
    if found is None:
        is_open = not any(other.tensors for other in model.programs)
        message = f"no values are checked: {file.title} holds no weights"
        yield Fault(WARNING if is_open else INFO, message, undecided=is_open)
        return
    # An infinity in a small literal is usually a bound or a mask, so it gets only a warning.
    for severity, tensors in ((ERROR, found.tensors), (WARNING, found.small)):
        for tensor in tensors:
            try:
                yield from _faults(tensor, severity)
            except Unavailable as error:
                yield Fault(ERROR, error.detail, unreadable=error.path or file.path)
            except E5Error as error:
                worst = severity if isinstance(error, FormatError) else WARNING
                message = f"the values of {tensor.name} are not checked: {error.detail}"
                yield Fault(worst, message, tensor.standing, undecided=True)
    if isinstance(file, MilFile):
        yield from _scalar_faults(file.program)


def _scalar_faults(program: MilProgram) -> Iterator[Fault]:
    for operation in (item for function in program.functions for item in function.all_operations()):
        for operand in operation.operands():
            is_scalar = isinstance(operand, Value) and operand.type.shape == () and operand.type.dtype in FLOATS
            if is_scalar and isinstance(operand, Value) and operand.literal != operand.literal:
                name = operation.outputs[0].name if operation.outputs else operation.kind
                yield Fault(ERROR, f"line {operation.line}: {name} holds or takes a scalar that is NaN")


def _faults(tensor: StoredTensor, severity: str) -> Iterator[Fault]:
    if tensor.problem:
        raise tensor.problem
    if tensor.encoding == RAW:
        yield Fault(WARNING, f"the values of {tensor.name} are not checked: {tensor.note}", undecided=True)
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
        yield Fault(
            ERROR if nans else severity,
            message,
            tensor.standing,
            undecided=bool(nans) and not is_certain(tensor.standing),
        )
