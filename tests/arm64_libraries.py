"""The ARM64 libraries in `fixtures/arm64`, and ways to alter one."""

import functools
import gzip
import struct

from e5tools.commands.recover.macho import Image
from e5tools.commands.recover.symbols import demangle
from e5tools.commands.recover.verifiers import find_schema
from tests.support import ROOT

FIXTURES = ROOT / "tests" / "fixtures" / "arm64"
X86_64, ARM64, ARM64E = (0x01000007, 3), (0x0100000C, 0), (0x0100000C, 0x80000002)


@functools.cache
def library(name):
    return gzip.decompress((FIXTURES / f"{name}.dylib.gz").read_bytes())


@functools.cache
def recovered(name):
    return find_schema(Image(library(name)))


def saved(folder, data):
    """`data`, or the fixture of that name, as a file."""
    path = folder / "library.dylib"
    path.write_bytes(library(data) if isinstance(data, str) else data)
    return path


def patched(data, offset, new):
    return data[:offset] + new + data[offset + len(new) :]


def for_cpu(data, cpu):
    return patched(data, 4, struct.pack("<II", *cpu))


def universal(*parts, wide=False):
    head, body = struct.pack(">II", 0xCAFEBABE + wide, len(parts)), b""
    for part in parts:
        entry = (*struct.unpack_from("<II", part, 4), 0x1000 + len(body), len(part), 0)
        head += struct.pack(">IIQQI4x" if wide else ">5I", *entry)
        body += part
    return head.ljust(0x1000, b"\0") + body


def address_of(data, name):
    """Of the one function whose name contains `name`. In the fixtures it is also its offset in the file."""
    functions = Image(data).functions
    (address,) = (address for address, symbols in functions.items() if name in demangle(symbols[0]))
    return address


def without_symbols(data, part=""):
    """As `strip` leaves it: the functions whose symbols contain `part` lose them, unless a stub needs them."""
    needed = {name.encode() for name in Image(data)._stubs.values()}
    data, command = bytearray(data), 32
    while struct.unpack_from("<I", data, command) != (2,):  # LC_SYMTAB
        command += struct.unpack_from("<I", data, command + 4)[0]
    symbols, total, names = struct.unpack_from("<3I", data, command + 8)
    for at in range(symbols, symbols + 16 * total, 16):
        start = names + struct.unpack_from("<I", data, at)[0]
        name = bytes(data[start : data.index(0, start)])
        if part.encode() in name and name not in needed:
            data[at + 4] = 0
    return bytes(data)
