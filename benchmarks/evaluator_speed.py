"""The evaluator's speed beside PyTorch's, as CPU time on one thread.

    OMP_NUM_THREADS=1 OPENBLAS_NUM_THREADS=1 python -m benchmarks.evaluator_speed FOLDER

It needs torch, transformers and coremltools, and downloads three models from Hugging Face. FOLDER keeps their packages
for the next run. Our time is that of a whole `e5tools.simulate`, which also reads the package. PyTorch's is a
forward pass of a loaded model. Each is the best of several. It exits with 1 if a ratio is over its target.
"""

from __future__ import annotations

import functools
import sys
import time
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

import coremltools as ct
import numpy as np
import torch
import transformers

import e5tools

TARGETS = {"fp32": 4, "fp16": 10}


def models() -> Iterator[tuple[str, Any, Any]]:
    """Each model's name, its module and an input."""
    random = np.random.default_rng(0)
    resnet = transformers.ResNetForImageClassification.from_pretrained("microsoft/resnet-50", torchscript=True)
    yield "resnet50", resnet, random.standard_normal((1, 3, 224, 224), np.float32)
    options = {"torchscript": True, "attn_implementation": "eager"}
    minilm = transformers.AutoModel.from_pretrained("sentence-transformers/all-MiniLM-L6-v2", **options)
    minilm.get_extended_attention_mask = lambda mask, *_, **__: (1.0 - mask[:, None, None, :].float()) * -1e4
    yield "minilm", minilm, random.integers(1000, 20000, (1, 32), np.int32)
    whisper = transformers.WhisperModel.from_pretrained("openai/whisper-tiny", **options).encoder
    yield "whisper_tiny_encoder", whisper, random.standard_normal((1, 80, 3000), np.float32) / 2


def export(module: Any, array: Any, precision: str, path: Path) -> None:
    traced = torch.jit.trace(module, torch.from_numpy(array), check_trace=False)
    ct.convert(
        traced,
        inputs=[ct.TensorType("x", shape=array.shape, dtype=array.dtype.type)],
        minimum_deployment_target=ct.target.iOS18,
        compute_precision=ct.precision.FLOAT32 if precision == "fp32" else ct.precision.FLOAT16,
        skip_model_load=True,
    ).save(str(path))


def evaluate(path: Path, array: Any) -> Any:
    return next(iter(e5tools.simulate(path, {"x": array}).arrays.values()))


def best_time(run: Callable[[], object]) -> float:
    times: list[float] = []
    while len(times) < 3 or sum(times) < 1:
        start = time.process_time()
        run()
        times.append(time.process_time() - start)
    return min(times)


def main(folder: Path) -> int:
    torch.set_num_threads(1)
    torch.set_grad_enabled(False)
    missed = False
    for name, module, array in models():
        forward = functools.partial(module.eval(), torch.from_numpy(array))
        expected = forward()[0].numpy()
        for precision, target in TARGETS.items():
            if not (path := folder / f"{name}_{precision}.mlpackage").exists():
                export(module, array, precision, path)
            run = functools.partial(evaluate, path, array)
            decibels = 20 * np.log10(np.linalg.norm(expected) / np.linalg.norm(run() - expected))
            ours, theirs = best_time(run), best_time(forward)
            missed |= ours > target * theirs
            print(
                f"{name} {precision}: {ours * 1e3:.0f} ms against PyTorch's {theirs * 1e3:.0f} ms,"
                f" {ours / theirs:.1f} times (target {target}); {decibels:.0f} dB"
            )
    return int(missed)


if __name__ == "__main__":
    sys.exit(main(Path(sys.argv[1])))
