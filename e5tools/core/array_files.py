"""Reads `.npy` and `.npz` files, and writes named arrays to an `.npz` or a `.safetensors` file one at a time.

The writers of numpy and safetensors take all the arrays at once, which a large model's weights would not allow.
"""

from __future__ import annotations

import json
import math
import os
import re
import zipfile
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from pathlib import Path
from typing import IO, Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from e5tools.core.errors import E5Error, FormatError, LimitError
from e5tools.core.files import MIB, Buffer, Progress, StrPath, no_progress, open_regular
from e5tools.core.outputs import OutputKind, check_output, replacing
from e5tools.core.text import shape_text, size_text

# Each file is marked, so that a later run can tell it from the user's own arrays and from a model's checkpoint.
_NPZ_MARK = b"written by e5tools"
_MOST_UNPACKED = 4_000_000_000
_METADATA = {"__metadata__": {"written_by": "e5tools"}}
_SAFETENSORS_MARK = json.dumps(_METADATA, separators=(",", ":"))[:-1].encode()


def _is_ours(data: Buffer) -> bool:
    return data[-len(_NPZ_MARK) :] == _NPZ_MARK or data[8 : 8 + len(_SAFETENSORS_MARK)] == _SAFETENSORS_MARK


ARRAY_FILE = OutputKind("a file of arrays that e5tools wrote", _is_ours)


class NamedArray(NamedTuple):
    name: str
    dtype: np.dtype[Any]
    shape: tuple[int | None, ...]
    read: Callable[[], NDArray[Any]]


def read_array(path: StrPath) -> NDArray[Any]:
    """Map a `.npy` file, so that its header cannot ask for more memory than the file has. Nothing is unpickled."""
    with open_regular(path):
        try:
            return np.asarray(np.lib.format.open_memmap(path, "r"))
        except Exception as error:  # numpy's parser of the header raises many kinds.
            raise FormatError(f"expected a .npy file of numbers: {str(error)[:120]}") from None


def read_arrays(path: StrPath) -> dict[str, NDArray[Any]]:
    """Read all the arrays of an `.npz` file."""
    with open_regular(path) as (_, size):
        try:
            with zipfile.ZipFile(path) as archive:
                if (total := sum(member.file_size for member in archive.infolist())) > size + _MOST_UNPACKED:
                    raise LimitError(f"it unpacks to {size_text(total)}, over the limit of {size_text(_MOST_UNPACKED)}")
                names = archive.namelist()
                return {name.removesuffix(".npy"): np.lib.format.read_array(archive.open(name)) for name in names}
        except E5Error:
            raise
        except Exception as error:  # zipfile and numpy raise many kinds.
            raise FormatError(f"expected an .npz file of numbers: {str(error)[:120]}") from None


def check_array_file(output: StrPath, inputs: Iterable[StrPath | None] = ()) -> None:
    """Raise unless arrays may be written to this path."""
    check_output(output, ARRAY_FILE, inputs)
    if Path(output).suffix.lower() not in _WRITERS:
        raise E5Error(f"expected a name that ends in {' or '.join(_WRITERS)}", path=os.fspath(output))


def save_arrays(output: StrPath, arrays: Mapping[str, NDArray[Any]], inputs: Iterable[StrPath | None] = ()) -> None:
    """Write arrays that are already in memory."""
    named = [NamedArray(name, array.dtype, array.shape, array.view) for name, array in arrays.items()]
    write_arrays(output, named, inputs)


def write_arrays(
    output: StrPath,
    arrays: Sequence[NamedArray],
    inputs: Iterable[StrPath | None] = (),
    progress: Progress | None = None,
) -> None:
    check_array_file(output, inputs)
    write = _WRITERS[Path(output).suffix.lower()]
    for array in arrays:
        if not _is_safe_member(array.name):
            raise E5Error(f"the name {array.name} is not safe in an archive, so nothing was written")
        if write is _safetensors and (array.name in _METADATA or array.dtype.kind not in "biuf"):
            raise E5Error(f"safetensors cannot hold the array {array.name}; write an .npz")
    progress = progress or no_progress
    progress(0, len(arrays))
    with replacing(output) as stream:
        for done, _ in enumerate(write(stream, arrays), 1):
            progress(done, len(arrays))


def _is_safe_member(name: str) -> bool:
    """Whether the name stays inside the folder in which the archive is unpacked, on any system."""
    parts = re.split(r"[/\\]", name)
    return name.isprintable() and not {"", ".."} & set(parts) and not re.match("[A-Za-z]:", name)


def _write_values(stream: IO[bytes], array: NamedArray) -> None:
    values = array.read()
    if values.shape != array.shape:
        found = f"expected the shape {shape_text(array.shape)}, found {shape_text(values.shape)}"
        raise FormatError(found, field=array.name)
    raw = np.ascontiguousarray(values, array.dtype.newbyteorder("<")).reshape(-1).view(np.uint8)
    for at in range(0, raw.size, MIB):
        stream.write(raw[at : at + MIB].data)


def _npz(stream: IO[bytes], arrays: Sequence[NamedArray]) -> Iterator[None]:
    with zipfile.ZipFile(stream, "w") as archive:
        archive.comment = _NPZ_MARK
        for array in arrays:
            with archive.open(zipfile.ZipInfo(f"{array.name}.npy"), "w", force_zip64=True) as member:
                header = {"descr": array.dtype.newbyteorder("<").str, "fortran_order": False, "shape": array.shape}
                np.lib.format.write_array_header_1_0(member, header)
                _write_values(member, array)
            yield


def _safetensors(stream: IO[bytes], arrays: Sequence[NamedArray]) -> Iterator[None]:
    # The format allows no gaps, so the widest types go first and every tensor is aligned.
    ordered = sorted(arrays, key=lambda array: -array.dtype.itemsize)
    entries: dict[str, object] = {**_METADATA}
    at = 0
    for name, dtype, shape, _ in ordered:
        end = at + math.prod(extent or 0 for extent in shape) * dtype.itemsize
        code = "BOOL" if dtype.kind == "b" else f"{dtype.kind.upper()}{8 * dtype.itemsize}"
        entries[name] = {"dtype": code, "shape": shape, "data_offsets": (at, end)}
        at = end
    header = json.dumps(entries, separators=(",", ":")).encode()
    header += b" " * (-len(header) % 8)
    stream.write(len(header).to_bytes(8, "little") + header)
    for array in ordered:
        _write_values(stream, array)
        yield


_WRITERS = {".npz": _npz, ".safetensors": _safetensors}
