"""Arrays of several tiles, against the plainest numpy for the same job."""

import numpy as np
import pytest

from e5tools.mil import arrays

RANDOM = np.random.default_rng(5)


def test_rounding_to_half_equals_numpy_at_and_around_every_tie():
    halves = np.arange(0x7C00, dtype=np.uint16).view(np.float16).astype(np.float32)
    ties = (halves[:-1] + halves[1:]) / 2
    values = np.concatenate(
        [halves, ties, np.nextafter(ties, 0), np.nextafter(ties, np.inf), np.float32([1e-44, 65519])]
    )
    for part in (values, -values, np.float32([1, 65520, np.nan])):
        with np.errstate(over="ignore"):
            assert arrays.to_half(part).tobytes() == part.astype(np.float16).tobytes()


@pytest.mark.parametrize("bits", range(1, 8))
def test_unpacking_across_pieces(monkeypatch, bits):
    monkeypatch.setattr(arrays, "TILE", 7)
    values = RANDOM.integers(0, 1 << bits, 1001, np.uint8)
    packed = np.packbits(np.unpackbits(values[:, None], axis=1, count=bits, bitorder="little"), bitorder="little")
    assert np.array_equal(arrays.unpack(packed, bits)[:1001], values)
    if bits in (3, 6):
        monkeypatch.setattr(arrays, "_PIECE", 30)
        assert np.array_equal(arrays.stored_array(b"\xff" + packed.tobytes(), 1, f"uint{bits}", 1001), values)


@pytest.mark.parametrize("grid", [(1, 1, 1), (1, 2, 1), (1, 60, 25), (1, 1, 100)])
def test_blocks_and_masks_across_tiles(monkeypatch, grid):
    monkeypatch.setattr(arrays, "TILE", 70)
    data = RANDOM.integers(-128, 128, (1, 60, 100), np.int8)
    scale = RANDOM.normal(size=grid).astype(np.float16)
    wanted = (data.astype(np.float16) - 3) * scale.repeat(60 // grid[1], 1).repeat(100 // grid[2], 2)
    assert np.array_equal(arrays.dequantise(data, scale, np.full(grid, 3, np.int8), np.float16, False), wanted)
    mask = (data > 0).view(np.uint8)
    assert np.array_equal(arrays.scatter(mask, arrays.gather(mask, wanted)), wanted * mask)


def test_widening_equals_numpy_for_every_half():
    halves = np.arange(1 << 16, dtype=np.uint16).view(np.float16)
    for part in (halves[np.isfinite(halves)], halves[:0x7C01], halves[0x8000:]):
        np.testing.assert_array_equal(arrays.widen(part), part.astype(np.float32), strict=True)
        assert np.array_equal(np.signbit(arrays.widen(part)), np.signbit(part))


def test_rounding_within_float32_equals_numpy_at_and_around_every_tie():
    halves = np.arange(0x7C01, dtype=np.uint16).view(np.float16).astype(np.float32)
    ties = np.append((halves[:-2] + halves[1:-1]) / 2, np.float32(65520))
    values = np.concatenate([halves, ties, np.nextafter(ties, 0), np.nextafter(ties, np.inf), np.float32([1e-44])])
    for part in (values, values[values < 32768], -values[values < 32768]):
        with np.errstate(over="ignore"):
            wanted = part.astype(np.float16).astype(np.float32).tobytes()
            assert arrays.round_to_half(part).tobytes() == arrays.round_to_half(part.copy(), True).tobytes() == wanted
