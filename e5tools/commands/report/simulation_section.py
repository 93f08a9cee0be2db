"""The Simulation section of a program's page, made from the result of `simulate` in the terminal's own words."""

from __future__ import annotations

import math
import re
from collections.abc import Callable, Iterator

from e5tools.commands.report.cells import Place, Places, from_terminal, linked, styled, table
from e5tools.commands.simulate import text
from e5tools.commands.simulate.result import FP16_MAX, Simulation, number_text
from e5tools.core.text import count, shape_text
from e5tools.kinds.graph import Graphs, Item

_CAVEAT = "This was computed in numpy. No result has been compared with Core ML on a device."
_HARM = (
    "Each figure is a ratio of signal to noise, so lower is worse. “Effect” is that of the model's outputs when only "
    "this layer errs, and is measured for the layers that add the most error. “Added” is that of the layer's result "
    "when its operands are right. “So far” includes the error of all earlier layers."
)
_Find = Callable[[str, int | None], Place | None]


def simulation_data(result: Simulation, graphs: Graphs, is_hwx: bool) -> Item:
    """The section's data. This also adds each operation's range, error and overflow to the graph."""
    places = Places(graphs, result.function)

    def find(name: str, line: int | None) -> Place | None:
        if not is_hwx:
            return places.find(name, line)
        # In an HWX, `t3` is the result of task 3, and the port of an output may have a suffix.
        return places.find(re.sub(r"^t([0-9]+)$", r"tasks[\1]", name)) or places.find(f"{name}@output")

    for overflow in result.overflows:
        facts = [("overflow", styled(_made(overflow.makes, overflow.count, overflow.size), "red"))]
        facts += [("its inputs", styled(overflow.inputs, "")), ("rewrite", styled(overflow.rewrite, ""))]
        places.annotate(find(overflow.name, overflow.line), facts, "overflows")
    for hazard in result.hazards:
        places.annotate(find(hazard.name, hazard.line), [("hazard", styled(hazard.message, "yellow"))])
    layers = _layers(result, find)
    for layer in layers:
        places.annotate(
            layer["node"], [("simulated range", layer.get("range")), ("simulated error", layer.get("error"))]
        )
    *remarks, conclusion = text.summary_lines(result)
    remarks += [
        f"Against {result.against}, {port.name} has a signal to noise of {text.decibel_text(port.snr_db)}."
        for port in sorted(result.outputs, key=lambda port: math.inf if port.snr_db is None else port.snr_db)[:1]
        if port.snr_db is not None and port.snr_db < math.inf
    ]
    return {
        "title": f"function {result.function}: {text.run_text(result)}",
        "status": result.verdict,
        "conclusion": from_terminal(conclusion),
        "remarks": [*map(from_terminal, remarks)],
        "caveat": _CAVEAT,
        "against": result.against,
        "limit": FP16_MAX,
        "layers": layers,
        "tables": [item for item in (*_faults(result, find), *_tables(result, find)) if item["rows"]],
    }


def _made(makes: str, spoilt: int, size: int) -> str:
    return f"{makes} in {spoilt:,} of {count(size, 'value')}"


def _plotted(value: float | None) -> float | str | None:
    """A number for a plot. JSON has no infinity, so that goes as the text that JavaScript reads as one."""
    if value is None or math.isfinite(value):
        return value and float(f"{value:.6g}")
    return "NaN" if math.isnan(value) else "Infinity" if value > 0 else "-Infinity"


def _layers(result: Simulation, find: _Find) -> list[Item]:
    """Each value that has a range or an error, in the order of the program."""
    layers: dict[tuple[str, int | None], Item] = {}
    overflows = {(item.name, item.line) for item in result.overflows}

    def layer(name: str, kind: str, line: int | None) -> Item:
        first = {"name": name, "kind": kind, "node": find(name, line), "overflows": (name, line) in overflows}
        return layers.setdefault((name, line), first)

    for item in result.ranges:
        span = "all NaN" if math.isnan(item.min) else f"{number_text(item.min)} to {number_text(item.max)}"
        bounds = {"min": _plotted(item.min), "max": _plotted(item.max)}
        layer(item.name, item.kind, item.line).update(bounds, range=f"{span} in {item.dtype}")
    for error in result.layers:
        figures = {"so far": error.snr_db, "added": error.added_db, "effect": error.effect_db}
        words = ", ".join(f"{name} {text.decibel_text(db)}" for name, db in figures.items() if db is not None)
        plotted = {"snr": _plotted(error.snr_db), "added": _plotted(error.added_db)}
        layer(error.name, error.kind, error.line).update(plotted, error=words)
    return sorted(layers.values(), key=lambda item: item["node"][1] if item["node"] else math.inf)


def _faults(result: Simulation, find: _Find) -> Iterator[Item]:
    overflows = (
        [
            [linked(item.name, find(item.name, item.line)), styled(item.kind, "dim")],
            [
                styled(_made(item.makes, item.count, item.size), "red"),
                item.reaches and f"reaches {number_text(item.reaches)}",
            ],
            item.inputs,
            item.rewrite,
        ]
        for item in result.overflows
    )
    note = "The later ones often follow from the first." if result.overflows[1:] else ""
    yield table(
        "Overflows, in the order in which they happen", ("Operation", "Makes", "Inputs", "Rewrite"), overflows, (), note
    )
    hazards = (
        [
            [linked(item.name, find(item.name, item.line)), styled(item.kind, "dim")],
            [item.message, styled(item.evidence, "dim")],
            item.rewrite,
        ]
        for item in result.hazards
    )
    yield table("Hazards on a device", ("Operation", "Hazard", "Rewrite"), hazards)


def _tables(result: Simulation, find: _Find) -> Iterator[Item]:
    harm = (
        [
            linked(item.name, find(item.name, item.line)),
            item.kind,
            *map(text.decibel_text, (item.effect_db, item.added_db, item.snr_db)),
        ]
        for item in result.layers
        if item.added_db is not None and item.added_db < math.inf
    )
    head = ("Layer", "Kind", "Effect", "Added", "So far")
    yield table("Layers by the harm that each does", head, harm, (2, 3, 4), _HARM)

    ports: list[list[object]] = [
        [styled(port.name, "code"), "input", f"{port.dtype} {shape_text(port.shape)}", origin, None]
        for port in result.inputs
        for origin in [f"{port.origin}: {port.values}" if port.values else port.origin]
    ]
    for direction, group in (("output", result.outputs), ("state", result.states)):
        for port in group:
            values = from_terminal(text.values_cell(port)), text.decibel_text(port.snr_db)
            ports.append([styled(port.name, "code"), direction, f"{port.dtype} {shape_text(port.shape)}", *values])
    yield table("Inputs and outputs", ("Name", "Port", "Type", "Values", "Signal to noise"), ports, (4,))
    yield table("What this run does not model", ("Left out",), ([item] for item in result.not_modelled))
