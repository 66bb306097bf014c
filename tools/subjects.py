"""Simulated subjects as a lab would have them: a recording of each, and labels files."""

import csv
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path

import liveoct

LINES = 256
"""Of each tissue."""
MARGIN_LINES = 8
"""Unlabelled at each side, where the beam's spot takes in the next tissue."""
BRAIN = ("white-matter", "infiltrated-60", "infiltrated-30-60", "infiltrated-0-30", "grey-matter")
BREAST = {"adipose": "adipose", "stroma": "stroma", "carcinoma": "tumour"}


def scan(folder: Path, instrument: str, tissues: Sequence[str], subjects: Iterable[int], bscans: int) -> None:
    for subject in subjects:
        values = {"instrument": instrument, "tissues": tissues, "subject": subject, "bscans": bscans}
        values["lines"] = LINES * len(tissues)
        settings = {f"source.{key}": value for key, value in values.items()}
        liveoct.process("simulator", liveoct.Pipeline(), settings=settings, out=folder / f"{subject}.mcap")


def rows(tissues: Sequence[str], labels: Mapping[str, str], subjects: Iterable[int]) -> list[list[object]]:
    """For those of the scanned tissues that have a label."""
    ranges = {name: (n * LINES + MARGIN_LINES, (n + 1) * LINES - MARGIN_LINES - 1) for n, name in enumerate(tissues)}
    return [[f"{subject}.mcap", f"S{subject}", labels[name], *ranges[name]] for subject in subjects for name in labels]


def write_labels(path: Path, table: Iterable[Sequence[object]]) -> Path:
    with path.open("w", newline="", encoding="utf-8") as file:
        csv.writer(file).writerows([("file", "subject", "label", "first_line", "last_line"), *table])
    return path
