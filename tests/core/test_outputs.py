"""Outputs are written whole or not at all, and a killed run leaves nothing for long."""

import subprocess
import sys

from e5tools.core.outputs import write_whole
from tests.support import ROOT, write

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
