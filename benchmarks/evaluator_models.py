"""The evaluator's accuracy against PyTorch, and its memory, on converted models.

    python ../shared/tools/export_models.py MODELS
    python -m benchmarks.evaluator_models MODELS

Memory is the growth of the peak resident size over that of a process which has read the program and used BLAS once.
It is measured on Linux only. The benchmark exits with 1 if a model misses a target.
"""

from __future__ import annotations

import multiprocessing
import re
import sys
from pathlib import Path

import numpy as np

from e5tools.kinds.mil.evaluation import weights_of
from e5tools.mil.evaluate import Evaluation
from e5tools.mil.graph import Graph
from e5tools.models.store import Store

DECIBELS = {
    "resnet50_fp32": 80, "minilm_fp32": 80,
    "resnet50": 40, "resnet50_enumerated": 40, "resnet50_range": 40, "minilm": 40,
}  # fmt: skip
"""The other models are compressed or faulty, so their distance from PyTorch is not the evaluator's."""


def resident(field: str) -> int:
    found = re.search(rf"{field}:\s*(\d+) kB", Path("/proc/self/status").read_text(encoding="ascii"))
    assert found
    return int(found[1]) * 1024


def measure(folder: Path) -> bool:
    file, inputs = Store().main(folder / "model.mlpackage"), dict(np.load(folder / "inputs.npz"))
    graph, expected = Graph(file.program.functions[0]), np.load(folder / "expected.npz")["output"]
    np.ones((256, 256), np.float32) @ np.ones((256, 256), np.float32)
    idle = resident("VmRSS")
    evaluation = Evaluation(graph, inputs, weights_of(file))
    found = evaluation.finish()["output"]
    used = resident("VmHWM") - idle
    allowed = sum(path.stat().st_size for path in folder.rglob("weight.bin")) + 2 * evaluation.inference.peak_bytes()
    unrounded = Evaluation(graph, inputs, weights_of(file), precision="fp32").finish()["output"]
    rounded, exact = (
        20 * np.log10(np.linalg.norm(expected) / np.linalg.norm(x - expected)) for x in (found, unrounded)
    )
    print(
        f"{folder.name}: {rounded:.1f} dB (target {DECIBELS.get(folder.name, 'none')}), {exact:.1f} dB unrounded;"
        f" {used / 1e6:.1f} MB (target {allowed / 1e6:.1f} MB)",
        flush=True,
    )
    return used <= allowed and (folder.name not in DECIBELS or bool(rounded >= DECIBELS[folder.name]))


if __name__ == "__main__":
    folders = sorted(path.parent for path in Path(sys.argv[1]).glob("*/model.mlpackage"))
    with multiprocessing.get_context("spawn").Pool(1, maxtasksperchild=1) as pool:
        sys.exit(not all(pool.map(measure, folders, chunksize=1)))
