"""Fitting a model to samples, and validating it on subjects that were left out."""

from collections.abc import Callable, Sequence
from typing import Any, Literal, NamedTuple, cast

import numpy as np

from liveoct import InputError, require_extra
from liveoct_plugins.classification import Technique
from liveoct_plugins.models.decision import softmax
from liveoct_plugins.models.model import PRESET_OF, Method, Model
from liveoct_plugins.training.labels import Row
from liveoct_plugins.training.learning import Learner, balanced, likeliest_scale
from liveoct_plugins.training.samples import Gatherer, Samples
from liveoct_plugins.training.scans import Progress
from liveoct_plugins.training.scores import scores_of
from liveoct_plugins.training.templates import TemplateLearner

MAX_SHARPENING = 2.0
_Stretch = Literal["line", "window"]


class Options(NamedTuple):
    """Those of `train` that shape the model."""

    method: Method
    size: Literal["small", "paper"]
    steps: int
    components: int
    folds: int | None
    seed: int


class Fitted(NamedTuple):
    model: Model
    scores: dict[str, Any] | None
    """On subjects that were left out. None if there is only one."""
    validation: str
    """How they were left out, in words."""


class Fitter:
    def __init__(
        self, options: Options, rows: Sequence[Row], gatherer: Gatherer, samples: Samples, progress: Progress
    ) -> None:
        self._options, self._rows, self._gatherer, self._samples = options, rows, gatherer, samples
        self._progress, self._steps_done = progress, 0
        filled = [row for row in rows if gatherer.usable[row]]
        # In alphabetical order, so that a class keeps its colour from one model to the next.
        self._classes = sorted({row.label for row in filled}, key=str.casefold)
        subjects = sorted({row.subject for row in filled}, key=str.casefold)
        label_of_row = np.array([self._classes.index(row.label) for row in rows])
        subject_of_row = np.array([subjects.index(row.subject) if row.subject in subjects else -1 for row in rows])
        self._labels, self._subjects = label_of_row[samples.row], subject_of_row[samples.row]
        self._fold_of = _folds(self._labels, self._subjects, options.folds)
        self._fold_count = len(np.unique(self._fold_of)) if len(subjects) > 1 else 0
        self._has_a_fold_for_each_subject = self._fold_count == len(subjects)

    def fit(self) -> Fitted:
        if not self._fold_count:
            return Fitted(self._model(scale=1.0, scores=None), None, "none")
        held_out = self._held_out("line")
        scale = self._likeliest_scale(held_out)
        scores = self._scores(softmax(scale * held_out))
        if PRESET_OF[self._options.method] == "breast":
            scores["window_accuracy"] = self._scores(softmax(self._held_out("window")))["balanced_accuracy"]
        # A model gets passed around, so it names no subject.
        model = self._model(scale, {key: value for key, value in scores.items() if key != "by_subject"})
        if self._has_a_fold_for_each_subject:
            return Fitted(model, scores, "each subject left out in turn")
        return Fitted(model, scores, f"each of {self._fold_count} groups of subjects left out in turn")

    def _model(self, scale: float, scores: dict[str, Any] | None) -> Model:
        """Of all the samples."""
        fields = self._learner(self._samples, self._labels, "line").fields()
        method, setups = self._options.method, self._gatherer.setups
        return Model(method=method, classes=self._classes, setups=setups, scale=scale, scores=scores, **fields)

    def _held_out(self, of: _Stretch) -> np.ndarray:
        """(sample, class): log odds, by a model that has never seen that sample's subject."""
        log_odds = np.empty((len(self._fold_of), len(self._classes)), np.float32)
        for fold in np.unique(self._fold_of):
            is_out = self._fold_of == fold
            learner = self._learner(self._samples.where(~is_out), self._labels[~is_out], of)
            log_odds[is_out] = learner.scores(self._samples.where(is_out).arrays)
            del learner  # it may hold its copy of the samples, and the next fold makes another
        return log_odds

    def _likeliest_scale(self, held_out: np.ndarray) -> float:
        known = np.isfinite(held_out[:, 0])
        if not known.any():
            return 1.0
        labels = self._labels[known]
        return likeliest_scale(held_out[known], labels, balanced(labels, self._subjects[known]), MAX_SHARPENING)

    def _scores(self, probability: np.ndarray) -> dict[str, Any]:
        gatherer = self._gatherer
        return scores_of(probability, self._samples.row, self._rows, self._classes, gatherer.seen, gatherer.usable)

    def _learner(self, samples: Samples, labels: np.ndarray, of: _Stretch) -> Learner:
        options, data = self._options, (samples.arrays, labels, samples.row)
        if PRESET_OF[options.method] == "brain":
            return network_learner()(options.method, options.size, options.steps, options.seed, self._count_step, *data)
        if of == "line":  # those of windows are quick, and are not counted
            self._count_step()
        if options.method == "svm":
            from liveoct_plugins.training.svm import SvmLearner  # imports scikit-learn, which is slow

            return SvmLearner(options.components, options.seed, *data)
        assert self._gatherer.first
        specs = self._gatherer.first[0].arrays
        frequencies = {kind: specs[f"{kind}_signature"][-1].values() for kind in ("line", "window")}
        return TemplateLearner(cast(Technique, options.method), frequencies, of, *data)

    def _count_step(self) -> None:
        steps_of_a_fit = self._options.steps if PRESET_OF[self._options.method] == "brain" else 1
        self._steps_done += 1
        self._progress("Training", self._steps_done, (self._fold_count + 1) * steps_of_a_fit)


def network_learner() -> Callable[..., Learner]:
    """The class, which needs an extra."""
    for module in ("torch", "onnx"):
        require_extra("train", module, "training a network")
    from liveoct_plugins.training.networks import NetworkLearner

    return NetworkLearner


def _folds(labels: np.ndarray, subjects: np.ndarray, folds: int | None) -> np.ndarray:
    """Of each sample. Subjects are dealt out by their rarest class, so that no fold has all of one."""
    if not folds or folds > subjects.max():
        return subjects
    has = np.zeros((subjects.max() + 1, labels.max() + 1), bool)
    has[subjects, labels] = True
    rarest = np.where(has, has.sum(axis=0), len(has) + 1).argmin(axis=1)
    fold_of = np.asarray((np.argsort(np.argsort(rarest, kind="stable")) % folds)[subjects])
    if any(len(np.unique(fold_of[labels == label])) < 2 for label in range(has.shape[1])):
        raise InputError(f"with {folds} folds, one has all subjects of a class; give more folds, or none")
    return fold_of
