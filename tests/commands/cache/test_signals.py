"""A scan, a pull or a sweep that is stopped by a signal leaves no partial file, no temporary folder and no process."""

import os
import shutil
import signal
import subprocess
import sys

import pytest

from e5tools.models.corpus import read_corpus
from tests.cache_trees import add_entry
from tests.support import ROOT, run

# The command stops inside `function` at its given call, and tells the test so.
PROGRAM = """
import pkgutil, signal, sys, time, e5tools.cli, e5tools.commands.cache.scan as scan
signal.signal(signal.SIGINT, signal.default_int_handler)
scan.ENTRIES_PER_JOB = 1
owner, name, calls = pkgutil.resolve_name(sys.argv.pop(1)), sys.argv.pop(1), [int(sys.argv.pop(1))]
real = getattr(owner, name)
def function(*arguments):
    result = real(*arguments)
    calls[0] -= 1
    if not calls[0]:
        kept = next(result) if name == "_read_entries" else None
        print("now", flush=True)
        time.sleep(60)
    return result
setattr(owner, name, function)
e5tools.cli.main()
"""


def stopped(tmp_path, where, arguments, stop=signal.SIGTERM):
    """Run a command, stop it, and return what stays in its temporary folder."""
    (tmp_path / "scratch").mkdir()
    command = [sys.executable, "-c", PROGRAM, *where.split(), *map(str, arguments)]
    environment = {**os.environ, "TMPDIR": str(tmp_path / "scratch")}
    with subprocess.Popen(
        command, cwd=ROOT, env=environment, stdout=subprocess.PIPE, stderr=subprocess.PIPE
    ) as process:
        assert process.stdout.readline() == b"now\n"
        process.send_signal(stop)
        # Workers share these pipes, so they close only when every process has ended.
        _, errors = process.communicate(timeout=50)
    assert process.returncode == (-stop if stop == signal.SIGKILL else 128 + stop) and b"Traceback" not in errors
    return list((tmp_path / "scratch").iterdir())


@pytest.fixture
def archive(tmp_path):
    for label in "abcd":
        add_entry(tmp_path / "home", label)
    return shutil.make_archive(tmp_path / "home", "zip", tmp_path / "home")


@pytest.mark.parametrize("stop", [signal.SIGTERM, signal.SIGKILL])
def test_the_workers_of_a_scan_end_with_it(tmp_path, archive, stop):
    left = stopped(
        tmp_path, "e5tools.commands.cache.scan _read_entries 1", ("cache", "scan", archive, "--jobs", 2), stop
    )
    assert bool(left) == (stop == signal.SIGKILL)


def test_a_stopped_pull_keeps_only_whole_cases(tmp_path, archive):
    arguments = ("cache", "pull", archive, "-o", tmp_path / "out", "--jobs", 1)
    assert not stopped(tmp_path, "e5tools.commands.cache.case_files _write 3", arguments)
    (case,) = read_corpus(tmp_path / "out").cases
    assert sorted(item.name for item in (tmp_path / "out").iterdir()) == [case.name, "corpus.json"]
    assert "3 added, 1 unchanged" in run(*arguments).stdout


def test_a_stopped_sweep_keeps_only_whole_cases(tmp_path):
    arguments = ("sweep", "--op", "linear", "--dim", "M=1..3", "--backend", "synthetic", "-o", tmp_path / "out")
    assert not stopped(tmp_path, "e5tools.apple.synthetic:Synthetic compile 2", arguments)
    assert sorted(item.name for item in (tmp_path / "out").iterdir()) == ["M1_K64_N64", "corpus.json"]
    assert "1 of them from an earlier run" in run(*arguments).stdout
