"""Synthetic inputs of any size."""

from __future__ import annotations

import random
import struct
from pathlib import Path

import e5tools
from e5tools.commands.sweep import run_sweep
from tests import builders


def e5(functions: int, columns: int = 77) -> bytes:
    kinds = ("Cast", "AneInference", "BnnsCpuInference")
    ports = [([builders.tensor("x", n + 1, columns)], [builders.tensor("y", 8)]) for n in range(functions)]
    return builders.e5(*(builders.function(*pair, f"f{n}", kinds) for n, pair in enumerate(ports)))


def hwx(tasks: int, width: int = 77) -> bytes:
    return builders.hwx(width, tasks=tasks)


def mil(operations: int, columns: int = 77) -> bytes:
    outputs = {f"y{n}": builders.fp16(n % 50 + 1, columns) for n in range(operations)}
    return builders.program(builders.mil({"x": builders.fp16(1, columns)}, outputs)).encode()


def weights(records: int) -> bytes:
    body = (struct.pack("<IIQQ40x64x", 0xDEADBEEF, 1, 64, 128 + 128 * n) for n in range(records))
    return struct.pack("<II56x", records, 2) + b"".join(body)


def schema(tables: int) -> str:
    return "".join(f"/// Table {n}.\ntable T{n} {{ a: int; b: [T{max(n - 1, 0)}]; }}\n" for n in range(tables))


def corpus(folder: Path, cases: int) -> list[Path]:
    """Run a synthetic sweep over three parameters, and return the path of each case's E5."""
    rng = random.Random(0)
    dims = {name: sorted(rng.sample(range(1, 200), 40)) for name in "MKN"}
    run_sweep("matmul", dims, folder, backend="synthetic", sample=cases)
    return [Path(str(e5tools.load(case).path)) for case in sorted(folder.iterdir()) if case.is_dir()]
