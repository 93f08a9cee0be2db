import pytest

import e5tools
from e5tools.commands.patch import patch
from tests import builders
from tests.hwx_programs import COPY, PORTS, h14
from tests.support import SAMPLES, run, run_json, shared, write

HWX, E5 = h14(COPY | PORTS | {0x7000: 1}), builders.matmul()


def differing(old, new):
    assert len(old) == len(new)
    return [at for at, (a, b) in enumerate(zip(old, new, strict=True)) if a != b]


@pytest.mark.parametrize(
    ("data", "field", "text", "new", "size"),
    [
        (HWX, "tasks[0].nonlinear_mode", "relu", 1, 1),
        (HWX, "tasks[0].input_height", "0x7fff", 0x7FFF, 2),
        (HWX, "tasks[0].post_scale", "0.5", 0x3800, 1),
        (HWX, "tasks[0].post_scale", "14336", 0x3800, 1),
        (HWX, "tasks[0].mac_config.unnamed_bits", "0x80", 0x80, 1),
        (HWX, "tasks[0].reg_0x7000", "007", 7, 1),
        (HWX, "tasks[0].cycles", "3", 3, 1),
        (HWX, "ports[x].strides[2]", "128", 128, 1),
        (HWX, "ports[x].dtype", "int8", "int8", 1),
        (E5, "x.strides[0]", "256", 256, 2),
        (E5, "x.size", "1024", 1024, 1),
        (E5, "x.dtype", "int32", "int32", 2),
        (E5, "header.platform", "0x6002", 0x6002, 2),
    ],
    ids=lambda value: "" if isinstance(value, bytes) else None,
)
def test_a_patch_is_what_diff_then_prints(tmp_path, data, field, text, new, size):
    source, output = write(tmp_path / "in", data), tmp_path / "out"
    run("patch", source, f"{field}={text}", "-o", output)
    changes = {change.field: change.new for change in e5tools.diff(source, output).changes}
    assert changes[field] == new and len(differing(data, output.read_bytes())) == size
    assert source.read_bytes() == data


def test_fields_of_one_word_are_set_together(tmp_path):
    result = patch(HWX, {"tasks[0].nonlinear_mode": 1, "tasks[0].bias_mode": True}, tmp_path / "out")
    assert [(edit.old, edit.new) for edit in result.changes] == [(0, 1), (0, 1)]
    assert e5tools.load(tmp_path / "out").tasks[0].registers["mac_config"] == 0x111C1C


@pytest.mark.parametrize(
    ("text", "warns"), [("2", True), ("2.0", False), ("14336", False), ("0x2", False), ("0", False)]
)
def test_a_small_integer_for_a_float_is_pointed_out(tmp_path, text, warns):
    warnings = patch(HWX, [f"tasks[0].post_scale={text}"], tmp_path / "out").warnings
    assert any("write 2.0" in warning for warning in warnings) == warns


def test_a_real_relu_becomes_a_copy_and_back(tmp_path):
    source = shared("real/hwx/relu_a5aced8/model.hwx")
    run("patch", source, "tasks[0].nonlinear_mode=0", "-o", tmp_path / "a")
    assert e5tools.load(tmp_path / "a").tasks[0].operation.activation is None
    run("patch", tmp_path / "a", "tasks[0].reg_0xc804=1114124", "-o", tmp_path / "b")
    assert (tmp_path / "b").read_bytes() == source.read_bytes()


def test_every_stored_number_of_an_independent_e5_can_be_set_to_itself(tmp_path):
    from e5tools.models.store import Store

    source = shared("e5-cases/matmul.e5")
    entities = Store().file(source).facts().entities
    facts = {path + step: fact for path, entity in entities.items() for step, fact in entity.facts.items()}
    numbers = {f.offset: (path, f.value) for path, f in facts.items() if f.offset and isinstance(f.value, int | float)}
    assert len(patch(source, dict(numbers.values()), tmp_path / "out").changes) > 30
    assert (tmp_path / "out").read_bytes() == source.read_bytes()


@pytest.mark.parametrize(
    ("data", "changes", "why"),
    [
        (HWX, ["tasks[0].nonlinear_mode=4"], "has 2 bits, for 0 to 3"),
        (HWX, ["tasks[0].nonlinear_mode=-1"], "does not fit"),
        (HWX, ["tasks[0].nonlinear_mode=gelu"], "one of none, relu, table"),
        (HWX, ["tasks[0].post_scale=1e9"], "a float of 16 bits"),
        (HWX, ["tasks[0].mac_config.unnamed_bits=1"], "does not fit"),
        (HWX, ["tasks[0].kernel_width=3"], "does not store it: it has its default, 1"),
        (HWX, ["tasks[0].operation=add"], "does not store it"),
        (HWX, ["tasks[0].nonlinear_mod=1"], "did you mean tasks[0].nonlinear_mode?"),
        (HWX, ["tasks[0].op_mode=1", "tasks[0].reg_0xd04=0"], "set twice"),
        (HWX, ["ports[x].name=z"], "only numbers"),
        (E5, ["x.strides=1"], "name one element"),
        (E5, ["x.strides[2]=1"], "has 2 elements"),
        (E5, ["x.size=1.5"], "expected an integer"),
        (E5, [f"x.size={1 << 64}"], "does not fit"),
        (E5, ["x.symbol.offset=4"], "does not store it"),
        (E5, ["x.size"], "expected FIELD=VALUE"),
        (builders.RICH_MIL, ["x=1"], "an E5 or an HWX to patch"),
    ],
    ids=lambda value: value[0] if isinstance(value, list) else "",
)
def test_what_cannot_be_done_is_refused_and_nothing_is_written(tmp_path, data, changes, why):
    assert why in run("patch", write(tmp_path / "in", data), *changes, "-o", tmp_path / "out", code=2).stderr
    assert [path.name for path in tmp_path.iterdir()] == ["in"]


def test_the_input_is_never_overwritten(tmp_path):
    source = write(tmp_path / "a.e5", E5)
    (tmp_path / "link").symlink_to(source)
    for given, output in ((source, source), (source, tmp_path / "link")):
        assert "one of the inputs" in run("patch", given, "x.size=1", "-o", output, code=2).stderr
    assert source.read_bytes() == E5


def test_a_copy_that_no_longer_reads_is_written_with_a_warning(tmp_path):
    found = run_json("patch", write(tmp_path / "in", HWX), "header.ncmds=1", "-o", tmp_path / "out")
    assert found["warnings"][0].startswith("the copy cannot be read") and (tmp_path / "out").exists()


def test_a_patched_sample_is_still_called_synthetic(tmp_path):
    assert run_json("patch", SAMPLES / "matmul/M4_K77_N8", "a.desc.strides[0]=256", "-o", tmp_path / "out")["synthetic"]


def test_only_a_copy_of_the_same_program_is_replaced(tmp_path):
    source, copy = write(tmp_path / "a.hwx", HWX), tmp_path / "copy.hwx"
    for cycles in (3, 4):
        run("patch", source, f"tasks[0].cycles={cycles}", "-o", copy)
    for content in (builders.hwx(), HWX[:-100] + bytes(range(100, 200))):
        other = write(tmp_path / "other.hwx", content)
        assert "not a patched copy" in run("patch", source, "tasks[0].cycles=3", "-o", other, code=2).stderr
        assert other.read_bytes() == content


def test_redact_covers_the_copy(tmp_path):
    data = e5tools.load(SAMPLES / "mixed").data.replace(b"/synthetic/model.mil", b"/Users/alice/net.mil")
    source, copy = write(tmp_path / "a.e5", data), tmp_path / "copy.e5"
    for flags, name in (((), "alice"), (("--redact",), "xxxxx")):
        run("patch", source, "features.size=700", "-o", copy, *flags)
        assert e5tools.load(copy).source == f"/Users/{name}/net.mil"
