"""Combining the repeats of a B-scan."""

from collections.abc import Callable

import numpy as np

import liveoct
from liveoct import Place, read_only
from liveoct_plugins.attenuation.speckle import between_repeats, differences
from liveoct_plugins.numerics.kernel import NAN, kernel


def _shifted(values: np.ndarray, moves: np.ndarray) -> np.ndarray:
    result = liveoct.empty(values.shape)
    _shift(values, moves, result)
    return read_only(result)


def _blended(mean: np.ndarray, new: np.ndarray, share: float) -> np.ndarray:
    result = liveoct.empty(mean.shape)
    _blend(mean, new, np.float32(share), result)
    return read_only(result)


class Repeats:
    """The running mean over the repeats of one B-scan, moved along with the tissue to the nearest pixel.

    The GPU path gives it its own three operations on images.
    """

    def __init__(
        self,
        differences: Callable[..., np.ndarray] = differences,
        shifted: Callable[[np.ndarray, np.ndarray], np.ndarray] = _shifted,
        blended: Callable[[np.ndarray, np.ndarray, float], np.ndarray] = _blended,
    ) -> None:
        self._differences, self._shifted, self._blended = differences, shifted, blended
        self._place: Place | None = None

    def add(
        self, mu: np.ndarray, noise: np.ndarray, shift: np.ndarray | None, place: Place
    ) -> tuple[np.ndarray, np.ndarray, float]:
        """The means so far, where this repeat has a value, and the number of independent repeats in them."""
        earlier, self._place = self._place, place
        if not place.repeats(earlier):
            self._count, self._correlations = 1, 0.0
            self._last = self._means = (mu, noise)
            self._left_over = np.zeros((len(mu), 2))
            return mu, noise, 1.0
        if shift is not None:
            self._left_over += np.nan_to_num(shift).clip(-1e6, 1e6)
        moves = np.rint(self._left_over).astype(np.int32)
        self._left_over -= moves
        last_mu, last_noise = self._last
        mean_mu, mean_noise = self._means
        if moves.any():
            last_mu, last_noise, mean_mu, mean_noise = (self._shifted(a, moves) for a in (*self._last, *self._means))
        self._correlations += between_repeats(self._differences(last_mu, last_noise, mu, noise))
        self._count += 1
        means = self._blended(mean_mu, mu, 1 / self._count), self._blended(mean_noise, noise, 1 / self._count)
        self._last, self._means = (mu, noise), means
        # All pairs are taken to be as alike as consecutive ones, which errs on the wide side.
        return *means, self._count / (1 + self._correlations)


@kernel
def _shift(values: np.ndarray, moves: np.ndarray, result: np.ndarray) -> None:
    """`moves` is (line, 2): by how many lines and pixels what now lies there has come."""
    lines, depths = values.shape
    for line in range(lines):
        source, px = line - moves[line, 0], moves[line, 1]
        result[line] = NAN
        if 0 <= source < lines and abs(px) < depths:
            old, new = values[source, max(-px, 0) :], result[line, max(px, 0) :]
            for depth in range(depths - abs(px)):
                new[depth] = old[depth]


@kernel
def _blend(mean: np.ndarray, new: np.ndarray, share: np.float32, result: np.ndarray) -> None:
    """A pixel that had no value so far begins anew."""
    for line in range(len(mean)):
        for depth in range(mean.shape[1]):
            old = new[line, depth] if np.isnan(mean[line, depth]) else mean[line, depth]
            result[line, depth] = old + share * (new[line, depth] - old)
