"""The machine that compiles, and where its libraries are."""

from __future__ import annotations

import os
import platform
import re
import subprocess
import sys
from collections.abc import Mapping
from pathlib import Path
from xml.parsers.expat import ExpatError

from e5tools.core.files import is_file

ESPRESSO_VARIABLE = "E5TOOLS_ESPRESSO"
ANE_VARIABLE = "E5TOOLS_ANE"

_ESPRESSO = "/System/Library/PrivateFrameworks/Espresso.framework/Espresso"
_FOUNDATION = ("/usr/lib/libobjc.A.dylib", "/System/Library/Frameworks/Foundation.framework/Foundation")
_PRIVATE = ("AppleNeuralEngine", "ANECompiler")
_IOS18_FROM = 15

_REGISTRY_CLASSES = ("H11ANEIn", "H1xANELoadBalancer")
_REGISTRY_KEYS = {
    "ANEDevicePropertyTypeANEArchitectureTypeStr": "architecture", "ANEDevicePropertyNumANECores": "cores",
    "ANEDevicePropertyNumANEs": "engines", "ANEDevicePropertyANEVersion": "version",
    "ANEDevicePropertyANEMinorVersion": "minor_version", "ANEDevicePropertyANEHWBoardType": "board_type",
    "ANEDevicePropertyANEHWBoardSubType": "board_subtype", "ANEDevicePropertyANECPUSubType": "cpu_subtype",
    "FirmwareLoaded": "firmware_loaded", "IONameMatched": "device",
}  # fmt: skip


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


def frameworks(*names: str) -> list[str]:
    """What to load for these frameworks, with Objective-C's runtime first. Empty where there is nothing to try."""
    if named := stand_in(ANE_VARIABLE):
        return [named]
    paths = (f"/System/Library/{'Private' * (name in _PRIVATE)}Frameworks/{name}.framework/{name}" for name in names)
    return [*_FOUNDATION, *paths] if is_mac() else []


def too_old_for_ios18(machine: Mapping[str, str]) -> str | None:
    """A warning, where this macOS cannot compile the opset of the built-in programs."""
    # A Python that was built for an old SDK is told 10.16 by every later macOS.
    version = re.match(r"macOS (?!10\.16)([0-9]+)", machine.get("os", ""))
    is_old = version and int(version[1]) < _IOS18_FROM
    return f"MIL of the opset ios18 needs macOS {_IOS18_FROM}, and this is {machine['os']}" if is_old else None


def describe_host() -> dict[str, str]:
    """Nothing in it names the user or the machine."""
    return {
        "os": f"macOS {platform.mac_ver()[0]}" if is_mac() else platform.system(),
        "os_build": _sysctl("kern.osversion") or platform.release(),
        "chip": _sysctl("machdep.cpu.brand_string") or platform.machine(),
        "architecture": platform.machine(),
    }


def is_virtual() -> bool:
    return _sysctl("kern.hv_vmm_present") == "1"


def registry_profile() -> dict[str, str | int] | None:
    """What the IORegistry says of the Neural Engine: nothing if there is none, and None if it cannot be asked."""
    import plistlib

    answers = [_output("/usr/sbin/ioreg", "-a", "-r", "-c", name) for name in _REGISTRY_CLASSES]
    if all(answer is None for answer in answers):
        return None
    found: dict[str, str | int] = {}
    for answer in filter(None, (answer and answer.strip() for answer in answers)):
        try:
            nodes = [{**node, **node.get("DeviceProperties", {})} for node in plistlib.loads(answer)]
        except (ValueError, TypeError, AttributeError, ExpatError):
            return None
        for node in nodes:
            for key, name in _REGISTRY_KEYS.items():
                if isinstance(node.get(key), str | int):
                    found.setdefault(name, node[key])
    return found


def _sysctl(name: str) -> str:
    return (_output("/usr/sbin/sysctl", "-n", name) or b"").decode("utf-8", "replace").strip()


def _output(*command: str) -> bytes | None:
    if not is_mac():
        return None
    try:
        return subprocess.run(command, capture_output=True, timeout=10, check=True).stdout
    except (OSError, subprocess.SubprocessError):
        return None
