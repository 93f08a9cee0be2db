"""What tests share: where things are, how to run the command, and what to do when a tool is absent."""

import json
import os
import shutil
from pathlib import Path

import click
import pytest
from click.testing import CliRunner

from e5tools.cli import cli

ROOT = Path(__file__).parent.parent
SAMPLES = ROOT / "samples"
SHARED = ROOT.parent / "shared"


def require(present, what):
    """Skip for want of `what`, unless the run is meant to have everything, as `.ci/run` is."""
    if not present:
        (pytest.fail if os.environ.get("E5TOOLS_NO_SKIP") else pytest.skip)(f"needs {what}")


def shared(relative):
    """A path under the reference data, which lies beside the checkout."""
    require(SHARED.is_dir(), "../shared")
    return SHARED / relative


def shared_names(pattern):
    """Parameters for a test over the reference data. Without it there is one, which `shared` skips."""
    return sorted(path.relative_to(SHARED).as_posix() for path in SHARED.glob(pattern)) or [pattern]


def tool(name):
    path = shutil.which(name)
    require(path, name)
    return path


def commands(group=cli, words=()):
    """Every command, by the words that call it."""
    found = {}
    for name in group.list_commands(context := click.Context(group)):
        command = group.get_command(context, name)
        found |= commands(command, (*words, name)) if isinstance(command, click.Group) else {(*words, name): command}
    return found


def run(*arguments, code=0):
    """Run `e5dump` in this process and check its exit code. The result has `stdout` and `stderr`."""
    result = CliRunner().invoke(cli, [str(argument) for argument in arguments], catch_exceptions=False)
    assert result.exit_code == code, result.output
    return result


def run_json(*arguments, code=0):
    document = json.loads(run(*arguments, "--json", code=code).stdout)
    assert document["json_version"] == 1
    return document


def assert_agrees(found, wanted, where=""):
    """`found` has every key of `wanted`, at any depth, with the same value. It may have more keys."""
    if isinstance(wanted, dict):
        for key, value in wanted.items():
            assert_agrees(found[key], value, f"{where}.{key}")
    elif isinstance(wanted, list):
        assert len(found) == len(wanted), where
        for index, (item, value) in enumerate(zip(found, wanted, strict=True)):
            assert_agrees(item, value, f"{where}[{index}]")
    else:
        assert found == wanted, where


def patched(data, at, new):
    return data[:at] + new + data[at + len(new) :]


def write(path, content):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_bytes(content.encode() if isinstance(content, str) else content)
    return path


def as_saved(text):
    """`text` as editors on several systems save it."""
    windows = text.replace("\n", "\r\n")
    encoded = [windows.encode(codec) for codec in ("utf-8", "utf-8-sig", "utf-16", "utf-16-be", "utf-32")]
    return [*encoded, text.replace("\n", "\r").encode(), ("\n \n" + text.replace("\n", " \t\n") + "\n\n").encode()]
