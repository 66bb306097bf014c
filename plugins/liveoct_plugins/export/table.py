"""The `csv` sink."""

import csv
from collections.abc import Collection
from dataclasses import dataclass
from functools import lru_cache
from itertools import repeat
from pathlib import Path
from typing import Any, Literal

import numpy as np

from liveoct import ArraySpec, Axis, Description, Frame, FrameError, Header, InputError, as_cell, sink
from liveoct_plugins.export.complex_parts import parts_of
from liveoct_plugins.export.provenance import provenance
from liveoct_plugins.export.streaming import Streaming


@sink()
@dataclass(kw_only=True)
class Csv(Streaming):
    """A row for each line, or each patch, with all results that have one value there. Units go in NAME.csv.json."""

    per: Literal["line", "patch"] = "line"

    @staticmethod
    def side_files(path: Path, arrays: Collection[str]) -> list[Path]:
        return [path.with_name(f"{path.name}.json")]

    def _lay_out(self, description: Description) -> None:
        self._record = self._claim(*self.side_files(self.path, description.arrays))
        line = description.axis("line")
        by_axis = {name: spec[0] for name, spec in description.arrays.items() if _has_one_value_each(spec)}
        self._axis = line if self.per == "line" else next((axis for axis in by_axis.values() if axis != line), line)
        self._names = [name for name, axis in by_axis.items() if axis == self._axis]
        maps = [name for name, spec in description.arrays.items() if spec.axes == (description.axis("bscan"), line)]
        self._maps = maps if self.per == "line" else []
        if not (self._names or self._maps) or (self.per == "patch" and self._axis == line):
            raise InputError(f"{self.path}: no stage gives a result for each {self.per}; choose a pipeline that does")

    def _open(self, draft: Path, first: Frame) -> None:
        self._has_positions = first.header.line_positions_mm is not None
        self._parts = {name: parts_of(name, self._values(first, name).dtype) for name in (*self._names, *self._maps)}
        self._table = csv.writer(self._files.enter_context(draft.open("w", encoding="utf-8", newline="")))
        self._table.writerow(map(as_cell, self._columns(first)))

    def _add(self, frame: Frame) -> None:
        self._stacker.rows(frame)  # which refuses frames whose columns would differ
        self._table.writerows(zip(*self._columns(frame).values(), strict=False))

    def _finish(self) -> None:
        parts = [part for own in self._parts.values() for part in own]
        self._record.write_text(provenance(self._stacker, parts) + "\n", encoding="utf-8")

    def _columns(self, frame: Frame) -> dict[str, Any]:
        description, header = self._stacker.description, frame.header
        line, depth = description.axis("line"), description.axis("depth")
        numbers = {"frame": header.seq, **header.place._asdict()}
        columns: dict[str, Any] = {key: repeat(str(number)) for key, number in numbers.items()}
        columns |= _place_columns(self.per, self._axis, line)
        if description.simulated:
            columns["simulated"] = repeat("yes")
        for name in (*self._names, *self._maps):
            values = self._values(frame, name)
            own: dict[str, Any] = {}
            for part in self._parts[name]:
                own |= _columns_of(part.name, part.of(values), description.arrays[name])
            if name == "surface" and depth.unit == "mm":
                own["surface_mm"] = _texts(values * np.float32(depth.step))
            columns |= own if name in frame else dict.fromkeys(own, repeat(""))
        if description.uncorrected:
            columns["uncorrected"] = repeat(" + ".join(description.uncorrected))
        columns["utc_ns"] = repeat(str(header.utc_ns or ""))
        return columns | self._position_columns(header, _places(self._axis, line))

    def _position_columns(self, header: Header, places: np.ndarray) -> dict[str, list[Any]]:
        """`places` are those of the rows, in lines. A patch's may lie between two."""
        positions_mm = header.line_positions_mm
        if not self._has_positions:
            if positions_mm is not None:
                raise FrameError(f"{self.path}: line positions begin at frame {header.seq}; start there, or write .h5")
            return {}
        if positions_mm is None:
            positions_mm = np.full((self._stacker.description.lines, 2), np.nan)
        if self.per == "patch":
            lines = np.arange(len(positions_mm))
            positions_mm = np.column_stack([np.interp(places, lines, own) for own in positions_mm.T])
        return {"position_x_mm": _texts(positions_mm[:, 0]), "position_y_mm": _texts(positions_mm[:, 1])}

    def _values(self, frame: Frame, name: str) -> np.ndarray:
        """Zeros stand for a side array or a result by group that this frame lacks. They only name its empty columns."""
        spec = self._stacker.description.arrays[name]
        values = frame[name] if name in frame else np.zeros(spec.shape, spec.dtype)
        return np.asarray(values[frame.header.place.bscan]) if name in self._maps else values


def _places(axis: Axis, line: Axis) -> np.ndarray:
    return axis.values() if axis.unit == "px" else axis.values() / line.step


@lru_cache(maxsize=4)
def _place_columns(per: str, axis: Axis, line: Axis) -> dict[str, list[str]]:
    """They are the same in each frame, and writing numbers as text is most of a table's cost."""
    columns = {per: [str(row) for row in range(axis.size)]}
    if per == "patch":
        columns["line"] = _texts(_places(axis, line))
    if line.unit == "mm":
        columns["x_mm"] = _texts(_places(axis, line) * line.step)
    return columns


def _columns_of(name: str, values: np.ndarray, spec: ArraySpec) -> dict[str, list[Any]]:
    if values.ndim == 2:
        return {f"{name}:{own}": _texts(column) for own, column in zip(spec.class_names, values.T, strict=True)}
    if spec.class_names:
        words = np.array([*map(as_cell, spec.class_names), "unknown"])
        is_known = (values >= 0) & (values < len(spec.class_names))
        return {name: words[np.where(is_known, values, -1).astype(int)].tolist()}
    return {name: _texts(values)}


def _has_one_value_each(spec: ArraySpec) -> bool:
    return [spec[index].name for index in range(len(spec.axes or ()))] in (["line"], ["line", "class"])


def _texts(values: np.ndarray) -> list[Any]:
    """With the digits that float32 needs. A spreadsheet would take -inf for a formula."""
    if values.dtype.kind != "f":
        return list(values.tolist())
    return [*np.where(np.isfinite(values), values.astype(np.float32).astype(str), "NaN").tolist()]
