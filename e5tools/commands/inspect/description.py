"""What a Core ML model says of itself, for `inspect`: its author, the systems that load it, and its ports."""

from __future__ import annotations

from collections.abc import Iterator
from typing import Any

from e5tools.core.document import fields_of
from e5tools.core.terminal import Line, Span, clip, columns, fact_lines, warning_lines
from e5tools.core.text import shape_text
from e5tools.kinds.mil.views import flexible_text
from e5tools.mil.description import ML_PROGRAM, DescribedModel, Description, Feature, oldest_systems
from e5tools.mil.program import MilProgram

_WIDTH = 300


def _systems(description: Description | None, program: MilProgram | None) -> tuple[str, str] | None:
    opsets = [function.opset for function in program.functions] if program else []
    return oldest_systems(description.specification if description else None, opsets)


def about_document(description: Description | None, program: MilProgram | None) -> dict[str, Any]:
    systems = _systems(description, program)
    return {"description": description, "oldest_systems": systems and {"iOS": systems[0], "macOS": systems[1]}}


def about_lines(description: Description | None, program: MilProgram | None) -> Iterator[Line]:
    systems = _systems(description, program)
    facts = {"needs": systems and "iOS {}, or macOS {}".format(*systems)}
    if program:
        versions = (item for item in program.build_info.items() if item[0].endswith("-version"))
        tools = ", ".join(f"{key.removesuffix('-version')} {version}" for key, version in versions)
        facts |= {"MIL version": program.version, "says it is from": tools}
    if description:
        facts |= {"author": description.author, "version": description.version, "licence": description.license}
        facts["description"] = description.summary
    if description and description.model_type == ML_PROGRAM:
        features = (feature for own in description.functions.values() for feature in own)
        facts |= {f"{feature.direction} {feature.name}": feature.description for feature in features}
    yield from fact_lines(**{name: value and clip(value, _WIDTH) for name, value in facts.items()})
    if description and description.model_type != ML_PROGRAM:
        yield from _port_lines(description)


def described_document(model: DescribedModel) -> dict[str, Any]:
    """The model's object in JSON. Its `functions` have the same keys as those of MIL, as far as they apply."""
    functions = [
        {
            "name": name,
            "inputs": [fields_of(item) for item in features if item.direction != "output"],
            "outputs": [fields_of(item) for item in features if item.direction == "output"],
        }
        for name, features in model.description.functions.items()
    ]
    own = {"kind": model.kind, "path": model.path, "functions": functions, "warnings": model.warnings}
    return own | about_document(model.description, None)


def described_lines(model: DescribedModel) -> Iterator[Line]:
    yield [Span(model.path or "(bytes)", "bold"), f": Core ML {model.description.model_type}"]
    yield from about_lines(model.description, None)
    if model.warnings:
        yield ""
        yield from warning_lines(model.warnings)


def _port_lines(description: Description) -> Iterator[Line]:
    for features in description.functions.values():
        yield ""
        yield [Span(f"ports of the {description.model_type}", "bold")]
        yield from columns(map(_row, features), head=("port", "name", "type", "shape"))


def _row(feature: Feature) -> list[str]:
    kind = feature.passed_as(feature.dtype) or " ".join(filter(None, (feature.dtype, feature.kind)))
    flexible = flexible_text(feature.ranges, feature.enumerated, None)
    notes = ", ".join(
        filter(None, (flexible, "optional" if feature.optional else "", clip(feature.description, _WIDTH)))
    )
    return [feature.direction, feature.name, kind, shape_text(feature.shape) if feature.shape else "", notes]
