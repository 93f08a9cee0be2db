"""What users stored with a release opens in every later one. The archives in fixtures/stored/ are only added to."""

import subprocess

import pytest

import e5tools
from tests.support import ROOT, run, tool

STORED = ROOT / "tests/fixtures/stored"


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
