"""Reads the bundles that ship with the system or with an app. They lie beside their model, in one of these forms:

X.mlmodelc/model.specialization.bundle/H16G.bundle/
X.mlmodelc.bundle/H18.bundle/
X.bundle/universal.bundle/
"""

from __future__ import annotations

import time
from collections.abc import Iterable
from dataclasses import replace
from pathlib import Path

from e5tools.commands.cache.entry import read_entry
from e5tools.commands.cache.places import Place
from e5tools.commands.cache.result import Entry
from e5tools.core.files import is_file


def is_shipped(e5: str) -> bool:
    return [folder.suffix for folder in Path(e5).parents[:2]] == [".bundle", ".bundle"]


def model_of(e5: str) -> Path:
    """The `.mlmodelc` that a shipped E5 was compiled from, or its outer bundle if the path names no model."""
    outer = Path(e5).parent.parent
    if outer.name.endswith(".mlmodelc.bundle"):
        return outer.with_suffix("")
    return outer.parent if outer.parent.suffix == ".mlmodelc" else outer


def read_shipped(files: Iterable[str]) -> list[Entry]:
    """Read the folder of each E5 as an entry. Its owner is the framework or the app that holds it."""
    folders = {Path(file).parent for file in files}
    outermost = sorted(folder for folder in folders if folders.isdisjoint(folder.parents))
    entries = (read_entry(str(folder), Place(_owner(folder), None, str(folder)), time.time()) for folder in outermost)
    return [_with_source(entry) for entry in entries if entry]


def _owner(folder: Path) -> str | None:
    return next((above.stem for above in folder.parents if above.suffix in (".framework", ".app")), None)


def _with_source(entry: Entry) -> Entry:
    """Prefer the MIL that was shipped with a bundle, since the recorded path is on the machine that built it."""
    bundles = []
    for bundle in entry.bundles:
        source = model_of(bundle.path) / "model.mil"
        bundles.append(replace(bundle, source=str(source)) if is_file(source) else bundle)
    return replace(entry, bundles=tuple(bundles), waste=())
