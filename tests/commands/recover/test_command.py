"""`schema recover` and `disasm` as a user runs them."""

import json
import shutil
import subprocess

import pytest

from e5tools.commands.recover import recover_schema
from e5tools.commands.recover.fbs_text import fbs_text
from e5tools.commands.recover.result import Element, RecoveredField, RecoveredSchema, RecoveredTable, UnionMember
from e5tools.flatbuffer.fbs import parse_schema
from tests.arm64_libraries import (
    FIXTURES,
    X86_64,
    address_of,
    for_cpu,
    library,
    patched,
    saved,
    universal,
    without_symbols,
)
from tests.cache_trees import e5, put
from tests.support import run, run_json, shared, tool

COMMANDS = [("schema", "recover"), ("disasm", "--symbol", "Verify")]


def assert_flatc_accepts(path):
    for mode in (["--binary", "--schema"], ["--cpp"]):
        done = subprocess.run([tool("flatc"), *mode, path.name], cwd=path.parent, capture_output=True, text=True)
        assert done.returncode == 0, done.stdout + done.stderr


def statuses(comparison):
    return {(pair.declared, row.slot, row.tag): row.status for pair in comparison.pairs for row in pair.slots}


def test_json(tmp_path):
    document = run_json("schema", "recover", saved(tmp_path, "v25_Os"), "--match", "Leaf")
    (table,) = document["tables"]
    assert table["name"] == "Zoo::Leaf"
    fields = [(field["slot"], field["kind"], field["size"]) for field in table["fields"]]
    assert fields == [(0, "string", 4), (1, "scalar", 8)]
    assert document["comparison"] is None


def test_text(tmp_path):
    text = run("schema", "recover", saved(tmp_path, "lookalike")).stdout
    assert "Header is E5RT_FB::Preamble  through Program.header" in text
    assert "contradicted" in text and "tag of slot 1" in text


@pytest.mark.parametrize(
    ("build", "options"),
    [("v2_Os", []), ("v25_O2_inlined", []), ("lookalike", []), ("v25_O2", ["--match", "Zoo::Root"])],
)
def test_flatc_accepts_the_output(tmp_path, build, options):
    run("schema", "recover", saved(tmp_path, build), *options, "-o", tmp_path / "out.fbs")
    assert_flatc_accepts(tmp_path / "out.fbs")


@pytest.mark.parametrize("build", ["v2_Os", "v25_O2_inlined"])
def test_the_code_confirms_its_source_and_its_output(tmp_path, build):
    path, output = saved(tmp_path, build), tmp_path / "out.fbs"
    recover_schema(path, output=output)
    for schema in (FIXTURES / "zoo.fbs", output):
        comparison = recover_schema(path, schema=schema).comparison
        assert set(statuses(comparison).values()) == {"confirmed"}
        assert comparison.counts["confirmed"] > 45 and not comparison.missing_tables
    run("schema", "recover", path, "--schema", output, "--check")


def test_comparison_with_the_e5_schema(tmp_path):
    path = saved(tmp_path, "lookalike")
    comparison = recover_schema(path).comparison
    expected = {
        ("Header", 3, None): "confirmed",  # paired through its slot
        ("Section", 1, None): "new",  # an open width is settled
        ("Section", 2, None): "confirmed",
        ("Section", 3, None): "contradicted",
        ("Section", 6, None): "new",
        ("Symbol", 3, None): "new",  # a placeholder
        ("Symbol", 5, None): "unchecked",
        ("SectionData", 0, None): "contradicted",  # by its elements
        ("OperandDesc", 1, 1): "confirmed",
        ("OperandDesc", 1, 2): "unchecked",
        ("OperandDesc", 1, 3): "new",
        ("TensorDesc", 0, None): "contradicted",  # paired through a union
    }
    found = statuses(comparison)
    assert {key: found[key] for key in expected} == expected
    assert comparison.new_tables == ("E5RT_FB::AliasDesc", "E5RT_FB::Unheard")
    assert "Kernel" in comparison.missing_tables
    run("schema", "recover", path, "--check", code=1)


def test_a_table_is_paired_by_apples_name_for_it(tmp_path):
    mine = tmp_path / "my.fbs"
    mine.write_text('namespace E5RT_FB; table Ours (apple_name: "Unheard") {} root_type Ours;')
    pairs = recover_schema(saved(tmp_path, "lookalike"), schema=mine).comparison.pairs
    assert [(pair.recovered, pair.declared) for pair in pairs] == [("E5RT_FB::Unheard", "Ours")]


def test_a_common_name_in_another_namespace_is_not_paired(tmp_path):
    other = library("lookalike").replace(b"E5RT_FB", b"Strange")
    path = saved(tmp_path, other)
    assert recover_schema(path).comparison is None
    assert "nothing could be checked" in run("schema", "recover", path, "--check", code=2).stderr


def test_awkward_names_and_unknowns_still_make_a_schema(tmp_path):
    def table(name, *fields):
        return RecoveredTable(name, 0, "f\ntable Injected {}", fields, False, ("a\rb",))

    members = (UnionMember(1, "table", "T"), UnionMember(2, None), UnionMember(3, "scalar", None, 4))
    tables = (
        table("T", RecoveredField(1, "offset", 4, 0), RecoveredField(2, "string", 8, 0)),
        table("N::T", RecoveredField(0, "scalar", 1, 0), RecoveredField(1, "union", 4, 0, members=members)),
        table("N::string", RecoveredField(0, "scalar", 4, 0), RecoveredField(1, "union", 4, 0)),
        table("(anonymous namespace)::U", RecoveredField(0, "vector", 4, 0, element=Element(None, 4))),
        table("V", RecoveredField(0, "scalar", 1, 0, required=True), RecoveredField(1, "union", 4, 0)),
    )
    path = tmp_path / "out.fbs"
    path.write_text(fbs_text(RecoveredSchema("arm64", tables, (), "N::T")))
    schema = parse_schema(path.read_text())
    assert len(schema.tables) == len(tables) and "Injected" not in schema.tables
    assert all(field.placeholder for field in schema.tables["T"].fields)
    assert_flatc_accepts(path)


@pytest.mark.parametrize("stripped", [False, True])
def test_flatc_reads_a_file_with_the_recovered_schema(tmp_path, stripped):
    data = library("shop")
    options = ["--verifier", f"Store={address_of(data, 'Store::Verify'):#x}"] * stripped
    run(
        "schema",
        "recover",
        saved(tmp_path, without_symbols(data) if stripped else data),
        *options,
        "-o",
        tmp_path / "out.fbs",
    )
    item = {"id": 7, "measure_type": "Weight", "measure": {"grams": 250}}
    (tmp_path / "store.json").write_text(json.dumps({"name": "corner", "shelf": {"items": [item]}}))
    for arguments in (
        ["--binary", FIXTURES / "shop.fbs", "store.json"],
        ["--json", "--strict-json", "--raw-binary", "-o", "read", "out.fbs", "--", "store.bin"],
    ):
        subprocess.run([tool("flatc"), *arguments], cwd=tmp_path, check=True, capture_output=True)
    item = {"field_0": 7, "field_2_type": "tag_1", "field_2": {"field_0": 250}}
    assert json.loads((tmp_path / "read/store.json").read_text()) == {
        "field_0": "corner",
        "field_1": {"field_0": [item]},
    }


def test_folded_names_and_what_a_pattern_leaves_out_are_said(tmp_path):
    path, output = saved(tmp_path, "shop"), tmp_path / "out.fbs"
    text = run("schema", "recover", path, "--match", "Shop::", "-o", output).stdout
    assert "Shop::Shelf.slot_1, one of Volume, Weight" in text
    assert "Left out by --match  1 table: Cache::Index" in text
    assert "// One of Shop::Volume, Shop::Weight" in output.read_text()


def test_a_root_that_the_code_does_not_show(tmp_path):
    path, output = saved(tmp_path, "shop_root_inlined"), tmp_path / "out.fbs"
    assert "--root" in run("schema", "recover", path, "-o", output).stderr
    assert parse_schema(output.read_text()).root is None
    for name in ("Shelf", "Shop.Shelf", "Shop::Shelf"):
        assert run_json("schema", "recover", path, "--root", name, "-o", output)["root"] == "Shop::Shelf"
    assert parse_schema(output.read_text()).root == "Shelf"


def test_the_compared_schema_names_the_root(tmp_path):
    assert recover_schema(saved(tmp_path, "lookalike")).root == "E5RT_FB::Program"


@pytest.mark.parametrize(
    ("options", "message"),
    [
        (["--root", "Absent"], "expected the root to be a recovered table"),
        (["--verifier", "Other::Store={store:#x}", "--root", "Store"], "could be Other::Store or Shop::Store"),
        (["--verifier", "Store"], "expected NAME=ADDRESS"),
        (["--verifier", "=0x10"], "expected a table's name"),
        (["--verifier", "A=0x10", "--verifier", "A=0x20"], "found two"),
        (["--verifier", "A=0x10"], "at 0x10, found no instruction there"),
        (["--verifier", "A={inside}"], "found the middle of the function at {store:#x}"),
        (["--verifier", "A={check:#x}"], "found code that checks no table"),
    ],
)
def test_a_bad_root_or_verifier(tmp_path, options, message):
    store, check = (address_of(library("shop"), name) for name in ("Store::Verify", "check_index"))
    *options, message = (text.format(store=store, inside=store + 4, check=check) for text in (*options, message))
    output = tmp_path / "out.fbs"
    assert message in run("schema", "recover", saved(tmp_path, "shop"), *options, "-o", output, code=2).stderr
    assert not output.exists()


def test_disasm(tmp_path):
    path = saved(tmp_path, "v25_Os")
    lines = run("disasm", path, "--symbol", "Zoo::Leaf::Verify").stdout.splitlines()
    assert lines[0].startswith("bool Zoo::Leaf::Verify<false>(")
    assert any("VerifyField<unsigned long long" in line and line.endswith("; slot 1: ulong") for line in lines)
    (function,) = run_json("disasm", path, "--symbol", "__ZNK3Zoo4Leaf6Verify*EEE")["functions"]
    assert len(function["instructions"]) == len(lines) - 1
    assert "no function matches" in run("disasm", path, "--symbol", "Absent", code=2).stderr


def test_a_symbol_cannot_act_on_the_terminal(tmp_path):
    path = saved(tmp_path, library("v2_Os").replace(b"_check", b"_\x1b[2J\n"))
    text = run("disasm", path, "--symbol", "*").stdout
    assert "\x1b" not in text and "\\x1b[2J\\x0a" in text


@pytest.mark.parametrize("command", COMMANDS)
@pytest.mark.parametrize(
    ("make", "message"),
    [
        (lambda data: library("stripped"), "stripped"),
        (lambda data: for_cpu(data, X86_64), "found only x86_64; use the library's arm64"),
        (lambda data: universal(for_cpu(data, X86_64)), "found only x86_64"),
        (lambda data: b"dyld_v1  arm64e\0" + data, "ipsw dyld extract"),
        (lambda data: patched(data, 12, b"\1"), "object file"),
        (lambda data: b"\x7fELF" + data, "ELF"),
        (lambda data: data[:20000], "truncated"),
        (lambda data: patched(data, 36, bytes(4)), "offset 0x20: expected load command 0"),
        (lambda data: b"", "expected a Mach-O library, found no bytes"),
    ],
)
def test_refusals_say_what_to_do(tmp_path, command, make, message):
    path = saved(tmp_path, make(library("v2_Os")))
    result = run(*command, path, code=2)
    assert f"{path}: " in result.stderr and message in result.stderr.replace(str(path), "")
    assert not result.stdout


@pytest.mark.parametrize("command", COMMANDS)
@pytest.mark.parametrize("name", ["e5-cases/matmul.e5", "real/hwx/mul/model.hwx"])
def test_compiler_output_holds_no_code(command, name):
    assert "holds no ARM64 code" in run(*command, shared(name), code=2).stderr


def test_an_input_is_never_the_output(tmp_path):
    path = saved(tmp_path, "v2_Os")
    (tmp_path / "link").symlink_to(path)
    assert "one of the inputs" in run("schema", "recover", path, "-o", tmp_path / "link", code=2).stderr
    assert path.read_bytes() == library("v2_Os")


def test_a_failure_writes_nothing(tmp_path):
    path, output = saved(tmp_path, "v2_Os"), tmp_path / "out.fbs"
    assert "no table matches" in run("schema", "recover", path, "--match", "Absent", "-o", output, code=2).stderr
    assert not output.exists()


@pytest.mark.parametrize("command", [("schema", "recover"), ("disasm", "--symbol", "Verify")])
def test_folders_in_place_of_a_library(tmp_path, command):
    framework = tmp_path / "Zoo.framework"
    framework.mkdir()
    for absent in (framework, framework / "Zoo"):
        assert "dyld shared cache" in run(*command, absent, code=2).stderr
    saved(framework, "v2_Os").rename(framework / "Zoo")
    assert run_json(*command, framework) == run_json(*command, framework / "Zoo")
    assert run_json(*command, tmp_path) == run_json(*command, framework)
    put(tmp_path / "other.dylib", library("shop"))
    assert "name one of Zoo.framework/Zoo, other.dylib" in run(*command, tmp_path, code=2).stderr
    assert "no Mach-O file" in run(*command, put(tmp_path / "empty/notes.txt", b"").parent, code=2).stderr
    put(tmp_path / "H13G.bundle/H13G.e5", e5())
    assert "holds no ARM64 code" in run(*command, tmp_path / "H13G.bundle", code=2).stderr


def test_a_frameworks_library_is_not_written_over(tmp_path):
    file = put(tmp_path / "Zoo.framework/Zoo", library("v2_Os"))
    run("schema", "recover", file.parent, "-o", file, code=2)
    assert file.read_bytes() == library("v2_Os")


@pytest.mark.parametrize("command", COMMANDS)
@pytest.mark.parametrize("form", ["zip", "gztar"])
def test_a_library_is_read_in_an_archive(tmp_path, command, form):
    file = put(tmp_path / "Zoo.framework/Zoo", library("v2_Os"))
    archive = shutil.make_archive(tmp_path / "Zoo.framework", form, tmp_path, "Zoo.framework")
    expected = run_json(*command, file) | {"path": f"{archive}/Zoo.framework/Zoo"}
    assert run_json(*command, archive) == run_json(*command, f"{archive}/Zoo.framework") == expected
    assert f"{archive}/Zoo.framework/Absent: " in run(*command, f"{archive}/Zoo.framework/Absent", code=2).stderr


def test_only_an_unedited_schema_is_replaced(tmp_path):
    path, output = saved(tmp_path, "v2_Os"), tmp_path / "out.fbs"
    run("schema", "recover", path, "--match", "Leaf", "-o", output)
    output.chmod(0o600)
    run("schema", "recover", path, "-o", output)
    assert "table Root" in output.read_text() and output.stat().st_mode & 0o777 == 0o600
    for own in (output.read_text().replace("field_0", "title"), (FIXTURES / "zoo.fbs").read_text()):
        output.write_text(own)
        assert "not an unedited result" in run("schema", "recover", path, "-o", output, code=2).stderr
        assert output.read_text() == own


def test_redact_covers_the_schema_that_is_written(tmp_path):
    data, output = library("v2_Os"), tmp_path / "out.fbs"
    # The comments of the schema quote each function's symbol, which can be any text.
    (function,) = run_json("disasm", saved(tmp_path, data), "--symbol", "Zoo::Leaf::Verify")["functions"]
    symbol = function["symbol"].encode()
    path = saved(tmp_path, data.replace(symbol, b"_/Users/ann/leaf".ljust(len(symbol), b"_")))
    options = "--verifier", f"Leaf={function['address']:#x}", "-o", output
    run("schema", "recover", path, *options)
    assert "/Users/ann/" in output.read_text()
    run("schema", "recover", path, *options, "--redact")
    assert "/Users/USER/" in output.read_text() and "/ann/" not in output.read_text()


def test_only_check_makes_a_contradiction_a_failure(tmp_path):
    path = saved(tmp_path, "lookalike")
    assert "contradicts the schema" in run("schema", "recover", path).stderr
    assert run_json("schema", "recover", path, "--check", code=1)["comparison"]["verdict"] == "failed"


def test_check_does_not_pass_a_table_that_it_could_not_follow(tmp_path):
    data = library("v2_Os")
    (function,) = run_json("disasm", saved(tmp_path, data), "--symbol", "Zoo::Leaf::Verify")["functions"]
    code = b"".join(bytes.fromhex(step["bytes"]) for step in function["instructions"])
    last_check = max(index for index, step in enumerate(function["instructions"]) if step["comment"])
    path = saved(tmp_path, patched(data, data.index(code) + 4 * last_check, bytes(4)))
    result = run("schema", "recover", path, "--schema", FIXTURES / "zoo.fbs", "--check", code=2)
    assert "not judged: not every check of Leaf" in result.stderr
