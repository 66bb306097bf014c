"""Rebuild the demo models, which the brain and breast presets use with the simulator."""

import tempfile
from pathlib import Path

import subjects
from classifier_scores import INSTRUMENTS

from liveoct_plugins.models.model import DEMO_FOLDER, Model
from liveoct_plugins.training.api import train
from liveoct_plugins.training.report import percent

SUBJECTS = range(1001, 1041)
ORGANS = {
    "brain": ("cnn", {"white-matter": "healthy", "infiltrated-60": "tumour"}, 6),
    "breast": ("combined", subjects.BREAST, 1),
}


def main() -> None:
    for instrument in INSTRUMENTS:
        for preset, (method, labels, bscans) in ORGANS.items():
            with tempfile.TemporaryDirectory() as name:
                folder = Path(name)
                subjects.scan(folder, instrument, list(labels), SUBJECTS, bscans)
                table = subjects.write_labels(folder / "labels.csv", subjects.rows(list(labels), labels, SUBJECTS))
                scores = train(method, table, folder / "model", folds=4)["scores"]
                path = DEMO_FOLDER / f"{preset}-{instrument}.model"
                Model.load(folder / "model").model_copy(update={"is_demo": True}).save(path)
                print(f"{path.name}: {percent(scores['balanced_accuracy'])} on held-out simulated subjects", flush=True)


if __name__ == "__main__":
    main()
