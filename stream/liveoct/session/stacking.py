"""Frames as the rows of arrays that have frames as their first axis."""

from typing import Any

import numpy as np

from liveoct.model.description import Description
from liveoct.model.errors import FrameError, InputError
from liveoct.model.frame import Frame, Header, Place

Rows = list[tuple[str, np.ndarray]]
"""Each is the name of a stacked array, and its next row."""

_NOT_YET = "absent"
_OWN_NAMES = {
    "seq",
    "config_version",
    "utc_ns",
    "line_positions_mm",
    *Place._fields,
    "group_volume",
    "group_bscan",
    "class_names",
    "line_state_names",
    "depth_mm",
    "metadata",
}


class Stacker:
    """Turns frames into rows of stacked arrays: one for each frame, each group of repeats, or each volume."""

    description: Description
    """Of the frames that it has taken or, before any, of those to come."""

    def __init__(self) -> None:
        self.pipelines: dict[int, dict[str, Any]] = {}
        """By `config_version`."""
        self._layout: dict[str, str] = {}
        self._place: Place | None = None
        self._by_group, self._by_volume = _LastResults(), _LastResults()
        self._sparse = _LastResults()
        """Side arrays, line positions and sparse results, which any frame may lack."""

    def describe(self, description: Description) -> None:
        """Take the description of the frames that follow."""
        if taken := description.arrays.keys() & _OWN_NAMES:
            raise InputError(f"the output has its own '{taken.pop()}'; rename that array with an outputs table")
        self._coming = description
        if not self._layout:
            self._adopt(description)

    def _adopt(self, description: Description) -> None:
        self.description, self.pipelines[description.config_version] = description, description.pipeline
        self._by_group.names = [name for name, spec in description.arrays.items() if spec.per == "group"]
        self._by_volume.names = [name for name, spec in description.arrays.items() if spec.per == "volume"]
        by_frame = {name: spec for name, spec in description.arrays.items() if spec.per == "frame"}
        self._sparse.names = [name for name, spec in by_frame.items() if not spec.is_owed_by_each_frame]
        self._sparse.names.append("line_positions_mm")

    def rows(self, frame: Frame) -> Rows:
        """The frame's own, and those of the group and the volume that ended before it.

        A frame that doesn't fit those before it raises `FrameError`, and changes nothing.
        """
        if frame.header.line_positions_mm is not None:
            frame = Frame(frame.header, {**frame.arrays, "line_positions_mm": frame.header.line_positions_mm})
        self._check_layout(frame, self._coming)
        if self.description is not self._coming:
            self._adopt(self._coming)
        header, earlier, specs = frame.header, self._place, self.description.arrays
        self._sparse.keep(frame)
        rows = _numbers(header) + self._sparse.end()
        for name, array in frame.arrays.items():
            if name not in self._sparse.names and specs[name].per == "frame":
                rows.append((name, array))
        if earlier and not header.place.repeats(earlier):
            rows += self._end_group(earlier)
        if earlier and header.place.volume != earlier.volume:
            rows += self._by_volume.end()
        self._place = header.place
        self._by_group.keep(frame)
        self._by_volume.keep(frame)
        return rows

    def last_rows(self) -> Rows:
        """Of the last group and the last volume."""
        return self._end_group(self._place) + self._by_volume.end() if self._place else []

    def _end_group(self, place: Place) -> Rows:
        if not self._by_group.names:
            return []
        numbers = [("group_volume", np.asarray(place.volume)), ("group_bscan", np.asarray(place.bscan))]
        return numbers + self._by_group.end()

    def _check_layout(self, frame: Frame, description: Description) -> None:
        """An array that any frame may lack gets its place in the layout when it first comes."""
        layout = dict.fromkeys((*description.arrays, "line_positions_mm"), _NOT_YET)
        layout |= {name: "missing" for name, spec in description.arrays.items() if spec.is_owed_by_each_frame}
        layout |= {name: f"{array.dtype} {array.shape}" for name, array in frame.arrays.items()}
        layout["the depth pixel"] = f"{description.depth_pitch_mm} mm"
        layout |= {key: str(getattr(description.system, key)) for key in ("line_pitch_um", "frame_pitch_um")}
        if layout == self._layout:
            return
        known = self._layout or layout
        for name in known | layout:
            before, now = known.get(name, "missing"), layout.get(name, "missing")
            is_occasional = _NOT_YET in (before, now) and name in known and name in layout
            if before != now and not is_occasional:
                raise FrameError(
                    f"{name} changes from {before} to {now} at frame {frame.header.seq}, so frames "
                    "can't be stacked; stop before it with --frames, or write an .mcap file"
                )
        self._layout = known | {name: now for name, now in layout.items() if now != _NOT_YET}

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


def _numbers(header: Header) -> Rows:
    numbers = {"seq": header.seq, "config_version": header.config_version, **header.place._asdict()}
    numbers["utc_ns"] = header.utc_ns
    return [(name, np.asarray(number, np.int64)) for name, number in numbers.items()]


class _LastResults:
    """Gives each array one row for each frame, group or volume: the last result in it, or else unknown values."""

    def __init__(self) -> None:
        self.names: list[str] = []
        self._ended = 0
        self._latest: dict[str, np.ndarray] = {}
        self._blanks: dict[str, np.ndarray] = {}

    def keep(self, frame: Frame) -> None:
        self._latest |= {name: frame[name] for name in self.names if name in frame}

    def end(self) -> Rows:
        rows = []
        for name, result in self._latest.items():
            if name not in self._blanks:  # only now is its shape known, for the rows before its first result
                self._blanks[name] = _blank_like(result)
                rows += [(name, self._blanks[name])] * self._ended
        rows += (self._blanks | self._latest).items()
        self._ended, self._latest = self._ended + 1, {}
        return rows


def _blank_like(array: np.ndarray) -> np.ndarray:
    unknown = {"f": np.nan, "c": np.nan, "i": -1}.get(array.dtype.kind, 0)
    return np.broadcast_to(np.array(unknown, array.dtype), array.shape)
