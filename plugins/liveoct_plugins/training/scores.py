"""How well a model did. The subject is the unit: lines of one subject are alike, and are no independent evidence."""

from collections import Counter
from collections.abc import Sequence
from typing import Any

import numpy as np

from liveoct_plugins.training.labels import Row
from liveoct_plugins.training.learning import balanced

DRAWS = 4000
ROC_POINTS = 101
CALIBRATION_BINS = 10


def scores_of(
    probability: np.ndarray,
    row_of: np.ndarray,
    rows: Sequence[Row],
    classes: Sequence[str],
    seen: Counter[Row],
    usable: Counter[Row],
) -> dict[str, Any]:
    """`probability` is (sample, class), NaN for unknown. Samples stand for all of their row's `usable` ones."""
    subjects = list(dict.fromkeys(row.subject for row in rows))
    subject_of = np.array([subjects.index(row.subject) for row in rows])
    label_of = np.array([classes.index(row.label) for row in rows])
    known = np.isfinite(probability[:, 0])
    given = np.where(known, probability.argmax(axis=1), len(classes))

    # By subject, true class and given class, of which the last is unknown.
    counts = np.zeros((len(subjects), len(classes), len(classes) + 1))
    stands_for = np.array([usable[row] for row in rows]) / np.maximum(np.bincount(row_of, minlength=len(rows)), 1)
    np.add.at(counts, (subject_of[row_of], label_of[row_of], given), stands_for[row_of])
    np.add.at(counts, (subject_of, label_of, np.full(len(rows), -1)), [seen[row] - usable[row] for row in rows])
    decided, right = counts[..., :-1], np.einsum("scc->sc", counts[..., :-1])
    others = decided.sum(axis=(1, 2))[:, None] - decided.sum(axis=2)
    with np.errstate(invalid="ignore"):
        sensitivity = right / decided.sum(axis=2)
        specificity = 1 - (decided.sum(axis=1) - right) / others
        overall = right / counts.sum(axis=2)

    probability = probability[known]
    labels, groups = label_of[row_of[known]], subject_of[row_of[known]]
    weights = balanced(labels, groups) if known.any() else np.zeros(0)
    by_class = {
        name: {
            "sensitivity": _estimate(sensitivity[:, index]),
            "specificity": _estimate(specificity[:, index]),
            "unknown_share": _share(counts[:, index, -1].sum(), counts[:, index].sum()),
            **_roc(probability[:, index], labels == index, weights),
        }
        for index, name in enumerate(classes)
    }
    return {
        "balanced_accuracy": _mean([_mean(column) or 0 for column in sensitivity.T[counts.any(axis=(0, 2))]]),
        "balanced_accuracy_with_unknown_as_wrong": _mean([_mean(column) for column in overall.T]),
        "unknown_share": _share(counts[..., -1].sum(), counts.sum()),
        "calibration_error": _calibration_error(probability, labels, weights),
        "by_class": by_class,
        "confusion": np.rint(counts.sum(axis=0)).astype(int).tolist(),
        "by_subject": {
            subject: {
                "samples": round(own.sum()),
                "unknown_share": _share(own[:, -1].sum(), own.sum()),
                "sensitivity": {name: _mean([value]) for name, value in zip(classes, values, strict=True)},
            }
            for subject, own, values in zip(subjects, counts, sensitivity, strict=True)
        },
    }


def _mean(values: Any) -> float | None:
    known = [value for value in values if value is not None and np.isfinite(value)]
    return round(float(np.mean(known)), 4) if known else None


def _share(part: float, whole: float) -> float | None:
    return round(float(part / whole), 4) if whole else None


def _estimate(by_subject: np.ndarray) -> dict[str, Any]:
    """The mean over subjects, with a 95% interval by the Bayesian bootstrap.

    Half a subject that is all wrong and half one that is all right are added, so that a few perfect subjects don't
    pass for certainty. Where each subject is all one or the other, that is Jeffreys' interval.
    """
    values = by_subject[np.isfinite(by_subject)]
    subjects = len(values)
    if not subjects:
        return {"value": None, "interval": None, "subjects": 0}
    counts = np.append(np.ones(subjects), [0.5, 0.5])
    means = np.random.default_rng(0).dirichlet(counts, DRAWS) @ [*values, 0, 1]
    low, high = np.percentile(means, [2.5, 97.5])
    interval = [round(float(end), 4) for end in (min(low, values.mean()), max(high, values.mean()))]
    return {"value": _mean(values), "interval": interval, "subjects": subjects}


def _roc(probability: np.ndarray, is_class: np.ndarray, weights: np.ndarray) -> dict[str, Any]:
    from sklearn.metrics import auc, roc_curve  # slow, and a live run can do without it

    if is_class.all() or not is_class.any():
        return {"auc": None, "roc": []}
    false, true, _ = roc_curve(is_class, probability, sample_weight=weights)
    # Evenly along the curve, which keeps its corner.
    kept = np.unique(np.searchsorted(false + true, np.linspace(0, 2, ROC_POINTS)).clip(0, len(true) - 1))
    return {"auc": round(float(auc(false, true)), 4), "roc": np.column_stack([false, true])[kept].round(4).tolist()}


def _calibration_error(probability: np.ndarray, labels: np.ndarray, weights: np.ndarray) -> float | None:
    """How far the best class's probability is, on average, from how often that class is right."""
    if not len(labels):
        return None
    claimed, is_right = probability.max(axis=1), probability.argmax(axis=1) == labels
    bins = np.minimum(claimed * CALIBRATION_BINS, CALIBRATION_BINS - 1).astype(int)
    return round(float(np.abs(np.bincount(bins, weights * (claimed - is_right))).sum()), 4)
