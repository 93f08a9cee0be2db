"""Results at a Python prompt, in a notebook, and in pandas."""

import importlib.util
import inspect
import sys
from xml.etree import ElementTree

import pytest

import e5tools
from e5tools.core.display import Result
from tests import builders, packages
from tests.exports import export
from tests.support import SAMPLES, require, write

BEFORE, AFTER = SAMPLES / "models/Before.mlpackage", SAMPLES / "models/After.mlpackage"
MARKUP = '<img src=x onerror="alert(1)">&amp;\x1b[2J'
FUNCTIONS = [name for name in e5tools.__all__ if name.islower()]


@pytest.mark.parametrize("name", FUNCTIONS)
def test_every_public_function_returns_a_result(name):
    function = inspect.unwrap(getattr(e5tools, name))
    returned = function.__annotations__["return"]
    classes = {"Loaded": ["Program", "HwxProgram", "MilProgram", "WeightFile"]}.get(returned, ())
    found = [getattr(e5tools, kind) for kind in classes] or [vars(sys.modules[function.__module__]).get(returned)]
    assert returned in ("str", "None", "Results[Inspection]") or all(issubclass(kind, Result) for kind in found)


def cells(result):
    page = ElementTree.fromstring(f"<div>{result._repr_html_()}</div>")
    assert {element.tag for element in page.iter()} <= {"div", "table", "caption", "tr", "th", "td"}
    return [element.text or "" for element in page.iter()]


def results(model):
    program = e5tools.load(model)
    yield from (program, program.functions[0], e5tools.inspect(model), e5tools.check(model), e5tools.weights(model))
    yield from (e5tools.placement(model), e5tools.simulate(model), e5tools.diff(model, BEFORE))


def test_a_large_model_has_a_short_repr_and_a_short_table(tmp_path):
    for result in results(export(tmp_path, 100)):
        assert len(repr(result)) < 400 and "\n" not in repr(result)
        assert len(result._repr_html_()) < 40_000 and cells(result)


def test_compiled_programs_have_tables():
    hwx, e5 = builders.hwx(tasks=200), SAMPLES / "mixed"
    made = e5tools.load(hwx), e5tools.disassemble_tasks(hwx), e5tools.load(e5), e5tools.byte_map(e5)
    for result in (*made, e5tools.correlate(e5), e5tools.raw_tree(e5), e5tools.explain(SAMPLES / "matmul")):
        assert len(repr(result)) < 400 and len(result._repr_html_()) < 60_000
        assert type(result).__name__ in cells(result)


def test_text_from_a_file_stays_text(tmp_path):
    message = packages.model()
    functions = message["mlProgram"]["functions"]
    functions[MARKUP] = functions.pop("main")
    model = write(tmp_path / "a.mlmodel", packages.serialized(message))
    for result in (e5tools.load(model).functions[0], e5tools.inspect(model), e5tools.placement(model)):
        assert MARKUP.replace("\x1b", "\\x1b") in cells(result)
        assert "\x1b" not in repr(result)


def test_lists_go_into_pandas_as_they_are():
    require(importlib.util.find_spec("pandas"), "pandas")
    from pandas import DataFrame

    tensors = DataFrame(e5tools.weights(BEFORE).tensors).set_index("name")
    assert tensors.loc["embed_weight", "stored_bytes"] == 2 * 32 * 32
    assert not [column for column in tensors if column.startswith("_")]
    placed = DataFrame(e5tools.placement(BEFORE).functions[0].operations)
    assert placed[placed.status == "refused"].kind.tolist() == ["cumsum"]
    assert "squares" in DataFrame(e5tools.simulate(AFTER, against="fp32").layers).name.tolist()
    assert (DataFrame(e5tools.load(AFTER).functions[0].operations).kind == "linear").sum() == 2
    assert DataFrame(e5tools.load(SAMPLES / "mixed").operations).backend.tolist() == ["glue", "ane", "cpu", "glue"]
    assert len(DataFrame(e5tools.disassemble_tasks(builders.hwx()).tasks)) == 2


def test_a_record_within_a_result_is_short_and_has_a_table():
    hwx, placed = builders.hwx(), e5tools.placement(BEFORE).functions[0]
    records = [
        *(e5tools.load(hwx).tasks[0], e5tools.disassemble_tasks(hwx).tasks[0], placed.operations[0]),
        *(e5tools.scan_caches(SAMPLES).entries[0], e5tools.explain(SAMPLES / "matmul").laws[0]),
        *(e5tools.simulate(AFTER, against="fp32").layers[0], e5tools.load(SAMPLES / "mixed").operations[0]),
        *(e5tools.diff(BEFORE, AFTER).changes[0], e5tools.schema_drift(SAMPLES / "matmul").groups[0]),
    ]
    for record in records:
        assert len(repr(record)) < 300 and type(record).__name__ in cells(record)


def test_a_table_starts_with_the_verdict_and_leaves_out_what_is_empty():
    shown = [text for text in cells(e5tools.placement(BEFORE)) if text]
    assert shown[:3] == ["Placement", "verdict", "failed"]
    assert "reason" in shown and not {"warnings", "launch_ms", "cost_percent"} & {*shown}


def test_an_operation_of_mil_is_shown_by_its_name():
    require(importlib.util.find_spec("pandas"), "pandas")
    from pandas import DataFrame

    function = e5tools.load(BEFORE).functions[0]
    assert DataFrame(function.operations).set_index("name").kind["running_sum"] == "cumsum"
    assert "running_sum" in cells(function) and "inputs=['features']" in repr(function)


def test_a_table_of_tasks_does_not_copy_what_they_share():
    require(importlib.util.find_spec("pandas"), "pandas")
    from pandas import DataFrame

    tasks = e5tools.load(builders.hwx(tasks=3)).tasks
    assert all(procedure is tasks[0].procedure for procedure in DataFrame(tasks).procedure)
