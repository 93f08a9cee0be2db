"""The inputs of a run: the arrays that the user gives, and seeded noise for the rest."""

from __future__ import annotations

import os
import random
from collections.abc import Mapping
from typing import Any

import numpy as np

from e5tools.apple.reference import DTYPES, Array, extents
from e5tools.core.errors import E5Error, FormatError
from e5tools.core.files import open_regular
from e5tools.core.text import shape_text
from e5tools.mil.program import Function, Variable


def make_inputs(function: Function, given: Mapping[str, Any], seed: int) -> dict[str, Array]:
    """`given` has arrays, or the paths of `.npy` files. Any other input is seeded noise."""
    if unknown := [name for name in given if all(name != port.name for port in function.inputs)]:
        names = ", ".join(port.name for port in function.inputs)
        raise E5Error(f"expected one of the inputs {names}, found {str(unknown[0])[:40]!r}")
    return {
        port.name: _fitted(port, given[port.name]) if port.name in given else _noise(port, seed)
        for port in function.inputs
    }


def _noise(port: Variable, seed: int) -> Array:
    """From -1 to 1; whole numbers are 0 or 1, which are safe as indices and masks."""
    if port.is_state:
        return np.zeros(extents(port), DTYPES[port.dtype or ""])
    generator = np.random.default_rng(random.Random(f"{seed}/{port.name}").getrandbits(64))
    values, dtype = generator.random(extents(port), np.float32), np.dtype(DTYPES[port.dtype or ""])
    return np.asarray(2 * values - 1 if dtype.kind == "f" else values >= 0.5, dtype)


def _fitted(port: Variable, given: Any) -> Array:
    path = os.fspath(given) if isinstance(given, str | os.PathLike) else None
    array, shape = np.asarray(given) if path is None else _read_npy(path), extents(port)
    if array.dtype.kind not in "biuf" or [n for n in array.shape if n != 1] != [n for n in shape if n != 1]:
        found = f"{array.dtype.name} {shape_text(array.shape)}"
        raise E5Error(f"expected numbers of the shape {shape_text(shape)} for {port.name}, found {found}", path=path)
    with np.errstate(all="ignore"):
        fitted = np.array(array, DTYPES[port.dtype or ""])
    is_float = fitted.dtype.kind == "f"
    if not np.array_equal(*((np.isfinite(fitted), np.isfinite(array)) if is_float else (fitted, array))):
        raise E5Error(f"expected values that {port.dtype} can hold for {port.name}", path=path)
    return fitted.reshape(shape)


def _read_npy(path: str) -> Array:
    with open_regular(path):
        try:  # mapped, so that a header cannot ask for more memory than the file has
            array: Array = np.lib.format.open_memmap(path, "r")
        except Exception as error:  # numpy's parser of the header raises many kinds
            raise FormatError(f"expected a .npy file of numbers: {str(error)[:120]}") from None
    return array
