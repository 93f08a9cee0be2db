"""The real ctypes code, against libraries that abort on any misuse."""

import json
import os
import signal
import time

import pytest

from e5tools.commands.sweep import run_sweep
from e5tools.commands.sweep.result import sweep_lines
from e5tools.core.terminal import paint
from e5tools.models.corpus import read_corpus
from e5tools.models.store import load
from tests.mock_libraries import has_ended, started
from tests.support import run, run_json

DIMS = {"M": "3,128", "K": 77}
SWEEP = ("sweep", "--op", "matmul", "--dim", "M=3,128", "--dim", "K=77", "--pause", "0")


@pytest.fixture
def out(tmp_path):
    return tmp_path / "a corpus é"


def test_each_case_is_compiled_once_in_its_own_process(mocks, out):
    mocks.espresso([DIMS])
    cases = run_json(*SWEEP, "-o", out)["cases"]
    first, second = mocks.compiles
    assert (first.mask, first.forced, first.segmenter, first.custom) == ("4", "1", "graph", "")
    assert len(first.mil) == len(second.mil) and first.cache != second.cache
    assert len({first.pid, second.pid, str(os.getpid())}) == 3
    assert [load(out / case["path"]).operands[0].shape for case in cases] == [(3, 77), (128, 77)]
    recorded = read_corpus(out).cases[0].extra
    assert recorded["status_code"] == 0 and recorded["compile_seconds"] > 0 and recorded["runs_on"] == ["ane"]
    assert recorded["options"] == {"compute_device_types_mask": 4, "force_recompilation": 1, "segmenter": "graph"}
    assert "mock: compiling \\xff" in recorded["stderr"]
    assert recorded["host"]["os_build"] and recorded["host"]["chip"]
    assert sorted(path.name for path in out.iterdir()) == ["M128_K77_N64", "M3_K77_N64", "corpus.json"]
    run(*SWEEP, "-o", out)
    assert len(mocks.compiles) == 2


def test_devices_and_options_reach_the_library(mocks, out):
    mocks.espresso([DIMS])
    run(*SWEEP, "-o", out, "--devices", "cpu,ane", "--ane-options", "Fast=1")
    assert {(item.mask, item.custom) for item in mocks.compiles} == {("5", "Fast=1")}
    assert "its devices is" in run(*SWEEP, "-o", out, code=2).stderr


def test_optional_symbols_may_be_missing(mocks, out):
    mocks.espresso([DIMS], "-DBARE")
    assert "set_custom_ane_compiler_options" in run(*SWEEP, "-o", out, "--ane-options", "A=1", code=2).stderr
    mocks.set(fault="refuse", match="[128,")
    good, bad = run_sweep("matmul", DIMS, out, pause=0).cases
    assert good.extra["options"] == {"compute_device_types_mask": 4}
    assert bad.message == "e5rt_e5_compiler_compile returned 11 (the Neural Engine compile failed)"


@pytest.mark.parametrize(
    ("fault", "message"),
    [
        ("refuse", "returned 11 (the Neural Engine compile failed): no such shape"),
        ("crash", "crashed with SIGSEGV in e5rt_e5_compiler_compile"),
        ("exit", "exited with code 0 in e5rt_e5_compiler_compile"),
        ("empty", "reported success but wrote no E5"),
        ("hang", "timed out after 1 s"),
        ("flood", "timed out after 1 s"),
    ],
)
def test_a_fault_fails_that_case_alone(mocks, out, fault, message):
    mocks.espresso([DIMS])
    mocks.set(fault=fault, match="[3,")
    result = run(*SWEEP, "-o", out, "--timeout", 1 if "timed" in message else 60, code=1)
    assert message in result.stdout and "\x1b" not in result.output
    bad, good = read_corpus(out).cases
    assert (bad.status, good.status, len(bad.extra["failures"]), len(mocks.compiles)) == ("failed", "ok", 2, 3)
    assert len(bad.extra["stderr"]) < 10_000
    assert sorted(path.name for path in (out / bad.path).iterdir()) == ["model.mil", "weights.bin"]


def test_a_crash_after_the_job_is_done_costs_no_bundle(mocks, out):
    mocks.espresso([DIMS])
    mocks.set(fault="late crash")
    assert not run_sweep("matmul", DIMS, out, pause=0).failed


def test_a_second_run_tries_only_the_failed_case(mocks, out):
    mocks.espresso([DIMS])
    mocks.set(fault="refuse", match="[3,")
    run(*SWEEP, "-o", out, code=1)
    mocks.set(fault="")
    assert run_json(*SWEEP, "-o", out)["kept"] == 1
    assert len(mocks.compiles) == 4
    assert [(case.name, case.status) for case in read_corpus(out).cases] == [
        ("M3_K77_N64", "ok"),
        ("M128_K77_N64", "ok"),
    ]


@pytest.mark.parametrize(("settings", "pauses"), [({"once": True}, 1), ({"match": "[3,"}, 2), ({"match": "[128,"}, 1)])
def test_it_pauses_between_a_failure_and_the_next_compile(mocks, out, tmp_path, monkeypatch, settings, pauses):
    mocks.espresso([DIMS])
    mocks.set(fault="refuse", **({"once": tmp_path / "once"} if "once" in settings else settings))
    waits, sleep = [], time.sleep
    monkeypatch.setattr(time, "sleep", lambda seconds: waits.append(seconds) if seconds > 1 else sleep(seconds))
    result = run_sweep("matmul", DIMS, out)
    assert waits == [15] * pauses
    assert len(result.failed) == ("once" not in settings)
    said = "\n".join(map(paint, sweep_lines(result)))
    assert ("M3_K77_N64  ok  passed only on its second try; the first: e5rt_" in said) == ("once" in settings)


def test_a_bundle_that_we_cannot_read_is_kept(mocks, out):
    mocks.espresso([DIMS])
    mocks.set(fault="junk", match="[3,")
    assert "cannot read the E5" in run(*SWEEP, "-o", out).stdout
    assert next((out / "M3_K77_N64").rglob("*.e5")).read_text() == "junk\n"


@pytest.mark.parametrize("library", ["none", "absent", "incomplete", "crashing", "inmemory"])
def test_without_a_library_nothing_is_written_and_the_alternative_is_named(mocks, out, monkeypatch, library):
    if library == "absent":
        monkeypatch.setenv("E5TOOLS_ESPRESSO", str(out / "libnone.so"))
    elif library == "incomplete":
        mocks.espresso([], "-DNO_COMPILE")
    elif library == "crashing":
        mocks.espresso([])
        mocks.set(fault="load")
    backend = "inmemory" if library == "inmemory" else "e5rt"
    assert "--backend synthetic" in run(*SWEEP, "--backend", backend, "-o", out, code=2).stderr
    assert not out.exists()


@pytest.mark.parametrize("stop", [signal.SIGINT, signal.SIGKILL])
def test_a_stopped_sweep_leaves_no_process_and_resumes(mocks, out, stop):
    mocks.espresso([DIMS])
    mocks.set(fault="hang", match="[128,")
    with started(*SWEEP, "-o", out) as process:
        try:
            while len(mocks.compiles) < 2:
                assert process.poll() is None
                time.sleep(0.02)
            assert "another sweep" in run(*SWEEP, "-o", out, code=2).stderr
        finally:
            process.send_signal(stop)
        assert b"Traceback" not in process.stderr.read()
    assert process.returncode == (130 if stop == signal.SIGINT else -stop)
    assert has_ended(mocks.compiles[1].pid)
    assert [case["status"] for case in json.loads((out / "corpus.json").read_text())["cases"]] == ["ok"]
    mocks.set(fault="")
    assert run_json(*SWEEP, "-o", out)["kept"] == 1
    assert len(mocks.compiles) == 3 and len(list(out.iterdir())) == 3


@pytest.mark.parametrize(("op", "name"), [("matmul", "K"), ("relu", "S")])
def test_inmemory_records_strides_and_times(mocks, out, op, name):
    mocks.ane()
    arguments = ("sweep", "--op", op, "--dim", f"{name}=32,77", "--backend", "inmemory", "--pause", 0, "-o", out)
    run(*arguments)
    measured = [case.measurements for case in read_corpus(out).cases]
    assert [(item["inputs.a.Width"], item["inputs.a.RowStride"]) for item in measured] == [(32, 64), (77, 192)]
    assert {"first_compile_ms", "repeated_compile_ms", "outputs.r@output.RowStride"} < measured[0].keys()
    assert measured[0]["repeated_compile_ms"] < 30 <= measured[0]["first_compile_ms"] and measured[0]["cached_load_ms"]
    assert read_corpus(out).cases[0].extra["cache_hit"] is True
    assert "inputs.a.Type" not in measured[0]
    assert not mocks.litter
    assert run_json(*arguments)["kept"] == 2


@pytest.mark.parametrize(
    ("fault", "code", "message"),
    [
        ("refuse", 1, "compileWithQoS:options:error:] failed: InvalidMILProgram"),
        ("crash", 1, "crashed with SIGSEGV in -[_ANEInMemoryModel compileWithQoS"),
        ("unloadable", 1, "loadWithQoS:options:error:] failed: busy"),
        ("busy", 0, "1 case compiled by inmemory\nstand-in"),
        ("old", 2, "lacks -[_ANEInMemoryModel modelAttributes]"),
    ],
)
def test_inmemory_faults(mocks, out, fault, code, message):
    mocks.ane(*["-DOLD"] * (fault == "old"))
    mocks.set(fault=fault)
    assert message in run("sweep", "--op", "linear", "--backend", "inmemory", "--pause", 0, "-o", out, code=code).output
    assert not mocks.litter


def test_without_a_cache_hit_the_second_compile_is_a_whole_one(mocks, out):
    mocks.ane()
    mocks.set(fault="uncached")
    (case,) = run_sweep("relu", {}, out, backend="inmemory").cases
    assert case.extra["cache_hit"] is False and case.measurements["repeated_compile_ms"] >= 30
    assert "cached_load_ms" not in case.measurements


def test_ctrl_c_removes_what_inmemory_staged_and_cached(mocks, out):
    mocks.ane()
    mocks.set(fault="hang")
    with started("sweep", "--op", "linear", "--backend", "inmemory", "-o", out) as process:
        try:
            while not list(mocks.daemon.iterdir()):
                assert process.poll() is None
                time.sleep(0.02)
        finally:
            process.send_signal(signal.SIGINT)
        assert b"Traceback" not in process.stderr.read()
    assert process.returncode == 130
    assert not mocks.litter


def test_a_failed_redo_keeps_the_earlier_bundle(mocks, out):
    mocks.espresso([DIMS])
    run(*SWEEP, "-o", out)
    (out / "M3_K77_N64/weights.bin").unlink()
    mocks.set(fault="refuse", match="[3,")
    run(*SWEEP, "-o", out, code=1)
    assert load(out / "M3_K77_N64").operands[0].shape == (3, 77)
    mocks.set(fault="")
    run(*SWEEP, "-o", out)
    assert (out / "M3_K77_N64/weights.bin").exists()


def test_an_empty_e5_fails_its_case(mocks, out):
    mocks.espresso([DIMS])
    next((mocks.bundles / "M3_K77_N64").rglob("*.e5")).write_bytes(b"")
    assert [case["status"] for case in run_json(*SWEEP, "-o", out, code=1)["cases"]] == ["failed", "ok"]


def test_a_stand_in_library_is_named(mocks, out):
    mocks.espresso([DIMS])
    assert f"{os.environ['E5TOOLS_ESPRESSO']} was loaded in place of Apple's" in run(*SWEEP, "-o", out).stdout
