"""The machine that compiles, and where its libraries are."""

from __future__ import annotations

import os
import platform
import subprocess
import sys
from pathlib import Path

from e5tools.files import is_file

ESPRESSO_VARIABLE = "E5TOOLS_ESPRESSO"
ANE_VARIABLE = "E5TOOLS_ANE"
ALTERNATIVE = "`--backend synthetic` makes a corpus of stand-in files on any system"

_ESPRESSO = "/System/Library/PrivateFrameworks/Espresso.framework/Espresso"
_ANE = (
    "/usr/lib/libobjc.A.dylib",
    "/System/Library/Frameworks/Foundation.framework/Foundation",
    "/System/Library/PrivateFrameworks/AppleNeuralEngine.framework/AppleNeuralEngine",
)


def is_mac() -> bool:
    return sys.platform == "darwin"


def stand_in(variable: str) -> str | None:
    """The library that the user has named in place of Apple's."""
    path = os.environ.get(variable) or None
    # The loader would not look in the current folder for a bare name.
    return str(Path(path).absolute()) if path and is_file(path) else path


def espresso_library() -> str | None:
    """None where there is nothing to try."""
    return stand_in(ESPRESSO_VARIABLE) or (_ESPRESSO if is_mac() else None)


def ane_libraries() -> list[str]:
    named = stand_in(ANE_VARIABLE)
    return [named] if named else list(_ANE) if is_mac() else []


def describe_host() -> dict[str, str]:
    """Nothing in it names the user or the machine."""
    return {
        "os": f"macOS {platform.mac_ver()[0]}" if is_mac() else platform.system(),
        "os_build": _sysctl("kern.osversion") or platform.release(),
        "chip": _sysctl("machdep.cpu.brand_string") or platform.machine(),
        "architecture": platform.machine(),
    }


def _sysctl(name: str) -> str | None:
    if not is_mac():
        return None
    try:
        answer = subprocess.run(["/usr/sbin/sysctl", "-n", name], capture_output=True, timeout=10, check=True)
    except (OSError, subprocess.SubprocessError):
        return None
    return answer.stdout.decode("utf-8", "replace").strip()
