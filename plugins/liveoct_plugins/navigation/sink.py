"""The `igtl` sink."""

import logging
import time
from dataclasses import dataclass
from functools import cache, partial
from typing import Annotated, Any

import numpy as np
from pydantic import Field

from liveoct import Description, Frame, InputError, empty, sink, stale_after_ms
from liveoct_plugins.imaging.geometry import DepthsIn, spacing_mm, z_per_bscan
from liveoct_plugins.navigation.messages import MAX_SIZE, image_message
from liveoct_plugins.navigation.server import Server
from liveoct_plugins.render import picture
from liveoct_plugins.render.stream import Stream
from liveoct_plugins.render.view import View

log = logging.getLogger("liveoct")

MAX_VOLUME_BYTES = 1_000_000_000
Row = tuple[float, float, float, float]


@sink(takes="results", link="newest", lingers=True)
@dataclass(kw_only=True)
class OpenIgtLink:
    """Serves B-scans in dB, their overlay, the map and each finished volume. What goes stale is replaced by NaN."""

    host: Annotated[str, Field(description="Any but loopback is open to all, with no password.")] = "127.0.0.1"
    port: Annotated[int, Field(ge=0, le=65_535)] = 18_944
    overlay: Annotated[str | None, Field(description="An array, or empty for none. Default: as in the console.")] = None
    map: str | None = None
    volumes: bool = True
    depths_in: DepthsIn = "air"
    pose: Annotated[tuple[Row, Row, Row], Field(description="From the probe's x, y and z to RAS, in mm.")] = (
        (-1, 0, 0, 0),  # as the files lie, which are in LPS
        (0, -1, 0, 0),
        (0, 0, 1, 0),
    )

    def __post_init__(self) -> None:
        self._pose = np.vstack([self.pose, (0, 0, 0, 1)])
        if not np.allclose(self._pose[:3, :3] @ self._pose[:3, :3].T, np.eye(3), atol=1e-3):
            raise InputError("pose would stretch the image; give three rows of a rotation, each with its shift in mm")
        if np.linalg.det(self._pose) < 0:
            raise InputError("pose would mirror the image; give a rotation, and the scan's way as slow_axis in [scan]")
        self._server: Server | None = None
        self._sent: dict[str, tuple[tuple[int, ...], np.ndarray]] = {}
        self._acquired_ns, self._is_replay = 0, False

    def prepare(self, description: Description) -> None:
        self._stream, self._view = Stream(description), View(overlay=self.overlay, map=self.map)
        line_mm, depth_mm, bscan_mm = spacing_mm(description, self.depths_in)
        bscans = description.system.scan.frames_per_volume
        if not (self._stream.image and line_mm and depth_mm and (bscan_mm or bscans == 1)):
            raise InputError(
                "OpenIGTLink needs an image in mm; give line_pitch_um, depth_pitch_um or the wavelengths, "
                "and for a volume, which can't be radial or a cross, frame_pitch_um"
            )
        if max(self._stream.image.shape) > MAX_SIZE:
            raise InputError(f"OpenIGTLink takes {MAX_SIZE:,} lines or depths at most")
        for key, asked, known in (
            ("overlay", self.overlay, self._stream.overlays),
            ("map", self.map, self._stream.maps),
        ):
            if asked and asked not in known and not self._server:
                raise InputError(f"{key} is '{asked}'; choose from {', '.join(known) or 'none'}")
        self._shape = (bscans, *self._stream.image.shape[::-1])
        if self.volumes and 8 * np.prod(self._shape) > MAX_VOLUME_BYTES:
            raise InputError(f"a volume of {self._shape} is too large to send; set volumes = false")
        self._prefix = _prefix_of(description)
        self._to_world = self._pose @ np.diag([line_mm, depth_mm, bscan_mm or line_mm, 1])
        self._z_per_bscan = z_per_bscan(description)
        self._lowest_z = min(0, (bscans - 1) * self._z_per_bscan)
        self._volume_to_world = self._from_slice(self._lowest_z)
        self._volume: dict[str, np.ndarray] = {}
        self._volume_of: Frame | None = None
        self._premature: Frame | None = None
        if not self._server:
            self._server = Server(self.host, self.port)
            log.info("OpenIGTLink: %s:%d", self.host, self._server.port)

    def write(self, frame: Frame) -> None:
        """A repeat that has no overlay yet is sent only if no other frame follows."""
        self._premature = frame if self._stream.is_premature(frame, self._view) else None
        if not self._premature:
            self._serve(frame)

    def _serve(self, frame: Frame) -> None:
        assert self._server
        self._acquired_ns = frame.header.monotonic_ns
        if not self._server.clients or "intensity" not in frame or self._is_stale():
            return
        stream, bscan, utc_ns = self._stream, frame.header.place.bscan, frame.header.utc_ns
        planes = {"bscan": picture.decibels(frame["intensity"].T, out=empty(self._shape[1:]))}
        if overlay := stream.overlay(self._view):
            grid = stream.grid(overlay, frame) if overlay.array in frame and frame is not self._premature else None
            values = grid.spread(overlay.values(frame), np.nan).T if grid else np.float32("nan")
            planes["overlay"] = _filled(self._shape[1:], values)
        here = self._from_slice(bscan * self._z_per_bscan)
        for kind, plane in planes.items():
            self._offer(kind, plane[None], here, utc_ns)
        current = set(planes)
        chosen_map = stream.map(self._view)
        if chosen_map and chosen_map.array in frame:
            self._offer("map", chosen_map.values(frame)[:: self._z_per_bscan, None], self._volume_to_world, utc_ns)
            current.add("map")
        for kind in self._sent.keys() - current:
            self._blank(kind)
        if self.volumes and self._shape[0] > 1:
            self._gather(frame, planes)
            if stream.description.system.scan.ends_volume(frame.header.place):
                self._send_volume()

    def on_status(self, status: dict[str, Any]) -> dict[str, Any]:
        self._is_replay = bool(status.get("replay"))
        if self._premature and picture.has_stopped(status):
            self._serve(self._premature)
            self._premature = None
        if self._is_stale():
            self._blank_all()
        return {"igtl_port": self._server.port, "igtl_clients": len(self._server.clients)} if self._server else {}

    def close(self, complete: bool) -> None:
        if self._server:
            if not self._is_replay:
                self._blank_all()
            self._server.close()

    def _from_slice(self, z: int) -> np.ndarray:
        """To the world, from the indices of an image that begins so many slices from B-scan 0."""
        return np.asarray(self._to_world @ np.array([(1, 0, 0, 0), (0, 1, 0, 0), (0, 0, 1, z), (0, 0, 0, 1)]))

    def _is_stale(self) -> bool:
        """A replay may be paused, and its name says what it is."""
        age_ms = (time.perf_counter_ns() - self._acquired_ns) / 1e6
        return not self._is_replay and age_ms > stale_after_ms(self._stream.description.frame_period_s)

    def _gather(self, frame: Frame, planes: dict[str, np.ndarray]) -> None:
        """Each volume starts empty, so that a B-scan which didn't come is NaN, and not the last sweep's."""
        if self._volume_of and self._volume_of.header.place.volume != frame.header.place.volume:
            self._send_volume()
        self._volume_of = Frame(frame.header, {})
        for kind, plane in planes.items():
            if kind not in self._volume:
                self._volume[kind] = _filled(self._shape, np.nan)
            self._volume[kind][frame.header.place.bscan * self._z_per_bscan - self._lowest_z] = plane

    def _send_volume(self) -> None:
        assert self._volume_of
        for kind, voxels in self._volume.items():
            name = "volume" if kind == "bscan" else "overlay_3d"
            self._send(name, voxels, self._volume_to_world, self._volume_of.header.utc_ns)
        self._volume, self._volume_of = {}, None

    def _offer(self, kind: str, voxels: np.ndarray, to_world: np.ndarray, utc_ns: int) -> None:
        self._sent[kind] = (voxels.shape, to_world)
        self._send(kind, voxels, to_world, utc_ns)

    def _blank_all(self) -> None:
        for kind in list(self._sent):
            self._blank(kind)

    def _blank(self, kind: str) -> None:
        shape, to_world = self._sent.pop(kind)
        self._send(kind, _filled(shape, np.nan), to_world, time.time_ns())

    def _send(self, kind: str, voxels: np.ndarray, to_world: np.ndarray, utc_ns: int) -> None:
        assert self._server
        self._server.offer(kind, cache(partial(image_message, f"{self._prefix}_{kind}", voxels, to_world, utc_ns)))


def _prefix_of(description: Description) -> str:
    """Of the messages' names, so that nobody takes a replay or a simulation for the patient."""
    if description.simulated:
        return "SIM"
    return "OCT" if description.live else "REPLAY"


def _filled(shape: tuple[int, ...], values: Any) -> np.ndarray:
    """From the pool. Large blocks that this thread made and a client's thread freed would fragment the heap."""
    array = empty(shape)
    array[...] = values
    return array
