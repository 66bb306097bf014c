"""One open page. It asks for each picture, so a slow one never has a backlog."""

import json
import struct
import time
from typing import Any

from liveoct import Frame
from liveoct_plugins.console.probe import Probe
from liveoct_plugins.render.painter import Painting
from liveoct_plugins.render.scene import Scene
from liveoct_plugins.render.view import Request, View


class Viewer:
    def __init__(self) -> None:
        self.view, self.is_ready = View(), False
        self.asked_ns = time.perf_counter_ns()
        self._at_ms = 0.0
        self._sent: tuple[Scene, View] | None = None
        self._held: Scene | None = None
        self._opened: int | None = None

    @property
    def awaited_bscan(self) -> int | None:
        return self.view.bscan if self.view.bscan != self._opened else None

    def hear(self, request: Request) -> None:
        self.view, self._at_ms, self.asked_ns = request.view, request.at_ms, time.perf_counter_ns()
        self.is_ready |= request.ready
        if request.view.bscan is None:
            self._opened = None
        if not request.view.frozen:
            self._held = None
        elif self._sent and not self._held:
            self._held = self._sent[0]

    def offer(self, latest: Scene, frame: Frame) -> None:
        """Each frame that comes, since one may be the B-scan that it waits for."""
        if frame.header.place.bscan == self.awaited_bscan and "intensity" in frame:
            self._held, self._opened = latest.showing(frame), self.view.bscan

    def has_news(self, latest: Scene | None) -> bool:
        return latest is not None and (self._held or latest, self.view) != self._sent

    def paint(self, latest: Scene) -> tuple[Scene, Painting]:
        scene, view = self._held or latest, self.view
        self._sent = (scene, view)
        self._held = scene if view.frozen else None
        # From the request, which the page has timed: no delay on the way can make a picture look newer.
        painting = Painting(scene, view, lambda monotonic_ns: self._at_ms + (monotonic_ns - self.asked_ns) / 1e6)
        probe = Probe(scene, view).facts() if "image" in painting.head["layers"] else {}
        painting.head |= {"probe": probe, "awaited_bscan": self.awaited_bscan}
        return scene, painting


def as_message(painting: Painting | None, status: dict[str, Any] | None) -> bytes:
    head = json.dumps({"picture": painting and painting.head, "status": status}).encode()
    layers = [codes.reshape(-1).data for codes in painting.pixels] if painting else []
    return b"".join([struct.pack("<I", len(head)), head, *layers])
