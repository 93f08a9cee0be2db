"""Apple's own libraries. These run only on macOS with Apple silicon, and nobody has run them yet."""

import pytest

from e5tools.apple import host
from e5tools.commands.compile import compile_model
from e5tools.commands.doctor import run_doctor
from e5tools.commands.doctor.survey import Survey
from e5tools.commands.doctor.trials import copy_probe
from e5tools.commands.run import run_model
from e5tools.commands.sweep import run_sweep
from e5tools.commands.sweep.operations import OPERATIONS
from e5tools.commands.sweep.template import Template
from e5tools.commands.trace import trace_model
from e5tools.models.store import load
from tests.mock_libraries import TWO_INPUTS

pytestmark = pytest.mark.mac


@pytest.fixture(scope="module", autouse=True)
def has_ane():
    with pytest.MonkeyPatch.context() as patch:
        for variable in ("E5TOOLS_ESPRESSO", "E5TOOLS_ANE"):
            patch.delenv(variable, raising=False)
        survey = Survey(host.describe_host())
        list(survey.checks(containers=False))
        yield survey.may_have_ane


@pytest.fixture
def ane(has_ane):
    if not has_ane:
        pytest.skip("needs a Neural Engine")


@pytest.fixture
def devices(has_ane):
    return ["ane" if has_ane else "cpu"]


@pytest.fixture
def model(tmp_path):
    Template(TWO_INPUTS).source({}).write(tmp_path, seed=0)
    return tmp_path / "model.mil"


def test_doctor_finds_nothing_wrong():
    diagnosis = run_doctor(timeout=120)
    assert diagnosis.apple_compiler and diagnosis.failed == ()
    assert diagnosis.profile["has_ane"] == bool(diagnosis.profile.get("cores"))


@pytest.mark.parametrize("op", OPERATIONS)
def test_each_operation_compiles_and_agrees_with_numpy(tmp_path, devices, op):
    for case in run_sweep(op, {"depth": "1,2"}, tmp_path, devices=devices, run=True).cases:
        assert (case.status, case.message) == ("ok", "") and case.measurements["run_ms"] > 0
        program = load(tmp_path / case.path)
        assert not program.synthetic and any(item.backend in devices for item in program.operations)


def test_e5rt_runs_a_model_with_odd_rows(model, devices):
    result = run_model(model, devices=devices)
    assert result.checked, result.message


def test_inmemory_runs_a_model_with_odd_rows(ane, model):
    result = run_model(model, backend="inmemory")
    assert result.checked, result.message


def test_inmemory_gives_strides_and_a_cache_hit(ane, tmp_path):
    (case,) = run_sweep("conv1x1", {"S": 77}, tmp_path, backend="inmemory").cases
    strides = [value for key, value in case.measurements.items() if key.endswith(".RowStride")]
    assert len(strides) == 2 and min(strides) >= 2 * 77, case.message
    assert case.extra["cache_hit"]


def test_e5rt_compiles_a_package(tmp_path, devices):
    result = compile_model(copy_probe(tmp_path), tmp_path / "out", devices=devices)
    assert not result.failed and load(tmp_path / "out").kind == "e5"


def test_a_compute_plan_leaves_its_analytics(tmp_path, devices):
    result = compile_model(copy_probe(tmp_path), tmp_path / "out", backend="coreml", devices=devices)
    assert not result.failed and any((tmp_path / "out").rglob("analytics.mil"))


def test_hwx_compiles_for_any_chip(model, tmp_path):
    assert not compile_model(model, tmp_path / "out", backend="hwx", targets="h13,h16").failed
    assert [load(tmp_path / "out" / name).target[:3] for name in ("h13", "h16")] == ["h13", "h16"]


def test_a_trace_sees_the_evaluations(tmp_path, devices, has_ane):
    trace = trace_model(copy_probe(tmp_path), devices=devices)
    assert trace.ok and len(trace.predict_ms) == 3, trace.message
    assert any(call.phase == "prediction 3" for call in trace.calls) == has_ane
