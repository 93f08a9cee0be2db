"""The text output of `simulate`."""

from __future__ import annotations

import math
from collections.abc import Iterator

from e5tools.commands.simulate.result import FP16_MAX, Output, Range, Simulation, number_text
from e5tools.core.terminal import Cell, Line, Span, columns, first_rows, synthetic_lines, warning_lines
from e5tools.core.text import count, shape_text
from e5tools.mil.inputs import SEEDED

_PRECISIONS = {"declared": "at the declared precision", "fp32": "in fp32", "ane": "with the Neural Engine's arithmetic"}
_SHOWN_ROWS = _SHOWN_WARNINGS = 10


def run_text(result: Simulation) -> str:
    return f"{count(result.operation_count, 'operation')} {_PRECISIONS[result.precision]}"


def simulation_lines(result: Simulation) -> Iterator[Line]:
    ran = run_text(result)
    yield [Span(result.path, "bold"), f"  {result.function}: {ran}" if result.function else f"  {ran}"]
    yield from synthetic_lines(result.synthetic)
    yield from _port_lines(result)
    for section in (_overflow_lines, _hazard_lines, _layer_lines, _omission_lines):
        if lines := [*section(result)]:
            yield ""
            yield from lines
    yield ""
    yield from warning_lines(result.warnings[:_SHOWN_WARNINGS])
    if more := result.warnings[_SHOWN_WARNINGS:]:
        yield [Span(f"and {count(len(more), 'more warning')}: see --json", "dim")]
    for doubt in result.not_judged:
        yield [Span("not judged: ", "yellow"), doubt]
    yield from summary_lines(result)


def decibel_text(value: float | None) -> str:
    return "" if value is None else "exact" if value == math.inf else f"{value:.1f} dB"


def values_cell(port: Output) -> Cell:
    if port.min is None or port.max is None:
        return port.label or "empty"
    if math.isnan(port.min):
        return Span("all NaN", "red")
    text = number_text(port.min) if port.min == port.max else f"{number_text(port.min)} to {number_text(port.max)}"
    if port.not_finite:
        return Span(f"{text}, with {port.not_finite:,} not finite", "red")
    return f"{text}, greatest for {port.label}" if port.label is not None and port.shape else text


def _port_lines(result: Simulation) -> Iterator[Line]:
    rows: list[list[Cell]] = []
    for item in result.inputs:
        origin = Span(f"{item.origin}: {item.values}" if item.values else item.origin, "dim")
        rows.append(["input", item.name, item.dtype, shape_text(item.shape), origin])
    for direction, ports in (("output", result.outputs), ("state", result.states)):
        for port in ports:
            rows.append(
                [direction, port.name, port.dtype, shape_text(port.shape), values_cell(port), decibel_text(port.snr_db)]
            )
    return columns(rows, head=("port", "name", "type", "shape", "values", "signal to noise" if result.against else ""))


def _place(line: int | None) -> str:
    return f"line {line}" if line else ""


def _title(line: int | None, kind: str, name: str) -> list[Cell]:
    return [f"  line {line}: " if line else "  ", f"{kind} ", Span(name, "bold")]


def _overflow_lines(result: Simulation) -> Iterator[Line]:
    """The first overflow in full, since the later ones often follow from it."""
    if not result.overflows:
        return
    first, *later = result.overflows
    yield [Span("First overflow", "red")]
    yield [
        *_title(first.line, first.kind, first.name),
        f" makes {first.makes} in {first.count:,} of {first.size:,} values",
    ]
    facts = {"inputs": first.inputs, "reaches": first.reaches and number_text(first.reaches), "rewrite": first.rewrite}
    yield from columns(([Span(name, "dim"), text] for name, text in facts.items() if text), indent=4)
    if later:
        yield ""
        yield [Span("Later overflows", "bold")]
        rows = [[_place(item.line), item.kind, item.name, f"{item.makes} in {item.count:,}"] for item in later]
        yield from first_rows(rows, _SHOWN_ROWS)


def _hazard_lines(result: Simulation) -> Iterator[Line]:
    groups: dict[str, list[int]] = {}
    for index, hazard in enumerate(result.hazards):
        groups.setdefault(hazard.rewrite, []).append(index)
    if groups:
        yield [Span("Hazards on a device", "yellow")]
    for first, *others in groups.values():
        hazard, names = result.hazards[first], [result.hazards[index].name for index in others]
        yield [*_title(hazard.line, hazard.kind, hazard.name), f": {hazard.message}"]
        names[3:] = [f"and {len(names) - 3:,} more"] if names[3:] else []
        facts = {"also": ", ".join(names), "rewrite": hazard.rewrite, "evidence": hazard.evidence}
        yield from columns(([Span(name, "dim"), text] for name, text in facts.items() if text), indent=4)


def _layer_lines(result: Simulation) -> Iterator[Line]:
    if not any(layer.added_db is not None for layer in result.layers):
        return
    layers = [layer for layer in result.layers if layer.added_db is not None and layer.added_db < math.inf]
    if not layers:
        yield f"None of the {count(len(result.layers), 'layer')} that both sides have adds any error."
        return
    yield [Span(f"Layers by the harm that each does, against {result.against}", "bold")]
    rows = [
        [
            *map(decibel_text, (layer.effect_db, layer.added_db, layer.snr_db)),
            _place(layer.line),
            layer.kind,
            layer.name,
        ]
        for layer in layers
    ]
    yield from first_rows(rows, _SHOWN_ROWS, head=("effect", "added", "so far", "", "", ""), right=(0, 1, 2))
    yield [Span("  Lower is worse. `effect` is the outputs' signal to noise when only this layer errs, `added`", "dim")]
    yield [Span("  is the layer's own when its operands are right, and `so far` includes all earlier error.", "dim")]
    if (measured := sum(layer.effect_db is not None for layer in layers)) < len(layers):
        yield [
            Span(f"  The effect is measured for the {measured} of {len(layers)} that add most: see --effects.", "dim")
        ]


def _omission_lines(result: Simulation) -> Iterator[Line]:
    if result.not_modelled:
        yield [Span("Not modelled", "bold")]
        yield from (f"  {omission}" for omission in result.not_modelled)


def _magnitude(item: Range) -> float:
    return max(-item.min, item.max)


def summary_lines(result: Simulation) -> Iterator[Line]:
    faults = [count(len(result.overflows), "overflow")] if result.overflows else []
    for port in result.outputs:
        if port.not_finite:
            faults.append(f"{port.name} is not finite")
        elif result.min_snr is not None and port.snr_db is not None and port.snr_db < result.min_snr:
            faults.append(f"{port.name} is below {result.min_snr:g} dB")
    finite = [item for item in result.ranges if math.isfinite(_magnitude(item))]
    spoilt = next((item for item in result.ranges if not math.isfinite(_magnitude(item))), None)
    if spoilt and not result.overflows and any(port.not_finite for port in result.outputs):
        yield f"No operation overflows, but {spoilt.name} on line {spoilt.line} takes a value that is not finite."
    if finite and not faults:
        largest = max(finite, key=_magnitude)
        share = _magnitude(largest) / FP16_MAX
        against = f"{share:,.3g} times" if share > 1 else f"{100 * share:.2g}% of" if share < 0.99 else "at"
        yield f"The largest value is {number_text(_magnitude(largest))} in {largest.name}, {against} fp16's limit."
    hazards = f"; {count(len(result.hazards), 'hazard')}" if result.hazards else ""
    seeded = " (with seeded inputs)" if any(item.origin == SEEDED for item in result.inputs) else ""
    style = "red" if faults else "green" if result.ok else "yellow"
    yield [Span("; ".join(faults) or "no overflow", style), hazards, seeded]
