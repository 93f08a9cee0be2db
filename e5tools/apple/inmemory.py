"""The `inmemory` backend. It is not known to yield an E5, so its results are numbers: strides and times."""

from __future__ import annotations

from collections.abc import Mapping
from pathlib import Path
from typing import Any

from e5tools.apple import child, host
from e5tools.apple.backend import Attempt, Backend, run_times
from e5tools.apple.source import MIL_NAME, Source
from e5tools.apple.worker import ane
from e5tools.apple.worker.native import Evaluation
from e5tools.apple.worker.surfaces import LISTS, dictionaries
from e5tools.core.errors import E5Error
from e5tools.kinds.companions import MODEL_PATH

_TIMES = ("first_compile_ms", "repeated_compile_ms", "load_ms", "cached_load_ms")
_PURGE_TIMEOUT = 5.0


class InMemory(Backend):
    name = "inmemory"
    writes_program = False

    def __init__(self, timeout: float) -> None:
        self._timeout = timeout
        self.libraries = host.frameworks("IOSurface", "AppleNeuralEngine")
        self.stand_in = host.stand_in(host.ANE_VARIABLE)

    def survey(self, device: bool = False) -> Mapping[str, Any]:
        """The framework's `classes`, the methods that are `missing`, and what it says of the `device`."""
        if not self.libraries:
            raise E5Error("the inmemory backend needs macOS")
        reply = child.call("ane.survey", child.PROBE_TIMEOUT, libraries=self.libraries, device=device)
        if "classes" not in reply.values:
            raise E5Error(f"cannot load AppleNeuralEngine: {reply.problem}")
        return reply.values

    def open(self, to_run: bool = False) -> Mapping[str, Any]:
        needed = (*ane.REQUIRED, *(ane.TO_RUN if to_run else ()))
        if missing := [name for name in self.survey()["missing"] if name in needed]:
            raise E5Error(f"AppleNeuralEngine lacks {', '.join(missing)}; `--backend e5rt` does without")
        return {**host.describe_host(), "library": self.libraries[-1]}

    def compile(self, folder: Path, source: Source) -> Attempt:
        return self.run(folder, source, None)

    def run(self, folder: Path, source: Source, evaluation: Evaluation | None) -> Attempt:
        weights = {MODEL_PATH + name: name for name in (*source.weights, *source.copied)}
        model = {"libraries": self.libraries, "folder": str(folder), "mil": MIL_NAME, "weights": weights}
        may_be_cached = True
        try:
            reply = child.call("ane.compile_model", self._timeout, None, run=evaluation, **model)
            may_be_cached = reply.values.get("cached", False)
        finally:
            if may_be_cached:  # after a crash, a hang or Ctrl-C, the daemon would keep the model for ever
                child.call("ane.purge", _PURGE_TIMEOUT, None, **model)
        details = {"stderr": reply.output, **{key: reply.values.get(key) for key in ("attributes", "cache_hit")}}
        if reply.problem:
            return Attempt(False, reply.problem, details=details)
        ports = _port_numbers(details["attributes"])
        message = "" if ports else "the model's attributes list no port; see `attributes` in corpus.json"
        if problem := reply.values.get("not_repeated"):
            message = "; ".join(filter(None, [message, f"it has no repeated_compile_ms: {problem}"]))
        times = {key: float(reply.values[key]) for key in _TIMES if key in reply.values}
        return Attempt(True, message, {**ports, **times, **run_times(reply.values)}, details)


def _port_numbers(attributes: Any) -> dict[str, int]:
    """Every number of every port, as in `inputs.a.RowStride`. The keys of a port are Apple's."""
    networks = dictionaries(attributes, "NetworkStatusList")
    numbers: dict[str, int] = {}
    for index, network in enumerate(networks):
        prefix = f"networks[{index}]." if len(networks) > 1 else ""
        for direction, key in LISTS.items():
            for position, port in enumerate(dictionaries(network, key)):
                name = port.get("Name") or port.get("Symbol") or position
                numbers |= {
                    f"{prefix}{direction}s.{name}.{field}": item for field, item in port.items() if type(item) is int
                }
    return numbers
