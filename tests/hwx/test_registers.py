import pytest

import e5tools
from e5tools.commands.schema.register_page import register_docs
from e5tools.hwx.register_file import bundled_registers, parse_registers
from tests.hwx_programs import COPY, PORTS, h14
from tests.support import ROOT, SAMPLES, as_saved, run, run_json, shared, shared_names, write

SMALL = "[chips]\nh14 = {}\nh15 = {}\n[registers.mine.word]\nat = { h14 = 0x7000 }\n"


@pytest.fixture
def program(tmp_path):
    return write(tmp_path / "a.hwx", h14(COPY | PORTS | {0x7000: 0x31}))


def test_nearly_all_words_that_apple_sets_have_a_name():
    named = []
    for name in shared_names("real/hwx/*/model.hwx") + shared_names("hwx-*/*/model.hwx"):
        program = e5tools.load(shared(name))
        known = bundled_registers().map_of(program.target).at
        packets = [packet for task in program.tasks for packet in task.packets]
        named += [at in known for p in packets for at, word in zip(p.addresses, p.values, strict=True) if word]
    assert sum(named) / len(named) > 0.98


def test_a_chip_that_is_only_read_has_no_tested_field():
    fields = parse_registers(bundled_registers().text).map_of("h18g").fields
    assert {field.standing for field in fields.values()} == {"read", "inferred"}


def test_a_field_named_in_a_copy_shows_everywhere(tmp_path, program):
    own = tmp_path / "my.toml"
    run("schema", "export", "-o", own)
    added = '\n[registers.mine.knobs]\nat = { h14 = 0x7000 }\nfields.gain = { bits = "4-7", enum = "format" }\n'
    own.write_text(own.read_text().replace("fields.op_mode", "fields.mode") + added)
    task = run_json("inspect", program, "--schema", own)["files"][0]["tasks"][0]
    assert (task["fields"]["gain"], task["fields"]["mode"], task["registers"]["knobs"]) == (3, 4, 0x31)
    assert task["operation"]["kind"] == "copy" and "op_mode" not in task["fields"]
    assert all("gain=3" in run(command, program, "--schema", own).stdout for command in ("hex", "disasm"))
    changes = e5tools.diff(program, h14(COPY | PORTS | {0x7000: 0x12}), schema=own).changes
    assert {(c.field, c.old, c.new) for c in changes if c.field != "tasks[0].operation"} == {
        ("tasks[0].gain", 3, 1),
        ("tasks[0].knobs.unnamed_bits", 1, 2),
    }
    run("schema", "docs", "--schema", own, "-o", tmp_path / "page.md")
    assert "| `gain` | `knobs` | h14 0x7000 | 4-7 |" in (tmp_path / "page.md").read_text()
    assert "use --force" in run("schema", "export", "-o", own, code=2).stderr


def test_a_copy_reads_the_same_however_it_was_saved(tmp_path, program):
    for data in as_saved(SMALL):
        assert e5tools.load(program, schema=write(tmp_path / "mine", data)).tasks[0].fields == {"word": 0x31}


def test_a_schema_for_the_other_format_is_not_ignored_in_silence(tmp_path, program):
    for command in ("inspect", "hex", "check"):
        assert "not used for an HWX" in run(command, program, "--schema", ROOT / "schemas/e5.fbs").output
        assert "not used for other" in run(command, SAMPLES / "mixed", "--schema", ROOT / "schemas/hwx.toml").output


@pytest.mark.parametrize(
    ("added", "wanted"),
    [
        ("bits = ", "line 6"),
        ('bits = "30-32"', "expected bits from 0 to 31"),
        ('bitz = "3"', "found 'bitz'"),
        ('fields.a = { bits = "0-3" }\nfields.b = { bits = "3" }', "a and b share bits"),
        ('fields.cycles = { bits = "3" }', "which a task's header does not use"),
        ('enum = "absent"', "found 'absent'"),
        ('type = "fp16"', "fp16 does not have 32 bits"),
        ("default = { h13 = 1 }", "found 'h13'"),
        ("default = { h14 = 1, h14-h15 = 2 }", "one value for h14"),
        ("harmless = -1", "a mask of 32 bits"),
        ("usual = 3", "expected a list"),
        ("count = 100000", "1 to 256"),
        ("[registers.mine.other]\nat = { h14 = 0x7000 }", "word is at 0x7000"),
        ("[registers.mine.other]\nat = { h15 = 3 }", "a multiple of 4"),
        ("[registers.yours.word]\nat = { h14 = 0 }", "used twice"),
    ],
)
def test_a_slip_in_a_copy_is_pointed_at(tmp_path, program, added, wanted):
    own = write(tmp_path / "my.toml", f"{SMALL}{added}\n")
    error = run("inspect", program, "--schema", own, code=2).stderr
    assert wanted in error and str(own) in error


def test_only_named_bits_are_explained(tmp_path, program):
    def unexplained(registers):
        found = e5tools.byte_map(program, schema=write(tmp_path / "my.toml", registers))
        padding = sum(region.size for region in found.regions if region.kind == "padding")
        assert (1 - found.explained_without_padding) * (len(found.data) - padding) == pytest.approx(
            (1 - found.explained) * len(found.data)
        )
        return round((1 - found.explained) * len(found.data) * 8)

    none = unexplained(SMALL.replace("0x7000", "0x7004"))
    assert (unexplained(SMALL + 'bits = "0-4"'), unexplained(SMALL)) == (none - 5, none - 32)


def test_the_raw_tree_keeps_whole_words(program):
    tree = e5tools.raw_tree(program).tree
    assert (tree["tasks[0].mac_config"], tree["tasks[0].op_mode"]) == (0x101C0C, 4)


def test_the_register_page_is_current(tmp_path):
    assert (ROOT / "docs/hwx-registers.md").read_text() == register_docs()
    run("schema", "docs", "--format", "hwx", "-o", tmp_path)
    write(tmp_path / "hwx-registers.md", "old")
    assert "stale" in run("schema", "docs", "--format", "hwx", "--check", "-o", tmp_path, code=1).stdout
