"""`sweep`: compile one program at many shapes, into a corpus."""

from __future__ import annotations

import os
import shutil
import time
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from e5tools.errors import E5Error
from e5tools.files import StrPath, locked, os_error
from e5tools.frozen import FrozenMap
from e5tools.store.corpus import Case
from e5tools.sweep.backend import Backend
from e5tools.sweep.e5rt import E5rt
from e5tools.sweep.folder import CorpusFolder, bundle_record
from e5tools.sweep.grid import Values, axes_of, case_name, choose
from e5tools.sweep.inmemory import InMemory
from e5tools.sweep.limits import past_limits
from e5tools.sweep.operations import OPERATIONS
from e5tools.sweep.options import BACKENDS, PAUSE, TIMEOUT, Step, check_seconds
from e5tools.sweep.source import Family, Params
from e5tools.sweep.synthetic import Synthetic
from e5tools.sweep.template import read_template
from e5tools.text import count, size_text

_BLOCK = 4096
# A bundle's folders and small files take a block each.
_BUNDLE_SIZE = 12 * _BLOCK


@dataclass(frozen=True)
class Sweep:
    path: str | None
    backend: str
    synthetic: bool
    dry_run: bool
    case_count: int
    """The cases that the arguments ask for. The corpus may hold more, from earlier runs."""
    kept: int
    """How many of them an earlier run had finished."""
    disk_bytes: int
    """An estimate of what the others need."""
    warnings: tuple[str, ...]
    cases: tuple[Case, ...] = ()
    """Empty after a dry run."""
    stand_in: str | None = None
    """The library that this run loaded in place of Apple's."""

    @property
    def failed(self) -> tuple[Case, ...]:
        return tuple(case for case in self.cases if case.status == "failed")


def run_sweep(
    op: str | os.PathLike[str],
    dims: Mapping[str, Values],
    output: StrPath | None,
    *,
    backend: str = "e5rt",
    one_at_a_time: bool = False,
    sample: int | None = None,
    seed: int = 0,
    devices: Sequence[str] = ("ane",),
    ane_options: str | None = None,
    pause: float = PAUSE,
    timeout: float = TIMEOUT,
    dry_run: bool = False,
    progress: Callable[[Step], None] | None = None,
) -> Sweep:
    """Compile `op` for each combination of `dims`, into the corpus at `output`, and keep what is there already.

    `op` is the name of a built-in operation, or the `Path` of a MIL template. A case that fails is part of
    the result; `E5Error` means that the sweep could not go on. Only a dry run needs no `output`.
    """
    check_seconds(pause, timeout)
    if not dry_run and not (output and os.fspath(output)):
        raise E5Error("expected a folder for the corpus")
    family = _family(op)
    compiler = _backend(backend, devices, ane_options, timeout)
    grid = choose(axes_of(family.defaults, dims), one_at_a_time=one_at_a_time, sample=sample, seed=seed)
    job = _Job(family, compiler, grid, seed, pause, progress or (lambda step: None))
    try:
        if dry_run or output is None:
            return job.plan(None if output is None else job.folder(Path(output)))[0]
        return job.run(Path(output))
    except OSError as error:
        raise os_error(error, output or ".") from None


def _family(op: str | os.PathLike[str]) -> Family:
    if not isinstance(op, str):
        return read_template(op)
    if op not in OPERATIONS:
        raise E5Error(f"expected a template's Path or one of {', '.join(OPERATIONS)}, found {op[:40]!r}")
    return OPERATIONS[op]


def _backend(name: str, devices: Sequence[str], ane_options: str | None, timeout: float) -> Backend:
    if name not in BACKENDS:
        raise E5Error(f"expected one of the backends {', '.join(BACKENDS)}, found {name[:40]!r}")
    if name == "e5rt":
        return E5rt(devices, ane_options, timeout)
    if list(devices) != ["ane"] or ane_options is not None:
        raise E5Error(f"only the e5rt backend takes devices and compiler options, and this is {name}")
    return InMemory(timeout) if name == "inmemory" else Synthetic()


def _free_space(path: Path) -> int:
    path = path.absolute()
    return shutil.disk_usage(next(folder for folder in (path, *path.parents) if folder.exists())).free


@dataclass
class _Job:
    family: Family
    backend: Backend
    grid: Sequence[Params]
    seed: int
    pause: float
    progress: Callable[[Step], None]
    done: int = 0
    must_pause: bool = False

    def folder(self, path: Path) -> CorpusFolder:
        settings = {**self.family.identity, **self.backend.settings, "seed": self.seed}
        return CorpusFolder(path, settings, self.family.defaults)

    def plan(self, folder: CorpusFolder | None) -> tuple[Sweep, list[Params]]:
        """What would be done. Every case's text is made here, so that bad input stops a sweep before it starts."""
        name = self.backend.settings["backend"]
        pending, needed, past = [], 0, dict[str, list[str]]()
        for params in self.grid:
            source = self.family.source(params)
            for problem in sorted(past_limits(source.shapes)):
                past.setdefault(problem, []).append(case_name(params))
            if folder and folder.is_done(params, source, needs_bundle=name != "inmemory"):
                continue
            if folder:
                folder.check_free(case_name(params), params, source)
            pending.append(params)
            needed += _BUNDLE_SIZE + sum(size + -size % _BLOCK for size in source.file_sizes.values())
        warnings = [
            f"{names[0]} has {problem}" if len(names) == 1 else f"{len(names):,} cases from {names[0]} have {problem}"
            for problem, names in past.items()
        ]
        path, total = str(folder.path) if folder else None, len(self.grid)
        plan = Sweep(path, name, name == "synthetic", True, total, total - len(pending), needed, tuple(warnings))
        return plan, pending

    def run(self, path: Path) -> Sweep:
        # All that can be refused is refused before the folder is made.
        folder = self.folder(path)
        plan, pending = self.plan(folder)
        host = self.backend.open()
        if pending and plan.disk_bytes > (free := _free_space(path)):
            needs = f"{count(len(pending), 'case')} would need about {size_text(plan.disk_bytes)}"
            raise E5Error(f"not enough space on the disk: {needs}, and {size_text(free)} is free", path=str(path))
        with locked(path, "sweep"):
            if (current := self.folder(path)).cases != folder.cases:  # another sweep ended in the meantime
                plan, pending = self.plan(current)
            folder, self.done = current, plan.kept
            if pending and any(case.status == "ok" and case.extra.get("host", host) != host for case in folder.cases):
                mixed = "earlier cases were compiled on another system or library; see `host` in corpus.json"
                plan = replace(plan, warnings=(*plan.warnings, mixed))
            for warning in plan.warnings:
                self._tell("warning", warning)
            self._tell("start", f"{count(len(pending), 'case')} to compile, about {size_text(plan.disk_bytes)}")
            with folder.working():
                self._compile_all(folder, pending, host)
        cases = tuple(case for params in self.grid if (case := folder.listed(params)))
        synthetic = plan.synthetic or any(case.extra.get("synthetic") is True for case in cases)
        return replace(plan, synthetic=synthetic, dry_run=False, cases=cases, stand_in=self.backend.stand_in)

    def _tell(self, kind: str, message: str) -> None:
        self.progress(Step(kind, self.done, len(self.grid), message))

    def _compile_all(self, folder: CorpusFolder, pending: Sequence[Params], host: Mapping[str, Any]) -> None:
        unsaved = 0
        try:
            for params in pending:
                stage = folder.stage(case_name(params))
                case = self._compile(params, stage, host, folder.listed(params))
                folder.add(case, stage)
                unsaved += 1
                # Listing every synthetic case at once would take quadratic time, and they are quick to redo.
                if self.backend.is_apples or unsaved > len(folder.cases) // 50:
                    folder.save()
                    unsaved = 0
                self.done += 1
                self._tell(case.status, f"{case.name}: {case.message}" if case.message else case.name)
        except (E5Error, OSError, KeyboardInterrupt):
            with suppress(E5Error):  # on a full disk the last list stays, and the first error says more
                folder.save()
            raise
        if unsaved:
            folder.save()

    def _compile(self, params: Params, stage: Path, host: Mapping[str, Any], earlier: Case | None) -> Case:
        name, source = case_name(params), self.family.source(params)
        source.write(stage, self.seed)
        failures = []
        for _ in range(2 if self.backend.is_apples else 1):
            if self.must_pause and self.pause:
                self._tell("pause", f"waiting {self.pause:g} s after a failure, then compiling {name}")
                time.sleep(self.pause)
            attempt = self.backend.compile(stage, source)
            self.must_pause = self.backend.is_apples and not attempt.ok
            if attempt.ok:
                break
            failures.append(attempt.message)
        details = {**attempt.details, **bundle_record(stage)}
        if self.backend.is_apples:
            details |= {"host": host, "failures": failures}
        # Keys and parameters that the user added to an earlier try's entry stay.
        noted, extra = (earlier.params, earlier.extra) if earlier else ({}, {})
        status = "ok" if attempt.ok else "failed"
        return Case(
            name, FrozenMap({**noted, **params}), name, status, attempt.message,
            FrozenMap(attempt.measurements), FrozenMap({**extra, **details}),
        )  # fmt: skip
