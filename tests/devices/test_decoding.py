import numpy as np
import pytest

from liveoct_drivers.hardware.device import _lost_between
from liveoct_drivers.hardware.encoding import Encoding


def as_bit_stream(counts, bits):
    number = sum(int(count) << (bits * index) for index, count in enumerate(counts.ravel()))
    return number.to_bytes(-(-counts.size * bits // 8), "little")


def as_gige_pairs(counts, bits):
    low = bits - 8
    return bytes(
        byte for a, b in counts.reshape(-1, 2).tolist() for byte in (a >> low, a % 2**low + 16 * (b % 2**low), b >> low)
    )


FORMATS = {
    "plain": ({}, lambda counts, bits: counts.astype("<u2")),
    "left": ({"left_aligned": True}, lambda counts, bits: (counts << (16 - bits)).astype("<u2")),
    "signed": ({"signed": True}, lambda counts, bits: (counts - 2 ** (bits - 1)).astype("<i2")),
    "big": ({"big_endian": True}, lambda counts, bits: counts.astype(">u2")),
    "all": (
        {"signed": True, "left_aligned": True, "big_endian": True},
        lambda counts, bits: ((counts - 2 ** (bits - 1)) * 2 ** (16 - bits)).astype(">i2"),
    ),
    "stream": ({"packing": "lsb"}, as_bit_stream),
    "pairs": ({"packing": "gige"}, as_gige_pairs),
}


@pytest.mark.parametrize("name", FORMATS)
def test_every_format_gives_the_same_counts(name):
    options, write = FORMATS[name]
    for bits in (10, 12) if name == "pairs" else (10, 12, 14, 16):
        for channels in (1, 2, 4):
            counts = np.random.default_rng(bits).integers(0, 2**bits, (3, 50, channels))
            counts[0, :2] = [[0], [2**bits - 1]]
            encoding = Encoding(bits, channels=channels, **options)
            assert np.array_equal(encoding.decode(write(counts, bits), 3, 50, channels - 1), counts[..., -1])


def test_single_bytes():
    counts = np.arange(256).reshape(4, 64)
    for name, data in (("Mono8", counts.astype(np.uint8)), ("Mono8s", (counts - 128).astype(np.int8))):
        assert np.array_equal(Encoding.of_pixel_format(name).decode(data, 4, 64), counts)


@pytest.mark.parametrize(
    ("last", "number", "lost"), [(7, 8, 0), (7, 24, 16), (65_535, 1, 0), (65_533, 2, 3), (900, 0, 0)]
)
def test_losses_by_a_counter_that_wraps(last, number, lost):
    assert _lost_between(last, number) == lost
