"""What MAT and HDF5 files share: several named arrays, whose axes no rule fixes."""

import logging
from collections.abc import Mapping
from pathlib import Path

import numpy as np

from liveoct import InputError, System
from liveoct_drivers.files import axes
from liveoct_drivers.files.axes import AxesSetting, Names
from liveoct_drivers.files.stack import Channel, Stack, StackReader, Stored, Variable

log = logging.getLogger(__name__)


class Container(StackReader):
    def __init__(
        self, path: Path, *, variable: Variable = None, axes: AxesSetting = None, channel: Channel = None
    ) -> None:
        self._path, self._variable, self._axes, self._channel = path, variable, axes, channel

    def _lay_out(self, array: Stored, name: str, is_matlab: bool, system: System, frames: int | None = None) -> None:
        """MATLAB shows its axes in the reverse order of storage."""
        where, step = f"{self._path}, {name!r:.60}", -1 if is_matlab else 1
        if self._axes:
            names = axes.typed_axes(self._axes, array.shape[::step], where)[::step]
        elif len(array.shape) in (2, 3) and 0 not in array.shape:
            names = self._found_axes(array, is_matlab, system, where)
        elif len(array.shape) == 4 and is_matlab and array.shape[-1] > axes.MAX_CHANNELS:
            raise axes.ambiguous(array.shape[::-1], [("sample", "line", "frame", "volume")], where)
        else:
            names = axes.usual_axes(array.shape, where)
        self._stack = Stack(array, names, self._channel, where, frames)

    def _found_axes(self, array: Stored, is_matlab: bool, system: System, where: str) -> Names:
        """Spectra show their axis, or the system file does. Only plain HDF5 has a habit to fall back on."""

        def first_frame(names: Names) -> np.ndarray:
            return next(Stack(array, names, None, where).frames_from(0, 1))

        usual, step = axes.usual_axes(array.shape, where), -1 if is_matlab else 1
        possible = [names for names in axes.fitting_axes(array.shape, System()) if _is_small(array, names, where)]
        fitting = [names for names in axes.fitting_axes(array.shape, system) if names in possible]
        # Orders with frames last are slow to look at, and rare.
        quick = [names for names in possible if names[-1] != "frame"] if system.content == "spectra" else []
        if len(shown := axes.shown_axes(quick, first_frame)) == 1 and (shown == [usual] or len(fitting) != 1):
            if shown != [usual]:
                log.warning("%s: by the look of its spectra, its axes are %s", where, ",".join(shown[0][::step]))
            return shown[0]
        if not fitting or (not is_matlab and usual in axes.fitting_axes(array.shape, system)):
            if len(fitting) > 1:
                log.warning("%s: its axes are taken as %s; to say so or not, give source.axes", where, ",".join(usual))
            return usual
        if len(fitting) > 1:
            raise axes.ambiguous(array.shape[::step], [names[::step] for names in fitting], where)
        return fitting[0]

    def _mention_tables(self, shapes: Mapping[str, tuple[int, ...]], system: System) -> None:
        samples = self._stack.shape[2]
        tables = [name for name, shape in shapes.items() if [size for size in shape if size != 1] == [samples]]
        if tables and self._stack.shape[1] > 1 and system.content == "spectra" and not system.has_k_table:
            log.warning(
                "%s also holds %s; if that is its calibration, give it as in --set system.wavelengths_nm=%s:%s",
                *(self._path, ", ".join(f"{name!r:.60}" for name in tables[:5]), self._path, "NAME"),
            )


def _is_small(array: Stored, names: Names, where: str) -> bool:
    try:
        Stack(array, names, None, where)
    except InputError:
        return False
    return True
