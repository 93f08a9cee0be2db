"""What a MIL function asks of any backend: the flow of its data, its arithmetic and its memory. No weight is read."""

from __future__ import annotations

import math
from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import cached_property
from typing import Any

from e5tools.commands.placement.assess import Located
from e5tools.commands.placement.edges import CAST, CONSTANT, HEAD, INTEGERS, SCALING, Link, Work, role_of_kind
from e5tools.commands.placement.result import ENUMERATED, GIVEN, FunctionPlacement, PlacedOperation
from e5tools.commands.placement.rules import limits
from e5tools.commands.placement.shapes import Case, default_case
from e5tools.core.errors import E5Error
from e5tools.core.frozen import FrozenMap
from e5tools.core.text import shape_text
from e5tools.mil.analytics import CONVERSIONS
from e5tools.mil.constants import Step
from e5tools.mil.dtypes import FLOATS, packed_size
from e5tools.mil.graph import Graph, Node, Operand
from e5tools.mil.inference import Inference, infer
from e5tools.mil.operations import DEFINITIONS
from e5tools.mil.program import Blob, Function, is_constant

_TOO_LARGE = 1 << 100
"""No real size or count comes near this. A larger one counts as unknown, so that a hostile file overflows no float."""
_IMAGE_CHANNELS = (1, 3)


class Workload:
    """The parts of a function that do not depend on its input shapes. They are worked out once for all shapes."""

    def __init__(self, function: Function, path: str | None = None, has_lines: bool = True) -> None:
        self.function, self.path, self._has_lines = function, path, has_lines
        self.graph = Graph(function)
        self.nodes = [node for node in self.graph.all_nodes() if not is_constant(node.kind)]
        self.parameters = _sane(sum(map(_parameter_count, {item for node in self.nodes for item in node.inputs})))
        self._sources = list(_sources(self.nodes))
        self._roles = list(_roles(self.graph, self.nodes))

    def infer(self, case: Case) -> Inference:
        """The shapes of all values. It is an error if a given or an enumerated shape breaks an operation.

        That happens where tracing has fixed a shape in the program. Faults at the default shape are left to `check`.
        """
        inference = infer(self.graph, case.shapes or None)
        for node, kind, message in inference.problems if case.source in (GIVEN, ENUMERATED) else ():
            if kind == "operands" and node not in self._faulty_at_default:
                shapes = ", ".join(f"{name} {shape_text(shape)}" for name, shape in case.shapes.items())
                line = node.line if self._has_lines else None
                raise E5Error(f"{self.function.name} cannot take {shapes}: {message}", path=self.path, line=line)
        return inference

    @cached_property
    def _faulty_at_default(self) -> set[Node]:
        return {problem.node for problem in infer(self.graph, default_case(self.function).shapes or None).problems}

    def located(
        self, operations: Sequence[PlacedOperation], inference: Inference, case: Case, source: str, **more: Any
    ) -> Located:
        """The function at one case of shapes. `operations` has the place of each of the `nodes`."""

        def size(operand: Operand) -> int | None:
            count = _sane(inference.size(operand))
            return None if count is None else packed_size(operand.type.dtype, count)

        work, placed = [], []
        for node, operation, sources, role in zip(self.nodes, operations, self._sources, self._roles, strict=True):
            is_unknown = node.kind not in DEFINITIONS and node.kind not in CONVERSIONS
            flops = None if is_unknown else _sane(inference.flops(node))
            # A shape that is known before the model runs does not wait for the data.
            is_settled = node.kind == "shape" and not operation.is_off
            links = () if is_settled else tuple(Link(index, item.name, size(item)) for index, item in sources)
            work.append(Work(links, role, is_unknown or node.kind in limits().kinds.products))
            placed.append(replace(operation, flops=flops, line=node.line if self._has_lines else None))
        counts = [
            operation.flops for operation, node in zip(placed, self.nodes, strict=True) if node.kind in DEFINITIONS
        ]
        shapes = {port.name: inference.shape(port) or () for port in self.graph.inputs}
        is_sized = all(None not in shape for shape in shapes.values())
        function = FunctionPlacement(
            self.function.name,
            more.pop("path", self.path),
            source,
            tuple(placed),
            FrozenMap(shapes),
            case.source,
            flops=None if None in counts else sum(filter(None, counts)),
            parameters=self.parameters,
            peak_bytes=_sane(inference.peak_bytes()) if is_sized else None,
            **more,
        )
        return Located(function, tuple(work))


def name_of(node: Node) -> str | None:
    return node.outputs[0].name if node.outputs else None


def _sane(number: int | None) -> int | None:
    return number if number is not None and 0 <= number < _TOO_LARGE else None


def _parameter_count(operand: Operand) -> int:
    """The elements of a constant, if it is a weight. Axes, shapes and single numbers are settings, not weights."""
    constant, shape = operand.constant, operand.type.shape
    if constant is None or not shape:
        return 0
    is_weight = operand.type.dtype in FLOATS or isinstance(constant, Step) or isinstance(constant.literal, Blob)
    return math.prod(extent or 0 for extent in shape[:64]) if is_weight else 0


def _sources(nodes: Sequence[Node]) -> Iterator[list[tuple[int, Operand]]]:
    """For each operation, the values that it takes from earlier ones, with the index of the one that makes each."""
    made_by: dict[Operand, int] = {}
    for index, node in enumerate(nodes):
        yield [(made_by[operand], operand) for operand in dict.fromkeys(_taken(node)) if operand in made_by]
        made_by |= dict.fromkeys(node.outputs, index)
        if node.kind == "write_state" and (state := node.argument("input")):
            made_by[state] = index  # A later read of the state depends on this write.


def _taken(node: Node) -> Iterator[Operand]:
    """An operation's inputs, and all that its blocks use."""
    yield from node.inputs
    for block in node.blocks:
        yield from block.outputs
        for inner in block.nodes:
            yield from _taken(inner)


def _is_opaque(node: Node) -> bool:
    """Whether its inputs do not show what it does, as with a loop, a random draw or a kind that we do not know."""
    return node.kind not in DEFINITIONS or bool(node.blocks) or node.kind.startswith("random_")


def _roles(graph: Graph, nodes: Sequence[Node]) -> Iterator[str | None]:
    """The role that each operation would have at the edge."""
    kinds = limits().kinds
    has_products = any(node.kind in kinds.products for node in nodes)
    # Masks and lengths come in as integers, and stay preparation in fp16 too, until a lookup or a product takes them.
    prepared = {port for port in graph.inputs if has_products and port.type.dtype not in FLOATS}
    images = {port for port in graph.inputs if len(shape := port.type.shape or ()) == 4 and shape[1] in _IMAGE_CHANNELS}
    folded: set[Operand] = set()
    for node in nodes:
        inputs = {item for item in node.inputs if item.constant is None} - folded
        role, is_float = role_of_kind(node.kind), any(item.type.dtype in FLOATS for item in node.outputs)
        if node.kind in CONVERSIONS or role == CAST:
            # A cast changes nothing about where a value comes from.
            for values in [values for values in (prepared, images) if inputs <= values] if inputs else [folded]:
                values.update(node.outputs)
        elif node.kind in kinds.products or _is_opaque(node):
            role = None
        elif not inputs:
            role = CONSTANT
            folded.update(node.outputs)
        elif role == HEAD or (node.kind in kinds.lookups and is_float):
            pass  # It keeps the role of its kind, and its result is no longer preparation.
        elif inputs <= prepared or node.kind == "shape":
            role = INTEGERS
            prepared.update(node.outputs)
        elif node.outputs and not is_float:
            role = INTEGERS
        elif node.kind in ("mul", "add") and has_products and len(inputs) == 1 and inputs <= images:
            role = SCALING  # coremltools writes an image's scale and bias in fp32, whatever the model's precision.
            images.update(node.outputs)
        yield role
