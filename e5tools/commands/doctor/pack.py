"""The zip of `doctor --pack`: a corpus of its compiles, and `doctor.json`, with nothing that names the user."""

from __future__ import annotations

import getpass
import json
import os
import re
import zipfile
from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

from e5tools.core.files import StrPath, confined
from e5tools.core.outputs import replacing
from e5tools.core.text import redact, redact_bytes
from e5tools.models.corpus import FILE_NAME, Case, Corpus, write_corpus
from e5tools.models.store import Store

RESULTS_NAME = "doctor.json"
_FREE_TEXT = ("detail", "items", "library", "stderr", "failures")


class _Scrubber:
    def __init__(self) -> None:
        home = os.path.expanduser("~").rstrip("/")  # noqa: PTH111 - Path.home() can raise
        try:
            login = getpass.getuser()
        except (KeyError, OSError):  # an account without a name
            login = ""
        names = "|".join(re.escape(name) for name in sorted({login, Path(home).name}, key=len)[::-1] if name) or "(?!)"
        self._word = re.compile(rf"(?<![A-Za-z0-9])(?:{names})(?![A-Za-z0-9])")
        # In a binary only a whole step of an absolute path counts: a user called `main` must not cost a symbol.
        self._step = re.compile(os.fsencode(rf"(?<![\w.])((?:/[\w.-]+){{0,16}}?/)({names})(?![\w.-])"))

    def text(self, text: str) -> str:
        return self._word.sub("USER", redact(text))

    def value(self, value: Any, is_free: bool = False) -> Any:
        if isinstance(value, Mapping):
            return {key: self.value(item, key in _FREE_TEXT) for key, item in value.items()}
        if isinstance(value, list | tuple):
            return [self.value(item, is_free) for item in value]
        return self.text(value) if is_free and isinstance(value, str) else value

    def data(self, data: bytes) -> bytes:
        """The same length, so that no offset moves."""
        return self._step.sub(lambda match: match[1] + b"x" * len(match[2]), redact_bytes(data))


def write_pack(target: StrPath, folder: Path, cases: Sequence[Case], results: Mapping[str, Any]) -> None:
    """`cases` lie under `folder`. The neutral path leaves no name in them; if one is there, it is masked and listed."""
    scrub = _Scrubber()
    members, masked = {}, []
    for file in (file for case in cases for file in Store().folder(folder / case.path).files):
        name = file.relative_to(folder).as_posix()
        if confined(folder, name):
            original = file.read_bytes()
            members[name] = scrub.data(original)
            masked += [name] * (members[name] != original)
    if cases:
        clean = (replace(case, message=scrub.text(case.message), extra=scrub.value(case.extra)) for case in cases)
        write_corpus(Corpus(folder, tuple(clean)))
        members[FILE_NAME] = (folder / FILE_NAME).read_bytes()
    members[RESULTS_NAME] = json.dumps({**scrub.value(results), "masked": masked}, indent=2).encode() + b"\n"
    with replacing(target) as stream, zipfile.ZipFile(stream, "w") as archive:
        for name, content in sorted(members.items()):
            # A ZipInfo of our own carries no time and no mode from this machine.
            member = zipfile.ZipInfo(name)
            member.external_attr = 0o100644 << 16
            archive.writestr(member, content, zipfile.ZIP_DEFLATED)
