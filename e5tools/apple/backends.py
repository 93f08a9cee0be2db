"""From the options of a command to its backend."""

from __future__ import annotations

from collections.abc import Sequence

from e5tools.apple.backend import Backend
from e5tools.apple.coreml import CoreMl
from e5tools.apple.e5rt import E5rt
from e5tools.apple.hwx import Hwx, parse_targets
from e5tools.apple.inmemory import InMemory
from e5tools.apple.synthetic import Synthetic
from e5tools.core.errors import E5Error


def choose_backend(
    name: str, offered: Sequence[str], devices: Sequence[str], ane_options: str | None, timeout: float
) -> Backend:
    if name not in offered:
        raise E5Error(f"expected one of the backends {', '.join(offered)}, found {name[:40]!r}")
    if name == "e5rt":
        return E5rt(devices, ane_options, timeout)
    if ane_options is not None:
        raise E5Error(f"only the e5rt backend takes compiler options, and this is {name}")
    if name == "coreml":
        return CoreMl(devices, timeout)
    if list(devices) != ["ane"]:
        raise E5Error(f"the {name} backend takes no choice of devices")
    return Synthetic() if name == "synthetic" else {"inmemory": InMemory, "hwx": Hwx}[name](timeout)


def choose_targets(backend: Backend, targets: str | Sequence[str]) -> list[str]:
    """Empty for a backend that has no choice."""
    if isinstance(backend, Hwx):
        return parse_targets(targets)
    if targets:
        raise E5Error(f"a target needs `--backend hwx`: the {backend.name} backend has no choice of chip")
    return []
