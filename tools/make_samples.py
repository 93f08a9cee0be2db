"""Writes `samples/`: `python tools/make_samples.py [FOLDER]`. The bytes are the same on every machine."""

from __future__ import annotations

import shutil
import sys
import tempfile
from pathlib import Path

from e5tools.apple.synthetic import Synthetic
from e5tools.commands.sweep import run_sweep
from e5tools.commands.sweep.template import Template

# Rows of 40, 154, 200 and 260 bytes are padded, and no two parameters move together.
MATMUL_SHAPES = (
    (1, 32, 8), (4, 32, 8), (4, 77, 8), (16, 77, 8), (3, 64, 16),
    (7, 20, 40), (5, 100, 12), (2, 130, 4), (9, 8, 70), (12, 33, 33),
)  # fmt: skip

MIXED = """\
program(1.3)
[buildInfo = dict<string, string>({{"e5tools-synthetic", "written for the samples of e5tools"}})]
{
    func main<ios18>(tensor<fp32, [2, 77]> features, state<tensor<fp16, [2, 10]>> memory) {
        string to_fp16 = const()[name = string("to_fp16"), val = string("fp16")];
        tensor<fp16, [2, 77]> features_fp16 = cast(dtype = to_fp16, x = features)[name = string("features_fp16")];
        tensor<fp16, [10, 77]> w = const()[name = string("w"), val = tensor<fp16, [10, 77]>(BLOBFILE(path = \
string("@model_path/weights/weight.bin"), offset = uint64($offset)))];
        tensor<fp16, [10]> b = const()[name = string("b"), val = tensor<fp16, [10]>(BLOBFILE(path = \
string("@model_path/weights/weight.bin"), offset = uint64($offset)))];
        tensor<fp16, [2, 10]> hidden = linear(bias = b, weight = w, x = features_fp16)[name = string("hidden")];
        tensor<fp16, [2, 10]> past = read_state(input = memory)[name = string("past")];
        tensor<fp16, [2, 10]> total = add(x = hidden, y = past)[name = string("total")];
        write_state(data = total, input = memory)[name = string("remember")];
        int32 axis = const()[name = string("axis"), val = int32(-1)];
        tensor<fp16, [2, 10]> running = cumsum(axis = axis, x = total)[name = string("running")];
        string to_fp32 = const()[name = string("to_fp32"), val = string("fp32")];
        tensor<fp32, [2, 10]> scores = cast(dtype = to_fp32, x = running)[name = string("scores")];
    } -> (scores);
}
"""

README = """\
# Samples

**These bundles are synthetic.** The `synthetic` backend of e5tools wrote them, and not Apple's compiler. They
follow what is published of the E5 format and lie in the layout of the compiler's cache. Their padding and the
placement of their operations follow our own rules, and their companions hold no code. e5tools wrote the MIL and
the weights too, although the MIL of `matmul/` claims a version of `coremlc`.

| Folder | Holds | Try |
|---|---|---|
| `mixed/` | One model with fp32 ports, casts, a state, and an operation on the CPU | `e5dump samples/mixed` |
| `matmul/` | A corpus of one matmul at ten shapes, most with padded rows | `e5dump explain samples/matmul` |
| `models/` | A package before and after two fixes | `e5dump simulate samples/models/Before.mlpackage` |

`python tools/make_samples.py` writes the bundles, and a test fails when they are stale.
`python tools/make_sample_models.py` writes the packages, with coremltools.
"""


def make_samples(folder: Path) -> None:
    for m, k, n in MATMUL_SHAPES:
        run_sweep("matmul", {"M": m, "K": k, "N": n}, folder / "matmul", backend="synthetic")
    mixed, source = folder / "mixed", Template(MIXED).source({})
    mixed.mkdir()
    source.write(mixed, seed=0)
    if not (attempt := Synthetic().compile(mixed, source)).ok:
        sys.exit(attempt.message)
    (folder / "README.md").write_bytes(README.encode())


def main() -> None:
    if len(sys.argv) > 1:
        Path(sys.argv[1]).mkdir(parents=True)
        make_samples(Path(sys.argv[1]))
        return
    samples = Path(__file__).resolve().parent.parent / "samples"
    with tempfile.TemporaryDirectory() as fresh:
        make_samples(Path(fresh))
        samples.mkdir(exist_ok=True)
        for made in Path(fresh).iterdir():
            shutil.rmtree(samples / made.name, ignore_errors=True)
            shutil.move(made, samples / made.name)


if __name__ == "__main__":
    main()
