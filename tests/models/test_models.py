"""A path holds any number of models, and no command passes one that it did not look at."""

import json
import os
import shutil

import pytest

import e5tools
from tests import builders, packages, placements
from tests.packages import RELU, neural_network, package, pipeline, serialized
from tests.support import run, run_json, write
from tests.weight_files import constants

WIDER = RELU.replace("[1, 8]", "[1, 9]")
TAN = RELU.replace("relu", "tan")


def array(name, *shape):
    return {"name": name, "type": {"multiArrayType": {"shape": shape, "dataType": 65568}}}


def bundle(folder, kind="AneInference", text=RELU):
    ports = [builders.tensor("x", 1, 8)], [builders.tensor("y", 1, 8)]
    return builders.case(folder, builders.e5(builders.function(*ports, kinds=(kind,))), text)


def app(folder, text):
    """A compiled bundle, and another model as a package."""
    bundle(folder / "first")
    package(folder / "Second.mlpackage", packages.model(text))
    return folder


def test_the_interface_of_every_model_is_compared(tmp_path):
    result = e5tools.diff(app(tmp_path / "old", RELU), app(tmp_path / "new", WIDER), interface=True)
    assert [change.field for change in result.changes] == ["Second:x", "Second:y"]


def test_every_model_is_placed(tmp_path):
    assert "Second.mlpackage" in run("placement", app(tmp_path, TAN), code=1).stdout


def test_a_command_that_needs_one_model_lists_them(tmp_path):
    package(app(tmp_path, WIDER) / "Third.mlpackage")
    error = run("hex", tmp_path, code=2).stderr
    assert "found 3 models" in error and "Second.mlpackage" in error and "Third.mlpackage" in error


def test_weights_that_were_not_compared_are_not_identical(tmp_path):
    for name in ("old", "new"):
        shutil.rmtree(constants(tmp_path / name, w=range(12)) / "weights")
    assert "identical" not in run("diff", tmp_path / "old", tmp_path / "new", code=2).stdout
    run("diff", "--ignore", "weights", tmp_path / "old", tmp_path / "new")


def test_the_ports_of_an_older_network_are_read(tmp_path):
    old, new = (
        write(tmp_path / f"{n}.mlmodel", serialized(neural_network(input=[array("x", n)], output=[array("y", 2)])))
        for n in (3, 4)
    )
    assert [change.field for change in e5tools.diff(old, new, interface=True).changes] == ["x"]
    (function,) = run_json("inspect", old)["files"][0]["functions"]
    assert [(port["name"], port["shape"]) for port in function["inputs"]] == [("x", [3])]


def test_a_pipeline_of_older_networks_has_its_own_ports(tmp_path):
    member = neural_network(input=[array("inner", 1)])
    old, new = (write(tmp_path / f"{n}.mlmodel", serialized(pipeline(member, input=[array("x", n)]))) for n in (3, 4))
    assert [change.field for change in e5tools.diff(old, new, interface=True).changes] == ["x"]


@pytest.mark.parametrize(
    ("old", "new", "breaks"),
    [
        ({"isOptional": "1"}, {"isOptional": "0"}, True),
        ({"isOptional": "0"}, {"isOptional": "1"}, False),
        ({"type": "Image", "colorspace": "RGB"}, {"type": "Image", "colorspace": "BGR"}, True),
        ({}, {"type": "Image", "colorspace": "RGB"}, True),
    ],
)
def test_the_metadata_of_a_compiled_model_is_part_of_its_interface(tmp_path, old, new, breaks):
    for name, port in (("old", old), ("new", new)):
        write(tmp_path / f"{name}.mlmodelc/model.mil", RELU)
        write(tmp_path / f"{name}.mlmodelc/metadata.json", json.dumps([{"inputSchema": [{"name": "x", **port}]}]))
    run("diff", "--interface", tmp_path / "old.mlmodelc", tmp_path / "new.mlmodelc", code=int(breaks))


def test_the_gate_does_not_pass_a_function_without_an_answer(tmp_path):
    other = builders.mil({"x": builders.fp16(2)}, {"y": builders.fp16(2)}, name="other")
    run("check", "--require-ane", write(tmp_path / "one/analytics.mil", placements.ON_ANE))
    both = write(tmp_path / "two/analytics.mil", placements.ON_ANE[:-1] + other + "}")
    assert "other" in run("check", "--require-ane", both, code=2).stdout


def test_the_gate_does_not_pass_a_source_that_is_newer_and_other_than_its_bundle(tmp_path):
    run("check", "--require-ane", bundle(tmp_path))
    source = write(tmp_path / "model.mil", WIDER)
    os.utime(source, (later := source.stat().st_mtime + 3600, later))
    assert "model.mil" in run("check", "--require-ane", tmp_path, code=2).stdout


def test_what_the_compiler_did_outranks_a_prediction(tmp_path):
    run("placement", bundle(tmp_path, "BnnsCpuInference") / "model.mil", "--predict")
    assert "CPU" in run("placement", tmp_path, code=1).stdout


def test_weights_count_once_when_a_folder_has_both_forms(tmp_path):
    folder = constants(tmp_path, w=range(12))
    write(folder / "model.mlmodel", serialized(packages.model((folder / "model.mil").read_text())))
    assert [tensor.name for tensor in e5tools.weights(folder).tensors] == ["w"]


def test_the_order_of_protobuf_fields_is_no_difference(tmp_path):
    message = packages.model()
    first, second = ({"userDefined": {key: "1"}} for key in "ab")
    for name, order in (("old", (first, second)), ("new", (second, first))):
        parts = [message, *({"description": {"metadata": metadata}} for metadata in order)]
        write(package(tmp_path / f"{name}.mlpackage") / packages.MODEL, b"".join(map(serialized, parts)))
    assert "identical" in run("diff", tmp_path / "old.mlpackage", tmp_path / "new.mlpackage").stdout


@pytest.mark.parametrize(
    ("content", "named"),
    [
        ("<!DOCTYPE html><html>", "HTML page"),
        ("version https://git-lfs.github.com/spec/v1\n", "Git LFS"),
        ("", "empty"),
    ],
)
def test_a_failed_download_of_coremldata_fails(tmp_path, content, named):
    folder = write(tmp_path / "A.mlmodelc/model.mil", RELU).parent
    assert "warning: it has no coremldata.bin" in run("check", folder).stdout
    write(folder / "coremldata.bin", content)
    assert named in run("report", folder, "-o", tmp_path / "report.html", code=2).stderr
    assert named in run("check", folder, code=1).stdout


def test_an_mpsgraph_package_is_named(tmp_path):
    write(tmp_path / "main.mpsgraphpackage/manifest.plist", "<?xml")
    assert "MPSGraph" in run("inspect", tmp_path / "main.mpsgraphpackage", code=2).stderr


def test_a_report_on_truncated_weights_does_not_pass(tmp_path):
    os.truncate(constants(tmp_path / "model", w=range(100)) / "weights/weight.bin", 150)
    run("report", tmp_path / "model", "-o", tmp_path / "report.html", code=2)


@pytest.mark.parametrize("constant", ["fp16(nan)", "tensor<fp16, [2]>([1.0, nan])"])
def test_a_small_constant_that_is_nan_fails(tmp_path, constant):
    text = RELU.replace("relu(x = x)", f"add(x = x, y = {constant})").replace("[1, 8]", "[1, 2]")
    assert "NaN" in run("check", "--values", write(tmp_path / "model.mil", text), code=1).stdout


@pytest.mark.parametrize("form", ["zip", "gztar"])
def test_the_folder_that_an_archive_wraps_around_its_models_is_no_change(tmp_path, form):
    archives = []
    for name, text in (("v1", RELU), ("v2", RELU), ("v3", WIDER)):
        app(tmp_path / name, text)
        archives.append(shutil.make_archive(tmp_path / name, form, tmp_path, name))
    for old, new in ((tmp_path / "v1", archives[0]), archives[:2]):
        assert "identical" in run("diff", old, new).stdout
        assert "the same interface" in run("diff", "--interface", old, new).stdout
    changes = e5tools.diff(archives[0], archives[2], interface=True).changes
    assert [change.field.rpartition(":")[2] for change in changes] == ["x", "y"]


def test_a_package_under_another_name_is_the_same_model(tmp_path):
    for name in ("a", "b"):
        package(tmp_path / name / f"{name}.mlpackage")
        write(tmp_path / name / "README.md", "A model.")
    assert "identical" in run("diff", tmp_path / "a", tmp_path / "b").stdout


def test_a_tar_file_that_is_not_opened_is_named(tmp_path):
    package(tmp_path / "app/Net.mlpackage")
    shutil.make_archive(tmp_path / "app/more", "gztar", bundle(tmp_path / "other"))
    assert "more.tar.gz was not read" in run("check", tmp_path / "app").stdout


def test_the_source_is_found_in_an_archive_that_holds_its_bundle_too(tmp_path):
    archive = shutil.make_archive(tmp_path / "m", "zip", tmp_path, bundle(tmp_path / "m").name)
    assert e5tools.correlate(tmp_path / "m", archive).source.endswith("m.zip/m/model.mil")


def test_a_source_that_was_only_touched_passes_where_a_hash_shows_it(tmp_path):
    run("sweep", "--op=relu", "--dim=C=2", "--dim=S=2", "--backend=synthetic", "-o", tmp_path / "corpus")
    (source,) = tmp_path.rglob("model.mil")
    for text, code in ((source.read_text(), 0), (source.read_text().replace("relu(", "tanh("), 2)):
        os.utime(write(source, text), (later := source.stat().st_mtime + 3600, later))
        run("check", "--require-ane", source.parent, code=code)


def test_nothing_is_written_into_a_hugging_face_cache(tmp_path):
    blob = write(tmp_path / "models--a--b/blobs/0123", b"")
    (tmp_path / "models--a--b/snapshots").mkdir()
    assert "a cache" in run("report", bundle(tmp_path / "m"), "-o", blob, code=2).stderr


@pytest.mark.parametrize("left", ["weights/weight.bin", ".DS_Store"])
def test_a_compiled_model_that_a_download_left_without_its_program_does_not_pass(tmp_path, left):
    package(tmp_path / "Net.mlpackage")
    write(tmp_path / "__MACOSX/Other.mlmodelc/._model.mil", b"")
    run("check", tmp_path)
    write(tmp_path / "Other.mlmodelc" / left, bytes(64))
    for command in (["check"], ["placement"], ["diff", "--interface", tmp_path]):
        assert "Other.mlmodelc" in run(*command, tmp_path, code=2).output


@pytest.mark.parametrize("content", ["", "<!DOCTYPE html><html>" + " " * 100])
def test_a_weight_file_from_a_failed_download_does_not_pass(tmp_path, content):
    write(constants(tmp_path / "model", v=range(12), w=range(12)) / "weights/weight.bin", content)
    assert run("weights", tmp_path / "model", code=2).stderr.count("error:") == 1
    run("report", tmp_path / "model", "-o", tmp_path / "report.html", code=2)


def test_a_report_shows_a_package_that_lies_among_bundles(tmp_path):
    bundle(app(tmp_path / "app", WIDER) / "third")
    run("report", tmp_path / "app", "-o", tmp_path / "report.html")
    assert "Second.mlpackage" in (tmp_path / "report.html").read_text(encoding="utf-8")


def test_simulate_says_which_form_it_did_not_run(tmp_path):
    write(tmp_path / "model.hwx", builders.hwx())
    assert not e5tools.simulate(write(tmp_path / "model.mil", RELU)).warnings
    (warning,) = e5tools.simulate(tmp_path).warnings
    assert "model.hwx" in warning


def test_explain_says_that_one_program_is_no_corpus(tmp_path):
    assert "found an HWX" in run("explain", write(tmp_path / "model.hwx", builders.hwx()), code=2).stderr
