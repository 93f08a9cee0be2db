"""Models open where they lie: in archives, and in a Hugging Face cache."""

import hashlib
import io
import os
import shutil
import tarfile
import tempfile
import zipfile

import pytest

import e5tools
from e5tools.models import archives
from tests.support import SAMPLES, run, run_json, write
from tests.weight_files import constants


@pytest.fixture(autouse=True)
def temporary(tmp_path, monkeypatch):
    (tmp_path / "temporary").mkdir()
    monkeypatch.setattr(tempfile, "tempdir", str(tmp_path / "temporary"))
    return tmp_path / "temporary"


def packed(folder, suffix):
    made = shutil.make_archive(folder, "gztar" if suffix == ".tar.gz" else "zip", folder.parent, folder.name)
    return shutil.move(made, f"{folder}{suffix}")


@pytest.mark.parametrize("suffix", [".zip", ".ipa", ".tar.gz", ".ZIP"])
@pytest.mark.parametrize("command", ["inspect", "check", "hex", "correlate", "placement"])
def test_an_archive_gives_what_its_folder_gives(tmp_path, temporary, suffix, command):
    folder = shutil.copytree(SAMPLES / "matmul/M4_K77_N8", tmp_path / "case")
    wanted, archive = run(command, folder).stdout, packed(folder, suffix)
    shutil.rmtree(folder)
    found = run(command, archive).stdout
    assert found.replace(f"{archive}/case", str(folder)).split() == wanted.split()
    assert str(temporary) not in found


def test_weights_are_read_after_the_call_has_returned(tmp_path):
    archive = packed(constants(tmp_path / "Net.mlmodelc", w=range(12)), ".zip")
    (tensor,) = e5tools.weights(archive).tensors
    assert tensor.array().tolist() == [*range(12)]


def test_a_path_leads_into_an_archive(tmp_path):
    for name, values in (("A", range(12)), ("B", range(1, 13))):
        constants(tmp_path / f"app/{name}.mlmodelc", w=values)
    archive = packed(tmp_path / "app", ".ipa")
    assert "1 tensor changed" in run("diff", f"{archive}/app/A.mlmodelc", f"{archive}/app/B.mlmodelc", code=1).stdout


@pytest.mark.parametrize("name", ["../escaped.mil", "a/../../escaped.mil", "/escaped.mil", "..\\escaped.mil"])
def test_no_member_is_written_outside(tmp_path, temporary, name):
    with zipfile.ZipFile(tmp_path / "a.zip", "w") as archive:
        archive.writestr(zipfile.ZipInfo(name), "x")
    assert "outside the archive's folder" in run("inspect", tmp_path / "a.zip", code=2).stderr
    assert not [*temporary.iterdir()]


def test_no_member_is_written_through_a_link(tmp_path):
    (tmp_path / "mine").mkdir()
    with tarfile.open(tmp_path / "a.tar.gz", "w:gz") as archive:
        link, file = tarfile.TarInfo("out"), tarfile.TarInfo("out/model.mil")
        link.type, link.linkname, file.size = tarfile.SYMTYPE, str(tmp_path / "mine"), 1
        archive.addfile(link)
        archive.addfile(file, io.BytesIO(b"x"))
    run("inspect", tmp_path / "a.tar.gz", code=2)
    assert not [*(tmp_path / "mine").iterdir()]


@pytest.mark.parametrize("suffix", [".zip", ".tar.gz"])
def test_an_archive_past_the_limit_is_refused(tmp_path, temporary, monkeypatch, suffix):
    monkeypatch.setattr(archives, "MAX_SIZE", 1000)
    archive = packed(write(tmp_path / "big/model.mil", bytes(1001)).parent, suffix)
    with pytest.raises(e5tools.LimitError, match="over the limit"):
        e5tools.inspect(archive)
    assert not [*temporary.iterdir()]


@pytest.mark.parametrize("suffix", [".zip", ".tar.gz"])
def test_an_archive_that_is_cut_short_is_named(tmp_path, suffix):
    archive = packed(shutil.copytree(SAMPLES / "mixed", tmp_path / "case"), suffix)
    os.truncate(archive, os.stat(archive).st_size // 2)  # noqa: PTH116
    assert "expected a sound archive" in run("check", archive, code=2).stdout


def downloaded(cache, shared_store=False):
    """A model as `huggingface_hub` stores it. Newer versions keep the content in a store for the whole cache."""
    repository = cache / "models--someone--net"
    model = constants(repository / "snapshots/0123/Net.mlmodelc", w=range(12))
    for file in [path for path in model.rglob("*") if path.is_file()]:
        name = hashlib.sha256(content := file.read_bytes()).hexdigest()
        blob = write(repository / "blobs" / name, content)
        if shared_store:
            write(cache / "blobs/.huggingface-shared-blobs", "1")
            blob.unlink()
            blob.symlink_to(os.path.relpath(write(cache / "blobs" / name[:2] / name, content), blob.parent))
        file.unlink()
        file.symlink_to(os.path.relpath(blob, file.parent))
    return model


@pytest.mark.parametrize("shared_store", [False, True])
def test_a_hugging_face_cache_is_read_whole(tmp_path, shared_store):
    model = downloaded(tmp_path, shared_store)
    assert e5tools.weights(model).tensors[0].array().tolist() == [*range(12)]
    assert not run_json("check", "--values", model)["not_judged"]


@pytest.mark.parametrize("place", ["private/weight.bin", "models--other--net/blobs/ab", "blobs/ab/abcd"])
def test_any_other_link_out_of_a_model_is_not_followed(tmp_path, place):
    link = downloaded(tmp_path, shared_store=True) / "weights/weight.bin"
    target = write(tmp_path / place, link.read_bytes())
    link.unlink()
    link.symlink_to(target)
    assert "not followed" in run("check", "--values", link.parent.parent, code=2).stdout


def test_an_empty_weight_file_in_a_download_cache_fails(tmp_path):
    model = downloaded(tmp_path)
    (model / "weights/weight.bin").write_bytes(b"")
    assert "empty file" in run("check", model, code=2).stdout


def test_a_changed_byte_in_a_tar_gz_is_damage(tmp_path):
    folder = constants(tmp_path / "Net.mlmodelc", w=range(12))
    with tarfile.open(archive := tmp_path / "a.tar.gz", "w:gz", compresslevel=0) as tar:
        tar.add(folder, folder.name)
    run("check", archive)
    weights = next(folder.rglob("*.bin")).read_bytes()
    write(archive, archive.read_bytes().replace(weights, weights[:-1] + b"\1"))
    assert "CRC" in run("check", archive, code=2).stderr


def test_a_member_too_many_folders_deep_is_refused(tmp_path):
    with zipfile.ZipFile(tmp_path / "a.zip", "w") as archive:
        archive.writestr("a/" * 1500 + "model.mil", "")
    assert "folders deep" in run("check", tmp_path / "a.zip", code=2).stderr


def test_a_damaged_zip_file_in_a_folder_is_named(tmp_path):
    constants(tmp_path / "app/Net.mlmodelc", w=range(12))
    write(tmp_path / "app/more.zip", b"PK\3\4 cut short")
    assert "more.zip was not read" in run("check", tmp_path / "app").stdout
