"""Each file is opened and decoded once for a command, and each folder listed once."""

import os
import shutil
from collections import Counter

import pytest

import e5tools
from e5tools.commands.cache.places import build_above
from e5tools.e5 import records
from e5tools.hwx.container import Container
from e5tools.mil import parser
from e5tools.models import store as loading
from tests import builders, packages
from tests.support import SAMPLES, run, run_json, write

SMALL, LARGE, MIXED = SAMPLES / "matmul/M4_K32_N8", SAMPLES / "matmul/M4_K77_N8", SAMPLES / "mixed"


@pytest.fixture
def counts(monkeypatch):
    found = Counter()

    def counting(owner, name, key):
        real = getattr(owner, name)

        def counted(*arguments, **options):
            found[name, key(*arguments)] += 1
            return real(*arguments, **options)

        monkeypatch.setattr(owner, name, counted)

    counting(os, "open", lambda path, *_: os.path.realpath(path))
    counting(os, "scandir", os.path.realpath)
    counting(records, "_find_extents", lambda decoded, _: decoded.data)
    counting(parser, "parse_mil", lambda data, *_: bytes(data))
    counting(Container, "__init__", lambda _, data: bytes(data))
    return found


@pytest.mark.parametrize(
    ("arguments", "code"),
    [
        (["inspect", MIXED], 0),
        (["inspect", "--raw", MIXED], 0),
        (["hex", MIXED], 0),
        (["check", "--require-ane", SMALL], 0),
        (["check", SAMPLES], 0),
        (["correlate", MIXED], 0),
        (["diff", SMALL, LARGE], 1),
        (["diff", "a", "b"], 1),
        (["explain", SAMPLES / "matmul"], 0),
        (["schema", "drift", SAMPLES], 0),
        (["report", SMALL, LARGE, "-o", "report.html"], 0),
        (["report", "a", "b", "-o", "report.html"], 0),
        (["placement", "p.mlpackage"], 0),
        (["weights", MIXED / "model.mil", "-o", "weights.npz"], 0),
        (["disasm", "a"], 0),
        (["report", MIXED, "-o", "report.html"], 0),
    ],
    ids=lambda value: value[0] if isinstance(value, list) else "",
)
def test_nothing_is_opened_decoded_or_listed_twice(tmp_path, monkeypatch, counts, arguments, code):
    monkeypatch.chdir(tmp_path)
    write(tmp_path / "a/model.hwx", builders.hwx(77))
    write(tmp_path / "b/model.hwx", builders.hwx(16))
    packages.package(tmp_path / "p.mlpackage")
    e5tools.load(builders.hwx()), e5tools.placement(SMALL / "model.mil")
    e5tools.load(builders.matmul())  # Schemas are read once in a process.
    counts.clear()
    run(*arguments, code=code)
    assert "open" in {name for name, _ in counts} and len(counts) > 2
    assert [key for key, uses in counts.items() if uses > 1] == []


def test_a_store_that_has_let_go_of_a_file_reads_it_again(monkeypatch):
    wanted = e5tools.check(SAMPLES), e5tools.diff(SMALL, LARGE)
    monkeypatch.setattr(loading, "_BUDGET", loading._LEAST_COST)
    assert (e5tools.check(SAMPLES), e5tools.diff(SMALL, LARGE)) == wanted


def test_many_large_files_do_not_use_up_the_descriptors(tmp_path):
    for number in range(60):
        with write(tmp_path / f"{number}.hwx", builders.hwx()).open("r+b") as stream:
            stream.truncate(3 << 20)
    before = len(os.listdir("/dev/fd"))  # noqa: PTH208
    with loading.Store() as store:
        assert len(store.folder(tmp_path).programs) == 60
        assert len(os.listdir("/dev/fd")) <= before + 16  # noqa: PTH208
    assert len(os.listdir("/dev/fd")) <= before  # noqa: PTH208


@pytest.mark.parametrize("form", [str, lambda path: path, lambda path: [path], lambda path: iter([str(path)])])
def test_every_function_takes_one_path_or_several_alike(tmp_path, form):
    (e5,) = map(str, MIXED.rglob("*.e5"))
    assert e5tools.schema_drift(form(MIXED)).groups[0].files == (e5,)
    assert e5tools.infer_schema(form(MIXED)).files == (e5,)
    assert e5tools.check(form(MIXED)).checked[0] == e5
    assert e5tools.inspect(form(MIXED))[0].program.path == e5
    assert e5tools.write_report(form(MIXED), tmp_path / "a.html").views == ("program",)
    assert len(e5tools.scan_caches(form(MIXED)).entries) == 1
    assert len(e5tools.pull_caches(form(MIXED), into=tmp_path / "pulled").cases) == 1


def test_every_command_agrees_on_what_is_synthetic(tmp_path):
    for path, marked in ((MIXED / "model.mil", True), (SMALL / "model.mil", False)):
        assert run_json("inspect", path)["files"][0]["synthetic"] is marked
        assert run_json("inspect", "--raw", path)["files"][0]["synthetic"] is marked
        assert bool(e5tools.check(path).synthetic) is marked
        assert e5tools.diff(path, path).synthetic is marked
        assert e5tools.write_report(path, tmp_path / "a.html").synthetic is marked


@pytest.mark.parametrize("build", ["25A354", "25A5279m", "22E772610a"])
def test_drift_and_the_cache_agree_on_an_os_build(tmp_path, build):
    cache = shutil.copytree(MIXED / "com.apple.e5rt.e5bundlecache/synthetic", tmp_path / build).parent
    assert build_above(tmp_path / build / "a") == build
    assert e5tools.schema_drift(cache).groups[0].os_build == e5tools.scan_caches(cache).entries[0].os_build == build
