"""Training a model, and scoring one on other scans."""

import json
import logging
from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any, Literal

from liveoct import Draft, InputError, Pipeline, System, disk_errors, note_input, tracks_files, whole_files
from liveoct_plugins.models.model import MAX_CLASSES, PRESET_OF, Method, Model
from liveoct_plugins.training import report as reports
from liveoct_plugins.training.fitting import Fitter, Options, network_learner
from liveoct_plugins.training.labels import Row, read_labels
from liveoct_plugins.training.samples import Gatherer
from liveoct_plugins.training.scans import Progress, run_through
from liveoct_plugins.training.scores import scores_of

log = logging.getLogger(__name__)

STEPS = 600
COMPONENTS = 11
_LINES = tuple(f"{of}_{name}" for of in ("line", "window") for name in ("period", "signature", "traits"))
_FITS = ("patch_attenuation", "patch_i0", "patch_contrast")
_ARRAYS = {"optical": _FITS, "cnn": (*_FITS, "patches"), "svm": ("depth_spectra",)}
_CHECKED = {"brain": _FITS[:1], "breast": ("line_signature", "window_signature"), "spectroscopy": _ARRAYS["svm"]}
_UNITS = {"brain": "patch", "breast": "line", "spectroscopy": "cell"}
_SIMULATED = "These scans are simulated. No score here says anything about patients."
_NOT_NEW = "Scores hold for other subjects only if none of these was among those that the model was trained on."

PathLike = str | Path
Report = dict[str, Any]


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
    if preset == "brain":
        network_learner()  # says that its extra is missing before the scans are read
    rows = read_labels(Path(labels))
    with whole_files([f"{out}{suffix}" for suffix in ("", ".report.html", ".report.json")], force) as drafts:
        _check_classes(rows, Path(labels))
        gatherer = Gatherer(_ARRAYS.get(method, _LINES), rows, seed, _CHECKED[preset])
        run_through(rows, Pipeline.load(pipeline or preset), gatherer, system, settings or {}, progress)
        samples, warnings = gatherer.samples(), _doubts(rows, gatherer)
        _check_classes([row for row in rows if gatherer.usable[row]], Path(labels), among=rows)
        options = Options(method, size, steps, components, folds, seed)
        model, scores, validation = Fitter(options, rows, gatherer, samples, progress).fit()
        if not scores:
            warnings.append(reports.NOT_VALIDATED)
        report = _report(model, Path(out), Path(labels), rows, scores, warnings)
        report |= {"validation": validation, "unit": _UNITS[preset], "seed": seed}
        with disk_errors(Path(out)):
            model.save(drafts[0].path)
        _write(report, drafts[1:])
    return report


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
    for row in rows:
        if row.label.casefold() not in spellings:
            raise InputError(f"{row.where}: label is '{row.label}', but the model knows {', '.join(loaded.classes)}")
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


def _check_classes(rows: Sequence[Row], labels: Path, among: Sequence[Row] = ()) -> None:
    """With `among`, `rows` are those of them that have usable samples."""
    subjects: dict[str, set[str]] = {row.label: set() for row in among or rows}
    for row in rows:
        subjects[row.label].add(row.subject)
    if not 2 <= len(subjects) <= MAX_CLASSES:
        raise InputError(f"{labels}: the column label has {len(subjects)} different names; give 2 to {MAX_CLASSES}")
    several = len({row.subject for row in rows}) > 1
    usable = " with usable tissue" if among else ""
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
    warnings = []
    for row in rows:
        if not gatherer.seen[row]:
            warnings.append(f"{row.where} has no whole patch or cell, or no frame, in its range")
        elif not gatherer.usable[row]:
            warnings.append(f"{row.where} has no tissue with enough signal in its range")
    for text in warnings[:20]:
        log.warning("%s", text)
    return warnings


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
        "warnings": [_SIMULATED, *warnings] if simulated else warnings,
        "setup": setup,
        "scores": scores,
    }


def _write(report: Report, drafts: Sequence[Draft]) -> None:
    as_html, as_json = drafts
    as_html.write_text(reports.as_html(report))
    as_json.write_text(json.dumps(report, indent=2) + "\n")
