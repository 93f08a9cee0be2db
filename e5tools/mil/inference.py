"""The types and shapes that a graph's operations give, worked out without reading any weight file.

    inference = infer(graph, {"image": (1, 3, 320, 320)})
    inference.shape(node.outputs[0]), inference.flops(node), inference.problems

What cannot be known before the program runs is None, and is never guessed.
"""

from __future__ import annotations

import math
from collections.abc import Mapping, Sequence
from typing import Any, Literal, NamedTuple

import numpy as np

from e5tools.core.errors import E5Error, FormatError
from e5tools.core.memory import without_collection
from e5tools.mil.arrays import Array, round_to_half, widen
from e5tools.mil.constants import Constant, Step, elements, validate
from e5tools.mil.dtypes import BITS, array_type, packed_size
from e5tools.mil.graph import Body, Graph, Node, Operand
from e5tools.mil.operations import Definition, definition_of
from e5tools.mil.operations.compression import decompress
from e5tools.mil.operations.definition import TENSOR_FORMS
from e5tools.mil.operations.shapes import UNKNOWN, Tensor, Undecided, agree, known
from e5tools.mil.program import Blob, Shape, Type

SMALL = 64
"""The most elements of a value that is followed through the graph. That is enough for shapes, axes and paddings."""
MAX_RANK = 32
_TYPE_SOURCES = ("scale", "lut", "nonzero_data")
NUMPY_ERRORS = (ValueError, TypeError, IndexError, ArithmeticError, AttributeError, MemoryError)
"""What numpy raises for operands that no rule has refused."""


class Problem(NamedTuple):
    node: Node
    kind: Literal["missing", "loader", "operands", "types", "declared", "unknown"]
    """
    missing: a required parameter is not given.
    loader: a parameter is not given that has a default, but that Apple's loader insists on.
    operands: the operands' shapes or the parameters' values do not suit the operation.
    types: operands that must share their element type do not.
    declared: a result is declared with another type or shape than the operation gives.
    unknown: the operation or one of its parameters is not known to us, so it was not judged.
    """
    message: str
    """A sentence that names the operation, without its line."""


def described(node: Node, message: str) -> str:
    return f"{node.kind} {node.name}: {message}" if node.outputs else f"{node.kind}: {message}"


def declared(of: Type) -> Tensor:
    """A declared type as the rules see it."""
    shape = of.shape
    if shape is None or len(shape) > MAX_RANK:
        return Tensor(of.dtype, UNKNOWN)
    return Tensor(of.dtype, tuple(UNKNOWN if extent is None else extent for extent in shape))


def conform(value: Any, dtype: str | None, rounds: bool = True, may_overwrite: bool = False) -> Any:
    """Convert a result to its declared element type. fp16 is held as float32, and is rounded only if `rounds`."""
    if dtype not in BITS or not isinstance(value, np.ndarray | np.generic):
        return np.asarray(value) if isinstance(value, np.generic) else value
    array = np.asarray(value)
    if dtype != "fp16":
        return array.astype(array_type(dtype), copy=False)
    if array.dtype == np.float16:
        return widen(array)
    return round_to_half(array, may_overwrite) if rounds else array.astype(np.float32, copy=False)


def written_value(constant: Constant) -> Array:
    """The array of a constant that is written in the program. Strings, and a classifier's labels, are arrays too."""
    if not isinstance(constant, Step) and (constant.type.dtype == "string" or constant.type.name == "list"):
        items = np.array([*elements(constant.literal)])
        if items.dtype == object:
            raise FormatError(f"expected values that fit {constant.type}, found others")
        return items.reshape(()) if constant.type.shape == () and items.size == 1 else items
    validate(constant)
    return decompress(constant, _no_weights)


def _no_weights(_: object) -> Any:
    raise E5Error("the constant lies in a weight file")


def is_written(constant: Constant) -> bool:
    """Whether no part of it lies in a weight file."""
    if isinstance(constant, Step):
        return all(map(is_written, constant.operands.values()))
    return not isinstance(constant.literal, Blob)


class Inference:
    """What `infer` has found."""

    def __init__(self, graph: Graph, shapes: Mapping[str, Sequence[int]] | None) -> None:
        self.graph = graph
        self.problems: list[Problem] = []
        """In the order of the text. Names that are not defined are in `graph.undefined` instead."""
        self._types: dict[Operand, Tensor] = {}
        self._values: dict[Operand, Array | None] = {}
        self._arguments: dict[Node, Any] = {}
        self._results: dict[Node, list[Tensor]] = {}
        self._is_concrete = shapes is not None
        for port in graph.inputs:
            if shapes and port.name in shapes:
                self._types[port] = Tensor(port.type.dtype, tuple(shapes[port.name]))
        with np.errstate(all="ignore"):
            self._body(graph)

    def shape(self, operand: Operand) -> Shape | None:
        """Its extents, with None for one that is not known. The whole is None if even the rank is not known."""
        shape = self._type(operand).shape
        return None if shape is UNKNOWN else tuple(extent if known(extent) else None for extent in shape)

    def size(self, operand: Operand) -> int | None:
        """The number of its elements."""
        shape = self._type(operand).shape
        return math.prod(shape) if shape is not UNKNOWN and known(*shape) else None

    def value(self, operand: Operand) -> Array | None:
        """Its array, if it is small and follows from the program's text and the shapes."""
        if operand not in self._values:
            constant, found = operand.constant, None
            if constant is not None and is_written(constant) and _is_small(declared(constant.type)):
                try:
                    found = widen(written_value(constant))
                except E5Error:
                    found = None
            self._values[operand] = found
        return self._values[operand]

    def parameter(self, node: Node, name: str) -> Any:
        """A number, word or tuple of integers that an operation is given, or its default. None if it is not known."""
        value = getattr(self._arguments.get(node), name, None)
        return value if known(value) and (type(value) is not tuple or known(*value)) else None

    def settled(self, node: Node, shapes: Mapping[Operand, object]) -> tuple[Any, list[Tensor]] | None:
        """The arguments and result types of an operation, if they were worked out for just these operands' shapes."""
        is_same = all(shape is not None and self.shape(operand) == shape for operand, shape in shapes.items())
        if not is_same or node not in self._results:
            return None
        arguments = self._arguments[node]
        is_whole = all(known(*value) if type(value) is tuple else known(value) for value in vars(arguments).values())
        return (arguments, self._results[node]) if is_whole else None

    def flops(self, node: Node) -> int | None:
        """Two for each multiply-add of its sums of products, so 0 for most kinds. None if a shape is not known."""
        definition = definition_of(node)
        if definition is None or definition.flops is None:
            return 0
        try:
            return int(definition.flops(self._arguments[node], self._type(node.outputs[0])))
        except (Undecided, E5Error, LookupError):
            return None

    def peak_bytes(self, least_item: int = 0) -> int:
        """The most bytes that the function's values take at one time, without constants and values of unknown size.

        An fp16 element counts as at least `least_item` bytes.
        """

        def size(operand: Operand) -> int:
            count, dtype = 0 if operand.constant else self.size(operand) or 0, operand.type.dtype
            return max(packed_size(dtype, count), count * least_item if dtype == "fp16" else 0)

        live = peak = sum(map(size, self.graph.inputs))
        for node, dead in self.graph.last_uses.items():
            if not node.is_constant:
                live += sum(map(size, node.outputs))
                peak = max(peak, live)
                live -= sum(map(size, dead))
        return peak

    def _type(self, operand: Operand) -> Tensor:
        if operand not in self._types:
            self._types[operand] = declared(operand.type)
        return self._types[operand]

    def _report(self, node: Node, kind: Any, message: str) -> None:
        self.problems.append(Problem(node, kind, described(node, message)))

    def _body(self, body: Body) -> None:
        for node in body.nodes:
            definition = definition_of(node)
            try:
                if definition is None:
                    self._report(node, "unknown", "this kind of operation is not known")
                elif node.is_constant:
                    self._constant(node)
                elif node.kind == "const":
                    self._report(node, "missing", "the required parameter `val` is missing")
                elif definition.parameters is not None:
                    self._operation(node, definition)
            except Undecided:
                pass
            except E5Error as error:
                self._report(node, "operands" if isinstance(error, FormatError) else "unknown", error.message)
            for block in node.blocks:
                self._body(block)

    def _constant(self, node: Node) -> None:
        for output in node.outputs:
            if isinstance(output.constant, Step):
                validate(step := output.constant)
                # A weight has the element type of its scale, or else of its table or its stored values.
                source = next((step.operands[key] for key in _TYPE_SOURCES if key in step.operands), None)
                if source and output is node.outputs[-1]:
                    self._settle(node, output, Tensor(source.type.dtype, UNKNOWN))
            elif output.constant is not None and output.constant.type is not output.type:
                self._settle(node, output, declared(output.constant.type))

    def _operation(self, node: Node, definition: Definition) -> None:
        for name in definition.loader_needs:
            if name not in node.arguments:
                self._report(node, "loader", f"the parameter `{name}` is missing, and Apple's loader requires it")
        for name in (missing := definition.missing(node)):
            self._report(node, "missing", f"the required parameter `{name}` is missing")
        if missing:
            return
        dtypes = {item.type.dtype or "": None for name in definition.one_type for item in node.arguments[name]}
        if len(dtypes) > 1 and dtypes.keys() <= BITS.keys():
            self._report(node, "types", f"expected operands of one element type, found {' and '.join(dtypes)}")
        arguments = self._arguments[node] = definition.bind(node, self._type, self.value)
        results = self._results[node] = definition.results(node, arguments)
        if not all([self._settle(node, *pair) for pair in zip(node.outputs, results, strict=True)]):  # noqa: C419
            return
        if results and results[0].value is not None:
            self._values[node.outputs[0]] = conform(results[0].value, results[0].dtype)
        elif results and all(map(_is_small, results)) and "context" not in definition.special:
            self._fold(node, definition, arguments, results[0])

    def _settle(self, node: Node, output: Operand, found: Tensor) -> bool:
        """Compare a result with its declaration, and keep what is known from either. Return False if they differ."""
        stated = declared(output.type)
        same_dtype = found.dtype == stated.dtype or found.dtype not in BITS or stated.dtype not in BITS
        same_shape = not known(found.shape, stated.shape) or agree(found.shape, stated.shape)
        if not same_shape:
            self._report(node, "declared", f"it gives the shape {found}, but {output.name} is declared as {stated}")
        elif not same_dtype:
            self._report(node, "declared", f"it gives {found.dtype}, but {output.name} is declared as {stated.dtype}")
        shape = stated.shape
        if known(found.shape) and (self._is_concrete if not same_shape else not known(shape)):
            shape = found.shape
        elif known(found.shape) and same_shape:
            shape = tuple(ours if known(ours) else theirs for ours, theirs in zip(found.shape, shape, strict=True))
        self._types[output] = Tensor(stated.dtype, shape)
        return same_dtype and same_shape

    def _fold(self, node: Node, definition: Definition, arguments: Any, result: Tensor) -> None:
        """Compute an operation whose operands are all known, since its result may be a shape that others depend on."""
        assert definition.compute is not None and definition.parameters is not None
        if any(self.value(operand) is None for operand in node.inputs):
            return
        given = vars(arguments) | dict.fromkeys(definition.special, result.shape)
        for name, operands in node.arguments.items():
            if operands and (form := definition.parameters[name].form) in TENSOR_FORMS:
                given[name] = tuple(map(self.value, operands)) if form == "Arrays" else self.value(operands[0])
        try:
            found = definition.compute(**given)
            for output, value in zip(node.outputs, found if isinstance(found, list) else [found], strict=True):
                # Rounding would make a shape that is computed in fp16 depend on the precision of the evaluation.
                exact, rounded = conform(value, output.type.dtype, False), conform(value, output.type.dtype)
                self._values[output] = rounded if np.array_equal(exact, rounded) else None
        except NUMPY_ERRORS:
            return


def _is_small(tensor: Tensor) -> bool:
    return tensor.shape is not UNKNOWN and known(*tensor.shape) and math.prod(n or 1 for n in tensor.shape) <= SMALL


@without_collection
def infer(graph: Graph, shapes: Mapping[str, Sequence[int]] | None = None) -> Inference:
    """Work out every result's type and shape, for the declared inputs or for the given shapes of some of them.

    Where a result differs from its declaration, later operations see the declared shape, so that one mistake gives one
    problem. With `shapes` they see the inferred one, as they would in a run.
    """
    return Inference(graph, shapes)
