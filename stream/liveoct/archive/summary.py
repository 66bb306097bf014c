"""The table of an archive: a row for each recording."""

import csv
from collections import Counter
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np

from liveoct.files.drafts import Draft
from liveoct.files.outputs import as_cell, disk_errors
from liveoct.model.description import Description
from liveoct.model.frame import Frame, Gap
from liveoct.sdk.plugin import sink
from liveoct.sources.selection import NOT_SELECTED

Row = dict[str, Any]
NOT_DONE = "not done"
_OTHER_WRITER_S = 60.0
_FIRST_COLUMNS = ("source", "output", "status", "error")


class Summary:
    """Its `sink` counts a run's frames, and sums what its lines say."""

    def __init__(self) -> None:
        self._counts: Counter[str] = Counter()
        self._classes: Counter[str] = Counter()
        self._sum_per_mm = 0.0
        methods = {"prepare": self._prepare, "write": self._write, "on_gap": self._on_gap}
        takes = ("surface", "line_state", "line_flags", "en_face", "tissue_class")
        self.sink = sink(takes=takes)(type("Summary", (), methods))

    def _prepare(self, description: Description) -> None:
        self._description = description

    def _on_gap(self, gap: Gap) -> None:
        self._counts["missing"] += gap.frames * (gap.cause != NOT_SELECTED)

    def _write(self, frame: Frame) -> None:
        specs, counts = self._description.arrays, self._counts
        if "surface" in frame:
            is_tissue = frame["line_state"] == 0 if "line_state" in frame else np.isfinite(frame["surface"])
            counts.update(lines=is_tissue.size, tissue=int(is_tissue.sum()))
        if "en_face" in frame and specs["en_face"].unit == "1/mm" and specs["en_face"].per == "volume":
            row = frame["en_face"][frame.header.place.bscan]
            self._sum_per_mm += float(np.nansum(row, dtype=np.float64))
            counts["measured"] += int(np.isfinite(row).sum())
        for index, name in enumerate(specs["tissue_class"].class_names if "tissue_class" in frame else ()):
            self._classes[name] += int(np.count_nonzero(frame["tissue_class"] == index))

    def row(self) -> Row:
        description, counts = self._description, self._counts
        row: Row = {"lines": description.lines, "samples": description.samples, "simulated": description.simulated}
        row["missing_frames"] = counts["missing"]
        if lines := counts["lines"]:
            row["tissue_share"] = round(counts["tissue"] / lines, 4)
            row |= {f"share:{name}": round(count / lines, 4) for name, count in self._classes.items()}
        if counts["measured"]:
            row["attenuation_per_mm"] = round(self._sum_per_mm / counts["measured"], 4)
            row["uncorrected"] = " + ".join(description.uncorrected)
        return row


def write_table(rows: Sequence[Row], path: Path) -> None:
    """An earlier table's rows for other outputs stay, so that an archive may be done in parts, even at once."""
    rows = [{key: as_cell(cell) if isinstance(cell, str) else cell for key, cell in row.items()} for row in rows]
    with Draft(path, overwrite=True, wait_s=_OTHER_WRITER_S) as draft, disk_errors(path):
        if path.is_file() and is_table(path):
            with path.open(encoding="utf-8", errors="replace", newline="") as file:
                rows = _merged(list(csv.DictReader(file, restval="")), rows)
        keys = dict.fromkeys((*_FIRST_COLUMNS, *(key for row in rows for key in row)))
        columns = [key for key in keys if key not in ("report", None)]  # None has the cells beyond a heading
        with draft.path.open("w", encoding="utf-8", errors="replace", newline="") as file:
            table = csv.writer(file)
            table.writerow(map(as_cell, columns))
            table.writerows([row.get(key, "") for key in columns] for row in rows)
        draft.commit()


def _merged(earlier: list[Row], rows: Sequence[Row]) -> list[Row]:
    """A source that has no new output keeps the figures of its old one."""
    outputs = {row["output"] for row in rows if row.get("output")}
    kept = {old["source"]: old for old in earlier if old["output"] and old["output"] not in outputs}
    merged = []
    for row in rows:
        old = kept.pop(row["source"], None)
        if old is None or row.get("output"):
            merged.append(row)
        elif row["status"] == NOT_DONE:
            merged.append(old)
        else:
            merged.append(old | {"status": row["status"], "error": row.get("error", "")})
    return [*kept.values(), *merged]


def is_table(path: Path) -> bool:
    """Whether it is one of these, which the next run may replace."""
    with path.open("rb") as file:
        return file.read(100).startswith(",".join(_FIRST_COLUMNS).encode())
