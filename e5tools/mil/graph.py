"""A MIL function with its names resolved.

Building a `Graph` reads no weight file and does not import numpy. `inference.infer` works out its shapes, and
`evaluate.Evaluation` runs it.
"""

from __future__ import annotations

import re
from collections import ChainMap
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from functools import cached_property

from e5tools.core.errors import LimitError
from e5tools.core.memory import without_collection
from e5tools.mil.constants import PREFIX, Constant, Step, walk
from e5tools.mil.dtypes import BITS
from e5tools.mil.program import Argument, Function, Operation, Type, Value, Variable

LATEST_OPSET = 18
MAX_PARTS = 200
"""The most parts of one compressed constant. Parts can be shared, so a short chain could mean any amount of work."""
_OPSET = re.compile(r"ios([0-9]{2})")
_NO_TYPE = Type("unknown", (None,))


@dataclass(eq=False, slots=True)
class Operand:
    """A value of the graph: an input, a result, or a literal that is written as an argument."""

    name: str
    """Empty for a literal. Blocks may reuse a name, so use the operand itself as a key."""
    type: Type
    """The type as it is declared."""
    producer: Node | None = field(default=None, repr=False)
    constant: Constant | None = field(default=None, repr=False)
    """How it is stored, for a literal and for the result of `const` or of a `constexpr_*` operation."""
    users: list[Node] = field(default_factory=list, repr=False)
    """The operations that take it, in order. A `cond` or `while_loop` also uses what its blocks return."""


@dataclass(eq=False, slots=True)
class Node:
    """An operation of the graph."""

    operation: Operation = field(repr=False)
    opset: int
    """The version that defines it, such as 17 for `ios17`."""
    arguments: dict[str, tuple[Operand, ...]]
    """The operands by parameter. Only a parameter such as `values` of `concat` has several."""
    outputs: tuple[Operand, ...] = ()
    blocks: tuple[Body, ...] = ()

    @property
    def kind(self) -> str:
        return self.operation.kind

    @property
    def line(self) -> int:
        return self.operation.line

    @property
    def name(self) -> str:
        """The name of its first output, or its kind if it has no output."""
        return self.outputs[0].name if self.outputs else self.kind

    @property
    def is_constant(self) -> bool:
        """Whether it is a `const` or a `constexpr_*` operation."""
        return bool(self.outputs) and self.outputs[0].constant is not None

    @property
    def inputs(self) -> list[Operand]:
        return [operand for operands in self.arguments.values() for operand in operands]

    def argument(self, parameter: str) -> Operand | None:
        """The first operand of a parameter, if it is given."""
        return next(iter(self.arguments.get(parameter, ())), None)


@dataclass(eq=False)
class Body:
    """The operations of a function, or of a block of `cond` or `while_loop`."""

    inputs: tuple[Operand, ...]
    nodes: tuple[Node, ...]
    outputs: tuple[Operand, ...]

    def all_nodes(self) -> Iterator[Node]:
        """Its operations and those of their blocks, in the order of the text."""
        for node in self.nodes:
            yield node
            for block in node.blocks:
                yield from block.all_nodes()

    @cached_property
    def last_uses(self) -> dict[Node, list[Operand]]:
        """For each operation, the values of this body that nothing needs after it."""
        last: dict[Operand, Node] = {}
        own = {*self.inputs, *(output for node in self.nodes for output in node.outputs)} - {*self.outputs}
        for node in self.nodes:
            used = [*node.inputs, *node.outputs]
            for block in node.blocks:
                used += block.outputs
                for inner in block.all_nodes():
                    used += [*inner.inputs, *(output for nested in inner.blocks for output in nested.outputs)]
            last.update((operand, node) for operand in used if operand in own)
        found: dict[Node, list[Operand]] = {node: [] for node in self.nodes}
        for operand, node in last.items():
            found[node].append(operand)
        return found


class Graph(Body):
    """`Graph(function)` has the function's `inputs` (states too), `nodes` and `outputs`."""

    @without_collection
    def __init__(self, function: Function) -> None:
        self.function = function
        self.undefined: dict[Operand, int] = {}
        """Each use of a name that is not defined before it, with its line."""
        self.named: dict[str, Operand] = {}
        """Every named value. Where a name is defined twice, this has the later one."""
        outputs = [output.name for output in function.outputs]
        body = self._body(function.inputs, function.operations, outputs, ChainMap(), function.line)
        super().__init__(body.inputs, body.nodes, body.outputs)

    def _body(
        self,
        inputs: Sequence[Variable],
        operations: Sequence[Operation],
        outputs: Sequence[str],
        outer: ChainMap[str, Operand],
        line: int,
    ) -> Body:
        scope = outer.new_child()
        ports = self._define((Operand(item.name, item.type) for item in inputs), scope)
        nodes = tuple(self._node(operation, scope) for operation in operations)
        return Body(ports, nodes, tuple(operand for name in outputs for operand in self._resolve(name, scope, line)))

    def _define(self, operands: Iterable[Operand], scope: ChainMap[str, Operand]) -> tuple[Operand, ...]:
        defined = tuple(operands)
        for operand in defined:
            scope[operand.name] = self.named[operand.name] = operand
        return defined

    def _resolve(self, argument: Argument, scope: ChainMap[str, Operand], line: int) -> list[Operand]:
        if isinstance(argument, Value):
            return [Operand("", argument.type, constant=argument)]
        if not isinstance(argument, str):
            return [operand for item in argument for operand in self._resolve(item, scope, line)]
        if (operand := scope.get(argument)) is None:
            operand = Operand(argument, _NO_TYPE)
            self.undefined[operand] = line
        return [operand]

    def _node(self, operation: Operation, scope: ChainMap[str, Operand]) -> Node:
        line, version = operation.line, _OPSET.fullmatch(operation.opset or self.function.opset)
        arguments = {key: tuple(self._resolve(item, scope, line)) for key, item in _arguments(operation).items()}
        node = Node(operation, int(version[1]) if version else LATEST_OPSET, arguments)
        node.blocks = tuple(self._body(b.inputs, b.operations, b.outputs, scope, line) for b in operation.blocks)
        for operand in dict.fromkeys([*node.inputs, *(output for block in node.blocks for output in block.outputs)]):
            operand.users.append(node)
        node.outputs = self._define((Operand(item.name, item.type, node) for item in operation.outputs), scope)
        for output, constant in zip(node.outputs, _constants(node), strict=False):
            output.constant = constant
        return node


def _arguments(operation: Operation) -> dict[str, Argument]:
    """Its arguments. `const`, and the `constexpr_*` operations of ios16, hold theirs as attributes."""
    held: dict[str, Argument] = {}
    if operation.kind == "const":
        held = {key: value for key, value in operation.attributes.items() if key == "val"}
    elif operation.kind.startswith(PREFIX):
        held = {key: item for key, item in operation.attributes.items() if key != "milId" and item.type.dtype in BITS}
    return {**held, **operation.arguments}


def _constants(node: Node) -> Sequence[Constant]:
    if node.kind == "const":
        value = node.argument("val")
        return [value.constant] if value and value.constant else []
    if not node.kind.startswith(PREFIX) or not node.outputs:
        return []
    operands: dict[str, Constant] = {}
    for key, given in node.arguments.items():
        # What is not one constant stays, as text, so that it is refused and not taken for an absent operand.
        constant = given[0].constant if len(given) == 1 else None
        operands[key] = constant or Value(Type("string"), ", ".join(item.name for item in given))
    operands.pop("output_dtype", None)
    steps = [Step(output.type, node.kind[len(PREFIX) :], operands, n) for n, output in enumerate(node.outputs)]
    if sum(1 for _ in walk(steps[0])) > MAX_PARTS:
        raise LimitError(f"{node.name} is made of over {MAX_PARTS} parts", line=node.line or None)
    return steps
