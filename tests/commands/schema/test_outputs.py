"""What the schema commands may replace, what they keep private, and the archives that they and `hex` read."""

import shutil
import stat

import pytest

import e5tools
from e5tools.e5.schema import schema_path
from tests.builders import corpus, matmul
from tests.support import SAMPLES, as_saved, run, run_json, write

WRITERS = {
    "docs": ("schema", "docs", "--format", "e5"),
    "registers": ("schema", "docs", "--format", "hwx"),
    "fbs": ("schema", "export", "--force"),
    "ksy": ("schema", "export", "--format", "ksy", "--force"),
    "toml": ("schema", "export", "--format", "hwx", "--force"),
    "infer": ("schema", "infer", SAMPLES / "mixed"),
}
writers = pytest.mark.parametrize("command", WRITERS.values(), ids=WRITERS)


@writers
def test_an_earlier_output_is_replaced_and_keeps_its_mode(command, tmp_path):
    out = tmp_path / "out"
    run(*command, "-o", out)
    first = out.read_bytes()
    if "infer" in command:
        run(*command, "--no-base", "-o", out)
    else:
        out.write_bytes(first + b"\n")
    assert out.read_bytes() != first
    out.chmod(0o600)
    run(*command, "-o", out)
    assert (out.read_bytes(), stat.S_IMODE(out.stat().st_mode)) == (first, 0o600)


@writers
def test_no_other_file_is_replaced_and_no_model_is_entered(command, tmp_path):
    for content in (b"# My notes\n\ntable of contents\n", matmul()):
        assert "would replace" in run(*command, "-o", write(tmp_path / "mine", content), code=2).stderr
        assert (tmp_path / "mine").read_bytes() == content
    (model := tmp_path / "Net.mlmodelc").mkdir()
    for target in (model / "out", model, f"{model}/new/", tmp_path / "model.mil"):
        run(*command, "-o", target, code=2)
    assert sorted(path.name for path in tmp_path.rglob("*")) == ["Net.mlmodelc", "mine"]


def test_one_refused_page_keeps_the_other_from_being_written(tmp_path):
    mine = write(tmp_path / "hwx-registers.md", "My own notes")
    run("schema", "docs", "-o", tmp_path, code=2)
    assert [*tmp_path.iterdir()] == [mine]


@pytest.mark.parametrize("made_by", [("export",), ("infer", SAMPLES / "mixed")], ids=lambda words: words[0])
def test_a_schema_that_was_edited_by_hand_is_never_lost(made_by, tmp_path):
    mine = tmp_path / "my.fbs"
    run("schema", *made_by, "-o", mine)
    run("schema", *made_by, "-o", mine)
    for edited in as_saved(mine.read_text().replace("strides:", "steps:")):
        mine.write_bytes(edited)
        for command in (WRITERS["infer"], ("schema", "export"), WRITERS["docs"], WRITERS["ksy"], WRITERS["toml"]):
            run(*command, "-o", mine, code=2)
        assert mine.read_bytes() == edited
    assert "one of the inputs" in run("schema", "export", "--schema", mine, "--force", "-o", mine, code=2).stderr


@pytest.mark.parametrize(
    ("path", "secret"),
    [
        ("/Users/alice/model.mil", "alice"),
        ("/Users/jos\xe9phine/model.mil", "phine"),
        ("/var/mobile/Containers/0A1B2C3D-0000-1111-2222-333344445555/model.mil", "0A1B2C3D"),
    ],
)
def test_what_is_made_for_sharing_is_redacted_by_default(path, secret, tmp_path):
    file, out = write(tmp_path / "a.e5", matmul(source=path)), tmp_path / "out.fbs"
    run("schema", "infer", file, "--no-redact", "-o", out)
    assert secret in out.read_text()
    for options in ([], ["--redact", "--no-redact"]):
        run("schema", "infer", file, *options, "-o", out)
        assert secret not in out.read_text()
    assert secret not in e5tools.infer_schema(file).text + e5tools.schema_docs(file)


@pytest.mark.parametrize("command", [("export",), ("export", "--format", "ksy"), ("docs",)], ids=" ".join)
def test_redact_covers_the_comments_of_a_users_schema(command, tmp_path):
    mine = write(tmp_path / "my.fbs", schema_path().read_text().replace("/// The root.", "/// See /Users/alice/a."))
    run("schema", *command, "--schema", mine, "--redact", "-o", tmp_path / "out")
    assert "See /Users/USER/a." in (tmp_path / "out").read_text()


@pytest.mark.parametrize("form", ["zip", "gztar"])
def test_every_reader_takes_an_archive(form, tmp_path):
    folder = tmp_path / "cases"
    folder.mkdir()
    corpus(folder, [({"K": k}, matmul(columns=k)) for k in (8, 40, 77, 100, 200)])
    (tmp_path / "25A354").mkdir()
    archive = shutil.make_archive(tmp_path / "25A354/cases", form, folder)
    inside = [f"{archive}/{path.relative_to(folder)}" for path in sorted(folder.rglob("*.e5"))]

    (group,) = run_json("schema", "drift", archive)["groups"]
    assert (group["os_build"], sorted(group["files"])) == ("25A354", inside)
    assert sorted(run_json("schema", "infer", archive, "-o", tmp_path / "out.fbs")["files"]) == inside
    assert (tmp_path / "out.fbs").read_text() == e5tools.infer_schema(folder).text
    assert "align(2*K, 64)" in e5tools.schema_docs(archive) == e5tools.schema_docs(folder)
    assert run_json("hex", inside[0])["path"] == inside[0]
    assert inside[1].rpartition("/")[2] in run("hex", archive, code=2).stderr


@pytest.mark.parametrize("fault", ["cut", "dead link"])
def test_a_file_that_cannot_be_read_is_named_and_does_not_pass(fault, tmp_path):
    folder, bad = write(tmp_path / "in/a.e5", matmul()).parent, tmp_path / "in/bad.e5"
    if fault == "cut":
        bad.write_bytes(matmul()[:900])
    else:
        bad.symlink_to("gone")
    for command in (("drift",), ("infer", "-o", tmp_path / "out.fbs"), ("docs", "-o", tmp_path / "page.md")):
        assert f"{bad}: " in run("schema", *command, folder, code=2).stderr
    assert e5tools.schema_drift(folder).verdict == "not judged"
    assert "1 more that could not be read" in (tmp_path / "page.md").read_text()
    assert not (tmp_path / "out.fbs").exists()
