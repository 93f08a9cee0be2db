"""Where an HWX stores a field, for `patch`."""

from __future__ import annotations

import re
from collections.abc import Iterator

from e5tools.hwx.program import HwxProgram, Task
from e5tools.hwx.reader import element_types
from e5tools.hwx.regions import writes_of
from e5tools.hwx.registers import UNNAMED, unnamed_register
from e5tools.kinds.facts import Fact
from e5tools.kinds.scalars import FLOAT_BITS, UNSIGNED, Scalar

_OF_A_TASK = re.compile(r"tasks\[([0-9]{1,9})\]\.(.+)")


def hwx_scalar(program: HwxProgram, field: str, fact: Fact | None) -> Scalar | None:
    in_task = _OF_A_TASK.fullmatch(field)
    if in_task and int(in_task[1]) < len(program.tasks):
        for name, scalar in _scalars(program.tasks[int(in_task[1])]):
            if name == in_task[2]:
                return scalar
    if fact is None or fact.offset is None:
        return None
    if field.endswith(".dtype"):
        return Scalar(
            fact.offset, fact.size, names={name: code for code, name in element_types(program.symbols).items()}
        )
    return Scalar(fact.offset, fact.size) if isinstance(fact.value, int) else None


def _scalars(task: Task) -> Iterator[tuple[str, Scalar]]:
    """Each bit field of a task, and each whole word under its register's name and under its address."""
    for at, address, _, again in writes_of(task):
        if register := task.procedure.registers.at.get(address):
            for field in register.fields:
                names = {label: value for value, label in (field.enum or {}).items()}
                form = FLOAT_BITS if field.type else UNSIGNED
                yield field.name + again, Scalar(at, 4, form, names, field.low, field.mask >> field.low)
            if register.unnamed:
                yield f"{register.name}.{UNNAMED}{again}", Scalar(at, 4, mask=register.unnamed)
            yield register.name + again, Scalar(at, 4)
        yield unnamed_register(address) + again, Scalar(at, 4)
