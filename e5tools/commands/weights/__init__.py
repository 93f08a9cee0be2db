"""`weights`: the tensors that a model stores, by name, and as arrays one at a time."""

from __future__ import annotations

import math
import os
from collections.abc import Hashable, Iterable, Iterator, Sequence
from dataclasses import InitVar, dataclass, replace
from fnmatch import fnmatchcase
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any, ClassVar

from e5tools.core.display import Result
from e5tools.core.errors import E5Error, FormatError
from e5tools.core.files import Progress, StrPath
from e5tools.kinds.file import File
from e5tools.kinds.stored import StoredTensor, StoredTensors, Unavailable
from e5tools.mil.dtypes import array_type, packed_size
from e5tools.models.model import Model
from e5tools.models.store import SchemaSource, Store

if TYPE_CHECKING:
    from numpy.typing import NDArray


@dataclass(frozen=True)
class Tensor(Result):
    name: str
    dtype: str | None
    """The element type of the decompressed tensor, as MIL names it."""
    shape: tuple[int | None, ...]
    encoding: str
    """How it is stored, such as `dense`, `per-channel` or `palette 4-bit`. The steps of a chain are joined by ` + `."""
    granularity: str | None
    """What shares one scale or table: `per-tensor`, `per-channel`, `per-grouped-channel` or `per-block`."""
    bits: int | None
    """The width of one stored index or quantised value."""
    stored_bytes: int
    """Its size in the file, with its scales, tables and masks."""
    used_by: tuple[str, ...]
    """The operations that take it, each given by its kind and its name."""
    standing: str
    """How far the rule by which it is decoded can be trusted."""
    note: str | None
    stored: InitVar[StoredTensor]
    _stored: ClassVar[StoredTensor]  # Each tensor has its own. It is no field, so that pandas makes no column of it.

    def __post_init__(self, stored: StoredTensor) -> None:
        object.__setattr__(self, "_stored", stored)

    def array(self) -> NDArray[Any]:
        """Its values, decompressed anew on each call. bf16 and fp8 come as float32, and sub-byte integers as bytes."""
        return self._stored.read()


@dataclass(frozen=True)
class EncodingTotal:
    encoding: str
    count: int
    stored_bytes: int
    """Data that several tensors share is counted once, with the largest of them."""
    dense_bytes: int


@dataclass(frozen=True)
class Weights(Result):
    path: str | None
    synthetic: bool
    tensors: tuple[Tensor, ...]
    """The tensors in the order of their stored sizes, with the largest first."""
    encodings: tuple[EncodingTotal, ...]
    stored_bytes: int
    errors: tuple[str, ...]
    """A message for each damaged tensor, and for each model that cannot be read."""
    warnings: tuple[str, ...]

    def __getitem__(self, name: str) -> Tensor:
        """The tensor of this name. Like a dict, the result raises `KeyError` if there is none."""
        return self._by_name[name]

    def __iter__(self) -> Iterator[str]:
        """The names of the tensors."""
        return iter(self._by_name)

    def __len__(self) -> int:
        return len(self.tensors)

    @cached_property
    def _by_name(self) -> dict[str, Tensor]:
        return {tensor.name: tensor for tensor in self.tensors}


def weights(path: StrPath, *, name: str | Iterable[str] = (), schema: SchemaSource = None) -> Weights:
    """List the tensors of MIL, an HWX or a weight file, or those that match a glob in `name`. No data is read."""
    with Store(schema) as store:
        return store.shown(_listing(store, os.fspath(store.locate(path)), name)[0])


def export_weights(
    path: StrPath,
    output: StrPath,
    *,
    name: str | Iterable[str] = (),
    progress: Progress | None = None,
    schema: SchemaSource = None,
) -> Weights:
    """Write the tensors, decompressed, to an `.npz` or a `.safetensors` file, whole or not at all."""
    import numpy as np

    from e5tools.core.array_files import NamedArray, write_arrays

    with Store(schema) as store:
        listing, inputs = _listing(store, os.fspath(store.locate(path)), name)
        stored = [tensor._stored for tensor in listing.tensors]
        if problem := next((tensor.problem for tensor in stored if tensor.problem), None):
            raise problem
        if listing.errors or not stored:
            reasons = listing.errors or ("there is no tensor to write", *listing.warnings)
            raise E5Error("; ".join(reasons), path=os.fspath(path))
        arrays = [NamedArray(t.name, np.dtype(array_type(t.dtype or "")), t.shape, t.read) for t in stored]
        write_arrays(output, arrays, inputs, progress)
        return store.shown(listing)


def weights_of(file: File[Any]) -> Weights | None:
    """The weights of one file, or None for a kind of file that holds none."""
    found = file.tensors
    return _result(file.path, file.synthetic, found.tensors, found.warnings) if found else None


def _holders(model: Model, warnings: list[str]) -> list[File[Any]]:
    """The files whose weights are listed for a model. Forms that have the same tensors count once."""
    if programs := [file for file in (*model.compiled, *model.parts) if file.tensors]:
        said = "the weights are those of the compiled program; name {} for its own"
        warnings += [said.format(source.path) for source in model.sources[:1]]
        return programs
    holders: list[File[Any]] = []
    forms: Sequence[Sequence[File[Any]]] = model.source_forms if model.sources else [model.reports]
    for form in forms:
        if holders and _outline(form) == _outline(holders):
            if Path(form[0].path or "").parent != Path(holders[0].path or "").parent:
                warnings.append(f"{form[0].path} has the same tensors, and is not listed again; name it for its values")
        else:
            holders += [file for file in form if file.tensors]
    return holders


def _outline(files: Sequence[File[Any]]) -> list[str]:
    tensors = (tensor for file in files if file.tensors for tensor in file.tensors.tensors)
    return sorted(f"{tensor.name} {tensor.dtype} {tensor.shape} {tensor.encoding}" for tensor in tensors)


def _listing(store: Store, path: str, name: str | Iterable[str]) -> tuple[Weights, list[str]]:
    """The weights of every model under a path, and the paths of the files that they come from."""
    models, warnings, holders = store.models(path), store.passed_over(path), []
    for model in models:
        holders += (own := _holders(model, warnings))
        if model.compiled and not own:
            warnings.append(f"{model.path} is an E5, which holds no weights")
    if not holders:
        first = store.programs(path)[0]
        advice = ", which holds no weights; name its .mlmodelc or its HWX" if first.kind == "e5" else ""
        raise first.not_one_of("MIL, an HWX or a weight file", advice)
    tensors: list[StoredTensor] = []
    inputs: list[str] = []
    for file in holders:
        found = file.tensors or StoredTensors()
        prefix = f"{store.folder(path).name_of(file.path)}:" if holders[1:] else ""
        warnings += [prefix + warning for warning in found.warnings]
        inputs += [file.path or "", *found.extents]
        # Programs in one folder that name the same record share it.
        home = Path(file.path or "").parent if file.kind == "mil" else file.path
        for tensor in found.tensors:
            parts = tuple(((home, place), size) for place, size in tensor.shared_parts)
            tensors.append(replace(tensor, name=prefix + tensor.name, shared_parts=parts))
    if globs := [name] if isinstance(name, str) else list(name):
        matches = {glob: {t.name for t in tensors if t.name == glob or fnmatchcase(t.name, glob)} for glob in globs}
        warnings += [f"none of {len(tensors):,} names matches {glob}" for glob in globs if not matches[glob]]
        wanted = set[str]().union(*matches.values())
        tensors = [tensor for tensor in tensors if tensor.name in wanted]
    result = _result(path, any(file.synthetic for file in holders), tensors, warnings)
    unread = (str(model.problem) for model in models if model.problem)
    return replace(result, errors=(*result.errors, *unread)), inputs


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
        tuple(dict.fromkeys(str(problem) for problem in problems if isinstance(problem, FormatError))),
        tuple(dict.fromkeys([*warnings, *others])),
    )


def _public(tensor: StoredTensor) -> Tensor:
    note = "cannot be read" if tensor.problem and not isinstance(tensor.problem, Unavailable) else tensor.note
    facts = tensor.encoding, tensor.granularity, tensor.bits, tensor.stored_bytes, tensor.used_by, tensor.standing
    return Tensor(tensor.name, tensor.dtype, tensor.shape, *facts, note, tensor)
