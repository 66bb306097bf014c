"""What all methods share: balanced weights, and the scale that makes scores into probabilities."""

from collections.abc import Mapping
from typing import Any, Protocol

import numpy as np
from scipy.optimize import minimize_scalar
from scipy.special import log_softmax


class Learner(Protocol):
    """Is made from the training samples."""

    def scores(self, arrays: Mapping[str, np.ndarray]) -> np.ndarray:
        """(sample, class): log odds, or NaN for unknown."""

    def fields(self) -> dict[str, Any]:
        """For its `Model`."""


def balanced(labels: np.ndarray, groups: np.ndarray) -> np.ndarray:
    """Weights that sum to 1, are equal for each label, and within a label for each group that has it."""
    pairs, pair_of, sizes = np.unique(labels * (groups.max() + 1) + groups, return_inverse=True, return_counts=True)
    weights = 1 / (sizes[pair_of] * np.bincount(pairs // (groups.max() + 1))[labels])
    return np.asarray(weights / weights.sum())


def likeliest_scale(scores: np.ndarray, labels: np.ndarray, weights: np.ndarray, most: float) -> float:
    """The factor at which softmax best predicts the labels. With no mistake at all, it would grow past `most`."""
    step = len(scores) // 30_000 + 1
    scores, labels, weights = scores[::step], labels[::step], weights[::step]

    def surprise(log_scale: float) -> float:
        return float(-weights @ log_softmax(np.exp(log_scale) * scores, axis=1)[np.arange(len(labels)), labels])

    bounds = (np.log(most) - 10, np.log(most))
    return float(np.exp(minimize_scalar(surprise, bounds=bounds, options={"xatol": 0.01}).x))
