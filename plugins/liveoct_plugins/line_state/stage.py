"""The `line_state` stage."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from liveoct import ArraySpec, Axis, Description, Header, InputError, LineFlag, Place, read_only, stage
from liveoct_plugins.imaging.columns import column_lines, column_means, even_bounds, pitch_or_guess_mm
from liveoct_plugins.imaging.line_states import NAMES, State, looks_for_flow
from liveoct_plugins.imaging.noise import NoiseFloor, searched_depths
from liveoct_plugins.imaging.optics import optics_of
from liveoct_plugins.imaging.slabs import slab_mean
from liveoct_plugins.line_state.flow import changed_lines
from liveoct_plugins.line_state.profile import SHADOW_PX, TOP_PX, Instrument, group_bounds, judge_groups
from liveoct_plugins.line_state.strips import STRIP_MM, Strips, cut_strips, register
from liveoct_plugins.numerics.kernel import NAN, brief_kernel, f32, kernel

UNKNOWN = -1
LEAST_RANGE_MM = 0.6
_SATURATED = int(LineFlag.SATURATED)


@stage(gives=("line_state", "repeat_shift"), memory="repeat", cuda="liveoct_plugins.cuda.structure:LineState")
@dataclass(kw_only=True)
class LineState:
    """What is under the beam in each line. Only `tissue` gets values from the stages that follow.

    Each repeat is registered to the one before, which shows what flows. `repeat_shift` is how far the tissue has
    moved since then, in lines and in depth pixels.
    """

    def prepare(self, description: Description) -> dict[str, ArraySpec]:
        image, pitch_mm = description.arrays["intensity"], pitch_or_guess_mm(description)
        if image.per != "frame" and looks_for_flow(description):
            raise InputError(
                f"it compares repeats to find blood, but '{image.made_by[-1]}' gives one image for each {image.per}; "
                "give that image another name, and name it in the inputs of the stages that are to use it"
            )
        lines, width = image.shape[0], column_lines(description)
        self.floor, self.searched = NoiseFloor(description), searched_depths(description)
        is_cut_out = description.raw_name != "spectra" and description.depths * pitch_mm < LEAST_RANGE_MM
        optics = optics_of(description.system, image.shape[1], pitch_mm)
        self.instrument = Instrument(pitch_mm, 2 * width, optics, is_cut_out)
        self._columns, self._rows = even_bounds(lines, width), round(STRIP_MM / pitch_mm)
        self._has_repeats, self._looks_for_flow = description.system.scan.repeats > 1, looks_for_flow(description)
        self._no_shift = read_only(np.zeros((lines, 2), f32))
        self._place: Place | None = None
        for repeat in range(2 if self._has_repeats else 1):
            self(image.blank(), Header(place=Place(repeat=repeat)), ArraySpec(axes=(image[0],)).blank())
        self._place = None
        reason = "the repeats are compounded" if self._has_repeats else "the scan has no repeats"
        notes = () if self._looks_for_flow else (f"blood is not looked for, since {reason}",)
        return {
            "line_state": ArraySpec(axes=("line",), dtype="int16", class_names=NAMES, label="line state", notes=notes),
            "repeat_shift": ArraySpec(axes=("line", Axis(name="direction", size=2)), dtype="float32", unit="px"),
        }

    def __call__(
        self,
        intensity: np.ndarray,
        header: Header,
        surface: np.ndarray | None = None,
        line_flags: np.ndarray | None = None,
    ) -> tuple[np.ndarray, np.ndarray]:
        if surface is None:
            return np.full(len(intensity), UNKNOWN, np.int16), self._no_shift
        inverse_floor = self.searched / self.floor.of(intensity)
        states = _judge(intensity, surface, inverse_floor, self.instrument)
        return self.completed(states, lambda: intensity, surface, inverse_floor, line_flags, header)

    def completed(
        self,
        states: np.ndarray,
        intensity: Callable[[], np.ndarray],
        surface: np.ndarray,
        inverse_floor: np.ndarray,
        line_flags: np.ndarray | None,
        header: Header,
    ) -> tuple[np.ndarray, np.ndarray]:
        """With what the flags and the earlier repeats say. The image is asked for only if there are repeats."""
        for flags in (line_flags, header.line_flags):
            if flags is not None:
                _mark_flagged(states, read_only(flags.astype(np.uint8, copy=False)))
        if not self._has_repeats:
            return states, self._no_shift
        strips = cut_strips(intensity(), surface, inverse_floor, self._rows)
        return states, self._compare(states, strips, header.place)

    def _compare(self, states: np.ndarray, strips: Strips, place: Place) -> np.ndarray:
        """Changes `states`, and returns the shift. What has flowed stays so for the rest of the group."""
        earlier_place, self._place = self._place, place
        is_tissue = states == State.TISSUE.value
        if not place.repeats(earlier_place):
            self._earlier, self._flowing = strips, np.zeros(len(states), bool)
            if place.repeat and self._looks_for_flow:  # the repeats before it were lost
                states[is_tissue] = UNKNOWN
            return self._no_shift
        earlier, self._earlier = self._earlier, strips
        shift_lines, shift_px = register(earlier, strips)
        if self._looks_for_flow:
            changes = changed_lines(earlier, strips, shift_lines, shift_px, self._columns, self.instrument.pitch_mm)
            self._flowing = np.roll(self._flowing, shift_lines) & (changes != State.MOVED.value)
            self._flowing |= changes == State.FLOWING.value
            states[is_tissue] = np.where(self._flowing, State.FLOWING.value, changes)[is_tissue]
        return np.column_stack([np.full_like(shift_px, shift_lines), shift_px])


@kernel
def _judge(intensity: np.ndarray, surface: np.ndarray, inverse_floor: np.ndarray, instrument: Instrument) -> np.ndarray:
    surface = in_range(surface, intensity.shape[1])
    top_power, shadow_power = slab_mean(intensity, surface, *TOP_PX), slab_mean(intensity, surface, *SHADOW_PX)
    bounds = group_bounds(surface, top_power, shadow_power, instrument.group_lines)
    return judge_groups(column_means(intensity, bounds), bounds, surface, inverse_floor, instrument)


@kernel
def in_range(surface: np.ndarray, depths: int) -> np.ndarray:
    """Someone else's stage may give any number."""
    return np.where((surface >= 0) & (surface <= depths - 1), surface, NAN)


@brief_kernel
def _mark_flagged(states: np.ndarray, flags: np.ndarray) -> None:
    for line in range(min(len(states), len(flags))):
        if flags[line]:
            states[line] = State.SATURATED if flags[line] & _SATURATED else State.NO_SIGNAL
