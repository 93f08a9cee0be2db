"""The tasks in `__text`. Registers come in packets whose split differs between compilers, so no field of
a task is at a fixed offset."""

from __future__ import annotations

import bisect
import struct
from collections.abc import Iterator, Mapping, Sequence

from e5tools.core.errors import FormatError, LimitError
from e5tools.core.files import MIB
from e5tools.core.frozen import FrozenMap
from e5tools.hwx import specs
from e5tools.hwx.container import MAX_ENTRIES, Container, Part, size_of, text_of
from e5tools.hwx.descriptors import Packet, Procedure
from e5tools.hwx.program import Task

MAX_SIZE = 256 * MIB
_SLOT_ROLES = ("source", "second_source", "destination", "scratch")
_ALIGNMENT = 16


def read_tasks(container: Container, procedures: Mapping[str, Procedure]) -> list[Task]:
    """Read the tasks as far as they go. A broken chain is an error only on a chip whose real files are checked.

    `procedures` has them by name. The one named "" is for tasks that belong to none.
    """
    tasks: list[Task] = []
    named = (s for s in container.sections() if text_of(s.values.sectname) == "__text" and s.values.offset)
    text = next(named, None)
    with container.attempt():
        try:
            for task in _tasks(container, text, procedures):
                tasks.append(task)
                if len(tasks) > MAX_ENTRIES:
                    raise LimitError(f"it has over {MAX_ENTRIES:,} tasks", offset=task.offset)
        except FormatError as error:
            if container.verified:
                raise
            container.doubts.append(f"the tasks stop making sense ({error.detail})")
    return tasks


def _tasks(container: Container, text: Part | None, procedures: Mapping[str, Procedure]) -> Iterator[Task]:
    if text is None:
        if any(program.parts[1].values.task_count for program in container.of_kind("program")):
            raise FormatError("expected a __text section for the program's tasks", offset=size_of(specs.HEADER))
    elif text.values.size > MAX_SIZE:
        raise LimitError(f"its tasks take over {MAX_SIZE // MIB} MiB", offset=text.offset)
    elif container.generation.header_words:
        yield from (_chains if container.generation.chained else _stream)(container, text, procedures)


def _chains(container: Container, text: Part, procedures: Mapping[str, Procedure]) -> Iterator[Task]:
    start, size = text.values.offset, text.values.size
    seen: set[int] = set()
    left = size
    for program in container.of_kind("program"):
        state, procedure = program.parts[1], procedures[program.texts["procedure"].text]
        at, words = state.values.first_task - text.values.addr, state.values.first_task_words + 1
        source = state.offset + 0x800
        if at in seen or not state.values.task_count:
            continue
        while True:
            what = f"tasks[{len(seen)}]"
            left -= 4 * words
            if at < 0 or at + 4 * words > size or at in seen or left < 0:
                message = f"expected a new task within the {size:#x} bytes of __text, found {4 * words:#x} at {at:#x}"
                raise FormatError(message, offset=source, field=what)
            header = container.read(specs.H13_TASK_HEADER, start + at, start + at + 4 * words, what).values
            slots = {
                role: header.slots >> 6 * index & 0x1F
                for index, role in enumerate(_SLOT_ROLES)
                if header.slots >> 6 * index & 0x20
            }
            yield _task(container, procedure, len(seen), start + at, words, slots)
            seen.add(at)
            if not header.next_offset:
                break
            source, at, words = start + at + 28, header.next_offset, (header.next_words & 0x1FF) + 1


def _stream(container: Container, text: Part, procedures: Mapping[str, Procedure]) -> Iterator[Task]:
    start = at = text.values.offset
    end, index = min(start + text.values.size, len(container.data)), 0
    starts = sorted(
        (start + program.parts[1].values.first_task - text.values.addr, program.texts["procedure"].text)
        for program in container.of_kind("program")
    )
    while at + 4 <= end:
        words = struct.unpack_from("<I", container.data, at)[0] >> 16 & 0x7FF
        if words:
            if at + 4 * words > end or words < container.generation.header_words:
                raise FormatError(f"expected a task, found a length of {words} words", offset=at)
            place = bisect.bisect_right(starts, at, key=lambda first: first[0])
            yield _task(container, procedures[starts[place - 1][1] if place else ""], index, at, words, None)
            index += 1
        at += 4 * max(words, 1)
        at += (start - at) % _ALIGNMENT


def _run(head: int) -> Sequence[int]:
    first = head & 0x3FFFFFF
    return range(first, first + 4 * ((head >> 26) + 1), 4)


def _run_or_mask(head: int) -> Sequence[int]:
    first = 4 * (head & 0x7FFF)
    if head >> 31:
        return (first, *(first + 4 + 4 * bit for bit in range(16) if head >> 15 + bit & 1))
    return range(first, first + 4 * ((head >> 15 & 0x3F) + 1), 4)


def _packets(words: tuple[int, ...], position: int, at: int, chained: bool) -> tuple[tuple[Packet, ...], str | None]:
    packets, problem, expand = [], None, _run if chained else _run_or_mask
    while position < len(words):
        addresses = expand(words[position])
        values = words[position + 1 : position + 1 + len(addresses)]
        if len(values) < len(addresses):
            problem = f"the packet at {at + 4 * position:#x} has {len(values)} of its {len(addresses)} values"
            break
        packets.append(Packet(at + 4 * position, addresses, values))
        position += 1 + len(values)
    return tuple(packets), problem


def _task(
    container: Container, procedure: Procedure, index: int, at: int, count: int, slots: dict[str, int] | None
) -> Task:
    """Read one task. If its header gives no `slots`, they are taken from the packets."""
    if at + 4 * count > len(container.data):
        raise FormatError(f"expected {4 * count} bytes before the file's end", offset=at, field=f"tasks[{index}]")
    words, generation = struct.unpack_from(f"<{count}I", container.data, at), container.generation
    header = generation.header_words
    packets, problem = _packets(words, header, at, generation.chained)
    # The extra word has been seen only on H14, so it is not taken where only the shorter header makes sense.
    if generation.extra_header_word and words[header - 1] & 3 == 3 and header < count:
        longer = _packets(words, header + 1, at, generation.chained)
        if problem or not longer[1]:
            header, (packets, problem) = header + 1, longer
    if slots is None:
        named = ((role, procedure.slot_of_register(packets, f"{role}_offset")) for role in _SLOT_ROLES[:3])
        slots = {role: slot for role, slot in named if slot is not None}
    layout = words[:header], FrozenMap(slots), problem, packets
    return Task(index, at, 4 * count, container.verified, *layout, procedure)
