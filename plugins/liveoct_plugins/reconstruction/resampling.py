"""Interpolation from raw samples onto an even k axis, and what it does to signal and noise."""

from dataclasses import dataclass

import numpy as np

from liveoct_plugins.numerics.lanes import LANES

_PROBE_DEPTHS = 65  # responses are smooth in depth, so they are computed at a few and interpolated


@dataclass(frozen=True)
class Resampling:
    """Output j is the sum over t of `weights[j, t] * raw[first[j] + t]`."""

    places: np.ndarray
    """(sample,): where each raw sample lies on the even axis."""
    grid: np.ndarray
    """(output,): where each output lies on it."""
    first: np.ndarray
    weights: np.ndarray

    @classmethod
    def lagrange(cls, places: np.ndarray, length: int, taps: int) -> "Resampling":
        """`length` outputs over the period of the raw line, so that any length gives the same depth pixels."""
        samples = len(places)
        grid = np.arange(length) * (samples / length)
        first = np.clip(np.searchsorted(places, grid, side="right") - taps // 2, 0, samples - taps)
        nodes = places[first[:, None] + np.arange(taps)]
        weights = np.ones((length, taps))
        for tap in range(taps):
            for other in set(range(taps)) - {tap}:
                weights[:, tap] *= (grid - nodes[:, other]) / (nodes[:, tap] - nodes[:, other])
        weights[(grid < places[0] - 0.01) | (grid > places[-1] + 0.01)] = 0
        return cls(places, grid, first, weights)

    @property
    def indices(self) -> np.ndarray:
        return np.asarray(self.first[:, None] + np.arange(self.weights.shape[1]))

    def responses(self, window: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """By depth: the peak power of a fringe of amplitude 1, and the mean power of white noise of variance 1."""
        samples, indices = len(self.places), self.indices
        depths = np.arange(samples // 2)
        probes = np.linspace(0, depths[-1], _PROBE_DEPTHS)
        signal, noise = np.empty((2, _PROBE_DEPTHS))
        weights = self.weights * window[:, None]
        for index, depth in enumerate(probes):
            radians = 2 * np.pi * depth / samples
            terms = (weights * np.exp(-1j * radians * self.grid)[:, None]).ravel()
            per_raw = np.bincount(indices.ravel(), terms.real, samples)
            per_raw = per_raw + 1j * np.bincount(indices.ravel(), terms.imag, samples)
            signal[index] = abs(np.sum(per_raw * np.exp(1j * radians * self.places))) ** 2 / 4
            noise[index] = np.sum(abs(per_raw) ** 2)
        return np.interp(depths, probes, signal), np.interp(depths, probes, noise)

    def banded(self) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """The same sums for blocks of 16 outputs, as plain vector loads with no gathers.

        Lane i of block b adds `rows[r, i] * raw[starts[b] + r - bounds[b] + i]` for r from `bounds[b]` to
        `bounds[b + 1]`. Starts may be as low as -15.
        """
        lane = np.arange(len(self.first)) % LANES
        offsets = (self.indices - lane[:, None]).reshape(-1, LANES, self.weights.shape[1])
        used = self.weights.reshape(offsets.shape) != 0
        starts = np.where(used, offsets, offsets.max(axis=(1, 2), keepdims=True)).min(axis=(1, 2))
        counts = np.where(used, offsets - starts[:, None, None] + 1, 0).max(axis=(1, 2))
        bounds = np.concatenate([[0], np.cumsum(counts)])
        rows = np.zeros((bounds[-1], LANES), np.float32)
        row = offsets - starts[:, None, None] + bounds[:-1, None, None]
        rows[row[used], np.nonzero(used)[1]] = self.weights.reshape(offsets.shape)[used]
        return starts, bounds, rows
