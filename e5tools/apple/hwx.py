"""The `hwx` backend: MIL text in and an HWX for any chip out, through `ANECCompile`."""

from __future__ import annotations

import re
import shutil
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from e5tools.apple import child, host
from e5tools.apple.backend import HWX_NAME, Attempt, Backend
from e5tools.apple.source import MIL_NAME, Source
from e5tools.core.errors import E5Error
from e5tools.core.files import is_file
from e5tools.models.store import Store, load

DEFAULT_TARGET = "h16"
_TARGET = re.compile(r"h([0-9]{2})[a-z]?")
_FIRST_WITH_MIL = 13


def parse_targets(targets: str | Sequence[str]) -> list[str]:
    """Each once, in lower case. With none: this machine's own, or the default where it has no Neural Engine."""
    names = [name.strip().lower() for name in (targets.split(",") if isinstance(targets, str) else targets)]
    if wrong := [name for name in names if not _TARGET.fullmatch(name)]:
        raise E5Error(f"expected targets such as h13,h16 or h14g, found {wrong[0][:40]!r}")
    if not names:
        own = str((host.registry_profile() or {}).get("architecture"))
        names = [own if _TARGET.fullmatch(own) else DEFAULT_TARGET]
    return list(dict.fromkeys(names))


class Hwx(Backend):
    name = "hwx"
    uses_daemon = False

    def __init__(self, timeout: float) -> None:
        self._timeout = timeout
        self._libraries = host.frameworks("ANECompiler")
        self.stand_in = host.stand_in(host.ANE_VARIABLE)

    def open(self, to_run: bool = False) -> Mapping[str, Any]:
        if not self._libraries:
            raise E5Error("the hwx backend needs macOS, though no Neural Engine")
        if missing := child.missing("anecompiler.symbols", "ANECompiler", libraries=self._libraries):
            raise E5Error(f"{self._libraries[-1]} lacks {', '.join(missing)}")
        return {**host.describe_host(), "library": self._libraries[-1]}

    def compile(self, folder: Path, source: Source) -> Attempt:
        scratch, file, target = folder / ".cache", folder / HWX_NAME, source.target or DEFAULT_TARGET
        paths = {"model": str(folder / MIL_NAME), "output": str(scratch / HWX_NAME)}
        scratch.mkdir()
        try:
            reply = child.call(
                "anecompiler.compile_model", self._timeout, None, libraries=self._libraries, target=target, **paths
            )
            details = {key: reply.values.get(key) for key in ("status_code", "compile_seconds")}
            details["stderr"] = reply.output
            if reply.problem or not is_file(scratch / HWX_NAME) or not (scratch / HWX_NAME).stat().st_size:
                problem = reply.problem or "the compiler reported success but wrote no HWX"
                return Attempt(False, problem + (_hint(target) if details["status_code"] else ""), details=details)
            # A case knows the compiler's files by the start of their names.
            for made in Store().folder(scratch).files:
                name = ".".join(made.relative_to(scratch).parts)
                made.rename(folder / (name if name.startswith(HWX_NAME) else f"{HWX_NAME}.{name}"))
        finally:
            shutil.rmtree(scratch, ignore_errors=True)
        try:
            load(file)
        except E5Error as error:
            return Attempt(True, f"compiled, but e5tools cannot read the HWX: {error.detail}", details=details)
        return Attempt(True, details=details)


def _hint(target: str) -> str:
    """The compiler's failure is a bare 1."""
    if int(target[1:3]) < _FIRST_WITH_MIL:
        return f"; MIL is reported to need h{_FIRST_WITH_MIL} or later"
    return "; the whole graph must suit the Neural Engine, and `e5dump placement` may say what does not"
