"""Caches as people share them: in archives, and pulled with `--redact`."""

import hashlib
import os
import shutil
import tempfile

import pytest

from e5tools.core.files import CACHE_FOLDER, MIB
from e5tools.models.corpus import read_corpus
from e5tools.models.store import load
from tests.cache_trees import add_bundle, add_entry, e5, entry_path, put, set_time, snapshot
from tests.support import run, run_json

UUID = "0A1B2C3D-0000-4000-8000-0123456789AB"
ANEHASH = "main/main_ane/model.anehash"
PRIVATE = (b"lovelace", UUID.encode(), b"k9/secret77")
MIL = f"""// exported from /Users/lovelace/work
program(1.3) {{
    func main<ios18>(tensor<fp16, [1, 64]> t0) {{
        tensor<fp16, [1, 64]> w = const()[name = string("w"),
            val = tensor<fp16, [1, 64]>(BLOBFILE(path = string("@model_path/{UUID}.bin"), offset = uint64(64)))];
        tensor<fp16, [1, 64]> t1 = add(x = t0, y = w)[name = string("t1")];
    }} -> (t1);
}}
"""


@pytest.fixture
def home(tmp_path):
    home = tmp_path / "Users/lovelace"
    source = put(home / f"Net_{UUID}.mlmodelc/model.mil", MIL.encode())
    put(source.with_name(f"{UUID}.bin"), 256)
    files = {
        ANEHASH: b"a" * 129,
        "analytics.mil": f'program(1.3) [from = string("{source}")] {{}}'.encode(),
        f"main/{UUID}/notes": b"/private/var/folders/k9/secret77/T/model.mil\0",
        "main/large": b"\1" * (MIB - 10) + b"/Users/lovelace/x" + bytes(100),  # The name spans two pieces.
    }
    file = add_bundle(entry_path(home / f"Library/Containers/{UUID}/Data", "a"), e5(source), files)
    file.with_name(f"link-{UUID}").symlink_to("/")
    put(home / f"Shipped_{UUID}.mlmodelc.bundle/H18.bundle/H18.e5", e5("/Users/lovelace/build/model.mil"))
    put(home / f"Shipped_{UUID}.mlmodelc.bundle/H18.bundle/{ANEHASH}", 129)
    return home


def leaks(folder):
    return [
        path
        for path in folder.rglob("*")
        for secret in PRIVATE
        if secret in os.fsencode(path.relative_to(folder)) or (path.is_file() and secret in path.read_bytes())
    ]


@pytest.mark.parametrize("flags", [(), ("--all-companions",)])
def test_a_redacted_pull_holds_no_name_and_still_opens(home, tmp_path, flags):
    out = tmp_path / "out"
    run("cache", "pull", home, "-o", tmp_path / "plain", *flags)
    assert len({path.name for path in leaks(tmp_path / "plain")}) >= 6
    result = run("cache", "pull", home, "-o", out, "--redact", *flags)
    assert not leaks(out) and "lovelace" not in result.output
    cases = read_corpus(out).cases
    assert len(cases) == 2 and "/Users/xxxxxxxx/" in load(out / cases[0].path / "H13G.bundle/H13G.e5").source
    for case, plain in zip(cases, read_corpus(tmp_path / "plain").cases, strict=True):
        # A hash of what was private would let anyone test a guess at it.
        assert case.name[-8:] != plain.name[-8:]
        for record in case.extra["files"]:
            data = (out / case.path / record["path"]).read_bytes()
            assert (record["size"], record["sha256"]) == (len(data), hashlib.sha256(data).hexdigest())
    assert "left out" in run("check", out / cases[0].path / "model.mil").stdout
    before = snapshot(out)
    again = run_json("cache", "pull", home, "-o", out, "--redact", *flags)
    assert [(case["status"], "changed" in case["message"]) for case in again["cases"]] == [("unchanged", False)] * 2
    assert snapshot(out) == before


def test_a_corpus_is_redacted_as_a_whole_or_not_at_all(home, tmp_path):
    run("cache", "pull", home, "-o", tmp_path / "plain")
    before = snapshot(tmp_path / "plain")
    assert "without --redact" in run("cache", "pull", home, "-o", tmp_path / "plain", "--redact", code=2).stderr
    assert snapshot(tmp_path / "plain") == before
    run("cache", "pull", home, "-o", tmp_path / "out", "--redact")
    add_entry(home, "later", e5("/Users/lovelace/later/model.mil"))
    assert "is redacted" in run("cache", "pull", home, "-o", tmp_path / "out").stdout
    assert len(read_corpus(tmp_path / "out").cases) == 3 and not leaks(tmp_path / "out")


def test_two_files_that_would_get_one_name_fail_their_case(tmp_path):
    add_entry(tmp_path / "home", "a", e5(), {UUID: b"1", UUID.replace("A", "F"): b"2"})
    result = run("cache", "pull", tmp_path / "home", "-o", tmp_path / "out", "--redact", code=1)
    assert "cannot be redacted" in result.stderr and not read_corpus(tmp_path / "out").cases


@pytest.fixture
def scratch(tmp_path, monkeypatch):
    (tmp_path / "scratch").mkdir()
    monkeypatch.setattr(tempfile, "tempdir", str(tmp_path / "scratch"))
    return tmp_path / "scratch"


@pytest.mark.parametrize(("form", "name"), [("zip", "a.zip"), ("zip", "a.ipa"), ("gztar", "a.tar.gz")])
def test_an_archive_gives_what_its_folder_gives(tmp_path, scratch, monkeypatch, form, name):
    tree = tmp_path / "tree"
    older, _newer = (add_entry(tree, label, e5()) for label in "ab")
    set_time(older, 1e9)
    put(tree / "Payload/Notes.app/Net.mlmodelc/model.mil", b"program(1.0) {}")
    put(tree / "Payload/Notes.app/Net.mlmodelc/model.specialization.bundle/H16G.bundle/H16G.e5", e5())
    archive = shutil.move(shutil.make_archive(tmp_path / "packed", form, tree), tmp_path / name)

    def facts(root):
        document = run_json("cache", "scan", root)
        keys = ("path", "state", "owner", "os_build", "bytes", "waste")
        found = [[entry[key] for key in keys] for entry in document["entries"]], document["outside"], document["roots"]
        return str(found).replace(str(root), "ROOT")

    assert facts(archive) == facts(tree) and "duplicate" in facts(archive)
    assert run_json("cache", "scan", archive / older.relative_to(tree))["found"] == 1
    monkeypatch.chdir(tmp_path)
    result = run("cache", "pull", name, "-o", "out", "--json")
    assert [file.read_bytes() for file in tmp_path.glob("out/Net-*/model.mil")] == [b"program(1.0) {}"]
    assert str(scratch) not in result.output + (tmp_path / "out/corpus.json").read_text()
    assert [case["status"] for case in run_json("cache", "pull", archive, "-o", "out")["cases"]] == ["unchanged"] * 3
    assert not list(scratch.iterdir())


def test_an_archive_of_the_cache_alone_names_no_owner(tmp_path):
    cache = add_entry(tmp_path, "a").parents[1]
    (cache / "elsewhere").symlink_to("/")
    archive = shutil.make_archive(tmp_path / CACHE_FOLDER, "gztar", cache.parent, CACHE_FOLDER)
    document = run_json("cache", "scan", archive)
    assert [entry["owner"] for entry in document["entries"]] == [None]
    assert document["links"] == [f"{archive}/{CACHE_FOLDER}/elsewhere"]


def test_a_damaged_archive_is_named_and_the_other_roots_are_scanned(tmp_path):
    add_entry(tmp_path / "home", "a")
    archive = shutil.make_archive(tmp_path / "cut", "zip", tmp_path / "home")
    os.truncate(archive, 200)
    result = run("cache", "scan", archive, tmp_path / "home", code=2)
    assert "cut.zip: expected a sound archive" in result.stderr and "1 entry" in result.stdout
