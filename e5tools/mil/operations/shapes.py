"""The types and the checks with which the type rules of operations are written."""

from __future__ import annotations

from collections.abc import Collection, Iterable, Sequence
from itertools import zip_longest
from typing import Any, NamedTuple, NoReturn

from e5tools.core.errors import FormatError
from e5tools.core.text import shape_text

Ints = tuple[int, ...]


class Undecided(Exception):
    """A type rule needed a number or a word that is not known before the program runs."""


class _Unknown:
    """Arithmetic on an unknown gives an unknown, and any decision about one raises `Undecided`.

    So a rule can be written as if everything were known, and still never guesses.
    """

    def _stay(self, *_: object) -> _Unknown:
        return self

    def _give_up(self, *_: object) -> NoReturn:
        raise Undecided

    __add__ = __radd__ = __sub__ = __rsub__ = __mul__ = __rmul__ = __neg__ = __floor__ = __ceil__ = _stay
    __floordiv__ = __rfloordiv__ = __truediv__ = __rtruediv__ = __mod__ = __rmod__ = _stay
    __bool__ = __index__ = __float__ = __iter__ = __len__ = __getitem__ = __hash__ = __getattr__ = _give_up
    __eq__ = __ne__ = __lt__ = __le__ = __gt__ = __ge__ = _give_up


UNKNOWN: Any = _Unknown()


class Tensor(NamedTuple):
    """The type of an operand or a result, as a rule sees it. An extent, or the whole shape, may be `UNKNOWN`."""

    dtype: str | None
    shape: Ints
    value: Any = None
    """The array, where a rule knows the result itself."""

    def shaped(self, *extents: int) -> Tensor:
        """The same element type in another shape."""
        return Tensor(self.dtype, extents)

    def along(self, axis: int, *extents: int) -> Tensor:
        """The same type with one axis replaced by any number of others."""
        at = axis_of(axis, len(self.shape))
        return self.shaped(*self.shape[:at], *extents, *self.shape[at + 1 :])

    def __str__(self) -> str:
        return text(self.shape)


def known(*items: object) -> bool:
    for item in items:  # noqa: SIM110 - this runs for every extent, and a generator would take three times as long
        if item is UNKNOWN:
            return False
    return True


def text(extents: Iterable[int]) -> str:
    return shape_text(extent if known(extent) else None for extent in extents)


def require(condition: object, expected: str, found: object) -> None:
    """Refuse operands that do not suit the operation."""
    if not condition:
        raise FormatError(f"expected {expected}, found {text(found) if type(found) is tuple else found}")


def one_of(parameter: str, word: str, choices: Collection[str]) -> None:
    if known(word):
        require(word in choices, f"`{parameter}` to be one of {', '.join(choices)}", repr(word[:40]))


def at_least(least: int, parameter: str, *numbers: int) -> None:
    for number in numbers:
        require(not known(number) or number >= least, f"`{parameter}` to be at least {least}", number)


def has_length(length: int, **parameters: Sequence[object] | None) -> None:
    for parameter, items in parameters.items():
        if items is not None and len(items) != length:
            require(False, f"`{parameter}` to have {length} items", len(items))


def has_rank(parameter: str, tensor: Tensor, least: int, most: int | None = None) -> None:
    ranks = f"{least} or more" if most is None else least if least == most else f"{least} to {most}"
    require(least <= len(tensor.shape) <= (most or len(tensor.shape)), f"`{parameter}` to have {ranks} axes", tensor)


def agree(first: Sequence[int], second: Sequence[int]) -> bool:
    """Whether two shapes can be equal."""
    return len(first) == len(second) and all(
        a is UNKNOWN or b is UNKNOWN or a == b for a, b in zip(first, second, strict=True)
    )


def has_shape(shape: Ints, **parameters: Tensor | None) -> None:
    for parameter, tensor in parameters.items():
        if tensor is not None and not agree(tensor.shape, shape):
            require(False, f"`{parameter}` to have the shape {text(shape)}", tensor)


def divided(extent: int, parts: int, what: str) -> int:
    """An extent divided by a number of parts, which must leave no remainder."""
    if known(extent, parts):
        require(parts > 0 and extent % parts == 0, f"{what} to be a multiple of {parts}", extent)
    return extent // parts


def axis_of(axis: int, rank: int) -> int:
    """An axis counted from the front."""
    require(-rank <= axis < rank, f"one of {rank} axes", f"axis {axis}")
    return axis % rank


def axes_of(axes: Ints | None, rank: int) -> Ints:
    """Axes counted from the front, or all of them if none are given."""
    return tuple(range(rank)) if axes is None else tuple(axis_of(axis, rank) for axis in axes)


def broadcast(*shapes: Ints) -> Ints:
    result = []
    for extents in zip_longest(*map(reversed, shapes), fillvalue=1):
        stated = {extent for extent in extents if extent is not UNKNOWN} - {1}
        if len(stated) > 1:
            require(False, "shapes that broadcast", " and ".join(map(text, shapes)))
        result.append(stated.pop() if stated else 1 if known(*extents) else UNKNOWN)
    return tuple(reversed(result))


def like_x(a: Any) -> Tensor:
    """The rule of an operation whose result has the type of its operand `x`."""
    return Tensor(a.x.dtype, a.x.shape)
