"""Finding groups among features (cell, feature), with no labels. Everything is seeded, so a fit can be repeated."""

import warnings
from collections.abc import Sequence
from itertools import combinations

import numpy as np

from liveoct_plugins.models.pca import leading_sign

MIN_SPECKLE_WIDTHS = 2.4
"""Halving one cloud leaves centres 1.6 of its standard deviations apart, and a small one may by chance give more."""
MAX_VALLEY = 0.95
"""Of the density at the thinner of two centres. With more than that halfway, they are parts of one slope."""
MIN_PAIRED_SHARE = 0.25
SOM_STEPS = 4000
SOM_RATE = 0.3
SOM_SIGMA_SHARE = 0.25
"""Of the map's longest side."""


def nearest(features: np.ndarray, centres: np.ndarray) -> np.ndarray:
    """(cell,): the index of the nearest centre."""
    middle = centres.mean(axis=0)
    features, centres = (features - middle).astype(np.float32), (centres - middle).astype(np.float32)
    closeness = features @ centres.T
    closeness -= (centres**2).sum(axis=1) / 2
    return np.asarray(closeness.argmax(axis=1))


def k_means(features: np.ndarray, start: int | np.ndarray) -> np.ndarray:
    """(cluster, feature): the centres, from so many or from these."""
    from sklearn.cluster import KMeans
    from sklearn.exceptions import ConvergenceWarning

    options = (
        {"n_clusters": start, "n_init": 5} if isinstance(start, int) else {"n_clusters": len(start), "init": start}
    )
    with warnings.catch_warnings(action="ignore", category=ConvergenceWarning):  # twins are dropped below
        means = KMeans(random_state=0, **options).fit(features)
    return np.asarray(means.cluster_centers_[np.unique(means.labels_)])


def shrunk(features: np.ndarray, centres: np.ndarray, threshold: float, speckle: Sequence[np.ndarray]) -> np.ndarray:
    """The paper's shrinking: merge two centres that MDS puts within `threshold` of the widest pair, and fit again.

    That alone never leaves fewer than two, and so would split one material. Two therefore also merge if speckle
    explains their distance, or no valley lies between them. `speckle` has differences between
    neighbours' features, for each direction.
    """
    while len(centres) > 1:
        pair = _pair_to_merge(features, centres, threshold, speckle)
        if not pair:
            break
        merged = np.vstack([np.delete(centres, pair, axis=0), centres[pair].mean(axis=0)])
        centres = k_means(features, merged)
    return centres


def _pair_to_merge(
    features: np.ndarray, centres: np.ndarray, threshold: float, speckle: Sequence[np.ndarray]
) -> list[int] | None:
    """The indices of the nearest two centres that are close, or not distinct."""
    plane, labels = scaled_to(centres, 2), nearest(features, centres)
    pairs = combinations(range(len(centres)), 2)
    apart = {(one, other): np.linalg.norm(plane[one] - plane[other]) for one, other in pairs}
    for pair in sorted(apart, key=apart.__getitem__):
        is_close = apart[pair] < threshold * max(apart.values())
        if is_close or not _are_distinct(features[np.isin(labels, pair)], centres[list(pair)], speckle):
            return list(pair)
    return None


def _are_distinct(members: np.ndarray, pair: np.ndarray, speckle: Sequence[np.ndarray]) -> bool:
    along = (pair[1] - pair[0]) / np.sum((pair[1] - pair[0]) ** 2)
    # By the median, and in the calmer direction, since some neighbours lie across a border.
    steps = [np.median(np.abs(own @ along)) for own in speckle if len(own) > MIN_PAIRED_SHARE * max(map(len, speckle))]
    speckle_std = min(steps, default=0) / (0.6745 * np.sqrt(2))
    first, halfway, second = np.histogram((members - pair[0]) @ along, 3, (-0.25, 1.25))[0]
    return bool(MIN_SPECKLE_WIDTHS * speckle_std < 1 and halfway < MAX_VALLEY * min(first, second))


def scaled_to(points: np.ndarray, dimensions: int) -> np.ndarray:
    """Classical MDS: (point, dimension), with the distances kept as well as can be."""
    directions, sizes, _ = np.linalg.svd(points - points.mean(axis=0), full_matrices=False)
    return np.asarray((directions * sizes)[:, :dimensions])


def ordered(centres: np.ndarray, mean_spectra: np.ndarray) -> np.ndarray:
    """Their indices along the one axis of MDS, so that alike ones are neighbours. The bluer end comes first."""
    places = scaled_to(centres, 1)[:, 0]
    return np.argsort(-leading_sign(places @ mean_spectra) * places)


def som_places(shape: tuple[int, ...]) -> np.ndarray:
    """(unit, dimension): where each unit lies in the map."""
    return np.indices(shape).reshape(len(shape), -1).T


def som(features: np.ndarray, shape: tuple[int, ...]) -> np.ndarray:
    """(unit, feature): Kohonen's self-organising map, of any dimension. It starts along the principal axes.

    Each step takes one cell x, and moves every unit w by rate * exp(-d^2 / (2 sigma^2)) * (x - w), where d is its
    distance in the map from the unit nearest to x. The rate and sigma fall to a third of what they start at.
    """
    places = som_places(shape)
    squared_distances = ((places[:, None] - places) ** 2).sum(axis=2)
    units = _along_principal_axes(features, shape)
    cells = np.arange(SOM_STEPS) % len(features)
    np.random.RandomState(0).shuffle(cells)  # its stream is the same in every release of NumPy
    for step, cell in enumerate(cells):
        decay = 1 + 2 * step / SOM_STEPS
        rate, sigma = SOM_RATE / decay, SOM_SIGMA_SHARE * max(shape) / decay
        offsets = features[cell] - units
        winner = (offsets**2).sum(axis=1).argmin()
        pull = rate * np.exp(-squared_distances[winner] / (2 * sigma**2))
        units += pull[:, None] * offsets
    return units


def _along_principal_axes(features: np.ndarray, shape: tuple[int, ...]) -> np.ndarray:
    """(unit, feature): an even grid that reaches one standard deviation to each side of the mean."""
    variances, axes = np.linalg.eigh(np.atleast_2d(np.cov(features.T)))
    axes = (axes * np.sqrt(np.abs(variances))).T[::-1][: len(shape)]
    axes *= [[leading_sign(axis)] for axis in axes]
    deviations = np.linspace(-1, 1, max(shape))[som_places(shape)[:, : len(axes)]]
    return np.asarray(features.mean(axis=0) + deviations @ axes)
