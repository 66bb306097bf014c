"""The paper's support vector machine, as plain numbers."""

from typing import Self

import numpy as np
from pydantic import model_validator

from liveoct_plugins.models.decision import Part
from liveoct_plugins.models.pca import Pca
from liveoct_plugins.models.reach import Reach

DEGREE = 3
_BLOCK_CELLS = 512


class Svm(Part):
    """Of each class against the rest: the sum of weight * (1 + vector . x)^3, where x is `scale` times the scores."""

    pca: Pca
    scale: float
    vectors: list[list[float]]
    weights: list[list[float]]
    """(vector, class)."""
    offsets: list[float]
    reach: Reach

    @model_validator(mode="after")
    def _fits_together(self) -> Self:
        vectors, components = np.shape(self.vectors)
        classes, bands = len(self.offsets), len(self.pca.mean)
        shapes = [np.shape(table) for table in (self.pca.components, self.weights, self.reach.means)]
        if shapes != [(components, bands), (vectors, classes), (classes, bands)]:
            raise ValueError("has tables whose sizes don't agree")
        return self

    def scores(self, spectra: np.ndarray) -> np.ndarray:
        """(cell, class), and NaN for a spectrum unlike its best class."""
        features = self.scale * self.pca.scores(spectra)
        scores = np.empty((len(spectra), len(self.offsets)))
        vectors, weights = np.transpose(self.vectors), np.array(self.weights)
        for first in range(0, len(spectra), _BLOCK_CELLS):
            products = 1 + features[first : first + _BLOCK_CELLS] @ vectors
            scores[first : first + _BLOCK_CELLS] = (products * products * products) @ weights + self.offsets
        scores[~self.reach.holds(spectra, scores.argmax(axis=1))] = np.nan
        return scores
