"""The made-up inputs of the reference data, each with what the commands must and must not say of it."""

import json
import re
import shutil

import pytest
from click.testing import CliRunner

from e5tools.cli import cli
from tests.support import shared, shared_names


@pytest.mark.parametrize(
    "name",
    [
        name
        for group in ("*", "models/*", "defaults/*", "placement/*", "values/*")
        for name in shared_names(f"cases/{group}/expect.json")
    ],
)
def test_a_case_runs_as_expected(monkeypatch, tmp_path, name):
    monkeypatch.chdir(shutil.copytree(shared(name).parent, tmp_path / "case"))
    for wanted in json.loads(shared(name).read_text())["runs"]:
        result = CliRunner().invoke(cli, wanted["command"], catch_exceptions=False)
        assert result.exit_code in wanted["exit"], result.output
        assert all(re.search(pattern, result.output) for pattern in wanted["says"]), result.output
        assert not any(re.search(pattern, result.output) for pattern in wanted["never"]), result.output
