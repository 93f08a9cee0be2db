"""`doctor` against the mock libraries, and the packs in `tests/fixtures/packs`."""

import json
import plistlib
import zipfile
from dataclasses import replace

import pytest

from e5tools.apple import host
from e5tools.commands.doctor import run_doctor, trials
from e5tools.commands.doctor.trials import SHAPES, check_case
from e5tools.models.corpus import read_corpus
from e5tools.models.store import load
from tests import builders
from tests.mock_libraries import TWO_INPUTS
from tests.support import ROOT, run, run_json

ROUTES = ("compile", "run", "inmemory", "hwx", "coreml", "trace")
PACKS = sorted((ROOT / "tests" / "fixtures" / "packs").glob("*.zip"))


@pytest.fixture
def few(monkeypatch):
    """One shape, which the made-up HWX has too."""
    shape = {"M": 3, "K": 77, "N": 77, "depth": 1}
    monkeypatch.setattr(trials, "SHAPES", [shape])
    monkeypatch.setattr(trials, "_ODD", shape)
    return [shape]


def doctor(*arguments, code=0):
    return {check["name"]: check for check in run_json("doctor", "--pause", 0, *arguments, code=code)["checks"]}


def statuses(checks, prefix):
    return [check["status"] for name, check in checks.items() if name.startswith(f"{prefix} M")]


def replay(pack, folder):
    """What today's reader makes of the bundles in a pack."""
    with zipfile.ZipFile(pack) as archive:
        archive.extractall(folder)
    cases = [case for case in read_corpus(folder).cases if case.status == "ok"]
    return [
        check for case in cases for check in check_case(case.name, folder / case.path, case.extra.get("descriptors"))
    ]


@pytest.mark.parametrize("pack", ["mock", *PACKS], ids=lambda pack: getattr(pack, "stem", pack))
def test_pack(request, tmp_path, pack):
    if pack == "mock":
        request.getfixturevalue("mocks").espresso(request.getfixturevalue("few"))
        run_doctor(pack=(pack := tmp_path / "mock.zip"), pause=0, timeout=60)
    checks = replay(pack, tmp_path / "unpacked")
    assert checks, "this pack holds no bundle"
    assert [check for check in checks if check.status == "failed"] == []


def test_elsewhere_it_says_what_it_skipped(mocks, tmp_path):
    checks = doctor("--pack", tmp_path / "p.zip")
    assert [name for name, check in checks.items() if check["status"] == "ok"] == ["system", "self-test"]
    assert {name for name, check in checks.items() if check["status"] == "skipped"} >= {"Espresso", "profile", *ROUTES}
    assert zipfile.ZipFile(tmp_path / "p.zip").namelist() == ["doctor.json"]
    assert "Apple's compiler did not run" in run("doctor").stdout


def test_each_shape_is_held_against_its_mil_and_the_runtime(mocks):
    mocks.espresso(SHAPES)
    mocks.set(strides="elements")
    checks = doctor()
    assert [statuses(checks, kind) for kind in ("compile", "read", "MIL", "descriptors")] == [["ok"] * 4] * 4
    assert "a: rows of 154 bytes are padded to 192" in checks["MIL M4_K77_N32"]["detail"]
    assert checks["descriptors M4_K77_N32"]["detail"].endswith("count elements")
    assert "stand-in" in checks["Espresso"]["detail"]


def test_each_route_is_tried_and_its_files_are_packed(mocks, few, tmp_path):
    mocks.espresso(few)
    mocks.ane()
    mocks.hwx(h13=4, h16=5)
    mocks.model(TWO_INPUTS)
    checks = doctor("--pack", tmp_path / "p.zip")
    tried = [(name.split()[0], check["status"]) for name, check in checks.items() if name.split()[0] in ROUTES]
    assert tried == [(route, "ok") for route in ("compile", "run", "inmemory", "hwx", "hwx", "coreml", "trace")]
    assert checks["profile"]["detail"] == "h16g, 16 cores"
    assert {"board_type=1099511627776", "subtype=7"} < set(checks["profile"]["items"])
    assert {"run M3_K77_N77", "inmemory M3_K77_N77"} == {name for name in checks if "numpy" in checks[name]["detail"]}
    packed = {name.rsplit("/")[-1] for name in zipfile.ZipFile(tmp_path / "p.zip").namelist()}
    assert {"H13G.e5", "model.hwx", "analytics.mil"} < packed and not mocks.litter
    assert len(replay(tmp_path / "p.zip", tmp_path / "unpacked")) == 9
    assert "_ANEUnheardOf" in checks["AppleNeuralEngine"]["items"]
    assert checks["classes"]["detail"].endswith("missing: _ANEVirtualClient")
    assert checks["selectors"]["status"] == "ok"
    assert "inputs.a.RowStride=192" in checks["inmemory M3_K77_N77"]["items"]


def test_without_a_neural_engine_it_tries_the_cpu_and_the_hwx_route(mocks, few):
    mocks.espresso(few)
    mocks.ane()
    mocks.hwx(h13=4, h16=5)
    mocks.model(TWO_INPUTS)
    mocks.set(fault="virtual", units=0)
    checks = doctor()
    assert checks["profile"]["detail"].startswith("this is a virtual machine with no Neural Engine")
    assert {item.mask for item in mocks.compiles} == {"1"} and checks["inmemory"]["status"] == "skipped"
    assert [statuses(checks, kind) for kind in ("compile", "run", "hwx")] == [["ok"], ["ok"], ["ok", "ok"]]


def test_the_profile_comes_from_the_ioregistry_too(mocks, monkeypatch):
    properties = {"ANEDevicePropertyTypeANEArchitectureTypeStr": "h14g", "ANEDevicePropertyNumANECores": 16}
    answers = {
        "H11ANEIn": plistlib.dumps([{"DeviceProperties": properties, "FirmwareLoaded": True, "Serial": "secret"}]),
        "H1xANELoadBalancer": plistlib.dumps([{"DeviceProperties": {"ANEDevicePropertyNumANEs": 2}}]),
    }
    monkeypatch.setattr(host, "_output", lambda *command: answers.get(command[-1]))
    found = run_json("doctor")
    assert found["profile"] == {
        **{"architecture": "h14g", "cores": 16, "firmware_loaded": True, "engines": 2},
        **{"virtual_machine": False, "has_ane": True},
    }
    assert "h14g, 16 cores, firmware loaded" in run("doctor").stdout
    answers = {"H11ANEIn": b"", "ANEDriver": plistlib.dumps([{"DeviceProperties": properties}])}
    assert doctor()["profile"]["detail"] == "h14g, 16 cores"
    answers = {"H11ANEIn": b"\n", "kern.hv_vmm_present": b"1\n"}
    assert "a virtual machine with no Neural Engine" in doctor()["profile"]["detail"]
    answers = {"H11ANEIn": b"<?xml ?><plist><array><dict>"}
    assert doctor()["profile"]["status"] == "skipped"


def test_before_macos_15_no_ios18_is_compiled(mocks, monkeypatch):
    mocks.espresso([])
    machine = {**host.describe_host(), "os": "macOS 14.7.1"}
    monkeypatch.setattr(host, "describe_host", lambda: machine)
    checks = doctor()
    assert checks["system"]["status"] == "warning" and "needs macOS 15" in checks["compile"]["detail"]
    assert not mocks.compiles


def test_dense_ports_between_casts_are_no_fault_and_a_new_slot_is_a_discovery(mocks, few, monkeypatch):
    mocks.espresso(few)
    ports = ([builders.tensor(name, 3, 77, row=2)] for name in "ar")
    data = builders.e5(builders.function(*ports, kinds=("Cast", "AneInference", "Cast")))
    next(mocks.bundles.rglob("*.e5")).write_bytes(data)
    mocks.set(strides="dense")
    monkeypatch.setattr(trials, "load", lambda file: replace(load(file), new_slots=("Symbol.slot_40",)))
    said = run("doctor").stdout
    assert "warning" not in said and "Cast, AneInference, Cast; a discovery" in said and "a: dense; r: dense" in said
    assert "Symbol.slot_40" in said and "send us a pack" in said


def test_containers_are_opened_only_on_request(mocks, monkeypatch, tmp_path):
    monkeypatch.setenv("HOME", str(tmp_path))
    (tmp_path / "Library/Containers/app/Data/Library/Caches/app/com.apple.e5rt.e5bundlecache").mkdir(parents=True)
    assert doctor()["caches"]["items"] == [] and "need --containers" in doctor()["caches"]["detail"]
    assert len(doctor("--containers")["caches"]["items"]) == 1


def test_a_runtime_that_disagrees_is_a_finding_and_stays_one_in_the_pack(mocks, tmp_path):
    mocks.espresso(SHAPES)
    mocks.set(strides="dense")
    checks = doctor("--pack", tmp_path / "p.zip", code=1)
    assert statuses(checks, "descriptors") == ["ok", "failed", "failed", "failed"]
    assert "the strides [154, 2], and we read [192, 2]" in checks["descriptors M4_K77_N32"]["detail"]
    assert sum(check.status == "failed" for check in replay(tmp_path / "p.zip", tmp_path / "unpacked")) == 3


def test_a_bundle_that_disagrees_with_its_mil_is_a_finding(mocks):
    mocks.espresso(SHAPES, "-DBARE")
    one, other = (next((mocks.bundles / name).rglob("*.e5")) for name in ("M4_K77_N32", "M3_K64_N50"))
    one.write_bytes(other.read_bytes())
    other.write_bytes(other.read_bytes()[:500])
    checks = doctor(code=1)
    assert "a: its shape is [3, 64], but the source says [4, 77]" in checks["MIL M4_K77_N32"]["detail"]
    assert statuses(checks, "read") == ["ok", "ok", "failed", "ok"]
    assert statuses(checks, "descriptors") == ["skipped"] * 4
    assert "set_segmenter" in checks["optional symbols"]["detail"]


def test_a_crash_in_the_descriptor_calls_costs_no_bundle(mocks, few):
    mocks.espresso(few)
    mocks.set(strides="crash")
    checks = doctor()
    assert (statuses(checks, "MIL"), statuses(checks, "descriptors")) == (["ok"], ["warning"])


def test_it_gives_the_neural_engine_up_after_two_failures_and_tries_the_cpu(mocks):
    mocks.espresso(SHAPES, "-DBARE")
    mocks.set(fault="virtual")
    assert statuses(doctor(code=1), "compile") == ["failed", "failed", "skipped", "skipped", *["ok"] * 4]


def test_a_library_that_was_named_and_does_not_load_is_a_finding(mocks, monkeypatch, tmp_path):
    monkeypatch.setenv("E5TOOLS_ESPRESSO", str(tmp_path / "libnone.so"))
    assert doctor(code=1)["Espresso"]["status"] == "failed"


def test_a_pack_names_neither_the_user_nor_their_apps(mocks, monkeypatch, tmp_path):
    home = tmp_path / "zebedee"
    (home / "Library/Caches/com.example.diary/com.apple.e5rt.e5bundlecache/25G83").mkdir(parents=True)
    for variable, value in (("HOME", home), ("TMPDIR", home), ("LOGNAME", "zebedee")):
        monkeypatch.setenv(variable, str(value))
    mocks.espresso(SHAPES, "-DBARE")
    mocks.set(fault="leak", match="[4,")
    assert "com.example.diary" in doctor("--pack", home / "p.zip")["caches"]["items"][0]
    assert not any("zebedee" in item.mil for item in mocks.compiles)
    with zipfile.ZipFile(home / "p.zip") as archive:
        everything = b"".join(name.encode() + archive.read(name) for name in archive.namelist())
        results = json.loads(archive.read("doctor.json"))
    assert b"for USER in" in everything and b"zebedee" not in everything and b"diary" not in everything
    assert [name.rsplit("/")[-1] for name in results["masked"]] == ["log"]
    assert results["apple_compiler"] is False


@pytest.mark.parametrize("name", ["absent/p.zip", ".", "Net.mlpackage/p.zip"])
def test_a_pack_that_cannot_be_written_is_refused_before_any_compile(mocks, tmp_path, name):
    mocks.espresso([])
    (tmp_path / "Net.mlpackage").mkdir()
    run("doctor", "--pack", tmp_path / name, code=2)
    assert not mocks.compiles


def test_a_pack_replaces_only_an_earlier_pack_and_keeps_its_mode(mocks, tmp_path):
    with zipfile.ZipFile(own := tmp_path / "own.zip", "w") as archive:
        archive.writestr("doctor.json", "the user's notes")
    assert "not a pack from doctor" in run("doctor", "--pack", own, code=2).stderr
    assert zipfile.ZipFile(own).read("doctor.json") == b"the user's notes"
    run("doctor", "--pack", pack := tmp_path / "pack.zip")
    pack.chmod(0o600)
    run("doctor", "--pack", pack)
    assert pack.stat().st_mode & 0o777 == 0o600
