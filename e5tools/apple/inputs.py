"""A user's own model as a compiler's input: MIL text, an `.mlmodelc`, an `.mlpackage` or an `.mlmodel`."""

from __future__ import annotations

import hashlib
import os
import tempfile
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from functools import cached_property
from pathlib import Path

from e5tools.apple import child, host
from e5tools.apple.backend import HWX_NAME
from e5tools.apple.coreml import require
from e5tools.apple.source import MIL_NAME, Params, Source
from e5tools.apple.worker.coreml import COMPILE
from e5tools.core.errors import E5Error, FormatError
from e5tools.core.files import (
    CACHE_FOLDER,
    StrPath,
    decode_text,
    is_file,
    is_folder,
    open_regular,
    os_error,
    read_bytes,
    read_or_map,
)
from e5tools.kinds.companions import MODEL_PATH
from e5tools.mil.parser import MAX_SIZE, parse_mil
from e5tools.mil.program import MilProgram
from e5tools.mil.weight_file import read_record
from e5tools.models.store import Store

_EXPECTED = "expected MIL text, an .mlmodelc, an .mlpackage or an .mlmodel"
_MARK_OF_MLMODELC = "coremldata.bin"
_RESERVED = (MIL_NAME, CACHE_FOLDER, ".cache", ".home")


class Model:
    """A `Family` with no parameters. `given` is the path that the user named, and errors name that."""

    defaults: Mapping[str, int | None] = {}

    def __init__(self, given: str, mil: Path | None, compiled: Path | None) -> None:
        self.given, self._mil, self._compiled = given, mil, compiled

    def require_mil(self) -> MilProgram:
        if self._mil is None:
            message = "it has no model.mil, as an older neural network or a pipeline has none"
            raise E5Error(f"{message}; only `compile --backend coreml` and `trace` take it", path=self.given)
        return self._program

    def require_mlmodelc(self) -> Path:
        if self._compiled is None:
            raise E5Error("Core ML takes no MIL text; name the .mlmodelc or the package", path=self.given)
        return self._compiled

    @cached_property
    def _program(self) -> MilProgram:
        assert self._mil
        try:
            # Apple's compiler gets plain UTF-8, however an editor saved the text.
            program = parse_mil(decode_text(read_bytes(self._mil, MAX_SIZE, "MIL text")).encode())
            if not program.functions:
                raise FormatError("expected a function, found none")
        except E5Error as error:
            raise error.in_file(self._mil) from None
        return program

    @cached_property
    def _source(self) -> Source:
        if self._mil is None:
            return Source("", {}, compiled_model=self._compiled)
        files = _weight_files(self._program, self._mil)
        return Source(self._program.data.decode(), {}, files, self._compiled)

    def source(self, params: Params) -> Source:
        return self._source

    @property
    def identity(self) -> Mapping[str, str]:
        digest = hashlib.sha256(self._source.text.encode())
        for file in self._source.copied.values() if self._mil else Store().folder(self.require_mlmodelc()).files:
            with file.open("rb") as stream:
                digest.update(hashlib.file_digest(stream, "sha256").digest())
        return {"model_sha256": digest.hexdigest()}


@contextmanager
def open_model(path: StrPath, timeout: float) -> Iterator[Model]:
    """A package is first compiled by Core ML, to an `.mlmodelc` that lasts as long as the block."""
    given, place = os.fspath(path), Path(os.path.abspath(path))  # noqa: PTH100 - keeps links
    if not is_folder(given):
        with open_regular(given):
            pass
    try:
        if is_file(place / "Manifest.json") or (is_file(place) and place.suffix.lower() == ".mlmodel"):
            with tempfile.TemporaryDirectory(prefix="e5model-") as scratch:
                yield _in_folder(given, compile_package(given, Path(scratch, "model.mlmodelc"), timeout))
        elif is_folder(place):
            yield _in_folder(given, Path(given))
        elif (file := Store().file(given)).kind == "mil":
            is_compiled = place.name == MIL_NAME and is_file(place.with_name(_MARK_OF_MLMODELC))
            yield Model(given, Path(given), place.parent if is_compiled else None)
        else:
            found = file.title if file.told_by == "content" else "another file"
            raise E5Error(f"{_EXPECTED}, found {found}", path=given)
    except OSError as error:
        raise os_error(error, error.filename or given) from None


def compile_package(package: str, output: Path, timeout: float) -> Path:
    libraries = host.frameworks("CoreML")
    try:
        require(libraries, "compiling a package", COMPILE)
    except E5Error as error:
        raise error.in_file(package) from None
    model = str(Path(package).absolute())
    if problem := child.call(
        "coreml.compile_package", timeout, libraries=libraries, model=model, output=str(output)
    ).problem:
        raise E5Error(f"{problem}; Xcode's `xcrun coremlcompiler compile` also makes an .mlmodelc", path=package)
    return output


def _in_folder(given: str, folder: Path) -> Model:
    mil = folder / MIL_NAME if is_file(folder / MIL_NAME) else None
    is_compiled = is_file(folder / _MARK_OF_MLMODELC) or (not mil and is_file(folder / "model.espresso.net"))
    compiled = folder.absolute() if is_compiled else None
    if not mil and not compiled:
        raise E5Error(f"{_EXPECTED}, found a folder with no {MIL_NAME} and no Manifest.json", path=given)
    return Model(given, mil, compiled)


def _weight_files(program: MilProgram, mil: Path) -> dict[str, Path]:
    """A link is followed, since model hubs keep weights behind links, but only to a file that has the records."""
    offsets: dict[str, set[int]] = {}
    for operation, _, blob in program.blobs():
        name = blob.path.removeprefix(MODEL_PATH)
        is_plain = name != blob.path and "\0" not in name and not {"", ".", ".."} & set(name.split("/"))
        if not is_plain or name.lower().split("/")[0] in _RESERVED or name.lower().startswith(HWX_NAME):
            message = f"expected a weight file of its own under {MODEL_PATH}, found {blob.path[:80]!r}"
            raise FormatError(message, path=str(mil), line=operation.line)
        offsets.setdefault(name, set()).add(blob.offset)
    for name, wanted in offsets.items():
        try:
            data = read_or_map(mil.parent / name)
            for offset in sorted(wanted):
                read_record(data, offset)
        except E5Error as error:
            raise error.in_file(mil.parent / name) from None
    return {name: mil.parent / name for name in offsets}
