"""The page of one program: what `inspect`, `check`, `correlate` and `hex` say of it."""

from __future__ import annotations

import os
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from typing import Any

from e5tools.analysis.check import Finding, check_file
from e5tools.analysis.correlate import correlate_with
from e5tools.analysis.raw import byte_map_of
from e5tools.analysis.report.model import ProgramPage
from e5tools.analysis.weights import Weights, weights_of
from e5tools.errors import E5Error, FormatError
from e5tools.files import is_folder
from e5tools.store.file import File
from e5tools.store.kinds.mil import MilFile
from e5tools.store.loading import Store
from e5tools.store.sources import find_source


def label_of(path: str) -> str:
    return Path(os.path.realpath(path) if Path(path).name in ("", "..") else path).name or path


def program_files(store: Store, path: str, *, companions: bool) -> list[File[Any]]:
    """The main programs under `path`; with `companions`, their HWX files and their `analytics.mil` too."""
    files = store.programs(path) if is_folder(path) else [store.file(path)]
    compiled = [file for file in files if file.source_names]
    if not companions or not compiled:
        return store.folder(path).mains if is_folder(path) else files
    return [shown for file in compiled for shown in (file, *_analytics(file))]


def _analytics(file: File[Any]) -> list[File[Any]]:
    """One that cannot be read is no reason to refuse its bundle, whose page warns of it."""
    with suppress(E5Error):
        if file.analytics and file.analytics.program:
            return [file.analytics]
    return []


def program_page(file: File[Any], given: str, label: str) -> ProgramPage:
    """`given` is the path that the user named, where the source is looked for too."""
    try:
        program = file.program
    except FormatError as error:
        return _damaged(file, label, error)
    if isinstance(file, MilFile):
        return ProgramPage(
            file, label, True, None, check_file(file), file.companions, mil=program, weights=_weights(file)
        )
    if not file.source_names:
        raise file.not_one_of("an E5, an HWX or MIL", "; `e5dump inspect` reads it")
    page = ProgramPage(file, label, True, byte_map_of(file), check_file(file), file.companions, weights=_weights(file))
    found = find_source(file, given)
    if found is None:
        return replace(page, no_source="No source was found beside the program or at its recorded path.")
    try:
        correlation = correlate_with(file, found)
    except E5Error as error:
        return replace(page, no_source=f"The source cannot be read: {error}")
    source = file.store.file(found.path)
    page = replace(page, correlation=correlation)
    return (
        replace(page, mil=source.program, weights=page.weights or _weights(source))
        if isinstance(source, MilFile)
        else page
    )


def _weights(file: File[Any]) -> Weights | None:
    found = weights_of(file)
    return found if found and found.tensors else None


def _damaged(file: File[Any], label: str, error: FormatError) -> ProgramPage:
    """Its bytes as far as they can be read. If they cannot be, the reader's error says the most."""
    try:
        found = byte_map_of(file)
    except E5Error:
        raise error from None
    finding = Finding(file.path or "", "error", error.detail)
    if found.kind == "flatbuffer" and not found.damage:
        finding = Finding(finding.path, "warning", "this is not an E5, so it is read as a plain FlatBuffer")
    return ProgramPage(file, label, False, found, (finding,))
