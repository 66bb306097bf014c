"""The decoding part of `liveoct bench`."""

import timeit
from collections.abc import Callable
from functools import partial
from statistics import median

import numpy as np

from liveoct_drivers.hardware import Encoding

LINES, SAMPLES, BUFFERS = 512, 2048, 16
ENCODINGS = {
    "8 bits": Encoding(8, 8),
    "12 bits, left-aligned": Encoding(12, left_aligned=True),
    "14 bits, signed, big-endian": Encoding(14, signed=True, big_endian=True),
    "12 bits, one of two channels": Encoding(12, left_aligned=True, channels=2),
    "12 bits, packed (Mono12p)": Encoding.of_pixel_format("Mono12p"),
    "12 bits, packed (Mono12Packed)": Encoding.of_pixel_format("Mono12Packed"),
}


def measure(rounds: int, seconds: float) -> dict[str, float]:
    """In times of a plain copy. Both go round a ring of buffers, as a driver does."""
    return {name: _times_a_copy(encoding, 5 * rounds, seconds / 20) for name, encoding in ENCODINGS.items()}


def _times_a_copy(encoding: Encoding, rounds: int, seconds: float) -> float:
    ring = np.random.default_rng(0).integers(0, 256, (BUFFERS, encoding.nbytes(LINES, SAMPLES)), np.uint8)
    subjects = (partial(encoding.decode, lines=LINES, samples=SAMPLES), partial(np.copyto, ring[0].copy()))
    decoding, copying = (timeit.Timer(partial(_each, subject, ring)) for subject in subjects)
    decoding.timeit(1)
    passes = max(int(seconds / decoding.timeit(1)), 1)
    return round(median(decoding.timeit(passes) / copying.timeit(passes) for _ in range(rounds)), 2)


def _each(subject: Callable[[np.ndarray], object], ring: np.ndarray) -> None:
    for buffer in ring:
        subject(buffer)
