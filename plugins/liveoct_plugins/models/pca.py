"""Principal components, as plain numbers."""

from typing import Self

import numpy as np

from liveoct_plugins.models.decision import Part


def leading_sign(shape: np.ndarray) -> int:
    """Of its first large value. It fixes which way an axis points, which is arbitrary and would swap colours."""
    return -1 if shape[np.argmax(np.abs(shape) >= np.abs(shape).max() / 3)] < 0 else 1


class Pca(Part):
    """A score is the root mean square of what its component adds, and so is the same for any number of bands."""

    mean: list[float]
    components: list[list[float]]

    @classmethod
    def fit(cls, values: np.ndarray, components: int) -> Self:
        from sklearn.decomposition import PCA  # slow, and applying a fit needs none of it

        pca = PCA(min(components, *values.shape), svd_solver="covariance_eigh").fit(values.astype(np.float64))
        return cls(mean=pca.mean_.tolist(), components=[(row * leading_sign(row)).tolist() for row in pca.components_])

    def scores(self, values: np.ndarray) -> np.ndarray:
        return np.asarray((values - np.array(self.mean)) @ np.transpose(self.components) / np.sqrt(len(self.mean)))
