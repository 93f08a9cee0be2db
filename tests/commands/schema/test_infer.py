"""`schema infer` and `schema drift`. flatc judges the schemas."""

import json
import shutil
import subprocess

import pytest

from e5tools.commands.schema.infer import infer_schema
from e5tools.flatbuffer.fbs import load_schema, parse_schema
from e5tools.flatbuffer.walk import walk
from tests.random_buffers import random_buffer, write_by_builder
from tests.random_schemas import Field, RandomSchema, Scalar, String, Table, Union, random_schema
from tests.support import SAMPLES, run, run_json, shared, tool


def flatc_json(schema, file, folder):
    flags = ["--size-prefixed"] * walk(file.read_bytes()).size_prefixed
    options = ["-t", "--strict-json", "--raw-binary", "--allow-non-utf8", *flags, "-o", folder]
    subprocess.run([tool("flatc"), *options, schema, "--", file], check=True, capture_output=True)
    return json.loads((folder / f"{file.stem}.json").read_text(errors="replace"))


def written(folder, root, values):
    schema = RandomSchema("N", (), (), (), (root,), None)
    for index, value in enumerate(values):
        (folder / f"{index}.bin").write_bytes(write_by_builder(schema, value))
    return sorted(folder.glob("*.bin"))


@pytest.mark.parametrize("seed", range(20))
def test_flatc_reads_random_files_by_the_inferred_schema(seed, tmp_path):
    files = [tmp_path / f"{index}.bin" for index in range(5)]
    for index, file in enumerate(files):
        file.write_bytes(random_buffer(random_schema(seed), 10 * seed + index)[0])
    run("schema", "infer", *files, "-o", tmp_path / "out.fbs")
    assert [flatc_json(tmp_path / "out.fbs", file, tmp_path) for file in files] != [{}] * len(files)


def test_a_union_is_found_from_its_tags(tmp_path):
    members = Table("A", (Field("f0", 0, String()),)), Table("B", (Field("f0", 0, Scalar("long")),))
    root = Table("R", (Field("u", 1, Union("U", members)),))
    files = written(tmp_path, root, [{"u_type": "A", "u": {"f0": "some text"}}, {"u_type": "B", "u": {"f0": 7}}])
    infer_schema(files, tmp_path / "out.fbs")
    read = [flatc_json(tmp_path / "out.fbs", file, tmp_path)["field_1"] for file in files]
    assert read == [{"field_0": "some text"}, {"field_0": 7}]


def test_text_from_a_file_stays_in_comments(tmp_path):
    files = written(tmp_path, Table("R", (Field("f0", 0, String()),)), [{"f0": "*/\n}\rtable Evil {\u2028"}])
    text = infer_schema(files).text
    assert list(parse_schema(text).tables) == ["Root"]
    assert [line.lstrip()[:2] for line in text.splitlines() if "Evil" in line] == ["//"]


def test_refusals_write_nothing(tmp_path):
    (file,) = written(tmp_path, Table("R", (Field("f0", 0, String()),)), [{"f0": "text"}])
    before = file.read_bytes()
    assert "one of the inputs" in run("schema", "infer", file, "-o", file, code=2).stderr
    (tmp_path / "bad").write_text("no FlatBuffer, only text")
    assert "bad" in run("schema", "infer", file, tmp_path / "bad", "-o", tmp_path / "out.fbs", code=2).stderr
    assert file.read_bytes() == before
    assert not (tmp_path / "out.fbs").exists()


def test_the_base_keeps_its_names_and_gains_what_is_new(tmp_path):
    out, cases = tmp_path / "out.fbs", shared("e5-cases")
    run("schema", "infer", cases, "-o", out)
    schema = load_schema(out)
    assert schema.tables["Header"].field("magic").doc
    assert str(schema.tables["TensorDesc"].field("field_6").type) == "[ulong]"
    assert schema.tables["Opcode77Attrs"].attributes["opcode"] == "77"
    header = flatc_json(out, cases / "later_version.e5", tmp_path)["header"]
    assert (header["magic"], header["field_9"]) == (0xE4E5, 0xABCD)
    assert "No drift" in run("schema", "drift", "--schema", out, cases / "matmul.e5").stdout
    assert not infer_schema([cases], base=out).additions


def test_an_e5_without_the_base(tmp_path):
    file = shared("e5-cases/matmul.e5")
    run("schema", "infer", "--no-base", file, "-o", tmp_path / "out.fbs")
    assert flatc_json(tmp_path / "out.fbs", file, tmp_path)["field_0"]["field_0"] == 0xE4E5


@pytest.mark.parametrize(("case", "widths"), [("a", [4, 8, 4, 4, 8]), ("b", [8, 4, 4, 8, 4])])
def test_drift_settles_the_open_widths(case, widths):
    (group,) = run_json("schema", "drift", shared(f"e5-cases/mixed_layout_{case}.e5"), code=1)["groups"]
    found = {item["field"]: item["width"] for item in group["widths"]}
    names = ("Section.type", "Section.permissions", "Symbol.type", "Symbol.section", "Symbol.slot_3")
    assert [found[name] for name in names] == widths


def test_drift_is_grouped_and_outlasts_a_damaged_file(tmp_path):
    for build, name in (("25A354", "later_version"), ("24G90", "unusual")):
        (tmp_path / build).mkdir()
        shutil.copyfile(shared(f"e5-cases/{name}.e5"), tmp_path / build / "H.e5")
    (tmp_path / "cut.e5").write_bytes(shared("e5-cases/matmul.e5").read_bytes()[:900])
    report = run_json("schema", "drift", tmp_path, code=2)
    found = {g["os_build"]: {(item["kind"], item["field"]) for item in g["drift"]} for g in report["groups"]}
    assert {("slot", "Header.slot_9"), ("section", "__extern_inout_main__")} <= found["25A354"]
    assert ("enum", "Kernel.opcode") in found["24G90"] - found["25A354"]
    assert ("slot", "TensorDesc.slot_6") not in found["24G90"]
    assert len(report["errors"]) == 1


def test_both_commands_show_the_synthetic_mark(tmp_path):
    sample, out = SAMPLES / "matmul", tmp_path / "out.fbs"
    for options in (["--no-base"], []):
        assert "synthetic" in run("schema", "infer", *options, sample, "-o", out).stdout
        assert "// synthetic" in out.read_text()
    assert "synthetic" in run("schema", "drift", "--schema", out, sample).stdout
