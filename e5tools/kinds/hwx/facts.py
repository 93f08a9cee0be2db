"""The facts of an HWX: the fields of its container, and each task's description, header and bit fields."""

from __future__ import annotations

import functools
from collections.abc import Iterable, Sequence

from e5tools.core.files import Buffer, fingerprint
from e5tools.core.text import shape_text
from e5tools.hwx.container import Container
from e5tools.hwx.dataflow import Flow
from e5tools.hwx.program import HwxProgram, Task
from e5tools.hwx.regions import Member, container_members, framing_members, task_owner, writes_of
from e5tools.hwx.registers import UNNAMED, Register, unnamed_register
from e5tools.kinds.facts import (
    FILE_OFFSET,
    LAYOUT,
    NUMBERING,
    OFFSET,
    PROVENANCE,
    STRUCTURE,
    UNKNOWN,
    WEIGHTS,
    Entity,
    Fact,
    Facts,
    Members,
    file_entity,
)
from e5tools.kinds.file import File

Rule = tuple[str, str | None]
"""A fact's category, and the kind of bookkeeping that may explain a change in it."""

_FILE_OFFSETS = (
    "cmdsize", "sizeofcmds", "ncmds", "strx", "fileoff", "reloff", "offset", "name_offset", "port_name_offset",
    "procedure_offset", "text_words", "length", "packet",
)  # fmt: skip
_BY_KEY: dict[str, Rule] = {
    **dict.fromkeys(_FILE_OFFSETS, (STRUCTURE, FILE_OFFSET)),
    **dict.fromkeys(("vmaddr", "addr", "address", "value", "first_task", "next_offset"), (STRUCTURE, OFFSET)),
    **dict.fromkeys(("nreloc", "vmsize", "filesize"), (LAYOUT, OFFSET)),
    **dict.fromkeys(("task_count", "number", "next_words"), (STRUCTURE, NUMBERING)),
    **dict.fromkeys(("unknown", "cycles", "content"), (UNKNOWN, None)),
    **dict.fromkeys(("shape", "strides", "dtype", "size", "used_size"), (LAYOUT, None)),
    "cpusubtype": (PROVENANCE, None),
}
_BY_GROUP: dict[str, Rule] = {
    "banner": (PROVENANCE, None),
    "note": (PROVENANCE, None),
    "constants": (WEIGHTS, None),
    "symtab": (STRUCTURE, FILE_OFFSET),
    "relocations": (STRUCTURE, OFFSET),
}
_BY_BOTH: dict[tuple[str, str], Rule] = {
    ("banner", "cmdsize"): (PROVENANCE, FILE_OFFSET),
    ("kernels", "content"): (WEIGHTS, None),
    ("kernels", "name"): (WEIGHTS, None),
    ("program", "slots"): (STRUCTURE, OFFSET),
    ("stabs", "name"): (LAYOUT, OFFSET),
    ("stabs", "desc"): (LAYOUT, OFFSET),
}
_OF_A_PORT = ("segments", "windows", "symbols", "stabs")


def _rule(item: Member) -> Rule:
    group = item.owner.group
    if (group, item.owner.label) == ("sections", "__debug_info"):
        return PROVENANCE, None
    return _BY_BOTH.get((group, item.key)) or _BY_GROUP.get(group) or _BY_KEY.get(item.key, (STRUCTURE, None))


def _fact(item: Member) -> Fact:
    category, bookkeeping = _rule(item)
    return Fact(item.region.value, category, item.region.offset, item.region.size, bookkeeping)


def hwx_facts(file: File[HwxProgram], container: Container, flows: Sequence[Flow]) -> Facts:
    program = file.program
    facts = Facts(regions=lambda: file.regions)
    counts = {"task_count": program.task_count, "kernel_count": len(program.kernels), "port_count": len(program.ports)}
    facts.add("file", file_entity(len(program.data), **counts))
    members = sorted(container_members(container, program), key=lambda item: item.region.offset)
    _add_members(facts, (item for item in members if item.region.size and item.region.value is not None))
    for task, flow in zip(program.tasks, flows, strict=True):
        facts.entities[task_owner(task).path] = _task(task, flow.description)
    _add_members(facts, _fingerprinted(members, program.data))
    for port in program.ports:
        if found := facts.entities.get(f"ports[{port.name}]"):
            found.summary = f"{port.direction} {port.dtype} {shape_text(port.shape)}"
            found.port = port.procedure, port.name
            if port.dtype and ".dtype" in found.facts:
                found.facts[".dtype"] = found.facts[".dtype"]._replace(value=port.dtype)
    if "banner" in facts.entities:
        lines = Members(item.owner.path for item in members if item.key == "line")
        facts.entities["banner"].facts[".order"] = Fact(lines, PROVENANCE)
    return facts


def _fingerprinted(members: Iterable[Member], data: Buffer) -> Iterable[Member]:
    """Give each run of bytes its hash as a value. Runs may overlap, but no byte is hashed twice."""
    end = 0
    for item in members:
        start, stop = max(item.region.offset, end), item.region.offset + item.region.size
        if item.key == "content" and start < stop:
            value, end = fingerprint(data, start, stop - start), stop
            yield item._replace(region=item.region._replace(offset=start, size=stop - start, value=value))


def _add_members(facts: Facts, members: Iterable[Member]) -> None:
    for item in members:
        (path, group, label), fact = item.owner, _fact(item)
        if path not in facts.entities:
            own = (
                WEIGHTS
                if group == "kernels"
                else fact.category
                if fact.category in (PROVENANCE, WEIGHTS)
                else STRUCTURE
            )
            summary = fact.value if isinstance(fact.value, str) and not item.step else group.removesuffix("s")
            facts.entities[path] = Entity(
                summary,
                fact.offset,
                own,
                owners=(f"ports[{label}]",) if group in _OF_A_PORT else (),
                bookkeeping=OFFSET if group in ("relocations", "stabs") else None,
            )
        facts.entities[path].facts[item.step] = fact


def _task(task: Task, description: str) -> Entity:
    registers = task.procedure.registers
    facts = {".operation": Fact(description, STRUCTURE)}
    facts |= {item.step: _fact(item) for item in framing_members(task) if item.region.value is not None}
    omitted = dict(registers.defaults)
    for at, address, word, again in writes_of(task):
        omitted.pop(address, None)
        if register := registers.at.get(address):
            for step, value, category, start, size, label in _split(register, word):
                facts[step + again] = Fact(value, category, at + start, size, None, label)
        else:
            facts[f".{unnamed_register(address)}{again}"] = Fact(word, UNKNOWN, at, 4)
    for address, word in omitted.items():
        facts |= _defaults(registers.at[address], word)
    return Entity(description, task.offset, facts=facts)


@functools.lru_cache(maxsize=1 << 12)
def _split(register: Register, word: int) -> list[tuple[str, int, str, int, int, str | None]]:
    """The path, value, category, first byte, size and label of each fact in a word."""
    found = []
    for field in register.fields:
        first, value = field.low // 8, field.read(word)
        size = (field.low + field.width - 1) // 8 + 1 - first
        found.append((f".{field.name}", value, field.category, first, size, field.label(value)))
    if register.unnamed:
        found.append((f".{register.name}.{UNNAMED}", word & register.unnamed, UNKNOWN, 0, 4, None))
    return found


@functools.lru_cache(maxsize=1 << 10)
def _defaults(register: Register, word: int) -> dict[str, Fact]:
    return {step: Fact(value, category, label=label) for step, value, category, _, _, label in _split(register, word)}
