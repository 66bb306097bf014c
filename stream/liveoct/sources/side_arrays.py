"""The arrays that a source gives beside its raw one: which run along the lines, and whether they are as declared."""

from collections.abc import Mapping

import numpy as np

from liveoct.model.description import ArraySpec, Axis, Description
from liveoct.model.errors import InputError
from liveoct.sdk.sources import SYNC

_STREAM_AXES = ("line", "sample", "depth", "bscan")
_NEVER_BY_LINE = ("pose", "photo")


class BadFrameError(InputError):
    """A source has given something other than what it describes."""


def with_axes_by_name(source: Description) -> Description:
    """Its arrays' axes that are the stream's own go by name, and so follow trimming, assembly and calibration."""
    names: dict[Axis | str, str] = {source.axis(name): name for name in _STREAM_AXES}
    specs = {}
    for name, spec in source.arrays.items():
        if spec.axes:
            axes = [names.get(axis, axis) for axis in spec.axes]
            # A recording may hold lines at a spacing of their own.
            if spec.axis_names[0] == "line" and not source.decoded:
                axes[0] = "line"
            spec = spec.model_copy(update={"axes": tuple(axes)})
        specs[name] = spec
    return source.changed(arrays=specs)


def is_channel(spec: ArraySpec) -> bool:
    """Whether it has a value for each sample of each line, as a detector's second channel has."""
    return spec.axes == ("line", "sample")


class SideArrays:
    """What one description of a source declares. Its axes go by name."""

    def __init__(self, source: Description, raw_name: str) -> None:
        self._source, self._raw_name = source, raw_name
        self._specs = {name: spec for name, spec in source.arrays.items() if name != raw_name}
        self._shapes: dict[str, tuple[int, ...]] = {}
        self._raw_shape: tuple[int, ...] = ()
        """The one for which `_shapes` hold."""
        self.channels = [name for name, spec in self._specs.items() if is_channel(spec)]

    def runs_along_lines(self, name: str, array: np.ndarray, lines: int) -> bool:
        """Where no axes are declared, a row for each line is all that there is to go by."""
        spec = self._specs.get(name)
        if spec is None:  # the raw array, or `sync`
            return True
        if spec.axes is None:
            return name not in _NEVER_BY_LINE and array.shape[:1] == (lines,)
        return spec.axes[:1] == ("line",)

    def check(self, arrays: Mapping[str, np.ndarray], where: str) -> None:
        """Any of them may be missing from a frame."""
        raw_shape = arrays[self._raw_name].shape
        if raw_shape != self._raw_shape:
            self._shapes, self._raw_shape = self._shapes_beside(raw_shape), raw_shape
        for name, array in arrays.items():
            if name not in self._specs and name not in (self._raw_name, SYNC):
                raise BadFrameError(f"{where} gives '{name}', which it hasn't declared; add it to Description.arrays")
            if array.dtype.kind not in "biufc":
                raise BadFrameError(f"{where}: '{name}' holds {array.dtype} values; give an array of numbers")
            shape = self._shapes.get(name, array.shape)
            if array.shape != shape:
                raise BadFrameError(
                    f"{where}: '{name}' is {array.shape}, but is described as {shape}; "
                    "correct the array, or its axes in Description.arrays"
                )

    def _shapes_beside(self, raw_shape: tuple[int, ...]) -> dict[str, tuple[int, ...]]:
        lines, samples = raw_shape
        stream = self._source.changed(lines=lines, samples=samples)
        shapes = {name: stream.complete(spec).shape for name, spec in self._specs.items() if spec.axes is not None}
        return {SYNC: (lines,), **shapes}
