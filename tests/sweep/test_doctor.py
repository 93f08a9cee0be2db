"""`doctor` against the mock libraries, and the packs in `tests/fixtures/packs`."""

import json
import zipfile

import pytest

from e5tools.store.corpus import read_corpus
from e5tools.sweep.doctor import run_doctor
from e5tools.sweep.trials import SHAPES
from e5tools.sweep.verdicts import judge
from tests.mock_libraries import Mocks
from tests.support import ROOT, run, run_json

PACKS = sorted((ROOT / "tests" / "fixtures" / "packs").glob("*.zip"))


@pytest.fixture
def mocks(monkeypatch, tmp_path, tmp_path_factory):
    return Mocks(monkeypatch, tmp_path, tmp_path_factory)


def doctor(*arguments, code=0):
    return {check["name"]: check for check in run_json("doctor", "--pause", 0, *arguments, code=code)["checks"]}


def statuses(checks, prefix):
    return [check["status"] for name, check in checks.items() if name.startswith(f"{prefix} M")]


def replay(pack, folder):
    """What today's reader makes of the bundles in a pack."""
    with zipfile.ZipFile(pack) as archive:
        archive.extractall(folder)
    cases = [case for case in read_corpus(folder).cases if case.status == "ok"]
    return [check for case in cases for check in judge(case.name, folder / case.path, case.extra.get("descriptors"))]


@pytest.mark.parametrize("pack", ["mock", *PACKS], ids=lambda pack: getattr(pack, "stem", pack))
def test_pack(request, tmp_path, pack):
    if pack == "mock":
        request.getfixturevalue("mocks").espresso(SHAPES)
        run_doctor(pack=(pack := tmp_path / "mock.zip"), pause=0, timeout=60)
    checks = replay(pack, tmp_path / "unpacked")
    assert checks, "this pack holds no bundle"
    assert [check for check in checks if check.status == "failed"] == []


def test_elsewhere_it_says_what_it_skipped(mocks, tmp_path):
    checks = doctor("--pack", tmp_path / "p.zip")
    assert [name for name, check in checks.items() if check["status"] == "ok"] == ["system", "self-test"]
    assert {checks[name]["status"] for name in ("Espresso", "AppleNeuralEngine", "compile", "inmemory")} == {"skipped"}
    assert zipfile.ZipFile(tmp_path / "p.zip").namelist() == ["doctor.json"]
    assert "Apple's compiler did not run" in run("doctor").stdout


def test_all_checks_run_where_the_libraries_are(mocks):
    mocks.espresso(SHAPES)
    mocks.ane()
    mocks.set(strides="elements")
    checks = doctor()
    assert [statuses(checks, kind) for kind in ("compile", "read", "MIL", "descriptors")] == [["ok"] * 4] * 4
    assert "a: rows of 154 bytes are padded to 192" in checks["MIL M4_K77_N32"]["detail"]
    assert checks["descriptors M4_K77_N32"]["detail"].endswith("count elements")
    assert "stand-in" in checks["Espresso"]["detail"]
    assert "_ANEUnheardOf" in checks["AppleNeuralEngine"]["items"]
    assert checks["classes"]["detail"].endswith("missing: _ANEVirtualClient")
    assert checks["selectors"]["status"] == "ok"
    assert "inputs.a.RowStride=192" in checks["inmemory M4_K77_N32"]["items"]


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


def test_a_crash_in_the_descriptor_calls_costs_no_bundle(mocks):
    mocks.espresso(SHAPES)
    mocks.set(strides="crash")
    checks = doctor()
    assert (statuses(checks, "MIL"), statuses(checks, "descriptors")) == (["ok"] * 4, ["warning"] * 4)


def test_it_gives_up_after_two_failures(mocks):
    mocks.espresso(SHAPES)
    mocks.set(fault="refuse")
    assert statuses(doctor(code=1), "compile") == ["failed", "failed", "skipped", "skipped"]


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


@pytest.mark.parametrize("name", ["absent/p.zip", "."])
def test_a_pack_that_cannot_be_written_is_refused_before_any_compile(mocks, tmp_path, name):
    mocks.espresso([])
    run("doctor", "--pack", tmp_path / name, code=2)
    assert not mocks.compiles
