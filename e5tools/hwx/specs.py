"""HWX layouts, all little-endian. Those not named for H14 are checked on real H13 files from compilers 4, 5, 7 and 9.

A field whose name starts with `unknown` is one whose meaning is not established.
"""

from __future__ import annotations

from typing import NamedTuple

from construct import Array, Bytes, Int8ul, Int16ul, Int32ul, Int64ul, Padded, Struct

from e5tools.core.standing import READ, TESTED, UNKNOWN, is_certain

MAGIC = (0xBEEFFACE).to_bytes(4, "little")
PAGE = 0x4000

SYMTAB, THREAD, WINDOW_32, BANNER, SEGMENT, NOTE, WINDOW_64 = 0x02, 0x04, 0x06, 0x08, 0x19, 0x31, 0x40
PROGRAM_FLAVOR, PORT_FLAVOR, H14_PROGRAM_FLAVOR = 1, 3, 4
DIRECTIONS = {1: "input", 2: "output"}
DEFINED, SHAPE_STAB, TYPE_STAB = 0x0F, 0x20, 0x80

HEADER = Struct(
    "magic" / Int32ul,
    "cputype" / Int32ul,
    "cpusubtype" / Int32ul,
    "filetype" / Int32ul,
    "ncmds" / Int32ul,
    "sizeofcmds" / Int32ul,
    "flags" / Int32ul,
    "reserved" / Int32ul,
)
COMMAND = Struct("cmd" / Int32ul, "cmdsize" / Int32ul)

# The commands below are given from byte 8 on, after COMMAND.
SEGMENT_COMMAND = Struct(
    "segname" / Bytes(16),
    "vmaddr" / Int64ul,
    "vmsize" / Int64ul,
    "fileoff" / Int64ul,
    "filesize" / Int64ul,
    "maxprot" / Int32ul,
    "initprot" / Int32ul,
    "nsects" / Int32ul,
    "flags" / Int32ul,
)
SECTION = Struct(
    "sectname" / Bytes(16),
    "segname" / Bytes(16),
    "addr" / Int64ul,
    "size" / Int64ul,
    "offset" / Int32ul,
    "align" / Int32ul,
    "reloff" / Int32ul,
    "nreloc" / Int32ul,
    "flags" / Int32ul,
    "reserved" / Array(3, Int32ul),
)
WINDOWS = {
    WINDOW_32: Struct("name_offset" / Int32ul, "unknown" / Bytes(4), "address" / Int32ul),
    WINDOW_64: Struct("name_offset" / Int32ul, "unknown" / Bytes(4), "address" / Int64ul),
}
# The one note seen points into the load commands, so its offset is shown and never followed.
NOTE_COMMAND = Struct("owner" / Bytes(16), "offset" / Int64ul, "size" / Int64ul)
SYMTAB_COMMAND = Struct("symoff" / Int32ul, "nsyms" / Int32ul, "stroff" / Int32ul, "strsize" / Int32ul)

# Unlike Mach-O's, a thread holds one flavor: `count` words of state from byte 16, then strings.
THREAD_COMMAND = Struct("flavor" / Int32ul, "count" / Int32ul)
PROGRAM_STATE = Struct(
    "slots" / Array(256, Int64ul),
    "first_task" / Int64ul,
    "first_task_words" / Int32ul,  # less one
    "task_count" / Int32ul,
    "unknown" / Bytes(28),
    "procedure_offset" / Int32ul,
)
# From the values that mil-hwx-compiler decoded out of Apple's output. H15 to H18 are read by it too.
H14_PROGRAM_STATE = Struct(
    "slots" / Array(128, Padded(16, Int64ul)),
    "first_task" / Int64ul,  # the start of `__text`, whose first 16 bytes hold no task
    "unknown" / Bytes(12),
    "text_words" / Int32ul,
    "unknown_2" / Bytes(8),
    "task_count" / Int32ul,
    "unknown_3" / Bytes(20),
    "procedure_offset" / Int32ul,
)
PORT_STATE = Struct(
    "unknown" / Bytes(4),
    "direction" / Int32ul,
    "procedure_offset" / Int32ul,
    "unknown_2" / Bytes(4),
    "port_name_offset" / Int32ul,
    "dtype" / Int32ul,
    "shape" / Array(4, Int32ul),
    "unknown_3" / Bytes(24),
    "strides" / Array(4, Int64ul),
    "size" / Int64ul,
    "unknown_4" / Bytes(4),
    "name_offset" / Int32ul,
    "used_size" / Int32ul,  # the size again, or the end of the last element
)

SYMBOL = Struct("strx" / Int32ul, "type" / Int8ul, "sect" / Int8ul, "desc" / Int16ul, "value" / Int64ul)
RELOCATION = Struct("address" / Int32ul, "info" / Int32ul)

H13_TASK_HEADER = Struct(
    "number" / Int16ul,
    "flags" / Int16ul,  # bit 9: the last task
    "cycles" / Int16ul,
    "next_words" / Int16ul,  # bits 0-8: the next task's length in words, less one
    "unknown" / Bytes(20),
    "next_offset" / Int32ul,
    "slots" / Int32ul,  # six bits each, a slot and its enable: source, second source, destination, scratch
    "kernel_slots" / Int32ul,  # bits 0-5: the slot of the weights, and its enable
)
# The start of the header. Its length differs between chips.
H14_TASK_HEADER = Struct(
    "length" / Int32ul,  # bits 0-15: the task's number; 16-26: its length in words
    "cycles" / Int32ul,
)
UNNAMED_HEADER_BITS = {"flags": 15, "next_words": 7, "slots": 8, "kernel_slots": 26, "length": 5}


class Generation(NamedTuple):
    """How one chip's tasks are framed, and how far that is checked. Its registers are in `hwx.toml`."""

    name: str | None
    chained: bool
    """Whether each task points to the next. If not, tasks lie end to end and their packets may have masks."""
    header_words: int
    """The length of a task's header. It is 0 where the tasks cannot be read."""
    container: str = READ
    """The standing of the layout of its threads, windows and symbols."""
    tasks: str = READ
    """The standing of its tasks' framing, and of the layout of its weights."""
    extra_header_word: bool = True
    """Whether a task's header has one more word if bits 0 and 1 of its last word are set."""
    sparse_mask_bits: int = 16

    @property
    def caveat(self) -> str | None:
        if is_certain(self.container):
            return None
        if is_certain(self.tasks):
            return "checked on Apple's task words; the container around them is not checked on a real file"
        return "layout from others' notes, not checked on a real file"


# The keys are CPU subtypes. What is only read comes from freedomtan's parser, and for h18g from 751K's notes.
GENERATIONS = {
    1: Generation("h11", True, 10, extra_header_word=False),
    3: Generation("h12", True, 10, extra_header_word=False),
    4: Generation("h13", True, 10, TESTED, TESTED, sparse_mask_bits=8),
    5: Generation("h14", False, 8, READ, TESTED),
    6: Generation("h15", False, 8, READ, TESTED),
    7: Generation("h16", False, 9, READ, TESTED),
    9: Generation("h17", False, 9, READ, TESTED),
    10: Generation("h18", False, 9, READ, TESTED),
    11: Generation("h18g", False, 12, extra_header_word=False),
}


def generation_of(subtype: int) -> Generation:
    """An unknown subtype below H13's is read like its neighbours. The tasks of a later one are left unread."""
    early = subtype < 4
    return GENERATIONS.get(subtype) or Generation(None, early, 10 if early else 0, UNKNOWN, UNKNOWN, False)
