"""`.fbs` files: parsing them, reading by them, and the pages and exports made from them."""

import struct

import pytest

import e5tools
from e5tools.e5.construct_spec import ConstructSpecs
from e5tools.e5.schema import bundled_schema, schema_path
from e5tools.flatbuffer.fbs import parse_schema
from tests import builders, flatc
from tests.random_buffers import random_buffer
from tests.random_schemas import random_schema
from tests.support import SAMPLES, as_saved, run, run_json, write

OURS = schema_path().read_text()


def edited(tmp_path, *pairs):
    text = OURS
    for old, new in pairs:
        assert old in text
        text = text.replace(old, new)
    return write(tmp_path / "my.fbs", text)


def test_every_field_of_the_schema_has_docs_confidence_and_evidence():
    for table in bundled_schema().tables.values():
        assert table.doc
        for field in table.fields:
            assert field.doc or field.name.endswith("_type")
            assert field.attributes["confidence"] in ("tested", "observed", "read", "fitted", "inferred", "unknown")
            assert field.attributes["evidence"] and "id" in field.attributes


def test_the_whole_language_is_parsed():
    schema = parse_schema(builders.RICH_FBS)
    root = schema.tables["Root"]
    assert (schema.root, schema.namespace, schema.identifier, root.doc) == ("Root", "a.b", "ROOT", "The root.")
    names = "leaf colour pair one_type one many_type many names maybe"
    assert [(field.slot, field.name) for field in root.fields] == list(enumerate(names.split()))
    assert (root.field("colour").default, root.field("maybe").default) == (8, None)
    assert (schema.structs["Pair"].size, schema.structs["Pair"].field("b").slot) == (8, 2)
    assert [(m.name, m.value, m.type.kind) for m in schema.enums["Any"].members][1:] == [
        ("Text", 2, "string"),
        ("Two", 5, "struct"),
    ]


@pytest.mark.parametrize(
    ("text", "error"),
    [
        ("table A { a: int }", "line 1, column 18: expected ';'"),
        ("table A {\n  a: Missing;\n}", "line 2, column 6: the type Missing is not declared"),
        ("table A { a: int (id: 0); b: int (id: 0); }", "needs id 0"),
        ("table A { a: int (id: 0); b: int; }", "every field"),
        ("table A { a: int; a: int; }", "has a twice"),
        ("struct S { s: S; } table A {}", "holds itself"),
        ("table A {} root_type B;", "B is not declared"),
        ("table A { a: int = x; }", "expected an integer"),
        ("table A {} /* open", "column 12"),
        ("", "at least one table"),
    ],
)
def test_a_bad_schema_is_refused_with_its_place(tmp_path, text, error):
    path = write(tmp_path / "bad.fbs", text)
    stderr = run("inspect", "--schema", path, SAMPLES / "mixed", code=2).stderr
    assert f"{path}: " in stderr and error in stderr


def test_a_schema_reads_the_same_however_it_was_saved(tmp_path):
    for data in as_saved(OURS):
        assert e5tools.load_schema(write(tmp_path / "saved.fbs", data)).tables == bundled_schema().tables


def test_includes_are_followed_once(tmp_path):
    write(tmp_path / "leaf.fbs", 'include "root.fbs"; table Leaf { n: int; }')
    root = write(tmp_path / "root.fbs", 'include "leaf.fbs"; table Root { leaf: Leaf; } root_type Root;')
    assert e5tools.load_schema(root).tables.keys() == {"Root", "Leaf"}


def comparable(ours, theirs):
    """Our value in flatc's spelling: it names enum members, and we give bytes as bytes."""
    if isinstance(theirs, dict):
        return {key: comparable(ours[key], value) for key, value in theirs.items()}
    if isinstance(theirs, list):
        signed = [b - 256 * (b > 127 and min(theirs) < 0) for b in ours] if isinstance(ours, bytes) else ours
        return [comparable(item, value) for item, value in zip(signed, theirs, strict=True)]
    return theirs if isinstance(theirs, str) and isinstance(ours, int) else ours


@pytest.mark.parametrize("seed", range(12))
def test_any_schema_reads_as_flatc_reads_it(tmp_path, seed):
    model = random_schema(seed)
    path = write(tmp_path / "random.fbs", model.text)
    data = random_buffer(model, seed)[0]
    prefixed = struct.unpack_from("<I", data)[0] == len(data) - 4
    wanted = flatc.to_json(tmp_path, path, data, *["--size-prefixed"] * prefixed)
    ours = e5tools.raw_tree(data, schema=path).tree
    assert ours.keys() == wanted.keys()
    assert comparable(ours, wanted) == wanted
    schema = e5tools.load_schema(path)
    specs = ConstructSpecs(schema)
    assert comparable((specs.record if prefixed else specs.buffer)(schema.root).parse(data), wanted) == wanted


def test_a_field_that_a_user_names_shows_in_every_command(tmp_path):
    mine = edited(tmp_path, ("slot_6: [ubyte]", "interleave: [ulong]"))
    old = write(tmp_path / "a.e5", builders.matmul())
    new = write(
        tmp_path / "b.e5", builders.e5(builders.function([builders.tensor("x", 4)], [builders.tensor("y", 4, 32)]))
    )
    assert run_json("inspect", "--schema", mine, old)["files"][0]["extra"]["x.desc.interleave"] == [1, 1]
    for command in (["inspect"], ["inspect", "--raw"], ["inspect", "--raw", "--parser", "construct"], ["hex"]):
        assert "interleave" in run(*command, "--schema", mine, old).stdout
    changes = {c["field"]: c["category"] for c in run_json("diff", "--schema", mine, old, new, code=1)["changes"]}
    assert changes["x.interleave"] == "layout"
    assert {c.field: c.category for c in e5tools.diff(old, new).changes}["x.slot_6"] == "unknown"
    assert "interleave" in e5tools.schema_docs(schema=mine) and "interleave" in e5tools.export_schema(
        "ksy", schema=mine
    )


def test_renamed_fields_and_tables_are_known_by_their_slots(tmp_path):
    mine = edited(tmp_path, ("  strides: [ulong]", "  steps: [ulong]"), ("TensorDesc", "Tensor"), ("Kernel (", "Op ("))
    assert e5tools.load(builders.matmul(), schema=mine) == e5tools.load(builders.matmul())
    assert "x.steps[0]" in [
        c.field for c in e5tools.diff(builders.matmul(), builders.matmul(columns=9), schema=mine).changes
    ]


def test_a_schema_of_only_some_tables_still_reads_raw(tmp_path):
    mine = write(tmp_path / "few.fbs", "table H { m: ushort; } table P { head: H; } root_type P;")
    raw = e5tools.raw_tree(builders.matmul(), schema=mine)
    assert raw.tree["head"]["m"] == 0xE4E5 and raw.tree["slot_1"]["guess"] == "vector" and raw.synthetic
    with pytest.raises(e5tools.E5Error, match=r"has no Header\.version_major"):
        e5tools.load(builders.matmul(), schema=mine)


def test_schema_docs_writes_the_page_and_checks_it(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    run("schema", "docs", "--check", code=1)
    assert not (tmp_path / "docs").exists()
    run("schema", "docs")
    run("schema", "docs", "--check")
    page = (tmp_path / "docs/e5-format.md").read_text()
    assert all(f"`{field.name}`" in page for table in bundled_schema().tables.values() for field in table.fields)
    write(tmp_path / "schemas/e5.fbs", OURS.replace("The size of the buffer", "<b>Size</b> | *x*"))
    assert "stale" in run("schema", "docs", "--check", code=1).stdout
    run("schema", "docs")
    assert r"&lt;b>Size&lt;/b> \| \*x\*" in (tmp_path / "docs/e5-format.md").read_text()


def test_with_a_corpus_the_page_has_counts_values_and_laws():
    page = e5tools.schema_docs(SAMPLES / "matmul")
    row = next(line for line in page.splitlines() if "| `strides` |" in line)
    assert "20 of 20" in row and "`[192, 2]`" in row and "`a.strides[0]` = `align(2*K, 64)`" in row
    assert "synthetic" in page.split("## Framing")[0]


def test_export_keeps_an_edited_schema(tmp_path):
    target = tmp_path / "my.fbs"
    run("schema", "export", "-o", target)
    assert target.read_text() == OURS == run("schema", "export").stdout
    target.write_text(OURS + "// mine\n")
    run("schema", "export", "-o", target, code=2)
    assert target.read_text().endswith("// mine\n")
    run("schema", "export", "-o", tmp_path / "e5.ksy")
    assert "ks-version" in (tmp_path / "e5.ksy").read_text()
