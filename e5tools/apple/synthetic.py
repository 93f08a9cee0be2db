"""A stand-in compiler that runs anywhere. Its rules are ours, and say nothing of Apple's.

Rows of fp16 tensors are padded to 64 bytes, as real HWX files pad them; other types are dense. A cast of a port
is a `Cast`, the kinds in `OFF_ENGINE` run on the CPU, and each run of other operations is one `AneInference`.
"""

from __future__ import annotations

import hashlib
from collections.abc import Iterable
from itertools import groupby
from pathlib import Path

from e5tools.apple.backend import Attempt, Backend
from e5tools.apple.source import MIL_NAME, Source
from e5tools.core.errors import E5Error
from e5tools.core.files import CACHE_FOLDER, file_sha256
from e5tools.e5.names import SOURCE_KEY
from e5tools.e5.writer import FunctionSpec, OperationSpec, TensorSpec, companion_path, write_e5
from e5tools.mil.dtypes import item_size
from e5tools.mil.parser import parse_mil
from e5tools.mil.program import Function, Operation, Variable

ROW_ALIGNMENT = 64
OFF_ENGINE = frozenset({"argsort", "cumsum", "non_maximum_suppression", "non_zero", "topk"})

_PLATFORM, _BUNDLE, _OS_BUILD = 0x8103, "H13G", "synthetic"
# The path is made up, so that the same text gives the same bytes on every machine.
_BUILD_INFO = {SOURCE_KEY: f"/synthetic/{MIL_NAME}"}
_NO_CODE = b"A synthetic companion written by e5tools. It holds no code.\n"
_LONGEST_FUNCTION_NAME = 200


class Synthetic(Backend):
    name = "synthetic"
    is_apples = uses_daemon = False

    def compile(self, folder: Path, source: Source) -> Attempt:
        try:
            functions = [_function(function) for function in parse_mil(source.text.encode()).functions]
            data = write_e5(functions, _PLATFORM, _BUILD_INFO)
        except E5Error as error:
            return Attempt(False, error.detail, details={"synthetic": True})
        entry, inner = _digest(source.text.encode()), _digest(data)
        bundle = folder / CACHE_FOLDER / _OS_BUILD / entry / f"{inner}.bundle" / f"{_BUNDLE}.bundle"
        files = {f"{_BUNDLE}.e5": data}
        for function in functions:
            for kind in {operation.kind for operation in function.operations}:
                if path := companion_path(function.name, kind):
                    files[path] = _ane_hash(source, folder) if kind == "AneInference" else _NO_CODE
        for path, content in files.items():
            (bundle / path).parent.mkdir(parents=True, exist_ok=True)
            (bundle / path).write_bytes(content)
        return Attempt(True, details={"synthetic": True})


def _digest(data: bytes) -> str:
    return hashlib.sha256(data).hexdigest().upper()


def _ane_hash(source: Source, folder: Path) -> bytes:
    """A real `model.anehash` joins two hashes of unknown things. Ours hashes the text and the weights."""
    weights = b"".join(file_sha256(folder / name) for name in source.weights)
    return f"{_digest(source.text.encode())}_{_digest(weights)}".encode()


def _tensor(variable: Variable) -> TensorSpec:
    shape = tuple(extent for extent in variable.shape or () if extent is not None)
    size = item_size(variable.dtype)
    if variable.dtype is None or size is None or shape != variable.shape:
        message = f"expected {variable.name} to be a tensor of a fixed shape and whole bytes, found {variable.type}"
        raise E5Error(message, line=variable.line)
    strides: list[int] = []
    for extent in reversed(shape):
        strides.insert(0, size)
        size *= extent
        if len(strides) == 1 and variable.dtype == "fp16":
            size += -size % ROW_ALIGNMENT
    return TensorSpec(variable.name, variable.dtype, shape, tuple(strides), size)


def _reads(operations: Iterable[Operation]) -> list[str]:
    """The names of the values that these operations read, also inside their blocks."""
    names = []
    for operation in operations:
        names += [operand for operand in operation.operands() if isinstance(operand, str)]
        for block in operation.blocks:
            names += [*_reads(block.operations), *block.outputs]
    return list(dict.fromkeys(names))


def _segments(function: Function) -> list[tuple[str, list[Operation]]]:
    """Group the operations that compute something. Each group becomes one operation of the E5."""
    computing = [item for item in function.operations if not item.kind.startswith("const")]
    inputs = {item.name for item in function.inputs}
    final = {item.name for item in function.outputs} - set(_reads(computing))
    first, body, last = list[Operation](), list[Operation](), list[Operation]()
    for item in computing:
        if item.kind == "cast" and inputs.intersection(_reads([item])):
            first.append(item)
        elif item.kind == "cast" and any(output.name in final for output in item.outputs):
            last.append(item)
        else:
            body.append(item)
    runs = groupby(body, lambda item: "BnnsCpuInference" if item.kind in OFF_ENGINE else "AneInference")
    fused = [(kind, list(run)) for kind, run in runs]
    return [*(("Cast", [item]) for item in first), *fused, *(("Cast", [item]) for item in last)]


def _function(function: Function) -> FunctionSpec:
    if len(function.name.encode()) > _LONGEST_FUNCTION_NAME:
        raise E5Error("the function's name is too long to name a folder", line=function.line)
    segments = _segments(function)
    reads = [_reads(members) for _, members in segments]
    last_read = {name: index for index, names in enumerate(reads) for name in names}
    results = {item.name for item in function.outputs}
    states = {item.name: item for item in function.inputs if item.is_state}
    inputs = {item.name: item for item in function.inputs if not item.is_state}
    known, intermediates, operations = set(inputs), [], []
    for index, (kind, members) in enumerate(segments):
        made = [output for member in members for output in member.outputs]
        kept = [item for item in made if item.name in results or last_read.get(item.name, 0) > index]
        taken = tuple(name for name in reads[index] if name in known)
        held = tuple(name for name in reads[index] if name in states)
        operations.append(OperationSpec(kind, taken, tuple(item.name for item in kept), held))
        intermediates += [item for item in kept if item.name not in results]
        known.update(item.name for item in kept)
    groups = (inputs.values(), function.outputs, states.values(), intermediates)
    ins, outs, inouts, inner = (tuple(map(_tensor, group)) for group in groups)
    return FunctionSpec(function.name, ins, outs, tuple(operations), inouts, inner)
