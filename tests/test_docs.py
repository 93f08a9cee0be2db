"""Runs the manual's `python` blocks, and its `console` blocks against their output, where `...` is any lines."""

import os
import re
import shlex
import shutil
import subprocess
import sys

import pytest
import yaml

from tests.support import ROOT, SAMPLES, run_json, shared, write

PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]


def blocks(page, language):
    return re.findall(rf"^```{language}\n(.*?)^```", page.read_text(encoding="utf-8"), re.MULTILINE | re.DOTALL)


def pages_with(language):
    return pytest.mark.parametrize(
        "page", [page for page in PAGES if blocks(page, language)], ids=lambda page: page.name
    )


@pytest.fixture(autouse=True)
def scratch(tmp_path, monkeypatch):
    shutil.copytree(SAMPLES, tmp_path / "samples")
    monkeypatch.chdir(tmp_path)


def shell(command):
    script = f'e5dump() {{ {shlex.quote(sys.executable)} -m e5tools "$@"; }}\n{command}'
    return subprocess.run(
        ["bash", "-c", script], env=os.environ | {"PYTHONPATH": str(ROOT)}, capture_output=True, text=True
    )


@pages_with("console")
def test_console_examples(page):
    assert_shown("".join(blocks(page, "console")))


def test_the_readme_shows_what_the_public_files_give(tmp_path):
    """Each download is taken from the reference data, which records where its files came from."""
    rows = [line.split("\t") for line in shared("real/MANIFEST.tsv").read_text().splitlines()]
    by_address = {"/".join(row[1:4]): shared("real") / row[0] for row in rows}
    downloads = re.findall(r"^curl .* (\S+) \$raw/(\S+)$", PAGES[0].read_text(), re.MULTILINE)
    assert len(downloads) == 4
    for name, address in downloads:
        write(tmp_path / name, by_address[address].read_bytes())
    assert_shown("".join(blocks(PAGES[0], "text")))


def assert_shown(examples):
    for command, shown in re.findall(r"^\$ (.*)\n((?:(?!\$ ).*\n)*)", examples, re.MULTILINE):
        result = shell(command)
        pattern = "".join("(?:.*\n)*" if line == "..." else re.escape(line) + "\n" for line in shown.splitlines())
        finds = re.match(r"e5dump (diff [^|]*|placement analytics.mil|\w+ \S+/Before.mlpackage)$", command)
        assert result.returncode == (1 if finds else 0), result.stderr
        assert re.fullmatch(pattern, result.stdout), f"{command}\n{result.stdout}"


@pages_with("python")
def test_python_examples(page):
    for code in blocks(page, "python"):
        exec(code, {})


def test_the_first_example_of_a_sweep():
    result = shell("set -e\n" + blocks(ROOT / "docs/sweep.md", "sh")[0])
    assert result.returncode == 0 and "with a law" in result.stdout


def test_the_example_of_a_corpus_json(tmp_path):
    (text,) = blocks(ROOT / "docs/formats.md", "json")
    assert [case["name"] for case in run_json("explain", write(tmp_path / "corpus.json", text))["cases"]] == [
        "narrow",
        "wide",
    ]


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    for target, anchor in re.findall(r"\]\((?!https:)([^)#]+)#?([^)]*)\)", page.read_text(encoding="utf-8")):
        assert (page.parent / target).exists()
        headings = re.findall(r"^#+ (.*)", (page.parent / target).read_text(), re.MULTILINE) if anchor else [""]
        assert anchor in [re.sub(r"[^\w-]", "", heading.lower().replace(" ", "-")) for heading in headings]


@pytest.mark.parametrize(("model", "failing"), [("After", []), ("Before", ["placement", "simulate"])])
def test_the_ci_job_passes_a_sound_model_and_fails_a_faulty_one(model, failing):
    (job,) = yaml.safe_load(blocks(ROOT / "docs/ci.md", "yaml")[0])["jobs"].values()
    shutil.copytree(f"samples/models/{model}.mlpackage", job["env"]["MODEL"])
    shutil.copytree("samples/models/After.mlpackage", job["env"]["RELEASED"])
    variables = "".join(f"{name}={value}\n" for name, value in job["env"].items())
    steps = [step["run"] for step in job["steps"] if step.get("run", "").startswith("e5dump")]
    assert len(steps) == 5
    assert [step.split()[1] for step in steps if shell(variables + step).returncode] == failing
