"""`e5dump inspect` on a package against importing coremltools and loading its spec, each as a whole process.

    python -m benchmarks.package_speed [X.mlpackage ...]

Without a path it times a package of 140 operations, as many as a small real model has. It exits with 1 if `inspect`
is not 5 times as fast.
"""

from __future__ import annotations

import compileall
import resource
import subprocess
import sys
import tempfile
from collections.abc import Callable
from pathlib import Path

import e5tools
from benchmarks.speed.measure import seconds
from tests import packages

TARGET = 5
_LOAD_SPEC = "import sys, coremltools; coremltools.utils.load_spec(sys.argv[1])"


def chain(layers: int) -> str:
    of = "tensor<fp16, [1, 64, 1, 32]>"
    lines = (
        f'fp16 c{i} = const()[name = string("c{i}"), val = fp16(0.5)];'
        f'{of} x{i + 1} = mul(x = x{i}, y = c{i})[name = string("x{i + 1}")];'
        for i in range(layers)
    )
    return f"program(1.3) {{ func main<ios18>({of} x0) {{ {' '.join(lines)} }} -> (x{layers}); }}"


def _children_time() -> float:
    usage = resource.getrusage(resource.RUSAGE_CHILDREN)
    return usage.ru_utime + usage.ru_stime


def _process(*arguments: str) -> Callable[[], object]:
    return lambda: subprocess.run([sys.executable, *arguments], check=True, capture_output=True)


def main(paths: list[str]) -> int:
    compileall.compile_dir(Path(e5tools.__file__).parent, quiet=1)  # as an install does
    ratios = []
    with tempfile.TemporaryDirectory() as folder:
        for path in paths or [str(packages.package(Path(folder, "chain.mlpackage"), packages.model(chain(70))))]:
            rivals = _process("-m", "e5tools", "inspect", path), _process("-c", _LOAD_SPEC, path)
            ours, theirs = seconds(*rivals, clock=_children_time)
            ratios.append(theirs / ours)
            times = f"{ours * 1000:.0f} ms against {theirs * 1000:.0f} ms of CPU time"
            print(f"{Path(path).name}: {ratios[-1]:.1f} times as fast (target {TARGET}), {times}")
    return int(min(ratios) < TARGET)


if __name__ == "__main__":
    sys.exit(main(sys.argv[1:]))
