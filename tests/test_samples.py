"""`samples/` is what `tools/make_samples.py` writes, and has what its README promises."""

import runpy

from e5tools.core.files import is_litter
from e5tools.models.corpus import read_corpus
from e5tools.models.store import load
from tests.support import ROOT, SAMPLES


def contents(folder):
    files = (path for path in folder.rglob("*") if path.is_file() and not is_litter(path.name))
    return {path.relative_to(folder).as_posix(): path.read_bytes() for path in files}


def test_the_samples_are_not_stale_and_name_no_machine(tmp_path):
    runpy.run_path(str(ROOT / "tools" / "make_samples.py"))["make_samples"](tmp_path)
    made = contents(tmp_path)
    shipped = {name: data for name, data in contents(SAMPLES).items() if not name.startswith("models/")}
    assert made == shipped, "run `python tools/make_samples.py`"
    assert not any(tmp_path.name.encode() in data for data in made.values())
    assert sum(map(len, made.values())) < 100_000


def test_every_sample_is_marked_as_synthetic():
    assert [load(file).synthetic for file in SAMPLES.rglob("*.e5")] == [True] * 11


def test_the_corpus_pads_its_rows():
    corpus = read_corpus(SAMPLES / "matmul")
    sizes = {case.name: load(corpus.folder / case.path).operands[0].size for case in corpus.cases}
    assert sizes["M4_K32_N8"] == 4 * 64
    assert sizes["M4_K77_N8"] == 4 * 192


def test_the_mixed_sample_has_casts_a_state_and_work_on_the_cpu():
    program = load(SAMPLES / "mixed")
    operands = {operand.id: operand for operand in program.operands}
    flow = [
        (item.kind, *([operands[i].name for i in ids] for ids in (item.inputs, item.outputs, item.inouts)))
        for item in program.operations
    ]
    assert flow == [
        ("Cast", ["features"], ["features_fp16"], []),
        ("AneInference", ["features_fp16"], ["total"], ["memory"]),
        ("BnnsCpuInference", ["total"], ["running"], []),
        ("Cast", ["running"], ["scores"], []),
    ]
    ports = [(direction, operands[i].dtype, operands[i].strides) for direction, i in program.functions[0].ports]
    assert ports == [("input", "fp32", (308, 4)), ("output", "fp32", (40, 4)), ("inout", "fp16", (64, 2))]
