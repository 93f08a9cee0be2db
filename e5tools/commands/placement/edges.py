"""Tells a model's edge, where operations may leave the Neural Engine harmlessly, from a split in its middle.

The body of a function is its convolutions and matrix products, or all its arithmetic if it has none. An operation
off the Neural Engine is in the middle if data flows to it from a part of the body that is on the Neural Engine, and
from it to another such part. The order in which the operations are written plays no part.
"""

from __future__ import annotations

from collections.abc import Sequence
from typing import NamedTuple

from e5tools.commands.placement.result import CHEAPER, CONVERSION, ELSEWHERE, ON_ANE, PlacedOperation, Split
from e5tools.commands.placement.rules import limits

# The roles that an operation may have at the edge.
CAST = "cast"
INTEGERS = "integer or mask preparation"
LOOKUP = "embedding lookup"
SCALING = "scaling of an image"
MOVE = "reshaping or slicing"
HEAD = "classifier's head"
CONSTANT = "computed from constants"
SMALL = "too small to be worth moving"
LIGHT = "light work, perhaps on indices or masks"  # A plan without its model has no types that would tell.

_SMALL = 0.01
"""The share of the body's work that may stay on the CPU at the edge. Healthy models are reported to leave 0.1%."""
_SMALL_COST = 10
"""The percentage of a plan's cost that may stay there, counting the light operations around the body too."""


class Link(NamedTuple):
    """A value that an operation takes from an earlier one."""

    source: int
    """The index of the operation that makes it."""
    value: str
    size: int | None
    """Its size in bytes, if its shape is known."""


class Work(NamedTuple):
    """What an operation takes and does, wherever it runs."""

    links: tuple[Link, ...]
    role: str | None = None
    """The role that it would have at the edge. It is None for arithmetic on the model's data."""
    is_product: bool = False
    """Whether it is a convolution or a matrix product, or may hold some."""
    doubt: str | None = None
    """Why it cannot be told whether it is harmless off the Neural Engine, if the file shows too little for that."""


def role_of_kind(kind: str) -> str | None:
    """The role that an operation has at the edge by its kind alone."""
    kinds = limits().kinds
    roles = (
        (kinds.casts, CAST),
        (kinds.lookups, LOOKUP),
        (kinds.head, HEAD),
        (kinds.logic, INTEGERS),
        (kinds.moves, MOVE),
    )
    return next((role for members, role in roles if kind in members), None)


def find_edges(
    operations: Sequence[PlacedOperation], work: Sequence[Work], fractions: Sequence[float]
) -> tuple[dict[int, str], list[Split]]:
    """The role of each operation that is off the Neural Engine at the edge, by its index, and the splits."""
    body = _body(operations, work)
    on_ane = {index for index in body if not operations[index].is_off}
    follows, precedes = _downstream(on_ane, work), _upstream(on_ane, work)
    off = [index for index, operation in enumerate(operations) if operation.is_off]
    middle = [index for index in off if index in follows and index in precedes]
    if not body and not any(operation.status == ON_ANE for operation in operations):
        return {}, []  # Lookups or integer arithmetic are all that this function does, so they are not its edge.
    outside = [index for index in off if index not in follows or index not in precedes]
    before_body = _upstream(body, work)
    # If the whole body is off the Neural Engine, what lies between its parts is off with it, and at no edge.
    inside = set() if on_ane else before_body & _downstream(body, work)
    roles = {index: role for index in outside if (role := work[index].role) and index not in inside}
    roles = {index: role for index, role in roles.items() if role != HEAD or index not in before_body}
    # The compiler keeps a few light operations beside those that must run on the CPU, to save a switch.
    spared = [index for index in outside if index not in roles and _may_be_small(operations[index], work[index])]
    share = sum(fractions[index] for index in spared if index in body)
    if on_ane and share <= _SMALL and sum(operations[index].cost_percent or 0 for index in spared) <= _SMALL_COST:
        roles |= dict.fromkeys(spared, SMALL)
    return roles, _splits(middle, operations, work)


def _may_be_small(operation: PlacedOperation, work: Work) -> bool:
    """Whether the compiler may have left an operation on the CPU for its size.

    Where a plan does not say that the compiler had the choice, we take it so unless a rule of ours refuses.
    """
    if work.is_product and operation.flops is None and not operation.cost_percent:
        return False  # Nothing shows how large it is.
    is_unexplained = operation.status == ELSEWHERE and operation.cost_percent is not None
    return operation.status == CHEAPER or (is_unexplained and not operation.rule)


def _body(operations: Sequence[PlacedOperation], work: Sequence[Work]) -> set[int]:
    plain = {index for index, item in enumerate(work) if not item.role and operations[index].status != CONVERSION}
    return {index for index in plain if work[index].is_product} or plain


def _downstream(starts: set[int], work: Sequence[Work]) -> set[int]:
    """The operations whose inputs depend on one of `starts`."""
    found: set[int] = set()
    for index, item in enumerate(work):
        if any(link.source in starts or link.source in found for link in item.links):
            found.add(index)
    return found


def _upstream(ends: set[int], work: Sequence[Work]) -> set[int]:
    """The operations on which the inputs of one of `ends` depend."""
    found: set[int] = set()
    for index in reversed(range(len(work))):
        if index in ends or index in found:
            found.update(link.source for link in work[index].links)
    return found


def _splits(middle: Sequence[int], operations: Sequence[PlacedOperation], work: Sequence[Work]) -> list[Split]:
    """Group the operations in the middle that are connected to each other. Each group is one split."""
    users: dict[int, list[tuple[int, Link]]] = {}
    for index, item in enumerate(work if middle else ()):
        for link in item.links:
            users.setdefault(link.source, []).append((index, link))
    splits, left = [], set(middle)
    for start in middle:
        members = [start] if start in left else []
        left.discard(start)
        for index in members:  # The list grows while it is walked.
            neighbours = {*(link.source for link in work[index].links), *(user for user, _ in users.get(index, ()))}
            members += neighbours & left
            left -= neighbours
        if members:
            out = {link for index in members for link in work[index].links if not operations[link.source].is_off}
            back = {use for index in members for use in users.get(index, ()) if not operations[use[0]].is_off}
            after = operations[max(link.source for link in out)].name if out else None
            before = operations[min(user for user, _ in back)].name if back else None
            splits.append(Split(tuple(sorted(members)), after, before, _size(out), _size({link for _, link in back})))
    return splits


def _size(links: set[Link]) -> int | None:
    sizes = [link.size for link in links]
    return None if None in sizes else sum(filter(None, sizes))
