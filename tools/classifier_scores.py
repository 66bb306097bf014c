"""Train each classifier on 15 simulated subjects, and score it on others. Prints the tables of the docs."""

import argparse
import random
import tempfile
from pathlib import Path
from statistics import mean

import numpy as np
import subjects

import liveoct
from liveoct_plugins.training.api import score, train
from liveoct_plugins.training.report import estimate, percent

INSTRUMENTS = ("swept-1310", "spectral-930")
TRAINING = range(1, 16)
TASK_I = {"white-matter": "healthy", "infiltrated-60": "tumour"}
TASKS = {"I": TASK_I, "II": TASK_I | {"infiltrated-30-60": "tumour"}}
TASKS["III"] = TASKS["II"] | {"infiltrated-0-30": "tumour"}
TASKS["IV"] = TASKS["III"] | {"grey-matter": "healthy"}
FOLDS = 5
SHUFFLES = 8
LONG_SPAN = {"a_lines.span_um": 700}
LAYER_UM = 350


def show(*cells: object) -> None:
    print("| " + " | ".join(map(str, cells)) + " |", flush=True)


def trained_and_scored(
    folder: Path, method: str, tissues: list[str], labels: dict[str, str], others: range, settings: dict | None = None
) -> dict:
    known, unknown = (
        subjects.write_labels(folder / name, subjects.rows(tissues, labels, group))
        for name, group in (("train.csv", TRAINING), ("test.csv", others))
    )
    train(method, known, folder / method, settings=settings, folds=FOLDS, force=True)
    return score(folder / method, unknown, settings=settings)["scores"]


def brain(folder: Path, instrument: str, others: range) -> None:
    subjects.scan(folder, instrument, subjects.BRAIN, TRAINING, bscans=16)
    subjects.scan(folder, instrument, subjects.BRAIN, others, bscans=1)
    for method in ("optical", "cnn"):
        for task, labels in TASKS.items():
            scores = trained_and_scored(folder, method, list(subjects.BRAIN), labels, others)
            rates = (estimate(scores["by_class"]["tumour"][key]) for key in ("sensitivity", "specificity"))
            overall = (percent(scores[key]) for key in ("balanced_accuracy", "unknown_share", "calibration_error"))
            show(instrument, method, task, *rates, *overall)
        accuracies = []
        for seed in range(SHUFFLES):
            table = subjects.rows(subjects.BRAIN, TASK_I, TRAINING)
            names = random.Random(seed).sample([row[2] for row in table], len(table))
            shuffled = [[*row[:2], name, *row[3:]] for row, name in zip(table, names, strict=True)]
            labels_path = subjects.write_labels(folder / "mixed.csv", shuffled)
            report = train(method, labels_path, folder / "mixed", folds=3, force=True)
            accuracies.append(report["scores"]["balanced_accuracy"])
        show(instrument, method, "shuffled", percent(mean(accuracies)), *map(percent, accuracies))


def breast(folder: Path, instrument: str, others: range) -> None:
    subjects.scan(folder, instrument, list(subjects.BREAST), TRAINING, bscans=2)
    subjects.scan(folder, instrument, list(subjects.BREAST), others, bscans=1)
    runs = [("fourier", LONG_SPAN)] * (instrument == "swept-1310")  # the other's range is too short for it
    for method, settings in (*runs, *((method, {}) for method in ("fourier", "periodicity", "combined"))):
        scores = trained_and_scored(folder, method, list(subjects.BREAST), subjects.BREAST, others, settings)
        adipose = [scores["by_class"]["adipose"][key]["value"] for key in ("sensitivity", "specificity")]
        found = (percent(own["sensitivity"]["value"]) for own in scores["by_class"].values())
        overall = (percent(scores[key]) for key in ("balanced_accuracy", "unknown_share", "calibration_error"))
        show(instrument, f"{method} {settings or ''}", percent(mean(adipose)), *found, *overall)
    for upper, lower in (("adipose", "carcinoma"), ("carcinoma", "adipose"), ("adipose", "stroma")):
        errors_um = np.concatenate([boundary_errors_um(folder, instrument, upper, lower, n) for n in others[:30]])
        show(instrument, f"{upper} over {lower}", f"{np.median(errors_um):.0f} um", percent(np.mean(errors_um <= 100)))


def boundary_errors_um(folder: Path, instrument: str, upper: str, lower: str, subject: int) -> np.ndarray:
    """Of each line: the one depth that best parts fat from the rest, against the truth."""
    values = {"instrument": instrument, "tissues": [f"{upper}/{lower}"], "subject": subject, "layer_um": LAYER_UM}
    settings = {f"source.{key}": value for key, value in (values | {"bscans": 1, "lines": 128, "truth": True}).items()}
    results = liveoct.process(
        "simulator", liveoct.Pipeline.load("breast").with_model(folder / "combined"), settings=settings
    )
    layers = results["tissue_layers"][0]
    is_upper = (layers == list(results["class_names"]).index("adipose")) == (upper == "adipose")
    boundary_px = np.cumsum(np.where(layers < 0, 0, np.where(is_upper, 1, -1)), axis=1).argmax(axis=1) + 0.5
    return np.abs((boundary_px - results["true_surface"][0]) * 1000 * results.description.tissue_pitch_mm() - LAYER_UM)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("organ", choices=("brain", "breast"))
    parser.add_argument("--instrument", choices=INSTRUMENTS, action="append")
    parser.add_argument("--others", type=int, default=200, help="subjects to score on")
    options = parser.parse_args()
    for instrument in options.instrument or INSTRUMENTS:
        with tempfile.TemporaryDirectory() as folder:
            {"brain": brain, "breast": breast}[options.organ](
                Path(folder), instrument, range(101, 101 + options.others)
            )


if __name__ == "__main__":
    main()
