"""One call of a MIL function: its graph, its weights and its inputs, ready to be evaluated any number of times."""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from typing import Any

from e5tools.commands.simulate.ane import ane_evaluation
from e5tools.commands.simulate.result import Request
from e5tools.commands.simulate.source import Source
from e5tools.core.errors import naming
from e5tools.mil.evaluate import Evaluation, Step
from e5tools.mil.graph import Graph
from e5tools.mil.inputs import Chosen, choose_inputs


@dataclass(frozen=True)
class Call:
    source: Source
    graph: Graph
    inputs: Mapping[str, Chosen]
    seed: int

    def evaluation(self, precision: str) -> Evaluation:
        arguments = self.graph, {name: item.array for name, item in self.inputs.items()}, self.source.weights()
        with naming(self.source.path):
            if precision == "ane":
                return ane_evaluation(*arguments, seed=self.seed)
            return Evaluation(*arguments, precision="fp32" if precision == "fp32" else "declared", seed=self.seed)

    def steps(self, evaluation: Evaluation) -> Iterator[Step]:
        """The evaluation's steps, with the model's path in any error."""
        with naming(self.source.path):
            yield from evaluation


def prepare(source: Source, graph: Graph, request: Request) -> Call:
    with naming(source.path):
        inputs = choose_inputs(
            graph,
            _without_outputs(graph, request.inputs),
            request.seed,
            shapes=request.shapes,
            features=source.features(graph.function.name),
            fp16_range=request.precision != "fp32",
        )
    return Call(source, graph, inputs, request.seed)


def _without_outputs(graph: Graph, given: Mapping[str, Any]) -> Mapping[str, Any]:
    """The given arrays without the outputs, so that the saved result of one call can give the next its states."""
    if not any(port.type.name == "state" and port.name in given for port in graph.inputs):
        return given
    outputs = {port.name for port in graph.outputs} - {port.name for port in graph.inputs}
    return {name: value for name, value in given.items() if name not in outputs}
