"""Writes tensors to an `.npz` or a `.safetensors` file, with only one in memory at a time.

numpy's and safetensors' own writers take all the arrays at once.
"""

from __future__ import annotations

import json
import math
import os
import zipfile
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path
from typing import IO

import numpy as np

from e5tools.analysis.stored import StoredTensor
from e5tools.errors import E5Error, FormatError
from e5tools.files import MIB, StrPath, replacing
from e5tools.mil.dtypes import array_type
from e5tools.text import shape_text

Progress = Callable[[int, int | None], None]


def write_tensors(tensors: Sequence[StoredTensor], output: StrPath, progress: Progress) -> None:
    write = _WRITERS.get(Path(output).suffix.lower())
    if write is None:
        raise E5Error(f"expected a name that ends in {' or '.join(_WRITERS)}", path=os.fspath(output))
    for tensor in tensors:
        if tensor.problem:
            raise tensor.problem
        # A name in an .npz becomes a path when the archive is unpacked.
        if {"", ".."} & set(tensor.name.replace("\\", "/").split("/")) or not tensor.name.isprintable():
            raise E5Error(f"the name {tensor.name} is not safe in an archive; leave it out with --name")
        if tensor.name == "__metadata__" and write is _safetensors:
            raise E5Error("safetensors reserves the name __metadata__; leave it out with --name, or write .npz")
    progress(0, len(tensors))
    with replacing(output) as stream:
        for done, _ in enumerate(write(stream, tensors), 1):
            progress(done, len(tensors))


def _dtype(tensor: StoredTensor) -> np.dtype[np.generic]:
    return np.dtype(array_type(tensor.dtype or "")).newbyteorder("<")


def _write_values(stream: IO[bytes], tensor: StoredTensor) -> None:
    array = tensor.read()
    if array.shape != tensor.shape:
        found = f"expected the shape {shape_text(tensor.shape)}, found {shape_text(array.shape)}"
        raise FormatError(found, field=tensor.name)
    raw = np.ascontiguousarray(array, _dtype(tensor)).reshape(-1).view(np.uint8)
    for at in range(0, raw.size, MIB):
        stream.write(raw[at : at + MIB].data)


def _npz(stream: IO[bytes], tensors: Sequence[StoredTensor]) -> Iterator[None]:
    with zipfile.ZipFile(stream, "w") as archive:
        for tensor in tensors:
            with archive.open(zipfile.ZipInfo(f"{tensor.name}.npy"), "w", force_zip64=True) as member:
                header = {"descr": _dtype(tensor).str, "fortran_order": False, "shape": tensor.shape}
                np.lib.format.write_array_header_1_0(member, header)
                _write_values(member, tensor)
            yield


def _safetensors(stream: IO[bytes], tensors: Sequence[StoredTensor]) -> Iterator[None]:
    # The format allows no gaps, so the widest types go first and every tensor is aligned.
    ordered = sorted(tensors, key=lambda tensor: -_dtype(tensor).itemsize)
    entries, at = {}, 0
    for tensor in ordered:
        dtype = _dtype(tensor)
        end = at + math.prod(extent or 0 for extent in tensor.shape) * dtype.itemsize
        code = "BOOL" if dtype.kind == "b" else f"{dtype.kind.upper()}{8 * dtype.itemsize}"
        entries[tensor.name] = {"dtype": code, "shape": tensor.shape, "data_offsets": (at, end)}
        at = end
    header = json.dumps(entries, separators=(",", ":")).encode()
    header += b" " * (-len(header) % 8)
    stream.write(len(header).to_bytes(8, "little") + header)
    for tensor in ordered:
        _write_values(stream, tensor)
        yield


_WRITERS = {".npz": _npz, ".safetensors": _safetensors}
