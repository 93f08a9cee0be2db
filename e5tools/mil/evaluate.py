"""Runs a MIL graph in numpy.

    evaluation = Evaluation(graph, {"x": array}, weights, precision="fp32")
    for step in evaluation:          # or evaluation.finish(), which returns the outputs
        step.node, step.arguments, step.exact, step.results
    evaluation.outputs, evaluation.states

`kinds.mil.evaluation.weights_of(file)` gives `weights`. Between operations an fp16 value is held as float32, because
numpy's fp16 arithmetic is very slow. A value is dropped after its last use, and a weight is read when it is used.
"""

from __future__ import annotations

import functools
import math
from collections.abc import Callable, Generator, Iterable, Iterator, Mapping, Sequence
from typing import Any, Literal, NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from e5tools.core.errors import E5Error, FormatError, LimitError
from e5tools.core.frozen import EMPTY
from e5tools.core.text import shape_text, size_text
from e5tools.mil.arrays import Array, mapped_array, memory_size, widen
from e5tools.mil.constants import extents, validate
from e5tools.mil.dtypes import BITS, FLOATS, array_type
from e5tools.mil.graph import Body, Graph, Node, Operand
from e5tools.mil.inference import NUMPY_ERRORS, conform, declared, described, infer, is_written, written_value
from e5tools.mil.operations import Definition, definition_of
from e5tools.mil.operations.compression import Locator, decompress, decompress_rows
from e5tools.mil.operations.control import State
from e5tools.mil.operations.definition import TENSOR_FORMS
from e5tools.mil.operations.shapes import UNKNOWN, Tensor, Undecided, agree, known, require
from e5tools.mil.program import Value

MAX_ITERATIONS = 100_000
"""How often the bodies of all loops together may run."""
_COPIES = 3
"""How many copies of its results an operation may hold: a temporary, one before rounding, and one after it."""

Override = Callable[..., Any]
"""Computes an operation instead of its definition. It is called as `override(standard, **arguments)`, where
`standard(**arguments)` is the usual computation, and `arguments` has every parameter, with its default if absent."""


class Step(NamedTuple):
    """An operation that has just run. Constants make no steps. The arrays must not be changed."""

    node: Node
    arguments: Mapping[str, Any]
    """By parameter: an array, a tuple of arrays, or a plain Python value. A weight may still be float16, and the
    table of a `gather` may hold only the rows that are needed, with the indices changed to match."""
    exact: Sequence[Any]
    """The results as they were computed, one for each of `node.outputs`. Values below 32,768 may be rounded already."""
    results: Sequence[Any]
    """The results after conversion to their declared types. A list is a tuple of arrays."""


class _Plan(NamedTuple):
    """What an operation's rule says of operands with certain shapes."""

    shapes: list[tuple[int, ...] | None]
    definition: Definition
    arguments: Mapping[str, Any]
    types: list[Tensor]
    size: int
    """The number of elements in its results."""


def _no_weights(_: object) -> Any:
    raise E5Error("it needs a weight file, and none was given")


class Evaluation:
    """One call of a function. Creating it checks the inputs and the graph, and iterating over it does the work.

    `inputs` has an array for each input, in which leading extents of 1 may be left out. A state that it lacks starts at
    zero. Any extent is taken for a `?`: the model's ranges and enumerated shapes are for the caller to check.

    With the precision `fp32` nothing is rounded to fp16. `multiply` replaces the matrix product, and `overrides` whole
    operations, by kind. Anything that stops the run is an `E5Error` with the operation's name and line.
    """

    def __init__(
        self,
        graph: Graph,
        inputs: Mapping[str, ArrayLike],
        weights: Locator = _no_weights,
        *,
        precision: Literal["declared", "fp32"] = "declared",
        multiply: Callable[[Array, Array], Array] = np.matmul,
        overrides: Mapping[str, Override] = EMPTY,
        seed: int = 0,
        max_iterations: int = MAX_ITERATIONS,
        memory: int | None = None,
    ) -> None:
        self.graph, self.multiply, self._seed = graph, multiply, seed
        self.outputs: dict[str, Array] = {}
        """After the last step, the outputs by name. With the declared precision each has its declared type."""
        self.states: dict[str, Array] = {}
        """After the last step, the states by name."""
        self.node: Node
        """The operation that is being computed."""
        self._weights, self._overrides, self._rounds = weights, overrides, precision == "declared"
        self._iterations, self._max_iterations, self._memory = 0, max_iterations, memory or memory_size()
        self._values: dict[Operand, Any] = {}
        self._live_bytes = 0
        self._plans: dict[Node, _Plan] = {}
        if extra := inputs.keys() - {port.name for port in graph.inputs}:
            names = ", ".join(port.name for port in graph.inputs) or "none"
            raise E5Error(f"{graph.function.name} has no input {min(extra)}; its inputs are {names}")
        arrays = {port: self._input(port, inputs.get(port.name)) for port in graph.inputs}
        self.inference = infer(graph, {port.name: array.shape for port, array in arrays.items()})
        """The shapes for these inputs. Its problems of the kinds `declared`, `types` and `loader` do not stop a run."""
        self._refuse_early()
        self._inputs = [State(array) if port.type.name == "state" else array for port, array in arrays.items()]
        self._steps = self._call()

    @functools.cached_property
    def random(self) -> np.random.Generator:
        """The source of random operations. It is made on first use, because importing it costs several megabytes."""
        return np.random.default_rng(self._seed)

    def __iter__(self) -> Iterator[Step]:
        return self._steps

    def finish(self) -> dict[str, Array]:
        """Run the remaining steps, and return the outputs."""
        for step in self._steps:
            del step  # Otherwise its values would stay alive during the next operation.
        return self.outputs

    def replace(self, operand: Operand, value: Array) -> None:
        """Make the later operations see another value for a result of the latest step."""
        if operand in self._values:
            self._values[operand] = value

    def constant(self, operand: Operand) -> Array:
        """Read a constant, in its stored element type unless it is small."""
        assert operand.constant is not None
        if (small := self.inference.value(operand)) is not None:
            return small
        if is_written(operand.constant):
            return written_value(operand.constant)
        validate(stored := operand.constant)
        if isinstance(stored, Value):
            shape = extents(stored)
            return mapped_array(*self._weights(stored), stored.type.dtype or "", math.prod(shape)).reshape(shape)
        self.reserve(*extents(stored))
        return decompress(stored, self._weights)

    def _input(self, port: Operand, given: ArrayLike | None) -> Array:
        stated, name = declared(port.type), f"the input {port.name}"
        if stated.dtype not in BITS:
            raise E5Error(f"{name} has the type {port.type}, which cannot be given as an array")
        if given is None:
            if port.type.name != "state" or not known(stated.shape) or not known(*stated.shape):
                raise E5Error(f"{name} is not given; expected {port.type}")
            self.reserve(*stated.shape)
            given = np.zeros(stated.shape, np.uint8)
        array = np.asarray(given)
        if known(stated.shape):
            shape = (1,) * (len(stated.shape) - array.ndim) + array.shape
            if not agree(shape, stated.shape):
                raise E5Error(f"{name}: expected the shape {stated}, found {shape_text(array.shape)}")
            array = array.reshape(shape)
        if array.dtype.kind not in "biuf":
            raise E5Error(f"{name}: expected numbers for {stated.dtype}, found {array.dtype}")
        with np.errstate(all="ignore"):
            converted: Array = conform(array, stated.dtype, self._rounds)
        if stated.dtype not in FLOATS and (changed := converted != array).any():
            raise E5Error(f"{name}: expected values that {stated.dtype} holds, found {array[changed].flat[0]}")
        return converted

    def _refuse_early(self) -> None:
        """Refuse what is sure to fail, before any time is spent on it."""
        for operand, line in self.graph.undefined.items():
            raise FormatError(f"{operand.name} is used, but is not defined before that", line=line or None)
        for node in self.graph.nodes:
            if not node.is_constant:
                self._definition(node)
        always_run = {*self.graph.nodes}
        for node, kind, message in self.inference.problems:
            if kind in ("missing", "operands", "unknown") and node in always_run:
                raise (E5Error if kind == "unknown" else FormatError)(message, line=node.line or None)
        sizes = {n: sum(self.inference.size(x) or 0 for x in n.outputs) for n in self.graph.nodes if not n.is_constant}
        peak = self.inference.peak_bytes(4) + 4 * (_COPIES - 1) * max(sizes.values(), default=0)
        if sizes and peak > self._memory:
            largest = max(sizes, key=sizes.__getitem__)
            message = (
                f"the values need {_size_text(peak)} at one time, but there is {size_text(self._memory)} of memory"
            )
            raise LimitError(described(largest, message), line=largest.line or None)

    def _definition(self, node: Node) -> Definition:
        definition = definition_of(node)
        if definition is None or definition.compute is None:
            reason = "this kind of operation is not known" if definition is None else "what it computes is not known"
            raise E5Error(described(node, f"it cannot be evaluated, because {reason}"), line=node.line or None)
        for name in definition.missing(node):
            raise FormatError(described(node, f"the required parameter `{name}` is missing"), line=node.line or None)
        return definition

    def _call(self) -> Iterator[Step]:
        ports = zip(self.graph.inputs, self._inputs, strict=True)
        states = {port: value for port, value in ports if isinstance(value, State)}
        results = yield from self.run(self.graph, self._inputs)
        self.outputs = {
            port.name: self.exported(port, value) for port, value in zip(self.graph.outputs, results, strict=True)
        }
        self.states = {port.name: self.exported(port, state) for port, state in states.items()}

    def exported(self, port: Operand, value: Any) -> Array:
        """A copy that the caller owns. A list's elements are stacked."""
        value = value.array if isinstance(value, State) else value
        if isinstance(value, tuple) and (any(item is None for item in value) or len({n.shape for n in value}) > 1):
            raise E5Error(f"the output {port.name} is a list whose elements are missing or differ in shape")
        dtype = port.type.dtype or ""
        if dtype == "fp16" and not self._rounds:
            dtype = "fp32"
        with np.errstate(all="ignore"):
            return np.array(value, array_type(dtype) if dtype in BITS else None, order="C")

    def reserve(self, *extents: int) -> None:
        """Refuse to go on if an array of this shape would not fit into memory beside the live values."""
        if (size := 4 * math.prod(extents)) + self._live_bytes > self._memory:
            raise LimitError(
                f"it needs {_size_text(size)} more, but there is {size_text(self._memory)} of memory in all"
            )

    def count_iteration(self) -> None:
        self._iterations += 1
        if self._iterations > self._max_iterations:
            raise LimitError(f"the loops have not ended within the limit of {self._max_iterations:,} iterations")

    def run(self, body: Body, inputs: Sequence[Any]) -> Generator[Step, None, list[Any]]:
        """Run a function's or a block's operations, and return what it gives."""
        require(len(inputs) == len(body.inputs), f"a block with {len(inputs)} inputs", len(body.inputs))
        self._keep(body.inputs, inputs)
        for node, dead in body.last_uses.items():
            if node.is_constant:
                continue
            try:
                step = yield from self._step(node)
            except E5Error as error:
                if error.line is None and error.path is None:
                    error.message, error.line = described(node, error.message), node.line or None
                raise
            except (*NUMPY_ERRORS, Undecided) as error:
                reason = "there is not enough memory" if isinstance(error, MemoryError) else str(error)[:200]
                message = described(node, f"it cannot be evaluated with these operands: {reason}")
                raise E5Error(message, line=node.line or None) from error
            self._keep(node.outputs, step.results)
            self._drop(dead)
            yield step
            del step
        results = [_widened(self._value(output)) for output in body.outputs]
        self._drop([*body.inputs, *(output for node in body.nodes for output in node.outputs)])
        return results

    def _keep(self, operands: Sequence[Operand], values: Sequence[Any]) -> None:
        self._values.update(zip(operands, values, strict=True))
        self._live_bytes += sum(map(_bytes, values))

    def _drop(self, operands: Sequence[Operand]) -> None:
        self._live_bytes -= sum(_bytes(self._values.pop(operand, None)) for operand in operands)

    def _value(self, operand: Operand) -> Any:
        return self._values[operand] if operand.constant is None else self.constant(operand)

    def _needed_rows(self, node: Node) -> dict[Operand, Any] | None:
        """The operands for a `gather` of a few rows from a stored table: only those rows, and indices into them."""
        table, indices = node.argument("x"), node.argument("indices")
        if node.kind != "gather" or not table or not indices or table is indices:
            return None
        if not table.constant or is_written(table.constant):
            return None
        validate(table.constant)
        shape, given = extents(table.constant), self._value(indices)
        if self.inference.parameter(node, "axis") not in (0, -len(shape)) or given.dtype.kind not in "iu":
            return None
        rows, places = np.unique(given, return_inverse=True)
        if not 0 < len(rows) < shape[0] // 8 or rows[0] < 0 or rows[-1] >= shape[0]:
            return None
        values = {operand: self._value(operand) for operand in node.inputs if operand is not table}
        part = decompress_rows(table.constant, self._weights, rows.astype(np.intp))
        return values | {table: part, indices: places.reshape(given.shape)}

    def _plan(self, node: Node, values: Mapping[Operand, Any]) -> _Plan:
        """Check an operation's operands. A loop reuses the answer while the shapes and parameters stay the same."""
        given = {operand: _type_of(operand, value) for operand, value in values.items()}
        shapes = [item.shape if known(item.shape) else None for item in given.values()]
        if (plan := self._plans.get(node)) and plan.shapes == shapes:
            return plan
        definition = self._definition(node)
        is_fixed = definition.has_constant_parameters(node)
        if is_fixed and (settled := self.inference.settled(node, dict(zip(given, shapes, strict=True)))):
            bound, types = settled
        else:
            bound = definition.bind(node, given.__getitem__, values.__getitem__)
            types = definition.results(node, bound)
        size = sum(math.prod(item.shape) for item in types if known(item.shape) and known(*item.shape))
        plan = _Plan(shapes, definition, vars(bound), types, size)
        if self._iterations and is_fixed:
            self._plans[node] = plan
        return plan

    def _step(self, node: Node) -> Generator[Step, None, Step]:
        values = self._needed_rows(node) or {operand: self._value(operand) for operand in node.inputs}
        _, definition, bound, types, size = self._plan(node, values)
        assert definition.compute is not None and definition.parameters is not None
        self.reserve(_COPIES, size)
        arguments = {**bound}
        for name, operands in node.arguments.items():
            if operands and (form := definition.parameters[name].form) in TENSOR_FORMS:
                given = [values[item] if form == "Stored" else _widened(values[item]) for item in operands]
                arguments[name] = tuple(given) if form == "Arrays" else given[0]
        special = {name: self if name == "context" else types[0].shape for name in definition.special}
        compute: Callable[..., Any] = functools.partial(definition.compute, **special)
        if node.kind in self._overrides:
            compute = functools.partial(self._overrides[node.kind], compute)
        self.node = node
        with np.errstate(all="ignore"):
            found = compute(**arguments)
        if isinstance(found, Generator):
            found = yield from found
        exact = [
            np.asarray(item) if isinstance(item, np.generic) else item
            for item in (found if isinstance(found, list) else [found])
        ]
        require(len(exact) == len(node.outputs), f"{len(exact)} outputs to be declared", len(node.outputs))
        with np.errstate(all="ignore"):
            results = [
                conform(
                    value,
                    output.type.dtype,
                    self._rounds and not (definition.selects and of.dtype == "fp16"),
                    not node.blocks and _is_new(value, values.values()),
                )
                for value, output, of in zip(exact, node.outputs, types, strict=True)
            ]
        return Step(node, arguments, exact, results)


def _size_text(size: int) -> str:
    return size_text(size) if size < 10**18 else "over a million TB"


def _is_new(result: Any, operands: Iterable[Any]) -> bool:
    """Whether a result is an array of its own, and not a view of an operand, a list's element or a state."""
    return isinstance(result, np.ndarray) and all(
        isinstance(item, np.ndarray) and not np.may_share_memory(result, item) for item in operands
    )


def _widened(value: Any) -> Any:
    return widen(value) if isinstance(value, np.ndarray) else value


def _type_of(operand: Operand, value: Any) -> Tensor:
    array = value.array if isinstance(value, State) else value
    return Tensor(operand.type.dtype, array.shape if isinstance(array, np.ndarray) else UNKNOWN)


def _bytes(value: Any) -> int:
    if isinstance(value, tuple):  # A list's elements have one shape, so the last one stands for all.
        return len(value) * _bytes(value[-1]) if value else 0
    return value.nbytes if isinstance(value, np.ndarray) else 0
