"""Fitting the support vector machine to labelled spectra."""

from collections.abc import Mapping
from typing import Any

import numpy as np
from sklearn.svm import SVC

from liveoct_plugins.models.pca import Pca
from liveoct_plugins.models.reach import Reach
from liveoct_plugins.models.svm import DEGREE, Svm
from liveoct_plugins.training.learning import balanced

PENALTY = 0.05
MAX_CELLS = 4000
"""Neighbouring cells share their speckle, so more would add time and little else."""


class SvmLearner:
    def __init__(
        self, components: int, seed: int, arrays: Mapping[str, np.ndarray], labels: np.ndarray, rows: np.ndarray
    ) -> None:
        chosen = np.random.default_rng(seed).choice(len(labels), min(MAX_CELLS, len(labels)), p=balanced(labels, rows))
        reach = Reach.fit(arrays["depth_spectra"], labels)
        spectra, labels = arrays["depth_spectra"][chosen], labels[chosen]
        classes = len(reach.means)
        pca = Pca.fit(spectra, components)
        scale = 1 / np.sqrt(np.sum(pca.scores(spectra).var(axis=0)))
        features = scale * pca.scores(spectra)
        weights, offsets = np.zeros((len(labels), classes)), np.zeros(classes)
        for label in range(classes):
            machine = SVC(C=PENALTY, kernel="poly", degree=DEGREE, gamma=1, coef0=1).fit(features, labels == label)
            weights[machine.support_, label], offsets[label] = machine.dual_coef_[0], machine.intercept_[0]
        used = weights.any(axis=1)
        tables = {"vectors": features[used], "weights": weights[used], "offsets": offsets}
        self._svm = Svm(pca=pca, scale=scale, reach=reach, **{name: table.tolist() for name, table in tables.items()})

    def scores(self, arrays: Mapping[str, np.ndarray]) -> np.ndarray:
        return self._svm.scores(arrays["depth_spectra"])

    def fields(self) -> dict[str, Any]:
        return {"svm": self._svm}
