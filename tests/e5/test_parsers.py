"""One body of tests for the native, Construct and Kaitai parsers, with flatc as the oracle."""

import hashlib
import random

import construct
import pytest

import e5tools
from e5tools.e5.construct_spec import E5
from e5tools.e5.kaitai_generated import E5 as KaitaiE5
from e5tools.e5.names import DTYPES
from e5tools.e5.parsers import PARSERS
from e5tools.e5.schema import bundled_schema, schema_path
from e5tools.e5.writer import TensorSpec
from tests import builders, flatc
from tests.support import ROOT, SAMPLES, patched, run_json, shared, shared_names, write


def random_program(seed):
    rng = random.Random(seed)

    def tensors(prefix, least):
        shapes = [tuple(rng.randrange(1 << 40) for _ in range(rng.randint(0, 5))) for _ in range(rng.randint(least, 3))]
        return [
            TensorSpec(f"{prefix}é{i}", rng.choice([*DTYPES.values()]), shape, shape[::-1], rng.randrange(1 << 50))
            for i, shape in enumerate(shapes)
        ]

    kinds = ("AneInference", "CpuInference", "BnnsCpuInference", "Cast")
    functions = [
        builders.function(tensors("i", 0), tensors("o", 1), f"f{n}", rng.choices(kinds, k=3), tensors("s", 0))
        for n in range(rng.randint(1, 3))
    ]
    return builders.e5(*functions, platform=rng.randrange(1 << 64))


@pytest.fixture(
    params=[*shared_names("e5-cases/*.e5"), *sorted(SAMPLES.rglob("*.e5")), *range(8)], ids=lambda p: str(p)[-24:]
)
def data(request):
    if isinstance(request.param, int):
        return random_program(request.param)
    return (shared(request.param) if isinstance(request.param, str) else request.param).read_bytes()


def as_flatc(tree):
    """Our tree without what flatc cannot know: the unnamed slots."""
    if isinstance(tree, dict):
        return {key: as_flatc(value) for key, value in tree.items() if not key.startswith("slot_")}
    return [as_flatc(item) for item in tree] if isinstance(tree, list) else tree


def numbered(value):
    """flatc's JSON with the names of enum members turned into numbers."""
    members = {m.name: m.value for enum in bundled_schema().enums.values() for m in enum.members}
    if isinstance(value, dict):
        tags = ("type", "opcode", "desc_type")
        return {k: members.get(v, v) if k in tags else numbered(v) for k, v in as_flatc(value).items()}
    return [numbered(item) for item in value] if isinstance(value, list) else value


@pytest.mark.parametrize("parser", PARSERS[1:])
def test_all_parsers_give_one_tree(data, parser):
    assert e5tools.raw_tree(data, parser=parser).tree == e5tools.raw_tree(data).tree


def test_the_tree_is_what_flatc_reads(data, tmp_path):
    tree = as_flatc(e5tools.raw_tree(data).tree)
    outer = numbered(flatc.to_json(tmp_path, schema_path(), data))
    assert {**tree, "section_data": None} == {**outer, "section_data": None}
    records = [item for entry in tree["section_data"] for item in entry["bytes"] if isinstance(item, dict)]
    known = {record["type"]: record for record in records if record["type"] in bundled_schema().tables}
    assert {"OperandDesc", "Function", "Kernel", "BuildInfo"} <= known.keys()
    for table, record in known.items():
        carved = data[record["offset"] : record["offset"] + record["size"]]
        options = "--size-prefixed", "--root-type", f"E5RT_FB.{table}"
        assert record["value"] == numbered(flatc.to_json(tmp_path, schema_path(), carved, *options))


@pytest.mark.parametrize("parser", PARSERS)
def test_the_flag_chooses_the_parser(parser, tmp_path):
    (file,) = run_json("inspect", "--raw", "--parser", parser, write(tmp_path / "a", builders.matmul()))["files"]
    assert file["tree"]["symtab"]["symbols"][0]["name"] == "x"
    assert file["synthetic"]


def test_the_values_do_come_from_the_chosen_parser(monkeypatch):
    monkeypatch.setattr(KaitaiE5.Header, "platform", 7)
    assert e5tools.raw_tree(builders.matmul(), parser="kaitai").tree["header"]["platform"] == 7
    monkeypatch.setattr(construct.Flag, "_parse", lambda *_: 0, raising=False)
    with pytest.raises(e5tools.E5Error, match="construct parser"):
        e5tools.raw_tree(builders.matmul(), parser="construct")


def test_the_parsers_agree_on_damaged_files_too():
    rng, original = random.Random(0), builders.matmul()
    for _ in range(150):
        data = patched(original, rng.randrange(len(original)), bytes([rng.choice((0, 1, 4, 0x80, 0xFF))]))
        try:
            native = e5tools.raw_tree(data)
        except e5tools.E5Error:
            continue
        for parser in PARSERS[1:] if native.kind == "e5" else ():
            assert e5tools.raw_tree(data, parser=parser).tree == native.tree


def test_the_construct_spec_reads_a_whole_file_for_a_user():
    symbols = E5.parse(builders.matmul()).symtab.symbols
    assert list(symbols[0].record.desc.strides) == [192, 2]
    assert symbols[2].record.companion == "main/main_ane/model.anehash"
    with pytest.raises(construct.ConstructError):
        E5.parse(builders.matmul()[:-9])


def test_the_kaitai_parser_reads_a_whole_file_for_a_user():
    symbols = KaitaiE5.from_bytes(builders.matmul()).program.symtab.symbols.items
    assert symbols[0].operand_desc_record.desc.shape.items == [4, 77]
    assert symbols[4].ane_inference_attrs_record.entry.value == "main_ane"


def test_the_generated_files_are_current():
    ksy = e5tools.export_schema("ksy")
    assert (ROOT / "schemas/e5.ksy").read_text() == ksy
    assert hashlib.sha256(ksy.encode()).hexdigest() in (ROOT / "e5tools/e5/kaitai_generated.py").read_text()
    assert (ROOT / "docs/e5-format.md").read_text() == e5tools.schema_docs()
