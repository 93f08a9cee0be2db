"""`e5dump cache scan --json` as a whole process, against `du -s` on the same tree.

    python benchmarks/cache_scan.py [--runs N] [--e5 FILE]...

Each entry is a finished compile, the costliest state. No two E5 files are alike: each has its own source
path and its own size for every tensor. They are made from two synthetic programs, or from the files given.
The exit code is 1 if a target is missed.
"""

from __future__ import annotations

import argparse
import json
import os
import random
import statistics
import struct
import subprocess
import sys
import tempfile
import time
from pathlib import Path
from typing import NamedTuple

ROOT = Path(__file__).parent.parent
sys.path.insert(0, str(ROOT))

from e5tools.e5.program import build_program  # noqa: E402
from e5tools.e5.records import decode, table  # noqa: E402
from e5tools.e5.schema import layout_of  # noqa: E402
from tests.cache_trees import add_entry, e5  # noqa: E402

SMALL, LARGE = 1_000, 10_000
MOST_TIMES_DU, MOST_MEGABYTES, MOST_GROWTH = 8, 200, 12


class Run(NamedTuple):
    wall: float
    cpu: float
    megabytes: float
    """The peak of its largest process."""


def build_tree(home: Path, entries: int, templates: list[bytes]) -> None:
    rng = random.Random(entries)
    decoded = [decode(data, layout_of(None)) for data in templates]
    programs = [build_program(item) for item in decoded]
    for index in range(entries):
        template, program = decoded[index % len(decoded)], programs[index % len(decoded)]
        source = os.fsencode(program.source or "")
        data = bytearray(template.data.replace(source, b"/%05d" % index + source[6:]) if source[6:] else template.data)
        for record in template.records.values():
            if "size" in (tensor := table(table(record.root).get("desc"))):
                struct.pack_into("<I", data, tensor.position("size"), rng.getrandbits(31))
        # Any companion but a hash is a sparse file of 100 MB, which would show if it were read.
        named = {operation.companion for operation in program.operations if operation.companion}
        files = {path: b"0" * 129 if path.endswith(".anehash") else 100_000_000 for path in named}
        add_entry(home, index, bytes(data), files, owner=f"com.example.app{index % 20}")


def measure(*command: object, output: Path) -> Run:
    with output.open("wb") as stream:
        start = time.perf_counter()
        process = subprocess.Popen([str(part) for part in command], stdout=stream, cwd=ROOT)
        _, status, usage = os.wait4(process.pid, 0)
        wall = time.perf_counter() - start
    process.returncode = os.waitstatus_to_exitcode(status)
    if process.returncode:
        sys.exit(f"{command} exited with {process.returncode}")
    return Run(
        wall, usage.ru_utime + usage.ru_stime, usage.ru_maxrss / (1e6 if sys.platform == "darwin" else 1e6 / 1024)
    )


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--runs", type=int, default=5)
    parser.add_argument("--e5", type=Path, nargs="+", action="extend", default=[], metavar="FILE")
    options = parser.parse_args()
    kinds = (("AneInference",), ("Cast", "AneInference", "BnnsCpuInference"))
    templates = [file.read_bytes() for file in options.e5] or [e5(kinds=chain) for chain in kinds]
    with tempfile.TemporaryDirectory() as folder:
        small, large, output = (Path(folder, name) for name in ("small", "large", "output"))
        build_tree(small, SMALL, templates)
        build_tree(large, LARGE, templates)
        scan = (sys.executable, "-m", "e5tools", "cache", "scan", "--json")
        commands = {
            f"du -s, {LARGE:,}": ("du", "-s", large),
            f"scan, {SMALL:,}": (*scan, small),
            f"scan --jobs 1, {LARGE:,}": (*scan, "--jobs", 1, large),
            f"scan, {LARGE:,}": (*scan, large),
        }
        measure("du", "-s", folder, output=output)
        # In turns, so that a busy spell slows them all.
        rounds = [[measure(*command, output=output) for command in commands.values()] for _ in range(options.runs)]
        states = [entry["state"] for entry in json.loads(output.read_bytes())["entries"]]
    if states != ["complete"] * LARGE:
        sys.exit("the scan did not find every entry complete")

    du, few, alone, usual = runs = [
        Run(*map(statistics.median, zip(*same, strict=True))) for same in zip(*rounds, strict=True)
    ]
    for name, run in zip(commands, runs, strict=True):
        print(f"{name:24} {run.wall:5.2f} s, {run.cpu:5.2f} s of CPU")
    print(f"in one process: {alone.wall / du.wall:.1f} times du -s, {alone.megabytes:.0f} MB")
    print(f"by default: {usual.cpu / du.cpu:.1f} times the CPU time of du -s, at a load of {os.getloadavg()[0]:.1f}")
    figures = (
        ("times du -s", usual.wall / du.wall, MOST_TIMES_DU),
        ("MB in the largest process", usual.megabytes, MOST_MEGABYTES),
        (f"times the time for {SMALL:,}", usual.wall / few.wall, MOST_GROWTH),
        (f"times the time for {SMALL:,}, in one process", alone.wall / few.wall, MOST_GROWTH),
    )
    for name, value, most in figures:
        print(f"{value:6.1f} {name} (at most {most}): {'met' if value <= most else 'MISSED'}")
    return int(any(value > most for _, value, most in figures))


if __name__ == "__main__":
    sys.exit(main())
