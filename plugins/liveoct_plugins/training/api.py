"""Training a model, and scoring one on other scans."""

import itertools
import json
import logging
from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any, Literal, NamedTuple, cast

import numpy as np

from liveoct import Draft, InputError, Pipeline, System, disk_errors, note_input, tracks_files, whole_files
from liveoct_plugins.models.decision import softmax
from liveoct_plugins.models.model import MAX_CLASSES, PRESET_OF, Method, Model
from liveoct_plugins.training import report as reports
from liveoct_plugins.training.labels import Row, read_labels
from liveoct_plugins.training.learning import Learner, balanced, likeliest_scale
from liveoct_plugins.training.samples import Gatherer, Samples
from liveoct_plugins.training.scans import Progress, run_through
from liveoct_plugins.training.scores import scores_of
from liveoct_plugins.training.templates import TemplateLearner

log = logging.getLogger(__name__)

STEPS = 600
COMPONENTS = 11
MAX_SHARPENING = 2.0
_LINES = tuple(f"{of}_{name}" for of in ("line", "window") for name in ("period", "signature", "traits"))
_FITS = ("patch_attenuation", "patch_i0", "patch_contrast")
_ARRAYS = {"optical": _FITS, "cnn": (*_FITS, "patches"), "svm": ("depth_spectra",)}
_CHECKED = {"brain": _FITS[:1], "breast": ("line_signature", "window_signature"), "spectroscopy": _ARRAYS["svm"]}
_UNITS = {"brain": "patch", "breast": "line", "spectroscopy": "cell"}
_SIMULATED = "These scans are simulated. No score here says anything about patients."
_NOT_NEW = "Scores hold for other subjects only if none of these was among those that the model was trained on."

PathLike = str | Path
Report = dict[str, Any]


class _Fitting(NamedTuple):
    """The options of `train` that shape the model."""

    method: Method
    networks: Callable[..., object] | None
    size: str
    steps: int
    components: int
    folds: int | None
    seed: int


@tracks_files
def train(
    method: Method,
    labels: PathLike,
    out: PathLike,
    *,
    system: PathLike | System | None = None,
    pipeline: PathLike | Pipeline | None = None,
    settings: Mapping[str, Any] | None = None,
    size: Literal["small", "paper"] = "small",
    steps: int = STEPS,
    components: int = COMPONENTS,
    folds: int | None = None,
    seed: int = 0,
    force: bool = False,
    progress: Progress = lambda *_: None,
) -> Report:
    """Write the model `out`, with `out.report.html` and `out.report.json`, and return the latter's content.

    Each subject is left out in turn or, with `folds`, each of so many groups of subjects.
    """
    if method not in PRESET_OF:
        raise InputError(f"there is no method '{method}'; choose from {', '.join(PRESET_OF)}")
    if min(steps, components) < 1 or seed < 0 or (folds is not None and folds < 2):
        raise InputError("give at least 1 step and 1 component, at least 2 folds, and a seed of 0 or more")
    preset = PRESET_OF[method]
    networks = _networks() if preset == "brain" else None
    rows = read_labels(Path(labels))
    with whole_files([f"{out}{suffix}" for suffix in ("", ".report.html", ".report.json")], force) as drafts:
        _check_classes(rows, Path(labels))
        gatherer = Gatherer(_ARRAYS.get(method, _LINES), rows, seed, _CHECKED[preset])
        run_through(rows, Pipeline.load(pipeline or preset), gatherer, system, settings or {}, progress)
        samples, warnings = gatherer.samples(), _doubts(rows, gatherer)
        _check_classes([row for row in rows if gatherer.usable[row]], Path(labels), among=rows)
        fitting = _Fitting(method, networks, size, steps, components, folds, seed)
        model, scores, validation = _fitted(fitting, rows, gatherer, samples, progress)
        if not scores:
            warnings.append(reports.NOT_VALIDATED)
        report = _report(model, Path(out), Path(labels), rows, scores, warnings)
        report |= {"validation": validation, "unit": _UNITS[preset], "seed": seed}
        with disk_errors(Path(out)):
            model.save(drafts[0].path)
        _write(report, drafts[1:])
    return report


def _fitted(
    fitting: _Fitting, rows: Sequence[Row], gatherer: Gatherer, samples: Samples, progress: Progress
) -> tuple[Model, Report | None, str]:
    """The model, its scores on subjects that were left out, and how they were."""
    method, networks, size, steps, components, folds, seed = fitting
    filled = [row for row in rows if gatherer.usable[row]]
    # In alphabetical order, so that a class keeps its colour from one model to the next.
    classes, subjects = (
        sorted({getattr(row, key) for row in filled}, key=str.casefold) for key in ("label", "subject")
    )
    label_of = np.array([classes.index(row.label) for row in rows])
    subject_of = np.array([subjects.index(row.subject) if row.subject in subjects else -1 for row in rows])
    fold_of = _folds(label_of[samples.row], subject_of[samples.row], folds)
    fits = len(np.unique(fold_of)) + (len(subjects) > 1)
    done = itertools.count(1)

    def tick() -> None:
        progress("Training", next(done), fits * (steps if networks else 1))

    def fit(chosen: Samples, of: str = "line") -> Learner:
        data = chosen.arrays, label_of[chosen.row], chosen.row
        if networks:
            return cast(Learner, networks(method, size, steps, seed, tick, *data))
        if method == "svm":
            from liveoct_plugins.training.svm import SvmLearner  # imports scikit-learn, which is slow

            tick()
            return SvmLearner(components, seed, *data)
        assert gatherer.first
        frequencies = {of: gatherer.first[0].arrays[f"{of}_signature"][-1].values() for of in ("line", "window")}
        learner = TemplateLearner(cast(Any, method), frequencies, of, *data)
        if of == "line":
            tick()
        return learner

    scale, scores = 1.0, None
    if len(subjects) > 1:
        held_out = _held_out(samples, fold_of, fit, len(classes))
        if (known := np.isfinite(held_out[:, 0])).any():
            truth, groups = label_of[samples.row[known]], subject_of[samples.row[known]]
            scale = likeliest_scale(held_out[known], truth, balanced(truth, groups), MAX_SHARPENING)
        scores = scores_of(softmax(scale * held_out), samples.row, rows, classes, gatherer.seen, gatherer.usable)
    if scores and PRESET_OF[method] == "breast":
        windows = softmax(_held_out(samples, fold_of, partial(fit, of="window"), len(classes)))
        own = scores_of(windows, samples.row, rows, classes, gatherer.seen, gatherer.usable)
        scores["window_accuracy"] = own["balanced_accuracy"]
    brief = scores and {
        key: value for key, value in scores.items() if key != "by_subject"
    }  # a model gets passed around
    fields = fit(samples).fields()
    model = Model(method=method, classes=classes, setups=gatherer.setups, scale=scale, scores=brief, **fields)

    each = "each subject" if fits == len(subjects) + 1 else f"each of {fits - 1} groups of subjects"
    return model, scores, f"{each} left out in turn" if scores else "none"


@tracks_files
def score(
    model: PathLike,
    labels: PathLike,
    out: PathLike | None = None,
    *,
    system: PathLike | System | None = None,
    pipeline: PathLike | Pipeline | None = None,
    settings: Mapping[str, Any] | None = None,
    force: bool = False,
    progress: Progress = lambda *_: None,
) -> Report:
    """Run the model's preset on labelled scans, and score each line or pixel. Reports go to `out`: HTML, JSON."""
    note_input(model)
    targets = [Path(out).with_suffix(suffix) for suffix in (".html", ".json")] if out else []
    loaded, rows = Model.load(Path(model)), read_labels(Path(labels))
    spellings = {name.casefold(): name for name in loaded.classes}
    if other := next((row for row in rows if row.label.casefold() not in spellings), None):
        raise InputError(f"{other.where}: label is '{other.label}', but the model knows {', '.join(loaded.classes)}")
    rows = [replace(row, label=spellings[row.label.casefold()]) for row in rows]
    result, unit = ("spectral_cluster", "pixel") if loaded.svm else ("tissue_probability", "line")
    gatherer = Gatherer((result,), rows, seed=0)
    chain = Pipeline.load(pipeline or PRESET_OF[loaded.method]).with_model(Path(model))
    with whole_files(targets, force) as drafts:
        run_through(rows, chain, gatherer, system, settings or {}, progress)
        samples = gatherer.samples()
        counts = gatherer.seen, gatherer.usable
        scores = scores_of(samples.arrays[result], samples.row, rows, loaded.classes, *counts)
        report = _report(loaded, Path(model), Path(labels), rows, scores, [_NOT_NEW])
        report |= {"validation": "the finished model, as it runs live", "unit": unit}
        if drafts:
            _write(report, drafts)
    return report


def _networks() -> Callable[..., object]:
    try:
        from liveoct_plugins.training.networks import NetworkLearner
    except ImportError as error:
        raise InputError(
            f"training a network needs {error.name}; install liveoct's extra: pip install '.[train]'"
        ) from None
    return NetworkLearner


def _check_classes(rows: Sequence[Row], labels: Path, among: Sequence[Row] = ()) -> None:
    """With `among`, `rows` are those of them that have usable samples."""
    subjects: dict[str, set[str]] = {row.label: set() for row in among or rows}
    for row in rows:
        subjects[row.label].add(row.subject)
    if not 2 <= len(subjects) <= MAX_CLASSES:
        raise InputError(f"{labels}: the column label has {len(subjects)} different names; give 2 to {MAX_CLASSES}")
    several, usable = len({row.subject for row in rows}) > 1, " with usable tissue" * bool(among)
    for label, own in subjects.items():
        where = next(row.where for row in among or rows if row.label == label)
        if not own:
            raise InputError(f"{where}: the class '{label}' has no usable tissue; check its ranges and its signal")
        if several and len(own) == 1:
            raise InputError(
                f"{where}: the class '{label}' has one subject{usable}, '{own.pop()}', who can't be left out; "
                "add another subject with it, or give all rows one subject to train with no validation"
            )


def _doubts(rows: Sequence[Row], gatherer: Gatherer) -> list[str]:
    reasons = ("no tissue with enough signal", "no whole patch or cell, or no frame,")
    warnings = [
        f"{row.where} has {reasons[not gatherer.seen[row]]} in its range" for row in rows if not gatherer.usable[row]
    ]
    for text in warnings[:20]:
        log.warning("%s", text)
    return warnings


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


def _held_out(samples: Samples, fold_of: np.ndarray, fit: Callable[[Samples], Learner], classes: int) -> np.ndarray:
    """Each sample's scores, by a model that has never seen its subject."""
    scores = np.empty((len(fold_of), classes), np.float32)
    for fold in np.unique(fold_of):
        out = fold_of == fold
        scores[out] = fit(samples.where(~out)).scores(samples.where(out).arrays)
    return scores


def _report(
    model: Model, path: Path, labels: Path, rows: Sequence[Row], scores: Report | None, warnings: list[str]
) -> Report:
    setup = {key: value for own in reversed(model.setups.values()) for key, value in own.items()}
    simulated = setup.get("kind of data") == "simulated"
    return {
        "format": 1,
        "model": path.name,
        "method": model.method,
        "classes": model.classes,
        "labels": labels.name,
        "subjects": len({row.subject for row in rows}),
        "simulated": simulated,
        "warnings": [_SIMULATED] * simulated + warnings,
        "setup": setup,
        "scores": scores,
    }


def _write(report: Report, drafts: Sequence[Draft]) -> None:
    as_html, as_json = drafts
    as_html.write_text(reports.as_html(report))
    as_json.write_text(json.dumps(report, indent=2) + "\n")
