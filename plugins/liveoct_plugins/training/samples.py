"""The labelled lines, patches or cells, as the features that the stages give. No spectra are kept."""

import hashlib
from collections import Counter, defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np

from liveoct import Description, Frame, InputError
from liveoct_plugins.classification import resized
from liveoct_plugins.models.setup import Setup, first_difference, setup_of
from liveoct_plugins.training.identity import Owners
from liveoct_plugins.training.labels import END, Row

MAX_BYTES = 600_000_000
MAX_SAMPLES = 300_000
MIN_PER_ROW = 16
MAX_PITCH_RATIO = 2.0
"""A scan's width is often changed, and patches are the same in micrometres, so line pitches may differ this much."""
_CELLS = ("depth_spectra", "spectral_cluster")
_LOT = "lot"
"""A random number for each sample, kept among its arrays."""

Arrays = dict[str, np.ndarray]


@dataclass(frozen=True)
class Samples:
    arrays: Arrays
    row: np.ndarray
    """Of each sample, its index among the rows."""

    def where(self, chosen: np.ndarray) -> "Samples":
        return Samples({name: array[chosen] for name, array in self.arrays.items()}, self.row[chosen])


class Gatherer:
    """Past its share of the limits, a row keeps an even random choice of its samples. It counts them all.

    The first of `arrays` is NaN for a sample that can't be used.
    """

    def __init__(self, arrays: tuple[str, ...], rows: Sequence[Row], seed: int, checked: Sequence[str] = ()) -> None:
        self.arrays, self._rows, self._checked = arrays, rows, checked
        self._random = np.random.default_rng(seed)
        self._parts: dict[Row, list[Arrays]] = defaultdict(list)
        self._held: Counter[Row] = Counter()
        self.seen: Counter[Row] = Counter()
        self.usable: Counter[Row] = Counter()
        self._owners = Owners()
        self.setups: dict[str, Setup] = {}
        self.first: tuple[Description, Row] | None = None

    def describe(self, description: Description, row: Row) -> None:
        self._description = description
        self.first = self.first or (description, row)
        for array in self._checked:
            setup = setup_of(description, array)
            known = self.setups.setdefault(array, setup)
            if "line_pitch_um" in setup:
                pitches = np.append(known["line_pitch_um"], setup["line_pitch_um"])
                if pitches.max() <= MAX_PITCH_RATIO * pitches.min():
                    known["line_pitch_um"] = [float(pitches.min()), float(pitches.max())]
            if difference := first_difference(known, setup):
                key, theirs, own = difference
                raise InputError(
                    f"{row.where}: the {key} of {row.file.name} is {own}, but that of {self.first[1].file.name} is "
                    f"{theirs}; a model is for one instrument"
                )

    def take(self, frame: Frame, row: Row) -> None:
        inside = self._inside(row)
        if inside.ndim == 2:
            frame = Frame(frame.header, {name: self._by_cell(frame[name], name) for name in self.arrays})
            inside = inside.ravel()
        first = frame[self.arrays[0]]
        chosen = np.flatnonzero(inside & np.isfinite(first.reshape(len(first), -1)[:, 0]))
        # This finds a part of a recording too. Only features tell frames apart: two may well get the same classes.
        if len(chosen) and self._checked:
            self._owners.claim([hashlib.blake2b(first.data, digest_size=8).digest()], row)
        self.seen[row] += int(inside.sum())
        self.usable[row] += len(chosen)
        part = {name: self._of(name, frame[name][chosen], frame, chosen) for name in self.arrays}
        self._parts[row].append(part | {_LOT: self._random.random(len(chosen))})
        self._held[row] += len(chosen)
        if self._held[row] > 1.5 * self._limit(part):
            self._thin(row)

    def samples(self) -> Samples:
        if not self._parts:
            raise InputError(f"{self._rows[0].where}: no labelled frame is in the files; check the ranges")
        for row in self._parts:
            self._thin(row)
        parts = [(index, self._parts[row][0]) for index, row in enumerate(self._rows) if self._held[row]]
        parts = parts or [(0, next(iter(self._parts.values()))[0])]  # empty, but of the right shapes
        row_of = np.concatenate([np.full(len(part[_LOT]), index) for index, part in parts])
        return Samples({name: np.concatenate([part.pop(name) for _, part in parts]) for name in self.arrays}, row_of)

    def _inside(self, row: Row) -> np.ndarray:
        """Of each line, patch or cell: whether the row labels it."""
        name, description = self.arrays[0], self._description
        spec = description.arrays[name]
        if name in _CELLS:
            own, image = (spec[0], spec[1]), (description.axis("line"), description.axis("depth"))
            line, depth = (axis.values() / pixel.step for axis, pixel in zip(own, image, strict=True))
            if row.first_depth >= description.depths or description.depths <= row.last_depth < END:
                raise InputError(
                    f"{row.where}: its depths are not in {row.file.name}, which has 0 to {description.depths - 1}"
                )
            down = (depth >= row.first_depth) & (depth <= row.last_depth)
            return np.outer((line >= row.first_line) & (line <= row.last_line), down)
        if (row.first_depth, row.last_depth) != (0, END):
            raise InputError(f"{row.where} has a depth range, which only the method svm takes; empty those cells")
        middles = spec[0].values() if "patch" in name else np.arange(spec[0].size)
        reach = spec[0].origin - 0.5 if "patch" in name else 0  # a patch must lie wholly in the range
        return np.asarray((middles - reach >= row.first_line) & (middles + reach <= row.last_line))

    def _by_cell(self, values: np.ndarray, name: str) -> np.ndarray:
        """(cell, value). A class stands as a probability of 1."""
        if classes := len(self._description.arrays[name].class_names):
            table = np.vstack([np.eye(classes), np.full(classes, np.nan)]).astype(np.float32)
            return table.take(values.ravel(), axis=0)
        return values.reshape(-1, values.shape[-1])

    def _of(self, name: str, values: np.ndarray, frame: Frame, chosen: np.ndarray) -> np.ndarray:
        """In the shape that the first file has. Of a line's windows, one is taken."""
        assert self.first
        first, now = self.first[0].arrays[name], self._description.arrays[name]
        if name == "patches":
            return resized(values, first.shape[1:])
        if name.startswith("window_"):
            values = values[np.arange(len(values)), (chosen * 7 + frame.header.seq * 3) % self._windows_in_span()]
        if name.endswith("signature") and first[-1] != now[-1]:
            rows = [np.interp(first[-1].values(), now[-1].values(), row) for row in values]
            return np.array(rows, np.float32).reshape(len(values), first[-1].size)
        return values

    def _windows_in_span(self) -> int:
        """A label vouches for no more of a line's depth than the line's own features take in."""
        windows, line = (self._description.arrays[f"{of}_signature"].attrs for of in ("window", "line"))
        ends_px = windows["starts_px"] + windows["length_px"]
        return max(int(np.count_nonzero(ends_px <= line["starts_px"][0] + line["length_px"])), 1)

    def _limit(self, part: Mapping[str, np.ndarray]) -> int:
        nbytes = sum(array.itemsize * int(np.prod(array.shape[1:])) for array in part.values())
        return max(min(MAX_BYTES // nbytes, MAX_SAMPLES) // len(self._rows), MIN_PER_ROW)

    def _thin(self, row: Row) -> None:
        """Each sample has drawn a lot, and the lowest stay."""
        whole = {name: np.concatenate([part[name] for part in self._parts[row]]) for name in self._parts[row][0]}
        kept = np.sort(np.argsort(whole[_LOT])[: self._limit(whole)])
        self._parts[row], self._held[row] = [{name: array[kept] for name, array in whole.items()}], len(kept)
