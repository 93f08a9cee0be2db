"""How an operation is defined: a numpy function, registered together with the rule for its result's type.

    def _tile(a):
        return a.x.shaped(*map(mul, a.x.shape, a.reps))

    @operation(_tile)
    def tile(x: Array, reps: Ints) -> Array:
        return np.tile(x, reps)

The function's signature is the operation's. A parameter without a default is required. Its annotation says
what it gets:

| Annotation                    | The function gets                                    | The rule gets, as `a.NAME`  |
|-------------------------------|------------------------------------------------------|-----------------------------|
| `Array`, `Arrays`             | one array or a tuple of them, with fp16 as float32   | a `Tensor`, or a tuple      |
| `Stored`                      | an array that may still be float16, to widen in part | a `Tensor`                  |
| `int`, `float`, `bool`, `str` | that value                                           | the same, or `UNKNOWN`      |
| `Ints`                        | a flat tuple of integers or booleans                 | the same, or `UNKNOWN`      |
| `Any`                         | a list or a state                                    | a `Tensor`                  |

Two names are special: `extents` gets the shape that the rule gave for the first result, and `context` gets the
`Context`. The rule runs before the function and refuses operands that do not fit. The function never changes its
operands.
"""

from __future__ import annotations

import functools
import inspect
from collections.abc import Callable, Generator, Mapping, Sequence
from dataclasses import dataclass
from types import SimpleNamespace
from typing import Any, NamedTuple, Protocol, TypeVar

import numpy as np

from e5tools.core.errors import E5Error
from e5tools.mil.arrays import Array
from e5tools.mil.graph import Body, Node, Operand
from e5tools.mil.operations.shapes import UNKNOWN, Tensor, require

Arrays = tuple[Array, ...]
Stored = Array
Rule = Callable[[Any], Tensor | list[Tensor]]
F = TypeVar("F", bound=Callable[..., Any])

REQUIRED = inspect.Parameter.empty
TENSOR_FORMS = ("Array", "Stored", "Any", "Arrays")
_SCALARS: dict[str, Callable[[Any], Any]] = {"int": int, "float": float, "bool": bool, "str": str}
_SPECIAL = ("extents", "context")
_MOST_INTS = 4096


class Context(Protocol):
    """What an operation may ask of the evaluation that runs it."""

    node: Node
    multiply: Callable[[Array, Array], Array]
    """The matrix product, which broadcasts as `np.matmul` does. Every sum of products goes through it."""
    random: np.random.Generator

    def reserve(self, *extents: int) -> None:
        """Refuse to go on if a temporary array of this shape would not fit in memory."""

    def count_iteration(self) -> None:
        """Refuse to go on if loops have run too often."""

    def run(self, body: Body, inputs: Sequence[Any]) -> Generator[Any, None, list[Any]]:
        """Run a block, for use with `yield from`."""


class Parameter(NamedTuple):
    form: str
    """Its annotation, without `| None`."""
    default: Any

    def convert(self, name: str, values: Sequence[Array]) -> Any:
        """The Python value of a parameter that is not a tensor."""
        size = sum(value.size for value in values)
        if size > _MOST_INTS if self.form == "Ints" else size != 1:
            require(False, f"`{name}` to be {_WORDS[self.form]}", f"{size:,} values")
        items = [item for value in values for item in value.reshape(-1).tolist()]
        for item in items:
            fits = isinstance(item, str) if self.form == "str" else not isinstance(item, str)
            if fits and self.form in ("int", "Ints"):
                fits = float(item).is_integer()
            if not fits:
                require(False, f"`{name}` to be {_WORDS[self.form]}", repr(item)[:40])
        return tuple(map(int, items)) if self.form == "Ints" else _SCALARS[self.form](items[0])


_WORDS = {"Ints": "a few integers", "int": "an integer", "float": "a number", "bool": "a boolean", "str": "a string"}


@dataclass(frozen=True)
class Definition:
    kind: str
    since: int = 15
    """The first opset that has this form of the operation."""
    compute: Callable[..., Any] | None = None
    """None for an operation that is known only by name, and for constants, which `compression.decompress` reads."""
    rule: Rule | None = None
    parameters: Mapping[str, Parameter] | None = None
    special: tuple[str, ...] = ()
    flops: Callable[[Any, Tensor], int] | None = None
    """The cost of its sums of products, two for each multiply-add, from the rule's arguments and the first result."""
    selects: bool = False
    """Whether its results are only elements of its operands, so that they need no rounding."""
    one_type: tuple[str, ...] = ()
    """The parameters whose operands must share their element type."""
    loader_needs: tuple[str, ...] = ()
    """The parameters that have a default in coremltools, but that Apple's loader is known to insist on."""

    def missing(self, node: Node) -> list[str]:
        parameters = (self.parameters or {}).items()
        return [name for name, item in parameters if item.default is REQUIRED and not node.arguments.get(name)]

    def has_constant_parameters(self, node: Node) -> bool:
        """Whether its results' types depend only on the types of its operands."""
        plain = (name for name, item in (self.parameters or {}).items() if item.form not in TENSOR_FORMS)
        return all(operand.constant is not None for name in plain for operand in node.arguments.get(name, ()))

    def bind(self, node: Node, type_of: Callable[[Operand], Tensor], value_of: Callable[[Operand], Any]) -> Any:
        """The arguments as the rule takes them, with defaults. `value_of` gives None for a value that is not known."""
        assert self.parameters is not None
        if extra := node.arguments.keys() - self.parameters.keys():
            raise E5Error(f"it has the parameter `{min(extra)}`, whose meaning is not known")
        bound = {}
        for name, parameter in self.parameters.items():
            if not (operands := node.arguments.get(name)):
                bound[name] = parameter.default
            elif parameter.form == "Arrays":
                bound[name] = tuple(map(type_of, operands))
            elif parameter.form in TENSOR_FORMS:
                require(len(operands) == 1, f"one operand for `{name}`", len(operands))
                bound[name] = type_of(operands[0])
            elif all(value_of(operand) is not None for operand in operands):
                bound[name] = parameter.convert(name, [*map(value_of, operands)])
            else:
                shape = type_of(operands[0]).shape
                is_vector = parameter.form == "Ints" and len(operands) == 1 and shape is not UNKNOWN and len(shape) == 1
                has_length = is_vector and shape[0] is not UNKNOWN and shape[0] <= _MOST_INTS
                bound[name] = (UNKNOWN,) * shape[0] if has_length else UNKNOWN
        return SimpleNamespace(**bound)

    def results(self, node: Node, arguments: Any) -> list[Tensor]:
        """The types of the results. Raises `FormatError` for operands that do not fit, and may raise `Undecided`."""
        if self.rule is None:
            return [Tensor(None, UNKNOWN)] * len(node.outputs)
        found = self.rule(arguments)
        results = [found] if isinstance(found, Tensor) else found
        require(len(results) == len(node.outputs), f"{len(results)} outputs to be declared", len(node.outputs))
        for result in results:
            if result.shape is not UNKNOWN and any(extent is not UNKNOWN and extent < 0 for extent in result.shape):
                require(False, "a result without a negative extent", result)
        return results


DEFINITIONS: dict[str, list[Definition]] = {}
"""The forms of each kind of operation, the oldest first."""


def definition_of(node: Node) -> Definition | None:
    """The form that the operation's opset has, or else its oldest one. None for an unknown kind."""
    return _form(node.kind, node.opset)


@functools.lru_cache(maxsize=1024)
def _form(kind: str, opset: int) -> Definition | None:
    forms = DEFINITIONS.get(kind)
    return next((form for form in reversed(forms) if form.since <= opset), forms[0]) if forms else None


def operation(rule: Rule | None, *kinds: str, **facts: Any) -> Callable[[F], F]:
    """Register a function under the given kinds, or under its own name. `facts` are fields of `Definition`."""

    def register(compute: F) -> F:
        signature = inspect.signature(compute).parameters
        parameters = {
            name: Parameter(item.annotation.removesuffix(" | None"), item.default)
            for name, item in signature.items()
            if name not in _SPECIAL
        }
        special = tuple(name for name in _SPECIAL if name in signature)
        for kind in kinds or [compute.__name__]:
            form = Definition(kind, compute=compute, rule=rule, parameters=parameters, special=special, **facts)
            DEFINITIONS.setdefault(kind, []).append(form)
        return compute

    return register


def by_name(*kinds: str) -> None:
    """Register kinds that exist, but that no function here computes."""
    DEFINITIONS.update((kind, [Definition(kind)]) for kind in kinds)
