"""A scene as a page needs it: a JSON head, then a byte for each pixel of each layer, row by row."""

import math
from collections.abc import Callable
from typing import Any

import numpy as np

from liveoct import UNCORRECTED, Axis, Event, Frame, LineFlag
from liveoct_plugins.imaging.line_states import State, is_unchecked
from liveoct_plugins.render import guidance, shown
from liveoct_plugins.render.colours import SURFACE_COLOUR
from liveoct_plugins.render.planes import OF_THE_IMAGE, Plane
from liveoct_plugins.render.scales import Scale
from liveoct_plugins.render.scene import Result, Scene
from liveoct_plugins.render.view import View

MAX_LINES = 2048
MAX_SIDE_PIXELS = 1024
"""Along each axis of an array that has no place on the B-scan."""
BAND_SHARE = 0.1
"""Of the depth range: a value that holds for a whole line is drawn this far below the surface, or else the top."""
ZERO_DELAY_SHARE = 0.02
"""A surface near the top, in this share of the lines, means that tissue may be folding over."""


class Painting:
    """An overlay is painted with its own frame's image and in the same message, so it can't land on another.

    `clock` turns this machine's monotonic nanoseconds into the page's milliseconds.
    """

    def __init__(self, scene: Scene, view: View, clock: Callable[[int], float]) -> None:
        self._scene, self._stream, self._view, self._clock = scene, scene.stream, view, clock
        self._layers: dict[str, dict[str, Any]] = {}
        self._drawn: shown.Drawn = {}
        self._late: Frame | None = None
        self.pixels: list[np.ndarray] = []
        stream, frame, description = scene.stream, scene.frame, scene.stream.description
        overlay, chosen_map = stream.overlay(view), stream.map(view)
        unchecked = is_unchecked(description, frame.header.place)
        painted = overlay if view.overlay_on and not unchecked else None
        blanks, specs = guidance.blanks_of(frame, description), description.arrays
        self.head: dict[str, Any] = {
            **self._identity(frame),
            "config_version": frame.header.config_version,
            "origin": description.origin,
            "source": description.source,
            "bscans": description.system.scan.frames_per_volume,
            "repeats": description.system.scan.repeats,
            "frame_period_ms": 1000 * (description.frame_period_s or 0),
            "choices": {
                "overlays": [(key, plane.label) for key, plane in stream.overlays.items()],
                "maps": [(key, plane.label) for key, plane in stream.maps.items()],
                "arrays": list(description.arrays),
            },
            "overlay": overlay and overlay.key,
            "surface": self._bscan("", frame, painted),
            "surface_colour": SURFACE_COLOUR,
            "side": painted and "overlay" not in self._layers and self._side(painted),
            "map": chosen_map and self._map(chosen_map),
            "layers": self._layers,
            "blanks": blanks,
            "advice": guidance.advice_of(blanks, description.lines),
            "gauge": guidance.gauge_of(frame, description),
            "unchecked": unchecked,
            "uncorrected": [note for spec in specs.values() for note in spec.notes if note.startswith(UNCORRECTED)],
            "unseen": specs["line_state"].notes if "line_state" in specs else (),
            "warnings": _warnings(frame),
            "recorded_alarms": description.shown_alarms or (),
        }

    def as_event(self, alarms: list[str]) -> Event:
        """For the recording."""
        return shown.as_event(self._scene.frame, self._stream.description, self._drawn, self._late, alarms)

    def _identity(self, frame: Frame) -> dict[str, Any]:
        header = frame.header
        return {
            "seq": header.seq,
            "frame": header.seq if header.position is None else header.position,
            "place": header.place._asdict(),
            "utc_ms": header.utc_ns // 1_000_000,
            "acquired_at_ms": self._clock(header.monotonic_ns),
        }

    def _bscan(self, prefix: str, frame: Frame, plane: Plane | None) -> list[float]:
        """Adds the image, and the plane if it lies on it. Returns the surface, with -1 for none."""
        stream, image = self._stream, self._stream.image
        if not image or "intensity" not in frame:
            return []
        step = math.ceil(image.shape[0] / MAX_LINES)
        axes = (image[0], image[1])
        grey = stream.grey(frame, self._view)
        layer = grey.layer(frame["intensity"][::step], step)
        self._add(f"{prefix}image", layer.codes.T, axes, grey)
        specs = stream.description.arrays
        drawn: shown.Drawn = {name: (specs[name], frame[name]) for name in OF_THE_IMAGE if name in frame}
        drawn["intensity"] = (image, layer)
        surface = frame.arrays.get("surface", np.zeros(0))
        surface = surface if surface.shape == image.shape[:1] else np.full(image.shape[0], np.nan)
        surface = np.where((surface >= 0) & (surface < image.shape[1]), surface, -1)[::step]
        if plane and plane.array in frame:
            drawn |= self._overlay(prefix, frame, plane, surface, step)
        in_recording = shown.LATE if prefix else ""
        self._drawn |= {in_recording + name: item for name, item in drawn.items()}
        return np.round(surface, 1).tolist()  # type: ignore[no-any-return]

    def _overlay(self, prefix: str, frame: Frame, plane: Plane, surface: np.ndarray, step: int) -> shown.Drawn:
        """Adds the plane and the uncertainty that fades it, at every `step`th line, if it lies on the image."""
        image, grid = self._stream.image, self._stream.grid(plane, frame)
        if not (image and grid):
            return {}
        scale = self._stream.scale(plane, frame, self._view)
        parts = [("overlay", plane, scale)]
        std = plane.uncertainty
        if std and std.array in frame and frame[std.array].shape == frame[plane.array].shape:
            parts.append(("fade", std, scale.fading()))
        axes = (image[0], image[1])
        own_step = step if grid.is_the_image else 1
        drawn: shown.Drawn = {}
        for role, part, own_scale in parts:
            values = part.values(frame)
            layer = own_scale.layer(values[::own_step], own_step)
            codes = grid.spread(layer.codes, 0)[:: step // own_step]
            if grid.depths is None:
                codes = _band(codes, surface, image.shape[1])
            if role == "overlay":
                top, end = _depths_with_values(codes)
            self._add(prefix + role, codes[:, top:end].T, axes, own_scale, part, top)
            own = {"axes": part.spec.axes or axes[: values.ndim], "class_names": own_scale.classes}
            drawn[part.key] = (part.spec.model_copy(update=own), layer)
        return drawn

    def _side(self, plane: Plane) -> dict[str, Any] | None:
        """A pane of its own: for a result that comes late, or that has no place on the B-scan."""
        scene = self._scene
        result = Result(scene.frame, 0) if plane.array in scene.frame else scene.late.get(plane.array)
        if not result:
            return None
        frame, surface = result.frame, []
        if self._stream.grid(plane, frame):
            surface, self._late = self._bscan("side_", frame, plane), frame
        elif frame[plane.array].size:
            values = plane.values(frame)
            table = values.reshape(len(values) if values.ndim else 1, -1)
            steps = [math.ceil(size / MAX_SIDE_PIXELS) for size in table.shape]
            scale = self._stream.scale(plane, frame, self._view)
            x, y = (Axis(name="index", size=size) for size in table.shape)
            self._add("side_overlay", scale.layer(table[:: steps[0], :: steps[1]]).codes.T, (x, y), scale, plane)
        timing = {"delay_ms": result.delay_ms, "frames_between": self._frames_between(plane.spec.per)}
        return self._identity(frame) | timing | {"surface": surface}

    def _frames_between(self, per: str) -> int:
        """So many frames rightly go by with no new result."""
        scan = self._stream.description.system.scan
        return {"frame": 1, "group": scan.repeats, "volume": scan.repeats * scan.frames_per_volume}[per] - 1

    def _map(self, plane: Plane) -> dict[str, Any]:
        """Rows that this sweep has yet to reach are the last one's. Those that it has missed stay empty."""
        states = self._scene.maps.get(plane.array)
        if not states:
            return {"key": plane.key}
        *earlier, (frame, delay_ms) = states
        values, place, spec = plane.values(frame), frame.header.place, plane.spec
        has_previous = bool(earlier) and earlier[0].frame.header.place.volume == place.volume - 1
        ahead = (0, 0)
        if has_previous:
            ahead = _rows_ahead(values, place.bscan)
            values = values.copy()
            values[slice(*ahead)] = plane.values(earlier[0].frame)[slice(*ahead)]
        step = math.ceil(spec.shape[1] / MAX_LINES)
        scale = self._stream.scale(plane, frame, self._view)
        layer = scale.layer(values[:, ::step], step)
        self._add("map", layer.codes, (spec[1], spec[0]), scale, plane)
        own = layer.codes.copy()
        own[slice(*ahead)] = 0  # a replay finds the previous sweep for itself, and so marks it
        self._drawn[plane.key] = (spec, layer._replace(codes=own))
        # A map grows with each frame or, if it is of results by group, with each of those.
        timing = {"delay_ms": delay_ms, "frames_between": self._frames_between("group" if spec.sparse else "frame")}
        rows = {"previous_rows": has_previous and ahead, "slow_axis": self._stream.description.system.scan.slow_axis}
        return self._identity(frame) | timing | rows | {"key": plane.key}

    def _add(
        self,
        role: str,
        codes: np.ndarray,
        axes: tuple[Axis, Axis],
        scale: Scale,
        plane: Plane | None = None,
        top: int = 0,
    ) -> None:
        self.pixels.append(np.ascontiguousarray(codes))
        rows, columns = codes.shape
        x, y = axes
        facts = {"rows": rows, "columns": columns, "x": x.model_dump(), "y": y.model_dump()}
        if plane:
            facts |= {"label": plane.label, "notes": plane.spec.notes}
        self._layers[role] = facts | {"top": top, "scale": scale.facts()}


def _depths_with_values(codes: np.ndarray) -> tuple[int, int]:
    """The first, and the one after the last. Most depths are air or noise, and have no value to send."""
    depths = np.flatnonzero(codes.max(axis=0))
    return (int(depths[0]), int(depths[-1]) + 1) if depths.size else (0, 0)


def _rows_ahead(values: np.ndarray, bscan: int) -> tuple[int, int]:
    """The rows of a map that its sweep has yet to reach: the first, and the one after the last."""
    # After a step back in a replay, this sweep has rows beyond the current one too.
    reached = [bscan, *np.flatnonzero(np.isfinite(values).any(axis=1)).tolist()]
    runs_back = max(reached) == len(values) - 1 and min(reached) == bscan
    return (0, bscan) if runs_back else (max(reached) + 1, len(values))


def _band(codes: np.ndarray, surface: np.ndarray, depths: int) -> np.ndarray:
    """(line, depth), from (line, 1). A line with no surface gets a thinner band, at the top."""
    top = np.maximum(surface, 0).astype(np.int32)[:, None]
    height = math.ceil(BAND_SHARE * depths)
    bottom = top + np.where(surface < 0, height // 3 + 1, height).astype(np.int32)[:, None]
    depth = np.arange(depths, dtype=np.int32)
    return np.asarray(codes * ((depth >= top) & (depth < bottom)))


def _warnings(frame: Frame) -> dict[str, int]:
    """The number of lines that each concerns."""
    flags = frame.arrays.get("line_flags", frame.header.line_flags)  # of images, only the source gives them
    flags = np.zeros(0, np.uint8) if flags is None else flags.astype(np.uint8)
    surface = frame.arrays.get("surface", np.zeros(0))
    dark = np.count_nonzero(flags & (LineFlag.NO_SIGNAL | LineFlag.NOT_FINITE))
    saturated = np.count_nonzero(flags & LineFlag.SATURATED)
    touching = np.count_nonzero((surface < guidance.CLOSE_PX) | (frame.arrays.get("line_state") == State.FOLDED.value))
    return {
        "saturated": int(saturated),
        "no_signal": int(dark if np.isfinite(surface).any() else max(surface.size - saturated, dark)),
        "zero_delay": int(touching) if touching >= ZERO_DELAY_SHARE * surface.size else 0,
    }
