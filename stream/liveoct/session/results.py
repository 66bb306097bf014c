"""Results kept in memory, for notebooks."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from liveoct.model.description import Description
from liveoct.model.errors import InputError, RunError
from liveoct.model.frame import Frame, Place
from liveoct.sdk.plugin import sink


@dataclass(eq=False, repr=False)
class Results(Mapping[str, np.ndarray]):
    """Arrays by name with frames as the first axis, as in an `.npz` file. Empty if they went to a file."""

    description: Description
    arrays: dict[str, np.ndarray] = field(default_factory=dict)
    report: dict[str, Any] = field(default_factory=dict)

    def __getitem__(self, name: str) -> np.ndarray:
        return self.arrays[name]

    def __iter__(self) -> Iterator[str]:
        return iter(self.arrays)

    def __len__(self) -> int:
        return len(self.arrays)

    def __repr__(self) -> str:
        return f"Results({', '.join(f'{name}{array.shape}' for name, array in self.items())})"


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


@sink()
class Collect:
    def __init__(self, *, into: Any) -> None:
        self._results: Results = into
        self._stacker = Stacker()
        self._rows: dict[str, list[np.ndarray]] = {}

    def prepare(self, description: Description) -> None:
        self._stacker.describe(description)

    def write(self, frame: Frame) -> None:
        self._keep(self._stacker.rows(frame))

    def close(self, complete: bool) -> None:
        if complete and not self._rows:
            raise RunError("no frame came; check the ranges")
        if complete:
            self._keep(self._stacker.last_rows())
            stacked = {name: np.stack(self._rows.pop(name)) for name in list(self._rows)}
            self._results.description = self._stacker.description
            self._results.arrays = stacked | self._stacker.constants()

    def _keep(self, rows: dict[str, np.ndarray]) -> None:
        for name, row in rows.items():
            self._rows.setdefault(name, []).append(row)
