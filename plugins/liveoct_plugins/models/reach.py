"""How far each class's spectra reach. One from further away is of something that was never seen."""

from typing import Self

import numpy as np
from pydantic import PositiveFloat, model_validator

from liveoct_plugins.models.decision import Part

MARGIN = 1.4
"""Times the distance within which 99% of a class's spectra lay."""
LEAST_SPREAD = 0.04


class Reach(Part):
    """Distance is the root mean square of each band's difference from its mean, over its spread."""

    means: list[list[float]]
    spreads: list[list[PositiveFloat]]
    """Both (class, band)."""
    limits: list[float]

    @model_validator(mode="after")
    def _fits_together(self) -> Self:
        if np.shape(self.means) != np.shape(self.spreads) or len(self.means) != len(self.limits):
            raise ValueError("has tables whose sizes don't agree")
        return self

    @classmethod
    def fit(cls, spectra: np.ndarray, labels: np.ndarray) -> Self:
        classes = [spectra[labels == label] for label in range(labels.max() + 1)]
        means = np.array([own.mean(axis=0) for own in classes])
        spreads = np.array([np.hypot(own.std(axis=0), LEAST_SPREAD) for own in classes])
        distances = (_distances(*parts) for parts in zip(classes, means, spreads, strict=True))
        limits = [MARGIN * max(np.percentile(own, 99), 1) for own in distances]
        return cls(means=means.tolist(), spreads=spreads.tolist(), limits=limits)

    def holds(self, spectra: np.ndarray, labels: np.ndarray) -> np.ndarray:
        """(cell,) bool."""
        means, spreads = (np.array(table, np.float32)[labels] for table in (self.means, self.spreads))
        return np.asarray(_distances(spectra, means, spreads) <= np.take(self.limits, labels))


def _distances(spectra: np.ndarray, means: np.ndarray, spreads: np.ndarray) -> np.ndarray:
    scores = (spectra - means) / spreads
    return np.asarray(np.sqrt(np.einsum("cb,cb->c", scores, scores) / spectra.shape[1]))
