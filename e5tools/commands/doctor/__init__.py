"""`doctor` finds out what this machine offers, and whether e5tools reads what its compiler writes.

survey.py looks without compiling, and trials.py tries each backend. This file runs both, and writes the pack.
"""

from __future__ import annotations

import getpass
import json
import os
import re
import tempfile
import zipfile
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from itertools import chain
from pathlib import Path
from typing import Any

from e5tools import __version__
from e5tools.apple import host
from e5tools.apple.options import DOCTOR_TIMEOUT, PAUSE, check_seconds
from e5tools.commands.doctor.survey import CACHES, Check, Survey
from e5tools.commands.doctor.trials import Trials
from e5tools.core.display import Result
from e5tools.core.document import plain
from e5tools.core.files import StrPath, confined, os_error
from e5tools.core.frozen import EMPTY, FrozenMap
from e5tools.core.outputs import OutputKind, check_output, writing
from e5tools.core.text import redact, redact_bytes
from e5tools.models.corpus import FILE_NAME, Case, Corpus, write_corpus
from e5tools.models.store import Store

# The compiles run here, because an E5 records the path of its MIL, and TMPDIR can name the user.
_NEUTRAL = "/tmp"
# A pack is marked by the zip's comment, so that a later run can tell it from the user's own archives.
_MARK = b"a pack written by e5dump doctor"
_PACK = OutputKind("a pack from doctor", lambda data: data[-len(_MARK) :] == _MARK)
# A user's name can turn up as a bare word only under these keys.
_FREE_TEXT = ("detail", "items", "library", "stderr", "errors")


@dataclass(frozen=True)
class Diagnosis(Result):
    version: str
    """The version of e5tools."""
    host: Mapping[str, str]
    apple_compiler: bool
    """Whether the bundles came from the system's libraries, and not from one named in their place."""
    checks: tuple[Check, ...]
    pack: str | None = None
    profile: Mapping[str, str | int] = EMPTY
    """What the IORegistry and `_ANEDeviceInfo` say of the Neural Engine."""

    @property
    def failed(self) -> tuple[Check, ...]:
        return tuple(check for check in self.checks if check.status == "failed")


def run_doctor(
    *,
    pack: StrPath | None = None,
    containers: bool = False,
    pause: float = PAUSE,
    timeout: float = DOCTOR_TIMEOUT,
    progress: Callable[[Check], None] | None = None,
) -> Diagnosis:
    """Run the checks that apply to this machine, and write the bundles and results to the zip `pack` if given.

    With `containers` it also looks for caches in other apps' containers, for which macOS may ask permission.
    """
    check_seconds(pause, timeout)
    if pack is not None:
        check_output(pack, _PACK)
    machine, checks = FrozenMap(host.describe_host()), []
    try:
        with tempfile.TemporaryDirectory(prefix="e5doctor-", dir=_NEUTRAL) as folder:
            trials = Trials(Path(folder), pause, timeout)
            survey = Survey(machine)
            for check in chain(survey.checks(containers), trials.checks(survey)):
                checks.append(check)
                if progress:
                    progress(check)
            is_apples = bool(trials.cases) and not survey.has_stand_in
            diagnosis = Diagnosis(__version__, machine, is_apples, tuple(checks), profile=FrozenMap(survey.profile))
            if pack is None:
                return diagnosis
            _write_pack(pack, Path(folder), trials.cases, diagnosis)
    except OSError as error:
        raise os_error(error, error.filename or _NEUTRAL) from None
    return replace(diagnosis, pack=os.fspath(pack))


def _write_pack(target: StrPath, folder: Path, cases: Sequence[Case], diagnosis: Diagnosis) -> None:
    """Write a zip with the cases under `folder` and the results. A file that names the user is masked and listed."""
    scrub = _Scrubber()
    members, masked = {}, []
    for file in (file for case in cases for file in Store().folder(folder / case.path).files):
        name = file.relative_to(folder).as_posix()
        if confined(folder, name):
            original = file.read_bytes()
            members[name] = scrub.data(original)
            if members[name] != original:
                masked.append(name)
    if cases:
        clean = (replace(case, message=scrub.text(case.message), extra=scrub.value(case.extra)) for case in cases)
        write_corpus(Corpus(folder, tuple(clean)))
        members[FILE_NAME] = (folder / FILE_NAME).read_bytes()
    # The paths of the caches would tell which apps the user has.
    checks = tuple(replace(check, items=()) if check.name == CACHES else check for check in diagnosis.checks)
    results = {"format_version": 1, **scrub.value(plain(replace(diagnosis, checks=checks))), "masked": masked}
    del results["pack"]
    members["doctor.json"] = json.dumps(results, indent=2).encode() + b"\n"
    with writing(target, _PACK) as stream, zipfile.ZipFile(stream, "w") as archive:
        archive.comment = _MARK
        for name, content in sorted(members.items()):
            # A ZipInfo of our own carries no time and no mode from this machine.
            member = zipfile.ZipInfo(name)
            member.external_attr = 0o100644 << 16
            archive.writestr(member, content, zipfile.ZIP_DEFLATED)


class _Scrubber:
    """Removes what `--redact` does, and also this user's name where it is no part of a home folder's path."""

    def __init__(self) -> None:
        home = os.path.expanduser("~").rstrip("/")  # noqa: PTH111 - Path.home() can raise
        try:
            login = getpass.getuser()
        except (KeyError, OSError):  # The account has no name.
            login = ""
        names = "|".join(re.escape(name) for name in sorted({login, Path(home).name}, key=len)[::-1] if name) or "(?!)"
        self._word = re.compile(rf"(?<![A-Za-z0-9])(?:{names})(?![A-Za-z0-9])")
        # In a file, only a whole step of an absolute path is masked. A user called `main` must not spoil a symbol.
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
        """Mask a file. Its length stays the same, so that no offset moves."""
        return self._step.sub(lambda match: match[1] + b"x" * len(match[2]), redact_bytes(data))
