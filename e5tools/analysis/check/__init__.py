"""`check`: faults that a file can have and still be read. One module of rules for each format."""

from __future__ import annotations

import os
from collections.abc import Iterator
from dataclasses import dataclass

from e5tools.analysis.check.e5 import ane_faults, e5_faults
from e5tools.analysis.check.hwx import hwx_faults
from e5tools.analysis.check.mil import mil_faults
from e5tools.analysis.check.omitted import Omitted
from e5tools.analysis.check.tensors import ERROR, WARNING, Fault
from e5tools.errors import E5Error
from e5tools.files import StrPath, is_folder
from e5tools.flatbuffer.schema import Schema
from e5tools.store.companions import in_bundle
from e5tools.store.find import find
from e5tools.store.loading import Loaded, SchemaSource, as_schema, load

_MAX_FINDINGS = 200


@dataclass(frozen=True)
class Finding:
    path: str
    severity: str
    """`error` fails the check; `warning` and `info` do not."""
    message: str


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


def check(*paths: StrPath, require_ane: bool = False, schema: SchemaSource = None) -> CheckResult:
    """Check each program under `paths`. With `require_ane`, compute off the Neural Engine is an error."""
    chosen = as_schema(schema)
    findings: list[Finding] = []
    omitted = Omitted()
    checked, synthetic, unreadable = [], [], []

    def failed(path: StrPath, error: E5Error) -> None:
        unreadable.append(error.path or os.fspath(path))
        findings.append(Finding(unreadable[-1], ERROR, error.detail))

    for path in paths:
        try:
            files = find(path)
        except E5Error as error:
            failed(path, error)
            continue
        kinds = set()
        for file in files:
            try:
                program = load(file, schema=chosen)
                faults = list(_faults(program, is_folder(path) or in_bundle(str(file)), require_ane, omitted, chosen))
            except E5Error as error:
                kinds.add("unreadable")
                failed(file, error)
                continue
            kinds.add(program.kind)
            checked.append(str(file))
            synthetic += [str(file)] if program.kind == "e5" and program.synthetic else []
            findings += _findings(str(file), faults, program.warnings)
        if require_ane and kinds <= {"mil", "weights"}:
            failed(path, E5Error("--require-ane needs a compiled program: MIL does not say where it will run"))
    return CheckResult(tuple(findings), tuple(checked), tuple(synthetic), tuple(unreadable))


def _faults(
    program: Loaded, whole: bool, require_ane: bool, omitted: Omitted, schema: Schema | None
) -> Iterator[Fault]:
    if program.kind == "e5":
        yield from e5_faults(program, whole, omitted, schema)
        yield from ane_faults(program) if require_ane else ()
    elif program.kind == "hwx":
        yield from hwx_faults(program)
    elif program.kind == "mil":
        yield from mil_faults(program, omitted)


def _findings(path: str, faults: list[Fault], warnings: tuple[str, ...]) -> list[Finding]:
    """Errors first. A reader's warning that a rule has found too is listed once, as the rule has it."""
    severities = dict.fromkeys(warnings, WARNING) | {message: severity for severity, message in faults}
    found = [Finding(path, severity, message) for message, severity in severities.items()]
    found.sort(key=lambda finding: (finding.severity != ERROR, finding.severity != WARNING))
    if len(found) > _MAX_FINDINGS:
        found[_MAX_FINDINGS:] = [Finding(path, "info", f"and {len(found) - _MAX_FINDINGS:,} more findings")]
    return found
