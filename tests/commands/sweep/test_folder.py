"""A sweep's folder: resuming, adding to it, and leaving alone what is not its own."""

import errno
import hashlib
import json
import os
import shutil
from itertools import count

import pytest

from e5tools.apple.synthetic import Synthetic
from e5tools.commands.sweep import run_sweep
from e5tools.core.errors import E5Error
from e5tools.models.corpus import read_corpus
from e5tools.models.store import load
from tests.cache_trees import e5
from tests.support import run, run_json, write

SWEEP = ("sweep", "--op", "matmul", "--backend", "synthetic", "--dim", "K=8", "--dim", "N=4")
FIRST, SECOND = "M1_K8_N4", "M2_K8_N4"


def contents(folder):
    return {path.relative_to(folder): path.is_file() and path.read_bytes() for path in folder.rglob("*")}


def sweep(folder, *arguments, m="1,2", code=0):
    return run(*SWEEP, "--dim", f"M={m}", "-o", folder, *arguments, code=code)


def edit(folder, change):
    document = json.loads((folder / "corpus.json").read_bytes())
    change(document)
    (folder / "corpus.json").write_text(json.dumps(document, indent=1), encoding="utf-8-sig", newline="\r\n")


@pytest.fixture
def corpus(tmp_path):
    sweep(tmp_path / "corpus")
    return tmp_path / "corpus"


def test_progress_and_the_synthetic_mark_are_shown(tmp_path):
    result = sweep(tmp_path)
    assert result.stderr.splitlines()[1:] == [f"[1/2] ok {FIRST}", f"[2/2] ok {SECOND}"]
    assert "not Apple's" in result.stdout
    assert run_json(*SWEEP, "-o", tmp_path)["synthetic"] is True


def test_other_values_add_cases_and_keep_the_rest(corpus):
    before = (corpus / SECOND / "model.mil").stat().st_ino
    assert "1 of them from an earlier run" in sweep(corpus, m="2,3").stdout
    assert [case.params["M"] for case in read_corpus(corpus).cases] == [1, 2, 3]
    assert (corpus / SECOND / "model.mil").stat().st_ino == before


@pytest.mark.parametrize("arguments", [("--op", "linear"), ("--seed", "1"), ("--backend", "inmemory")])
def test_another_kind_of_sweep_is_refused(corpus, arguments):
    before = contents(corpus)
    assert f"its {arguments[0][2:]} is" in sweep(corpus, *arguments, code=2).stderr
    assert contents(corpus) == before


@pytest.mark.parametrize(
    ("name", "text"),
    [
        ("notes.txt", "mine"),
        ("corpus.json", '{"format_version": 1, "cases": []}'),
        ("corpus.json", '{"format_version": 1, "sweep": {}, "cases": []}'),
        ("corpus.json", '{"format_version": 1, "sweep": 3, "cases": []}'),
        ("corpus.json", '{"format_version": 1, "cases": ['),
    ],
)
def test_a_foreign_folder_is_left_alone(tmp_path, name, text):
    (tmp_path / name).write_text(text)
    before = contents(tmp_path)
    for target in (tmp_path, tmp_path / name, tmp_path / name / "below", tmp_path / "absent/.."):
        sweep(target, code=2)
    assert contents(tmp_path) == before


def test_finders_litter_does_not_make_a_folder_foreign(tmp_path):
    (tmp_path / ".DS_Store").touch()
    sweep(tmp_path)


@pytest.mark.parametrize("damage", ["folder", "*.e5", "*.anehash", "weights.bin", "model.mil", "entry"])
def test_a_damaged_case_is_made_again(corpus, damage):
    before = contents(corpus / FIRST)
    if damage == "folder":
        shutil.rmtree(corpus / FIRST)
    elif damage == "entry":
        edit(corpus, lambda document: document["cases"].pop(0))
    else:
        os.truncate(next((corpus / FIRST).rglob(damage)), 100)
    assert "1 of them from an earlier run" in sweep(corpus).stdout
    assert contents(corpus / FIRST) == before and len(read_corpus(corpus).cases) == 2


def test_what_a_user_adds_to_the_corpus_is_kept(corpus):
    def change(document):
        document["title"] = "mine"
        del document["cases"][0]["params"]["depth"]
        document["cases"][0] |= {"name": "renamed", "path": "moved", "note": "odd"}
        document["cases"][1] |= {"status": "failed", "note": "again"}
        document["cases"].append({"name": "by hand", "params": {"M": 9}, "path": "../elsewhere"})

    edit(corpus, change)
    (corpus / FIRST).rename(corpus / "moved")
    sweep(corpus, m="1..3")
    found = read_corpus(corpus)
    assert [(case.name, case.status, case.extra.get("note")) for case in found.cases] == [
        ("renamed", "ok", "odd"),
        (SECOND, "ok", "again"),
        ("by hand", "ok", None),
        ("M3_K8_N4", "ok", None),
    ]
    assert found.extra["title"] == "mine" and not (corpus / FIRST).exists()


def test_a_path_in_the_corpus_is_never_written_to(corpus, tmp_path):
    shutil.copytree(corpus / FIRST, tmp_path / "outside")
    before = contents(tmp_path / "outside")
    edit(corpus, lambda document: document["cases"][0].update(path="../outside", name="../outside", status="failed"))
    sweep(corpus)
    assert contents(tmp_path / "outside") == before and read_corpus(corpus).cases[0].path == FIRST


@pytest.mark.parametrize("obstacle", ["notes", "notes in the bundle", "edited", "link", "params"])
def test_a_case_is_not_made_over_the_users_work(corpus, tmp_path, obstacle):
    edit(corpus, lambda document: document["cases"][0].update(status="failed"))
    if obstacle == "link":
        (corpus / FIRST).rename(tmp_path / "outside")
        (corpus / FIRST).symlink_to(tmp_path / "outside")
    elif obstacle == "notes in the bundle":
        next((corpus / FIRST).rglob("*.e5")).with_name("notes.txt").write_text("mine")
    elif obstacle == "params":
        edit(corpus, lambda document: document["cases"][0]["params"].update(M=50))
    else:
        (corpus / FIRST / ("notes.txt" if obstacle == "notes" else "model.mil")).write_text("mine")
    before = contents(tmp_path)
    assert FIRST in sweep(corpus, code=2).stderr
    assert contents(tmp_path) == before


class Killed(BaseException):
    """Raised by every later change to the disk too, so that no clean-up gets anything done."""


@pytest.mark.parametrize("how", ["full disk", "kill"])
def test_a_sweep_that_is_stopped_at_any_step_resumes(corpus, tmp_path, monkeypatch, how):
    def start(folder):
        return run_sweep("matmul", {"M": "1,2", "K": 8, "N": 4}, folder, backend="synthetic")

    def failing(name, calls, allowed):
        real = getattr(os, name)

        def call(*arguments, **options):
            if next(calls) >= allowed:
                raise Killed if how == "kill" else OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))
            return real(*arguments, **options)

        return call

    names = ("mkdir", "rename", "replace", "fsync", *(("unlink", "rmdir") if how == "kill" else ()))
    for allowed in count():
        folder, calls = tmp_path / str(allowed), count()
        with monkeypatch.context() as patch:
            patch.setattr(os, "fsync", lambda descriptor: None)
            for name in names:
                patch.setattr(os, name, failing(name, calls, allowed))
            try:
                start(folder)
                break
            except (Killed, E5Error):
                pass
        if (folder / "corpus.json").exists():
            assert all(load(folder / case.path).synthetic for case in read_corpus(folder).cases)
        start(folder)
        assert contents(folder) == contents(corpus)
    assert allowed > 20


def as_version_0_1_wrote_it(folder):
    """That version recorded no hash of a companion. The digest is that of the weights which it wrote."""
    assert hashlib.sha256((folder / FIRST / "weights.bin").read_bytes()).hexdigest().startswith("8d65e07aabaa3bf5")
    edit(folder, lambda document: [case.pop("bundle_sha256") for case in document["cases"]])


EDITS = {
    "same size": lambda data: data[:-2] + bytes([data[-2] ^ 1]) + data[-1:],
    "longer": lambda data: data + b"mine",
    "shorter": lambda data: b"mine",
}


@pytest.mark.parametrize("name", ["weights.bin", "model.mil", "*.e5", "*.anehash"])
@pytest.mark.parametrize("how", EDITS)
@pytest.mark.parametrize("state", ["finished", "failed", "failed in 0.1.0", "unlisted"])
def test_an_edited_file_is_never_written_anew(corpus, name, how, state):
    if state == "failed in 0.1.0":
        as_version_0_1_wrote_it(corpus)
    if state == "unlisted":
        edit(corpus, lambda document: document["cases"].pop(0))
    elif state != "finished":
        edit(corpus, lambda document: document["cases"][0].update(status="failed"))
    file = next((corpus / FIRST).rglob(name))
    file.write_bytes(EDITS[how](file.read_bytes()))
    before = contents(corpus / FIRST)
    is_compiled = name.startswith("*")
    stays_done = state == "finished" and not (is_compiled and how == "shorter")
    result = sweep(corpus, code=0 if stays_done else 2)
    assert contents(corpus / FIRST) == before and not (corpus / ".sweep-work").exists()
    assert (file.name in result.stderr) == (is_compiled or not stays_done)


def test_edited_weights_survive_the_loss_of_the_bundle(corpus):
    shutil.rmtree(corpus / FIRST / "com.apple.e5rt.e5bundlecache")
    mine = write(corpus / FIRST / "weights.bin", EDITS["same size"]((corpus / FIRST / "weights.bin").read_bytes()))
    before = mine.read_bytes()
    assert "weights.bin has been edited" in sweep(corpus, code=2).stderr and mine.read_bytes() == before


def test_a_text_without_its_last_line_end_is_an_edit(corpus):
    mil = corpus / FIRST / "model.mil"
    mil.write_text(mil.read_text().rstrip())
    sweep(corpus)
    assert mil.read_text().endswith("}")


def test_a_corpus_of_version_0_1_resumes(corpus):
    as_version_0_1_wrote_it(corpus)
    before = contents(corpus / FIRST)
    os.truncate(corpus / FIRST / "weights.bin", 100)
    result = sweep(corpus, m="1..3")
    assert "1 of them from an earlier run" in result.stdout and "warning" not in result.stderr
    assert contents(corpus / FIRST) == before and len(read_corpus(corpus).cases) == 3


def test_a_cut_e5_is_made_again_by_a_compiler_that_does_not_repeat_itself(corpus, monkeypatch):
    os.truncate(next((corpus / FIRST).rglob("*.e5")), 1500)
    real = Synthetic.compile

    def compile_otherwise(self, folder, source):
        attempt = real(self, folder, source)
        next(folder.rglob("*.e5")).write_bytes(e5("/moved/model.mil"))
        return attempt

    monkeypatch.setattr(Synthetic, "compile", compile_otherwise)
    sweep(corpus)
    assert load(corpus / FIRST).source == "/moved/model.mil"


@pytest.mark.parametrize("place", ["A.mlmodelc", "A.mlpackage/new", "x.bundle/new", "com.apple.e5rt.e5bundlecache/a"])
def test_a_corpus_is_not_made_in_a_model_or_a_cache(tmp_path, place):
    (tmp_path / place.partition("/")[0]).mkdir()
    before = contents(tmp_path)
    assert "never changes" in sweep(tmp_path / place, code=2).stderr
    assert contents(tmp_path) == before
