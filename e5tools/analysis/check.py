"""`check`: faults that a file can have and still be read. The rules are in `kinds/`."""

from __future__ import annotations

import os
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass
from typing import Any

from e5tools.analysis.faults import ERROR, INFO, WARNING, Fault
from e5tools.analysis.kinds import Checking, analysis_of
from e5tools.errors import E5Error
from e5tools.files import Paths, is_folder, path_list
from e5tools.standing import TESTED, UNKNOWN, is_certain
from e5tools.store.file import File
from e5tools.store.loading import SchemaSource, Store
from e5tools.store.omitted import Omitted
from e5tools.store.sources import find_source

_MAX_FINDINGS = 200


@dataclass(frozen=True)
class Finding:
    path: str
    severity: str
    """`error` fails the check; `warning` and `info` do not."""
    message: str
    standing: str = TESTED
    """That of the weakest fact behind it. Only a `tested` or an `observed` one gives an error."""


@dataclass(frozen=True)
class CheckResult:
    findings: tuple[Finding, ...]
    checked: tuple[str, ...]
    synthetic: tuple[str, ...]
    """Those of `checked` that carry our writer's mark."""
    unreadable: tuple[str, ...]
    """Paths that could not be checked. Each has an error among the findings."""

    @property
    def ok(self) -> bool:
        return not any(finding.severity == ERROR for finding in self.findings)


def check(*paths: Paths, require_ane: bool = False, values: bool = False, schema: SchemaSource = None) -> CheckResult:
    """Check each program under `paths`.

    With `require_ane`, compute off the Neural Engine is an error. With `values`, so is NaN or infinity in a weight.
    """
    with Store(schema) as store:
        run = _Run()
        for path in path_list(*paths):
            try:
                files = store.programs(path)
            except E5Error as error:
                run.add(path, [_unreadable(error, path)])
                continue
            for file in files:
                run.check(file, is_folder(path), values)
            run.passed_over(path, store.passed_over(path))
            if require_ane:
                if is_folder(path):
                    folder = store.folder(path)
                    run.add(path, [_unreadable(error, path) for error in folder.older_models + folder.lost_models])
                run.require_ane([file for file in files if file.path in run.checked])
        return run.result()


def check_file(file: File[Any]) -> tuple[Finding, ...]:
    run = _Run()
    run.check(file, whole=False)
    return run.result().findings


def _unreadable(error: E5Error, path: str) -> Fault:
    return Fault(ERROR, error.detail, unreadable=error.path or path)


class _Run:
    def __init__(self) -> None:
        self._omitted = Omitted()
        self._faults: dict[str, list[Fault]] = {}
        self.checked: dict[str, bool] = {}
        """Whether each is synthetic."""

    def add(self, path: str, faults: Iterable[Fault]) -> None:
        for fault in faults:
            self._faults.setdefault(fault.unreadable or path, []).append(fault)

    def passed_over(self, path: str, warnings: Iterable[str]) -> None:
        """A file that has findings of its own, such as a Git LFS pointer for weights, is not named twice."""
        named = tuple(f"{other} " for other in self._faults if other != path)
        self.add(path, [Fault(WARNING, warning) for warning in warnings if not warning.startswith(named)])

    def check(self, file: File[Any], whole: bool, values: bool = False) -> None:
        path = file.path or ""
        try:
            warnings = file.program.warnings
            faults = [*analysis_of(file).faults(Checking(whole or file.bundle is not None, self._omitted))]
            if values:
                from e5tools.analysis.values import value_faults

                faults += value_faults(file)
        except E5Error as error:
            self.add(path, [_unreadable(error, path)])
            return
        self.checked[path] = file.synthetic
        # A reader warns of what it does not know. Where a rule has found the same, it is listed as the rule has it.
        found = {fault.message for fault in faults}
        self.add(path, [*(Fault(WARNING, warning, UNKNOWN) for warning in warnings if warning not in found), *faults])

    def require_ane(self, files: Sequence[File[Any]]) -> None:
        """A file that does not say where it runs fails the gate, unless it is the source of one that does."""
        sources: set[str] | None = None
        for file in files:
            try:
                self.add(file.path or "", analysis_of(file).ane_faults())
            except E5Error as error:
                sources = set(_sources(files)) if sources is None else sources
                if os.path.realpath(file.path or "") not in sources:
                    self.add(file.path or "", [_unreadable(error, file.path or "")])

    def result(self) -> CheckResult:
        findings = tuple(finding for path, faults in self._faults.items() for finding in _findings(path, faults))
        unreadable = tuple(path for path, faults in self._faults.items() if any(item.unreadable for item in faults))
        synthetic = tuple(path for path, is_marked in self.checked.items() if is_marked)
        return CheckResult(findings, tuple(self.checked), synthetic, unreadable)


def _sources(files: Iterable[File[Any]]) -> Iterator[str]:
    """The real path of each compiled program's source. That it lies nearby is not enough: its ports must agree."""
    from e5tools.analysis.correlate import correlate_with

    for file in files:
        with suppress(E5Error):
            if (found := find_source(file)) and correlate_with(file, found).ok:
                yield os.path.realpath(found.path)


def _findings(path: str, faults: Iterable[Fault]) -> list[Finding]:
    """Errors first. This is the one place that makes a finding, and so keeps a guess from failing a file."""
    found = [
        Finding(path, WARNING if severity == ERROR and not is_certain(standing) else severity, message, standing)
        for severity, message, standing, _ in dict.fromkeys(fault._replace(unreadable=None) for fault in faults)
    ]
    found.sort(key=lambda finding: (finding.severity != ERROR, finding.severity != WARNING))
    if len(found) > _MAX_FINDINGS:
        found[_MAX_FINDINGS:] = [Finding(path, INFO, f"and {len(found) - _MAX_FINDINGS:,} more findings")]
    return found
