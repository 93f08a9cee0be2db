"""The kinds of file, and what tells them apart.

A kind is one subclass of `file.File`, in one module or folder, and one entry in `KINDS`. The other modules here hold
what the kinds give to the commands: facts for `diff`, faults for `check`, ports, stored tensors, and graphs.
"""

from __future__ import annotations

import os
from typing import Any

from e5tools.core.errors import FormatError
from e5tools.core.files import Buffer
from e5tools.kinds.e5 import E5File
from e5tools.kinds.file import File
from e5tools.kinds.hwx import HwxFile
from e5tools.kinds.mil import MilFile, PackageFile
from e5tools.kinds.older import EspressoFile, MetadataFile
from e5tools.kinds.strangers import stand_in_problem
from e5tools.kinds.weights import WeightsFile

KINDS: tuple[type[File[Any]], ...] = (E5File, HwxFile, WeightsFile, MilFile, PackageFile, EspressoFile, MetadataFile)
"""The programs in a folder are listed in this order."""


def classify(data: Buffer, path: str | None) -> tuple[type[File[Any]], str, FormatError | None]:
    """The class of a file, with the `told_by` and the `problem` for its constructor."""
    for of in KINDS:
        if of.recognises(data):
            return of, "content", None
    name = os.path.basename(path or "")  # noqa: PTH119 - this takes a tenth of pathlib's time
    problem = stand_in_problem(data, name, path)
    for of in KINDS:
        if name.lower().endswith(of.suffixes):
            return of, "name", problem
    return next((of for of in KINDS if not problem and of.resembles(data[:64])), File), "guess", problem
