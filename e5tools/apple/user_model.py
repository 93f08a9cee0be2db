"""Opens a model that the user names as a compiler's input: MIL text, an `.mlmodelc` or a package, wherever it lies."""

from __future__ import annotations

import hashlib
import os
import shutil
import tempfile
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

from e5tools.apple.backend import HWX_NAME
from e5tools.apple.backends import SCRATCH, CoreMl
from e5tools.apple.source import MIL_NAME, Params, Source
from e5tools.core.errors import E5Error, FormatError, naming
from e5tools.core.files import (
    CACHE_FOLDER,
    StrPath,
    absolute,
    confined,
    decode_text,
    file_sha256,
    is_file,
    is_folder,
    os_error,
    read_bytes,
    read_or_map,
)
from e5tools.core.frozen import EMPTY
from e5tools.kinds.companions import MODEL_PATH
from e5tools.mil.package.wire import NEXT_STEP
from e5tools.mil.parser import MAX_SIZE, parse_mil
from e5tools.mil.program import MilProgram
from e5tools.mil.weight_file import read_record
from e5tools.models.store import Store

_EXPECTED = "expected MIL text, an .mlmodelc, an .mlpackage or an .mlmodel"
_LEADS_OUT = "it is a link that leads out of the model, and e5tools does not follow those"


@dataclass
class UserModel:
    """A user's model. To a corpus it is a `Family` that has no parameters."""

    mil: Path | None
    compiled: Path | None
    """Its `.mlmodelc`. Plain MIL text has none."""
    defaults: Mapping[str, int | None] = EMPTY

    @property
    def is_older(self) -> bool:
        """Whether it is in Core ML's older format, with no ML program even as a member of a pipeline."""
        return self.compiled is not None and not any(self.compiled.rglob(MIL_NAME))

    def require_ml_program(self) -> None:
        if self.is_older:
            raise E5Error(f"it has no {MIL_NAME}, and an older neural network gives no E5 or HWX here; {NEXT_STEP}")

    def require_mlmodelc(self) -> Path:
        if self.compiled is None:
            raise E5Error("Core ML takes no MIL text; name the .mlmodelc or the package")
        return self.compiled

    def require_mil(self) -> MilProgram:
        self.require_ml_program()
        if self.mil is None:
            raise E5Error("it is a pipeline; name a member's model.mil, or use `compile --backend coreml` or `trace`")
        with naming(self.mil):
            # Apple's compiler gets plain UTF-8, however an editor saved the text.
            program = parse_mil(decode_text(read_bytes(self.mil, MAX_SIZE, "MIL text")).encode())
            if not program.functions:
                raise FormatError("expected a function, found none")
        return program

    @cached_property
    def _source(self) -> Source:
        if self.mil is None:
            return Source("", {}, compiled_model=self.compiled)
        program = self.require_mil()
        return Source(program.data.decode(), {}, _weight_files(program, self.mil), self.compiled)

    def source(self, params: Params) -> Source:
        return self._source

    @property
    def identity(self) -> Mapping[str, str]:
        digest = hashlib.sha256(self._source.text.encode())
        for file in self._source.copied.values() if self.mil else Store().folder(self.require_mlmodelc()).files:
            digest.update(file_sha256(file))
        return {"model_sha256": digest.hexdigest()}


@contextmanager
def open_model(path: StrPath, timeout: float, output: StrPath | None = None) -> Iterator[UserModel]:
    """Open the one model at `path`. What is unpacked, copied or compiled for it lasts as long as the block.

    `output` is where the caller writes; the models in it do not count.
    An error in the block that names no file is given `path`.
    """
    with Store() as store, naming(os.fspath(path)), tempfile.TemporaryDirectory(prefix="e5model-") as scratch:
        try:
            place = Path(store.locate(path))
            if is_folder(place) and not _is_core_ml(place):
                place = _only_model(store, place, output)
            if not is_folder(place):
                place = _check_file(store, place)
            if _is_core_ml(place):
                if output and Path(os.path.realpath(output)).is_relative_to(os.path.realpath(place)):
                    raise E5Error("expected a folder outside the model", path=os.fspath(output))
                place = _without_links(place, Path(scratch, "copy"))
            if _is_package(place):
                place = CoreMl(timeout).compile_package(place, Path(scratch, "model.mlmodelc"))
            if is_folder(place):
                yield UserModel(place / MIL_NAME if is_file(place / MIL_NAME) else None, place.absolute())
            else:
                yield UserModel(place, None)
        except OSError as error:
            raise os_error(error, error.filename or path) from None


def _is_package(path: Path) -> bool:
    if is_folder(path):
        return is_file(path / "Manifest.json") and is_folder(path / "Data")
    return path.suffix.lower() == ".mlmodel"


def _is_core_ml(path: Path) -> bool:
    """Whether this is a package or a compiled model. Its name may have been changed, so its files decide."""
    return _is_package(path) or is_file(path / "coremldata.bin") or is_file(path / "model.espresso.net")


def _only_model(store: Store, folder: Path, output: StrPath | None) -> Path:
    """The package, the compiled model or the MIL text of the one model below a folder."""
    models = store.models(folder)
    others = [model for model in models if not output or not absolute(model.path).is_relative_to(absolute(output))]
    model = others[0] if len(others) == 1 else store.folder(folder).only_model()
    file = Path((model.sources and model.sources[0].path) or model.path)
    outermost_first = (above for above in reversed(file.parents) if not folder.is_relative_to(above))
    return next(filter(_is_core_ml, outermost_first), file)


def _check_file(store: Store, path: Path) -> Path:
    """Refuse a file that is no model. The `model.mil` of a compiled model stands for the whole folder."""
    file = store.file(path)
    _ = file.data  # This raises the error if the file cannot be opened.
    if file.kind != "mil" and not _is_package(path):
        raise E5Error(f"{_EXPECTED}, found {file.title if file.told_by == 'content' else 'another file'}")
    return path.parent if path.name == MIL_NAME and is_file(path.with_name("coremldata.bin")) else path


def _without_links(model: Path, scratch: Path) -> Path:
    """The model, or a copy with plain files if it has links, as it has in a Hugging Face cache.

    Core ML would follow any link, and a relative link that it copies to its own folder would lead nowhere.
    """
    links = [path for path in model.rglob("*") if path.is_symlink()]
    for link in links:
        if not confined(model, str(link.relative_to(model))):
            raise E5Error(_LEADS_OUT, path=str(link))
        if not is_file(link):
            raise E5Error("expected this link to lead to a file", path=str(link))
    if not links:
        return model
    return Path(shutil.copytree(model, scratch / absolute(model).name, copy_function=shutil.copyfile))


def _weight_files(program: MilProgram, mil: Path) -> dict[str, Path]:
    """The weight files that a program names, by their paths from its folder. Each must hold the records it reads."""
    offsets: dict[str, set[int]] = {}
    for operation, _, blob in program.blobs():
        name = blob.path.removeprefix(MODEL_PATH)
        is_plain = name != blob.path and "\0" not in name and not {"", ".", ".."} & set(name.split("/"))
        top = name.lower().split("/")[0]
        if not is_plain or top in (MIL_NAME, CACHE_FOLDER, SCRATCH) or top.startswith(HWX_NAME):
            message = f"expected a weight file of its own under {MODEL_PATH}, found {blob.path[:80]!r}"
            raise FormatError(message, path=str(mil), line=operation.line)
        offsets.setdefault(name, set()).add(blob.offset)
    for name, wanted in offsets.items():
        with naming(mil.parent / name):
            if not confined(mil.parent, name):
                raise E5Error(_LEADS_OUT)
            data = read_or_map(mil.parent / name)
            for offset in sorted(wanted):
                read_record(data, offset)
    return {name: mil.parent / name for name in offsets}
