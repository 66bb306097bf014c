"""The kernels that are written for speed, each beside the plain NumPy that says what it computes."""

import numpy as np
import pytest
from numpy.lib.stride_tricks import sliding_window_view

from liveoct_plugins.attenuation import estimate, local_prior
from liveoct_plugins.classification.patch_grid import nearest_usable
from liveoct_plugins.imaging.columns import running_minimum
from liveoct_plugins.imaging.slabs import slab_mean


@pytest.fixture
def random():
    return np.random.default_rng(0)


def speckle(random, *shape, unknown_share=0.0):
    return np.where(random.random(shape) < unknown_share, np.nan, random.exponential(size=shape)).astype("f4")


@pytest.mark.parametrize("width", [1, 2, 7, 16, 100])
def test_the_running_minimum(random, width):
    values = speckle(random, 100)
    result = running_minimum(values, width, np.empty((2, 100), "f4"))
    np.testing.assert_array_equal(result, sliding_window_view(values, width).min(axis=1))


@pytest.mark.parametrize("width", [32, 96])
def test_the_pool_of_like_neighbours(random, width):
    bins, counts = speckle(random, 80, width), random.integers(width - 5, width + 1, 80)
    ends = random.integers(0, counts + 1)
    for line in np.flatnonzero(ends):
        is_near = abs(np.arange(80) - line) <= estimate.POOL_LINES
        is_alike = is_near & (ends > 0) & (abs(ends - ends[line]) <= 2 + ends[line] // 6)
        count, pooled = min(counts[is_alike].min(), ends[line] * 8 // 5 + 2), np.empty(width, "f4")
        assert estimate._pool(bins, counts, ends, line, np.empty(80, np.int64), pooled) == (count, is_alike.sum())
        np.testing.assert_allclose(pooled[:count], bins[is_alike, :count].mean(axis=0), rtol=1e-5)


def test_the_sums_over_neighbourhoods(random):
    mu, noise = speckle(random, 42, 70, unknown_share=0.2), speckle(random, 42, 70)
    known, reach = np.isfinite(mu), local_prior.REACH
    result = local_prior._neighbourhoods(local_prior._cell_sums(mu, noise, 6, 10)[0])
    for quantity, pixels in enumerate([known, mu, noise, noise**2]):
        cells = np.pad(np.where(known, pixels, 0).reshape(7, 6, 7, 10).sum(axis=(1, 3)), reach)
        expected = sliding_window_view(cells, (2 * reach + 1,) * 2).sum(axis=(2, 3))
        np.testing.assert_allclose(result[:, quantity], expected, rtol=1e-5)


def test_the_mean_of_a_slab(random):
    values, surface = speckle(random, 200, 60, unknown_share=0.4), random.integers(0, 60, 200)
    depths = np.arange(60) - surface[:, None]
    counted = np.isfinite(values) & (depths >= 3) & (depths < 23)
    expected = np.sum(values, axis=1, where=counted) / np.where(counted.sum(axis=1) >= 10, counted.sum(axis=1), np.nan)
    np.testing.assert_allclose(slab_mean(values, surface.astype("f4"), 3, 23), expected, rtol=1e-5)


@pytest.mark.parametrize("share", [0.05, 0.5, 1])
def test_the_nearest_usable_line(random, share):
    usable, lines = random.random(200) < share, np.arange(200)
    nearest = nearest_usable(usable)
    assert usable[nearest].all()
    np.testing.assert_array_equal(abs(nearest - lines), abs(lines[usable] - lines[:, None]).min(axis=1))
