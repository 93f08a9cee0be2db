"""`simulate` runs a model in numpy, and says where it overflows and what its precision costs.

source.py     chooses the function, and pipeline.py joins the members of a pipeline into one
call.py       chooses its inputs
mil.py        runs a MIL function, while watch.py and hazards.py look at each step
hwx.py        runs an HWX
ane.py        the arithmetic of `--precision ane`
compare.py    `--against`
"""

from __future__ import annotations

import math
import os
import re
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from e5tools.commands.simulate.call import Call, prepare
from e5tools.commands.simulate.compare import Comparison, comparable, pair_names, snr_db
from e5tools.commands.simulate.mil import simulate_mil
from e5tools.commands.simulate.result import Layer, Output, Request, Simulation
from e5tools.commands.simulate.source import Source, compiled_pipeline_source, file_source
from e5tools.core.array_files import check_array_file, read_arrays, save_arrays
from e5tools.core.errors import E5Error
from e5tools.core.files import Progress, StrPath, is_folder, no_progress
from e5tools.core.text import shape_text
from e5tools.core.verdict import judge
from e5tools.kinds.hwx import HwxFile
from e5tools.kinds.mil import MilFile
from e5tools.mil.arrays import Array
from e5tools.mil.inputs import SEEDED, as_array
from e5tools.models.store import SchemaSource, Store

PRECISIONS = ("declared", "fp32", "ane")
Program = Source | HwxFile
Other = Program | Mapping[str, Array]


def simulate(
    path: StrPath,
    inputs: Mapping[str, Any] | StrPath | None = None,
    precision: str | None = None,
    *,
    function: str | None = None,
    shapes: Mapping[str, Sequence[int]] | None = None,
    against: Mapping[str, Any] | StrPath | None = None,
    min_snr: float | None = None,
    effects: int | None = None,
    keep: str | Iterable[str] | None = None,
    output: StrPath | None = None,
    seed: int = 0,
    schema: SchemaSource = None,
    progress: Progress | None = None,
) -> Simulation:
    """Run a package, a compiled model, MIL text or an HWX in numpy.

    `inputs` has arrays or the paths of `.npy` files by name, or is the path of an `.npz` file. Any other input gets
    seeded values, in the shape that `shapes` gives it or else its default one. `precision` is `declared`, `fp32` or
    `ane`. The result's `arrays` has the outputs, the states, and the values whose names match a pattern in `keep`.
    They are also written to the file `output`, if that is given.

    The default precision is `declared`, but `ane` for an HWX, whose registers `schema` may name.

    `against` is another model, an `.npz` file or a mapping of expected values, or the word `fp32`. An output with less
    than `min_snr` decibels then fails. `effects` is the number of layers whose effect on the outputs is measured, with
    one more run each.
    """
    if precision is not None and precision not in PRECISIONS:
        raise E5Error(f"expected the precision {' or '.join(PRECISIONS)}, found {str(precision)[:40]!r}")
    if against is None and (min_snr is not None or effects is not None):
        raise E5Error("--min-snr and --effects need --against")
    if min_snr is not None and math.isnan(min_snr):
        raise E5Error("expected a number of decibels for --min-snr, found NaN")
    if seed < 0 or (effects or 0) < 0:
        raise E5Error(f"expected a seed and a number of effects that are not negative, found {min(seed, effects or 0)}")
    given = read_arrays(inputs) if isinstance(inputs, str | os.PathLike) else {} if inputs is None else inputs
    if not isinstance(given, Mapping):
        raise E5Error(f"expected the inputs by name, as in {{'x': array}}, found {type(given).__name__}")
    read = [item for item in (path, inputs, against, *given.values()) if isinstance(item, str | os.PathLike)]
    if output is not None:
        check_array_file(output, read)
    patterns = (keep,) if isinstance(keep, str) else tuple(keep or ())
    with Store(schema) as store:
        program = _program(store, path)
        precision = precision or ("ane" if isinstance(program, HwxFile) else "declared")
        request = Request(given, precision, function, shapes or {}, patterns, seed, progress or no_progress)
        if against is None:
            result = _run(program, request)
        else:
            is_fp32 = isinstance(against, str) and against == "fp32"
            other = program if is_fp32 else _other(store, against)
            result = _compared(program, request, other, "fp32" if is_fp32 else precision, effects)
            result = replace(result, against="arrays" if isinstance(against, Mapping) else os.fspath(against))
        if isinstance(program, Source):
            result = replace(result, warnings=(*result.warnings, *_not_run(store, path)))
        if output is not None:
            save_arrays(output, result.arrays, read)
        return store.shown(_judged(replace(result, path=os.fspath(path), min_snr=min_snr)))


def _program(store: Store, path: StrPath) -> Program:
    """The program that a path stands for. Where a model has several forms, its source gives the most answers."""
    place = store.locate(path)
    model = store.folder(place).only_model() if is_folder(place) else store.models(place)[0]
    if model.problem and not model.sources:
        raise model.problem
    found = model.source_forms[0] if model.sources else [file for file in model.programs if isinstance(file, HwxFile)]
    file = found[0] if found else model.programs[0]
    _ = file.program  # A file that cannot be read has a better message of its own.
    if model.sources and (folder := _pipeline_folder(Path(place), Path(file.path or ""))):
        return compiled_pipeline_source(folder, model.source_forms[0])
    if model.problem or found[1:]:
        names = ", ".join(file.path or "" for file in found[:4])
        raise E5Error(f"its parts are run one at a time; name one, such as {names}", path=os.fspath(path))
    if not isinstance(file, MilFile | HwxFile):
        expected = "expected a package, a compiled model, MIL text or an HWX"
        raise E5Error(f"{expected}, found {file.title}, which does not say what is computed", path=file.path)
    return file_source(file) if isinstance(file, MilFile) else file


def _not_run(store: Store, path: StrPath) -> list[str]:
    """A warning for each HWX that lies with the source that was run."""
    files = (file for model in store.models(store.locate(path)) for file in model.programs)
    return [
        f"the source was run; to execute {file.path}, name that file" for file in files if isinstance(file, HwxFile)
    ]


def _pipeline_folder(given: Path, text: Path) -> Path | None:
    """The compiled pipeline of which `text` is a member, unless the user has named only that member."""
    if not re.fullmatch("model[0-9]+", text.parent.name):
        return None
    folders = (folder for folder in text.parents[1:] if folder.is_relative_to(given))
    return next((folder for folder in folders if folder.absolute().suffix.lower() == ".mlmodelc"), None)


def _other(store: Store, against: Mapping[str, Any] | StrPath) -> Other:
    if isinstance(against, Mapping):
        return {name: as_array(name, value) for name, value in against.items()}
    return read_arrays(against) if os.fspath(against).lower().endswith(".npz") else _program(store, against)


def _run(program: Program, request: Request) -> Simulation:
    if isinstance(program, HwxFile):
        from e5tools.commands.simulate.hwx import simulate_hwx

        return simulate_hwx(program, request)
    call = prepare(program, program.graph(request.function), request)
    return simulate_mil(call, call.evaluation(request.precision), request)


def _compared(program: Program, request: Request, other: Other, precision: str, effects: int | None) -> Simulation:
    """Run both sides on the same inputs. `precision` is that of the other side."""
    if isinstance(program, HwxFile) or isinstance(other, HwxFile):
        result, is_model = _run(program, request), not isinstance(other, Mapping)
        if isinstance(other, Source):
            call = _other_call(other, result.function, result.input_arrays, request, precision)
            other = simulate_mil(call, call.evaluation(precision), Request(precision=precision)).arrays
        elif isinstance(other, HwxFile):
            other = _run(other, Request(result.input_arrays, precision, seed=request.seed)).arrays
        return _with_output_errors(result, other, is_model)
    call = prepare(program, program.graph(request.function), request)
    inputs = {name: chosen.array for name, chosen in call.inputs.items()}
    side = (
        _other_call(other, call.graph.function.name, inputs, request, precision) if isinstance(other, Source) else other
    )
    evaluation = call.evaluation(request.precision)
    comparison = Comparison(call, evaluation, request.precision, side, precision, effects)
    result = simulate_mil(call, evaluation, request, comparison.see)
    arrays = comparison.other_arrays()
    result = replace(result, layers=tuple(comparison.layers(request.progress)))
    return _with_output_errors(result, arrays, is_model=isinstance(side, Call))


def _other_call(source: Source, function: str, inputs: Mapping[str, Array], request: Request, precision: str) -> Call:
    """The other model's function of the same name, or else its default one, with our inputs."""
    graph = source.graph(function if function in source.functions else None)
    ports = [port.name for port in graph.inputs]
    names = _paired_ports(ports, [*inputs])
    if len(names) != len(ports):
        expected = f"expected the other model to take the inputs {', '.join(inputs)}"
        raise E5Error(f"{expected}, found {', '.join(ports)}", path=source.path)
    given = {port: inputs[name] for port, name in names.items()}
    return prepare(source, graph, Request(given, precision, seed=request.seed))


def _paired_ports(ours: Sequence[str], theirs: Sequence[str]) -> dict[str, str]:
    """Pair ports by name. If one port is left on each side, those two go together."""
    pairs = pair_names(ours, theirs)
    left, right = [name for name in ours if name not in pairs], [name for name in theirs if name not in pairs.values()]
    return pairs | {left[0]: right[0]} if len(left) == len(right) == 1 else pairs


def _with_output_errors(result: Simulation, arrays: Mapping[str, Array], is_model: bool) -> Simulation:
    """Give each output and state its `snr_db`. Saved arrays may leave some of them out, but a model may not."""
    ports = [port.name for port in (*result.outputs, *result.states)]
    compared = {*pair_names([layer.name for layer in result.layers if layer.name not in ports], [*arrays]).values()}
    taken = set() if is_model else {*compared, *result.input_arrays} - {*ports}
    pairs = _paired_ports(ports, [name for name in arrays if name not in taken])
    doubts: list[str] = []
    notes: list[str] = []
    if not is_model and (seeded := [item.name for item in result.inputs if item.origin == SEEDED]):
        notes.append(
            f"the expected values hold only if they were computed from these seeded inputs: {', '.join(seeded)}"
        )

    def measured(port: Output) -> Output:
        found, wanted = result.arrays[port.name], arrays[pairs[port.name]] if port.name in pairs else None
        if wanted is None:
            (doubts if is_model else notes).append(f"{port.name} is not compared: the other side does not have it")
        elif port.label is not None and found.shape == wanted.shape == ():
            return replace(port, snr_db=math.inf if str(wanted) == port.label else -math.inf)
        elif comparable(found, wanted) and np.isnan(wanted).any():
            doubts.append(f"{port.name} is not compared: it holds NaN on the other side")
        elif comparable(found, wanted):
            if pairs[port.name] != port.name:
                notes.append(f"{port.name} is compared with the other side's {pairs[port.name]}")
            return replace(port, snr_db=snr_db(found, wanted))
        else:
            sides = (f"{side.dtype.name} {shape_text(side.shape)}" for side in (found, wanted))
            doubts.append(f"{port.name} is not compared: it is {', and the other side has '.join(sides)}")
        return port

    outputs, states = tuple(map(measured, result.outputs)), tuple(map(measured, result.states))
    # A port that no operation of this name computes, such as that of an HWX, is a layer too.
    listed = {layer.name for layer in result.layers}
    extra = [
        Layer(port.name, kind, None, port.snr_db)
        for kind, group in (("output", outputs), ("state", states))
        for port in group
        if port.snr_db is not None and port.name not in listed
    ]
    if not result.layers and not extra and not doubts:
        doubts.append(f"nothing is compared: the other side has only {', '.join(arrays)[:200] or 'an empty file'}")
    return replace(
        result, outputs=outputs, states=states, layers=(*result.layers, *extra),
        warnings=(*result.warnings, *notes), not_judged=(*result.not_judged, *doubts),
    )  # fmt: skip


def _judged(result: Simulation) -> Simulation:
    doubts, least = result.not_judged, result.min_snr
    is_noisy = least is not None and any(port.snr_db is not None and port.snr_db < least for port in result.outputs)
    if least is not None:
        unknown = (port.name for port in result.outputs if port.snr_db is None)
        doubts += tuple(f"{name} is not held to --min-snr, since it is not compared" for name in unknown)
    failed = result.overflows or any(port.not_finite for port in result.outputs) or is_noisy
    return replace(result, not_judged=doubts, verdict=judge(failed=failed, undecided=doubts))
