"""`e5dump cache scan --json` as a whole process, against `du -s` and against an earlier commit.

    python benchmarks/cache_scan.py [--runs N] [--e5 FILE]... [--only du|commit]

Against `du`, each entry is a finished compile, the costliest state. Against the commit, which git must have, half
are, and the rest are pointers, temporary, purged or damaged. No two E5 files are the same: each has its own source
path, of one of 16 lengths if it is synthetic, and its own size for every tensor. They are made from two synthetic
programs, or from the files given. A last tree, with no target, has a different program in each entry.
The exit code is 1 if a target is missed.
"""

from __future__ import annotations

import argparse
import io
import json
import os
import random
import statistics
import struct
import subprocess
import sys
import tarfile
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
from tests.cache_trees import DEAD_PID, add_entry, add_temporary, e5, entry_path, put  # noqa: E402

SMALL, LARGE = 1_000, 10_000
MOST_TIMES_DU, MOST_MEGABYTES, MOST_GROWTH = 8, 200, 12
COMMIT, MIXED, LEAST_SPEEDUP = "56440b3", 3_000, 1.5
CHAINS = (("AneInference",), ("Cast", "AneInference", "BnnsCpuInference"))
SCAN = (sys.executable, "-m", "e5tools", "cache", "scan", "--json")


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


def add_other_states(home: Path, entries: int, program: bytes) -> None:
    for index in range(entries):
        label, owner = f"other {index}", f"com.example.app{index % 20}"
        entry, share = entry_path(home, label, owner), index % 10
        if share < 6:
            put(entry / "model.milhash", entry.name.encode())
        elif share < 8:
            add_temporary(entry, DEAD_PID)
        elif share < 9:
            (entry / f"{entry.name}.bundle/H13G.bundle/main").mkdir(parents=True)
        else:
            add_entry(home, label, program[: len(program) // 2], owner=owner)


def measure(command: Sequence[object], checkout: Path, output: Path) -> Run:
    """Python takes the package from the current folder. Its bytecode is kept, as it is in an installed one."""
    env = {**os.environ, "PYTHONPYCACHEPREFIX": str(output.parent / "bytecode"), "PYTHONDONTWRITEBYTECODE": ""}
    with output.open("wb") as stream:
        start = time.perf_counter()
        process = subprocess.Popen([str(part) for part in command], stdout=stream, cwd=checkout, env=env)
        _, status, usage = os.wait4(process.pid, 0)
        wall = time.perf_counter() - start
    process.returncode = os.waitstatus_to_exitcode(status)
    if process.returncode:
        sys.exit(f"{command} exited with {process.returncode}")
    return Run(
        wall, usage.ru_utime + usage.ru_stime, usage.ru_maxrss / (1e6 if sys.platform == "darwin" else 1e6 / 1024)
    )


def in_turns(commands: Mapping[str, tuple[Sequence[object], Path]], runs: int, folder: Path) -> list[Run]:
    """The median of each, after a round that warms up. A busy spell slows them all. Outputs are `folder/<name>`."""
    rounds = [[measure(*command, folder / name) for name, command in commands.items()] for _ in range(runs + 1)]
    medians = [Run(*map(statistics.median, zip(*same, strict=True))) for same in zip(*rounds[1:], strict=True)]
    for name, run in zip(commands, medians, strict=True):
        print(f"{name:28} {run.wall:5.2f} s, {run.cpu:5.2f} s of CPU")
    return medians


def findings(output: Path) -> list[list[object]]:
    keys = ("state", "path", "bytes", "source", "chip", "backends", "reason")
    return [[entry[key] for key in keys] for entry in json.loads(output.read_bytes())["entries"]]


def against_du(folder: Path, templates: list[bytes], runs: int) -> bool:
    small, large = folder / "small", folder / "large"
    build_tree(small, SMALL, templates)
    build_tree(large, LARGE, templates)
    commands = {
        f"du -s, {LARGE:,}": (("du", "-s", large), ROOT),
        f"scan, {SMALL:,}": ((*SCAN, small), ROOT),
        f"scan --jobs 1, {LARGE:,}": ((*SCAN, "--jobs", 1, large), ROOT),
        f"scan, {LARGE:,}": ((*SCAN, large), ROOT),
    }
    du, few, alone, usual = in_turns(commands, runs, folder)
    print(f"in one process: {alone.wall / du.wall:.1f} times du -s, {alone.megabytes:.0f} MB")
    print(f"by default: {usual.cpu / du.cpu:.1f} times the CPU time of du -s, at a load of {os.getloadavg()[0]:.1f}")
    if [state for state, *_ in findings(folder / f"scan, {LARGE:,}")] != ["complete"] * LARGE:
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


def against_commit(folder: Path, templates: list[bytes], runs: int) -> bool:
    archive = subprocess.run(["git", "archive", COMMIT, "e5tools", "schemas"], cwd=ROOT, capture_output=True)
    if archive.returncode:
        sys.exit(f"git does not have commit {COMMIT}: {archive.stderr.decode().strip()}")
    earlier, mixed, unlike = folder / COMMIT, folder / "mixed", folder / "unlike"
    with tarfile.open(fileobj=io.BytesIO(archive.stdout)) as files:
        files.extraction_filter = getattr(tarfile, "data_filter", None)
        files.extractall(earlier)
    build_tree(mixed, MIXED // 2, templates)
    build_tree(unlike, MIXED // 2, [e5(kinds=CHAINS[n % 2], function=f"f{n}") for n in range(MIXED // 2)])
    speedups = []
    for tree in (mixed, unlike):
        add_other_states(tree, MIXED // 2, templates[0])
        commands = {
            f"{COMMIT}, {tree.name}": ((*SCAN, tree), earlier),
            f"this checkout, {tree.name}": ((*SCAN, tree), ROOT),
        }
        old, new = in_turns(commands, runs, folder)
        before, after = (findings(folder / name) for name in commands)
        if before != after or len(after) != MIXED:
            sys.exit("the two scans did not find the same")
        speedups.append(old.wall / new.wall)
        print(f"{speedups[-1]:6.2f} times as fast as {COMMIT}, and {old.cpu / new.cpu:.2f} by CPU time")
    print(f"at least {LEAST_SPEEDUP} on the mixed tree: {'met' if speedups[0] >= LEAST_SPEEDUP else 'MISSED'}")
    return speedups[0] >= LEAST_SPEEDUP


def main() -> int:
    parts = {"commit": against_commit, "du": against_du}
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--runs", type=int, default=5)
    parser.add_argument("--e5", type=Path, nargs="+", action="extend", default=[], metavar="FILE")
    parser.add_argument("--only", choices=parts)
    options = parser.parse_args()
    synthetic = [e5(f"/models/{'A' * length}.mlmodelc/model.mil", kinds=c) for c in CHAINS for length in range(1, 17)]
    templates = [file.read_bytes() for file in options.e5] or synthetic
    with tempfile.TemporaryDirectory() as folder:
        met = [
            run(Path(folder), templates, options.runs) for name, run in parts.items() if options.only in (None, name)
        ]
    return int(not all(met))


if __name__ == "__main__":
    sys.exit(main())
