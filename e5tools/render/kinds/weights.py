"""A weight file for `inspect`."""

from __future__ import annotations

from collections.abc import Iterator

from e5tools.render.kinds import SHOWN_ROWS, KindView, fact_lines
from e5tools.render.marks import first_rows
from e5tools.render.terminal import Line
from e5tools.store.kinds.weights import WeightsFile


class View(KindView[WeightsFile]):
    label = "weight file"

    def body(self) -> Iterator[Line]:
        file = self.file.program
        yield from fact_lines(version=str(file.version), records=f"{len(file.records):,}")
        rows = [
            [str(item.offset), item.dtype or f"unknown ({item.type_code})", f"{item.size:,}"] for item in file.records
        ]
        yield from first_rows(rows, SHOWN_ROWS, head=("offset", "type", "bytes"), right=(0, 2))
