"""Operations pair by their place in the graph, and no pairing hides a change."""

import re

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import e5tools
from tests.builders import program
from tests.exports import export
from tests.support import run, shared, shared_names


def real_changes(old, new):
    return [(change.field, change.old, change.new) for change in e5tools.diff(old, new, ignore=["provenance"]).changes]


@pytest.mark.parametrize("first", [1, 10, 1000])
def test_a_rename_is_one_change_with_a_count(tmp_path, first):
    old, new = export(tmp_path / "old", 6), export(tmp_path / "new", 6, first)
    result = e5tools.diff(old, new)
    assert (result.renamed, result.weights.unchanged, result.weights.changed) == (61, 12, ())
    assert f"main.names var_0 -> var_{first}, 61 values renamed in all" in run("diff", old, new, code=1).stdout
    assert not real_changes(old, new)


@pytest.mark.parametrize("layers", [{0}, {3}, {1, 2, 4}])
def test_inserted_operations_are_all_that_is_listed(tmp_path, layers):
    changes = real_changes(export(tmp_path / "old", 6), export(tmp_path / "new", 6, 3, insert_in=layers))
    assert sum(str(new).startswith("tanh(") for _, _, new in changes) == len(layers)
    assert sum(field.endswith(".arguments.x") for field, _, _ in changes) == len(layers) == len(changes) // 2


@pytest.mark.parametrize("first", range(10))
def test_equal_numbers_do_not_mislead_when_every_shape_differs(tmp_path, first):
    old, new = export(tmp_path / "old", 12), export(tmp_path / "new", 12, first, insert_in={1, 4, 7, 10})
    (new / "model.mil").write_text((new / "model.mil").read_text().replace("[1, 4]", "[2, 4]"))
    result = e5tools.diff(old, new, ignore=["provenance", "layout"])
    assert (len(result.changes), result.weights.unchanged) == (8, 24)


def test_a_converters_name_for_a_constant_is_only_a_number(tmp_path):
    old, new = (export(tmp_path / name, 4, named_weights=True) for name in ("old", "new"))
    for folder, step in ((old, 0), (new, 1)):
        text = (folder / "model.mil").read_text()
        for layer in range(4):
            text = text.replace(f"layers_{layer}_g_weight", f"linear_{layer + step}_weight_0")
        (folder / "model.mil").write_text(text)
    assert not real_changes(old, new)


def test_another_activation_is_a_change_of_kind(tmp_path):
    changes = real_changes(export(tmp_path / "old", 3), export(tmp_path / "new", 3, 1000, activation="gelu"))
    assert changes == [(f"var_{number}.operation", "relu", "gelu") for number in (4, 14, 24)]


def test_the_names_of_weights_tell_equal_layers_apart(tmp_path):
    old, new = (export(tmp_path / str(layers), layers, 100 * layers, named_weights=True) for layers in (6, 5))
    weights = e5tools.diff(old, new).weights
    assert [(item.name, item.new) for item in weights.changed] == [(f"layers_5_{r}_weight", None) for r in "gu"]


def function(lines, outputs="y"):
    body = "".join(f"fp16 {line};\n" for line in lines)
    return program(f"func main<ios18>(fp16 x, fp16 z) {{\n{body}}} -> ({outputs});").encode()


@pytest.mark.parametrize(
    ("old", "new"),
    [
        (["y = relu(x = x)", "w = tanh(x = x)"], ["w = relu(x = x)", "y = tanh(x = x)"]),
        (["y, fp16 w = split(x = x)"], ["w, fp16 y = split(x = x)"]),
        (["y = sub(x = x, y = z)", "w = relu(x = y)"], ["y = sub(x = z, y = x)", "w = relu(x = y)"]),
        (["y = mul(x = x, y = fp16(0.0))", "w = relu(x = y)"], ["y = mul(x = x, y = fp16(-0.0))", "w = relu(x = y)"]),
    ],
)
def test_a_port_or_a_sign_is_never_taken_for_a_rename(old, new):
    assert real_changes(function(old, "y, w"), function(new, "y, w"))


STEPS = st.lists(
    st.tuples(st.sampled_from(["add", "sub"]), st.integers(0, 9), st.integers(0, 9)), min_size=1, max_size=7
)


def graph(steps, names):
    """A random function, and what its output computes as a nested expression."""
    known, lines = {"x": "x", "z": "z"}, []
    for name, (kind, first, second) in zip([*names[: len(steps) - 1], "y"], steps, strict=True):
        a, b = ([*known][index % len(known)] for index in (first, second))
        lines.append(f"{name} = {kind}(x = {a}, y = {b})")
        known[name] = kind, known[a], known[b]
    return function(lines), known["y"]


@settings(max_examples=300)
@given(STEPS, STEPS, st.permutations("abcdef"))
def test_only_equal_graphs_have_no_change(steps, others, names):
    old, computed = graph(steps, "abcdef")
    assert not real_changes(old, graph(steps, names)[0])
    for changed in (others, [*others[:1], *steps[1:]], [*steps[:-1], others[0]]):
        new, other = graph(changed, names)
        assert other == computed or real_changes(old, new)


@pytest.mark.parametrize("name", shared_names("real/mil/**/*.mil"))
def test_a_real_program_with_its_values_renamed(name):
    text, names = shared(name).read_text(), set()
    for function in e5tools.load(shared(name)).functions:
        names |= {item.name for operation in function.all_operations() for item in operation.outputs}
    names -= {item.name for f in e5tools.load(shared(name)).functions for item in (*f.inputs, *f.outputs)}
    uses_and_definitions = r"(?<=[ (,=])\w+(?=[,)])|(?<=[>\w] )\w+(?= *=)"
    renamed = re.sub(uses_and_definitions, lambda m: f"r_{m[0]}" if m[0] in names else m[0], text)
    result = e5tools.diff(text.encode(), renamed.encode(), ignore=["provenance", "weights"])
    assert result.renamed >= len(names) and not result.changes


def test_a_type_or_an_operand_is_listed_whichever_of_them_changes():
    old = function(["a, fp16 b = split(x = x)", "y = sub(x = a, y = b)"])
    assert real_changes(old, old.replace(b"fp16 b", b"fp32 b")) == [("a.outputs[1].dtype", "fp16", "fp32")]
    both = real_changes(old, old.replace(b"fp16 b", b"fp32 b").replace(b"split(x = x)", b"split(x = z)"))
    assert both == [("a.outputs[1].dtype", "fp16", "fp32"), ("a.arguments.x", "x", "z")]
