"""The first real E5 will differ from ours wherever the format is a guess. None of that may fail it."""

import dataclasses
import struct

import pytest

import e5tools
from tests import builders
from tests.builders import fp16, offset_of, tensor
from tests.support import patched, run, run_json, write

HUGE = [2**32 - 1, 2**63 - 1, 2**64 - 2, 2**64 - 1]
X, Y = tensor("x", 4, 77), tensor("y", 4, 32)


def source(x=None, **more):
    text = builders.program(builders.mil({"x": x or fp16(4, 77), **more}, {"y": fp16(4, 32)}))
    return text.replace("relu(", "custom_layer(")  # A relu cannot change the shape.


def with_x(**changes):
    return builders.e5(builders.function([dataclasses.replace(X, **changes)], [Y]))


def set_u64(data, field, value, kind="scalar"):
    return patched(data, offset_of(data, field, kind), struct.pack("<Q", value))


def symbol(data, name):
    symbols = e5tools.raw_tree(data).tree["symtab"]["symbols"]
    return next(index for index, item in enumerate(symbols) if item["name"] == name)


def layouts():
    flexible = source(fp16("?", 77))
    for extent in (0, *HUGE):
        yield f"extent {extent:#x}", with_x(shape=(extent, 77)), flexible
        yield f"extent {extent:#x}, fixed in the source", with_x(shape=(extent, 77)), source()
        yield f"extent {extent:#x}, size 0", with_x(shape=(extent, 77), strides=(0, 0), size=0), flexible
    yield "bool as fp16", with_x(), source("tensor<bool, [4, 77]>")
    yield "no strides", with_x(strides=()), flexible
    yield "no extents", with_x(shape=(), strides=(), size=0), flexible
    yield "size 0", with_x(size=0), flexible
    yield "huge stride", with_x(strides=(2**64 - 1, 2)), flexible
    yield "huge size", set_u64(with_x(), "x.desc.size", 2**64 - 1), flexible
    yield "scalar of size 0", with_x(shape=(), strides=(), size=0), source("fp16")
    yield "another inferred type", with_x(dtype="uint8", strides=(77, 1), size=308), source("tensor<int8, [4, 77]>")
    yield "inferred width", with_x(dtype="uint32", strides=(77, 1), size=308), source("tensor<uint32, [4, 77]>")
    plain = builders.matmul()
    alias = symbol(plain, "main__block_0")
    yield "alias as an argument", set_u64(plain, "main__Op0_AneInference.frame.inputs[0]", alias, "vector"), source()
    yield "alias as a port", set_u64(plain, "main.inputs[0]", alias, "vector"), source()
    stateful = builders.e5(builders.function([X], [Y], inouts=[tensor("kept", 2, 2)]))
    stated = source(kept=f"state<{fp16(2, 2)}>")
    yield "other ids in a block", set_u64(stateful, "main.blocks[0].inouts[0]", 999, "vector"), stated
    at = offset_of(stateful, f"symtab.symbols[{symbol(stateful, 'kept')}].section")
    yield "state without a section", patched(stateful, at, b"\xff" * 4), stated
    yield "state that is not listed", plain, stated
    both = set_u64(builders.e5(builders.function([X], [Y, tensor("z", 1)])), "main.outputs[1]", 0, "vector")
    at = offset_of(both, "symtab.symbols[0].section")
    yield "state among inputs and outputs", patched(both, at, b"\xff" * 4), source(f"state<{fp16(4, 77)}>")
    loose = with_x(shape=(2**64 - 1, 77))
    at = offset_of(loose, "symtab.symbols[0].section")
    yield "flexible port without a section", patched(loose, at, b"\xff" * 4), flexible
    at = offset_of(plain, f"symtab.symbols[{alias}].type")
    yield "block of the type of an operand", patched(plain, at, b"\1"), source()
    cast = builders.e5(builders.function([X], [Y], kinds=("Cast", "AneInference")))
    for target in (0, 1, 2**64 - 1):
        yield f"cast with attributes {target:#x}", set_u64(cast, "main__Op0_Cast.frame.attributes", target), source()
    bare = set_u64(cast, "main__Op0_Cast.frame.attributes", 0)
    bare = patched(bare, offset_of(bare, "symtab.symbols[0].section"), b"\2")
    yield (
        "cast without attributes after an alias",
        patched(bare, offset_of(cast, "symtab.symbols[0].type"), b"\7"),
        source(),
    )


@pytest.mark.parametrize(("data", "text"), [pytest.param(*case, id=name) for name, *case in layouts()])
def test_a_layout_that_only_a_guess_rules_out_does_not_fail(tmp_path, data, text):
    folder = builders.case(tmp_path, data, text)
    for command in (["inspect"], ["check", "--require-ane"], ["correlate"], ["report", "-o", tmp_path / "a.html"]):
        run(*command, folder)


@pytest.mark.parametrize("extent", HUGE)
def test_a_flexible_extent_is_null(extent):
    program = e5tools.load(with_x(shape=(extent, 77)))
    assert program.operands[0].shape == (None, 77) and f"{extent:#x}" in program.warnings[0]


@pytest.mark.parametrize(
    ("dtype", "severity", "standing", "status"),
    [("fp32", "error", "tested", "mismatch"), ("uint32", "warning", "inferred", "undecided")],
)
def test_one_fault_is_an_error_or_a_warning_by_its_standing(tmp_path, dtype, severity, standing, status):
    folder = builders.case(
        tmp_path, with_x(dtype=dtype, strides=(77, 1), size=308), source(f"tensor<{dtype}, [4, 77]>")
    )
    code = int(severity == "error")
    (finding,) = (item for item in run_json("check", folder, code=code)["findings"] if "needs" in item["message"])
    assert (finding["severity"], finding["standing"]) == (severity, standing)
    port = run_json("correlate", folder, code=code)["ports"][0]
    assert (port["status"], port["standing"]) == (status, standing)


def test_a_flexible_extent_excuses_no_other_axis(tmp_path):
    folder = builders.case(tmp_path, with_x(shape=(2**64 - 1, 70)), source(fp16("?", 77)))
    assert "its shape is [?, 70]" in run("correlate", folder, code=1).stdout


def test_the_companion_of_an_unknown_operation_is_checked(tmp_path):
    data = builders.matmul()
    data = patched(data, offset_of(data, "main__Op0_AneInference.opcode"), b"\x4d")
    assert e5tools.load(data).operations[0].companion is None
    folder = builders.case(tmp_path, data)
    assert "anehash" not in run("check", folder).stdout
    next(folder.rglob("*.anehash")).unlink()
    assert "warning: the companion main/main_ane/model.anehash is missing" in run("check", folder).stdout


@pytest.mark.parametrize(
    ("place", "x", "code"),
    [("compiled", fp16(4, 77), 0), ("other.mlmodelc", fp16(4, 77), 2), ("compiled", fp16(9, 9), 2)],
)
def test_the_gate_excuses_only_the_source_of_what_it_judged(tmp_path, place, x, code):
    builders.case(tmp_path / "compiled", builders.matmul())
    text = write(tmp_path / place / "model.mil", source(x))
    assert (str(text) in run("check", "--require-ane", tmp_path, code=code).stderr) == bool(code)


def test_diff_names_chips_and_takes_a_hash_for_no_weights(tmp_path):
    old, new = (builders.case(tmp_path / str(chip), builders.matmul(platform=chip)) for chip in (0x6002, 0x8132))
    write(next(new.rglob("*.anehash")), "2" * 64 + "_" + "3" * 64)
    assert [change.category for change in e5tools.diff(old, new).changes] == ["unknown", "provenance"]
    shown = run("diff", old, new, code=1).stdout
    assert "M1 Ultra (0x6002) -> M4 (0x8132, name inferred)" in shown and "was not compared" in shown


def test_an_inference_without_attributes_is_a_fault(tmp_path):
    folder = builders.case(tmp_path, set_u64(builders.matmul(), "main__Op0_AneInference.frame.attributes", 0))
    assert "takes symbol 0 for its attributes" in run("check", folder, code=1).stdout
