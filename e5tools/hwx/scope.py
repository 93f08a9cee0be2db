"""What the tasks of one procedure are read against: their chip's registers, and what their slots lead to."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

from e5tools.core.files import Buffer
from e5tools.hwx.generations import Generation

if TYPE_CHECKING:
    from e5tools.hwx.model import Port
    from e5tools.hwx.register_file import RegisterFile
    from e5tools.hwx.registers import RegisterMap

CONSTANTS_SLOT, SCRATCH_SLOT, FIRST_PORT_SLOT = 1, 3, 4


@dataclass(eq=False)
class Scope:
    data: Buffer
    generation: Generation
    register_file: RegisterFile | None
    procedure: str
    ports: Mapping[int, Port]
    """By slot."""
    stored: Mapping[int, range]
    """By slot: the bytes of the file from its base to the end of that section."""

    @property
    def registers(self) -> RegisterMap:
        if self.register_file is None:
            from e5tools.hwx.register_file import bundled_registers

            self.register_file = bundled_registers()
        return self.register_file.map_of(self.generation.name)

    def __getstate__(self) -> dict[str, Any]:
        """A task can be pickled even if its file is mapped."""
        return {**vars(self), "data": self.data[:]}

    def __deepcopy__(self, memo: object) -> Scope:
        return self
