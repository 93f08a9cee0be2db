"""One definition for each MIL operation, in a module for each family. `definition.py` says how to write one.

The meanings agree with coremltools' documentation and tests (BSD-3-Clause).
"""

from e5tools.mil.operations import (  # noqa: F401 - importing a family registers its operations
    compression,
    control,
    convolution,
    creation,
    detection,
    elementwise,
    images,
    indexing,
    layout,
    products,
    recurrent,
    reductions,
)
from e5tools.mil.operations.definition import DEFINITIONS, Definition, definition_of

__all__ = ["DEFINITIONS", "Definition", "definition_of"]
