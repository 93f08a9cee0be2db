import struct

import pytest

import e5tools
from e5tools.e5.writer import TensorSpec, encode_unmarked, write_e5
from tests import builders

# Published for one real H13D.e5 by joshuaswarren/ane-linux-experiments (receipts of 2026-09-17).
WORDS = {
    0x000: [16], 0x014: [2284, 1832, 1232, 4], 0x028: [864, 560, 424], 0x040: [404, 400, 12],
    0x3C8: [48, 768000, 0, 56, 20, 52, 72], 0x410: [2, 2048, 0, 2, 0, 0, 2, 375, 0, 1024, 0, 164],
    0x4F8: [544, 492, 400, 300, 208, 124, 76], 0x744: [380, 308, 232, 156, 88, 20],
    0x780: [404], 0x7C0: [768000], 0x800: [768000],
}  # fmt: skip
SOURCE = "/private/tmp/anec-mint/oproj/model.mil"
STRINGS = {0x0B4: SOURCE, 0x22C: "main_ane", 0x78C: "__build_info__", 0x85C: "__const__", 0x8E0: "__sym_desc__"}
BYTES = {0x004: "0c001400040008000c001000", 0x39C: "08000e0007000800", 0x904: "e5e402000260000000000000"}


def one_operation(names, shape, source):
    info = {
        "on-device-compilation": "true",
        "espressoc-version": "3525.1.1",
        "espressoc-component-MIL": "3520.4.1",
        "espressoc-component-ANECompiler": "9.509.0",
        "input-file-path": source,
        "built-for-profiling": "false",
    }
    return encode_unmarked([builders.function(*([builders.tensor(name, *shape)] for name in names))], 0x6002, info)


def test_one_matmul_meets_every_published_observation():
    data = one_operation(("t0", "t1"), (375, 1024), SOURCE)
    assert len(data) == 2320
    assert {at: list(struct.unpack_from(f"<{len(words)}I", data, at)) for at, words in WORDS.items()} == WORDS
    assert {at: data[at : at + len(text) // 2].hex() for at, text in BYTES.items()} == BYTES
    for at, text in STRINGS.items():
        assert data[at : at + 5 + len(text)] == struct.pack("<I", len(text)) + text.encode() + b"\0"


@pytest.mark.parametrize("output", ["y", "out"])
def test_it_predicts_the_size_of_a_file_that_was_not_used_in_the_fit(output):
    assert len(one_operation(("x", output), (1, 512, 1, 64), "/" + "p" * 95)) == 2480


def test_a_file_for_users_is_marked_whatever_its_build_info():
    assert e5tools.load(write_e5([], 0x8103, {"e5tools-synthetic": ""})).build_info["e5tools-synthetic"]
    assert e5tools.load(builders.matmul()).synthetic


@pytest.mark.parametrize(
    "tensor", [TensorSpec("x", "bf16", (1,), (2,), 2), TensorSpec("x", "fp16", (1,), (2,), 1 << 64)]
)
def test_what_cannot_be_written_is_an_error(tensor):
    with pytest.raises(e5tools.E5Error, match="x "):
        builders.e5(builders.function([tensor], [builders.tensor("y", 1)]))
