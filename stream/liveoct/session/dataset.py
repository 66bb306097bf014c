"""Stacked results as an xarray `Dataset`. Importing this needs the `xarray` extra."""

from collections.abc import Mapping
from typing import Any

import numpy as np
import xarray

from liveoct.model.description import ArraySpec, Axis, Description
from liveoct.model.frame import Place

_STREAM_AXES = ("line", "depth", "sample", "bscan")
_POSITIONS = ArraySpec(axes=("line", Axis(name="xy", size=2, unit="")), unit="mm")


def as_dataset(
    description: Description, arrays: Mapping[str, np.ndarray], row_labels: Mapping[str, np.ndarray]
) -> xarray.Dataset:
    """`arrays` are the results, and what is known of each frame. `row_labels` are by the name of a first axis."""
    dimensions = _Dimensions(description, reserved={*arrays, *row_labels} - {*Place._fields})
    variables: dict[str, xarray.Variable] = {}
    coordinates: dict[str, xarray.Variable] = {}
    for name, array in arrays.items():
        if spec := description.arrays.get(name):
            names = [spec.per, *dimensions.of(name, spec, array.ndim - 1)]
            variables[name] = xarray.Variable(names, array, _attributes(spec))
            coordinates[spec.per] = xarray.Variable(spec.per, row_labels[spec.per])
        elif name == "line_positions_mm":
            names = ["frame", *dimensions.of(name, description.complete(_POSITIONS), 2)]
            coordinates[name] = xarray.Variable(names, array, _attributes(_POSITIONS))
        elif name.startswith("group_"):
            coordinates[name] = xarray.Variable("group", array)
        elif array.ndim == 1 and name != "seq":
            # A map has an axis `bscan` and one `volume` of its own.
            coordinates[f"frame_{name}" if name in Place._fields else name] = xarray.Variable("frame", array)
    coordinates["frame"] = xarray.Variable("frame", row_labels["frame"])
    facts = {"simulated": int(description.simulated), "uncorrected": ", ".join(description.uncorrected)}
    return xarray.Dataset(variables, coordinates | dimensions.coordinates, facts)


class _Dimensions:
    """In xarray, one name means one grid. So an axis with a grid of its own is named after its first array."""

    def __init__(self, description: Description, reserved: set[str]) -> None:
        self._stream_axes = {name: description.axis(name) for name in _STREAM_AXES}
        self._reserved = reserved
        self._names: dict[tuple[Axis, tuple[str, ...]], str] = {}
        """By an axis and its classes."""
        self.coordinates: dict[str, xarray.Variable] = {}

    def of(self, array_name: str, spec: ArraySpec, count: int) -> list[str]:
        """The names of the array's axes within one frame."""
        if spec.axes is None:
            return [f"{array_name}_axis_{index}" for index in range(count)]
        names: list[str] = []
        for index in range(count):
            axis = spec[index]
            classes = spec.class_names if axis.name == "class" else ()
            name = self._names.get((axis, classes))
            if name is None or name in names:
                name = self._add(array_name, axis, classes)
            names.append(name)
        return names

    def _add(self, array_name: str, axis: Axis, classes: tuple[str, ...]) -> str:
        name = axis.name
        if self._stream_axes.get(name, axis) != axis:
            name = f"{array_name}_{name}"
        while name in self.coordinates or name in self._reserved:
            name = f"{array_name}_{name}"
        if classes:
            self.coordinates[name] = xarray.Variable(name, list(classes))
        else:
            self.coordinates[name] = xarray.Variable(name, axis.values(), {"units": axis.unit})
        self._names.setdefault((axis, classes), name)
        return name


def _attributes(spec: ArraySpec) -> dict[str, Any]:
    """Under the names of the CF conventions, which xarray's plots and netCDF tools read."""
    texts = {"units": spec.unit, "long_name": spec.label, "comment": "; ".join(spec.notes)}
    attributes: dict[str, Any] = {key: text for key, text in texts.items() if text}
    if spec.class_names and "class" not in spec.axis_names:
        attributes["flag_values"] = list(range(len(spec.class_names)))
        attributes["flag_meanings"] = " ".join(name.replace(" ", "_") for name in spec.class_names)
    return attributes
