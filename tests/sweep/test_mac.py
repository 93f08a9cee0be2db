"""Apple's own compiler. These run only on macOS with Apple silicon, and nobody has run them yet."""

import pytest

from e5tools.store.loading import load
from e5tools.sweep.doctor import run_doctor
from e5tools.sweep.operations import OPERATIONS
from e5tools.sweep.run import run_sweep

pytestmark = pytest.mark.mac


@pytest.fixture(autouse=True)
def apples_libraries(monkeypatch):
    for variable in ("E5TOOLS_ESPRESSO", "E5TOOLS_ANE"):
        monkeypatch.delenv(variable, raising=False)


def test_doctor_finds_nothing_wrong():
    diagnosis = run_doctor(timeout=120)
    assert diagnosis.apple_compiler and diagnosis.failed == ()


@pytest.mark.parametrize("op", OPERATIONS)
def test_each_operation_compiles_for_the_neural_engine(tmp_path, op):
    for case in run_sweep(op, {"depth": "1,2"}, tmp_path).cases:
        assert (case.status, case.message) == ("ok", "")
        program = load(tmp_path / case.path)
        assert not program.synthetic and any(item.backend == "ane" for item in program.operations)


def test_inmemory_gives_strides(tmp_path):
    (case,) = run_sweep("conv1x1", {"S": 77}, tmp_path, backend="inmemory").cases
    strides = [value for key, value in case.measurements.items() if key.endswith(".RowStride")]
    assert len(strides) == 2 and min(strides) >= 2 * 77, case.message
