"""Each file in golden/ starts with a command, and holds what that prints. `E5TOOLS_REFRESH=1 pytest` rewrites them."""

import os
import shlex

import pytest
from click.testing import CliRunner

from e5tools.cli import cli
from tests.support import ROOT


@pytest.mark.parametrize("path", sorted((ROOT / "tests/golden").glob("*.txt")), ids=lambda path: path.stem)
def test_output_on_the_samples(path, monkeypatch):
    monkeypatch.chdir(ROOT)
    command = path.read_text().partition("\n")[0]
    result = CliRunner().invoke(cli, shlex.split(command)[2:], catch_exceptions=False)
    found = f"{command}\n{result.stdout}exit {result.exit_code}\n"
    if os.environ.get("E5TOOLS_REFRESH"):
        path.write_text(found)
    assert found == path.read_text()
