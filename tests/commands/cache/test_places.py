"""Places that need care: apps' containers, the daemon's cache, and bundles that ship with the system."""

import errno
import os
from pathlib import Path

import pytest

from e5tools.commands.cache import search
from e5tools.commands.cache.pull import pull_caches
from e5tools.commands.cache.scan import scan_caches
from e5tools.commands.cache.selection import Selection
from e5tools.models.corpus import read_corpus
from tests.cache_trees import add_entry, e5, put
from tests.support import run, run_json


@pytest.fixture
def home(tmp_path, monkeypatch):
    monkeypatch.setenv("HOME", str(tmp_path / "home"))
    monkeypatch.setattr(search, "SYSTEM_DAEMON_CACHE", str(tmp_path / "system/com.apple.aned"))
    return tmp_path / "home"


@pytest.mark.parametrize("command", ["scan", "pull"])
def test_containers_are_announced_or_left_out(home, tmp_path, monkeypatch, command):
    def words(*more):
        return "cache", command, *more, *(("-o", tmp_path / "out") if command == "pull" else ())

    add_entry(home, "plain", e5(put(tmp_path / "model.mil")))
    assert not run(*words()).stderr
    boxed = home / "Library/Containers/boxed"
    add_entry(boxed / "Data", "boxed")
    assert "macOS may ask" in run(*words()).stderr and "macOS may ask" in run(*words(home)).stderr
    assert not run(*words(home / "Library/Caches")).stderr
    assert run_json(*words("--no-containers", boxed))["found"] == 1
    opened, real = [], os.scandir
    monkeypatch.setattr(os, "scandir", lambda path: opened.append(str(path)) or real(path))
    for roots in ((), (home,)):
        assert "left out" in run(*words("--no-containers", *roots)).stderr
        assert run_json(*words("--no-containers", *roots))["found"] == 1
    assert opened and not [path for path in opened if "Library/Containers" in path]


def test_a_source_in_a_container_that_is_left_out_is_not_looked_for(home, tmp_path):
    add_entry(home, "a", e5(put(home / "Library/Containers/x/Data/model.mil", b"program(1.0) {}")))
    assert scan_caches().sources_not_checked == 0 and scan_caches(containers=False).sources_not_checked == 1
    (case,) = pull_caches(into=tmp_path / "out", containers=False).cases
    assert "container" in case.source_status and not list(tmp_path.glob("out/*/model.mil"))


def test_the_daemons_cache_is_measured_or_said_to_be_unreadable(home, monkeypatch):
    assert scan_caches().daemon_caches == ()
    folder = Path(search.SYSTEM_DAEMON_CACHE)
    put(folder / "a/model.hwx", 3 << 30)
    put(folder / "b/model.hwx", 5)
    for roots in ((), (folder,), (folder.parent,)):
        document = run_json("cache", "scan", *roots)
        assert document["daemon_caches"] == [{"path": str(folder), "bytes": (3 << 30) + 5, "error": None}]
        assert document["bytes"] == 0
    real = os.scandir
    for closed, said in {folder / "a": "at least 5", folder: "aned could not be read: Permission denied"}.items():

        def scandir(path, closed=closed):
            if str(path) == str(closed):
                raise OSError(errno.EACCES, "Permission denied")
            return real(path)

        monkeypatch.setattr(os, "scandir", scandir)
        assert said in run("cache", "scan").stdout


def test_shipped_bundles_are_pulled(tmp_path):
    resources, out = tmp_path / "Vision.framework/Resources", tmp_path / "out"
    for folder in ("A.mlmodelc/model.specialization.bundle/H16G", "B.mlmodelc.bundle/H18", "C.bundle/universal"):
        file = put(resources / f"{folder}.bundle/{Path(folder).name}.e5", e5("/built/elsewhere/model.mil"))
        put(file.parent / "main/main_ane/model.anehash", 129)
    for model in "AB":
        put(resources / f"{model}.mlmodelc/model.mil", f"// {model}\nprogram(1.0) {{}}".encode())
    loose = put(tmp_path / "loose.e5", e5())
    assert not pull_caches(tmp_path, into=out, select=Selection(owners="other")).cases
    assert str(loose) in run("cache", "pull", tmp_path, "-o", out, "--owner", "vision").stdout
    assert [case.name[:2] for case in read_corpus(out).cases] == ["A-", "B-", "C-"]
    assert [file.read_text()[:4] for file in sorted(out.glob("*/model.mil"))] == ["// A", "// B"]
    assert len(list(out.rglob("model.anehash"))) == 3
    again = pull_caches(tmp_path, into=out)
    assert ([case.status for case in again.cases], again.outside) == (["unchanged"] * 3, (str(loose),))
    assert run("cache", "scan", tmp_path, "--waste", "all", "-0").stdout == ""
