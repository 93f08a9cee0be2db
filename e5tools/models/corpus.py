"""`corpus.json`: a list of cases, each a program with the parameters that made it."""

from __future__ import annotations

import json
import math
import os
import re
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from e5tools.core.display import Result
from e5tools.core.errors import E5Error, FormatError
from e5tools.core.files import MIB, StrPath, absolute, is_file, is_folder, is_litter, parse_json, read_bytes
from e5tools.core.frozen import EMPTY, FrozenMap
from e5tools.core.outputs import owner_of, write_whole
from e5tools.kinds.companions import locate

FILE_NAME = "corpus.json"
FORMAT_VERSION = 1
MAX_SIZE = 256 * MIB

_CASE_KEYS = ("name", "params", "path", "status", "message", "measurements")
_JSON_NAMES = {dict: "an object", list: "a list", str: "a string", bool: "a boolean", type(None): "nothing"}


@dataclass(frozen=True)
class Case(Result):
    name: str
    params: Mapping[str, Any]
    path: str
    """The case's file or folder, relative to the folder of `corpus.json`."""
    status: str = "ok"
    message: str = ""
    measurements: Mapping[str, int | float] = EMPTY
    """Numbers that a backend reported and no file holds, by field. `explain` treats them as fields."""
    extra: Mapping[str, Any] = EMPTY
    """Every other key, kept as it is."""


@dataclass(frozen=True)
class Corpus:
    folder: Path
    cases: tuple[Case, ...]
    extra: Mapping[str, Any] = EMPTY
    """Every other top-level key, kept as it is."""


def read_corpus(path: StrPath) -> Corpus:
    """Read a corpus from its `corpus.json`, which may have any name, or from the folder that holds it."""
    file = Path(path, FILE_NAME) if is_folder(path) else Path(path)
    try:
        return parse_corpus(read_bytes(file, MAX_SIZE, FILE_NAME), file.parent)
    except E5Error as error:
        raise error.in_file(file) from None


def write_corpus(corpus: Corpus) -> None:
    """Replace `corpus.json` whole, with one case a line."""
    head = json.dumps({"format_version": FORMAT_VERSION, **corpus.extra})[:-1]
    cases = ",\n".join("  " + json.dumps(_case_document(case)) for case in corpus.cases)
    write_whole(corpus.folder / FILE_NAME, f'{head}, "cases": [\n{cases}\n]}}\n')


def _case_document(case: Case) -> dict[str, Any]:
    document = {key: getattr(case, key) for key in _CASE_KEYS}
    if not case.measurements:
        del document["measurements"]
    return document | dict(case.extra)


def parse_corpus(data: bytes, folder: Path) -> Corpus:
    document = parse_json(data, object_pairs_hook=_object)
    _expect(document, dict, "the document")
    version = document.get("format_version", FORMAT_VERSION)
    if version not in (FORMAT_VERSION, str(FORMAT_VERSION)) or isinstance(version, bool):
        later = "; a later e5tools may read it" if type(version) is int and version > FORMAT_VERSION else ""
        raise FormatError(f"expected {FORMAT_VERSION}, found {str(version)[:40]!r}{later}", field="format_version")
    listed = _expect(document.get("cases"), list, "cases")
    cases = tuple(_case(entry, f"cases[{index}]") for index, entry in enumerate(listed))
    extra = {key: value for key, value in document.items() if key not in ("format_version", "cases")}
    return Corpus(folder, cases, FrozenMap(extra))


def _object(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    found: dict[str, Any] = {}
    for key, value in pairs:
        if key in found and found[key] != value:
            raise FormatError(f"expected each key once, found {key[:40]!r} with two values")
        found[key] = value
    return found


def _expect(value: Any, of: type, field: str) -> Any:
    if not isinstance(value, of):
        raise FormatError(f"expected {_JSON_NAMES[of]}, found {_JSON_NAMES.get(type(value), 'a number')}", field=field)
    return value


def _case(entry: Any, where: str) -> Case:
    _expect(entry, dict, where)
    if type(entry.get("name")) is int:
        entry["name"] = str(entry["name"])

    def optional(key: str, default: Any) -> Any:
        return default if entry.get(key) is None else _expect(entry[key], type(default), f"{where}.{key}")

    status = optional("status", "ok")
    if status not in ("ok", "failed"):
        raise FormatError(f'expected "ok" or "failed", found {status[:40]!r}', field=f"{where}.status")
    path = optional("path", "") if status == "failed" else _expect(entry.get("path"), str, f"{where}.path")
    params = {key: _parameter(item, f"{where}.params.{key}") for key, item in optional("params", {}).items()}
    measured = {key: _number(item, f"{where}.measurements.{key}") for key, item in optional("measurements", {}).items()}
    extra = {key: value for key, value in entry.items() if key not in _CASE_KEYS}
    name, message = optional("name", path or where), optional("message", "")
    return Case(name, FrozenMap(params), path, status, message, FrozenMap(measured), FrozenMap(extra))


def _parameter(value: Any, field: str) -> Any:
    """Read a parameter. A whole number becomes an integer however it was typed: `64`, `64.0` or `"64"`."""
    if isinstance(value, str):
        return int(value) if value.strip().isascii() and value.strip().isdigit() and len(value) < 20 else value
    if value is None or isinstance(value, list | dict):  # no formula can use it, but it is the user's to keep
        return value
    number = _number(int(value) if isinstance(value, bool) else value, field)
    return int(number) if number == int(number) else number


def _number(value: Any, field: str) -> int | float:
    if type(value) not in (int, float) or abs(value) >= 1 << 64 or math.isnan(value):
        found = _JSON_NAMES.get(type(value), "another")
        raise FormatError(f"expected a number of at most 64 bits, found {found}", field=field)
    return value  # type: ignore[no-any-return]


# This matches the file that `replacing` leaves when its process is killed.
_PARTIAL = re.compile(rf"\.{re.escape(FILE_NAME)}\.[0-9]+\.partial")


def refusal(folder: Path, why: str) -> E5Error:
    return E5Error(f"{why}; choose another folder", path=str(folder))


def corpus_or_empty(folder: Path, maker: str) -> Corpus | None:
    """The corpus in a folder, or None if the folder is absent or empty. A folder with other content is refused."""
    real = Path(os.path.realpath(folder))  # `absent/../x` does not exist, but making it leads to `x`.
    if owner := owner_of(real / FILE_NAME) or owner_of(absolute(folder / FILE_NAME)):
        raise refusal(folder, f"it lies in {owner}, which e5tools never changes")
    if not os.path.lexists(folder) and not os.path.lexists(real):
        return None
    if not is_folder(real):
        raise refusal(folder, "expected a folder for the corpus, found a file")
    if (real / FILE_NAME).is_symlink():
        raise refusal(folder, f"its {FILE_NAME} is a link")
    if (real / FILE_NAME).exists():
        return read_corpus(folder)
    if any(not is_litter(item.name) and not _PARTIAL.fullmatch(item.name) for item in real.iterdir()):
        raise refusal(folder, f"this folder is not empty, and holds no corpus of {maker}")
    return None


def remove_partials(folder: Path) -> None:
    """Remove what killed runs left of `corpus.json`. The caller must hold the folder's lock."""
    for item in folder.iterdir():
        if _PARTIAL.fullmatch(item.name):
            item.unlink()


_DEPTH = 8


class Omitted:
    """Says whether `cache pull` left a file out on purpose. A corpus is read only when one of its files is missing."""

    def __init__(self) -> None:
        self._by_corpus: dict[Path, set[Path]] = {}

    def has(self, program: str | None, stored: str) -> bool:
        place = locate(program, stored) if program else None
        if program is None or place is None:
            return False
        for folder in Path(os.path.realpath(program)).parents[:_DEPTH]:
            if is_file(folder / FILE_NAME):
                if folder not in self._by_corpus:
                    self._by_corpus[folder] = _recorded(folder)
                return Path(os.path.realpath(place)) in self._by_corpus[folder]
        return False


def _recorded(folder: Path) -> set[Path]:
    try:
        cases = read_corpus(folder).cases
    except E5Error:  # with no record that can be read, the file is reported as missing
        return set()
    places: set[Path] = set()
    for case in cases:
        entries = case.extra.get("omitted")
        for entry in entries if isinstance(entries, list) else ():
            if isinstance(entry, dict) and isinstance(entry.get("path"), str):
                place = Path(os.path.normpath(folder / case.path / entry["path"]))
                places.update((place, *place.parents[:_DEPTH]))  # a companion may be a folder
    return places
