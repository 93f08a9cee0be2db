"""Runs an HWX, and gathers what was seen into a `Simulation`."""

from __future__ import annotations

from e5tools.commands.simulate.result import Request, Simulation
from e5tools.core.errors import E5Error
from e5tools.kinds.hwx import HwxFile


def simulate_hwx(file: HwxFile, request: Request) -> Simulation:
    """`simulate` adds the comparison, the verdict and the output file, from the result's `arrays` and `input_arrays`.

    For the inputs there are `refuse_unknown`, `fitted` and `noise` in `mil.inputs`, and for the outputs `output_of`.
    """
    raise E5Error("an HWX cannot be simulated; name its MIL source", path=file.path)
