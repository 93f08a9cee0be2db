"""The `inmemory` backend. It is not known to yield an E5, so its results are numbers: strides and times."""

from __future__ import annotations

from collections.abc import Mapping
from pathlib import Path
from typing import Any

from e5tools.errors import E5Error
from e5tools.sweep import child, host
from e5tools.sweep.backend import Attempt
from e5tools.sweep.source import MIL_NAME, MODEL_PATH, Source

_TIMES = ("first_compile_ms", "repeated_compile_ms")
_LISTS = {"LiveInputList": "inputs", "LiveOutputList": "outputs"}


class InMemory:
    is_apples = True

    def __init__(self, timeout: float) -> None:
        self._timeout = timeout
        self._libraries = host.ane_libraries()
        self.stand_in = host.stand_in(host.ANE_VARIABLE)

    @property
    def settings(self) -> Mapping[str, Any]:
        return {"backend": "inmemory"}

    def survey(self) -> tuple[list[str], list[str]]:
        """The framework's classes, and the methods that we need and it lacks."""
        if not self._libraries:
            raise E5Error("the inmemory backend needs macOS")
        reply = child.call("ane_classes", child.PROBE_TIMEOUT, libraries=self._libraries)
        if "classes" not in reply.values:
            raise E5Error(f"cannot load AppleNeuralEngine: {reply.problem}")
        return reply.values["classes"], reply.values["missing"]

    def open(self) -> Mapping[str, Any]:
        try:
            if missing := self.survey()[1]:
                raise E5Error(f"AppleNeuralEngine lacks {', '.join(missing)}; `--backend e5rt` does without")
        except E5Error as error:
            raise E5Error(f"{error}; {host.ALTERNATIVE}") from None
        return {**host.describe_host(), "library": self._libraries[-1]}

    def compile(self, folder: Path, source: Source) -> Attempt:
        weights = {MODEL_PATH + name: name for name in source.weights}
        reply = child.call(
            "ane_compile", self._timeout, libraries=self._libraries, folder=str(folder), mil=MIL_NAME, weights=weights
        )
        details = {"stderr": reply.output, "attributes": reply.values.get("attributes")}
        if reply.problem:
            return Attempt(False, reply.problem, details=details)
        ports = _port_numbers(details["attributes"])
        message = "" if ports else "the model's attributes list no port; see `attributes` in corpus.json"
        return Attempt(True, message, ports | {key: reply.values[key] for key in _TIMES}, details)


def _port_numbers(attributes: Any) -> dict[str, int]:
    """Every number of every port, as in `inputs.a.RowStride`. The keys of a port are Apple's."""
    networks = _dictionaries(attributes, "NetworkStatusList")
    numbers: dict[str, int] = {}
    for index, network in enumerate(networks):
        prefix = f"networks[{index}]." if len(networks) > 1 else ""
        for key, label in _LISTS.items():
            for position, port in enumerate(_dictionaries(network, key)):
                name = port.get("Name") or port.get("Symbol") or position
                numbers |= {
                    f"{prefix}{label}.{name}.{field}": item for field, item in port.items() if type(item) is int
                }
    return numbers


def _dictionaries(parent: Any, key: str) -> list[dict[str, Any]]:
    found = parent.get(key) if isinstance(parent, dict) else None
    return [item for item in (found if isinstance(found, list) else [found]) if isinstance(item, dict)]
