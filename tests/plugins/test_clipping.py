"""Clipping is found without `bits`, and nothing else is taken for it."""

import numpy as np
import pytest

import liveoct
from support import system


def fringes(lines=64):
    """About 0, and up to 1 in every other line."""
    random = np.random.default_rng(0)
    counts = np.cos(random.uniform(0.3, 2, (lines, 1)) * np.arange(1024)) + random.normal(0, 0.02, (lines, 1024))
    return counts * np.hanning(1024) * np.where(np.arange(lines) % 2, 1, 0.5)[:, None]


def saturated(spectra, **keys):
    return liveoct.process(spectra, system=system(**keys))["line_flags"][0] == 1


def test_left_aligned_samples(data):
    folder = data / "lab-files/left-aligned-clipping"
    results = liveoct.process(folder / "a.npy", "attenuation", system=folder / "s.toml")
    assert (results["line_flags"] == 1).all() and np.isnan(results["en_face"]).all()


@pytest.mark.parametrize(
    ("dtype", "middle", "low", "high", "step"),
    [
        ("uint16", 3000, 0, 4095, 1),
        ("float32", 3000, 0, 4095, 1),
        ("uint16", 3000, 0, 4095, 16),
        ("uint16", 3000, 0, 3987, 1),
        ("int16", 1000, -2048, 2047, 1),
        ("int16", -1000, -2048, 2047, 1),
        ("int16", 1000, -2048, 2047, 16),
        ("int32", 15_300, 0, 16_383, 1),
    ],
)
def test_the_lines_that_reach_an_undeclared_limit_are_flagged_and_no_others(dtype, middle, low, high, step):
    counts = np.rint(middle + 1400 * fringes())
    assert np.array_equal(saturated((counts.clip(low, high) * step).astype(dtype)), np.arange(64) % 2 == 1)
    assert not saturated((np.rint(middle + 700 * fringes()) * step).astype(dtype)).any()


def test_three_samples_at_full_scale_are_enough():
    counts = np.rint(3000 + 900 * fringes()).astype("u2")
    counts[[5, 5, 9], [400, 410, 500]] = 4095
    assert np.flatnonzero(saturated(counts)).tolist() == [5, 9]


def test_a_hot_pixel_and_a_noiseless_fringe_are_no_clipping():
    hot = np.rint(2000 + 500 * fringes()).astype("u2")
    hot[:, 7] = 4095
    pure = np.tile(np.rint(1000 + 100 * np.cos(2 * np.pi * 100 * np.arange(1024) / 1024)), (8, 1))
    assert not any(saturated(counts).any() for counts in (hot, pure, pure.astype("u2")))


def test_no_real_scan_is_taken_for_clipped(data):
    for source in ("callisto/bois.raw", "callisto/LP01_shift.raw", "volume/cscan", "mirror-series/0.2.tif"):
        settings = {"system.samples": 2048} if source.endswith("tif") else {}
        assert not (liveoct.process(data / source, settings=settings)["line_flags"] == 1).any()
