"""`doctor`: what this machine offers, and whether our reading holds for what its compiler writes.

survey.py looks without compiling, trials.py tries each route, verdicts.py compares, and pack.py writes the zip.
"""

from __future__ import annotations

import os
import tempfile
from collections.abc import Callable, Mapping
from dataclasses import asdict, dataclass, replace
from itertools import chain
from pathlib import Path

from e5tools import __version__
from e5tools.apple import host
from e5tools.apple.options import DOCTOR_TIMEOUT, PAUSE, check_seconds
from e5tools.commands.doctor.pack import write_pack
from e5tools.commands.doctor.survey import CACHES, Survey
from e5tools.commands.doctor.trials import Trials
from e5tools.commands.doctor.verdicts import Check
from e5tools.core.errors import E5Error
from e5tools.core.files import StrPath, is_folder, os_error
from e5tools.core.frozen import EMPTY, FrozenMap

# An E5 records the path of its MIL, and TMPDIR can name the user.
_NEUTRAL = "/tmp"


@dataclass(frozen=True)
class Diagnosis:
    version: str
    """Of e5tools."""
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
    if pack is not None and (is_folder(Path(pack)) or not is_folder(Path(pack).parent)):
        raise E5Error("expected the name of a zip file in a folder that exists", path=os.fspath(pack))
    machine, checks = FrozenMap(host.describe_host()), []
    try:
        with tempfile.TemporaryDirectory(prefix="e5doctor-", dir=_NEUTRAL) as folder:
            trials = Trials(Path(folder), pause, timeout)
            survey = Survey(machine, timeout)
            for check in chain(survey.checks(containers), trials.checks(survey)):
                checks.append(check)
                if progress:
                    progress(check)
            is_apples = bool(trials.cases) and not any(map(host.stand_in, (host.ESPRESSO_VARIABLE, host.ANE_VARIABLE)))
            diagnosis = Diagnosis(__version__, machine, is_apples, tuple(checks), profile=FrozenMap(survey.profile))
            if pack is None:
                return diagnosis
            # The paths of the caches would tell which apps the user has.
            shared = tuple(replace(check, items=()) if check.name == CACHES else check for check in checks)
            results = {**vars(diagnosis), "checks": [asdict(check) for check in shared]}
            del results["pack"]
            write_pack(pack, Path(folder), trials.cases, {"format_version": 1, **results})
    except OSError as error:
        raise os_error(error, error.filename or _NEUTRAL) from None
    return replace(diagnosis, pack=os.fspath(pack))
