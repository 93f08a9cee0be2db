"""What a task's kernel DMA reads: each core's share of the weights, and the activation table."""

from __future__ import annotations

import hashlib
from typing import NamedTuple

from e5tools.hwx.model import Task
from e5tools.hwx.registers import Values
from e5tools.hwx.scope import CONSTANTS_SLOT
from e5tools.hwx.tasks import slot_of_register

TABLE_SIZE = 128
_CORES = 16


class Share(NamedTuple):
    core: int
    offset: int
    """In the kernel's slot."""
    size: int


def shares_of(values: Values) -> list[Share]:
    if not values.get("kernel_dma_enable"):
        return []
    base = values.get("kernel_base") or 0
    return [
        Share(core, base + (values.get(f"kernel_offset[{core}]") or 0), values.get(f"kernel_size[{core}]") or 0)
        for core in range(_CORES)
        if values.get(f"kernel_enable[{core}]")
    ]


def kernel_slot(task: Task, base: str = "kernel_base") -> int:
    """Weights that are computed at run time lie in another slot than the constants'."""
    if task._scope.generation.chained:
        return task.header[9] & 0x1F if task.header[9] & 0x20 else CONSTANTS_SLOT
    return slot_of_register(task.packets, task._scope, base) or CONSTANTS_SLOT


def stored_bytes(task: Task, slot: int, offset: int, size: int) -> range | None:
    """Where the file holds these bytes of a slot. None unless it holds them all."""
    found = task._scope.stored.get(slot, range(0))[offset : offset + size]
    return found if len(found) == size else None


def table_in_shares(values: Values) -> bool:
    """Whether each share starts with the activation table."""
    return values.label("nonlinear_mode") == "table" and not values.get("table_enable")


def table_place(task: Task, values: Values) -> range | None:
    if table_in_shares(values):
        shares = shares_of(values)
        return stored_bytes(task, kernel_slot(task), shares[0].offset, TABLE_SIZE) if shares else None
    # For a program's second table, mil-hwx-compiler found the same offset in both registers.
    offset = values.get("table_base") or values.get("table_offset") or 0
    return stored_bytes(task, kernel_slot(task, "table_base"), offset, TABLE_SIZE)


def table_name(task: Task, values: Values) -> str:
    """Sigmoid and tanh have the same registers, and differ only in their table."""
    place = table_place(task, values)
    digest = hashlib.sha256(task._scope.data[place.start : place.stop]).hexdigest() if place else ""
    return next((name for name, start in values.registers.tables.items() if digest.startswith(start)), "table")
