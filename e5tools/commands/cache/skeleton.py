"""The bytes of an E5 that decide whether it loads, and which functions, operations and companions it has.

A large cache is mostly a few models, compiled again and again. A file that agrees with one that has loaded in
every such byte needs no decoding. It can differ only in its chip, its tensors' shapes, strides and sizes, the
text of its build-info values, and bytes that the reader never looks at.
"""

from __future__ import annotations

from collections.abc import Container

from e5tools.e5.records import Decoded, table, tables
from e5tools.flatbuffer.decode import Values, i32_at, u32_at


class Skeleton:
    """Of a file that has loaded. Its positions must be its own: no record may come from a memo."""

    def __init__(self, decoded: Decoded) -> None:
        self._data = decoded.data
        self._mask = bytearray(len(decoded.data))
        self._values: dict[str, tuple[int, int]] = {}
        """Where the value of each build-info key starts and ends."""
        self._keep_outer_tables(decoded)
        self._keep_records(decoded)
        if decoded.doubts:  # What failed to decode has left no trace of the bytes that were read for it.
            self._keep(0, len(decoded.data))
        self._bits = int.from_bytes(self._mask)
        self._kept = int.from_bytes(decoded.data) & self._bits
        header = decoded.root["header"]
        slot = next((slot for slot in header.plan.slots if slot.key == "platform"), None)
        self._platform = slice(header.at + slot.offset, header.at + slot.offset + slot.width) if slot else slice(0)

    def fits(self, file: int) -> bool:
        """`file` is `int.from_bytes` of a file of the same length."""
        return file & self._bits == self._kept

    def platform(self, data: bytes) -> int:
        return int.from_bytes(data[self._platform], "little")

    def build_info(self, data: bytes) -> dict[str, str]:
        return {key: data[start:end].decode("utf-8", "surrogateescape") for key, (start, end) in self._values.items()}

    def _keep(self, start: int, size: int) -> None:
        self._mask[start : start + size] = b"\xff" * size

    def _keep_outer_tables(self, decoded: Decoded) -> None:
        self._keep(0, 4)
        operands = {id(decoded.symbols[at]) for at, record in decoded.records.items() if record.role == "operand"}
        free = {
            id(decoded.root["header"]): ("platform",),
            **dict.fromkeys(map(id, decoded.sections), ("size",)),
            **dict.fromkeys(map(id, tables(decoded.root.get("section_data"))), ("bytes",)),
            **dict.fromkeys(operands, ("offset",)),
        }
        pending = [decoded.root]
        while pending:
            values = pending.pop()
            pending += self._keep_table(values, free.get(id(values), ()))

    def _keep_records(self, decoded: Decoded) -> None:
        data = self._data
        for start, root, role in decoded.records.values():
            if role not in ("operand", "build_info"):
                self._keep(start, 4 + u32_at(data, start)[0])
                continue
            self._keep(start, 8)
            pending = [table(root)]
            while pending:
                pending += self._keep_table(pending.pop(), ("value", "shape", "strides", "size"))
            for entry in tables(table(root).get("entries")) if role == "build_info" else ():
                at = self._target(entry.position("value")) if entry.get("value") is not None else None
                span = (0, 0) if at is None else (at + 4, at + 4 + u32_at(data, at)[0])
                self._values.setdefault(entry.get("key") or "", span)

    def _target(self, pointer: int) -> int:
        offset: int = u32_at(self._data, pointer)[0]
        return pointer + offset

    def _keep_table(self, values: Values, free: Container[str]) -> list[Values]:
        """Keep all that was read for a table, but the content of its `free` fields. Return the tables below it."""
        data, at = self._data, values.at
        vtable = at - i32_at(data, at)[0]
        self._keep(at, 4)
        self._keep(vtable, data[vtable] + (data[vtable + 1] << 8))
        for slot in values.plan.slots:
            if slot.key not in free:
                self._keep(at + slot.offset, slot.width)
        below: list[Values] = []
        for key, offset, kind, argument, field in values.plan.pointers:
            self._keep(at + offset, 4)
            if type(values[key]) is Values:
                below.append(values[key])
            elif kind in ("string", "bytes", "scalars", "tables") and values[key] is not None:
                start = self._target(at + offset)
                width = argument[1] if kind == "scalars" else 4 if kind == "tables" else 1
                size = u32_at(data, start)[0] * width
                self._keep(start, 4 if key in free else 4 + size)
                if kind == "string":
                    self._keep(start + 4 + size, 1)
                elif kind == "tables":
                    below += values[key]
            elif kind != "union" and field.type.kind != "struct":  # a type that E5's schema has not had so far
                self._keep(0, len(data))
        return below
