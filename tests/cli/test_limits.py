"""Each stated limit, in a process whose memory and CPU time are capped. The caps catch a blow-up, not slowness."""

import resource
import struct
import subprocess
import sys

import pytest

import e5tools
from e5tools.mil import scanner
from tests import builders
from tests.builders import offset_of, shared_symbols
from tests.support import ROOT, SAMPLES, patched, write

MIB = 1 << 20
FUNCTION = "program(1.0) { func main<ios18>() { "


def capped(*arguments):
    def cap():
        resource.setrlimit(resource.RLIMIT_CPU, (120, 120))
        if sys.platform == "linux":  # macOS does not enforce it
            resource.setrlimit(resource.RLIMIT_DATA, (1024 * MIB, 1024 * MIB))

    command = [sys.executable, "-m", "e5tools", *map(str, arguments)]
    return subprocess.run(command, cwd=ROOT, preexec_fn=cap, capture_output=True, text=True)


def sparse(path, start, size):
    with write(path, start).open("r+b") as stream:
        stream.truncate(size)
    return path


def hwx_with(field, value, size):
    at = offset_of(builders.hwx(), field)
    return lambda path: sparse(path, patched(builders.hwx(), at, struct.pack("<I", value)), size)


def nested_tables(depth):
    """Tables that share one vtable, each with an offset to the next."""
    tables = b"".join(struct.pack("<iI", 8 + 8 * level, 4) for level in range(depth))
    return struct.pack("<I4H", 12, 6, 8, 4, 0) + tables


TOO_MUCH = {
    "E5 size": (lambda path: sparse(path, builders.matmul(), 64 * MIB + 1), "limit of 64 MiB"),
    "E5 work": (lambda path: write(path, shared_symbols(50_000, 200_000)), "decodes to over"),
    "E5 work at full size": (lambda path: sparse(path, shared_symbols(50_000, 200_000), 64 * MIB), "over 320 MiB"),
    "MIL size": (lambda path: sparse(path, FUNCTION, 256 * MIB + 1), "limit of 256 MiB"),
    "MIL nesting": (lambda path: write(path, FUNCTION + "f(x = " + "(" * MIB), "nests over 64 deep"),
    "HWX commands": (hwx_with("header.ncmds", 100_001, MIB), "100,000 load commands"),
    "HWX symbols": (hwx_with("symtab.nsyms", 1_000_001, 64 * MIB), "limit of 1,000,000"),
    "HWX relocations": (hwx_with("segments[__TEXT].sections[__text].nreloc", 1_000_001, 64 * MIB), "relocations"),
    "HWX tasks": (hwx_with("segments[__TEXT].sections[__text].size", 257 * MIB, 300 * MIB), "over 256 MiB"),
    "weight records": (lambda path: sparse(path, struct.pack("<II56xI", 1_000_001, 2, 0xDEADBEEF), MIB), "1,000,000"),
}


@pytest.mark.parametrize("name", TOO_MUCH)
def test_input_past_a_limit_is_refused(tmp_path, name):
    make, message = TOO_MUCH[name]
    result = capped("inspect", make(tmp_path / "input"))
    assert result.returncode == 2 and message in result.stderr, result.stderr


@pytest.mark.parametrize(
    ("name", "size", "arguments"),
    [
        ("a.fbs", 16, ["inspect", SAMPLES / "mixed", "--schema"]),
        ("net.plist", 64, ["correlate", SAMPLES / "mixed", "--source"]),
        ("corpus.json", 256, ["explain"]),
        ("other.bin", 512, ["hex", "--no-schema"]),
    ],
)
def test_other_files_past_their_limits_are_refused(tmp_path, name, size, arguments):
    result = capped(*arguments, sparse(tmp_path / name, "bplist00", size * MIB + 1))
    assert result.returncode == 2 and f"limit of {size} MiB" in result.stderr, result.stderr


@pytest.mark.parametrize(
    "make",
    [
        lambda path: sparse(path, builders.matmul(), 64 * MIB),
        lambda path: sparse(path, builders.hwx(), 8192 * MIB),
        lambda path: write(path, FUNCTION + "f(x = fp16([" + "0x1.8p-1, " * 4_000_000 + "0])); } -> (); }"),
    ],
    ids=["E5", "HWX", "MIL"],
)
def test_large_input_within_the_limits_is_read(tmp_path, make):
    result = capped("inspect", make(tmp_path / "input"))
    assert result.returncode == 0, result.stderr


def test_mil_of_too_many_parts_is_refused(monkeypatch):
    """The limit is lowered, since reaching the real one takes most of a minute."""
    assert scanner.MAX_ITEMS == 8_000_000
    monkeypatch.setattr(scanner, "MAX_ITEMS", 1000)
    text = FUNCTION + "f(x = bool([%s[]])); } -> (); }"
    assert e5tools.load((text % ("[]," * 900)).encode()).functions
    with pytest.raises(e5tools.LimitError, match="1,000 parts"):
        e5tools.load((text % ("[]," * 1001)).encode())


def test_tables_that_nest_too_deep_are_refused(tmp_path):
    schema = write(tmp_path / "a.fbs", "table T { next: T; } root_type T;")
    with pytest.raises(e5tools.LimitError, match="64 deep"):
        e5tools.raw_tree(write(tmp_path / "a", nested_tables(5000)), schema=schema)
