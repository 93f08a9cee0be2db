"""What Espresso's symbol names add to the schema, and the schemas that users exported before that."""

import gzip

import pytest

import e5tools
from e5tools.e5.parsers import PARSERS
from e5tools.e5.schema import schema_path
from tests import builders
from tests.builders import function, tensor
from tests.support import ROOT, run, run_json, write


def on_the_cpu(kind, columns=8):
    """Our writer knows only the classic backend, whose name is as long as that of EIR."""
    data = builders.e5(function([tensor("x", 2, columns)], [tensor("y", 2)], kinds=("CpuInference",)))
    return data.replace(b"_CpuInference", f"_{kind}".encode())


def attributes_record(data, **options):
    sections = e5tools.raw_tree(data, **options).tree["section_data"]
    (record,) = (item for section in sections for item in section["bytes"] if item["record"].endswith("__op_attrs"))
    return record


@pytest.fixture
def exported(tmp_path):
    return write(tmp_path / "old.fbs", gzip.decompress((ROOT / "tests/fixtures/stored/0.1.0.fbs.gz").read_bytes()))


@pytest.mark.parametrize("parser", PARSERS)
@pytest.mark.parametrize(
    ("kind", "table"), [("CpuInference",) * 2, ("EirInference",) * 2, ("NewInference", "CpuInference")]
)
def test_the_two_cpu_backends_have_a_table_each(kind, table, parser):
    record = attributes_record(on_the_cpu(kind), parser=parser)
    assert (record["type"], record["value"]["entry"]) == (f"{table}Attrs", "main_classic_cpu")
    program = e5tools.load(on_the_cpu(kind))
    assert (program.operations[0].backend, program.operations[0].entry) == ("cpu", "main_classic_cpu")
    assert not program.extra


def test_a_field_renamed_for_one_cpu_backend_leaves_the_other_alone(tmp_path):
    before, _, after = schema_path().read_text().partition("table EirInferenceAttrs")
    mine = write(tmp_path / "my.fbs", f"{before}table EirInferenceAttrs{after.replace('entry:', 'start:', 1)}")
    assert list(attributes_record(on_the_cpu("EirInference"), schema=mine)["value"]) == ["companion", "start"]
    assert list(attributes_record(on_the_cpu("CpuInference"), schema=mine)["value"]) == ["companion", "entry"]


@pytest.mark.parametrize("kind", ["CpuInference", "EirInference"])
def test_a_schema_exported_by_0_1_0_gives_the_same_answers(kind, exported, tmp_path):
    old, new = (write(tmp_path / f"{columns}.e5", on_the_cpu(kind, columns)) for columns in (8, 77))
    assert e5tools.load(old, schema=exported) == e5tools.load(old)
    assert run_json("diff", "--schema", exported, old, new, code=1) == run_json("diff", old, new, code=1)
    for parser in ("native", "construct"):
        assert attributes_record(old, schema=exported, parser=parser)["type"] == "CpuInferenceAttrs"
    for command in (["check"], ["hex"], ["schema", "drift"]):
        run(*command, "--schema", exported, old)
    run("schema", "infer", old, "--base", exported, "-o", tmp_path / "more.fbs")
    assert "cpu_inference_attrs_record" in e5tools.export_schema("ksy", schema=exported)


def test_a_bundle_may_have_a_dot_in_its_name(tmp_path):
    for name, columns in (("H14G.N301", 8), ("H16G", 77)):
        bundle = tmp_path / name / f"Net.mlmodelc/model.specialization.bundle/{name}.bundle"
        write(bundle / f"{name}.e5", builders.matmul(columns=columns))
        write(bundle / "main/main_ane/model.anehash", f"{'A' * 64}_{'B' * 64}")
    dotted, plain = tmp_path / "H14G.N301", tmp_path / "H16G"
    assert not e5tools.check(dotted).findings
    assert ("x.shape[1]", 8, 77) in [(c.field, c.old, c.new) for c in e5tools.diff(dotted, plain).changes]
    e5tools.pull_caches(dotted, into=tmp_path / "pulled")
    assert len([*tmp_path.glob("pulled/*/H14G.N301.bundle/H14G.N301.e5")]) == 1


def test_a_bundles_dotted_name_stands_for_its_chip():
    model = next((ROOT / "samples/mixed").rglob("model.mil"))
    assert e5tools.placement(model, chip="H14G.N301") == e5tools.placement(model, chip="M2")
