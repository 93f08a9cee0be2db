"""The object that `inspect --json` gives for each file."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

from e5tools.analysis.inspect import Inspection
from e5tools.analysis.padding import Laid, padding_of
from e5tools.render.document import fields_of

if TYPE_CHECKING:
    from e5tools.hwx.model import HwxProgram
    from e5tools.mil.model import Function, MilProgram, Variable


def inspection_document(inspection: Inspection) -> dict[str, Any]:
    program = inspection.program
    document = {"kind": program.kind, **fields_of(program)}
    companions = [companion._asdict() for companion in inspection.companions]
    if program.kind == "e5":
        document |= {"operands": [*map(_with_padding, program.operands)], "companions": companions}
    elif program.kind == "hwx":
        document |= _hwx(program)
    elif program.kind == "mil":
        document = _mil(program) | {"weight_files": companions}
    return document


def _with_padding(tensor: Laid) -> dict[str, Any]:
    padding = padding_of(tensor)
    return fields_of(tensor) | {"padding": padding and padding.advice}


def _hwx(program: HwxProgram) -> dict[str, Any]:
    return {
        "ports": [*map(_with_padding, program.ports)],
        "tasks": [fields_of(task) | {"registers": task.registers} for task in program.tasks],
    }


def _mil(program: MilProgram) -> dict[str, Any]:
    return {
        "kind": program.kind,
        "path": program.path,
        "version": program.version,
        "build_info": program.build_info,
        "functions": [*map(_function, program.functions)],
        "warnings": program.warnings,
    }


def _function(function: Function) -> dict[str, Any]:
    return {
        "name": function.name,
        "opset": function.opset,
        "inputs": [*map(_variable, function.inputs)],
        "outputs": [*map(_variable, function.outputs)],
        "operation_count": function.operation_count,
        "flexibility": function.flexibility._asdict(),
    }


def _variable(variable: Variable) -> dict[str, Any]:
    described = {"name": variable.name, "dtype": variable.dtype, "shape": variable.shape}
    return described | {"type": str(variable.type), "state": variable.is_state}
