"""The `png` sink."""

from collections.abc import Iterable
from pathlib import Path
from typing import Annotated, Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.cm import ScalarMappable
from matplotlib.colors import LinearSegmentedColormap, ListedColormap, Normalize
from matplotlib.figure import Figure
from matplotlib.patches import Patch
from pydantic import Field

from liveoct import ArraySpec, Axis, Description, Draft, Event, Frame, InputError, RunError, disk_errors, sink
from liveoct_plugins.imaging.line_states import is_unchecked
from liveoct_plugins.render import guidance, picture
from liveoct_plugins.render.blending import painted
from liveoct_plugins.render.stream import Stream
from liveoct_plugins.render.view import View

_COLOURS = LinearSegmentedColormap.from_list("liveoct", picture.COLOURS)
_AXIS_NAMES = {"line": "position", "depth": "depth in air", "bscan": "B-scan"}
_PANE_INCHES = 7.0
_NAMED_SHARE = 0.04
_MAPS, _STAINS = ("en_face", "en_face_class"), ("spectral_cluster", "spectral_rgb", "spectral_metric")


@sink(takes=("intensity", "surface", "line_state", "tissue_class", *picture.OVERLAYS, *_MAPS, *_STAINS))
class Png:
    """One frame, by default the middle one, and the map of its volume, with axes and colour bars."""

    def __init__(
        self, *, path: Path, overwrite: bool = False, frame: Annotated[int, Field(ge=0)] | None = None
    ) -> None:
        self._path, self._draft, self._asked = path, Draft(path, overwrite), frame
        self._chosen: tuple[Description, Frame] | None = None
        self._last: Frame | None = None
        """Of the chosen frame's volume, for its maps."""

    def prepare(self, description: Description) -> None:
        if "intensity" not in description.arrays:
            raise InputError(f"{self._path} needs 'intensity', which nobody gives; add the reconstruct stage")
        self._description = description

    def write(self, frame: Frame) -> None:
        wanted = (self._description.frames or 0) // 2 if self._asked is None else self._asked
        # A first repeat has no overlay, so the next takes its place, unless that very frame was asked for.
        is_wanting = not self._chosen or (
            self._asked is None and is_unchecked(self._chosen[0], self._chosen[1].header.place)
        )
        if "intensity" in frame and (frame.header.seq <= wanted or is_wanting):
            self._chosen = (self._description, frame)
        if self._chosen and self._chosen[0] is self._description:
            in_same_volume = frame.header.place.volume == self._chosen[1].header.place.volume
            self._last = frame if in_same_volume else self._last

    def on_event(self, event: Event) -> None:
        if event.is_failure_of_the_source:
            self._draft.spare_older_file()

    def close(self, complete: bool) -> None:
        with self._draft, disk_errors(self._path):
            if complete:
                self._draw()
                self._draft.commit()

    def _draw(self) -> None:
        if not self._chosen or self._asked not in (None, self._chosen[1].header.seq):
            raise RunError(
                f"{self._path}: there is no frame {self._asked or 0} to draw; choose one that the source has"
            )
        description, frame = self._chosen
        figure = _figure(description, _magnitudes(frame), _magnitudes(self._last or frame))
        figure.savefig(self._draft.path, format="png", dpi=130)


def _magnitudes(frame: Frame) -> Frame:
    return Frame(frame.header, {name: picture.as_real(array) for name, array in frame.arrays.items()})


def _figure(description: Description, frame: Frame, last: Frame) -> Figure:
    specs, overlay = description.arrays, picture.overlay_name(frame)
    is_checked = not is_unchecked(description, frame.header.place)
    overlays = [name for name in (overlay, *_STAINS) if name and name in frame and is_checked]
    maps = [name for name in _MAPS if name in last and len(last[name]) > 1]
    aspects = [picture.aspect(specs["intensity"][0], specs["intensity"][1])] * (1 + len(overlays))
    aspects += [picture.aspect(specs[name][1], specs[name][0]) for name in maps]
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
    for pane, name in zip(panes[1:], overlays, strict=False):
        spec, label = specs[name], specs[name].label or name
        _draw(pane, None, frame["intensity"].T, specs["intensity"], (line, depth), grey_db)
        if spec.tints:
            _stain(pane, label[:1].upper() + label[1:], frame, name, description, grey_db)
        else:
            _draw(pane, label.capitalize(), frame[name].T, spec, (line, depth), grey_db)
    _mark_blanks(panes[0], guidance.blanks_of(frame, description), line)
    if "tissue_class" in frame and specs["tissue_class"].class_names and is_checked:
        _ribbon(panes[0], frame["tissue_class"], specs["tissue_class"])
    for pane, name in zip(panes[1 + len(overlays) :], maps, strict=True):
        spec = specs[name]
        _draw(pane, f"En face: {spec.label}", last[name], spec, (spec[1], spec[0]), grey_db)

    simulated = "SIMULATED: " * description.simulated
    figure.suptitle(f"{simulated}{Path(description.source).name}, frame {frame.header.seq}", parse_math=False)
    notes = picture.notes_of(description, (name for name in (*overlays, "tissue_class") if name in specs))
    notes.append(picture.DISCLAIMER)
    figure.supxlabel(" · ".join(dict.fromkeys(notes)), fontsize=8, color="0.35", parse_math=False, wrap=True)
    return figure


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
    elif spec.class_names:
        values, style = np.ma.masked_less(values, 0), _class_style(spec)
    elif unit == "1/mm":
        style["clim"] = picture.ATTENUATION_RANGE_PER_MM
    image = pane.imshow(values, extent=(left, right, bottom, top), aspect="auto", **style)
    pane.set_box_aspect(1 / picture.aspect(*axes))
    pane.set_facecolor("#1b212c")
    if title:
        _name(pane, title, axes)
    if title and not spec.class_names:
        pane.figure.colorbar(image, ax=pane, aspect=25, pad=0.02).set_label(unit, parse_math=False)


def _mark_blanks(pane: Axes, blanks: list[guidance.Blank], line: Axis) -> None:
    """A hatched band, as in the console, with the reason on each that is wide enough."""
    for first, stop, text in blanks:
        left, right = (line.origin + (index - 0.5) * line.step for index in (first, stop))
        pane.axvspan(left, right, 0.07, 0.1, facecolor="black", edgecolor="white", hatch="////", lw=0)
        if stop - first >= _NAMED_SHARE * line.size:
            place: dict[str, Any] = {"transform": pane.get_xaxis_transform(), "ha": "center"}
            pane.text((left + right) / 2, 0.115, text.partition(":")[0], color="white", fontsize=8, **place)


def _name(pane: Axes, title: str, axes: tuple[Axis, Axis]) -> None:
    pane.set_title(title, loc="left", fontsize=10, parse_math=False)
    pane.set_xlabel(f"{_AXIS_NAMES.get(axes[0].name, 'x')} ({axes[0].unit})")
    pane.set_ylabel(f"{_AXIS_NAMES.get(axes[1].name, 'y')} ({axes[1].unit})")


def _stain(
    pane: Axes, title: str, frame: Frame, name: str, description: Description, grey_db: tuple[float, float]
) -> None:
    """In place of the grey image that the pane has."""
    spec, image = description.arrays[name], description.arrays["intensity"]
    pane.images[0].set_data(painted(Stream(description), frame, View(overlay=name, ranges={"intensity": grey_db})))
    _name(pane, title, (image[0], image[1]))
    if spec.class_names:
        _key(pane, spec, np.unique(frame[name][frame[name] >= 0]), loc="lower left")
    elif frame[name].ndim == 2:
        scale = ScalarMappable(Normalize(*spec.range or (0, 1)), LinearSegmentedColormap.from_list("", picture.HUES))
        pane.figure.colorbar(scale, ax=pane, aspect=25, pad=0.02).set_label(spec.unit, parse_math=False)


def _key(pane: Axes, spec: ArraySpec, classes: Iterable[int], **options: Any) -> None:
    colours = picture.class_colours(len(spec.class_names))
    keys = {spec.class_names[index]: Patch(color=colours[index]) for index in classes}
    if keys:
        legend = pane.legend(keys.values(), keys, fontsize=8, title_fontsize=8, **options)
        for text in (legend.get_title(), *legend.get_texts()):
            text.set_parse_math(False)


def _ribbon(pane: Axes, classes: np.ndarray, spec: ArraySpec) -> None:
    """Each line's class along the bottom of the B-scan, with the key."""
    strip, style = pane.inset_axes((0, 0, 1, 0.06), xticks=(), yticks=()), _class_style(spec)
    strip.imshow(np.ma.masked_less(classes[None], 0), aspect="auto", **style)
    strip.set_facecolor("#1b212c")
    _key(pane, spec, range(len(spec.class_names)), title=spec.label, loc=(0.01, 0.08))


def _class_style(spec: ArraySpec) -> dict[str, Any]:
    colours = picture.class_colours(len(spec.class_names))
    return {"cmap": ListedColormap(colours), "clim": (-0.5, len(colours) - 0.5), "interpolation": "nearest"}
