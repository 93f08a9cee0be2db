"""What `check` tests in an HWX. The file states each port's layout three times, and these must agree."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import replace

from e5tools.core.standing import READ, weakest
from e5tools.core.text import shape_text
from e5tools.hwx.descriptors import Port
from e5tools.hwx.program import HwxProgram
from e5tools.hwx.specs import generation_of
from e5tools.kinds.faults import ERROR, Fault, tensor_faults


def with_whole_batch(port: Port) -> Port:
    """The port with the size of its whole batch. The size that a port states covers only one item."""
    is_one_item = len(port.shape) == 4 and port.shape[0] > 1 and port.size == port.strides[0]
    return replace(port, size=port.size * port.shape[0]) if is_one_item else port


def hwx_faults(program: HwxProgram) -> Iterator[Fault]:
    # The rules were found on H13. On any other chip, breaking one is only a warning.
    generation = generation_of(program.subtype)
    standing = generation.container
    sections = [section for segment in program.segments for section in segment.sections]
    windows = {section.address: section.size for section in sections}
    stabs = {stab.name: stab for stab in program.stabs}
    for port in program.ports:
        whole = with_whole_batch(port)
        yield from tensor_faults(port.name, whole, standing)
        stab = stabs.get(port.name)
        if stab and len(stab.shape) == len(port.shape) and (stab.shape, stab.strides) != (port.shape, port.strides):
            ours, theirs = (f"shape {shape_text(i.shape)}, strides {shape_text(i.strides)}" for i in (port, stab))
            yield Fault(ERROR, f"{port.name} has {ours}, but its symbol says {theirs}", standing)
        if port.address not in windows:
            yield Fault(ERROR, f"{port.name} has no window", standing)
        elif windows[port.address] not in (port.size, whole.size):
            yield Fault(
                ERROR, f"{port.name} has a size of {port.size}, but its window has {windows[port.address]}", standing
            )
    for task in program.tasks:
        if task.problem:
            framing = standing if len(task.header) == generation.header_words else weakest(standing, READ)
            yield Fault(ERROR, f"task {task.index}: {task.problem}", framing)
    for warning in program.warnings:
        if warning.startswith("the program declares"):
            yield Fault(ERROR, warning, standing)
    for relocation in program.relocations:
        if not 0 < relocation.section <= len(sections) or relocation.target > sections[relocation.section - 1].size:
            yield Fault(
                ERROR, f"the word at {relocation.offset:#x} is relocated to a place outside its section", standing
            )
