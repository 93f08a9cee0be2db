"""Measures `simulate` and `correlate` against their targets, on Apple's task words under `../shared/hwx-*`.

    python -m benchmarks.hwx_execution

For each program it measures the error against the MIL, and the CPU time against `simulate` on that MIL at the same
precision. It then changes the source in each way that it can, one change at a time, and counts what `correlate` says.
"""

from __future__ import annotations

import functools
import re
import sys
import tempfile
from collections import Counter
from collections.abc import Iterator
from pathlib import Path

import numpy as np

import e5tools
from benchmarks.speed.measure import seconds
from e5tools.commands.correlate.ties import error_of
from tests.hwx_programs import RECORDS, halves, record_weights, whole_record

MAX_ERROR, MAX_RATIO = 0.02, 5
MATTERS = 0.02
"""A change matters if it moves the source's own result by this much."""
SEEDS = 5
_SWAPS = (
    ("add", "sub"), ("add", "mul"), ("sub", "add"), ("mul", "add"), ("maximum", "minimum"), ("minimum", "maximum"),
    ("real_div", "mul"), ("relu", "sigmoid"), ("relu", "identity"), ("sigmoid", "tanh"), ("tanh", "sigmoid"),
    ("reduce_max", "reduce_min"), ("reduce_mean", "reduce_sum"),
)  # fmt: skip


def changed_texts(text: str) -> Iterator[str]:
    """The source with one operation, operand or scalar changed."""
    rules = [(rf"= {old}\(", f"= {new}(") for old, new in _SWAPS]
    rules += [(r"\bx = (\w+), y = (\w+)", form) for form in (r"x = \2, y = \1", r"x = \1, y = \1", r"x = \2, y = \2")]
    rules += [(r"fp16\(0x1p", "fp16(0x1.2p"), (r"fp32\(0.00001\)", "fp32(0.1)"), ('"same"', '"same_lower"')]
    rules += [(r"bool\(true\)", "bool(false)"), (r"bool\(false\)", "bool(true)"), (r"int32\(-?1\)", "int32(-2)")]
    rules += [(r", bias = \w+|bias = \w+, ", "")]
    for pattern, new in rules:
        for found in re.finditer(pattern, text):
            yield text[: found.start()] + found.expand(new) + text[found.end() :]


def seeded(path: Path, seed: int) -> dict[str, np.ndarray]:
    generator = np.random.default_rng(seed)
    program = e5tools.load(path)
    assert isinstance(program, e5tools.HwxProgram)
    ports = (port for port in program.ports if port.direction == "input")
    return {port.name: generator.standard_normal(port.shape).astype(np.float16) for port in ports}


def result(path: Path, inputs: dict[str, np.ndarray], precision: str) -> np.ndarray:
    (array,) = e5tools.simulate(path, inputs, precision).arrays.values()
    return array


def verdicts(name: str, folder: Path) -> Iterator[str]:
    """What `correlate` says of each change that matters."""
    path, source = whole_record(name, folder), folder / "model.mil"
    inputs, text = seeded(path, 0), source.read_text()
    wanted = result(source, inputs, "fp32")

    def verdict() -> Iterator[str]:
        try:
            matters = (error_of(result(source, inputs, "fp32").astype(np.float32), wanted) or 0) > MATTERS
        except e5tools.E5Error:
            return  # The change does not leave a valid program.
        if matters and (execution := e5tools.correlate(path).execution):
            yield execution.status

    for changed in changed_texts(text):
        source.write_text(changed)
        yield from verdict()
    count = len(record_weights(name)[0])
    for index in np.random.default_rng(0).integers(count, size=4) if count else ():
        whole_record(name, folder, functools.partial(_with_one_changed, index))
        yield from verdict()


def _with_one_changed(index: int, weight: np.ndarray) -> np.ndarray:
    weight[index] = halves(weight.view("<f2")[index] + 1)
    return weight


def main() -> int:
    worst: dict[str, float] = {"error": 0, "declared": 0, "ane": 0}
    said: Counter[str] = Counter()
    print(f"{'program':<64} {'error':>7} {'declared':>9} {'ane':>6}  changes")
    for name in RECORDS:
        with tempfile.TemporaryDirectory() as temporary:
            path = whole_record(name, Path(temporary))
            source, row = path.with_suffix(".mil"), {}
            trials = [seeded(path, seed) for seed in range(SEEDS)]
            pairs = ((result(path, inputs, "ane"), result(source, inputs, "fp32")) for inputs in trials)
            row["error"] = max(error_of(found.astype(np.float32), wanted) or 0 for found, wanted in pairs)
            for precision in ("declared", "ane"):
                ours, theirs = seconds(*(functools.partial(result, p, trials[0], precision) for p in (path, source)))
                row[precision] = ours / theirs
            own = Counter(verdicts(name, Path(temporary)))
        said += own
        worst = {key: max(value, row[key]) for key, value in worst.items()}
        print(f"{Path(name).name[:64]:<64} {row['error']:7.4f} {row['declared']:9.1f} {row['ane']:6.1f}  {dict(own)}")
    print(f"largest error {worst['error']:.4f} (at most {MAX_ERROR})")
    print(f"largest ratio {worst['declared']:.1f} declared, {worst['ane']:.1f} ane (at most {MAX_RATIO})")
    print(f"{said['differs']} of {said.total()} changes that matter are found to differ (all must be)")
    is_met = worst["error"] <= MAX_ERROR and max(worst["declared"], worst["ane"]) <= MAX_RATIO
    return 0 if is_met and said["differs"] == said.total() else 1


if __name__ == "__main__":
    sys.exit(main())
