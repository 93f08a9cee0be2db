"""`weights`: the tensors that a model stores, by name, and as arrays one at a time."""

from __future__ import annotations

import math
import os
from collections.abc import Callable, Hashable, Iterable, Sequence
from dataclasses import dataclass, field, replace
from fnmatch import fnmatchcase
from typing import TYPE_CHECKING, Any

from e5tools.analysis.kinds import analysis_of
from e5tools.analysis.stored import StoredTensor, StoredTensors, Unavailable
from e5tools.errors import E5Error, FormatError, naming
from e5tools.files import StrPath, is_folder, same_file
from e5tools.frozen import NOT_IN_JSON
from e5tools.mil.dtypes import packed_size
from e5tools.store.file import File
from e5tools.store.loading import SchemaSource, Store

if TYPE_CHECKING:
    from numpy.typing import NDArray


@dataclass(frozen=True)
class Tensor:
    name: str
    dtype: str | None
    """Of the decompressed tensor, by MIL's name."""
    shape: tuple[int | None, ...]
    encoding: str
    """`dense`, `affine`, `blockwise`, `sparse` or `palette 4-bit`; for a chain, several joined by ` + `; or `raw`."""
    bits: int | None
    """Of one stored index or quantised value."""
    stored_bytes: int
    """With its scales, tables and masks."""
    used_by: tuple[str, ...]
    """Operations, each by its kind and its name."""
    standing: str
    """Of the rule by which it is decoded."""
    note: str | None
    _stored: StoredTensor = field(repr=False, compare=False, metadata=NOT_IN_JSON)

    def array(self) -> NDArray[Any]:
        """Its values, decompressed anew on each call. bf16 and fp8 come as float32, and sub-byte integers as bytes."""
        return self._stored.read()


@dataclass(frozen=True)
class EncodingTotal:
    encoding: str
    count: int
    stored_bytes: int
    """Data that several tensors share counts for the largest of them."""
    dense_bytes: int


@dataclass(frozen=True)
class Weights:
    path: str | None
    synthetic: bool
    tensors: tuple[Tensor, ...]
    """The largest first."""
    encodings: tuple[EncodingTotal, ...]
    stored_bytes: int
    errors: tuple[str, ...]
    """The damage that keeps tensors from being read."""
    warnings: tuple[str, ...]


def weights(path: StrPath, *, name: str | Iterable[str] = (), schema: SchemaSource = None) -> Weights:
    """List the tensors of MIL, an HWX or a weight file, or those that match a glob in `name`. No data is read."""
    with Store(schema) as store:
        return _listing(store, os.fspath(path), name)[0]


def export_weights(
    path: StrPath,
    output: StrPath,
    *,
    name: str | Iterable[str] = (),
    progress: Callable[[int, int | None], None] | None = None,
    schema: SchemaSource = None,
) -> Weights:
    """Write them decompressed to an `.npz` or a `.safetensors` file, whole or not at all."""
    from e5tools.analysis.export import write_tensors

    with Store(schema) as store:
        listing, inputs = _listing(store, os.fspath(path), name)
        if any(same_file(output, source) for source in inputs):
            raise E5Error("cannot write here: it is one of the model's own files", path=os.fspath(output))
        if not listing.tensors:
            raise E5Error("; ".join(["there is no tensor to write", *listing.warnings]), path=os.fspath(path))
        write_tensors([tensor._stored for tensor in listing.tensors], output, progress or (lambda done, total: None))
        return listing


def weights_of(file: File[Any]) -> Weights | None:
    """None for a kind of file that holds no weights."""
    found = stored_tensors(file)
    return _result(file.path, file.synthetic, found.tensors, found.warnings) if found else None


def stored_tensors(file: File[Any]) -> StoredTensors | None:
    with naming(file.path):
        return analysis_of(file).tensors()


def _listing(store: Store, path: str, name: str | Iterable[str]) -> tuple[Weights, list[str]]:
    """With the files that it comes from. Of a folder's programs, those of the first kind that has weights are taken."""
    files = store.programs(path)
    holders: list[tuple[File[Any], StoredTensors]] = []
    warnings = [*store.passed_over(path)]
    for file in files:
        if holders and file.kind != holders[0][0].kind:
            warnings.append(f"the weights are those of the compiled program; name {file.path} for its own")
            break
        if found := stored_tensors(file):
            holders.append((file, found))
    if not holders:
        advice = ", which holds no weights; name its .mlmodelc or its HWX" if files[0].kind == "e5" else ""
        raise files[0].not_one_of("MIL, an HWX or a weight file", advice)
    tensors: list[StoredTensor] = []
    for file, found in holders:
        prefix = f"{os.path.relpath(file.path or '', path)}:" if holders[1:] and is_folder(path) else ""
        warnings += [prefix + warning for warning in found.warnings]
        for tensor in found.tensors:
            parts = tuple(((prefix, place), size) for place, size in tensor.shared_parts)
            tensors.append(replace(tensor, name=prefix + tensor.name, shared_parts=parts))
    if globs := [name] if isinstance(name, str) else list(name):
        matches = {glob: {t.name for t in tensors if t.name == glob or fnmatchcase(t.name, glob)} for glob in globs}
        warnings += [f"none of {len(tensors):,} names matches {glob}" for glob in globs if not matches[glob]]
        wanted = set[str]().union(*matches.values())
        tensors = [tensor for tensor in tensors if tensor.name in wanted]
    inputs = [source for file, found in holders for source in (file.path or "", *found.extents)]
    return _result(path, any(file.synthetic for file, _ in holders), tensors, warnings), inputs


def _result(path: str | None, synthetic: bool, stored: Sequence[StoredTensor], warnings: Sequence[str]) -> Weights:
    ordered = sorted(stored, key=lambda tensor: -tensor.stored_bytes)
    totals: dict[str, EncodingTotal] = {}
    counted: set[Hashable] = set()
    for tensor in ordered:
        own = tensor.stored_bytes - sum(size for place, size in tensor.shared_parts if place in counted)
        counted.update(place for place, _ in tensor.shared_parts)
        dense = packed_size(tensor.dtype, math.prod(extent or 0 for extent in tensor.shape[:64]))
        old = totals.get(tensor.encoding, EncodingTotal(tensor.encoding, 0, 0, 0))
        totals[old.encoding] = EncodingTotal(
            old.encoding, old.count + 1, old.stored_bytes + own, old.dense_bytes + dense
        )
    problems = [tensor.problem for tensor in ordered if tensor.problem]
    others = (f"values cannot be read: {problem}" for problem in problems if not isinstance(problem, FormatError))
    return Weights(
        path,
        synthetic,
        tuple(map(_public, ordered)),
        tuple(sorted(totals.values(), key=lambda total: -total.stored_bytes)),
        sum(total.stored_bytes for total in totals.values()),
        tuple(str(problem) for problem in problems if isinstance(problem, FormatError)),
        tuple(dict.fromkeys([*warnings, *others])),
    )


def _public(tensor: StoredTensor) -> Tensor:
    note = "cannot be read" if tensor.problem and not isinstance(tensor.problem, Unavailable) else tensor.note
    facts = tensor.encoding, tensor.bits, tensor.stored_bytes, tensor.used_by, tensor.standing
    return Tensor(tensor.name, tensor.dtype, tensor.shape, *facts, note, tensor)
