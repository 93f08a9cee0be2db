import pytest

from e5tools.e5.writer import TensorSpec
from e5tools.kinds.padding import padding_of


@pytest.mark.parametrize(
    ("shape", "strides", "size", "notes"),
    [
        ((4, 77), (154, 2), 616, ()),
        ((4, 77), (192, 2), 768, ("rows of 154 bytes are padded to 192",)),
        ((1, 77), (192, 2), 154, ()),
        ((1, 1, 77), (192, 192, 2), 192, ("rows of 154 bytes are padded to 192",)),
        ((2, 3, 4), (128, 32, 2), 256, ("rows of 8 bytes are padded to 32", "planes of 96 bytes are padded to 128")),
        ((77,), (2,), 192, ("its 154 bytes are padded to 192",)),
        ((2, 1, 4), (8, 999, 2), 64, ("its 16 bytes are padded to 64",)),
        ((3, 4), (2, 6), 24, ("the axes are not in row-major order",)),
        ((0, 4), (8, 2), 0, ()),
    ],
)
def test_padding_in_words(shape, strides, size, notes):
    assert padding_of(TensorSpec("x", "fp16", shape, strides, size)).notes == notes
