"""Builds the `HwxProgram` from a container."""

from __future__ import annotations

import re
from collections.abc import Iterator, Mapping
from itertools import pairwise

from e5tools.core.errors import FormatError
from e5tools.core.standing import is_certain
from e5tools.hwx import specs
from e5tools.hwx.container import Container, LoadCommand, text_of
from e5tools.hwx.descriptors import CONSTANTS_SLOT, FIRST_PORT_SLOT, SCRATCH_SLOT, Port, Procedure
from e5tools.hwx.program import Command, HwxProgram, Kernel, Relocation, Section, Segment, Stab, Symbol
from e5tools.hwx.register_file import RegisterFile, bundled_registers
from e5tools.hwx.tasks import read_tasks

KERNEL_NAME = re.compile(r"K[0-9A-F]{64}(?:_ne_([0-9]{1,9}))?")
_TYPE_STAB = re.compile(r"(\w+):t([0-9]{1,9})=")
_SHAPE_STAB = re.compile(r":t[0-9]{1,9}=((?:ar1;0;[0-9]{1,20};[0-9]{1,9}=s[0-9]{1,20}[a-z]:){1,8})([0-9]{1,9})")
_AXIS = re.compile(r"ar1;0;([0-9]+);[0-9]+=s([0-9]+)")
# A file numbers its own types in its stabs; these numbers serve where it has none.
_STAB_TYPES = {
    2: "int8", 3: "uint8", 4: "int16", 5: "float16", 6: "float", 9: "uint4", 10: "uint6", 11: "uint1", 12: "uint2",
    15: "uint16", 16: "e4m3", 17: "int32", 18: "uint32", 19: "int64", 20: "uint64", 23: "int4",
}  # fmt: skip
_MIL_NAMES = {"float16": "fp16", "float": "fp32", "e4m3": "fp8e4m3fn"}


def build_hwx(container: Container, path: str | None = None, registers: RegisterFile | None = None) -> HwxProgram:
    banner = "\n".join(command.texts["text"].text for command in container.of_kind("banner"))
    segments = tuple(_segment(command) for command in container.of_kind("segment"))
    symbols = tuple(Symbol(name.text, p.values.type, p.values.sect, p.values.value) for p, name in container.symbols)
    dtypes = element_types(symbols)
    stabs = tuple(_stabs(symbols, dtypes))
    sections = [section for segment in segments for section in segment.sections]
    windows = {item.texts["name"].text: item.parts[0].values.address for item in container.of_kind("window")}
    ports = tuple(_ports(container, windows, dtypes)) or tuple(_ports_from_stabs(container, windows, stabs, sections))
    tasks = read_tasks(container, _procedures(container, ports, sections, registers))
    unknown = tuple(
        Command(item.head.values.cmd, item.head.offset, container.data[item.head.offset + 8 : item.end])
        for item in container.commands
        if item.kind in ("unknown", "thread")
    )

    warnings = []
    target = _option(banner, "-t") or container.generation.name
    if container.generation.name is None:
        warnings.append(f"CPU subtype {container.subtype} is unknown: its tasks may be left unread")
    elif not is_certain(container.generation.tasks):
        warnings.append(f"the layout of {target} is from others' notes, and is not checked on a real file")
    warnings += container.doubts
    warnings += [f"load command {command.cmd:#x} at {command.offset:#x} is not understood" for command in unknown[:20]]
    warnings += [f"task {task.index}: {task.problem}" for task in tasks if task.problem][:20]
    declared = sum(command.parts[1].values.task_count for command in container.of_kind("program"))
    if container.of_kind("program") and declared != len(tasks):
        warnings.append(f"the program declares {declared} tasks, but {len(tasks)} were found")
    compiler = re.search(r"zin_ane_compiler v(\S+)", banner)
    return HwxProgram(
        path,
        compiler[1] if compiler else None,
        target,
        container.subtype,
        _option(banner, "-i"),
        banner,
        len(tasks),
        ports,
        tuple(tasks),
        segments,
        symbols,
        stabs,
        tuple(_kernels(symbols, sections)),
        tuple(_relocations(container)),
        unknown,
        tuple(warnings),
        container.data,
    )


def _procedures(
    container: Container, ports: tuple[Port, ...], sections: list[Section], registers: RegisterFile | None
) -> dict[str, Procedure]:
    stored = {s.address: range(s.offset, s.offset + s.size) for s in sections if s.offset and s.name != "__text"}
    first = next((stored[s.address] for s in sections if s.offset and s.name == "__const"), range(0))
    sizes = {section.address: section.size for section in sections}
    bases = {"": [], **_slots(container)}
    slotted: dict[str, dict[int, Port]] = {procedure: {} for procedure in bases}
    for port in ports:
        if port.slot is not None:
            slotted[port.procedure][port.slot] = port
    procedures, named = {}, (registers or bundled_registers()).map_of(container.generation.name)
    for procedure, slots in bases.items():
        own = {CONSTANTS_SLOT: first} | {
            slot: stored[base] for slot, base in enumerate(slots) if base and base in stored
        }
        # A procedure's constants may start inside the section.
        for address, place in stored.items() if slots and len(stored) < 64 else ():
            if 0 < slots[CONSTANTS_SLOT] - address < place.stop - place.start:
                own[CONSTANTS_SLOT] = place[slots[CONSTANTS_SLOT] - address :]
        scratch = sizes.get(slots[SCRATCH_SLOT]) if slots and slots[SCRATCH_SLOT] else None
        chip = container.data, container.generation, named
        procedures[procedure] = Procedure(procedure, *chip, slotted[procedure], own, scratch)
    return procedures


def _slots(container: Container) -> dict[str, list[int]]:
    """The base addresses of each procedure."""
    return {item.texts["procedure"].text: list(item.parts[1].values.slots) for item in container.of_kind("program")}


def _option(banner: str, flag: str) -> str | None:
    """The flag's last value in the banner, since other modules' flags come before the compiler's own."""
    found = re.findall(rf"^[ \t]*+{flag} (.+)$", banner, re.MULTILINE)
    return found[-1].strip() if found else None


def _segment(command: LoadCommand) -> Segment:
    body, *sections = (part.values for part in command.parts)
    held = (Section(text_of(s.segname), text_of(s.sectname), s.addr, s.size, s.offset, s.flags) for s in sections)
    return Segment(text_of(body.segname), body.vmaddr, body.vmsize, body.fileoff, body.filesize, tuple(held))


def element_types(symbols: tuple[Symbol, ...]) -> dict[int, str]:
    names = dict(_STAB_TYPES)
    for symbol in symbols:
        if symbol.type == specs.TYPE_STAB and "=ar1" not in symbol.name and (stab := _TYPE_STAB.match(symbol.name)):
            names[int(stab[2])] = stab[1]
    return {code: _MIL_NAMES.get(name, name) for code, name in names.items()}


def _stabs(symbols: tuple[Symbol, ...], dtypes: Mapping[int, str]) -> Iterator[Stab]:
    for symbol in symbols:
        if symbol.type in (specs.SHAPE_STAB, specs.TYPE_STAB) and (stab := _SHAPE_STAB.search(symbol.name)):
            shape, strides = zip(*((int(n), int(step)) for n, step in _AXIS.findall(stab[1])), strict=True)
            yield Stab(symbol.name[: stab.start()], dtypes.get(int(stab[2])), shape, strides)


def _ports(container: Container, windows: Mapping[str, int], dtypes: Mapping[int, str]) -> Iterator[Port]:
    slots = _slots(container)
    for command in container.of_kind("port"):
        state = command.parts[1].values
        name, port_name, procedure = (command.texts[key].text for key in ("name", "port_name", "procedure"))
        address = windows.get(name)
        # Slots are not in the order of the ports, which differs between compilers too.
        bases = slots.get(procedure, [])[FIRST_PORT_SLOT:]
        slot = bases.index(address) + FIRST_PORT_SLOT if address and address in bases else None
        direction, dtype = specs.DIRECTIONS.get(state.direction, "unknown"), dtypes.get(state.dtype)
        if direction == "unknown":
            container.doubts.append(f"port {name} has the unknown direction {state.direction}")
        if dtype is None:
            container.doubts.append(f"port {name} has the unknown element type {state.dtype}")
        shape, strides = tuple(state.shape), tuple(state.strides)
        yield Port(name, direction, dtype, shape, strides, state.size, port_name, procedure, address, slot)


def _ports_from_stabs(
    container: Container, windows: Mapping[str, int], stabs: tuple[Stab, ...], sections: list[Section]
) -> Iterator[Port]:
    """Where the port threads cannot be read, take the ports from windows and stabs, which say the same on H13."""
    by_address = {section.address: section for section in sections}
    for stab in stabs:
        if section := by_address.get(windows.get(stab.name, -1)):
            container.doubts.append(f"port {stab.name} is read from its symbols alone")
            direction = {"__const": "input", "__data": "output"}.get(section.name, "unknown")
            layout = stab.dtype, stab.shape, stab.strides, section.size
            yield Port(stab.name, direction, *layout, stab.name, "", section.address, None)


def _kernels(symbols: tuple[Symbol, ...], sections: list[Section]) -> Iterator[Kernel]:
    found = [
        (symbol, name)
        for symbol in symbols
        if symbol.type == specs.DEFINED and 0 < symbol.section <= len(sections)
        if (name := KERNEL_NAME.match(symbol.name))
    ]
    starts = sorted({symbol.value for symbol, _ in found})
    following = dict(pairwise(starts))
    for symbol, name in found:
        section = sections[symbol.section - 1]
        end = section.address + section.size
        if section.offset and section.address <= symbol.value <= end:
            size = min(following.get(symbol.value, end), end) - symbol.value
            core = int(name[1]) if name[1] else None
            yield Kernel(symbol.name, core, section.offset + symbol.value - section.address, size)


def _relocations(container: Container) -> Iterator[Relocation]:
    for part, section in container.relocations:
        with container.attempt():
            if part.values.address + 4 > section.values.size:
                message = f"expected a word within {section.values.size:#x} bytes, found {part.values.address:#x}"
                raise FormatError(message, offset=part.offset, field="relocations")
            at = section.values.offset + part.values.address
            yield Relocation(at, int.from_bytes(container.data[at : at + 4], "little"), part.values.info & 0xFFFFFF)
