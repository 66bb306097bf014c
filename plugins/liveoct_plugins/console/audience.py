"""The open pages, and the latest scene and status for them. It lives in the server's thread."""

import asyncio
import time
from collections import deque
from contextlib import suppress
from dataclasses import replace
from typing import Any

from aiohttp import WSMsgType, web
from pydantic import ValidationError

from liveoct import Event, Frame, Wishes
from liveoct_plugins.console.viewer import Viewer, as_message
from liveoct_plugins.render.scene import Scene
from liveoct_plugins.render.stream import Stream
from liveoct_plugins.render.view import Request, View

MAX_VIEWERS = 16
MAX_UNRECORDED = 64
MAX_REQUEST_BYTES = 65_536
STATUS_PERIOD_S = 0.1
SILENT_NS = 1_000_000_000
"""After this, a status no longer holds, and a page no longer counts as watching."""


class Audience:
    def __init__(self) -> None:
        self._viewers: dict[Viewer, asyncio.Event] = {}
        self._scene: Scene | None = None
        self.status: dict[str, Any] = {}
        self._told_ns, self._recorded_seq = 0, -1
        self.shown: deque[Event] = deque(maxlen=MAX_UNRECORDED)
        """Each frame that has gone to a page during a recording, once, as the first page got it."""

    @property
    def is_watching(self) -> bool:
        return any(time.perf_counter_ns() - viewer.asked_ns < SILENT_NS for viewer in list(self._viewers))

    def wishes(self, stream: Stream) -> Wishes:
        """A replay wants all, since any frame may be the one that it pauses at."""
        viewers, is_replay = list(self._viewers), bool(self.status.get("replay"))
        views = [viewer.view for viewer in viewers] or [View()]
        wants_all = is_replay or any(view.details for view in views)
        arrays = None if wants_all else tuple(set[str]().union(*map(stream.arrays_for, views)))
        maps = {plane.array for plane in stream.maps.values() if arrays is None or plane.array in arrays}
        bscans = {viewer.awaited_bscan for viewer in viewers}
        keeps_volume = bool(viewers and maps) and not is_replay
        return Wishes(arrays, tuple(maps), keeps_volume, tuple(bscan for bscan in bscans if bscan is not None))

    def tell(self, status: dict[str, Any]) -> None:
        self.status, self._told_ns = status, time.perf_counter_ns()

    def show(self, stream: Stream, frame: Frame, late: Frame | None) -> None:
        """`late` is for a replay of pictures, in which each brings its slow result along."""
        scene = self._scene.followed_by(stream, frame) if self._scene else Scene.first(stream, frame)
        if late:
            scene = replace(scene, late={}).with_late_result(late)
        self._scene = scene
        for viewer, changed in self._viewers.items():
            viewer.offer(scene, frame)
            changed.set()

    def show_late_result(self, stream: Stream, frame: Frame) -> None:
        """It goes with the next frame or status, and must not use up the page's request for that."""
        if self._scene and self._scene.stream is stream:
            self._scene = self._scene.with_late_result(frame)
            for viewer in self._viewers:
                viewer.offer(self._scene, frame)

    async def serve(self, request: web.Request) -> web.WebSocketResponse:
        if len(self._viewers) >= MAX_VIEWERS:
            raise web.HTTPServiceUnavailable(text=f"{MAX_VIEWERS} pages are open already; close one.")
        page = web.WebSocketResponse(compress=False, max_msg_size=MAX_REQUEST_BYTES)
        viewer = Viewer()
        await page.prepare(request)
        self._viewers[viewer] = changed = asyncio.Event()
        try:
            async with asyncio.TaskGroup() as tasks:
                answering = tasks.create_task(self._answer(page, viewer, changed))
                with suppress(ValidationError):
                    async for message in page:
                        viewer.hear(Request.model_validate_json(message.data if message.type is WSMsgType.TEXT else ""))
                        changed.set()
                answering.cancel()
        finally:
            del self._viewers[viewer]
        return page

    async def _answer(self, page: web.WebSocketResponse, viewer: Viewer, changed: asyncio.Event) -> None:
        """Each request gets the next picture or, if none comes soon, the status alone."""
        answered_s = 0.0
        while True:
            left_s = answered_s + STATUS_PERIOD_S - time.perf_counter()
            if not viewer.is_ready or (left_s > 0 and not viewer.has_news(self._scene)):
                changed.clear()
                with suppress(TimeoutError):
                    async with asyncio.timeout(left_s if viewer.is_ready else None):
                        await changed.wait()
                continue
            viewer.is_ready = False
            answered_s = time.perf_counter()
            painting = None
            if self._scene and viewer.has_news(self._scene):
                scene, painting = viewer.paint(self._scene)
                if self.status.get("recording") and scene.frame.header.seq > self._recorded_seq:
                    self._recorded_seq = scene.frame.header.seq
                    self.shown.append(painting.as_event(self.status["alarms"]))
            status = self.status if time.perf_counter_ns() - self._told_ns < SILENT_NS else None
            with suppress(ConnectionError):
                await page.send_bytes(as_message(painting, status))
