"""The `png` sink."""

from pathlib import Path
from typing import Annotated, Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.colors import LinearSegmentedColormap
from matplotlib.figure import Figure
from pydantic import Field

from liveoct import ArraySpec, Axis, Description, Frame, InputError, RunError, check_output, sink
from liveoct_plugins import picture
from liveoct_plugins.export.partial import whole_file

_COLOURS = LinearSegmentedColormap.from_list("liveoct", picture.COLOURS)
_AXIS_NAMES = {"line": "position", "depth": "depth in air", "bscan": "B-scan"}
_PANE_INCHES = 7.0


@sink(takes=("intensity", "surface", "attenuation", "attenuation_mean", "en_face"))
class Png:
    """One frame, by default the middle one, and the map of its volume, with axes and colour bars."""

    def __init__(
        self, *, path: Path, overwrite: bool = False, frame: Annotated[int, Field(ge=0)] | None = None
    ) -> None:
        self._path, self._overwrite, self._asked = check_output(path, overwrite), overwrite, frame
        self._chosen: tuple[Description, Frame] | None = None
        self._map: np.ndarray | None = None

    def prepare(self, description: Description) -> None:
        if "intensity" not in description.arrays:
            raise InputError(f"{self._path} needs 'intensity', which nobody gives; add the reconstruct stage")
        self._description = description

    def write(self, frame: Frame) -> None:
        wanted = (self._description.frames or 0) // 2 if self._asked is None else self._asked
        if "intensity" in frame and (frame.header.seq <= wanted or not self._chosen):
            self._chosen = (self._description, frame)
        if self._chosen and self._chosen[0] is self._description:
            in_same_volume = frame.header.place.volume == self._chosen[1].header.place.volume
            self._map = frame.arrays.get("en_face") if in_same_volume else self._map

    def close(self, complete: bool) -> None:
        if not complete:
            return
        if not self._chosen or self._asked not in (None, self._chosen[1].header.seq):
            raise RunError(
                f"{self._path}: there is no frame {self._asked or 0} to draw; choose one that the source has"
            )
        with whole_file(self._path, self._overwrite) as partial:
            _figure(*self._chosen, self._map).savefig(partial, format="png", dpi=130)


def _figure(description: Description, frame: Frame, en_face: np.ndarray | None) -> Figure:
    specs, overlay = description.arrays, picture.overlay_name(frame)
    show_map = en_face is not None and len(en_face) > 1
    aspects = [_aspect(specs["intensity"][0], specs["intensity"][1])] * (1 + bool(overlay))
    aspects += [_aspect(specs["en_face"][1], specs["en_face"][0])] if show_map else []
    shapes = np.clip(aspects, 0.4, 8)
    if shapes[0] > 1.5:
        figure = Figure((_PANE_INCHES * 1.5, sum(_PANE_INCHES * 1.25 / shapes + 0.9) + 0.6), layout="compressed")
        panes = figure.subplots(len(shapes), 1, squeeze=False, height_ratios=list(1 / shapes)).ravel()
    else:
        figure = Figure((sum(_PANE_INCHES * 0.6 * shapes + 1.7), _PANE_INCHES * 0.6 + 1.6), layout="compressed")
        panes = figure.subplots(1, len(shapes), squeeze=False, width_ratios=list(shapes)).ravel()

    grey_db = specs["intensity"].range or picture.grey_range_db(frame["intensity"]) or (0, 1)
    line, depth = specs["intensity"][0], specs["intensity"][1]
    _draw(panes[0], "B-scan", frame["intensity"].T, specs["intensity"], (line, depth), grey_db)
    if "surface" in frame:
        panes[0].plot(line.values(), depth.origin + depth.step * frame["surface"], color=picture.SURFACE_COLOUR, lw=0.8)
    if overlay:
        _draw(panes[1], None, frame["intensity"].T, specs["intensity"], (line, depth), grey_db)
        title = (specs[overlay].label or overlay).capitalize()
        _draw(panes[1], title, frame[overlay].T, specs[overlay], (line, depth), grey_db)
    if show_map and en_face is not None:
        spec = specs["en_face"]
        _draw(panes[-1], f"En face: {spec.label}", en_face, spec, (spec[1], spec[0]), grey_db)

    simulated = "SIMULATED: " * description.simulated
    figure.suptitle(f"{simulated}{Path(description.source).name}, frame {frame.header.seq}", parse_math=False)
    notes = [*(specs[overlay].notes if overlay else ()), picture.DISCLAIMER]
    figure.supxlabel(" · ".join(notes), fontsize=8, color="0.35", parse_math=False, wrap=True)
    return figure


def _aspect(x: Axis, y: Axis) -> float:
    """Width over height: true where both axes are in mm."""
    if x.unit == y.unit == "mm":
        return x.size * x.step / (y.size * y.step)
    return float(np.clip(x.size / y.size, 1, 4))


def _draw(
    pane: Axes,
    title: str | None,
    values: np.ndarray,
    spec: ArraySpec,
    axes: tuple[Axis, Axis],
    grey_db: tuple[float, float],
) -> None:
    """With no title, it is the backdrop of an overlay, and gets no colour bar."""
    (left, right), (top, bottom) = ((a.origin - a.step / 2, a.origin + (a.size - 0.5) * a.step) for a in axes)
    style: dict[str, Any] = {"cmap": _COLOURS, "interpolation": "nearest"}
    unit = spec.unit
    if unit == "counts^2":
        unit, values, style = "dB", picture.decibels(values), {"cmap": "gray", "clim": grey_db}
    elif unit == "1/mm":
        style["clim"] = picture.ATTENUATION_RANGE_PER_MM
    image = pane.imshow(values, extent=(left, right, bottom, top), aspect="auto", **style)
    pane.set_box_aspect(1 / _aspect(*axes))
    pane.set_facecolor("#1b212c")
    if title:
        pane.set_title(title, loc="left", fontsize=10, parse_math=False)
        pane.set_xlabel(f"{_AXIS_NAMES.get(axes[0].name, 'x')} ({axes[0].unit})")
        pane.set_ylabel(f"{_AXIS_NAMES.get(axes[1].name, 'y')} ({axes[1].unit})")
        pane.figure.colorbar(image, ax=pane, aspect=25, pad=0.02).set_label(unit, parse_math=False)
