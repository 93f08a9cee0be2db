"""Nothing in a folder is passed over in silence."""

import os
import shutil

import pytest
from click.testing import CliRunner

import e5tools
from e5tools.cli import cli
from tests import builders
from tests.support import SAMPLES, run, write

POINTER = "version https://git-lfs.github.com/spec/v1\noid sha256:" + "0" * 64 + "\nsize 1234\n"


def on_cpu(folder):
    function = builders.function([builders.tensor("x", 2)], [builders.tensor("y", 2)], kinds=("CpuInference",))
    write(folder / "H13G.bundle/main/main_classic_cpu/model.espresso.net", "{}")
    return write(folder / "H13G.bundle/H13G.e5", builders.e5(function)).parent.parent


def test_the_gate_sees_a_model_in_a_linked_folder(tmp_path):
    build = builders.case(tmp_path / "build/good", builders.matmul()).parent
    run("check", "--require-ane", build)
    (build / "linked").symlink_to(on_cpu(tmp_path / "elsewhere"))
    assert "runs on the CPU" in run("check", "--require-ane", build, code=1).stdout


def test_diff_compares_linked_weights(tmp_path):
    for side, last in (("a", b"\1"), ("b", b"\2")):
        data = (SAMPLES / "mixed/weights/weight.bin").read_bytes()
        write(tmp_path / f"{side}-weights/weight.bin", data[:-1] + last)
        write(tmp_path / side / "model.mil", (SAMPLES / "mixed/model.mil").read_bytes())
        (tmp_path / side / "weights").symlink_to(tmp_path / f"{side}-weights")
    assert {change.category for change in e5tools.diff(tmp_path / "a", tmp_path / "b").changes} == {"weights"}
    assert e5tools.inspect(tmp_path / "a")[0].companions[0].status == "outside"


@pytest.mark.parametrize("command", ["inspect", "check", "diff", "correlate", "explain", "schema drift"])
def test_loops_broken_links_and_pipes_are_named(tmp_path, command):
    folder = shutil.copytree(SAMPLES / "matmul/M4_K32_N8", tmp_path / "top/case")
    (folder / "up").symlink_to(tmp_path)
    (folder / "broken").symlink_to("absent")
    (folder / "self").symlink_to("self")
    os.mkfifo(folder / "pipe")
    paths = [folder.parent] * (2 if command == "diff" else 1)
    output = run(*command.split(), *paths).output
    for name, reason in (("up", "above it"), ("broken", "no file"), ("self", "no file"), ("pipe", "a pipe")):
        assert any(f"{name} was not read" in line and reason in line for line in output.splitlines()), name


def test_links_that_multiply_a_tree_come_to_an_end(tmp_path):
    for level in range(12):
        (tmp_path / f"{level}").mkdir()
        for name in "ab":
            (tmp_path / f"{level}" / name).symlink_to(f"../{level + 1}")
    write(tmp_path / "0/a.e5", builders.matmul())
    assert "were not read" in run("inspect", tmp_path / "0").stderr


@pytest.mark.parametrize("name", ["model.mil", "H13G.e5", "model.hwx", "weight.bin"])
@pytest.mark.parametrize(
    "command",
    ["inspect", "inspect --raw", "hex", "hex --no-schema", "check", "correlate", "diff {}", "explain", "schema drift",
     "schema infer -o {}.fbs", "report -o {}.html"],
)  # fmt: skip
def test_every_command_names_a_git_lfs_pointer(tmp_path, command, name):
    path = write(tmp_path / name, POINTER)
    assert "Git LFS pointer" in run(*command.format(path).split(), path, code=2).stderr


def test_a_pointer_in_place_of_the_weights_is_named(tmp_path):
    folder = shutil.copytree(SAMPLES / "mixed", tmp_path / "model")
    write(folder / "weights/weight.bin", POINTER)
    assert "Git LFS pointer" in run("inspect", folder).stdout
    assert "Git LFS pointer" in run("check", folder, code=2).stderr
    assert "Git LFS pointer" in run("diff", SAMPLES / "mixed", folder, code=1).stdout
    assert "Git LFS pointer" in run("inspect", folder / "weights", code=2).stderr


def test_a_model_goes_before_the_compilers_report_on_it(tmp_path):
    report = write(tmp_path / "analytics.mil", builders.RICH_MIL)
    assert e5tools.load(tmp_path).path == str(report)
    model = write(tmp_path / "model.mil", builders.RICH_MIL)
    assert e5tools.load(tmp_path).path == str(model)


@pytest.mark.parametrize("name", ["link.mlmodelc", "cut.mlmodelc", "H13G.bundle"])
def test_the_gate_does_not_pass_a_model_whose_program_is_lost(tmp_path, name):
    builders.case(tmp_path / "good", builders.matmul())
    (tmp_path / "latest").symlink_to("absent")
    write(tmp_path / "Icons.bundle/a.png", "x")
    run("check", "--require-ane", tmp_path)
    if name == "link.mlmodelc":
        (tmp_path / name).symlink_to("absent")
    else:
        write(tmp_path / name / ("coremldata.bin" if "cut" in name else "main/main_bnns/bnns_program.bnnsir"), "x")
    run("check", tmp_path, code=0 if "link" in name else 2)
    assert f"{name}: it " in run("check", "--require-ane", tmp_path, code=2).stderr


@pytest.mark.parametrize("name", ["weight.bin", "analytics.mil"])
@pytest.mark.parametrize("command", ["check", "correlate", "placement", "weights", "report -o {}.html"])
def test_a_pointer_in_a_folder_is_named_by_a_command_that_does_not_read_it(tmp_path, command, name):
    folder = shutil.copytree(SAMPLES / "mixed", tmp_path / "model")
    write((folder / "weights" if name == "weight.bin" else next(folder.rglob("H13G.bundle"))) / name, POINTER)
    output = CliRunner().invoke(cli, [*command.format(folder).split(), str(folder)]).output
    assert "Git LFS pointer" in output + "".join(page.read_text() for page in tmp_path.glob("*.html"))
