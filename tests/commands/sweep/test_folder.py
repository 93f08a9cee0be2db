"""A sweep's folder: resuming, adding to it, and leaving alone what is not its own."""

import errno
import json
import os
import shutil
from itertools import count

import pytest

from e5tools.commands.sweep import run_sweep
from e5tools.core.errors import E5Error
from e5tools.models.corpus import read_corpus
from e5tools.models.store import load
from tests.support import run, run_json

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
