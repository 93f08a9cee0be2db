"""Describes this machine and its Neural Engine, and finds Apple's libraries."""

from __future__ import annotations

import os
import platform
import plistlib
import re
import subprocess
import sys
from collections.abc import Mapping
from pathlib import Path
from xml.parsers.expat import ExpatError

from e5tools.core.files import is_file

ESPRESSO = "Espresso"

_FOUNDATION = ("/usr/lib/libobjc.A.dylib", "/System/Library/Frameworks/Foundation.framework/Foundation")
_PRIVATE = (ESPRESSO, "AppleNeuralEngine", "ANECompiler")
_IOS18_FROM = 15

# In iOS 26.1, Apple's own code asks for `ANEDriver` in place of the load balancer.
_REGISTRY_CLASSES = ("H11ANEIn", "H1xANELoadBalancer", "ANEDriver")
_REGISTRY_KEYS = {
    "ANEDevicePropertyTypeANEArchitectureTypeStr": "architecture", "ANEDevicePropertyNumANECores": "cores",
    "ANEDevicePropertyNumANEs": "engines", "ANEDevicePropertyANEVersion": "version",
    "ANEDevicePropertyANEMinorVersion": "minor_version", "ANEDevicePropertyANEHWBoardType": "board_type",
    "ANEDevicePropertyANEHWBoardSubType": "board_subtype", "ANEDevicePropertyANECPUSubType": "cpu_subtype",
    "FirmwareLoaded": "firmware_loaded", "IONameMatched": "device",
}  # fmt: skip


def is_mac() -> bool:
    return sys.platform == "darwin"


def libraries(*frameworks: str) -> tuple[list[str], str | None]:
    """The paths to load for these frameworks, and the library that the user has named in their place, if any.

    On another system than macOS there are no paths unless the user has named one.
    """
    if named := os.environ.get("E5TOOLS_ESPRESSO" if ESPRESSO in frameworks else "E5TOOLS_ANE"):
        # The loader would not look for a bare name in the current folder.
        named = str(Path(named).absolute()) if is_file(named) else named
        return [named], named
    paths = [
        f"/System/Library/{'PrivateFrameworks' if name in _PRIVATE else 'Frameworks'}/{name}.framework/{name}"
        for name in frameworks
    ]
    return [*_FOUNDATION, *paths] if is_mac() else [], None


def too_old_for_ios18(machine: Mapping[str, str]) -> str | None:
    """A warning if this macOS is too old to compile the opset of the built-in programs."""
    # A Python that was built for an old SDK is told 10.16 by every later macOS.
    version = re.match(r"macOS (?!10\.16)([0-9]+)", machine.get("os", ""))
    is_old = version and int(version[1]) < _IOS18_FROM
    return f"MIL of the opset ios18 needs macOS {_IOS18_FROM}, and this is {machine['os']}" if is_old else None


def describe_host() -> dict[str, str]:
    """The system and the chip. Nothing in the result identifies the user or the machine."""
    return {
        "os": f"macOS {platform.mac_ver()[0]}" if is_mac() else platform.system(),
        "os_build": _sysctl("kern.osversion") or platform.release(),
        "chip": _sysctl("machdep.cpu.brand_string") or platform.machine(),
        "architecture": platform.machine(),
    }


def is_virtual() -> bool:
    return _sysctl("kern.hv_vmm_present") == "1"


def registry_profile() -> dict[str, str | int] | None:
    """What the IORegistry says of the Neural Engine. It is empty without one, and None if `ioreg` gave no answer."""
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
