"""The figures of one recording, for its row in the table."""

from collections import Counter
from typing import Any, cast

import numpy as np

from liveoct.archive.table import Row
from liveoct.model.description import Description
from liveoct.model.frame import Frame, Gap
from liveoct.sdk.plugin import sink
from liveoct.sources.selection import NOT_SELECTED

_TISSUE = 0
"""Among the classes of `line_state`."""


class Summary:
    """Its `sink` counts a run's frames, and sums what its lines say."""

    description: Description

    def __init__(self) -> None:
        self.missing_frames = 0
        self._lines = self._tissue_lines = self._measured_lines = 0
        self._lines_by_class: Counter[str] = Counter()
        self._sum_per_mm = 0.0

    def sink(self) -> type[Any]:
        summary = self

        @sink(takes=("surface", "line_state", "line_flags", "en_face", "tissue_class"))
        class Summing:
            def prepare(self, description: Description) -> None:
                summary.description = description

            def write(self, frame: Frame) -> None:
                summary.add(frame)

            def on_gap(self, gap: Gap) -> None:
                if gap.cause != NOT_SELECTED:
                    summary.missing_frames += gap.frames

        return Summing

    def add(self, frame: Frame) -> None:
        specs = self.description.arrays
        if "surface" in frame:
            is_tissue = frame["line_state"] == _TISSUE if "line_state" in frame else np.isfinite(frame["surface"])
            self._lines += is_tissue.size
            self._tissue_lines += int(is_tissue.sum())
        if "en_face" in frame and specs["en_face"].unit == "1/mm" and specs["en_face"].per == "volume":
            per_mm = frame["en_face"][frame.header.place.bscan]
            self._sum_per_mm += float(np.nansum(per_mm, dtype=np.float64))
            self._measured_lines += int(np.isfinite(per_mm).sum())
        if "tissue_class" in frame:
            for index, name in enumerate(specs["tissue_class"].class_names):
                self._lines_by_class[name] += int(np.count_nonzero(frame["tissue_class"] == index))

    def row(self) -> Row:
        description = self.description
        row = Row(lines=description.lines, samples=description.samples, simulated=description.simulated)
        row["missing_frames"] = self.missing_frames
        if self._lines:
            row["tissue_share"] = round(self._tissue_lines / self._lines, 4)
            shares = {f"share:{name}": round(lines / self._lines, 4) for name, lines in self._lines_by_class.items()}
            row |= cast(Row, shares)
        if self._measured_lines:
            row["attenuation_per_mm"] = round(self._sum_per_mm / self._measured_lines, 4)
            row["uncorrected"] = " + ".join(description.uncorrected)
        return row
