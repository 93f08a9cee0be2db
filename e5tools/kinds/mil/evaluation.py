"""Connects the evaluator to the weight files that lie beside a MIL program."""

from __future__ import annotations

import functools
from collections.abc import Callable

from e5tools.core.errors import naming
from e5tools.core.files import Buffer
from e5tools.kinds.file import File
from e5tools.kinds.mil.blobs import record_for, weight_file
from e5tools.mil.program import MilProgram, Value


def weights_of(file: File[MilProgram]) -> Callable[[Value], tuple[Buffer, int]]:
    """The `weights` argument of `mil.evaluate.Evaluation`. A weight file is opened when it is first needed."""
    opened = functools.cache(functools.partial(weight_file, file))

    def locate(value: Value) -> tuple[Buffer, int]:
        weights = opened(value.literal.path)
        with naming(weights.path):
            return weights.data, record_for(weights.data, value.type, value.literal).data_offset

    return locate
