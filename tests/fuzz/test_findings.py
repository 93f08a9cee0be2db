"""Each kind of finding of the fuzzers, made small; and the harnesses on their own seeds."""

import pytest

import e5tools
from e5tools.e5.schema import schema_path
from e5tools.flatbuffer.fbs import parse_schema
from tests import builders
from tests.builders import constant
from tests.fuzz import targets


@pytest.mark.parametrize("name", targets.TARGETS)
def test_a_harness_accepts_its_first_seed_and_refuses_noise(name):
    target = targets.TARGETS[name]
    target(targets.SEEDS[target]()[0])
    with pytest.raises(e5tools.E5Error):
        target(b"\xff" * 80)


@pytest.mark.parametrize("count", [2, 3000])
def test_any_character_that_is_space_may_stand_in_a_list(count):
    items = ",\x1d\u2003".join(["1"] * count)
    assert tuple(constant(f"[{items}]")) == (1,) * count


def test_a_schema_may_renumber_the_symbol_types():
    """The files then have their functions under a number that means nothing, and those are not read."""
    schema = parse_schema(schema_path().read_text().replace("Function = 0", "Function = 9"))
    program = e5tools.load(builders.matmul(), schema=schema)
    assert (len(program.functions), len(program.operands)) == (0, 2)
