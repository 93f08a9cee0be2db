"""Sweeps that are made for sharing with `--redact`, and templates that come in archives."""

import os
import shutil
import zipfile
from dataclasses import replace

import pytest

from e5tools.apple.synthetic import Synthetic
from e5tools.models.corpus import read_corpus
from e5tools.models.store import load
from tests.cache_trees import e5
from tests.support import run, write

UUID = "0A1B2C3D-0000-4000-8000-0123456789AB"
TEMPLATE = """// from /Users/lovelace/work
program(1.3) {
    func main<ios18>(tensor<fp16, [1, $S]> x) {
        tensor<fp16, [1, $S]> y = relu(x = x)[name = string("y")];
    } -> (y);
}
"""


def sweep(template, folder, *arguments, s="8,16", code=0):
    words = ("sweep", "--template", template, "--dim", f"S={s}", "--backend", "synthetic", "-o", folder)
    return run(*words, *arguments, code=code)


def leaks(folder):
    return sorted(
        path.name
        for path in folder.rglob("*")
        if any(
            secret in path.name.encode() + (path.read_bytes() if path.is_file() else b"")
            for secret in (b"lovelace", UUID.encode())
        )
    )


@pytest.fixture
def template(tmp_path, monkeypatch):
    """The compiler records the path of its source, as Apple's does, and names it in a message and in a companion."""
    real = Synthetic.compile

    def compile_with_paths(self, folder, source):
        attempt, file = real(self, folder, source), next(folder.rglob("*.e5"))
        file.write_bytes(e5(folder / "model.mil"))
        write(file.parent / UUID / "log", f"read {folder}/model.mil\n")
        return replace(attempt, message=f"a remark on {folder}", details={"stderr": f"warning: {folder}/model.mil"})

    monkeypatch.setattr(Synthetic, "compile", compile_with_paths)
    return write(tmp_path / "mine.mil", TEMPLATE)


def test_redact_covers_every_file_and_later_runs(template, tmp_path):
    plain, out = tmp_path / "Users/lovelace/plain", tmp_path / "Users/lovelace/out"
    sweep(template, plain, s="8")
    assert leaks(plain) == [UUID, "H13G.e5", "corpus.json", "log", "model.mil"]
    assert "without --redact" in sweep(template, plain, "--redact", code=2).stderr
    assert "lovelace" not in sweep(template, out, "--redact").output
    assert not leaks(out) and "/Users/xxxxxxxx/" in load(out / "S8").source
    assert "2 of them from an earlier run" in sweep(template, out, "--redact").stdout
    os.truncate(out / "S8/model.mil", 30)
    result = sweep(template, out, s="8,16,32")
    assert "1 of them from an earlier run" in result.stdout and "changed" not in result.stderr
    assert not leaks(out) and len(read_corpus(out).cases) == 3


def test_a_corpus_with_nothing_private_can_go_on_redacted(tmp_path):
    words = ("sweep", "--op", "relu", "--backend", "synthetic", "-o", tmp_path)
    run(*words)
    assert "1 of them from an earlier run" in run(*words, "--redact").stdout


def test_what_apples_compiler_printed_is_redacted(mocks, tmp_path, monkeypatch):
    mocks.espresso([])
    mocks.set(fault="refuse", match="")
    monkeypatch.setenv("HOME", "/Users/lovelace")
    for name, flags in {"plain": (), "out": ("--redact",)}.items():
        options = ("--ane-options", "--log /Users/lovelace/log", "--pause", 0, *flags)
        for _ in range(2):
            run("sweep", "--op", "relu", *options, "-o", tmp_path / name, code=1)
    assert (leaks(tmp_path / "plain"), leaks(tmp_path / "out")) == (["corpus.json"], [])


@pytest.mark.parametrize(("form", "name"), [("zip", "t.zip"), ("zip", "t.ipa"), ("gztar", "t.tar.gz")])
def test_a_template_in_an_archive_is_the_same_template(tmp_path, form, name):
    file = write(tmp_path / "folder/deep/mine.mil", TEMPLATE)
    archive = shutil.move(shutil.make_archive(tmp_path / "packed", form, tmp_path / "folder"), tmp_path / name)
    sweep(file, tmp_path / "out")
    for given in (archive, archive / "deep/mine.mil"):
        assert "2 of them from an earlier run" in sweep(given, tmp_path / "out").stdout


def test_errors_name_the_template_in_its_archive(tmp_path):
    with zipfile.ZipFile(tmp_path / "t.zip", "w") as archive:
        archive.writestr("a.mil", TEMPLATE.replace("relu(", "relu(("))
        archive.writestr("b.mil", "$")
    assert f"name one of {archive.filename}/a.mil, " in sweep(archive.filename, tmp_path / "out", code=2).stderr
    for name in ("a.mil", "b.mil"):
        assert f"t.zip/{name}: line" in sweep(tmp_path / "t.zip" / name, tmp_path / "out", code=2).stderr


def test_compile_redacts_its_copy_of_the_model(mocks, tmp_path):
    mocks.espresso([])
    model = mocks.model(TEMPLATE.replace("$S", "8"))
    run("compile", model, "--pause", 0, "-o", tmp_path / "plain")
    mocks.model(TEMPLATE.replace("$S", "8").replace("lovelace", "xxxxxxxx"), "AsTheCompilerGetsIt.mlmodelc")
    run("compile", model, "--pause", 0, "-o", tmp_path / "out", "--redact")
    assert "model.mil" in leaks(tmp_path / "plain") and not leaks(tmp_path / "out")
    assert "lovelace" in (model / "model.mil").read_text()
