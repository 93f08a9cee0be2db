"""Times `e5dump cache scan --json` as a whole process, against `du -s` on the same tree.

    python benchmarks/cache_scan.py [--runs N] [--e5 FILE]...

Every entry is a finished compile, which is the state that costs most to read. No two E5 files are the same: each has
its own source path and its own size for every tensor. They are made from two synthetic programs, or from the files
given. The exit code is 1 if a target is missed.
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
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import NamedTuple

ROOT = Path(__file__).parent.parent
sys.path.insert(0, str(ROOT))

from e5tools.e5.program import build_program  # noqa: E402
from e5tools.e5.records import decode, table  # noqa: E402
from e5tools.e5.schema import layout_of  # noqa: E402
from tests.cache_trees import add_entry, e5  # noqa: E402

SMALL, LARGE = 1_000, 10_000
MOST_TIMES_DU, MOST_MEGABYTES, MOST_GROWTH = 15, 200, 12
CHAINS = (("AneInference",), ("Cast", "AneInference", "BnnsCpuInference"))
SCAN = (sys.executable, "-m", "e5tools", "cache", "scan", "--json")


class Run(NamedTuple):
    wall: float
    cpu: float
    megabytes: float
    """The peak memory of its largest process."""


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


def measure(command: Sequence[object], output: Path) -> Run:
    """Run a command in this checkout. Python keeps its bytecode, as it does for an installed package."""
    env = {**os.environ, "PYTHONPYCACHEPREFIX": str(output.parent / "bytecode"), "PYTHONDONTWRITEBYTECODE": ""}
    with output.open("wb") as stream:
        start = time.perf_counter()
        process = subprocess.Popen([str(part) for part in command], stdout=stream, cwd=ROOT, env=env)
        _, status, usage = os.wait4(process.pid, 0)
        wall = time.perf_counter() - start
    process.returncode = os.waitstatus_to_exitcode(status)
    if process.returncode:
        sys.exit(f"{command} exited with {process.returncode}")
    return Run(
        wall, usage.ru_utime + usage.ru_stime, usage.ru_maxrss / (1e6 if sys.platform == "darwin" else 1e6 / 1024)
    )


def in_turns(commands: Mapping[str, Sequence[object]], runs: int, folder: Path) -> list[Run]:
    """Run the commands in turns, so that a busy spell slows them all, and give the medians after a warm-up."""
    rounds = [[measure(command, folder / name) for name, command in commands.items()] for _ in range(runs + 1)]
    medians = [Run(*map(statistics.median, zip(*same, strict=True))) for same in zip(*rounds[1:], strict=True)]
    for name, run in zip(commands, medians, strict=True):
        print(f"{name:28} {run.wall:5.2f} s, {run.cpu:5.2f} s of CPU")
    return medians


def against_du(folder: Path, templates: list[bytes], runs: int) -> bool:
    small, large = folder / "small", folder / "large"
    build_tree(small, SMALL, templates)
    build_tree(large, LARGE, templates)
    commands = {
        f"du -s, {LARGE:,}": ("du", "-s", large),
        f"scan, {SMALL:,}": (*SCAN, small),
        f"scan --jobs 1, {LARGE:,}": (*SCAN, "--jobs", 1, large),
        f"scan, {LARGE:,}": (*SCAN, large),
    }
    du, few, alone, usual = in_turns(commands, runs, folder)
    print(f"in one process: {alone.wall / du.wall:.1f} times du -s, {alone.megabytes:.0f} MB")
    print(f"by default: {usual.cpu / du.cpu:.1f} times the CPU time of du -s, at a load of {os.getloadavg()[0]:.1f}")
    entries = json.loads((folder / f"scan, {LARGE:,}").read_bytes())["entries"]
    if [entry["state"] for entry in entries] != ["complete"] * LARGE:
        sys.exit("the scan did not find every entry complete")
    figures = (
        ("times du -s", usual.wall / du.wall, MOST_TIMES_DU),
        ("MB in the largest process", usual.megabytes, MOST_MEGABYTES),
        (f"times the time for {SMALL:,}", usual.wall / few.wall, MOST_GROWTH),
        (f"times the time for {SMALL:,}, in one process", alone.wall / few.wall, MOST_GROWTH),
    )
    for name, value, most in figures:
        print(f"{value:6.1f} {name} (at most {most}): {'met' if value <= most else 'MISSED'}")
    return all(value <= most for _, value, most in figures)


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--runs", type=int, default=5)
    parser.add_argument("--e5", type=Path, nargs="+", action="extend", default=[], metavar="FILE")
    options = parser.parse_args()
    synthetic = [e5(f"/models/{'A' * length}.mlmodelc/model.mil", kinds=c) for c in CHAINS for length in range(1, 17)]
    templates = [file.read_bytes() for file in options.e5] or synthetic
    with tempfile.TemporaryDirectory() as folder:
        return 0 if against_du(Path(folder), templates, options.runs) else 1


if __name__ == "__main__":
    sys.exit(main())
