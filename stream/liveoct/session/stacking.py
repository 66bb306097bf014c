"""Frames as the rows of arrays that have frames as their first axis."""

from typing import Any

import numpy as np

from liveoct.model.description import Description
from liveoct.model.errors import InputError, RunError
from liveoct.model.frame import Frame, Place


class Stacker:
    """Turns frames into rows of stacked arrays: one for each frame, or for each volume."""

    description: Description

    def __init__(self) -> None:
        self._layout: dict[str, str] | None = None
        self._volume: int | None = None
        self.pipelines: dict[int, dict[str, Any]] = {}
        """By `config_version`."""
        self._growing: dict[str, np.ndarray] = {}

    def describe(self, description: Description) -> None:
        if taken := description.arrays.keys() & {
            "seq",
            "config_version",
            *Place._fields,
            "class_names",
            "line_state_names",
            "depth_mm",
            "metadata",
        }:
            raise InputError(f"the output has its own '{taken.pop()}'; rename that array with an outputs table")
        self.description, self.pipelines[description.config_version] = description, description.pipeline

    def rows(self, frame: Frame) -> dict[str, np.ndarray]:
        header, specs = frame.header, self.description.arrays
        layout = dict.fromkeys(specs, "missing") | {name: f"{a.dtype} {a.shape}" for name, a in frame.arrays.items()}
        layout["the depth pixel"] = f"{self.description.depth_pitch_mm} mm"
        layout |= {key: str(getattr(self.description.system, key)) for key in ("line_pitch_um", "frame_pitch_um")}
        self._layout = self._layout or layout
        for name, now in layout.items():
            if now != self._layout.get(name):
                raise RunError(
                    f"{name} changes from {self._layout.get(name)} to {now} at frame {header.seq}, so frames can't "
                    "be stacked; stop before it with --frames, or write an .mcap file"
                )
        finished = self.last_rows() if header.place.volume != self._volume else {}
        self._volume = header.place.volume
        self._growing = {name: array for name, array in frame.arrays.items() if specs[name].per == "volume"}
        indices = {"seq": header.seq, "config_version": header.config_version, **header.place._asdict()}
        per_frame = {name: array for name, array in frame.arrays.items() if name not in self._growing}
        return {name: np.asarray(value, np.int64) for name, value in indices.items()} | per_frame | finished

    def last_rows(self) -> dict[str, np.ndarray]:
        return self._growing

    def constants(self) -> dict[str, np.ndarray]:
        """`class_names` are the tissue's. The states of lines have their own."""
        specs, depth = self.description.arrays, self.description.axis("depth")
        states = specs["line_state"].class_names if "line_state" in specs else ()
        stages_first = sorted(specs.values(), key=lambda spec: not spec.made_by)
        names = next((spec.class_names for spec in stages_first if spec.class_names not in ((), states)), ())
        constants = {"class_names": np.array(names, dtype=str)}
        if states:
            constants["line_state_names"] = np.array(states, dtype=str)
        if depth.unit == "mm":
            constants["depth_mm"] = depth.values()
        return constants
