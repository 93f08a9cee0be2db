"""Where a report may be written. This is decided before any work is done."""

from __future__ import annotations

import os
from collections.abc import Sequence
from pathlib import Path

from e5tools.errors import E5Error
from e5tools.files import StrPath, is_file, is_folder, map_file, same_file
from e5tools.store.corpus import FILE_NAME
from e5tools.store.kinds import KINDS, kind_of
from e5tools.store.sources import CACHE_FOLDER


def check_target(output: StrPath, inputs: Sequence[str]) -> None:
    name = os.fspath(output)
    if not name or "\0" in name:
        raise E5Error("expected the name of a file to write the report to")
    if reason := _objection(Path(os.path.realpath(name)), inputs):
        raise E5Error(f"cannot write the report here: {reason}", path=name)


def _objection(target: Path, inputs: Sequence[str]) -> str | None:
    if any(same_file(target, path) for path in inputs):
        return "it is an input"
    if is_folder(target):
        return "it is a folder; name a file, such as report.html"
    if not is_folder(target.parent):
        return "its folder does not exist"
    if any(target.name.lower().endswith(of.suffixes) for of in KINDS) or target.name == FILE_NAME:
        return "the name is that of a program or a corpus; end it in .html"
    if any(folder.name == CACHE_FOLDER or folder.suffix == ".bundle" for folder in target.parents):
        return "it lies in a cache or a bundle, which e5tools never changes"
    if is_file(target) and (content := map_file(target)):
        if kind_of(content):
            return "it would replace a program or its weights"
        # A companion, a net.plist or a schema is an input too, and none is told by its content.
        if target.suffix.lower() not in (".html", ".htm") and content[:14].lower() != b"<!doctype html":
            return "it would replace a file that is not HTML"
    return None
