"""`compile` on a user's own model, and `sweep --backend hwx`."""

import shutil
import stat

import pytest

from e5tools.apple.user_model import open_model
from e5tools.commands.doctor.trials import PROBE
from e5tools.models.corpus import read_corpus
from e5tools.models.store import load
from tests.mock_libraries import TWO_INPUTS
from tests.support import SAMPLES, as_saved, run, run_json, shared, write


@pytest.fixture
def model(mocks):
    return mocks.model(TWO_INPUTS)


@pytest.fixture
def out(tmp_path):
    return tmp_path / "out é"


def contents(folder):
    return {path.relative_to(folder).as_posix(): path.read_bytes() for path in folder.rglob("*") if path.is_file()}


@pytest.mark.parametrize(
    "arguments", [("compile",), ("compile", "--backend=coreml"), ("compile", "--backend=hwx"), ("run",), ("trace",)]
)
def test_elsewhere_each_command_says_what_it_needs(mocks, out, arguments):
    target = ("-o", out) if arguments[0] == "compile" else ()
    assert "macOS" in run(*arguments, SAMPLES / "mixed/model.mil", *target, code=2).stderr and not out.exists()


@pytest.mark.parametrize("command", ["compile", "run", "trace", "sweep", "doctor"])
def test_each_help_says_that_it_is_untried(command):
    assert "run on a Mac yet" in " ".join(run(command, "--help").stdout.split())


def test_a_model_becomes_a_corpus_that_other_commands_read(mocks, model, out):
    mocks.espresso([])
    before = contents(model)
    assert "Next: e5dump inspect" in run("compile", model / "model.mil", "-o", out).stdout
    for command in ("inspect", "check", "correlate", "explain"):
        run(command, out)
    assert run_json("compile", model, "-o", out)["kept"] == 1 and contents(model) == before
    with (model / "weights/weight.bin").open("r+b") as stream:
        stream.seek(200), stream.write(b"other")
    assert "of another model" in run("compile", model, "-o", out, code=2).stderr


@pytest.mark.parametrize(
    "place", ["Model.mlmodelc/out", "Other.mlpackage", "A.bundle/out", "com.apple.e5rt.e5bundlecache/out", "link/out"]
)
def test_no_corpus_is_written_into_a_model_a_bundle_or_a_cache(mocks, model, place):
    mocks.espresso([])
    (model.parent / "link").symlink_to(model)
    assert "which e5tools never changes" in run("compile", model, "-o", model.parent / place, code=2).stderr
    assert not (model.parent / place).exists()


def test_redact_covers_every_file_that_is_written(mocks, tmp_path, monkeypatch):
    model = mocks.model(TWO_INPUTS.replace("3520.4.1", "/Users/xxxxxxxx/net.py"))
    shutil.copytree(mocks.bundles / model.name, mocks.bundles / "named")
    for folder in (model, mocks.bundles / "named"):  # The stand-in compiler then knows the text in both forms.
        write(folder / "model.mil", (folder / "model.mil").read_text().replace("xxxxxxxx", "lovelace"))
    mocks.espresso([])
    mocks.set(fault="leak")
    monkeypatch.setenv("HOME", "/Users/lovelace")
    for name, flags, leaks in (("plain", (), ["corpus.json", "log", "model.mil"]), ("out", ("--redact",), [])):
        run("compile", model, "-o", tmp_path / name, *flags)
        named = [path for path, data in contents(tmp_path / name).items() if b"lovelace" in data]
        assert sorted(path.rsplit("/")[-1] for path in named) == leaks
    run("check", tmp_path / "out")


def test_a_renamed_model_is_not_written_into(mocks, model):
    mocks.espresso([])
    renamed = model.rename(model.with_name("renamed"))
    assert "outside the model" in run("compile", renamed, "-o", renamed / "out", code=2).stderr


def test_a_corpus_beside_plain_mil_is_not_taken_for_a_second_model(mocks, model):
    mocks.espresso([])
    (model / "coremldata.bin").unlink()
    folder = model.rename(model.with_name("project"))
    assert [run_json("compile", folder, "-o", folder / "out")["kept"] for _ in range(2)] == [0, 1]


@pytest.mark.parametrize("backend", ["e5rt", "coreml"])
def test_a_bundle_is_copied_so_that_it_loses_the_purgeable_mark(mocks, model, out, backend):
    mocks.espresso([])
    mocks.ane()
    run("compile", model, "--backend", backend, "-o", out)
    assert {path.stat().st_mode & stat.S_ISVTX for path in out.rglob("*.bundle/**/*")} == {0}


@pytest.mark.parametrize(
    ("fault", "message"),
    [
        ("refuse", "ANECCompile returned 1: InvalidMILProgram; no such layer"),
        ("errors", "ANECCompile reported the status 0: InvalidMILProgram; no such layer"),
        ("late", "ANECCompile reported the status 3: InvalidMILProgram; no such layer"),
        ("status", "ANECCompile reported the status 7; the whole graph must suit"),
    ],
)
def test_a_failure_in_the_compilers_callback_counts_and_gives_its_reasons(mocks, model, out, fault, message):
    mocks.ane()
    mocks.hwx(h16=5)
    mocks.set(fault=fault)
    said = run("compile", model, "--backend", "hwx", "-o", out, code=1).stdout
    assert message in said and "\x1b" not in said and not list(out.rglob("*.hwx"))


def test_a_pipeline_of_ml_programs_is_sent_to_core_ml(mocks, model):
    mocks.espresso([])
    (model / "model.mil").rename(write(model / "model0/model.mil", ""))
    assert "--backend coreml" in run("run", model, code=2).stderr


def test_a_package_goes_through_core_ml_in_a_private_cache(mocks, model, out):
    mocks.ane()
    mocks.set(units=2)
    (case,) = run_json("compile", PROBE, "--backend", "coreml", "--devices", "gpu,ane", "-o", out)["cases"]
    assert sorted(path.name for path in (out / case["path"]).iterdir()) == [
        "com.apple.e5rt.e5bundlecache",
        "model.mil",
        "weights",
    ]
    assert next(out.rglob("*.e5")).with_name("analytics.mil").exists() and not mocks.litter


def test_what_core_ml_refuses(mocks, model, out, tmp_path):
    mocks.ane()
    arguments = ("compile", "--backend", "coreml", "--pause", 0, "-o", out)
    assert "takes no MIL text" in run(*arguments, SAMPLES / "mixed/model.mil", code=2).stderr
    mocks.set(fault="bad package")
    assert "failed: not a model" in run(*arguments, write(tmp_path / "x.mlmodel", "junk"), code=2).stderr
    mocks.set(fault="no plan")
    assert "failed: unknown operation" in run(*arguments, model, code=1).stdout


def test_each_target_is_a_case_and_one_that_fails_is_not_tried_twice(mocks, model, out):
    mocks.ane()
    mocks.hwx(h13=4, h14g=5)
    arguments = ("compile", model, "--backend", "hwx", "-o", out, "--target")
    assert "Next: e5dump diff" in run(*arguments, "H13, h14g").stdout
    assert [load(out / name).subtype for name in ("h13", "h14g")] == [4, 5]
    (out / "h14g/model.hwx").unlink()
    result = run_json(*arguments, "h13,h14g,h11", code=1)
    assert result["kept"] == 1 and load(out / "h14g").subtype == 5
    assert result["cases"][2]["extra"]["failures"] == ["ANECCompile returned 1; MIL is reported to need h13 or later"]
    assert sorted(contents(out / "h11")) == ["model.mil", "weights/weight.bin"]


def test_a_sweep_compiles_each_shape_for_each_target(mocks, out):
    mocks.ane()
    mocks.hwx(h13=4, h16=5)
    sweep = ("sweep", "--op", "relu", "--backend", "hwx", "-o", out)
    run(*sweep, "--dim", "S=8", "--target", "h13")
    run(*sweep, "--dim", "S=8")
    found = [(case.name, case.params["target"]) for case in read_corpus(out).cases]
    assert found == [("C64_S8_h13", "h13"), ("C64_S8_h16", "h16")]
    assert len(run_json("explain", out)["cases"]) == 2


@pytest.mark.parametrize(
    "arguments", [("--target=h13",), *(("--backend=hwx", f"--target={name}") for name in ("", "../x"))]
)
def test_bad_targets(model, out, arguments):
    assert "target" in run("compile", model, *arguments, "-o", out, code=2).stderr


@pytest.mark.parametrize(
    ("damage", "message"),
    [
        (lambda model: (model / "weights/weight.bin").unlink(), "weight.bin: No such file"),
        (lambda model: write(model / "weights/weight.bin", bytes(999)), "expected a weight record"),
        (lambda model: write(model / "model.mil", "program(1.3) {"), "model.mil: line 1"),
        (lambda model: (model / "model.mil").unlink(), "it has no model.mil"),
        (lambda model: shutil.rmtree(model) or model.mkdir(), "holds no E5, HWX or MIL file"),
        (lambda model: shutil.rmtree(model), "No such file"),
        (lambda model: shutil.rmtree(model) or shutil.copy(next(SAMPLES.rglob("*.e5")), model), "found an E5"),
        *(
            (
                lambda model, to=to: write(
                    model / "model.mil", TWO_INPUTS.replace("$offset", "64").replace("weights/", to)
                ),
                "line 4: expected a weight file",
            )
            for to in ("../", "/", "Model.mil/")
        ),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_bad_model_is_refused_before_anything_is_written(model, out, monkeypatch, damage, message):
    monkeypatch.setattr("e5tools.apple.backends.E5rt.open", lambda self: {"os": "any"})
    damage(model)
    assert message in run("compile", model, "-o", out, code=2).stderr and not out.exists()


def test_the_compiler_gets_plain_text_however_it_was_saved(model):
    for data in as_saved((model / "model.mil").read_text()):
        with open_model(write(model / "saved.mil", data), timeout=1) as opened:
            text = opened.source({}).text
        assert text.split() == (model / "model.mil").read_text().split() and "\r" not in text


def test_a_real_compiled_model_is_copied_whole(tmp_path):
    folder = shared("real/models/unified_mixed.mlmodelc")
    with open_model(folder, timeout=1) as opened:
        opened.source({}).write(tmp_path, seed=0)
    assert contents(tmp_path) == {name: (folder / name).read_bytes() for name in ("model.mil", "weights/weight.bin")}
