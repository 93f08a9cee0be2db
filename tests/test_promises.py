"""What users stored, and what their programs call, keeps working. The files in fixtures/stored/ are only added to."""

import inspect
import subprocess

import click
import pytest

import e5tools
from e5tools.cli.main import cli
from tests.support import ROOT, run, tool
from tests.test_cli import commands

STORED = ROOT / "tests/fixtures/stored"


def interface():
    """Each argument of each public function, with its place if it has one, and each flag of each command."""
    for name in e5tools.__all__:
        yield name
        item = getattr(e5tools, name)
        for place, parameter in enumerate(
            inspect.signature(item).parameters.values() if inspect.isfunction(item) else ()
        ):
            yield f"{name} {parameter.name}" + ("" if parameter.kind is parameter.KEYWORD_ONLY else f" {place}")
    for words in commands():
        command = cli
        for word in words:
            command = command.get_command(click.Context(command), word)
        flags = (flag for parameter in command.params for flag in parameter.opts if flag.startswith("-"))
        yield from (f"e5dump {' '.join(words)} {flag}" for flag in flags)


def test_the_interface_is_the_promised_one():
    promised, offered = set((STORED / "interface.txt").read_text().splitlines()), set(interface())
    assert not promised - offered, "users rely on these"
    assert not offered - promised, "add these to interface.txt"


@pytest.mark.parametrize("archive", sorted(STORED.glob("*.tar.gz")), ids=lambda path: path.name)
def test_what_a_release_stored_opens_whole(archive, tmp_path):
    """Each archive has a synthetic sweep, a pull of it, and the schema as that release exported it."""
    subprocess.run([tool("tar"), "-xzf", archive, "-C", tmp_path], check=True)
    for corpus in (tmp_path / "swept", tmp_path / "pulled"):
        assert not e5tools.check(corpus, schema=tmp_path / "own.fbs").findings
        result = e5tools.explain(corpus, schema=tmp_path / "own.fbs")
        assert not result.skipped
        assert sorted({law.field: law.values for law in result.laws}["a.strides[0]"]) == [64, 128]
    before = {path: path.read_bytes() for path in (tmp_path / "swept").rglob("*.e5")}
    run(
        "sweep",
        "--op=matmul",
        "--dim=M=2",
        "--dim=K=8,40,70",
        "--dim=N=2",
        "--backend=synthetic",
        "-o",
        tmp_path / "swept",
    )
    assert len(e5tools.explain(tmp_path / "swept").cases) == 3
    assert all(path.read_bytes() == data for path, data in before.items())
