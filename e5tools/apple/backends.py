"""The four backends that reach Apple's compiler, and the choice of a backend from a command's options."""

from __future__ import annotations

import re
import shutil
import statistics
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path
from typing import Any

from e5tools.apple import child, host
from e5tools.apple.backend import HWX_NAME, Attempt, Backend, bundle_file
from e5tools.apple.source import MIL_NAME, Source
from e5tools.apple.synthetic import Synthetic
from e5tools.apple.worker import Evaluation, ane, anecompiler, coreml, espresso, surfaces
from e5tools.core.errors import E5Error
from e5tools.core.files import CACHE_FOLDER, is_file, read_or_map
from e5tools.e5.program import parse_e5
from e5tools.kinds.companions import ANALYTICS, MODEL_PATH
from e5tools.models.store import Store, load

SCRATCH = ".cache"
"""The folder inside a case into which Apple's compiler writes."""
DEFAULT_TARGET = "h16"

_MASK_BITS = {"cpu": 1, "gpu": 2, "ane": 4}
# The values of MLComputeUnits, by the devices other than the CPU, which Core ML may always use.
_COMPUTE_UNITS = {(): 0, ("gpu",): 1, ("ane", "gpu"): 2, ("ane",): 3}
_TARGET = re.compile(r"h[0-9]{2}[a-z]?")
_FIRST_TARGET_WITH_MIL = "h13"
_PURGE_TIMEOUT = 5.0


def choose_backend(
    name: str, offered: Sequence[str], devices: Sequence[str], ane_options: str | None, timeout: float
) -> Backend:
    if name not in offered:
        raise E5Error(f"expected one of the backends {', '.join(offered)}, found {name[:40]!r}")
    if name == "e5rt":
        return E5rt(timeout, devices, ane_options)
    if ane_options is not None:
        raise E5Error(f"only the e5rt backend takes compiler options, and this is {name}")
    if name == "coreml":
        return CoreMl(timeout, devices)
    if list(devices) != ["ane"]:
        raise E5Error(f"the {name} backend takes no choice of devices")
    return Synthetic() if name == "synthetic" else {"inmemory": InMemory, "hwx": Hwx}[name](timeout)


def choose_targets(backend: Backend, targets: str | Sequence[str]) -> list[str]:
    """The chips to compile for, which only the hwx backend can choose. The default is this machine's own chip."""
    if not isinstance(backend, Hwx):
        if targets:
            raise E5Error(f"a target needs `--backend hwx`: the {backend.name} backend has no choice of chip")
        return []
    names = [name.strip().lower() for name in (targets.split(",") if isinstance(targets, str) else targets)]
    if wrong := [name for name in names if not _TARGET.fullmatch(name)]:
        raise E5Error(f"expected targets such as h13,h16 or h14g, found {wrong[0][:40]!r}")
    if names:
        return list(dict.fromkeys(names))
    own = str((host.registry_profile() or {}).get("architecture"))
    return [own if _TARGET.fullmatch(own) else DEFAULT_TARGET]


class AppleBackend(Backend):
    """A backend that does each job in a worker process, which loads Apple's libraries."""

    frameworks: tuple[str, ...]
    advice = "`e5dump doctor` shows which backends work"
    """What to tell the user if the libraries lack a symbol."""

    def __init__(self, timeout: float, devices: Sequence[str] = ("ane",)) -> None:
        if not devices or not set(devices) <= _MASK_BITS.keys():
            raise E5Error(f"expected devices among {', '.join(_MASK_BITS)}, found {','.join(devices)[:40]!r}")
        self.timeout, self.devices = timeout, sorted(set(devices))
        self.libraries, self.stand_in = host.libraries(*self.frameworks)

    def needs(self, to_run: bool) -> Sequence[str]:
        """The C symbols and the methods without which it cannot work."""
        raise NotImplementedError

    def open(self, to_run: bool = False) -> Mapping[str, Any]:
        self.require(self.needs(to_run), f"the {self.name} backend")
        return {**host.describe_host(), "library": self.libraries[-1]}

    def missing(self, names: Sequence[str], user: str) -> list[str]:
        """Those of `names` that the libraries lack. If they do not load, the error says that `user` needs them."""
        if not self.libraries:
            raise E5Error(f"{user} needs macOS")
        reply = child.call("objc.symbols", child.PROBE_TIMEOUT, libraries=self.libraries, names=names)
        if "missing" not in reply.values:
            raise E5Error(f"cannot load {self.frameworks[-1]}: {reply.problem}")
        return list(reply.values["missing"])

    def require(self, names: Sequence[str], user: str) -> None:
        if lacking := self.missing(names, user):
            raise E5Error(f"{self.libraries[-1]} lacks {', '.join(lacking)}; {self.advice}")

    def call(self, job: str, **arguments: Any) -> child.Reply:
        return child.call(job, self.timeout, libraries=self.libraries, **arguments)

    def _keep_bundle(self, reply: child.Reply, cache: Path, folder: Path, *recorded: str) -> Attempt:
        """Copy the bundle from below `cache` into `folder`. `recorded` names the values of the reply to keep."""
        details = reply.details("compile_seconds", *recorded)
        if reply.problem or not (file := bundle_file(cache)) or not file.stat().st_size:
            return Attempt(False, reply.problem or "the compiler reported success but wrote no E5", details=details)
        named = (above for above in file.parents if above.name == CACHE_FOLDER and above.is_relative_to(cache))
        # The compiler may mark its files as purgeable. After a rename, APFS could still delete them to make room.
        shutil.copytree(next(named, cache), folder / CACHE_FOLDER, copy_function=shutil.copyfile)
        try:
            program = parse_e5(read_or_map(file), None, None)
        except E5Error as error:
            # The fault may well be our reader's, and then this is the very file that a researcher wants.
            return Attempt(True, f"compiled, but e5tools cannot read the E5: {error.detail}", details=details)
        off = sorted({item.kind for item in program.operations if item.backend not in ("ane", "glue")})
        message = f"runs off the Neural Engine: {', '.join(off)}" if off and "ane" in self.devices else ""
        details |= {"runs_on": sorted({item.backend for item in program.operations}), "synthetic": program.synthetic}
        return Attempt(True, message, _run_times(reply), details)


@contextmanager
def _scratch(folder: Path) -> Iterator[Path]:
    """An empty folder for the compiler. Its name is fixed, so that equal cases give equal files."""
    try:
        (folder / SCRATCH).mkdir()
        yield folder / SCRATCH
    finally:
        shutil.rmtree(folder / SCRATCH, ignore_errors=True)


def _run_times(reply: child.Reply) -> dict[str, float]:
    if "times_ms" not in reply.values:
        return {}
    return {"load_ms": reply.values["load_ms"], "run_ms": round(statistics.median(reply.values["times_ms"]), 6)}


class E5rt(AppleBackend):
    """Compiles MIL text to an E5 bundle, and runs it, through Espresso's C API."""

    name, frameworks = "e5rt", (host.ESPRESSO,)

    def __init__(self, timeout: float, devices: Sequence[str] = ("ane",), ane_options: str | None = None) -> None:
        if ane_options is not None and "\0" in ane_options:
            raise E5Error("compiler options cannot hold a NUL")
        super().__init__(timeout, devices)
        self._ane_options = ane_options

    @property
    def settings(self) -> Mapping[str, Any]:
        return {"backend": self.name, "devices": self.devices, "ane_options": self._ane_options}

    def needs(self, to_run: bool) -> Sequence[str]:
        for_options = [] if self._ane_options is None else [espresso.ANE_OPTIONS]
        return espresso.symbols(espresso.REQUIRED, espresso.STREAMS if to_run else (), for_options)

    def compile(self, folder: Path, source: Source) -> Attempt:
        return self.run(folder, source, None)

    def run(self, folder: Path, source: Source, evaluation: Evaluation | None) -> Attempt:
        with _scratch(folder) as cache:
            reply = self._compile(folder, cache, run=evaluation)
            return self._keep_bundle(reply, cache, folder, "options", "status_code")

    def describe(self, folder: Path, ports: Sequence[Sequence[str]]) -> child.Reply:
        """Ask the runtime for the ports' `descriptors`. It compiles anew, so that a crash here loses no bundle."""
        with _scratch(folder) as cache:
            return self._compile(folder, cache, ports=ports)

    def _compile(self, folder: Path, cache: Path, **then: object) -> child.Reply:
        paths = {"model": str(folder / MIL_NAME), "cache": str(cache)}
        mask = sum(_MASK_BITS[device] for device in self.devices)
        return self.call("espresso.compile_model", mask=mask, ane_options=self._ane_options, **paths, **then)


class CoreMl(AppleBackend):
    """Compiles an `.mlmodelc` to an E5 with its `analytics.mil`, by loading a compute plan."""

    name, frameworks = "coreml", ("AppleNeuralEngine", "CoreVideo", "CoreML")
    advice = "this needs macOS 14.4 or later"

    @property
    def settings(self) -> Mapping[str, Any]:
        return {"backend": self.name, "devices": self.devices}

    def needs(self, to_run: bool) -> Sequence[str]:
        return [coreml.PLAN]

    def compile(self, folder: Path, source: Source) -> Attempt:
        with _scratch(folder) as home:
            attempt = self._keep_bundle(self.load("coreml.load_plan", source.compiled_model, home), home, folder)
        if attempt.ok and not any((folder / CACHE_FOLDER).rglob(ANALYTICS)):
            return replace(attempt, message="; ".join(filter(None, [attempt.message, "it has no analytics.mil"])))
        return attempt

    def load(self, job: str, model: Path | None, home: Path, **arguments: object) -> child.Reply:
        """Do a job that loads a model. Core ML gets an empty cache below `home`, which forces it to compile."""
        (home / "Library/Caches").mkdir(parents=True)
        units = _COMPUTE_UNITS[tuple(device for device in self.devices if device != "cpu")]
        return self.call(job, home=home, model=str(model), units=units, **arguments)

    def compile_package(self, package: Path, output: Path) -> Path:
        """Turn an `.mlpackage` or an `.mlmodel` into the `.mlmodelc` at `output`."""
        self.require([coreml.COMPILE], "compiling a package")
        if problem := self.call("coreml.compile_package", model=str(package.absolute()), output=str(output)).problem:
            raise E5Error(f"{problem}; Xcode's `xcrun coremlcompiler compile` also makes an .mlmodelc")
        return output


class Hwx(AppleBackend):
    """Compiles MIL text to an HWX for any chip, through `ANECCompile`."""

    name, frameworks = "hwx", ("ANECompiler",)
    uses_daemon = False

    def needs(self, to_run: bool) -> Sequence[str]:
        return [anecompiler.COMPILE]

    def compile(self, folder: Path, source: Source) -> Attempt:
        target = source.target or DEFAULT_TARGET
        with _scratch(folder) as scratch:
            file = scratch / HWX_NAME
            reply = self.call(
                "anecompiler.compile_model", model=str(folder / MIL_NAME), output=str(file), target=target
            )
            details = reply.details("status_code", "compile_seconds", "errors")
            if reply.problem or not is_file(file) or not file.stat().st_size:
                problem = reply.problem or "the compiler reported success but wrote no HWX"
                hint = _likely_cause(target) if details["status_code"] and not details["errors"] else ""
                return Attempt(False, problem + hint, details=details)
            # A corpus recognises the compiler's files by the start of their names.
            for made in Store().folder(scratch).files:
                name = ".".join(made.relative_to(scratch).parts)
                made.rename(folder / (name if name.startswith(HWX_NAME) else f"{HWX_NAME}.{name}"))
        try:
            load(folder / HWX_NAME)
        except E5Error as error:
            return Attempt(True, f"compiled, but e5tools cannot read the HWX: {error.detail}", details=details)
        return Attempt(True, details=details)


def _likely_cause(target: str) -> str:
    """A hint to append to the message of a failure for which the compiler gave no reason."""
    if target < _FIRST_TARGET_WITH_MIL:
        return f"; MIL is reported to need {_FIRST_TARGET_WITH_MIL} or later"
    return "; the whole graph must suit the Neural Engine, and `e5dump placement` may say what does not"


class InMemory(AppleBackend):
    """Compiles and runs through `_ANEInMemoryModel`. It is not known to leave an E5, so it gives strides and times."""

    name, frameworks = "inmemory", ("IOSurface", "AppleNeuralEngine")
    writes_program, binds_states = False, True

    def needs(self, to_run: bool) -> Sequence[str]:
        return (*ane.REQUIRED, *(ane.TO_RUN if to_run else ()))

    def compile(self, folder: Path, source: Source) -> Attempt:
        return self.run(folder, source, None)

    def run(self, folder: Path, source: Source, evaluation: Evaluation | None) -> Attempt:
        weights = {MODEL_PATH + name: name for name in (*source.weights, *source.copied)}
        model: dict[str, Any] = {"folder": str(folder), "mil": MIL_NAME, "weights": weights}
        may_be_cached = True
        try:
            reply = self.call("ane.compile_model", run=evaluation, **model)
            may_be_cached = reply.values.get("cached", False)
        finally:
            if may_be_cached:  # After a crash, a hang or a signal, the daemon would keep the model for ever.
                child.call("ane.purge", _PURGE_TIMEOUT, libraries=self.libraries, **model)
        details = reply.details("attributes", "cache_hit")
        if reply.problem:
            return Attempt(False, reply.problem, details=details)
        ports = _port_numbers(details["attributes"])
        notes = [] if ports else ["the model's attributes list no port; see `attributes` in corpus.json"]
        if problem := reply.values.get("not_repeated"):
            notes.append(f"it has no repeated_compile_ms: {problem}")
        keys = ("first_compile_ms", "repeated_compile_ms", "load_ms", "cached_load_ms")
        times = {key: reply.values[key] for key in keys if key in reply.values}
        return Attempt(True, "; ".join(notes), ports | times | _run_times(reply), details)


def _port_numbers(attributes: Any) -> dict[str, int]:
    """Every number of every port, under a name such as `inputs.a.RowStride`. The last part is Apple's key."""
    networks = surfaces.dictionaries(attributes, "NetworkStatusList")
    numbers: dict[str, int] = {}
    for index, network in enumerate(networks):
        prefix = f"networks[{index}]." if len(networks) > 1 else ""
        for group, key in surfaces.LISTS.items():
            for position, port in enumerate(surfaces.dictionaries(network, key)):
                name = f"{prefix}{group}.{port.get('Name') or port.get('Symbol') or position}"
                numbers |= {f"{name}.{field}": item for field, item in port.items() if type(item) is int}
    return numbers
