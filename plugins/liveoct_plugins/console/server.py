"""The console's web server. A page asks for each picture, so a slow one never has a backlog."""

import asyncio
import secrets
import socket
import threading
import time
from collections import deque
from contextlib import suppress
from pathlib import Path
from typing import Any

from aiohttp import web

from liveoct import Description, Frame, Header, InputError
from liveoct_plugins.console.painter import Drawn, Painter, as_message

HOST = "127.0.0.1"
STATUS_PERIOD_S = 0.2
MAX_UNRECORDED = 64
_STATIC = Path(__file__).with_name("static")
_TYPES = {".html": "text/html", ".css": "text/css", ".js": "text/javascript"}
_HEADERS = {
    "Content-Security-Policy": "default-src 'self'; img-src data:; frame-ancestors 'none'",
    "Referrer-Policy": "no-referrer",
    "Cache-Control": "no-store",
}


class Server:
    """Runs in a thread of its own. Only those who know the token in `address` get any data."""

    def __init__(self, port: int, token: str) -> None:
        try:
            listener = socket.create_server((HOST, port))
        except OSError as error:
            raise InputError(f"can't listen on port {port} ({error.strerror}); choose another with --port") from None
        self._token = token or secrets.token_urlsafe(16)
        self.address = f"http://{HOST}:{listener.getsockname()[1]}/?token={self._token}"
        self._latest: tuple[Painter, Frame] | None = None
        self._status: dict[str, Any] = {}
        self._last_sent: Frame | None = None
        self.sent: deque[tuple[Header, Description, Drawn, list[str]]] = deque(maxlen=MAX_UNRECORDED)
        """Each picture that has gone to a page during a recording, once, with the alarms beside it."""
        self._runner = asyncio.Runner(loop_factory=asyncio.new_event_loop)
        self._loop = self._runner.get_loop()
        self._changed, self._closing = asyncio.Event(), asyncio.Event()
        self._thread = threading.Thread(target=self._runner.run, args=(self._serve(listener),), daemon=True)
        self._thread.start()

    def show(self, painter: Painter, frame: Frame) -> None:
        self._latest = (painter, frame)
        self._loop.call_soon_threadsafe(self._wake)

    def tell(self, status: dict[str, Any]) -> None:
        self._status = status

    def close(self) -> None:
        self._loop.call_soon_threadsafe(self._closing.set)
        self._thread.join()
        self._runner.close()

    def _wake(self) -> None:
        self._changed.set()
        self._changed = asyncio.Event()

    async def _serve(self, listener: socket.socket) -> None:
        app = web.Application()
        app.add_routes([web.get("/pictures", self._pictures), web.get(r"/{name:(\w+\.\w+)?}", self._file)])
        runner = web.AppRunner(app, access_log=None, shutdown_timeout=0.01)
        await runner.setup()
        await web.SockSite(runner, listener).start()
        await self._closing.wait()
        await runner.cleanup()

    async def _file(self, request: web.Request) -> web.Response:
        path = _STATIC / (request.match_info["name"] or "index.html")
        if path.suffix not in _TYPES or not path.is_file():
            raise web.HTTPNotFound
        return web.Response(body=path.read_bytes(), content_type=_TYPES[path.suffix], charset="utf-8", headers=_HEADERS)

    async def _pictures(self, request: web.Request) -> web.WebSocketResponse:
        """Answers each request with the next picture or, if none comes soon, with the status alone."""
        if not secrets.compare_digest(request.query.get("token", "").encode(errors="replace"), self._token.encode()):
            raise web.HTTPForbidden(text="Use the whole address that liveoct printed.")
        page = web.WebSocketResponse(compress=False, max_msg_size=1024)
        await page.prepare(request)
        sent = None
        async for _ in page:
            asked_ns = time.monotonic_ns()
            if self._latest is sent:
                with suppress(TimeoutError):
                    await asyncio.wait_for(self._changed.wait(), STATUS_PERIOD_S)
            head, pixels = None, b""
            if (latest := self._latest) and latest is not sent:
                painter, frame = sent = latest
                head, pixels, drawn = painter.paint(frame)
                if self._status.get("recording") and frame is not self._last_sent:
                    self.sent.append((frame.header, painter.description, drawn, self._status["alarms"]))
                self._last_sent = frame
                # Relative to the request, whose time the page knows: no delay can make a picture look newer.
                head["acquired_after_request_ms"] = (frame.header.monotonic_ns - asked_ns) / 1e6
            with suppress(ConnectionError):
                await page.send_bytes(as_message({"picture": head, "status": self._status}, pixels))
        return page
