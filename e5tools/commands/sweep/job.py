"""Compiles a list of cases into a corpus, and keeps those that an earlier run has finished."""

from __future__ import annotations

import shutil
import time
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

from e5tools.apple.backend import Attempt, Backend
from e5tools.apple.host import describe_host, is_mac, too_old_for_ios18
from e5tools.apple.options import Step
from e5tools.apple.source import TARGET, Family, Params, Source
from e5tools.commands.placement.predict import predict
from e5tools.commands.placement.rules import chip_named, limits
from e5tools.commands.sweep.folder import CorpusFolder, bundle_record, compiled_files
from e5tools.commands.sweep.grid import case_name
from e5tools.commands.sweep.result import FAILURES_KEY, Sweep
from e5tools.core.document import plain
from e5tools.core.errors import E5Error
from e5tools.core.files import CACHE_FOLDER
from e5tools.core.frozen import FrozenMap
from e5tools.core.outputs import locked
from e5tools.core.text import count, size_text
from e5tools.mil.parser import parse_mil
from e5tools.models.corpus import Case
from e5tools.models.redaction import redact_file, redact_string

_BLOCK = 4096
# A bundle's folders and small files take a block each.
_BUNDLE_SIZE = 12 * _BLOCK
# `placement` does not count a flexible shape as a refusal, since Core ML takes one. A direct compile does not.
_FLEXIBLE = "flexible"
_UNKNOWN_EXTENT = "it has an unknown extent, which a direct compile is reported to refuse"


@dataclass
class Job:
    """One run of `sweep` or `compile`: a program, a compiler, and how far the run has come."""

    family: Family
    backend: Backend
    targets: Sequence[str]
    pause: float
    progress: Callable[[Step], None] | None
    seed: int = 0
    runs: int = 0
    """How many evaluations of each case to time. With 0, cases are only compiled."""
    redact: bool = False
    """Whether user names and container ids are taken out of every file that is written."""
    host: Mapping[str, Any] = field(default_factory=dict)
    """The description of the machine that `backend.open` returned."""
    _done: int = 0
    _total: int = 0
    _must_pause: bool = False

    def for_targets(self, points: Sequence[Params]) -> list[Params]:
        if self.targets and TARGET in self.family.defaults:
            raise E5Error(f"the hwx backend has a parameter called {TARGET} of its own; rename the template's")
        return [{**point, TARGET: name} for point in points for name in self.targets] or list(points)

    def source(self, params: Params) -> Source:
        source = self.family.source({name: params[name] for name in self.family.defaults})
        if self.redact:
            weights = {redact_string(name): items for name, items in source.weights.items()}
            copied = {redact_string(name): file for name, file in source.copied.items()}
            source = replace(source, text=redact_string(source.text), weights=weights, copied=copied)
        return replace(source, target=params[TARGET]) if self.targets else source

    def folder(self, path: Path) -> CorpusFolder:
        settings = {**self.family.identity, **self.backend.settings, "seed": self.seed}
        defaults = {**self.family.defaults, **({TARGET: None} if self.targets else {})}
        folder = CorpusFolder(path, settings, defaults, self.redact)
        self.redact = folder.redact
        return folder

    def _public(self, value: Any) -> Any:
        return plain(value, private=True) if self.redact else value

    def plan(self, folder: CorpusFolder | None, cases: Sequence[Params]) -> tuple[Sweep, list[Params]]:
        """Work out which cases are still to do. Every text is made here, so that bad input stops a sweep early."""
        pending, needed, past = [], 0, LimitWarnings()
        for params in cases:
            source = self.source(params)
            past.add(case_name(params), source)
            if folder and folder.is_done(params, source, self.backend.writes_program, needs_times=self.runs > 0):
                continue
            if folder:
                folder.check_free(case_name(params), params, source)
            if self.runs:
                from e5tools.apple.evaluation import runnable

                runnable(parse_mil(source.text.encode()), self.backend.binds_states)
            pending.append(params)
            needed += _BUNDLE_SIZE + sum(size + -size % _BLOCK for size in source.file_sizes.values())
        path, name, total = str(folder.path) if folder else None, self.backend.name, len(cases)
        files = folder.changed if folder else ()
        changed = (f"{file} has changed since it was compiled; remove it to compile it again" for file in files)
        plan = Sweep(
            path, name, name == "synthetic", True, total, total - len(pending), needed, (*past.lines(), *changed)
        )
        return plan, pending

    def run(
        self, path: Path, cases: Sequence[Params], then: Callable[[CorpusFolder, Sweep], Sweep] | None = None
    ) -> Sweep:
        """Compile the cases into `path`. `then` is called while the folder is still locked, and may add cases."""
        # Every refusal comes before the folder is made.
        folder = self.folder(path)
        plan, pending = self.plan(folder, cases)
        self.host = self.host or self._open()
        check_space(path, plan)
        with locked(path, "sweep"):
            if (current := self.folder(path)).cases != folder.cases:  # Another sweep ended in the meantime.
                plan, pending = self.plan(current, cases)
            folder, self._done, self._total = current, plan.kept, plan.kept
            if pending:
                plan = replace(plan, warnings=(*plan.warnings, *self._host_warnings(folder, pending[0])))
            for warning in plan.warnings:
                self._tell("warning", warning)
            with folder.working():
                self.add(
                    folder, pending, f"{count(len(pending), 'case')} to compile, about {size_text(plan.disk_bytes)}"
                )
                listed = tuple(case for params in cases if (case := folder.listed(params)))
                synthetic = plan.synthetic or any(case.extra.get("synthetic") is True for case in listed)
                result = replace(plan, synthetic=synthetic, dry_run=False, cases=listed, stand_in=self.backend.stand_in)
                return then(folder, result) if then else result

    def _open(self) -> Mapping[str, Any]:
        try:
            return self.backend.open(to_run=self.runs > 0)
        except E5Error as error:
            other = "" if self.runs else "; `--backend synthetic` makes a corpus of stand-in files on any system"
            raise E5Error(f"{error}{other}") from None

    def _host_warnings(self, folder: CorpusFolder, first: Params) -> list[str]:
        warnings = []
        host = self._public(self.host)
        if any(case.status == "ok" and case.extra.get("host", host) != host for case in folder.cases):
            warnings.append("earlier cases were compiled on another system or library; see `host` in corpus.json")
        if (too_old := too_old_for_ios18(self.host)) and "<ios18>" in self.source(first).text:
            warnings.append(too_old)
        return warnings

    def _tell(self, kind: str, message: str) -> None:
        if self.progress:
            self.progress(Step(kind, self._done, self._total, message))

    def add(self, folder: CorpusFolder, pending: Sequence[Params], announcement: str) -> None:
        self._total += len(pending)
        self._tell("start", announcement)
        unsaved = 0
        try:
            for params in pending:
                stage = folder.stage(case_name(params))
                case = self._compile(params, stage, folder.listed(params))
                folder.add(case, stage)
                unsaved += 1
                # Saving the list after every synthetic case would take quadratic time, and they are quick to redo.
                if self.backend.is_apples or unsaved > len(folder.cases) // 50:
                    folder.save()
                    unsaved = 0
                self._done += 1
                self._tell(case.status, f"{case.name}: {case.message}" if case.message else case.name)
        except (E5Error, OSError, KeyboardInterrupt):
            with suppress(E5Error):  # On a full disk the earlier list stays, and the first error says more.
                folder.save()
            raise
        if unsaved:
            folder.save()

    def _compile(self, params: Params, stage: Path, earlier: Case | None) -> Case:
        name, source = case_name(params), self.source(params)
        source.write(stage, self.seed)
        failures = []
        for _ in range(2 if self.backend.uses_daemon else 1):
            if self._must_pause and self.pause:
                self._tell("pause", f"waiting {self.pause:g} s after a failure, then compiling {name}")
                time.sleep(self.pause)
            attempt = self._attempt(stage, source)
            self._must_pause = self.backend.uses_daemon and not attempt.ok
            if attempt.ok:
                break
            shutil.rmtree(stage / CACHE_FOLDER, ignore_errors=True)  # The compile worked, but its run failed.
            failures.append(attempt.message)
        for file in compiled_files(stage).values() if self.redact else ():
            redact_file(stage, str(file.relative_to(stage)))
        details = dict(attempt.details)
        if self.backend.is_apples:
            details |= {"host": self.host, FAILURES_KEY: failures}
        details = {**self._public(details), **bundle_record(stage)}
        # Keep any keys and parameters that the user added to the entry of an earlier try.
        noted, extra = (earlier.params, earlier.extra) if earlier else ({}, {})
        status = "ok" if attempt.ok else "failed"
        return Case(
            name, FrozenMap({**noted, **params}), name, status, self._public(attempt.message),
            FrozenMap(self._public(attempt.measurements)), FrozenMap({**extra, **details}),
        )  # fmt: skip

    def _attempt(self, stage: Path, source: Source) -> Attempt:
        if not self.runs:
            return self.backend.compile(stage, source)
        from e5tools.apple.evaluation import evaluate, make_inputs, runnable

        function = runnable(parse_mil(source.text.encode()), self.backend.binds_states)
        return evaluate(self.backend, stage, source, function, make_inputs(function, {}, self.seed), self.runs)[0]


def check_space(path: Path, plan: Sweep) -> None:
    place = path.absolute()
    free = shutil.disk_usage(next(folder for folder in (place, *place.parents) if folder.exists())).free
    if plan.disk_bytes > free:
        needs = f"{count(plan.case_count - plan.kept, 'case')} would need about {size_text(plan.disk_bytes)}"
        raise E5Error(f"not enough space on the disk: {needs}, and {size_text(free)} is free", path=str(path))


class LimitWarnings:
    """Collects one warning for each rule of `placement` that a case breaks, naming the first such case."""

    def __init__(self) -> None:
        self._found: dict[tuple[str, str | None], tuple[str, list[str]]] = {}
        # If the chip is unknown, try the one that we know best, and then the oldest, whose limits are the tightest.
        self._chips = _known(describe_host()["chip"] if is_mac() else "") or [limits().observed_chip, "M1"]

    def add(self, name: str, source: Source) -> None:
        functions = parse_mil(source.text.encode()).functions if source.text else ()
        results = (value for function in functions for item in function.all_operations() for value in item.outputs)
        flexible = {_FLEXIBLE: _UNKNOWN_EXTENT} if any(None in (value.shape or ()) for value in results) else {}
        for chip in _known(source.target) if source.target else self._chips:
            broken = flexible | {
                item.rule: _with_chip(item.reason or "", chip)
                for function in functions
                for item in reversed(predict(function, chip).operations)
                if item.ane is False
            }
            for rule, reason in broken.items():
                self._found.setdefault((chip, rule), (reason, []))[1].append(name)
            if broken:
                return

    def lines(self) -> tuple[str, ...]:
        return tuple(
            f"{names[0]}{f' and {len(names) - 1:,} more' if names[1:] else ''} may not compile: {reason}"
            for reason, names in self._found.values()
        )


def _with_chip(reason: str, chip: str) -> str:
    return reason if chip in reason else f"on an {chip}, {reason}"


def _known(name: str) -> list[str]:
    with suppress(E5Error):
        return [chip_named(name)]
    return []
