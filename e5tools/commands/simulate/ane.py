"""`--precision ane`: evaluates each fp16 operation with the Neural Engine's arithmetic, as far as that is known."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Mapping
from typing import Any

import numpy as np

from e5tools.commands.simulate.hazards import facts, measure
from e5tools.core.ane_arithmetic import ACCUMULATOR_LIMIT, accumulate, round_to_fp16
from e5tools.mil.arrays import Array
from e5tools.mil.evaluate import Evaluation
from e5tools.mil.graph import Graph, Node
from e5tools.mil.operations import definition_of
from e5tools.mil.operations.compression import Locator

_WITH_BIAS = ("conv", "conv_transpose", "linear")


def ane_evaluation(graph: Graph, inputs: Mapping[str, Array], weights: Locator, seed: int) -> Evaluation:
    def multiply(a: Array, b: Array) -> Array:
        return accumulate(a, b) if _is_modelled(evaluation.node) else np.matmul(a, b)

    def override(standard: Callable[..., Any], **arguments: Any) -> Any:
        node = evaluation.node
        return _computed(node, standard, arguments) if _is_modelled(node) else standard(**arguments)

    overrides = {node.kind: override for node in graph.all_nodes()}
    evaluation = Evaluation(graph, inputs, weights, multiply=multiply, overrides=overrides, seed=seed)
    return evaluation


def _is_modelled(node: Node) -> bool:
    """Whether it does arithmetic in fp16. Core ML gives a cast from fp32 to the CPU, which rounds in its own way."""
    definition = definition_of(node)
    if node.is_constant or node.blocks or node.kind == "cast" or definition is None or definition.selects:
        return False
    return bool(node.outputs) and all(output.type.dtype == "fp16" for output in node.outputs)


def _computed(node: Node, standard: Callable[..., Any], arguments: dict[str, Any]) -> Any:
    if node.kind in _WITH_BIAS:
        # float32 has fewer bits than the accumulator, and would round the sum a first time.
        arguments["x"] = arguments["x"].astype(np.float64)
        if (bias := arguments["bias"]) is not None:
            arguments["bias"] = accumulate(bias[:, None], np.ones(1))
    result = standard(**arguments)
    if isinstance(result, list):
        return [*map(round_to_fp16, result)]
    if node.kind in _WITH_BIAS:
        result = np.where(np.abs(result) >= ACCUMULATOR_LIMIT, result * np.inf, result)
    for hazard in facts().hazards:
        if node.kind in hazard.kinds and hazard.gives is not None:
            result = np.where(measure(hazard, arguments, result) > hazard.limit, hazard.gives, result)
    return round_to_fp16(result)


def not_modelled(graph: Graph) -> Iterator[str]:
    """What the Neural Engine would do differently in this graph, or is not known to do the same."""
    kinds = {node.kind for node in graph.all_nodes() if _is_modelled(node)}
    for entry in facts().not_modelled:
        if found := sorted(kinds.intersection(entry.kinds)):
            yield f"{entry.what}: {', '.join(found)}"
        elif not entry.kinds:
            yield entry.what
    computed = (node for node in graph.all_nodes() if not node.is_constant and node.kind != "cast")
    if wide := sorted({node.kind for node in computed if any(item.type.dtype == "fp32" for item in node.outputs)}):
        yield f"the Neural Engine has no fp32, so these are computed as declared: {', '.join(wide)}"
