"""The rules of `check` for MIL operations: their kinds, parameters and result types, and what Apple's loader refuses.

The loader's refusals come from public reports, which `docs/commands.md` lists. None has been tried on a Mac by us.
"""

from __future__ import annotations

import math
from collections.abc import Iterator
from difflib import get_close_matches

from e5tools.core.errors import LimitError
from e5tools.core.standing import OBSERVED, READ, TESTED
from e5tools.core.text import shape_text
from e5tools.kinds.faults import ERROR, WARNING, Fault
from e5tools.mil.graph import LATEST_OPSET, Graph, Node
from e5tools.mil.inference import Inference, Problem, described, infer
from e5tools.mil.operations import DEFINITIONS
from e5tools.mil.program import MilProgram

_MAX_SUGGESTIONS = 20


def operation_faults(program: MilProgram) -> Iterator[Fault]:
    unknown: dict[str, list[Node]] = {}
    for function in program.functions:
        try:
            graph = Graph(function)
        except LimitError as error:
            yield Fault(WARNING, f"the operations of {function.name} are not checked: {error.detail}", undecided=True)
            continue
        inference = infer(graph)
        problems = (problem for problem in inference.problems if problem.node.kind in DEFINITIONS)
        was_compiled = function.has_answer
        yield from (_fault(problem, was_compiled) for problem in problems)
        if not inference.problems:
            yield from _allowed_shape_faults(graph)
        for node in graph.all_nodes():
            if node.kind not in DEFINITIONS:
                unknown.setdefault(node.kind, []).append(node)
            elif node.kind == "pad":
                yield from _padding_faults(node, inference)
        for port in graph.inputs:
            if port in graph.outputs:
                message = f"line {function.line}: {port.name} is both an input and an output of {function.name}"
                advice = "Core ML can refuse that (Inputs and outputs must be distinct); add 0 and rename the output"
                yield Fault(WARNING, f"{message}. {advice}", OBSERVED)
    for index, (kind, nodes) in enumerate(unknown.items()):
        yield _unknown_kind(kind, nodes, suggests=index < _MAX_SUGGESTIONS)


def _fault(problem: Problem, was_compiled: bool) -> Fault:
    """A problem is certain only where our definitions are tested. A later opset may have changed any of them, and if
    Apple's compiler has accepted the function, the mistake may well be ours."""
    message = f"line {problem.node.line}: {problem.message}"
    if problem.kind == "unknown":
        return Fault(WARNING, message, READ)
    # Mixed element types are against coremltools' rules, but nobody has reported what Apple's compiler does with them.
    if was_compiled or problem.node.opset > LATEST_OPSET or problem.kind == "types":
        return Fault(ERROR, message, READ)
    return Fault(ERROR, message, OBSERVED if problem.kind == "loader" else TESTED)


def _allowed_shape_faults(graph: Graph) -> Iterator[Fault]:
    """The faults at other shapes than the default. Tracing often fixes an extent that was meant to be flexible."""
    defaults, ranges, enumerated = graph.function.flexibility
    listed = sorted(enumerated, key=lambda group: sum(map(math.prod, group.values())))
    greatest = {name: tuple(high if high >= 0 else low + 1 for low, high in axes) for name, axes in ranges.items()}
    # Several flexible inputs may have to suit each other in a way that the model does not state.
    kinds = ("declared", "operands") if len({*defaults, *ranges}) == 1 else ("declared",)
    for chosen in filter(None, (defaults, greatest, *listed[:1], *listed[-1:])):
        shapes = {**defaults, **chosen}
        for problem in infer(graph, shapes).problems[:1]:
            if problem.kind in kinds:
                given = " and ".join(f"{name} {shape_text(shape)}" for name, shape in shapes.items())
                yield Fault(WARNING, f"line {problem.node.line}: with the allowed input {given}, {problem.message}")
                return


def _padding_faults(node: Node, inference: Inference) -> Iterator[Fault]:
    mode, amounts = inference.parameter(node, "mode"), inference.parameter(node, "pad")
    if mode in ("reflect", "replicate") and amounts and any(amounts[:-4]):
        message = f"Apple's loader refuses {mode} padding on an axis before the last two"
        advice = "transpose each such axis to the end, pad it, and transpose back"
        yield Fault(ERROR, f"line {node.line}: {described(node, message)}; {advice}", OBSERVED)


def _unknown_kind(kind: str, nodes: list[Node], suggests: bool) -> Fault:
    message = f"line {nodes[0].line}: MIL has no operation {kind} that we know of"
    if nodes[0].outputs:
        message += f" (for {nodes[0].name} and {len(nodes) - 1:,} more)" if nodes[1:] else f" (for {nodes[0].name})"
    if suggests and (close := get_close_matches(kind[:64].lower(), DEFINITIONS, n=1)):
        message += f"; did you mean {close[0]}?"
    return Fault(WARNING, message, READ)
