"""`check` finds the faults that do not stop a file from being read. The rules for each kind of file are in `kinds/`."""

from __future__ import annotations

import functools
from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any

from e5tools.core.display import Result
from e5tools.core.errors import E5Error
from e5tools.core.files import Paths, is_folder, path_list
from e5tools.core.standing import TESTED, UNKNOWN, is_certain
from e5tools.core.verdict import PASSED, judge
from e5tools.kinds.faults import ERROR, INFO, WARNING, Checking, Fault
from e5tools.kinds.file import File
from e5tools.models.corpus import Omitted
from e5tools.models.model import Model
from e5tools.models.store import SchemaSource, Store

_MAX_FINDINGS = 200


@dataclass(frozen=True)
class Finding(Result):
    path: str
    severity: str
    """An `error` fails the check. A `warning` or an `info` does not."""
    message: str
    standing: str = TESTED
    """How sure the least certain fact behind the finding is. Only a `tested` or `observed` fact gives an error."""


@dataclass(frozen=True)
class CheckResult(Result):
    findings: tuple[Finding, ...]
    checked: tuple[str, ...]
    synthetic: tuple[str, ...]
    """The checked files that e5tools wrote, rather than Apple's compiler."""
    unreadable: tuple[str, ...]
    """The paths that could not be checked at all. Each has an error among the findings."""
    not_judged: tuple[str, ...]
    """A message for each part that was asked about and could not be judged."""
    verdict: str

    @property
    def ok(self) -> bool:
        return self.verdict == PASSED


def check(*paths: Paths, require_ane: bool = False, values: bool = False, schema: SchemaSource = None) -> CheckResult:
    """Check each model under `paths`, in all its forms.

    With `require_ane`, compute off the Neural Engine is an error. With `values`, the weights are read too.
    """
    with Store(schema) as store:
        run = _Run()
        for path in path_list(*paths):
            try:
                models = store.models(place := store.locate(path))
            except E5Error as error:
                run.add(path, [_unreadable(error, path)])
                continue
            for model in models:
                run.check_model(model, is_folder(place), values, require_ane)
            if require_ane:
                run.add(path, [_unreadable(error, path) for error in store.dead_links(place)])
            run.passed_over(place, store.passed_over(place))
        return store.shown(run.result())


def check_file(file: File[Any]) -> tuple[tuple[Finding, ...], tuple[str, ...]]:
    """Check one file without requiring the files that it names. The HTML report uses this.

    It gives the findings, and a message for each file that is damaged or cannot be read.
    """
    run = _Run()
    run.check(file, whole=False)
    return run.result().findings, run.damage()


def _unreadable(error: E5Error, path: str) -> Fault:
    return Fault(ERROR, error.detail, unreadable=error.path or path)


class _Run:
    """Collects the faults of one call of `check`, by the path of their file."""

    def __init__(self) -> None:
        self._omitted = Omitted()
        self._faults: dict[str, list[Fault]] = {}
        self._checked: dict[str, bool] = {}
        """Whether each file that was checked is synthetic."""

    def add(self, path: str, faults: Iterable[Fault]) -> None:
        for fault in faults:
            self._faults.setdefault(fault.unreadable or path, []).append(fault)

    def passed_over(self, path: str, warnings: Iterable[str]) -> None:
        """Warn of the files that were not read, except those that already have a finding of their own."""
        named = tuple(f"{other} " for other in self._faults if other != path)
        self.add(path, [Fault(WARNING, warning) for warning in warnings if not warning.startswith(named)])

    def check_model(self, model: Model, whole: bool, values: bool, require_ane: bool) -> None:
        if model.problem:
            self.add(model.path, [_unreadable(model.problem, model.path)])
        readable = [file for file in model.programs if self.check(file, whole)]
        if values:
            from e5tools.commands.check.values import value_faults

            for file in readable:
                try:
                    self.add(file.path or "", value_faults(file, model))
                except E5Error as error:
                    self.add(file.path or "", [_unreadable(error, file.path or "")])
        if require_ane:
            from e5tools.commands.placement.gate import ane_faults

            for path, fault in ane_faults(model):
                self.add(path, [fault])

    def check(self, file: File[Any], whole: bool) -> bool:
        """Check one file, and say whether it could be read."""
        path = file.path or ""
        try:
            warnings = file.program.warnings
            was_omitted = functools.partial(self._omitted.has, file.path)
            faults = [*file.faults(Checking(whole or file.bundle is not None, was_omitted))]
        except E5Error as error:
            self.add(path, [_unreadable(error, path)])
            return False
        self._checked[path] = file.synthetic
        # A reader's warning is dropped if a rule gives the same message, since the rule knows its severity.
        found = {fault.message for fault in faults}
        self.add(path, [*(Fault(WARNING, warning, UNKNOWN) for warning in warnings if warning not in found), *faults])
        return True

    def damage(self) -> tuple[str, ...]:
        faults = ((path, fault) for path, own in self._faults.items() for fault in own)
        return tuple(f"{path}: {fault.message}" for path, fault in faults if fault.unreadable or fault.is_damage)

    def result(self) -> CheckResult:
        findings = tuple(finding for path, faults in self._faults.items() for finding in _findings(path, faults))
        unreadable = tuple(path for path, faults in self._faults.items() if any(item.unreadable for item in faults))
        doubts = [
            f"{path}: {item.message}" for path, faults in self._faults.items() for item in faults if item.undecided
        ]
        synthetic = tuple(path for path, is_marked in self._checked.items() if is_marked)
        failed = any(finding.severity == ERROR for finding in findings)
        verdict = judge(failed=failed, undecided=doubts, unreadable=unreadable)
        return CheckResult(findings, tuple(self._checked), synthetic, unreadable, tuple(dict.fromkeys(doubts)), verdict)


def _findings(path: str, faults: Iterable[Fault]) -> list[Finding]:
    """Turn faults into findings, with the errors first. Here a fault that rests on a guess becomes a warning."""
    found = [
        Finding(path, WARNING if severity == ERROR and not is_certain(standing) else severity, message, standing)
        for severity, message, standing in dict.fromkeys(fault[:3] for fault in faults)
    ]
    found.sort(key=lambda finding: (finding.severity != ERROR, finding.severity != WARNING))
    if len(found) > _MAX_FINDINGS:
        found[_MAX_FINDINGS:] = [Finding(path, INFO, f"and {len(found) - _MAX_FINDINGS:,} more findings")]
    return found
