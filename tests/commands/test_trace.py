"""`trace`, against stand-ins for Core ML and the Neural Engine's client."""

import re

import pytest

from e5tools.commands.doctor.trials import PROBE
from e5tools.commands.trace import trace_model
from tests.mock_libraries import TWO_INPUTS
from tests.support import run, run_json, write


@pytest.fixture
def model(mocks):
    return mocks.model(TWO_INPUTS)


@pytest.fixture
def traceable(mocks, model, monkeypatch):
    """Spares the process that only looks for symbols."""
    mocks.ane()
    monkeypatch.setattr("e5tools.apple.backends.CoreMl.require", lambda *arguments: None)
    return model


def test_an_older_neural_network_is_traced_and_never_sent_to_a_compiler(mocks, traceable, tmp_path):
    out = tmp_path / "out"
    mocks.espresso([])
    mocks.set(fault="cpu")
    (traceable / "model.mil").unlink()
    write(traceable / "model.espresso.net", '{"layers": []}')
    results = [run("compile", traceable, f"--backend={name}", "-o", out, code=2) for name in ("e5rt", "coreml", "hwx")]
    results += [run("run", traceable, code=2), run("inspect", traceable, code=2)]
    assert all("e5dump trace" in result.output for result in results) and not out.exists()
    assert not any("--backend coreml" in result.output for result in (*results, run("trace", traceable)))


def test_a_trace_lists_the_calls_of_every_thread_with_their_nesting(mocks, model):
    mocks.ane()
    result = run_json("trace", PROBE, "--predictions", 2)
    evaluation = [("doEvaluateDirectWithModel", 0, True), ("processRequest", 1, True)]
    assert [(call["selector"].split(":")[0], call["depth"], call["ok"]) for call in result["calls"]] == [
        ("compiledModelExistsFor", 0, False),
        ("compileModel", 0, True),
        ("loadModel", 0, True),
        ("doLoadModel", 1, True),
        ("mapIOSurfacesWithModel", 0, True),
        *evaluation * 2,
    ]
    outer, inner = result["calls"][-2:]
    assert 2 <= inner["duration_ms"] <= outer["duration_ms"] <= result["predict_ms"][1]
    assert outer["start_ms"] < inner["start_ms"] and inner["phase"] == "prediction 2"
    assert result["unhooked"] == [] and not mocks.litter


def test_a_method_of_another_type_is_reported_and_left_alone(mocks, traceable):
    mocks.ane("-DOLD")
    trace = trace_model(traceable)
    assert trace.ok and not any(call.selector.startswith("compileModel") for call in trace.calls)
    odd, absent = trace.unhooked
    assert "compileModel:options:qos:error:] has the unexpected type encoding" in odd and "doUnloadModel" in absent


@pytest.mark.parametrize(
    ("fault", "code", "said"),
    [
        ("image", 0, "prediction 3"),
        ("state", 0, "prediction 3"),
        ("string", 2, "no prediction, since the input b is neither an array nor an image"),
        ("cpu", 0, "no prediction called a traced method.*--backend coreml"),
        ("client refuses", 1, "failed    doLoadModel"),
        ("client crash", 1, "mapIOSurfaces.*crashed with SIGABRT in -._ANEClient doEvaluateDirect"),
    ],
)
def test_traces_of_other_models(mocks, traceable, fault, code, said):
    mocks.set(fault=fault)
    assert re.search(said, run("trace", traceable, code=code).stdout, re.DOTALL)
