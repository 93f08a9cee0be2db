"""The evaluator against coremltools' own operation tests.

    python ../shared/tools/coremltools_cases.py CASES [SEED]
    python -m benchmarks.evaluator_cases CASES

It lists each case that is outside its tolerance, or for which inference reports a problem, and exits with 1 if fewer
than 97% pass.
"""

from __future__ import annotations

import json
import sys
from collections import Counter
from pathlib import Path

import numpy as np

from e5tools.core.errors import E5Error
from e5tools.kinds.mil.evaluation import weights_of
from e5tools.mil.evaluate import Evaluation
from e5tools.mil.graph import Graph
from e5tools.mil.inference import infer
from e5tools.models.store import Store

TARGET = 0.97


def failure(folder: Path, atol: float, rtol: float) -> str | None:
    """Why a case fails, or None if it passes."""
    file = Store().main(folder / "model.mlpackage")
    graph = Graph(file.program.functions[0])
    try:
        evaluation = Evaluation(graph, dict(np.load(folder / "inputs.npz")), weights_of(file))
        outputs = evaluation.finish()
    except E5Error as error:
        return error.detail
    for name, expected in np.load(folder / "expected.npz").items():
        found = outputs[name]
        if found.squeeze().shape != expected.squeeze().shape:
            return f"{name} has the shape {found.shape}, not {expected.shape}"
        found, expected = found.reshape(-1).astype(np.float64), expected.reshape(-1).astype(np.float64)
        if not np.allclose(found, expected, rtol, atol, equal_nan=True):
            return f"{name} differs by up to {np.abs(found - expected).max():.3g}"
    return next((problem.message for problem in infer(graph).problems + evaluation.inference.problems), None)


def main(cases: Path) -> int:
    folders = sorted(path.parent for path in cases.glob("*/case.json"))
    failed = Counter[str]()
    for folder in folders:
        case = json.loads((folder / "case.json").read_text(encoding="utf-8"))
        if reason := failure(folder, case["atol"], case["rtol"]):
            failed[case["test"]] += 1
            print(folder.name, case["test"], reason)
    passed = len(folders) - failed.total()
    print(f"{passed} of {len(folders)} cases pass ({passed / len(folders):.1%}); the target is {TARGET:.0%}")
    return int(passed < TARGET * len(folders))


if __name__ == "__main__":
    sys.exit(main(Path(sys.argv[1])))
