"""The tasks in `__text`. Registers come in packets whose split differs between compilers, so no field of
a task is at a fixed offset."""

from __future__ import annotations

import struct
from collections.abc import Callable, Iterator, Sequence

from e5tools.errors import FormatError, LimitError
from e5tools.files import MIB
from e5tools.frozen import EMPTY, FrozenMap
from e5tools.hwx import specs
from e5tools.hwx.container import MAX_ENTRIES, Container, Part, size_of, text_of
from e5tools.hwx.model import Packet, Task

MAX_SIZE = 256 * MIB
_SLOT_ROLES = ("source", "second_source", "destination", "scratch")
_HEADER_WORDS = {5: 8, 6: 8, 7: 9, 9: 9, 10: 9, 11: 12}
_ALIGNMENT = 16


def read_tasks(container: Container) -> list[Task]:
    """The tasks that can be read. Only on H13, whose layout is known, is a broken chain an error."""
    tasks: list[Task] = []
    named = (s for s in container.sections() if text_of(s.values.sectname) == "__text" and s.values.offset)
    text = next(named, None)
    with container.attempt():
        try:
            for task in _tasks(container, text):
                tasks.append(task)
                if len(tasks) > MAX_ENTRIES:
                    raise LimitError(f"it has over {MAX_ENTRIES:,} tasks", offset=task.offset)
        except FormatError as error:
            if container.subtype == specs.H13:
                raise
            container.doubts.append(f"the tasks stop making sense ({error.detail})")
    return tasks


def _tasks(container: Container, text: Part | None) -> Iterator[Task]:
    if text is None:
        if any(program.parts[1].values.task_count for program in container.of_kind("program")):
            raise FormatError("expected a __text section for the program's tasks", offset=size_of(specs.HEADER))
    elif text.values.size > MAX_SIZE:
        raise LimitError(f"its tasks take over {MAX_SIZE // MIB} MiB", offset=text.offset)
    elif container.subtype <= specs.H13:
        yield from _chains(container, text)
    elif container.subtype in _HEADER_WORDS:
        yield from _stream(container, text)


def _chains(container: Container, text: Part) -> Iterator[Task]:
    start, size = text.values.offset, text.values.size
    seen: set[int] = set()
    left = size
    for program in container.of_kind("program"):
        state = program.parts[1]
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
            yield _task(container, len(seen), start + at, words, size_of(specs.H13_TASK_HEADER) // 4, FrozenMap(slots))
            seen.add(at)
            if not header.next_offset:
                break
            source, at, words = start + at + 28, header.next_offset, (header.next_words & 0x1FF) + 1


def _stream(container: Container, text: Part) -> Iterator[Task]:
    start = at = text.values.offset
    end, index = min(start + text.values.size, len(container.data)), 0
    while at + 4 <= end:
        words = struct.unpack_from("<I", container.data, at)[0] >> 16 & 0x7FF
        if words:
            if at + 4 * words > end or words < _HEADER_WORDS[container.subtype]:
                raise FormatError(f"expected a task, found a length of {words} words", offset=at)
            yield _task(container, index, at, words, _HEADER_WORDS[container.subtype], EMPTY)
            index += 1
        at += 4 * max(words, 1)
        at += (start - at) % _ALIGNMENT


def _h13_addresses(head: int) -> Sequence[int]:
    first = head & 0x3FFFFFF
    return range(first, first + 4 * ((head >> 26) + 1), 4)


def _h14_addresses(head: int) -> Sequence[int]:
    first = 4 * (head & 0x7FFF)
    if head >> 31:
        return (first, *(first + 4 + 4 * bit for bit in range(16) if head >> 15 + bit & 1))
    return range(first, first + 4 * ((head >> 15 & 0x3F) + 1), 4)


def _task(container: Container, index: int, at: int, count: int, header: int, slots: FrozenMap[str, int]) -> Task:
    if at + 4 * count > len(container.data):
        raise FormatError(f"expected {4 * count} bytes before the file's end", offset=at, field=f"tasks[{index}]")
    words = struct.unpack_from(f"<{count}I", container.data, at)
    expand: Callable[[int], Sequence[int]] = _h13_addresses if container.subtype <= specs.H13 else _h14_addresses
    packets, position, problem = [], header, None
    while position < count:
        addresses = expand(words[position])
        values = words[position + 1 : position + 1 + len(addresses)]
        if len(values) < len(addresses):
            problem = f"the packet at {at + 4 * position:#x} has {len(values)} of its {len(addresses)} values"
            break
        packets.append(Packet(at + 4 * position, addresses, values))
        position += 1 + len(values)
    verified = container.subtype == specs.H13
    return Task(index, at, 4 * count, verified, words[:header], slots, problem, tuple(packets), container.subtype)
