"""A file that is spared its decoding gives what decoding it would."""

import random

import pytest

from e5tools.commands.cache import summary
from e5tools.commands.cache.summary import Summaries
from e5tools.core.errors import E5Error
from tests.cache_trees import e5
from tests.support import shared, shared_names


def result(summaries, data):
    try:
        outline, platform, build_info = summaries.of(data)
    except E5Error as error:
        return str(error)
    return outline.provenance.removed_from(data), outline[1:], platform, build_info


@pytest.mark.parametrize("name", [None, *shared_names("e5-cases/*.e5")])
def test_any_change_gives_what_a_first_reading_does(name):
    data = shared(name).read_bytes() if name else e5(kinds=("Cast", "AneInference"))
    primed, rng = Summaries(), random.Random(name or 0)
    primed.of(data)
    for at in rng.sample(range(len(data)), 100 if name else 500):
        changed = data[:at] + bytes([data[at] ^ rng.choice((1, 4, 8, 255))]) + data[at + 1 :]
        assert result(primed, changed) == result(Summaries(), changed), at


def test_another_chip_shape_and_path_need_no_decoding(monkeypatch):
    summaries, other = Summaries(), e5("/b/model.mil", width=77, chip=0x8132)
    expected = result(Summaries(), other)
    summaries.of(e5("/a/model.mil"))
    monkeypatch.setattr(summary, "build_program", None)
    assert result(summaries, other) == expected and expected[3]["input-file-path"] == "/b/model.mil"


def test_files_that_are_all_unlike(monkeypatch):
    files = [e5(function=f"f{number}") for number in range(12)]
    expected = [result(Summaries(), data) for data in files]
    monkeypatch.setattr(summary, "_FIRST_CREDIT", 0)
    summaries = Summaries()
    assert [result(summaries, data) for data in files * 2] == expected * 2
