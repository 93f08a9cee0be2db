"""Flattens a program of any kind into things and facts with stable paths: see model.py."""

from __future__ import annotations

from collections.abc import Collection
from typing import TYPE_CHECKING, TypeAlias

from e5tools.analysis.facts.e5 import e5_facts
from e5tools.analysis.facts.model import Facts
from e5tools.e5.program import build_program
from e5tools.e5.records import decode
from e5tools.e5.schema import layout_of
from e5tools.errors import E5Error
from e5tools.flatbuffer.nodes import SlotId
from e5tools.flatbuffer.schema import Schema
from e5tools.store.kinds import kind_to_try
from e5tools.store.loading import Opened, parse

if TYPE_CHECKING:
    from e5tools.e5.model import Program
    from e5tools.hwx.model import HwxProgram
    from e5tools.mil.model import MilProgram

AnyProgram: TypeAlias = "Program | HwxProgram | MilProgram"


def read_facts(file: Opened, schema: Schema | None, numbers: Collection[SlotId] = ()) -> tuple[AnyProgram, Facts]:
    """`numbers` are unnamed slots of an E5 that are to be read as numbers."""
    if kind_to_try(file.data, file.path) == "e5":
        decoded = decode(file.data, layout_of(schema))
        e5 = build_program(decoded, file.path)
        return e5, e5_facts(decoded, e5, numbers)
    program = parse(file)
    if program.kind == "hwx":
        from e5tools.analysis.facts.hwx import hwx_facts

        return program, hwx_facts(program)
    if program.kind == "mil":
        from e5tools.analysis.facts.mil import mil_facts

        return program, mil_facts(program)
    raise E5Error("expected an E5, an HWX or MIL text, found a weight file")
