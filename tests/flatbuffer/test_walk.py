"""The schemaless walk, against real files, two independent writers, and hostile input."""

import json
import random
import struct
import subprocess

import flatbuffers
import pytest

from e5tools.core.errors import E5Error, FormatError, LimitError
from e5tools.flatbuffer.fbs import parse_schema
from e5tools.flatbuffer.locate import read_buffer
from e5tools.flatbuffer.walk import walk, walk_record
from tests.random_buffers import node_fields, random_buffer, score
from tests.random_schemas import random_schema
from tests.support import shared, shared_names, tool


def nodes(node):
    yield node
    for child in node.children:
        yield from nodes(child)


def assert_on_target(cases):
    scores = [score(truth, node_fields(walk(data))) for data, truth in cases]
    kinds, fields, widths, scalars = map(sum, zip(*scores, strict=True))
    assert fields and kinds >= 0.95 * fields
    assert widths >= 0.85 * scalars


def table_of(builder, *offsets):
    builder.StartObject(len(offsets))
    for slot, offset in enumerate(offsets):
        builder.PrependUOffsetTRelativeSlot(slot, offset, 0)
    return builder.EndObject()


def holding(content, *, size_prefixed=False):
    builder = flatbuffers.Builder(0)
    held = builder.CreateString(content) if isinstance(content, str) else builder.CreateByteVector(content)
    (builder.FinishSizePrefixed if size_prefixed else builder.Finish)(table_of(builder, held))
    return bytes(builder.Output())


@pytest.mark.parametrize("name", shared_names("real/flatbuffers/*"))
def test_real_files(name):
    expected = json.loads(shared("real/expected.json").read_text())[name.removeprefix("real/")]
    truth = {at: (width, kind) for at, width, kind in expected["fields"]}
    assert_on_target([(shared(name).read_bytes(), truth)])


@pytest.mark.parametrize("uniform", [False, True])
@pytest.mark.parametrize("by_flatc", [False, True])
def test_random_schemas(by_flatc, uniform, tmp_path):
    folder = tmp_path if by_flatc and tool("flatc") else None
    seeds = range(1000, 1060)
    assert_on_target(random_buffer(random_schema(s), s, uniform=uniform, flatc_folder=folder) for s in seeds)


def test_a_binary_schema_gives_its_names_and_identifier(tmp_path):
    schema = random_schema(3)
    (tmp_path / "a.fbs").write_text(schema.text)
    subprocess.run([tool("flatc"), "-b", "--schema", "a.fbs"], cwd=tmp_path, check=True)
    tree = walk((tmp_path / "a.bfbs").read_bytes())
    assert tree.value == "BFBS"
    assert {f"Ns3.{table.name}" for table in schema.tables} <= {node.value for node in nodes(tree)}
    assert all(node.guess for node in nodes(tree))


def test_nested_buffers_and_runs_of_records():
    run = holding("first", size_prefixed=True) + holding("second", size_prefixed=True)
    for content, texts in ((holding("only"), ["only"]), (run, ["first", "second"])):
        vector = walk(holding(content)).children[0].children[0]
        assert vector.element == "buffer"
        assert [buffer.children[0].children[0].value for buffer in vector.children] == texts


def test_a_record_must_end_in_time():
    record = holding("text", size_prefixed=True)
    data = b"\xff" * 4 + record + b"\xff" * 8
    found = walk_record(data, 4, len(data))
    assert (found.offset, found.size, found.size_prefixed) == (4, len(record), True)
    assert walk_record(data, 4, 3 + len(record)) is None
    assert walk_record(data, 0, len(data)) is None


@pytest.mark.parametrize(
    "data",
    [b"", b"\4\0\0\0", bytes(4096), b"program(1.3)\n" * 20, b"\xce\xfa\xef\xbe" + bytes(99), b"\x08\0\0\0" * 50],
    ids=["empty", "short", "zeros", "text", "hwx", "words"],
)
def test_other_content_is_refused(data):
    with pytest.raises(FormatError, match="not a FlatBuffer") as caught:
        walk(data)
    assert caught.value.offset is not None


def test_random_bytes_are_refused_even_behind_a_fair_root_offset():
    for seed in range(300):
        with pytest.raises(FormatError):
            walk(struct.pack("<I", 16) + random.Random(seed).randbytes(2000))


def test_deep_nesting_is_refused():
    builder = flatbuffers.Builder(0)
    table = table_of(builder)
    for _ in range(3000):
        table = table_of(builder, table)
    builder.Finish(table)
    nested = holding("core")
    for _ in range(200):
        nested = holding(nested)
    for data in (bytes(builder.Output()), nested):
        with pytest.raises(LimitError):
            walk(data)


def test_sharing_does_not_expand_exponentially():
    builder = flatbuffers.Builder(0)
    table = table_of(builder, builder.CreateString("leaf"), builder.CreateString("other"))
    for _ in range(2 * 20):
        other = table_of(builder)
        builder.StartVector(4, 3, 4)
        for element in (table, table, other):
            builder.PrependUOffsetTRelative(element)
        table = table_of(builder, builder.EndVector())
    builder.Finish(table)
    with pytest.raises(LimitError, match="out of proportion"):
        walk(bytes(builder.Output()))


def test_damage_raises_only_our_errors_and_stays_in_bounds():
    bare = parse_schema("table T {} root_type T;")
    read_count = 0
    for seed in range(600):
        rng = random.Random(seed)
        data = bytearray(random_buffer(random_schema(seed % 60), seed)[0])
        for _ in range(rng.randint(1, 6)):
            data[rng.randrange(len(data))] = rng.choice((0, 4, 8, 12, 255, rng.randrange(256)))
        data = bytes(data[: rng.choice((len(data), rng.randint(0, len(data))))])
        for read in (walk, lambda data: read_buffer(data, bare)):
            try:
                tree = read(data)
            except E5Error:
                continue
            read_count += 1
            assert all(0 <= node.offset <= node.offset + node.size <= len(data) for node in nodes(tree))
    assert 600 < read_count < 1200, "most damage leaves a root that can be read, and some does not"


def test_unnamed_slots_are_explored():
    bare = parse_schema("table T {} root_type T;")
    kinds = fields = 0
    for seed in range(60):
        data, truth = random_buffer(random_schema(seed), seed)
        tree = read_buffer(data, bare)
        assert not [node for node in nodes(tree) if node.kind == "unread"]
        right, total, *_ = score(truth, node_fields(tree))
        kinds, fields = kinds + right, fields + total
    assert kinds >= 0.95 * fields


def test_an_e5_without_its_schema():
    expected = json.loads(shared("e5-cases/later_version.json").read_text())
    tree = walk(shared("e5-cases/later_version.e5").read_bytes())
    vectors = {node.value for node in nodes(tree) if node.element_size == 8}
    assert {tuple(operand[key]) for operand in expected["operands"] for key in ("shape", "strides")} <= vectors
