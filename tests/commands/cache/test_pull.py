"""`cache pull`."""

import errno
import fcntl
import hashlib
import json
import os
import shutil
import time

import pytest

from e5tools.commands.cache import case_files, pull
from e5tools.commands.cache.pull import pull_caches
from e5tools.core.errors import E5Error
from e5tools.models.corpus import read_corpus
from tests.cache_trees import DEAD_PID, add_bundle, add_entry, add_temporary, e5, entry_path, put, set_time, snapshot
from tests.support import run, run_json, shared

ANEHASH = "main/main_ane/model.anehash"
BNNS = "main/main_bnns/bnns_program.bnnsir"
MIL = """program(1.3) {
    func main<ios18>(tensor<fp16, [1, 64]> t0) {
        tensor<fp16, [1, 64]> w = const()[name = string("w"),
            val = tensor<fp16, [1, 64]>(BLOBFILE(path = string("@model_path/weights/w.bin"), offset = uint64(64)))];
        tensor<fp16, [1, 64]> t2 = add(x = t0, y = w)[name = string("t2")];
    } -> (t2);
}
"""


@pytest.fixture
def home(tmp_path):
    """One entry with a source, its weights and a large companion."""
    source = put(tmp_path / "Net.mlmodelc/model.mil", MIL.encode())
    put(source.parent / "weights/w.bin", 256)
    data = e5(source, kinds=("AneInference", "BnnsCpuInference"))
    add_entry(tmp_path / "home", "a", data, {ANEHASH: b"a" * 129, BNNS: 2 << 20, "._H13G.e5": 9})
    return tmp_path / "home"


@pytest.fixture
def out(tmp_path):
    return tmp_path / "out"


def statuses(*roots, **options):
    return sorted(case.status for case in pull_caches(*roots, **options).cases)


def contents(folder):
    return {path.relative_to(folder).as_posix(): path.read_bytes() for path in folder.rglob("*") if path.is_file()}


def test_a_case_with_its_hashes_origin_and_source(home, out):
    put(entry_path(home, "pointer") / "model.milhash", 64)
    add_temporary(entry_path(home, "temporary"), DEAD_PID)
    before = snapshot(home)
    document = run_json("cache", "pull", home, "-o", out)
    assert sorted(entry["state"] for entry in document["entries"]) == ["complete", "pointer", "temporary"]
    (case,) = read_corpus(out).cases
    files = contents(out / case.path)
    assert set(files) == {"H13G.bundle/H13G.e5", f"H13G.bundle/{ANEHASH}", "model.mil"}
    assert {record["path"]: record["sha256"] for record in case.extra["files"]} == {
        path: hashlib.sha256(data).hexdigest() for path, data in files.items()
    }
    original = next(home.rglob("H13G.e5"))
    assert (files["H13G.bundle/H13G.e5"], files["model.mil"]) == (original.read_bytes(), MIL.encode())
    assert case.extra["omitted"] == [
        {"path": f"H13G.bundle/{BNNS}", "size": 2 << 20},
        {"path": "weights/w.bin", "size": 256},
    ]
    assert (case.name[:4], case.extra["origin"]["path"], case.extra["synthetic"]) == ("Net-", str(original), True)
    assert snapshot(home) == before
    assert sorted(item.name for item in out.iterdir()) == [case.name, "corpus.json"]


def test_other_commands_work_on_the_result(home, out):
    assert "synthetic" in run("cache", "pull", home, "-o", out).stdout
    (case,) = read_corpus(out).cases
    assert [file["kind"] for file in run_json("inspect", out)["files"]] == ["e5", "mil"]
    assert "left out" in run("check", out).stdout
    assert run_json("diff", out / case.path / "H13G.bundle/H13G.e5", next(home.rglob("H13G.e5")))["changes"] == []


def test_again_changes_nothing(home, out, tmp_path):
    pull_caches(home, into=out)
    before = snapshot(out)
    (tmp_path / "link").symlink_to(home / "Library")
    assert statuses(tmp_path / "link", home, into=out) == ["unchanged"]
    assert snapshot(out) == before


def test_again_adds_what_is_lacking_and_keeps_edits(home, out):
    pull_caches(home, into=out)
    document = json.loads((out / "corpus.json").read_text())
    document["cases"][0] |= {"params": {"N": 64}, "note": "mine"}
    (out / "corpus.json").write_text(json.dumps(document))
    folder = out / document["cases"][0]["path"]
    (folder / "model.mil").write_text("edited")
    (folder / "H13G.bundle/H13G.e5").unlink()
    (done,) = pull_caches(home, into=out, max_companion=None).cases
    (case,) = read_corpus(out).cases
    assert (done.status, case.params, case.extra["note"]) == ("updated", {"N": 64}, "mine")
    assert "model.mil" in done.message and (folder / "model.mil").read_text() == "edited"
    assert (folder / "H13G.bundle" / BNNS).stat().st_size == 2 << 20 and (folder / "H13G.bundle/H13G.e5").exists()
    assert [record["path"] for record in case.extra["omitted"]] == ["weights/w.bin"]
    assert statuses(home, into=out) == ["unchanged"]


def test_a_bundle_compiled_anew_is_a_new_case(home, out):
    pull_caches(home, into=out)
    first = out / read_corpus(out).cases[0].path
    before = snapshot(first)
    next(home.rglob("model.anehash")).write_bytes(b"b" * 129)
    assert [statuses(home, into=out) for _ in range(2)] == [["added"], ["unchanged"]]
    assert len(read_corpus(out).cases) == 2 and snapshot(first) == before


def test_since_and_several_bundles(home, out):
    set_time(home, time.time() - 3600)
    assert "no bundle to pull" in run("cache", "pull", home, "-o", out, "--since", "10m").stdout
    files = sorted(shared("e5-cases").glob("*.e5"))
    for file in files:
        add_bundle(entry_path(home, "new"), file.read_bytes(), label=file.name)
    run("cache", "pull", home, "-o", out, "--since", "10m")
    pulled = [(out / case.path / "H13G.bundle/H13G.e5").read_bytes() for case in read_corpus(out).cases]
    assert sorted(pulled) == sorted(file.read_bytes() for file in files)


def test_damaged_bundles_only_on_request(home, out):
    add_entry(home, "bad", b"junk")
    assert "damaged" in run("cache", "pull", home, "-o", out).stdout
    run("cache", "pull", home, "-o", out, "--state", "damaged")
    assert [(case.status, bool(case.message)) for case in read_corpus(out).cases] == [("ok", False), ("failed", True)]


def test_only_mil_text_is_taken_for_a_source(tmp_path, out):
    secret = put(tmp_path / "id_key", b"SECRET")
    (tmp_path / "model.mil").symlink_to(secret)
    os.mkfifo(tmp_path / "pipe")
    almost = put(tmp_path / "almost.mil", b"program notes: SECRET")
    sources = [secret, tmp_path / "model.mil", tmp_path / "pipe", almost, tmp_path, "../../x/../m", "/a\0b/\x1b/m", ""]
    for source in sources:
        file = add_bundle(entry_path(tmp_path / "home", source), e5(source))
        file.with_name("linked").symlink_to(secret)
    assert statuses(tmp_path / "home", into=out) == ["added"] * len(sources)
    assert not [name for name, data in contents(out).items() if b"SECRET" in data or name.endswith(".mil")]
    assert all(case.name.replace("-", "").replace("_", "").isalnum() for case in read_corpus(out).cases)


def test_links_and_pipes_in_a_bundle_are_recorded(tmp_path, out):
    file = add_bundle(entry_path(tmp_path / "home", "a"), e5("/a/model.mil"))
    file.with_name("linked").symlink_to(put(tmp_path / "elsewhere/weights", b"SECRET").parent)
    os.mkfifo(put(file.parent / "deep/kept", b"1").with_name("pipe"))
    for _ in range(2):
        assert "not followed: H13G.bundle/deep/pipe" in run("cache", "pull", tmp_path / "home", "-o", out).stdout
        (case,) = read_corpus(out).cases
        assert case.extra["not_followed"] == ["H13G.bundle/deep/pipe", "H13G.bundle/linked"]
    assert not [data for data in contents(out).values() if b"SECRET" in data]


def test_a_source_that_is_new_or_does_not_parse_is_said_to_be(home, out, tmp_path):
    set_time(home, time.time() - 3600)
    put(tmp_path / "Net.mlmodelc/model.mil", b"program(9.0) { a later grammar }")
    text = run("cache", "pull", home, "-o", out).stdout
    assert "newer than the bundle" in text and "does not parse" in text
    assert next(out.glob("*/model.mil")).read_bytes().startswith(b"program(9.0)")


def test_folders_that_are_not_ours(home, tmp_path):
    put(tmp_path / "notes/todo.txt")
    put(tmp_path / "theirs/corpus.json", b'{"format_version": 1, "cases": []}')
    put(tmp_path / "broken/corpus.json", b"{")
    inside = (entry_path(home, "a") / "new", "Net.mlmodelc/corpus", "A.mlpackage/deep/corpus", "link/corpus")
    (tmp_path / "link").symlink_to("Net.mlmodelc")
    before = snapshot(tmp_path)
    for folder in ("notes", "notes/todo.txt", "notes/todo.txt/x", "theirs", "broken", *inside):
        assert "error" in run("cache", "pull", home, "-o", tmp_path / folder, code=2).stderr
    run("cache", "pull", tmp_path / "absent", "-o", tmp_path / "new", code=2)
    assert snapshot(tmp_path) == before


def test_an_edited_path_leads_nowhere_outside(home, out, tmp_path):
    pull_caches(home, into=out)
    document = json.loads((out / "corpus.json").read_text())
    document["cases"][0]["path"] = "../escape"
    (out / "corpus.json").write_text(json.dumps(document))
    assert "no folder inside" in run("cache", "pull", home, "-o", out, code=1).stderr
    assert not (tmp_path / "escape").exists()


def test_one_pull_at_a_time(home, out):
    out.mkdir()
    descriptor = os.open(out, os.O_RDONLY)
    fcntl.flock(descriptor, fcntl.LOCK_EX)
    with pytest.raises(E5Error, match="another pull"):
        pull_caches(home, into=out)
    os.close(descriptor)


@pytest.mark.parametrize("change", ["vanish", "rewrite", "link"])
def test_a_bundle_that_changes_after_the_scan(home, out, tmp_path, monkeypatch, change):
    file, real = next(home.rglob("H13G.e5")), pull.scan_in
    add_entry(home, "steady")

    def scan_in(*arguments):
        scan = real(*arguments)
        if change == "rewrite":
            file.write_bytes(file.read_bytes().replace(b"3525", b"3526"))
        else:
            shutil.move(file.parent / "main", tmp_path / "moved")
        if change == "link":
            (file.parent / "main").symlink_to(tmp_path / "moved")
        return scan

    monkeypatch.setattr(pull, "scan_in", scan_in)
    assert statuses(home, into=out) == ["added", "failed"]
    assert len(read_corpus(out).cases) == 1 and len(list(out.iterdir())) == 2


@pytest.mark.parametrize("stop", [KeyboardInterrupt(), OSError(errno.ENOSPC, "No space left on device")])
def test_a_pull_that_is_stopped_goes_on_later(home, out, tmp_path, monkeypatch, stop):
    add_entry(home, "b")
    real, calls = case_files._write, []

    def write(*arguments):
        calls.append(real(*arguments))
        if len(calls) == 3:
            raise stop
        return calls[-1]

    monkeypatch.setattr(case_files, "_write", write)
    with pytest.raises((KeyboardInterrupt, E5Error)):
        pull_caches(home, into=out)
    assert len(read_corpus(out).cases) == 1 and len(list(out.iterdir())) == 2
    assert statuses(home, into=out) == ["added", "unchanged"]
    pull_caches(home, into=tmp_path / "at once")
    assert contents(out) == contents(tmp_path / "at once")


def unlist(out):
    (out / "corpus.json").write_text(json.dumps(json.loads((out / "corpus.json").read_text()) | {"cases": []}))


@pytest.mark.parametrize("killed", [1 << 20, None, 0])
def test_a_case_that_a_killed_pull_did_not_list(home, out, tmp_path, killed):
    pull_caches(home, into=tmp_path / "at once")
    whole = contents(tmp_path / "at once")
    pull_caches(home, into=out, max_companion=killed)
    unlist(out)
    put(out / ".pull-work/H13G.bundle/H13G.e5", 3)
    pull_caches(home, into=out)
    assert contents(out) == whole


@pytest.mark.parametrize("name", ["notes.txt", "model.mil", f"H13G.bundle/{BNNS}"])
def test_an_unlisted_folder_with_a_users_work_stays(home, out, name):
    (first,) = pull_caches(home, into=out).cases
    unlist(out)
    put(out / first.name / name, b"mine")
    before = contents(out / first.name)
    assert [case.name for case in pull_caches(home, into=out).cases] == [f"{first.name}-2"]
    assert contents(out / first.name) == before


@pytest.mark.parametrize("folder", ["/Users/ada", "/var/x/0A1B2C3D-0000-4000-8000-123456789ABC"])
def test_a_case_is_not_named_after_a_user_or_a_container(tmp_path, out, folder):
    add_entry(tmp_path / "home", "a", e5(f"{folder}/model.mil"))
    (case,) = pull_caches(tmp_path / "home", into=out).cases
    assert case.name.rpartition("-")[0] == "com-example-app"


def test_analytics_are_kept_whatever_their_size(home, out):
    put(next(home.rglob("H13G.e5")).with_name("analytics.mil"), 3 << 20)
    pull_caches(home, into=out, max_companion=0)
    assert sorted(file.name for file in out.glob("*/*.bundle/*")) == ["H13G.e5", "analytics.mil"]


def test_a_source_is_opened_once(home, out, tmp_path, monkeypatch):
    opened, real = [], os.open
    monkeypatch.setattr(os, "open", lambda path, *rest, **named: opened.append(str(path)) or real(path, *rest, **named))
    pull_caches(home, into=out)
    assert opened.count(str(tmp_path / "Net.mlmodelc/model.mil")) == 1
