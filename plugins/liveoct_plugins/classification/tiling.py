"""Cutting a frame into the inputs that a model card asks for, and laying the outputs back."""

from collections.abc import Callable
from typing import Any

import numpy as np
from scipy import ndimage

from liveoct import Description, InputError
from liveoct_plugins.classification.card import Card
from liveoct_plugins.classification.patch_grid import MIN_USABLE_SHARE, PatchGrid, nearest_usable
from liveoct_plugins.render import picture

MAX_PIXELS = 64_000_000
_SCALINGS: dict[str, Callable[[np.ndarray], np.ndarray]] = {
    "none": lambda values: values,
    "amplitude": lambda values: np.sqrt(np.maximum(values, 0)),
    "log": lambda values: np.log(np.maximum(values, np.float32(1e-30))),
    "log1p": lambda values: np.log1p(np.maximum(values, 0)),
    "db": picture.decibels,
}
_MEASURES: dict[str, Any] = {"zero-mean": (np.mean, np.std), "z-score": (np.mean, np.std), "min-max": (np.min, np.ptp)}


class Tiling:
    """The frame becomes a strip (column, row) at the network's pixel size, and patches are stretches of that."""

    def __init__(self, card: Card, description: Description, where: str) -> None:
        self._card, self._depths, lines = card, description.depths, description.lines
        rows, columns = card.size_px
        covered = (self._depths, lines) if card.whole_frame else card.size_px
        if card.size_um:
            line_pitch_um = description.system.line_pitch_um
            if not line_pitch_um:
                raise InputError(f"{where}: size_um needs the spacing of lines; give line_pitch_um in a system file")
            covered = (card.size_um[0] / 1000 / description.tissue_pitch_mm(), card.size_um[1] / line_pitch_um)  # type: ignore[assignment]
        self._row_px, column_px = covered[0] / rows, covered[1] / columns
        self._bottom_px = (card.top_px + rows) * self._row_px
        strip = round(lines / column_px)
        if strip < columns or round(self._bottom_px) > self._depths or strip * rows > MAX_PIXELS:
            raise InputError(
                f"{where}: {'size_um' if card.size_um else 'size_px'} makes a patch {self._bottom_px:.0f} pixels deep "
                f"and {covered[1]:.0f} lines wide, but a frame has {self._depths} and {lines}; correct it"
            )
        self._blur = [_odd_width(column_px), _odd_width(self._row_px)]
        self._line_of_column = ((np.arange(strip) + 0.5) * lines / strip - 0.5).clip(0, lines - 1)
        self._depth_of_row = (card.top_px + np.arange(rows) + 0.5) * self._row_px - 0.5
        grid = PatchGrid(strip, columns, card.overlap_px)
        self._columns = grid.starts[:, None] + np.arange(columns)
        column_of_line = ((np.arange(lines) + 0.5) * strip / lines).astype(np.intp)
        self.patch_of_line = grid.nearest[column_of_line]
        self.column_of_line = (column_of_line - grid.starts[self.patch_of_line]).clip(0, columns - 1)
        """Within that patch."""
        nearest_usable(np.ones(1, bool))  # compiles it now, and not when tissue first comes into view

    def cut(self, values: np.ndarray, surface: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """The patches (patch, depth, line), which of them can be used, and which lines can."""
        card, tops = self._card, self.tops(surface)
        usable = (surface >= 0) & (tops + round(self._bottom_px) <= self._depths)
        below = np.arange(round(self._bottom_px))
        flat = np.take_along_axis(values, np.where(usable, tops, 0)[:, None] + below, axis=1).astype(np.float32)
        known = np.isfinite(flat)
        usable &= known.any(axis=1) if card.whole_frame else known[:, int(card.top_px * self._row_px) :].all(axis=1)
        if not usable.any():
            return np.zeros((0, *card.size_px), np.float32), np.zeros(len(self._columns), bool), usable
        flat = np.where(known, flat, 0)
        if not card.whole_frame:
            flat = flat[nearest_usable(usable)]
        strip = self._resampled(ndimage.uniform_filter(flat, self._blur, mode="nearest"))
        if card.median_px > 1:
            strip = ndimage.median_filter(strip, card.median_px, mode="nearest")
        strip = _SCALINGS[card.scaling](strip * np.float32(card.gain))
        patches = strip[self._columns].transpose(0, 2, 1)

        shares = usable[np.rint(self._line_of_column).astype(np.intp)][self._columns].mean(axis=1)
        good = (shares >= MIN_USABLE_SHARE) | card.whole_frame
        if card.familiar:
            means = patches.mean(axis=(1, 2))
            good &= (means >= card.familiar[0]) & (means <= card.familiar[1])
        return self._normalised(patches[good]), good, usable

    def tops(self, surface: np.ndarray) -> np.ndarray:
        if self._card.whole_frame:
            return np.zeros(len(surface), np.intp)
        return np.asarray(np.rint(np.nan_to_num(surface, nan=0).clip(0, self._depths)), np.intp)

    def rows(self, surface: np.ndarray) -> np.ndarray:
        """(line, depth): the patch's row at each pixel, or -1."""
        below = np.arange(self._depths) - self.tops(surface)[:, None]
        rows = np.floor((below + 0.5) / self._row_px).astype(np.intp) - self._card.top_px
        return np.where((rows >= 0) & (rows < self._card.size_px[0]), rows, -1)

    def _resampled(self, flat: np.ndarray) -> np.ndarray:
        """Linear, along one axis and then the other."""
        for axis, places in enumerate((self._line_of_column, self._depth_of_row.clip(0, flat.shape[1] - 1))):
            low = places.astype(np.intp)
            share = np.expand_dims((places - low).astype(np.float32), 1 - axis)
            near = flat.take(low, axis)
            flat = near + share * (flat.take(low + 1, axis, mode="clip") - near) if share.any() else near
        return flat

    def _normalised(self, patches: np.ndarray) -> np.ndarray:
        card = self._card
        patches = ((patches.clip(*card.clip) if card.clip else patches) - card.mean) / card.std
        if card.normalise != "none" and len(patches):
            centre, spread = (measure(patches, axis=(1, 2), keepdims=True) for measure in _MEASURES[card.normalise])
            patches = (patches - centre) / (1 if card.normalise == "zero-mean" else np.maximum(spread, 1e-30))
        return np.asarray(patches, np.float32)


def _odd_width(size_px: float) -> int:
    """Of a filter of about that size. An even one would shift the image."""
    width = max(round(size_px), 1)
    return width if width % 2 else width - 1
