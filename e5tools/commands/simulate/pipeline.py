"""Joins the members of a pipeline into one graph, so that it runs and is compared like any other model."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import TypeVar

from e5tools.core.errors import E5Error
from e5tools.core.frozen import EMPTY
from e5tools.mil.graph import LATEST_OPSET, Graph, Node, Operand
from e5tools.mil.program import Flexibility, Function, Operation, Type, Value

T = TypeVar("T")


def joined(members: Mapping[str, Function], outputs: Sequence[str]) -> Graph:
    """A member's input is the latest output of that name, or else an input of the whole.

    `outputs` names the outputs of the whole. If it is empty, they are those of the last member. Every value but the
    ports of the whole gets its member's name in front, as in `model0/hidden`.
    """
    graphs = {name.rpartition("/")[0]: Graph(function) for name, function in members.items()}
    if len(graphs) != len(members):
        raise E5Error(f"a member has several functions; choose one with --function: {', '.join(members)[:400]}")
    latest: dict[str, Operand] = {}
    inputs: list[Operand] = []
    nodes: list[Node] = []
    flexible: list[Flexibility] = []
    for graph in graphs.values():
        new = [port for port in graph.inputs if port.name not in latest]
        nodes += [_cast(latest[port.name], port, graph.function.line) for port in graph.inputs if port not in new]
        nodes += graph.nodes
        inputs += new
        flexible.append(_only(graph.function.flexibility, [port.name for port in new]))
        latest.update((port.name, port) for port in (*new, *graph.outputs))
    names = outputs or [port.name for port in graph.outputs]
    for name in names:
        if name not in latest:
            raise E5Error(f"no member of the pipeline gives its output {name}")
    flexibility = Flexibility(
        {name: shape for item in flexible for name, shape in item.defaults.items()},
        {name: bounds for item in flexible for name, bounds in item.ranges.items()},
        tuple(group for item in flexible for group in item.enumerated),
    )
    whole = Graph(Function("main", graph.function.opset, (), (), (), EMPTY, flexibility, 0, 0))
    whole.inputs, whole.nodes, whole.outputs = tuple(inputs), tuple(nodes), tuple(latest[name] for name in names)
    ports = {*whole.inputs, *whole.outputs}
    for member, graph in graphs.items():
        for operand in graph.named.values():
            operand.name = operand.name if operand in ports else f"{member}/{operand.name}"
            whole.named[operand.name] = operand
        whole.undefined |= graph.undefined
    return whole


def _cast(source: Operand, port: Operand, line: int) -> Node:
    """The operation that hands a value to a member's input, whose element type may be another one."""
    if "state" in (source.type.name, port.type.name):
        raise E5Error(f"two members share the state {port.name}; run one at a time with --function")
    dtype = Operand("", Type("string"), constant=Value(Type("string"), port.type.dtype))
    operation = Operation("cast", None, (), EMPTY, EMPTY, (), line, 0)
    port.producer = Node(operation, LATEST_OPSET, {"x": (source,), "dtype": (dtype,)}, (port,))
    source.users.append(port.producer)
    return port.producer


def _only(flexibility: Flexibility, names: Sequence[str]) -> Flexibility:
    def part(shapes: Mapping[str, T]) -> dict[str, T]:
        return {name: shapes[name] for name in names if name in shapes}

    return Flexibility(part(flexibility.defaults), part(flexibility.ranges), tuple(map(part, flexibility.enumerated)))
