"""`compile`, `run` and `trace` take a model where it lies, and leave nothing behind when they are stopped."""

import hashlib
import os
import shutil
import signal
import time

import pytest

from e5tools.commands.doctor.trials import copy_probe
from tests.mock_libraries import TWO_INPUTS, has_ended, started
from tests.support import run, run_json, write

COMMANDS = pytest.mark.parametrize("command", ["compile", "run", "trace"])


@pytest.fixture
def model(mocks, monkeypatch):
    """It also spares the processes that only look for symbols."""
    mocks.espresso([])
    mocks.ane()
    monkeypatch.setattr("e5tools.apple.backends.AppleBackend.require", lambda *arguments: None)
    return mocks.model(TWO_INPUTS)


@pytest.fixture
def arguments(tmp_path, command):
    return (command, *(("-o", tmp_path / "out") if command == "compile" else ()))


def in_hub_cache(model, folder):
    """Lay a model out as huggingface_hub does, and return the repository's folder."""
    repository = folder / "hub/models--maker--net"
    for file in filter(os.path.isfile, model.rglob("*")):
        blob = write(repository / "blobs" / hashlib.sha256(file.read_bytes()).hexdigest(), file.read_bytes())
        link = repository / "snapshots/0123abcd" / file.relative_to(model.parent)
        link.parent.mkdir(parents=True, exist_ok=True)
        link.symlink_to(os.path.relpath(blob, link.parent))
    write(repository / "refs/main", "0123abcd")
    return repository


@COMMANDS
@pytest.mark.parametrize("form", ["zip", "gztar"])
def test_a_model_in_an_archive(mocks, model, tmp_path, arguments, form):
    shutil.copytree(model, tmp_path / "app/Payload/App.app/Net.mlmodelc")
    archive = shutil.make_archive(tmp_path / "app", form, tmp_path / "app")
    said = run(*arguments, archive).output
    assert str(mocks.temporary) not in said and not list(mocks.temporary.glob("e5*"))


@COMMANDS
@pytest.mark.parametrize("is_package", [False, True])
def test_a_model_in_a_hugging_face_cache(mocks, model, tmp_path, arguments, is_package):
    run(*arguments, in_hub_cache(copy_probe(tmp_path) if is_package else model, tmp_path))
    assert not mocks.litter and not any(path.is_symlink() for path in (tmp_path / "out").rglob("*"))


@COMMANDS
def test_several_models_are_refused_and_listed(mocks, model, tmp_path, arguments):
    shutil.copytree(model, tmp_path / "two/Encoder.mlmodelc")
    copy_probe(tmp_path / "two")
    archive = shutil.make_archive(tmp_path / "two", "zip", tmp_path / "two")
    for path in (tmp_path / "two", archive):
        said = run(*arguments, path, code=2).stderr
        assert f"{path}: expected one model" in said and "Encoder.mlmodelc, probe.mlpackage" in said
    assert not mocks.compiles
    run(*arguments, f"{archive}/Encoder.mlmodelc")


def test_a_second_text_beside_model_mil_is_not_passed_over(model):
    (model / "coremldata.bin").unlink()
    folder = model.rename(model.with_name("texts"))
    shutil.copy(folder / "model.mil", folder / "other.mil")
    assert "model.mil, other.mil" in run("run", folder, code=2).stderr


def test_an_error_names_the_member_of_the_archive(model, tmp_path):
    write(model / "weights/weight.bin", bytes(999))
    archive = shutil.make_archive(tmp_path / "net", "zip", model.parent, model.name)
    assert f"{archive}/Model.mlmodelc/weights/weight.bin: " in run("run", archive, code=2).stderr


@COMMANDS
@pytest.mark.parametrize("is_compiled", [False, True])
def test_no_other_link_out_of_a_model_is_followed(mocks, model, tmp_path, arguments, is_compiled):
    (model / "weights/weight.bin").symlink_to((model / "weights/weight.bin").rename(tmp_path / "private.bin"))
    if not is_compiled:
        (model / "coremldata.bin").unlink()
    said = run(*arguments, model / "model.mil", code=2).stderr
    assert ("takes no MIL text" if arguments[0] == "trace" and not is_compiled else "leads out of the model") in said
    assert not mocks.compiles and not (tmp_path / "out").exists()


def test_a_trace_that_could_not_watch_the_evaluations_does_not_pass(mocks, model):
    mocks.ane("-DRENAMED")
    result = run_json("trace", model, code=2)
    assert result["verdict"] == "not judged" and "kept the model off" not in result["message"]


@pytest.mark.parametrize(
    "words",
    [
        ("compile", "--backend=hwx", "MODEL", "-o", "OUT"),
        ("run", "--backend=inmemory", "MODEL", "-o", "OUT.npz"),
        ("trace", "MODEL"),
        ("doctor", "--pack", "OUT.zip"),
    ],
    ids=lambda words: words[0],
)
def test_sigterm_leaves_no_file_and_no_worker(mocks, tmp_path, words):
    mocks.ane()
    mocks.set(fault="hang", pid=(pid := tmp_path / "pid"))
    model = mocks.model(TWO_INPUTS)
    archive = shutil.make_archive(tmp_path / "net", "zip", model.parent, model.name)
    (results := tmp_path / "results").mkdir()
    with started(*(word.replace("OUT", str(results / "out")).replace("MODEL", archive) for word in words)) as process:
        try:
            while not pid.exists():
                assert process.poll() is None
                time.sleep(0.02)
        finally:
            process.send_signal(signal.SIGTERM)
        assert b"Traceback" not in process.stderr.read()
    assert process.returncode == 143 and has_ended(pid.read_text())
    assert not mocks.litter and not list(mocks.temporary.glob("e5*"))
    left = sorted(path.relative_to(results).as_posix() for path in results.rglob("*"))
    assert left == (["out", "out/corpus.json"] if words[0] == "compile" else [])
