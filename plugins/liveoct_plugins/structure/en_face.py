"""The `en_face` stage: the view from above."""

from dataclasses import dataclass
from functools import partial
from typing import Annotated

import numpy as np
from pydantic import Field

import liveoct
from liveoct import ArraySpec, Deferred, Description, Header, InputError, Place, stage
from liveoct_plugins.imaging.line_states import NAMES, State, is_unchecked
from liveoct_plugins.imaging.slabs import slab_mean
from liveoct_plugins.numerics.kernel import NAN, f32
from liveoct_plugins.render.picture import as_real

MAX_MAP_PIXELS = 64_000_000
Depth = Annotated[float, Field(ge=0, le=100_000)]


@stage(gives="en_face", memory="volume", cuda="liveoct_plugins.cuda.structure:EnFace")
@dataclass(kw_only=True)
class EnFace:
    """A map (B-scan, line) of the mean of `values` in a slab that follows the surface.

    The slab is in micrometres of tissue, or in pixels if their size is unknown. Each volume starts
    empty, so that a slice that was not scanned is NaN. Repeats are averaged, and of complex values their
    magnitudes. Of classes by line, it is a map of those, with -1 for unknown, and for a line on which repeats
    disagree. Only lines whose state is `tissue` have a place in it, and where repeats are checked for blood, a row
    waits for the second.
    """

    top_um: Depth = 40.0
    bottom_um: Depth = 240.0
    top_px: Depth = 8.0
    bottom_px: Depth = 64.0

    def prepare(self, description: Description) -> dict[str, ArraySpec]:
        spec, bscans = description.arrays["values"], description.system.scan.frames_per_volume
        self._description, self._shape = description, (bscans, description.lines)
        self._of_classes, self._of_states = bool(spec.class_names), spec.class_names == NAMES
        self._check_input(spec)
        self.slab_px, slab_text = self._slab()
        self._unknown = np.full(description.lines, np.int16(-1) if self._of_classes else NAN)
        self._place: Place | None = None
        self._repeats: list[np.ndarray] = []
        # Compiles it now, and not while a frame waits.
        slab_mean(liveoct.read_only(np.zeros((1, 1), f32)), liveoct.read_only(np.zeros(1, f32)), 0, 1)

        label = spec.label or self._default_label(spec)
        is_by_line = self._of_classes or (spec.axes and len(spec.axes) == 1)
        if not is_by_line:
            label += f", {slab_text} deep"
        dtype = self._unknown.dtype.name
        changes = {"axes": ("bscan", "line"), "dtype": dtype, "label": label, "per": "volume", "attrs": {}}
        return {"en_face": spec.model_copy(update=changes)}

    def _check_input(self, spec: ArraySpec) -> None:
        bscans, lines = self._shape
        shapes: list[tuple[int, ...]] = [(lines,)]
        if not self._of_classes:
            shapes.append((lines, self._description.depths))
        if spec.axes and spec.shape not in shapes:
            raise InputError(
                "it maps classes by line, or numbers by line or by line and depth; name such an array in its inputs"
            )
        if bscans * lines > MAX_MAP_PIXELS:
            raise InputError(f"a map of {bscans} by {lines} is too large; lower scan.frames_per_volume")

    def _slab(self) -> tuple[tuple[int, int], str]:
        """Its first pixel below the surface and the one after its last, and its depths in words."""
        if self._description.depth_pitch_mm is None:
            top, bottom, unit, pitch = self.top_px, self.bottom_px, "px", 1.0
        else:
            top, bottom, unit, pitch = self.top_um, self.bottom_um, "um", self._description.tissue_pitch_mm() * 1000
        if bottom <= top:
            raise InputError(f"top_{unit} is {top:g} and bottom_{unit} is {bottom:g}; put the bottom below the top")
        first_px = round(top / pitch)
        stop_px = max(round(bottom / pitch), first_px + 1)
        return (first_px, stop_px), f"{top:g} to {bottom:g} {unit.replace('um', 'µm')}"

    def _default_label(self, spec: ArraySpec) -> str:
        if spec.unit == "counts^2":
            return "intensity"
        return "class" if self._of_classes else "mean"

    def __call__(
        self,
        values: np.ndarray,
        surface: np.ndarray,
        header: Header,
        line_state: np.ndarray | None = None,
        repeat_shift: np.ndarray | None = None,
    ) -> Deferred:
        self.check_shapes(values.shape, surface.shape)
        values = liveoct.read_only(as_real(values).astype(f32, copy=False))
        row = slab_mean(values, surface, *self.slab_px) if values.ndim == 2 else values
        return self.add(row, header.place, line_state, repeat_shift)

    def add(self, row: np.ndarray, place: Place, line_state: np.ndarray | None, shift: np.ndarray | None) -> Deferred:
        """The map with this row in it. It is built on demand: a copy for each frame would grow with the volume."""
        earlier, self._place = self._place, place
        if earlier is None or earlier.volume != place.volume:
            self._rows = [self._unknown] * self._shape[0]
        if not place.repeats(earlier):
            self._repeats = []
        elif shift is not None:
            moved_lines = int(shift[len(shift) // 2, 0])
            if moved_lines:
                self._repeats = [_shifted(repeat, moved_lines) for repeat in self._repeats]
        if line_state is not None and not self._of_states:
            row = np.where(line_state == State.TISSUE.value, row, NAN)
        self._repeats.append(row)
        if not is_unchecked(self._description, place):
            self._rows[place.bscan] = self._combined(line_state)
        return Deferred(self._shape, self._unknown.dtype, partial(np.array, tuple(self._rows)))

    def _combined(self, line_state: np.ndarray | None) -> np.ndarray:
        """The row of all repeats so far. The latest knows best what each line is."""
        row = self._repeats[-1]
        if self._of_classes:
            others = np.array(self._repeats[-1:] if self._of_states else self._repeats)
            agreed = ((others == row) | np.isnan(others)).all(axis=0) & np.isfinite(row)
            return np.where(agreed, row, -1).astype(np.int16)
        if len(self._repeats) == 1:
            return row
        counts = np.isfinite(self._repeats).sum(axis=0, dtype=f32)
        if line_state is not None:
            counts[line_state != State.TISSUE.value] = 0
        return np.asarray(np.nansum(self._repeats, axis=0) / np.where(counts, counts, NAN))

    def check_shapes(self, values: tuple[int, ...], surface: tuple[int, ...]) -> None:
        if len(values) > (1 if self._of_classes else 2) or values[:1] != surface:
            raise liveoct.RunError(f"its input has the shape {values}; name an array by line, or by line and depth")


def _shifted(row: np.ndarray, lines: int) -> np.ndarray:
    """Toward higher line numbers, with NaN where nothing moves in."""
    padded = np.pad(row, abs(lines), constant_values=NAN)
    first = abs(lines) - lines
    return padded[first : first + len(row)]
