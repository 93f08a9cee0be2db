"""Whether `simulate` blames the right operations in converted models, and ranks their layers by real effect.

    python ../shared/tools/export_models.py MODELS
    python -m benchmarks.simulate_answers MODELS

A weight's real effect is the error of the outputs when the uncompressed model runs with that one weight compressed.
The benchmark exits with 1 if a wrong operation is blamed, or if the ten worst layers are not the real ten.
"""

from __future__ import annotations

import sys
from pathlib import Path

import numpy as np

from e5tools import simulate
from e5tools.commands.simulate.call import Call, prepare
from e5tools.commands.simulate.compare import pair_names, snr_db
from e5tools.commands.simulate.result import Request
from e5tools.commands.simulate.source import file_source
from e5tools.kinds.mil import MilFile
from e5tools.mil.graph import Operand
from e5tools.mil.program import Value
from e5tools.models.store import Store

CULPRITS = {"minilm_stock_mask": "mul", "t5_encoder": "pow"}
COMPRESSED, ORIGINAL, WORST = ("minilm_palette4", "minilm_int4_blocks", "minilm_int8"), "minilm", 10


def call_of(store: Store, folder: Path) -> Call:
    file = store.main(folder / "model.mlpackage")
    assert isinstance(file, MilFile)
    source = file_source(file)
    return prepare(source, source.graph(None), Request(dict(np.load(folder / "inputs.npz"))))


def real_effects(small: Call, original: Call) -> dict[str, float]:
    """For each operation with a compressed weight, the outputs' signal to noise when only that weight is compressed."""
    clean, reader = original.evaluation("fp32").finish()["output"], small.evaluation("fp32")
    pairs, effects = pair_names([*small.graph.named], [*original.graph.named]), {}
    for node in small.graph.nodes:
        for parameter, (weight, *_) in node.arguments.items():
            if node.is_constant or weight.constant is None or isinstance(weight.constant, Value):
                continue
            twin = original.graph.named[pairs[node.name]].producer
            assert twin is not None
            # The weight becomes an input of the original graph for one run.
            port, before = Operand("weight", weight.type), twin.arguments[parameter]
            twin.arguments[parameter], original.graph.inputs = (port,), (*original.graph.inputs, port)
            given = {**original.inputs, "weight": original.inputs["input_ids"]._replace(array=reader.constant(weight))}
            found = Call(original.source, original.graph, given, 0).evaluation("fp32").finish()["output"]
            twin.arguments[parameter], original.graph.inputs = before, original.graph.inputs[:-1]
            effects[node.name] = snr_db(found, clean)
    return effects


def main(models: Path) -> bool:
    results = []
    for name, kind in CULPRITS.items():
        first = simulate(models / name, models / name / "inputs.npz").overflows[0]
        print(f"{name}: {first.kind} {first.name} makes {first.makes}; expected a {kind}")
        results.append(first.kind == kind)
    for name in COMPRESSED:
        with Store() as store:
            effects = real_effects(call_of(store, models / name), call_of(store, models / ORIGINAL))
        order = sorted(effects, key=effects.__getitem__)
        layers = simulate(models / name, models / name / "inputs.npz", against=models / ORIGINAL).layers
        ranks = [order.index(layer.name) + 1 for layer in layers if layer.name in effects]
        by_added = sorted((layer for layer in layers if layer.name in effects), key=lambda layer: layer.added_db or 0)
        print(f"{name}: of {len(order)} layers, the real ranks of the first ten are {ranks[:10]}")
        print(f"  by added error alone they would be {[order.index(layer.name) + 1 for layer in by_added[:10]]}")
        results.append(max(ranks[:WORST]) == WORST)
    return all(results)


if __name__ == "__main__":
    sys.exit(0 if main(Path(sys.argv[1])) else 1)
