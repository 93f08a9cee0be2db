"""The page of one E5, HWX or MIL file: what `inspect`, `check`, `correlate` and `hex` say of it."""

from __future__ import annotations

import os
from dataclasses import replace
from pathlib import Path

from e5tools.analysis.check import Finding, check
from e5tools.analysis.correlate import correlate_with
from e5tools.analysis.raw import byte_map
from e5tools.analysis.report.model import ProgramPage
from e5tools.errors import E5Error, FormatError
from e5tools.files import is_folder
from e5tools.flatbuffer.schema import Schema
from e5tools.store.companions import companions_of
from e5tools.store.find import some_programs_under
from e5tools.store.loading import load
from e5tools.store.sources import find_source


def label_of(path: str) -> str:
    return Path(os.path.realpath(path) if Path(path).name in ("", "..") else path).name or path


def program_files(path: str, *, companions: bool) -> list[str]:
    """The programs of the first kind under `path`; with `companions`, the HWX files of its E5s too."""
    if not is_folder(path):
        return [path]
    found = some_programs_under(path)
    return [str(file) for file, kind in found if kind == found[0][1] or (companions and kind == "hwx")]


def program_page(file: str, given: str, label: str, schema: Schema | None) -> ProgramPage:
    """`given` is the path that the user named, where the source is looked for too."""
    try:
        program = load(file, schema=schema)
    except FormatError as error:
        return _damaged(file, label, schema, error)
    if program.kind == "weights":
        raise E5Error("expected an E5, an HWX or MIL text, found a weight file; `e5dump inspect` reads it", path=file)
    findings, companions = check(file, schema=schema).findings, companions_of(program)
    if program.kind == "mil":
        return ProgramPage(file, label, program, None, findings, companions, mil=program)
    page = ProgramPage(file, label, program, byte_map(file, schema=schema), findings, companions)
    found = find_source(file, program.kind, program.source, given)
    if found is None:
        return replace(page, no_source="No source was found beside the program or at its recorded path.")
    try:
        correlation = correlate_with(program, found)
        source = load(found.path) if correlation.source_kind == "mil" else None
    except E5Error as error:
        return replace(page, no_source=f"The source cannot be read: {error}")
    return replace(page, correlation=correlation, mil=source if source and source.kind == "mil" else None)


def _damaged(file: str, label: str, schema: Schema | None, error: FormatError) -> ProgramPage:
    """Its bytes as far as they can be read. If they cannot be, the reader's error says the most."""
    try:
        found = byte_map(file, schema=schema)
    except E5Error:
        raise error from None
    finding = Finding(file, "error", error.detail)
    if found.kind == "flatbuffer" and not found.damage:
        finding = Finding(file, "warning", "this is not an E5, so it is read as a plain FlatBuffer")
    return ProgramPage(file, label, None, found, (finding,))
