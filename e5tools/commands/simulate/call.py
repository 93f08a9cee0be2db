"""One call of a MIL function: its graph, its weights and its inputs, ready to be evaluated any number of times."""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from typing import Any

from e5tools.commands.simulate.ane import ane_evaluation
from e5tools.commands.simulate.result import Request
from e5tools.core.errors import E5Error, naming
from e5tools.kinds.mil import MilFile
from e5tools.kinds.mil.evaluation import weights_of
from e5tools.mil.description import ML_PROGRAM
from e5tools.mil.evaluate import Evaluation, Step
from e5tools.mil.graph import Graph
from e5tools.mil.inputs import Chosen, choose_inputs
from e5tools.mil.program import Function


@dataclass(frozen=True)
class Call:
    file: MilFile
    graph: Graph
    inputs: Mapping[str, Chosen]
    seed: int

    def evaluation(self, precision: str) -> Evaluation:
        arguments = self.graph, {name: item.array for name, item in self.inputs.items()}, weights_of(self.file)
        with naming(self.file.path):
            if precision == "ane":
                return ane_evaluation(*arguments, seed=self.seed)
            return Evaluation(*arguments, precision="fp32" if precision == "fp32" else "declared", seed=self.seed)

    def steps(self, evaluation: Evaluation) -> Iterator[Step]:
        """The evaluation's steps, with this file's name in any error."""
        with naming(self.file.path):
            yield from evaluation


def graph_of(file: MilFile, function: str | None) -> Graph:
    with naming(file.path):
        return Graph(_function(file, function))


def prepare(file: MilFile, graph: Graph, request: Request) -> Call:
    with naming(file.path):
        features = file.description.functions.get(graph.function.name, ()) if file.description else ()
        inputs = choose_inputs(
            graph,
            _without_outputs(graph, request.inputs),
            request.seed,
            shapes=request.shapes,
            features=features,
            fp16_range=request.precision != "fp32",
        )
    return Call(file, graph, inputs, request.seed)


def _function(file: MilFile, name: str | None) -> Function:
    """The named function, or else the one that Core ML calls by default."""
    functions, description = {function.name: function for function in file.program.functions}, file.description
    listed = ", ".join(functions)[:400] or "none"
    if name is None:
        if description and description.model_type != ML_PROGRAM:
            raise E5Error(f"a {description.model_type} is run one member at a time; choose with --function: {listed}")
        default = description.default_function if description else "main"
        if default not in functions and len(functions) != 1:
            raise E5Error(f"no function is the default; choose one with --function: {listed}")
        name = default if default in functions else next(iter(functions))
    if name not in functions:
        raise E5Error(f"expected one of the functions {listed}, found {name[:40]!r}")
    return functions[name]


def _without_outputs(graph: Graph, given: Mapping[str, Any]) -> Mapping[str, Any]:
    """The saved result of one call may give the next call its states, so the outputs beside them are passed over."""
    if not any(port.type.name == "state" and port.name in given for port in graph.inputs):
        return given
    outputs = {port.name for port in graph.outputs} - {port.name for port in graph.inputs}
    return {name: value for name, value in given.items() if name not in outputs}
