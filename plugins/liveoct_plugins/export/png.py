"""The `png` sink."""

from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path
from typing import Annotated, Any, Literal

import numpy as np
from matplotlib.axes import Axes
from matplotlib.cm import ScalarMappable
from matplotlib.colors import ListedColormap, Normalize
from matplotlib.figure import Figure
from matplotlib.patches import Patch
from pydantic import Field

from liveoct import Axis, Description, Frame, InputError, RunError, sink
from liveoct_plugins.export.file_sink import FileSink
from liveoct_plugins.export.provenance import provenance
from liveoct_plugins.export.stamps import Stamp, by_key
from liveoct_plugins.imaging.line_states import is_unchecked
from liveoct_plugins.render import guidance, picture
from liveoct_plugins.render.blending import painted
from liveoct_plugins.render.colours import SURFACE_COLOUR
from liveoct_plugins.render.planes import Plane
from liveoct_plugins.render.scales import RGB, Scale
from liveoct_plugins.render.stream import Stream
from liveoct_plugins.render.view import View

_AXIS_NAMES = {"line": "position", "depth": "depth in air", "bscan": "B-scan"}
_PANE_INCHES = 7.0
_NAMED_SHARE = 0.04
_MAPS, _STAINS = ("en_face", "en_face_class"), ("spectral_cluster", "spectral_rgb", "spectral_metric")
_TAKEN = ("intensity", "surface", "line_state", "tissue_class", "attenuation_std", *picture.OVERLAYS, *_MAPS, *_STAINS)


@sink(takes=_TAKEN)
@dataclass(kw_only=True)
class Png(FileSink):
    """One frame, by default the middle one, and the map of its volume, with axes and colour bars."""

    frame: Annotated[int, Field(ge=0)] | None = None

    def __post_init__(self) -> None:
        super().__post_init__()
        self._chosen: tuple[Stream, Frame] | None = None
        self._last: Frame | None = None
        """Of the chosen frame's volume, for its maps."""

    def prepare(self, description: Description) -> None:
        if "intensity" not in description.arrays:
            raise InputError(f"{self.path} needs 'intensity', which nobody gives; add the reconstruct stage")
        self._stream = Stream(description)

    def write(self, frame: Frame) -> None:
        self._has_frames = True
        if "intensity" in frame and self._is_better(frame):
            self._chosen = (self._stream, frame)
        if self._chosen:
            stream, chosen = self._chosen
            has_map = any(name in frame for name in _MAPS)
            if has_map and stream is self._stream and frame.header.place.volume == chosen.header.place.volume:
                self._last = frame

    def _is_better(self, frame: Frame) -> bool:
        """Than the frame chosen so far."""
        if not self._chosen:
            return True
        if self.frame is not None:
            return frame.header.seq <= self.frame
        stream, chosen = self._chosen
        middle = (self._stream.description.frames or 0) // 2
        return frame.header.seq <= middle or stream.is_premature(chosen, View())

    def _finish(self) -> None:
        if not self._chosen or self.frame not in (None, self._chosen[1].header.seq):
            raise RunError(f"{self.path}: there is no frame {self.frame or 0} to draw; choose one that the source has")
        stream, frame = self._chosen
        figure = _figure(stream.description, frame, self._last or frame)
        self._stacker.describe(stream.description)  # the one that held for that frame
        record = provenance(self._stacker, [], **by_key([Stamp.of(frame.header)], shape=()))
        figure.savefig(self._draft, format="png", dpi=130, metadata={"liveoct": record})


def _figure(description: Description, frame: Frame, last: Frame) -> Figure:
    """Its colours are the console's. `last` has the maps."""
    stream, specs = Stream(description), description.arrays
    line, depth = specs["intensity"][0], specs["intensity"][1]
    is_checked = not is_unchecked(description, frame.header.place)
    overlays = [name for name in (picture.overlay_name(frame), *_STAINS) if name and name in frame and is_checked]
    maps = [stream.maps[name] for name in _MAPS if name in last and name in stream.maps]
    aspects = [picture.aspect(line, depth)] * (1 + len(overlays))
    aspects += [picture.aspect(plane.spec[1], plane.spec[0]) for plane in maps]
    figure, (bscan_pane, *panes) = _laid_out(aspects)

    _show(bscan_pane, "B-scan", painted(stream, frame, View(overlay="")), line, depth)
    _colour_bar(bscan_pane, stream.grey(frame, View()))
    if "surface" in frame:
        surface = depth.origin + depth.step * picture.as_real(frame["surface"])
        bscan_pane.plot(line.values(), surface, color=SURFACE_COLOUR, lw=0.8)
    _mark_blanks(bscan_pane, guidance.blanks_of(frame, description), line)
    if "tissue_class" in frame and specs["tissue_class"].class_names and is_checked:
        _ribbon(bscan_pane, stream, frame)
    for pane, name in zip(panes, overlays, strict=False):
        _draw_overlay(pane, stream, frame, stream.planes[name])
    for pane, plane in zip(panes[len(overlays) :], maps, strict=True):
        _draw_map(pane, stream, last, plane)

    title = f"{Path(description.source).name}, frame {frame.header.seq}"
    figure.suptitle(f"SIMULATED: {title}" if description.simulated else title, parse_math=False)
    notes = picture.notes_of(description, (name for name in (*overlays, "tissue_class") if name in specs))
    notes.append(picture.DISCLAIMER)
    figure.supxlabel(" · ".join(dict.fromkeys(notes)), fontsize=8, color="0.35", parse_math=False, wrap=True)
    return figure


def _laid_out(aspects: list[float]) -> tuple[Figure, list[Axes]]:
    """A pane for each width over height. Wide B-scans stand above each other, and others side by side."""
    shapes = np.clip(aspects, 0.4, 8)
    if shapes[0] > 1.5:
        figure = Figure((_PANE_INCHES * 1.5, sum(_PANE_INCHES * 1.25 / shapes + 0.9) + 0.6), layout="compressed")
        panes = figure.subplots(len(shapes), 1, squeeze=False, height_ratios=list(1 / shapes))
    else:
        # The map of a few B-scans is a long strip. It gets no more width, and the others don't shrink to its height.
        layout: Literal["constrained", "compressed"] = "constrained" if shapes.max() > 1.5 else "compressed"
        shapes = np.minimum(shapes, 1.5)
        figure = Figure((sum(_PANE_INCHES * 0.6 * shapes + 1.7), _PANE_INCHES * 0.6 + 1.6), layout=layout)
        panes = figure.subplots(1, len(shapes), squeeze=False, width_ratios=list(shapes))
    return figure, list(panes.ravel())


def _draw_overlay(pane: Axes, stream: Stream, frame: Frame, plane: Plane) -> None:
    assert stream.image
    view, label = View(overlay=plane.key), plane.spec.label or plane.key
    _show(pane, label[:1].upper() + label[1:], painted(stream, frame, view), stream.image[0], stream.image[1])
    scale = stream.scale(plane, frame, view)
    if scale.classes:
        classes = frame[plane.array]
        _key(pane, scale, np.unique(classes[classes >= 0]), loc="lower left")
    elif scale.unit != RGB:
        _colour_bar(pane, scale)


def _draw_map(pane: Axes, stream: Stream, frame: Frame, plane: Plane) -> None:
    scale = stream.scale(plane, frame, View())
    pixels = scale.coloured(plane.values(frame))
    # Between two classes, or two slices, lies no third.
    _show(pane, f"En face: {plane.spec.label}", pixels, plane.spec[1], plane.spec[0], interpolation="nearest")
    if stream.description.system.scan.slow_axis == "up":
        pane.invert_yaxis()
    if not scale.classes:
        _colour_bar(pane, scale)


def _show(pane: Axes, title: str, pixels: np.ndarray, x: Axis, y: Axis, interpolation: str = "antialiased") -> None:
    (left, right), (top, bottom) = x.edges(), y.edges()
    pane.imshow(pixels, extent=(left, right, bottom, top), aspect="auto", interpolation=interpolation)
    pane.set_box_aspect(1 / picture.aspect(x, y))
    pane.set_title(title, loc="left", fontsize=10, parse_math=False)
    pane.set_xlabel(f"{_AXIS_NAMES.get(x.name, 'x')} ({x.unit})")
    pane.set_ylabel(f"{_AXIS_NAMES.get(y.name, 'y')} ({y.unit})")


def _colour_bar(pane: Axes, scale: Scale) -> None:
    mappable = ScalarMappable(Normalize(scale.low, scale.high), ListedColormap(scale.colour_table()[1:] / 255))
    pane.figure.colorbar(mappable, ax=pane, aspect=25, pad=0.02).set_label(scale.unit, parse_math=False)


def _mark_blanks(pane: Axes, blanks: list[guidance.Blank], line: Axis) -> None:
    """A hatched band, as in the console, with the reason on each that is wide enough."""
    for first, stop, text in blanks:
        left, right = (line.origin + (index - 0.5) * line.step for index in (first, stop))
        pane.axvspan(left, right, 0.07, 0.1, facecolor="black", edgecolor="white", hatch="////", lw=0)
        if stop - first >= _NAMED_SHARE * line.size:
            place: dict[str, Any] = {"transform": pane.get_xaxis_transform(), "ha": "center"}
            pane.text((left + right) / 2, 0.115, text.partition(":")[0], color="white", fontsize=8, **place)


def _key(pane: Axes, scale: Scale, classes: Iterable[int], **options: Any) -> None:
    keys = {scale.classes[index]: Patch(color=scale.colours[index]) for index in classes}
    if keys:
        legend = pane.legend(keys.values(), keys, fontsize=8, title_fontsize=8, **options)
        for text in (legend.get_title(), *legend.get_texts()):
            text.set_parse_math(False)


def _ribbon(pane: Axes, stream: Stream, frame: Frame) -> None:
    """Each line's class along the bottom of the B-scan, with the key."""
    plane = stream.planes["tissue_class"]
    scale = stream.scale(plane, frame, View())
    strip = pane.inset_axes((0, 0, 1, 0.06), xticks=(), yticks=())
    strip.imshow(scale.coloured(plane.values(frame)[None]), aspect="auto", interpolation="nearest")
    _key(pane, scale, range(len(scale.classes)), title=plane.spec.label, loc=(0.01, 0.08))
