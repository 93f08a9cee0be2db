"""Rules for an HWX. It tells each port's layout three times, and the accounts must agree."""

from __future__ import annotations

from collections.abc import Iterator

from e5tools.analysis.faults import ERROR, Fault, tensor_faults
from e5tools.hwx.model import HwxProgram
from e5tools.hwx.specs import H13
from e5tools.standing import READ, TESTED
from e5tools.text import shape_text


def hwx_faults(program: HwxProgram) -> Iterator[Fault]:
    # The rules were found on H13. Of any other generation they are only expected.
    standing = TESTED if program.subtype == H13 else READ
    sections = [section for segment in program.segments for section in segment.sections]
    windows = {section.address: section.size for section in sections}
    stabs = {stab.name: stab for stab in program.stabs}
    for port in program.ports:
        yield from tensor_faults(port.name, port, standing)
        stab = stabs.get(port.name)
        if stab and len(stab.shape) == len(port.shape) and (stab.shape, stab.strides) != (port.shape, port.strides):
            ours, theirs = (f"shape {shape_text(i.shape)}, strides {shape_text(i.strides)}" for i in (port, stab))
            yield Fault(ERROR, f"{port.name} has {ours}, but its symbol says {theirs}", standing)
        if port.address not in windows:
            yield Fault(ERROR, f"{port.name} has no window", standing)
        elif windows[port.address] != port.size:
            yield Fault(
                ERROR, f"{port.name} has a size of {port.size}, but its window has {windows[port.address]}", standing
            )
    for task in program.tasks:
        if task.problem:
            yield Fault(ERROR, f"task {task.index}: {task.problem}", standing)
    for warning in program.warnings:
        if warning.startswith("the program declares"):
            yield Fault(ERROR, warning, standing)
    for relocation in program.relocations:
        if not 0 < relocation.section <= len(sections) or relocation.target > sections[relocation.section - 1].size:
            yield Fault(
                ERROR, f"the word at {relocation.offset:#x} is relocated to a place outside its section", standing
            )
