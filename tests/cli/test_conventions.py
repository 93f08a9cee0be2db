"""What every command promises: exit codes, one JSON document, the synthetic mark, and text that stays text."""

import json
import os
import signal
import subprocess
import sys

import pytest

import e5tools
from e5tools.core.text import redact
from tests import builders
from tests.builders import fp16, tensor
from tests.support import ROOT, SAMPLES, commands, run, run_json, write

E5DUMP = [sys.executable, "-m", "e5tools"]
HOSTILE = "\x1b[2J\x1b]0;title\x07\r\nerror: \x9b31m\u202e[red]<b>"


def over_two_cases(folder, name, source):
    """Every command that prints what is in a bundle, on two cases with this tensor name and recorded source."""
    for rows in (1, 2):
        data = builders.e5(builders.function([tensor(name, rows, 77)], [tensor("y", 32)]), source=f"{source}{rows}")
        text = builders.program(builders.mil({"x": fp16(rows, 77)}, {"y": fp16(32)})).replace("relu", "call")
        builders.case(folder / str(rows), data, text)
    first, second = folder / "1", folder / "2"
    return [
        (["inspect", first], 0), (["inspect", "--raw", first], 0), (["hex", "--full", first], 0),
        (["hex", "--no-schema", first], 0), (["check", first], 0), (["correlate", first], 0),
        (["diff", first, second], 1), (["explain", folder], 0),
    ]  # fmt: skip


@pytest.mark.parametrize("words", list(commands()), ids=" ".join)
def test_each_command_has_an_example_in_its_help(words):
    assert f"e5dump {' '.join(words)}" in run(*words, "--help").stdout.partition("Examples:")[2]


def test_every_command_shows_the_synthetic_mark(tmp_path):
    for arguments, code in over_two_cases(tmp_path, "x", "/tmp/model.mil"):
        assert "not by Apple's compiler" in run(*arguments, code=code).stdout
        document = run_json(*arguments, code=code)
        assert (document["files"][0] if "files" in document else document)["synthetic"]


def test_control_characters_in_names_reach_no_terminal(tmp_path):
    for arguments, code in over_two_cases(tmp_path / "\x1b[31m", HOSTILE + "\udcff", HOSTILE):
        for form in ([], ["--json"]):
            output = run(*arguments, *form, code=code).output
            assert all(line.isprintable() and not line.startswith("error") for line in output.split("\n"))
    assert run_json(tmp_path / "\x1b[31m/1")["files"][0]["operands"][0]["name"] == HOSTILE + "\\xff"
    assert "\x1b" not in run(tmp_path / HOSTILE, code=2).stderr


def test_redact_takes_out_user_names_and_container_ids(tmp_path):
    container = "0A1B2C3D-0000-1111-2222-333344445555"
    for arguments, code in over_two_cases(tmp_path / "Users/alice", "x", f"/Users/alice/{container}/model.mil"):
        for form in ([], ["--json"]):
            output = run(*arguments, *form, "--redact", code=code).output
            assert not [text for text in ("alice", container, b"alice".hex(" "), b"alice".hex()) if text in output]
    assert "/Users/USER/ID/model.mil1" in run(tmp_path / "Users/alice/1", "--redact").stdout


def test_files_come_in_argument_order_and_a_bad_one_hides_none(tmp_path):
    paths = [
        write(tmp_path / "z", builders.hwx()),
        write(tmp_path / "b", "junk"),
        write(tmp_path / "a", builders.matmul()),
    ]
    files = run_json("inspect", *paths, code=2)["files"]
    assert [(file["path"], file["kind"]) for file in files] == list(
        zip(map(str, paths), ("hwx", None, "e5"), strict=True)
    )


def test_a_folder_shows_all_that_it_holds_and_passes_over_litter(tmp_path):
    builders.case(tmp_path, builders.matmul(), builders.RICH_MIL)
    write(tmp_path / "H13G.bundle/main/main_ane/program.bin", builders.hwx())
    litter = (
        write(tmp_path / "H13G.bundle/._H13G.e5", b"\0\5\x16\7" + bytes(60)),
        write(tmp_path / ".DS_Store", b"\0\0\0\1Bud1"),
    )
    os.mkfifo(tmp_path / "pipe.e5")
    (tmp_path / "loop").symlink_to(tmp_path)
    (tmp_path / "self.mil").symlink_to(tmp_path / "self.mil")
    assert [file["kind"] for file in run_json(tmp_path)["files"]] == ["e5", "hwx", "mil"]
    assert "AppleDouble" in run(litter[0], code=2).stderr and "Finder" in run(litter[1], code=2).stderr
    assert "expected a regular file" in run(tmp_path / "pipe.e5", code=2).stderr


@pytest.mark.parametrize("command", ["inspect", "hex", "check", "correlate", "explain"])
@pytest.mark.parametrize("name", ["absent", "empty", "folder", "noise", "n" * 300], ids=lambda name: name[:9])
def test_what_cannot_be_read_exits_with_2_and_is_named(tmp_path, command, name):
    write(tmp_path / "empty", b"")
    write(tmp_path / "noise", bytes(range(255, 0, -1)))
    (tmp_path / "folder").mkdir()
    assert str(tmp_path / name) in run(command, tmp_path / name, code=2).stderr


def test_a_folder_of_several_programs_is_not_taken_for_one():
    with pytest.raises(e5tools.E5Error, match="expected one model, found 10 models \\(M12_K33_N33/"):
        e5tools.load(SAMPLES / "matmul")


def test_shorthands():
    assert run("--json", "inspect", SAMPLES / "mixed").stdout == run("--json", SAMPLES / "mixed").stdout
    assert "Did you mean 'inspect'" in run("inpsect", "x", code=2).stderr
    assert run("--version").stdout == f"e5dump, version {e5tools.__version__}\n"
    assert run("samples").stdout == f"{SAMPLES}\n"


def test_completion():
    assert "_E5DUMP_COMPLETE" in run("completion", "zsh").stdout
    words = {"_E5DUMP_COMPLETE": "bash_complete", "COMP_WORDS": "e5dump diff --ignore pro", "COMP_CWORD": "3"}
    assert subprocess.run(E5DUMP, env=os.environ | words, cwd=ROOT, capture_output=True).stdout == b"plain,provenance\n"


@pytest.mark.parametrize(
    ("stop", "code"), [(lambda p: p.stdout.close(), 141), (lambda p: p.send_signal(signal.SIGINT), 130)]
)
def test_a_closed_pipe_and_ctrl_c_end_quietly(tmp_path, stop, code):
    path = write(tmp_path / "long.hwx", builders.hwx() + bytes(1 << 20))
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE}
    # A shell starts a background job with SIGINT ignored, which a child would inherit.
    default = {"preexec_fn": lambda: signal.signal(signal.SIGINT, signal.SIG_DFL)}
    with subprocess.Popen([*E5DUMP, "hex", "--full", path], cwd=ROOT, **pipes, **default) as process:
        process.stdout.readline()
        stop(process)
        if not process.stdout.closed:
            process.stdout.read()
        assert (process.stderr.read(), process.wait()) == (b"", code)


def test_colour_only_on_a_terminal_and_never_under_no_color():
    def shown(**environment):
        ours, theirs = os.openpty()
        clean = {key: value for key, value in os.environ.items() if key not in ("NO_COLOR", "TERM")}
        with subprocess.Popen([*E5DUMP, "check", SAMPLES / "mixed"], cwd=ROOT, stdout=theirs, env=clean | environment):
            text = os.read(ours, 4096)
        os.close(ours)
        os.close(theirs)
        return text

    assert b"\x1b[" in shown() and b"\x1b" not in shown(NO_COLOR="1")


def test_inspect_loads_no_heavy_library():
    script = "import sys, e5tools.cli as m; m.cli(sys.argv[1:], standalone_mode=False)"
    script += "; print(*sys.modules, file=sys.stderr)"
    file = next((SAMPLES / "mixed").rglob("*.e5"))
    result = subprocess.run([sys.executable, "-c", script, "--json", file], cwd=ROOT, capture_output=True, text=True)
    assert json.loads(result.stdout)["files"]
    assert not {"rich", "construct", "capstone", "flatbuffers", "jinja2", "yaml", "numpy"} & set(result.stderr.split())


def test_every_public_name_is_there_and_is_documented():
    manual = (ROOT / "docs/api.md").read_text()
    assert all(getattr(e5tools, name).__name__ == name and f"`{name}" in manual for name in e5tools.__all__)
    assert not hasattr(e5tools, "lod")


@pytest.mark.parametrize(
    ("text", "left"),
    [
        ("/Users/Jo Smith/a.mil", "/Users/USER/a.mil"),
        ("/Users/o'brien/a", "/Users/USER/a"),
        ("in /home/jo now", "in /home/USER now"),
        ("Users/jo/Library", "Users/USER/Library"),
        (r"\/Users\/jo\/x", r"\/Users\/USER\/x"),
        ("/Users/Shared/x and MyUsers/y", "/Users/Shared/x and MyUsers/y"),
        ("/private/var/folders/ab/cdef/T/m", "/private/var/folders/ID/T/m"),
        ("0a1b2c3d-0000-1111-2222-333344445555/Library", "ID/Library"),
    ],
)
def test_what_counts_as_private(text, left):
    assert redact(text) == left


def test_a_path_among_unknown_bytes_is_redacted_too(tmp_path):
    old, new = (write(tmp_path / n, builders.hwx(extra=b"/Users/maxine" + n.encode() + b"/a\0")) for n in "ab")
    for arguments, code in [(["hex", old], 0), (["inspect", "--raw", old], 0), (["diff", old, new], 1)]:
        output = run(*arguments, "--redact", code=code).output + run(*arguments, "--redact", "--json", code=code).output
        assert not [
            text for text in ("maxine", b"maxi".hex(), str(int.from_bytes(b"axin", "little"))) if text in output
        ]
