"""Packages and older Core ML models in folders, through the commands."""

import json
import shutil

import pytest

import e5tools
from tests import builders, packages
from tests.packages import MODEL, RELU, package
from tests.support import SAMPLES, run, run_json, write

CASE = SAMPLES / "matmul/M4_K32_N8"
NET = '{"format_version": 200, "layers": []}'


def manifest(path):
    return json.dumps({"rootModelIdentifier": "1", "itemInfoEntries": {"1": {"path": path}}})


@pytest.fixture
def source(tmp_path):
    """The package that a sample case could have come from."""
    return package(tmp_path / "source/a.mlpackage", packages.model((CASE / "model.mil").read_text()))


def test_every_command_takes_a_package(tmp_path):
    folder = package(tmp_path / "a.mlpackage", packages.model((SAMPLES / "mixed/model.mil").read_text()))
    assert "weight.bin is missing" in run("check", folder, code=1).stdout
    shutil.copytree(SAMPLES / "mixed/weights", (folder / MODEL).with_name("weights"))
    run("check", folder)
    assert run_json("inspect", folder)["files"][0]["weight_files"][0]["status"] == "present"
    assert run_json("inspect", "--raw", folder)["files"][0]["tree"]["functions"][0]["name"] == "main"
    run("diff", "--ignore", "provenance", folder / MODEL, SAMPLES / "mixed/model.mil")
    assert run_json("weights", folder)["tensors"] == run_json("weights", SAMPLES / "mixed/model.mil")["tensors"]
    assert e5tools.load(folder).form == run_json("inspect", folder)["files"][0]["form"] == "protobuf"
    run("report", folder, "-o", tmp_path / "one.html")
    run("report", "--view", "diff", folder, package(tmp_path / "b.mlpackage"), "-o", tmp_path / "two.html")


def test_explain_finds_a_law_over_packages(tmp_path):
    for width in (3, 8, 21, 50, 77, 130):
        package(tmp_path / f"w{width}.mlpackage", packages.model(RELU.replace("8]", f"{width * 4}]")))
    cases = [{"name": path.stem, "params": {"W": int(path.stem[1:])}, "path": path.name} for path in tmp_path.iterdir()]
    write(tmp_path / "corpus.json", json.dumps({"format_version": 1, "cases": cases}))
    laws = {law["field"]: law["formula"] for law in run_json("explain", tmp_path)["laws"]}
    assert eval(laws["y.shape[1]"], {"W": 1000}) == 4000


def test_a_package_is_a_source(source, tmp_path):
    bundle = shutil.copytree(next(CASE.rglob("*.e5")).parent, source.with_name("H13G.bundle"))
    assert e5tools.correlate(bundle, source).ok
    assert e5tools.correlate(source.parent).found == "in the folder given"
    source = source.rename(source.with_name("model.mlpackage"))
    assert e5tools.correlate(bundle).source == str(source / MODEL)
    assert not e5tools.correlate(bundle, package(tmp_path / "other.mlpackage")).ok


def test_a_compiled_model_goes_before_its_package(tmp_path):
    folder, compiled = package(tmp_path / "a.mlpackage"), write(tmp_path / "a.mlmodelc/model.mil", RELU).parent
    assert e5tools.load(tmp_path).form == "text"
    assert [item.program.form for item in e5tools.inspect(tmp_path)] == ["text", "protobuf"]
    for name in ("coremldata.bin", "analytics/coremldata.bin", "metadata.json", "notes.txt"):
        write(compiled / name, "a")
    assert [item.field for item in e5tools.diff(folder, compiled, ignore="provenance").changes] == ["notes.txt"]
    other = write(shutil.copytree(compiled, tmp_path / "b.mlmodelc") / "coremldata.bin", "b").parent
    assert [item.field for item in e5tools.diff(compiled, other, ignore="provenance").changes] == ["coremldata.bin"]


def test_the_manifest_says_which_model_counts(tmp_path, monkeypatch):
    folder = package(tmp_path / "a.mlpackage/renamed", name="mine.mlmodel")
    write(folder / MODEL, "left over")
    monkeypatch.chdir(folder)
    assert e5tools.load(".").path.endswith("mine.mlmodel")
    assert "model.mlmodel was not read: the package's manifest names another" in run("check", folder).stdout


def test_a_package_that_was_unpacked_into_a_folder_of_its_name(tmp_path):
    package(tmp_path / "a.mlpackage/a.mlpackage")
    write(tmp_path / "a.mlpackage/__MACOSX/a.mlpackage/._Manifest.json", "litter")
    assert e5tools.check(tmp_path).findings == ()


@pytest.mark.parametrize(
    ("name", "content", "message"),
    [
        ("Manifest.json", None, "lacks its Manifest.json; to read the model all the same"),
        ("Manifest.json", '{"itemInfo', "Manifest.json: line 1, column 2: expected JSON"),
        ("Manifest.json", "[" * 100_000, "nesting of a usual size"),
        ("Manifest.json", "[]", "expected a `rootModelIdentifier`"),
        ("Manifest.json", manifest(7), "expected a `rootModelIdentifier`"),
        ("Manifest.json", manifest("../../good.mlpackage/" + MODEL), "to stay in the package"),
        ("Manifest.json", manifest("a\0b"), "lacks its model"),
        (MODEL, None, "lacks its model: Manifest.json names " + MODEL),
        (MODEL, "", "an empty file"),
        (MODEL, "version https://git-lfs.github.com/spec/v1\n", "Git LFS pointer"),
        (MODEL, "<html>Not found</html>", "model.mlmodel: offset 0x0: expected a protobuf field"),
    ],
    ids=lambda value: repr(value)[:24],
)
def test_a_damaged_package_is_an_error_even_beside_a_good_one(tmp_path, name, content, message):
    good, bad = package(tmp_path / "good.mlpackage"), package(tmp_path / "bad.mlpackage")
    (bad / name).unlink() if content is None else write(bad / name, content)
    for arguments in (["inspect", bad], ["inspect", tmp_path], ["diff", good, bad]):
        assert message in run(*arguments, code=2).stderr
    assert len(e5tools.check(tmp_path).unreadable) == 1


def older_models(folder):
    network = packages.neural_network()
    return [
        write(folder / "Resources.bundle/a.mlmodelc/model.espresso.net", NET).parent,
        write(folder / "b.mlmodel", packages.serialized(network)),
        package(folder / "c.mlpackage", network),
    ]


def test_an_older_model_is_named_with_the_next_step(tmp_path):
    for path in (*older_models(tmp_path), tmp_path):
        for command in (["check"], ["placement"], ["weights"], *([["correlate"]] if path != tmp_path else [])):
            said = run(*command, path, code=2).output
            assert "neural network" in said and 'convert_to="mlprogram"' in said and "holds no E5" not in said


def test_the_gate_does_not_pass_an_older_model(tmp_path):
    builders.case(tmp_path / "good", builders.matmul())
    run("check", "--require-ane", tmp_path)
    older_models(tmp_path)
    assert run("check", tmp_path, code=2).stdout.count("error: this is") == 3
    assert len(e5tools.check(tmp_path, require_ane=True).unreadable) == 3


def test_an_older_model_beside_its_compiled_bundle_passes_the_gate(tmp_path):
    write(tmp_path / "a.mlmodelc/model.espresso.net", NET)
    write(tmp_path / "a.mlmodelc.bundle/H13G.bundle/H13G.e5", builders.matmul())
    assert not e5tools.check(tmp_path, require_ane=True).unreadable


@pytest.mark.parametrize("companion", ["main/main_classic_cpu/model.espresso.net", "cpu/model.espresso.net"])
def test_a_bundles_own_network_is_no_older_model(tmp_path, companion):
    write(tmp_path / "H13G.bundle/H13G.e5", builders.matmul())
    net = write(tmp_path / "H13G.bundle" / companion, NET)
    assert not [finding for finding in e5tools.check(tmp_path).findings if "Espresso" in finding.message]
    assert "the CPU's part of a compiled bundle" in run("inspect", net, code=2).stderr
