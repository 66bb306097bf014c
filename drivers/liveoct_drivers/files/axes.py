"""Finding the axes of an array whose file doesn't name them: by the system file's lengths, or by its values."""

import math
from collections.abc import Sequence

import numpy as np

from liveoct import InputError, System
from liveoct.stored import Stored
from liveoct.stored.axes import MAX_CHANNELS, ORDERS, Names, ambiguous
from liveoct_drivers.files.notices import log
from liveoct_drivers.files.stack import MAX_SLAB_SAMPLES, Stack

ROWS_ARE_LINES, ROWS_ARE_DEPTHS = ("line", "sample"), ("sample", "line")
MIN_LINES, MIN_DEPTHS = 8, 16
DECISIVE_FOR_SPECTRA = 5.0
"""How many times more a spectrum must vary along itself than lines do among themselves, to show its axis."""
DECISIVE_FOR_IMAGES = 2.0
"""How many times more an image's mean level must vary along one axis than along any other, for that to be depth."""
_MAX_SLABS, _MAX_SIDE = 32, 256


def fitting_axes(shape: tuple[int, ...], system: System) -> list[Names]:
    """The orders that agree with the lengths which the system file gives."""
    known = {"sample": system.line_length, "line": system.lines}

    def fits(name: str, size: int) -> bool:
        return known.get(name) in (None, size) and (name != "sample" or size > MAX_CHANNELS)

    return [order for order in ORDERS.get(len(shape), []) if all(map(fits, order, shape))]


def found_axes(array: Stored, system: System, where: str, habit: Names | None, is_reversed: bool = False) -> Names:
    """Of an array of two or three axes, in the order of storage. `habit` is the format's own, if it has one.

    Messages name the axes as the file shows them, which is the other way round if it `is_reversed`.
    """
    step, usual = -1 if is_reversed else 1, ORDERS[len(array.shape)][0]
    possible = [names for names in fitting_axes(array.shape, System()) if _is_readable(array, names)]
    fitting = [names for names in fitting_axes(array.shape, system) if names in possible]
    if system.content == "spectra" and array.dtype.kind != "c":
        shown = _shown_by_spectra(array, possible)
    else:
        shown = _shown_by_image(array, fitting, system.content == "db") if len(fitting) > 1 else None
    if shown == (habit or usual):
        return shown
    if shown and len(fitting) != 1:
        log.warning("%s: by the look of its values, its axes are %s", where, ",".join(shown[::step]))
        return shown
    if habit in fitting_axes(array.shape, system):
        if len(fitting) > 1:
            log.warning(
                "%s: its axes are taken as %s; to say so or not, give source.axes", where, ",".join(habit[::step])
            )
        return habit
    if len(fitting) > 1:
        raise ambiguous(array.shape[::step], [names[::step] for names in fitting], where)
    return fitting[0] if fitting else habit or usual


def _is_readable(array: Stored, names: Names) -> bool:
    try:
        Stack(array, names, None, "")
    except InputError:
        return False
    return True


def _shown_by_spectra(array: Stored, orders: Sequence[Names]) -> Names | None:
    """The one order in which lines are alike and have a shape, as raw spectra on their background do."""

    def looks_right(names: Names) -> bool:
        frame = next(Stack(array, names, None, "").channels_from(0, 1))[0]
        frame = np.nan_to_num(frame[:2048, :8192].astype(np.float32), posinf=0, neginf=0)
        by_sample, by_line = np.median(frame, axis=0), np.median(frame, axis=1)
        shape, unlike, fringes = (
            np.median(np.abs(values - np.median(values)))
            for values in (by_sample, by_line, (frame - by_sample).T - by_line)
        )
        return bool(len(frame) >= MIN_LINES and shape > DECISIVE_FOR_SPECTRA * unlike and shape > fringes > 0)

    with np.errstate(all="ignore"):
        # Orders with frames last are slow to look at, and rare.
        shown = [names for names in orders if names[-1] != "frame" and looks_right(names)]
    return shown[0] if len(shown) == 1 else None


def _shown_by_image(array: Stored, orders: Sequence[Names], is_db: bool) -> Names | None:
    """Air, tissue and noise follow one another in depth, so the mean level varies most along that axis."""
    if math.prod(array.shape[-2:]) > MAX_SLAB_SAMPLES:
        return None
    with np.errstate(all="ignore"):
        levels = _levels(array, is_db)
        spreads = []
        for axis, size in enumerate(levels.shape):
            profile = np.moveaxis(levels, axis, 0).reshape(size, -1).mean(axis=1)
            by_chance = levels.var() * size / levels.size
            spreads.append(np.sqrt(max(profile.var() - 2 * by_chance, 0)))
    second, depth_axis = np.argsort(spreads)[-2:]
    if not spreads[depth_axis] > DECISIVE_FOR_IMAGES * spreads[second] or array.shape[depth_axis] < MIN_DEPTHS:
        return None
    return next((names for names in orders if names[depth_axis] == "sample"), None)


def _levels(array: Stored, is_db: bool) -> np.ndarray:
    """On a logarithmic scale, at evenly spread places of the array. Where it has no data, the lowest."""
    thinned = tuple(slice(None, None, math.ceil(size / _MAX_SIDE)) for size in array.shape[-2:])
    if len(array.shape) == 2:
        values = array[()][thinned]
    else:
        slabs = range(0, array.shape[0], math.ceil(array.shape[0] / _MAX_SLABS))
        values = np.array([array[index,][thinned].copy() for index in slabs])
    levels = (np.abs(values) if values.dtype.kind == "c" else values).astype(np.float64)
    is_known = np.isfinite(levels)
    levels[~is_known] = levels[is_known].min(initial=0)
    if is_db and values.dtype.kind != "c":
        return levels
    return np.asarray(np.log(np.abs(levels) + np.median(np.abs(levels)) + 1e-30))
