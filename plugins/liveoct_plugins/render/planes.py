"""The arrays of a stream as things to show, and where each lies on the B-scan."""

from dataclasses import dataclass

import numpy as np

from liveoct import ArraySpec, Axis, Description, Frame
from liveoct_plugins.render import picture
from liveoct_plugins.render.scales import RGB, in_palette

OF_THE_IMAGE = ("intensity", "surface", "line_flags", "line_state")
_NOT_DRAWN = (*OF_THE_IMAGE, "spectra", "repeat_shift")
_MM_PER_UNIT = {"mm": 1.0, "um": 1e-3, "µm": 1e-3}


@dataclass(frozen=True, eq=False)
class Plane:
    """One array, or one class's part of an array that has a class axis."""

    key: str
    array: str
    spec: ArraySpec
    label: str
    index: int | None = None
    uncertainty: "Plane | None" = None

    @property
    def is_map(self) -> bool:
        return [axis.name for axis in self.spec.axes or () if isinstance(axis, Axis)] == ["bscan", "line"]

    def shape_in(self, frame: Frame) -> tuple[int, ...]:
        shape = frame[self.array].shape
        if self.spec.unit == RGB:
            return shape[:2]
        return shape if self.index is None else shape[:-1]

    def values(self, frame: Frame) -> np.ndarray:
        """As floats, with NaN for an unknown class."""
        array = frame[self.array] if self.index is None else frame[self.array][..., self.index]
        with np.errstate(over="ignore"):
            values = picture.as_real(array).astype(np.float32, copy=False)
        if self.spec.unit == RGB and values.ndim == 3:
            return in_palette(values)
        if names := self.spec.class_names:
            return np.where((values >= 0) & (values < len(names)), values, np.float32("nan"))
        return values


def is_spectra(spec: ArraySpec) -> bool:
    """Such an array is no overlay, but a trace under the pointer."""
    return [spec[index].name for index in range(len(spec.axes or ()))] == ["line", "depth", "wavelength"]


def planes_of(description: Description) -> dict[str, Plane]:
    """`X_std` is taken for the uncertainty of `X_mean`, or else of `X`."""
    planes: dict[str, Plane] = {}
    specs = {name: spec for name, spec in description.arrays.items() if name not in _NOT_DRAWN}
    for name, spec in specs.items():
        label = spec.label or name.replace("_", " ")
        if is_spectra(spec):
            continue
        if spec.axes and len(spec.axes) == 3 and (spec[2].name, spec[2].size) == ("colour", 3):
            spec = spec.model_copy(update={"axes": spec.axes[:2], "unit": RGB})
        if spec.axes and spec[-1].name == "class":
            part = spec.model_copy(update={"axes": spec.axes[:-1], "class_names": (), "range": spec.range or (0, 1)})
            for index, class_name in enumerate(spec.class_names[: spec[-1].size]):
                key = f"{name}:{class_name}"
                planes[key] = Plane(key, name, part, f"{label}: {class_name}", index)
            continue
        stem = name.removesuffix("_mean")
        std = specs.get(f"{stem}_std") if name != stem or f"{stem}_mean" not in specs else None
        uncertainty = Plane(f"{stem}_std", f"{stem}_std", std, "") if std and std.axes == spec.axes else None
        if name == "attenuation_mean":
            label += ", posterior mean"
        planes[name] = Plane(name, name, spec, label, uncertainty=uncertainty)
    return planes


@dataclass(frozen=True, eq=False)
class Grid:
    """For each line and each depth of the image, an array's index there, or -1 where it doesn't reach."""

    lines: np.ndarray
    depths: np.ndarray | None
    """None for an array with one value a line."""
    is_the_image: bool = False

    def spread(self, values: np.ndarray, outside: float) -> np.ndarray:
        """(line, depth), or (line, 1)."""
        if self.is_the_image:
            return values
        padded = np.pad(values.reshape(len(values), -1), (0, 1), constant_values=outside)
        return padded.take(self.lines, axis=0).take([0] if self.depths is None else self.depths, axis=1)


def grid_of(spec: ArraySpec, shape: tuple[int, ...], image: ArraySpec) -> Grid | None:
    """None where that can't be known. An array with no declared axes must have the image's size."""
    if spec.axes is None:
        own = [image[index] for index in range(len(shape))] if shape in (image.shape[:1], image.shape) else []
    else:
        own = [spec[index] for index in range(len(spec.axes))]
    if [axis.name for axis in own] not in (["line"], ["line", "depth"]):
        return None
    indices = [_indices(axis, image[number]) for number, axis in enumerate(own)]
    lines, *depths = indices
    if lines is None or any(one is None for one in indices):
        return None
    return Grid(lines, depths[0] if depths else None, tuple(own) == image.axes)


def _indices(own: Axis, image: Axis) -> np.ndarray | None:
    if own.unit == image.unit:
        places = image.values()
    elif own.unit == "px":
        places = np.arange(image.size, dtype=float)
    elif own.unit in _MM_PER_UNIT and image.unit == "mm":
        places = image.values() / _MM_PER_UNIT[own.unit]
    else:
        return None
    if not own.step:
        return None
    indices = np.floor((places - own.origin) / own.step + 0.5)
    return np.where((indices >= 0) & (indices < own.size), indices, -1).astype(np.intp)
