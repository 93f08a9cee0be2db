"""An `.mlpackage` is a folder whose `Manifest.json` names its model, below `Data`."""

from __future__ import annotations

import json
import posixpath
from collections.abc import Callable
from pathlib import Path

from e5tools.core.errors import E5Error, FormatError, naming
from e5tools.core.files import MIB, Buffer, check_size, is_file, parse_json

MANIFEST = "Manifest.json"
_USUAL = "Data/com.apple.CoreML/model.mlmodel"
_MAX_SIZE = MIB


def root_model(package: Path, read: Callable[[Path], Buffer]) -> Path:
    try:
        stored = _stored_path(package, read)
    except E5Error as error:
        if is_file(package / _USUAL):
            error.message += f"; to read the model all the same, name its {_USUAL}"
        raise
    if not is_file(package / stored):
        raise FormatError(f"this package lacks its model: {MANIFEST} names {stored[:200]}", path=str(package))
    return package / stored


def _stored_path(package: Path, read: Callable[[Path], Buffer]) -> str:
    if not is_file(package / MANIFEST):
        raise FormatError(f"this package lacks its {MANIFEST}", path=str(package))
    with naming(package / MANIFEST):
        check_size(len(data := read(package / MANIFEST)), _MAX_SIZE, "a package's manifest")
        manifest = parse_json(data[:])
        try:
            stored = posixpath.normpath(
                posixpath.join("Data", manifest["itemInfoEntries"][manifest["rootModelIdentifier"]]["path"])
            )
        except (LookupError, TypeError):
            message = "expected a `rootModelIdentifier` that names one of `itemInfoEntries`, with a `path`"
            raise FormatError(message) from None
        if not stored.startswith("Data/"):
            raise FormatError(f"expected the model's path to stay in the package's Data, found {stored[:200]!r}")
    return stored


def without_ids(data: Buffer) -> object:
    """The content of a manifest without the random ids that each save gives to its items."""
    check_size(len(data), _MAX_SIZE, "a package's manifest")
    manifest = parse_json(data[:])
    try:
        items = manifest.pop("itemInfoEntries")
        root = items[manifest.pop("rootModelIdentifier")]
        return manifest, root, sorted(json.dumps(item, sort_keys=True) for item in items.values())
    except (AttributeError, LookupError, TypeError):
        raise FormatError("expected a package's manifest") from None
