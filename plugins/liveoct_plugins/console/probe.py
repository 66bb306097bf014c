"""The numbers beside a picture. They come from the frame's own values, and not from the bytes that were drawn."""

import math
from collections.abc import Iterator
from typing import Any

import numpy as np

from liveoct import Axis, Frame
from liveoct_plugins.imaging.line_states import NAMES, is_unchecked
from liveoct_plugins.render import picture
from liveoct_plugins.render.planes import Plane, grid_of
from liveoct_plugins.render.scales import RGB, Scale
from liveoct_plugins.render.scene import Scene
from liveoct_plugins.render.view import View

MAX_TRACE_POINTS = 2048
UNKNOWN = "unknown"

Rows = list[tuple[str, str]]
Box = tuple[float, float, float, float]


class Probe:
    def __init__(self, scene: Scene, view: View) -> None:
        assert scene.stream.image
        self._scene, self._stream, self._view, self._frame = scene, scene.stream, view, scene.frame
        self._x, self._y = scene.stream.image[0], scene.stream.image[1]
        self._line = _pixel(self._x.size / 2 if view.line is None else view.line, self._x)

    def facts(self) -> dict[str, Any]:
        view = self._view
        return {
            "line": self._line,
            "reading": self._reading(),
            "traces": view.details and self._traces(),
            "point": view.point and self._point(*view.point),
            "caliper": view.caliper and self._caliper(view.caliper),
            "region": view.region and self._region(view.region),
            "region_box": view.region,
            "missing": [plane.label for plane in self._stream.overlays.values() if plane.array not in self._frame],
        }

    def _reading(self) -> dict[str, Any] | None:
        """The overlay's median along the cursor line, or its commonest class there."""
        scene, plane = self._scene, self._stream.overlay(self._view)
        if not plane or plane.spec.unit == RGB or is_unchecked(self._stream.description, self._frame.header.place):
            return None
        late = None if plane.array in scene.frame else scene.late.get(plane.array)
        frame = late.frame if late else scene.frame
        values = self._on_image(plane, frame)
        if values is None and plane.array in frame and frame[plane.array].size == 1:
            values = np.broadcast_to(plane.values(frame).reshape(1, 1), (self._x.size, 1))
        if values is None:
            return None
        scale = self._stream.scale(plane, frame, self._view)
        along_line = values[self._line]
        std = self._on_image(plane.uncertainty, frame) if plane.uncertainty else None
        if std is not None:
            along_line = along_line[std[self._line] < scale.fading().high]  # where it has a colour
        known = _known(along_line)
        if not known.size:
            return {"text": UNKNOWN, "share": None, "late": bool(late)}
        value = np.bincount(known.astype(int)).argmax() if scale.classes else scale.converted(np.median(known))
        return {"text": _text(scale, float(value)), "share": scale.share(float(value)), "late": bool(late)}

    def _traces(self) -> dict[str, Any]:
        frame, line, system = self._frame, self._line, self._stream.description.system
        traces: dict[str, Any] = {"ascan_db": _trace(picture.decibels(frame["intensity"][line]))}
        spectra = frame.arrays.get("spectra")
        if spectra is not None and len(spectra) == self._x.size:
            traces |= {"spectrum": _trace(spectra[line].astype(float)), "samples": spectra.shape[1]}
            if spectra.dtype.kind == "u":
                traces["full_scale"] = system.highest_count(spectra.dtype)
        if self._stream.spectra:
            traces["depth_spectrum"] = self._depth_spectrum(self._stream.spectra)
        return traces

    def _depth_spectrum(self, name: str) -> dict[str, Any]:
        """Under the pointer. One that comes late says which frame it is of."""
        spec, point = self._stream.description.arrays[name], self._view.point
        late = None if name in self._frame else self._scene.late.get(name)
        frame = late.frame if late else self._frame
        values = np.zeros(0)
        assert self._stream.image and spec.axes
        grid = grid_of(spec.model_copy(update={"axes": spec.axes[:2]}), spec.shape[:2], self._stream.image)
        if point and name in frame and grid and grid.depths is not None:
            cell = grid.lines[_pixel(point[0], self._x)], grid.depths[_pixel(point[1], self._y)]
            if min(cell) >= 0:
                values = picture.as_real(frame[name][cell])
        number = frame.header.seq if frame.header.position is None else frame.header.position
        return {"values": _trace(_known(values)), "axis": spec[2].model_dump(), "late_frame": late and number}

    def _point(self, across: float, down: float) -> Rows:
        line, depth = _pixel(across, self._x), _pixel(down, self._y)
        rows = [("line, depth", f"{line}, {depth} px")]
        states = self._frame.arrays.get("line_state", np.zeros(0))
        if states.shape == (self._x.size,):
            rows.append(("line state", NAMES[int(states[line])] if 0 <= states[line] < len(NAMES) else UNKNOWN))
        below_px = down - 0.5 - self._surface_px(across)
        if self._y.unit == "mm" and below_px >= 0:
            below_mm = below_px * self._y.step / self._stream.description.system.refractive_index
            rows.append(("below the surface", f"{below_mm:.3f} mm"))
        for label, scale, values, plane in self._all_values():
            std = self._on_image(plane.uncertainty, self._frame) if plane and plane.uncertainty else None
            value = float(scale.converted(values[line, depth]))
            rows.append((label, _text(scale, value, math.nan if std is None else float(std[line, depth]))))
        return rows

    def _caliper(self, ends: Box) -> Rows:
        """Light is slower in tissue, so each end's depth is shortened by the index of what lies above it."""
        x, y, system = self._x, self._y, self._stream.description.system
        across, deep = abs(ends[2] - ends[0]) * x.step, abs(ends[3] - ends[1]) * y.step

        def depth_mm(line: float, depth_px: float) -> float:
            above_px = min(depth_px, self._surface_px(line) + 0.5)
            return y.step * (above_px / system.medium_index + (depth_px - above_px) / system.refractive_index)

        rows: Rows = []
        if y.unit == "mm":
            has_surface = "surface" in self._frame
            deep = abs(depth_mm(*ends[2:]) - depth_mm(*ends[:2])) if has_surface else deep
            rows = [("index", f"{system.refractive_index:g} below the surface" if has_surface else "1, as in air")]
        lengths = [("length", math.hypot(across, deep), x.unit)] if x.unit == y.unit else []
        lengths += [("across", across, x.unit), ("in depth", deep, y.unit)]
        return [(name, f"{size:.{3 if unit == 'mm' else 0}f} {unit}") for name, size, unit in lengths] + rows

    def _region(self, corners: Box) -> Rows:
        first, last = sorted(_pixel(across, self._x) for across in corners[::2])
        top, bottom = sorted(_pixel(down, self._y) for down in corners[1::2])
        rows = [("lines", f"{first} to {last}")]
        for label, scale, values, _ in self._all_values():
            inside = values[first : last + 1, top : bottom + 1]
            known = _known(inside)
            if not known.size:
                rows.append((label, UNKNOWN))
            elif scale.classes:
                counts = [*np.bincount(known.astype(int), minlength=len(scale.classes)), inside.size - known.size]
                shares = zip((*scale.classes, UNKNOWN), counts, strict=True)
                rows.append((label, ", ".join(f"{name} {n / inside.size:.0%}" for name, n in shares if n)))
            else:
                mean = float(scale.converted(known.mean(dtype=np.float64)))
                text = _text(scale, mean, math.nan if scale.of_power else float(known.std(dtype=np.float64)))
                share = known.size / inside.size
                if share < 0.995:
                    text += f"\nof {share:.0%} of the pixels"
                rows.append((label, text))
        return rows

    def _all_values(self) -> Iterator[tuple[str, Scale, np.ndarray, Plane | None]]:
        stream, frame = self._stream, self._frame
        yield "intensity", stream.grey(frame, self._view), picture.as_real(frame["intensity"]), None
        planes = stream.overlays.values()
        shown_with_another = {plane.uncertainty.key for plane in planes if plane.uncertainty} | {"attenuation_noise"}
        for plane in planes:
            has_number = plane.key not in shown_with_another and plane.spec.unit != RGB
            values = self._on_image(plane, frame) if has_number else None
            if values is not None:
                yield plane.label, stream.scale(plane, frame, self._view), values, plane

    def _on_image(self, plane: Plane, frame: Frame) -> np.ndarray | None:
        """(line, depth), if the frame has it and it lies on the image."""
        grid = self._stream.grid(plane, frame) if plane.array in frame else None
        if not grid:
            return None
        return np.broadcast_to(grid.spread(plane.values(frame), np.nan), (self._x.size, self._y.size))

    def _surface_px(self, across: float) -> float:
        """Infinite in a line with no tissue."""
        surface = self._frame.arrays.get("surface", np.zeros(0))
        depth_px = float(surface[_pixel(across, self._x)]) if surface.shape == (self._x.size,) else math.nan
        return depth_px if depth_px >= 0 else math.inf


def _pixel(place: float, axis: Axis) -> int:
    return min(int(place), axis.size - 1)


def _known(values: np.ndarray) -> np.ndarray:
    return np.asarray(values[np.isfinite(values)])


def _text(scale: Scale, value: float, spread: float = math.nan) -> str:
    if not math.isfinite(value):
        return UNKNOWN
    if scale.classes:
        return scale.classes[int(value)]
    decimals = 2 - math.floor(math.log10(scale.high - scale.low) - 0.5)
    form = f".{max(decimals, 0)}f" if -3 <= decimals <= 6 else ".3g"
    numbers = f"{value:{form}} ± {spread:{form}}" if math.isfinite(spread) else f"{value:{form}}"
    unit = scale.unit.removeprefix("1") if scale.unit.startswith("1/") else scale.unit
    return f"{numbers} {unit}".strip()


def _trace(values: np.ndarray) -> list[float | None]:
    """A long one keeps the extremes of each stretch, since fringes would alias."""
    if len(values) > MAX_TRACE_POINTS:
        starts = np.linspace(0, len(values), MAX_TRACE_POINTS // 2, endpoint=False).astype(int)
        values = np.column_stack([extreme.reduceat(values, starts) for extreme in (np.minimum, np.maximum)]).ravel()
    return [float(f"{value:.5g}") if math.isfinite(value) else None for value in values.tolist()]
