"""`e5dump weights -o` against an export through coremltools, each as a whole process; and its peak memory.

    python -m benchmarks.weights_export [X.mlpackage ...]

Without a path it times packages of 100 million weights in each encoding, and measures memory on 2 GB of weights.
It exits with 1 if an export is not twice as fast, or takes more than 2.5 times its largest tensor.
"""

from __future__ import annotations

import compileall
import os
import subprocess
import sys
import tempfile
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import e5tools
from e5tools.mil.weight_writer import Weight, next_offset, write_weights

SPEED_TARGET, MEMORY_TARGET = 2, 2.5
ENCODINGS = ("dense", "affine", "blockwise", "palette", "sparse")
_LAYERS, _SIDE = 6, 4096
_LARGE_LAYERS, _LARGE_SIDE = 20, 10240
# This is quicker than `decompress_weights`, which converts and saves the model again.
_RIVAL = """
import sys, coremltools, numpy
from coremltools.converters.mil.frontend.milproto.load import load
model = coremltools.models.MLModel(sys.argv[1], skip_model_load=True)
program = load(model.get_spec(), model.get_spec().specificationVersion, model.weights_dir)
arrays = {}
for op in program.functions["main"].operations:
    if op.op_type.startswith("constexpr_"):
        arrays[op.outputs[0].name] = op.materialized_val_inference()
    elif op.op_type == "const" and numpy.size(op.val.val) >= 10:
        if not any(user.op_type.startswith("constexpr_") for user in op.outputs[0].child_ops):
            arrays[op.outputs[0].name] = op.val.val
numpy.savez(sys.argv[2], **arrays)
"""


def make_package(encoding: str, path: str) -> None:
    import coremltools as ct
    import numpy as np
    from coremltools.converters.mil import Builder as mb
    from coremltools.converters.mil.mil import types

    random, shape = np.random.default_rng(0), (_SIDE, _SIDE)

    def halves(*extents: int) -> Any:
        return random.random(extents, np.float32).astype(np.float16)

    def integers(high: int, dtype: Any) -> Any:
        return random.integers(0, high, shape, np.uint8).astype(dtype)

    def weight() -> Any:
        if encoding == "affine":
            data, zeros = integers(127, np.int8), np.zeros(_SIDE, np.int8)
            return mb.constexpr_affine_dequantize(quantized_data=data, scale=halves(_SIDE), zero_point=zeros, axis=0)
        if encoding == "blockwise":
            return mb.constexpr_blockwise_shift_scale(data=integers(8, types.np_int4_dtype), scale=halves(_SIDE, 128))
        if encoding == "palette":
            return mb.constexpr_lut_to_dense(indices=integers(16, types.np_uint4_dtype), lut=halves(1, 1, 16, 1))
        if encoding == "sparse":
            mask = integers(2, types.np_uint1_dtype)
            return mb.constexpr_sparse_to_dense(nonzero_data=halves(int(mask.sum())), mask=mask)
        return halves(*shape)

    def layers(x: Any) -> Any:
        for _ in range(_LAYERS):
            x = mb.linear(x=x, weight=weight())
        return x

    program = mb.program([mb.TensorSpec((1, _SIDE), types.fp16)], opset_version=ct.target.iOS18)(layers)
    options = {"minimum_deployment_target": ct.target.iOS18, "pass_pipeline": ct.PassPipeline.EMPTY}
    ct.convert(program, skip_model_load=True, **options).save(path)


def make_large(folder: Path) -> int:
    """Write a large package that is quantised to int8. Return the size of one decompressed tensor."""
    records: list[Weight] = []

    def blob(dtype: str, rows: int, columns: int) -> str:
        records.append(Weight(next_offset(records), dtype, rows * columns))
        place = f'path = string("@model_path/weight.bin"), offset = uint64({records[-1].offset})'
        return f"tensor<{dtype}, [{rows}, {columns}]>(BLOBFILE({place}))"

    lines = [
        f"tensor<fp16, [{_LARGE_SIDE}, {_LARGE_SIDE}]> w{index} = constexpr_blockwise_shift_scale("
        f"data = {blob('int8', _LARGE_SIDE, _LARGE_SIDE)}, scale = {blob('fp16', _LARGE_SIDE, 1)});"
        for index in range(_LARGE_LAYERS)
    ]
    folder.mkdir()
    (folder / "model.mil").write_text(f"program(1.3) {{ func main<ios18>() {{ {' '.join(lines)} }} -> (w0); }}")
    with (folder / "weight.bin").open("wb") as stream:
        write_weights(stream, records, "large")
    return 2 * _LARGE_SIDE**2


def _run(*arguments: str) -> tuple[float, int]:
    """The CPU time and the peak resident bytes of a Python process."""
    with subprocess.Popen([sys.executable, *arguments], stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL) as child:
        _, status, usage = os.wait4(child.pid, 0)
    if status:
        raise SystemExit(f"failed: python {' '.join(arguments)}")
    return usage.ru_utime + usage.ru_stime, usage.ru_maxrss * (1 if sys.platform == "darwin" else 1024)


def _packages(folder: str) -> Iterator[str]:
    """Make each package in a process of its own, since a child's peak memory starts at its parent's."""
    for encoding in ENCODINGS:
        path = f"{folder}/{encoding}.mlpackage"
        _run("-c", f"from benchmarks.weights_export import make_package; make_package({encoding!r}, {path!r})")
        yield path


def main(paths: list[str]) -> int:
    compileall.compile_dir(Path(e5tools.__file__).parent, quiet=1)  # as an install does
    missed = False
    with tempfile.TemporaryDirectory() as folder:
        output = f"{folder}/out.npz"
        for path in paths or _packages(folder):
            rivals = ("-m", "e5tools", "weights", path, "-o", output), ("-c", _RIVAL, path, output)
            ours, theirs = map(min, zip(*([_run(*rival)[0] for rival in rivals] for _ in range(3)), strict=True))
            missed |= theirs / ours < SPEED_TARGET
            times = f"{ours:.2f} s against {theirs:.2f} s of CPU time"
            print(f"{Path(path).name}: {theirs / ours:.1f} times as fast (target {SPEED_TARGET}), {times}")
        if not paths:
            largest = make_large(Path(folder, "large"))
            _, peak = _run("-m", "e5tools", "weights", f"{folder}/large", "-o", output)
            missed |= peak / largest > MEMORY_TARGET
            sizes = f"{peak / 1e6:.0f} MB to write {Path(output).stat().st_size / 1e9:.1f} GB"
            print(f"memory: {peak / largest:.1f} times the largest tensor (target {MEMORY_TARGET}), {sizes}")
    return int(missed)


if __name__ == "__main__":
    sys.exit(main(sys.argv[1:]))
