import pytest

import e5tools
from tests.packages import RELU, model, pipeline, serialized

TWO_INPUTS = RELU.replace("x) { t", "x, fp16 b) { t")
TWO_FUNCTIONS = RELU[:-1] + RELU.split("\n")[1].replace("main", "other") + "}"


def image(colours):
    return model(input=[{"name": "x", "type": {"imageType": {"colorSpace": colours}}}])


def with_b(optional):
    return model(TWO_INPUTS, input=[{"name": "b", "type": {"isOptional": optional}}])


def chain(between, outputs="y"):
    first = model(RELU.replace(" y ", f" {between} ").replace("(y)", f"({between})"))
    second = model(RELU.replace("> x)", f"> {between})").replace("= x)", f"= {between})"))
    ports = {"input": [{"name": "x"}], "output": [{"name": name} for name in outputs]}
    return pipeline(first, second) | {"description": ports}


@pytest.mark.parametrize(
    ("old", "new", "broken"),
    [
        (model(), image(20), ["x"]),
        (image(20), image(30), ["x"]),
        (with_b(True), with_b(False), ["b"]),
        (with_b(False), with_b(True), []),
        (model(), with_b(True), []),
        (model(), with_b(False), ["b"]),
        (model(TWO_FUNCTIONS), model(TWO_FUNCTIONS, defaultFunctionName="other"), ["default function"]),
        (chain("h"), chain("k"), []),
        (model(), chain("h"), []),
        (chain("h", "hy"), chain("h"), ["h"]),
    ],
)
def test_the_gate_reads_the_description(old, new, broken):
    found = e5tools.diff(serialized(old), serialized(new), interface=True)
    assert [change.field for change in found.changes] == broken


def test_text_says_nothing_of_images():
    assert e5tools.diff(serialized(image(20)), RELU.encode(), interface=True).interface == ()
