"""Holds an HWX's tasks against its source's operations, and its weights against the source's.

The compiler may fuse, split or rewrite an operation, so no outcome here fails a file.
"""

from __future__ import annotations

import math
from collections import defaultdict, deque
from collections.abc import Hashable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING

from e5tools.core.errors import E5Error

if TYPE_CHECKING:
    from e5tools.commands.correlate.operations import Reader, StatedOperation
    from e5tools.hwx.dataflow import Step
    from e5tools.hwx.operations import Operation
    from e5tools.kinds.stored import StoredTensor


@dataclass(frozen=True)
class OperationMatch:
    name: str | None
    """The source's; None for a task that no operation accounts for."""
    kind: str
    status: str
    """`match`, `differs`, `missing` (no task does it) or `undecided`; for a task alone, `copy` or `extra`."""
    tasks: tuple[int, ...] = ()
    descriptions: tuple[str, ...] = ()
    notes: tuple[str, ...] = ()


@dataclass(frozen=True)
class WeightMatch:
    name: str
    """As `weights` lists it."""
    source_name: str | None
    status: str
    """`match` (bit for bit, as fp16), `differs` or `undecided`."""
    note: str | None = None


def _parts(operation: Operation) -> Iterator[str]:
    """All that a task does, by the names in `StatedOperation.becomes`."""
    yield from ("mul", "add") if operation.kind == "linear_activation" else (operation.kind,)
    yield from ("mul",) * (operation.scale is not None and operation.kind not in ("mul", "linear_activation"))
    yield from ("bias",) * bool(operation.bias)
    yield from ("relu",) * ("input_relu=1" in operation.unexplained)
    yield from filter(None, [operation.activation])


def _elements(operation: Operation) -> int:
    return math.prod(extent or 0 for extent in operation.output_shape)


def _channels(operation: Operation) -> int:
    return operation.output_shape[-1 if operation.transposed else 1] or 0


class _Pool:
    """The parts of tasks that no operation has taken yet, in order."""

    def __init__(self, steps: Mapping[int, Step]) -> None:
        self._steps = steps
        self.taken: set[tuple[str, int]] = set()
        self._queues: dict[Hashable, deque[int]] = defaultdict(deque)
        for index, step in steps.items():
            for part in _parts(step.operation):
                self._queues[part].append(index)
                self._queues[part, _elements(step.operation)].append(index)

    def _next(self, part: str, key: Hashable) -> int | None:
        queue = self._queues[key]
        while queue and (part, queue[0]) in self.taken:
            queue.popleft()
        return queue[0] if queue else None

    def take(self, stated: StatedOperation, *, exact: bool) -> list[int]:
        """One task with a result of the stated size; or else the next, with those that complete it."""
        for part in stated.becomes:
            tasks: list[int] = []
            left = stated.elements or 0
            while (index := self._next(part, (part, stated.elements) if exact else part)) is not None:
                operation = self._steps[index].operation
                if tasks and not 0 < _elements(operation) <= left:
                    break
                tasks.append(index)
                left -= _elements(operation)
                self.taken |= {(part, index), ("bias" if _has_bias(stated) else part, index)}
            if tasks:
                return tasks
        return []


def _has_bias(stated: StatedOperation) -> bool:
    return "conv" in stated.becomes and ("bias" in stated.arrays or "bias" in stated.traits)


def match_tasks(
    steps: Mapping[int, Step], stated: Sequence[StatedOperation], tensors: Mapping[str, StoredTensor]
) -> tuple[list[OperationMatch], list[WeightMatch]]:
    """`steps` are those of one procedure, by the index of their task."""
    pool = _Pool(steps)
    found = [pool.take(operation, exact=True) for operation in stated]
    found = [tasks or pool.take(operation, exact=False) for operation, tasks in zip(stated, found, strict=True)]
    used = {index for _, index in pool.taken}
    has_unknown = any(step.operation.kind == "unknown" for step in steps.values())
    operations = [_judge(operation, tasks, steps, has_unknown) for operation, tasks in zip(stated, found, strict=True)]
    for index, step in steps.items():
        parts = [part for part in _parts(step.operation) if part != "copy" and (part, index) not in pool.taken]
        if parts or index not in used:
            status = "undecided" if "unknown" in parts else "extra" if parts else "copy"
            operations.append(OperationMatch(None, ", ".join(parts) or "copy", status, (index,), (step.description,)))
    weights: dict[str, WeightMatch] = {}
    for operation, tasks in zip(stated, found, strict=True):
        for role, (name, read) in operation.arrays.items():
            own = [tensor for index in tasks if (tensor := tensors.get(f"task{index}.{role}"))]
            weights |= {match.name: match for match in _compare(own, name, read, operation.elements is None)}
    for name, tensor in tensors.items():
        weights.setdefault(
            name, WeightMatch(name, None, "undecided", tensor.note or "no constant of the source is tied to it")
        )
    return operations, list(weights.values())


def _judge(stated: StatedOperation, tasks: list[int], steps: Mapping[int, Step], has_unknown: bool) -> OperationMatch:
    if not tasks:
        why = "how it is compiled is not known" if not stated.becomes else "an unknown task may do it" * has_unknown
        return OperationMatch(stated.name, stated.kind, "undecided" if why else "missing", notes=(why,) * bool(why))
    own = [steps[index].operation for index in tasks]
    notes = [
        f"its {key} is {_shown(getattr(operation, key))}, but the source says {_shown(wanted)}"
        for operation in own
        for key, wanted in stated.traits.items()
        if getattr(operation, key) != wanted
    ]
    for operation in own:
        scalar = {"add": operation.offset, "mul": operation.scale}.get(operation.kind)
        # The task holds it as fp16.
        if scalar and stated.scalar is not None and not math.isclose(scalar, stated.scalar, rel_tol=1e-3, abs_tol=6e-8):
            notes.append(f"its constant is {scalar:g}, but the source says {stated.scalar:g}")
    if stated.channels and len(own) == 1 and _channels(own[0]) != stated.channels:
        notes.append(f"it has {_channels(own[0])} output channels, but the source says {stated.channels}")
    elif stated.elements and all(map(_elements, own)) and (elements := sum(map(_elements, own))) != stated.elements:
        notes.append(f"its result has {elements:,} elements, but the source's has {stated.elements:,}")
    status = "differs" if notes else "match"
    if not notes and "table" in stated.becomes and own[0].activation == "table":
        status, notes = "undecided", ["the task has a table, whose function is not known"]
    descriptions = tuple(steps[index].description for index in tasks)
    return OperationMatch(stated.name, stated.kind, status, tuple(tasks), descriptions, tuple(dict.fromkeys(notes)))


def _shown(value: object) -> str:
    return "x".join(map(str, value)) if isinstance(value, tuple) else str(value).lower()


def _compare(own: Sequence[StoredTensor], name: str, read: Reader, open_ended: bool) -> Iterator[WeightMatch]:
    """Tasks take the source's output channels in turn, or each takes them all."""
    if not own:
        return
    import numpy as np

    try:
        with np.errstate(over="ignore"):
            count = sum(math.prod(extent or 0 for extent in tensor.shape) for tensor in own)
            source = read().ravel()[: count if open_ended else None].astype("<f2").view("<u2")
    except E5Error as error:
        yield from (
            WeightMatch(tensor.name, name, "undecided", f"the source's cannot be read: {error.detail}")
            for tensor in own
        )
        return
    at = 0
    for tensor in own:
        ours = tensor.read().ravel().view("<u2")
        theirs, at = source[at : at + ours.size], (at + ours.size) % max(source.size, 1)
        if theirs.size != ours.size or (len(own) == 1 and source.size != ours.size):
            yield WeightMatch(
                tensor.name, name, "differs", f"it has {ours.size:,} values, and the source {source.size:,}"
            )
            continue
        # A sparse kernel leaves out zeros of either sign.
        wrong = np.count_nonzero((ours != theirs) & (((ours | theirs) & 0x7FFF != 0) | (tensor.encoding != "sparse")))
        note = f"{wrong:,} of {ours.size:,} values differ" if wrong else None
        yield WeightMatch(tensor.name, name, "differs" if wrong else "match", note)
