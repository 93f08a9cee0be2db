"""Outputs are written whole or not at all, and a killed run leaves nothing for long."""

import signal
import subprocess
import sys

import numpy as np
import pytest

from e5tools import E5Error
from e5tools.core.array_files import save_arrays
from e5tools.core.outputs import write_whole
from tests.support import ROOT, SAMPLES, run, write
from tests.weight_files import constants

WRITER = """
import sys
from e5tools.core.outputs import replacing
with replacing(sys.argv[1]) as stream:
    print(flush=True)
    input()
"""


def test_the_partial_file_of_a_killed_run_is_removed_and_that_of_a_live_one_is_not(tmp_path):
    target = tmp_path / "out.html"
    bystanders = {write(tmp_path / name, "x") for name in (".other.html.1.partial", ".out.html.notes.partial")}
    command = [sys.executable, "-c", WRITER, target]
    with subprocess.Popen(command, cwd=ROOT, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as writer:
        writer.stdout.readline()
        write_whole(target, "first")
        assert (tmp_path / f".out.html.{writer.pid}.partial").exists()
        writer.kill()
    write_whole(target, "second")
    assert set(tmp_path.iterdir()) == {target, *bystanders} and target.read_text() == "second"


def outputs(tmp_path):
    """For each command that writes a file: its arguments before the output's name, and a name that suits it."""
    model = constants(tmp_path / "model", w=range(12))
    return {
        "weights": (["weights", model, "-o"], "out.npz"),
        "patch": (["patch", SAMPLES / "matmul/M4_K77_N8", "a.size=1024", "-o"], "out.e5"),
        "report": (["report", model, "-o"], "out.html"),
        "explain": (["explain", SAMPLES / "matmul", "--csv"], "out.csv"),
    }


WRITERS = pytest.mark.parametrize("name", ["weights", "patch", "report", "explain"])


@WRITERS
def test_an_earlier_output_is_replaced_and_keeps_its_mode(tmp_path, name):
    arguments, output = outputs(tmp_path)[name]
    run(*arguments, tmp_path / output)
    (tmp_path / output).chmod(0o600)
    before = (tmp_path / output).stat().st_ino
    run(*arguments, tmp_path / output)
    assert (tmp_path / output).stat().st_ino != before and (tmp_path / output).stat().st_mode & 0o777 == 0o600


@WRITERS
def test_no_other_file_is_replaced(tmp_path, name):
    arguments, output = outputs(tmp_path)[name]
    run(*arguments, read_only := tmp_path / f"read-only-{output}")
    read_only.chmod(0o444)
    (link := tmp_path / f"link-{output}").symlink_to(tmp_path / "model/model.mil")
    kept = [write(tmp_path / output, "my notes"), read_only, link, tmp_path / "model/weights/weight.bin"]
    for path in kept:
        content = path.read_bytes()
        assert "cannot write here" in run(*arguments, path, code=2).stderr
        assert path.read_bytes() == content


@WRITERS
@pytest.mark.parametrize("owner", ["A.mlmodelc", "A.mlpackage/Data", "H16G.bundle", "com.apple.e5rt.e5bundlecache"])
def test_nothing_is_written_into_a_model_a_bundle_or_a_cache(tmp_path, name, owner):
    arguments, output = outputs(tmp_path)[name]
    (tmp_path / owner).mkdir(parents=True)
    assert "never changes" in run(*arguments, tmp_path / owner / output, code=2).stderr
    assert not [*(tmp_path / owner).iterdir()]


@pytest.mark.parametrize("name", ["C:\\x", "c:x", "/x", "a/../../x", "a\\..\\x"])
def test_an_array_cannot_name_a_path_outside_its_archive(tmp_path, name):
    with pytest.raises(E5Error, match="not safe in an archive"):
        save_arrays(tmp_path / "out.npz", {name: np.zeros(1)})
    assert not [*tmp_path.iterdir()]


TERMINATED = """
import e5tools.core.array_files as files
from e5tools.cli import main
files._write_values = lambda stream, array: (print(flush=True), input())
main()
"""


def test_sigterm_leaves_no_partial_file(tmp_path):
    arguments, output = outputs(tmp_path)["weights"]
    command = [sys.executable, "-c", TERMINATED, *arguments, tmp_path / output]
    with subprocess.Popen(command, cwd=ROOT, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as writer:
        writer.stdout.readline()
        assert [*tmp_path.glob(".*.partial")]
        writer.terminate()
        assert writer.wait() == 128 + signal.SIGTERM
    assert [*tmp_path.iterdir()] == [tmp_path / "model"]
