"""Learning each class's mean signature and histogram of periods."""

from collections.abc import Mapping
from typing import Any

import numpy as np
from scipy.ndimage import gaussian_filter1d

from liveoct import InputError
from liveoct_plugins.classification import Matcher, Technique, Templates, signature_errors
from liveoct_plugins.models.decision import Limits
from liveoct_plugins.training.learning import balanced, likeliest_scale

PERIOD_EDGES_UM = np.geomspace(4, 1000, 41)
EMPTY_BIN = 1e-3
LEAST_MARGINS = (2.0, 0.3, 0.1, 0.1)
MAX_FOURIER_SCALE, MAX_PERIODICITY_SCALE = 500.0, 4.0


class TemplateLearner:
    """`frequencies` has the signatures' axis, in cycles per mm, for "line" and "window". It scores the kind `of`."""

    def __init__(
        self,
        technique: Technique,
        frequencies: Mapping[str, np.ndarray],
        of: str,
        arrays: Mapping[str, np.ndarray],
        labels: np.ndarray,
        rows: np.ndarray,
    ) -> None:
        self._frequencies, self._data = frequencies, (arrays, labels, rows)
        self._of, self._matcher = of, Matcher(self._fit(of), frequencies[of], technique)

    def scores(self, arrays: Mapping[str, np.ndarray]) -> np.ndarray:
        return self._matcher.scores(*_features(arrays, self._of))

    def fields(self) -> dict[str, Any]:
        return {"templates": {of: self._fit(of).model_dump() for of in self._frequencies}}

    def _fit(self, of: str) -> Templates:
        arrays, all_labels, rows = self._data
        usable, frequencies = np.isfinite(arrays[f"{of}_period"]), self._frequencies[of]
        signature, period_um, traits = (array[usable] for array in _features(arrays, of))
        labels = all_labels[usable]
        if len(np.unique(labels)) <= all_labels.max():
            raise InputError("a class has no window with enough signal; lower a_line_windows.min_snr_db")
        weights, bins = balanced(labels, rows[usable]), np.searchsorted(PERIOD_EDGES_UM, period_um)
        shares = (labels == np.arange(labels.max() + 1)[:, None]) * weights
        shares /= shares.sum(axis=1, keepdims=True)
        means = shares.astype(np.float32) @ signature
        heights = np.array([np.bincount(bins, share, len(PERIOD_EDGES_UM) + 1) for share in shares])
        heights[:, 1:] = gaussian_filter1d(heights[:, 1:], 1.0, axis=1)
        errors = signature_errors(signature, means) * frequencies[0]
        log_heights = np.log(heights + EMPTY_BIN)
        return Templates(
            frequencies_per_mm=frequencies.tolist(),
            signatures=means.tolist(),
            period_edges_um=PERIOD_EDGES_UM.tolist(),
            log_histograms=log_heights.tolist(),
            fourier_scale=likeliest_scale(-errors, labels, weights, MAX_FOURIER_SCALE),
            periodicity_scale=likeliest_scale(log_heights.T[bins], labels, weights, MAX_PERIODICITY_SCALE),
            limits=Limits.fit(np.column_stack([traits, errors.min(axis=1)]), LEAST_MARGINS),
        )


def _features(arrays: Mapping[str, np.ndarray], of: str) -> tuple[np.ndarray, ...]:
    return tuple(arrays[f"{of}_{name}"] for name in ("signature", "period", "traits"))
